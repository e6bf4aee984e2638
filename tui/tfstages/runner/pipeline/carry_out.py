"""Takes a change from its plan through its approval to its step, planning again whenever the plan has gone stale."""

from collections.abc import Callable

from tfstages.model import events, exclusions
from tfstages.model.commands import Rollback
from tfstages.model.errors import Refused
from tfstages.model.text import duration, listing
from tfstages.runner.approval import approved_match, edited_files, policy
from tfstages.runner.approval.approval import Approval, require_approval
from tfstages.runner.approval.proposal import Proposal
from tfstages.runner.job.questions import HoldBack
from tfstages.runner.pipeline import bookkeeping, doubtful_results, failed_installs
from tfstages.runner.pipeline.backup import Backups
from tfstages.runner.pipeline.step import ResultInDoubt, StalePlan, take_step
from tfstages.runner.planning import state_metadata
from tfstages.runner.planning.holding_back import plans as holding_back
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots import baselines

_MOST_STALE_PLANS = 5


def carry_out(propose: Callable[[], Proposal], approval: Approval | None = None) -> Proposal:
    """Gets a proposal approved and applies it. Returns the one that was applied, or that turned out to be empty.

    `propose` is called again for each new plan. A plan that `approval` covers is not asked about again.
    """
    approval = Approval() if approval is None else approval
    approved_late: Proposal | None = None
    applied: Proposal | None = None  # in part, and what is left of it is being planned
    backups, stale = Backups(approval), 0
    while True:
        proposal = propose()
        task, job = proposal.task, proposal.task.job
        rests_on_todays_files = proposal.checkout is None or proposal.saved.snapshot or proposal.kind == "import"
        if rests_on_todays_files and not approval.unattended and edited_files.confirm(task):
            approved_late = None
            continue
        if not approval.unattended:
            holding_back.refuse_if_held(task, proposal.changes)
        is_precaution = proposal.review.metadata == [state_metadata.UNREADABLE]
        if proposal.is_empty or (is_precaution and job.command.approval == "nobody"):
            baselines.record_unchanged(task.root, proposal.saved)
            bookkeeping.note_in_effect(task, proposal.saved)
            return applied or proposal
        failed_installs.take_over(proposal)
        if is_precaution:
            covered_by: str | None = "no change to any resource"
        elif approved_late:
            covered_by = "the same plan, made again" if approved_late.changes == proposal.changes else None
        else:
            covered_by = _earlier_approval(proposal, approval)
        policy.judge(task, proposal.saved.plan, proposal.review, "rollback" if approval.unattended else None)
        if not approval.unattended:  # The file approves `on_failure: rollback` with its stage.
            approved_match.check(proposal)
        try:
            require_approval(task, proposal.review, covered_by)
        except HoldBack as answer:
            if isinstance(job.command, Rollback):  # It has exclusions of its own, which are not the run's.
                raise
            _hold_back(task, answer.exclusion)
            approved_late = None
            continue
        approval.add(task.root.label, proposal.changes)
        if not covered_by and proposal.saved.is_old(job):
            age = duration(job.stages.plan_max_age)
            task.report.say(f"The plan is over {age} old and its credentials may have expired.")
            approved_late = proposal
            backups.forget()
        elif (done := _prepare(proposal, backups)) and proposal.saved.is_old(job):
            task.report.say(f"{done} has outlasted plan_max_age, and the plan's credentials may have expired.")
            approved_late = None
        else:
            try:
                take_step(proposal)
                return proposal if proposal.changes else applied or proposal
            except ResultInDoubt as doubt:
                doubtful_results.confirm(proposal, doubt)
                applied, approved_late = proposal, None
            except StalePlan:
                if (stale := stale + 1) == _MOST_STALE_PLANS:
                    raise Refused(
                        "The state keeps changing between plan and apply. Is someone else applying?"
                    ) from None
                task.report.say("The plan went stale before it was applied, and changed nothing.", "warning")
                approved_late = None
                if job.command.approval == "ask" and not approval.unattended:
                    approval.clear()
        task.report.say("Planning again.")


def _prepare(proposal: Proposal, backups: Backups) -> str:
    """Does what has to come before an approved step, and returns what that was, if anything.

    The backups come before the deletion of users in later roots, which may empty the objects.
    """
    has_backed_up = backups.make(proposal)
    if proposal.first:
        proposal.first()
        return "Deleting its users"
    return "The backup" if has_backed_up else ""


def _hold_back(task: Task, exclusion: str) -> None:
    """Adds an exclusion to the run's. One that a review gives is meant for that review's root."""
    _, text = exclusions.split(exclusion)
    exclusion = text if len(task.job.stages.roots) == 1 else exclusions.in_root(task.root.label, text)
    task.report.emit(events.Excluded([exclusion]))
    task.report.say(f"Holding back {text}, and planning again.")
    task.advance("planning", only_from=("review",))


def _earlier_approval(proposal: Proposal, approval: Approval) -> str | None:
    """Returns the name of an approval that covers the proposal. If a binding one does not, marks the excess."""
    task = proposal.task
    beyond = {change.address for change in proposal.changes if not approval.covers(task.root.label, change)}
    # The answer to one root's review says nothing of another root's outputs.
    approved_in = task.job.ledger.approved_in & {None, task.root.label}
    if not beyond and (approved_in or approval.unattended):
        return "an earlier review"
    if approval.unattended:
        raise Refused(f"It would also change {listing(sorted(beyond))}, which needs a person.")
    if approval.binding and approval:
        for change in proposal.review.changes:
            if change.address in beyond:
                change.reach, change.wider = "not in the approved plan", True
    return None
