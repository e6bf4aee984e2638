"""`apply`: the stages in order, and the closing plan."""

import re

from tfstages.model import events
from tfstages.model.errors import BadInput, Failed, Refused
from tfstages.model.review import Review
from tfstages.model.run import BROKEN
from tfstages.model.stages import Stage, StagesFile
from tfstages.model.text import count, duration, listing
from tfstages.runner import hooks, moves, overview, preflight, staging, state_metadata
from tfstages.runner.approval import Approved
from tfstages.runner.fleet import Fleet
from tfstages.runner.job import Job
from tfstages.runner.path import ApplyFailed, Proposal, carry_out, record_baselines
from tfstages.runner.pipeline.review import describe, describe_outputs
from tfstages.runner.planner import EVERYTHING, Planned, Planner
from tfstages.runner.repeats import RunPlan
from tfstages.runner.rollback.command import roll_back_unattended
from tfstages.runner.troubles import NeedsRecovery
from tfstages.terraform.engine import EngineError, PlanRequest

_LONGEST_RETRY_DELAY = 600.0


def select(stages: StagesFile, request: events.Request) -> list[Stage]:
    if request.stage is not None:
        return [stages.stage(request.stage)]
    first = 0 if request.start is None else stages.position(request.start)
    last = len(stages.stages) - 1 if request.until is None else stages.position(request.until)
    if first > last:
        raise BadInput(f"Stage {request.until} comes before stage {request.start}.")
    return list(stages.stages[first : last + 1])


def apply(job: Job, fleet: Fleet) -> str:
    asked = select(job.stages, job.request)
    fleet.connect_all()
    return run_stages(job, fleet, asked)


def run_stages(job: Job, fleet: Fleet, asked: list[Stage]) -> str:
    prepared = set(fleet.planners)
    if job.request.approval == "nobody" and any(stage.before or stage.after or stage.wait for stage in asked):
        raise Refused("These stages run commands, and there is no terminal to ask on. Pass --yes to approve.")
    if starts_at_top := asked[0] == job.stages.stages[0]:  # so that no gate stands before the first plan
        job.set_stage(asked[0].name, "planning")
        overview.plan_ahead(fleet[asked[0].root], asked)
    for planner in fleet.planners.values():
        preflight.check(planner)
    names = [stage.name for stage in asked]
    fleet.join(names)
    pass_earlier_gates(job, fleet, asked[0])
    settled: set[str] = set()
    for stage in asked:
        job.set_stage(stage.name, "planning")
        planner = fleet[stage.root]
        if stage.root not in prepared:
            preflight.check(planner)
            prepared.add(stage.root)
        if stage.root not in settled and not (starts_at_top and stage == asked[0]):
            overview.plan_ahead(planner, asked)
        run_stage(job, fleet, stage, staging.Scope(frozenset(names)), settle_moves=stage.root not in settled)
        settled.add(stage.root)
    return conclude(job, fleet, f"{count(len(asked), 'stage')} done" if job.steps_applied else "No changes")


def pass_earlier_gates(job: Job, fleet: Fleet, first: Stage) -> None:
    for stage in job.stages.stages[: job.stages.position(first.name)]:
        if stage.wait and job.run.stages.get(stage.name) in BROKEN:
            job.stage = stage.name
            hooks.pass_gates(fleet[stage.root], stage)


def run_stage(job: Job, fleet: Fleet, stage: Stage, scope: staging.Scope, *, settle_moves: bool = False) -> None:
    planner = fleet[stage.root]
    job.set_stage(stage.name, "planning")
    try:
        hooks.run_all(planner, stage, stage.before, "before")
        if settle_moves:
            moves.settle(planner)
        idle = overview.finds_nothing_to_do(planner, stage) or not _apply_with_retries(planner, stage, scope).changes
        see_through(planner, stage)
    except NeedsRecovery:
        raise
    except Failed as failure:
        job.set_stage(stage.name, "failed")
        undone = roll_back_unattended(job, fleet, stage) if stage.rollback_on_failure else ""
        raise Failed(f"Stage {stage.name} failed. {failure} {undone}".strip()) from None
    job.set_stage(stage.name, "done", "no changes" if idle else "")


def see_through(planner: Planner, stage: Stage) -> None:
    """What must follow a stage's changes, also when an earlier attempt made them."""
    if stage.after or stage.wait:
        planner.job.set_stage(stage.name, "gate")
    if stage.name in planner.job.run.owes_after:
        hooks.run_all(planner, stage, stage.after, "after")
    hooks.pass_gates(planner, stage)


def _apply_with_retries(planner: Planner, stage: Stage, scope: staging.Scope) -> Proposal:
    job, approved, attempt = planner.job, Approved(), 1
    request = staging.request_for(planner, stage)
    while True:
        try:
            return carry_out(
                job, lambda: staging.propose(planner, stage, request, scope, f"Stage {stage.name}"), approved
            )
        except (EngineError, ApplyFailed) as failure:
            if isinstance(failure, EngineError):
                job.report(failure.errors, planner.label)
            text = "\n".join(f"{error.summary}\n{error.detail}" for error in failure.errors)
            matches = not stage.retry.when or any(re.search(pattern, text) for pattern in stage.retry.when)
            if attempt >= stage.retry.attempts or not matches:
                raise Failed(str(failure)) from None
        delay = min(stage.retry.delay * 2 ** min(attempt - 1, 30), max(_LONGEST_RETRY_DELAY, stage.retry.delay))
        attempt += 1
        job.show_wait(f"Attempt {attempt} of {stage.retry.attempts} follows in {duration(delay)}.", delay)
        job.pause(delay)
        job.show_wait("")
        job.set_stage(stage.name, "planning")
        job.forget_plans()
        approved.binding = True


def conclude(job: Job, fleet: Fleet, summary: str) -> str:
    job.stage = None
    remarks = []
    for planner in fleet.planners.values():
        stages = planner.deployment.stages
        if all(job.run.stages.get(stage.name) == "done" for stage in stages) and not (
            stages[-1].is_rest and not planner.rest_was_pinned
        ):
            remarks += _close(planner)
    pending = [s.name for s in job.stages.stages if s.name in job.run.asked and job.run.stages.get(s.name) != "done"]
    if pending:
        remarks.append(f"Still to do: {listing(pending)}. Apply again to resume.")
    return " ".join([f"{summary}.", *remarks])


def _close(planner: Planner) -> list[str]:
    """Targeted applies update only the outputs that their targets feed."""
    job = planner.job
    job.say("Checking the whole configuration with one untargeted plan.")
    try:
        planned = staging.plan(planner, EVERYTHING).planned
    except EngineError as error:
        raise EngineError("The stages are done, but the closing plan", error.errors) from None
    if not planned.plan.changes:
        write_outputs_and_metadata(planner)
        return []
    record_baselines(planner, planned)
    remarks = []
    for review in leftovers(planner, planned):
        job.emit(events.Previewed(review))
        remarks.append(f"Warning: {count(len(review.changes), 'change')} left alone ({review.title.lower()}).")
    return remarks


def leftovers(planner: Planner, planned: Planned) -> list[Review]:
    owner = planner.deployment.ownership.owner
    changes = [
        describe(c, planner.label, owner(c.address), planner.job.secrets, planned.plan) for c in planned.plan.changes
    ]
    reviews = [
        Review("In no stage", changes=[change for change in changes if change.stage is None]),
        Review("Still different after its stage", changes=[change for change in changes if change.stage]),
    ]
    return [review for review in reviews if review.changes]


def write_outputs_and_metadata(planner: Planner) -> None:
    """Applies the plan of the whole configuration, which must change no resource."""
    proposal = carry_out(planner.job, lambda: _propose_closing(planner, staging.plan(planner, EVERYTHING)))
    if proposal.planned.request.targets is not None:
        # Pins made that a targeted plan, which writes no constant output and removes no old one.
        refresh = PlanRequest(None, refresh_only=True)
        carry_out(planner.job, lambda: _propose_closing(planner, RunPlan(planner.plan(refresh, trial=True))))


def _propose_closing(planner: Planner, run_plan: RunPlan) -> Proposal:
    planned = run_plan.planned
    if planned.plan.changes:
        raise Refused("Resources have changed since the closing plan, so the outputs were left alone. Apply again.")
    review = Review("Outputs", outputs=describe_outputs(planned.plan.outputs, planner.job.secrets))
    if not review.outputs:
        review = Review("State", metadata=state_metadata.describe(planned))
    around_apply = run_plan.copy.carrying_files_back if run_plan.copy else None
    return Proposal(planner, planned, "metadata" if review.metadata else "outputs", review, around_apply=around_apply)
