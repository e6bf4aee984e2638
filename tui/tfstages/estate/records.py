"""Finds each root's deployment by its place, and reads how it was left: here, and in the team's store."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from tfstages.estate.places import Place, place_of
from tfstages.local import git
from tfstages.model.lazy import cached_property
from tfstages.model.stages import StagesFile
from tfstages.records.blobs.store import BlobStore, decoded
from tfstages.records.deployments import DeploymentRecords
from tfstages.records.facts import FACTS
from tfstages.records.holds import Hold
from tfstages.records.root_status import Drift, RootStatus
from tfstages.records.snapshots import short_digest
from tfstages.store.layout import Store
from tfstages.store.shared import facts
from tfstages.store.shared.mirror import Mirror, each

_NEIGHBOURS = 8


class Known(Struct, frozen=True):
    """The facts of a deployment that the estate is made of."""

    status: RootStatus | None = None
    holds: dict[str, Hold] = {}

    @property
    def recency(self) -> tuple[int, str]:
        """Is greater for the later of two versions."""
        return (self.status.serial, self.status.job) if self.status else (-1, "")


class Former(NamedTuple):
    """A root that the stages file once had."""

    key: str
    place: str
    status: RootStatus


class Estate:
    """The records of all of a stages file's roots, selected or not. Each is read once."""

    def __init__(self, stages: StagesFile, store: Store, mirror: Mirror | None = None) -> None:
        self.stages = stages.whole
        self._store = store
        self._mirror = mirror
        self._known: dict[str, Known] = {}
        self._opened: dict[str, str] = {}  # the keys that the engine has confirmed, by label
        self._places: dict[str, Place] = {}

    def share(self, mirror: Mirror) -> None:
        """Reads the team's records too, from now on."""
        if self._mirror is None:
            self._mirror, self._known = mirror, {}
            vars(self).pop("_listed", None)

    def place(self, label: str) -> Place:
        """Returns the place of a root's state."""
        if label not in self._places:
            self._places[label] = place_of(self.stages, self.stages.roots[label])
        return self._places[label]

    @cached_property
    def places(self) -> dict[str, Place]:
        """The place of each root's state, by label."""
        return {label: self.place(label) for label in self.stages.roots}

    @cached_property
    def file(self) -> str:
        """Stands for the stages file, by its path in the repository."""
        folder = Path(self.stages.path).parent
        return short_digest(os.path.relpath(self.stages.path, git.top_level(folder) or folder))

    @cached_property
    def _place_names(self) -> set[str]:
        return {place.name for place in self.places.values()}

    def neighbours(self, before: list[str]) -> list[str]:
        """Returns the places of a few roots, which tell this file from one of the same path in another repository.

        Some are kept from `before`, so that a root that has left is still known to have belonged here.
        """
        gone = [name for name in before if name not in self._place_names]
        return [*sorted(self._place_names)[:_NEIGHBOURS], *gone[:_NEIGHBOURS]]

    @property
    def _stores(self) -> list[BlobStore]:
        return [self._store.plain, *([self._mirror.remote] if self._mirror else [])]

    @cached_property
    def _listed(self) -> list[dict[str, str]]:
        """The key of each place, in each store. The names of empty blobs hold these, so one request gets them all."""
        listings = (blobs.list(f"places/{self.file}") for blobs in self._stores)
        return [{place: key for place, _, key in (name.partition(".") for name in names)} for names in listings]

    def key(self, label: str) -> str | None:
        """Returns the key of a root's deployment, if it has been opened: now, or for a change at any time."""
        place = self.place(label).name
        return self._opened.get(label) or next((keys[place] for keys in reversed(self._listed) if place in keys), None)

    def note_opened(self, label: str, key: str) -> None:
        """Takes the key that a root has turned out to have."""
        self._opened[label] = key

    def list_root(self, label: str) -> None:
        """Records where an opened root's records are. Only the holder of its lock and lease may."""
        place, key = self.place(label).name, self._opened[label]
        for blobs, keys in zip(self._stores, self._listed, strict=True):
            if (old := keys.get(place)) != key:
                blobs.put(f"places/{self.file}/{place}.{key}", b"")
                keys[place] = key
                if old:
                    blobs.delete(f"places/{self.file}/{place}.{old}")

    def read_ahead(self, labels: Iterable[str]) -> None:
        """Reads these roots' records side by side."""
        self._read(filter(None, map(self.key, labels)))

    def _read(self, keys: Iterable[str]) -> None:
        wanted = [key for key in dict.fromkeys(keys) if key not in self._known]
        shared = each(self._shared, wanted) if self._mirror else [Known()] * len(wanted)
        for key, theirs in zip(wanted, shared, strict=True):
            document = self._store.deployment(key).facts
            ours = decoded(content, Known, document) if (content := self._store.blobs.get(document.name)) else Known()
            self._known[key] = max(ours, theirs, key=lambda one: one.recency)

    def _shared(self, key: str) -> Known:
        assert self._mirror
        content = found.documents.get(FACTS) if (found := facts.theirs(self._mirror, key)) else None
        return decoded(content, Known, DeploymentRecords(self._mirror.remote, key).facts) if content else Known()

    def known(self, label: str) -> Known:
        """Returns what is on record of a root."""
        if (key := self.key(label)) is None:
            return Known()
        self._read([key])
        return self._known[key]

    def status(self, label: str) -> RootStatus | None:
        """Returns how a root was left, if that is on record."""
        return self.known(label).status

    def status_by_key(self, key: str) -> RootStatus | None:
        """Returns how a deployment was left, whether or not the stages file has it."""
        self._read([key])
        return self._known[key].status

    def save(self, key: str, status: RootStatus) -> None:
        """Replaces a deployment's status. It goes to the team with the rest of its facts."""
        if (known := self._known.get(key, Known())).status != status:
            self._store.deployment(key).status.save(status)
            self._known[key] = Known(status, known.holds)

    def drift(self, labels: Iterable[str]) -> dict[str, dict[str, Drift]]:
        """Returns what was last found in each of these roots' stages, by label."""
        keys = {label: key for label in labels if (key := self.key(label))}
        return dict(zip(keys, (each if self._mirror else map)(self._drift, keys.values()), strict=True))

    def _drift(self, key: str) -> dict[str, Drift]:
        stores: list[BlobStore] = [self._store.blobs.here, *self._stores[1:]]
        found = [item for blobs in stores for item in (DeploymentRecords(blobs, key).drift.load() or {}).items()]
        return dict(sorted(found, key=lambda item: item[1].at))

    def save_drift(self, key: str, found: dict[str, Drift]) -> None:
        """Records what a plan has found in some of a deployment's stages. Raises Unreachable."""
        for blobs in (self._store.blobs, *self._stores[1:]):
            document = DeploymentRecords(blobs, key).drift
            document.save((document.load() or {}) | found)

    def former(self) -> list[Former]:
        """Returns the roots that have left the stages file, whatever their states hold."""
        keys = set(map(self.key, self.stages.roots))
        others = {key: place for listed in self._listed for place, key in listed.items() if key not in keys}
        self._read(others)
        found = (Former(key, place, status) for key, place in others.items() if (status := self._known[key].status))
        return [
            one
            for one in found
            if one.status.file == self.file and one.status.label not in self.stages.roots
            if self._place_names.intersection(one.status.beside) or any(one.place in own.beside for own in self.live())
        ]

    def live(self) -> list[RootStatus]:
        """Returns how each of the stages file's roots was left, as far as that is on record."""
        self.read_ahead(self.stages.roots)
        return list(filter(None, map(self.status, self.stages.roots)))
