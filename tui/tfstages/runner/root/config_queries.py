"""Answers from the configuration files, for the few things that the engine's plan JSON leaves out."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tfstages.analysis import modules
from tfstages.hcl import module, syntax
from tfstages.hcl.syntax import Expression
from tfstages.model.values import ValuePath

OWN_KEY = "the key of the instance that is replaced"


class Trigger(NamedTuple):
    """One entry of a `replace_triggered_by` list."""

    resource: str  # type.name, in the same module
    key: str | int | None = None  # OWN_KEY for count.index and each.key
    attribute: ValuePath = ()


def require_readable(root: Path, module_folders: Iterable[str], engine: str) -> None:
    """Raises Unreadable for the first of the engine's configuration files that cannot be read."""
    module.with_modules(root, module_folders, as_read_by=engine)


def read_by_locals(variables: set[str], root: Path, engine: str) -> set[str]:
    """Returns those of a root module's variables that a local reads. Raises Unreadable."""
    values = (value for block in module.blocks(root, "locals", as_read_by=engine) for value in block.all_attributes())
    chains = (chain for value in values for chain in syntax.traversals(value.expression))
    return variables & {chain[1] for chain in chains if chain[0] == "var" and len(chain) > 1}


def replacement_triggers(root: Path, module_folders: Iterable[str], engine: str) -> dict[str, list[Trigger]]:
    """Returns each resource block's `replace_triggered_by`. Raises Unreadable."""
    blocks = module.with_modules(root, module_folders, as_read_by=engine)
    lifecycles = (inner for block in blocks for inner in block.nested("lifecycle"))
    if not any("replace_triggered_by" in inner.attributes for inner in lifecycles):
        return {}
    return {
        called.prefix + name: [trigger for entry in listed.arguments if (trigger := _trigger(entry))]
        for called in modules.load(root, engine).walk()
        for name, block in called.source.resources().items()
        for inner in block.nested("lifecycle")
        if isinstance(listed := inner.expression("replace_triggered_by"), syntax.Call)
    }


def _trigger(entry: Expression) -> Trigger | None:
    steps: list[tuple[bool, str | int]] = []  # whether it is in brackets, and its name or key
    while isinstance(entry, syntax.Call) and entry.function in (syntax.ATTRIBUTE, syntax.INDEX):
        is_index, (entry, step) = entry.function == syntax.INDEX, entry.arguments
        literal = step.value if isinstance(step, syntax.Literal) else None
        steps.insert(0, (is_index, literal if isinstance(literal, str | int) else OWN_KEY))
    if not isinstance(entry, syntax.Name) or not steps:
        return None
    resource = f"{entry.name}.{steps.pop(0)[1]}"
    key = steps.pop(0)[1] if steps and steps[0][0] else None
    return Trigger(resource, key, tuple(step for _, step in steps))


class Requirements(NamedTuple):
    """All in a configuration that `init` goes by, but for its backend."""

    settings: set[str]  # what the `terraform` blocks hold, as it is written
    providers: set[str]  # the names of those that are used


def requirements(root: Path, module_folders: Iterable[str], engine: str) -> Requirements:
    """Returns those of a root module and these folders. Raises Unreadable."""
    found = Requirements(set(), set())
    for block in module.with_modules(root, module_folders, as_read_by=engine):
        if block.type == "terraform":
            found.settings.update(f"{name} = {value.span.text}" for name, value in block.attributes.items())
            found.settings.update(inner.span.text for inner in block.blocks if inner.type != "backend")
        elif block.type in ("provider", "resource", "data", "ephemeral", "action") and block.labels:
            found.providers.add(block.labels[0].partition("_")[0])
    return found
