"""What one root goes back to: its state at some point, and the files that gave each resource its values then."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from tfstages.model import address as addresses
from tfstages.model.errors import Refused
from tfstages.model.events import EffectKind, Result
from tfstages.model.lazy import cached_property
from tfstages.model.resources import ResourceChange, State
from tfstages.model.run import NetChange, NetKind, StepRef
from tfstages.records.checkpoints import Checkpoint, Ending, Fingerprint
from tfstages.runner.root import final_states
from tfstages.runner.root.task import Task
from tfstages.terraform.state import attributes_in, parse_state


@dataclass(frozen=True)
class Change:
    """How one resource has changed since the goal."""

    address: str  # where the state has it, or last had it
    old_address: str
    kind: NetKind
    reason: str  # says so in the review
    baseline: str | None = None  # the snapshot that gives it its old values
    old: dict[str, Any] | None = None  # its attributes at the goal
    stage: str | None = None  # during which it was changed
    effects: tuple[EffectKind, ...] = ()
    first: ResourceChange | None = None  # as the first step since the goal planned it
    made_with: str | None = None  # the snapshot that that step applied
    is_changed_outside: bool = False  # in any attribute
    changed_outside: frozenset[str] = frozenset()  # in these attributes
    is_foreign: bool = False  # someone else made the object that is there now
    has_failed: bool = False  # the last step that changed it did not finish it
    is_undone: bool = False  # by an earlier rollback
    obstacle: str = ""  # why it cannot go back, whatever a plan would say

    @property
    def block(self) -> str:
        """Its block in the files that it goes back to."""
        return addresses.block_of(self.old_address)

    @property
    def has_vanished(self) -> bool:
        """Whether it was made again although no step destroyed it, as a workload is once its cluster is replaced."""
        return (
            self.kind == "replaced" and "created" in self.effects and {"replaced", "deleted"}.isdisjoint(self.effects)
        )

    @property
    def is_removal(self) -> bool:
        """Whether it is undone by taking it out of the state."""
        return self.kind in ("created", "imported")

    @property
    def is_restore(self) -> bool:
        """Whether it is undone by applying its baseline."""
        return self.kind in ("updated", "replaced", "deleted", "moved", "forgotten")


@dataclass
class Goal:
    """A point in a root's history, and what has changed since."""

    state: State
    when: str  # such as "before the run"
    culprit: str  # who made the changes, such as "the run"
    outside_note: str  # says that someone else has changed a resource
    changes: dict[str, Change] = field(default_factory=dict)  # by address
    baselines: Mapping[str, str] = field(default_factory=dict)  # by old address, as far as they are on record
    outputs_baseline: str | None = None
    newest_files: str | None = None  # the last snapshot that was applied since
    is_return: bool = False  # to an earlier run, which also puts back what was changed outside tfstages
    is_unproven: bool = False  # the operator has named the old files, and no plan has matched them to the state
    unrestorable: list[Result] = field(default_factory=list)  # resources that have no address left

    @cached_property
    def attributes(self) -> dict[str, dict[str, Any]]:
        """Each resource's attributes at the goal, by its address then."""
        return {name: found for name, (found, _) in attributes_in(self.state).items()}

    @cached_property
    def old_files(self) -> list[str]:
        """The snapshots that the root as a whole may have come from, likeliest first."""
        used = Counter(change.baseline for change in self.changes.values() if change.is_restore)
        likely = (self.outputs_baseline, *(name for name, _ in used.most_common()))
        return list(dict.fromkeys(filter(None, likely)))


class Steps:
    """Reads the checkpoints of a root's earlier steps, each once."""

    def __init__(self, task: Task) -> None:
        self._job = task.job
        self._checkpoints: dict[StepRef, tuple[Checkpoint, dict[str, ResourceChange]]] = {}
        self._states: dict[StepRef, State] = {}

    def _load(self, step: StepRef) -> tuple[Checkpoint, dict[str, ResourceChange]]:
        if step not in self._checkpoints:
            document = self._job.store.job(step.job).checkpoint(step.step)
            if (checkpoint := document.load()) is None:
                raise Refused(f"The run's checkpoint {document} is gone, so it cannot be rolled back.")
            current = (change for change in checkpoint.changes if not change.deposed)
            self._checkpoints[step] = checkpoint, {checkpoint.aliases.get(c.address, c.address): c for c in current}
        return self._checkpoints[step]

    def change(self, step: StepRef, address: str) -> ResourceChange:
        """Returns what a step planned for a resource. Raises Refused if its checkpoint is gone."""
        return self._load(step)[1][address]

    def files(self, steps: Iterable[StepRef]) -> str | None:
        """Returns the snapshot of the first of these steps that applied today's files."""
        return next(filter(None, (self._load(step)[0].snapshot for step in steps)), None)

    def state_before(self, step: StepRef) -> State:
        """Returns the state that a step started from, as it was saved before any refresh."""
        if step not in self._states:
            self._states[step] = parse_state(self._job.store.job(step.job).state_before(step.step).read())
            self._job.secrets.learn(list(self._states[step].secrets))
        return self._states[step]


def before_the_run(task: Task, baseline: str | None = None) -> Goal:
    """Returns how the task's root stood before the job's run. Given a `baseline`, all of it goes back to that."""
    root, run = task.root, task.job.run
    goal = Goal(root.state, "before the run", "the run", "someone else has changed it since the run")
    if (first := run.first_steps.get(root.label)) is None:
        found = {name: root.baselines.of(name, root.state) for name in root.state.managed}
        goal.baselines = {name: snapshot for name, snapshot in found.items() if snapshot}
        goal.outputs_baseline = goal.newest_files = root.outputs_baseline
        return goal
    steps = Steps(task)
    goal.state = steps.state_before(first.step)
    goal.outputs_baseline, goal.is_unproven = baseline or first.baseline, baseline is not None
    goal.baselines = dict.fromkeys(goal.state.managed, baseline) if baseline else _recorded_baselines(task, goal.state)
    goal.newest_files = steps.files(reversed(run.steps[root.label]))
    left = task.job.store.job(run.first_job.id).fingerprints(root.key).load() or {}
    attributes: dict[StepRef, dict[str, Any]] = {}
    for net in run.changes_in(root.label):
        # Someone may have changed it between two attempts, before the run reached it.
        if net.first not in attributes:
            attributes[net.first] = attributes_in(steps.state_before(net.first))
        just_before = attributes[net.first].get(net.original) if net.first_address == net.original else None
        old = just_before[0] if just_before else goal.attributes.get(net.original)
        is_as_recorded = baseline or old == goal.attributes.get(net.original)
        recorded = goal.baselines.get(net.original) if is_as_recorded else None
        own = baseline or recorded or net.baseline
        if net.kind in ("created", "lost", "nothing") and old:  # A refresh dropped it, and its baseline with it.
            own = own or first.baseline
        goal.changes[net.address] = _change(task, steps, net, old, own, left.get(net.address))
    return goal


def _recorded_baselines(task: Task, state: State) -> dict[str, str]:
    """Returns the baselines that the job before the run left, for the resources that it left as they are in `state`.

    The run's own plans have since made its files the baseline of whatever they would not change.
    """
    job, root = task.job, task.root
    earlier = (name for name in reversed(job.store.jobs_of(root.key)) if name < job.run.first_job.id)
    for before in map(job.store.job, earlier):
        ending: Ending | None = before.ending(root.key).load()
        if ending and (left := final_states.state_left_by(before, root.label, root.key)):
            same = (name for name, item in left.managed.items() if state.managed.get(name) == item)
            return {name: ending.baselines[name] for name in same if name in ending.baselines}
    return {}


def _change(
    task: Task, steps: Steps, net: NetChange, old: dict[str, Any] | None, baseline: str | None, left: Fingerprint | None
) -> Change:
    kind, current = net.kind, task.root.state.managed.get(net.address)
    reason = (
        "the run's change to it failed, so its old values are sent again" if net.is_unseen else f"the run {kind} it"
    )
    if old is not None and kind in ("created", "lost", "nothing"):  # as a workload does with its cluster
        kind, reason = ("replaced", "it vanished, and the run made it again") if current else ("deleted", "it vanished")
    return Change(
        net.address,
        net.original,
        kind,
        reason,
        baseline,
        old,
        net.stage,
        tuple(net.kinds),
        steps.change(net.first, net.first_address),
        steps.files([net.first]),
        is_changed_outside=left is not None and left.digest not in ("", current.digest if current else "absent"),
        is_foreign=bool(left and current and (left.digest == "absent" or left.id not in (None, current.id))),
        has_failed=net.applied is None,
        is_undone=net.is_undone,
    )
