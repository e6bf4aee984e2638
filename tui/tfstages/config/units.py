"""Makes an automatic stage of each Terragrunt unit in a folder."""

import os
from collections.abc import Mapping

from tfstages.model import needs as graphs
from tfstages.model.errors import BadInput
from tfstages.model.stages import Root, Stage
from tfstages.model.text import clean
from tfstages.terragrunt.discovery import find_units


def stages_of_units(folder: str, env: Mapping[str, str]) -> tuple[dict[str, Root], tuple[Stage, ...]]:
    """Return a root and a stage for each unit, named by its path, in the order of their dependencies.

    A dependency outside the folder is only read, as under `terragrunt run --all`. Raises `BadInput`.
    """
    found = {one.folder: one for one in find_units(folder, os.environ | dict(env))}
    if not found:
        raise BadInput(f"Terragrunt finds no unit in {folder}.")
    names = {
        path: clean(os.path.basename(folder) if path == folder else os.path.relpath(path, folder)) for path in found
    }
    if folder in names and list(names.values()).count(names[folder]) > 1:
        names[folder] = "."
    needs = {path: [other for other in one.dependencies if other in found] for path, one in found.items()}
    try:
        order = graphs.in_order(needs)
    except graphs.Cycle as cycle:
        raise BadInput(f"These units depend on each other: {', '.join(map(names.__getitem__, cycle.names))}.") from None
    roots = {names[path]: Root(names[path], path, env=dict(env), unit=found[path].unit) for path in order}
    stages = (
        Stage(names[path], (), names[path], auto=names[path], needs=tuple(map(names.__getitem__, needs[path])))
        for path in order
    )
    return roots, tuple(stages)
