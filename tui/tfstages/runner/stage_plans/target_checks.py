"""Checks every stage's targets before the first change. To the engine, a target that names nothing is no error."""

import contextlib

from tfstages.model import address as addresses
from tfstages.model.errors import BadInput, Refused
from tfstages.model.ownership import expand
from tfstages.model.stages import Stage, Target
from tfstages.model.text import did_you_mean, listing
from tfstages.runner.job import scheduler
from tfstages.runner.job.job import Job
from tfstages.runner.planning import planner
from tfstages.runner.root.registry import Roots, is_loaded_first
from tfstages.runner.root.task import Task
from tfstages.terraform.engine import EngineError, PlanRequest
from tfstages.terraform.plan import Plan


def check_all(job: Job, roots: Roots, asked: list[Stage]) -> None:
    """Checks every opened root, and has the engine load those of these stages that have to be sound from the start."""
    asked_in = {stage.root for stage in asked}

    def check_one(label: str) -> None:
        root = roots.opened[label]
        if label in asked_in and is_loaded_first(job.stages, label):
            _ = root.graph
        check(Task(job, root))
        root.set_aside()

    scheduler.each(job, roots.opened, check_one)


def check(task: Task) -> None:
    """Raises BadInput if a target in the root names nothing, and Refused if a stage would pull in a later one."""
    if task.root.progress.has_checked_targets or not any(stage.targets for stage in _written(task)):
        return
    task.root.progress.has_checked_targets = True
    _check_names(task)
    if not task.job.command.allow_wider:
        _check_order(task)


def _written(task: Task) -> list[Stage]:
    """Returns the stages whose targets somebody wrote, which those of a round are not."""
    return [stage for stage in task.root.stages if not stage.auto]


def _check_names(task: Task) -> None:
    known = task.known_blocks()
    for stage in _written(task):
        for target in stage.targets:
            found = expand(target, known)
            if not found or addresses.block_of(found[0]) not in known:
                raise _names_nothing(task, stage, target, did_you_mean(target.text, known))


def _names_nothing(task: Task, stage: Stage, target: Target, hint: str) -> BadInput:
    return BadInput(
        f"{task.job.stages.at(target.line)}: the target {target.text} of stage {stage.name} "
        f"names nothing in the configuration or the state.{hint}"
    )


def _check_order(task: Task) -> None:
    graph, ownership, stages = task.root.graph, task.root.ownership, task.job.stages
    for stage in _written(task):
        later = [
            f"{block} (stage {owner})"
            for block in sorted(graph.dependencies(graph.under(ownership.targets[stage.name])))
            if (owner := ownership.first_to_touch(block)) and stages.position(owner) > stages.position(stage.name)
        ]
        if later:
            raise pulls_in_later(task, stage, later)


def pulls_in_later(task: Task, stage: Stage, later: list[str]) -> Refused:
    """Returns the refusal for a stage that depends on these resources of later stages."""
    return Refused(
        f"{task.job.stages.at(stage.line)}: stage {stage.name} would pull in a later stage's resources: "
        f"{listing(later)}. Move them to this stage or an earlier one."
    )


def check_keys(task: Task, plan: Plan, planned_stage: Stage | None = None) -> None:
    """Raises BadInput if a target's instance key does not exist. The graph has no keys, so this needs a plan.

    Every stage's keys are checked on the root's first plan, and those of `planned_stage` again on its own.
    """
    if planned_stage and not planned_stage.auto:
        _check_stage_keys(task, planned_stage, plan, is_its_own=True)
    if not task.root.progress.has_checked_keys:
        task.root.progress.has_checked_keys = True
        for stage in _written(task):
            _check_stage_keys(task, stage, plan, is_its_own=False)


def _check_stage_keys(task: Task, stage: Stage, plan: Plan, *, is_its_own: bool) -> None:
    for target in stage.targets:
        for found in expand(target, plan.blocks):
            parsed = addresses.parse(found)
            if (len(parsed.parts) == 1 and not parsed.is_keyed) or _exists(found, plan):
                continue
            if any(addresses.covers(found, address) for address in task.changed_by_run()):
                continue
            instances = _instances_around(task, found)
            if instances is None and is_its_own:
                instances = plan.addresses
            if instances is None or any(addresses.covers(found, address) for address in instances):
                continue  # If its keys are not known yet, its own plan will tell.
            depth, block = len(parsed.parts), addresses.block_of(found)
            siblings = {o[depth - 1] for o in map(addresses.enclosing, instances) if len(o) >= depth}
            siblings = {name for name in siblings if addresses.block_of(name) == block}
            if siblings or parsed.is_keyed:  # With neither, it is a block that has no instances just now.
                raise _names_nothing(task, stage, target, did_you_mean(found, siblings, closeness=0))


def _instances_around(task: Task, target: str) -> set[str] | None:
    """Returns the instances of a target's outermost block, or else its own, if either can be planned yet."""
    for wide in dict.fromkeys((addresses.parse(target).parts[0].name, target)):
        with contextlib.suppress(EngineError):
            return planner.plan(task, PlanRequest((wide,)), trial=True).plan.addresses
    return None


def _exists(target: str, plan: Plan) -> bool:
    return target in plan.addresses or any(addresses.covers(target, address) for address in plan.addresses)
