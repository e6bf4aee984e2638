"""The timeline, which shows when each resource was applied and how long it took."""

from collections.abc import Callable
from heapq import nlargest

from tfstages.model.text import duration
from tfstages.render.board import Board
from tfstages.render.lines import tag
from tfstages.render.timeline import Period, timeline
from tfstages.ui.spans import Spans, fit, shorten
from tfstages.ui.style import look
from tfstages.ui.widgets.pane import Pane

_MOST_ROWS_FOLLOWED_CLOSELY = 500  # With more, recomputing on every event is slow, so it is done once a second.


class TimelinePane(Pane):
    """A pane with a bar for each resource, longest first.

    With `brief`, it shows only the longest that fit, in the order in which they started.
    """

    def __init__(self, board: Callable[[], Board], now: Callable[[], float], *, brief: bool = False) -> None:
        super().__init__("timeline")
        self._board, self._now, self._brief = board, now, brief
        self._periods: list[Period] = []
        self._total = 0.0
        self._made_for: object = None

    def length(self) -> int:
        """Return the number of bars."""
        return len(self._periods)

    def heading(self) -> Spans:
        """Return the title."""
        return [("Timeline" if self._brief else "Timeline, longest first", "")]

    def remark(self) -> Spans:
        """Return the total time spent applying."""
        return [(f"{duration(self._total)} of work", "dim")] if self._periods else []

    def lines(self, width: int, height: int) -> list[Spans]:
        """Return the visible bars, recomputing them if the run has moved on."""
        board, now = self._board(), self._now()
        news = board.last_at if len(board.rows) <= _MOST_ROWS_FOLLOWED_CLOSELY else board.end
        if (moment := (board, news, int(now), height)) != self._made_for:
            periods, self._total = timeline(board.rows.values(), now)
            longest = nlargest(height if self._brief else len(periods), periods, key=lambda period: period.seconds)
            self._periods = sorted(longest, key=lambda period: period.start) if self._brief else longest
            self._made_for = moment
        if not self._periods:
            return [[("Nothing has been applied in this run.", "dim")]]
        self.move(0)
        return [self._line(period, width) for period in self._periods[self.top : self.top + height]]

    def _line(self, period: Period, width: int) -> Spans:
        name_width = min(width // 2, 60)
        track = max(1, width - name_width - 8)
        scale = track / max(self._total, 0.001)
        start = min(round(period.start * scale), track - 1)
        length = max(1, min(round((period.start + period.seconds) * scale), track) - start)
        glyph, style = look(period.row.status)
        seconds = f"{period.seconds:.1f}s" if period.seconds < 10 and period.row.ended else duration(period.seconds)
        board = self._board()
        name = tag(shorten(board.tag_of(period.row.root, period.row.stage), name_width // 3))
        address = shorten(period.row.address, name_width - 2 - len(name))
        return [
            *fit([(f"{glyph} ", style), (name, "cyan"), (address, "")], name_width),
            (f"{seconds:>7} ", ""),
            (" " * start, ""),
            ("■" * length, style),
        ]
