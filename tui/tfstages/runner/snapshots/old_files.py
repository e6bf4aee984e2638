"""Checkouts of a root's older files, each made once, and fed with the outputs of the roots that they read."""

import contextlib
import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import msgspec

from tfstages.hcl.syntax import Unreadable
from tfstages.local import git
from tfstages.model import values
from tfstages.model.environments import qualified
from tfstages.model.errors import BadInput, Refused
from tfstages.model.graph import Graph
from tfstages.model.lazy import cached_property
from tfstages.model.resources import ResourceChange
from tfstages.records.snapshots import OutputRead, Snapshot
from tfstages.runner.planning import planner
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots import from_git, left_out
from tfstages.runner.snapshots.checkout import Checkout
from tfstages.terraform.engine import EngineError

# Returns the outputs of the root with this label, or nothing if it is not open.
OutputsOf = Callable[[str], dict[str, Any]]


class OldFiles:
    """One root's snapshots, ready to plan from. Inputs are wired as they were when each was taken."""

    def __init__(self, task: Task, since: Iterable[ResourceChange], outputs_of: OutputsOf) -> None:
        """`since` are the changes that have been made since, which tell whether a credential was overwritten."""
        self._task = task
        self._since = list(since)
        self._outputs_of = outputs_of
        self._checkouts: dict[str, Checkout | str] = {}

    def checkout(self, name: str | None) -> Checkout:
        """Returns a snapshot's checkout, with the outputs of other roots as its inputs. Raises Refused."""
        found = self._open(name)
        found.set_variables(found.snapshot.variables | self.inputs(name))
        self._lend_files(found)
        found.renew_credentials()
        return found

    def _lend_files(self, checkout: Checkout) -> None:
        """Puts a unit's old built files where its resources expect them. Raises Refused for the operator's own."""
        job, config = self._task.job, self._task.root.config
        for name in checkout.unit_paths.out_of_place():
            path = os.path.normpath(config.root / name)
            shown = os.path.relpath(path, job.store.folder)
            if not self._task.root.workdir.repository or path in git.tracked([os.path.dirname(path)]):
                raise Refused(
                    f"{shown} has changed, and a resource names it by its absolute path. "
                    "Revert that file, and roll back again"
                )
            aside = job.store.local.displaced(job.stored.number) / shown.replace("../", "_/")
            if job.units.lent.lend(Path(path), config.snapshots.content(checkout.snapshot.files[name]), aside):
                where = os.path.relpath(aside, job.store.folder)
                self._task.report.say(f"{shown} has its old content until this command ends. Today's is in {where}.")

    def _open(self, name: str | None) -> Checkout:
        if name is None:
            raise Refused("the old configuration is not known")
        if name not in self._checkouts:
            snapshot = None
            try:
                checkout = Checkout(self._task, snapshot := self._with_credentials(name))
                self._lend_files(checkout)
                checkout.read_todays_states()
                checkout.initialise()
                checkout.drop_own_moves()
                checkout.graph  # noqa: B018 - fails here if the configuration does not load
                self._checkouts[name] = checkout
            except (Refused, EngineError) as error:
                lacking = left_out.behind_error(self._task.root.config, snapshot, str(error)) if snapshot else ""
                self._checkouts[name] = f"the last good configuration cannot be used: {error}{lacking}"
        if isinstance(found := self._checkouts[name], str):
            raise Refused(found)
        return found

    def _with_credentials(self, name: str) -> Snapshot:
        """Loads a snapshot. A credential that a resource reads too takes its old value only if that was overwritten."""
        snapshot = self._task.root.records.snapshots.load(name)
        overwritten = {
            variable: value
            for variable, value in snapshot.credentials.items()
            if any(_holds(change.before, value) and not _holds(change.after, value) for change in self._since)
        }
        return msgspec.structs.replace(snapshot, variables=snapshot.variables | overwritten)

    @cached_property
    def recent_commits(self) -> list[str]:
        """Snapshots of recent commits, for a root that plain Terraform deployed and in which no baseline was needed."""
        task, found = self._task, []
        with contextlib.suppress(Refused, EngineError):
            for commit in from_git.recent_commits(task, files) if (files := planner.capture(task)) else ():
                with contextlib.suppress(Refused, EngineError):
                    found.append(from_git.snapshot_of(task, commit))
        return found

    def is_usable(self, name: str | None) -> bool:
        """Whether a snapshot is known, and loads."""
        try:
            self._open(name)
        except Refused:
            return False
        return True

    def graph(self, name: str | None) -> Graph:
        """Returns a snapshot's dependencies. One that is not usable has none, and `checkout` says why."""
        return self._open(name).graph if self.is_usable(name) else Graph((), ())

    def dependents(self, name: str | None, blocks: set[str]) -> set[str]:
        """Returns what depends on these blocks, also by way of a kubeconfig, for which the graph has no edge."""
        if not (blocks and self.is_usable(name)):
            return set()
        checkout = self.checkout(name)
        found = checkout.graph.dependents(blocks)
        users = {user for need in checkout.wiring.needs if need.sources & (blocks | found) for user in need.users}
        return found | users | checkout.graph.dependents(users)

    def snapshot(self, name: str | None) -> Snapshot:
        """Returns a snapshot, which is empty if it is not known or is gone."""
        with contextlib.suppress(Refused):
            if name:
                return self._task.root.records.snapshots.load(name)
        return Snapshot({}, [], [])

    def root_of(self, stage: str) -> str | None:
        """Returns the label of the root of a stage that a snapshot names, or None if it has left the stages file."""
        with contextlib.suppress(BadInput):
            return self._task.job.stages.stage(self._as_named_today(stage)).root
        return None

    def _as_named_today(self, stage: str) -> str:
        return qualified(self._task.root.definition.environment, stage)

    def needs(self, names: Iterable[str]) -> set[str]:
        """Returns the stages that these snapshots needed, as far as they are still in the stages file."""
        needed = (stage for name in names for stage in self.snapshot(name).needs)
        return {self._as_named_today(stage) for stage in needed if self.root_of(stage) is not None}

    def prevents_destroy(self, block: str, last_applied: str | None) -> bool:
        """Whether a block has `prevent_destroy` in today's files or, if those do not load, in the last applied."""
        try:
            return self._task.root.wiring.prevents_destroy(block)
        except (EngineError, Unreadable, BadInput):
            return not self.is_usable(last_applied) or self.checkout(last_applied).wiring.prevents_destroy(block)

    def sources(self, name: str | None) -> dict[str, tuple[str | None, str]]:
        """Returns the root and the output that each of a snapshot's inputs came from."""
        parts = {variable: source.rpartition(".") for variable, source in self.snapshot(name).inputs.items()}
        return {variable: (self.root_of(stage), output) for variable, (stage, _, output) in parts.items()}

    def outputs_read(self, name: str | None) -> list[tuple[str, str, OutputRead]]:
        """Returns the root and the name of each output that a unit's snapshot may have got its values from."""
        parts = ((*source.rpartition(".")[::2], read) for source, read in self.snapshot(name).outputs_read.items())
        return [(label, output, read) for stage, output, read in parts if (label := self.root_of(stage)) is not None]

    def readers(self, name: str | None, label: str, outputs: Collection[str]) -> set[str]:
        """Returns the variables that take these outputs of a root, and each `terraform_remote_state`, which may."""
        sources = self.sources(name).items()
        found = {f"var.{variable}" for variable, (root, output) in sources if root == label and output in outputs}
        for _, _, read in (one for one in self.outputs_read(name) if one[0] == label and one[1] in outputs):
            found |= {f"var.{variable}" for variable in read.variables or self.snapshot(name).variables}
        return found | {block for block in self.graph(name).resources if "data.terraform_remote_state." in block}

    def inputs(self, name: str | None) -> dict[str, Any]:
        """Returns the values that a snapshot's inputs have now. One whose output is gone is left out."""
        found = {}
        for variable, (label, output) in self.sources(name).items():
            if label is not None and output in (outputs := self._outputs_of(label)):
                found[variable] = outputs[output]
        self._task.root.inputs.with_values(self.snapshot(name).variables)  # which learns the secret ones
        return found

    def without_inputs(self, name: str | None) -> dict[str, str]:
        """Returns the blocks that take an input whose output is gone, each with that output."""
        snapshot, given, graph = self.snapshot(name), self.inputs(name), self.graph
        unset = (one for one in snapshot.inputs if one not in given and snapshot.variables.get(one) is not None)
        return {block: snapshot.inputs[one] for one in unset for block in graph(name).dependents([f"var.{one}"])}

    def as_applied(self, name: str) -> str:
        """Returns the name of a snapshot that has the inputs which this one is given now."""
        old = self.snapshot(name)
        plain = msgspec.json.decode(msgspec.json.Encoder(decimal_format="number").encode(self.inputs(name)))
        variables = {variable: plain.get(variable, value) for variable, value in old.variables.items()}
        if variables == old.variables:
            return name
        return self._task.root.records.snapshots.save(msgspec.structs.replace(old, variables=variables))


def _holds(attributes: object, value: object) -> bool:
    texts = [str(leaf) for leaf in values.leaves(attributes)]
    return all(any(str(part) in text for text in texts) for part in values.leaves(value))
