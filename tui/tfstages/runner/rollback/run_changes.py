"""What a run changed in one root, with the values to go back to, and how each resource stands now."""

from dataclasses import dataclass
from typing import Any

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.errors import Refused
from tfstages.model.events import EffectKind, Outcome, Result
from tfstages.model.lazy import cached_property
from tfstages.model.resources import ResourceChange, State, StateObject
from tfstages.model.run import NetChange, NetKind, StepRef
from tfstages.runner.rollback.links import Links
from tfstages.runner.roots import endings
from tfstages.runner.roots.task import Task
from tfstages.terraform.state import parse_state


@dataclass(eq=False)
class Undo:
    """One resource that the run changed, as the rollback found it."""

    root: str
    address: str
    then: str  # its address in its baseline: the one before the run, unless `give_new_key` has changed it
    stage: str | None  # the stage during which it was changed
    owner: str | None
    kind: NetKind
    effects: tuple[EffectKind, ...]
    step: StepRef  # the step that first changed it
    first_change: ResourceChange  # whose `before` holds the values to go back to
    baseline: str | None
    remark: str = ""  # to add to the cause, if it is not restored

    @property
    def is_removal(self) -> bool:
        """Whether it is undone by destroying it."""
        return self.kind == "created"

    @property
    def is_revert(self) -> bool:
        """Whether it is undone by applying its baseline."""
        return self.kind in ("updated", "replaced", "deleted")

    def verdict(self, outcome: Outcome, detail: str = "") -> Result:
        """Returns a verdict on this resource."""
        if self.remark and outcome == "not restored":
            detail = f"{self.remark}; {detail}"
        return Result(self.address, outcome, detail, self.root)


def recreates(change: ResourceChange | None) -> bool:
    """Whether a planned change makes a new object."""
    return change is not None and change.action in ("create", "replace")


class RunChanges:
    """The job's run, as far as it concerns the task's root. Given a `baseline`, every resource goes back to that."""

    subject = "the run"  # who made the changes, in verdicts
    is_own_run = False  # whether its rollback is a new run, and not part of the one that it undoes
    outside_note = "someone else has changed it since the run"

    def __init__(self, task: Task, baseline: str | None = None) -> None:
        self.task = task
        self._checkpoints: dict[StepRef, dict[str, ResourceChange]] = {}
        self._states: dict[StepRef, State] = {}
        self._indexed: State | None = None
        self._index: dict[str, list[StateObject]] = {}
        self.links = Links()
        self.warnings: list[str] = []  # for the review
        self.obstacles: dict[Undo, str] = {}  # why each cannot go back, whatever a plan would say
        self.all = self._collect(baseline)
        self.moves = {undo.address: undo.then for undo in self.all if undo.address != undo.then}
        self.rekeyed: set[Undo] = set()
        # Those that no earlier rollback has undone, by address.
        self.standing = {undo.address: undo for undo in self.all if self._is_standing(undo)}

    def _collect(self, baseline: str | None) -> list[Undo]:
        job, root = self.task.job, self.task.root
        self._left = job.store.job(job.run.first_job.id).fingerprints(root.key).load() or {}
        return [self._undo(net, baseline or net.baseline) for net in job.run.changes_in(root.label)]

    def _is_standing(self, undo: Undo) -> bool:
        return self.task.job.run.standing((undo.root, undo.address)) is not None

    def _change_in(self, step: StepRef, address: str) -> ResourceChange:
        """Returns what a step planned for a resource. Raises Refused if its checkpoint is gone."""
        if step not in self._checkpoints:
            document = self.task.job.store.job(step.job).checkpoint(step.step)
            if (checkpoint := document.load()) is None:
                raise Refused(f"The run's checkpoint {document} is gone, so it cannot be rolled back.")
            current = (change for change in checkpoint.changes if not change.deposed)
            self._checkpoints[step] = {checkpoint.aliases.get(c.address, c.address): c for c in current}
        return self._checkpoints[step][address]

    def _undo(self, net: NetChange, baseline: str | None) -> Undo:
        first = self._change_in(net.first, net.first_address)
        return Undo(
            net.root,
            net.address,
            net.original,
            net.stage,
            net.owner,
            net.kind,
            tuple(net.kinds),
            net.first,
            first,
            baseline,
        )

    @property
    def state(self) -> State:
        """The state as it is now."""
        return self.task.root.state

    def give_new_key(self, undo: Undo, address: str) -> None:
        """Has a deleted instance come back at another address. The run that deleted it goes on using the old one."""
        undo.then = address
        self.rekeyed.add(undo)
        if not self.is_own_run:
            self.moves[undo.address] = address

    def place_of(self, undo: Undo) -> str:
        """Returns the address that a resource has in the state once it is back."""
        return undo.then if undo in self.rekeyed else undo.address

    def reason_for(self, undo: Undo) -> str:
        """Returns why a resource is in the review."""
        net = self.task.job.run.changes.get((undo.root, undo.address))
        return "the run's change to it failed" if net and net.is_unseen else f"the run {undo.kind} it"

    def baselines_of(self, names: list[str]) -> list[str]:
        """Returns the baselines that these resources go back to, if all that came after those is being undone."""
        return []

    def may_replace(self, undo: Undo) -> bool:
        """Whether a revert may destroy the object that is there now, once that is approved."""
        return True

    def has_new_identity(self, undo: Undo) -> bool:
        """Whether the object from before the run is gone, by the run's doing or by this rollback's so far."""
        net = self.task.job.run.changes.get((undo.root, undo.address))
        return (net.kind if net else undo.kind) in ("replaced", "deleted")

    def state_before(self, undo: Undo) -> State:
        """Returns the state as it was before the run first changed this resource."""
        if undo.step not in self._states:
            saved = self.task.job.store.job(undo.step.job).state_before(undo.step.step)
            self._states[undo.step] = parse_state(saved.read())
        return self._states[undo.step]

    def outputs_before(self) -> tuple[dict[str, Any], str | None]:
        """Returns the root's outputs as they were before the run, and the snapshot that they came from if known."""
        job = self.task.job
        if (first := job.run.first_steps.get(self.task.root.label)) is None:
            return self.state.outputs, self.task.root.outputs_baseline
        before = parse_state(job.store.job(first.step.job).state_before(first.step.step).read())
        job.secrets.learn(list(before.secrets))
        return before.outputs, first.baseline

    @property
    def has_other_outputs(self) -> bool:
        """Whether any output that the root had before is different now, or gone."""
        return any(self.state.outputs.get(name) != value for name, value in self.outputs_before()[0].items())

    def outputs_after(self) -> dict[str, Any]:
        """Returns the root's outputs as the changes left them, before any rollback."""
        job, root = self.task.job, self.task.root
        jobs = job.store.run_of(job.stored)
        last = next(
            one for one in reversed(jobs) if one is jobs[0] or (one.started and one.started.command != "rollback")
        )
        left = endings.state_left_by(last, root.label, root.key) if last.id != job.stored.id else None
        return (left or self.state).outputs

    def current(self, undo: Undo) -> StateObject | None:
        """Returns the resource's object in the state, under its new address or its old one."""
        return self.state.managed.get(undo.address) or (
            self.state.managed.get(undo.then) if undo.then not in self.standing else None
        )

    def is_in_state(self, undo: Undo) -> bool:
        """Whether the state has the resource, even if only as a deposed object."""
        return undo.address in self.state.managed or any(
            item.address == undo.address for item in self.state.objects if item.deposed
        )

    def dependents(self, undo: Undo) -> list[StateObject]:
        """Returns the objects whose recorded dependencies include this resource."""
        return [
            item
            for item in self._by_dependency().get(addresses.block_of(undo.address), ())
            if item.address != undo.address and addresses.depends_on(item.address, item.depends_on, undo.address)
        ]

    def _by_dependency(self) -> dict[str, list[StateObject]]:
        if self._indexed is not self.state:
            self._indexed, self._index = self.state, {}
            for item in self.state.objects:
                for block in () if item.is_data else item.depends_on:
                    self._index.setdefault(block, []).append(item)
        return self._index

    @cached_property
    def _values_at_start(self) -> dict[str, dict[str, Any]]:
        return self.task.root.engine.show_state()

    def values_of(self, address: str) -> Any:
        """Returns a resource's attributes, as the state had them when the rollback began."""
        return self._values_at_start.get(address, {}).get("values")

    def holds_identity(self, item: StateObject, undo: Undo) -> bool:
        """Whether an object's attributes hold the ID that this resource has now."""
        current = self.current(undo)
        return current is not None and self.mentions(item, current.id)

    def mentions(self, item: StateObject, identity: object) -> bool:
        """Whether an object's attributes hold this ID."""
        if not isinstance(identity, str) or not identity:
            return False
        return any(isinstance(leaf, str) and identity in leaf for leaf in values.leaves(self.values_of(item.address)))

    def changed_since(self, undo: Undo) -> bool:
        """Whether someone else has changed the resource since the run did."""
        left, current = self._left.get(undo.address), self.current(undo)
        return left is not None and left.digest not in ("", current.digest if current else "absent")

    def is_another_object(self, undo: Undo) -> bool:
        """Whether someone else has made the object that is at this address now."""
        left, current = self._left.get(undo.address), self.current(undo)
        if left is None or current is None:
            return False
        return left.digest == "absent" or (left.id is not None and left.id != current.id)
