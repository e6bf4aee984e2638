"""A run's ledger: what it has changed, and how far it has got."""

from typing import Literal, NamedTuple

from msgspec import Struct

from tfstages.model import events
from tfstages.model.events import Effect, Outcome, StageStatus

Key = tuple[str, str]  # root label, address
BROKEN = ("failed", "cancelled", "interrupted")
Net = Literal[
    "created", "updated", "replaced", "deleted", "forgotten", "imported", "moved", "invoked", "lost", "nothing",
]  # fmt: skip


class StepRef(NamedTuple):
    job: int
    step: int


class Touch(Struct):
    """Everything a run did to one resource since its last good point."""

    root: str
    address: str
    stage: str | None  # the stage during which it was changed
    owner: str | None
    first: StepRef  # that step's checkpoint holds the last good point
    first_address: str  # its address in that checkpoint
    original: str  # its address before the run
    kinds: list[events.EffectKind] = []
    baseline: str | None = None
    outcome: Outcome | None = None
    last_changed: StepRef | None = None  # the latest step that gave it new values
    applied: StepRef | None = None  # that step again, if it was an apply and finished this resource

    @property
    def key(self) -> Key:
        return self.root, self.address

    @property
    def is_undone(self) -> bool:
        return self.outcome not in (None, "not restored")

    @property
    def net(self) -> Net:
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


class Run:
    def __init__(self, joined: events.RunJoined, job: events.JobStarted) -> None:
        self.id = joined.run
        self.commit = joined.commit
        self.first_job = job
        self.deployments: dict[str, str] = {}
        self.asked: set[str] = set()
        self.stages: dict[str, StageStatus] = {}
        self.failed_stage: str | None = None
        self.owes_after: set[str] = set()  # stages that changed something and have not been seen through
        self.touches: dict[Key, Touch] = {}
        self.completed = False
        self.last_end: events.JobEnded | None = None
        self.busy_seconds = 0.0

    @property
    def changed_something(self) -> bool:
        return bool(self.touches)

    @property
    def is_undone(self) -> bool:
        return self.changed_something and all(touch.is_undone for touch in self.touches.values())

    @property
    def is_open(self) -> bool:
        """Whether the next apply or retry belongs to it."""
        if self.completed or self.is_undone or self.first_job.request.command == "destroy":
            return False
        return self.changed_something or self.failed_stage is not None

    def standing(self, key: Key) -> Touch | None:
        touch = self.touches.get(key)
        return touch if touch and not touch.is_undone else None

    def set_stage(self, stage: str, status: StageStatus) -> None:
        self.stages[stage] = status
        if status in BROKEN:
            self.failed_stage = stage
        elif status in ("done", "rolled back"):
            self.owes_after.discard(stage)
            if status == "done" and self.failed_stage == stage:
                self.failed_stage = None

    def record(self, job: int, started: events.StepStarted, effects: list[Effect]) -> None:
        if effects and started.kind == "apply" and started.stage:
            self.owes_after.add(started.stage)
        step = StepRef(job, started.step)
        undoing = started.kind in ("revert", "remove")
        moved = {
            effect.address: self.touches.pop((started.root, effect.previous), None)
            for effect in effects
            if effect.previous
        }
        for effect in effects:
            key, address = (started.root, effect.address), effect.address
            touch = moved.get(address) or self.touches.get(key)
            if touch is None and undoing:
                continue
            if touch is None or (touch.is_undone and not undoing and effect.kind != "moved"):
                original = effect.previous or address
                touch = Touch(*key, started.stage, effect.owner, step, address, original)
            if set(touch.kinds) <= {"moved"}:
                # A move changes no value, so the last good point is still ahead.
                touch.first, touch.first_address, touch.baseline = step, address, effect.baseline
                touch.stage = started.stage or touch.stage
            touch.address = address
            touch.kinds.append(effect.kind)
            if effect.kind in ("created", "updated", "replaced", "imported"):
                touch.last_changed, touch.applied = step, step if effect.finished and not undoing else None
            elif effect.kind != "moved":
                touch.applied = None
            self.touches[key] = touch

    def end_job(self, job: events.JobStarted, end: events.JobEnded) -> None:
        self.busy_seconds += end.at - job.at
        self.last_end = end
        if end.code == 0 and job.request.command in ("apply", "retry", "destroy"):
            known = {stage.name for stage in job.stages}
            finished = all(self.stages.get(name) in ("done", "destroyed") for name in self.asked & known)
            self.completed = finished and self.failed_stage not in known
