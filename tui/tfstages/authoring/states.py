"""Reads where a root keeps its state, and which states its `terraform_remote_state` data sources read.

A setting is text, in which `${…}` stands for a part that the files do not tell.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tfstages.analysis import variables
from tfstages.analysis.expressions import Evaluator
from tfstages.analysis.graph import Kind
from tfstages.analysis.scope import World
from tfstages.analysis.values import INVALID, UNNAMED, Value, get, text_of
from tfstages.hcl.syntax import Place, Unreadable
from tfstages.model.stages import Root

SELECTED = "${terraform.workspace}"
# The settings that locate a state, with their defaults. The first tells it from the others in the same store.
LOCATING: dict[str, dict[str, str | None]] = {
    "local": {"path": "terraform.tfstate"},
    "s3": {"key": None, "bucket": None},
    "gcs": {"prefix": "", "bucket": None},
    "azurerm": {"key": None, "container_name": None, "storage_account_name": None},
    "pg": {"schema_name": "terraform_remote_state", "table_name": "states", "conn_str": None},
    "http": {"address": None},
    "consul": {"path": None, "address": None},
    "kubernetes": {"secret_suffix": None, "namespace": None},
    "remote": {"workspaces": None, "organization": None, "hostname": "app.terraform.io"},
    "oss": {"key": "terraform.tfstate", "prefix": "env:", "bucket": None},
    "cos": {"key": "terraform.tfstate", "prefix": "", "bucket": None},
    "oci": {"key": None, "bucket": None, "namespace": None},
}
_BACKEND_FILES = ("*.tfbackend", "*.backend", "*backend*.hcl", "*backend*.conf", "backend*/*")
# Who connects, and how, says nothing of which state it is. It must not be printed either.
_LOGIN = re.compile(r"(?<=://)[^/]*@|[?&]?\b(?:user|password|sslmode)=(?:'[^']*'|[^\s&]*)\s*")


class State(NamedTuple):
    """Where a state is, as far as the files tell."""

    type: str
    settings: dict[str, str]  # those of LOCATING that are given or have a default
    workspace: str  # SELECTED, unless one is named
    in_workspace: tuple[str, str] | None = None  # what stands around a workspace's name in the first setting
    taken_from: str = ""  # a file that may or may not be what completes the backend block


class Reference(NamedTuple):
    """One instance of a `terraform_remote_state` data source."""

    address: str  # of the block
    place: Place
    state: State


def references(world: World, root: Root) -> list[Reference]:
    """Returns the states that a root reads, in its modules too."""
    found = []
    for node in world.graph.values():
        is_reference = node.kind is Kind.DATA and node.type == "terraform_remote_state"
        for instance in world.instances(node) if is_reference else ():
            given = instance.arguments
            workspace = _text(given, "workspace", root) or "default"
            state = _state(_text(given, "backend", root) or UNNAMED, given.get("config"), workspace, root)
            found.append(Reference(node.address, node.place, state))
    return found


def backend_of(world: World) -> tuple[str, dict[str, Value]] | None:
    """Returns the type and the settings of a root's `backend` or `cloud` block, if it has one."""
    evaluator = Evaluator(world.scopes(world.graph.root)[0], "")
    found: list[tuple[str, Value]] = []
    for block in world.graph.root.source.settings:
        found += [((*one.labels, one.type)[0], evaluator.arguments(one)) for one in block.nested("backend", "cloud")]
    return (found[-1][0], _body(found[-1][1])) if found else None  # Override files come last.


def own_states(world: World, root: Root) -> list[State]:
    """Returns where a root's state is or, if `init` completes its backend block, each place where it may be."""
    kind, written = backend_of(world) or ("local", {})
    workspace = root.workspace or SELECTED
    for entry in root.backend_config or ():
        name, is_pair, value = entry.partition("=")
        written |= {name.strip(): value} if is_pair and not os.path.isfile(entry) else _settings_in(Path(entry))
    state = _state(kind, written, workspace, root)
    if root.backend_config is not None or (kind == "local" and not backend_of(world)):
        return [state]
    completed = (_state(kind, written | more, workspace, root, file) for file, more in _completions(root, kind))
    return [one for one in completed if one.settings != state.settings] or [state]


def _completions(root: Root, kind: str) -> Iterator[tuple[str, dict[str, Value]]]:
    """Yields the settings that `init` recorded or, failing that, those of each file that looks meant for it."""
    record = os.path.join(".terraform", "terraform.tfstate")
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        backend = json.loads(Path(root.dir, record).read_bytes())["backend"]
        if backend["type"] == kind:
            yield record, {name: value for name, value in backend["config"].items() if value is not None}
            return
    for path in sorted({path for pattern in _BACKEND_FILES for path in Path(root.dir).glob(pattern)}):
        yield os.path.relpath(path, root.dir), _settings_in(path)


def _settings_in(path: Path) -> dict[str, Value]:
    try:
        return variables.read_values(path, path.name) if path.is_file() else {}
    except Unreadable:  # It leaves its settings unknown, which is reported wherever that matters.
        return {}


def _body(block: Value) -> dict[str, Value]:
    body = block[0] if isinstance(block, list) and block else block
    return dict(body) if isinstance(body, dict) else {}


def _text(settings: Value, name: str, root: Root) -> str | None:
    value = get(_body(settings) if isinstance(settings, list) else settings, name)
    if value is None or (value is INVALID and not (isinstance(settings, dict) and name in settings)):
        return None
    return text_of(value).replace(SELECTED, root.workspace or SELECTED)


def _state(kind: str, given: Value, workspace: str, root: Root, taken_from: str = "") -> State:
    kind = "remote" if kind == "cloud" else kind
    texts = {name: _text(given, name, root) or default for name, default in LOCATING.get(kind, {}).items()}
    settings = {name: text for name, text in texts.items() if text is not None}
    around = None
    if kind == "local":
        folder = _absolute(_text(given, "workspace_dir", root) or "terraform.tfstate.d", root)
        around = f"{folder}/", "/terraform.tfstate"
        has_only_folder = _text(given, "workspace_dir", root) and not _text(given, "path", root)
        is_default = workspace == "default" or (workspace == SELECTED and not has_only_folder)
        settings["path"] = _absolute(settings["path"], root) if is_default else workspace.join(around)
        # A named workspace is in the path now. The selected one is kept, as a reader may name it by its file.
        workspace, around = (SELECTED, around) if workspace == SELECTED else ("", None)
    elif kind == "remote":
        names = get(_body(given) or given, "workspaces")
        prefixed = (_text(names, "prefix", root) or "") + workspace
        settings["workspaces"], workspace = _text(names, "name", root) or prefixed, ""
    else:
        settings = {name: _LOGIN.sub("", text).strip("/ ") for name, text in settings.items()}
        if kind == "s3" and "key" in settings:
            around = f"{_text(given, 'workspace_key_prefix', root) or 'env:'}/", f"/{settings['key']}"
        elif kind == "azurerm" and "key" in settings:
            around = f"{settings['key']}env:", ""
    return State(kind, settings, workspace, around, taken_from)


def _absolute(path: str, root: Root) -> str:
    return path if path.startswith("${") or "\0" in path else os.path.realpath(os.path.join(root.dir, path))
