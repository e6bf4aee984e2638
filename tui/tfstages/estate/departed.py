"""Roots that have left the stages file: names them, and makes stages of them again for a destroy."""

import os
from collections.abc import Collection, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import structs

from tfstages.estate.records import Estate, Former
from tfstages.model import needs as graphs
from tfstages.model.environments import leading, qualified
from tfstages.model.errors import BadInput, Refused
from tfstages.model.estate import DepartedRoot
from tfstages.model.selection import is_in_file, require_environment
from tfstages.model.stages import Root, Stage, StagesFile
from tfstages.model.text import count, listing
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


def _in_common(estate: Estate, former: Former) -> dict[str, set[str]]:
    """Returns the objects that each root in the file may have in common with a departed one, as after a state's move.

    Environments often use the same IDs, so another one counts only if this root's own may have been renamed.
    """
    own = former.status
    has_environment = own.environment in (estate.stages.environments or [""])
    others = (one for one in estate.live() if one.environment == own.environment or not has_environment)
    return {one.label: same for one in others if (same := set(own.objects).intersection(one.objects))}


def _concerns(estate: Estate, former: Former) -> Iterator[str]:
    """Yields what the destroy of a departed root may do to the roots that are in the file."""
    name = former.status.label or "the top-level root"
    for label, same in _in_common(estate, former).items():
        yield (
            f"{label or 'the top-level root'} has {count(len(same), 'object')} of the same type and ID as {name}, "
            "and loses any that is the same object"
        )
    for one in estate.live():
        if (then := one.applied_from) and one.resources:
            if former.place in then.remote_states:
                yield f"{one.label or 'the top-level root'} read the state of {name} when it was last applied"
            elif former.status.label in then.needs:
                yield f"{one.label or 'the top-level root'} needed {name} when it was last applied"


def listed(estate: Estate, stages: StagesFile) -> list[DepartedRoot]:
    """Returns the departed roots whose states held resources, less those of the environments that are left out."""
    found = []
    for one in _holding_resources(estate):
        status, common = one.status, _in_common(estate, one)
        is_selected = not stages.left_out or status.environment in stages.environments
        here = (same for label, same in common.items() if estate.stages.roots[label].environment == status.environment)
        has_moved = len(set[str]().union(*here)) == status.resources  # Its state is a copy that was left behind.
        if is_selected and not has_moved:
            found.append(DepartedRoot(status.label, _names(estate, one)[0], status.resources, list(common)))
    return found


def _is_meant(estate: Estate, stages: StagesFile, former: Former, typed: str) -> bool:
    """Whether a name or a pattern means a departed root. Raises BadInput if it leaves the environment unsaid."""
    environment, names = former.status.environment, _names(estate, former)
    if stages.left_out and environment not in (*stages.environments, ""):
        return False
    if "*" in typed and is_in_file(stages, typed):  # A pattern is first of all about the file's own stages.
        return False
    spelled = typed if leading(typed) == environment else qualified(environment, typed)
    if not any(name == spelled or ("*" in typed and fnmatchcase(name, spelled)) for name in names):
        return False
    if spelled != typed and not stages.left_out:
        if environment not in stages.environments:
            return False
        require_environment(stages)
    return True


def named(estate: Estate, stages: StagesFile, names: Collection[str]) -> StagesFile | None:
    """Returns a file with a stage for each departed root that is named, or None if none is.

    Raises Refused if one of them could be a root that the file still has, under another name.
    """
    chosen = {
        _names(estate, former)[0]: former
        for former in _holding_resources(estate)
        if any(_is_meant(estate, stages, former, name) for name in names)
    }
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
            concerns=tuple(_concerns(estate, chosen[name])),
        )
        added.append(Stage(name, (), status.label, auto=name, needs=tuple(needs[name]), environment=status.environment))
    return structs.replace(stages, roots=roots, stages=(*stages.stages, *added))
