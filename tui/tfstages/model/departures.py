"""The one comparison of a newly planned change with an approved one, be that in a file or from a review in this job."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from tfstages.model import pinning, values
from tfstages.model.approved import ApprovedChange
from tfstages.model.pinning import Matcher, Pinner
from tfstages.model.resources import ResourceChange

# What an approved action can come down to, after a failed attempt or once an unknown value turns out to be the same.
_LESSER = {"replace": ("create", "update", "move"), "update": ("move",), "delete": ("forget",)}


class Departure(NamedTuple):
    """One way in which a change is not the approved one."""

    what: Literal["manner", "object", "before", "after"]  # how it is done, to which object, an old or a new value
    path: values.ValuePath = ()
    text: str = ""  # for a manner


def as_approved(change: ResourceChange, pinner: Pinner, *, hides_sensitive: bool) -> ApprovedChange:
    """Returns a change as an approval holds it."""
    marks = (change.before_sensitive, change.after_sensitive) if hides_sensitive else ()
    before = after = None
    if change.action == "update":
        before, after = pinner.update(change.before, change.after, change.unknown, marks)
    elif change.action not in ("move", "import"):
        before, after = pinner.whole(change.before, None, marks), pinner.whole(change.after, change.unknown, marks)
    return ApprovedChange(
        address=change.address,
        action=change.action,
        id=pinner.whole(values.child(change.before, "id"), None, tuple(values.child(mark, "id") for mark in marks)),
        previous=change.previous,
        deposed=change.deposed,
        imports=change.importing,
        create_first=change.create_first,
        forgets_old=change.forgets_old,
        triggered_by=list(change.triggered_by),
        before=before,
        after=after,
    )


def departures(
    approved: ApprovedChange, change: ResourceChange, matcher: Matcher, *, is_half_made: bool
) -> Iterator[Departure]:
    """Returns each departure. `is_half_made` says that the change replaces what a failed attempt at it left behind."""
    is_leftover = approved.action in ("create", "replace") and is_half_made
    is_old_object = change.action == "delete" and change.deposed != approved.deposed
    if not (is_leftover or is_old_object or change.action in (approved.action, *_LESSER.get(approved.action, ()))):
        yield Departure("manner", text=f"reviewed as {approved.action}, now {change.action}")
        return
    yield from (Departure("manner", text=text) for text in _in_manner(approved, change))
    is_there = change.before is not None and not is_leftover
    if is_there and list(matcher.old(approved.id, values.child(change.before, "id"))):
        yield Departure("object")
    elif change.action == "update":
        found = matcher.update((approved.before, approved.after), (change.before, change.after), change.unknown)
        for side, path in found:
            if not (approved.action == "replace" and _stays_unset(approved, change, path)):
                yield Departure("before" if side == "before" else "after", path)
    elif change.action not in ("move", "import"):
        if change.after is not None:
            yield from (Departure("after", path) for path in matcher.new(approved.after, change.after, change.unknown))
        if is_there:
            yield from (Departure("before", path) for path in matcher.old(approved.before, change.before))


def _in_manner(approved: ApprovedChange, change: ResourceChange) -> Iterator[str]:
    if change.previous not in (None, approved.previous):
        yield f"its move from {change.previous} was not reviewed"
    if change.importing and not approved.imports:
        yield "its import was not reviewed"
    if approved.forgets_old and change.destroys:
        yield "its old object was to be forgotten, and would be destroyed"
    if change.forgets_old and not approved.forgets_old:
        yield "its old object would be forgotten, which was not reviewed"
    if change.action == "replace" and approved.create_first and not change.create_first:
        yield "its new object was to be made first, and the old one would be destroyed first"
    for event, resource in sorted(set(change.triggered_by) - set(approved.triggered_by)):
        yield f"its invocation on {event} of {resource} was not reviewed"


def _stays_unset(approved: ApprovedChange, change: ResourceChange, path: values.ValuePath) -> bool:
    """Whether a replacement has come down to an update that leaves "", 0 or false where a new object has a null."""
    old, new = values.at(change.before, path), values.at(change.after, path)
    return values.at(approved.after, path) is None and new is not None and not new and pinning.is_same(old, new)
