"""The config's `oidc:` section."""

from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct

from stillyou.network import is_loopback


class OidcSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    issuer: str
    client_id: str
    client_secret_file: Path | None = None  # without one, it is a public client
    ca_file: Path | None = None
    scopes: tuple[str, ...] = ("email", "profile")
    subject_claim: str = "sub"
    groups_claim: str = "groups"
    operators: tuple[str, ...] = ()  # groups whose members may do everything in the console
    viewers: tuple[str, ...] = ()  # and those who may only look

    def __post_init__(self) -> None:
        if not is_private(self.issuer):
            raise ValueError("issuer must be an https:// address, or http:// on this machine")


def is_private(url: str) -> bool:
    parts = urlsplit(url)
    return bool(parts.hostname) and (
        parts.scheme == "https" or (parts.scheme == "http" and is_loopback(parts.hostname or ""))
    )
