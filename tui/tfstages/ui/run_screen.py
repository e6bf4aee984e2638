"""A run as it stands: stages, resources, errors and the log. Looking only; the keys that act are in console.py."""

import time

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen
from textual.widgets import Input

from tfstages.model import address as addresses
from tfstages.model import events
from tfstages.model.present import Line, labelled
from tfstages.model.run import BROKEN, Key
from tfstages.store.log_index import Subject
from tfstages.ui import panels
from tfstages.ui.details import details
from tfstages.ui.dialogs import KEYS, help_lines
from tfstages.ui.feed import Feed, News
from tfstages.ui.log import LogView
from tfstages.ui.pager import Pager
from tfstages.ui.panels import Panel
from tfstages.ui.resources import ResourceList, Selection
from tfstages.ui.style import paragraph, rule, styled

_POLL_SECONDS = 0.04
_LOG_REPAINT_SECONDS = 0.15  # a line still shows within 250 ms, at a fraction of the bytes
LOOKING = {"details", "log_of_selection", "full_log", "next_error", "find", "help", "leave"}


class RunScreen(Screen[None]):
    DEFAULT_CSS = """
    RunScreen #header, RunScreen #pipeline, RunScreen #log-title, RunScreen #keys { height: 1; text-wrap: nowrap; }
    RunScreen ResourceList { height: 3fr; min-height: 3; }
    RunScreen #detail { height: auto; max-height: 30%; }
    RunScreen LogView { height: 2fr; min-height: 2; }
    RunScreen #status { height: auto; max-height: 3; }
    RunScreen Input { display: none; }
    RunScreen.full ResourceList, RunScreen.full #detail { display: none; }
    """
    BINDINGS = [
        *(Binding(key, action, show=False) for key, action, _ in KEYS if action in LOOKING),
        Binding("n", "search(False)", show=False),
        Binding("N", "search(True)", show=False),
        Binding("escape", "back", show=False),
    ]
    AUTO_FOCUS = "ResourceList"

    def __init__(self, feed: Feed, folder: str) -> None:
        super().__init__()
        self.feed = feed
        self._folder = folder
        self.resources = ResourceList(self.now)
        self.log_view = LogView()
        self.estimates: dict[str, float] = {}
        self._panels = {name: Panel(name) for name in ("header", "pipeline", "detail", "log-title", "status", "keys")}
        self._input = Input(compact=True)
        self._searching = False
        self._log_of_selection = False
        self._log_painted = 0.0
        self._log_behind = False
        self._second = 0
        self._flash: Line | None = None

    def compose(self) -> ComposeResult:
        shown = self._panels
        yield from (shown["header"], shown["pipeline"], self.resources, shown["detail"], shown["log-title"])
        yield from (self.log_view, shown["status"], self._input, shown["keys"])

    def now(self) -> float:
        return time.time() if self.feed.live else self.feed.board.last_at

    def on_mount(self) -> None:
        self.resources.rebuild(self.feed.board)
        self._show_log()
        self.go_to_failure()
        self.redraw()
        self.set_interval(_POLL_SECONDS, self._tick)

    def on_resize(self) -> None:
        self.redraw()

    def on_descendant_focus(self) -> None:
        self.redraw()

    def _tick(self) -> None:
        was_live, news = self.feed.live, self.feed.poll()
        if news.reloaded:
            self._show_log()
        if news.happened or news.reloaded:
            reshaped = news.reloaded or not all(isinstance(event, events.Progress) for event in news.happened)
            if reshaped or self.resources.filter:
                self.resources.rebuild(self.feed.board)
            if any(isinstance(event, events.JobStarted | events.JobEnded) for event in news.happened):
                self._flash = None
        self._log_behind |= news.logged
        if self._log_behind and time.monotonic() - self._log_painted >= _LOG_REPAINT_SECONDS:
            self._log_behind, self._log_painted = False, time.monotonic()
            self.log_view.catch_up()
        self.react(news)
        second = int(self.now()) * 2 + self.log_view.following
        if news.happened or news.reloaded or was_live != self.feed.live or second != self._second:
            self._second = second
            self.redraw()

    def react(self, news: News) -> None:
        if any(isinstance(event, events.JobEnded) and event.code for event in news.happened):
            self.go_to_failure()

    def go_to_failure(self) -> None:
        board, resources = self.feed.board, self.resources
        for status in ("not restored", "failed"):
            keys = {key for key, row in board.rows.items() if row.status == status}
            if self._select_among(keys):
                return
        broken = {stage.name for stage in board.stages.values() if stage.status in BROKEN}
        resources.select(lambda item: item.address is None and item.stage in broken)

    def _select_among(self, keys: set[Key]) -> bool:
        return self.resources.select(lambda item: (item.root, item.address) in keys)

    def flash(self, text: str, tone: str = "warning") -> None:
        """In the status line, until the cursor moves or the run does."""
        self._flash = Line(text, tone)
        self.redraw()

    def header(self) -> Text:
        return panels.header(self.feed.board, self._folder, self.app.size.width)

    def keys(self) -> list[tuple[str, str]]:
        return [("Enter", "details"), ("l", "log"), ("f", "full log"), ("/", "filter"), ("?", "help"), ("Esc", "back")]

    def redraw(self) -> None:
        board, width, selection, shown = self.feed.board, self.app.size.width, self.resources.selection, self._panels
        self.resources.repaint_changed()
        shown["header"].show(self.header())
        shown["pipeline"].show(panels.pipeline(board, self.estimates, self.now(), width))
        lines = [] if self.has_class("full") else list(panels.detail(board, selection, self.resources.row(selection)))
        shown["detail"].show(
            Text("\n").join([rule("Enter shows all of this", width, "dim"), paragraph(lines[:20])]) if lines else Text()
        )
        subject = (selection.address or f"stage {selection.stage}") if self._log_of_selection and selection else ""
        title = f"Log of {subject}" if subject else "Log"
        title += " (paused)" * (not self.log_view.following)
        shown["log-title"].show(rule(title, width, "bold" if self.log_view.has_focus else ""))
        status = self._flash or panels.status(board, self.feed.live, self.now())
        prefix = (
            Text(f"Filter: {self.resources.filter}  ", "bold")
            if self.resources.filter and not self._input.display
            else Text()
        )
        shown["status"].show(Text.assemble(prefix, styled(status)))
        shown["keys"].show(panels.hints(self._keys_now(), width))

    def _keys_now(self) -> list[tuple[str, str]]:
        if self._input.display:
            return [("Enter", "search" if self._searching else "keep"), ("Esc", "clear")]
        if not self.log_view.has_focus:
            return self.keys()
        pause = ("Space", "pause" if self.log_view.following else "follow")
        found = [("n N", "next, previous")] * bool(self.log_view.search)
        return [
            pause,
            ("/", "search"),
            *found,
            ("e", "next error"),
            ("f", "full screen"),
            ("?", "help"),
            ("Esc", "back"),
        ]

    def _show_log(self) -> None:
        selection = self.resources.selection

        def wanted(subject: Subject) -> bool:
            assert selection
            stage, address = subject
            if selection.address is None:
                return stage == selection.stage
            return address == selection.address or (
                address is not None
                and address.startswith(selection.address)
                and addresses.covers(selection.address, address)
            )

        self.log_view.show(self.feed.log, wanted if self._log_of_selection and selection else None)

    def on_resource_list_moved(self) -> None:
        self._flash = None
        if self._log_of_selection:
            self._show_log()
        self.redraw()

    def action_log_of_selection(self) -> None:
        self._log_of_selection = not self._log_of_selection
        self._show_log()
        self.redraw()

    def action_full_log(self) -> None:
        self.toggle_class("full")
        (self.log_view if self.has_class("full") else self.resources).focus()
        self.redraw()

    def action_next_error(self) -> None:
        def notable(item: Selection) -> bool:
            row = self.resources.row(item)
            return row is not None and (row.tainted or row.status in ("failed", "running", "not restored"))

        if not (
            self.log_view.next_error() if self.log_view.has_focus else self.resources.select(notable, after_cursor=True)
        ):
            self.flash("No error here.", "quiet")

    def action_find(self) -> None:
        self._searching = self.log_view.has_focus
        self._input.placeholder = "search the log" if self._searching else "text or status, such as: failed"
        self._input.value = "" if self._searching else self.resources.filter
        self._input.display = True
        self._input.focus()

    def on_input_changed(self, event: Input.Changed) -> None:
        if not self._searching and self._input.display:
            self.resources.filter = event.value.strip()
            self.resources.rebuild(self.feed.board)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._close_input()
        if self._searching:
            self.log_view.search = event.value
            self.action_search(False)
        elif self.resources.filter:
            self.resources.select(lambda item: self.resources.row(item) is not None)

    def _close_input(self) -> None:
        self._input.display = False
        (self.log_view if self._searching else self.resources).focus()

    def action_search(self, backwards: bool) -> None:
        if self.log_view.search and not self.log_view.find(backwards=backwards):
            self.flash(f"No line has {self.log_view.search}")

    def action_back(self) -> None:
        if self._input.display and self._searching:
            self._close_input()
        elif self._input.display or (self.resources.filter and self.resources.has_focus):
            self._searching, self.resources.filter = False, ""
            self._close_input()
            self.resources.rebuild(self.feed.board)
        elif self.has_class("full"):
            self.action_full_log()
        elif self.log_view.has_focus:
            self.resources.focus()
        elif self._log_of_selection:
            self.action_log_of_selection()
        elif len(self.app.screen_stack) > 1 and type(self) is RunScreen:
            self.dismiss()
        self.redraw()

    def action_details(self) -> None:
        if selection := self.resources.selection:
            title = labelled(selection.root, selection.address) if selection.address else f"Stage {selection.stage}"
            self.app.push_screen(Pager(title, details(self.feed.board, selection)))

    def action_help(self) -> None:
        self.app.push_screen(Pager("Keys", help_lines()))

    def action_leave(self) -> None:
        self.dismiss()
