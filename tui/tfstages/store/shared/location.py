"""Opens the shared store: a `format` blob with its keys, and the records under `data/`."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, structs

from tfstages.local.files import write_private
from tfstages.model.errors import BadInput, Refused
from tfstages.model.secrets import RECORDS_KEY
from tfstages.records.blobs import keyring as keyrings
from tfstages.records.blobs.encrypted import EncryptedBlobs
from tfstages.records.blobs.keyring import Keyring
from tfstages.records.blobs.store import BlobStore, Unreachable
from tfstages.records.blobs.team_folder import TeamFolderBlobs
from tfstages.store.shared import plain_folder

FORMAT = 2


class _Format(Struct):
    format: int
    id: str = ""  # tells this store from another that was at the same address
    keyring: bytes | None = None


class SharedStore:
    """The team's records, made if there are none and the file `seen` is missing. `access` has a bucket's options."""

    def __init__(self, location: str, access: Callable[[], dict[str, Any]], seen: Path) -> None:
        self.location = location
        if (passphrase := keyrings.passphrase()) is None:
            raise Refused(
                f"Shared records hold copies of the state, so they must be encrypted. Set {RECORDS_KEY} to the team's "
                f"passphrase. The first that is used becomes it. {keyrings.HOW_TO_MAKE_ONE} Nothing was changed."
            )
        if "://" not in location and not (seen.exists() or os.path.lexists(location)):
            with contextlib.suppress(OSError):  # Reading it says why it is not there.
                os.mkdir(location, 0o700)
        self._top, data = _connect(location, access)
        if (stored := self._stored_format(seen)) is None:
            stored = self._create(data, passphrase)
        self._stored = stored
        self._format = self._read_format()
        self.identity = "".join(filter(str.isalnum, self._format.id))
        if self._format.keyring is None:
            self._encrypt(data, passphrase)
        self._keyring = self._unlock(passphrase)
        self.blobs: BlobStore = EncryptedBlobs(data, self._keyring)
        if "://" not in location:
            plain_folder.delete(data)
        if not seen.exists():
            write_private(seen, b"", durable=False)

    @property
    def secret(self) -> bytes:
        """Something that only those who can open the store know, and that a change of key leaves as it is."""
        return self._keyring.names

    def _stored_format(self, seen: Path) -> bytes | None:
        """Raises Unreachable if a store was here and is gone, since a new one would not have a live run's lease."""
        is_there = "://" in self.location or os.path.lexists(self.location) or not seen.exists()
        if (stored := self._top.get("format") if is_there else None) is None and seen.exists():
            raise Unreachable(f"{self.location} had records, and now has none. To start it afresh, delete {seen}")
        return stored

    def _create(self, data: BlobStore, passphrase: bytes) -> bytes:
        if not data.list(""):
            content = msgspec.json.encode(_Format(FORMAT, os.urandom(8).hex(), Keyring.new().locked_with(passphrase)))
            if self._top.put_if_absent("format", content) and self._top.put_if_absent("format", content + b"\n"):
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
        if found.format not in range(1, FORMAT + 1):
            raise Refused(f"{self.location} has format {found.format}, and this tfstages reads {FORMAT}. Upgrade it.")
        return found

    def _swap(self, new: _Format) -> bool:
        """Replaces the `format` blob, unless someone else just has. Either way, it then knows the new one."""
        is_done = self._top.compare_and_swap("format", self._stored, content := msgspec.json.encode(new))
        self._stored = content if is_done else self._top.get("format") or b""
        self._format = self._read_format()
        return is_done

    def require_current_format(self) -> None:
        """Marks the store as one that earlier releases must refuse, before it gets anything that they cannot read."""
        while self._format.format != FORMAT:
            self._swap(structs.replace(self._format, format=FORMAT))

    def _encrypt(self, data: BlobStore, passphrase: bytes) -> None:
        """Encrypts a folder that an earlier release left plain. One write of `format` switches over."""
        if "://" in self.location:
            raise Refused(f"{self._top.locate('format')} was altered: it has no keys.")
        plain_folder.require_idle(data, self.location)
        self.require_current_format()
        if self._format.keyring is None:
            encrypted = EncryptedBlobs(data, keyring := Keyring.new())
            plain_folder.copy(data, encrypted)
            if not self._swap(structs.replace(self._format, keyring=keyring.locked_with(passphrase))):
                plain_folder.delete(encrypted)

    def _unlock(self, passphrase: bytes) -> Keyring:
        if (keyring := keyrings.unlock(self._format.keyring or b"", passphrase)) is None:
            raise Refused(f"{RECORDS_KEY} is the wrong key for the records in {self.location}. Nothing was changed.")
        return keyring

    def change_key(self, passphrase: bytes) -> None:
        """Makes this the passphrase, in one write."""
        if not self._swap(structs.replace(self._format, keyring=self._keyring.renewed().locked_with(passphrase))):
            raise Refused("Someone else has just changed the key or the format. Nothing was changed.")


def _connect(location: str, access: Callable[[], dict[str, Any]]) -> tuple[BlobStore, BlobStore]:
    if "://" not in location:
        return TeamFolderBlobs(Path(location)), TeamFolderBlobs(Path(location), "data")
    try:
        from tfstages.records.blobs.bucket import BucketBlobs

        options = access()
    except ImportError:
        raise BadInput("Records in a bucket need an extra: install `tfstages[buckets]`.") from None
    return BucketBlobs(location, options), BucketBlobs(f"{location}/data", options)
