"""Leads the absolute paths in a Terragrunt unit's old inputs into this clone, or to the old files in a checkout."""

import os
from pathlib import Path
from typing import Any

from tfstages.model.values import leaves
from tfstages.records.snapshots import Snapshot
from tfstages.runner.root.session import RootSession
from tfstages.terragrunt import paths


class UnitPaths:
    """The paths of one snapshot, which is checked out at `copy`. A root that is no unit has none."""

    def __init__(self, root: RootSession, snapshot: Snapshot, copy: Path) -> None:
        self._root, self._snapshot, self._copy = root, snapshot, copy
        self._repository = root.workdir.evaluated.repository if root.workdir.evaluated else ""

    def moved(self, value: Any) -> Any:
        """Returns a value with each path leading to where the engine is to find that file."""
        if not (self._repository and self._snapshot.repository):
            return value
        return paths.moved(value, self._snapshot.repository, self._place)

    def out_of_place(self) -> list[str]:
        """Returns the files that have changed since, but are read where they are, since a resource stores the path."""
        if not (self._repository and self._snapshot.repository):
            return []
        texts = (leaf for leaf in leaves(self._snapshot.variables) if isinstance(leaf, str))
        named = (path for text in texts for path in paths.named_in(text, self._snapshot.repository))
        return sorted({self._name(path) for path in named if self._has_changed(path) and self._is_stored(path)})

    def _place(self, path: str) -> str:
        if self._has_changed(path) and not self._is_stored(path):
            return os.path.normpath(self._copy / self._name(path))
        return self._repository + path

    def _name(self, path: str) -> str:
        return os.path.relpath(self._repository + path, self._root.config.root)

    def _has_changed(self, path: str) -> bool:
        old = self._snapshot.files.get(name := self._name(path))
        return old is not None and self._root.config.digest(name) != old.digest

    def _is_stored(self, path: str) -> bool:
        return path.encode() in self._root.state.raw
