"""Gives the variables of state encryption to an `apply` that takes no variable file, as on OpenTofu 1.8 to 1.10."""

import contextlib
import re
from pathlib import Path

from tfstages.hcl import declarations, literals, module, syntax
from tfstages.hcl.syntax import Attribute
from tfstages.terraform.engine import EngineSettings

_REFERENCE = re.compile(r"\b(var|local)\.([\w-]+)")


def as_environment(settings: EngineSettings) -> dict[str, str]:
    """Returns `TF_VAR_` entries with the values that the variable files give to the variables of the encryption.

    No other variable is passed, since provisioners inherit the environment. Raises Unreadable.
    """
    folder, engine = Path(settings.directory), settings.binary.name
    if not (wanted := _read_by_encryption(folder, engine, settings.environment.get("TF_ENCRYPTION", ""))):
        return {}
    given: dict[str, Attribute] = {}
    for file in settings.var_files:
        given |= module.read_values(Path(file), file).attributes
    declared = declarations.variables(folder, engine).required()
    names = wanted & given.keys() & declared.keys()
    texts = {name: _text(given[name]) if declared[name].takes_text else given[name].span.text for name in names}
    return {f"TF_VAR_{name}": text for name, text in texts.items() if "\0" not in text}


def _read_by_encryption(folder: Path, engine: str, from_environment: str) -> set[str]:
    """Returns the variables that the `encryption` blocks and TF_ENCRYPTION read, directly or through locals."""
    blocks = list(module.blocks(folder, "terraform", "locals", as_read_by=engine))
    local_values = {name: one for block in blocks if block.type == "locals" for name, one in block.attributes.items()}
    settings = [one for block in blocks for inner in block.nested("encryption") for one in inner.all_attributes()]
    pending = [*_REFERENCE.findall(from_environment), *(found for one in settings for found in _references(one))]
    reached: set[tuple[str, str]] = set()
    while pending:
        kind, name = reference = pending.pop()
        if reference not in reached and kind == "local" and name in local_values:
            pending += _references(local_values[name])
        reached.add(reference)
    return {name for kind, name in reached if kind == "var"}


def _references(attribute: Attribute) -> list[tuple[str, str]]:
    return [(chain[0], chain[1]) for chain in syntax.traversals(attribute.expression) if len(chain) > 1]


def _text(attribute: Attribute) -> str:
    """Returns a value as the engine reads it for a variable of a primitive type: a string without its quotes."""
    with contextlib.suppress(ValueError):
        if isinstance(value := literals.plain_value(attribute.expression), str):
            return value
    return attribute.span.text
