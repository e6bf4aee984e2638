"""Keeps the engine's answers about a configuration for as long as that configuration is unchanged.

Each of these calls starts every provider, which takes seconds with a cloud's. The files are local, and can be deleted.
"""

import contextlib
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from tfstages.hcl import literals, parse
from tfstages.hcl.module import configuration_files, text_of
from tfstages.hcl.syntax import Unreadable
from tfstages.local.files import write_private
from tfstages.model.errors import Refused
from tfstages.model.graph import Graph
from tfstages.model.resources import State
from tfstages.records.blobs import keyring
from tfstages.records.snapshots import Snapshot, Snapshots, short_digest
from tfstages.runner.capture.config_files import module_folders
from tfstages.terraform import variables
from tfstages.terraform.engine import Engine
from tfstages.terraform.lock_file import LOCK_FILE
from tfstages.terraform.plan import Plan, SchemaFacts

BACKEND_OVERRIDE = "_backend_override.tf.json"  # how the name of the file that binds a checkout to its backend ends
_KEPT_OF_EACH_KIND = 6


class EngineCache:
    """The cached answers for one root, kept in its data directory."""

    def __init__(self, engine: Engine) -> None:
        self._folder = engine.settings.data_dir / "cache"

    def _read(self, kind: str, key: str) -> Any:
        with contextlib.suppress(OSError, ValueError):
            return json.loads((self._folder / f"{kind}-{key}").read_bytes())
        return None

    def _write(self, kind: str, key: str, value: Any) -> None:
        with contextlib.suppress(OSError):  # Only time is lost.
            newest_first = sorted(self._folder.glob(f"{kind}-*"), key=lambda file: -file.stat().st_mtime)
            for old in newest_first[_KEPT_OF_EACH_KIND:]:
                old.unlink()
            write_private(self._folder / f"{kind}-{key}", msgspec.json.encode(value), durable=False)

    def graph(self, engine: Engine) -> Graph:
        """Returns the graph of the configuration in an engine's folder, which may be a checkout."""
        configuration = _configuration(engine)
        if (stored := self._read("graph", short_digest(configuration))) is None:
            # Most edits change only a value. Finding that out is slower than the exact match.
            shape = short_digest(configuration._replace(files=dict(map(_shape, configuration.files.items()))))
            if (stored := self._read("shape", shape)) is None:
                graph = engine.graph()
                if configuration != _configuration(engine):  # The operator is editing.
                    return graph
                self._write("shape", shape, stored := graph.as_lists())
            self._write("graph", short_digest(configuration), stored)
        return Graph(*stored)

    def schema_facts(self, engine: Engine) -> dict[str, SchemaFacts]:
        """Returns what the installed providers' schemas say of each resource type."""
        key = short_digest(engine.settings.binary[1:], text_of(Path(engine.settings.directory, LOCK_FILE)))
        if (stored := self._read("schemas", key)) is None:
            self._write("schemas", key, stored := msgspec.to_builtins(engine.schema_facts()))
        return msgspec.convert(stored, dict[str, SchemaFacts])

    def remember_shown(self, engine: Engine, files: Snapshot, shown: Plan, snapshot: str) -> None:
        """Keeps what a plan showed about its configuration, and the name of that configuration's snapshot."""
        if keyring.passphrase() is None:  # It holds the configuration's literal values, which can be secrets.
            self._write("shown", _inputs_key(engine, files), [shown.document["configuration"], snapshot])

    def empty_plan(
        self, engine: Engine, files: Snapshot, refreshed: State, snapshots: Snapshots
    ) -> tuple[Plan, str] | None:
        """Returns what `show` would say of an untargeted plan with no changes, if these inputs were shown before."""
        if (stored := self._read("shown", _inputs_key(engine, files))) is None:
            return None
        configuration, snapshot = stored
        try:
            snapshots.load(snapshot)
        except Refused:
            return None
        return Plan.without_changes(refreshed, configuration, {}), snapshot


class _Configuration(NamedTuple):
    engine: tuple[Any, ...]
    modules: dict[str, str]
    files: dict[str, str]


def _shape(file: tuple[str, str]) -> tuple[str, str]:
    """Returns a file's name and what of its text the graph depends on."""
    name, text = file
    if name.endswith(".json"):  # It does not tell a provider's nested block from a plain value.
        return file
    try:
        return name, repr(literals.outline(parse.configuration(text.encode(), os.path.normpath(name))))
    except Unreadable:
        return file


def _configuration(engine: Engine) -> _Configuration:
    root = Path(engine.settings.directory)
    modules = module_folders(engine.settings.data_dir / "modules")
    texts = {
        f"{folder}/{file.name}": text_of(file)
        for folder in set(modules.values())
        if (root / folder).is_dir()
        for file in configuration_files(root / folder)
        if not (file.name.startswith("zzzz_tfstages") and file.name.endswith(BACKEND_OVERRIDE))
    }
    return _Configuration(engine.settings.binary[1:], {key: folder for key, folder in modules.items() if key}, texts)


def _inputs_key(engine: Engine, files: Snapshot) -> str:
    settings = engine.settings
    environment = {name: value for name, value in settings.environment.items() if name.startswith("TF_VAR_")}
    # `checkpoint_exclude` can keep variable files and modules out of the snapshot.
    var_files = [*variables.automatic_files(Path(settings.directory)), *map(Path, settings.var_files)]
    texts = [text_of(file) for file in var_files]
    return short_digest(_configuration(engine), msgspec.to_builtins(files), environment, texts)
