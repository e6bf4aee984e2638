"""Absolute paths into the repository, which `get_terragrunt_dir()` and its like put into a unit's inputs."""

import re
from collections.abc import Callable, Iterator
from typing import Any


def _pattern(repository: str) -> re.Pattern[str]:
    return re.compile(rf"""(?<![\w.-]){re.escape(repository)}(?![\w.-])((?:/[^"'\s]*)?)""")


def named_in(text: str, repository: str) -> Iterator[str]:
    """Yields each such path, less the repository's own."""
    return (found[1] for found in _pattern(repository).finditer(text))


def moved(value: Any, repository: str, to: Callable[[str], str]) -> Any:
    """Returns a value with each such path replaced. `to` gets the path less the repository's own."""
    if isinstance(value, dict):
        return {name: moved(item, repository, to) for name, item in value.items()}
    if isinstance(value, list):
        return [moved(item, repository, to) for item in value]
    return _pattern(repository).sub(lambda found: to(found[1]), value) if isinstance(value, str) else value
