"""Copies of a state, stored in compressed parts by content, so that a small change costs only the parts it touches."""

import contextlib
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from msgspec import Struct

from tfstages.model.errors import Refused
from tfstages.records.blobs.store import Blob, BlobStore, Document
from tfstages.records.snapshots import digest_of

PARTS_SUFFIX, WHOLE_SUFFIX = ".parts", ".tfstate"
_PART_BYTES = 128 * 1024  # on average
_OBJECT = re.compile(rb'"schema_version"')  # Each object in a state has this, whichever way an engine lays it out.


class Parts(Struct, frozen=True):
    """The parts of one copy, in order."""

    deployment: str
    digests: list[str]

    @property
    def names(self) -> list[str]:
        """Their blobs."""
        return [f"{parts_folder(self.deployment)}/{digest}" for digest in self.digests]


def parts_folder(deployment: str) -> str:
    """Returns where the parts of a deployment's states are."""
    return f"deployments/{deployment}/states"


def _split(raw: bytes) -> Iterator[bytes]:
    """Cuts a state between objects. Only an object's own content says whether a cut follows it, so the others stay."""
    starts = [found.start() for found in _OBJECT.finditer(raw)] if len(raw) > _PART_BYTES else []
    cuts, view = {0, *starts[:1], len(raw)}, memoryview(raw)  # The first part has the serial, which always changes.
    for start, end in zip(starts, [*starts[1:], len(raw)], strict=False):
        if end - start >= _PART_BYTES:
            cuts |= {start, end}
        elif zlib.crc32(view[start:end]) % _PART_BYTES < end - start:
            cuts.add(end)
    return (raw[start:end] for start, end in pairwise(sorted(cuts)))


@dataclass(frozen=True)
class StateCopy:
    """One of a job's copies of a state. It is in parts, or whole if a person may need the file."""

    store: BlobStore
    name: str  # without a suffix

    @property
    def parts(self) -> Document[Parts]:
        """The list of its parts."""
        return Document(self.store, self.name + PARTS_SUFFIX, Parts)

    @property
    def whole(self) -> Blob:
        """The copy as one ordinary state file."""
        return Blob(self.store, self.name + WHOLE_SUFFIX)

    def write(self, raw: bytes, deployment: str) -> None:
        """Stores a state of this deployment."""
        folder, digests = parts_folder(deployment), []
        present = set(self.store.list(folder))
        for part in _split(raw):
            digests.append(digest := digest_of(part)[:32])
            if digest not in present:
                self.store.put(f"{folder}/{digest}", zlib.compress(part, 1))
        self.parts.save(Parts(deployment, digests))

    def read(self) -> bytes:
        """Returns the state. Raises Refused if any of it is gone or damaged."""
        if (parts := self.parts.load()) is None:
            return self.whole.read()
        return b"".join(self._part(Blob(self.store, name)) for name in parts.names)

    @staticmethod
    def _part(blob: Blob) -> bytes:
        with contextlib.suppress(zlib.error):
            if blob.name.endswith(digest_of(part := zlib.decompress(blob.read()))[:32]):
                return part
        raise Refused(f"The record {blob}, a part of a state, is damaged.")
