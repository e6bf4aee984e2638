"""The list of stages and their resources, grouped by module."""

import time
from collections.abc import Callable
from typing import NamedTuple

from rich.cells import set_cell_size
from rich.text import Text
from textual import events as terminal
from textual.geometry import Size
from textual.message import Message

from tfstages.model import address as addresses
from tfstages.model.board import Board, Row, StageRow
from tfstages.model.summary import elapsed
from tfstages.model.text import clean, duration
from tfstages.ui.lines import LineView
from tfstages.ui.style import TONES, look, shorten

NO_STAGE = "in no stage"
_WIDEST_NAME = 70


class Selection(NamedTuple):
    """A stage, a module or a resource."""

    stage: str | None
    root: str = ""
    address: str | None = None


def _module_of(address: str) -> str:
    return ".".join(map(str, addresses.parse(address).parts[:-1]))


class ResourceList(LineView):
    class Moved(Message):
        pass

    def __init__(self, now: Callable[[], float] = time.time) -> None:
        super().__init__()
        self._board = Board()
        self._now = now
        self._items: list[Selection] = []
        self._cursor = 0
        self._name_width = 0
        self._drawn: list[Text | None] = []
        self.filter = ""

    @property
    def selection(self) -> Selection | None:
        return self._items[self._cursor] if self._items else None

    def row(self, item: Selection | None) -> Row | None:
        return self._board.rows.get((item.root, item.address)) if item and item.address else None

    def _matches(self, row: Row) -> bool:
        words = f"{row.address} {row.status} {row.action or ''} {'tainted' * row.tainted} {row.stage or ''}".lower()
        return all(word in words for word in self.filter.lower().split())

    def rebuild(self, board: Board) -> None:
        self._board, selected = board, self.selection
        grouped: dict[str | None, list[Row]] = {name: [] for name in board.stages}
        for row in board.rows.values():
            if not self.filter or self._matches(row):
                grouped.setdefault(row.stage if row.stage in grouped else None, []).append(row)
        self._items, self._name_width = [], max((len(name) for name in board.stages), default=0)
        for stage, rows in grouped.items():
            if rows or not self.filter:
                self._items.append(Selection(stage))
            module = ""
            for row in sorted(
                rows, key=lambda row: (row.address.startswith("module."), addresses.sort_key(row.address))
            ):
                if row.address.startswith("module.") and (own := _module_of(row.address)) != module:
                    self._items.append(Selection(stage, row.root, module := own))
                self._items.append(Selection(stage, row.root, row.address))
                self._name_width = max(self._name_width, len(row.address) - len(module) + 4)
        self.virtual_size = Size(0, len(self._items))
        if selected in self._items:
            self._cursor = self._items.index(selected)
        self._cursor = max(0, min(self._cursor, len(self._items) - 1))
        if selected != self.selection:
            self.post_message(self.Moved())
        self.repaint_changed()

    def repaint_changed(self) -> None:
        """Over a slow link, a line that reads the same is not worth sending."""
        top = self.scroll_offset.y
        drawn, self._drawn = self._drawn, [self.text_at(top + y) for y in range(self.size.height)]
        for y, text in enumerate(self._drawn):
            if y >= len(drawn) or drawn[y] != text:
                self.refresh_line(top + y)

    def select(self, wanted: Callable[[Selection], bool], *, after_cursor: bool = False) -> bool:
        start = self._cursor + 1 if after_cursor else 0
        order = (number % len(self._items) for number in range(start, start + len(self._items)))
        number = next((number for number in order if wanted(self._items[number])), None)
        if number is not None:
            self.action_move(number - self._cursor)
        return number is not None

    def action_move(self, lines: int) -> None:
        self._cursor = max(0, min(self._cursor + lines, len(self._items) - 1))
        self.reveal(self._cursor)
        self.repaint_changed()
        self.post_message(self.Moved())

    def on_click(self, event: terminal.Click) -> None:
        self.action_move(self.scroll_offset.y + event.y - self._cursor)

    def on_resize(self) -> None:
        self.call_after_refresh(self.reveal, self._cursor)

    def text_at(self, number: int) -> Text | None:
        if number >= len(self._items):
            return Text("  Nothing matches the filter.", "dim") if number == 0 and self.filter else None
        item = self._items[number]
        width = max(16, min(self._name_width + 2, _WIDEST_NAME, self.text_width - 37))
        if row := self.row(item):
            text = self._resource(row, width)
        elif item.address:
            text = Text(f"    {shorten(clean(item.address), self.text_width - 4)}", "dim")
        else:
            text = self._stage(self._board.stages.get(item.stage or ""), width)
        if number != self._cursor:
            return text
        # One style for the whole bar, so that it reads on any background and with no colour at all.
        return Text(set_cell_size(text.plain, self.text_width), "reverse" if self.has_focus else "underline")

    def _time(self, item: Row | StageRow) -> str:
        seconds = elapsed(item, self._now())
        return "" if seconds is None else duration(seconds)

    def _stage(self, stage: StageRow | None, width: int) -> Text:
        if stage is None:
            return Text(f"  {NO_STAGE}", "bold")
        glyph, style = look(stage.status)
        return Text.assemble(
            (f"{glyph} ", style),
            (set_cell_size(shorten(clean(stage.name), width + 10), width + 11), "bold"),
            (f"{stage.status:<12}", style),
            f"{self._time(stage):>6} ",
            (clean(stage.note or stage.description), "dim"),
        )

    def _resource(self, row: Row, width: int) -> Text:
        glyph, style = look(row.status)
        module = _module_of(row.address) if row.address.startswith("module.") else ""
        indent = "    " if module else "  "
        name = shorten(clean(row.address[len(module) :].lstrip(".")), width + 2 - len(indent) - 1)
        status = {"may exist outside state": "may exist"}.get(row.status, row.status)
        return Text.assemble(
            (f"{indent}{glyph} ", style),
            set_cell_size(name, width + 2 - len(indent)),
            (f"{row.action or '':<9}", TONES.get(row.action or "plain", "")),
            (f"{status:<12}", style),
            f"{self._time(row):>6} ",
            ("tainted" * row.tainted, "bold magenta"),
        )

    def on_focus(self) -> None:
        self.refresh()

    def on_blur(self) -> None:
        self.refresh()
