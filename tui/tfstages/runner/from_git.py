"""A commit's version of the configuration, as a snapshot. It is only a candidate until a plan has proven it."""

import dataclasses
import json
import os
from pathlib import Path

import msgspec

from tfstages.model.errors import Refused
from tfstages.runner import git
from tfstages.runner.planner import Planner
from tfstages.runner.private_copy import PrivateCopy
from tfstages.runner.sources import CONFIGURATION, outside_references
from tfstages.store.files import write_private
from tfstages.store.snapshots import Snapshot

COMMITS_TRIED = 5


def recent_commits(planner: Planner, today: Snapshot) -> list[str]:
    """The latest ones that changed something this root is made of."""
    root = planner.sources.root
    if (top := git.top_level(root)) is None:
        return []
    outside = [name for name in (*today.folders, *today.files) if name.startswith("..")]
    tops = [name for name in outside if os.path.dirname(name) not in today.folders]
    paths: list[str | Path] = [
        root,
        *(root / name for name in tops),
        planner.job.stages.path,
        *planner.deployment.root.var_files,
    ]
    relative = {os.path.relpath(path, top) for path in paths}
    return git.commits_touching(top, sorted(name for name in relative if not name.startswith("..")), COMMITS_TRIED)


class Commit:
    def __init__(self, planner: Planner, commit: str) -> None:
        self._planner = planner
        self._root = planner.sources.root
        if (top := git.top_level(self._root)) is None:
            raise Refused("the root module is not in a git repository")
        self._top = top
        self._tree = git.tree(top, commit)

    def _in_repository(self, name: str | Path) -> str:
        return os.path.relpath(self._root / name, self._top)

    def _resolve(self, path: str) -> dict[str, git.Entry]:
        """The files at or below a path, by their path from there, with links followed."""
        found: dict[str, git.Entry] = {}
        pending = [("", path, 0)]
        for shown, place, links in pending:
            prefix = "" if place == "." else f"{place}/"
            for name, entry in self._tree.items():
                if name == place or name.startswith(prefix):
                    below = os.path.join(shown, name[len(prefix) :]).rstrip("/") if name != place else shown
                    if entry.mode != git.SYMLINK:
                        found[below] = entry
                    elif links < 4:
                        target = os.fsdecode(git.contents(self._top, [entry.blob])[0])
                        pending.append(
                            (below, os.path.normpath(os.path.join(os.path.dirname(name), target)), links + 1)
                        )
        return found

    def _read(self, path: str | Path) -> bytes | None:
        entry = self._resolve(self._in_repository(path)).get("")
        return git.contents(self._top, [entry.blob])[0] if entry else None

    def copy(self, today: Snapshot) -> PrivateCopy:
        copy = PrivateCopy(self._planner, self._snapshot(today))
        copy.engine = copy.engine.using(dataclasses.replace(copy.engine.settings, var_files=self._var_files(copy)))
        copy.initialise(fetch_modules=True)
        return copy

    def _snapshot(self, today: Snapshot) -> Snapshot:
        """What git does not know, such as a secrets file or a downloaded module, is taken from today."""
        sources = self._planner.sources
        tracked, untracked = git.unignored(self._top)
        files = {
            name: file
            for name, file in today.files.items()
            if name.startswith(f"{sources.modules}/")
            or not (
                self._in_repository(os.path.realpath(self._root / name)) in tracked
                or (self._in_repository(name) in untracked and name.endswith(CONFIGURATION))
            )
        }
        folders, places = {sources.modules}, ["."]
        for place in places:
            entries = {
                name: entry
                for below, entry in self._resolve(self._in_repository(place)).items()
                if not sources.is_left_out(name := os.path.relpath(self._root / place / below, self._root))
                and name.isprintable()
            }
            folders |= {os.path.dirname(name) or "." for name in entries if name != place}
            for (name, entry), content in zip(
                entries.items(), git.contents(self._top, [e.blob for e in entries.values()]), strict=True
            ):
                files[name] = sources.snapshots.add_content(content, entry.mode & 0o777)
                if name.endswith(CONFIGURATION):
                    reached = outside_references(content.decode(errors="replace"), os.path.dirname(name) or ".")
                    places += set(reached) - set(places)
        return Snapshot(files, sorted(folders), today.borrowed)

    def _var_files(self, copy: PrivateCopy) -> tuple[str, ...]:
        from tfstages.config.load import variables_in  # YAML is slow to import, and few jobs get here

        deployment = self._planner.deployment
        stages_file = self._read(self._planner.job.stages.path)
        then = variables_in(stages_file, deployment.stages[0].name) if stages_file else None
        names, values = then or (deployment.root.var_files, deployment.root.vars)
        given = len(deployment.root.var_files) + bool(deployment.root.vars)
        files = list(deployment.engine.settings.var_files[: len(deployment.engine.settings.var_files) - given])
        for number, name in enumerate(names):
            path = self._root / os.path.expanduser(name)
            if (content := self._read(path)) is not None:
                write_private(path := copy.home / f"{number}-{path.name}", content, durable=False)
            files.append(str(path))
        write_private(path := copy.home / "stages.tfvars.json", json.dumps(values).encode(), durable=False)
        return (*files, str(path))


def as_snapshot(planner: Planner, copy: PrivateCopy) -> Snapshot:
    """The copy's files, with the modules that were installed for it."""
    sources = planner.sources
    files = {name: file for name, file in copy.snapshot.files.items() if not name.startswith(f"{sources.modules}/")}
    for name, status in sources.scan(copy.root, {sources.modules}).files.items():
        files[name] = sources.snapshots.add_file(f"{copy.root}/{name}", status)
    return msgspec.structs.replace(copy.snapshot, files=files)
