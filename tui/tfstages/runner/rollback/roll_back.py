"""Rolls back some of the job's run, across its roots, under one review."""

from collections import Counter
from typing import NamedTuple

import msgspec

from tfstages.model import events
from tfstages.model.errors import Cancelled, Failed, Refused, Stop
from tfstages.model.resources import ResourceChange
from tfstages.model.review import Review
from tfstages.model.run import NetChange
from tfstages.model.stages import Stage, StagesFile
from tfstages.model.text import labelled
from tfstages.runner.baselines import from_git
from tfstages.runner.job.job import Job
from tfstages.runner.pipeline import policy
from tfstages.runner.pipeline.approval import Approval, require_approval
from tfstages.runner.pipeline.review import describe, describe_invocation
from tfstages.runner.rollback import verdicts
from tfstages.runner.rollback.execute import Execution
from tfstages.runner.rollback.plan import RollbackPlan
from tfstages.runner.rollback.planning import plan_rollback
from tfstages.runner.rollback.reverts import Reverts
from tfstages.runner.rollback.run_changes import RunChanges, recreates
from tfstages.runner.roots.registry import Roots
from tfstages.runner.roots.task import Task
from tfstages.terraform.engine import NOTHING, EngineError

_NEXT_APPLY_NOTE = "Your files are unchanged, so the next apply will bring these changes back."
_WORTH_A_WARNING = ("not restored", "may exist outside state", "cannot be undone")


class Revision(NamedTuple):
    """A git commit to take the last good configuration from, and what the operator typed for it."""

    typed: str
    commit: str


class InRoot(NamedTuple):
    """One root's share of a rollback."""

    plan: RollbackPlan
    changes: RunChanges
    reverts: Reverts


def position(stages: StagesFile, stage: str | None) -> int:
    """Returns where a stage came in its run. Work in no stage came first, and a stage that has left the file last."""
    names = [known.name for known in stages.stages]
    return -1 if stage is None else stages.position(stage) if stage in names or stages.rounds_of(stage) else len(names)


def roll_back_unattended(job: Job, roots: Roots, name: str) -> str:
    """Undoes a failed stage for `on_failure: rollback`, and returns what to say of it. The run fails either way."""
    names = {stage.name for stage in job.stages.meant_by(name)}
    named = [net for net in job.run.changes.values() if net.stage in names and not net.is_undone]
    if not named:
        return "It had changed nothing, so there is nothing to roll back."
    stage = job.stages.stage(name)
    job.report.about(stage.root, stage.name).say(f"Rolling back stage {name} (on_failure: rollback).", "warning")
    try:
        return roll_back(job, roots, f"Roll back stage {name}", named, unattended=True)
    except Cancelled:
        raise
    except Stop as error:
        return str(error)


def roll_back(
    job: Job,
    roots: Roots,
    title: str,
    named: list[NetChange],
    *,
    later: list[NetChange] | None = None,
    revision: Revision | None = None,
    unattended: bool = False,
) -> str:
    """Undoes the `named` changes and, as out of scope, the `later` ones. Returns the closing message, or raises it."""
    job.report.say("Planning the rollback.")
    asked = [(net, "") for net in named] + [(net, f"stage {net.stage} came later in the run") for net in later or ()]
    parts = []
    for label in dict.fromkeys(net.root for net, _ in asked if net.root in job.stages.roots):
        task = Task(job, roots.open(label))
        changes = RunChanges(task, _snapshot_at(task, revision) if revision else None)
        reverts = Reverts(changes)
        own = {changes.standing[net.address]: reason for net, reason in asked if net.root == label}
        parts.append(InRoot(plan_rollback(changes, reverts, own, unattended=unattended), changes, reverts))
    unreachable = [
        events.Result(net.address, "not restored", "its root is no longer in the stages file", net.root)
        for net, _ in asked
        if net.root not in job.stages.roots
    ]
    return review_and_execute(job, title, parts, unreachable, unattended=unattended)


def review_and_execute(
    job: Job,
    title: str,
    parts: list[InRoot],
    unreachable: list[events.Result],
    *,
    unattended: bool = False,
    note: str = _NEXT_APPLY_NOTE,
) -> str:
    """Gets the roots' plans approved and carries them out. Returns the closing message, or raises it."""
    approval = Approval(binding=True, by_action=True, unattended=unattended)
    if (review := _review(job, Review(title, notes=[note]), parts, approval)).changes:
        for part in parts:
            for plan in (plan for plan in part.plan.engine_plans if plan.changes):
                policy.judge(part.changes.task, plan, review, "rollback")
        require_approval(job, review, "on_failure: rollback" if unattended else None)

    record = events.RollbackStarted(f"{job.stored.id}.{len(job.run.rollbacks) + 1}", job.run.id, title)
    job.report.emit(record)
    executions = [Execution(*part, approval) for part in parts]

    def conclude(stopped: str = "") -> list[events.Result]:
        results = [result for execution in executions for result in execution.verdicts(stopped)] + unreachable
        job.report.emit(events.Undone(results, record.id))
        _update_stages(job, results)
        return results

    steps_before = job.steps_applied
    try:
        _execute(job, {item.undo.stage for part in parts for item in part.plan.active}, executions)
    except Stop as stop:
        if job.steps_applied == steps_before and isinstance(stop, Refused):
            raise
        summary = _summary(conclude("the rollback stopped before it was back"))
        raise (Cancelled if isinstance(stop, Cancelled) else Failed)(f"{stop} {summary} It can be run again.") from None
    results, changed = conclude(), job.steps_applied > steps_before
    if any(result.outcome == "not restored" for result in results):
        raise Failed(_summary(results)) if changed else Refused(f"{_summary(results)} Nothing was changed.")
    return f"{_summary(results)} {note}" if changed else _summary(results)


def _snapshot_at(task: Task, revision: Revision) -> str:
    try:
        return from_git.plan_commit(task, revision.commit, NOTHING)[1]
    except (Refused, EngineError) as error:
        raise Refused(f"The configuration at {revision.typed} cannot be used: {error}") from None


def _review(job: Job, review: Review, parts: list[InRoot], approval: Approval) -> Review:
    """Fills in and returns the one review of the whole rollback, and adds its changes to `approval`."""
    for plan, changes, _ in parts:
        label = changes.task.root.label
        approval.add(label, [ResourceChange(name, "move") for name in changes.moves])
        for item in plan.items:
            if item.stays and not item.verdict:
                review.warnings.append(
                    f"{labelled(label, item.undo.address)}: not restored: {verdicts.why_it_stays(item.stays)}"
                )
            if item.verdict and item.verdict.outcome in _WORTH_A_WARNING:
                review.warnings.append(
                    f"{labelled(label, item.undo.address)}: {item.verdict.outcome}: {item.verdict.detail}"
                )
            elif not item.verdict and item.preview and item.preview.action != "none":
                raw = msgspec.structs.replace(item.preview, reason=None, deposed=None)
                change = describe(raw, label, item.undo.owner, job.secrets)
                change.reason = changes.reason_for(item.undo)
                change.reach, change.wider = item.out_of_scope, bool(item.out_of_scope)
                change.warning = verdicts.recreation_warning(item) if recreates(raw) else ""
                review.changes.append(change)
                approval.add(label, [raw])
        for raw in plan.extra:
            change = describe(raw, label, None, job.secrets)
            change.reach, change.wider = "the engine cannot leave it out", True
            review.changes.append(change)
        for raw in plan.invocations:
            change = describe_invocation(raw, label, None, job.secrets)
            change.reach, change.wider = "the rollback's changes trigger it", True
            review.changes.append(change)
        approval.add(label, (*plan.extra, *plan.invocations))
        review.concerns += plan.concerns
        review.warnings += changes.warnings
    return review


def _execute(job: Job, stages: set[str | None], executions: list[Execution]) -> None:
    """Goes last stage first. What has to wait for an earlier stage's values is taken up again with that stage."""
    known = {stage.name: stage for stage in job.stages.stages}
    due: set[str | None] = set()
    stage = None
    for name in sorted(stages, key=lambda name: position(job.stages, name), reverse=True):
        stage = known.get(name) or Stage(name, ()) if name else None
        due.add(name)
        for execution in executions:
            execution.advance(stage, due)
    while any([execution.advance(stage, due) for execution in executions]):  # noqa: C419 - every root gets its turn
        pass


def _update_stages(job: Job, results: list[events.Result]) -> None:
    run = job.run
    undone = {
        net.stage for result in results if (net := run.changes.get((result.root, result.address))) and net.is_undone
    }
    for stage in sorted(filter(None, undone), key=lambda name: position(job.stages, name)):
        if all(net.is_undone for net in run.changes.values() if net.stage == stage):
            job.set_stage(stage, "rolled back")
        elif run.stages.get(stage) == "done":
            job.set_stage(stage, "pending", "partly rolled back")


def _summary(results: list[events.Result]) -> str:
    counts = Counter(result.outcome for result in results)
    return f"Rollback: {', '.join(f'{number} {outcome}' for outcome, number in counts.items())}."
