"""Splits HCL into its arguments and blocks, keeping each one's text as it was written. It evaluates nothing."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

_COMMENT = r"(?:\#|//)[^\n]*|/\*.*?\*/"
_GAP = re.compile(rf"(?:\s+|{_COMMENT})*+", re.DOTALL)
_WORD = re.compile(r'([^\W\d][\w-]*)|"([^"\n]*)"')
_IN_CODE = re.compile(rf'(?P<comment>{_COMMENT})|<<-?(?P<marker>[\w-]+)\r?\n|["\n(\[{{}}\])]|\Z', re.DOTALL)
_IN_STRING = re.compile(r'\\.|\$\$\{|%%\{|[$%]\{|["\n]|\Z')
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_LITERAL = re.compile(
    r'"[^"]*"|<<-?([\w-]+)\r?\n(?:(?![ \t]*\1\s*$).*\n)*[ \t]*\1|true|false|[\d\s.,\[\]]+', re.MULTILINE
)
_NAMING = ("source", "version", "provider", "alias")  # arguments whose text chooses a module or a provider


class Malformed(ValueError):
    """The text is not HCL. The message gives the line, and never quotes it."""

    def __init__(self, text: str, offset: int) -> None:
        line = text.count("\n", 0, offset) + 1
        super().__init__(f"line {line} is not valid HCL")


class Item(NamedTuple):
    """An argument and its expression, or a block and its body."""

    words: tuple[str, ...]  # the name, and then a block's labels
    text: str
    is_block: bool


def items(text: str) -> Iterator[Item]:
    """Returns the arguments and blocks at the top level of a file or a body. Raises Malformed."""
    at = 0
    while (at := _after_gap(text, at)) < len(text):
        start, words = at, []
        while word := _WORD.match(text, at):
            words.append(word[1] or word[2])
            at = _after_gap(text, word.end())
        is_block = text.startswith("{", at)
        if not words or text[start] == '"' or not (is_block or (len(words) == 1 and text.startswith("=", at))):
            raise Malformed(text, start)
        try:
            end = _end_of_code(text, at + 1, "}" if is_block else "")
        except (ValueError, RecursionError):
            raise Malformed(text, start) from None
        if not (content := text[at + 1 : end].strip()) and not is_block:
            raise Malformed(text, start)
        yield Item(tuple(words), content, is_block)
        at = end + is_block


def without_literals(text: str) -> list[Any]:
    """Returns a body's blocks and arguments, less the plain values, which refer to nothing. Raises Malformed."""
    found: list[Any] = []
    for words, content, is_block in items(text):
        if is_block and words != ("terraform",):
            found.append((words, without_literals(content)))
        else:
            is_plain = not (is_block or words[0] in _NAMING or "${" in content or "%{" in content)
            found.append((words, None if is_plain and _LITERAL.fullmatch(content) else content))
    return found


def _after_gap(text: str, at: int) -> int:
    gap = _GAP.match(text, at)
    return gap.end() if gap else at


def _end_of_code(text: str, at: int, closing: str) -> int:
    """Returns where the closing bracket is or, if none is awaited, where the line's code ends."""
    while found := _IN_CODE.search(text, at):
        token, at = found[0], found.end()
        if token == closing or (not closing and (token == "\n" or token.startswith(("#", "//")))):
            return found.start()
        if token in _CLOSING:
            at = _end_of_code(text, at, _CLOSING[token]) + 1
        elif token == '"':
            at = _after_string(text, at)
        elif found["marker"] and (last := re.compile(rf"(?m)^[ \t]*{found['marker']}[ \t\r]*$").search(text, at)):
            at = last.end()
        elif not (token == "\n" or found["comment"]):
            break
    raise ValueError


def _after_string(text: str, at: int) -> int:
    while (found := _IN_STRING.search(text, at)) and found[0] not in ("", "\n"):
        if found[0] == '"':
            return found.end()
        at = _end_of_code(text, found.end(), "}") + 1 if found[0] in ("${", "%{") else found.end()
    raise ValueError
