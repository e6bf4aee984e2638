"""The page that lists earlier runs."""

from collections.abc import Callable

from tfstages.model.commands import Rollback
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
    """A list of runs, newest first. Opening one calls `open_run` with its position, and `z` starts a return to it."""

    ACTIONS = Page.ACTIONS | {"h": "back", "enter": "open", "z": "return_to_run"}

    def __init__(
        self, runs: list[str], open_run: Callable[[int], None], header: Header, start: Callable[[Rollback], None]
    ) -> None:
        self._runs, self._open_run, self._start = _Runs(runs), open_run, start
        self._numbers = [line.split()[0] for line in runs]
        super().__init__(self._runs, header)

    def hints(self) -> list[Hint]:
        """Return the hints for opening a run, returning to it and going back."""
        on_run = [("enter", "open the run and its log"), ("z", "roll back to just after it")]
        return [*(on_run if self._runs.length() else []), ("escape", "back")]

    def do_return_to_run(self) -> None:
        """Go back to the main screen, and start a return to the run under the cursor."""
        if not self._runs.length():
            return
        number = self._numbers[self._runs.cursor]
        if not number.isdigit():
            self.flash("That run's record cannot be read.")
        elif self._numbers.index(number) != self._runs.cursor:
            self.flash(f"A newer run is numbered {number} too, and only that one can be returned to.")
        else:
            self.do_back()
            self._start(Rollback(to_run=int(number)))

    def do_open(self) -> None:
        """Open the run under the cursor."""
        if self._runs.length():
            self._open_run(self._runs.cursor)

    def on_pane_touched(self, event: Pane.Touched) -> None:
        """Open a run on a double click."""
        if event.opened:
            self.do_open()
