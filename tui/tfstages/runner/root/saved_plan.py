"""A plan file that has been read, and what it rests on."""

import time
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path

from tfstages.model.resources import State
from tfstages.runner.job.job import Job
from tfstages.terraform.engine import Engine, PlanRequest
from tfstages.terraform.plan import Plan


@dataclass(frozen=True)
class SavedPlan:
    """A plan that can be applied, for as long as it is not stale."""

    engine: Engine
    made_from: Hashable  # the `plan_key` of its files
    request: PlanRequest
    file: Path
    plan: Plan
    state: State  # as it was when the plan was made
    snapshot: str | None  # the configuration that it was made from, if that is today's and could be stored
    made_at: float
    epoch: int  # its root's, when the plan was made

    def is_old(self, job: Job) -> bool:
        """Whether its credentials may have expired. It goes by the wall clock, which runs on while a laptop sleeps."""
        return time.time() - self.made_at > job.stages.plan_max_age

    def is_stale(self, job: Job, state: State, epoch: int) -> bool:
        """Whether it is old, or the state or the infrastructure may have changed since it was made."""
        has_moved = (state.lineage, state.serial) != (self.state.lineage, self.state.serial)
        return has_moved or epoch != self.epoch or self.is_old(job)
