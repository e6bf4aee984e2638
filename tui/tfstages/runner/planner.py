"""Makes plans for one deployment, and keeps them for as long as they can be applied."""

import dataclasses
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import msgspec

from tfstages.model.resources import State
from tfstages.runner import troubles
from tfstages.runner.baselines import Baselines
from tfstages.runner.context import quiet
from tfstages.runner.deployment import Deployment
from tfstages.runner.job import Job
from tfstages.runner.locks import waiting_for_lock
from tfstages.runner.sources import Sources, TooLarge
from tfstages.store.snapshots import Snapshot, Snapshots
from tfstages.terraform.engine import Engine, EngineError, PlanRequest
from tfstages.terraform.plan import Plan
from tfstages.terraform.stream import Transcript

# Matches nothing, so the plan only loads the configuration and takes the lock.
NOTHING = PlanRequest(("terraform_data.tfstages_matches_nothing",), refresh=False)


@dataclasses.dataclass(frozen=True)
class Planned:
    engine: Engine
    request: PlanRequest
    file: Path
    plan: Plan
    state: State
    snapshot: str | None  # the configuration it was made from, if that is the real folder's and could be kept
    made_at: float


class _Key(NamedTuple):
    directory: str
    request: PlanRequest


class Planner:
    def __init__(self, job: Job, deployment: Deployment) -> None:
        self.job = job
        self.deployment = deployment
        self.label = deployment.label
        home, workdir = job.store.home, deployment.workdir
        written = home / "written" / f"{deployment.key}.json"
        self.sources = Sources(job.stages, workdir.directory, workdir.shared / "modules", Snapshots(home), written)
        self.baselines = Baselines(home / "baselines" / f"{deployment.key}.json")
        self.warnings = troubles.state_warnings(job, deployment)
        self.keys_checked = False
        self.baselines_searched = False
        self._fresh: dict[_Key, Planned] = {}

    def plan(self, request: PlanRequest, *, engine: Engine | None = None, trial: bool = False) -> Planned:
        """Raises EngineError. A failed plan may leave a file, but it is never looked at."""
        engine = engine or self.deployment.engine
        key = _Key(engine.directory, request)
        if (planned := self._fresh.get(key)) and not self.is_old(planned):
            return planned
        self.job.check_cancel()
        keeps_configuration = engine is self.deployment.engine and not request.destroy and request != NOTHING
        files = self.capture() if keeps_configuration else None
        transcript, file = self.run(request, engine, trial)
        if not transcript.ok:
            if engine is self.deployment.engine and self.deployment.workdir.init_if_asked(transcript.failures()):
                return self.plan(request, trial=trial)
            raise EngineError("The plan", transcript.failures())
        made_at = time.time()
        with ThreadPoolExecutor(1) as pool:
            state = pool.submit(self.deployment.engine.pull)
            plan = engine.show(file)
        self.job.secrets.learn(list(plan.secrets()))
        self.deployment.observe(state.result())
        if troubles.describe_loss(self.deployment):
            troubles.refuse_if_any(self.job, self.deployment)
        snapshot = self.keep(files, plan) if files else None
        self._fresh[key] = Planned(engine, request, file, plan, self.deployment.state, snapshot, made_at)
        return self._fresh[key]

    def run(self, request: PlanRequest, engine: Engine, trial: bool) -> tuple[Transcript, Path]:
        file = self.job.scratch / f"plan-{next(self.job.plan_numbers)}.tfplan"
        listener = quiet if trial else self.job.log
        transcript = waiting_for_lock(self.job, self.deployment, lambda: engine.plan(request, file, listener))
        self.job.check_cancel()
        return transcript, file

    def is_old(self, planned: Planned) -> bool:
        """By the wall clock, which unlike the monotonic one runs on while a laptop sleeps."""
        return time.time() - planned.made_at > self.job.stages.plan_max_age

    def forget_plans(self) -> None:
        for planned in self._fresh.values():
            planned.file.unlink(missing_ok=True)
        self._fresh = {}

    def capture(self) -> Snapshot | None:
        try:
            return self.sources.capture()
        except TooLarge as error:
            if str(error) not in self.warnings:
                self.warnings.append(str(error))
                self.job.say(str(error), "warning")
            return None

    def keep(self, files: Snapshot, plan: Plan) -> str:
        """Credentials and ephemeral values are left out: a rollback must use today's."""
        todays = plan.variables_only_for_providers() | self.deployment.workdir.declared.ephemeral
        variables = {name: value for name, value in plan.variables.items() if name not in todays}
        return self.sources.snapshots.save(msgspec.structs.replace(files, variables=variables))
