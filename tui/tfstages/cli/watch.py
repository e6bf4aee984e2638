"""Follows a job's journal as plain output, and asks its reviews at the terminal."""

import copy
import shutil
import signal
import sys
import time
from collections.abc import Iterable

from msgspec import structs

from tfstages.cli.asking import Asker
from tfstages.cli.output import output
from tfstages.model import events
from tfstages.model.errors import Exit
from tfstages.model.review import Attribute, Change, Review
from tfstages.model.text import duration, listing, named
from tfstages.records.journal import Tail
from tfstages.render import present
from tfstages.render.board import Board
from tfstages.render.estate import departure
from tfstages.render.graph import MANY
from tfstages.render.graph_status import STOPPED, GraphStatus, activities
from tfstages.render.lines import Line, tagged
from tfstages.render.summary import INTERRUPTED, connected_to, where
from tfstages.store.layout import StoredJob

_POLL_SECONDS = 0.02
_REDRAW_SECONDS = 0.2  # Working out the progress line looks at every resource of the step.
_SLOW_PLAN_SECONDS = 1.0
_SETTLED = {"done": "good", "destroyed": "good", "rolled back": "good", "failed": "error"}


def _is_idle(event: events.StageChanged) -> bool:
    return (event.status, event.note) == ("done", "no changes")


def _is_unseen(event: events.Event) -> bool:
    """Whether an event prints nothing, so that the stages with no changes around it can share one line."""
    if isinstance(event, events.StageChanged):
        return _is_idle(event) or event.status not in _SETTLED
    return isinstance(event, events.Inventory) or (isinstance(event, events.Log) and event.verbose)


def _bare(review: Review) -> Review:
    """Returns a review with only enough of its changes to tell whether it is pending."""
    actions = {change.action for change in review.changes}
    changes, outputs = (
        [Change("", action) for action in actions],
        ([Attribute("", None, None)] if review.outputs else []),
    )
    return structs.replace(review, changes=changes, outputs=outputs, later=[], policy=[])


class Interrupts:
    """Counts Ctrl-C and SIGTERM, which ask for one graceful cancel. Make it before the job starts."""

    def __init__(self) -> None:
        self.count = 0
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._note)

    def _note(self, *_: object) -> None:
        self.count += 1


class Watch:
    """Prints a job's events as they come: as JSON Lines with `stream`, and otherwise as text."""

    def __init__(
        self,
        job: StoredJob,
        *,
        stream: bool = False,
        results: bool = True,
        logs_are_results: bool = False,
        verbose: bool = False,
    ) -> None:
        self.board = Board()
        self._job = job
        self._stream = stream
        self._results = results and not stream
        self._logs_are_results = logs_are_results
        self._verbose = verbose or logs_are_results
        self._asker = Asker(job.control)
        self._cancels = 0  # how many interrupts have been acted on
        self._last_routine = ""  # the latest line that was left out
        self._idle: list[str] = []  # stages that had nothing to do, and have yet to be printed

    def run(self, interrupts: Interrupts | None = None, *, answers: bool = False) -> int:
        """Follows the job to its end, and returns its exit code. With `answers`, it asks reviews at the terminal."""
        tail, redraw_at = self._job.tail(), 0.0
        while True:
            alive = self._job.control.is_alive()
            for event in tail.events():
                self._fold(event)
                if answers and isinstance(event, events.ReviewOpened) and event.waits:
                    self._ask(event, copy.copy(tail), interrupts)
                else:
                    self._show(event)
            if not alive:
                break
            if interrupts and interrupts.count > self._cancels:
                self._job.control.cancel()
                if self._cancels:
                    output.note("Still waiting for the engine. To force it, see `tfstages cancel --force`.", "warning")
                self._cancels = interrupts.count
            if time.monotonic() >= redraw_at and sys.stderr.isatty():
                redraw_at = time.monotonic() + _REDRAW_SECONDS
                output.status(self._progress())
            time.sleep(_POLL_SECONDS)
        output.status("")
        if self.board.end:
            return self.board.end.code
        if self._stream:
            output.json(events.JobEnded(Exit.FAILED, INTERRUPTED, interrupted=True))
        output.note(INTERRUPTED, "error")
        return Exit.FAILED

    def _fold(self, event: events.Event) -> None:
        """Gives the board only what is needed later, so that nothing is kept of a root that has finished."""
        match event:
            case events.Inventory() | events.Undone():
                pass
            case events.ReviewOpened():
                self.board.fold(structs.replace(event, review=structs.replace(_bare(event.review), changes=[])))
            case events.Previewed() if self._results:  # Otherwise the caller prints the previews, at the end.
                self.board.fold(structs.replace(event, review=_bare(event.review)))
            case events.StepEnded():
                self.board.fold(structs.replace(event, effects=[]))
                self.board.rows.forget_root(event.root)
            case _:
                self.board.fold(event)

    def _ask(self, opened: events.ReviewOpened, ahead: Tail, interrupts: Interrupts | None) -> None:
        """Asks for a review's answer. Until it has one, what other roots say stays unread in the journal."""

        def is_open() -> bool:
            closed = (event.review for event in ahead.events() if isinstance(event, events.ReviewClosed))
            is_wanted = self._job.control.is_alive() and not (interrupts and interrupts.count)
            return is_wanted and opened.review.id not in closed

        name = self.board.graph.name_of(opened.root, opened.review.stage) if self.board.is_graph else ""
        self._asker.ask(opened.review, name, show=lambda: self._show(opened), is_open=is_open)

    def _live_roots(self, now: float) -> str:
        """Returns one line on every root at work, with as much about each as fits."""
        live, stages = activities(self.board), self.board.stages.values()
        reviews = sum(stage.paused is not None for stage in stages)
        if not (live or reviews):
            return ""
        done = sum(stage.status in ("done", "destroyed") for stage in stages)
        head = [f"{done}/{len(stages)} done", *([f"{reviews} to review"] if reviews else [])]
        line = " | ".join([*head, *(f"{one.name} {one.doing(now)}" for one in live)])
        if len(line) < shutil.get_terminal_size().columns:
            return line
        return " | ".join([*head, f"{len(live)} running: {', '.join(one.name for one in live)}"])

    def _progress(self) -> str:
        board, now = self.board, time.time()
        if board.is_graph and (live := self._live_roots(now)):
            return live
        if board.waiting and board.waiting.until > now:
            return f"{duration(board.waiting.until - now + 1)} left. {board.waiting.reason}"
        if board.step is None:
            planning = board.busy_stage if board.busy_stage and board.busy_stage.status == "planning" else board.job
            # A quick plan is over before anyone could read this.
            if planning is None or board.review or now - planning.at < _SLOW_PLAN_SECONDS:
                return ""
            what = f"{planning.stage}: planning" if isinstance(planning, events.StageChanged) else "Working"
            return f"{what} for {duration(now - planning.at)}  {self._last_routine}"
        rows = [board.rows[board.step.root, address] for address in board.step.changes]
        running = ", ".join(row.address for row in rows if row.status == "running")
        done = sum(row.status == "done" for row in rows)
        return (
            f"{board.step.stage or board.step.kind}: {done}/{len(rows)} in {duration(now - board.step.at)}  {running}"
        )

    def _show(self, event: events.Event) -> None:
        if self._stream:
            output.json(event)
        as_result, is_graph = self._results, self.board.is_graph
        if self._idle and not _is_unseen(event):
            self._print_idle()
        match event:
            case events.Log() if event.verbose and not self._verbose:
                self._last_routine = event.text
            case events.StageChanged() if as_result and _is_idle(event) and not (self._is_plan or is_graph):
                self._idle.append(event.stage)
            case events.Log() if not self._stream:
                tone = "plain" if event.level == "info" else event.level
                self._print(event.root, event.stage, [Line(event.text, tone)], err=not self._logs_are_results)
            case events.Connected() if not self._stream and self._lists_roots:
                self._print(event.root, None, [Line(where(event), "quiet")])
            case events.DestinationsFound() if not self._stream and self._lists_roots:
                self._print(event.root, None, self._destinations(event.root))
            case events.Problem() if not self._stream:
                self._print(event.root, event.stage, present.problem_footer(event))
            case events.Previewed() if as_result:
                self._show_review(event.review, event.root)
            case events.ReviewOpened() if event.waits or (as_result and not event.covered):
                self._show_review(event.review, event.root, waits=event.waits)
            case events.StageChanged() if as_result and self._is_settled(event) and not self._is_plan:
                note = f" ({event.note})" if event.note else ""
                output.result(f"Stage {event.stage}: {event.status}{note}", _SETTLED.get(event.status, "warning"))
            case events.Undone() if as_result:
                for result in event.results:
                    self._print(result.root, None, present.result_lines([result]), err=False)
            case events.StateFault() if not self._stream:
                is_report = as_result and self.board.job is not None and self.board.job.command == "recover"
                self._print(event.root, None, [Line(event.text, "error")], err=not is_report)
            case events.Waiting() if event.reason and not self._stream:
                span = duration(event.until - event.at + 0.5)
                limit = f" (for up to {span})" if event.until > event.at + 0.5 else ""
                limit = limit if event.watch is None else f" (for {span}; `tfstages end-watch` ends it early)"
                busy = self.board.busy.get(event.root)
                self._print(event.root, busy.stage if busy else None, [Line(f"{event.reason}{limit}", "warning")])
            case events.Departed() if not self._stream:
                output.lines([Line(departure(event), "warning")], err=not as_result)
            case events.Cancelling() if not event.forced:
                output.note("Cancelling: the engine finishes what is in flight and saves the state.", "warning")
            case events.JobEnded() if event.code or as_result:
                if event.code and as_result and self.board.joined and not self._is_rollback:
                    self._print_held_up()
                output.lines([Line(event.message, "error" if event.code else "heading")], err=bool(event.code))

    def _print(self, root: str | None, stage: str | None, lines: Iterable[Line], *, err: bool = True) -> None:
        output.lines(tagged(self.board.tag_of(root, stage), lines), err=err)

    def _destinations(self, root: str | None) -> list[Line]:
        return list(map(Line, connected_to(self.board, root)))

    def _print_idle(self) -> None:
        idle, self._idle = self._idle, []
        output.result(f"{named('Stage', idle)}: done (no changes)", "good")

    def _print_held_up(self) -> None:
        by_cause: dict[str, list[str]] = {}
        for stage, causes in GraphStatus(self.board).held.items():
            by_cause.setdefault(listing(causes), []).append(stage)
        for cause, held in by_cause.items():
            output.result(f"{named('Stage', held)}: held up by {cause}", "warning")

    def _is_settled(self, event: events.StageChanged) -> bool:
        return event.status in _SETTLED or (self.board.is_graph and event.status in STOPPED)

    @property
    def _lists_roots(self) -> bool:
        """Whether to say where each root is as it opens. Of many, that is said only above a question."""
        return self._verbose or not self.board.is_graph or len(self.board.graph.stages_in) <= MANY

    @property
    def _is_plan(self) -> bool:
        return self.board.job is not None and self.board.job.command == "plan"

    @property
    def _is_rollback(self) -> bool:
        return self.board.job is not None and self.board.job.command == "rollback"

    def _show_review(self, review: Review, root: str | None, *, waits: bool = False) -> None:
        board = self.board
        title = [Line(present.headline(review), "heading")]
        if not board.is_graph:
            body = list(present.review_lines(review))
        else:
            body = list(present.tagged_review_lines(review, root, board.graph))
            if waits and root is not None and root in board.connections and not self._lists_roots:
                title.append(Line(where(board.connections[root]), "quiet"))
            if waits and not self._lists_roots:
                title += self._destinations(root)
            title = list(tagged(board.graph.name_of(root, review.stage), title))
        output.lines([Line(""), *title, *body, Line("")] if body else title, err=not self._results)
