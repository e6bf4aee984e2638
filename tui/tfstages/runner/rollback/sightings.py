"""Compares a resource's values at different times, to tell what was changed outside tfstages."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from tfstages.model import values
from tfstages.model.resources import Action, ResourceChange
from tfstages.runner.rollback.compare import equivalent


class Sighting(NamedTuple):
    """A resource's attributes at one time, and which of them are sensitive."""

    attributes: dict[str, Any]
    sensitive: Any = None


def differing(one: Any, other: Any, unknown: Any = None) -> set[str]:
    """Returns the attributes that both have and whose values really differ, apart from those that are `unknown`."""
    if not (isinstance(one, dict) and isinstance(other, dict)):
        return set()
    names = {name for name in one.keys() & other.keys() if not values.any_marked(values.child(unknown, name))}
    return {
        name
        for name in names
        for found in values.differences(one[name], other[name])
        if not _is_filled_in(found) and not equivalent(found.before, found.after, {})
    }


def _is_filled_in(found: values.Difference) -> bool:
    """Whether a provider may only have written "", 0, false or an empty collection for an attribute that is null."""
    is_item = bool(found.path) and isinstance(found.path[-1], int)
    return not (is_item or found.before or found.after) and (found.before is None or found.after is None)


def set_by(steps: Iterable[ResourceChange]) -> set[str]:
    """Returns the attributes to which these changes gave other values that were known beforehand."""
    differences = (found for step in steps if step.before and step.after for found in step.differences())
    return {str(found.path[0]) for found in differences if found.path and not found.unknown}


def changed_outside(
    then: Sighting | None, steps: Iterable[tuple[ResourceChange, bool]], now: Sighting | None
) -> set[str]:
    """Returns the attributes that changed between steps. Each step's change comes with whether it was made in full."""
    expected, unknown, found = then.attributes if then else None, None, set()
    for change, finished in steps:
        found |= differing(expected, change.before, unknown)
        expected, unknown = change.after if finished else None, change.unknown
    return found | differing(expected, now.attributes if now else None, unknown)


def as_one_change(
    address: str, action: Action, then: Sighting, steps: Sequence[ResourceChange], now: Sighting | None, names: set[str]
) -> ResourceChange:
    """Returns one change from `then`, which alters all that the steps altered, and the `names` besides."""
    seen = [Sighting(step.before, step.before_sensitive) for step in steps if step.before] + [now] * bool(now)
    views = [view for view in seen if view]
    # A provider's upgrade may have added attributes, or dropped some.
    known = views[0].attributes if views else then.attributes
    before = {name: then.attributes.get(name, value) for name, value in known.items()}
    after, unknown = {name: now.attributes.get(name) for name in names if now}, dict[str, Any]()
    for step in reversed(steps):
        if isinstance(step.after, dict):
            altered = {str(found.path[0]) for found in step.differences() if found.path and not found.unknown}
            altered = {name for name in altered if step.after.get(name) != before.get(name)}
            after |= {name: step.after.get(name) for name in altered}
            unknown |= {name: marks for name, marks in (step.unknown or {}).items() if name in altered}
            if step.action in ("create", "replace"):
                unknown |= {name: marks for name, marks in (step.unknown or {}).items() if values.any_marked(marks)}
    if action == "replace":
        unknown["id"] = True
    marks = {name: _marks(name, value, then, views) for name, value in before.items()}
    if action == "delete":
        return ResourceChange(address, action, before, None, None, marks)
    return ResourceChange(address, action, before, before | after, unknown, marks, now.sensitive if now else None)


def _marks(name: str, value: Any, then: Sighting, views: list[Sighting]) -> Any:
    """Returns what is sensitive in an old value. A stored state may not say, so what no engine has shown counts."""
    same = (view for view in views if not differing({name: value}, view.attributes))
    shown = next((view for view in same if name in view.attributes), None)
    if shown and values.any_marked(marks := values.child(shown.sensitive, name)):
        return marks
    if values.child(then.sensitive, name):
        return True
    if shown or not value:
        return False
    is_marked = any(values.any_marked(values.child(view.sensitive, name)) for view in views)
    return is_marked or not views or isinstance(value, dict | list)
