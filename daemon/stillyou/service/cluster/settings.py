"""The config's `cluster:` section."""

import re
from pathlib import Path

from msgspec import Struct

from stillyou.network import address


class ClusterSettings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Workers log in to NATS with the `broker:` section's user, password and certificates."""

    nats_url: str
    accounts_file: Path | None = None  # the devices' logins, which the NATS config includes
    reload_command: tuple[str, ...] = ()  # makes NATS read that file again

    def tls(self, allow_plaintext: bool) -> bool:
        if not re.fullmatch(r"(nats|tls)://[^@/]+:\d+", self.nats_url):
            raise ValueError("cluster.nats_url must be nats://host:port or tls://host:port")
        scheme, _, place = self.nats_url.partition("://")
        try:
            return address(f"{'mqtts' if scheme == 'tls' else 'mqtt'}://{place}", allow_plaintext=allow_plaintext).tls
        except ValueError as error:
            raise ValueError(f"cluster.nats_url: {error}".replace("mqtts://", "tls://")) from None
