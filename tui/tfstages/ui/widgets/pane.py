"""Scrolling panes with a title. They draw only the visible lines, so their content can be of any length."""

from textual import events as terminal
from textual.geometry import Size
from textual.message import Message

from tfstages.ui.spans import Spans, apart, fit
from tfstages.ui.widgets.canvas import Canvas

WIDE = 160  # From this many columns, panes are placed side by side.
_TALL = 32  # From this many lines, panes have room for a frame.
_WHEEL_LINES = 3


def is_roomy(terminal_size: Size) -> bool:
    """Return whether the terminal is large enough for frames around the panes."""
    return terminal_size.height >= _TALL or (terminal_size.width >= WIDE and terminal_size.height >= 24)


class Pane(Canvas):
    """Scrolling lines under a title, in a frame if the terminal has room. `top` is the first visible line."""

    DEFAULT_CSS = "Pane { height: 1fr; }"

    class Touched(Message):
        """Posted when a pane is clicked or scrolled. `opened` means a double click."""

        def __init__(self, pane: "Pane", *, opened: bool = False) -> None:
            super().__init__()
            self.pane, self.opened = pane, opened

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id)
        self.top = 0
        self.active = False

    @property
    def inner(self) -> Size:
        """The size left for lines, inside the title and frame."""
        framed = is_roomy(self.app.size)
        return Size(max(1, self.size.width - (4 if framed else 2)), max(1, self.size.height - 1 - framed))

    def length(self) -> int:
        """Return the number of lines, visible or not."""
        return 0

    def lines(self, width: int, height: int) -> list[Spans]:
        """Return the visible lines, starting at `top`, which this may adjust."""
        raise NotImplementedError

    def heading(self) -> Spans:
        """Return the title."""
        raise NotImplementedError

    def remark(self) -> Spans:
        """Return the text at the right end of the title line."""
        return []

    def move(self, lines: int) -> None:
        """Scroll down by this many lines, or up if it is negative."""
        self.top = max(0, min(self.top + lines, self.length() - self.inner.height))

    def sideways(self, step: int) -> None:
        """Handle Left (-1) or Right (1). By default they do nothing."""

    def toggle(self) -> None:
        """Handle Space, which by default scrolls down a page."""
        self.move(self.inner.height - 1)

    def click(self, line: int) -> None:
        """Handle a click on a line, counted from the first visible one."""

    def draw(self, width: int, height: int) -> list[Spans]:
        """Return the visible lines with their title, frame and scrollbar."""
        inner, framed = self.inner, is_roomy(self.app.size)
        edge = "cyan" if self.active else "dim"
        lines = self.lines(*inner)[: inner.height]
        lines += [[]] * (inner.height - len(lines))
        heading = [(text, f"bold {style}" if self.active else style) for text, style in self.heading()]
        remark = [(" ", ""), *remark, (" ", "")] if (remark := self.remark()) else []
        title = apart([(" ", ""), *heading, (" ", "")], remark, width - 4, ("─", edge))
        rows = [[("┌─" if framed else "──", edge), *title, ("─┐" if framed else "──", edge)]]
        left, right = ([("│", edge), (" ", "")], [(" ", ""), ("│", edge)]) if framed else ([(" ", "")], [(" ", "")])
        thumb = self._thumb(inner.height)
        for y, line in enumerate(lines):
            rows.append([*left, *fit(line, inner.width), *([*right[:-1], ("┃", edge)] if y in thumb else right)])
        return [*rows, *[[(f"└{'─' * (width - 2)}┘", edge)]] * framed]

    def _thumb(self, height: int) -> range:
        length = self.length()
        if length <= height:
            return range(0)
        size = max(1, height * height // length)
        start = round((height - size) * min(1, self.top / (length - height)))
        return range(start, start + size)

    def on_click(self, event: terminal.Click) -> None:
        """Pass a click to `click`, and tell the screen."""
        if 0 < event.y <= self.inner.height:
            self.click(event.y - 1)
        self.post_message(self.Touched(self, opened=event.chain == 2))

    def on_mouse_scroll_down(self) -> None:
        """Scroll down, and tell the screen."""
        self.move(_WHEEL_LINES)
        self.post_message(self.Touched(self))

    def on_mouse_scroll_up(self) -> None:
        """Scroll up, and tell the screen."""
        self.move(-_WHEEL_LINES)
        self.post_message(self.Touched(self))


class Chooser(Pane):
    """A pane with a cursor, which scrolls to keep the cursor visible."""

    cursor = 0

    def line(self, number: int, width: int) -> Spans:
        """Return the line with this number."""
        raise NotImplementedError

    def move(self, lines: int) -> None:
        """Move the cursor down by this many lines, or up if it is negative."""
        self.cursor = max(0, min(self.cursor + lines, self.length() - 1))

    def click(self, line: int) -> None:
        """Put the cursor on the clicked line."""
        if self.top + line < self.length():
            self.move(self.top + line - self.cursor)

    def lines(self, width: int, height: int) -> list[Spans]:
        """Return the visible lines, scrolling to keep a margin around the cursor."""
        margin = min(2, (height - 1) // 2)
        top = max(self.cursor + margin - height + 1, min(self.top, self.cursor - margin))
        self.top = max(0, min(top, self.length() - height))
        return [self.line(number, width) for number in range(self.top, min(self.top + height, self.length()))]
