"""Where a server is, and whether the way there is private."""

import ipaddress
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

_PORTS = {"mqtt": 1883, "mqtts": 8883}


def address(url: str, *, allow_plaintext: bool) -> tuple[str, int, bool]:
    """A broker's host and port, and whether it takes TLS. No error quotes the URL, which may hold a password."""
    if "@" in url:
        raise ValueError("the broker's URL may not hold a user name or password; a password comes from a file")
    try:
        parts = urlsplit(url)
        host, port = parts.hostname, _PORTS[parts.scheme] if parts.port is None else parts.port
        (host or "").encode("idna")  # as the resolver will
    except (ValueError, KeyError):
        host = None
    if not host or not port or parts.scheme not in _PORTS or parts.path.strip("/") or parts.query or parts.fragment:
        raise ValueError("the broker's URL must be mqtt://host:port or mqtts://host:port")
    tls = parts.scheme == "mqtts"
    if not (tls or allow_plaintext or is_loopback(host)):
        raise ValueError(f"typing would travel to {host} unencrypted; use mqtts://, or set allow_plaintext")
    return host, port, tls


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@dataclass(frozen=True)
class BrokerLogin:
    """Where a broker is, and who we are to it."""

    host: str
    port: int
    tls: ssl.SSLContext | None
    username: str | None
    password: str | None = field(repr=False)


def tls_context(
    ca_file: str | Path | None, cert_file: str | None = None, key_file: str | None = None
) -> ssl.SSLContext:
    """Checks the broker's certificate and name against `ca_file`, or else against the system's authorities."""
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise ValueError(f"cannot load the CA certificate {ca_file}: {error.strerror}") from None
    try:
        if cert_file:
            context.load_cert_chain(cert_file, key_file, password="")  # never prompt for a passphrase
    except OSError as error:
        raise ValueError(f"cannot load the certificate {cert_file} with its key: {error.strerror}") from None
    return context
