"""Makes plans for one deployment, and keeps them for as long as they can be applied."""

import dataclasses
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

import msgspec

from tfstages.model.resources import State
from tfstages.runner import troubles
from tfstages.runner.baselines import Baselines
from tfstages.runner.context import quiet
from tfstages.runner.deployment import Deployment
from tfstages.runner.job import Job
from tfstages.runner.locks import waiting_for_lock
from tfstages.runner.sources import Listing, Sources, TooLarge
from tfstages.store.snapshots import Snapshot, Snapshots
from tfstages.terraform.engine import Engine, EngineError, PlanRequest
from tfstages.terraform.plan import Plan
from tfstages.terraform.stream import Transcript

# Matches nothing, so the plan only loads the configuration and takes the lock.
NOTHING = PlanRequest(("terraform_data.tfstages_matches_nothing",), refresh=False)
EVERYTHING = PlanRequest(None)


@dataclasses.dataclass(frozen=True)
class Planned:
    engine: Engine
    request: PlanRequest
    file: Path
    plan: Plan
    state: State
    snapshot: str | None  # the configuration it was made from, if that is the real folder's and could be kept
    made_at: float
    details: tuple[Future[Plan], Snapshot | None] | None = None  # for as long as `plan` is only an outline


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
        self._fresh: dict[tuple[str, PlanRequest], Planned] = {}
        self._showing: list[Future[Plan]] = []
        job.plan_keepers.append(self._drop_plans)

    def fresh(self, request: PlanRequest, engine: Engine | None = None) -> Planned | None:
        planned = self._fresh.get(((engine or self.deployment.engine).directory, request))
        return planned if planned and not self.is_old(planned) else None

    @property
    def has_planned_without_moves(self) -> bool:
        """Any plan of the real folder either holds every pending move or fails."""
        return any(
            planned.engine is self.deployment.engine and not any(change.previous for change in planned.plan.changes)
            for planned in self._fresh.values()
            if not planned.request.destroy
        )

    def plan(
        self, request: PlanRequest, *, engine: Engine | None = None, trial: bool = False, outline: bool = False
    ) -> Planned:
        """Raises EngineError. A failed plan may leave a file, but it is never looked at.

        With `outline`, a plan that only creates is returned before the engine has shown its values: see `complete`.
        """
        engine = engine or self.deployment.engine
        if planned := self.fresh(request, engine):
            return planned if outline else self.complete(planned)
        self.job.check_cancel()
        keeps_configuration = engine is self.deployment.engine and not request.destroy and request != NOTHING
        files = self.capture() if keeps_configuration else None
        transcript, file = self.run(request, engine, trial)
        if not transcript.ok:
            if engine is self.deployment.engine and self.deployment.workdir.init_if_asked(transcript.failures()):
                return self.plan(request, trial=trial, outline=outline)
            raise EngineError("The plan", transcript.failures())
        made_at = time.time()
        self._showing.append(shown := ThreadPoolExecutor(1).submit(engine.show, file))
        self.deployment.read_state()
        if troubles.describe_loss(self.deployment):
            troubles.refuse_if_any(self.job, self.deployment)
        plan = Plan.of_creations(transcript.only_creations())
        planned = Planned(engine, request, file, plan, self.deployment.state, None, made_at, (shown, files))
        self._fresh[engine.directory, request] = planned
        return planned if outline and plan.changes else self.complete(planned)

    def complete(self, planned: Planned) -> Planned:
        if planned.details is None:
            return planned
        shown, files = planned.details
        key = planned.engine.directory, planned.request
        self._fresh.pop(key, None)  # An outline must not stay behind if this fails.
        plan = shown.result()
        self.job.secrets.learn(list(plan.secrets()))
        snapshot = self.keep(files, plan) if files else None
        self._fresh[key] = dataclasses.replace(planned, plan=plan, snapshot=snapshot, details=None)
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

    def _drop_plans(self) -> None:
        wait(self._showing)
        self._showing = []
        for planned in self._fresh.values():
            planned.file.unlink(missing_ok=True)
        self._fresh = {}

    def scan(self) -> Listing | None:
        try:
            return self.sources.scan()
        except TooLarge:
            return None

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
