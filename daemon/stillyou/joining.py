"""Joining a daemon with a code: what a machine asks, and what it is given."""

from http.client import HTTPConnection, HTTPException, HTTPSConnection
from pathlib import Path
from socket import gethostname
from ssl import SSLCertVerificationError
from typing import Annotated
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, Struct

from stillyou.messages.wire import MAX_BYTES, BadMessage
from stillyou.network import is_loopback, tls_context

PATIENCE = 60.0  # seconds; the daemon may have to make an account on the broker

Label = Annotated[str, Meta(pattern=r"^[^\x00-\x1f\x7f-\x9f]{1,255}\Z")]


class Joining(Struct, forbid_unknown_fields=True):
    """`machine` is what the computer calls itself. A `shared` one has a workstation's code, or a key and `login`."""

    code: Annotated[str, Meta(max_length=200)]
    machine: Label
    login: Label | None = None
    shared: bool = False


class Joined(Struct, kw_only=True):
    """A person's code gives a device. A workstation's gives a key, which it then uses as the code for each login."""

    broker: str
    prefix: str
    broker_ca: str | None = None  # PEM
    device: str | None = None
    user: str | None = None
    password: str | None = None
    workstation_key: str | None = None


class _Refusal(Struct):
    reason: str
    detail: str


def join(
    url: str,
    code: str,
    *,
    login: str | None = None,
    shared: bool = False,
    machine: str | None = None,
    ca_file: str | Path | None = None,
) -> Joined:
    """Blocks. Raises `BadMessage`, with the daemon's reason or else "unavailable"."""
    connection = _connection(url, ca_file)
    asked = Joining(code, machine or gethostname().partition(".")[0], login, shared)
    try:
        connection.request("POST", "/v1/join", msgspec.json.encode(asked))
        response = connection.getresponse()
        if response.status == 200:
            return msgspec.json.decode(response.read(MAX_BYTES), type=Joined)
        refusal = msgspec.json.decode(response.read(MAX_BYTES), type=_Refusal)
    except SSLCertVerificationError as error:
        why = f"the certificate of {url} is not trusted ({error.verify_message}); name its authority with --ca-file"
        raise BadMessage("unavailable", why) from None
    except OSError as error:
        raise BadMessage("unavailable", f"no answer from {url}: {error.strerror or error}") from None
    except (HTTPException, msgspec.DecodeError):
        raise BadMessage("unavailable", f"what answers at {url} is not stillyou") from None
    finally:
        connection.close()
    raise BadMessage(refusal.reason, refusal.detail)


def _connection(url: str, ca_file: str | Path | None) -> HTTPConnection:
    """It follows no redirect and uses no proxy, so the code goes to the daemon alone."""
    try:
        parts = urlsplit(url.strip())
        if parts.hostname and not parts.path.strip("/"):
            if parts.scheme == "https":
                return HTTPSConnection(parts.netloc, timeout=PATIENCE, context=tls_context(ca_file))
            if parts.scheme == "http" and is_loopback(parts.hostname):
                return HTTPConnection(parts.netloc, timeout=PATIENCE)
    except (ValueError, HTTPException) as error:
        raise BadMessage("bad_address", str(error)) from None
    raise BadMessage("bad_address", "the daemon's address must be https://host:port, or http:// on this machine")
