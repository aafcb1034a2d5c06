"""Webhooks, signed as https://www.standardwebhooks.com describes."""

import base64
import hmac
import time
from pathlib import Path

import msgspec

from stillyou.actions.base import Action, Failed, Notice, Rejected
from stillyou.actions.remote import Endpoint, Poster

MIN_KEY_BYTES = 24


class Webhook(Endpoint, frozen=True, kw_only=True, tag="webhook"):
    secret_file: Path | None = None

    def open(self) -> Action:
        return _Sender(self)


class _Sender(Poster):
    def __init__(self, settings: Webhook) -> None:
        super().__init__(settings)
        secrets = settings.needed_secret("secret", settings.secret_file, lines=True)
        self._keys = [_key(secret) for secret in secrets.split()]  # two, while one replaces the other

    async def send(self, notice: Notice) -> None:
        event, sent = notice.event, str(int(time.time()))
        body = msgspec.json.encode({"type": f"stillyou.{event.type}", "timestamp": event.time, "data": event})
        signed = f"{event.id}.{sent}.".encode() + body
        signatures = (f"v1,{base64.b64encode(hmac.digest(key, signed, 'sha256')).decode()}" for key in self._keys)
        headers = {"webhook-id": event.id, "webhook-timestamp": sent, "webhook-signature": " ".join(signatures)}
        status, _ = await self.post(body, headers | {"Content-Type": "application/json"})
        if status // 100 != 2:
            raise (Rejected if status == 410 else Failed)(f"it answered HTTP {status}")


def _key(secret: str) -> bytes:
    try:
        key = base64.b64decode(secret.removeprefix("whsec_"), validate=True)
    except ValueError:
        key = b""
    if len(key) < MIN_KEY_BYTES:
        raise ValueError(f"a secret must be {MIN_KEY_BYTES} bytes or more in base64, as from 'openssl rand -base64 32'")
    return key
