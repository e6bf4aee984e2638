"""Explains how a restored resource still differs from the goal, and tells which of that the operator must act on."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.resources import ResourceChange
from tfstages.model.respelling import real_differences
from tfstages.model.text import labelled, listing
from tfstages.model.values import Difference, ValuePath
from tfstages.runner.rollback.goal import Change
from tfstages.runner.rollback.scope import Scope, Undo, needs
from tfstages.runner.snapshots import left_out, snapshot_code

_BY_PROVIDER = "except for what the provider sets: {}"
_UNSTEADY = "{} differs in every plan"
_DRIFT = "{} had been changed outside tfstages, and now has the value of the old files"
_OTHER_VALUE = "the old files now give another value for {}"
_KEPT = (
    "the old configuration does not set {}, and the provider then keeps the new value. "
    "Set the old value in your files, and apply"
)
_NOT_TAKEN = "the provider does not take the old value of {}"
_SAME_AS_NEW = "the last good configuration does not give its old values for {}"


class Explained(NamedTuple):
    """A sentence for each cause of difference."""

    failures: list[str]
    remarks: list[str]


def explain(
    scope: Scope, undo: Undo, planned: ResourceChange, block: dict[str, Any], *, is_forecast: bool = False
) -> Explained:
    """Explains each difference between the goal and the values that a plan of the old files has found."""
    judge = _Judge(scope, undo, planned, block)
    sensitive = (planned.before_sensitive, undo.change.first and undo.change.first.before_sensitive)
    causes: dict[tuple[bool, str], list[str]] = {}
    for found in real_differences(undo.change.old, planned.before, planned.unknown if is_forecast else None):
        if cause := judge.cause_of(found):
            causes.setdefault(cause, []).append(_shown(found.path, sensitive))
    said = [(fails, text.replace("{}", listing(paths, 4), 1)) for (fails, text), paths in causes.items()]
    return Explained([text for fails, text in said if fails], [text for fails, text in said if not fails])


def _shown(path: ValuePath, marks: tuple[Any, ...]) -> str:
    """Returns a path as far as it may be shown: the keys inside a sensitive value can be secret too."""
    ends = (end for end in range(1, len(path)) if any(values.at(one, path[:end]) is True for one in marks))
    return values.path_text(path[: next(ends, len(path))])


class _Judge:
    """Finds the cause of each difference in one resource."""

    def __init__(self, scope: Scope, undo: Undo, planned: ResourceChange, block: dict[str, Any]) -> None:
        self._scope = scope
        self._undo = undo
        self._planned = planned
        self._expressions = block.get("expressions", {})
        self._at_start = scope.attributes_at_start.get(undo.change.address)

    def cause_of(self, found: Difference) -> tuple[bool, str] | None:
        """Returns whether a difference is a failure, and a sentence with a place for its path, if it is news."""
        scope, undo, path = self._scope, self._undo, found.path
        stays = self._at_start is not None and values.at(self._at_start, path) == found.after
        pending = [one for one in self._planned.differences() if values.overlaps(one.path, path)]
        if not pending and self._is_only_refreshed(found):
            return None
        source = new_identity_in(scope, undo, found)
        if not (_is_configured(self._expressions, path) or self._was_set(path)):
            return None if source or scope.has_new_identity(undo.change) else (False, _BY_PROVIDER)
        if any(one.unknown for one in pending):
            return False, _UNSTEADY
        if pending:
            return (True, _NOT_TAKEN) if pending[0].after == found.before else (False, _UNSTEADY)
        if source:
            cause = f"{{}} points at the new {source.name}, which is not rolled back"
            return None if source.is_back else (False, cause)
        if not _is_configured(self._expressions, path):
            is_computed = path[0] in scope.task.root.schema_of(undo.change.address).computed_only
            return (True, _KEPT) if stays and found.after and not is_computed else (False, _BY_PROVIDER)
        if not self._was_changed(path):  # as under ignore_changes
            return None if stays or scope.has_new_identity(undo.change) else (False, _BY_PROVIDER)
        if name := source_not_back(scope, undo):
            cause = f"{{}} may come from {name}, which is not rolled back"
            return (True, f"{cause}. Roll back that too") if stays and not undo.is_follower else (False, cause)
        if self._has_new_source():
            return None
        if lacking := left_out.behind_values(scope.task.root.config, scope.files.snapshot(undo.change.baseline)):
            return True, _SAME_AS_NEW + lacking
        if not (stays and scope.goal.is_unproven) and self._is_drift(found):
            return False, _DRIFT
        return (True, _SAME_AS_NEW) if stays else (False, _OTHER_VALUE)

    def _is_only_refreshed(self, found: Difference) -> bool:
        """Whether a value is as it was, once both sides have been refreshed or neither has."""
        change, stored = self._undo.change, self._scope.task.root.attributes.get(self._planned.address)
        if self._undo.applied and values.at(stored, found.path) == found.before:
            return True
        return bool(change.first and change.first.before and values.at(change.first.before, found.path) == found.after)

    def _was_changed(self, path: ValuePath) -> bool:
        """Whether the run may have written a value. Only its first change to the resource is at hand."""
        change = self._undo.change
        if change.first is None or change.effects != ("updated",):
            return change.first is not None or not self._undo.is_follower
        return any(values.overlaps(one.path, path[:1]) for one in change.first.differences())

    def _was_set(self, path: ValuePath) -> bool:
        """Whether the run gave a value that was known beforehand, and so came from its files."""
        first = self._undo.change.first
        known = (one.path for one in first.differences() if not one.unknown) if first and first.after else ()
        return any(values.overlaps(path, other) for other in known)

    def _has_new_source(self) -> bool:
        """Whether it depends on something that has been made again, of which it may hold a hash."""
        return bool(_upstream(self._scope, self._undo) or needs(self._scope, self._undo, _renewed(self._scope)))

    def _is_drift(self, found: Difference) -> bool:
        """Whether a value at the goal cannot have come from the old files, rather than that they have changed."""
        scope, undo = self._scope, self._undo
        if found.after is None and isinstance(found.path[-1], str) and len(found.path) > 1:
            return True  # such as a tag that was set by hand
        dependencies = scope.files.graph(undo.change.baseline).dependencies([undo.change.block])
        reads_data = any(addresses.parse(block).is_data for block in dependencies)
        snapshots, snapshot = scope.task.root.records.snapshots, scope.files.snapshot(undo.change.baseline)
        if reads_data or not snapshot_code.may_hold(snapshots, snapshot, snapshot_code.reads_files):
            return not reads_data
        came_back = real_differences(self._at_start, self._planned.before)
        return any(one.after == values.at(undo.change.old, one.path) for one in came_back)


def source_not_back(scope: Scope, undo: Undo) -> str:
    """Returns the changed resources and roots that a restore depends on, and that stay as the run left them."""
    not_undone = (change for change in scope.goal.changes.values() if not _is_back_or_due(scope, change))
    here = [change.address for change in needs(scope, undo, not_undone)]
    elsewhere = [other.label or "the root" for other in _upstream(scope, undo) if not _is_all_back(other)]
    return listing([*here, *elsewhere], 2)


def _upstream(scope: Scope, undo: Undo) -> list[Scope]:
    """Returns the roots whose changed outputs it takes, and those upstream of them."""
    label = scope.fed_by(undo.change.baseline, _changed_outputs)[0].get(undo.change.block)
    return [other for other in scope.upstream if label and (other.goal.changes or _changed_outputs(other))]


def _changed_outputs(scope: Scope) -> set[str]:
    old, now = scope.goal.state.outputs, scope.task.root.state.outputs | scope.ahead.values
    return {name for name in old if old[name] != now.get(name)}


def _is_all_back(scope: Scope) -> bool:
    has_outputs_back = scope.writes_outputs or bool(scope.goal.changes) or not _changed_outputs(scope)
    return has_outputs_back and all(_is_back_or_due(scope, change) for change in scope.goal.changes.values())


def _is_back_or_due(scope: Scope, change: Change) -> bool:
    return scope.is_back(change) or (change.address in scope.undos and change.address not in scope.verdicts)


def _renewed(scope: Scope) -> Iterator[Change]:
    changes = scope.goal.changes | {address: undo.change for address, undo in scope.undos.items()}
    return (change for change in changes.values() if scope.has_new_identity(change))


class Source(NamedTuple):
    """A resource that has a new identity."""

    name: str
    is_back: bool


def new_identity_in(scope: Scope, undo: Undo, found: Difference) -> Source | None:
    """Returns the dependency whose old ID a value held, and whose new ID it holds now. That only words a verdict."""
    candidates = [(scope, change) for change in needs(scope, undo, _renewed(scope))]
    candidates += [(other, change) for other in scope.upstream for change in _renewed(other)]
    for owner, change in candidates:
        now = owner.task.root.attributes.get(owner.place_of(change))
        for name, old in _identifiers(change).items():
            new = values.child(now, name)
            if new is not None and values.holds(found.before, old) and values.holds(found.after, str(new)):
                return Source(labelled("" if owner is scope else owner.label, change.address), owner.is_back(change))
    return None


def _identifiers(change: Change) -> dict[str, str]:
    """Returns the old values that the provider chose when it made the object."""
    old, unknown = change.old or {}, change.first.unknown if change.first else None
    computed = {name for name in old if name in ("id", "arn") or values.child(unknown, name) is True}
    chosen = {str(leaf) for name in old.keys() - computed for leaf in values.leaves(old[name])}
    found = {name: str(old[name]) for name in computed if isinstance(old[name], str | int) and old[name]}
    return {name: text for name, text in found.items() if name == "id" or text not in chosen}


def _is_configured(block: dict[str, Any], path: ValuePath) -> bool:
    """Whether the block sets this attribute. A nested block that it has can still hold some that the provider sets."""
    if not path or (inner := block.get(str(path[0]))) is None:
        return not path
    if isinstance(inner, list):
        return any(_is_configured(nested, path[2:]) for nested in inner)
    return inner.keys() <= {"constant_value", "references"} or _is_configured(inner, path[1:])
