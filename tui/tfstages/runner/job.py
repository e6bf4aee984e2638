"""One command's life inside the runner: its journal, its place in a run, and the requests it gets."""

import itertools
import time
from collections.abc import Callable

from tfstages.model import events
from tfstages.model.run import Run
from tfstages.model.stages import StagesFile
from tfstages.render.board import Board
from tfstages.runner.context import Context
from tfstages.store import history, journal
from tfstages.store.files import private_dir, write_private
from tfstages.store.jobs import JobFolder
from tfstages.terraform.process import POLL_SECONDS

_RESERVE_BYTES = 256 * 1024


class Job(Context):
    def __init__(self, stages: StagesFile, folder: JobFolder) -> None:
        super().__init__(stages, folder.scratch, self._record)
        assert folder.started
        self.folder = folder
        self.request = folder.started.request
        self.board = Board([folder.started])
        self.numbers = itertools.count(1)  # of reviews and steps
        self.plan_numbers = itertools.count(1)
        self.has_approval = False
        self.steps_applied = 0
        self.signalled = False
        self.open_run: Run | None = None
        self.before_kill: Callable[[], None] = lambda: None
        self.plan_keepers: list[Callable[[], None]] = []
        self._reserve = folder.scratch / "reserve"
        self.journal = journal.Writer(folder.journal, self._reserve)

    def claim_scratch(self) -> None:
        """The reserve is given up on a full disk, so that the journal can still say what happened."""
        private_dir(self.scratch)
        write_private(self._reserve, bytes(_RESERVE_BYTES), durable=False)

    def _record(self, event: events.Event) -> None:
        self.journal.append(event)
        self.board.fold(event)

    @property
    def run(self) -> Run:
        assert self.board.run
        return self.board.run

    @property
    def current_run(self) -> Run | None:
        """The run that this job belongs to or, until it has joined one, the run that an apply would resume."""
        return self.board.run if self.board.joined else self.open_run

    def join(self, earlier: list[JobFolder], joined: events.RunJoined) -> None:
        self.board = history.fold([*earlier, self.folder])
        self.emit(joined)

    def set_stage(self, stage: str | None, status: events.StageStatus, note: str = "") -> None:
        self.stage = stage
        if stage is not None:
            self.emit(events.StageChanged(stage, status, self.secrets.scrub(note)))

    def ask_for(self, stages: list[str]) -> None:
        """The run is not complete until these have been done, or done again."""
        if set(stages) - self.run.asked:
            self.emit(events.RunJoined(self.run.id, False, stages))
        for stage in stages:
            if self.board.stages[stage].status == "done":
                self.emit(events.StageChanged(stage, "pending"))

    def forget_plans(self) -> None:
        """Of every root: one can read what another has just changed."""
        for drop in self.plan_keepers:
            drop()

    def wants_stop(self) -> bool:
        if not self.board.cancelling and (self.signalled or self.folder.cancel_requested):
            self.emit(events.Cancelling())
        return self.board.cancelling is not None

    def wants_kill(self) -> bool:
        if not self.folder.force_requested:
            return False
        self.before_kill()
        self.emit(events.Cancelling(forced=True))
        return True

    def pause(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self.check_cancel()
        while time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
            self.check_cancel()

    def show_wait(self, reason: str, seconds: float = 0) -> None:
        self.emit(events.Waiting(self.secrets.scrub(reason), time.time() + seconds))
