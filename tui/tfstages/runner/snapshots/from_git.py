"""Makes a configuration snapshot from a git commit. It is a baseline only once a plan shows that it matches."""

import dataclasses
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from tfstages.hcl.module import SUFFIXES
from tfstages.local import git
from tfstages.local.files import write_private
from tfstages.model.environments import bare
from tfstages.model.errors import Refused
from tfstages.records.snapshots import Snapshot
from tfstages.runner.capture.config_files import outside_references
from tfstages.runner.planning import planner
from tfstages.runner.root.inputs import plain
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots import unit_from_git
from tfstages.runner.snapshots.checkout import Checkout, todays_files
from tfstages.terraform.engine import NOTHING
from tfstages.terraform.plan import Plan

if TYPE_CHECKING:
    from tfstages.config.earlier import EarlierRoot

COMMITS_TRIED = 5


def recent_commits(task: Task, today: Snapshot) -> list[str]:
    """Returns the latest commits that changed any file of this root's configuration."""
    root = task.root.config.root
    if (top := task.root.workdir.repository) is None:
        return []
    outside = [name for name in (*today.folders, *today.files) if name.startswith("..")]
    tops = [name for name in outside if os.path.dirname(name) not in today.folders]
    paths: list[str | Path] = [
        root,
        *(root / name for name in tops),
        task.job.stages.path,
        *task.root.definition.var_files,
    ]
    paths = list(unit_from_git.paths_of(task, top)) if task.root.definition.unit else paths
    relative = {os.path.relpath(path, top) for path in paths}
    return git.commits_touching(top, sorted(name for name in relative if not name.startswith("..")), COMMITS_TRIED)


def check_out(task: Task, commit: str) -> Checkout:
    """Returns a checkout of a commit's configuration. Raises Refused."""
    if task.root.definition.unit:
        return unit_from_git.check_out(task, commit)
    return _Commit(task, commit).check_out(todays_files(task))


def save_snapshot(task: Task, checkout: Checkout, shown: Plan) -> str:
    """Stores a commit's checkout, with the variables of a plan that was made in it. Returns the snapshot's name."""
    snapshots, own = task.root.records.snapshots, checkout.snapshot
    name = planner.save_snapshot(task.root, _as_snapshot(task, checkout), shown, checkout.root)
    wiring = {"inputs": own.inputs, "needs": own.needs, "outputs_read": own.outputs_read}
    return snapshots.save(msgspec.structs.replace(snapshots.load(name), **wiring))


def snapshot_of(task: Task, commit: str) -> str:
    """Stores a commit's configuration, and returns the snapshot's name. Raises EngineError or Refused."""
    checkout = check_out(task, commit)
    return save_snapshot(task, checkout, planner.plan(task, NOTHING, files=checkout, trial=True).plan)


class _Commit:
    def __init__(self, task: Task, commit: str) -> None:
        self._task = task
        self._root = task.root.config.root
        if (top := git.top_level(self._root)) is None:
            raise Refused("the root module is not in a git repository")
        self._top = top
        self._tree = git.tree(top, commit)

    def _in_repository(self, name: str | Path) -> str:
        return os.path.relpath(self._root / name, self._top)

    def _resolve(self, path: str) -> dict[str, git.Entry]:
        """Returns the files at or below a path, by their path from there, with links followed."""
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

    def check_out(self, today: Snapshot) -> Checkout:
        then = self._settings()
        given = self._task.root.workdir.cli_variables.names
        inputs = {one.variable: one.source for one in then.inputs if one.variable not in given}
        checkout = Checkout(self._task, msgspec.structs.replace(self._snapshot(today), inputs=inputs, needs=then.needs))
        var_files = self._var_files(checkout, then)
        checkout.engine = checkout.engine.using(dataclasses.replace(checkout.engine.settings, var_files=var_files))
        checkout.initialise(fetch_modules=True)
        return checkout

    def _snapshot(self, today: Snapshot) -> Snapshot:
        """Returns the commit's files, with today's for what git does not know, such as a secrets file."""
        config = self._task.root.config
        tracked, untracked = git.unignored(self._top)
        files = {
            name: file
            for name, file in today.files.items()
            if name.startswith(f"{config.modules}/")
            or not (
                self._in_repository(os.path.realpath(self._root / name)) in tracked
                or (self._in_repository(name) in untracked and name.endswith(SUFFIXES))
            )
        }
        folders, places = {config.modules}, ["."]
        for place in places:
            entries = {
                name: entry
                for below, entry in self._resolve(self._in_repository(place)).items()
                if not config.is_left_out(name := os.path.relpath(self._root / place / below, self._root), today)
                and name.isprintable()
            }
            folders |= {os.path.dirname(name) or "." for name in entries if name != place}
            for (name, entry), content in zip(
                entries.items(), git.contents(self._top, [e.blob for e in entries.values()]), strict=True
            ):
                files[name] = config.snapshots.add_content(config.fit_to_store(name, content), entry.mode & 0o777)
                if name.endswith(SUFFIXES):
                    reached = outside_references(content, name)
                    places += set(reached) - set(places)
        return Snapshot(files, sorted(folders), today.borrowed)

    def _settings(self) -> "EarlierRoot":
        """Returns what the commit's stages file gives the root. If it has none, today's stands in."""
        from tfstages.config.earlier import EarlierRoot, root_in  # YAML is slow to import, and few jobs get here

        root, stages_file = self._task.root, self._read(self._task.job.stages.path)
        if stages_file and (then := root_in(stages_file, root.stages[0])):
            return then
        own = root.definition
        inputs = [msgspec.structs.replace(one, stage=bare(own.environment, one.stage)) for one in root.inputs.in_effect]
        return EarlierRoot(own.var_files, own.vars, inputs, root.needs_elsewhere)

    def _input_values(self, then: "EarlierRoot") -> dict[str, Any]:
        """Returns the outputs that the commit's inputs name, as they were before this job changed anything."""
        job, found = self._task.job, plain(self._task.root.inputs.at_start)
        environment = self._task.root.definition.environment
        roots = {stage.bare_name: stage.root for stage in job.stages.stages if stage.environment == environment}
        for one in (one for one in then.inputs if one.stage in roots):
            if one.output in (outputs := job.outputs_at_start.get(roots[one.stage], {})):
                found[one.variable] = outputs[one.output]
        return {one.variable: found[one.variable] for one in then.inputs if one.variable in found}

    def _var_files(self, checkout: Checkout, then: "EarlierRoot") -> tuple[str, ...]:
        root = self._task.root
        given = root.workdir.cli_variables.files
        later = len(root.definition.var_files) + bool(root.definition.vars) + len(root.inputs.files) + len(given)
        files = list(checkout.engine.settings.var_files[: -later - 1])  # The last has the snapshot's values.
        for number, name in enumerate(then.var_files):
            path = self._root / os.path.expanduser(name)
            if (content := self._read(path)) is not None:
                write_private(path := checkout.home / f"{number}-{path.name}", content, durable=False)
            files.append(str(path))
        values = then.vars | self._input_values(then)
        write_private(path := checkout.home / "stages.tfvars.json", json.dumps(values).encode(), durable=False)
        return (*files, str(path), *given)


def _as_snapshot(task: Task, checkout: Checkout) -> Snapshot:
    """Returns the checkout's files, with the modules that were installed for it."""
    config = task.root.config
    files = {name: file for name, file in checkout.snapshot.files.items() if not name.startswith(f"{config.modules}/")}
    for name, status in config.scan(checkout.root, {config.modules}).files.items():
        files[name] = config.snapshots.add_file(f"{checkout.root}/{name}", status)
    return msgspec.structs.replace(checkout.snapshot, files=files)
