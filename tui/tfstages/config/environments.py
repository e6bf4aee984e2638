"""Expands a file's `environments` into more stages and roots."""

import re
from typing import Any

from msgspec import structs

from tfstages.config.keys import ROOT_KEYS
from tfstages.config.kinds import Section
from tfstages.config.nodes import Mistake
from tfstages.model.environments import PLACEHOLDER, qualified
from tfstages.model.stages import Stage

_PLACEHOLDER = re.compile(rf"(\$?){re.escape(PLACEHOLDER)}")  # `$${environment}` is left as text, as in HCL
_MISSPELT = re.compile(r"(?<!\$)\$\{\s*(?:var\.)?env(?:ironments?)?\s*\}|\$environment\b", re.IGNORECASE)
_CHOOSING_THE_STATE = ("dir", "workspace", "backend_config")


def filled_in(section: Section, environment: str) -> Section:
    """Return the file's or a stage's settings as they are in one environment. Raises `Mistake`."""
    values = dict(section.values)
    for key in ROOT_KEYS.keys() & values.keys():
        values[key] = _filled_in(values[key], environment) if environment else values[key]
        # Left as it is, it would become part of the name of a new, empty state.
        if key in _CHOOSING_THE_STATE and (
            found := _MISSPELT.search(str(_PLACEHOLDER.sub("", str(values[key])) if environment else values[key]))
        ):
            advice = f"Write {PLACEHOLDER}." if environment else "This file has no `environments`."
            raise Mistake(section.nodes[key], f"{found[0]} in {key} is not filled in. {advice}")
    return section._replace(values=values)


def _filled_in(value: Any, environment: str) -> Any:
    if isinstance(value, str):
        return _PLACEHOLDER.sub(lambda found: PLACEHOLDER if found[1] else environment, value)
    if isinstance(value, dict):
        return {name: _filled_in(item, environment) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(_filled_in(item, environment) for item in value)
    return value


def in_environment(stages: tuple[Stage, ...], environment: str) -> tuple[Stage, ...]:
    """Return stages that are in order under their names in an environment, each with its needs spelled out."""
    if not environment:
        return stages
    found = []
    for before, stage in zip((None, *stages), stages, strict=False):
        needs = stage.needs if stage.needs is not None else (before.name,) if before else ()
        found.append(
            structs.replace(
                stage,
                name=qualified(environment, stage.name),
                auto=stage.auto and qualified(environment, stage.auto),
                needs=tuple(qualified(environment, name) for name in needs),
                inputs=tuple(structs.replace(one, stage=qualified(environment, one.stage)) for one in stage.inputs),
                environment=environment,
            )
        )
    return tuple(found)
