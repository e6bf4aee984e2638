"""Configuration snapshots: copies of a root module's files and variables, stored by content."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from tfstages.local.digests import Digests, signature
from tfstages.model.errors import Refused
from tfstages.records.blobs.store import BlobStore, Document

# What tools keep beside a configuration. A copy of a terragrunt.hcl would be taken for one more unit.
NEVER_CONFIGURATION = re.compile(
    r"\.terraform|\.tfstages|.*\.tfstate(\..*)?|.*\.tfplan"
    r"|\.terragrunt-(?:source|module|init|null).*|terragrunt(?:\.stack)?\.hcl(?:\.json)?",
    re.DOTALL,
)

_encode_value = msgspec.json.Encoder(decimal_format="number", order="sorted").encode


class File(Struct, frozen=True, array_like=True):
    """One file of a snapshot."""

    digest: str
    mode: int


class OutputRead(Struct, frozen=True):
    """An output that a Terragrunt unit may have made its inputs from."""

    digest: str
    variables: list[str] = []  # those that hold a part of it. With none, it went in some other way


class Snapshot(Struct):
    """The files and variables that a plan was made from. Paths start at the root module, and may lead up by `../`."""

    files: dict[str, File]
    folders: list[str]  # kept whole; of any other, only single files are
    borrowed: list[str]  # left out of the snapshot; a checkout links to today's
    variables: dict[str, Any] = {}
    credentials: dict[str, Any] = {}  # sensitive variables that both a provider and a resource read
    arguments: dict[str, list[str]] = {}  # the names of those that each resource block sets
    inputs: dict[str, str] = {}  # in a graph: the `stage.output` that each of these variables came from
    needs: list[str] = []  # in a graph: the stages of other roots that the root needed
    outputs_read: dict[str, OutputRead] = {}  # in a unit, by `stage.output`
    repository: str = ""  # in a unit: the folder that the absolute paths in its variables start with


def short_digest(*parts: object) -> str:
    """Returns a short name that stands for these values."""
    return digest_of(json.dumps(parts, sort_keys=True).encode())[:16]


def value_digest(value: Any) -> str:
    """Returns a short name that stands for an output's value."""
    return digest_of(_encode_value(value))[:16]


def digest_of(content: bytes) -> str:
    """Returns the name under which content is stored."""
    return hashlib.sha256(content).hexdigest()


class Snapshots:
    """One deployment's snapshots. A file that several of them hold is stored once."""

    def __init__(self, blobs: BlobStore, home: str) -> None:
        self._blobs = blobs
        self._contents = f"{home}/contents"
        self._manifests = f"{home}/snapshots"
        self._seen: dict[str, tuple[tuple[int, ...], File]] = {}
        self.digests = Digests()  # of files that are not stored
        self._loaded: dict[str, Snapshot] = {}

    def add_file(self, path: str, status: os.stat_result) -> File:
        """Stores a file's content. One that has not changed since the last call is not read again."""
        version = signature(status)
        if version and (seen := self._seen.get(path)) and seen[0] == version:
            return seen[1]
        with open(path, "rb") as source:
            file = self.add_content(source.read(), status.st_mode & 0o777)
        if version:
            self._seen[path] = (version, file)
        return file

    def add_content(self, content: bytes, mode: int) -> File:
        """Stores content. Syncing each file would be slow, so one that a power cut has shortened is written again."""
        digest = digest_of(content)
        if self._blobs.size(name := f"{self._contents}/{digest}") != len(content):
            self._blobs.put(name, content, durable=False)
        return File(digest, mode)

    def content(self, file: File) -> bytes:
        """Returns a file's content. Raises Refused unless it matches its digest."""
        content = self._blobs.get(name := f"{self._contents}/{file.digest}") or b""
        if digest_of(content) != file.digest:
            raise Refused(f"A file of the configuration snapshot is missing or damaged: {self._blobs.locate(name)}")
        return content

    def save(self, snapshot: Snapshot) -> str:
        """Stores a snapshot whose files have been added, and returns its name."""
        encoded = msgspec.json.encode(snapshot, order="sorted")
        name = digest_of(encoded)[:24]
        self._blobs.put_if_absent(f"{self._manifests}/{name}", encoded)
        return name

    def load(self, name: str) -> Snapshot:
        """Returns a snapshot. Raises Refused if it is gone."""
        if name not in self._loaded:
            manifest = Document(self._blobs, f"{self._manifests}/{name}", Snapshot)
            if (snapshot := manifest.load()) is None:
                raise Refused(f"The configuration snapshot {manifest} is gone.")
            self._loaded[name] = snapshot
        return self._loaded[name]

    def forget_what_was_read(self) -> None:
        """Frees the memory that saves reading files and snapshots twice."""
        self._seen, self.digests, self._loaded = {}, Digests(), {}

    def keep_only(self, names: Iterable[str]) -> None:
        """Deletes every other snapshot, and the files that only those held."""
        wanted = set(names).intersection(self._blobs.list(self._manifests))
        needed = {file.digest for name in wanted for file in self.load(name).files.values()}
        for folder, keep in ((self._manifests, wanted), (self._contents, needed)):
            for name in set(self._blobs.list(folder)) - keep:
                self._blobs.delete(f"{folder}/{name}")
