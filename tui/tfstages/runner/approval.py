"""The guard and the approval: what may never happen, and who said yes to the rest."""

import time
from collections.abc import Iterable

from tfstages.model import address as addresses
from tfstages.model import events, values
from tfstages.model.errors import Cancelled, Refused
from tfstages.model.resources import DESTRUCTIVE, ResourceChange
from tfstages.model.review import Review
from tfstages.model.stages import StagesFile
from tfstages.model.text import duration, listing
from tfstages.runner.job import Job
from tfstages.terraform.process import POLL_SECONDS

_LESSER = {"replace": ("create", "update", "move"), "update": ("move",), "delete": ("forget",)}


def is_protected(stages: StagesFile, *names: str | None) -> bool:
    return any(addresses.names(entry.text, name) for entry in stages.protect for name in names if name)


def forbidden(job: Job, review: Review) -> str | None:
    changes = [*review.changes, *review.later]
    going = [change for change in changes if change.action in DESTRUCTIVE]
    if protected := [change.address for change in going if is_protected(job.stages, change.address, change.previous)]:
        return f"The plan would delete or replace {listing(protected)}, which `protect` forbids."
    if job.request.no_destroy and (destroyed := [change.address for change in changes if change.destroys]):
        return f"The plan would delete or replace {listing(destroyed)}, which --no-destroy forbids."
    return None


def _unapprovable(job: Job, review: Review) -> str | None:
    """Why the command's own flags cannot approve this."""
    if review.needs_person:
        return "This needs a person at a terminal; --yes never approves it."
    if job.request.approval == "nobody":
        return "There is no terminal to ask on. Pass --yes to approve."
    if review.out_of_scope and not job.request.allow_wider:
        return f"Out of scope: {listing(review.out_of_scope)}. Pass --allow-wider to approve that too."
    return None


def decide(job: Job, review: Review, already: str | None = None) -> None:
    """Shows a review, and returns only if it is approved. `already` names an approval that covers it."""
    review.id = next(job.numbers)
    asks = job.request.approval == "ask" and not already
    refusal = forbidden(job, review) or (None if asks or already else _unapprovable(job, review))
    if asks and not refusal and job.board.joined and job.stage and job.board.stages[job.stage].status == "planning":
        job.set_stage(job.stage, "review")
    job.emit(events.ReviewOpened(review, waits=asks and not refusal, covered=bool(already) and not refusal))
    if refusal:
        job.emit(events.ReviewClosed(review.id, "refused"))
        raise Refused(refusal)
    job.emit(events.ReviewClosed(review.id, "approved", _await_answer(job, review) if asks else already or "--yes"))
    job.has_approval = True


def _await_answer(job: Job, review: Review) -> str:
    deadline = time.time() + job.stages.review_timeout
    while (answer := job.folder.answer_to(review.id)) is None:
        if job.wants_stop():
            job.emit(events.ReviewClosed(review.id, "cancelled"))
            raise Cancelled("Cancelled at the review; that plan was not applied.")
        if time.time() > deadline:
            job.emit(events.ReviewClosed(review.id, "timed out"))
            raise Refused(f"Nobody answered the review within {duration(job.stages.review_timeout)} (review_timeout).")
        time.sleep(POLL_SECONDS)
    approved, who = answer
    if not approved:
        job.emit(events.ReviewClosed(review.id, "declined", who))
        raise Refused("Declined; that plan was not applied.")
    return who


class Approved:
    """Changes that were approved, so that a later plan made up of them goes ahead unasked."""

    def __init__(self, *, binding: bool = False, by_action: bool = False, unattended: bool = False) -> None:
        self.binding = binding  # anything else is wider reach
        self.unattended = unattended  # anything else is refused
        self._by_action = by_action
        self._changes: dict[tuple[str, str, str | None], ResourceChange] = {}

    def add(self, root: str, changes: Iterable[ResourceChange]) -> None:
        self._changes |= {(root, *change.key): change for change in changes}

    def clear(self) -> None:
        self._changes = {}

    def __bool__(self) -> bool:
        return bool(self._changes)

    def covers(self, root: str, change: ResourceChange) -> bool:
        approved = self._changes.get((root, *change.key))
        if change.deposed and not approved:  # what an approved replacement left behind
            current = self._changes.get((root, change.address, None))
            return current is not None and current.action in DESTRUCTIVE
        if approved is None:
            return False
        half_made = approved.action == "create" and change.reason == "replace_because_tainted"
        if not (change.action == approved.action or change.action in _LESSER.get(approved.action, ()) or half_made):
            return False
        if (change.destroys and approved.forgets_old) or not set(change.triggered_by) <= set(approved.triggered_by):
            return False
        if not half_made and not _starts_as_approved(approved, change):
            return False
        if self._by_action:
            return True
        unforeseen = [found.path for found in approved.differences() if found.unknown]
        return all(
            found.unknown or any(values.overlaps(found.path, path) for path in unforeseen)
            for found in values.differences(approved.after, change.after, change.unknown)
        )


def _starts_as_approved(approved: ResourceChange, change: ResourceChange) -> bool:
    """Whether the values that a change overwrites, and the object that it destroys, are those that were reviewed."""
    if approved.before is None or change.before is None:
        return True
    if change.reason == "replace_because_tainted" and approved.action == "replace":
        return True  # An attempt at the approved replacement left this object behind.
    if change.destroys and len({str(values.child(side.before, "id")) for side in (approved, change)}) > 1:
        return False
    if change.after is None:
        return True
    overwritten = [found.path for found in change.differences() if not found.unknown]
    # An earlier attempt may already have written some of the approved values.
    not_yet_written = [found.path for found in values.differences(approved.after, change.before, approved.unknown)]
    return not any(
        any(values.overlaps(moved.path, path) for path in overwritten)
        and any(values.overlaps(moved.path, path) for path in not_yet_written)
        for moved in values.differences(approved.before, change.before)
    )
