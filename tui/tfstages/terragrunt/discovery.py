"""Asks Terragrunt which units a folder has, and what each depends on."""

import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from tfstages.model.errors import BadInput
from tfstages.model.stages import Unit
from tfstages.terragrunt import program
from tfstages.terragrunt.program import STACK_FILE, UNIT_FILES

_COMMANDS = ("plan", "apply", "destroy")
# The first 1.0 releases do not know it, and 1.1 needs it no more.
_WITH_LOCAL_SOURCES = "--experiment=mark-many-as-read"
_UNKNOWN_TO_FIND = re.compile(
    r"(?:TG_QUEUE|TERRAGRUNT)_(?:(?:EXCLUDE|INCLUDE)_DIR|EXCLUDES_FILE|(?:QUEUE_)?INCLUDE_UNITS_READING|MODULES_THAT_INCLUDE)"
)


class _Entry(Struct):
    type: str
    path: str
    dependencies: list[str] = []
    reading: list[str] = []
    include: dict[str, str] = {}
    exclude: Any = None


class FoundUnit(NamedTuple):
    """A unit, by its absolute folder, and the folders of those that it depends on."""

    folder: str
    dependencies: list[str]
    unit: Unit


def has_units(folder: str) -> bool:
    """Whether a folder is a unit or a stack, or has one below it."""
    for _, folders, files in os.walk(folder):
        if not {*UNIT_FILES, STACK_FILE}.isdisjoint(files):
            return True
        folders[:] = [name for name in folders if not name.startswith(".") and name != "node_modules"]
    return False


def find_units(folder: str, environment: Mapping[str, str]) -> list[FoundUnit]:
    """Returns the units at and below a folder, having generated its stacks as `run --all` does. Raises BadInput."""
    if given := sorted(name for name, value in environment.items() if value and _UNKNOWN_TO_FIND.fullmatch(name)):
        raise BadInput(
            f"{given[0]} is set, and `terragrunt find` does not heed it, so other units would run than you expect. "
            "Use TG_FILTER, a .terragrunt-filters file or --stage."
        )
    details = ("--dependencies", "--reading", "--include", "--exclude")
    entries = _find(folder, environment, *details)
    if any(entry.type == "stack" for entry in entries):
        if (answer := program.ask(folder, environment, "stack", "generate")).returncode:
            raise program.failure(folder, environment, "stack generate", answer)
        entries = _find(folder, environment, *details)

    def absolute(path: str) -> str:
        return os.path.normpath(os.path.join(folder, path))

    # A root configuration may be called terragrunt.hcl too.
    included = {
        os.path.dirname(absolute(one))
        for entry in entries
        for one in entry.include.values()
        if one.endswith(UNIT_FILES)
    }
    units = {absolute(entry.path): entry for entry in entries if entry.type == "unit"}
    commands = _COMMANDS if any(entry.exclude for entry in units.values()) else ()
    queues = {
        command: {absolute(entry.path) for entry in _find(folder, environment, f"--queue-construct-as={command}")}
        for command in commands
    }
    found = []
    for path, entry in sorted(units.items()):
        own = (name for name in (f"{path}/{name}" for name in UNIT_FILES) if os.path.exists(name))
        files = tuple(dict.fromkeys((*own, *map(absolute, (*entry.include.values(), *entry.reading)))))
        unit = Unit(files, tuple(command for command, queue in queues.items() if path not in queue))
        if path not in included or entry.include:
            found.append(FoundUnit(path, sorted(map(absolute, entry.dependencies)), unit))
    return found


def _find(folder: str, environment: Mapping[str, str], *options: str) -> list[_Entry]:
    for extra in ((_WITH_LOCAL_SOURCES,), ()):
        if not (answer := program.ask(folder, environment, "find", "--json", *options, *extra)).returncode:
            try:
                entries = msgspec.json.decode(answer.stdout, type=list[_Entry] | None) or []
            except msgspec.DecodeError:
                break
            return [entry for entry in entries if ".tfstages" not in entry.path.split("/")]
    raise program.failure(folder, environment, "find", answer)
