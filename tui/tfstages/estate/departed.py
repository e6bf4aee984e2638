"""Roots that have left the stages file: names them, and makes stages of them again for a destroy."""

import os
from collections.abc import Collection
from pathlib import Path

from msgspec import structs

from tfstages.estate.records import Estate, Former
from tfstages.model import needs as graphs
from tfstages.model.environments import qualified
from tfstages.model.errors import BadInput, Refused
from tfstages.model.estate import DepartedRoot
from tfstages.model.selection import is_in_file
from tfstages.model.stages import Root, Stage, StagesFile
from tfstages.model.text import listing
from tfstages.terraform.backend import Backend


def _home(estate: Estate, former: Former) -> str:
    return os.path.normpath(Path(estate.stages.path).parent / former.status.definition.dir)


def _holding_resources(estate: Estate) -> list[Former]:
    def has_state(former: Former) -> bool:
        was = former.status.definition
        file = Backend(was.backend, was.backend_settings).state_file(_home(estate, former), was.workspace)
        return file is None or os.path.exists(os.path.normpath(file))  # A local one can move, or go, with its folder.

    return [former for former in estate.former() if former.status.resources and has_state(former)]


def _names(estate: Estate, former: Former) -> list[str]:
    """Returns what a root can be called, best first. The stages file may have reused some of its names."""
    status = former.status
    own = [qualified(status.environment, name) for name in reversed(status.definition.stages)]
    return [name for name in (*own, status.label, f"{own[0]}@departed") if name and not is_in_file(estate.stages, name)]


def listed(estate: Estate, stages: StagesFile) -> list[DepartedRoot]:
    """Returns the departed roots whose states held resources, less those of the environments that are left out."""
    found = (
        one
        for one in _holding_resources(estate)
        if not stages.left_out or one.status.environment in stages.environments
    )
    return [DepartedRoot(one.status.label, _names(estate, one)[0], one.status.resources) for one in found]


def named(estate: Estate, stages: StagesFile, names: Collection[str]) -> StagesFile | None:
    """Returns a file with a stage for each departed root that is named, or None if none is.

    Raises Refused if one of them could be a root that the file still has, under another name.
    """
    chosen: dict[str, Former] = {}
    for former in _holding_resources(estate):
        spellings = {qualified(environment, name) for environment in ("", *stages.environments) for name in names}
        is_selected = not stages.left_out or former.status.environment in (*stages.environments, "")
        if is_selected and spellings.intersection(own := _names(estate, former)):
            chosen[own[0]] = former
    if not chosen:
        return None
    if others := [name for name in names if is_in_file(stages, name)]:
        raise BadInput(
            f"{listing(chosen)} has left the stages file, and {listing(others)} has not. Destroy them apart."
        )
    is_sure = all(former.status.definition.is_spelled_out for former in chosen.values())
    if unknown := [
        label for label, place in estate.places.items() if not (estate.key(label) or (is_sure and place.backend))
    ]:
        raise Refused(
            f"{listing(label or 'The root' for label in unknown)} has yet to be applied, and may have the same state "
            f"as {listing(chosen)}. Apply it first. Nothing was destroyed."
        )
    return _with(structs.replace(stages, roots={}, stages=(), left_out=None, waves=()), estate, chosen)


def beside(estate: Estate, stages: StagesFile, keys: Collection[str]) -> StagesFile:
    """Returns the file with a stage for each departed root that has one of these keys."""
    return _with(stages, estate, {_names(estate, one)[0]: one for one in estate.former() if one.key in keys})


def _with(stages: StagesFile, estate: Estate, chosen: dict[str, Former]) -> StagesFile:
    by_label = {former.status.label: name for name, former in chosen.items()}
    needs = {
        name: [by_label[label] for label in one.status.definition.needs if label in by_label]
        for name, one in chosen.items()
    }
    try:
        order = graphs.in_order(needs)
    except graphs.Cycle:  # Each needed one of the other's stages.
        order, needs = list(needs), {name: list(needs)[:position] for position, name in enumerate(needs)}
    roots, added = dict(stages.roots), []
    for name in order:
        status, home = chosen[name].status, _home(estate, chosen[name])
        was = status.definition
        roots[status.label] = Root(
            status.label,
            home,
            was.workspace,
            env=was.env,
            environment=status.environment,
            home=home,
            deployment=chosen[name].key,
        )
        added.append(Stage(name, (), status.label, auto=name, needs=tuple(needs[name]), environment=status.environment))
    return structs.replace(stages, roots=roots, stages=(*stages.stages, *added))
