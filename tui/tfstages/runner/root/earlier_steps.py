"""Reads what the records say of a root's earlier steps: what each planned, from which files, and on which state."""

from collections.abc import Iterable
from typing import Any

from tfstages.model import values
from tfstages.model.errors import Refused
from tfstages.model.resources import ResourceChange, State, StateObject
from tfstages.model.respelling import differing_attributes
from tfstages.model.run import StepRef
from tfstages.records.checkpoints import Checkpoint, Ending
from tfstages.runner.job.timeline import Point, ResourceHistory, Since
from tfstages.runner.root.final_states import state_left_by
from tfstages.runner.root.task import Task
from tfstages.terraform.state import parse_state


class EarlierSteps:
    """One root's checkpoints and saved states, each read once."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._store = task.job.store
        self._checkpoints: dict[StepRef, tuple[Checkpoint, dict[str, ResourceChange]]] = {}
        self._states: dict[StepRef, State] = {}
        self._states_left: dict[str, State | None] = {}

    def _load(self, step: StepRef) -> tuple[Checkpoint, dict[str, ResourceChange]]:
        if step not in self._checkpoints:
            document = self._store.job(step.job).checkpoint(step.step)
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
            self._states[step] = parse_state(self._store.job(step.job).state_before(step.step).read())
            self._task.job.secrets.learn(list(self._states[step].secrets))
        return self._states[step]

    def baselines_before(self, job_id: str, state: State) -> dict[str, str]:
        """Returns the baselines that the job before this one left, for what it left as it is in `state`."""
        root = self._task.root
        earlier = (name for name in reversed(self._store.jobs_of(root.key)) if name < job_id)
        for before in map(self._store.job, earlier):
            ending = before.ending(root.key).load()
            if ending and (left := state_left_by(before, root.label, root.key)):
                same = (name for name, item in left.managed.items() if state.managed.get(name) == item)
                return {name: ending.baselines[name] for name in same if name in ending.baselines}
        return {}

    def at(self, point: Point, since: Since | None) -> tuple[State, Ending]:
        """Returns the root's state and baselines at the end of a run. Raises Refused if they are not on record."""
        root, number = self._task.root, point.number
        label = next((label for label, key in point.deployments.items() if key == root.key), None)
        ending = point.job.ending(root.key).load()
        if label is not None and (state := state_left_by(point.job, label, root.key)):
            if state.managed and state.lineage != root.state.lineage:
                raise Refused(
                    f"The state is of another lineage than after run {number}, so the two cannot be compared."
                )
            self._task.job.secrets.learn(list(state.secrets))
            return state, ending or Ending()
        # A job opens only the roots that it needs, and leaves the others as the last job on them did.
        earlier = [name for name in self._store.jobs_of(root.key) if name < point.job.id] if label is None else []
        for before in (job for job in map(self._store.job, reversed(earlier)) if job.joined()):
            if (state := state_left_by(before, root.label, root.key)) and state.lineage in ("", root.state.lineage):
                self._task.job.secrets.learn(list(state.secrets))
                return state, before.ending(root.key).load() or Ending()
            break
        if ending is None and any(point.job.ending(key).load() for key in point.deployments.values()):
            # The root was added later, or could not be read yet.
            if since is None:
                return root.state, Ending(outputs_baseline=root.outputs_baseline)
            warning = f"Run {number} did not have {root.label}, which goes back to before its first run."
            self._task.report.say(warning, "warning")
            return self.state_before(since.steps[0]), Ending()
        if point.job.steps() and not point.job.has_checkpoints():
            raise Refused(f"The checkpoints of run {number} have been pruned, so nothing can return to it.")
        raise Refused(
            f"The state after run {number} is not on record: it was pruned or could not be saved, or an earlier "
            "release recorded the run. Choose another run, or undo the last one with `tfstages rollback --run`."
        )

    def expected_object(self, history: ResourceHistory, at_first: StateObject | None) -> StateObject | None:
        """Returns the object that would be there if only tfstages had made and destroyed objects."""
        expected = at_first
        for step, effect in history.effects:
            change = self.change(step, effect.address)
            is_ours = expected is not None and str(values.child(change.before, "id")) == expected.id
            renames = is_ours and any(found.path == ("id",) for found in change.differences())
            if effect.kind in ("deleted", "forgotten"):
                expected = None
            elif effect.kind in ("created", "replaced", "imported") or (effect.kind == "updated" and renames):
                expected = self._left_by(step.job, effect.address) or self._left_by(step.job, change.address)
        return expected

    def _left_by(self, job_id: str, address: str) -> StateObject | None:
        root, store = self._task.root, self._store
        if job_id not in self._states_left:
            self._states_left[job_id] = state_left_by(store.job(job_id), root.label, root.key)
        if state := self._states_left[job_id]:
            return state.managed.get(address)
        joined = store.job(job_id).joined()
        left = (store.job(joined.id).fingerprints(root.key).load() or {}).get(address) if joined else None
        return StateObject(address, left.digest, left.id) if left and left.digest != "absent" else None


def is_altered_by(old: dict[str, Any] | None, now: dict[str, Any] | None, planned: list[ResourceChange]) -> bool:
    """Whether an attribute that some step set has another value than at the goal. Turning null into false counts."""
    differences = (found for step in planned if step.before and step.after for found in step.differences())
    names = {found.path[0] for found in differences if found.path}
    return any(values.child(old, name) != values.child(now, name) for name in names)


def changed_between_steps(old: Any, planned: list[ResourceChange], finished: list[bool], now: Any) -> set[str]:
    """Returns the attributes that something other than these steps has changed."""
    expected, unknown, found = old, None, set()
    for change, is_finished in zip(planned, finished, strict=True):
        found |= differing_attributes(expected, change.before, unknown)
        expected, unknown = change.after if is_finished else None, change.unknown
    return found | differing_attributes(expected, now, unknown)
