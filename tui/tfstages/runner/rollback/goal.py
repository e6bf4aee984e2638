"""What one root goes back to: its state before a run or after one, and the files that gave each resource its values."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tfstages.model import address as addresses
from tfstages.model.events import EffectKind, Result
from tfstages.model.lazy import cached_property
from tfstages.model.ownership import Ownership
from tfstages.model.resources import ResourceChange, State, StateObject
from tfstages.model.run import Key, NetChange, NetKind, StepRef
from tfstages.records.checkpoints import Fingerprint
from tfstages.runner.job.job import Job
from tfstages.runner.job.timeline import Point, ResourceHistory, Since
from tfstages.runner.root.earlier_steps import EarlierSteps, changed_between_steps, is_altered_by
from tfstages.runner.root.task import Task
from tfstages.terraform.state import attributes_in


@dataclass(frozen=True)
class Change:
    """How one resource has changed since the goal."""

    address: str  # where the state has it, or last had it
    old_address: str
    kind: NetKind
    reason: str = ""  # says so in the review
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
        is_destroyed = "replaced" in self.effects or "deleted" in self.effects
        return self.kind == "replaced" and "created" in self.effects and not is_destroyed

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
    def by_block(self) -> dict[str, list[str]]:
        """The address that each resource of the goal has now, by its block then."""
        now = {one.old_address: one.address for one in self.changes.values() if one.is_restore}
        return {block: [now.get(n, n) for n in own] for block, own in addresses.by_block(self.state.managed).items()}

    @cached_property
    def old_files(self) -> list[str]:
        """The snapshots that the root as a whole may have come from, likeliest first."""
        used = Counter(change.baseline for change in self.changes.values() if change.is_restore)
        likely = (self.outputs_baseline, *(name for name, _ in used.most_common()))
        return list(dict.fromkeys(filter(None, likely)))

    @property
    def files(self) -> str | None:
        """The likeliest of them."""
        return next(iter(self.old_files), None)


def is_all_of_the_run(job: Job, named: Collection[Key]) -> bool:
    """Whether these are all of the run's changes that are left in their environments. The others' have no bearing."""
    roots = job.stages.roots
    environments = {roots[label].environment for label, _ in named if label in roots}
    others = {label for label, root in roots.items() if environments and root.environment not in environments}
    return all(net.is_undone or net.key in named or net.root in others for net in job.run.changes.values())


def before_the_run(task: Task, baseline: str | None = None) -> Goal:
    """Returns how the task's root stood before the job's run. Given a `baseline`, all of it goes back to that."""
    root, run = task.root, task.job.run
    goal = Goal(root.state, "before the run", "the run", "someone else has changed it since the run")
    if (first := run.first_steps.get(root.label)) is None:
        found = {name: root.baselines.of(name, root.state) for name in root.state.managed}
        goal.baselines = {name: snapshot for name, snapshot in found.items() if snapshot}
        goal.outputs_baseline = goal.newest_files = root.outputs_baseline
        return goal
    steps = EarlierSteps(task)
    goal.state = steps.state_before(first.step)
    goal.outputs_baseline, goal.is_unproven = baseline or first.baseline, baseline is not None
    if baseline:
        goal.baselines = dict.fromkeys(goal.state.managed, baseline)
    else:  # The run's own plans have since made its files the baseline of whatever they would not change.
        goal.baselines = steps.baselines_before(run.first_job.id, goal.state)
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
        goal.changes[net.address] = _change_by_run(task.root.state, steps, net, old, own, left.get(net.address))
    return goal


def _change_by_run(
    now: State, steps: EarlierSteps, net: NetChange, old: Any, baseline: str | None, left: Fingerprint | None
) -> Change:
    kind, current, reason = net.kind, now.managed.get(net.address), f"the run {net.kind} it"
    if net.is_unseen:
        reason = "the run's change to it failed, so its old values are sent again"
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


def goal_after(task: Task, point: Point, since: Since | None) -> Goal:
    """Returns how a root stood at the point. Raises Refused if that is not on record."""
    root, steps, number = task.root, EarlierSteps(task), point.number
    state, ending = steps.at(point, since)
    goal = Goal(state, f"after run {number}", "a later run", f"changed outside tfstages since run {number}")
    goal.baselines, goal.outputs_baseline, goal.is_return = ending.baselines, ending.outputs_baseline, True
    goal.newest_files = steps.files(reversed(since.steps)) if since else root.outputs_baseline
    histories = (since or Since(root.label)).histories(state.managed, root.state.managed)
    owners = Ownership(root.stages, [history.address for history in histories])
    # Moves can put two resources at one address in turn. The first of each order has the address.
    by_original = {one.original: one for one in sorted(histories, key=lambda one: one.began_as_new)[::-1]}
    by_address = {one.address: one for one in reversed(histories)}
    for history in histories:
        then = state.managed.get(history.original) if by_original[history.original] is history else None
        if by_address[history.address] is not history:
            cause = "it is gone, and another resource has its address now"
            goal.unrestorable += [Result(history.original, "not restored", cause, root.label)] if then else []
        elif change := _change_since(task, steps, goal, history, then):
            goal.changes[change.address] = replace(
                change,
                reason=change.kind if change.is_changed_outside else f"{change.kind} since run {number}",
                stage=history.effects[0][1].owner if change.kind == "invoked" else owners.owner(change.address),
                obstacle=_obstacle(change, then, state, root.state),
            )
    return goal


def _change_since(
    task: Task, steps: EarlierSteps, goal: Goal, history: ResourceHistory, then: StateObject | None
) -> Change | None:
    """Returns how one resource has changed, or None if no step has changed it and it is still the same object."""
    root, planned = task.root, [steps.change(step, effect.address) for step, effect in history.effects]
    current, now = root.state.managed.get(history.address), root.attributes.get(history.address)
    old = goal.attributes[history.original] if then else None
    if (kind := _kind(task, history, then, is_altered_by(old, now, planned))) is None:
        return None
    expected = steps.expected_object(history, then)
    is_foreign = (expected is None or expected.id != current.id) if current else kind == "created" and not planned
    finished = [effect.finished for _, effect in history.effects]
    # For a run that recorded no baseline, the one that the next step found stands in.
    record = root.baselines.records.get(history.address)
    later = history.effects[0][1].baseline if history.effects else record.snapshot if record else None
    return Change(
        history.address,
        history.original,
        kind,
        baseline=(goal.baselines.get(history.original) or later) if then else None,
        old=old,
        effects=history.kinds,
        first=next(iter(planned), None),
        made_with=steps.files(step for step, _ in reversed(history.effects)),
        is_changed_outside=is_foreign or bool(expected and not current),
        changed_outside=frozenset(changed_between_steps(old, planned, finished, now)),
        is_foreign=is_foreign,
        has_failed=finished[-1:] == [False],
    )


def _kind(task: Task, history: ResourceHistory, then: StateObject | None, is_altered: bool) -> NetKind | None:
    kinds, current = history.kinds, task.root.state.managed.get(history.address)
    if "invoked" in kinds:
        return "invoked"
    if then is None and history.address in task.root.state.addresses:
        return "imported" if "imported" in kinds else "created"
    if then is None:
        return "lost" if kinds[-1:] == ("lost",) else None
    if current is None or current.id != then.id or "replaced" in kinds or "created" in kinds:
        return "forgotten" if "forgotten" in kinds else "replaced" if current else "deleted"
    # Equal values say nothing of an attribute that no state holds.
    if is_altered or ("updated" in kinds and task.root.schema_of(history.address).write_only):
        return "updated"
    return "moved" if history.address != history.original else None


def _obstacle(change: Change, then: StateObject | None, old: State, now: State) -> str:
    if change.is_removal and change.is_foreign:
        return "someone else made it, so it is left alone"
    if not (then and then.id and change.kind == "deleted" and change.is_changed_outside):
        return ""
    same = (name for name, item in now.managed.items() if item.id == then.id and name not in old.managed)
    new = next((name for name in same if addresses.type_of(name) == addresses.type_of(change.address)), None)
    return f"it was moved to {new}" if new else ""
