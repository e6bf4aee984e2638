"""Loads a stages file, and runs the checks that span several keys: unique names, roots, and referenced files."""

import os
import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from yaml import Node

from tfstages.config import nodes
from tfstages.config.environments import filled_in, in_environment
from tfstages.config.implied import (
    CONFIGURATION,
    DEFAULT_FILE,
    check_selection,
    is_bare_root,
    refuse_beside_other_files,
)
from tfstages.config.keys import FILE_KEYS, ROOT_KEYS, read_file
from tfstages.config.kinds import Section
from tfstages.config.nodes import Mistake
from tfstages.config.order import ordered
from tfstages.config.units import stages_of_units
from tfstages.model.environments import PLACEHOLDER, qualified
from tfstages.model.errors import BadInput
from tfstages.model.stages import Root, Stage, StagesFile
from tfstages.model.text import clean, did_you_mean

_FILE_SETTINGS = (
    FILE_KEYS.keys() - ROOT_KEYS.keys() - {"version", "binary", "records", "environments", "stages", "terragrunt"}
)
_STAGE_SETTINGS = ("name", "before", "after", "wait", "watch", "retry", "needs", "inputs")
_MOST_STAGES = 10_000


def load(shown_as: str, environments: Sequence[str] = ()) -> StagesFile:
    """Read and validate the stages file at the path `shown_as`, and select these environments, or else all.

    Raises `BadInput` with the file, line and cause.
    """
    path = Path(os.path.abspath(shown_as))
    try:
        return _build(path, shown_as, nodes.read(path), environments)
    except Mistake as mistake:
        raise BadInput(f"{shown_as}:{mistake.line}: {mistake}") from None
    except FileNotFoundError:
        if shown_as == DEFAULT_FILE and not is_bare_root(shown_as):
            refuse_beside_other_files()
            raise BadInput(
                f"This folder has no .tf files and no {DEFAULT_FILE}. Run tfstages in the folder of a root module, "
                "or run `tfstages suggest` here if roots lie below it. `tfstages demo` shows an example."
            ) from None
        raise BadInput(f"{shown_as}: no such stages file. Name one with -f.") from None
    except OSError as error:
        other = "" if error.filename in (None, str(path)) else f" {error.filename}:"
        raise BadInput(f"{shown_as}:{other} {error.strerror}.") from None


def _build(path: Path, shown_as: str, document: Node, selected: Sequence[str]) -> StagesFile:
    top = read_file(document)
    folder, waves = path.parent.resolve(), top.values.get("environments", ())
    environments = [name for wave in waves for name in wave]
    check_selection(shown_as, selected, environments)
    units = _folder_of_units(top, folder)
    roots, stages = (
        stages_of_units(units, top.values.get("env", {})) if units else _written(top, folder, environments, selected)
    )
    binary, records = top.values.get("binary"), top.values.get("records")
    file = StagesFile(
        path=str(folder / path.name),
        shown_as=shown_as,
        roots={stage.root: roots[stage.root] for stage in stages},
        stages=stages,
        binary=_resolve(folder, binary) if binary and "/" in binary else binary,
        records=_resolve(folder, records) if records and "://" not in records else records,
        waves=waves,
        terragrunt=units,
        **{key: top.values[key] for key in _FILE_SETTINGS if key in top.values},
    )
    return file.only(selected) if selected else file


def _written(
    top: Section, folder: Path, environments: list[str], selected: Sequence[str]
) -> tuple[dict[str, Root], tuple[Stage, ...]]:
    """Return the roots and the stages that a file lists, in each of its environments."""
    if len(environments) * len(top.values["stages"]) > _MOST_STAGES:
        raise Mistake(top.nodes["environments"], f"in all, these pass the limit of {_MOST_STAGES:,} stages.")
    roots: dict[str, Root] = {}
    stages: list[Stage] = []
    for environment in environments or [""]:
        # Someone who works in one environment may not have the files of another.
        place = _Place(folder, environment, is_checked=not selected or environment in selected)
        stages += _stages_in(place, top, roots)
    _check_used(top, folder)
    return roots, tuple(stages)


def _folder_of_units(top: Section, folder: Path) -> str | None:
    if (written := top.values.get("terragrunt")) is None:
        return None
    for key in (key for key in (*ROOT_KEYS, "environments") if key in top.values and key != "env"):
        raise Mistake(
            top.nodes[key], f"{key} does not go with terragrunt, where each unit's configuration decides that."
        )
    if not os.path.isdir(found := os.path.realpath(_resolve(folder, written))):
        raise Mistake(top.nodes["terragrunt"], _missing("folder", written, found, "it is relative to this file"))
    return found


class _Place(NamedTuple):
    """The stages file's folder, and the environment that its stages are being read for."""

    folder: Path
    environment: str
    is_checked: bool  # its folders and files have to exist


def _stages_in(place: _Place, written: Section, roots: dict[str, Root]) -> tuple[Stage, ...]:
    """Return one environment's stages in order, and add their roots to `roots`."""
    top = filled_in(written, place.environment)
    stages: dict[str, Stage] = {}
    last_of: dict[str, Stage] = {}
    for own in written.values["stages"]:
        section = filled_in(own, place.environment)
        settings = root_settings(top, section, place.folder)
        root = _root(place, settings)
        label = place.environment if settings is top else _label(place, root, own)
        root = _join(roots, msgspec.structs.replace(root, label=label), section, is_top=settings is top)
        first = (targets := section.values["targets"])[0].text
        stage = Stage(
            targets=() if first in ("rest", "auto") else targets,
            auto=section.values["name"] if first == "auto" else None,
            root=root.label,
            line=nodes.line_of(section.node),
            description=" ".join(clean(section.values.get("description", "")).split()),
            rollback_on_failure=section.values.get("on_failure") == "rollback",
            **{key: section.values[key] for key in _STAGE_SETTINGS if key in section.values},
        )
        if other := stages.get(stage.name):
            raise Mistake(section.nodes["name"], f"the stage name {stage.name} is already used on line {other.line}.")
        if (other := last_of.get(stage.root)) and other.is_rest:
            word = "auto" if other.auto else "rest"
            cause = f"stage {other.name} has `targets: {word}`, so it must be the last stage of its root."
            raise Mistake(other.line, cause)
        stages[stage.name] = last_of[stage.root] = stage
    return in_environment(ordered(stages, roots), place.environment)


def _label(place: _Place, root: Root, written: Section) -> str:
    """Return what to call the root of a stage that has its own `dir`. The environment is in it once, and leads it."""
    parts = os.path.relpath(root.dir, place.folder).split("/")
    if PLACEHOLDER in written.values["dir"]:
        parts = [part for part in parts if part != place.environment]
    is_named = root.workspace and not (place.environment and PLACEHOLDER in written.values["workspace"])
    return qualified(place.environment, "/".join(parts)) + (f"@{root.workspace}" if is_named else "")


def _check_used(top: Section, folder: Path) -> None:
    """Reject a top-level root setting that no stage inherits.

    Otherwise `workspace: prod` could be silently ignored, and every stage would run in another workspace.
    """
    used = [root_settings(top, stage, folder).values for stage in top.values["stages"]]
    for key in ROOT_KEYS:
        if key in top.values and not any(key in settings for settings in used):
            cause = f"{key} applies to no stage: a stage with its own dir inherits only env. Move it into the stages."
            raise Mistake(top.nodes[key], cause)


def root_settings(top: Section, stage: Section, folder: Path) -> Section:
    """Return the root settings that apply to a stage.

    A stage with its own `dir` inherits only `env`, because a different root module has different variables.
    """
    own = {key: stage.values[key] for key in ROOT_KEYS if key in stage.values}
    if own and "dir" not in own:
        key = next(iter(own))
        raise Mistake(stage.nodes[key], f"a stage can set {key} only together with its own dir.")
    if not own or (len(own) == 1 and _folder(folder, own) == _folder(folder, top.values)):
        return top
    return Section(stage.node, own | {"env": top.values.get("env", {}) | own.get("env", {})}, stage.nodes)


def _resolve(base: Path, name: str) -> str:
    return os.path.normpath(base / os.path.expanduser(name))


def _folder(base: Path, values: dict[str, Any]) -> Path:
    return Path(os.path.realpath(_resolve(base, values.get("dir", "."))))


def _missing(what: str, written: str, resolved: str, relative_to: str) -> str:
    if os.path.exists(resolved):
        return f"{written} is not a {what}."
    parent, name = os.path.split(resolved)
    beside = os.listdir(parent) if os.path.isdir(parent) and os.access(parent, os.R_OK) else []
    hint = did_you_mean(name, beside, closeness=0.75)
    if unicodedata.normalize("NFC", name) in (unicodedata.normalize("NFC", other) for other in beside):
        hint = " A name that looks the same exists, with its accents in another Unicode form. Copy it from `ls`."
    return f"the {what} {written} does not exist ({relative_to}).{hint}"


def _root(place: _Place, settings: Section) -> Root:
    folder, values = place.folder, settings.values
    where = settings.nodes.get("dir", settings.node)
    written = values.get("dir", ".")
    directory = _folder(folder, values)
    if place.is_checked and not os.path.isdir(directory):
        raise Mistake(where, _missing("folder", written, str(directory), "dir is relative to this file"))
    if place.is_checked and not any(name.endswith(CONFIGURATION) for name in os.listdir(directory)):
        raise Mistake(where, f"the folder {written} has no .tf files. Point dir at the root module.")

    def existing(key: str, name: str) -> str:
        if not os.path.isfile(resolved := _resolve(directory, name)) and place.is_checked:
            entry = next((node for node in nodes.items(settings.nodes[key]) if node.value == name), settings.nodes[key])
            raise Mistake(entry, _missing("file", name, resolved, f"{key} is relative to the root module"))
        return resolved

    backend_config = None
    if "backend_config" in values:
        backend_config = tuple(
            entry if "=" in entry else existing("backend_config", entry) for entry in values["backend_config"]
        )
    return Root(
        label="",
        dir=str(directory),
        workspace=values.get("workspace"),
        var_files=tuple(existing("var_files", name) for name in values.get("var_files", ())),
        vars=values.get("vars", {}),
        env=values.get("env", {}),
        backend_config=backend_config,
        environment=place.environment,
    )


def _join(roots: dict[str, Root], root: Root, stage: Section, *, is_top: bool) -> Root:
    """Return the entry of `roots` that a stage uses, adding `root` if there is none yet.

    Stages that use the same state share one `Root`, so that they cannot disagree about its variables.
    """
    same_dir = [known for known in roots.values() if (known.dir, known.environment) == (root.dir, root.environment)]
    if same_dir and not is_top and ROOT_KEYS.keys() & stage.values.keys() == {"dir"}:
        if len(same_dir) > 1:
            cause = "earlier stages use this dir for several workspaces or backends. Repeat the settings of one."
            raise Mistake(stage.nodes["dir"], cause)
        return same_dir[0]
    for known in same_dir:
        if msgspec.structs.replace(known, label=root.label) == root:
            return known
        if (known.workspace, known.backend_config) == (root.workspace, root.backend_config):
            raise Mistake(stage.node, "an earlier stage uses the same dir, workspace and backend with other settings.")
    label = f"{root.label}@{stage.values['name']}" if root.label in roots else root.label
    roots[label] = msgspec.structs.replace(root, label=label)
    return roots[label]
