"""A passkey as an answer: WebAuthn, with the user verified by their authenticator.

A sample holds the browser's `credential`, as `toJSON()` gives it. The daemon adds what that must match, and never
takes these from the browser: the `challenge`, and at set-up the page's `origin`.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal
from urllib.parse import urlsplit

import webauthn
from msgspec import Struct, msgpack, structs
from webauthn.helpers import options_to_json_dict, parse_registration_credential_json
from webauthn.helpers.structs import (
    AuthenticatorSelectionCriteria,
    AuthenticatorTransport,
    PublicKeyCredentialDescriptor,
    ResidentKeyRequirement,
    UserVerificationRequirement,
)

from stillyou.messages.wire import BadMessage, decode
from stillyou.verifiers.answers import read_credential
from stillyou.verifiers.method import Outcome

REQUIRED = UserVerificationRequirement.REQUIRED  # a touch alone would let in whoever sits at the device


class Sample(Struct, frozen=True):
    credential: dict[str, Any]
    challenge: str
    origin: str = ""


class Credential(Struct, frozen=True):
    version: Literal[1]
    origin: str  # the only one that may use it: another port of the same host may be someone else's
    id: bytes
    public_key: bytes
    signatures: int  # as the authenticator counts them, which gives a copy of it away
    transports: list[AuthenticatorTransport]


def _host(origin: str) -> str:
    return urlsplit(origin).hostname or ""


def creation_options(origin: str, user: str, challenge: str) -> dict[str, Any]:
    """For `navigator.credentials.create`."""
    wanted = AuthenticatorSelectionCriteria(resident_key=ResidentKeyRequirement.PREFERRED, user_verification=REQUIRED)
    options = webauthn.generate_registration_options(
        rp_id=_host(origin),
        rp_name="stillyou",
        user_name=user,
        challenge=challenge.encode(),
        authenticator_selection=wanted,
    )
    return options_to_json_dict(options)


def request_options(credential: bytes, challenge: str) -> dict[str, Any]:
    """For `navigator.credentials.get`."""
    stored = read_credential(credential, Credential)
    options = webauthn.generate_authentication_options(
        rp_id=_host(stored.origin),
        challenge=challenge.encode(),
        allow_credentials=[PublicKeyCredentialDescriptor(stored.id, transports=stored.transports)],
        user_verification=REQUIRED,
    )
    return options_to_json_dict(options)


@contextmanager
def _refusing(refusal: BadMessage) -> Iterator[None]:
    """The library's parsers raise errors of many kinds for bytes that make no sense, and may quote them."""
    try:
        yield
    except Exception:
        raise refusal from None


class PasskeyMethod:
    samples_needed = 1

    def set_up(self, samples: Sequence[dict[str, Any]]) -> bytes:
        if len(samples) != 1:
            raise BadMessage("sample_count", f"give one passkey, not {len(samples)}")
        sample = decode(samples[0], Sample)
        with _refusing(BadMessage("bad_passkey", "the passkey was not made for this page, or did not verify its user")):
            given = parse_registration_credential_json(sample.credential)
            made = webauthn.verify_registration_response(
                credential=given,
                expected_challenge=sample.challenge.encode(),
                expected_rp_id=_host(sample.origin),
                expected_origin=sample.origin,
                require_user_verification=True,
            )
        key, transports = made.credential_public_key, given.response.transports or []
        return msgpack.encode(Credential(1, sample.origin, made.credential_id, key, made.sign_count, transports))

    def check(self, credential: bytes, sample: dict[str, Any], site: Sequence[bytes] = ()) -> Outcome:
        answer, stored = decode(sample, Sample), read_credential(credential, Credential)
        with _refusing(BadMessage("wrong_answer", "the passkey was not accepted")):
            checked = webauthn.verify_authentication_response(
                credential=answer.credential,
                expected_challenge=answer.challenge.encode(),
                expected_rp_id=_host(stored.origin),
                expected_origin=stored.origin,
                credential_public_key=stored.public_key,
                credential_current_sign_count=stored.signatures,
                require_user_verification=True,
            )
        return Outcome("passed", msgpack.encode(structs.replace(stored, signatures=checked.new_sign_count)))


def method() -> PasskeyMethod:
    return PasskeyMethod()
