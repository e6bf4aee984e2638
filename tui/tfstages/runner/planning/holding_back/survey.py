"""Finds what is pending in a whole root. A stage's own plan would not show what a later stage has to wait for."""

from collections.abc import Callable

from tfstages.model import address as addresses
from tfstages.model.resources import ResourceChange
from tfstages.runner.discovery.search import Search
from tfstages.runner.job.exclusions import Survey
from tfstages.runner.planning import planner
from tfstages.runner.root.held import Held, ProviderPins
from tfstages.runner.root.input_users import texts_in
from tfstages.runner.root.task import Task
from tfstages.terraform.diagnostics import Diagnostic
from tfstages.terraform.engine import EngineError, PlanRequest
from tfstages.terraform.plan import Plan

# Plans a request with nothing held back. Returns the plan, and the repeats that it pins.
FullPlanner = Callable[[Task, PlanRequest], tuple[Plan, frozenset[str]]]


def make(task: Task, replace: tuple[str, ...], plan_in_full: FullPlanner) -> Survey:
    """Plans as much of the root as can be planned. An error ends nothing, since it may lie in what is excluded."""
    root, survey, planned = task.root, Survey(), set[str]()
    pins: ProviderPins | None = None

    def attempt(request: PlanRequest) -> tuple[Plan | None, list[Diagnostic]]:
        nonlocal pins
        plan: Plan | None
        errors: list[Diagnostic] = []
        try:
            plan, pinned = plan_in_full(task.holding(Held(pins=pins)), request)
            planned.update(pinned)
            pins = ProviderPins(pinned, plan, root.plan_key) if pinned else pins
            survey.is_whole = request.targets is None
        except EngineError as error:
            plan, errors = planner.partial(task, error), error.errors
        survey.errors += errors
        if plan:
            add(survey, plan.changes)
            survey.addresses |= plan.addresses
            survey.outputs |= {output.address: output.action for output in plan.outputs}
            planned.update(name for change in plan.considered for name in (change.address, change.previous) if name)
        return plan, errors

    survey.addresses = {item.address for item in root.state.objects}
    survey.edges = [(user, source) for need in root.wiring.needs for user in need.users for source in need.sources]
    survey.edges += [(user, one) for read in root.wiring.file_reads for user in read.blocks for one in read.writers]
    try:
        found = Search(attempt, lambda: root.graph, root.state, root.wiring).find(PlanRequest(None, replace))
        survey.unplanned = set(found.waiting)
        survey.edges += [(block, cause) for wait in found.waits for block in wait.blocks for cause in wait.causes]
    except EngineError as error:
        read = {name for name in survey.addresses if addresses.parse(name).is_data}
        survey.unplanned = root.graph.resources - set(map(addresses.block_of, planned | read))
        failed = {one.address for one in error.errors if one.address and addresses.is_address(one.address)}
        survey.addresses |= failed
        survey.pending = dict.fromkeys(failed) | survey.pending
    if not survey.is_whole:
        absent = survey.unplanned - set(map(addresses.block_of, survey.addresses))
        survey.pending = dict.fromkeys(sorted((root.state.managed.keys() - planned) | absent)) | survey.pending
    return survey


def add(survey: Survey, changes: list[ResourceChange]) -> None:
    """Takes some changes into the survey. A move alone is none, since the engine lets no plan leave one out."""
    for change in changes:
        survey.addresses.add(change.address)
        if change.action != "move" and not (change.deposed and survey.pending.get(change.address)):
            survey.pending[change.address] = change.action
        if change.destroys:
            survey.destroyed[change.address] = texts_in(change.before)
