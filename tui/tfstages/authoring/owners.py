"""Finds the root whose state a `terraform_remote_state` data source reads."""

import os
import re
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from tfstages.analysis.values import UNNAMED
from tfstages.authoring.states import LOCATING, SELECTED, State
from tfstages.model.text import listing

_UNKNOWN = re.compile(r"\$\{[^}]*\}")
_QUERY = re.compile(r"\?(?!\}).*")  # It can hold a token.
_SAYS_NOTHING = re.compile(rf"{_UNKNOWN.pattern}|terraform|tfstate|https?|\W")


class Owner(NamedTuple):
    """A root that may have the state."""

    root: str
    assumed: tuple[str, ...]  # what must hold as well, and the files do not tell
    workspace: str = ""  # the one that is read, if it is named and the root's is not


def owners(read: State, states: Mapping[str, list[State]]) -> list[Owner]:
    """Returns the roots that certainly have a state or, if there are none, those that may have it."""
    found = []
    for root, places in states.items():
        fitting = [owner for own in places if own.type == read.type and (owner := _owner(root, read, own))]
        found += sorted(fitting, key=lambda owner: len(owner.assumed))[:1]
    return [owner for owner in found if not owner.assumed] or found


def why_none(read: State, states: Mapping[str, list[State]], folder: str) -> str:
    """Returns why no root was found to have a state, in words that follow the data source's address."""
    if read.type not in LOCATING:
        kind = "that the files do not name" if "${" in read.type else f"of the type {read.type}, which is not known"
        return f"reads a backend {kind}"
    name = next(iter(LOCATING[read.type]))
    text = read.settings.get(name, UNNAMED)
    if _is_blank(text):
        return f"reads a state whose {name} the files do not tell"
    shown = os.path.relpath(text, folder) if read.type == "local" and os.path.isabs(text) else _QUERY.sub("", text)
    own = ((root, one) for root, places in states.items() for one in places if one.type == read.type)
    unknown = listing((root for root, one in own if _is_blank(one.settings.get(name, UNNAMED))), 3)
    unless = f", unless it is one whose {name} is given at init: {unknown}" if unknown else ""
    bucket = f" in {read.settings['bucket']}" if "bucket" in read.settings else ""
    return f"reads the {read.type} state {shown}{bucket}, which no root here has{unless}"


def _owner(root: str, read: State, own: State) -> Owner | None:
    if read.type not in LOCATING:
        return None
    first, *others = LOCATING[read.type]
    wanted, name = read.settings.get(first, UNNAMED), own.settings.get(first, UNNAMED)
    workspace = read.workspace
    if own.in_workspace:
        before, after = own.in_workspace
        if wanted.startswith(before) and wanted.endswith(after) and len(wanted) > len(before + after):
            workspace, wanted = wanted[len(before) : len(wanted) - len(after)], name
    if not _may_be_same(wanted, name) or _is_blank(wanted) or _is_blank(name):
        return None
    pairs = {first: (wanted, name)}
    # What both leave out, both take from the environment.
    given = (other for other in others if other in read.settings or other in own.settings)
    pairs |= {other: (read.settings.get(other, UNNAMED), own.settings.get(other, UNNAMED)) for other in given}
    is_selected = own.workspace == SELECTED
    if workspace and own.workspace and not is_selected:
        pairs["workspace"] = workspace, own.workspace
    if not all(_may_be_same(*pair) for pair in pairs.values()):
        return None
    unsure = [key for key, (one, other) in pairs.items() if one != other or "${" in one.replace(SELECTED, "")]
    assumed = [f"its {' and '.join(unsure)} {'match' if unsure[1:] else 'matches'}"] if unsure else []
    assumed += [f"init is given {own.taken_from}"] if own.taken_from else []
    named = workspace if is_selected and workspace not in ("default", SELECTED) else ""
    return Owner(root, (*assumed, *([f"its workspace is {named}"] if named else [])), named)


@cache
def _is_blank(text: str) -> bool:
    """Whether so little of a setting is known that it would fit any state."""
    return "${" in text and not _SAYS_NOTHING.sub("", text)


def _may_be_same(one: str, other: str) -> bool:
    if "${" not in one and "${" not in other:
        return one == other
    return _fits(one, other) or _fits(other, one)


def _fits(text: str, pattern: str) -> bool:
    """Whether the unknown parts of a pattern can be filled in to give a text."""
    first, *rest = _UNKNOWN.split(pattern)
    if not (rest and text.startswith(first)):
        return False
    text = text[len(first) :]
    for part in rest[:-1]:
        if part not in text:
            return False
        text = text[text.index(part) + len(part) :]
    return text.endswith(rest[-1])
