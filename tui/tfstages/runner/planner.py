"""Makes plans for one deployment, and keeps them for as long as they can be applied."""

import dataclasses
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

import msgspec

from tfstages.model.resources import State
from tfstages.runner import troubles
from tfstages.runner.baselines import Baselines
from tfstages.runner.config_queries import Trigger, named_outside_providers, replacement_triggers
from tfstages.runner.context import quiet
from tfstages.runner.deployment import Deployment
from tfstages.runner.job import Job
from tfstages.runner.locks import waiting_for_lock
from tfstages.runner.sources import Listing, Sources, TooLarge, module_folders
from tfstages.store.snapshots import Snapshot, Snapshots
from tfstages.terraform.diagnostics import Diagnostic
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


class PlanFailed(EngineError):
    """A plan with errors. Its file can be read for what the engine did plan, but never applied."""

    def __init__(self, errors: list[Diagnostic], engine: Engine, file: Path) -> None:
        super().__init__("The plan", errors)
        self.engine = engine
        self.file = file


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
        self.rest_was_pinned = False
        self.baselines_searched = False
        self._fresh: dict[tuple[str, PlanRequest], Planned] = {}
        job.plan_keepers.append(self._drop_plans)

    @cached_property
    def triggers(self) -> dict[str, list[Trigger]] | None:
        """Each resource block's `replace_triggered_by`, or None if the files cannot be parsed."""
        return replacement_triggers(
            self.sources.root, module_folders(self.sources.root / self.sources.modules).values()
        )

    def fresh(self, request: PlanRequest, engine: Engine | None = None) -> Planned | None:
        planned = self._fresh.get(((engine or self.deployment.engine).settings.directory, request))
        return planned if planned and not self.is_old(planned) else None

    @property
    def has_planned_without_moves(self) -> bool:
        """Any plan of the real folder either holds every pending move or fails."""
        return any(
            planned.engine is self.deployment.engine and not any(change.previous for change in planned.plan.changes)
            for planned in self._fresh.values()
            if not planned.request.destroy
        )

    def plan(self, request: PlanRequest, *, engine: Engine | None = None, trial: bool = False) -> Planned:
        """Returns a saved plan that has been read. Raises PlanFailed."""
        engine = engine or self.deployment.engine
        if planned := self.fresh(request, engine):
            return planned
        self.job.check_cancel()
        keeps_configuration = engine is self.deployment.engine and not request.destroy and request != NOTHING
        files = self.capture() if keeps_configuration else None
        transcript, file = self.run(request, engine, trial)
        if not transcript.ok:
            if engine is self.deployment.engine and self.deployment.workdir.init_if_asked(transcript.failures()):
                return self.plan(request, trial=trial)
            raise PlanFailed(transcript.failures(), engine, file)
        made_at = time.time()
        with ThreadPoolExecutor(1) as background:
            shown = background.submit(engine.show, file)
            self.deployment.read_state()
        plan = shown.result()
        self.job.secrets.learn(list(plan.secrets()))
        if troubles.describe_loss(self.deployment):
            troubles.refuse_if_any(self.job, self.deployment)
        snapshot = self.keep(files, plan) if files else None
        planned = Planned(engine, request, file, plan, self.deployment.state, snapshot, made_at)
        self._fresh[engine.settings.directory, request] = planned
        return planned

    def partial(self, failure: EngineError) -> Plan | None:
        """Returns what the engine could plan before it failed, if it saved that."""
        if not isinstance(failure, PlanFailed) or not failure.file.stat().st_size:
            return None
        try:
            plan = failure.engine.show(failure.file)
        except EngineError:
            return None
        self.job.secrets.learn(list(plan.secrets()))
        return plan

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
        """Stores the configuration that a plan was made from, and returns the snapshot's name.

        Ephemeral values, and variables that only providers read, are left out: a rollback must use today's.
        """
        shared = plan.provider_variables & plan.resource_variables
        shared |= named_outside_providers(plan.provider_variables - shared, self.sources.root)
        credentials = shared & plan.sensitive_variables
        todays = (plan.provider_variables - shared) | credentials | self.deployment.workdir.declared.ephemeral
        snapshot = msgspec.structs.replace(
            files,
            variables={name: value for name, value in plan.variables.items() if name not in todays},
            credentials={name: value for name, value in plan.variables.items() if name in credentials},
        )
        return self.sources.snapshots.save(snapshot)
