"""Reads a job under the names that the stages file has today. It may have been started with others."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from msgspec import Struct, structs

from tfstages.model.environments import qualified
from tfstages.model.events import Connected, Event, Round, RunJoined, StageInfo


class Labels(NamedTuple):
    """What a stages file calls the root of each deployment, and the environment that it is in, by key."""

    roots: Mapping[str, str]
    environments: Mapping[str, str]

    def adopted_into(self, connections: list[Connected]) -> str:
        """Returns the one environment that a job's roots are in now, if they were in none."""
        found = {self.environments.get(one.deployment, "") for one in connections if one.deployment in self.roots}
        return found.pop() if len(found) == 1 and not any(one.environment for one in connections) else ""


def relabelling(connections: list[Connected], labels: Labels) -> Callable[[Event], Event] | None:
    """Returns what gives a job's events today's names, or None if they have them already."""
    own, today = {(one.deployment, one.root) for one in connections}, labels.roots
    known = (one for one in connections if one.deployment in today)
    renamed = {one.root: today[one.deployment] for one in known if (one.deployment, today[one.deployment]) not in own}
    # A root that the reader does not have must not pass for one that it has.
    others = (one for one in connections if one.deployment not in today and one.root in renamed.values())
    renamed |= {one.root: one.dir for one in others}
    return partial(_relabelled, renamed, labels.adopted_into(connections)) if renamed else None


def _relabelled(renamed: Mapping[str, str], environment: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_relabelled(renamed, environment, item) for item in value]
    if not isinstance(value, Struct):
        return value
    fields = {name: _relabelled(renamed, environment, item) for name, item in structs.asdict(value).items()}
    if fields.get("root") in renamed:
        fields["root"] = renamed[fields["root"]]
    return structs.replace(value, **(fields | _in_environment(environment, value) if environment else fields))


def _in_environment(environment: str, value: Struct) -> dict[str, Any]:
    """Returns the fields of an event, or of a part of one, that name stages, as they are in an environment."""
    rename = partial(qualified, environment)
    found: dict[str, Any] = {key: rename(name) for key in ("stage", "owner") if (name := getattr(value, key, None))}
    match value:
        case StageInfo():
            found |= {"name": rename(value.name), "needs": value.needs and list(map(rename, value.needs))}
            found |= {"environment": environment, "inputs": {key: rename(one) for key, one in value.inputs.items()}}
        case Round():
            found["name"] = rename(value.name)
        case RunJoined():
            found |= {"asked": list(map(rename, value.asked)), "unchecked": list(map(rename, value.unchecked))}
        case Connected():
            found["environment"] = environment
    return found
