"""Finds Terragrunt, and runs its commands that only answer a question."""

import re
import shutil
import subprocess
from collections.abc import Mapping

from tfstages.model.errors import BadInput
from tfstages.model.text import clean
from tfstages.terraform import runner_lock

UNIT_FILES = ("terragrunt.hcl", "terragrunt.hcl.json")
STACK_FILE = "terragrunt.stack.hcl"
_NEEDED = "tfstages needs Terragrunt 1.0 or later on PATH to run these units"
_OLD_VERSION = re.compile(r"\bv?0\.\d+\.\d+")
# Each would take a command past the stand-in for the engine, beyond the one unit, or to a folder that is no unit's.
_NEVER_INHERITED = re.compile(
    r"(?:TG|TERRAGRUNT)_(?:ALL|GRAPH|WORKING_DIR|DOWNLOAD(?:_DIR)?|LOG_(?:CUSTOM_)?FORMAT"
    r"|(?:DEPENDENCY_)?FETCH_(?:DEPENDENCY_)?OUTPUT_FROM_STATE)"
)
_FILTERS = re.compile(r"TG_FILTER(?:_AFFECTED|S_FILE)?")  # These are for `find`. With `run` they imply --all.
_BACKEND_SETTINGS = re.compile(r'-backend-config=.*?(?=" in |$)', re.MULTILINE)
_PLAIN = {"TG_NON_INTERACTIVE": "true", "TG_NO_COLOR": "true", "TG_LOG_CUSTOM_FORMAT": "%msg", "TG_LOG_LEVEL": "warn"}


def command_line(environment: Mapping[str, str], *arguments: str) -> list[str]:
    """Returns the words that run Terragrunt. Raises BadInput if it is missing."""
    if (path := shutil.which("terragrunt", path=environment.get("PATH"))) is None:
        raise BadInput(f"There is no `terragrunt` program. {_NEEDED}.")
    return [path, "--no-tips", *arguments]


def prepare(environment: Mapping[str, str], *, filters: bool = False) -> dict[str, str]:
    """Returns the environment in which Terragrunt asks nothing, and writes plain text."""
    kept = (name for name in environment if not _NEVER_INHERITED.fullmatch(name))
    return {name: environment[name] for name in kept if filters or not _FILTERS.fullmatch(name)} | _PLAIN


def without_backend_settings(text: str) -> str:
    """Returns Terragrunt's text less the arguments of an `init` that it quotes, which can hold credentials."""
    return _BACKEND_SETTINGS.sub("-backend-config=…", text)


def ask(folder: str, environment: Mapping[str, str], *arguments: str) -> subprocess.CompletedProcess[bytes]:
    """Runs a short command to its end."""
    argv, prepared = command_line(environment, *arguments), prepare(environment, filters=arguments[0] == "find")
    with runner_lock.waiting():
        return subprocess.run(argv, cwd=folder, env=prepared, stdin=subprocess.DEVNULL, capture_output=True)


def failure(
    folder: str, environment: Mapping[str, str], doing: str, answer: subprocess.CompletedProcess[bytes]
) -> BadInput:
    """Returns the error for a command that has failed: that Terragrunt is too old, or else what it said."""
    path = command_line(environment)[0]
    version = subprocess.run([path, "--version"], cwd=folder, stdin=subprocess.DEVNULL, capture_output=True).stdout
    if old := _OLD_VERSION.search(version.decode(errors="replace")):
        return BadInput(f"This is Terragrunt {old[0]}. {_NEEDED}.")
    return BadInput(f"`terragrunt {doing}` failed:\n{clean(answer.stderr.decode(errors='replace')).strip()}")
