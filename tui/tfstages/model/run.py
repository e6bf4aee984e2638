"""A run and its rollbacks: what each has changed, and how far it has got."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from msgspec import Struct

from tfstages.model import events
from tfstages.model.environments import leading
from tfstages.model.events import Effect, Outcome, StageStatus
from tfstages.model.review import WHOLE_STAGE
from tfstages.model.text import age

Key = tuple[str, str]  # root label, address
BROKEN = ("failed", "cancelled", "interrupted")
ROLLBACK_STEPS = ("revert", "remove")
NetKind = Literal[
    "created", "updated", "replaced", "deleted", "forgotten", "imported", "moved", "invoked", "lost", "nothing",
]  # fmt: skip


class StepRef(NamedTuple):
    """Names a step, and so its checkpoint. References within one run sort in the order of their steps."""

    job: str  # its ID
    step: int


class FirstStep(NamedTuple):
    """A run's first step in a root, and the snapshot that the root's outputs came from until then."""

    step: StepRef
    baseline: str | None


class NetChange(Struct):
    """Everything that a run has done to one resource."""

    root: str
    address: str
    stage: str | None  # the stage during which it was changed
    owner: str | None  # the stage that it belongs to
    first: StepRef  # that step's checkpoint holds the values to go back to
    first_address: str  # its address in that checkpoint
    original: str  # its address before the run
    kinds: list[events.EffectKind] = []
    baseline: str | None = None
    outcome: Outcome | None = None  # the verdict of the latest rollback
    last_changed: StepRef | None = None  # the latest step that gave it new values
    applied: StepRef | None = None  # that step again, if it was an apply and finished this resource
    is_unseen: bool = False  # all that was tried on it failed, and the state does not show how far that got

    @property
    def key(self) -> Key:
        """Its root and address."""
        return self.root, self.address

    @property
    def is_undone(self) -> bool:
        """Whether a rollback has done all that it can for this resource."""
        return self.outcome not in (None, "not restored")

    @property
    def is_half_made(self) -> bool:
        """Whether the last that the run did to it was a creation that did not finish."""
        return self.applied is None and self.kinds[-1] in ("created", "replaced")

    @property
    def kind(self) -> NetKind:
        """What its effects add up to. `nothing` is a creation that was deleted again."""
        kinds = [kind for kind in self.kinds if kind != "moved"]
        real = [kind for kind in kinds if kind != "lost"]
        if not real:
            return "lost" if kinds else "moved"
        if "imported" in real:
            return "imported"
        if "invoked" in real:
            return "invoked"
        if real[-1] == "forgotten" or (real[0] != "created" and "forgotten" in real):
            return "forgotten"
        if real[0] == "created":
            return "nothing" if real[-1] == "deleted" else "created"
        if real[-1] == "deleted":
            return "deleted"
        return "updated" if set(real) == {"updated"} else "replaced"


def _add_effects(
    changes: dict[Key, NetChange], job: str, started: events.StepStarted, effects: list[Effect], *, undoing: bool
) -> None:
    """Adds a step's effects to the net changes. A step that is `undoing` them brings in no new resource."""
    step = StepRef(job, started.step)
    moved = {
        effect.address: changes.pop((started.root, effect.previous), None) for effect in effects if effect.previous
    }
    for effect in effects:
        key, address = (started.root, effect.address), effect.address
        change = moved.get(address) or changes.get(key)
        if change is None and undoing:
            continue
        if effect.unseen and change and not (change.is_undone or set(change.kinds) <= {"moved"}):
            change.address, changes[key] = address, change
            continue
        if change is None or (change.is_undone and not undoing and effect.kind != "moved"):
            change = NetChange(*key, started.stage, effect.owner, step, address, effect.previous or address)
        if set(change.kinds) <= {"moved"}:
            # A move changes no value, so the values to go back to are in a later checkpoint.
            change.baseline = change.baseline or effect.baseline  # Only the first knows it by its old address.
            if not undoing:
                change.first, change.first_address, change.stage = step, address, started.stage or change.stage
        change.address = address
        change.is_unseen = effect.unseen or (change.is_unseen and effect.kind == "moved")
        change.kinds.append(effect.kind)
        if effect.kind == "imported":  # It has yet to get the configuration's values.
            change.last_changed, change.applied = step, None
        elif effect.kind in ("created", "updated", "replaced"):
            change.last_changed, change.applied = step, step if effect.finished and not undoing else None
        elif effect.kind != "moved":
            change.applied = None
        changes[key] = change


@dataclass
class RollbackRecord:
    """One rollback, with its own ID, changes and checkpoints, apart from those of the run that it undoes."""

    started: events.RollbackStarted
    job: str  # the ID of the job that made it
    changes: dict[Key, NetChange] = field(default_factory=dict)
    results: list[events.Result] | None = None  # None unless it got as far as its verdicts


class Run:
    """An apply, a destroy or a return to another run, with the jobs that resumed it, retried it or rolled it back."""

    def __init__(self, joined: events.RunJoined, job: events.JobStarted) -> None:
        self.id = joined.id
        self.number = joined.run
        self.commit = joined.commit
        self.first_job = job
        to_run = job.request.get("to_run")
        self.returns_to = to_run if job.command == "rollback" and isinstance(to_run, int) else None
        self.commands: set[str] = set()  # of its jobs
        self.resumed_by: events.JobStarted | None = None  # the latest later job that took it forwards
        self.latest_commit = joined.commit
        self.holds_data: set[str] = set()  # the entries that its jobs' stages files had
        self.has_applied = False  # a step has changed resources or outputs, or has tried to
        self.has_unreadable_steps = False  # a later release recorded some in a way that this one does not know
        self.deployments: dict[str, str] = {}  # each root's deployment key
        self.asked: set[str] = set()
        self.stages: dict[str, StageStatus] = {}
        self.rounds: dict[str, list[events.Round]] = {}  # by automatic stage
        self.failed_stages: list[str] = []  # in the order in which they failed, until they are done
        self.owes_after: set[str] = set()  # stages that changed something, and whose commands have yet to pass
        self.changes: dict[Key, NetChange] = {}
        self.first_steps: dict[str, FirstStep] = {}  # by root
        self.steps: dict[str, list[StepRef]] = {}  # by root, in order
        self.rollbacks: list[RollbackRecord] = []
        self.excluded: list[str] = []  # the exclusions that its commands and reviews have given
        self.held_back: dict[str, events.HeldBack] = {}  # what those leave pending, by root
        self.completed = False
        self.last_end: events.JobEnded | None = None
        self.busy_seconds = 0.0

    @property
    def environments(self) -> set[str]:
        """The environments that it was started for."""
        return {stage.environment for stage in self.first_job.stages if stage.environment}

    @property
    def failed_stage(self) -> str | None:
        """The stage that failed last."""
        return self.failed_stages[-1] if self.failed_stages else None

    @property
    def changed_something(self) -> bool:
        """Whether any resource was changed, even if that has been undone."""
        return bool(self.changes)

    @property
    def is_undone(self) -> bool:
        """Whether every change has been rolled back."""
        return self.changed_something and all(change.is_undone for change in self.changes.values())

    @property
    def is_open(self) -> bool:
        """Whether the next apply or retry belongs to this run."""
        if self.completed or self.is_undone or self.first_job.command == "destroy" or self.returns_to:
            return False
        return self.changed_something or self.failed_stage is not None

    def is_understood(self, known_commands: frozenset[str]) -> bool:
        """Whether a release with these commands can read all that the run did, and so may act on it."""
        return self.commands <= known_commands and not self.has_unreadable_steps

    def has_finished(self, stage: str) -> bool:
        """Whether a stage has nothing left to do in this run. One that is held back as a whole is for the next."""
        held = (change for in_root in self.held_back.values() for change in in_root.changes)
        is_done = self.stages.get(stage) in ("done", "destroyed")
        return is_done or any(change.address == WHOLE_STAGE and change.stage == stage for change in held)

    def changes_in(self, root: str) -> list[NetChange]:
        """Returns the net changes in one root, undone or not."""
        return [change for change in self.changes.values() if change.root == root]

    def not_undone(self, key: Key) -> NetChange | None:
        """Returns a resource's net change, unless it has none or that has been undone."""
        change = self.changes.get(key)
        return change if change and not change.is_undone else None

    def add_job(self, job: events.JobStarted, commit: str | None) -> None:
        """Notes that a job has joined it, with this commit checked out."""
        self.commands.add(job.command)
        self.holds_data.update(job.holds_data)
        self.latest_commit = commit or self.latest_commit
        if job.id != self.first_job.id and job.command != "rollback":
            self.resumed_by = job

    def describe(self, now: float) -> str:
        """Returns its number, age, author and commit, and the same of the job that last resumed it."""

        def origin(job: events.JobStarted, commit: str | None) -> str:
            files = f"commit {commit[:7]}" if commit else "no commit"
            return f"{age(now - job.at)} ago by {job.user}@{job.host}, {files}"

        text = f"run {self.number}, started {origin(self.first_job, self.commit)}"
        if self.resumed_by:
            return f"{text}; resumed {origin(self.resumed_by, self.latest_commit)}"
        if self.latest_commit and self.latest_commit != self.commit:
            return f"{text} and then {self.latest_commit[:7]}"
        return text

    def set_stage(self, stage: str, status: StageStatus) -> None:
        """Notes a stage's new status."""
        self.stages[stage] = status
        if status in (*BROKEN, "done") and stage in self.failed_stages:
            self.failed_stages.remove(stage)
        if status in BROKEN:
            self.failed_stages.append(stage)
        elif status in ("done", "rolled back"):
            self.owes_after.discard(stage)

    def set_rounds(self, auto: str, rounds: list[events.Round]) -> None:
        """Notes an automatic stage's rounds. If the last one has a new name, it keeps its place in the run."""
        old, new = (known[-1].name if known else auto for known in (self.rounds.get(auto), rounds))
        self.rounds[auto] = rounds
        self.stages = {new if name == old else name: status for name, status in self.stages.items()}
        self.asked = {new if name == old else name for name in self.asked}
        self.failed_stages = [new if name == old else name for name in self.failed_stages]

    def record(self, job: str, started: events.StepStarted, ended: events.StepEnded) -> None:
        """Notes what a step of the job with this ID did."""
        effects = ended.effects
        self.has_applied |= bool(effects) or (ended.ok and started.kind != "metadata")
        self.first_steps.setdefault(started.root, FirstStep(StepRef(job, started.step), started.baseline))
        self.steps.setdefault(started.root, []).append(StepRef(job, started.step))
        if effects and started.kind == "apply" and started.stage:
            # An automatic stage runs its commands once, after its last round.
            lasts = (rounds[-1].name for rounds in self.rounds.values() if started.stage in (r.name for r in rounds))
            self.owes_after.add(next(lasts, started.stage))
        undoing = started.kind in ROLLBACK_STEPS
        if not self._is_the_return(job):
            _add_effects(self.changes, job, started, effects, undoing=undoing)
        elif undoing or not self.rollbacks:  # In format 2, moves after a revert led back to the addresses it recorded.
            _add_effects(self.changes, job, started, effects, undoing=False)
        if undoing and self.rollbacks:
            _add_effects(self.rollbacks[-1].changes, job, started, effects, undoing=False)

    def _is_the_return(self, job: str) -> bool:
        """Whether a job is the one that returns to another run. Its reverts and removals are this run's changes."""
        return self.returns_to is not None and job == self.first_job.id

    def record_verdicts(self, undone: events.Undone) -> None:
        """Notes how a rollback ended."""
        for rollback in self.rollbacks:
            if rollback.started.id == undone.rollback:
                rollback.results = undone.results
                if self._is_the_return(rollback.job):
                    return
        for result in undone.results:
            if change := self.changes.get((result.root, result.address)):
                change.outcome = result.outcome

    def end_job(self, job: events.JobStarted, end: events.JobEnded) -> None:
        """Notes that one of the run's jobs has ended, and whether that completes the run."""
        self.busy_seconds += end.at - job.at
        is_turned_down = job.command == "rollback" and all(rollback.job != job.id for rollback in self.rollbacks)
        if not (is_turned_down and self.last_end):  # That says nothing of how the run ended.
            self.last_end = end
        is_repair = job.command in ("rollback", "untaint") or (job.command == "import" and job.id != self.first_job.id)
        if self._is_the_return(job.id):
            self.completed = end.code == 0 and self.changed_something
        elif end.code == 0 and not is_repair:
            known = {stage.name for stage in job.stages}
            known |= {one.name for auto in known & self.rounds.keys() for one in self.rounds[auto]}
            known |= {name for name in (*self.asked, *self.failed_stages) if leading(name) in job.left_out}
            finished = all(map(self.has_finished, self.asked & known))
            self.completed = finished and known.isdisjoint(self.failed_stages)
