"""Answers from the configuration files, for the few things that the engine's plan JSON leaves out.

The HCL parser is slow to import and to run, so each function first checks that the files mention its subject.
"""

import contextlib
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tfstages.model.values import ValuePath
from tfstages.terraform.syntax import configuration_files, text_of

if TYPE_CHECKING:
    from tfstages.analysis.syntax import Expression

OWN_KEY = "the key of the instance that is replaced"


class Trigger(NamedTuple):
    """One entry of a `replace_triggered_by` list."""

    resource: str  # type.name, in the same module
    key: str | int | None = None  # OWN_KEY for count.index and each.key
    attribute: ValuePath = ()


def _files_in(folders: Iterable[Path]) -> dict[Path, str]:
    return {path: text_of(path) for folder in folders if folder.is_dir() for path in configuration_files(folder)}


def read_by_locals(variables: set[str], root: Path) -> set[str]:
    """Returns those of a root module's variables that a local reads. A file that cannot be parsed counts as one."""
    found: set[str] = set()
    for path, text in _files_in([root] if variables else []).items():
        if "locals" in text and (named := variables & set(re.findall(r"\bvar\.([\w-]+)", text))):
            from tfstages.analysis import hcl, hcl_json, syntax

            with contextlib.suppress(syntax.Unreadable):
                blocks = (hcl_json if path.suffix == ".json" else hcl).parse_file(text, path.name).blocks
                local_values = (value for block in blocks if block.type == "locals" for value in block.all_attributes())
                chains = (chain for value in local_values for chain in syntax.traversals(value.expression))
                named &= {chain[1] for chain in chains if chain[0] == "var" and len(chain) > 1}
            found |= named
    return found


def replacement_triggers(root: Path, module_folders: Iterable[str]) -> dict[str, list[Trigger]] | None:
    """Returns each resource block's `replace_triggered_by`, or None if the files cannot be parsed."""
    if not any("replace_triggered_by" in text for text in _files_in({root / name for name in module_folders}).values()):
        return {}
    from tfstages.analysis import modules, syntax

    try:
        loaded = modules.load(root)
    except syntax.Unreadable:
        return None
    return {
        module.prefix + name: [trigger for entry in listed.arguments if (trigger := _trigger(entry))]
        for module in loaded.walk()
        for name, block in module.source.resources().items()
        for inner in block.blocks
        if inner.type == "lifecycle" and isinstance(listed := inner.expression("replace_triggered_by"), syntax.Call)
    }


def _trigger(entry: "Expression") -> Trigger | None:
    from tfstages.analysis import syntax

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
