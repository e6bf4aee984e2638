"""`plan`: what each stage would do."""

from tfstages.model import events
from tfstages.model.errors import Failed, Refused
from tfstages.model.review import Review
from tfstages.model.stages import Stage
from tfstages.model.text import count
from tfstages.runner import moves, overview, preflight, staging
from tfstages.runner.apply import leftovers, select
from tfstages.runner.approval import forbidden
from tfstages.runner.fleet import Fleet
from tfstages.runner.job import Job
from tfstages.runner.pipeline.review import describe_outputs
from tfstages.runner.planner import EVERYTHING, Planner
from tfstages.terraform.engine import EngineError

# No earlier stage can mend these.
_MISTAKES = (
    "Unsupported argument", "Unsupported block", "Missing required argument", "Reference to undeclared",
    "Invalid reference", "Call to unknown function", "No value for required variable", "Invalid value for",
    "Instance cannot be destroyed", "Resource instance cannot be destroyed",
)  # fmt: skip


def preview(job: Job, fleet: Fleet) -> str:
    asked = select(job.stages, job.request)
    fleet.connect_all()
    ahead: str | None = None  # the latest thing that has to be applied first
    for planner in fleet.planners.values():
        if planner.label == asked[0].root:
            overview.plan_ahead(planner, asked)
        preflight.check(planner)
        if targets := moves.pending(planner):
            job.emit(events.Previewed(moves.propose(planner, targets).review))
            ahead = "the pending moves"
    scope = staging.Scope(frozenset(stage.name for stage in asked))
    shown: set[tuple[str, str]] = set()
    for stage in asked:
        job.set_stage(stage.name, "planning")
        review = _preview_stage(job, fleet, stage, scope, ahead)
        review.changes = [change for change in review.changes if (change.root, change.address) not in shown]
        review.outputs = [output for output in review.outputs if (stage.root, output.path) not in shown]
        shown |= {(change.root, change.address) for change in review.changes}
        shown |= {(stage.root, output.path) for output in review.outputs}
        job.emit(events.Previewed(review))
        if review.waits_for:
            job.set_stage(stage.name, "waiting", f"for {review.waits_for}")
        elif review.changes or review.outputs:
            job.set_stage(stage.name, "planned", count(len(review.changes), "change"))
        else:
            job.set_stage(stage.name, "done", "no changes")
        if review.changes or review.waits_for:
            ahead = f"stage {stage.name}"
    job.stage = None
    if len(asked) == len(job.stages.stages):
        for planner in fleet.planners.values():
            _preview_closing(planner, shown, may_fail=ahead is not None)
    for review in job.board.previews:
        if review.is_pending and (refusal := forbidden(job, review)):
            raise Refused(refusal)
    pending = sum(review.is_pending for review in job.board.previews)
    return f"{count(pending, 'step')} to apply. Nothing was changed." if pending else "No changes."


def _preview_stage(job: Job, fleet: Fleet, stage: Stage, scope: staging.Scope, ahead: str | None) -> Review:
    title = f"Stage {stage.name}"
    try:
        planner = fleet[stage.root]
        if overview.finds_nothing_to_do(planner, stage):
            return Review(title, stage=stage.name, warnings=list(planner.warnings))
        return staging.propose(planner, stage, staging.request_for(planner, stage), scope, title).review
    except EngineError as error:
        ahead = ahead or ("its `before` commands" if stage.before else None)
        if ahead is None or any(found.summary.startswith(_MISTAKES) for found in error.errors):
            job.report(error.errors, stage.root)
            job.set_stage(stage.name, "failed")
            raise Failed(f"Stage {stage.name} cannot be planned: {error.errors[0].summary}") from None
        first = error.errors[0]
        cause = job.secrets.scrub(first.summary + (f" at {first.file}:{first.line}" if first.file else ""))
        return Review(title, stage=stage.name, waits_for=ahead, notes=[f"It cannot be planned yet: {cause}"])


def _preview_closing(planner: Planner, shown: set[tuple[str, str]], *, may_fail: bool) -> None:
    if planner.deployment.stages[-1].is_rest:
        return
    try:
        planned = staging.plan(planner, EVERYTHING, trial=True).planned
    except EngineError:
        if may_fail:
            return
        raise
    for review in leftovers(planner, planned):
        review.changes = [c for c in review.changes if c.stage is None and (c.root, c.address) not in shown]
        if review.changes:
            planner.job.emit(events.Previewed(review))
    if not planned.plan.changes:
        outputs = describe_outputs(planned.plan.outputs, planner.job.secrets)
        if outputs := [output for output in outputs if (planner.label, output.path) not in shown]:
            planner.job.emit(events.Previewed(Review("Outputs", outputs=outputs)))
