"""Widgets that draw lines of styled text, and send the terminal only the lines that changed."""

from collections.abc import Callable

from textual.geometry import Region, Size
from textual.strip import Strip
from textual.widget import Widget

from tfstages.ui.spans import Spans, strip_of


class Canvas(Widget):
    """A widget whose content is whatever `draw` returns."""

    def __init__(self, id: str | None = None) -> None:
        super().__init__(id=id)
        self._drawn: list[Spans] = []
        self._drawn_for = Size(0, 0)

    def draw(self, width: int, height: int) -> list[Spans]:
        """Return the lines to show at this size."""
        raise NotImplementedError

    def redraw(self) -> None:
        """Draw again, and repaint the lines that differ."""
        if not self.size or not self.display:
            self._drawn_for = Size(0, 0)
            return
        before, self._drawn, self._drawn_for = self._drawn, self.draw(*self.size), self.size
        width = self.size.width
        if changed := [y for y in range(self.size.height) if before[y : y + 1] != self._drawn[y : y + 1]]:
            self.refresh(*(Region(0, y, width, 1) for y in changed))

    def render_line(self, y: int) -> Strip:
        """Return one line for Textual, drawing again first if the size has changed."""
        if self._drawn_for != self.size:
            self._drawn, self._drawn_for = self.draw(*self.size), self.size
        return strip_of(self._drawn[y] if y < len(self._drawn) else [], self.size.width)


class Bar(Canvas):
    """A canvas that is as high as its text, and takes no room when it has none."""

    DEFAULT_CSS = "Bar { height: auto; }"

    def __init__(self, text: Callable[[int], list[Spans]]) -> None:
        super().__init__()
        self._text = text
        self._height = 0

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        """Return the number of lines in the text."""
        self._height = len(self._text(width))
        return self._height

    def draw(self, width: int, height: int) -> list[Spans]:
        """Return the text for this width."""
        return self._text(width)

    def redraw(self) -> None:
        """Draw again, and ask for a new layout if the number of lines has changed."""
        super().redraw()
        if len(self._drawn if self._drawn_for else self._text(self.app.size.width)) != self._height:
            self.refresh(layout=True)
