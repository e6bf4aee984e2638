"""Once a stack is up, one untargeted plan tells which stages have work, and is the plan of a last `rest` stage.

It is only ever a plan in the job's cache, so any apply, command or wait that could outdate it drops it.
"""

import contextlib

from tfstages.model import address as addresses
from tfstages.model.ownership import Ownership
from tfstages.model.stages import Stage
from tfstages.runner import owed, preflight, state_metadata
from tfstages.runner.path import record_baselines
from tfstages.runner.planner import EVERYTHING, Planner
from tfstages.terraform.engine import EngineError, PlanRequest


def plan_ahead(planner: Planner, asked: list[Stage]) -> None:
    """Makes the first plan that these stages need, without waiting for the graph. A failure is met again in turn."""
    deployment = planner.deployment
    own = [stage for stage in asked if stage.root == planner.label]
    owner = Ownership(deployment.stages, deployment.state.managed).owner
    is_up = {stage.name for stage in deployment.stages} <= set(map(owner, deployment.state.managed))
    targets = tuple(dict.fromkeys(target.text for target in own[0].targets))
    with contextlib.suppress(EngineError):
        if is_up and own[-1] == deployment.stages[-1] and len(own) > 1 and not any(stage.before for stage in own):
            planner.job.say("Planning everything at once, to see which stages have work.")
            planner.plan(owed.added_to(EVERYTHING, planner))
        elif not (own[0].before or deployment.state.objects or any(map(addresses.is_pattern, targets))):
            planner.plan(EVERYTHING if own[0].is_rest else PlanRequest(targets))


def finds_nothing_to_do(planner: Planner, stage: Stage) -> bool:
    """Whether the stage's own plan is sure to be empty."""
    planned = planner.fresh(owed.added_to(EVERYTHING, planner))
    if planned is None or stage.is_rest:
        return False
    graph, targets = planner.deployment.graph, planner.deployment.ownership.targets[stage.name]
    reach = graph.under(targets)
    reach |= graph.dependencies(reach)
    names = {name for change in planned.plan.changes for name in (change.address, change.previous) if name}
    names |= state_metadata.changes(planned).keys()
    if any(addresses.covered(targets, name) or addresses.block_of(name) in reach for name in names):
        return False
    if any(graph.dependencies([f"output.{output.address}"]) <= reach for output in planned.plan.outputs):
        return False
    preflight.check_keys(planner, planned.plan, stage)
    record_baselines(planner, planned)
    return True
