"""Finds the root modules under a folder, and reads what a graph of them needs to know."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from tfstages.analysis.hazards import Hazards
from tfstages.analysis.survey import survey
from tfstages.authoring import states
from tfstages.authoring.suggest import reasons_for
from tfstages.hcl.module import is_configuration
from tfstages.model.errors import BadInput
from tfstages.model.stages import Root
from tfstages.model.suggestion import Reason, one_line

_CACHES = {"node_modules", "__pycache__", "site-packages", "terraform.tfstate.d"}
_SAMPLES = {"example", "examples", "tests", "testdata", "fixtures"}  # Not `test`, which is often an environment.
_LIBRARIES = {"module", "modules", "_modules", "vendor"}


@dataclass
class Folder:
    """What a folder's files say, if it is taken as a root."""

    unreadable: str = ""
    has_state: bool = False  # a backend block or a state file
    calls: set[str] = field(default_factory=set)  # the real paths of its modules
    own: list[states.State] = field(default_factory=list)
    reads: list[states.Reference] = field(default_factory=list)
    waits: tuple[Reason, ...] = ()  # why one apply may not be enough
    outputs: set[str] = field(default_factory=set)
    unset: dict[str, Reason] = field(default_factory=dict)  # required variables that have no value


def has_configuration(folder: Path) -> bool:
    """Whether a folder has configuration files of its own. Raises BadInput if it cannot be listed."""
    try:
        return any(is_configuration(name) and not (folder / name).is_dir() for name in os.listdir(folder))
    except OSError as error:
        raise BadInput(f"{folder}: {error.strerror}.") from None


def roots_under(top: Path) -> tuple[dict[str, Folder], list[str]]:
    """Returns the roots by their paths from `top`, and the folders that were left out though no root calls them."""
    read: dict[str, Folder] = {}
    left_out: list[str] = []
    called: set[str] = set()  # by a root
    shown: set[str] = set()  # by an example, a test or a spare module, which may also call a real root
    paths = {path: set(path.lower().split(os.sep)) for path in _candidates(top, left_out)}
    # Likely modules come last, so that most are known to be called before their turn, and need no reading.
    for path in sorted(paths, key=lambda path: (bool(paths[path] & _LIBRARIES), not paths[path] & _SAMPLES)):
        if (real := os.path.realpath(top / path)) in called:
            continue
        folder = _read(top / path)
        if paths[path] & _SAMPLES or (not folder.has_state and (paths[path] & _LIBRARIES or real in shown)):
            left_out.append(path)
            shown |= folder.calls
        else:
            read[path] = folder
            called |= folder.calls
    uncalled = [path for path in sorted({*read, *left_out}) if os.path.realpath(top / path) not in called]
    return {path: read[path] for path in uncalled if path in read}, [path for path in uncalled if path not in read]


def _candidates(top: Path, unlisted: list[str]) -> list[str]:
    found = []
    for folder, inner, files in os.walk(
        top, onerror=lambda error: unlisted.append(os.path.relpath(error.filename, top))
    ):
        inner[:] = sorted(name for name in inner if not name.startswith(".") and name not in _CACHES)
        if any(map(is_configuration, files)):
            found.append(os.path.relpath(folder, top))
    return found


def _read(path: Path) -> Folder:
    root = Root("", os.path.realpath(path))
    try:
        with survey(path) as world:
            source, hazards = world.graph.root.source, Hazards(world)
            doubts = (Reason(kind, one_line(text), one_line(at.file), at.line) for kind, at, text in hazards.doubts)
            return Folder(
                has_state=bool(states.backend_of(world)) or (path / "terraform.tfstate").is_file(),
                calls={os.path.realpath(one.source.folder) for one in world.graph.root.walk() if one.parent},
                own=states.own_states(world, root),
                reads=states.references(world, root),
                waits=(*reasons_for(hazards.found), *doubts),
                outputs=set(source.named("output")),
                unset={
                    name: Reason("variable", f"var.{name} has no value", one_line(block.place.file), block.place.line)
                    for name, block in source.named("var").items()
                    if "default" not in block.attributes and name not in world.variables
                },
            )
    except BadInput as error:
        return Folder(unreadable=str(error))
