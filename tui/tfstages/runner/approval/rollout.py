"""Says in a review what the earlier waves run, and how its plan differs from that of the environment before it."""

import os
from collections.abc import Iterator

from tfstages.estate.differences import Differences
from tfstages.model.environments import bare, qualified
from tfstages.model.review import Review
from tfstages.model.secrets import MASK, Secrets
from tfstages.model.stages import Stage
from tfstages.model.text import count, headed, listing
from tfstages.records.root_status import PlanOutline
from tfstages.records.snapshots import short_digest
from tfstages.runner.root.task import Task

_MOST_CHANGES = 200  # in an outline, which is kept in the records
_MOST_LINES = 8
_LONGEST_VALUE = 60
_SHOWN_OF_A_VALUE = 24


def explain(task: Task, review: Review) -> None:
    """Adds both to a stage's review, and keeps an outline of its plan for the environments after it."""
    job, stage = task.job, task.stage
    if not (stage and stage.environment and review.changes):
        return
    name, outline = bare(stage.environment, stage.name), _outline(task, review)
    job.plan_outlines.setdefault(stage.root, {})[name] = outline if len(outline) <= _MOST_CHANGES else {"": ("", {})}
    counterparts = [
        job.estate.stages.stage(qualified(environment, stage.bare_name))
        for environment in job.stages.earlier_environments(stage.environment)
    ]
    states = {other.environment: _state_of(task, other) for other in counterparts}
    for state in dict.fromkeys(states.values()):
        names = [environment for environment in states if states[environment] == state]
        review.rollout.append(f"{listing(names)}: {state or 'applied from these same files'}.")
    if (
        counterparts
        and (before := _outline_of(task, counterparts[-1], name, is_current=not states[counterparts[-1].environment]))
        is not None
    ):
        review.rollout += _compared(outline, before, counterparts[-1].environment)


def _outline(task: Task, review: Review) -> PlanOutline:
    return {
        change.address: (change.action, {one.path: _kept(one.after, task.job.secrets) for one in change.attributes})
        for change in review.changes
    }


def _kept(value: str | None, secrets: Secrets) -> str | None:
    """Returns a value as an outline has it. The digest of a long one tells apart two that start alike."""
    text = value and secrets.scrub(value)
    return f"{text[:_SHOWN_OF_A_VALUE]}…{short_digest(text)}" if text and len(text) > _LONGEST_VALUE else text


def _state_of(task: Task, other: Stage) -> str:
    """Returns how a stage of an earlier wave stands, or nothing if it has completed on the files that are here."""
    estate = task.job.estate
    status = estate.status(other.root)
    if status is None or (last := status.stages.get(other.bare_name)) is None:
        return "no apply is on record"
    commit = f"commit {last.commit[:7]}, " if last.commit else ""
    if last.outcome != "done":
        is_back = last.outcome == "rolled back" and commit  # The commit is then the one that it went back to.
        return f"rolled back to {commit}in run {last.run}" if is_back else f"{last.outcome} ({commit}run {last.run})"
    if not status.is_settled or status.applied_from is None:
        return f"applied only in part ({commit}run {last.run})"
    if edits := Differences(estate).edits(other.root):
        return f"applied from other files ({commit}run {last.run}); {listing(edits, 3)} changed since"
    if (folder := estate.stages.roots[other.root].folder) != task.root.definition.folder:
        shown = os.path.relpath(folder, task.job.store.folder)
        return f"up to date with its own folder, {shown}, which may lack this change ({commit}run {last.run})"
    return ""


def _outline_of(task: Task, other: Stage, name: str, *, is_current: bool) -> PlanOutline | None:
    """Returns an earlier environment's plan of these files: from this job, or else from its records."""
    job = task.job
    own = job.plan_outlines.get(other.root, {}).get(name)
    if own is None and is_current and (status := job.estate.status(other.root)):
        own = status.plans.get(name, {})
    elif own is None and other.name in job.stages_planned:
        own = {}
    return None if own and "" in own else own


def _compared(own: PlanOutline, before: PlanOutline, environment: str) -> list[str]:
    if not before:
        return [f"{environment} had no changes in this stage."]
    lines = list(_differences(own, before, environment))
    same = sum(before.get(address) == change for address, change in own.items())
    is_masked = any(MASK in (value or "") for _, values in own.values() for value in values.values())
    caveat = " Sensitive values were not compared." if is_masked else ""
    if not lines:
        return [f"This is the same plan as in {environment}.{caveat}"]
    more = [f"  and {len(lines) - _MOST_LINES} more"] if len(lines) > _MOST_LINES else []
    alike = f", apart from {count(same, 'change')} that they share" if same else ""
    return [
        f"Compared with the plan in {environment}{alike}:",
        *lines[:_MOST_LINES],
        *more,
        *filter(None, [caveat.strip()]),
    ]


def _differences(own: PlanOutline, before: PlanOutline, environment: str) -> Iterator[str]:
    """Yields a line for each difference, with those in what is done before those in values."""
    for address, (action, _) in own.items():
        if address not in before:
            yield f"  {address}: {action}, only here"
        elif action != before[address][0]:
            yield f"  {address}: {action} here, {before[address][0]} in {environment}"
    yield from (
        f"  {address}: {action}, only in {environment}" for address, (action, _) in before.items() if address not in own
    )
    for address, (action, values) in own.items():
        other_action, others = before.get(address, ("", {}))
        for path in dict.fromkeys((*values, *others)) if action == other_action else ():
            if path not in values or path not in others or values[path] != others[path]:
                yield f"  {address}.{path}: {_shown(values, path)} here, {_shown(others, path)} in {environment}"


def _shown(values: dict[str, str | None], path: str) -> str:
    text = headed(values.get(path, "unchanged") or "removed")
    return text if len(text) <= _SHOWN_OF_A_VALUE else f"{text[:_SHOWN_OF_A_VALUE]}…"
