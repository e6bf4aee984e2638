"""What this machine has exchanged with the shared store, and how the two name the same things.

Here a deployment's key and a root's label depend on where the stages file is. The shared store has a key that does
not, so journals and names are translated on the way.
"""

import contextlib
import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec

from tfstages.local.files import write_private
from tfstages.records.blobs.folder import FolderBlobs
from tfstages.records.blobs.store import Document
from tfstages.store.layout import Store
from tfstages.store.shared.location import SharedStore

T = TypeVar("T")
R = TypeVar("R")
# A job with none of these was made here before the records were shared, or belongs to no run.
SyncStatus = Literal["unsent", "unfinished", "same"]  # ours and not all uploaded; theirs and not ended; alike in both
_SYNC_STATUSES: tuple[SyncStatus, ...] = ("unsent", "unfinished", "same")
_REQUESTS_AT_ONCE = 16


class Place(NamedTuple):
    """One root's deployment."""

    label: str
    key: str
    shared_key: str

    @property
    def home(self) -> str:
        """Its folder in the shared store."""
        return f"deployments/{self.shared_key}"


def each(work: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """Makes requests side by side, since each one mostly waits."""
    if len(listed := list(items)) < 2:
        return list(map(work, listed))
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(work, listed))


class Mirror:
    """The local and the shared store, side by side. It is also where the vault looks for what it lacks."""

    def __init__(self, store: Store, shared: SharedStore) -> None:
        self.store = store
        self.remote = shared.blobs
        self.notes = FolderBlobs(store.local.shared(shared.identity))
        self._known = Document(self.notes, f"places/{store.local.home.name}", dict[str, Place])
        self._places = self._known.load() or {}

    def learn(self, place: Place) -> None:
        """Notes a deployment, and translates the journals that were downloaded before it was known."""
        if self._places.get(place.shared_key) != place:
            self._places = self._places | {place.shared_key: place}
            for job in self.store.jobs():
                with contextlib.suppress(FileNotFoundError):
                    if _mention(place.shared_key) in (journal := job.journal.read_bytes()):
                        write_private(job.journal, self.as_local(journal))
            self._known.save(self._places)

    def places_in(self, journal: bytes) -> list[Place]:
        """Returns the known deployments that a local journal is about."""
        return [place for place in self._places.values() if _mention(place.key) in journal]

    def shared_name(self, name: str) -> str:
        """Returns a blob's name in the shared store."""
        for place in self._places.values():
            name = name.replace(place.key, place.shared_key)
        return name

    def as_shared(self, journal: bytes) -> bytes:
        """Returns a journal as it is uploaded."""
        for place in self._places.values():
            journal = journal.replace(_mention(place.key), _mention(place.shared_key))
        return journal

    def as_local(self, journal: bytes) -> bytes:
        """Returns a downloaded journal with this stages file's keys and labels."""
        labels: dict[str, str] = {}
        for line in journal.splitlines():
            if line.startswith(b'{"type":"connected"') and (event := _decoded(line)):
                place = self._places.get(event.get("deployment", ""))
                labels |= {event["root"]: place.label} if place and place.label != event["root"] else {}
        for place in self._places.values():
            journal = journal.replace(_mention(place.shared_key), _mention(place.key))
        return rewritten(journal, lambda event: _relabelled(event, labels)) if labels else journal

    def jobs(self, status: SyncStatus) -> set[str]:
        """Returns the IDs of the jobs that stand so."""
        return set(self.notes.list(status))

    def exchanged(self) -> set[str]:
        """Returns the IDs of the jobs that are in the shared store, or on their way to it."""
        return {job for status in _SYNC_STATUSES for job in self.jobs(status)}

    def mark(self, job: str, status: SyncStatus | None, checkpoints: Iterable[str] = ()) -> None:
        """Notes how a job stands, and the names of its checkpoints in the shared store."""
        if status:
            self.notes.put(f"{status}/{job}", "\n".join(checkpoints).encode(), durable=status == "unsent")
        for other in _SYNC_STATUSES:
            if other != status:
                self.notes.delete(f"{other}/{job}")

    def shared_checkpoints(self, job: str) -> list[str]:
        """Returns the names, as the shared store has them, of the checkpoints that a job has there."""
        return next((found.decode().split() for one in _SYNC_STATUSES if (found := self.notes.get(f"{one}/{job}"))), [])

    def names_in(self, folder: str) -> list[str]:
        """Returns the local names of a job's shared checkpoints. Any other folder has none."""
        kind, job, *rest = f"{folder}/".split("/")
        names = "\n".join(self.shared_checkpoints(job) if (kind, rest[:1]) == ("jobs", ["checkpoints"]) else ())
        for place in self._places.values():
            names = names.replace(place.shared_key, place.key)
        return names.split()

    def may_have(self, name: str) -> bool:
        """Whether a blob is a snapshot's, or a checkpoint that a shared job has."""
        folder, last = os.path.split(name)
        return os.path.basename(folder) in ("snapshots", "contents") or last in self.names_in(folder)

    def may_be_newer(self, name: str) -> bool:
        """Whether a blob is a run's fingerprints, which its later jobs rewrite, and none of ours is still unsent."""
        return "/checkpoints/left-" in name and name.split("/")[1] in self.jobs("same") | self.jobs("unfinished")

    def fetch(self, name: str) -> bytes | None:
        """Downloads a blob."""
        return self.remote.get(self.shared_name(name))


def _mention(key: str) -> bytes:
    return f'"deployment":"{key}"'.encode()


def _decoded(line: bytes) -> dict[str, Any] | None:
    try:
        return msgspec.json.decode(line, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def rewritten(journal: bytes, change: Callable[[dict[str, Any]], Any]) -> bytes:
    """Returns a journal with each whole event changed."""
    return b"".join(
        msgspec.json.encode(change(event)) + b"\n" if (event := _decoded(line)) else line
        for line in journal.splitlines(keepends=True)
    )


def _relabelled(value: Any, labels: dict[str, str]) -> Any:
    if isinstance(value, list):
        return [_relabelled(item, labels) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: labels.get(item, item) if name == "root" and isinstance(item, str) else _relabelled(item, labels)
        for name, item in value.items()
    }
