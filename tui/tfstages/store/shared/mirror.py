"""What this machine has exchanged with the shared store."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, TypeVar

from tfstages.records.blobs.folder import FolderBlobs
from tfstages.store.layout import Store
from tfstages.store.shared.location import SharedStore

T = TypeVar("T")
R = TypeVar("R")
# A job with none of these was made here before the records were shared, or belongs to no run.
SyncStatus = Literal["unsent", "unfinished", "same"]  # ours and not all uploaded; theirs and not ended; alike in both
_SYNC_STATUSES: tuple[SyncStatus, ...] = ("unsent", "unfinished", "same")
_REQUESTS_AT_ONCE = 16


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
        """Returns the names of the checkpoints that a job has there."""
        return next((found.decode().split() for one in _SYNC_STATUSES if (found := self.notes.get(f"{one}/{job}"))), [])

    def names_in(self, folder: str) -> list[str]:
        """Returns the names of a job's shared checkpoints. Any other folder has none."""
        kind, job, *rest = f"{folder}/".split("/")
        return self.shared_checkpoints(job) if (kind, rest[:1]) == ("jobs", ["checkpoints"]) else []

    def may_have(self, name: str) -> bool:
        """Whether a blob is a snapshot's, a part of a state, or a checkpoint that a shared job has."""
        folder, last = os.path.split(name)
        return os.path.basename(folder) in ("snapshots", "contents", "states") or last in self.names_in(folder)

    def may_be_newer(self, name: str) -> bool:
        """Whether a blob is a run's fingerprints, which its later jobs rewrite, and none of ours is still unsent."""
        return "/checkpoints/left-" in name and name.split("/")[1] in self.jobs("same") | self.jobs("unfinished")

    def fetch(self, name: str) -> bytes | None:
        """Downloads a blob."""
        return self.remote.get(name)
