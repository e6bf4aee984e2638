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
    return {outer for block in blocks for outer in addresses.enclosing(block)}


def check_names(planner: Planner) -> None:
    known = known_blocks(planner)
    for stage in planner.deployment.stages:
        for target in stage.targets:
            found = expand(target, known)
            if not found or addresses.block_of(found[0]) not in known:
                raise _names_nothing(planner, stage, target, did_you_mean(target.text, known))
    if len(planner.job.stages.roots) == 1:
        for entry in planner.job.stages.protect:
            found = expand(entry, known)
            if not found or addresses.block_of(found[0]) not in known:
                text = f"{planner.job.stages.at(entry.line)}: the protect entry {entry.text} names nothing"
                # A near miss is a typo that leaves the real thing unprotected.
                if hint := did_you_mean(entry.text, known, closeness=0.9):
                    raise BadInput(f"{text}.{hint}")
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
    """The graph has no instances, so keys are checked on the first plan, and on trial plans where needed."""
    if planned_stage:
        _check_instances(planner, planned_stage, plan)
    if planner.keys_checked:
        return
    planner.keys_checked = True
    for stage in planner.deployment.stages:
        for target in stage.targets:
            for found in expand(target, plan.blocks):
                if not _exists(found, plan) and (cause := _wrong_shape(found, plan)):
                    raise _names_nothing(planner, stage, target, cause)
    for stage in planner.deployment.stages:
        if doubtful := tuple(target.text for target in _keyed(stage) if not _exists(target.text, plan)):
            with contextlib.suppress(EngineError):  # Its keys are not known yet; its own plan will tell.
                _check_instances(planner, stage, planner.plan(PlanRequest(doubtful), trial=True).plan)


def _keyed(stage: Stage) -> list[Target]:
    return [t for t in stage.targets if not addresses.is_pattern(t.text) and addresses.parse(t.text).is_keyed]


def _exists(target: str, plan: Plan) -> bool:
    return target in plan.addresses or any(addresses.covers(target, address) for address in plan.addresses)


def _check_instances(planner: Planner, stage: Stage, plan: Plan) -> None:
    for target in _keyed(stage):
        if not _exists(target.text, plan):
            candidates = {outer for address in plan.addresses for outer in addresses.enclosing(address)}
            raise _names_nothing(planner, stage, target, did_you_mean(target.text, candidates))


def _wrong_shape(target: str, plan: Plan) -> str:
    parts = addresses.parse(target).parts
    for part, outer in zip(parts, addresses.enclosing(target), strict=True):
        block = plan.blocks.get(name := addresses.block_of(outer))
        if block is None:
            return ""
        has = "count" if "count_expression" in block else "for_each" if "for_each_expression" in block else None
        if part.key is None and has and outer != target:
            return f" {name} has {has}, so it needs a key here. Did you mean {name}?"
        if part.key is not None and has != ("count" if part.key.isdigit() else "for_each"):
            return f" {name} has {has or 'neither count nor for_each'}. Did you mean {addresses.resource_of(outer)}?"
    return ""
