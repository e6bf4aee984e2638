"""Digests of what a root is applied from, other than its files. The same code makes them to record and to compare."""

import contextlib
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from tfstages.hcl.module import text_of
from tfstages.model.environments import bare
from tfstages.model.errors import BadInput
from tfstages.model.inputs import Sources
from tfstages.model.secrets import without_credentials
from tfstages.model.stages import Root, StagesFile
from tfstages.records.snapshots import short_digest
from tfstages.terraform import environment, inputs
from tfstages.terraform.lock_file import LOCK_FILE
from tfstages.terraform.variables import automatic_files

_FROM_ENVIRONMENT = "TF_VAR_"
_LOCKED = re.compile(r'^\s*(?:provider|version\s*=)\s*"([^"]*)"', re.MULTILINE)


def of_settings(stages: StagesFile, root: Root) -> str:
    """Returns the digest of a root's part of the stages file, less its variables and its backend."""
    own = [stage for stage in stages.stages_of(root.label) if not stage.is_round]
    wiring = {one.variable: bare(root.environment, one.source) for one in stages.inputs_of(root.label)}
    env = {name: value for name, value in root.env.items() if not name.startswith(_FROM_ENVIRONMENT)}
    return short_digest([[target.text for target in stage.targets] for stage in own], wiring, without_credentials(env))


def of_written(root: Root, names: Collection[str]) -> dict[str, str]:
    """Returns a digest of the values that files give each of these variables."""
    files = [*map(str, automatic_files(Path(root.folder))), *root.var_files] if names else []
    from_settings = {name: json.dumps(value, sort_keys=True) for name, value in root.vars.items()}
    return _by_variable([_in_environment(root.env), *map(_in_file, files), from_settings], names)


def of_given(root: Root, names: Collection[str], cli_variables: Sources) -> dict[str, str]:
    """Returns a digest of the values that the command line and its environment give each of these variables."""

    def in_options() -> Iterator[Mapping[str, str]]:
        for option, value in environment.prepare(os.environ | root.env).options["plan"]:
            name, _, text = value.partition("=")
            yield _in_file(os.path.join(root.folder, value)) if option == "var-file" else {name: text}

    own = (source.values for source in cli_variables if source.root in (None, root.label))
    # Which of several flags gave a value does not matter, so that one which a run remembered counts as typed.
    typed = {name: text for values in own for name, text in values.items()}
    return _by_variable([_in_environment(os.environ), *in_options(), typed], names) if names else {}


def _in_environment(variables: Mapping[str, str]) -> dict[str, str]:
    return {
        name.removeprefix(_FROM_ENVIRONMENT): variables[name]
        for name in variables
        if name.startswith(_FROM_ENVIRONMENT)
    }


def _in_file(path: str) -> Mapping[str, str]:
    with contextlib.suppress(BadInput):
        return inputs.read_file(path, path).values
    return {"": "unreadable"}


def _by_variable(sources: Iterable[Mapping[str, str]], names: Collection[str]) -> dict[str, str]:
    found: dict[str, list[str]] = {}
    for name, text in (item for source in sources for item in source.items()):
        if name in names or not name:
            found.setdefault(name, []).append(text)
    return {name: short_digest(texts) for name, texts in found.items()}


def of_providers(root: Root) -> str:
    """Returns the digest of the versions in the lock file, or nothing if it has none. `init` may add checksums."""
    locked = _LOCKED.findall(text_of(Path(root.folder, LOCK_FILE)))
    return short_digest(locked) if locked else ""


def installed_modules(root: Root) -> list[dict[str, str]]:
    """Returns the engine's list of the modules that are installed for a root."""
    data_dir = (os.environ | root.env).get("TF_DATA_DIR") or ".terraform"
    with contextlib.suppress(ValueError, KeyError):
        return list(json.loads(text_of(Path(root.dir, data_dir, "modules/modules.json")))["Modules"])
    return []


def of_modules(root: Root) -> str:
    """Returns the digest of the versions of the modules that were installed from a registry."""
    return short_digest(sorted((one["Key"], one["Version"]) for one in installed_modules(root) if one.get("Version")))
