"""One command's life inside the runner: its journal, its place in a run, and its cancellation."""

import itertools
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from tfstages.local.files import private_dir, write_private
from tfstages.model import events
from tfstages.model.commands import Apply, Command, OnStages, Recover, Retry
from tfstages.model.errors import Refused
from tfstages.model.ledger import Ledger
from tfstages.model.run import Run
from tfstages.model.secrets import Secrets
from tfstages.model.stages import StagesFile
from tfstages.records.root_status import PlanOutline
from tfstages.runner.job.context import Context
from tfstages.runner.job.edits import Edits
from tfstages.runner.job.exclusions import Exclusions
from tfstages.runner.job.reporter import Reporter
from tfstages.runner.job.sharing import JobSharing
from tfstages.store.layout import Store, StoredJob, events_of
from tfstages.terraform import runner_lock
from tfstages.terraform.engine import Engines
from tfstages.terraform.process import POLL_SECONDS

_RESERVE_BYTES = 256 * 1024


class Job(Context):
    """One command being carried out. `known_commands` are those whose records this release can act on."""

    def __init__(
        self,
        command: Command,
        stored: StoredJob,
        stages: StagesFile,
        store: Store,
        engines: Engines,
        known_commands: frozenset[str],
    ) -> None:
        assert stored.started
        secrets, scratch = Secrets(), stored.control.scratch
        self._reserve = scratch / "reserve"
        report = Reporter(secrets, lambda event: self.ledger.fold(event), stored.journal, self._reserve)
        super().__init__(stages, store, engines, scratch, secrets, report)
        changes = command.needs_recovery or isinstance(command, Recover)
        self.sharing: JobSharing = JobSharing(stages, store, stored, report, self.pause, changes=changes)
        self.command = command
        self.units.command = command.name if command.name in ("plan", "destroy") else "apply"
        self.stored = stored
        self.known_commands = known_commands
        self.ledger = Ledger([stored.started])
        self.open_run: Run | None = None  # the unfinished run that an apply would resume
        self.resuming = ""  # says which run it has resumed, until a review has shown that
        self.edits = Edits()
        self.exclusions = Exclusions()
        self.rounds: dict[str, list[events.Round]] = {}  # of each automatic stage. `stages` has them too
        self.steps_applied = 0  # that changed something, or tried to
        self.new_statuses: dict[str, events.StageStatus] = {}  # of stages, until their roots' records have them
        self.stages_stepped_in: set[str] = set()  # likewise
        self.stages_planned: set[str] = set()
        self.plan_outlines: dict[str, dict[str, PlanOutline]] = {}  # in an environment: by root, and then by stage
        self.commit_returned_to: str | None = None  # by --to-run
        self.signalled = False
        self._numbers = itertools.count(1)
        self.halted = ""  # why no further step may start in any root
        self._outside_changes = Counter[str | None]()  # by root
        self._elsewhere_at_start: dict[str, int] = {}  # for each root that is being worked on beside others
        self._locks = defaultdict[str, threading.Lock](threading.Lock)

    def claim_scratch(self) -> None:
        """Makes the scratch folder, with a file that is given up on a full disk so that the journal can go on."""
        private_dir(self.scratch)
        write_private(self._reserve, bytes(_RESERVE_BYTES), durable=False)

    def next_number(self) -> int:
        """Returns a number for a review or a step."""
        return next(self._numbers)

    @property
    def run(self) -> Run:
        """The run that this job has joined."""
        assert self.ledger.run
        return self.ledger.run

    @property
    def current_run(self) -> Run | None:
        """The run that this job has joined or, until it has, the one that an apply would resume."""
        return self.ledger.joined_run or self.open_run

    @property
    def asked_to_exclude(self) -> tuple[str, ...]:
        """The exclusions of a plan or an apply itself, with those of its approved file."""
        command = self.command
        approved = command.approved.exclude if isinstance(command, Apply) and command.approved else ()
        return (*command.exclude, *approved) if isinstance(command, OnStages) else ()

    @property
    def excluded(self) -> tuple[str, ...]:
        """The exclusions in force. A run keeps its own through every resume and retry, until it is complete."""
        run = self.current_run
        inherited = run.excluded if run and isinstance(self.command, OnStages | Retry) else ()
        return tuple(dict.fromkeys((*inherited, *self.asked_to_exclude)))

    def join(self, earlier: list[StoredJob], joined: events.RunJoined) -> None:
        """Makes this job part of a run, after the run's `earlier` jobs."""
        self.ledger = Ledger(events_of([*earlier, self.stored]))
        self.report.emit(joined)
        for auto, rounds in self.rounds.items():
            if rounds != self.run.rounds.get(auto, []):
                self.report.emit(events.RoundsFound(auto, rounds, root=self.stages.stage(auto).root))

    def set_stage(self, stage: str, status: events.StageStatus, note: str = "") -> None:
        """Records a stage's new status."""
        root = self.stages.stage(stage).root if stage in self.stages.needs else None
        self.new_statuses[stage] = status
        if status in ("planned", "done"):
            self.stages_planned.add(stage)
        self.report.emit(events.StageChanged(stage, status, note, root=root))

    def ask_for(self, stages: list[str]) -> None:
        """Keeps the run open until these stages have been done, or done again."""
        if set(stages) - self.run.asked:
            self.report.emit(events.RunJoined(self.run.number, False, stages, id=self.run.id))
        for stage in stages:
            if self.run.stages.get(stage) == "done":
                self.set_stage(stage, "pending")

    def epoch(self, root: str) -> int:
        """Counts what may have changed a root's infrastructure during this job: steps, commands and pauses.

        Those in any root count, except while it is being worked on beside others: it needs none of them.
        """
        return self._changes_in(root) + self._elsewhere_at_start.get(root, self._changes_outside(root))

    def _changes_in(self, root: str) -> int:
        return self.ledger.steps_ended[root] + self._outside_changes[root]

    def _changes_outside(self, root: str) -> int:
        return self.ledger.steps_ended.total() + self._outside_changes.total() - self._changes_in(root)

    @contextmanager
    def working_on(self, root: str) -> Iterator[None]:
        """Marks a root as being worked on beside others."""
        if root in self._elsewhere_at_start:  # as when a stage rolls itself back
            yield
            return
        self._elsewhere_at_start[root] = self._changes_outside(root)
        try:
            yield
        finally:
            del self._elsewhere_at_start[root]

    def alone(self, at: str) -> AbstractContextManager[None]:
        """Keeps the job's other threads out of whatever is named."""
        return runner_lock.holding(self._locks[at])

    def note_outside_change(self, root: str | None) -> None:
        """Notes that something other than a step, such as a stage's command, may have changed the infrastructure."""
        self._outside_changes[root] += 1

    def pause(self, seconds: float, root: str | None = None) -> None:
        """Waits for something to change, such as a lock or a gate. Raises Cancelled as soon as that is asked for."""
        deadline = time.monotonic() + seconds
        self.note_outside_change(root)
        self.check_cancel()
        while time.monotonic() < deadline:
            runner_lock.sleep(POLL_SECONDS)
            self.check_cancel()

    def check_may_change(self) -> None:
        """Raises unless a step or a stage's command may start."""
        self.check_cancel()
        self.check_not_halted()

    def check_not_halted(self) -> None:
        """Raises Refused if something has happened in another root after which no step may start."""
        if self.halted:
            raise Refused(f"It stopped, since {self.halted}.")

    def deployments_under_way(self) -> set[str]:
        """Returns the keys of the deployments with a step that has started and not ended."""
        return {self.ledger.connections[step.root].deployment for step in self.ledger.open_steps.values()}

    def wants_stop(self) -> bool:
        """Whether the operator has asked to cancel. The first time, that is journalled."""
        if not self.ledger.cancelling and (self.signalled or self.stored.control.cancel_requested):
            self.report.emit(events.Cancelling())
        return self.ledger.cancelling is not None

    def wants_kill(self) -> bool:
        """Whether the operator has asked to kill the engine. If so, that is journalled."""
        forced = self.stored.control.force_requested
        if forced and not (self.ledger.cancelling and self.ledger.cancelling.forced):
            self.report.emit(events.Cancelling(forced=True))
        return forced
