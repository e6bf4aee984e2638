"""The log: follows, pauses, searches, and reads only the lines in sight from disk."""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence

from rich.text import Text
from textual.binding import Binding
from textual.geometry import Size

from tfstages.model.events import Log
from tfstages.model.text import clean
from tfstages.store.log_index import LogIndex, Subject
from tfstages.ui.lines import LineView
from tfstages.ui.style import TONES

_WIDTH_WITH_TIMES = 100


class LogView(LineView):
    BINDINGS = [
        Binding("right", "pan(20)", show=False),
        Binding("left", "pan(-20)", show=False),
        Binding("space", "pause", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._index = LogIndex()
        self._wanted: Callable[[Subject], bool] | None = None
        self._filtered: list[int] = []
        self._seen = 0
        self._in_sight: dict[int, Log] = {}
        self._left = 0
        self._mark: int | None = None
        self._scrolling_to_end = False
        self.following = True
        self.search = ""

    @property
    def _numbers(self) -> Sequence[int]:
        return self._filtered if self._wanted else range(self._seen)

    def show(self, index: LogIndex, wanted: Callable[[Subject], bool] | None) -> None:
        self._index, self._wanted, self._filtered, self._seen = index, wanted, [], 0
        self._in_sight, self._mark, self.following = {}, None, True
        self.catch_up()
        self.refresh()

    def catch_up(self) -> None:
        before = len(self._numbers)
        if self._wanted:
            self._filtered += self._index.matching(self._wanted, self._seen)
        self._seen = len(self._index)
        if self.virtual_size.height != len(self._numbers):
            self.set_reactive(LogView.virtual_size, Size(0, len(self._numbers)))
            self._scroll_update(self.virtual_size)
            self._follow()
            if before < self.size.height:
                self.refresh()

    def _follow(self) -> None:
        if self.following:
            self._scrolling_to_end = True
            self.scroll_to(y=self.max_scroll_y, animate=False, immediate=True, force=True)
            self._scrolling_to_end = False

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if not self._scrolling_to_end:
            self.following = new_value >= self.max_scroll_y and self._mark is None

    def on_resize(self) -> None:
        following = self.following

        def settle() -> None:
            self.following = following
            self._follow()

        self.call_after_refresh(settle)

    def action_move(self, lines: int) -> None:
        self._mark = None
        super().action_move(lines)
        self.following = lines > 0 and self.scroll_y >= self.max_scroll_y
        self.refresh()

    def action_pause(self) -> None:
        self._mark, self.following = None, not self.following
        self._follow()

    def action_pan(self, columns: int) -> None:
        self._left = max(0, min(self._left + columns, self._index.widest))
        self.refresh()

    def find(self, *, backwards: bool = False) -> bool:
        """The next line with the search text, going round."""
        numbers, needle = self._numbers, self.search.lower()
        here = self._mark if self._mark is not None else len(numbers) if backwards else -1
        spans = (
            (range(here - 1, -1, -1), range(len(numbers) - 1, here - 1, -1))
            if backwards
            else (range(here + 1, len(numbers)), range(here + 1))
        )
        for span in spans:
            for position, line in zip(span, self._index.read(numbers[p] for p in span), strict=False):
                if needle in line.text.lower():
                    return self._jump(position)
        return False

    def next_error(self) -> bool:
        """The first line of the next run of error lines, going round."""
        numbers, errors = self._numbers, self._index.errors
        starts = [number for at, number in enumerate(errors) if at == 0 or errors[at - 1] != number - 1]
        shown = [p for number in starts if (p := bisect_left(numbers, number)) < len(numbers) and numbers[p] == number]
        if not shown:
            return False
        return self._jump(shown[bisect_right(shown, -1 if self._mark is None else self._mark) % len(shown)])

    def _jump(self, position: int) -> bool:
        self._mark = position
        self.scroll_to(y=max(0, position - self.size.height // 3), animate=False, immediate=True, force=True)
        self.following = False
        self.refresh()
        return True

    def text_at(self, number: int) -> Text | None:
        numbers = self._numbers
        if number >= len(numbers):
            return None
        if numbers[number] not in self._in_sight:
            wanted = numbers[number : number + self.size.height + 1]
            self._in_sight = dict(zip(wanted, self._index.read(wanted), strict=True))
        line = self._in_sight[numbers[number]]
        text = Text()
        if self.size.width >= _WIDTH_WITH_TIMES:
            text.append(time.strftime("%H:%M:%S ", time.localtime(line.at)), "dim")
        style = "reverse" if number == self._mark else TONES[line.level]
        text.append(clean(line.text[self._left : self._left + self.size.width + 1]), style)
        if self.search:
            text.highlight_words([self.search], "bold underline", case_sensitive=False)
        text.truncate(self.text_width, overflow="ellipsis")
        return text
