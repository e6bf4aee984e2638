"""Checks that refuse a plan, whoever would approve it."""

from collections.abc import Callable

from tfstages.model.commands import Apply, Command
from tfstages.model.resources import DESTRUCTIVE
from tfstages.model.review import Review
from tfstages.model.stages import StagesFile
from tfstages.model.text import headed, listing

# Returns the reason to refuse, if there is one.
Check = Callable[[Review, Command, StagesFile], str | None]
_MOST_DIFFERENCES = 5


def protect(review: Review, command: Command, stages: StagesFile) -> str | None:
    """Refuses to delete or replace what the stages file protects."""
    going = [change for change in (*review.changes, *review.later) if change.action in DESTRUCTIVE]
    protected = [change.address for change in going if stages.protects(change.address, change.previous)]
    if protected:
        return f"The plan would delete or replace {listing(protected)}, which `protect` forbids."
    if outer := next((change for change in going if change.protected_inside), None):
        return f"Replacing {outer.address} may take {listing(outer.protected_inside)} with it, which `protect` forbids."
    return None


def no_destroy(review: Review, command: Command, stages: StagesFile) -> str | None:
    """Refuses to destroy anything under --no-destroy."""
    destroyed = [
        change.address for change in (*review.changes, *review.later) if command.no_destroy and change.destroys
    ]
    return f"The plan would delete or replace {listing(destroyed)}, which --no-destroy forbids." if destroyed else None


def policy(review: Review, command: Command, stages: StagesFile) -> str | None:
    """Refuses a plan that a `policy` command did not pass."""
    failures = [f"`{headed(result.command)}` {result.failure}" for result in review.policy if result.failure]
    return f"The policy refuses this plan, and no flag overrides it: {listing(failures, 3)}." if failures else None


def approved_file(review: Review, command: Command, stages: StagesFile) -> str | None:
    """Refuses a plan that differs from the file of --approved."""
    return not_approved(command, review.unapproved) if review.unapproved else None


def not_approved(command: Command, differences: list[str], outcome: str = "") -> str:
    """Returns the refusal for these differences from the approved file."""
    assert isinstance(command, Apply)
    differences = list(dict.fromkeys(differences))  # One that concerns a whole root is found in each of its stages.
    more = [f"and {len(differences) - _MOST_DIFFERENCES} more"] if len(differences) > _MOST_DIFFERENCES else []
    lines = "".join(f"\n  {line}" for line in (*differences[:_MOST_DIFFERENCES], *more))
    advice = f"{outcome} Review a new `tfstages plan --out`.".strip()
    return f"{command.approved_name} does not approve this:{lines}\n{advice}"


CHECKS: tuple[Check, ...] = (policy, protect, no_destroy, approved_file)


def refusal(review: Review, command: Command, stages: StagesFile) -> str | None:
    """Returns the first check's reason to refuse, or None if they all pass."""
    return next(filter(None, (check(review, command, stages) for check in CHECKS)), None)
