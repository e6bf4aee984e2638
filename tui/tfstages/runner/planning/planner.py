"""Makes plans, and uses a plan again for as long as it is not stale."""

import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import msgspec

from tfstages.hcl import declarations
from tfstages.model.commands import Rollback
from tfstages.model.environments import bare
from tfstages.model.resources import State
from tfstages.records.snapshots import Snapshot
from tfstages.runner.capture import written_files
from tfstages.runner.capture.config_files import TooLarge, module_folders
from tfstages.runner.discovery.search import Found, Search
from tfstages.runner.root import destinations, state_health
from tfstages.runner.root.config_queries import read_by_locals, require_readable
from tfstages.runner.root.files import Files
from tfstages.runner.root.plan_memo import Basis, PlanKey
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.session import RootSession
from tfstages.runner.root.state_lock import waiting_for_lock
from tfstages.runner.root.task import Task
from tfstages.terraform import diagnostics, runner_lock
from tfstages.terraform.diagnostics import Diagnostic
from tfstages.terraform.engine import EVERYTHING, NOTHING, Engine, EngineError, Listener, PlanRequest, quiet
from tfstages.terraform.plan import Plan
from tfstages.terraform.state import attributes_in
from tfstages.terraform.stream import Message, Transcript
from tfstages.terragrunt import paths


class PlanFailed(EngineError):
    """A plan with errors. Its file can be read for what the engine did plan, but never applied."""

    def __init__(self, errors: list[Diagnostic], engine: Engine, file: Path) -> None:
        super().__init__("The plan", errors)
        self.engine = engine
        self.file = file
        self.partial: Plan | None = None  # once it has been read


def _basis(task: Task, files: Files | None) -> Basis:
    state = task.root.state
    return Basis((files or task.root).plan_key, (state.lineage, state.serial), task.epoch)


def fresh_plans(task: Task, files: Files | None = None) -> list[SavedPlan]:
    """Returns the saved plans of these files, by default today's, that are not stale."""
    return [saved for saved in task.root.plans.plans(_basis(task, files)) if not saved.is_old(task.job)]


def fresh(task: Task, request: PlanRequest, files: Files | None = None) -> SavedPlan | None:
    """Returns the saved plan for this request, if there is one that is not stale."""
    return next((saved for saved in fresh_plans(task, files) if saved.request == request), None)


def plan(task: Task, request: PlanRequest, *, files: Files | None = None, trial: bool = False) -> SavedPlan:
    """Returns a saved plan that has been read. Raises PlanFailed.

    `files` is a checkout, to plan there and not in the real folder. A `trial` logs only warnings.
    """
    job, root = task.job, task.root
    files = files or root
    engine = files.engine
    known = root.plans.get(PlanKey(_basis(task, files), request))
    if isinstance(known, SavedPlan) and not known.is_old(job):
        return known
    if isinstance(known, EngineError):  # Finding a round starts from the failure that planning ahead has just met.
        raise known
    job.check_cancel()
    is_todays = files is root and not request.destroy and request != NOTHING
    captured = capture(task) if is_todays else None
    transcript, file = run(task, request, engine, trial=trial)
    if not transcript.ok:
        if files.init_if_asked(transcript.failures()):
            return plan(task, request, files=files, trial=trial)
        failure = PlanFailed(transcript.failures(), engine, file)
        destinations.of_plan(task, engine, None)
        if files is not root or root.stages[-1].auto:
            root.plans.add(PlanKey(_basis(task, files), request), failure)
        raise failure
    made_at = time.time()
    shown, snapshot = _read(
        task, request, engine, transcript, file, captured, None if files is root else files.plan_key
    )
    if state_health.describe_loss(root):
        state_health.refuse_if_faulty(job, root)
    if is_todays:
        root.progress.planned_snapshot = snapshot
    saved = SavedPlan(engine, request, file, shown, root.state, snapshot, made_at)
    destinations.of_plan(task, engine, saved)
    # Reading the plan can bring a newer state to light, and waiting for the lock begins a new epoch.
    root.plans.add(PlanKey(_basis(task, files), request), saved)
    return saved


def _read(
    task: Task,
    request: PlanRequest,
    engine: Engine,
    transcript: Transcript,
    file: Path,
    files: Snapshot | None,
    source: Hashable,
) -> tuple[Plan, str | None]:
    """Reads a plan and the state that it rests on. Returns the plan, and the snapshot of `files` if those are given.

    `source` is the `plan_key` of a checkout.
    """
    root = task.root
    refreshed = engine.planned_state(file) if transcript.summarised else None
    is_current = refreshed is not None and (refreshed.lineage, refreshed.serial) == (
        root.state.lineage,
        root.state.serial,
    )
    if refreshed and is_current and transcript.is_empty_plan and _needs_no_values(task, request, refreshed):
        task.job.secrets.learn(list(refreshed.secrets))
        if files and (known := root.cache.empty_plan(engine, files, refreshed, root.records.snapshots)):
            return known
        if configuration := root.plans.configurations.get(source):  # as when a rollback verifies
            return Plan.without_changes(refreshed, configuration, attributes_in(refreshed)), None
    with ThreadPoolExecutor(1) as background:
        showing = background.submit(engine.show, file)
        if not is_current:
            root.read_state()
        with runner_lock.waiting():
            wait([showing])
    shown = showing.result()
    task.job.secrets.learn(list(shown.secrets()))
    if engine is root.engine:
        task.job.edits.accept_written(written_files.by_data_sources(shown, root.definition.dir))
    root.inputs.learn_overwritten((*shown.changes, *shown.outputs))
    if files is None:
        if source:
            root.plans.configurations = {source: shown.document["configuration"]}
        return shown, None
    snapshot = save_snapshot(root, files, shown)
    root.cache.remember_shown(engine, files, shown, snapshot)
    return shown, snapshot


def _needs_no_values(task: Task, request: PlanRequest, refreshed: State) -> bool:
    """Whether a plan with no changes is one that will be neither applied nor looked into, and so need not be shown."""
    root, binary = task.root, task.root.engine.settings.binary
    if request != EVERYTHING:
        return False
    # A gate's output must be masked, and only a recent Terraform marks in the state what a schema calls sensitive.
    marks_secrets = binary.name == "Terraform" and binary.version >= (1, 15)
    if not marks_secrets and any(stage.has_checks or stage.after for stage in task.job.stages.stages):
        return False
    return not root.state.metadata_differences(refreshed)


def run(task: Task, request: PlanRequest, engine: Engine, *, trial: bool) -> tuple[Transcript, Path]:
    """Runs the engine's `plan` once it gets the state lock, and returns its output and its file, unread."""
    listener = _trial_listener(task, engine) if trial else task.report.engine_output
    early, task.root.early_plan = task.root.early_plan, None
    taken = early.take(request, engine, listener) if early else None
    # The lock may have been released since, or `init` run.
    if taken and not (diagnostics.lock_failure(errors := taken[0].failures()) or diagnostics.asks_for_init(errors)):
        transcript, file = taken
    else:
        file = task.job.scratch_path("plan", ".tfplan")
        transcript = waiting_for_lock(task, lambda: engine.plan(request, file, listener))
    task.job.check_cancel()
    if engine is task.root.engine:
        task.root.workdir.cli_variables.require(task.job, transcript.failures())
    return transcript, file


def _trial_listener(task: Task, engine: Engine) -> Listener:
    """Returns the listener of a trial. An old configuration's warnings matter only to a rollback, which applies it."""
    is_todays, is_rollback = engine is task.root.engine, isinstance(task.job.command, Rollback)
    if not (is_todays or is_rollback):
        return quiet

    def listen(message: Message) -> None:
        if message.type != "diagnostic":
            if is_rollback:  # All its plans are trials, and the front ends show their progress from these lines.
                task.report.engine_output(message)
        elif is_todays or not diagnostics.is_about_a_checkout(message.text):
            task.report.engine_output(message)

    return listen


def plannable(
    task: Task, files: Files, request: PlanRequest, make: Callable[[PlanRequest], SavedPlan]
) -> tuple[SavedPlan | None, Found]:
    """Returns a plan of what can be planned now, and what waits. No provider is used before it is ready.

    `make` plans each request that the search tries. Raises EngineError for an error that no apply can mend.
    """

    def attempt(one: PlanRequest) -> tuple[Plan | None, list[Diagnostic]]:
        try:
            return make(one).plan, []
        except EngineError as error:
            return partial(task, error), error.errors

    found = Search(attempt, lambda: files.graph, task.root.state, files.wiring).find(request)
    return make(found.request) if found.plan else None, found


def partial(task: Task, failure: EngineError) -> Plan | None:
    """Returns what the engine could plan before it failed, if it saved that."""
    if not isinstance(failure, PlanFailed) or not (failure.file.exists() and failure.file.stat().st_size):
        return None
    if failure.partial is None:
        try:
            failure.partial = failure.engine.show(failure.file)
        except EngineError:
            return None
        task.job.secrets.learn(list(failure.partial.secrets()))
    return failure.partial


def capture(task: Task) -> Snapshot | None:
    """Returns a snapshot of today's files. If they are over the limit, it warns once and returns None."""
    try:
        return task.root.config.capture()
    except TooLarge as error:
        if not task.root.progress.has_warned_of_size:
            task.root.progress.has_warned_of_size = True
            task.root.warnings.append(str(error))
            task.report.say(str(error), "warning")
        return None


def save_snapshot(root: RootSession, files: Snapshot, shown: Plan, checkout: Path | None = None) -> str:
    """Stores the files and variables that a plan was made from, and returns the snapshot's name.

    Ephemeral values, and variables that only providers read, are left out: a rollback must use today's.
    Raises Unreadable, since what a snapshot has to hold is read from the files: today's, or else the checkout's.
    """
    folder, engine = checkout or root.workdir.directory, root.engine.settings.binary.name
    require_readable(folder, module_folders(root.workdir.shared / "modules").values(), engine)
    ephemeral = declarations.ephemeral(declarations.variables(folder, engine).required())
    shared = shown.provider_variables & shown.resource_variables
    shared |= read_by_locals(shown.provider_variables - shared, folder, engine)
    credentials = shared & shown.sensitive_variables
    todays = (shown.provider_variables - shared) | credentials | ephemeral
    snapshot = msgspec.structs.replace(
        files,
        variables={name: value for name, value in shown.variables.items() if name not in todays},
        credentials={name: value for name, value in shown.variables.items() if name in credentials},
        arguments={
            address: sorted(block.get("expressions", ())) for address, block in shown.blocks.items() if "type" in block
        },
        inputs={one.variable: bare(root.definition.environment, one.source) for one in root.inputs.in_effect},
        needs=root.needs_elsewhere,
        outputs_read=root.outputs_read(shown.variables),
    )
    if evaluated := root.workdir.evaluated:
        top = snapshot.repository = evaluated.repository
        copy = str(folder).removesuffix(str(root.workdir.directory)) + top
        snapshot.variables = paths.moved(snapshot.variables, copy, top.__add__)
    return root.records.snapshots.save(snapshot)
