"""`destroy`: last stage first, and only what is in the state, so that a half-built stack goes too."""

from functools import partial

import msgspec

from tfstages.model import address as addresses
from tfstages.model.errors import Failed, Refused
from tfstages.model.resources import ResourceChange, StateObject
from tfstages.model.review import Review
from tfstages.model.stages import Stage
from tfstages.model.text import count, listing
from tfstages.runner import moves
from tfstages.runner.approval import Approved, decide
from tfstages.runner.fleet import Fleet
from tfstages.runner.job import Job
from tfstages.runner.path import Proposal, carry_out
from tfstages.runner.pipeline.review import describe, describe_outputs
from tfstages.runner.planner import Planner
from tfstages.runner.rollback.removals import prevented
from tfstages.terraform.engine import EngineError, PlanRequest


def destroy(job: Job, fleet: Fleet) -> str:
    wanted = job.request.stage
    stages = job.stages.stages[job.stages.position(wanted) if wanted else 0 :]
    fleet.connect_all()
    if not any(fleet[stage.root].deployment.state.objects for stage in stages):
        return "Nothing to destroy: the state is empty."
    fleet.join([stage.name for stage in stages], resume=False)
    for planner in fleet.planners.values():
        moves.settle(planner, check_targets=False)
    parts: list[tuple[Planner, Stage | None]] = []
    for stage in reversed(stages):
        parts.append((fleet[stage.root], stage))
        if not wanted and stage == fleet[stage.root].deployment.stages[0]:
            parts.append((fleet[stage.root], None))
    approved = Approved(binding=True, by_action=True)
    if (review := _review(job, parts, approved)).changes:
        for planner in fleet.planners.values():
            own = [change for change in review.changes if change.root == planner.label]
            only_forgotten = _try_whole_plan(planner, {change.address for change in own})
            for change in own:
                if change.address in only_forgotten:
                    change.action, change.reason = "forget", "it has `destroy = false`, and will go on existing"
        decide(job, review)
    for planner, part in parts:
        job.set_stage(part.name if part else None, "planning")
        if objects := _objects(planner, part):
            targets = _targets(planner, objects)
            carry_out(job, partial(_propose, planner, PlanRequest(targets, destroy=True)), approved)
        if left := [item.address for item in _objects(planner, part) if not item.is_data]:
            raise Failed(f"Still in the state: {listing(left)}.")
        if part is None and (planner.deployment.state.outputs or planner.deployment.state.objects):
            carry_out(job, partial(_propose, planner, PlanRequest(None, destroy=True, refresh=False)), approved)
        job.set_stage(job.stage, "destroyed")
    forgotten = [touch.address for touch in job.run.touches.values() if touch.net == "forgotten"]
    remark = f" Forgotten, and not destroyed: {listing(forgotten)}." if forgotten else ""
    return f"Destroyed {count(len(review.changes) - len(forgotten), 'resource')}.{remark}"


def _try_whole_plan(planner: Planner, going: set[str]) -> set[str]:
    """Returns what the engine would forget and not destroy. Raises Refused for `prevent_destroy`.

    A plain destroy refuses as a whole. Stage by stage, the refusal would come only with the later stages gone.
    """
    if not going:
        return set()
    request = PlanRequest(planner.deployment.state.targets_for(going), destroy=True, refresh=False)
    try:
        changes = planner.plan(request, trial=True).plan.changes
    except EngineError as error:
        if prevented(error):
            planner.job.report(error.errors, planner.label)
            raise Refused("The configuration's prevent_destroy forbids this. Nothing was destroyed.") from None
        return set()
    return {change.address for change in changes if change.action == "forget"}


def _objects(planner: Planner, stage: Stage | None) -> list[StateObject]:
    """With no stage: whatever is left. The rest leaves alone what earlier stages stand on."""
    state, ownership = planner.deployment.state, planner.deployment.ownership
    if stage is None:
        return list(state.objects)
    if not stage.is_rest:
        return [item for item in state.objects if ownership.owner(item.address) == stage.name]
    named = [item for item in state.objects if ownership.named_owner(item.address)]
    needed = {block for item in named for block in item.depends_on}
    return [
        item
        for item in state.objects
        if not ownership.named_owner(item.address) and addresses.block_of(item.address) not in needed
    ]


def _targets(planner: Planner, objects: list[StateObject]) -> tuple[str, ...]:
    """Data sources that read through what goes must go too: one left behind breaks later destroys."""
    state = planner.deployment.state
    going = {item.address for item in objects}
    if any(item.is_data and item.address not in going for item in state.objects):
        readers = planner.deployment.graph.dependents(map(addresses.block_of, going))
        going |= {
            item.address for item in state.objects if item.is_data and addresses.block_of(item.address) in readers
        }
    return state.targets_for(going)


def _review(job: Job, parts: list[tuple[Planner, Stage | None]], approved: Approved) -> Review:
    """From the state: an earlier stage's plan would only repeat the later ones, and may not be possible yet."""
    wanted = job.request.stage
    review = Review(f"Destroy stage {wanted}" if wanted else "Destroy everything", confirm=wanted or "destroy")
    review.warnings.append("A destroy cannot be rolled back.")
    seen: set[tuple[str, str, str | None]] = set()
    for planner, stage in parts:
        objects = [item for item in _objects(planner, stage) if not item.is_data]
        blocks = {addresses.block_of(item.address): item.address for item in objects}
        dependents = [
            item
            for item in planner.deployment.state.objects
            if not item.is_data
            and any(
                addresses.depends_on(item.address, [block], blocks[block])
                for block in item.depends_on
                if block in blocks
            )
        ]
        for item in objects + dependents:
            if (key := (planner.label, item.address, item.deposed)) not in seen:
                seen.add(key)
                raw = ResourceChange(item.address, "delete", deposed=item.deposed)
                change = describe(raw, planner.label, planner.deployment.ownership.owner(item.address), job.secrets)
                if wanted and change.stage != wanted:
                    change.reach = (
                        f"stage {change.stage} stands on it" if change.stage else "it stands on it, in no stage"
                    )
                    change.wider = True
                review.changes.append(change)
                approved.add(planner.label, [msgspec.structs.replace(raw, before={"id": item.id})])
    return review


def _propose(planner: Planner, request: PlanRequest) -> Proposal:
    job = planner.job
    try:
        planned = planner.plan(request)
    except EngineError as error:
        if prevented(error) or not request.refresh:
            raise
        job.say(f"The plan cannot refresh ({error.errors[0].summary}), so it goes by the state alone.", "warning")
        planned = planner.plan(request._replace(refresh=False))
    owner = planner.deployment.ownership.owner
    review = Review(
        f"Destroy stage {job.stage}" if job.stage else "Destroy what is left",
        stage=job.stage,
        changes=[
            describe(change, planner.label, owner(change.address), job.secrets) for change in planned.plan.changes
        ],
        outputs=describe_outputs(planned.plan.outputs, job.secrets),
    )
    return Proposal(planner, planned, "destroy", review)
