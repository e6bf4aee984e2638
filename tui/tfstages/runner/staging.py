"""Plans part of a stage or all of it, and labels whatever else the plan reaches."""

import contextlib
from dataclasses import dataclass

from tfstages.model import address as addresses
from tfstages.model.resources import DESTRUCTIVE, ResourceChange
from tfstages.model.review import Change, Review
from tfstages.model.stages import Stage
from tfstages.model.text import listing
from tfstages.runner import preflight, way_back
from tfstages.runner.describe import describe, describe_outputs
from tfstages.runner.path import Proposal
from tfstages.runner.planner import Planned, Planner
from tfstages.terraform.engine import EngineError, PlanRequest


@dataclass(frozen=True)
class Scope:
    """What the operator named."""

    stages: frozenset[str]
    resources: tuple[str, ...] = ()
    followers: frozenset[str] = frozenset()  # blocks that depend on a tainted resource


def request_for(planner: Planner, stage: Stage) -> PlanRequest:
    return PlanRequest(None if stage.is_rest else tuple(planner.deployment.ownership.targets[stage.name]))


def may_outline(planner: Planner, stage: Stage) -> bool:
    """Whether nothing needs a plan's values before it is applied: no person, no later attempt, no key to check."""
    job = planner.job
    targets = [target.text for other in planner.deployment.stages for target in other.targets]
    simple = all(text.count(".") < 2 and "[" not in text for text in targets)
    return job.request.command == "apply" and job.request.approval == "yes" and stage.retry.attempts == 1 and simple


def propose(planner: Planner, stage: Stage | None, request: PlanRequest, scope: Scope, title: str) -> Proposal:
    narrow = planner.plan(request, outline=stage is not None and may_outline(planner, stage))
    preflight.check_keys(planner, narrow.plan, stage if stage and request == request_for(planner, stage) else None)
    narrow = _name_changed_dependencies(planner, narrow)
    review = Review(title, stage=stage.name if stage else None, warnings=list(planner.warnings))
    review.outline = narrow.details is not None
    planned = _keep_delete_order(planner, narrow, review)
    own = {change.address for change in narrow.plan.considered}
    for raw in planned.plan.changes:
        owner = planner.deployment.ownership.owner(raw.address)
        change = describe(raw, planner.label, owner, planner.job.secrets, planned.plan)
        _label(planner, change, stage, scope, joined=raw.address not in own)
        review.changes.append(change)
    review.outputs = describe_outputs(planned.plan.outputs, planner.job.secrets)
    if stage and not scope.resources:
        _refuse_later_stages(planner, stage, [change for change in review.changes if change.address in own])
    if review.changes:
        way_back.mark(planner, planned, review)
        _warn_of_provider_sources(planner, review)
        if stage and stage.rollback_on_failure and not scope.resources:
            review.notes.append(
                "If this stage fails, its updates are reverted and its creations removed without asking "
                "(on_failure: rollback)."
            )
    return Proposal(planner, planned, "apply", review)


def _label(planner: Planner, change: Change, stage: Stage | None, scope: Scope, *, joined: bool) -> None:
    owner = change.stage
    if addresses.covered(scope.resources, change.address):
        return
    if addresses.block_of(change.address) in scope.followers:
        change.reach, change.wider = "follows what is replaced", change.action in DESTRUCTIVE
    elif joined:
        change.reach = "joins this plan to keep the delete order"
        if owner and owner not in scope.stages:
            change.reach, change.wider = f"{change.reach}; stage {owner} was not asked for", True
        elif stage and owner and (gate := _gate_between(planner, stage.name, owner)):
            change.reach, change.wider = f"{change.reach}; it skips the gate of stage {gate}", True
    elif stage and owner == stage.name and not scope.resources:
        return
    elif planner.deployment.ownership.named_owner(change.address) is None:
        change.reach = "a dependency, in no stage" if owner is None else f"a dependency, taken from the rest ({owner})"
    else:
        change.reach, change.wider = f"a dependency, from stage {owner}", owner not in scope.stages
    if scope.resources and change.action in DESTRUCTIVE and (scope.followers or not joined):
        change.wider = True


def _gate_between(planner: Planner, earlier: str, later: str) -> str | None:
    stages = planner.job.stages
    between = stages.stages[stages.position(earlier) : stages.position(later)]
    return next((stage.name for stage in between if stage.wait), None)


def _refuse_later_stages(planner: Planner, stage: Stage, changes: list[Change]) -> None:
    stages, ownership = planner.job.stages, planner.deployment.ownership
    later = [
        f"{change.address} (stage {owner})"
        for change in changes
        if (owner := ownership.named_owner(change.address)) and stages.position(owner) > stages.position(stage.name)
    ]
    if later and not planner.job.request.allow_wider:
        raise preflight.pulls_in_later(planner, stage, later)


def _name_changed_dependencies(planner: Planner, planned: Planned) -> Planned:
    """Some engines plan a dependency's change and then skip it, if only an unchanged resource leads to it."""
    targets = planned.request.targets
    outside = {c.address for c in planned.plan.changes if targets and not addresses.covered(targets, c.address)}
    if not targets or not outside:
        return planned
    graph = planner.deployment.graph
    reach = graph.under(targets)
    reach |= graph.dependencies(reach)
    changed = {change.address for change in planned.plan.changes}
    unchanged = {addresses.block_of(item.address) for item in planned.state.objects if item.address not in changed}
    at_risk = graph.dependencies(unchanged & reach)
    named = {addresses.resource_of(name) for name in outside if addresses.block_of(name) in at_risk}
    return planner.plan(_with_targets(planned.request, named)) if named else planned


def _keep_delete_order(planner: Planner, planned: Planned, review: Review) -> Planned:
    """A targeted plan would delete an object while untargeted resources still use it, so those join the plan.

    An object that is destroyed and then made again is missed by its dependents only in between. There the engine's
    order binds just the dependents that are destroyed too; the others follow in their own stages.
    """
    tried: set[str] = set()
    while planned.request.targets is not None:
        changes = planned.plan.changes
        deleted = [c for c in changes if c.action == "delete" or (c.action == "replace" and c.create_first)]
        must_join = _users_of(deleted, planned) - tried
        may_join = _users_of([c for c in changes if c.action == "replace"], planned) - tried - must_join
        if must_join:
            tried |= must_join
            try:
                planned = planner.plan(_with_targets(planned.request, must_join))
            except EngineError as error:
                review.concerns.append(
                    f"what is deleted may still be used by {listing(sorted(must_join))}, "
                    f"which cannot be planned with it ({error.errors[0].summary})"
                )
        elif may_join:
            tried |= may_join
            with contextlib.suppress(EngineError):  # They cannot be planned until the replacement exists.
                wide = planner.plan(_with_targets(planned.request, may_join), trial=True)
                doomed = {addresses.resource_of(c.address) for c in wide.plan.changes if c.action in DESTRUCTIVE}
                if doomed & may_join:
                    tried -= may_join - doomed
                    planned = planner.plan(_with_targets(planned.request, doomed & may_join))
        else:
            break
    return planned


def _users_of(changes: list[ResourceChange], planned: Planned) -> set[str]:
    gone: dict[str, list[str]] = {}
    for name in {name for change in changes for name in (change.address, change.previous) if name}:
        gone.setdefault(addresses.block_of(name), []).append(name)
    in_plan = {name for change in planned.plan.considered for name in (change.address, change.previous)}
    return {
        addresses.resource_of(item.address)
        for item in planned.state.objects
        if not item.is_data
        and item.address not in in_plan
        and any(
            addresses.depends_on(item.address, [block], name)
            for block in item.depends_on
            for name in gone.get(block, ())
        )
    }


def _with_targets(request: PlanRequest, more: set[str]) -> PlanRequest:
    # Beside a target for one of its instances, the whole resource still counts whole.
    return request._replace(targets=(*(request.targets or ()), *sorted(more)))


def _warn_of_provider_sources(planner: Planner, review: Review) -> None:
    replaced = [change for change in review.changes if change.action == "replace"]
    for change in replaced:
        if addresses.block_of(change.address) in planner.deployment.provider_sources:
            change.warning = "a provider is configured from this: what lives in it will be lost, and made again"
