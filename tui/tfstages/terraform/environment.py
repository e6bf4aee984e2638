"""The engine's environment, with nothing in it that could change what a plan covers."""

import shlex
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tfstages.model.errors import BadInput
from tfstages.model.secrets import RECORDS_KEY

_CLI_ARGS = "TF_CLI_ARGS"
# Dropping these would silently pick another backend or other values, so they are passed on.
_KEPT = {
    "init": {"backend-config", "plugin-dir", "lockfile"},
    "plan": {"var", "var-file", "parallelism"},
    "apply": {"parallelism"},
}
_HARMLESS = {"no-color", "input", "compact-warnings", "auto-approve", "json"}
_TAKE_A_VALUE = {"target", "exclude", "replace", "lock-timeout", "out", "state"}.union(*_KEPT.values())


class Environment(NamedTuple):
    """The engine's environment variables, and what `TF_CLI_ARGS*` held before they were taken out."""

    variables: dict[str, str]
    options: dict[str, list[tuple[str, str]]]  # kept from TF_CLI_ARGS*, by command
    ignored: list[str]

    def option(self, command: str, name: str) -> list[str]:
        """Returns every value that `TF_CLI_ARGS*` gave for one option of a command."""
        return [value for option, value in self.options[command] if option == name]


def prepare(inherited: Mapping[str, str]) -> Environment:
    """Returns the engine's environment, with `TF_CLI_ARGS*` sorted into options to keep and to ignore."""
    variables = {name: value for name, value in inherited.items() if not name.startswith(_CLI_ARGS)}
    options: dict[str, list[tuple[str, str]]] = {command: [] for command in _KEPT}
    ignored = []
    for name in sorted(inherited.keys() - variables.keys()):
        meant_for = name.removeprefix(_CLI_ARGS).lstrip("_")
        for option, value in _options(name, inherited[name]):
            takers = [command for command in _KEPT if meant_for in ("", command) and option in _KEPT[command]]
            for command in takers:
                options[command].append((option, value))
            if not takers and option not in _HARMLESS:
                ignored.append(f"-{option} in {name}")
    variables.pop(RECORDS_KEY, None)  # No provider, provisioner or command has any use for it.
    return Environment(variables | {"TF_IN_AUTOMATION": "1", "TF_INPUT": "0"}, options, ignored)


def _options(name: str, text: str) -> Iterator[tuple[str, str]]:
    try:
        words = iter(shlex.split(text))
    except ValueError as error:
        raise BadInput(f"{name} cannot be read: {error}.") from None
    for word in words:
        option, has_value, value = word.lstrip("-").partition("=")
        yield option, next(words, "") if not has_value and option in _TAKE_A_VALUE else value
