"""This machine's checkpoints, snapshots and facts about deployments: every record that can hold a secret.

They are plain files until a command runs with a passphrase, and encrypted from then on. Journals are masked, and stay
plain so that they can be followed.
"""

import builtins
import shutil
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from tfstages.local.files import is_locked, write_private
from tfstages.model.errors import BadInput, Refused
from tfstages.model.secrets import RECORDS_KEY
from tfstages.records.blobs import keyring as keyrings
from tfstages.records.blobs.folder import FolderBlobs
from tfstages.records.blobs.keyring import Keyring
from tfstages.records.blobs.store import BlobStore
from tfstages.records.snapshots import digest_of

if TYPE_CHECKING:
    from tfstages.records.blobs.encrypted import EncryptedBlobs


class Elsewhere(Protocol):
    """Where to look for a record that another machine made."""

    def may_have(self, name: str) -> bool:
        """Whether it is worth asking for a blob that is not here."""

    def may_be_newer(self, name: str) -> bool:
        """Whether another machine may have changed a blob since it was copied here."""

    def fetch(self, name: str) -> bytes | None:
        """Returns a blob, or None if there is none."""

    def names_in(self, folder: str) -> list[str]:
        """Returns the names of a job's checkpoints."""


class Vault(BlobStore):
    """This machine's blob store, plain or encrypted. It fetches the team's blobs when they are asked for."""

    def __init__(self, base: Path) -> None:
        self._base = base
        self._folder = base / "encrypted"
        self._key_file = self._folder / "key"
        self._opened: BlobStore | None = None
        self._current: set[str] = set()
        self._lock = threading.Lock()
        self._written: set[str] = set()
        self.elsewhere: Elsewhere | None = None
        self.team_secret: bytes | None = None

    @property
    def is_encrypted(self) -> bool:
        """Whether its blobs are encrypted."""
        return self._key_file.exists()

    @property
    def here(self) -> BlobStore:
        """Only what is on this machine. Raises Refused without the right passphrase."""
        if self._opened is None:
            if not self.is_encrypted:
                return FolderBlobs(self._base / "records")
            self._opened = self._encrypted(self._keyring())
        return self._opened

    def _encrypted(self, keyring: Keyring) -> "EncryptedBlobs":
        from tfstages.records.blobs.encrypted import EncryptedBlobs  # slow to import

        return EncryptedBlobs(FolderBlobs(self._folder), keyring)

    def _keyring(self) -> Keyring:
        if (passphrase := keyrings.passphrase()) is None:
            raise Refused(f"The records in {self._base} are encrypted. Set {RECORDS_KEY}. Nothing was changed.")
        keyring = keyrings.unlock(self._key_file.read_bytes(), passphrase)
        spare = self._spare_key_file
        if keyring is None and spare and spare.exists():
            if keyring := keyrings.unlock(spare.read_bytes(), self.team_secret or b""):
                self._lock_with(keyring, passphrase)
        elif keyring and spare and not spare.exists():
            self._lock_with(keyring, passphrase)
        if keyring is None:
            raise Refused(f"{RECORDS_KEY} is the wrong key for the records in {self._base}. Nothing was changed.")
        return keyring

    @property
    def _spare_key_file(self) -> Path | None:
        """A copy of the keyring that one shared store unlocks, so that a change of its passphrase carries over."""
        return self._folder / f"key-{digest_of(self.team_secret)[:16]}" if self.team_secret else None

    def _lock_with(self, keyring: Keyring, passphrase: bytes) -> None:
        write_private(self._key_file, keyring.locked_with(passphrase))
        if (spare := self._spare_key_file) and not spare.exists():
            write_private(spare, keyring.locked_with(self.team_secret or b""))

    def encrypt_if_asked(self, own_lock: Path) -> None:
        """Checks the passphrase, and encrypts what is plain if one is set. The caller holds the run lock `own_lock`."""
        plain = self._base / "records"
        if self.is_encrypted:
            self.here  # noqa: B018 - checks the passphrase
            if not (plain / "deployments").exists():
                return
        elif passphrase := keyrings.passphrase():
            if any(is_locked(lock) for lock in own_lock.parent.parent.glob("*/lock") if lock != own_lock):
                raise Refused("The records are to be encrypted, and another stages file's run is using them. Wait.")
            shutil.rmtree(self._folder, ignore_errors=True)  # of an attempt that was killed
            blobs = self._encrypted(keyring := Keyring.new())
            for file in (*plain.glob("jobs/*/checkpoints/*"), *plain.glob("deployments/**/*")):
                if file.is_file() and not file.name.startswith("."):
                    blobs.put(str(file.relative_to(plain)), file.read_bytes())
            self._lock_with(keyring, passphrase)  # This one write switches over.
            self._opened = blobs
        else:
            return
        for folder in (*plain.glob("jobs/*/checkpoints"), *self._base.glob("local/files/*/data/*/cache")):
            shutil.rmtree(folder)
        shutil.rmtree(plain / "deployments", ignore_errors=True)

    def change_key(self, passphrase: bytes) -> None:
        """Makes this the passphrase."""
        self._lock_with(self._keyring(), passphrase)

    def decrypt(self, file: Path) -> bytes:
        """Returns the content of one of its encrypted files."""
        if not (self.is_encrypted and file.resolve().is_relative_to(self._folder.resolve())):
            raise BadInput(f"{file} is not one of the encrypted records in {self._folder}.")
        blobs, name = self._encrypted(self._keyring()), ""
        for part in file.resolve().relative_to(self._folder.resolve()).parts:
            name = f"{name}/{blobs.name_in(name, part)}".lstrip("/")
        if (content := blobs.get(name)) is None:
            raise BadInput(f"{file} is not one of the encrypted records in {self._folder}.")
        return content

    def take_written(self) -> set[str]:
        """Returns the names that were written since the last call."""
        with self._lock:
            written, self._written = self._written, set()
        return written

    def _note(self, name: str) -> None:
        with self._lock:
            self._written.add(name)
            self._current.add(name)

    def get(self, name: str) -> bytes | None:
        content, elsewhere = self.here.get(name), self.elsewhere
        if elsewhere is None or name in self._current:
            return content
        if elsewhere.may_be_newer(name) or (content is None and elsewhere.may_have(name)):
            if (fetched := elsewhere.fetch(name)) is not None:
                self.here.put(name, content := fetched)
            self._current.add(name)
        return content

    def size(self, name: str) -> int | None:
        size = self.here.size(name)
        if size is None and name.startswith("jobs/") and (content := self.get(name)) is not None:
            return len(content)
        return size

    def put(self, name: str, content: bytes, *, durable: bool = True) -> None:
        self.here.put(name, content, durable=durable)
        self._note(name)

    def put_if_absent(self, name: str, content: bytes) -> bool:
        if is_new := self.here.put_if_absent(name, content):
            self._note(name)
        return is_new

    def compare_and_swap(self, name: str, expected: bytes, content: bytes) -> bool:
        if matches := self.here.compare_and_swap(name, expected, content):
            self._note(name)
        return matches

    def list(self, folder: str) -> builtins.list[str]:
        return sorted({*self.here.list(folder), *(self.elsewhere.names_in(folder) if self.elsewhere else ())})

    def delete(self, name: str) -> None:
        self.here.delete(name)

    def locate(self, name: str) -> str:
        return self.here.locate(name)
