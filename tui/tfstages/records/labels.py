"""Reads a job that another stages file started, which may have had other labels for the same roots."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from msgspec import Struct, structs

from tfstages.model.events import Connected, Event


def relabelling(connections: list[Connected], labels: Mapping[str, str]) -> Callable[[Event], Event] | None:
    """Returns what gives a job's events these labels, by deployment key, or None if they have them already."""
    own = {(one.deployment, one.root) for one in connections}
    known = (one for one in connections if one.deployment in labels)
    renamed = {one.root: labels[one.deployment] for one in known if (one.deployment, labels[one.deployment]) not in own}
    # A root that the reader does not have must not pass for one that it has.
    others = (one for one in connections if one.deployment not in labels and one.root in renamed.values())
    renamed |= {one.root: one.dir for one in others}
    return partial(_relabelled, renamed) if renamed else None


def _relabelled(renamed: Mapping[str, str], value: Any) -> Any:
    if isinstance(value, list):
        return [_relabelled(renamed, item) for item in value]
    if not isinstance(value, Struct):
        return value
    fields = {name: _relabelled(renamed, item) for name, item in structs.asdict(value).items()}
    if fields.get("root") in renamed:
        fields["root"] = renamed[fields["root"]]
    return structs.replace(value, **fields)
