"""Folds journal events into the facts that the runner decides by. The screen's board builds on this."""

from collections import Counter
from collections.abc import Iterable

from tfstages.model import events
from tfstages.model.errors import Exit
from tfstages.model.events import BUSY, Event, StageStatus
from tfstages.model.review import HeldChange
from tfstages.model.run import RollbackRecord, Run

_ENDED_AS: dict[int, StageStatus] = {Exit.FAILED: "failed", Exit.CANCELLED: "cancelled"}
# A run cannot be resumed or rolled back on a record that lacks one of these.
_ESSENTIAL = (
    "job_started",
    "connected",
    "run_joined",
    "rounds_found",
    "step_started",
    "step_ended",
    "undone",
    "excluded",
)


def status_for(code: int) -> StageStatus:
    """Returns the status of a stage that was stopped with this exit code."""
    return _ENDED_AS.get(code, "refused")


def status_after(end: events.JobEnded) -> StageStatus:
    """Returns the status of a stage that was still under way when its job ended."""
    return "interrupted" if end.interrupted else status_for(end.code)


class Ledger:
    """The latest job of some journals, and the run that they record."""

    def __init__(self, history: Iterable[Event] = ()) -> None:
        self.job: events.JobStarted | None = None
        self.end: events.JobEnded | None = None
        self.connections: dict[str, events.Connected] = {}
        self.run: Run | None = None
        self.joined = False  # whether the latest job is part of the run
        self.open_steps: dict[int, events.StepStarted] = {}  # started and not ended
        self.steps_ended = Counter[str]()  # in the latest job, by root
        self.approved_in: set[str | None] = set()  # the roots of its approved reviews. None is a review of several
        self.busy: dict[str | None, events.StageChanged] = {}  # the stage that is under way in each root
        self.cancelling: events.Cancelling | None = None
        self.held_back: dict[str, events.HeldBack] = {}  # what the latest job leaves pending, by root
        self.unknown: list[events.Unknown] = []
        self.damage: list[events.Damaged] = []
        for event in history:
            self.fold(event)

    @property
    def joined_run(self) -> Run | None:
        """The run, if the latest job is part of it."""
        return self.run if self.joined else None

    @property
    def busy_stage(self) -> events.StageChanged | None:
        """The stage under way that began first."""
        return next(iter(self.busy.values()), None)

    @property
    def left_pending(self) -> list[HeldChange]:
        """The changes that the run holds back."""
        return [change for held in self.run.held_back.values() for change in held.changes] if self.run else []

    @property
    def lacks_essentials(self) -> bool:
        """Whether an event that a rollback needs could not be read."""
        return any(event.kind in _ESSENTIAL for event in self.unknown)

    def fold(self, event: Event) -> None:
        """Takes in the next event."""
        run = self.joined_run
        match event:
            case events.JobStarted():
                self.job, self.end, self.joined, self.cancelling = event, None, False, None
                self.open_steps, self.steps_ended, self.busy, self.approved_in = {}, Counter(), {}, set()
                self.held_back = {}
            case events.Connected():
                self._connect(event)
            case events.RunJoined():
                self._join(event)
            case events.RoundsFound() if run:
                run.set_rounds(event.stage, event.rounds)
            case events.StageChanged():
                if event.status in BUSY:
                    self.busy[event.root] = event
                else:
                    self.busy.pop(event.root, None)
                if run:
                    run.set_stage(event.stage, event.status)
            case events.ReviewClosed() if event.verdict == "approved":
                self.approved_in.add(event.root)
            case events.StepStarted():
                self.open_steps[event.step] = event
            case events.StepEnded():
                self.steps_ended[event.root] += 1
                if (started := self.open_steps.pop(event.step, None)) and run and self.job:
                    run.record(self.job.id, started, event)
                elif not started:
                    self._note_missing_step()
            case events.RollbackStarted() if run and self.job:
                run.rollbacks.append(RollbackRecord(event, self.job.id))
            case events.Undone() if self.run:
                self.run.record_verdicts(event)
            case events.Excluded() if run:
                run.excluded += [one for one in event.exclude if one not in run.excluded]
            case events.HeldBack():
                self.held_back[event.root] = event
                if run:
                    run.held_back[event.root] = event
            case events.Cancelling():
                self.cancelling = event
            case events.JobEnded():
                self._end_job(event)
            case events.Damaged():
                self.damage.append(event)
            case events.Unknown():
                self.unknown.append(event)
                if run and event.kind in _ESSENTIAL:
                    run.has_unreadable_steps = True

    def _note_missing_step(self) -> None:
        """Notes that a step lacks its start or its end, unless a line that could not be read accounts for that."""
        if self.job and not self.lacks_essentials and all(one.journal != self.job.id for one in self.damage):
            self.damage.append(events.Damaged(self.job.id))

    def _connect(self, event: events.Connected) -> None:
        known = self.connections.get(event.root)
        if known and known.deployment != event.deployment:
            self.run = None
        self.connections[event.root] = event
        if run := self.joined_run:
            run.deployments[event.root] = event.deployment

    def _join(self, event: events.RunJoined) -> None:
        if self.job is None:
            return
        if self.run is None or self.run.id != event.id:
            self.run = Run(event, self.job)
        self.joined = True
        self.run.add_job(self.job, event.commit)
        self.run.deployments |= {root: connection.deployment for root, connection in self.connections.items()}
        self.run.asked.update(event.asked)
        self.run.owes_after.update(event.unchecked)
        self.run.held_back |= self.held_back

    def _end_job(self, event: events.JobEnded) -> None:
        self.end, self.cancelling, self.busy = event, None, {}
        if self.open_steps:
            self._note_missing_step()
        if (run := self.joined_run) and self.job:
            for stage in [name for name, status in run.stages.items() if status in BUSY]:
                run.set_stage(stage, status_after(event))
            run.end_job(self.job, event)
