"""The live screen: the keys that start, approve and stop jobs."""

import threading
from collections.abc import Callable
from functools import partial
from itertools import islice
from typing import Any, TypeVar

from textual import events as terminal
from textual.binding import Binding

from tfstages.model import events, present, summary
from tfstages.model.errors import Stop
from tfstages.model.present import FORCE_WARNING, Line
from tfstages.model.review import Review
from tfstages.store import history
from tfstages.store.jobs import JobFolder
from tfstages.ui import panels
from tfstages.ui.dialogs import KEYS, History
from tfstages.ui.feed import Feed, News, Operator
from tfstages.ui.pager import Pager
from tfstages.ui.resources import Selection
from tfstages.ui.review import Question, StrayKeys
from tfstages.ui.run_screen import LOOKING, RunScreen

T = TypeVar("T")
_RUNS_LISTED = 100


class Console(RunScreen):
    BINDINGS = [Binding(key, action, show=False) for key, action, _ in KEYS if action not in LOOKING]

    def __init__(self, operator: Operator, suggestion: str | None = None) -> None:
        super().__init__(Feed(operator.store), str(operator.store.folder))
        self._operator = operator
        self._suggestion = suggestion
        self._stray = StrayKeys()
        self._starting = False
        self._own_job: int | None = None
        self._asked: tuple[int, int] | None = None  # job, review
        self._question: Question | None = None

    def on_mount(self) -> None:
        if self._suggestion is None:
            self.look_around()
            return
        lines = [Line("There is no stages file here. This one would do:", "heading"), Line(""), Line(self._suggestion)]
        self.app.push_screen(
            Question("Suggested stages file", lines, self._stray, verb="save it"), self._take_suggestion
        )

    def _take_suggestion(self, wanted: bool | None) -> None:
        if not wanted or self._suggestion is None:
            self.app.exit()
            return
        self.in_background(partial(self._operator.save_suggestion, self._suggestion), lambda _: self.look_around())

    def in_background(self, work: Callable[[], T], then: Callable[[T], object]) -> None:
        """On a daemon thread, so that leaving never waits for a slow backend."""
        app = self.app

        def run() -> None:
            try:
                finish: Callable[[], object] = partial(then, work())
            except (Stop, OSError) as error:
                finish = partial(self._fail, str(error))
            if app.is_running:
                self.call_later(lambda: finish())

        threading.Thread(target=run, daemon=True).start()

    def _fail(self, text: str) -> None:
        self._starting = False
        self.flash(text, "error")

    def look_around(self) -> None:
        """The journal knows how the last job left things; the state may have moved on since."""
        self.in_background(partial(history.typical_durations, self._operator.store), self.estimates.update)
        if self.feed.live:
            return
        board, job = self.feed.board, self.feed.job
        try:
            board.list_stages(self._operator.stages())
        except Stop as error:
            self._fail(str(error))
            return

        def take(found: list[events.Event]) -> None:
            if self.feed.job is job:
                last_at = board.last_at
                for event in found:
                    board.fold(event)
                board.last_at = last_at
                self.resources.rebuild(board)
                self.redraw()

        self.resources.rebuild(board)
        self.in_background(self._operator.survey, take)

    @property
    def is_live(self) -> bool:
        return self._starting or (self.feed.live and self.feed.board.unfinished)

    def keys(self) -> list[tuple[str, str]]:
        selection = self.resources.selection
        return panels.main_keys(self.feed.board, self.feed.live, selection, self.resources.row(selection))

    def on_key(self, event: terminal.Key) -> None:
        if event.key == "y":
            self._stray.last = event.time

    def react(self, news: News) -> None:
        super().react(news)
        board, job = self.feed.board, self.feed.job
        if job and job.number == self._own_job:
            self._starting = False
        review = board.review if self.feed.live else None
        waiting = (job.number, review.id) if job and review else None
        if self._question and waiting != self._asked:  # answered elsewhere, timed out or cancelled
            question, self._question = self._question, None
            while question in self.app.screen_stack:
                self.app.pop_screen()
        if job and review and waiting != self._asked:
            self._asked = waiting
            self._ask(job, review)
        if news.runner_gone or any(isinstance(event, events.JobEnded) for event in news.happened):
            self.app.bell()
            self.in_background(partial(history.typical_durations, self._operator.store), self.estimates.update)
            if job and job.number == self._own_job and board.previews:
                self._show_previews(board.previews)

    def _ask(self, job: JobFolder, review: Review) -> None:
        def answer(approve: bool | None) -> None:
            self._question = None
            if approve is not None and not job.answer(review.id, approve):
                self.flash("Someone else answered that review first.")

        self._question = Question(
            present.headline(review),
            present.review_lines(review),
            self._stray,
            verb="approve, with the wider reach" if review.wider else "approve",
            confirm=review.confirm,
            where=self.header(),
            leave=self.action_leave,
        )
        self.app.bell()
        self.app.push_screen(self._question, answer)

    def _show_previews(self, reviews: list[Review]) -> None:
        lines = [
            line
            for review in reviews
            for line in (Line(present.headline(review), "heading"), *present.review_lines(review), Line(""))
        ]
        self.app.push_screen(Pager("Plan: none of this has been applied", lines, self.header()))

    def start(self, command: events.CommandName, **asked: Any) -> None:
        if self.is_live:
            self.flash("A run is live. Wait for it, or cancel it with x.")
            return
        self._starting, self._own_job = True, None
        self.flash(f"Starting {command}.", "busy")
        request = events.Request(command, **asked)
        self.in_background(partial(self._operator.start, request), lambda job: setattr(self, "_own_job", job.number))

    def _selected(self, *, resource: bool) -> Selection | None:
        selection = self.resources.selection
        if selection and (selection.address if resource else selection.stage):
            return selection
        self.flash(f"Select a {'resource' if resource else 'stage'} first.")
        return None

    def _on_resource(self, command: events.CommandName, **asked: Any) -> None:
        if selection := self._selected(resource=True):
            self.start(command, addresses=(selection.address,), root=selection.root, **asked)

    def _on_stage(self, command: events.CommandName) -> None:
        if selection := self._selected(resource=False):
            self.start(command, stage=selection.stage)

    @property
    def _on_a_resource(self) -> bool:
        return bool(self.resources.selection and self.resources.selection.address)

    def action_apply(self) -> None:
        self.start("apply")

    def action_apply_stage(self) -> None:
        self._on_stage("apply")

    def action_plan(self) -> None:
        self.start("plan")

    def action_retry(self) -> None:
        (self._on_resource if self._on_a_resource else self.start)("retry")

    def action_taint(self) -> None:
        self._on_resource("retry", taint=True)

    def action_untaint(self) -> None:
        self._on_resource("untaint")

    def action_roll_back(self) -> None:
        (self._on_resource if self._on_a_resource else self._on_stage)("rollback")

    def action_roll_back_run(self) -> None:
        self.start("rollback", whole_run=True)

    def action_destroy(self) -> None:
        self._on_stage("destroy")

    def action_recover(self) -> None:
        self.start("recover", reset=any(trouble.kind == "state lost" for trouble in self.feed.board.troubles))

    def action_cancel(self) -> None:
        if job := self._operator.store.live_job():
            job.cancel()
        else:
            self.flash("No run is live.")

    def action_force(self) -> None:
        job = self.feed.job
        if not (job and self.is_live and self.feed.board.cancelling):
            self.flash("Forcing is for a cancel that does not finish. Cancel with x first.")
            return
        question = Question("Force the engine to stop?", [Line(FORCE_WARNING, "warning")], self._stray, verb="force")
        self.app.push_screen(question, lambda wanted: job.cancel(force=True) if wanted else None)

    def action_history(self) -> None:
        store = self._operator.store

        def read() -> list[tuple[list[JobFolder], str]]:
            runs = islice(history.runs(store), _RUNS_LISTED)
            return [(jobs, summary.history_line(history.fold(jobs), jobs[-1].is_alive())) for jobs in runs]

        def offer(runs: list[tuple[list[JobFolder], str]]) -> None:
            def open_run(chosen: int | None) -> None:
                if chosen is not None:
                    self.app.push_screen(
                        RunScreen(Feed(store, runs[chosen][0]), str(store.folder)), lambda _: offer(runs)
                    )

            if self.is_active:
                self.app.push_screen(History([line for _, line in runs]), open_run)

        self.in_background(read, offer)

    def action_leave(self) -> None:
        self.app.exit("The run goes on. Open `tfstages` again to see it." if self.is_live else None)
