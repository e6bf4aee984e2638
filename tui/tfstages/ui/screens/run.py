"""The read-only screen of a run: its stages, resources, errors and log. The keys that act are in actions.py."""

import time
from collections.abc import Callable, Iterable

from textual.containers import Container
from textual.widget import Widget

from tfstages.model import events
from tfstages.model.events import BUSY
from tfstages.model.run import BROKEN
from tfstages.render.board import Board
from tfstages.render.graph_status import STOPPED, GraphStatus
from tfstages.render.outline import Item
from tfstages.render.present import Line
from tfstages.ui import guidance
from tfstages.ui.feed import Feed, News
from tfstages.ui.keys import LOOKING, Hint, Key, help_parts
from tfstages.ui.screens.base import View
from tfstages.ui.screens.pager import Page, Pager
from tfstages.ui.spans import Spans
from tfstages.ui.widgets.canvas import Bar
from tfstages.ui.widgets.details import DetailPane, details, title_of
from tfstages.ui.widgets.graph import GraphBar
from tfstages.ui.widgets.header import Pipeline, header
from tfstages.ui.widgets.log import LogPane
from tfstages.ui.widgets.pane import WIDE, Pane, is_roomy
from tfstages.ui.widgets.prompt import Prompt
from tfstages.ui.widgets.resource_list import NOTABLE, ResourceList
from tfstages.ui.widgets.timeline import TimelinePane

_POLL_SECONDS = 0.025
_REPAINT_SECONDS = 0.125  # Batching sends far fewer bytes, and a log line still shows within 250 ms.
_URGENT_IN_A_GRAPH = (events.JobStarted, events.ReviewClosed, events.Cancelling, events.JobEnded)


class RunScreen(View):
    """A screen that shows the run in a feed, and keeps up with it."""

    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (WIDE, "-wide")]
    DEFAULT_CSS = """
    RunScreen #resources { height: 3fr; }
    RunScreen #log, RunScreen #values { height: 2fr; min-height: 3; }
    RunScreen #values, RunScreen .browsing #log { display: none; }
    RunScreen .browsing #values { display: block; }
    RunScreen #detail { height: auto; }
    RunScreen #timeline { display: none; }
    RunScreen.-wide Container { layout: grid; grid-size: 2 3; grid-rows: 1fr; }
    RunScreen.-wide #resources, RunScreen.-wide #log, RunScreen.-wide #values { row-span: 2; height: 100%; }
    RunScreen.-wide #detail, RunScreen.-wide #timeline { display: block; height: 100%; }
    RunScreen Container.full { layout: vertical !important; }
    RunScreen .full #resources, RunScreen .full #detail, RunScreen .full #timeline { display: none !important; }
    """
    KEY_GROUPS: tuple[tuple[str, tuple[Key, ...]], ...] = (("Look", LOOKING),)
    ACTIONS = {key.key: key.action for key in LOOKING} | {
        "escape": "back",
        "tab": "switch",
        "shift+tab": "switch",
        ":": "palette",
        "ctrl+p": "palette",
    }

    def __init__(self, feed: Feed, folder: str, badge: str = "tfstages") -> None:
        self.feed = feed
        self.resources = ResourceList(feed.now)
        self.log_pane = LogPane(lambda line: self.board.tag_of(line.root, line.stage))
        self._folder, self._badge = folder, badge
        self._graph_bar = GraphBar(lambda one: self.resources.estimates.step(one.step) if one.step else None)
        super().__init__(self.resources, lambda width: self.header_of(self._selected_root)(width))
        self._panes = Container(
            self.resources,
            DetailPane(self.resources, lambda: self.board),
            self.log_pane,
            TimelinePane(lambda: self.board, feed.now, brief=True),
        )
        self._log_of_selection = False
        self._was_declined = False
        self._unpainted: list[events.Event] = []
        self._painted: object = None
        self._painted_at = 0.0
        self._estimate: float | None = None
        self.log_pane.show(feed.log, None)
        self.resources.rebuild(self.board)
        self.go_to_failure()

    @property
    def board(self) -> Board:
        """The status of the run's stages and resources."""
        return self.feed.board

    @property
    def _selected_root(self) -> str | None:
        item = self.resources.selection
        return item and (self.board.graph.root_of(item.stage) if item.kind == "stage" else item.root)

    def header_of(self, root: str | None) -> Callable[[int], list[Spans]]:
        """Return what draws the top line, which in a graph is about this root."""
        return lambda width: header(self.board, self._folder, self._badge, width, root)

    @property
    def key_groups(self) -> tuple[tuple[str, tuple[Key, ...]], ...]:
        """The keys that the help page and the command palette list."""
        return self.KEY_GROUPS

    def body(self) -> Iterable[Widget]:
        """Return the row of stages, and the panes below it."""
        return [Bar(self._pipeline), self._panes]

    def _pipeline(self, width: int) -> list[Spans]:
        board, now, roomy = self.board, self.feed.now(), is_roomy(self.app.size)
        if board.is_graph:
            is_running = self.feed.live and board.unfinished
            return self._graph_bar.lines(board, GraphStatus(board), now if is_running else None, width, roomy=roomy)
        return Pipeline(board, now, self._estimate).lines(width, roomy=roomy)

    def on_mount(self) -> None:
        """Start polling the feed."""
        self.set_interval(_POLL_SECONDS, self.tick)

    def tick(self) -> None:
        """Poll the feed and redraw: at once for most events, and in batches for progress and log lines."""
        news = self.feed.poll()
        self._unpainted += news.happened
        moment = (len(self.feed.log), int(self.feed.now()), self.feed.live)
        urgent = news.reloaded or any(map(self._is_urgent, news.happened))
        due = time.monotonic() - self._painted_at >= _REPAINT_SECONDS and (self._unpainted or moment != self._painted)
        if urgent or due:
            news.happened, self._unpainted = self._unpainted, []
            self._painted, self._painted_at = moment, time.monotonic()
            reshaped = news.reloaded or not all(isinstance(event, events.Progress) for event in news.happened)
            self._absorb(news, reshaped=reshaped)
            self.react(news)
            self.host.redraw()

    def _is_urgent(self, event: events.Event) -> bool:
        if self.board.is_graph:  # With many roots, there is nearly always some news.
            return event.waits if isinstance(event, events.ReviewOpened) else isinstance(event, _URGENT_IN_A_GRAPH)
        return not isinstance(event, events.Progress)

    def _absorb(self, news: News, *, reshaped: bool) -> None:
        if news.reloaded:
            self.log_pane.show(self.feed.log, None)
        self.log_pane.catch_up()
        if reshaped:
            self.resources.rebuild(self.board)
            self.estimate()
        elif news.happened:
            self.resources.recount()
            if self.resources.filter:
                self.resources.relist()

    def estimate(self) -> None:
        """Update the estimate of how long the current step will take."""
        self._estimate = self.resources.estimates.step(self.board.step) if self.board.step else None

    def react(self, news: News) -> None:
        """Respond to new events, moving the cursor to a failure or to a running resource."""
        board, resources = self.board, self.resources
        for event in news.happened:
            if isinstance(event, events.JobStarted):
                resources.moved_by_hand = self._was_declined = False
            elif isinstance(event, events.ReviewClosed):
                self._was_declined = event.verdict == "declined"
        if board.end in news.happened:
            self.unflash()
            if board.end and board.end.code and not self._was_declined:
                self.go_to_failure()
        elif news.happened and board.job and board.job.command == "apply" and not board.job.request.get("stage"):
            self._follow_the_work()

    def _follow_the_work(self) -> None:
        """Keep the cursor on a running resource if the list is too long to show, until the user moves it."""
        resources = self.resources
        if resources.moved_by_hand or resources.filter or resources.length() <= resources.inner.height:
            return
        if resources.lists_stages_only:
            here = self.board.stages.get(resources.selection.stage or "") if resources.selection else None
            is_idle = not (here and here.status in BUSY)
            # With the log narrowed to the selection, moving on would take away what is being read.
            if is_idle and not self._log_of_selection and (name := resources.next_stage(BUSY)):
                resources.select(Item("stage", name))
            return
        row = resources.row(resources.selection)
        if resources.counts["running"] and not (row and row.status == "running"):
            resources.select_next(lambda row: row.status == "running")

    def go_to_failure(self) -> None:
        """Put the cursor on the first resource that was not restored or failed, or else on a failed stage."""
        resources = self.resources
        if resources.select_next(lambda row: row.status == "not restored", from_top=True):
            return
        if resources.select_next(lambda row: row.status == "failed", from_top=True):
            return
        with_errors = {problem.stage for problem in self.board.problems}
        stopped: Iterable[str] = BROKEN
        if self.board.is_graph:
            loose = (problem.root for problem in self.board.problems if problem.stage is None)
            with_errors.update(name for root in loose for name in self.board.graph.stages_in.get(root, ()))
            stopped = STOPPED
        for stage in self.board.stages.values():
            if stage.status in stopped or stage.name in with_errors:
                resources.select(Item("stage", stage.name))
                return

    def redraw(self) -> None:
        """Bring every widget up to date, first pointing the log at the selection if it follows it."""
        subject = self.resources.selection if self._log_of_selection else None
        if subject != self.log_pane.subject:
            self.log_pane.show(self.feed.log, subject)
        is_planning = self.feed.live and not (self.board.review or self.board.step)
        self.log_pane.activity = self.feed.last_routine if is_planning else ""
        super().redraw()

    def notice(self) -> Line | None:
        """Return a message that every screen on top must show, if there is one."""
        return None

    @property
    def is_live(self) -> bool:
        """Whether a job would still be running if the user left."""
        return False

    def status(self) -> Line | None:
        """Return the main screen's notice, or else the status of this run."""
        return self.host.main.notice() or guidance.status(self.board, self.feed.live, self.feed.now())

    def hints(self) -> list[Hint]:
        """Return the hints for the prompt, the list or the log, whichever has the keys."""
        if self.prompt and self.prompt.verb:
            return [("enter", self.prompt.verb), ("escape", "cancel")]
        if self.prompt:
            return [("enter", "search" if self.log_pane.active else "keep"), ("escape", "clear")]
        if not self.log_pane.active:
            return self.list_hints()
        pause = ("space", "pause" if self.log_pane.following else "follow")
        found = [("n", "next"), ("N", "previous")] if self.log_pane.search else []
        errors = [("e", "next error")] if self.feed.log.errors else []
        return [pause, ("/", "search"), *found, *errors, ("f", "full screen"), ("?", "help"), ("escape", "back")]

    def list_hints(self) -> list[Hint]:
        """Return the key hints of the resource list."""
        return [*self.looking_hints(), ("?", "help"), ("escape", "back")]

    def looking_hints(self) -> list[Hint]:
        """Return the hints for the list's keys that change nothing."""
        resources = self.resources
        row = resources.row(resources.selection)
        elsewhere = [status for status in NOTABLE if resources.counts[status] > bool(row and row.status == status)]
        elsewhere += ["drifted"] if resources.drifted > bool(row and row.drifted) else []
        if name := resources.next_notable_stage():
            is_here = resources.selection and resources.selection.stage == name
            elsewhere = elsewhere if is_here else [resources.graph_status.kind(name).removeprefix("to ")]
        return [
            *([("escape", "clear filter")] if resources.filter else []),
            *[("e", f"next {status}") for status in elsewhere[:1]],
            ("enter", "details"),
            ("l", "whole log" if self._log_of_selection else "log"),
            ("/", "filter"),
            ("f", "full log"),
            ("T", "timeline"),
        ]

    def on_pane_touched(self, event: Pane.Touched) -> None:
        """Activate the pane that the mouse used. A double click opens the details or the timeline."""
        if event.pane in (self.resources, self.log_pane) and not self.prompt:
            self.activate(event.pane)
        if event.opened and event.pane is not self.log_pane:
            self.perform("timeline" if isinstance(event.pane, TimelinePane) else "details")

    def do_switch(self) -> None:
        """Move between the list and the log."""
        if not (self._panes.has_class("full") or self.prompt):
            self.activate(self.resources if self.log_pane.active else self.log_pane)

    def do_log_of_selection(self) -> None:
        """Switch between the whole log and the selection's."""
        self._log_of_selection = not self._log_of_selection

    def do_full_log(self) -> None:
        """Switch the full-screen log on or off."""
        self._panes.toggle_class("full")
        self.activate(self.log_pane if self._panes.has_class("full") else self.resources)

    def show_list(self) -> None:
        """Return to the resource list, closing the prompt and the full-screen log."""
        self.prompt_line.close()
        self._panes.remove_class("full")
        self.activate(self.resources)

    def do_next_error(self) -> None:
        """Go to the next error in the log, or the next failed, tainted or running resource in the list."""
        if self.log_pane.active:
            found = self.log_pane.next_error()
        else:
            found = self._next_in_list()
            self.resources.moved_by_hand = True
        if not found:
            self.flash("No error in this log." if self.log_pane.active else "Nothing is failed or running.", "quiet")

    def _next_in_list(self) -> bool:
        resources = self.resources
        name, here = resources.next_notable_stage(), resources.selection
        if name and not (here and here.stage == name):
            resources.select_stage(name)
            return True
        return resources.select_next(lambda row: row.tainted or row.drifted or row.status in NOTABLE) or bool(name)

    def do_find(self) -> None:
        """Open the prompt that searches the log or filters the list."""
        if self.log_pane.active:
            self.prompt_line.open(Prompt([("Search the log: ", "")], self._search))
        else:
            resources = self.resources
            label = [("Filter by text or status: ", "")]
            self.prompt_line.open(Prompt(label, resources.set_filter, resources.set_filter), resources.filter)

    def _search(self, text: str) -> None:
        self.log_pane.search = text
        self.do_next_match()

    def do_next_match(self, *, backwards: bool = False) -> None:
        """Go to the next log line that matches the search."""
        if self.log_pane.search and not self.log_pane.find(backwards=backwards):
            self.flash(f"No line has {self.log_pane.search}")

    def do_previous_match(self) -> None:
        """Go to the previous log line that matches the search."""
        self.do_next_match(backwards=True)

    def do_back(self) -> None:
        """Go back one step: out of a search, the log, a filter, the selection's log, and last this screen."""
        if self.prompt and self.prompt.verb:
            self.prompt_line.close()
        elif self.log_pane.active and self.prompt:
            self.prompt_line.close()
            self.log_pane.search = ""
        elif self.log_pane.active:
            self.show_list()
        elif self.prompt or self.resources.filter:
            self.prompt_line.close()
            self.resources.set_filter("")
        elif self._log_of_selection:
            self._log_of_selection = False
        else:
            super().do_back()

    def do_details(self) -> None:
        """Open what the journal says about the selection."""
        if item := self.resources.selection:
            self.app.push_screen(Pager(title_of(item), details(self.resources, self.board, item, None), self.header))

    def do_timeline(self) -> None:
        """Open the timeline."""
        self.app.push_screen(Page(TimelinePane(lambda: self.board, self.feed.now), self.header))

    def do_help(self) -> None:
        """Open the list of keys."""
        self.app.push_screen(Pager("Keys", help_parts(self.key_groups), self.header))

    def do_palette(self) -> None:
        """Open the command palette."""
        self.app.action_command_palette()

    def do_leave(self) -> None:
        """Close this screen."""
        self.host.close(self)
