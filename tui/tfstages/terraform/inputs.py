"""Reads `--var` and `--var-file`, and writes their values as the variable file that one root gets."""

import contextlib
import json
import os
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

from tfstages.hcl import declarations, parse, syntax
from tfstages.hcl.declarations import Variable
from tfstages.hcl.syntax import Attribute, Unreadable
from tfstages.model.errors import BadInput
from tfstages.model.inputs import Source, Sources
from tfstages.model.stages import StagesFile
from tfstages.model.text import did_you_mean
from tfstages.terraform.state import quoted

_LARGEST_FILE = 64 * 2**20


def from_flags(assignments: Iterable[str], files: Iterable[str]) -> Sources:
    """Returns what `--var-file` and `--var` give, in that order. Raises BadInput, which never quotes a value."""
    values = {}
    for assignment in assignments:
        name, has_value, value = assignment.partition("=")
        if not has_value or not re.fullmatch(r"[^\W\d][\w-]*", name):
            raise BadInput("--var takes NAME=VALUE, with no space before the =.")
        values[name] = value
    return (*(read_file(name, name) for name in files), *([Source(values)] if values else []))


def read_file(path: str, shown_as: str) -> Source:
    """Reads a variable file, or a pipe, in HCL or JSON. Raises BadInput."""
    try:
        with open(path, "rb") as file:
            content = file.read(_LARGEST_FILE + 1)
        if len(content) > _LARGEST_FILE:
            raise ValueError(f"it is over {_LARGEST_FILE >> 20} MB")
        text = content.decode("utf-8-sig")
        values = _from_json(text) if path.endswith(".json") or text.lstrip().startswith("{") else _from_hcl(text)
    except OSError as error:
        raise BadInput(f"--var-file {shown_as}: {error.strerror}.") from None
    except UnicodeError:
        raise BadInput(f"--var-file {shown_as}: this is not UTF-8 text.") from None
    except json.JSONDecodeError as error:
        raise BadInput(f"--var-file {shown_as}: line {error.lineno} is not valid JSON.") from None
    except Unreadable as error:
        raise BadInput(f"--var-file {shown_as}: line {error.place.line}: {error.cause}") from None
    except (ValueError, RecursionError) as error:
        raise BadInput(f"--var-file {shown_as}: {error}.") from None
    place = os.path.join(os.getcwd(), path)
    lasts = os.path.isfile(place) and place.isprintable() and not place.startswith(("/dev/fd/", "/dev/std", "/proc/"))
    return Source(values, shown_as.encode(errors="replace").decode(), place if lasts else None)


def _from_hcl(text: str) -> dict[str, str]:
    return {name: attribute.span.text for name, attribute in _assigned(text).items()}


def _assigned(text: str) -> dict[str, Attribute]:
    file = parse.values(text.encode(), "")
    if file.blocks:
        raise Unreadable(file.blocks[0].place, f"{file.blocks[0].type} is a block, and not NAME = VALUE.")
    return file.attributes


def _from_json(text: str) -> dict[str, str]:
    if not isinstance(document := json.loads(text, parse_float=Decimal), dict):
        raise ValueError("a variable file in JSON must be one object")
    return {name: _as_hcl(value) for name, value in document.items() if name != "//" and name.isprintable()}


def _as_hcl(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{quoted(key)} = {_as_hcl(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_as_hcl, value)) + "]"
    return quoted(value) if isinstance(value, str) else str(value) if isinstance(value, Decimal) else json.dumps(value)


def read_again(sources: Sources) -> Sources:
    """Returns these sources, with today's content for each file that still exists."""
    return tuple(
        read_file(source.path, source.file or "") if source.path and os.path.isfile(source.path) else source
        for source in sources
    )


def check(stages: StagesFile) -> list[str]:
    """Raises BadInput for a value that no root can take. Returns warnings, about a file's undeclared names."""
    if not stages.cli_variables or stages.terragrunt:  # A unit's variables are known only once its source is fetched.
        return []
    given = {name for source in stages.cli_variables for name in source.values}
    roots = {label: declarations.variables(Path(root.dir)).assuming(given) for label, root in stages.roots.items()}
    known = {name for variables in roots.values() for name in variables}
    warnings = []
    for source in stages.cli_variables:
        for name in sorted(source.values.keys() - known):
            text = f"no root declares a variable named {name}.{did_you_mean(name, known)}"
            if source.file is None:
                raise BadInput(f"--var {name}: {text}")
            warnings.append(f"--var-file {source.file}: {text}")
    for label, variables in roots.items():
        expressions(stages.cli_variables, label, variables)
    return warnings


def expressions(sources: Sources, root: str, variables: Mapping[str, Variable]) -> dict[str, str]:
    """Returns the winning value of each variable that a root declares, as HCL. Raises BadInput."""
    winners = {name: source for source in sources if source.root in (None, root) for name in source.values}
    return {
        name: source.values[name] if source.file is not None else _expression(name, source.values[name], variable)
        for name, variable in variables.items()
        if (source := winners.get(name))
    }


def _expression(name: str, typed: str, variable: Variable) -> str:
    if re.search("[\ud800-\udfff]", typed):
        raise BadInput(f"The value of {name} is not UTF-8 text.")
    if variable.takes_text:
        return quoted(typed)
    with contextlib.suppress(ValueError, Unreadable):
        (only,) = _assigned(f"value = {typed.strip()}\n").values()
        if not syntax.traversal(only.expression):  # A bare word is a string whose quotes the shell took.
            return only.span.text
    raise BadInput(f"""The type of {name} needs a value in HCL, such as '["a", "b"]' or '{{a = 1}}'.""")
