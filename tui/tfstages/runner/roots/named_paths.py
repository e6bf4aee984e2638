"""Finds the paths that a configuration names, from the strings in its files and in its variables."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

# A comment or a list of exclusions names nothing. Each string comes with the call or argument that it is given to.
_TOKEN = re.compile(
    r"""\#.*|//.*|^\s*/\*(?s:.*?)\*/|\b(?:exclude|ignore)\w*"?\s*[=:]\s*\[[^\]]*\]
    |(?:\b(?P<taker>[\w-]+)(?:\s*=|\((?:\s*path\.\w+\s*,)?)\s*|"(?P<key>[\w-]+)"\s*:\s*)?
    "(?P<text>(?:[^"\\$\n]|\\.|\$(?!\{)|\$\{[^{}"\n]*\})*)"
    """,
    re.MULTILINE | re.VERBOSE,
)
_FROM_FOLDER = re.compile(r"\$\{path\.(?:module|root|cwd)\}/")
_INTERPOLATION = re.compile(r"\$\{[^}]*\}")
_TAKES_PATH = re.compile(r"(?<!pro)file|path|dir|folder|source|chart|context", re.IGNORECASE)
_WILDCARDS = {"*": "[^/]*", "**/": "(?:.*/)?"}
_READS_FILES = re.compile(r"\b(?:template)?file\w*\(|\bpath\.(?:module|root|cwd)\b")


def may_read_files(text: str) -> bool:
    """Whether a configuration file can read others, perhaps by paths that it computes."""
    return bool(_READS_FILES.search(text))


@lru_cache(maxsize=1024)
def paths_in(text: str) -> tuple[str, ...]:
    """Returns the strings in HCL or JSON that may be relative paths, with `*` for each interpolation."""
    found = []
    for token in _TOKEN.finditer(text.replace('(\\"', '("').replace('\\")', '")')):
        if not (path := token["text"]) or path.startswith("/"):
            continue
        is_anchored = bool(start := _FROM_FOLDER.match(path))
        path = _INTERPOLATION.sub("*", path[start.end() if start else 0 :])
        is_path = is_anchored or bool(_TAKES_PATH.search(token["taker"] or token["key"] or ""))
        if "*" in path:  # A pattern must say more than "any file".
            is_likely = (is_path or "/" in path.partition("*")[0]) and any(map(str.isalnum, path))
        else:  # A bare word, such as "build", is more often a name.
            is_likely = is_path or "/" in path or "." in path
        found += [path] * is_likely
    return tuple(found)


class NamedPaths:
    """The paths that a configuration names, relative to its root module. A module's folder does not count as one."""

    def __init__(self, root: str, texts: Iterable[tuple[str, str]], module_folders: set[str]) -> None:
        """`texts` has each file's folder and content. A path counts both from there and from the root module."""
        named = {
            os.path.relpath(f"{root}/{path}", root) if path.startswith("..") else path
            for folder, text in texts
            for found in paths_in(text)
            for path in {os.path.normpath(f"{base}/{found}") for base in (folder, ".")}
        }
        named = {path for path in named - module_folders if path.strip("./")}
        self._exact = {path for path in named if "*" not in path}
        patterns = sorted(named - self._exact)
        self._pattern = _any_of(patterns)
        self._above = {folder for path in self._exact for folder in folders_above(path)}
        self._above_pattern = _any_of({folder for path in patterns for folder in folders_above(path)})

    def __contains__(self, path: str) -> bool:
        return path in self._exact or bool(self._pattern.match(path))

    def lie_below(self, folder: str) -> bool:
        """Whether a named path may be inside this folder."""
        return folder in self._above or bool(self._above_pattern.match(folder))


def folders_above(path: str) -> Iterator[str]:
    """Returns the folders that a relative path goes through."""
    while path := os.path.dirname(path.lstrip("/")):
        yield path


def _any_of(globs: Iterable[str]) -> re.Pattern[str]:
    """Returns a pattern in which `*` stays within one name, and `**` does not."""

    def expression(glob: str) -> str:
        parts = re.split(r"(\*\*/|\*+)", glob)
        return "".join(_WILDCARDS.get(part, ".*" if "*" in part else re.escape(part)) for part in parts)

    return re.compile("|".join(f"{expression(glob)}$" for glob in globs) or "(?!)")
