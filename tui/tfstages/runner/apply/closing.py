"""The closing plan: one untargeted plan after the last stage, for the outputs and metadata that targeting omits."""

from collections.abc import Container, Iterable

from tfstages.model import events
from tfstages.model.errors import Failed, Refused
from tfstages.model.review import Review
from tfstages.model.text import count, listing
from tfstages.runner.approval import edited_files
from tfstages.runner.approval.proposal import Proposal, described
from tfstages.runner.approval.review import describe_outputs
from tfstages.runner.job.job import Job
from tfstages.runner.pipeline.carry_out import carry_out
from tfstages.runner.planning import planner, state_metadata
from tfstages.runner.planning.holding_back import stages as held_stages
from tfstages.runner.root.registry import Roots
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots import baselines
from tfstages.runner.stage_plans import repeats, stage_plan
from tfstages.runner.stage_plans.repeats import RunPlan
from tfstages.terraform.engine import EVERYTHING, EngineError, PlanRequest


def conclude(job: Job, roots: Roots, summary: str, closed: Container[str], remarks: Iterable[str] = ()) -> str:
    """Makes the closing plan of each root that is not `closed` yet, and returns the job's closing message."""
    remarks = [*remarks, *(remark for task in roots.tasks() if task.root.label not in closed for remark in close(task))]
    remarks += roots.remark_on_outdated_inputs()
    pending = [s.name for s in job.stages.stages if s.name in job.run.asked and not job.run.has_finished(s.name)]
    if pending and job.stages.is_implied:  # Its stages have no names that the operator chose.
        remarks.append("The rest of the configuration is yet to be applied. Apply again to resume.")
    elif pending:
        remarks.append(f"Still to do: {listing(pending)}. Apply again to resume.")
    return " ".join([held_stages.summarised(job, summary), *remarks])


def close(task: Task) -> list[str]:
    """Makes a root's closing plan, if its stages are all done and none has done that work. Returns remarks on it."""
    is_done = all(task.job.run.stages.get(stage.name) == "done" for stage in task.root.stages)
    if not is_done or task.root.progress.converged_at == task.epoch:
        return []
    edited_files.confirm(task)
    task.report.say("Checking the whole configuration with one untargeted plan.", verbose=True)
    try:
        saved = stage_plan.plan(task, EVERYTHING).saved
    except EngineError as error:
        raise EngineError("The stages are done, but the closing plan", error.errors) from None
    if not saved.plan.changes:
        write_outputs_and_metadata(task)
        return []
    baselines.record_unchanged(task.root, saved)
    remarks = []
    for review in leftovers(task, saved):
        task.report.emit(events.Previewed(review))
        remarks.append(f"Warning: {count(len(review.changes), 'change')} left alone ({review.title.lower()}).")
    if saved.plan.outputs:
        remarks.append(
            f"So these outputs are not up to date: {listing(output.address for output in saved.plan.outputs)}."
        )
    return remarks


def leftovers(task: Task, saved: SavedPlan) -> list[Review]:
    """Returns a closing plan's resource changes, which are shown and never applied."""
    changes = described(task, saved)
    reviews = [
        Review("In no stage", changes=[change for change in changes if change.stage is None]),
        Review("Still different after its stage", changes=[change for change in changes if change.stage]),
    ]
    return [review for review in reviews if review.changes]


def write_outputs_and_metadata(task: Task) -> None:
    """Applies the plan of the whole configuration, which must change no resource."""
    proposal = carry_out(lambda: _propose(task, stage_plan.plan(task, EVERYTHING)))
    if proposal.saved.request.targets is not None:
        # Pins made that a targeted plan, which writes no constant output and removes no old one.
        carry_out(lambda: _propose(task, _plan_without_targets(task)))


def _plan_without_targets(task: Task) -> RunPlan:
    """Returns an untargeted plan that changes no resource, although some differ in every plan."""
    if held := stage_plan.held_back(task):
        return stage_plan.plan_outputs_beside(task, held)
    saved = planner.plan(task, PlanRequest(None, refresh_only=True), trial=True)
    # Applying that would take out of the state whatever every refresh drops, such as an expired time_rotating.
    drops = any(drift.action == "delete" for drift in saved.plan.drift.values())
    if not drops and (saved.plan.is_applyable or not saved.plan.outputs):
        return RunPlan(saved)
    # Nor does Terraform apply a refresh-only plan that only removes outputs.
    request = EVERYTHING._replace(refresh=not drops)
    pinned, unpinned = stage_plan.plan(task, EVERYTHING, trial=True).pinned, planner.plan(task, request, trial=True)
    if not unpinned.plan.changes:
        return RunPlan(unpinned)
    try:
        return repeats.plan_ignoring(task, request, pinned, unpinned.plan)
    except Refused as cause:
        stale = {one.address for one in saved.plan.outputs} & {one.address for one in unpinned.plan.outputs}
        if not (names := listing(sorted(stale))):
            return stage_plan.plan(task, EVERYTHING, trial=True)
        raise Failed(f"The stages are done, but the outputs {names} cannot be written, since {cause}.") from None


def _propose(task: Task, run_plan: RunPlan) -> Proposal:
    saved = run_plan.saved
    if saved.plan.changes:
        raise Refused("Resources have changed since the closing plan, so the outputs were left alone. Apply again.")
    review = Review("Outputs", outputs=describe_outputs(saved.plan.outputs, task.job.secrets))
    if not review.outputs:
        review = Review("State", metadata=state_metadata.describe(saved))
    return Proposal(task, saved, "metadata" if review.metadata else "outputs", review, checkout=run_plan.checkout)
