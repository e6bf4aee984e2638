"""A plan file that has been read, and what it rests on."""

import time
from dataclasses import dataclass
from pathlib import Path

from tfstages.model.resources import State
from tfstages.runner.job.job import Job
from tfstages.terraform.engine import Engine, PlanRequest
from tfstages.terraform.plan import Plan


@dataclass(frozen=True)
class SavedPlan:
    """A plan that can be applied, until it is old or what it was made from has changed."""

    engine: Engine
    request: PlanRequest
    file: Path
    plan: Plan
    state: State  # as it was when the plan was made
    snapshot: str | None  # the configuration that it was made from, if that is today's and could be stored
    made_at: float
    import_id: str | None = None  # if set, the engine's `import` makes its one change, and `file` is not applied

    def is_old(self, job: Job) -> bool:
        """Whether its credentials may have expired. It goes by the wall clock, which runs on while a laptop sleeps."""
        return time.time() - self.made_at > job.stages.plan_max_age
