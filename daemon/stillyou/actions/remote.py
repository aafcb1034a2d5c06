"""Receivers on a network: the rules for reaching one, and posting to it over HTTP."""

import ssl
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from stillyou.actions.base import Action, Failed, Integration
from stillyou.network import is_loopback, tls_context

if TYPE_CHECKING:
    import aiohttp

MAX_REPLY_BYTES = 4096


class Remote(Integration, frozen=True, kw_only=True):
    url: str
    ca_file: Path | None = None
    allow_plaintext: bool = False

    def check_url(self, scheme: str) -> None:
        """No error quotes the URL, whose path may be a secret."""
        host = None
        with suppress(ValueError):
            parts = urlsplit(self.url)
            if parts.scheme in (scheme, f"{scheme}s") and parts.port != 0 and self.url.isprintable():
                host = (parts.hostname or "").encode("idna").decode()
        if not host or " " in self.url:
            raise ValueError(f"url must be {scheme}s://host or {scheme}://host")
        if "@" in parts.netloc:
            raise ValueError("url may not hold a user name or password; secrets come from files")
        if parts.scheme == scheme and self.ca_file:
            raise ValueError(f"ca_file needs a url that starts with {scheme}s://")
        if parts.scheme == scheme and not (self.allow_plaintext or is_loopback(host)):
            raise ValueError(f"events would travel to {host} unencrypted; use {scheme}s://, or set allow_plaintext")


class Endpoint(Remote, frozen=True, kw_only=True):
    authorization_file: Path | None = None

    def __post_init__(self) -> None:
        self.check_url("http")


class Poster(Action):
    """Follows no redirect and keeps no cookie."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._url, self._tls = endpoint.url, tls_context(endpoint.ca_file)
        self._headers = {"User-Agent": "stillyou", "Accept": "application/json", "Accept-Encoding": "identity"}
        if authorization := endpoint.secret("authorization", endpoint.authorization_file):
            self._headers["Authorization"] = authorization if " " in authorization else f"Bearer {authorization}"
        self._session: aiohttp.ClientSession | None = None

    async def post(self, body: bytes, headers: dict[str, str]) -> tuple[int, bytes]:
        """The status, and the start of a refusal's body."""
        import aiohttp  # slow to import, and every command reads the config

        self._session = self._session or aiohttp.ClientSession(
            headers=self._headers, cookie_jar=aiohttp.DummyCookieJar(), timeout=aiohttp.ClientTimeout()
        )
        try:
            posting = self._session.post(self._url, data=body, headers=headers, ssl=self._tls, allow_redirects=False)
            async with posting as response:
                return response.status, await response.content.read(MAX_REPLY_BYTES) if response.status == 400 else b""
        except ssl.SSLCertVerificationError:
            raise Failed("its certificate is not trusted for that name; see ca_file") from None
        except aiohttp.ClientConnectorError as error:
            raise Failed(f"cannot connect to {error.host}:{error.port}: {error.strerror}") from None
        except aiohttp.ClientError as error:  # its text may quote the URL
            raise Failed(f"it broke off, or does not speak HTTP ({type(error).__name__})") from None

    async def close(self) -> None:
        session, self._session = self._session, None
        if session:
            await session.close()
