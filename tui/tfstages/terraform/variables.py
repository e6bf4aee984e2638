"""Finds the values of secret variables before the engine has said anything that could leak them."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from tfstages.hcl import literals, module, parse
from tfstages.hcl.declarations import Variables
from tfstages.hcl.syntax import Unreadable

_FROM_ENVIRONMENT = "TF_VAR_"


def automatic_files(directory: Path) -> list[Path]:
    """Returns the variable files that the engine loads by itself, in its order."""
    patterns = ("terraform.tfvars", "terraform.tfvars.json", "*.auto.tfvars", "*.auto.tfvars.json")
    return [path for pattern in patterns for path in sorted(directory.glob(pattern))]


def secret_values(
    declared: Variables, files: Iterable[Path], environment: Mapping[str, str]
) -> Iterator[str | int | float]:
    """Returns every value offered for a secret variable, whether or not it is the one that wins."""
    if not (declared.unreadable or any(variable.is_secret for variable in declared.known.values())):
        return
    offered = [
        (name.removeprefix(_FROM_ENVIRONMENT), [text, *values_in(text)] if text.lstrip()[:1] in ("[", "{") else [text])
        for name, text in environment.items()
        if name.startswith(_FROM_ENVIRONMENT)
    ]
    for path in files:
        try:
            assigned = module.read_values(path, path.name).attributes
        except Unreadable:  # The engine will report it. Until then, any value in it may be a secret one.
            yield from _possible_values(module.text_of(path))
        else:
            offered += [(name, list(literals.values_in(given.expression))) for name, given in assigned.items()]
    variables = declared.assuming(name for name, _ in offered)
    for name, variable in variables.items():
        offered += [(name, list(literals.values_in(default))) for default in variable.defaults]
    for name, values in offered:
        if name in variables and variables[name].is_secret:
            yield from values


def values_in(expression: str) -> list[str | int | float]:
    """Returns the strings and numbers in an HCL expression, for masking."""
    with contextlib.suppress(Unreadable):
        return list(literals.values_in(parse.expression(expression)))
    return list(_possible_values(expression))


def _possible_values(text: str) -> Iterator[str]:
    """Returns what may be a value in text that is not HCL: each line, what follows its `=`, and what is in quotes."""
    for line in text.splitlines():
        yield from (line.strip(), line.partition("=")[2].strip())
        yield from re.findall(r'"((?:[^"\\]|\\.)*)"?', line)
