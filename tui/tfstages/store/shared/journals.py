"""How a journal is kept in the shared store: whole once it has ended, and until then as its start and what follows.

Each blob has the names of the job's checkpoints on its first line. An addition is named by its offset in the journal.
"""

from collections.abc import Iterable
from typing import NamedTuple

from tfstages.records.blobs.store import BlobStore
from tfstages.store.migration.contents import with_whole_reviews

_END = b'\n{"type":"job_ended"'


class SharedJournal(NamedTuple):
    """A job's journal, as far as it has been uploaded."""

    checkpoints: list[str]
    content: bytes

    @property
    def has_ended(self) -> bool:
        """Whether it records the job's end."""
        return _END in self.content


def _packed(checkpoints: Iterable[str], content: bytes) -> bytes:
    return " ".join(sorted(checkpoints)).encode() + b"\n" + content


def _unpacked(blob: bytes) -> SharedJournal:
    names, _, content = blob.partition(b"\n")
    return SharedJournal(names.decode().split(), content)


def put(remote: BlobStore, job: str, checkpoints: Iterable[str], content: bytes) -> None:
    """Uploads a journal whole. Once it has ended, its additions go."""
    remote.put(f"jobs/{job}/journal", _packed(checkpoints, content))
    if _END in content:
        remote.delete(f"jobs/{job}/additions")


def rewrite(remote: BlobStore, job: str, checkpoints: Iterable[str], content: bytes) -> None:
    """Replaces a journal that nobody writes to any more. Its additions go, or they would be read over it."""
    remote.put(f"jobs/{job}/journal", _packed(checkpoints, content))
    remote.delete(f"jobs/{job}/additions")


def append(remote: BlobStore, job: str, checkpoints: Iterable[str], content: bytes, offset: int) -> None:
    """Uploads what follows the first `offset` bytes."""
    remote.put(f"jobs/{job}/additions/{offset:012}", _packed(checkpoints, content))


def get(remote: BlobStore, job: str, known: bytes = b"") -> SharedJournal | None:
    """Downloads a journal, or None if there is none. `known` is an earlier copy, which saves reading that again."""
    if (blob := remote.get(f"jobs/{job}/journal")) is None:
        return None
    checkpoints, content = found = _unpacked(blob)
    if not found.has_ended:
        offsets = [int(name) for name in remote.list(f"jobs/{job}/additions") if name.isdigit()]
        content = known if known.startswith(content) and _END not in known else content
        # An addition whose answer was lost is sent again, with more lines. So the last known one is read again.
        first = max((offset for offset in offsets if offset <= len(content)), default=0)
        for offset in (offset for offset in offsets if offset >= first):
            if offset > len(content) or (blob := remote.get(f"jobs/{job}/additions/{offset:012}")) is None:
                break
            names, addition = _unpacked(blob)
            if offset + len(addition) >= len(content):
                checkpoints, content = names, content[:offset] + addition
    return SharedJournal(checkpoints, with_whole_reviews(content))
