"""Says how a new plan differs from the approved file."""

import contextlib
import json
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tfstages.model import destinations, pinning, unpinned, values
from tfstages.model.approved import ApprovedChange, ApprovedFile
from tfstages.model.departures import Departure, departures
from tfstages.model.pinning import Matcher, Pinner
from tfstages.model.resources import ResourceChange
from tfstages.model.review import Review
from tfstages.model.text import labelled
from tfstages.runner.approval.approved_changes import (
    file_of,
    key_of,
    owner_of,
    pinned_output,
    secret_hashes,
)
from tfstages.runner.approval.approved_sources import SourcePinner
from tfstages.runner.approval.proposal import Proposal
from tfstages.runner.root.task import Task
from tfstages.terraform.engine import EngineError
from tfstages.terraform.plan import Plan

_LONGEST_VALUE = 200


def check(proposal: Proposal) -> None:
    """Notes in a proposal's review whatever the approved file, if there is one, does not approve."""
    task, review = proposal.task, proposal.review
    if (file := file_of(task.job)) is None:
        return
    name = task.stage and (task.stage.auto or task.stage.name)
    stage = next((stage for stage in file.stages if stage.name == name), None)
    if stage and stage.not_approved and (proposal.changes or proposal.saved.plan.outputs):
        review.unapproved = [f"stage {name} {stage.not_approved}"]
        return
    comparison = Comparison(task, file, proposal.saved.plan)
    review.unapproved = [
        *comparison.of_changes(proposal.changes),
        *comparison.of_outputs(proposal.saved.plan.outputs),
        *comparison.of_consequences(review),
    ]
    if review.unapproved and stage and stage.waiting:
        review.unapproved.insert(0, f"only the first round of stage {name} could be planned at review")


class Comparison:
    """Compares one plan with the approved file."""

    def __init__(self, task: Task, file: ApprovedFile, plan: Plan) -> None:
        self._task, self._file, self._sources = task, file, SourcePinner(task, plan, key_of(file))
        self._label, self._key, self._hashes = task.root.label, key_of(file), secret_hashes(plan)
        self._reviewed: dict[str, list[ApprovedChange]] = {}
        for change in (*file.changes, *file.outputs):
            if change.root == self._label:
                self._reviewed.setdefault(change.address, []).append(change)

    def of_changes(self, changes: Sequence[ResourceChange]) -> Iterator[str]:
        """Returns a line for each way in which these changes depart from the file."""
        if changes and (root := self._file.roots.get(self._label)):
            moved = destinations.differences(root.destinations, self._task.root.destinations or {})
            yield from (labelled(self._label, line) for line in moved)
        for change in changes:
            reviewed = self._reviewed.get(change.address, [])
            candidates = [one for one in reviewed if one.deposed == change.deposed]
            if change.deposed and not candidates:  # what an approved replacement left behind
                candidates = [one for one in reviewed if one.action == "replace" and one.create_first]
            yield from self._closest(change.address, change, [list(self._of_one(one, change)) for one in candidates])

    def of_outputs(self, outputs: Iterable[ResourceChange]) -> Iterator[str]:
        """Returns a line for each way in which these changes to outputs depart from the file."""
        for output in outputs:
            address = f"output.{output.address}"
            found = [list(self._of_output(one, output)) for one in self._reviewed.get(address, ())]
            yield from self._closest(address, output, found)

    def of_consequences(self, review: Review) -> Iterator[str]:
        """Returns a line for each consequence in a review, besides its changes, that was not reviewed."""
        for change in review.later:
            is_replaced = any(one.action == "replace" for one in self._reviewed.get(change.address, ()))
            if not is_replaced and (self._label, change.address) not in self._file.replaced_later:
                yield f"{labelled(self._label, change.address)}: its later replacement was not reviewed"
        for concern in review.concerns:
            if self._task.job.secrets.scrub(concern) not in self._file.concerns:
                yield f"not reviewed: {concern}"

    def _closest(self, address: str, change: ResourceChange, found: list[list[str]]) -> Iterator[str]:
        lines = min(found, key=len) if found else [f"its {change.action} was not reviewed"]
        return (f"{labelled(self._label, address)}: {line}" for line in dict.fromkeys(lines))

    def _of_output(self, reviewed: ApprovedChange, output: ResourceChange) -> Iterator[str]:
        if (reviewed.action == "delete") != (output.action == "delete"):
            yield f"reviewed as {reviewed.action}, now {output.action}"
            return
        if reviewed.sensitive and not values.any_marked(output.after_sensitive):
            yield "it is no longer sensitive"
        yield from unpinned.in_change(reviewed)
        matcher = Matcher(self._key, labelled(self._label, reviewed.address), output.before)
        for path in matcher.new(reviewed.after, output.after, output.unknown):
            now = pinned_output(self._task, output, self._hashes, None).after
            yield _difference("new value", path, reviewed.after, now)
        yield from self._sources.differences(reviewed, output)

    def _of_one(self, reviewed: ApprovedChange, change: ResourceChange) -> Iterator[str]:
        yield from unpinned.in_change(reviewed)
        matcher = Matcher(self._key, labelled(self._label, change.address), change.before)
        found = list(departures(reviewed, change, matcher, is_half_made=self._is_half_made(change)))
        for one in found:
            if one.what != "before" or not self._is_providers_own(change, one.path):
                yield one.text or self._in_words(reviewed, change, one)
        if any(one.what in ("manner", "object") for one in found):
            return
        if change.action != "invoke" and (owner := owner_of(self._task, change.address)) != reviewed.stage:
            yield f"its stage was {reviewed.stage or 'none'} at review, and is now {owner or 'none'}"
        if change.action != "move":
            yield from self._sources.differences(reviewed, change)

    def _in_words(self, reviewed: ApprovedChange, change: ResourceChange, one: Departure) -> str:
        if one.what == "object":
            identity = values.child(self._in_full(change, "before"), "id")
            return f"it is another object: its id was {_text(reviewed.id)} at review, and is now {_text(identity)}"
        now = self._in_full(change, one.what)
        if (
            reviewed.action == "update"
            and values.at(reviewed.before, one.path) is values.at(reviewed.after, one.path) is None
        ):
            path = pinning.visible(now, one.path)
            new = values.at(self._in_full(change, "after"), path)
            return f"the change of {values.path_text(path)} to {_text(new)} is new"
        side = "old value" if one.what == "before" else "new value"
        return _difference(side, one.path, getattr(reviewed, one.what), now)

    def _is_half_made(self, change: ResourceChange) -> bool:
        """Whether it replaces an object that this run failed to finish. Any other tainted one is someone else's."""
        run = self._task.job.current_run
        net = run.not_undone((self._label, change.address)) if run else None
        return net is not None and net.is_half_made and change.reason == "replace_because_tainted"

    def _is_providers_own(self, change: ResourceChange, path: values.ValuePath) -> bool:
        """Whether only the provider sets an attribute. Some move by the minute, such as a database's restore time."""
        with contextlib.suppress(EngineError):
            return bool(path) and path[0] in self._task.root.schema_of(change.address).computed_only
        return False

    def _in_full(self, change: ResourceChange, side: str) -> Any:
        """Returns a change's old or new values, masked."""
        value, marks = getattr(change, side), (change.before_sensitive, change.after_sensitive)
        pinner = Pinner(self._task.job.secrets, self._hashes, None, "", set(value or ()))
        return pinner.whole(value, change.unknown if side == "after" else None, marks)


def _difference(what: str, path: values.ValuePath, reviewed: Any, now: Any) -> str:
    path = pinning.visible(now, path)
    was, became = (_text(values.at(side, path)) for side in (reviewed, now))
    subject = f"the {what} of {values.path_text(path)}" if path else f"its {what}"
    return (
        f"{subject} is not the one reviewed" if was == became else f"{subject} was {was} at review, and is now {became}"
    )


def _text(pinned_value: Any) -> str:
    value = pinning.shown(pinned_value)
    text = value if pinning.is_marker(value) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}…"
