"""The page that lists earlier runs."""

from collections.abc import Callable

from tfstages.ui.keys import Hint
from tfstages.ui.screens.pager import Header, Page
from tfstages.ui.spans import Spans, fit, highlighted
from tfstages.ui.widgets.pane import Chooser, Pane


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
    """A list of runs, one to a line. Opening one calls `open_run` with its position."""

    ACTIONS = Page.ACTIONS | {"h": "back", "enter": "open"}

    def __init__(self, runs: list[str], open_run: Callable[[int], None], header: Header) -> None:
        self._runs, self._open_run = _Runs(runs), open_run
        super().__init__(self._runs, header)

    def hints(self) -> list[Hint]:
        """Return the hints for opening a run and going back."""
        return [*[("enter", "open the run and its log")] * bool(self._runs.length()), ("escape", "back")]

    def do_open(self) -> None:
        """Open the run under the cursor."""
        if self._runs.length():
            self._open_run(self._runs.cursor)

    def on_pane_touched(self, event: Pane.Touched) -> None:
        """Open a run on a double click."""
        if event.opened:
            self.do_open()
