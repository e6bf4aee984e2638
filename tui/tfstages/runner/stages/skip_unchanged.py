"""Saves planning each stage of a stack that is up: one untargeted plan tells which stages have work.

That plan is an ordinary saved plan, so any step, command or wait makes it stale.
"""

import contextlib

from tfstages.model import address as addresses
from tfstages.model.ownership import Ownership
from tfstages.model.stages import Stage
from tfstages.runner.baselines import search
from tfstages.runner.pipeline import owed_replacements, state_metadata
from tfstages.runner.roots import planning
from tfstages.runner.roots.task import Task
from tfstages.runner.stages import target_checks
from tfstages.terraform.engine import EVERYTHING, EngineError, PlanRequest


def plan_ahead(task: Task, asked: list[Stage]) -> None:
    """Makes the first plan that the root's stages need, without waiting for the graph. A failure is met again later."""
    root = task.root
    if not root.first_time("plan ahead"):
        return
    own = [stage for stage in asked if stage.root == root.label]
    owner = Ownership(root.stages, root.state.managed).owner
    is_up = {stage.name for stage in root.stages} <= set(map(owner, root.state.managed))
    targets = tuple(dict.fromkeys(target.text for target in own[0].targets))
    with contextlib.suppress(EngineError):
        if is_up and own[-1] == root.stages[-1] and len(own) > 1 and not any(stage.before for stage in own):
            task.report.say("Planning everything at once, to see which stages have work.")
            planning.plan(task, owed_replacements.added_to(EVERYTHING, task))
        elif not (own[0].before or root.state.objects or any(map(addresses.is_pattern, targets))):
            planning.plan(task, EVERYTHING if own[0].is_rest else PlanRequest(targets))


def finds_nothing_to_do(task: Task) -> bool:
    """Whether a fresh untargeted plan shows that the stage's own plan would be empty."""
    assert task.stage
    saved = planning.fresh(task, owed_replacements.added_to(EVERYTHING, task))
    if saved is None or task.stage.is_rest:
        return False
    graph, targets = task.root.graph, task.root.ownership.targets[task.stage.name]
    reach = graph.under(targets)
    reach |= graph.dependencies(reach)
    names = {name for change in saved.plan.changes for name in (change.address, change.previous) if name}
    names |= state_metadata.changes(saved).keys()
    if any(addresses.covered(targets, name) or addresses.block_of(name) in reach for name in names):
        return False
    if any(graph.dependencies([f"output.{output.address}"]) <= reach for output in saved.plan.outputs):
        return False
    target_checks.check_keys(task, saved.plan, task.stage)
    search.record_unchanged(task.root, saved)
    return True
