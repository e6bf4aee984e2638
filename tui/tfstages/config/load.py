"""Reads a stages file and checks what no single key can: names, order, and the files it points at."""

import os
from pathlib import Path
from typing import Any

import msgspec
from yaml import Node

from tfstages.config import nodes
from tfstages.config.keys import FILE_KEYS, ROOT_KEYS, Section, read_section
from tfstages.config.nodes import Mistake
from tfstages.model.errors import BadInput
from tfstages.model.stages import Root, Stage, StagesFile
from tfstages.model.text import clean

_FILE_SETTINGS = FILE_KEYS.keys() - ROOT_KEYS.keys() - {"version", "binary", "stages"}
_STAGE_SETTINGS = ("name", "targets", "before", "after", "wait", "retry")
_CONFIGURATION = (".tf", ".tf.json", ".tofu", ".tofu.json")


def load(shown_as: str) -> StagesFile:
    path = Path(os.path.abspath(shown_as))
    try:
        return _build(path, shown_as, nodes.read(path))
    except Mistake as mistake:
        raise BadInput(f"{shown_as}:{mistake.line}: {mistake}") from None
    except FileNotFoundError:
        raise BadInput(f"{shown_as}: no such stages file. Name one with -f.") from None
    except OSError as error:
        raise BadInput(f"{shown_as}: {error.strerror}: {error.filename}") from None


def variables_in(content: bytes, stage_name: str) -> tuple[tuple[str, ...], dict[str, Any]] | None:
    """The var files and values that an earlier version of a stages file gave a stage, if it can still be read."""
    try:
        top = read_section(nodes.compose(content), "the file", FILE_KEYS)
    except Mistake:
        return None
    own = next((section for section in top.values["stages"] if section.values["name"] == stage_name), top)
    settings = _settings(top, own).values
    return settings.get("var_files", ()), settings.get("vars", {})


def _build(path: Path, shown_as: str, document: Node) -> StagesFile:
    top = read_section(document, "the file", FILE_KEYS)
    folder = path.parent.resolve()
    roots: dict[str, Root] = {}
    stages: list[Stage] = []
    for section in top.values["stages"]:
        root = _join(roots, _root(folder, _settings(top, section)), section, top, folder)
        stage = Stage(
            root=root.label,
            line=nodes.line_of(section.node),
            description=" ".join(clean(section.values.get("description", "")).split()),
            rollback_on_failure=section.values.get("on_failure") == "rollback",
            **{key: section.values[key] for key in _STAGE_SETTINGS if key in section.values},
        )
        _check_order(stage, stages, section)
        stages.append(stage)
    binary = top.values.get("binary")
    return StagesFile(
        path=str(folder / path.name),
        shown_as=shown_as,
        roots=roots,
        stages=tuple(stages),
        binary=_resolve(folder, binary) if binary and "/" in binary else binary,
        **{key: top.values[key] for key in _FILE_SETTINGS if key in top.values},
    )


def _check_order(stage: Stage, earlier: list[Stage], section: Section) -> None:
    for other in earlier:
        if other.name == stage.name:
            raise Mistake(section.nodes["name"], f"the stage name {stage.name} is already used on line {other.line}.")
        if other.is_rest and other.root == stage.root:
            raise Mistake(other.line, f"stage {other.name} takes the rest, so it must be the last stage of its root.")


def _settings(top: Section, stage: Section) -> Section:
    """A stage's root settings. With its own `dir` it inherits only `env`: another root has other variables."""
    own = {key: stage.values[key] for key in ROOT_KEYS if key in stage.values}
    if own and "dir" not in own:
        key = next(iter(own))
        raise Mistake(stage.nodes[key], f"a stage can set {key} only together with its own dir.")
    if not own or own == {"dir": top.values.get("dir", ".")}:
        return top
    return Section(stage.node, own | {"env": top.values.get("env", {}) | own.get("env", {})}, stage.nodes)


def _resolve(base: Path, name: str) -> str:
    return os.path.normpath(base / os.path.expanduser(name))


def _root(folder: Path, settings: Section) -> Root:
    values = settings.values
    where = settings.nodes.get("dir", settings.node)
    written = values.get("dir", ".")
    directory = Path(os.path.realpath(_resolve(folder, written)))
    if not os.path.isdir(directory):
        raise Mistake(where, f"the folder {written} does not exist (dir is relative to this file).")
    if not any(name.endswith(_CONFIGURATION) for name in os.listdir(directory)):
        raise Mistake(where, f"the folder {written} has no .tf files. Point dir at the root module.")

    def existing(key: str, name: str) -> str:
        if not os.path.isfile(resolved := _resolve(directory, name)):
            entry = next((node for node in nodes.items(settings.nodes[key]) if node.value == name), settings.nodes[key])
            raise Mistake(entry, f"the file {name} does not exist ({key} is relative to the root module).")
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
    )


def _join(roots: dict[str, Root], root: Root, stage: Section, top: Section, folder: Path) -> Root:
    """Stages over one state share one Root, so they cannot disagree about its variables."""
    settings = _settings(top, stage)
    names_only_dir = settings is not top and not (ROOT_KEYS.keys() - {"dir"}) & stage.values.keys()
    for known in roots.values():
        if known.dir == root.dir and (names_only_dir or msgspec.structs.replace(known, label="") == root):
            return known
        if (known.dir, known.workspace, known.backend_config) == (root.dir, root.workspace, root.backend_config):
            raise Mistake(stage.node, "an earlier stage uses the same dir, workspace and backend with other settings.")
    label = ""
    if settings is not top:
        label = os.path.relpath(root.dir, folder) + (f"@{root.workspace}" if root.workspace else "")
        if label in roots:
            label += f"@{stage.values['name']}"
    roots[label] = msgspec.structs.replace(root, label=label)
    return roots[label]
