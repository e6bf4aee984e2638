"""Finds the engine and what its version can do."""

import os
import re
import shutil
import subprocess
from typing import NamedTuple

from tfstages.model.errors import BadInput

_OLDEST = {"Terraform": (1, 5), "OpenTofu": (1, 6)}
_NEEDED = "tfstages needs Terraform 1.5+ or OpenTofu 1.6+"
_EARLY_COMMANDS = {"init", "get", "graph", "show", "state pull", "state push", "state rm", "providers schema"}


class Binary(NamedTuple):
    """An engine program: where it is, whether it is Terraform or OpenTofu, and its version."""

    path: str
    name: str
    version: tuple[int, ...]

    @property
    def version_text(self) -> str:
        """Its version, such as `1.15.5`."""
        return ".".join(map(str, self.version))

    def takes_variables(self, command: str) -> bool:
        """Whether a command accepts `-var-file`. Newer engines need variables beyond `plan` too."""
        tofu = self.name == "OpenTofu"
        if command == "plan":
            return True
        if command == "apply":
            return self.version >= ((1, 11) if tofu else (1, 10))
        return self.version >= (1, 8) if tofu else self.version >= (1, 15) and command in _EARLY_COMMANDS


def locate(wanted: str | None, search_path: str | None = None) -> str | None:
    """Returns the path of the wanted program, by default `terraform` or else `tofu`, or None if it is not found."""
    names = [wanted] if wanted else ["terraform", "tofu"]
    return next((os.path.abspath(path) for name in names if (path := shutil.which(name, path=search_path))), None)


def find(wanted: str | None, environment: dict[str, str], directory: str) -> Binary:
    """Returns the engine to use in a folder. Raises BadInput if it is missing or too old."""
    path = locate(wanted, environment.get("PATH"))
    if path is None:
        missing = f"The engine {wanted} was not found" if wanted else "Neither terraform nor tofu is on PATH"
        raise BadInput(f"{missing}. {_NEEDED}: install one, or set `binary` in the stages file.")
    try:
        # Version managers pick the engine by folder.
        answer = subprocess.run(
            [path, "version"],
            cwd=directory,
            env=environment | {"CHECKPOINT_DISABLE": "1"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
        )
    except OSError as error:
        raise BadInput(f"Cannot run {path}: {error.strerror}.") from None
    match = re.search(r"^(Terraform|OpenTofu) v(\d+)\.(\d+)\.(\d+)", answer.stdout, re.MULTILINE)
    if not match:
        raise BadInput(f"{path} does not answer as an engine does. {_NEEDED}.\n{answer.stderr[-500:]}".strip())
    binary = Binary(path, match[1], tuple(map(int, match.groups()[1:])))
    if binary.version < _OLDEST[binary.name]:
        raise BadInput(f"{path} is {binary.name} {binary.version_text}, which is too old. {_NEEDED}.")
    return binary
