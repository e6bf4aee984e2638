"""The part of the main screen that makes it a browser of the state while nothing is running."""

from tfstages.client import Client
from tfstages.model import commands, events
from tfstages.model.findings import Findings, Query
from tfstages.ui.feed import News
from tfstages.ui.screens.actions import ActionScreen
from tfstages.ui.widgets.details import problems_of
from tfstages.ui.widgets.resource_list import NOTABLE
from tfstages.ui.widgets.values import StateValues, ValuesPane


class BrowsingScreen(ActionScreen):
    """A screen that shows the selected resource's values in the log's place, and can filter by them.

    A root is read only once the user moves to one of its resources, since that starts its providers.
    """

    def __init__(self, client: Client) -> None:
        super().__init__(client)
        self._values = StateValues()
        self._values_pane = ValuesPane(self.resources, lambda: self.board, lambda: self._values)
        self.resources.values_as_text = lambda row: self._values.text_of(row)

    def forget_values(self) -> None:
        """Drop what has been read, because the state may have changed."""
        self._values = StateValues()

    def react(self, news: News) -> None:
        """Respond to new events. A job's log stays in view when it ends, until the user moves on."""
        super().react(news)
        if news.reloaded or any(isinstance(event, events.JobStarted | events.JobEnded) for event in news.happened):
            self.forget_values()
            self.resources.moved_by_hand &= self.is_live
        if self.board.end in news.happened and self.resources.drifted:
            self.resources.select_next(lambda row: row.drifted, from_top=True)

    @property
    def _is_browsing(self) -> bool:
        item = self.resources.selection
        row = self.resources.row(item)
        if self.is_live or self.log_pane.active or self._log_of_selection or not (row and row.in_state):
            return False
        is_chosen = self.resources.moved_by_hand or bool(self.resources.filter) or row.drifted
        return is_chosen and not (row.status in NOTABLE or self.board.faults or problems_of(self.board, item))

    def redraw(self) -> None:
        """Bring every widget up to date, first asking for the values that are now needed."""
        if self._panes.is_mounted:
            row = self.resources.row(self.resources.selection) if self._is_browsing else None
            if row and self._values_pane.parent is None:  # Mounted on first use, for a quicker first frame.
                self._panes.mount(self._values_pane, after=self.log_pane)
            self._panes.set_class(row is not None, "browsing")
            if row:
                self._read({row.root})
            elif self.resources.matches_values and not self.is_live:
                self._read({one.root for one in self.board.rows.values() if one.in_state})
        super().redraw()

    def _read(self, roots: set[str]) -> None:
        values = self._values
        if not (wanted := tuple(sorted(roots - values.asked))):
            return
        values.asked.update(wanted)
        self.resources.is_reading = True

        def take(found: Findings, error: str = "") -> None:
            problems = (event.summary for event in found.events if isinstance(event, events.Problem))
            values.take(wanted, found.resources, error or next(problems, ""))
            self.resources.is_reading = False
            if self.resources.matches_values:
                self.resources.set_filter(self.resources.filter)

        query = Query("values", roots=wanted)
        self.in_background(lambda: self._client.query(query).result(), take, lambda text: take(Findings(), text))

    def do_drift(self) -> None:
        """Look for what was changed outside Terraform."""
        self.start(commands.Plan(drift=True))
