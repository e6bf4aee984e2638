"""Saves planning each stage of a stack that is up: one untargeted plan tells which stages have work.

That plan is an ordinary saved plan, so any step, command or wait makes it stale.
"""

import contextlib

from tfstages.model import address as addresses
from tfstages.model.stages import Stage
from tfstages.runner.job.job import Job
from tfstages.runner.planning import owed_replacements, planner, state_metadata
from tfstages.runner.root.registry import Roots, is_loaded_first
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots import baselines
from tfstages.runner.stage_plans import target_checks
from tfstages.terraform.engine import EVERYTHING, EngineError, PlanRequest
from tfstages.terraform.plan import Plan


def first_task(job: Job, roots: Roots, asked: list[Stage]) -> Task | None:
    """Returns the task to plan ahead for while the graphs are being read, if one stage must come before all others."""
    first = asked[0]
    # Before any other stage, a gate may have to pass.
    if first == job.stages.stages[0] and is_loaded_first(job.stages, first.root):
        return Task(job, roots.open(first.root), first)
    return None


def plan_ahead(task: Task, asked: list[Stage]) -> None:
    """Makes the first plan that the root's stages need, without waiting for the graph. A failure is met again later."""
    root = task.root
    if root.progress.has_planned_ahead:
        return
    root.progress.has_planned_ahead = True
    own = [stage for stage in asked if stage.root == root.label]
    targets = tuple(dict.fromkeys(target.text for target in own[0].targets))
    with contextlib.suppress(EngineError):
        if root.stages[-1].auto and root.wiring.needs:  # Some provider may not be ready to plan with.
            return
        is_worth_it = own[-1] == root.stages[-1] and (len(own) > 1 or own[0].is_rest)
        if root.is_up and is_worth_it and not any(stage.before for stage in own):
            task.report.say("Planning everything at once, to see which stages have work.", verbose=True)
            planner.plan(task, owed_replacements.added_to(EVERYTHING, task))
        elif not (own[0].before or root.state.objects or any(map(addresses.is_pattern, targets))):
            planner.plan(task, EVERYTHING if own[0].is_rest else PlanRequest(targets))


def note_applied(task: Task, request: PlanRequest) -> None:
    """Records what it means for the rest of the run that a stage has applied this plan."""
    if request.targets is not None:
        return
    if task.stage == task.root.stages[-1]:
        task.root.progress.converged_at = task.epoch
    else:  # Later stages can depend on the apply in ways that the plan did not show, as by reading a file.
        task.root.progress.has_planned_ahead = False


def finds_nothing_to_do(task: Task) -> bool:
    """Whether a fresh untargeted plan shows that the stage's own plan would be empty."""
    assert task.stage
    saved = planner.fresh(task, owed_replacements.added_to(EVERYTHING, task))
    if saved is None or task.stage.is_rest or task.stage.auto:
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
    baselines.record_unchanged(task.root, saved)
    return True


def has_all_the_work(task: Task, scope: frozenset[str]) -> bool:
    """Whether a fresh untargeted plan changes only this stage's resources, and so can serve as the stage's plan.

    Replacing what a provider is configured from can undo later stages without a trace in that plan, so it cannot then.
    """
    root, saved = task.root, planner.fresh(task, owed_replacements.added_to(EVERYTHING, task))
    if saved is None or not saved.plan.changes or not {stage.name for stage in root.stages} <= scope:
        return False
    if any(change.previous or root.ownership.owner(change.address) != task.stage_name for change in saved.plan.changes):
        return False
    if _reads_too_soon(task, saved.plan):
        return False
    blocks = {addresses.block_of(change.address) for change in saved.plan.changes}
    only_updates = all(change.action == "update" for change in saved.plan.changes)
    return blocks.isdisjoint(root.graph.provider_sources() if only_updates else root.provider_sources)


def _reads_too_soon(task: Task, plan: Plan) -> bool:
    """Whether applying a plan would read a later stage's data source before something that has to come between."""
    assert task.stage
    root, stages = task.root, task.job.stages
    passed = stages.upstream(task.stage.name)
    for owner in set(map(root.ownership.owner, plan.deferred_reads)) - {task.stage.name}:
        # One in no stage is read by the closing plan, after the root's last stage.
        reader = stages.stage(owner) if owner else root.stages[-1]
        between = [stage for stage in stages.upstream(reader.name) if stage not in passed]
        if owner is None:
            between.append(reader)
        if any(stage.has_checks or stage.after or stage.root != root.label for stage in between):
            return True
        if owner and reader.retry.attempts > 1:  # Its stage may rely on trying the read again.
            return True
    return False
