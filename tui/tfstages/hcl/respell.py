"""Respells HCL, byte for byte, in the part of the language that tree-sitter-hcl's grammar reads correctly.

That grammar takes a line break for a space, ends a heredoc at a marker in the middle of a line, and rejects `1e3`,
`[ * ]`, `a :: b()` and a NUL. The respelled text has no comments, no heredocs and no literal text in its templates,
and has commas between an object's items. Nothing moves, so values are then read from the original at the same offsets.
"""

import codecs
import re
from enum import Enum, auto
from typing import NamedTuple

from tfstages.hcl.syntax import File

_COMMENT = rb"(?:\#|//)[^\n]*+|/\*.*?\*/"
_GAP = rb"(?:\s|(?>%s))*+" % _COMMENT
_NAME = rb"[A-Za-z_\x80-\xff][\w\x80-\xff-]*+"
_CODE = re.compile(
    rb"""[ \t\r]*+(?:
      (?P<spaced>%(name)s(?:%(gap)s::%(gap)s%(name)s)+ | \[%(gap)s\*%(gap)s\] | \.%(gap)s\*)
    | (?P<name>%(name)s(?:\.%(name)s)*+)
    | (?P<newline>\n)
    | (?P<quote>")
    | (?P<comment>%(comment)s)
    | (?P<opening>[(\[{])
    | (?P<closing>[)\]}])
    | (?P<exponent>\d+(?:\.\d*)?[eE][-+]?\d+)
    | (?P<number>\d+)
    | (?P<heredoc><<-?(?P<marker>%(name)s)\r?\n)
    | (?P<comma>,)
    | (?P<operator>[^ \t\r])
    )"""
    % {b"name": _NAME, b"gap": _GAP, b"comment": _COMMENT},
    re.VERBOSE | re.DOTALL,
)
_SPACING = re.compile(rb"\s|%s" % _COMMENT, re.DOTALL)
_FOR = re.compile(rb"%sfor(?![\w\x80-\xff-])" % _GAP, re.DOTALL)
_QUOTED_TEXT = re.compile(rb'(?:[^"\\$%\n]++|\\.|\$\$\{|%%\{|[$%](?!\{))*+')
_LINE_OF_TEXT = re.compile(rb"(?:[^$%\n]++|\$\$\{|%%\{|[$%](?!\{))*+\n?")
_CLOSING = {b"(": b")", b"[": b"]", b"{": b"}"}
_ENDS_OF_TERMS = ("name", "number", "exponent", "spaced", "closing", "quote", "heredoc")


class _Inside(Enum):
    BODY = auto()  # a line break ends an argument or a block
    OBJECT = auto()  # a line break ends an item
    BRACKETS = auto()  # a line break is a space
    QUOTES = auto()
    HEREDOC = auto()
    TEMPLATE = auto()  # text that only the end of the file ends


class _Open(NamedTuple):
    inside: _Inside
    start: int
    closing: bytes = b""


def body(file: File) -> bytes:
    """Return a file of arguments and blocks, respelled. Raises `Unreadable` if it is plainly not one."""
    return _Respeller(file, _Inside.BODY).run()


def expression(file: File) -> bytes:
    """Return one expression, respelled. Raises `Unreadable` if its brackets or quotes do not match."""
    return _Respeller(file, _Inside.BRACKETS).run()


def template(file: File) -> bytes:
    """Return a template without quotes, respelled. Raises `Unreadable` if a `${` or a `%{` is left open."""
    return _Respeller(file, _Inside.TEMPLATE).run()


class _Respeller:
    def __init__(self, file: File, inside: _Inside) -> None:
        self._file = file
        self._original = file.content
        self._result = bytearray(file.content)
        self._open = [_Open(inside, 0)]
        self._previous = "newline"  # the kind of the last token of code

    def run(self) -> bytes:
        at = 0
        if self._original.startswith(codecs.BOM_UTF8):
            at = self._write(0, len(codecs.BOM_UTF8), b"")
        while at < len(self._original):
            innermost = self._open[-1]
            if innermost.inside is _Inside.QUOTES:
                at = self._quoted_text(at)
            elif innermost.inside in (_Inside.HEREDOC, _Inside.TEMPLATE):
                at = self._line_of_text(at, innermost)
            elif token := _CODE.match(self._original, at):
                at = self._code(token, innermost)
            else:
                break
        if len(self._open) > 1:
            raise self._file.invalid(self._open[-1].start)
        return bytes(self._result)

    def _write(self, start: int, end: int, text: bytes) -> int:
        """Replace a range with this text and then spaces, and return its end."""
        self._result[start:end] = text.ljust(end - start)
        return end

    def _code(self, token: re.Match[bytes], innermost: _Open) -> int:
        kind = token.lastgroup or ""
        start, end = token.span(kind)
        if kind == "comment":
            return self._write(start, end, b"")
        if innermost.inside is _Inside.BODY:
            self._check_lines(kind, start)
        match kind:
            case "newline" if innermost.inside is _Inside.OBJECT:
                if self._previous not in ("opening", "comma", "newline"):
                    self._write(start, end, b",")
            case "spaced":
                self._write(start, end, _SPACING.sub(b"", token[kind]))
            case "exponent":
                self._write(start, end, b"0" * (end - start))
            case "quote":
                self._open.append(_Open(_Inside.QUOTES, start))
            case "heredoc":
                self._open.append(_Open(_Inside.HEREDOC, start, token["marker"]))
                self._write(start, end, b'"')
            case "opening":
                self._open.append(_Open(self._opened_by(token, innermost), start, _CLOSING[token[kind]]))
            case "closing":
                if token[kind] != innermost.closing:
                    raise self._file.invalid(start)
                self._open.pop()
        self._previous = kind
        return end

    def _check_lines(self, kind: str, start: int) -> None:
        """Reject an argument that runs over a line break with no brackets around it."""
        ends_early = kind == "newline" and self._previous == "operator"
        if ends_early or (self._previous == "newline" and kind not in ("name", "closing", "newline")):
            raise self._file.invalid(start)

    def _opened_by(self, token: re.Match[bytes], around: _Open) -> _Inside:
        if token["opening"] != b"{":
            return _Inside.BRACKETS
        if around.inside is _Inside.BODY and self._previous in _ENDS_OF_TERMS:
            return _Inside.BODY
        return _Inside.BRACKETS if _FOR.match(self._original, token.end()) else _Inside.OBJECT

    def _blank(self, text: re.Pattern[bytes], at: int) -> int:
        found = text.match(self._original, at)
        return self._write(at, found.end(), b"") if found else at

    def _quoted_text(self, at: int) -> int:
        at = self._blank(_QUOTED_TEXT, at)
        if not self._original.startswith(b'"', at):
            return self._open_sequence(at)
        self._close_text()
        return at + 1

    def _line_of_text(self, at: int, around: _Open) -> int:
        end = self._blank(_LINE_OF_TEXT, at)
        line = self._original[at:end]
        is_to_the_end = line.endswith(b"\n") or end == len(self._original)
        if not is_to_the_end:
            return self._open_sequence(end)
        if around.inside is _Inside.HEREDOC and self._original[at - 1] == ord("\n") and line.strip() == around.closing:
            self._close_text()
            after_marker = at + len(line.rstrip())
            self._result[after_marker:end] = self._original[after_marker:end]
            return self._write(after_marker - 1, after_marker, b'"')
        return end

    def _open_sequence(self, at: int) -> int:
        if not self._original.startswith((b"${", b"%{"), at):
            raise self._file.invalid(at)
        self._open.append(_Open(_Inside.BRACKETS, at, b"}"))
        return at + 2

    def _close_text(self) -> None:
        self._open.pop()
        self._previous = "quote"
