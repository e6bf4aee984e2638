"""The live screen: the keys that start, approve and stop jobs."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from functools import partial
from itertools import islice
from typing import Any, Protocol, TypeVar

from tfstages.model import events, present, summary
from tfstages.model.errors import Stop
from tfstages.model.estimates import Estimates
from tfstages.model.findings import Findings, Query
from tfstages.model.present import FORCE_WARNING, Line, Parts
from tfstages.store import history
from tfstages.store.jobs import JobFolder
from tfstages.store.layout import Store
from tfstages.ui import guidance
from tfstages.ui.details import details, title_of, value_parts
from tfstages.ui.feed import CurrentFeed, Feed, News
from tfstages.ui.keys import ACTING, LIVE, LOOKING
from tfstages.ui.pager import History, Pager
from tfstages.ui.review import Question, RunReview
from tfstages.ui.run_screen import RunScreen
from tfstages.ui.view import Hint

T = TypeVar("T")
_RUNS_LISTED = 100
_RUNS_FOR_ESTIMATES = 10
_READING = Line("Reading the state…", "quiet")


class Operator(Protocol):
    """What the screen may do beyond reading the journal. Each may raise Stop."""

    store: Store

    def stages(self) -> list[events.StageInfo]: ...
    def start(self, request: events.Request) -> JobFolder: ...
    def survey(self, query: Query) -> Future[Findings]: ...
    def save_suggestion(self, text: str) -> None: ...


class Console(RunScreen):
    KEY_GROUPS = (("Act: each shows its plan first. y approves; n or Esc declines", ACTING), ("Look", LIVE + LOOKING))
    ACTIONS = RunScreen.ACTIONS | {key.key: key.action for key in ACTING + LIVE}

    def __init__(
        self, operator: Operator, suggestion: str | None = None, inventory: Future[Findings] | None = None
    ) -> None:
        super().__init__(CurrentFeed(operator.store), str(operator.store.folder))
        self._operator, self._suggestion, self._inventory = operator, suggestion, inventory
        self.starting = False
        self.refusal = ""  # why the last job could not be started
        self.surveying = False
        self._cancel_once_started = False
        self._own_job: int | None = None
        self._wants_estimates = True
        self._announced: object = self._milestone() if not self.waiting else None
        self._offered: tuple[int, int] | None = None
        self._question: RunReview | None = None

    def on_mount(self) -> None:
        if self._suggestion is None:
            self.do_reread()
            self.call_after_refresh(self.react, News())
            return
        lines = [[Line("There is no stages file here. This one would do:\n", "heading")], [Line(self._suggestion)]]
        self.app.push_screen(Question("Suggested stages file", lines, self.header, self._save, verb="save it"))

    def _save(self, wanted: bool) -> None:
        if wanted and self._suggestion:
            self.in_background(partial(self._operator.save_suggestion, self._suggestion), lambda _: self.do_reread())
        else:
            self.app.exit()

    def in_background(
        self, work: Callable[[], T], then: Callable[[T], object], failed: Callable[[str], object] | None = None
    ) -> None:
        """On a daemon thread, so that leaving never waits for a slow disk or backend."""
        app = self.stage_app

        def finish(outcome: Future[T]) -> None:
            try:
                result = outcome.result()
            except (Stop, OSError) as error:
                (failed or partial(self.flash, tone="error"))(str(error))
            else:
                then(result)
            app.redraw()

        def run() -> None:
            outcome: Future[T] = Future()
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)
            if app.is_running:
                self.call_later(finish, outcome)

        threading.Thread(target=run, daemon=True).start()

    def do_reread(self) -> None:
        """The journal knows how the last job left things; the state may have moved on since."""
        inventory, self._inventory, job = self._inventory, None, self.feed.job
        if self.feed.live or self.surveying:
            return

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
            self.board.list_stages(self._operator.stages())
            inventory = inventory or self._operator.survey(Query("inventory"))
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
    def is_live(self) -> bool:
        return self.starting or (self.feed.live and self.board.unfinished)

    @property
    def waiting(self) -> tuple[int, int] | None:
        """The job and the review that wait for an answer."""
        job, review = self.feed.job, self.board.review
        return (job.number, review.id) if job and review and self.feed.live else None

    def _milestone(self) -> object:
        """What the bell rings for: a review that waits, or a job that is over."""
        is_over = self.board.job and (self.board.end or not self.feed.live)
        return self.waiting or (self.board.job.job if self.board.job and is_over else None)

    def notice(self) -> Line | None:
        if not (self.waiting and self.board.review):
            return None
        way = "Press v to answer." if self.is_active else "Go back with Esc to answer."
        return Line(f"A review is waiting. {present.headline(self.board.review)}. {way}", "warning")

    def status(self) -> Line | None:
        if self.starting:
            return Line("Starting…", "busy")
        return _READING if self.surveying and not self.board.job else super().status()

    def list_hints(self) -> list[Hint]:
        item = self.resources.selection
        likely, rarer = guidance.action_hints(self.board, self.feed.live, item, self.resources.row(item))
        looking = self.looking_hints()
        hints = [*likely, *looking[:3], *rarer, *looking[3:], ("o", "outputs"), ("h", "history")]
        return [*hints, ("?", "help"), ("q", "leave")]

    def react(self, news: News) -> None:
        super().react(news)
        board = self.board
        if board.job and self._own_job is not None and board.job.job >= self._own_job:
            self.starting = False
        if self._question and self.waiting != self._offered:  # answered elsewhere, timed out or cancelled
            self.stage_app.close(self._question)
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
        """Never over a page or a half-typed word, whose next key would answer it."""
        if self.waiting not in (None, self._offered) and self.is_active and not (self.prompt or self.interrupted):
            self.do_review()

    def tick(self) -> None:
        super().tick()
        self._offer_review()

    def _read_estimates(self) -> Estimates:
        runs = islice(history.runs(self._operator.store), _RUNS_FOR_ESTIMATES)
        return Estimates(event for jobs in runs for job in jobs if not job.is_alive() for event in job.events())

    def _take_estimates(self, estimates: Estimates) -> None:
        self.resources.estimates = estimates
        self.estimate()

    def do_review(self) -> None:
        job, review = self.feed.job, self.board.review
        if self.waiting and job and review:
            self._offered = self.waiting
            self._question = RunReview(
                present.headline(review),
                present.review_parts(review),
                self.header,
                partial(self._answer, job, review.id),
                verb="approve, with the wider reach" if review.wider else "approve",
                confirm=review.confirm,
            )
            self.app.push_screen(self._question)
        elif self.board.previews:
            lines = [
                parts
                for preview in self.board.previews
                for parts in ([Line(present.headline(preview), "heading")], *present.review_parts(preview), [Line("")])
            ]
            self.app.push_screen(Pager("Plan: none of this has been applied", lines, self.header))
        else:
            self.flash("No review is waiting. Press p for a plan.")

    def _answer(self, job: JobFolder, review: int, approve: bool) -> None:
        self._question = None
        try:
            if not job.answer(review, approve):
                self.flash("Someone else answered that review first.")
        except OSError as error:
            self.flash(f"The answer could not be written: {error.strerror}.", "error")

    def start(self, command: events.CommandName, **asked: Any) -> None:
        def started(job: JobFolder) -> None:
            self._own_job = job.number
            if self._cancel_once_started:
                job.cancel()
            self.react(News())

        def failed(text: str) -> None:
            self.starting, self.refusal = False, text
            self.flash(text, "error")

        if self.is_live:
            self.flash("A run is live. Wait for it, or cancel it with x.")
            return
        self.starting, self._own_job, self._cancel_once_started, self.refusal = True, None, False, ""
        self.in_background(partial(self._operator.start, events.Request(command, **asked)), started, failed)

    def _on_resource(self, command: events.CommandName, **asked: Any) -> None:
        if (item := self.resources.selection) and item.address:
            self.start(command, addresses=(item.address,), root=item.root, **asked)
        else:
            self.flash("Select a resource first.")

    def _on_stage(self, command: events.CommandName) -> None:
        if (item := self.resources.selection) and item.stage:
            self.start(command, stage=item.stage)
        else:
            self.flash("Select a stage first.")

    @property
    def _is_on_resource(self) -> bool:
        return bool(self.resources.selection and self.resources.selection.address)

    def do_apply(self) -> None:
        self.start("apply")

    def do_apply_stage(self) -> None:
        self._on_stage("apply")

    def do_plan(self) -> None:
        self.start("plan")

    def do_retry(self) -> None:
        (self._on_resource if self._is_on_resource else self.start)("retry")

    def do_taint(self) -> None:
        self._on_resource("retry", taint=True)

    def do_untaint(self) -> None:
        self._on_resource("untaint")

    def do_roll_back(self) -> None:
        (self._on_resource if self._is_on_resource else self._on_stage)("rollback")

    def do_roll_back_run(self) -> None:
        self.start("rollback", whole_run=True)

    def do_destroy(self) -> None:
        self._on_stage("destroy")

    def do_recover(self) -> None:
        self.start("recover", reset=any(trouble.kind == "state lost" for trouble in self.board.troubles))

    def do_cancel(self) -> None:
        self._cancel_once_started = self.starting
        if job := self._operator.store.live_job():
            job.cancel()
        elif not self.starting:
            self.flash("No run is live.")

    def do_force(self) -> None:
        job = self.feed.job
        if not (job and self.is_live and self.board.cancelling):
            self.flash("Forcing is for a cancel that does not finish. Cancel with x first.")
            return

        def answer(wanted: bool) -> None:
            if wanted:
                job.cancel(force=True)

        lines = [[Line(FORCE_WARNING, "warning")]]
        self.app.push_screen(Question("Force the engine to stop?", lines, self.header, answer, verb="force"))

    def _show_state(self, title: str, query: Query, lines: Callable[[Findings | Line], Iterable[Parts]]) -> None:
        page = Pager(title, lines(_READING), self.header)
        self.app.push_screen(page)
        self.in_background(
            lambda: self._operator.survey(query).result(),
            lambda found: page.show(lines(found)),
            lambda text: page.show(lines(Line(text, "error"))),
        )

    def do_details(self) -> None:
        item = self.resources.selection
        if item and item.kind == "resource":
            lines = partial(details, self.resources, self.board, item)
            self._show_state(title_of(item), Query("resource", item.root, item.address), lines)
        else:
            super().do_details()

    def do_outputs(self) -> None:
        def lines(found: Findings | Line) -> list[Parts]:
            if isinstance(found, Line):
                return [[found]]
            return list(value_parts(found)) or [[Line("The state has no outputs.", "quiet")]]

        self._show_state("Outputs", Query("outputs"), lines)

    def do_history(self) -> None:
        store = self._operator.store

        def read() -> list[tuple[list[JobFolder], str]]:
            runs = islice(history.runs(store), _RUNS_LISTED)
            return [(jobs, summary.history_line(history.fold(jobs), jobs[-1].is_alive())) for jobs in runs]

        def offer(runs: list[tuple[list[JobFolder], str]]) -> None:
            def open_run(chosen: int) -> None:
                jobs, line = runs[chosen]
                self.app.push_screen(RunScreen(Feed(jobs), str(store.folder), f"run {line.split()[0]}"))

            if self.is_active:
                self.app.push_screen(History([line for _, line in runs], open_run, self.header))

        self.in_background(read, offer)

    def do_leave(self) -> None:
        self.stage_app.leave()
