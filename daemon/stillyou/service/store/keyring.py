"""A store's data keys, and the secrets that open them.

The store holds its keyring once for each secret, in a slot. A slot is sealed to the public half of its secret, so a
rotation renews all slots without knowing the secrets: a recovery key or passphrase goes on opening every later backup.
"""

import os
import time
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from typing import Literal, NamedTuple, Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from msgspec import Struct
from sqlalchemy import Connection, delete, insert, select

from stillyou.service.store.encoding import pack, unpack
from stillyou.service.store.schema import key_slots
from stillyou.service.store.sealing import KEY_BYTES, NONCE_BYTES, key_id

Secret = bytes | str  # a key, or a passphrase
Kind = Literal["recovery key", "passphrase", "key file", "broker password", "data key"]


class Holder(Struct, frozen=True):
    """The public half of a secret."""

    id: bytes
    kind: Kind
    public: bytes
    salt: bytes  # of a passphrase
    created: float

    @classmethod
    def of(cls, secret: Secret, kind: Kind) -> Self:
        salt = os.urandom(16) if isinstance(secret, str) else b""
        key = _as_key(secret, salt)
        return cls(key_id(key), kind, _private(key).public_key().public_bytes_raw(), salt, time.time())

    def is_of(self, secret: Secret) -> bool:
        return isinstance(secret, str) == bool(self.salt) and key_id(_as_key(secret, self.salt)) == self.id


class Keyring(Struct, frozen=True):
    data_keys: tuple[bytes, ...]  # the last is in use; the earlier ones open older backups
    holders: tuple[Holder, ...] = ()


class Slot(NamedTuple):
    id: bytes
    salt: bytes
    sealed: bytes


def read_slots(connection: Connection) -> list[Slot]:
    return [Slot(*row) for row in connection.execute(select(key_slots).order_by(key_slots.c.id))]


def write_slots(connection: Connection, keyring: Keyring) -> None:
    """The data key in use has a slot too, so a file of data keys opens the store as well."""
    holders = {it.id: it for it in (*keyring.holders, Holder.of(keyring.data_keys[-1], "data key"))}
    slots = [Slot(it.id, it.salt, _seal_to(it.public, pack(keyring))) for it in holders.values()]
    connection.execute(delete(key_slots))
    connection.execute(insert(key_slots), [slot._asdict() for slot in slots])


def open_slots(slots: Sequence[Slot], secrets: Iterable[Secret]) -> Keyring | None:
    for secret in secrets:
        for slot in (slot for slot in slots if isinstance(secret, str) == bool(slot.salt)):
            if key_id(key := _as_key(secret, slot.salt)) == slot.id:
                with suppress(InvalidTag, ValueError):
                    return unpack(_unseal_with(_private(key), slot.sealed), Keyring, "the keyring")
    return None


def new_key() -> bytes:
    return os.urandom(KEY_BYTES)


def _as_key(secret: Secret, salt: bytes) -> bytes:
    return secret if isinstance(secret, bytes) else _stretch(secret, salt)


@cache
def _stretch(passphrase: str, salt: bytes) -> bytes:
    """Argon2id, with RFC 9106's second recommended parameters."""
    from argon2.low_level import Type, hash_secret_raw

    text = unicodedata.normalize("NFKC", passphrase).encode(errors="surrogateescape")
    return hash_secret_raw(text, salt, time_cost=3, memory_cost=65_536, parallelism=4, hash_len=KEY_BYTES, type=Type.ID)


def _derive(material: bytes, purpose: bytes) -> bytes:
    return HKDF(SHA256(), KEY_BYTES, None, b"stillyou " + purpose).derive(material)


def _private(key: bytes) -> X25519PrivateKey:
    return X25519PrivateKey.from_private_bytes(_derive(key, b"holder"))


def _seal_to(public: bytes, plain: bytes) -> bytes:
    """X25519 with a key pair that is used once, so the nonce can be constant."""
    once = X25519PrivateKey.generate()
    ours, shared = once.public_key().public_bytes_raw(), once.exchange(X25519PublicKey.from_public_bytes(public))
    return ours + AESGCM(_derive(shared, b"slot" + ours + public)).encrypt(bytes(NONCE_BYTES), plain, None)


def _unseal_with(private: X25519PrivateKey, sealed: bytes) -> bytes:
    theirs, public = sealed[:KEY_BYTES], private.public_key().public_bytes_raw()
    key = _derive(private.exchange(X25519PublicKey.from_public_bytes(theirs)), b"slot" + theirs + public)
    return AESGCM(key).decrypt(bytes(NONCE_BYTES), sealed[KEY_BYTES:], None)
