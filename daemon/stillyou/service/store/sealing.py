"""Encryption at rest. A column of the type `Sealed` is encrypted as it is written, and decrypted as it is read."""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from sqlalchemy import LargeBinary, TypeDecorator

from stillyou.service.errors import StoreError

# A sealed value is this mark, the id of its data key, a nonce, and AES-256-GCM's output.
MARK = b"\xc1"  # neither msgpack nor JSON starts so
KEY_BYTES, ID_BYTES, NONCE_BYTES = 32, 8, 12
PREFIX_BYTES = len(MARK) + ID_BYTES


def key_id(key: bytes) -> bytes:
    return hashlib.sha256(b"stillyou key id" + key).digest()[:ID_BYTES]


class Cipher:
    """Seals with the last of its data keys, and unseals with any of them."""

    def __init__(self, data_keys: Sequence[bytes] = ()) -> None:
        self.prefix, self._by_prefix = b"", dict[bytes, AESGCM]()
        self.use(data_keys)

    def use(self, data_keys: Sequence[bytes]) -> None:
        for key in data_keys:
            self._by_prefix[MARK + key_id(key)] = AESGCM(key)
        if data_keys:
            self.prefix = MARK + key_id(data_keys[-1])

    def refresh(self, *, now: bool = False) -> None:
        """Learn of a rotation by another process, if that is due or wanted `now`."""

    def seal(self, plain: bytes) -> bytes:
        if not (prefix := self.prefix):
            raise StoreError("the store was opened without its key")
        nonce = os.urandom(NONCE_BYTES)
        return prefix + nonce + self._by_prefix[prefix].encrypt(nonce, plain, None)

    def unseal(self, stored: bytes) -> bytes:
        """The first release sealed nothing. A damaged value also comes back as it is, for its reader to name."""
        if not stored.startswith(MARK):
            return stored
        if (prefix := stored[:PREFIX_BYTES]) not in self._by_prefix:
            self.refresh(now=True)
        start = PREFIX_BYTES + NONCE_BYTES
        with suppress(KeyError, ValueError, InvalidTag):
            return self._by_prefix[prefix].decrypt(stored[PREFIX_BYTES:start], stored[start:], None)
        return stored


class Sealed(TypeDecorator[bytes]):
    """Each `Database` puts its cipher on its dialect, which is all that a type is told of a connection."""

    impl = LargeBinary
    cache_ok = True

    def process_bind_param(self, value: bytes | None, dialect: Any) -> bytes | None:
        return None if value is None else dialect.cipher.seal(value)

    def process_result_value(self, value: bytes | None, dialect: Any) -> bytes | None:
        return None if value is None else dialect.cipher.unseal(value)
