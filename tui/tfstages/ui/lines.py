"""A scrolling view that renders only the lines in sight."""

from rich.text import Text
from textual.binding import Binding
from textual.scroll_view import ScrollView
from textual.strip import Strip


class LineView(ScrollView, can_focus=True):
    DEFAULT_CSS = """
    LineView {
        overflow-x: hidden;
        overflow-y: auto;
        scrollbar-size-vertical: 1;
        scrollbar-gutter: stable;
        scrollbar-background: ansi_default;
        scrollbar-color: ansi_bright_black;
    }
    """
    BINDINGS = [
        Binding("down,j", "move(1)", show=False),
        Binding("up,k", "move(-1)", show=False),
        Binding("pagedown,ctrl+d", "page(1)", show=False),
        Binding("pageup,ctrl+u", "page(-1)", show=False),
        Binding("home,g", "move(-1000000000)", show=False),
        Binding("end,G", "move(1000000000)", show=False),
    ]

    @property
    def text_width(self) -> int:
        return max(1, self.scrollable_content_region.width)

    def text_at(self, number: int) -> Text | None:
        raise NotImplementedError

    def render_line(self, y: int) -> Strip:
        text = self.text_at(self.scroll_offset.y + y) or Text()
        segments = (
            text.render(self.app.console) if not text.style else Text().append_text(text).render(self.app.console)
        )
        return Strip(segments).apply_style(self.rich_style).crop_extend(0, self.size.width, self.rich_style).simplify()

    def action_move(self, lines: int) -> None:
        self.scroll_to(y=self.scroll_offset.y + lines, animate=False, immediate=True)

    def action_page(self, pages: int) -> None:
        self.action_move(pages * max(1, self.size.height - 1))

    def reveal(self, number: int) -> None:
        top, height = self.scroll_offset.y, max(1, self.size.height)
        if not top <= number < top + height:
            self.scroll_to(y=number if number < top else number - height + 1, animate=False, immediate=True, force=True)
