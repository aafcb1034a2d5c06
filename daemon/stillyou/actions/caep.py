"""OpenID CAEP events, as Security Event Tokens pushed per RFC 8935."""

import asyncio
import hashlib
import re
import time
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta

from stillyou.actions.base import TEST_DEVICE, Action, Failed, Notice, Rejected
from stillyou.actions.remote import Endpoint, Poster
from stillyou.messages.duration import Duration
from stillyou.messages.events import Event

RISK_LEVEL_CHANGE = "https://schemas.openid.net/secevent/caep/event-type/risk-level-change"
SESSION_REVOKED = "https://schemas.openid.net/secevent/caep/event-type/session-revoked"
VERIFICATION = "https://schemas.openid.net/secevent/ssf/event-type/verification"

Signalled = Literal["reauth", "lock", "cleared"]

LEVELS = ("LOW", "MEDIUM", "HIGH")
RISK = {"reauth": 1, "challenged": 1, "lock": 2, "locked": 2}  # of events and of states
CURABLE = ("invalid_key", "authentication_failed")
ERROR = re.compile(rb'"err"\s*:\s*"(invalid_(?:request|key|issuer|audience)|authentication_failed|access_denied)"')


class Caep(Endpoint, frozen=True, kw_only=True, tag="caep"):
    issuer: str
    audience: str
    key_file: Path | None = None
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
        from jwt.algorithms import RSAAlgorithm

        super().__init__(settings)
        pem = settings.needed_secret("key", settings.key_file, lines=True)
        try:
            key = load_pem_private_key(pem.encode(), None)
        except (ValueError, TypeError):
            key = None
        if not isinstance(key, RSAPrivateKey) or key.key_size < 2048:
            raise ValueError("the key must be an unencrypted RSA key in PEM, as from 'openssl genrsa 2048'")
        public = RSAAlgorithm.to_jwk(key.public_key(), as_dict=True)
        self._settings, self._key, self._key_id = settings, key, hashlib.sha256(public["n"].encode()).hexdigest()[:16]
        purpose = {"kid": self._key_id, "use": "sig", "alg": "RS256"}
        self.public_keys = ({name: public[name] for name in ("kty", "n", "e")} | purpose,)

    async def send(self, notice: Notice) -> None:
        event = notice.event
        if event.device == TEST_DEVICE:
            return await self._push(event, {"format": "opaque", "id": self._settings.label}, VERIFICATION, {})
        owner = await asyncio.to_thread(notice.owner)
        if not owner.subject:
            raise Rejected(f"the user {event.user} has no subject; set one with 'stillyou user subject'")
        common = {
            "event_timestamp": int(event.time.timestamp()),
            "initiating_entity": "policy",
            "reason_admin": {"en": f"{event.device}: {event.detail}"},
        }
        # The level is the user's, so one cleared device does not lower it while another is locked.
        level = LEVELS[max(RISK.get(sign, 0) for sign in (event.type, *owner.elsewhere))]
        # An owner who locked the screen and walked away before answering keeps their sessions.
        revoke = self._settings.revoke and event.type == "lock" and event.reason != "no_answer_screen_locked"
        tokens = {SESSION_REVOKED: common} if revoke else {}
        tokens[RISK_LEVEL_CHANGE] = common | {"principal": "USER", "current_level": level, "risk_reason": event.reason}
        rejections = []
        for kind, claims in tokens.items():  # a receiver may know only one of the two
            try:
                await self._push(event, self._identify(owner.subject), kind, claims)
            except Rejected as rejection:
                rejections.append(str(rejection))
        if rejections:
            raise Rejected("; ".join(rejections))
        return None

    def _identify(self, subject: str) -> dict[str, str]:
        if self._settings.subject_issuer:
            return {"format": "iss_sub", "iss": self._settings.subject_issuer, "sub": subject}
        return {"format": "email", "email": subject} if "@" in subject else {"format": "opaque", "id": subject}

    async def _push(self, event: Event, subject: dict[str, str], kind: str, claims: dict[str, Any]) -> None:
        import jwt

        name = kind.rpartition("/")[2]
        payload = {
            "iss": self._settings.issuer,
            "aud": self._settings.audience,
            "iat": int(time.time()),
            "jti": f"{event.id}-{name}",
            "txn": event.id,
            "sub_id": subject,
            "events": {kind: claims},
        }
        token = jwt.encode(payload, self._key, "RS256", {"typ": "secevent+jwt", "kid": self._key_id})
        status, reply = await self.post(token.encode(), {"Content-Type": "application/secevent+jwt"})
        if status // 100 != 2:
            code = found[1].decode() if (found := ERROR.search(reply)) else ""
            failure = Rejected if status == 400 and code not in CURABLE else Failed
            raise failure(f"it answered {name} with HTTP {status} {code}".rstrip())
