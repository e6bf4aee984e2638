"""Names the place of a root's state from its files alone, so that its records can be found without an `init`."""

import contextlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from tfstages.model.errors import BadInput
from tfstages.model.stages import Root, StagesFile
from tfstages.records.snapshots import short_digest
from tfstages.terraform import environment
from tfstages.terraform.backend import Backend, locating_variables
from tfstages.terraform.declared_backend import declared_backend


class Place(NamedTuple):
    """Where a root's state is. Without a backend, which the files do not always tell, it goes by the settings."""

    name: str
    backend: Backend | None
    variables: Mapping[str, str]  # the engine's environment


def place_of(stages: StagesFile, root: Root) -> Place:
    """Returns the place of a root's state, which has the same name in every clone."""
    prepared, directory = environment.prepare(os.environ | root.env), Path(root.folder)
    entries = [*prepared.option("init", "backend-config"), *(root.backend_config or ())]
    variables, backend = prepared.variables, None if root.unit else declared_backend(directory, entries)
    workspace = root.workspace or variables.get("TF_WORKSPACE") or _selected_by_hand(directory, variables, backend)
    if backend:
        return Place(name_of(stages, directory, backend, workspace, variables), backend, variables)
    here = os.path.dirname(stages.path)
    paths = [
        os.path.relpath(name, here) if os.path.isabs(name) else name
        for name in (root.folder, *root.var_files, *entries)
    ]
    return Place(short_digest(paths, workspace, root.environment, locating_variables(variables)), None, variables)


def _selected_by_hand(directory: Path, variables: Mapping[str, str], backend: Backend | None) -> str:
    if not (backend and backend.type == "cloud" and "name" in backend.settings.get("workspaces", ())):
        with contextlib.suppress(OSError):
            return (
                directory / (variables.get("TF_DATA_DIR") or ".terraform") / "environment"
            ).read_text().strip() or "default"
    return "default"


def name_of(stages: StagesFile, directory: Path, backend: Backend, workspace: str, variables: Mapping[str, str]) -> str:
    """Returns the name of the place of a workspace's state on a backend, as it is seen from a folder."""
    here = os.path.dirname(stages.path)
    identity, service = backend.state_identity(variables, workspace), backend.service(variables, directory)
    if file := backend.state_file(str(directory), workspace):
        path = os.path.realpath(file)
        return short_digest(path if os.path.isabs(identity[0]) else os.path.relpath(path, here), service)
    return short_digest(backend.type, identity or [os.path.relpath(directory, here)], workspace, service)


def refuse_shared_states(stages: StagesFile, places: Mapping[str, Place]) -> None:
    """Raises BadInput if the files give two environments one state. Those that are left out count too."""
    first: dict[str, Root] = {}
    for label, root in stages.whole.roots.items():
        if (other := first.setdefault(places[label].name, root)).environment != root.environment:
            raise one_state(stages, other, root)


def one_state(stages: StagesFile, first: Root, second: Root) -> BadInput:
    """Returns the error for roots of two environments that have one state."""
    return BadInput(
        f"{stages.shown_as}: {first.label} and {second.label} have the same state, so each would undo the other. "
        "Put ${environment} in `backend_config`, `workspace` or `dir`."
    )
