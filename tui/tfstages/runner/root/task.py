"""A stage on a root: what is passed to everything that plans or applies."""

from dataclasses import dataclass, field, replace

from tfstages.model import address as addresses
from tfstages.model.events import StageStatus
from tfstages.model.stages import Stage
from tfstages.runner.job.job import Job
from tfstages.runner.job.reporter import Reporter
from tfstages.runner.root.held import Held
from tfstages.runner.root.session import RootSession


@dataclass(frozen=True)
class Task:
    """A job's work on one root. `stage` is None for work in no stage, such as pending moves or the closing plan."""

    job: Job
    root: RootSession
    stage: Stage | None = None
    held: Held = field(default_factory=Held)

    @property
    def stage_name(self) -> str | None:
        """The stage's name, if there is a stage."""
        return self.stage.name if self.stage else None

    @property
    def report(self) -> Reporter:
        """A reporter whose events name this root and stage."""
        return self.job.report.about(self.root.label, self.stage_name)

    @property
    def epoch(self) -> int:
        """Counts what may have changed the root's infrastructure. A plan from another epoch is stale."""
        return self.job.epoch(self.root.label)

    def note_outside_change(self) -> None:
        """Makes the root's plans stale."""
        self.job.note_outside_change(self.root.label)

    def pause(self, seconds: float) -> None:
        """Waits for something to change in the root. Raises Cancelled as soon as that is asked for."""
        self.job.pause(seconds, self.root.label)

    def in_stage(self, stage: Stage | None) -> "Task":
        """Returns the task for another stage of the same root, or for none."""
        return replace(self, stage=stage)

    def holding(self, held: Held) -> "Task":
        """Returns the same task, with these blocks kept out of its plans."""
        return replace(self, held=held)

    def set_status(self, status: StageStatus, note: str = "") -> None:
        """Records the stage's new status, if there is a stage."""
        if self.stage:
            self.job.set_stage(self.stage.name, status, note)

    def advance(self, status: StageStatus, *, only_from: tuple[StageStatus, ...]) -> None:
        """Records a new status only if the stage has one of these now, as it does not during a rollback."""
        run = self.job.ledger.joined_run
        if run and self.stage and run.stages.get(self.stage.name) in only_from:
            self.set_status(status)

    def changed_by_run(self) -> list[str]:
        """Returns the addresses, as they were before the current run, of what that run has changed in this root."""
        run = self.job.current_run
        return [change.original for change in run.changes_in(self.root.label)] if run else []

    def known_blocks(self) -> set[str]:
        """Returns every block and module that a target may name. That includes what the current run has deleted."""
        graph = self.root.graph
        instances = (*(item.address for item in self.root.state.objects), *self.changed_by_run())
        blocks = graph.resources | graph.modules | set(map(addresses.block_of, instances))
        return {outer for block in blocks for outer in addresses.enclosing(block)}
