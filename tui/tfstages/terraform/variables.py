"""Finds sensitive variables and their values before the engine has said anything that could leak them."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tfstages.terraform import syntax

_MARKS = ("sensitive", "ephemeral")
_STRING = r'"(?:[^"\\]|\\.)*"'


class Declared(NamedTuple):
    """A root module's secret variables."""

    secret: dict[str, list[Any]]  # sensitive or ephemeral, with every default that a file gives them
    ephemeral: set[str]


def declared_in(directory: Path) -> Declared:
    """Finds the secret variables. One file can mark a variable, and an override file give its default."""
    texts = {path: syntax.text_of(path) for path in syntax.configuration_files(directory)}
    found = Declared({}, set())
    for path, text in texts.items():
        if path.suffix == ".json" or any(mark in text for mark in _MARKS):
            for name, key, value in _arguments(path, text):
                if key in _MARKS and str(value).strip('"').lower() not in ("false", "0", "none", "null"):
                    found.secret[name] = []
                    if key == "ephemeral":
                        found.ephemeral.add(name)
    for path, text in texts.items():
        if any(name in text for name in found.secret):
            for name, key, value in _arguments(path, text):
                if key == "default" and name in found.secret:
                    found.secret[name].append(value if path.suffix == ".json" else _plain(value))
    return found


def _arguments(path: Path, text: str) -> Iterator[tuple[str, str, Any]]:
    """Returns each argument of each variable block in a file, as variable, name and value."""
    if re.search(r'(?m)^\s*variable\s|"variable"|\*/\s*variable\s', text):
        for name, body in syntax.entries(syntax.parse(text, path.suffix == ".json"), "variable"):
            for key, value in syntax.entries(body):
                yield name, key, value


def automatic_files(directory: Path) -> list[Path]:
    """Returns the variable files that the engine loads by itself, in its order."""
    patterns = ("terraform.tfvars", "terraform.tfvars.json", "*.auto.tfvars", "*.auto.tfvars.json")
    return [path for pattern in patterns for path in sorted(directory.glob(pattern))]


def secret_values(declared: Declared, files: Iterable[Path], environment: Mapping[str, str]) -> Iterator[Any]:
    """Returns every value offered for a secret variable, whether or not it is the one that wins."""
    if not declared.secret:
        return
    yield from declared.secret.values()
    for name in declared.secret:
        if value := environment.get(f"TF_VAR_{name}"):
            yield value
            if value.startswith(("[", "{")):
                yield _plain(syntax.parse(f"value = {value}\n", is_json=False))
    for path in files:
        if any(name in (text := syntax.text_of(path)) for name in declared.secret):
            assigned = dict(syntax.entries(syntax.parse(text, path.suffix == ".json")))
            given = [assigned.get(name) for name in declared.secret]
            yield given if path.suffix == ".json" else _plain(given)


def _plain(value: Any) -> Any:
    """Returns a value without the quotes, escapes and heredoc markers that python-hcl2 leaves in it."""
    if isinstance(value, dict):
        return [_plain(item) for key, item in value.items() if not key.startswith("__")]
    if isinstance(value, list):
        return list(map(_plain, value))
    if not isinstance(value, str):
        return value
    if heredoc := re.fullmatch(r'"?<<-?\w+\n(.*)\n\s*\w+\s*"?', value, re.DOTALL):
        return heredoc[1]
    with contextlib.suppress(ValueError):
        return json.loads(value.replace("$${", "${")) if value.startswith('"') else value
    return value.strip('"')


def values_in(expression: str) -> Any:
    """Returns the strings and numbers in an HCL expression, for masking."""
    if re.fullmatch(_STRING, expression):
        return _plain(expression)
    # Where python-hcl2 rejects valid HCL, every string in it counts.
    return _plain(syntax.parse(f"value = {expression}\n", is_json=False) or re.findall(_STRING, expression))
