"""The main screen, which follows the current run and opens its reviews."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial
from itertools import islice

from tfstages.client import Client
from tfstages.model.errors import Exit, Stop
from tfstages.model.findings import Findings, Query
from tfstages.render import present, saved_rounds, summary
from tfstages.render.board import Board
from tfstages.render.estimates import Estimates
from tfstages.render.graph_status import queue_remark
from tfstages.render.present import Line, Parts
from tfstages.store.layout import StoredJob, events_of
from tfstages.ui import guidance
from tfstages.ui.feed import Feed, News
from tfstages.ui.keys import ACTING, IN_A_GRAPH, LIVE, LOOKING, Hint, Key
from tfstages.ui.screens.browser import BrowsingScreen
from tfstages.ui.screens.estate import EstatePage
from tfstages.ui.screens.history import History
from tfstages.ui.screens.pager import Pager
from tfstages.ui.screens.review import Question, QueuedReview, RunReview, key_clock
from tfstages.ui.screens.run import RunScreen
from tfstages.ui.widgets.details import details, title_of, value_parts

_RUNS_LISTED = 100
_RUNS_FOR_ESTIMATES = 10
_READING = Line("Reading the state…", "quiet")


class Console(BrowsingScreen):
    """The screen that `tfstages` opens. It adds reviews, state queries and history to the keys that start jobs."""

    KEY_GROUPS = (("Act: each shows its plan first. y approves; n or Esc declines", ACTING), ("Look", LIVE + LOOKING))
    ACTIONS = RunScreen.ACTIONS | {key.key: key.action for key in ACTING + IN_A_GRAPH + LIVE}

    def __init__(self, client: Client, inventory: Future[Findings] | None = None) -> None:
        super().__init__(client)
        self._inventory = inventory
        self.surveying = False
        self._wants_estimates = True
        self._announced: object = self._milestone() if not self.waiting else None
        self._offered: tuple[int, int] | None = None
        self._question: RunReview | None = None

    def on_mount(self) -> None:
        """Read the state, and start following the team's runs."""
        self.do_reread()
        self._client.follow_team(lambda text: self.call_later(self.flash, text, "error"))
        self.call_after_refresh(self.react, News())

    @property
    def key_groups(self) -> tuple[tuple[str, tuple[Key, ...]], ...]:
        """The keys that the help page and the command palette list, with those that only a graph has."""
        (title, acting), *others = self.KEY_GROUPS
        return (title, acting[:2] + IN_A_GRAPH + acting[2:] if self.board.is_graph else acting), *others

    @property
    def _can_save(self) -> bool:
        return not self.is_live and saved_rounds.can_save(self.board) and self._client.has_no_file

    def do_save_stages(self) -> None:
        """Show the last run's rounds as a stages file, and ask whether to save it."""
        if not self._can_save:
            self.flash("That is for a run that has just gone up in rounds, with no stages file.")
            return
        found = saved_rounds.of_run(self.board)

        def answer(wanted: bool) -> None:
            if wanted:
                self.in_background(partial(self._client.save_stages, found.text), saved)

        def saved(_: None) -> None:
            self.do_reread()
            self.flash("Saved as stages.yaml.", "good")

        lines = [[Line(f"! {text}", "warning")] for text in found.warnings]
        lines += [
            [Line(text, "quiet" if text.lstrip().startswith("#") else "plain")] for text in found.text.split("\n")
        ]
        self.app.push_screen(Question("Save these rounds as stages.yaml?", lines, self.header, answer, verb="save it"))

    def do_reread(self) -> None:
        """Read the stages file and the state again, because the state may have changed since the last job."""
        inventory, self._inventory, job = self._inventory, None, self.feed.job
        if self.feed.live or self.surveying:
            return
        self.forget_values()

        def take(found: Findings) -> None:
            self.surveying = False
            if self.feed.job is job:
                board, last_at = self.board, self.board.last_at
                for event in found.events:
                    board.fold(event)
                board.last_at = last_at
                self.resources.rebuild(board)

        def fail(text: str) -> None:
            self.surveying = False
            self.flash(text, "error")

        try:
            self.board.list_stages(self._client.stages())
            inventory = inventory or self._client.query(Query("inventory"))
        except (Stop, OSError) as error:
            fail(str(error))
            return
        self.surveying = True
        if inventory.done() and not inventory.exception():
            take(inventory.result())
        else:
            self.resources.rebuild(self.board)
            self.in_background(inventory.result, take, fail)

    @property
    def waiting(self) -> tuple[int, int] | None:
        """The job number and review id of the review that is waiting for an answer, if there is one."""
        job, review = self.feed.job, self.board.review
        return (job.number, review.id) if job and review and self.feed.live and not job.control.is_elsewhere else None

    def _milestone(self) -> object:
        """Return what the bell rings for: a review that is waiting, or a job that has ended."""
        is_over = self.board.job and (self.board.end or not self.feed.live)
        return self.waiting or (self.board.job.job if self.board.job and is_over else None)

    def notice(self) -> Line | None:
        """Return a reminder that a review is waiting, or that the live run is a colleague's."""
        if self.is_watching and (job := self.board.job):
            review = " Its review waits there." if self.board.review else ""
            return Line(f"Watching {job.user}@{job.host}, read-only.{review}", "warning")
        if not (self.waiting and self.board.review):
            return None
        how = "Press v to answer." if self.is_active else "Go back with Esc to answer."
        queue = f" {queue_remark(self.board)}".rstrip()
        return Line(f"A review is waiting. {present.headline(self.board.review)}. {how}{queue}", "warning")

    def status(self) -> Line | None:
        """Return the status line, which also says when a job is starting or the state is being read."""
        if self.starting:
            return Line("Starting…", "busy")
        if self._can_save and self.board.end and self.board.end.code == Exit.DONE:
            return Line(f"{self.board.end.message} Press S to save the rounds as a stages file.", "good")
        return _READING if self.surveying and not self.board.job else super().status()

    def list_hints(self) -> list[Hint]:
        """Return the hints for the selection, with the most likely actions first."""
        item = self.resources.selection
        looking = [*self.looking_hints(), ("o", "outputs"), ("h", "history")]
        looking = [("E", "estate"), *looking] if self.board.is_graph else looking
        if not self.is_watching:
            looking = guidance.hints(self.board, self.feed.live, item, self.resources.row(item), looking)
        return [*([("S", "save stages")] if self._can_save else []), *looking, ("?", "help"), ("q", "leave")]

    def react(self, news: News) -> None:
        """Respond to new events: open or close a review, load time estimates, and ring the bell."""
        super().react(news)
        board = self.board
        if self._question and self.waiting != self._offered:  # answered elsewhere, timed out or cancelled
            self.host.close(self._question)
            self.host.freshness.disturb(key_clock())
            self._question = None
        if self.is_live and self._wants_estimates and board.step:
            self._wants_estimates = False
            self.in_background(self._read_estimates, self._take_estimates)
        if (milestone := self._milestone()) and milestone != self._announced:
            self._announced = milestone
            self.app.bell()
            if not self.waiting:
                self._wants_estimates = True
                if milestone == self._own_job and board.previews and self.is_active and not self.prompt:
                    self.perform("review")
        self._offer_review()

    def _offer_review(self) -> None:
        """Open a new review, but never over a page or a prompt: the next key typed there would answer it."""
        if self.waiting not in (None, self._offered) and self.is_active and not (self.prompt or self.interrupted):
            self.do_review()

    def tick(self) -> None:
        """Poll the feed, and open a review that had to wait for a page or prompt to close."""
        super().tick()
        self._offer_review()

    def _read_estimates(self) -> Estimates:
        runs = islice(self._client.store.runs(), _RUNS_FOR_ESTIMATES)
        return Estimates(event for jobs in runs for job in jobs if not job.control.is_alive() for event in job.events())

    def _take_estimates(self, estimates: Estimates) -> None:
        self.resources.estimates = estimates
        self.estimate()

    def do_review(self) -> None:
        """Open the waiting review, or else the last plan."""
        job, review = self.feed.job, self.board.review
        if self.waiting and job and review:
            self._offered = self.waiting
            self._question = (QueuedReview if self.board.is_graph else RunReview)(
                present.headline(review),
                present.review_parts(review),
                self.header_of(self.board.review_root),
                partial(self._answer, job, review.id),
                verb="approve, with out-of-scope changes" if review.out_of_scope else "approve",
                confirm=review.confirm,
                key=self.host.freshness.key_for(job.id, review.id),
            )
            if review.holdable:
                self._question.hold_back = partial(self._answer, job, review.id)
            if isinstance(self._question, QueuedReview):
                self._question.meanwhile = lambda: guidance.meanwhile(self.board)
            self.app.push_screen(self._question)
        elif self.board.previews:
            lines = [
                parts
                for preview in self.board.previews
                for parts in ([Line(present.headline(preview), "heading")], *present.review_parts(preview), [Line("")])
            ]
            is_drift = self.board.previews[0].is_drift
            title = "Drift: what was changed outside Terraform" if is_drift else "Plan: none of this has been applied"
            self.app.push_screen(Pager(title, lines, self.header))
        else:
            self.flash("No review is waiting. Press p for a plan.")

    def _answer(self, job: StoredJob, review: int, answer: bool | str) -> None:
        """Send a yes, a no, or what to hold back."""
        self._question = None
        self.host.freshness.disturb(key_clock())
        try:
            control = job.control
            if not (control.hold_back(review, answer) if isinstance(answer, str) else control.answer(review, answer)):
                self.flash("Someone else answered that review first.")
        except OSError as error:
            self.flash(f"The answer could not be written: {error.strerror}.", "error")

    def _show_state(self, title: str, query: Query, lines: Callable[[Findings | Line], Iterable[Parts]]) -> None:
        page = Pager(title, lines(_READING), self.header)
        self.app.push_screen(page)
        self.in_background(
            lambda: self._client.query(query).result(),
            lambda found: page.show(lines(found)),
            lambda text: page.show(lines(Line(text, "error"))),
        )

    def do_details(self) -> None:
        """Open the selection's details, with a resource's attributes and dependencies read from the state."""
        item = self.resources.selection
        if item and item.kind == "resource":
            lines = partial(details, self.resources, self.board, item)
            self._show_state(title_of(item), Query("resource", item.root, item.address), lines)
        else:
            super().do_details()

    def do_outputs(self) -> None:
        """Open the outputs, read from the state."""

        def lines(found: Findings | Line) -> list[Parts]:
            if isinstance(found, Line):
                return [[found]]
            return list(value_parts(found)) or [[Line("The state has no outputs.", "quiet")]]

        self._show_state("Outputs", Query("outputs"), lines)

    def do_estate(self) -> None:
        """Open the estate, read from the records."""
        self.app.push_screen(page := EstatePage(self.header_of(None), self.start))
        self.in_background(self._client.estate, lambda found: page.show(*found), lambda text: page.flash(text, "error"))

    def do_history(self) -> None:
        """Open the list of earlier runs."""
        store = self._client.store

        def read() -> list[tuple[list[StoredJob], str]]:
            runs = islice(store.runs(), _RUNS_LISTED)
            return [(jobs, summary.history_line(Board(events_of(jobs)), jobs[-1].control.is_alive())) for jobs in runs]

        def offer(runs: list[tuple[list[StoredJob], str]]) -> None:
            def open_run(chosen: int) -> None:
                jobs, line = runs[chosen]
                self.app.push_screen(RunScreen(Feed(jobs), str(store.folder), f"run {line.split()[0]}"))

            if self.is_active:
                self.app.push_screen(History([line for _, line in runs], open_run, self.header, self.start))

        self.in_background(read, offer)

    def do_leave(self) -> None:
        """Exit the app. A running job goes on."""
        self.host.leave()
