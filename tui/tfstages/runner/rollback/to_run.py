"""Returns every root to how it stood after an earlier run. That is a new run, so it can be undone in turn."""

import time
from itertools import takewhile

from tfstages.model import events
from tfstages.model.review import Review
from tfstages.runner.approval import data_loss
from tfstages.runner.job import timeline
from tfstages.runner.job.job import Job
from tfstages.runner.job.timeline import Since
from tfstages.runner.rollback.earlier_run import goal_after
from tfstages.runner.rollback.limits import Limits
from tfstages.runner.rollback.roll_back import Rollback
from tfstages.runner.rollback.scope import Scope
from tfstages.runner.root import runs
from tfstages.runner.root.registry import Roots


def return_to(job: Job, roots: Roots, number: int) -> str:
    """Undoes all that has happened since a run. Returns the closing message, or raises it."""
    keys = runs.keys_of(roots.opened)
    point = timeline.point_after(job, number, keys)
    for label in point.deployments.keys() & job.stages.roots.keys():
        roots.open(label)  # Nothing can be said of a root that cannot be read, so this raises its error.
    since = timeline.steps_since(job, point, keys)
    scopes: dict[str, Scope] = {}
    for task in roots.tasks():
        scopes[task.root.label] = scope = Scope(task, goal_after(task, point, since.get(task.root.key)), scopes)
        scope.asked, scope.is_named = dict.fromkeys(scope.goal.changes, ""), True
    later = list(takewhile(lambda run: run.id >= point.run.id, (one.run for one in runs.earlier(job, roots.opened))))
    for run in later:
        data_loss.heed_entries_of(job, run)
    job.report.say(f"Comparing with how things stood after run {number}.")

    def had_completed(root: str, address: str) -> bool:
        return next((run.completed and not run.returns_to for run in later if (root, address) in run.changes), False)

    def join() -> None:
        if not job.ledger.joined:
            runs.join(job, roots.opened, [], resume=False)

    preface = [f"This returns to just after {point.run.describe(time.time())}."]
    unreachable = _unreachable(job, {key: steps for key, steps in since.items() if key not in keys.values()})
    heading, limits = Review(f"Return to run {number}", preface=preface), Limits(is_whole_run=True)
    summary = Rollback(job, roots, scopes, heading, limits, unreachable, None, had_completed, join).run()
    caveat = " Drift was not looked for." if any(scope.warnings for scope in scopes.values()) else ""
    if not summary:
        return f"Nothing to roll back: nothing that tfstages can put back has changed since run {number}.{caveat}"
    return f"{'Back' if job.steps_applied else 'Already'} at run {number}. {summary}{caveat}"


def _unreachable(job: Job, since: dict[str, Since]) -> list[events.Result]:
    """Returns a verdict on each resource that a later step changed in a root that is not open now."""
    return [
        events.Result(history.address, "not restored", f"its root {_why_not_open(job, steps.label)}", steps.label)
        for steps in since.values()
        for history in steps.resources.values()
    ]


def _why_not_open(job: Job, label: str) -> str:
    return "cannot be read" if label in job.stages.roots else "is no longer in the stages file"
