"""The goal of `--to-run`: how a root stood after an earlier run, and what later steps or other people have changed."""

from dataclasses import replace
from typing import Any

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.errors import Refused
from tfstages.model.events import Result
from tfstages.model.ownership import Ownership
from tfstages.model.resources import ResourceChange, State, StateObject
from tfstages.model.respelling import differing_attributes
from tfstages.model.run import NetKind
from tfstages.records.checkpoints import Ending
from tfstages.runner.job.timeline import Point, ResourceHistory, Since
from tfstages.runner.rollback.goal import Change, Goal, Steps
from tfstages.runner.root import final_states
from tfstages.runner.root.task import Task


def goal_after(task: Task, point: Point, since: Since | None) -> Goal:
    """Returns how a root stood at the point. Raises Refused if that is not on record."""
    steps, number = Steps(task), point.number
    state, ending = _as_it_stood(task, steps, point, since)
    task.job.secrets.learn(list(state.secrets))
    goal = Goal(state, f"after run {number}", "a later run", f"changed outside tfstages since run {number}")
    goal.baselines, goal.outputs_baseline, goal.is_return = ending.baselines, ending.outputs_baseline, True
    goal.newest_files = steps.files(reversed(since.steps)) if since else task.root.outputs_baseline
    _Comparison(task, steps, goal, number).add_changes(since)
    return goal


def _as_it_stood(task: Task, steps: Steps, point: Point, since: Since | None) -> tuple[State, Ending]:
    root, number = task.root, point.number
    label = next((label for label, key in point.deployments.items() if key == root.key), None)
    ending = point.job.ending(root.key).load()
    if label is not None and (state := final_states.state_left_by(point.job, label, root.key)):
        if state.managed and state.lineage != root.state.lineage:
            raise Refused(f"The state is of another lineage than after run {number}, so the two cannot be compared.")
        return state, ending or Ending()
    if ending is None and any(point.job.ending(key).load() for key in point.deployments.values()):
        # The root was added later, or could not be read yet.
        if since is None:
            return root.state, Ending(outputs_baseline=root.outputs_baseline)
        task.report.say(f"Run {number} did not have {root.label}, which goes back to before its first run.", "warning")
        return steps.state_before(since.steps[0]), Ending()
    if point.job.steps() and not point.job.has_checkpoints():
        raise Refused(f"The checkpoints of run {number} have been pruned, so nothing can return to it.")
    raise Refused(
        f"The state after run {number} is not on record: it was pruned or could not be saved, or an earlier release "
        "recorded the run. Choose another run, or undo the last one with `tfstages rollback --run`."
    )


class _Comparison:
    """A comparison of the state with the goal's, resource by resource. The providers are asked later, by a plan."""

    def __init__(self, task: Task, steps: Steps, goal: Goal, number: int) -> None:
        self._task = task
        self._steps = steps
        self._goal = goal
        self._number = number
        self._state = task.root.state
        self._states_left: dict[str, State | None] = {}

    def add_changes(self, since: Since | None) -> None:
        histories, goal = self._histories(since), self._goal
        owners = Ownership(self._task.root.stages, [history.address for history in histories])
        # Moves can put two resources at one address in turn. The first of each order has the address.
        by_original = {one.original: one for one in sorted(histories, key=_began_as_new)[::-1]}
        by_address = {one.address: one for one in reversed(histories)}
        for history in histories:
            then = goal.state.managed.get(history.original) if by_original[history.original] is history else None
            if by_address[history.address] is history:
                if change := self._change(history, then, owners):
                    goal.changes[change.address] = replace(change, obstacle=self._obstacle(change, then))
            elif then:
                cause = "it is gone, and another resource has its address now"
                goal.unrestorable.append(Result(history.original, "not restored", cause, self._task.root.label))

    def _histories(self, since: Since | None) -> list[ResourceHistory]:
        """Returns one for each resource that there was then, that there is now, or that a step has touched."""
        present = self._state.managed
        touched, displaced = ([*since.resources.values()], since.displaced) if since else ([], [])
        taken = {history.address for history in touched}
        made = {history.address for history in touched if history.original == history.address}
        found = []
        for history in (*touched, *displaced):
            is_gone = history.address not in present or history in displaced
            if is_gone and history.original not in taken and history.original not in present:
                history.address = history.original  # It can be made again where it was.
            elif is_gone and history.address != history.original and history.original in made:
                continue  # It has been, and that object stands for it.
            found.append(history)
        then, now = {history.original for history in found}, {history.address for history in found}
        untouched = (self._goal.state.managed.keys() - then) | (present.keys() - now)
        return found + [ResourceHistory(name, name) for name in sorted(untouched)]

    def _change(self, history: ResourceHistory, then: StateObject | None, owners: Ownership) -> Change | None:
        """Returns how one resource has changed, or None if no step has changed it and it is still the same object."""
        planned = [self._steps.change(step, effect.address) for step, effect in history.effects]
        current, now = self._state.managed.get(history.address), self._task.root.attributes.get(history.address)
        old = self._goal.attributes[history.original] if then else None
        if (kind := self._kind(history, then, current, _is_altered(old, now, planned))) is None:
            return None
        expected = self._expected_object(history, then, planned)
        is_foreign = (expected is None or expected.id != current.id) if current else kind == "created" and not planned
        is_outside = is_foreign or bool(expected and not current)
        finished = [effect.finished for _, effect in history.effects]
        return Change(
            history.address,
            history.original,
            kind,
            kind if is_outside else f"{kind} since run {self._number}",
            self._baseline(history) if then else None,
            old,
            owners.owner(history.address) if kind != "invoked" else history.effects[0][1].owner,
            history.kinds,
            next(iter(planned), None),
            self._steps.files(step for step, _ in reversed(history.effects)),
            is_changed_outside=is_outside,
            changed_outside=frozenset(_changed_between_steps(old, planned, finished, now)),
            is_foreign=is_foreign,
            has_failed=finished[-1:] == [False],
        )

    def _kind(
        self, history: ResourceHistory, then: StateObject | None, current: StateObject | None, is_altered: bool
    ) -> NetKind | None:
        kinds = history.kinds
        if "invoked" in kinds:
            return "invoked"
        if then is None:
            if any(item.address == history.address for item in self._state.objects):
                return "imported" if "imported" in kinds else "created"
            return "lost" if kinds[-1:] == ("lost",) else None
        is_same = current is not None and current.id == then.id and {"replaced", "created"}.isdisjoint(kinds)
        if not is_same:
            return "forgotten" if "forgotten" in kinds else "replaced" if current else "deleted"
        # Equal values say nothing of an attribute that no state holds.
        if is_altered or ("updated" in kinds and self._task.root.schema_of(history.address).write_only):
            return "updated"
        return "moved" if history.address != history.original else None

    def _baseline(self, history: ResourceHistory) -> str | None:
        """Returns the recorded baseline or, for a run that recorded none, the one that the next step found."""
        record = self._task.root.baselines.records.get(history.address)
        later = history.effects[0][1].baseline if history.effects else record.snapshot if record else None
        return self._goal.baselines.get(history.original) or later

    def _expected_object(
        self, history: ResourceHistory, then: StateObject | None, planned: list[ResourceChange]
    ) -> StateObject | None:
        """Returns the object that would be there if only tfstages had made and destroyed objects."""
        expected = then
        for (step, effect), change in zip(history.effects, planned, strict=True):
            is_ours = expected is not None and str(values.child(change.before, "id")) == expected.id
            renames = is_ours and any(found.path == ("id",) for found in change.differences())
            if effect.kind in ("deleted", "forgotten"):
                expected = None
            elif effect.kind in ("created", "replaced", "imported") or (effect.kind == "updated" and renames):
                expected = self._left_by(step.job, effect.address) or self._left_by(step.job, change.address)
        return expected

    def _left_by(self, job_id: str, address: str) -> StateObject | None:
        root, store = self._task.root, self._task.job.store
        if job_id not in self._states_left:
            self._states_left[job_id] = final_states.state_left_by(store.job(job_id), root.label, root.key)
        if state := self._states_left[job_id]:
            return state.managed.get(address)
        joined = store.job(job_id).joined()
        left = (store.job(joined.id).fingerprints(root.key).load() or {}).get(address) if joined else None
        return StateObject(address, left.digest, left.id) if left and left.digest != "absent" else None

    def _obstacle(self, change: Change, then: StateObject | None) -> str:
        if change.is_removal and change.is_foreign:
            return "someone else made it, so it is left alone"
        if not (then and then.id and change.kind == "deleted" and change.is_changed_outside):
            return ""
        identity = then.id, addresses.type_of(change.address)
        new = (item for item in self._state.managed.values() if item.address not in self._goal.state.managed)
        same = next((item for item in new if (item.id, addresses.type_of(item.address)) == identity), None)
        return f"it was moved to {same.address}" if same else ""


def _began_as_new(history: ResourceHistory) -> bool:
    if history.kinds:
        return history.kinds[0] in ("created", "imported", "lost")
    return history.address == history.original


def _is_altered(old: dict[str, Any] | None, now: dict[str, Any] | None, planned: list[ResourceChange]) -> bool:
    """Whether an attribute that some step set has another value than at the goal. Turning null into false counts."""
    differences = (found for step in planned if step.before and step.after for found in step.differences())
    names = {found.path[0] for found in differences if found.path}
    return any(values.child(old, name) != values.child(now, name) for name in names)


def _changed_between_steps(old: Any, planned: list[ResourceChange], finished: list[bool], now: Any) -> set[str]:
    """Returns the attributes that something other than these steps has changed."""
    expected, unknown, found = old, None, set()
    for change, is_finished in zip(planned, finished, strict=True):
        found |= differing_attributes(expected, change.before, unknown)
        expected, unknown = change.after if is_finished else None, change.unknown
    return found | differing_attributes(expected, now, unknown)
