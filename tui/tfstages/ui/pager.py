"""Screens that show one thing: a text, or a list to choose from."""

from collections.abc import Callable, Iterable

from tfstages.model.present import Parts
from tfstages.ui.document import Document
from tfstages.ui.pane import Chooser, Pane
from tfstages.ui.spans import Spans, fit, highlighted
from tfstages.ui.view import Hint, View

Header = Callable[[int], list[Spans]]


class Page(View):
    ACTIONS = {"escape": "back", "q": "back"}

    def hints(self) -> list[Hint]:
        return [("↑↓", "scroll"), ("escape", "back")]


class Pager(Page):
    ACTIONS = Page.ACTIONS | {"c": "fold_all", "tab": "next_change", "shift+tab": "previous_change"}

    def __init__(self, title: str, lines: Iterable[Parts], header: Header, document: Document | None = None) -> None:
        self.document = document or Document(title, lines)
        super().__init__(self.document, header)

    def show(self, lines: Iterable[Parts]) -> None:
        self.document.show(lines)
        self.redraw()

    def reading_hints(self) -> list[Hint]:
        below = self.document.lines_below
        scroll = [("↓", f"{below} more" if below else "scroll")] if below or self.document.top else []
        folds = [("space", "fold"), ("c", "fold all"), ("tab", "next")]
        return [*scroll, *folds[: 3 if len(self.document.changes) > 1 else len(self.document.changes)]]

    def hints(self) -> list[Hint]:
        return [*self.reading_hints(), ("escape", "back")]

    def do_fold_all(self) -> None:
        self.document.fold_all()

    def do_next_change(self) -> None:
        self.document.next_change(1)

    def do_previous_change(self) -> None:
        self.document.next_change(-1)


class _Runs(Chooser):
    def __init__(self, runs: list[str]) -> None:
        super().__init__()
        self._runs = runs

    def length(self) -> int:
        return len(self._runs)

    def heading(self) -> Spans:
        return [("History" if self._runs else "History: nothing has been run yet", "")]

    def line(self, number: int, width: int) -> Spans:
        line = fit([(self._runs[number], "")], width)
        return highlighted(line) if number == self.cursor else line


class History(Page):
    ACTIONS = Page.ACTIONS | {"h": "back", "enter": "open"}

    def __init__(self, runs: list[str], open_run: Callable[[int], None], header: Header) -> None:
        self._runs, self._open_run = _Runs(runs), open_run
        super().__init__(self._runs, header)

    def hints(self) -> list[Hint]:
        return [*[("enter", "open the run and its log")] * bool(self._runs.length()), ("escape", "back")]

    def do_open(self) -> None:
        if self._runs.length():
            self._open_run(self._runs.cursor)

    def on_pane_touched(self, event: Pane.Touched) -> None:
        if event.opened:
            self.do_open()
