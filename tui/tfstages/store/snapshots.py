"""Copies of configuration, stored by content."""

import hashlib
import os
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from tfstages.model.errors import Refused
from tfstages.store import checkpoints
from tfstages.store.files import open_private, private_dir, write_private

# A file changed twice within its timestamp's resolution looks unchanged, so young files are always read.
_TRUST_TIMESTAMPS_AFTER_NS = 2_000_000_000


class File(Struct, frozen=True, array_like=True):
    digest: str
    mode: int


class Snapshot(Struct):
    """Paths are relative to the root module, and may start with `../`."""

    files: dict[str, File]
    folders: list[str]  # kept whole; of any other, only single files are
    borrowed: list[str]  # left out by the exclude list; a copy links to today's
    variables: dict[str, Any] = {}
    credentials: dict[str, Any] = {}  # sensitive variables that both a provider and a resource read


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Snapshots:
    def __init__(self, home: Path) -> None:
        self._blobs = home / "blobs"
        self._manifests = home / "snapshots"
        self._seen: dict[str, tuple[tuple[int, ...], File]] = {}

    def add_file(self, path: str, status: os.stat_result) -> File:
        signature = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if (seen := self._seen.get(path)) and seen[0] == signature:
            return seen[1]
        with open(path, "rb") as source:
            file = self.add_content(source.read(), status.st_mode & 0o777)
        if time.time_ns() - status.st_ctime_ns > _TRUST_TIMESTAMPS_AFTER_NS:
            self._seen[path] = (signature, file)
        return file

    def add_content(self, content: bytes, mode: int) -> File:
        digest = digest_of(content)
        blob = self._blobs / digest
        try:
            whole = blob.stat().st_size == len(content)
        except FileNotFoundError:
            whole = False
            private_dir(self._blobs)
        if not whole:
            with open(open_private(blob, os.O_WRONLY | os.O_TRUNC), "wb") as target:
                target.write(content)
        return File(digest, mode)

    def content(self, file: File) -> bytes:
        try:
            content = (self._blobs / file.digest).read_bytes()
        except FileNotFoundError:
            content = b""
        if digest_of(content) != file.digest:
            raise Refused(f"A file of the checkpoint is missing or damaged: {self._blobs / file.digest}")
        return content

    def save(self, snapshot: Snapshot) -> str:
        encoded = msgspec.json.encode(snapshot, order="sorted")
        name = digest_of(encoded)[:24]
        if not (self._manifests / name).exists():
            write_private(self._manifests / name, encoded)
        return name

    def load(self, name: str) -> Snapshot:
        if (snapshot := checkpoints.load(self._manifests / name, Snapshot)) is None:
            raise Refused(f"The configuration kept as {self._manifests / name} is gone.")
        return snapshot

    def keep_only(self, names: Iterable[str]) -> None:
        wanted = {name for name in names if (self._manifests / name).exists()}
        needed = {file.digest for name in wanted for file in self.load(name).files.values()}
        for folder, keep in ((self._manifests, wanted), (self._blobs, needed)):
            for name in set(os.listdir(folder)) - keep if folder.is_dir() else ():
                (folder / name).unlink()
