"""Waits for a person to answer a review, from any front end."""

import time

from tfstages.model import events
from tfstages.model.errors import Cancelled, Refused
from tfstages.model.text import duration
from tfstages.runner.job.job import Job
from tfstages.runner.job.reporter import Reporter
from tfstages.terraform import runner_lock
from tfstages.terraform.process import POLL_SECONDS


class Declined(Refused):
    """A person has said no to a review."""


class HoldBack(Refused):
    """A person wants a new plan, without some of a review's changes. Whoever sets `can_hold_back` catches it."""

    def __init__(self, exclusion: str) -> None:
        super().__init__(f"{exclusion} was held back; that plan was not applied.")
        self.exclusion = exclusion


def await_approval(job: Job, report: Reporter, review: int) -> str:
    """Returns who approved a review. If it gets another answer, is cancelled or left too long, closes it and raises."""
    deadline = time.time() + job.stages.review_timeout
    while (answer := job.stored.control.answer_to(review)) is None:
        if job.wants_stop():
            report.emit(events.ReviewClosed(review, "cancelled"))
            raise Cancelled("Cancelled at the review; that plan was not applied.")
        if job.halted:
            report.emit(events.ReviewClosed(review, "refused"))
            job.check_may_change()
        if time.time() > deadline:
            job.halted = "nobody is answering reviews"  # or each queued one would wait as long
            report.emit(events.ReviewClosed(review, "timed out"))
            raise Refused(f"Nobody answered the review within {duration(job.stages.review_timeout)} (review_timeout).")
        runner_lock.sleep(POLL_SECONDS)
    approved, who, exclusion = answer
    if exclusion:
        report.emit(events.ReviewClosed(review, "held back", who))
        raise HoldBack(exclusion)
    if not approved:
        report.emit(events.ReviewClosed(review, "declined", who))
        raise Declined("Declined; that plan was not applied.")
    return who
