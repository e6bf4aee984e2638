"""Keeps the values of ephemeral variables out of configuration snapshots. A checkout is given today's."""

import contextlib
import json
import re
from collections.abc import Callable
from pathlib import Path

from tfstages.hcl import declarations, module, parse
from tfstages.hcl.syntax import Unreadable
from tfstages.terraform.variables import automatic_files

VALUES_SUFFIXES = (".tfvars", ".tfvars.json")


def declared_in(folder: Path) -> set[str]:
    """Returns the ephemeral variables of a folder's module. If a file cannot be read, any name in it may be one."""
    declared = declarations.variables(folder) if folder.is_dir() else None
    if declared is None:
        return set()
    texts = (module.text_of(file) for file in module.configuration_files(folder)) if declared.unreadable else ()
    return declarations.ephemeral(declared.assuming(word for text in texts for word in re.findall(r"[\w-]+", text)))


def _is_json(content: bytes, name: str) -> bool:
    return name.endswith(".json") or content.lstrip().startswith(b"{")


def _with_only(content: bytes, name: str, is_kept: Callable[[str], bool]) -> bytes:
    """Returns a variable file with some of its values. Raises Unreadable."""
    assigned = parse.values(content, name).attributes
    if all(map(is_kept, assigned)):
        return content
    kept = {variable: value.span.text for variable, value in assigned.items() if is_kept(variable)}
    if _is_json(content, name):
        return ("{" + ",".join(f"{json.dumps(variable)}:{text}" for variable, text in kept.items()) + "}").encode()
    return "".join(f"{variable} = {text}\n" for variable, text in kept.items()).encode()


def without(names: set[str], content: bytes, name: str) -> bytes:
    """Returns a variable file less these variables' values. Of one that cannot be read, nothing may be left."""
    with contextlib.suppress(Unreadable):
        return _with_only(content, name, lambda variable: variable not in names)
    return b"" if any(variable.encode() in content for variable in names) else content


def is_set_in_stages_file(names: set[str], content: bytes) -> bool:
    """Whether some YAML is a stages file that gives one of these variables a value, in `vars` or `env`."""
    keys = "|".join(map(re.escape, names))
    return bool(names and b"stages" in content and re.search(rf"(?:\b|TF_VAR_)(?:{keys})\W?\s*:".encode(), content))


def todays_values(root: Path) -> dict[str, bytes]:
    """Returns, the root's automatic variable files, by name and in the engine's order, with only ephemeral values."""
    names, found = declared_in(root), {}
    for file in automatic_files(root) if names else ():
        with contextlib.suppress(Unreadable):  # The engine then says which variable has no value.
            found[file.name] = _with_only(module.content_of(file, file.name), file.name, names.__contains__)
    return found
