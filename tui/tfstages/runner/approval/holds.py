"""Recognises a change that was rolled back, so that a later merge does not bring it back unnoticed.

A hold ends when its change is approved again, or when an apply finds that the files no longer ask for it. A `plan`
ends none, since it may be of a branch that is never merged.
"""

import shlex
from collections.abc import Iterable
from typing import Any

from tfstages.model import address as addresses
from tfstages.model import exclusions, values
from tfstages.model.approved import digest
from tfstages.model.commands import Apply, Command, Destroy, Rollback
from tfstages.model.resources import ResourceChange
from tfstages.model.review import Change, Review
from tfstages.model.text import labelled, listing, moment
from tfstages.records.holds import Hold, as_event
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.session import RootSession
from tfstages.runner.root.task import Task

_MOST_FLAGS = 8


def fingerprint(path: values.ValuePath, old: Any, new: Any) -> tuple[str, str]:
    """Returns what stands for setting a value. It has no list position, since other edits shift those."""
    place = values.path_text(tuple(step for step in path if isinstance(step, str)))
    return place, digest(None, new, old if new is None else None)


def _is_asked_for(hold: Hold, change: ResourceChange) -> bool:
    """Whether a planned change brings back any of what was rolled back. A value that is not known yet may."""
    if change.deposed:
        return False
    if hold.moved_from and change.previous == hold.moved_from:
        return True
    if hold.kind == "creation":
        return change.action == "create" or change.importing
    if hold.kind == "deletion":
        return change.action == "delete"
    places = {place for place, _ in hold.values}
    for found in change.differences() if change.after is not None else ():
        place, _ = setting = fingerprint(found.path, found.before, found.after)
        if any(_is_within(held, place) for held in places) if found.unknown else setting in hold.values:
            return True
    return False


def values_taken_back(forwards: ResourceChange, back: ResourceChange) -> list[tuple[str, str]]:
    """Returns the values of a change that its rollback does not give, as it spelled them and as the provider did."""
    unknown = [one.path for one in forwards.differences() if one.unknown]
    settings = [(one.path, one.after) for one in forwards.differences()]
    settings += [(one.path, one.before) for one in back.differences() if back.before and not one.unknown]
    known = ((path, new) for path, new in settings if not any(values.overlaps(path, other) for other in unknown))
    undone = ((path, values.at(back.after, path), new) for path, new in known)
    return sorted({fingerprint(path, old, new) for path, old, new in undone if old != new})


def _is_within(inner: str, outer: str) -> bool:
    return inner == outer or inner.startswith((f"{outer}.", f"{outer}["))


def mark(task: Task, raw: ResourceChange, change: Change) -> None:
    """Notes on a reviewed change whether it has been rolled back before."""
    hold = None if isinstance(task.job.command, Rollback | Destroy) else task.root.holds.get(raw.address)
    if hold and _is_asked_for(hold, raw):
        change.rolled_back = hold.rollback


def key_of(change: Change) -> tuple[str, str, str]:
    """Returns what names a held change in the approved file."""
    assert change.rolled_back
    return change.root, change.address, change.rolled_back.id


def refusal(review: Review, command: Command) -> str | None:
    """Returns why a command that asks nobody may not bring these changes back, or None if it may."""
    file = command.approved if isinstance(command, Apply) else None
    held = [change for change in review.held if not (command.reapply or (file and key_of(change) in file.reapplies))]
    if not held or (rollback := held[0].rolled_back) is None:
        return None
    names = listing(labelled(change.root, change.address) for change in held)
    return (
        f"That would bring back what {rollback.user} rolled back on {moment(rollback.at)}: {names}. "
        f"Revert it in your files, or pass --reapply.{_way_around(held)}"
    )


def _way_around(held: list[Change]) -> str:
    """Returns the advice on applying the rest without these changes. No plan can leave out a move."""
    if any(change.previous for change in held):
        return ""
    entries = [exclusions.in_root(one.root, one.address) if one.root else one.address for one in held]
    flags = " ".join(f"--exclude {shlex.quote(entry)}" for entry in entries[:_MOST_FLAGS])
    more = ", and so on" if len(entries) > _MOST_FLAGS else ""
    return f" To ship the rest and keep the hold, apply with {flags}{more}."


def save(root: RootSession, placed: dict[str, Hold], ended: Iterable[str] = ()) -> None:
    """Places some holds and ends others."""
    before = dict(root.holds)
    for address in ended:
        root.holds.pop(address, None)
    root.holds.update(placed)
    if root.holds != before:
        root.records.holds.save(root.holds)
        root.report.emit(as_event(root.label, root.holds))


def end_approved(root: RootSession, review: Review) -> None:
    """Ends the holds on the changes in a review that is about to be applied."""
    save(root, {}, [change.address for change in review.changes if change.rolled_back])


def end_unasked(root: RootSession, saved: SavedPlan) -> None:
    """Ends the holds that an applied plan of today's files has reached, and did not ask for."""
    if not root.holds or saved.request.refresh_only:
        return
    planned = {change.address: change for change in saved.plan.considered if not change.deposed}

    def has_ended(address: str, hold: Hold) -> bool:
        if address in planned:
            return not _is_asked_for(hold, planned[address])
        is_undeclared = addresses.block_of(address) not in saved.plan.blocks and hold.kind != "deletion"
        return saved.request.targets is None or is_undeclared

    save(root, {}, [address for address, hold in root.holds.items() if has_ended(address, hold)])
