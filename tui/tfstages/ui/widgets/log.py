"""The log pane. It reads only the visible lines from disk."""

import re
import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import chain

from tfstages.model.events import Log
from tfstages.records.log_index import LogIndex
from tfstages.render.lines import tag
from tfstages.render.outline import Item
from tfstages.ui.spans import Spans, safe, shorten, width_of, wrap
from tfstages.ui.style import TONES
from tfstages.ui.widgets.pane import Pane

_WIDTH_WITH_TIMES = 90
_COLUMNS_PER_STEP = 20
_WIDEST_NAME = 24


class LogPane(Pane):
    """A pane that follows the log, and can be paused, searched, and narrowed to a stage, module or resource."""

    def __init__(self, name_of: Callable[[Log], str]) -> None:
        """`name_of` gives the name that leads a line of the whole log, or nothing."""
        super().__init__("log")
        self._name_of = name_of
        self.search = ""
        self.activity = ""  # what the engine is at while the log is silent, as when it refreshes
        self.show(LogIndex(), None)

    def show(self, index: LogIndex, subject: Item | None) -> None:
        """Follow the log of `subject`, or the whole log if it is None."""
        self._index, self.subject = index, subject
        self._mark: int | None = None  # a position among the lines shown
        self._left = 0
        self.following = True
        self._known = -1
        self.catch_up()

    def catch_up(self) -> None:
        """Take in new log lines. They appear only through this call, so the screen controls how often it repaints."""
        if self._known == len(self._index):
            return
        index, subject, self._known = self._index, self.subject, len(self._index)
        self._numbers: Sequence[int]
        if subject is None:
            self._numbers = range(len(index))
        elif subject.kind == "stage":
            self._numbers = index.of_stage(subject.stage)
        else:
            self._numbers = (index.of_module if subject.kind == "module" else index.of_resource)(
                subject.root, subject.address
            )
        self._length = len(self._numbers)

    def length(self) -> int:
        """Return the number of log lines taken in."""
        return self._length

    def heading(self) -> Spans:
        """Return the title, which names the subject."""
        subject = self.subject and (self.subject.address or f"stage {self.subject.stage or '(none)'}")
        return [(f"Log of {subject}" if subject else "Log", "")]

    def remark(self) -> Spans:
        """Return whether the log is following, or the line at which it is paused."""
        if self.following and self.activity:
            return [(shorten(self.activity, self.size.width - 12 - width_of(self.heading())), "dim")]
        if self.following:
            return [("following", "dim")] * self.active
        return [("paused", "bold yellow"), (f" at line {(self._mark or self.top) + 1} of {self._length}", "dim")]

    def _rows(self, position: int, line: Log, width: int, height: int) -> list[Spans]:
        """Return the rows of one log line, which is wrapped unless the pane is scrolled sideways."""
        text = safe(line.text[self._left : self._left + width * height])
        style = "reverse" if position == self._mark else TONES[line.level]
        if self.search:
            pieces = re.split(f"({re.escape(self.search)})", text, flags=re.IGNORECASE)
            spans = [(piece, f"{style} bold underline" if n % 2 else style) for n, piece in enumerate(pieces)]
        elif line.address and not style and text.startswith(line.address):
            spans = [(line.address, "dim"), (text.removeprefix(line.address), "")]
        else:
            spans = [(text, style)]
        if name := "" if self.subject else self._name_of(line):
            spans.insert(0, (tag(shorten(name, _WIDEST_NAME)), "cyan"))
        clock = time.strftime("%H:%M:%S ", time.localtime(line.at)) if width >= _WIDTH_WITH_TIMES else ""
        rows = [spans] if self._left else wrap(spans, width - len(clock))[:height]
        return [[(" " * len(clock), "") if n else (clock, "dim"), *row] for n, row in enumerate(rows)]

    def _fill(self, positions: range, width: int, height: int) -> list[list[Spans]]:
        filled: list[list[Spans]] = []
        positions, used = positions[:height], 0
        for position, line in zip(positions, self._index.read(self._numbers[p] for p in positions), strict=True):
            if used >= height:
                break
            filled.append(self._rows(position, line, width, height))
            used += len(filled[-1])
        return filled

    def _end(self, width: int, height: int) -> list[list[Spans]]:
        return self._fill(range(self._length - 1, -1, -1), width, height)[::-1]

    def lines(self, width: int, height: int) -> list[Spans]:
        """Return the visible rows, which are the last ones while following."""
        if not self._length:
            return [[("Nothing has been logged" + (" for this." if self.subject else " yet."), "dim")]]
        if not self.following:
            return list(chain.from_iterable(self._fill(range(self.top, self._length), width, height)))
        end = self._end(width, height)
        self.top = self._length - len(end)
        return list(chain.from_iterable(end))[-height:]

    def move(self, lines: int) -> None:
        """Scroll. Scrolling up pauses the log, and reaching the end follows it again."""
        last_top = self._length - len(self._end(*self.inner))
        self.top = max(0, min((last_top if self.following else self.top) + lines, last_top))
        self._mark, self.following = None, lines > 0 and self.top == last_top

    def toggle(self) -> None:
        """Pause or follow."""
        self._mark, self.following = None, not self.following

    def sideways(self, step: int) -> None:
        """Scroll left (-1) or right (1)."""
        self._left = max(0, self._left + step * _COLUMNS_PER_STEP)

    def find(self, *, backwards: bool = False) -> bool:
        """Go to the next line that contains the search text, wrapping around. Return whether there is one."""
        numbers, end = self._numbers, self._length
        here = self._mark if self._mark is not None else end if backwards else -1 if self.following else self.top - 1
        split = here if backwards else here + 1
        before, after = numbers[:split], numbers[split:end]
        order = chain(reversed(before), reversed(after)) if backwards else chain(after, before)
        found = self._index.search(self.search, order)
        return found is not None and self._jump(bisect_left(numbers, found))

    def next_error(self) -> bool:
        """Go to the next error, wrapping around. Return whether there is one."""
        numbers = self._numbers
        places = ((bisect_left(numbers, number), number) for number in self._index.errors)
        shown = [position for position, number in places if position < self._length and numbers[position] == number]
        here = -1 if self._mark is None else self._mark
        return bool(shown) and self._jump(shown[bisect_right(shown, here) % len(shown)])

    def _jump(self, position: int) -> bool:
        width, height = self.inner
        above = self._fill(range(position - 1, -1, -1), width, height // 3)
        fitting = len(above) - (sum(map(len, above)) > height // 3)
        self._mark, self.top, self.following = position, position - fitting, False
        return True
