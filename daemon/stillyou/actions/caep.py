"""OpenID CAEP events, as Security Event Tokens pushed per RFC 8935."""

import asyncio
import hashlib
import re
import time
from pathlib import Path
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlsplit

from msgspec import Meta

from stillyou.actions.base import LEADS_TO, TEST_DEVICE, Action, Failed, Notice, Rejected, Standing
from stillyou.actions.remote import Endpoint, Poster
from stillyou.messages.duration import Duration
from stillyou.messages.events import Event

RISK_LEVEL_CHANGE = "https://schemas.openid.net/secevent/caep/event-type/risk-level-change"
SESSION_REVOKED = "https://schemas.openid.net/secevent/caep/event-type/session-revoked"
VERIFICATION = "https://schemas.openid.net/secevent/ssf/event-type/verification"
OKTA_USER_RISK_CHANGE = "https://schemas.okta.com/secevent/okta/event-type/user-risk-change"
KEYS_PATH = "/.well-known/jwks.json"
NOBODY = f"{TEST_DEVICE}@example.invalid"

Signalled = Literal["reauth", "lock", "cleared"]

LEVELS = ("LOW", "MEDIUM", "HIGH")
CURABLE = ("invalid_key", "authentication_failed")
ERROR = re.compile(rb'"err"\s*:\s*"(invalid_(?:request|key|issuer|audience)|authentication_failed|access_denied)"')


class Caep(Endpoint, frozen=True, kw_only=True, tag="caep"):
    issuer: str
    audience: str
    key_file: Path | None = None
    dialect: Literal["ssf", "interop", "okta"] = "ssf"
    stream_id: Annotated[str, Meta(pattern=r"^[A-Za-z0-9._~-]{1,128}\Z")] | None = None
    subject_issuer: str | None = None
    revoke: bool = True
    events: Annotated[tuple[Signalled, ...], Meta(min_length=1)] = get_args(Signalled)
    expires: Duration = Duration("1h")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.unenforced or self.differences:
            raise ValueError("caep takes neither unenforced nor differences: a receiver may revoke on any token")

    def open(self) -> Action:
        return _Transmitter(self)

    def wants(self, event: Event) -> bool:
        return super().wants(event) and event.reason != "pause_ended"  # which changes no risk


class _Transmitter(Poster):
    def __init__(self, settings: Caep) -> None:
        from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
        from cryptography.hazmat.primitives.serialization import load_pem_private_key
        from jwt import PyJWK
        from jwt.algorithms import RSAAlgorithm

        super().__init__(settings)
        pem = settings.needed_secret("key", settings.key_file, lines=True)
        try:
            key = load_pem_private_key(pem.encode(), None)
        except (ValueError, TypeError):
            key = None
        if not isinstance(key, RSAPrivateKey) or key.key_size < 2048:
            raise ValueError("the key must be an unencrypted RSA key in PEM, as from 'openssl genrsa 2048'")
        private = RSAAlgorithm.to_jwk(key, as_dict=True)
        self._settings, self._key = settings, PyJWK(private, "RS256")
        self._key_id = hashlib.sha256(private["n"].encode()).hexdigest()[:16]
        purpose = {"kid": self._key_id, "use": "sig", "alg": "RS256"}
        self.public_keys = ({name: private[name] for name in ("kty", "n", "e")} | purpose,)
        issuer = urlsplit(settings.issuer)
        self.transmitter = {
            "spec_version": "1_0",
            "issuer": settings.issuer,
            "jwks_uri": f"{issuer.scheme}://{issuer.netloc}{KEYS_PATH}",
            "delivery_methods_supported": ["urn:ietf:rfc:8935"],
            "default_subjects": "ALL",
        }

    async def send(self, notice: Notice) -> None:
        event, settings = notice.event, self._settings
        if event.device == TEST_DEVICE:
            return await self._test(event)
        owner = await asyncio.to_thread(notice.owner)
        subject, standing = self._identify(event.user, owner.subject), Standing(LEADS_TO[event.type], event.reason)
        # The level is the user's, so one cleared device does not lower it while another is locked.
        before, now = (max(map(_risk, (here, *owner.elsewhere))) for here in (owner.before, standing))
        tokens = [(SESSION_REVOKED, _cause(event))] if settings.revoke and LEVELS[_risk(standing)] == "HIGH" else []
        rejections = []
        for kind, claims in (*tokens, self._risk_change(event, before, now)):  # a receiver may know only one of the two
            try:
                await self._push(event, subject, kind, claims)
            except Rejected as rejection:
                rejections.append(str(rejection))
        if rejections:
            raise Rejected("; ".join(rejections))
        return None

    async def _test(self, event: Event) -> None:
        if self._settings.dialect == "okta":  # which takes no verification
            await self._push(event, {"format": "email", "email": NOBODY}, *self._risk_change(event, 0, 0))
        else:
            stream = self._settings.stream_id or self._settings.label
            await self._push(event, {"format": "opaque", "id": stream}, VERIFICATION, {})

    def _risk_change(self, event: Event, before: int, now: int) -> tuple[str, dict[str, Any]]:
        levels = {"previous_level": LEVELS[before], "current_level": LEVELS[now]}
        if self._settings.dialect == "okta":
            return OKTA_USER_RISK_CHANGE, _cause(event) | {name: level.lower() for name, level in levels.items()}
        return RISK_LEVEL_CHANGE, _cause(event) | levels | {"principal": "USER", "risk_reason": event.reason}

    def _identify(self, user: str, subject: str | None) -> dict[str, str]:
        if not subject:
            raise Rejected(f"the user {user} has no subject; set one with 'stillyou user subject'")
        if self._settings.subject_issuer:
            return {"format": "iss_sub", "iss": self._settings.subject_issuer, "sub": subject}
        if "@" in subject:
            return {"format": "email", "email": subject}
        if self._settings.dialect != "ssf":
            raise Rejected(f"the subject of {user} is no email address, so this receiver needs subject_issuer")
        return {"format": "opaque", "id": subject}

    async def _push(self, event: Event, subject: dict[str, str], kind: str, claims: dict[str, Any]) -> None:
        import jwt

        name, settings = kind.rpartition("/")[2], self._settings
        payload: dict[str, Any] = {"iss": settings.issuer, "aud": settings.audience, "iat": int(time.time())}
        payload["jti"] = f"{event.id}-{name}"
        if settings.dialect == "okta":
            payload["events"] = {kind: claims | {"subject": {"user": subject}}}
        else:
            payload |= {"txn": event.id, "sub_id": subject, "events": {kind: claims}}
        token = jwt.encode(payload, self._key, "RS256", {"typ": "secevent+jwt", "kid": self._key_id})
        status, reply = await self.post(token.encode(), {"Content-Type": "application/secevent+jwt"})
        if status // 100 != 2:
            code = found[1].decode() if (found := ERROR.search(reply)) else ""
            failure = Rejected if status == 400 and code not in CURABLE else Failed
            raise failure(f"it answered {name} with HTTP {status} {code}".rstrip())


def _risk(standing: Standing) -> int:
    """An owner who locked the screen before answering keeps their sessions, which many receivers end at HIGH."""
    if standing == ("locked", "no_answer_screen_locked"):
        return 1
    return {"challenged": 1, "locked": 2}.get(standing.state, 0)


def _cause(event: Event) -> dict[str, Any]:
    return {
        "event_timestamp": int(event.time.timestamp()),
        "initiating_entity": "policy",
        "reason_admin": {"en": f"{event.device}: {event.detail}"},
    }
