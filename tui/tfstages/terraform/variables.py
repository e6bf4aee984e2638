"""Finds sensitive variables and their values before the engine has said anything that could leak them."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

_MARKS = ("sensitive", "ephemeral")


class Declared(NamedTuple):
    secret: dict[str, Any]  # sensitive or ephemeral, with their defaults
    ephemeral: set[str]


def declared_in(directory: Path) -> Declared:
    found = Declared({}, set())
    for path in sorted(path for pattern in ("*.tf", "*.tofu", "*.tf.json") for path in directory.glob(pattern)):
        text = _text(path)
        if "variable" not in text or not any(mark in text for mark in _MARKS):
            continue
        blocks = _parse(text, path.suffix == ".json").get("variable", [])
        for block in blocks if isinstance(blocks, list) else [blocks]:
            for name, body in block.items():
                marks = {mark for mark in _MARKS if isinstance(body, dict) and body.get(mark) in (True, "true")}
                if marks:
                    found.secret[name.strip('"')] = _plain(body.get("default"))
                if "ephemeral" in marks:
                    found.ephemeral.add(name.strip('"'))
    return found


def automatic_files(directory: Path) -> list[Path]:
    patterns = ("terraform.tfvars", "terraform.tfvars.json", "*.auto.tfvars", "*.auto.tfvars.json")
    return [path for pattern in patterns for path in sorted(directory.glob(pattern))]


def secret_values(declared: Declared, files: Iterable[Path], environment: Mapping[str, str]) -> Iterator[Any]:
    """Every value offered for a secret variable, whether or not it is the one that wins."""
    if not declared.secret:
        return
    yield from declared.secret.values()
    for name in declared.secret:
        if value := environment.get(f"TF_VAR_{name}"):
            yield value
            if value.startswith(("[", "{")):
                yield _plain(_parse(f"value = {value}\n", is_json=False))
    for path in files:
        if any(name in (text := _text(path)) for name in declared.secret):
            assigned = _parse(text, path.suffix == ".json")
            given = [assigned.get(name) for name in declared.secret]
            yield given if path.suffix == ".json" else _plain(given)


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text(encoding="utf-8-sig", errors="replace")
    return ""


def _parse(text: str, is_json: bool) -> dict[str, Any]:
    """Nothing for a broken file: the engine reports that better."""
    try:
        if is_json:
            document = json.loads(text)
        else:
            import hcl2  # slow to import, and most roots never need it

            document = hcl2.loads(text + "\n")
    except Exception:
        return {}
    return document if isinstance(document, dict) else {}


def _plain(value: Any) -> Any:
    """python-hcl2 keeps a string's quotes, escapes and heredoc markers."""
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
