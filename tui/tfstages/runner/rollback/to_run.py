"""Returns every root to how it stood after an earlier run. That is a new run, so it can be undone in turn."""

import time
from itertools import takewhile

from tfstages.model import events
from tfstages.model.errors import Refused
from tfstages.model.review import Review
from tfstages.runner.job.job import Job
from tfstages.runner.pipeline import data_loss, moved_blocks
from tfstages.runner.rollback import timeline
from tfstages.runner.rollback.changes_since import ChangesSince, Target
from tfstages.runner.rollback.estate import Estate
from tfstages.runner.rollback.in_root import InRoot
from tfstages.runner.rollback.roll_back import review_and_execute
from tfstages.runner.rollback.timeline import Point, Since
from tfstages.runner.roots import endings, runs, together
from tfstages.runner.roots.registry import Roots
from tfstages.runner.roots.task import Task
from tfstages.terraform.state import parse_state

_NEXT_APPLY_NOTE = "Your files are unchanged, and the next apply goes by them."


def return_to(job: Job, roots: Roots, number: int) -> str:
    """Undoes all that has happened since a run. Returns the closing message, or raises it."""
    keys = runs.keys_of(roots.opened)
    point = timeline.point_after(job, number, keys)
    for label in point.deployments.keys() & job.stages.roots.keys():
        roots.open(label)  # Nothing can be said of a root that cannot be read, so this raises its error.
    since = timeline.steps_since(job, point, keys)
    targets = [(task, goal) for task in roots.tasks() if (goal := _target(task, point, since.get(task.root.key)))]
    for later in takewhile(lambda one: one.run.id >= point.run.id, runs.earlier(job, roots.opened)):
        data_loss.heed_entries_of(job, later.run)
    job.report.say(f"Comparing with how things stood after run {number}.")

    def join() -> None:
        if not job.ledger.joined:
            runs.join(job, roots.opened, [], resume=False)

    for task, _ in targets:
        if moved_blocks.pending(task):  # They would fail every plan of today's files.
            join()
            moved_blocks.settle(task)
            since = timeline.steps_since(job, point, keys)
    by_label, compared = {task.root.label: (task, target) for task, target in targets}, dict[str, ChangesSince]()

    def compare(label: str) -> None:
        task, target = by_label[label]
        compared[label] = ChangesSince(task, target, since.get(task.root.key))

    together.each(job, by_label, compare)
    found = [compared[label] for label in by_label]
    unreachable = _unreachable(job, {key: steps for key, steps in since.items() if key not in keys.values()})
    for warning in (warning for changes in found for warning in changes.warnings):
        job.report.say(warning, "warning")
    caveat = "" if all(changes.saw_drift for changes in found) else " Drift was not looked for."
    nothing = f"Nothing to roll back: nothing that tfstages can put back has changed since run {number}.{caveat}"
    has_outputs = job.stages.is_graph and any(changes.has_other_outputs for changes in found)
    if not (unreachable or has_outputs or any(changes.all for changes in found)):
        return nothing
    join()
    job.report.say("Planning the rollback.")
    estate = Estate(job, roots, (InRoot(changes, dict.fromkeys(changes.all, "")) for changes in found))
    review = Review(
        f"Return to run {number}", preface=[f"This returns to just after {point.run.describe(time.time())}."]
    )
    if not (summary := review_and_execute(estate, review, unreachable, _NEXT_APPLY_NOTE)):
        return nothing
    return f"{'Back' if job.steps_applied else 'Already'} at run {number}. {summary}{caveat}"


def _target(task: Task, point: Point, since: Since | None) -> Target | None:
    """Returns how a root stood at the point, or None if it has had no part in any run since. Raises Refused."""
    root, number = task.root, point.number
    label = next((label for label, key in point.deployments.items() if key == root.key), None)
    ending = point.job.ending(root.key).load()
    if label is not None and (state := endings.state_left_by(point.job, label, root.key)):
        if state.managed and state.lineage != root.state.lineage:
            raise Refused(f"The state is of another lineage than after run {number}, so the two cannot be compared.")
        return Target(number, state, ending.baselines, ending.outputs_baseline) if ending else Target(number, state, {})
    if ending is None and any(point.job.ending(key).load() for key in point.deployments.values()):
        # The root was added later, or could not be read yet.
        if since is None:
            return None
        first = since.first_step
        task.report.say(f"Run {number} did not have {root.label}, which goes back to before its first run.", "warning")
        return Target(number, parse_state(task.job.store.job(first.job).state_before(first.step).read()), {})
    if point.job.steps() and not point.job.has_checkpoints():
        raise Refused(f"The checkpoints of run {number} have been pruned, so nothing can return to it.")
    raise Refused(
        f"The state after run {number} is not on record: it was pruned or could not be saved, or an earlier release "
        "recorded the run. Choose another run, or undo the last one with `tfstages rollback --run`."
    )


def _unreachable(job: Job, since: dict[str, Since]) -> list[events.Result]:
    """Returns a verdict on each resource that a later step changed in a root that is not open now."""
    return [
        events.Result(trail.address, "not restored", f"its root {_why_not_open(job, steps.label)}", steps.label)
        for steps in since.values()
        for trail in steps.trails.values()
    ]


def _why_not_open(job: Job, label: str) -> str:
    return "cannot be read" if label in job.stages.roots else "is no longer in the stages file"
