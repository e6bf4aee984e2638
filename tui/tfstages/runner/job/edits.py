"""Notices edits to the configuration during a job, such as a `git checkout`, so that no run applies half of each.

It watches each root's `.tf` files and variable files, and what git tracks in the root and in its modules.
"""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tfstages.hcl.module import SUFFIXES
from tfstages.local import git
from tfstages.local.digests import Digests
from tfstages.model.stages import Root
from tfstages.terraform.lock_file import LOCK_FILE

_LOADED = (*SUFFIXES, ".auto.tfvars", ".auto.tfvars.json", "terraform.tfvars", "terraform.tfvars.json")
_WRITES_WITH_GIT = re.compile(r"(?:^|[\s;&|(])git\s[^;&|]*\b(?:add|checkout|commit|merge|pull|reset|restore|switch)\b")
_ENGINES_OWN = (".tfstate", ".tfstate.backup", ".tfstate.lock.info", ".tfplan", LOCK_FILE)


@dataclass
class _Watched:
    """One root's files, as the operator is taken to know them."""

    folders: set[str] = field(default_factory=set)
    var_files: set[str] = field(default_factory=set)
    digests: dict[str, str] = field(default_factory=dict)  # by absolute path
    has_changed: bool = False  # at any time in the job, by whatever hand


class Edits:
    """The files of a job's roots as they were when it started, or when a review last named them."""

    def __init__(self) -> None:
        self._roots: dict[str, _Watched] = {}
        self._digests = Digests()

    def watch_roots(self, roots: Iterable[Root]) -> None:
        """Notes the roots' own files. This comes before any `init`, which can take minutes."""
        for root in roots:
            self.watch(root.label, [root.dir], (*root.var_files, *(root.unit.files if root.unit else ())))

    def watch(self, label: str, folders: Iterable[str], var_files: Iterable[str]) -> None:
        """Notes the files in more of a root's folders, and more of its variable files."""
        watched = self._roots.setdefault(label, _Watched())
        inside = tuple(f"{folder}/" for folder in watched.folders)
        new = _Watched(set(folders) - watched.folders, set(var_files) - watched.var_files)
        found = self._read(new)
        # Below a folder that is watched already, a tracked file that has come since is an edit.
        tracked_since = set(git.tracked(new.folders)) if inside else set()
        watched.digests = {
            path: digest for path, digest in found.items() if not (path in tracked_since and path.startswith(inside))
        } | watched.digests
        watched.folders |= new.folders
        watched.var_files |= new.var_files

    def _read(self, watched: _Watched) -> dict[str, str]:
        paths = {*watched.var_files, *git.tracked(watched.folders)}
        for folder in filter(os.path.isdir, watched.folders):
            names = (name for name in os.listdir(folder) if name.endswith(_LOADED))
            paths.update(f"{folder}/{name}" for name in names if not name.startswith("."))
        digests = {path: self._digests.of(path) for path in paths if not path.endswith(_ENGINES_OWN)}
        return {path: digest for path, digest in digests.items() if digest}

    def found_in(self, label: str) -> dict[str, str]:
        """Returns a root's edited files, each with its new digest, which is empty if the file is gone."""
        watched = self._roots[label]
        now = self._read(watched)
        # A file that git no longer tracks has not changed by that.
        now |= {path: self._digests.of(path) for path in watched.digests.keys() - now.keys()}
        edited = {path: digest for path, digest in now.items() if digest != watched.digests.get(path, "")}
        watched.has_changed |= bool(edited)
        return edited

    def has_changed(self, label: str) -> bool:
        """Whether any of a root's files has been seen to change during the job, by whatever hand."""
        return self._roots[label].has_changed

    def accept(self, label: str, edited: dict[str, str]) -> None:
        """Takes these edits as known."""
        self._roots[label].digests |= edited

    def accept_written(self, paths: Iterable[str]) -> None:
        """Takes what these files hold now as known in every root, since one of the job's resources wrote them."""
        for path in paths:
            for watched in self._roots.values():
                is_loaded = os.path.dirname(path) in watched.folders and path.endswith(_LOADED)
                if is_loaded or path in watched.var_files or path in watched.digests:
                    watched.digests[path] = self._digests.of(path)

    @contextmanager
    def running_command(self, command: str, folder: str, only_in: str | None = None) -> Iterator[None]:
        """Takes what changes during a command or a hook for its work, unless someone else has used git meanwhile."""
        earlier = {label: self.found_in(label) for label in self._roots if only_in in (None, label)}
        staged = git.staged(Path(folder))
        try:
            yield
        finally:
            if _WRITES_WITH_GIT.search(command) or git.staged(Path(folder)) == staged:
                for label, known in earlier.items():
                    self.accept(label, {path: new for path, new in self.found_in(label).items() if path not in known})
