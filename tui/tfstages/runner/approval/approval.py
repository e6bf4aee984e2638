"""Gets a review approved, and remembers what was approved so that the same changes are not asked about twice."""

from collections.abc import Iterable

from msgspec import structs

from tfstages.model import events, exclusions
from tfstages.model.commands import Apply, Command
from tfstages.model.departures import as_approved, departures
from tfstages.model.errors import Refused
from tfstages.model.pinning import Matcher, Pinner
from tfstages.model.resources import DESTRUCTIVE, ResourceChange
from tfstages.model.review import DATA_LOSS_CONFIRMATION, Review
from tfstages.model.secrets import Secrets
from tfstages.model.text import headed, listing
from tfstages.runner.approval import checks, holds
from tfstages.runner.job.job import Job
from tfstages.runner.job.questions import HoldBack, await_approval
from tfstages.runner.root.task import Task


def why_flags_cannot_approve(review: Review, command: Command) -> str | None:
    """Returns why a command that asks nobody may not go ahead with this review, or None if it may."""
    if review.needs_person:
        return "This needs a person at a terminal; --yes never approves it."
    if command.approval == "nobody":
        return "There is no terminal to ask on. Pass --yes to approve."
    if review.edited:
        return (
            f"Files have changed since this command started: {listing(review.edited)}. "
            "Nothing more was applied. Check them, and run it again."
        )
    if unconsented := [change.address for change in review.data_losses if change.needs_consent]:
        return f"That would lose the data in {listing(unconsented)}. Pass --allow-data-loss to approve that too."
    if held := holds.refusal(review, command):
        return held
    if review.out_of_scope and not command.allow_wider:
        return f"Out of scope: {listing(review.out_of_scope)}. Pass --allow-wider to approve that too."
    return None


def require_approval(scope: Task | Job, review: Review, covered_by: str | None = None) -> None:
    """Shows a review, and returns only if it passes the checks and is approved. Otherwise raises Refused.

    `scope` is the job itself for a review of several roots. `covered_by` names an approval that was already given.
    """
    job, report = scope.job if isinstance(scope, Task) else scope, scope.report
    if any(change.needs_consent for change in review.data_losses):
        review.confirm = DATA_LOSS_CONFIRMATION
    asks = job.command.approval == "ask" and not covered_by
    refusal = checks.refusal(review, job.command, job.stages)
    if not (refusal or asks or covered_by):
        refusal = why_flags_cannot_approve(review, job.command)
    if asks and not refusal:
        _ask(scope, job, review)
        return
    review.id = job.next_number()
    report.emit(events.ReviewOpened(review, waits=False, covered=bool(covered_by) and not refusal))
    if refusal or covered_by:
        _tell_of_policy(scope, review)
    if refusal:
        report.emit(events.ReviewClosed(review.id, "refused"))
        raise Refused(refusal)
    report.emit(events.ReviewClosed(review.id, "approved", covered_by or _flag(job.command)))


def _ask(scope: Task | Job, job: Job, review: Review) -> None:
    """Puts a review to a person, once those that other roots have queued before it are answered."""
    if isinstance(scope, Task):
        scope.advance("review", only_from=("planning",))
    with job.alone("review"):
        if job.resuming:  # On the screen, a review hides the log.
            review.preface, job.resuming = [job.resuming, *review.preface], ""
        shown = review
        while True:
            job.check_may_change()
            shown.id = review.id = job.next_number()
            scope.report.emit(events.ReviewOpened(shown, waits=True))
            try:
                who = await_approval(job, scope.report, review.id)
            except HoldBack as answer:
                if _names_a_change(answer.exclusion, review):
                    raise
                mistake = f"{answer.exclusion} names no change that can be held back here."
                shown = structs.replace(review, preface=[mistake, *review.preface])
            else:
                scope.report.emit(events.ReviewClosed(review.id, "approved", who))
                return


def _names_a_change(exclusion: str, review: Review) -> bool:
    try:
        exclusions.normalised(exclusion)
    except ValueError:
        return False
    return any(exclusions.names(exclusion, change.root, change.address) for change in review.holdable)


def _flag(command: Command) -> str:
    return f"--approved {command.approved_name}" if isinstance(command, Apply) and command.approved else "--yes"


def _tell_of_policy(scope: Task | Job, review: Review) -> None:
    """Reports what the policy said of a review that is put to nobody, since not every front end shows such a one."""
    is_refused = any(result.failure for result in review.policy)
    for result in review.policy:
        if result.failure:
            summary = f"The policy `{headed(result.command)}` {result.failure}"
            scope.report.emit(events.Problem(summary, result.output, result.root, review.stage))
        elif not is_refused and isinstance(scope, Task):
            scope.report.say_once(result.output)


class Approval:
    """The changes that were approved, with their values before and after."""

    def __init__(
        self, tasks: Iterable[Task] = (), *, binding: bool = False, by_action: bool = False, unattended: bool = False
    ) -> None:
        self.tasks = {task.root.label: task for task in tasks}  # if one review covers several steps: its roots
        self.binding = binding  # any other change is out of scope
        self.unattended = unattended  # any other change is refused
        self._by_action = by_action  # the caller checks the new values itself
        self._changes: dict[tuple[str, str, str | None], ResourceChange] = {}

    def add(self, root: str, changes: Iterable[ResourceChange]) -> None:
        """Adds changes that have been approved."""
        self._changes |= {(root, *change.key): change for change in changes}

    def destroyed_in(self, root: str) -> list[str]:
        """Returns the addresses in a root, as they were then, whose current objects are approved to be destroyed."""
        own = (change for (label, _, deposed), change in self._changes.items() if label == root and not deposed)
        return [change.previous or change.address for change in own if change.destroys]

    def clear(self) -> None:
        """Forgets every approved change."""
        self._changes = {}

    def __bool__(self) -> bool:
        return bool(self._changes)

    def covers(self, root: str, change: ResourceChange) -> bool:
        """Whether a newly planned change does nothing beyond what was approved."""
        approved = self._changes.get((root, *change.key))
        if change.deposed and not approved:  # what an approved replacement left behind
            current = self._changes.get((root, change.address, None))
            return current is not None and current.action in DESTRUCTIVE
        if approved is None:
            return False
        if self._by_action and change.action == "move":  # of what a rollback has made again at its old address
            return True
        held = as_approved(approved, Pinner(Secrets(), (), None, ""), hides_sensitive=False)
        is_half_made = change.reason == "replace_because_tainted"
        found = {one.what for one in departures(held, change, Matcher(None, ""), is_half_made=is_half_made)}
        if self._by_action:
            # By a deletion's turn, earlier steps have changed its object. One that waited was shown without values.
            found -= {"after"} if change.action == "update" else {"after", "before"}
            if approved.before is None:
                found &= {"manner"}
        return not found
