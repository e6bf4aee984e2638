"""A pane of wrapped text, such as a plan."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate, chain

from tfstages.model.review import Change
from tfstages.render.lines import Heading
from tfstages.render.present import SIGNS, Line, Parts
from tfstages.ui.spans import Spans, highlighted, shorten, toned, wrap
from tfstages.ui.widgets.pane import Pane

_NEVER_FOLDED = ("warning", "replace")


@dataclass
class _Section:
    """A line, and the indented lines below it."""

    lines: list[Parts]
    folds: bool = False
    folded: bool = False
    rows: list[Spans] = field(default_factory=list)

    def lay_out(self, width: int, everything: bool) -> None:
        first, *rest = self.lines
        if everything and isinstance(first, Heading):
            rest = list(chain.from_iterable(map(_single_lines, first.unfolded())))
        shown = [parts for parts in rest if not self.folded or parts[0].tone in _NEVER_FOLDED]
        if len(shown) < len(rest):
            first = [*first, Line(f"  … {len(rest) - len(shown)} more", "quiet")]
        self.rows = [row for parts in (first, *shown) for row in wrap(toned(parts), width)]


def _single_lines(parts: Parts) -> list[Parts]:
    if len(parts) > 1 or isinstance(parts, Heading):
        return [parts]
    return [[Line(text, parts[0].tone)] for text in parts[0].text.split("\n")]


class Document(Pane):
    """A pane of wrapped text, in which the lines below each planned change's heading can be folded."""

    def __init__(self, title: str, lines: Iterable[Parts]) -> None:
        super().__init__()
        self._title = title
        self.shows_everything = False
        self.show(lines)

    def show(self, lines: Iterable[Parts]) -> None:
        """Replace the text, with every change open."""
        self._sections: list[_Section] = []
        for parts in chain.from_iterable(map(_single_lines, lines)):
            if self._sections and parts[0].text.startswith(" "):
                self._sections[-1].lines.append(parts)
            else:
                self._sections.append(_Section([parts], parts[0].tone in SIGNS))
        self.changes = [number for number, section in enumerate(self._sections) if section.folds]
        self.has_more = any(isinstance(section.lines[0], Heading) for section in self._sections)
        self._current = 0  # among the changes
        self._starts = [0]
        self._width = 0

    @property
    def current_change(self) -> Change | None:
        """The planned change that is selected, if there is one."""
        heading = self._sections[self.changes[self._current]].lines[0] if self.changes else None
        return heading.change if isinstance(heading, Heading) else None

    @property
    def _gutter(self) -> int:
        return 2 if self.changes else 0

    def _lay_out(self, sections: Iterable[_Section]) -> None:
        for section in sections:
            section.lay_out(max(self._width, 20) - self._gutter, self.shows_everything)
        self._starts = [0, *accumulate(len(section.rows) for section in self._sections)]

    def length(self) -> int:
        """Return the number of rows, after wrapping and folding."""
        return self._starts[-1]

    def heading(self) -> Spans:
        """Return the title, shortened to fit."""
        return [(shorten(self._title, self.size.width - 6), "")]

    @property
    def lines_below(self) -> int:
        """The number of rows below the visible ones. Reading it wraps the text again if the width has changed."""
        if self._width != self.inner.width and self.size:
            self._width = self.inner.width
            self._lay_out(self._sections)
        return max(0, self.length() - self.top - self.inner.height)

    def lines(self, width: int, height: int) -> list[Spans]:
        """Return the visible rows."""
        if not self.lines_below:
            self.top = max(0, self.length() - height)
        return [self._row(number) for number in range(self.top, min(self.top + height, self.length()))]

    def _section_at(self, row: int) -> int:
        return bisect_right(self._starts, row) - 1

    def _row(self, number: int) -> Spans:
        at = self._section_at(number)
        section, row = self._sections[at], self._sections[at].rows[number - self._starts[at]]
        if not (section.folds and number == self._starts[at]):
            return [(" " * self._gutter, ""), *row]
        marker: Spans = [("▸" if section.folded else "▾", "dim")]
        return [*(highlighted(marker) if at == self.changes[self._current] else marker), (" ", ""), *row]

    def move(self, lines: int) -> None:
        """Scroll, and pick a visible change as the current one if it has gone out of view."""
        super().move(lines)
        if self.changes:
            first, last = self._section_at(self.top), self._section_at(self.top + self.inner.height - 1)
            if not first <= self.changes[self._current] <= last:
                self._current = max(0, bisect_right(self.changes, first if lines > 0 else last) - 1)

    def next_change(self, step: int) -> None:
        """Go to the next (1) or previous (-1) change, wrapping around."""
        if self.changes:
            self._current = (self._current + step) % len(self.changes)
            self._reveal()

    def _reveal(self) -> None:
        at = self.changes[self._current]
        if at + 1 < len(self._starts):
            self.top = min(self._starts[at], max(self.top, self._starts[at + 1] - self.inner.height))

    def _fold(self, numbers: list[int], folded: bool) -> None:
        for number in numbers:
            self._sections[number].folded = folded
        self._lay_out(self._sections[number] for number in numbers)
        self._reveal()

    def sideways(self, step: int) -> None:
        """Fold (-1) or unfold (1) the current change."""
        if self.changes:
            self._fold([self.changes[self._current]], step < 0)

    def toggle(self) -> None:
        """Fold or unfold the current change. In text without changes, scroll down a page."""
        if self.changes:
            self.sideways(1 if self._sections[self.changes[self._current]].folded else -1)
        else:
            super().toggle()

    def fold_all(self) -> None:
        """Fold every change, or unfold them if all are folded."""
        if self.changes:
            self.top = self._current = 0
            self._fold(self.changes, not all(self._sections[number].folded for number in self.changes))
            self.top = 0

    def toggle_everything(self) -> None:
        """Show all that the changes leave out, or go back to the short form. The top change stays in view."""
        if self.has_more and self._width:
            at = self._section_at(self.top)
            self.shows_everything = not self.shows_everything
            for section in self._sections:
                section.folded = False
            self._lay_out(self._sections)
            if self.changes and self.changes[self._current] > at:
                at = self.changes[self._current]
            self.top = self._starts[at] if self.top or self._current else 0

    def click(self, line: int) -> None:
        """Make the clicked change the current one. A click on its heading also folds or unfolds it."""
        if (at := self._section_at(self.top + line)) in self.changes:
            self._current = self.changes.index(at)
            if self._starts[at] == self.top + line:
                self.toggle()
