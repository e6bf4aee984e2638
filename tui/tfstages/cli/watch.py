"""Follows a job's journal as plain output, and asks its reviews at the terminal."""

import os
import select
import signal
import sys
import termios
import time

import click

from tfstages.cli.output import output
from tfstages.model import events
from tfstages.model.errors import Exit
from tfstages.model.review import Review
from tfstages.model.text import duration
from tfstages.records.journal import Tail
from tfstages.render import present
from tfstages.render.board import Board
from tfstages.render.present import Line
from tfstages.render.summary import INTERRUPTED, where
from tfstages.store.layout import StoredJob

_POLL_SECONDS = 0.02
_SETTLED = {"done": "good", "destroyed": "good", "rolled back": "good", "failed": "error"}


class Interrupts:
    """Ctrl-C and SIGTERM ask for one graceful cancel, however often they come. Set up before the job starts."""

    def __init__(self) -> None:
        self.count = 0
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._note)

    def _note(self, *_: object) -> None:
        self.count += 1


class Watch:
    def __init__(
        self, job: StoredJob, *, stream: bool = False, results: bool = True, logs_are_results: bool = False
    ) -> None:
        self.board = Board()
        self._job = job
        self._stream = stream
        self._results = results and not stream
        self._logs_are_results = logs_are_results
        self._asking: int | None = None

    def run(self, interrupts: Interrupts | None = None, *, answers: bool = False) -> int:
        tail, seen = Tail(self._job.journal), 0
        while True:
            alive = self._job.control.is_alive()
            for event in tail.events():
                self.board.fold(event)
                self._show(event)
            if not alive:
                break
            if interrupts and interrupts.count > seen:
                self._job.control.cancel()
                if seen:
                    output.note("Still waiting for the engine. To force it, see `tfstages cancel --force`.", "warning")
                seen = interrupts.count
            if answers and self.board.review and not seen:
                self._ask(self.board.review)
            else:
                output.status(self._progress())
                time.sleep(_POLL_SECONDS)
        output.status("")
        if self.board.end:
            return self.board.end.code
        if self._stream:
            output.json(events.JobEnded(Exit.FAILED, INTERRUPTED, interrupted=True))
        output.note(INTERRUPTED, "error")
        return Exit.FAILED

    def _progress(self) -> str:
        board, now = self.board, time.time()
        if board.waiting and board.waiting.until > now:
            return f"{duration(board.waiting.until - now + 1)} left. {board.waiting.reason}"
        if board.step is None:
            return ""
        rows = [board.rows[board.step.root, address] for address in board.step.changes]
        running = ", ".join(row.address for row in rows if row.status == "running")
        done = sum(row.status == "done" for row in rows)
        return (
            f"{board.step.stage or board.step.kind}: {done}/{len(rows)} in {duration(now - board.step.at)}  {running}"
        )

    def _ask(self, review: Review) -> None:
        """Never blocks for long: another terminal may answer first."""
        if self._asking != review.id:
            self._asking = review.id
            output.status("")
            termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed before the plan was shown answers nothing.
            typed = f"Type {review.confirm} to go ahead" if review.needs_person else "Go ahead? [y/N]"
            click.echo(f"{typed}: ", nl=False, err=True)
        if select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
            answer = os.read(sys.stdin.fileno(), 4096)
            if not answer:  # The terminal is gone, or Ctrl-D. That is no answer, and the review can wait.
                output.note("\nThe review is still open: answer it in `tfstages`, or run `tfstages cancel`.")
                raise SystemExit(Exit.REFUSED)
            word = answer.decode(errors="replace").strip().lower()
            self._job.control.answer(review.id, word == review.confirm if review.needs_person else word in ("y", "yes"))

    def _show(self, event: events.Event) -> None:
        if self._stream:
            output.json(event)
        as_result = self._results
        match event:
            case events.Log() if not self._stream:
                tone = "plain" if event.level == "info" else event.level
                output.lines([Line(event.text, tone)], err=not self._logs_are_results)
            case events.Connected() if not self._stream:
                output.note(where(event), "quiet")
            case events.Problem() if not self._stream:
                output.lines(present.problem_footer(event), err=True)
            case events.Previewed() if as_result:
                self._show_review(event.review)
            case events.ReviewOpened() if event.waits or (as_result and not event.covered and not event.review.outline):
                self._show_review(event.review)
            case events.ReviewDetailed() if as_result:
                self._show_review(event.review)
            case events.ReviewClosed() if event.review == self._asking and not self._job.control.answer_to(
                event.review
            ):
                click.echo(err=True)
            case events.StageChanged() if as_result and event.status in _SETTLED and not self._is_plan:
                note = f" ({event.note})" if event.note else ""
                output.result(f"Stage {event.stage}: {event.status}{note}", _SETTLED[event.status])
            case events.Undone() if as_result:
                output.lines(present.result_lines(event.results))
            case events.StateFault() if not self._stream:
                is_report = as_result and self.board.job is not None and self.board.job.command == "recover"
                output.lines([Line(event.text, "error")], err=not is_report)
            case events.Waiting() if event.reason and not self._stream:
                limit = f" (for up to {duration(event.until - event.at + 0.5)})" if event.until > event.at + 0.5 else ""
                output.note(f"{event.reason}{limit}", "warning")
            case events.Cancelling() if not event.forced:
                output.note("Cancelling: the engine finishes what is in flight and saves the state.", "warning")
            case events.JobEnded() if event.code or as_result:
                output.lines([Line(event.message, "error" if event.code else "heading")], err=bool(event.code))

    @property
    def _is_plan(self) -> bool:
        return self.board.job is not None and self.board.job.command == "plan"

    def _show_review(self, review: Review) -> None:
        lines = [Line(""), Line(present.headline(review), "heading"), *present.review_lines(review), Line("")]
        output.lines(lines if len(lines) > 3 else lines[1:2], err=not self._results)
