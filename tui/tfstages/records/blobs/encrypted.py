"""Encrypts the names and the contents of the blobs in another store."""

import base64
import builtins
import contextlib
import os
import zlib

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, AESSIV

from tfstages.model.errors import Refused
from tfstages.records.blobs.keyring import Keyring
from tfstages.records.blobs.store import BlobStore

_HEADER_BYTES = 2 + 12  # which key, and the nonce


class Altered(Refused):
    """A blob is not what was stored under its name."""


class EncryptedBlobs(BlobStore):
    """Each part of a name is encrypted by itself, so that folders can be listed. A blob opens only under its name."""

    def __init__(self, inner: BlobStore, keyring: Keyring) -> None:
        self._inner = inner
        self._names = AESSIV(keyring.names)
        self._contents = [AESGCM(key) for key in keyring.contents]

    def _hidden(self, name: str) -> str:
        parts = name.split("/")
        hidden = (self._names.encrypt(part.encode(), ["/".join(parts[:at]).encode()]) for at, part in enumerate(parts))
        return "/".join(base64.urlsafe_b64encode(part).decode().rstrip("=") for part in hidden)

    def name_in(self, folder: str, hidden: str) -> str | None:
        """Returns what an encrypted entry of a folder is called, or None if it is not one of ours."""
        with contextlib.suppress(InvalidTag, ValueError):
            return self._names.decrypt(base64.urlsafe_b64decode(f"{hidden}=="), [folder.encode()]).decode()
        return None

    def _encrypt(self, name: str, content: bytes) -> bytes:
        key, nonce = len(self._contents) - 1, os.urandom(_HEADER_BYTES - 2)
        return key.to_bytes(2) + nonce + self._contents[key].encrypt(nonce, zlib.compress(content, 1), name.encode())

    def _decrypt(self, name: str, stored: bytes) -> bytes:
        try:
            cipher = self._contents[int.from_bytes(stored[:2])]
            return zlib.decompress(cipher.decrypt(stored[2:_HEADER_BYTES], stored[_HEADER_BYTES:], name.encode()))
        except (InvalidTag, IndexError, ValueError):
            cause = "was altered, swapped or cut short, and is not used"
            raise Altered(f"The record {name} {cause}. It is stored as {self.locate(name)}") from None

    def get(self, name: str) -> bytes | None:
        stored = self._inner.get(self._hidden(name))
        return None if stored is None else self._decrypt(name, stored)

    def size(self, name: str) -> int | None:
        try:
            return None if (content := self.get(name)) is None else len(content)
        except Altered:
            return -1  # It exists, and matches nothing.

    def put(self, name: str, content: bytes, *, durable: bool = True) -> None:
        self._inner.put(self._hidden(name), self._encrypt(name, content), durable=durable)

    def put_if_absent(self, name: str, content: bytes) -> bool:
        return self._inner.put_if_absent(self._hidden(name), self._encrypt(name, content))

    def compare_and_swap(self, name: str, expected: bytes, content: bytes) -> bool:
        stored = self._inner.get(hidden := self._hidden(name))
        if stored is None or self._decrypt(name, stored) != expected:
            return False
        return self._inner.compare_and_swap(hidden, stored, self._encrypt(name, content))

    def list(self, folder: str) -> builtins.list[str]:
        return sorted(filter(None, (self.name_in(folder, entry) for entry in self._inner.list(self._hidden(folder)))))

    def delete(self, name: str) -> None:
        self._inner.delete(self._hidden(name))

    def locate(self, name: str) -> str:
        return self._inner.locate(self._hidden(name))
