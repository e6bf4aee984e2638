"""Full-screen text: wrapped to the terminal, with sections that fold."""

import textwrap
from collections.abc import Iterable

from rich.cells import cell_len, chop_cells
from rich.text import Text
from textual import events as terminal
from textual.app import ComposeResult
from textual.binding import Binding
from textual.geometry import Size
from textual.screen import ModalScreen

from tfstages.model.present import SIGNS, Line
from tfstages.model.text import clean
from tfstages.ui import panels
from tfstages.ui.lines import LineView
from tfstages.ui.panels import Panel
from tfstages.ui.style import TONES, rule


def _wrapped(text: str, width: int) -> list[str]:
    if cell_len(text) <= width:
        return [text]
    indent = " " * min(len(text) - len(text.lstrip()) + 2, width // 2)
    parts = textwrap.wrap(text, width, subsequent_indent=indent, break_on_hyphens=False) or [""]
    return [piece for part in parts for piece in chop_cells(part, width)]


class Document(LineView):
    """A change's heading folds the lines indented below it. Warnings are never folded away."""

    BINDINGS = [Binding("c", "fold_all", show=False), Binding("space", "page(1)", show=False)]

    def __init__(self, lines: Iterable[Line]) -> None:
        super().__init__()
        self._lines = [Line(part, line.tone) for line in lines for part in clean(line.text).split("\n")]
        self.headings = {
            n for n, line in enumerate(self._lines) if line.tone in SIGNS and not line.text.startswith(" ")
        }
        self._folded: set[int] = set()
        self._shown: list[tuple[int, str]] = []

    def _lay_out(self) -> None:
        self._shown, hidden, width = [], False, max(20, self.text_width)
        for number, (text, tone) in enumerate(self._lines):
            if not text.startswith(" "):
                hidden = number in self._folded
                text += " …" * hidden
            elif hidden and tone != "warning":
                continue
            self._shown += [(number, part) for part in _wrapped(text, width)]
        self.virtual_size = Size(0, len(self._shown))
        self.refresh()

    def on_resize(self) -> None:
        self._lay_out()

    def action_fold_all(self) -> None:
        self._folded = set() if self._folded else set(self.headings)
        self._lay_out()

    def on_click(self, event: terminal.Click) -> None:
        if (at := self.scroll_offset.y + event.y) < len(self._shown):
            self._folded ^= {self._shown[at][0]} & self.headings
            self._lay_out()

    @property
    def lines_below(self) -> int:
        return max(0, len(self._shown) - self.scroll_offset.y - self.size.height)

    def text_at(self, number: int) -> Text | None:
        if number >= len(self._shown):
            return None
        source, text = self._shown[number]
        return Text(text, TONES[self._lines[source].tone])


class Pager(ModalScreen[bool]):
    DEFAULT_CSS = """
    Pager { background: ansi_default; }
    Pager Document { height: 1fr; }
    Pager #title, Pager #more, Pager #keys, Pager #where { height: 1; text-wrap: nowrap; }
    """
    BINDINGS = [Binding("escape,q,enter", "close", show=False)]
    AUTO_FOCUS = "Document"

    def __init__(self, title: str, lines: Iterable[Line], where: Text | None = None) -> None:
        super().__init__()
        self.heading = title
        self._where = where or Text()
        self.document = Document(lines)

    def compose(self) -> ComposeResult:
        yield Panel("where")
        yield Panel("title")
        yield self.document
        yield Panel("more")
        yield from self.prompt()
        yield Panel("keys")

    def prompt(self) -> ComposeResult:
        yield from ()

    def keys(self) -> list[tuple[str, str]]:
        return [("↑↓", "scroll"), *[("c", "fold")] * bool(self.document.headings), ("Esc", "back")]

    def on_mount(self) -> None:
        self.watch(self.document, "scroll_y", self.redraw)
        self.watch(self.document, "virtual_size", self.redraw)

    def on_resize(self) -> None:
        self.call_after_refresh(self.redraw)

    def redraw(self) -> None:
        width, below = self.app.size.width, self.document.lines_below
        self.query_one("#where", Panel).show(self._where)
        self.query_one("#title", Panel).show(rule(self.heading, width, "bold"))
        more = rule(f"↓ {below} more lines", width, "yellow") if below else Text("─" * width, "dim")
        self.query_one("#more", Panel).show(more)
        self.query_one("#keys", Panel).show(panels.hints(self.keys(), width))

    def action_close(self) -> None:
        self.dismiss(False)
