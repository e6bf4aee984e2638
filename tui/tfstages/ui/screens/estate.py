"""The page that shows every stage in every environment."""

import time
from collections.abc import Callable, Iterable

from textual.widget import Widget

from tfstages.model.commands import Apply, Command, Rollback
from tfstages.model.estate import Cell, EstateView
from tfstages.render import estate
from tfstages.render.estate import Table
from tfstages.render.lines import Line
from tfstages.ui.keys import Hint
from tfstages.ui.screens.pager import Header, Page
from tfstages.ui.spans import Spans, fit, highlighted, paragraph, shorten
from tfstages.ui.style import look
from tfstages.ui.widgets.canvas import Bar
from tfstages.ui.widgets.pane import Chooser

_WIDEST_NAME = 24
_NARROWEST_COLUMN = 14
_LINES_OF_DETAIL = 4


class _Grid(Chooser):
    """A row for each stage and a column for each environment, under a line of their names. It scrolls both ways."""

    def __init__(self) -> None:
        super().__init__()
        self.column = 0
        self._first_column = 0
        self.show(None)

    def show(self, view: EstateView | None) -> None:
        self.view, self._now = view, time.time()
        self._table = estate.table_of(view) if view else Table([], {})
        self._names = list(self._table.rows)
        self._name_width = min(max(map(len, self._names), default=0), _WIDEST_NAME)
        texts = (estate.facts(cell, self._now) for cell in (view.cells if view else ()))
        self._column_width = max(_NARROWEST_COLUMN, max(map(len, texts), default=0) + 3)
        self.move(0)
        self.sideways(0)

    @property
    def cell(self) -> Cell | None:
        if not self._names:
            return None
        return self._table.rows[self._names[self.cursor]][self._table.environments[self.column]]

    def length(self) -> int:
        return len(self._names)

    def heading(self) -> Spans:
        return [("Estate" if self.view else "Estate: reading the records…", "")]

    def remark(self) -> Spans:
        return [(estate.LEGEND, "dim")]

    def sideways(self, step: int) -> None:
        self.column = max(0, min(self.column + step, len(self._table.environments) - 1))

    def click(self, line: int) -> None:
        super().click(max(0, line - 1))

    def _visible(self, width: int) -> range:
        across = max(1, (width - self._name_width - 1) // self._column_width)
        self._first_column = max(self.column - across + 1, min(self._first_column, self.column))
        return range(self._first_column, min(self._first_column + across, len(self._table.environments)))

    def lines(self, width: int, height: int) -> list[Spans]:
        visible, names = self._visible(width), self._table.environments
        heading: Spans = [(("←" if visible.start else "").rjust(self._name_width + 1), "cyan")]
        heading += [(shorten(names[at], self._column_width - 2).ljust(self._column_width), "bold") for at in visible]
        heading = [*fit(heading, width - 1), ("→" if visible.stop < len(names) else "", "cyan")]
        return [heading, *super().lines(width, max(1, height - 1))]

    def line(self, number: int, width: int) -> Spans:
        name = self._names[number]
        spans = fit([(shorten(name, self._name_width), "")], self._name_width + 1)
        for at in self._visible(width):
            cell = self._table.rows[name][self._table.environments[at]]
            glyph, style = look(cell.outcome)
            own = fit([(f"{glyph} {estate.facts(cell, self._now)}", style)], self._column_width - 1)
            spans += [*(highlighted(own) if (number, at) == (self.cursor, self.column) else own), (" ", "")]
        return spans


class EstatePage(Page):
    """The estate, with all that is known of the selected cell below it. `start` begins a job on that cell's stage."""

    ACTIONS = Page.ACTIONS | {"E": "back", "s": "apply_stage", "z": "roll_back"}

    def __init__(self, header: Header, start: Callable[[Command], None]) -> None:
        self._grid, self._start = _Grid(), start
        super().__init__(self._grid, header)

    def body(self) -> Iterable[Widget]:
        """Return the table, and the lines on the selected cell."""
        return [self._grid, Bar(self._details)]

    def show(self, view: EstateView, warning: str) -> None:
        """Fill the table in."""
        self._grid.show(view)
        if warning:
            self.flash(warning)
        self.redraw()

    def _details(self, width: int) -> list[Spans]:
        cell, view = self._grid.cell, self._grid.view
        own = paragraph([Line(" ".join(estate.described(cell, time.time())))] if cell else [], width - 2, hang=0)
        gone = paragraph(
            (Line(estate.departure(root), "warning") for root in (view.departed[:2] if view else ())), width - 2, hang=0
        )
        rows = [*own[:_LINES_OF_DETAIL], *[[]] * (_LINES_OF_DETAIL - 1 - len(own)), *gone]
        return [[(" ", ""), *row] for row in rows]

    def hints(self) -> list[Hint]:
        """Return the hints for moving, acting on the selected cell and going back."""
        return [("↑↓←→", "move"), ("s", "apply this stage"), ("z", "roll it back"), ("escape", "back")]

    def _on_cell(self, kind: type[Apply | Rollback]) -> None:
        if cell := self._grid.cell:
            self.do_back()
            self._start(kind(stage=cell.stage))

    def do_apply_stage(self) -> None:
        """Go back to the main screen, and apply the selected stage."""
        self._on_cell(Apply)

    def do_roll_back(self) -> None:
        """Go back to the main screen, and roll back what its environment's newest run changed in the selected stage."""
        self._on_cell(Rollback)
