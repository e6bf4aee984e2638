"""Checks that refuse a plan, whoever would approve it."""

from collections.abc import Callable

from tfstages.model.commands import Command
from tfstages.model.resources import DESTRUCTIVE
from tfstages.model.review import Review
from tfstages.model.stages import StagesFile
from tfstages.model.text import listing

# Returns the reason to refuse, if there is one.
Check = Callable[[Review, Command, StagesFile], str | None]


def protect(review: Review, command: Command, stages: StagesFile) -> str | None:
    """Refuses to delete or replace what the stages file protects."""
    going = [change for change in (*review.changes, *review.later) if change.action in DESTRUCTIVE]
    protected = [change.address for change in going if stages.protects(change.address, change.previous)]
    return f"The plan would delete or replace {listing(protected)}, which `protect` forbids." if protected else None


def no_destroy(review: Review, command: Command, stages: StagesFile) -> str | None:
    """Refuses to destroy anything under --no-destroy."""
    destroyed = [
        change.address for change in (*review.changes, *review.later) if command.no_destroy and change.destroys
    ]
    return f"The plan would delete or replace {listing(destroyed)}, which --no-destroy forbids." if destroyed else None


CHECKS: tuple[Check, ...] = (protect, no_destroy)


def refusal(review: Review, command: Command, stages: StagesFile) -> str | None:
    """Returns the first check's reason to refuse, or None if they all pass."""
    return next(filter(None, (check(review, command, stages) for check in CHECKS)), None)
