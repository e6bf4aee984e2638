"""Finds the paths that a configuration names, from the strings in its files and in its variables."""

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from tfstages.hcl import syntax
from tfstages.hcl.syntax import Block, Call, Expression, Literal, Name

_OWN_FOLDER = "\0"  # stands for `path.module`, `path.root` or `path.cwd` in a string
_IN_QUOTES = re.compile(r'"([^"\n]+)"')  # inside a string, as in a script or a document
_TAKES_PATH = re.compile(r"(?<!pro)file|path|dir|folder|source|chart|context", re.IGNORECASE)
_WILDCARDS = {"*": "[^/]*", "**/": "(?:.*/)?"}


def is_own_folder(expression: Expression) -> bool:
    """Whether this is `path.module`, `path.root` or `path.cwd`."""
    match expression:
        case Call(syntax.ATTRIBUTE, (Name("path"), Literal("module" | "root" | "cwd"))):
            return True
    return False


def _strings(file: Block) -> Iterator[tuple[str, str]]:
    """Returns each string, with `*` for an interpolation, after the argument, key or function that it is given to."""
    pending = [(name, attribute.expression) for name, attribute in file.attributes.items()]
    while pending:
        taker, expression = pending.pop()
        match expression:
            case Literal(str(text)):
                yield taker, text
            case Call(syntax.TEMPLATE, parts):
                yield taker, "".join(map(_as_pattern, parts))
                pending += [("", part) for part in parts if not isinstance(part, Literal)]
            case Call(syntax.TUPLE, _) if taker.startswith(("exclude", "ignore")):
                pass  # A list of exclusions names nothing.
            case Call(syntax.ATTRIBUTE, (subject, _)):
                pending.append(("", subject))
            case Call(syntax.OBJECT, _):
                for key, value in syntax.pairs(expression):
                    pending += [("", key), (str(key.value) if isinstance(key, Literal) else "", value)]
            case Call(function, arguments):
                pending += [(function, argument) for argument in arguments]
            case _:
                pending += [("", operand) for operand in syntax.operands(expression)]
    for block in file.blocks:
        yield from _strings(block)


def _as_pattern(part: Expression) -> str:
    if isinstance(part, Literal):
        return str(part.value)
    return _OWN_FOLDER if is_own_folder(part) else "*"


def _candidates(file: Block) -> Iterator[tuple[str, bool]]:
    """Returns each string that is not an absolute path, and whether it is used as a path."""
    for taker, whole in _strings(file):
        for text in (*_IN_QUOTES.findall(whole), whole):
            path = text.removeprefix(f"{_OWN_FOLDER}/")
            if path and not text.startswith("/") and "\n" not in path:
                yield path.replace(_OWN_FOLDER, "*"), path != text or bool(_TAKES_PATH.search(taker))


@lru_cache(maxsize=512)
def paths_in(file: Block) -> tuple[str, ...]:
    """Returns the strings in a file that may be relative paths, with `*` for each interpolation."""
    found = []
    for path, is_path in _candidates(file):
        if "*" in path:  # A pattern must say more than "any file".
            is_likely = (is_path or "/" in path.partition("*")[0]) and any(map(str.isalnum, path))
        else:  # A bare word, such as "build", is more often a name.
            is_likely = is_path or "/" in path or "." in path
        if is_likely:
            found.append(path)
    return tuple(found)


class NamedPaths:
    """The paths that a configuration names, relative to its root module. A module's folder does not count as one."""

    def __init__(self, root: str, files: Iterable[tuple[str, Block]], module_folders: set[str]) -> None:
        """`files` has each file's folder and content. A path counts both from there and from the root module."""
        named = {
            os.path.relpath(f"{root}/{path}", root) if path.startswith("..") else path
            for folder, file in files
            for found in paths_in(file)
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
