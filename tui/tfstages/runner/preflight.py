"""Checks every stage's targets before the first change. To the engine, a target that names nothing is no error."""

import contextlib

from tfstages.model import address as addresses
from tfstages.model.errors import BadInput, Refused
from tfstages.model.ownership import expand
from tfstages.model.stages import Stage, Target
from tfstages.model.text import did_you_mean, listing
from tfstages.runner.planner import Planner
from tfstages.terraform.engine import EngineError, PlanRequest
from tfstages.terraform.plan import Plan


def check(planner: Planner) -> None:
    check_names(planner)
    if not planner.job.request.allow_wider:
        _check_order(planner)


def known_blocks(planner: Planner) -> set[str]:
    graph, state = planner.deployment.graph, planner.deployment.state
    blocks = graph.resources | graph.modules | {addresses.block_of(item.address) for item in state.objects}
    blocks |= set(map(addresses.block_of, _changed_by_run(planner)))
    return {outer for block in blocks for outer in addresses.enclosing(block)}


def _changed_by_run(planner: Planner) -> list[str]:
    """A target stays valid to the end of the run that deletes what it names."""
    run = planner.job.current_run
    return [touch.original for touch in run.touches.values() if touch.root == planner.label] if run else []


def check_names(planner: Planner) -> None:
    known = known_blocks(planner)
    for stage in planner.deployment.stages:
        for target in stage.targets:
            found = expand(target, known)
            if not found or addresses.block_of(found[0]) not in known:
                raise _names_nothing(planner, stage, target, did_you_mean(target.text, known))


def check_protect(planners: list[Planner]) -> None:
    """Against every root together, since an entry holds for them all."""
    stages = planners[0].job.stages
    known = {block for planner in planners for block in known_blocks(planner)}
    for entry in stages.protect:
        found = expand(entry, known)
        if not found or addresses.block_of(found[0]) not in known:
            text = f"{stages.at(entry.line)}: the protect entry {entry.text} names nothing"
            # A near miss is a typo that leaves the real thing unprotected.
            if hint := did_you_mean(entry.text, known, closeness=0.9):
                raise BadInput(f"{text}.{hint}")
            for planner in planners:
                planner.warnings.append(f"{text}, so it protects nothing.")


def _names_nothing(planner: Planner, stage: Stage, target: Target, hint: str) -> BadInput:
    return BadInput(
        f"{planner.job.stages.at(target.line)}: the target {target.text} of stage {stage.name} "
        f"names nothing in the configuration or the state.{hint}"
    )


def _check_order(planner: Planner) -> None:
    graph, ownership, stages = planner.deployment.graph, planner.deployment.ownership, planner.job.stages
    for stage in planner.deployment.stages:
        later = [
            f"{block} (stage {owner})"
            for block in sorted(graph.dependencies(graph.under(ownership.targets[stage.name])))
            if (owner := ownership.first_to_touch(block)) and stages.position(owner) > stages.position(stage.name)
        ]
        if later:
            raise pulls_in_later(planner, stage, later)


def pulls_in_later(planner: Planner, stage: Stage, later: list[str]) -> Refused:
    return Refused(
        f"{planner.job.stages.at(stage.line)}: stage {stage.name} would pull in a later stage's resources: "
        f"{listing(later)}. Move them to this stage or an earlier one."
    )


def check_keys(planner: Planner, plan: Plan, planned_stage: Stage | None = None) -> None:
    """The graph has no instances, so keys are checked on plans: every stage's on the first, then each on its own."""
    if planned_stage:
        _check_stage_keys(planner, planned_stage, plan, is_its_own=True)
    if not planner.keys_checked:
        planner.keys_checked = True
        for stage in planner.deployment.stages:
            _check_stage_keys(planner, stage, plan, is_its_own=False)


def _check_stage_keys(planner: Planner, stage: Stage, plan: Plan, *, is_its_own: bool) -> None:
    for target in stage.targets:
        for found in expand(target, plan.blocks):
            parsed = addresses.parse(found)
            if (len(parsed.parts) == 1 and not parsed.is_keyed) or _exists(found, plan):
                continue
            if any(addresses.covers(found, address) for address in _changed_by_run(planner)):
                continue
            instances = _instances_around(planner, found)
            if instances is None and is_its_own:
                instances = plan.addresses
            if instances is None or any(addresses.covers(found, address) for address in instances):
                continue  # If its keys are not known yet, its own plan will tell.
            depth, block = len(parsed.parts), addresses.block_of(found)
            siblings = {o[depth - 1] for o in map(addresses.enclosing, instances) if len(o) >= depth}
            siblings = {name for name in siblings if addresses.block_of(name) == block}
            if siblings or parsed.is_keyed:  # With neither, it is a block that has no instances just now.
                raise _names_nothing(planner, stage, target, did_you_mean(found, siblings, closeness=0))


def _instances_around(planner: Planner, target: str) -> set[str] | None:
    """What its outermost module or resource expands to, or else just the target, if either can be planned yet."""
    for wide in dict.fromkeys((addresses.parse(target).parts[0].name, target)):
        with contextlib.suppress(EngineError):
            return planner.plan(PlanRequest((wide,)), trial=True).plan.addresses
    return None


def _exists(target: str, plan: Plan) -> bool:
    return target in plan.addresses or any(addresses.covers(target, address) for address in plan.addresses)
