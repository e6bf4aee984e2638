"""Tells what holds data, by the table of types that ships with tfstages and by the stages file's `holds_data`."""

import tomllib
from functools import cache
from importlib import resources
from typing import Any

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.stages import StagesFile

_UNNAMED = "object"


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath("data_holding_types.toml").read_text())


@cache
def _nouns() -> dict[str, str]:
    return {name: noun for noun, names in _table()["types"].items() for name in names}


def noun_for(stages: StagesFile, address: str, previous: str | None, attributes: Any) -> str:
    """Returns what an object with these attributes is, such as `database`, or nothing if it holds no data."""
    resource_type = addresses.type_of(address)
    noun = _nouns().get(resource_type, "")
    if resource_type in _table()["manifests"]["types"]:
        noun = _noun_for_manifest(attributes)
    names = filter(None, (address, previous))
    is_listed = any(addresses.names(entry.text, name) for name in names for entry in stages.holds_data)
    return noun or (_UNNAMED if is_listed else "")


def _noun_for_manifest(attributes: Any) -> str:
    """Goes by the manifest's `kind`. One that cannot be told may hold data."""
    kind = values.at(attributes, ("manifest", "kind")) or values.child(attributes, "kind")
    if not isinstance(kind, str):
        return _UNNAMED
    noun: str = _table()["manifests"]["kinds"].get(kind, "")
    return noun
