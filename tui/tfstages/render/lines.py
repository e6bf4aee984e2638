"""Lines of text with a tone, which each front end turns into its own colours."""

from collections.abc import Callable, Iterable
from typing import NamedTuple


class Line(NamedTuple):
    """Text in one tone: a whole line, or a part of one."""

    text: str
    tone: str = "plain"  # an action, or plain, quiet, heading, good, warning, error


Parts = list[Line]  # one line in several tones; plain output gives all of it the first


class Heading(list[Line]):
    """A line whose indented lines below have a longer form, which `unfolded` makes when it is asked for."""

    def __init__(self, parts: Parts, unfolded: Callable[[], Iterable[Parts]]) -> None:
        super().__init__(parts)
        self.unfolded = unfolded
