"""Pages: screens that show one pane, on top of the main screen."""

from collections.abc import Callable, Iterable

from tfstages.render.present import Parts
from tfstages.ui.keys import Hint
from tfstages.ui.screens.base import View
from tfstages.ui.spans import Spans
from tfstages.ui.widgets.document import Document

Header = Callable[[int], list[Spans]]


class Page(View):
    """A screen with one scrolling pane, which Esc or `q` closes."""

    ACTIONS = {"escape": "back", "q": "back"}

    def hints(self) -> list[Hint]:
        """Return the hints for scrolling and going back."""
        return [("↑↓", "scroll"), ("escape", "back")]


class Pager(Page):
    """A page of text, in which planned changes can be folded."""

    ACTIONS = Page.ACTIONS | {
        "c": "fold_all",
        "e": "expand",
        "tab": "next_change",
        "shift+tab": "previous_change",
    }

    def __init__(self, title: str, lines: Iterable[Parts], header: Header, document: Document | None = None) -> None:
        self.document = document or Document(title, lines)
        super().__init__(self.document, header)

    def show(self, lines: Iterable[Parts]) -> None:
        """Replace the text."""
        self.document.show(lines)
        self.redraw()

    def reading_hints(self) -> list[Hint]:
        """Return the hints for scrolling and folding that apply to this text."""
        below = self.document.lines_below
        scroll = [("down", f"{below} more" if below else "scroll")] if below or self.document.top else []
        folds = [("space", "fold"), ("c", "fold all"), ("tab", "next")]
        expand = [("e", "less" if self.document.shows_everything else "expand")] if self.document.has_more else []
        return [*scroll, *expand, *folds[: 3 if len(self.document.changes) > 1 else len(self.document.changes)]]

    def hints(self) -> list[Hint]:
        """Return the hints for reading and going back."""
        return [*self.reading_hints(), ("escape", "back")]

    def do_fold_all(self) -> None:
        """Fold every change, or unfold them if all are folded."""
        self.document.fold_all()

    def do_expand(self) -> None:
        """Show everything that the changes leave out, or go back to the short form."""
        self.document.toggle_everything()

    def do_next_change(self) -> None:
        """Go to the next change."""
        self.document.next_change(1)

    def do_previous_change(self) -> None:
        """Go to the previous change."""
        self.document.next_change(-1)
