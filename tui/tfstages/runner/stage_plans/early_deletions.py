"""Finds, in the roots that come after a plan's own, what has to be deleted before that plan deletes what it uses.

Those roots are planned with the outputs that the plan already knows. A change goes early only if nothing that is still
to be applied could alter it.
"""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.resources import ResourceChange
from tfstages.model.stages import Input
from tfstages.records.deployments import OutputValue
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots import baselines
from tfstages.runner.stage_plans import next_round, stage_plan
from tfstages.runner.stage_plans.input_forecast import Forecast
from tfstages.terraform.engine import EVERYTHING
from tfstages.terraform.plan import Plan

_KEY = re.compile(r'\[(?:"(?:[^"\\]|\\.)*"|\d+)\]')
_SEPARATORS = re.compile(r"""[\s/:,="'\[\]{}]+""")


def _words(value: Any, address: str | None = None) -> set[str]:
    """Returns the names and IDs in a value and in an address's keys, which is how one root refers to another's."""
    texts = [leaf for leaf in values.leaves(value) if isinstance(leaf, str)]
    texts += addresses.text_keys(address) if address else []
    return {word for text in texts for word in _SEPARATORS.split(text) if word}


@dataclass
class Users:
    """One root's changes that have to come before the deletions in the roots that it needs."""

    task: Task
    inputs: dict[str, OutputValue]  # the planned values that these changes were found with
    early: list[ResourceChange] = field(default_factory=list)
    late: list[str] = field(default_factory=list)  # users that go too, or may, but cannot go first
    unsettled: set[str] = field(default_factory=set)  # the variables whose values are not known, or not in place

    def is_settled(self, change: ResourceChange) -> bool:
        """Whether a change that deletes nothing can be made with the inputs as they are foreseen."""
        return self.unsettled.isdisjoint(self.task.root.graph.variables([addresses.block_of(change.address)]))


@contextlib.contextmanager
def foreseeing(task: Task, inputs: dict[str, OutputValue]) -> Iterator[None]:
    """Gives a root planned values for its inputs, while it is kept from the job's other threads."""
    root = task.root
    with task.job.alone(f"stage on {root.key}"):
        root.inputs.refresh()
        if inputs:
            baselines.search(task)  # What is there came from today's inputs, so its way back is found with those.
        root.inputs.foresee(inputs)
        try:
            yield
        finally:
            root.inputs.foresee({})


class Search:
    """Follows one plan's deletions through the later roots, which it must be given in order."""

    def __init__(self, task: Task, saved: SavedPlan, asked: frozenset[str]) -> None:
        self._job = task.job
        self._asked = asked
        self._forecast = Forecast(task.job)
        self._names: set[str] = set()  # of what is deleted
        self._own_root = task.root.label
        self._own_names: dict[str, set[str]] = {}  # the same for each object that the first plan deletes
        self._premature: set[tuple[str, str]] = set()  # outputs that name what is yet to be made, with their roots
        self._is_foreseen: set[str] = set()  # roots whose plans hold all that the run has left to do in them
        if task.stage and task.stage.written_name == task.root.stages[-1].written_name and not task.held.waiting:
            self._is_foreseen.add(task.root.label)
        self._note(task, saved, [change for change in saved.plan.changes if change.destroys], set())

    def _note(self, task: Task, saved: SavedPlan, going: list[ResourceChange], unsettled: set[str]) -> None:
        root = task.root
        self._forecast.note(task, saved)
        written = {
            addresses.block_of(c.address) for c in saved.plan.changes if c.action in ("create", "update", "replace")
        }
        if (written or unsettled) and self._job.stages.outputs_taken_from(root.label):
            sources = (*written, *(f"var.{name}" for name in unsettled))
            self._premature |= {(root.label, name) for name in root.graph.outputs(sources)}
        if written or unsettled or root.label not in self._is_foreseen:
            # An output can name a new object without referring to it, as when both come from one variable.
            gaining = (one for one in saved.plan.outputs if _words(one.after) - _words(one.before))
            self._premature |= {(root.label, one.address) for one in gaining}
        # A word that something which stays has too, such as a region, names nothing.
        after = root.attributes | {change.address: change.after for change in saved.plan.changes}
        common = set[str]().union(*(_words(own, name) for name, own in after.items() if own))
        for change in going:
            names = _words(change.before, change.address) - common
            if change.action == "delete" and (identity := values.child(change.before, "id")):
                names.add(str(identity))
            self._names |= names
            if change.action == "delete" and root.label == self._own_root:
                self._own_names.setdefault(change.address, set()).update(names)

    def _is_in_doubt(self, one: Input) -> bool:
        """Whether an input that has no foreseen value may have another by its stage's turn."""
        source, run = self._job.stages.stage(one.stage), self._job.run
        to_come = any(
            stage.name in self._asked and run.stages.get(stage.name) != "done"
            for stage in self._job.stages.stages_of(source.root)
        )
        return self._forecast.may_change(one) or (to_come and source.root not in self._is_foreseen)

    def inputs_for(self, task: Task) -> dict[str, OutputValue]:
        """Returns the new values of a root's inputs that the plans so far know."""
        return self._forecast.values_for(task)

    def mentions(self, task: Task) -> set[str]:
        """Returns a root's objects that hold the name or the ID of something that is deleted."""
        return {name for name, own in task.root.attributes.items() if not self._names.isdisjoint(_words(own, name))}

    def deletions_named_by(self, task: Task, users: list[str]) -> dict[str, list[str]]:
        """Returns each of the first plan's deletions whose name or ID some of these objects hold, with those."""
        words = {user: _words(task.root.attributes.get(user), user) for user in users}
        found = {name: [one for one in users if own & words[one]] for name, own in self._own_names.items()}
        return {name: naming for name, naming in found.items() if naming}

    def give_up_on(self, task: Task) -> None:
        """Notes that a root's outputs cannot be foreseen."""
        self._forecast.distrust(task.root.label)

    def users_in(self, task: Task) -> Users:
        """Plans a root, whose inputs are being foreseen, and returns its users of what is deleted. Raises Failed."""
        root, stages = task.root, self._job.stages
        inputs = root.inputs.foreseen
        doubtful = {
            one.variable for one in root.inputs.in_effect if one.variable not in inputs and self._is_in_doubt(one)
        }
        premature = {
            one.variable
            for one in root.inputs.in_effect
            if one.variable in inputs and (stages.stage(one.stage).root, one.output) in self._premature
        }
        users = Users(task, inputs, unsettled=doubtful | premature)
        request = EVERYTHING
        if task.stage and task.stage.auto:
            found = next_round.find(task, EVERYTHING)
            users.task, request = found.task, found.request
        saved = stage_plan.plan(users.task, request, trial=True).saved
        mentions, is_moving = self.mentions(task), any(change.previous for change in saved.plan.changes)
        for change in saved.plan.changes:
            block = addresses.block_of(change.address)
            # A new input can change any part of an object, but only its count or keys can delete it.
            deciding = _repetition(saved.plan, block) if change.action == "delete" else {block}
            variables = root.graph.variables(deciding) | {name[4:] for name in deciding if name.startswith("var.")}
            if not (change.destroys and (change.address in mentions or variables & inputs.keys())):
                continue
            sources = (deciding | root.graph.dependencies(deciding)) & root.graph.resources
            is_looked_up = any(addresses.parse(name).is_data for name in sources)
            if change.action == "delete":
                is_sure = not (variables & doubtful or is_looked_up)
            else:
                is_sure = users.is_settled(change) and not any(
                    "data.terraform_remote_state." in name for name in sources
                )
            owner = root.ownership.owner(change.address)
            if is_sure and owner and not is_moving and self._asked & {owner, stages.stage(owner).written_name}:
                users.early.append(change)
            else:
                users.late.append(change.address)
        if any("data.terraform_remote_state." in name for name in root.graph.resources):  # It has read the old outputs.
            users.late += sorted(mentions - {change.address for change in saved.plan.changes if change.destroys})
        if users.late or request != EVERYTHING:
            self.give_up_on(task)
        else:
            self._is_foreseen.add(root.label)
            self._note(task, saved, users.early, users.unsettled)
        return users


def _repetition(plan: Plan, block: str) -> set[str]:
    """Returns the graph's nodes that the `count` or `for_each` of a block, and of the modules around it, refer to."""
    nodes, prefix = set(), ""
    for outer in addresses.enclosing(block):
        declared = plan.blocks.get(outer, {})
        for argument in ("count_expression", "for_each_expression"):
            for reference in declared.get(argument, {}).get("references", ()):
                kind, *names = _KEY.sub("", reference).split(".")
                name = ".".join(names[: 2 if kind == "data" else 1])
                if kind == "module":
                    outputs = plan.blocks.get(f"{prefix}module.{name}", {}).get("module", {}).get("outputs", ())
                    nodes |= {f"{prefix}module.{name}.output.{one}" for one in outputs}
                else:
                    nodes.add(f"{prefix}{kind}.{name}")
        prefix = f"{outer}."
    return nodes
