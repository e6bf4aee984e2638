"""The literal text of a template: its escapes, what `~` strips from it, and a heredoc's indentation."""

import re
import sys
import unicodedata
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

from tfstages.hcl.syntax import File

_ESCAPE = re.compile(r'\\(?:[nrt"\\]|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}|(?P<invalid>))|\$\$\{|%%\{')
_ESCAPED = {"\\n": "\n", "\\r": "\r", "\\t": "\t", '\\"': '"', "\\\\": "\\", "$${": "${", "%%{": "%{"}
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_SURROGATES = range(0xD800, 0xE000)


class Form(Enum):
    """How a template is written."""

    QUOTED = auto()  # the only one with backslash escapes
    PLAIN = auto()  # a heredoc, a template file or a string in JSON
    INDENTED = auto()  # a heredoc that starts with <<-


class Sequence(NamedTuple):
    """Where a `${ }` or a `%{ }` lies, and whether it has a `~` at either end."""

    start: int
    end: int
    strips_before: bool
    strips_after: bool


def texts(file: File, start: int, end: int, sequences: list[Sequence], form: Form) -> list[str]:
    """Return the text before each sequence of a template, and then the text after the last."""
    edges = [start, *(edge for sequence in sequences for edge in (sequence.start, sequence.end)), end]
    runs = [_lines(file, first, last, form) for first, last in zip(edges[::2], edges[1::2], strict=True)]
    # The engines strip no further than one line, and do so before they take the indentation off.
    for sequence, (before, after) in zip(sequences, pairwise(runs), strict=True):
        if sequence.strips_before and before:
            before[-1] = before[-1].rstrip()
        if sequence.strips_after and after:
            after[0] = after[0].lstrip()
    if form is Form.INDENTED:
        _unindent(runs)
    return [unicodedata.normalize("NFC", "".join(lines)) for lines in runs]


def _lines(file: File, start: int, end: int, form: Form) -> list[str]:
    text = file.text(start, end)
    if form is not Form.QUOTED:
        return _LINE.findall(text.replace("$${", "${").replace("%%{", "%{"))

    def unescaped(escape: re.Match[str]) -> str:
        if escape[0] in _ESCAPED:
            return _ESCAPED[escape[0]]
        if escape["invalid"] is None and (code := int(escape[0][2:], 16)) <= sys.maxunicode and code not in _SURROGATES:
            return chr(code)
        raise file.invalid(start)

    return [_ESCAPE.sub(unescaped, text)]


def _unindent(runs: list[list[str]]) -> None:
    """Take off the indentation that all lines share. A blank line neither counts nor changes."""
    indented: list[tuple[list[str], int]] = []
    for lines in runs:
        is_at_line_start = lines is runs[0]
        for position, line in enumerate(lines):
            if is_at_line_start and not (line.isspace() and line.endswith("\n")):
                indented.append((lines, position))
            is_at_line_start = line.endswith("\n")
        if is_at_line_start and lines is not runs[-1]:
            return  # A sequence starts a line, which so has no indentation.
    shared = min((len(lines[at]) - len(lines[at].lstrip()) for lines, at in indented), default=0)
    for lines, at in indented:
        lines[at] = lines[at][shared:]
