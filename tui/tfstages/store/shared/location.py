"""Opens the shared store: a `format` blob with its keys, and the records under `data/`."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from tfstages.local.files import write_private
from tfstages.model.errors import BadInput, Refused
from tfstages.model.secrets import RECORDS_KEY
from tfstages.records.blobs import keyring as keyrings
from tfstages.records.blobs.keyring import Keyring
from tfstages.records.blobs.store import BlobStore, Unreachable
from tfstages.records.blobs.team_folder import TeamFolderBlobs

FORMAT = 1


class _Format(Struct):
    format: int
    id: str = ""  # tells this store from another that was at the same address
    keyring: bytes | None = None


class SharedStore:
    """The team's records, made if there are none and the file `seen` is missing. `access` has a bucket's options."""

    def __init__(self, location: str, access: Callable[[], dict[str, Any]], seen: Path) -> None:
        self.location = location
        passphrase = keyrings.passphrase()
        if "://" in location and passphrase is None:
            raise BadInput(f"Records in a bucket are encrypted. Set {RECORDS_KEY} to the team's passphrase.")
        if "://" not in location and not (seen.exists() or os.path.lexists(location)):
            with contextlib.suppress(OSError):  # Reading it says why it is not there.
                os.mkdir(location, 0o700)
        self._top, data = _connect(location, access)
        if (stored := self._stored_format(seen)) is None:
            stored = self._create(data, passphrase)
        self._stored = stored
        self._format = self._read_format()
        self.identity = "".join(filter(str.isalnum, self._format.id))
        self._keyring = self._unlock(passphrase)
        self.blobs: BlobStore = data
        if not seen.exists():
            write_private(seen, b"", durable=False)
        if self._keyring:
            from tfstages.records.blobs.encrypted import EncryptedBlobs  # slow to import

            self.blobs = EncryptedBlobs(data, self._keyring)

    @property
    def secret(self) -> bytes | None:
        """Something that only those who can open the store know, and that a change of key leaves as it is."""
        return self._keyring.names if self._keyring else None

    def _stored_format(self, seen: Path) -> bytes | None:
        """Raises Unreachable if a store was here and is gone, since a new one would not have a live run's lease."""
        is_there = "://" in self.location or os.path.lexists(self.location) or not seen.exists()
        if (stored := self._top.get("format") if is_there else None) is None and seen.exists():
            raise Unreachable(f"{self.location} had records, and now has none. To start it afresh, delete {seen}")
        return stored

    def _create(self, data: BlobStore, passphrase: bytes | None) -> bytes:
        if not data.list(""):
            keyring = Keyring.new().locked_with(passphrase) if passphrase else None
            content = msgspec.json.encode(_Format(FORMAT, os.urandom(8).hex(), keyring))
            if self._top.put_if_absent("format", content) and self._top.put_if_absent("format", content):
                self._top.delete("format")
                raise Refused(f"{self.location} ignores conditional writes, so it cannot keep two runs apart.")
        if (stored := self._top.get("format")) is None:
            raise Refused(f"{self._top.locate('format')} is gone, and the records beside it cannot be read without it.")
        return stored

    def _read_format(self) -> _Format:
        try:
            found = msgspec.json.decode(self._stored, type=_Format)
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise Refused(f"{self._top.locate('format')} was altered, or is not tfstages' own.") from None
        if found.format != FORMAT:
            raise Refused(f"{self.location} has format {found.format}, and this tfstages reads {FORMAT}. Upgrade it.")
        return found

    def _unlock(self, passphrase: bytes | None) -> Keyring | None:
        locked, records = self._format.keyring, f"the records in {self.location}"
        if locked is None and passphrase is None:
            return None
        if locked is None:
            raise Refused(f"{RECORDS_KEY} is set, but {records} are not encrypted. To encrypt them, use a new folder.")
        if passphrase is None:
            raise Refused(f"Set {RECORDS_KEY}: {records} are encrypted. Nothing was changed.")
        if (keyring := keyrings.unlock(locked, passphrase)) is None:
            raise Refused(f"{RECORDS_KEY} is the wrong key for {records}. Nothing was changed.")
        return keyring

    def change_key(self, passphrase: bytes) -> None:
        """Makes this the passphrase, in one write."""
        if self._keyring is None:
            raise Refused(f"The records in {self.location} are not encrypted, so they have no key to change.")
        renewed = _Format(FORMAT, self._format.id, self._keyring.renewed().locked_with(passphrase))
        if not self._top.compare_and_swap("format", self._stored, msgspec.json.encode(renewed)):
            raise Refused("Someone else has just changed the key. Nothing was changed.")


def _connect(location: str, access: Callable[[], dict[str, Any]]) -> tuple[BlobStore, BlobStore]:
    if "://" not in location:
        return TeamFolderBlobs(Path(location)), TeamFolderBlobs(Path(location), "data")
    try:
        from tfstages.records.blobs.bucket import BucketBlobs

        options = access()
    except ImportError:
        raise BadInput("Records in a bucket need an extra: install `tfstages[buckets]`.") from None
    return BucketBlobs(location, options), BucketBlobs(f"{location}/data", options)
