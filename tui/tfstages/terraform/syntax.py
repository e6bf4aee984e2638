"""Reads the little of a root module that must be known before the engine starts, in HCL or JSON."""

import contextlib
import functools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

_SUFFIXES = (".tf", ".tf.json", ".tofu", ".tofu.json")


def configuration_files(directory: Path, *, as_read_by: str | None = None) -> list[Path]:
    """Returns a module's files, overrides last: all of them, or those that the named engine reads."""
    names = {file.name for file in directory.iterdir() if file.name.endswith(_SUFFIXES) and file.name[0] != "."}
    tofu = {name for name in names if name.endswith((".tofu", ".tofu.json"))}
    if as_read_by:
        names -= {".tf".join(name.rsplit(".tofu", 1)) for name in tofu} if as_read_by == "OpenTofu" else tofu
    order = sorted(names, key=lambda name: (bool(re.search(r"(^|_)override\.\w+(\.json)?$", name)), name))
    return [directory / name for name in order]


def text_of(path: Path) -> str:
    """Returns a file's text, or nothing if it cannot be read."""
    with contextlib.suppress(OSError):
        return path.read_text(encoding="utf-8-sig", errors="replace")
    return ""


@functools.lru_cache(maxsize=32)
def parse(text: str, is_json: bool) -> Any:
    """Returns a file's body, or nothing for a broken file, which the engine reports better."""
    try:
        if is_json:
            return json.loads(text, object_pairs_hook=_keeping_repeats)
        import hcl2  # slow to import, and most roots never need it

        return hcl2.loads(text + "\n")
    except Exception:
        return {}


def _keeping_repeats(pairs: list[tuple[str, Any]]) -> Any:
    """Reads an object that repeats a key as a list of objects, which is what it means to the engine."""
    return dict(pairs) if len(dict(pairs)) == len(pairs) else [{key: value} for key, value in pairs]


def entries(body: Any, *path: str) -> Iterator[tuple[str, Any]]:
    """Returns the names and values within the blocks at this path. Any level can be an object or a list."""
    if isinstance(body, list):
        for item in body:
            yield from entries(item, *path)
    elif isinstance(body, dict):
        for key, value in body.items():
            if not path:
                yield key.strip('"'), value
            elif key.strip('"') == path[0]:
                yield from entries(value, *path[1:])
