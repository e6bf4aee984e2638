"""Rolls back some of the job's run, across its roots, under one review."""

import time
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from tfstages.model import events
from tfstages.model.errors import Cancelled, Failed, Refused, Stop
from tfstages.model.resources import DESTRUCTIVE, ResourceChange
from tfstages.model.review import Review
from tfstages.model.run import NetChange
from tfstages.model.text import labelled, listing
from tfstages.runner.baselines import from_git
from tfstages.runner.job.job import Job
from tfstages.runner.job.parallel import work_through
from tfstages.runner.job.questions import Declined
from tfstages.runner.pipeline import data_loss, policy
from tfstages.runner.pipeline.approval import Approval, require_approval
from tfstages.runner.pipeline.proposal import described_change
from tfstages.runner.pipeline.review import describe_invocation
from tfstages.runner.rollback import verdicts
from tfstages.runner.rollback.estate import Estate
from tfstages.runner.rollback.in_root import InRoot
from tfstages.runner.rollback.order import Passes, position
from tfstages.runner.rollback.run_changes import RunChanges, recreates
from tfstages.runner.roots.registry import Roots
from tfstages.runner.roots.task import Task
from tfstages.terraform.engine import NOTHING, EngineError

_NEXT_APPLY_NOTE = "Your files are unchanged, so the next apply will bring these changes back."
_MAY_BE_REPLACED = "the new ID may force a replacement, which would lose its data and be out of scope"
_WORTH_A_WARNING = ("not restored", "may exist outside state", "cannot be undone")


class Revision(NamedTuple):
    """A git commit to take the last good configuration from, and what the operator typed for it."""

    typed: str
    commit: str


def roll_back_unattended(job: Job, roots: Roots, name: str) -> str:
    """Undoes a failed stage for `on_failure: rollback`, and returns what to say of it. The run fails either way."""
    names = {stage.name for stage in job.stages.meant_by(name)}
    standing = [net for net in job.run.changes.values() if net.stage in names and not net.is_undone]
    # Undoing what an earlier attempt began would go further back than any review of this job has shown.
    named = [net for net in standing if net.first.job == job.stored.id]
    earlier = listing(labelled(net.root, net.address) for net in standing if net not in named)
    left = f" What an earlier attempt changed stays: {earlier}." if earlier else ""
    if not named:
        return f"This attempt left nothing that on_failure can undo.{left}"
    stage = job.stages.stage(name)
    job.report.about(stage.root, stage.name).say(f"Rolling back stage {name} (on_failure: rollback).", "warning")
    try:
        with job.alone("rollback"):  # The journal tells a rollback's steps by where they stand.
            review = Review(f"Roll back stage {name}", preface=[f"This undoes {job.run.describe(time.time())}."])
            return roll_back(job, roots, review, named, unattended=True) + left
    except Cancelled:
        raise
    except Stop as error:
        return f"{error}{left}"


def roll_back(
    job: Job,
    roots: Roots,
    heading: Review,
    named: list[NetChange],
    *,
    later: Iterable[tuple[NetChange, str]] = (),
    whole_roots: Iterable[str] = (),
    revision: Revision | None = None,
    unattended: bool = False,
    is_all: bool = False,
) -> str:
    """Undoes the `named` changes and, as out of scope for the reason given, the `later` ones.

    `whole_roots` go back even if only their outputs changed. Returns the closing message, which is empty if there
    was nothing to do, or raises it.
    """
    job.report.say("Planning the rollback.")
    asked = [*((net, "") for net in named), *later]
    parts = []
    for label in dict.fromkeys((*(net.root for net, _ in asked), *whole_roots)):
        if label in job.stages.roots:
            task = Task(job, roots.open(label))
            changes = RunChanges(task, _snapshot_at(task, revision) if revision else None)
            own = {changes.standing[net.address]: reason for net, reason in asked if net.root == label}
            parts.append(InRoot(changes, own))
    unreachable = [
        events.Result(net.address, "not restored", "its root is no longer in the stages file", net.root)
        for net, _ in asked
        if net.root not in job.stages.roots
    ]
    return review_and_execute(Estate(job, roots, parts, unattended=unattended, is_all=is_all), heading, unreachable)


def review_and_execute(
    estate: Estate, heading: Review, unreachable: list[events.Result], note: str = _NEXT_APPLY_NOTE
) -> str:
    """Plans the roots, gets that approved and carries it out. Returns the closing message, or raises it."""
    job, unattended = estate.job, estate.unattended
    command, title = job.command, heading.title
    estate.keeps_data = command.approval == "yes" and not (command.allow_data_loss or unattended)
    if (approval := _plan_and_approve(estate, heading, unreachable, note)) is None:
        return ""

    record = events.RollbackStarted(f"{job.stored.id}.{len(job.run.rollbacks) + 1}", job.run.id, title)
    job.report.emit(record)
    passes = Passes(estate, approval)

    def conclude(stopped: str = "") -> list[events.Result]:
        found: dict[str, list[events.Result]] = {label: [] for label in estate.parts}

        def judge(label: str) -> None:
            found[label] = list(map(estate.parts[label].with_stand_ins, passes.executions[label].verdicts(stopped)))
            passes.remember_inputs(estate.parts[label])

        # Even after a cancel, every root gets its verdicts.
        for error in work_through(dict.fromkeys(found, ()), judge, job.stages.roots_at_once, lambda _: False).values():
            raise error
        results = [*(result for own in found.values() for result in own), *unreachable]
        job.report.emit(events.Undone(results, record.id))
        _update_stages(job, results)
        return results

    steps_before = job.steps_applied
    try:
        passes.run()
    except Stop as stop:
        if job.steps_applied == steps_before and isinstance(stop, Refused):
            raise
        summary = _summary(conclude("the rollback stopped before it was back"))
        raise (Cancelled if isinstance(stop, Cancelled) else Failed)(f"{stop} {summary} It can be run again.") from None
    results, changed = conclude(), job.steps_applied > steps_before
    if any(result.outcome == "not restored" for result in results):
        if any(result.detail == data_loss.KEPT for result in results):
            raise Failed(f"{_summary(results)} To lose the data too, run it again with --allow-data-loss.")
        raise Failed(_summary(results)) if changed else Refused(f"{_summary(results)} Nothing was changed.")
    remarks = [note, *([] if unattended else estate.roots.remark_on_outdated_inputs())] if changed else []
    if changed and (dangling := estate.left_dangling()):
        remarks.append(
            f"Warning: these still point at objects that are gone, until the next apply: {listing(dangling)}."
        )
    if outputs := _outputs_not_back(estate):
        remarks.append(
            f"Warning: these outputs could not be put back, and stay until the next apply: {listing(outputs)}."
        )
    return " ".join([_summary(results), *remarks])


def _plan_and_approve(estate: Estate, heading: Review, unreachable: list[events.Result], note: str) -> Approval | None:
    """Plans the roots, and returns what was approved, or None if there is nothing to undo."""
    job, unattended = estate.job, estate.unattended
    approval = Approval(binding=True, by_action=True, unattended=unattended)
    estate.plan()
    review = _review(estate, Review(heading.title, preface=list(heading.preface), notes=[note]), approval)
    _tell_of_unreachable(job, review, unreachable)
    if outputs := _outputs_not_back(estate):
        review.notes.insert(0, f"The old files then give these outputs again: {listing(outputs)}.")
    elif not (unreachable or any(part.asked for part in estate.parts.values())):
        return None
    can_keep_data = any(change.needs_consent for change in review.changes) and not estate.keeps_data
    if can_keep_data:
        review.preface.append("Decline this to be offered a rollback that keeps what holds data.")
    if review.changes or outputs:
        for part in estate.parts.values():
            for plan in (plan for plan in (part.plan.engine_plans if part.plan else ()) if plan.changes):
                policy.judge(part.changes.task, plan, review, "rollback")
        try:
            require_approval(job, review, "on_failure: rollback" if unattended else None)
        except Declined:
            if not can_keep_data:
                raise
            estate.keeps_data = True
            return _plan_and_approve(estate, heading, unreachable, note)
    return approval


def _snapshot_at(task: Task, revision: Revision) -> str:
    try:
        return from_git.plan_commit(task, revision.commit, NOTHING)[1]
    except (Refused, EngineError) as error:
        raise Refused(f"The configuration at {revision.typed} cannot be used: {error}") from None


def _review(estate: Estate, review: Review, approval: Approval) -> Review:
    """Fills in and returns the one review of the whole rollback, and adds its changes to `approval`."""
    job = estate.job
    for label, part in estate.parts.items():
        plan, changes = part.plan, part.changes
        assert plan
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
                change = described_change(changes.task, raw, item.undo.owner)
                change.reason = changes.reason_for(item.undo)
                if item.awaits_upstream:
                    change.reason += "; it goes back after what it points at"
                change.reach, change.wider = item.out_of_scope, bool(item.out_of_scope)
                change.warning = verdicts.recreation_warning(item) if recreates(raw) else ""
                if item.may_be_replaced and not change.warning:
                    change.warning = _MAY_BE_REPLACED
                review.changes.append(change)
                approval.add(label, [raw])
        for raw in plan.extra:
            change = described_change(changes.task, raw, None)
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


def _tell_of_unreachable(job: Job, review: Review, unreachable: list[events.Result]) -> None:
    """Adds what stays in roots that cannot be opened. In a graph, it may be using anything that is to be destroyed."""
    review.warnings += [f"{labelled(one.root, one.address)}: {one.outcome}: {one.detail}" for one in unreachable]
    if unreachable and job.stages.is_graph and any(change.action in DESTRUCTIVE for change in review.changes):
        labels = listing(one.root or "the root" for one in unreachable)
        review.concerns.append(f"what stays in {labels} may be using what is destroyed")


def _outputs_not_back(estate: Estate) -> list[str]:
    """Returns, in a graph, the outputs that are not back in the roots that are wholly undone."""
    whole = (part for part in estate.parts.values() if estate.job.stages.is_graph and part.is_whole)
    return [labelled(part.label, name) for part in whole for name in part.outputs_not_back]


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
    if not (counts := Counter(result.outcome for result in results)):
        return "Rollback: no resource had to go back."
    return f"Rollback: {', '.join(f'{number} {outcome}' for outcome, number in counts.items())}."
