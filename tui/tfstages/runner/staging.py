"""Plans part of a stage or all of it, and labels whatever else the plan reaches."""

from dataclasses import dataclass

from tfstages.model import address as addresses
from tfstages.model.events import StepKind
from tfstages.model.review import Change, Review
from tfstages.model.stages import Stage
from tfstages.model.text import listing
from tfstages.runner import owed, preflight, repeats, state_metadata, way_back, widening
from tfstages.runner.approval import is_protected
from tfstages.runner.path import Proposal
from tfstages.runner.pipeline.review import describe, describe_outputs
from tfstages.runner.planner import Planner
from tfstages.runner.repeats import RunPlan
from tfstages.store.checkpoints import OwedReplacement
from tfstages.terraform.engine import PlanRequest


@dataclass(frozen=True)
class Scope:
    """What the operator named."""

    stages: frozenset[str]
    resources: tuple[str, ...] = ()
    followers: frozenset[str] = frozenset()  # blocks that depend on a tainted resource


def request_for(planner: Planner, stage: Stage) -> PlanRequest:
    return PlanRequest(None if stage.is_rest else tuple(planner.deployment.ownership.targets[stage.name]))


def plan(planner: Planner, request: PlanRequest, *, named: tuple[str, ...] = (), trial: bool = False) -> RunPlan:
    """Plans a request as part of the run: with the replacements that are owed, and without repeats."""
    return repeats.plan(planner, owed.added_to(request, planner), named=named, trial=trial)


def propose(planner: Planner, stage: Stage | None, request: PlanRequest, scope: Scope, title: str) -> Proposal:
    job, ownership = planner.job, planner.deployment.ownership
    narrow = plan(planner, request, named=scope.resources)
    own_stage = stage if stage and request == request_for(planner, stage) else None
    preflight.check_keys(planner, narrow.planned.plan, own_stage)
    widened = widening.widen(planner, owed.added_to(request, planner), narrow, scope.resources)
    run_plan, due = widened.run_plan, owed.due(planner)
    planned = run_plan.planned
    planner.rest_was_pinned |= request.targets is None and planned.request.targets is not None
    review = Review(title, stage=stage.name if stage else None, warnings=list(planner.warnings))
    review.concerns += widened.concerns
    for raw in planned.plan.changes:
        change = describe(raw, planner.label, ownership.owner(raw.address), job.secrets, planned.plan)
        _label(planner, change, stage, scope, joined=raw.address in widened.joined)
        if raw.address in due and raw.reason == "replace_by_request" and raw.address not in request.replace:
            change.reason = due[raw.address].reason
        if raw.address in run_plan.repeated and not raw.deposed:
            change.reach, change.wider = repeats.SECOND_TIME, True
        review.changes.append(change)
    owes = _announce_later_replacements(planner, widened.owes, review)
    review.outputs = describe_outputs(planned.plan.outputs, job.secrets)
    review.notes += pin_notes(run_plan)
    if not (review.changes or review.outputs):
        review.metadata = state_metadata.describe(planned)
    if stage and not scope.resources:
        _refuse_later_stages(planner, stage, [c for c in review.changes if c.address not in widened.joined])
    if review.changes:
        way_back.mark(planner, planned, review)
        _warn_of_provider_sources(planner, review)
        if stage and stage.rollback_on_failure and not scope.resources:
            review.notes.append(
                "If this stage fails, its updates are reverted and its creations removed without asking "
                "(on_failure: rollback)."
            )
    around_apply = run_plan.copy.carrying_files_back if run_plan.copy else None
    kind: StepKind = "metadata" if review.metadata else "apply"
    return Proposal(planner, planned, kind, review, around_apply=around_apply, owes=owes, skipped=widened.skipped)


def pin_notes(run_plan: RunPlan) -> list[str]:
    """Returns what a review says about the resources that were kept out of its plan."""
    if not run_plan.pinned:
        return []
    names = listing(sorted(run_plan.pinned))
    return [f"Still different, but this run has applied it once and does not apply it again: {names}."]


def _announce_later_replacements(
    planner: Planner, owes: list[OwedReplacement], review: Review
) -> list[OwedReplacement]:
    """Adds the owed replacements to the review, and returns those to record."""
    job, recorded = planner.job, []
    for item in owes:
        # Once the value is known, the replacement may turn out to be needless. A guard is reason to wait and see.
        if item.run is not None and (job.request.no_destroy or is_protected(job.stages, item.address)):
            review.notes.append(
                f"One plain apply would replace {item.address} for a value that is not known yet. "
                "Since replacing it is forbidden, that comes up only if the value really changes."
            )
            continue
        recorded.append(item)
        owner = planner.deployment.ownership.owner(item.address)
        review.later.append(Change(item.address, "replace", planner.label, owner, reason=item.reason))
    return recorded


def _label(planner: Planner, change: Change, stage: Stage | None, scope: Scope, *, joined: bool) -> None:
    owner = change.stage
    if addresses.covered(scope.resources, change.address):
        return
    if addresses.block_of(change.address) in scope.followers:
        change.reach, change.wider = "follows what is replaced", change.destroys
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
    if scope.resources and change.destroys and (scope.followers or not joined):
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


def _warn_of_provider_sources(planner: Planner, review: Review) -> None:
    replaced = [change for change in review.changes if change.action == "replace"]
    for change in replaced:
        if addresses.block_of(change.address) in planner.deployment.provider_sources:
            change.warning = "a provider is configured from this: what lives in it will be lost, and made again"
