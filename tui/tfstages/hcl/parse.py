"""Parses HCL. Each function raises `Unreadable`, with the file and line, for what it cannot read.

It accepts what the engines accept, and a little that they do not: telling what is wrong with a file is their job.
"""

import functools
from collections.abc import Callable
from typing import TypeVar

from tfstages.hcl import json_syntax, native_syntax
from tfstages.hcl.syntax import Block, Expression, File, Unreadable

T = TypeVar("T")


@functools.lru_cache(maxsize=512)
def configuration(content: bytes, name: str) -> Block:
    """Return a configuration file as one unnamed block. It is in JSON if its name says so."""
    return _read(json_syntax.configuration if name.endswith(".json") else native_syntax.body, content, name)


def values(content: bytes, name: str) -> Block:
    """Return a variable file, a backend file or a CLI configuration as one unnamed block."""
    is_json = name.endswith(".json") or content.lstrip().startswith(b"{")
    return _read(json_syntax.values if is_json else native_syntax.body, content, name)


def expression(text: str, name: str = "") -> Expression:
    """Return the one expression that a text consists of."""
    return _read(native_syntax.expression, text.encode(errors="replace"), name)


def template(text: str, name: str = "") -> Expression:
    """Return the template that a text consists of, as `templatefile` reads it."""
    return _read(native_syntax.template, text.encode(errors="replace"), name)


def _read(reader: Callable[[File], T], content: bytes, name: str) -> T:
    file = File(name, content)
    try:
        return reader(file)
    except RecursionError:
        raise Unreadable(file.place(0), "this is nested too deeply to be read.") from None
