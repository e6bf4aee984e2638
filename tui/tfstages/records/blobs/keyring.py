"""The keys that encrypt records, which are themselves kept encrypted under the operator's passphrase."""

import functools
import os
import unicodedata

import msgspec
from msgspec import Struct

from tfstages.model.secrets import RECORDS_KEY

HOW_TO_MAKE_ONE = "To make a passphrase, run `openssl rand -base64 32`, and keep it with your other secrets."
_SALT_BYTES = 16
_NONCE_BYTES = 12


class Keyring(Struct, frozen=True):
    """Random keys: one for names, and one for contents for each passphrase so far, of which the last is used."""

    names: bytes
    contents: tuple[bytes, ...]

    @classmethod
    def new(cls) -> "Keyring":
        """Returns a keyring of new keys."""
        return cls(os.urandom(64), (os.urandom(32),))

    def renewed(self) -> "Keyring":
        """Returns it with a new key for contents, which nobody who knew only the old passphrase can have."""
        return Keyring(self.names, (*self.contents, os.urandom(32)))

    def locked_with(self, passphrase: bytes) -> bytes:
        """Returns the keyring, encrypted."""
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        salt, nonce = os.urandom(_SALT_BYTES), os.urandom(_NONCE_BYTES)
        return salt + nonce + AESGCM(_stretched(passphrase, salt)).encrypt(nonce, msgspec.json.encode(self), None)


def unlock(locked: bytes, passphrase: bytes) -> Keyring | None:
    """Returns a keyring, or None if this is not its passphrase or it was altered."""
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    start = _SALT_BYTES + _NONCE_BYTES
    try:
        cipher = AESGCM(_stretched(passphrase, locked[:_SALT_BYTES]))
        return msgspec.json.decode(cipher.decrypt(locked[_SALT_BYTES:start], locked[start:], None), type=Keyring)
    except (InvalidTag, ValueError):
        return None


@functools.cache
def _stretched(passphrase: bytes, salt: bytes) -> bytes:
    from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

    return Argon2id(salt=salt, length=32, iterations=1, lanes=1, memory_cost=64 * 1024).derive(passphrase)


def as_passphrase(text: str) -> bytes | None:
    """Returns a passphrase the same however it was typed or pasted, or None for a blank."""
    return os.fsencode(unicodedata.normalize("NFC", text).strip()) or None


def passphrase() -> bytes | None:
    """Returns the passphrase in the environment, if there is one."""
    return as_passphrase(os.environ.get(RECORDS_KEY, ""))
