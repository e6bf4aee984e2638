"""Works out an automatic stage's next round: what it applies, what it is called, and what it puts at risk."""

from dataclasses import dataclass, replace

from tfstages.model import address as addresses
from tfstages.model.errors import Failed
from tfstages.model.events import Round
from tfstages.model.resources import ResourceChange
from tfstages.model.rounds import UNPLANNED, WHOLE
from tfstages.model.run import BROKEN
from tfstages.model.stage_names import name_for, name_for_round, unique
from tfstages.model.text import listing
from tfstages.runner.approval.proposal import Proposal
from tfstages.runner.discovery import targets
from tfstages.runner.discovery.search import Found, Search
from tfstages.runner.discovery.waits import Wait
from tfstages.runner.planning import planner
from tfstages.runner.root import known_rounds
from tfstages.runner.root.held import Held, ProviderPins
from tfstages.runner.root.task import Task
from tfstages.runner.stage_plans import file_readers, stage_plan
from tfstages.runner.stage_plans.file_readers import WritersFirst
from tfstages.runner.stage_plans.repeats import RunPlan
from tfstages.runner.stage_plans.stage_plan import Scope
from tfstages.terraform.diagnostics import Diagnostic
from tfstages.terraform.engine import EngineError, PlanRequest
from tfstages.terraform.plan import Plan


class NoProgress(Failed):
    """Something cannot be planned, and nothing is left to apply that could change that."""

    def __init__(self, waits: list[Wait]) -> None:
        stuck = listing((f"{wait.subject} still waits ({wait.value})" for wait in waits), 3)
        super().__init__(f"No round can make progress: {stuck}, and nothing is left to apply that could provide it.")
        self.errors = list(dict.fromkeys(wait.error for wait in waits if wait.error))


@dataclass(frozen=True)
class NextRound:
    """The part of a request that can be applied now. If nothing waits, it is the whole request and the last round."""

    task: Task  # with the blocks that the round holds back
    request: PlanRequest
    changes: list[ResourceChange]
    waits: list[Wait]
    writers: WritersFirst | None = None  # if the round is cut down to what writes the files that others read

    def propose(self, scope: Scope, title: str | None = None) -> Proposal:
        """Plans it, and returns it with its review."""
        task, stages = self.task, self.task.job.stages
        assert task.stage
        if self.request.targets is None or stages.rounds_of(task.stage.auto)[-1].name in scope.stages or self.waits:
            scope = replace(scope, stages=scope.stages | {one.name for one in stages.rounds_of(task.stage.auto)})
        proposal = stage_plan.propose(task, self.request, scope, title or f"Stage {task.stage.name}")
        proposal.review.waiting = [str(wait) for wait in self.waits]
        if self.writers:
            proposal.review.concerns += self.writers.concerns
            task = task.holding(replace(task.held, waiting=task.held.waiting - self.writers.readers))
        for change in proposal.saved.plan.changes:
            if users := _stranded_by(task, change):
                fate = "replaced" if change.action == "replace" else "deleted"
                proposal.review.concerns.append(
                    f"{change.address} is {fate} while what depends on it cannot be planned: {listing(users, 3)}"
                )
        return proposal


def find(task: Task, request: PlanRequest) -> NextRound:
    """Returns the next round, not yet named. Raises NoProgress, or EngineError for a real error."""
    found = _plannable(task, request)
    if not found.changes:
        return found
    first = file_readers.writers_first(found.task, found.request, stage_plan.plan(found.task, found.request))
    if first is None:
        return found
    changes = stage_plan.plan(first.task, first.request).saved.plan.changes
    return NextRound(first.task, first.request, changes, [*found.waits, *first.waits], first)


def _plannable(task: Task, request: PlanRequest) -> NextRound:
    """Returns the part of a request that the engine can plan now."""
    root = task.root
    pins: ProviderPins | None = None

    def attempt(one: PlanRequest) -> tuple[Plan | None, list[Diagnostic]]:
        nonlocal pins
        try:
            run_plan = stage_plan.plan(task.holding(Held(pins=pins)), one)
        except EngineError as error:
            return planner.partial(task, error), error.errors
        pins = _provider_pins(task, run_plan) or pins
        return run_plan.saved.plan, []

    found = Search(attempt, lambda: root.graph, root.state, root.wiring).find(request)
    if held := stage_plan.held_back(task):  # No round of this run is for what it holds back.
        found = replace(found, waits=[wait for wait in found.waits if not wait.blocks <= held.blocks])
    task = task.holding(Held(frozenset(found.waiting), pins))
    changes = found.plan.changes if found.plan else []
    if not found.waits:
        return NextRound(task, request, changes, [])
    repeated = stage_plan.plan(task, found.request, trial=True).repeated if changes else frozenset()
    if all(change.address in repeated for change in changes):
        raise NoProgress(found.waits)
    return _without_needless_risks(task, found, changes)


def _provider_pins(task: Task, run_plan: RunPlan) -> ProviderPins | None:
    """Returns a plan's pins, if a provider is configured from any of them."""
    root = task.root
    sources = {block for need in root.wiring.needs for block in need.sources}
    sources |= root.graph.dependencies(sources) if sources else set()
    if sources.isdisjoint(map(addresses.block_of, run_plan.pinned)):
        return None
    return ProviderPins(run_plan.pinned, run_plan.saved.plan, root.plan_key)


def _stranded_by(task: Task, change: ResourceChange) -> list[str]:
    """Returns what cannot be planned yet, and uses an object that a change destroys or would have it made first."""
    root, waiting = task.root, task.held.waiting
    if not (change.destroys and waiting):
        return []
    block = addresses.block_of(change.address)
    connected = {user for need in root.wiring.needs if block in need.sources for user in need.users}
    is_destroyed_first = change.action == "replace" and not change.create_first
    heirs = root.graph.dependents([block]) & waiting if is_destroyed_first else set()
    return sorted(
        set(filter(root.wiring.creates_first, heirs))
        | {
            addresses.resource_of(address)
            for address, item in root.state.managed.items()
            if (own := addresses.block_of(address)) in waiting
            and (own in connected or addresses.depends_on(address, item.depends_on, change.address))
        }
    )


def _without_needless_risks(task: Task, found: Found, changes: list[ResourceChange]) -> NextRound:
    """Leaves for a later round what would strand a dependent, unless something waits for that very change."""
    graph = task.root.graph
    causes = {cause for wait in found.waits for cause in wait.causes}
    risky = {addresses.block_of(change.address) for change in changes if _stranded_by(task, change)}
    later = risky - causes - graph.dependencies(causes)
    later |= graph.dependents(later)
    now = [change for change in changes if addresses.block_of(change.address) not in later]
    if not (later and now):
        return NextRound(task, found.request, changes, found.waits)
    task = task.holding(replace(task.held, waiting=task.held.waiting | later))
    names = targets.within(found.request.targets, (change.address for change in now), set(task.held.waiting))
    return NextRound(task, found.request._replace(targets=names), now, found.waits)


def named(found: NextRound) -> NextRound:
    """Returns the round as a stage: one that the run already has for these resources, or else a new one."""
    task, job = found.task, found.task.job
    assert task.stage and task.stage.auto
    auto = task.stage.auto
    *earlier, last = job.rounds.get(auto) or [Round(auto)]
    own = _earlier_round_for(found, earlier)
    label = _label_of_last(found, last.name)
    if found.waits:
        this = _extended(own, found, last) if own else _split_off(found, auto, last)
        earlier = [this if one is own else one for one in earlier] if own else [*earlier, this]
        stage_id, last = this.name, Round(label, [], list(map(str, found.waits)))
    elif found.request.targets is not None:
        stage_id = own.name if own else task.stage.id
    else:
        stage_id, last = auto, Round(label, [], last.waiting)
    if earlier and [*earlier, last] != job.rounds.get(auto):
        known_rounds.use(job, auto, [*earlier, last])
    return replace(found, task=task.in_stage(job.stages.stage(stage_id)))


def _earlier_round_for(found: NextRound, earlier: list[Round]) -> Round | None:
    """Returns the round that owns all of these changes, or owns some of them and did not finish."""
    run = found.task.job.current_run
    owners = {found.task.root.ownership.owner(change.address) for change in found.changes}
    unfinished = {one.name for one in earlier if run and run.stages.get(one.name) in (*BROKEN, "refused")}
    return next((one for one in earlier if owners == {one.name} or one.name in owners & unfinished), None)


def _taken_from(last: Round, found: NextRound) -> list[str]:
    """Returns targets for the changes that would otherwise be left to the last round."""
    task = found.task
    left = [change.address for change in found.changes if task.root.ownership.owner(change.address) == last.name]
    return list(targets.around(left, set(task.held.waiting)))


def _extended(own: Round, found: NextRound, last: Round) -> Round:
    return Round(own.name, [*own.targets, *_taken_from(last, found)], own.waiting)


def _split_off(found: NextRound, auto: str, last: Round) -> Round:
    """Returns a new round, named for what it holds. That name never changes."""
    task, stages = found.task, found.task.job.stages
    changed = [change.address for change in found.changes]
    awaited = [cause for wait in found.waits for cause in wait.causes]
    name = name_for_round(awaited, task.root.graph.dependencies(awaited), changed)
    name = unique(name if stages.is_implied else f"{auto}-{name}", {stage.name for stage in stages.stages})
    return Round(name, _taken_from(last, found) or list(targets.around(changed, set(task.held.waiting))), last.waiting)


def _label_of_last(found: NextRound, label: str) -> str:
    """Returns what to call the last round. A name stays if a stages file gives it, or once a change is on record."""
    stages, run = found.task.job.stages, found.task.job.current_run
    if not stages.is_implied or (run and any(net.stage == label for net in run.changes.values())):
        return label
    if found.waits:
        return UNPLANNED if label == WHOLE else label
    if label == UNPLANNED and found.changes:
        return unique(name_for(change.address for change in found.changes), {stage.name for stage in stages.stages})
    return label
