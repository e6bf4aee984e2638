"""`plan`: shows what each stage would do, and changes nothing."""

from collections.abc import Iterator

from tfstages.model import events
from tfstages.model.commands import Plan
from tfstages.model.errors import Failed, Refused
from tfstages.model.review import Review
from tfstages.model.run import Key
from tfstages.model.stages import Stage
from tfstages.model.text import count
from tfstages.runner.job.job import Job
from tfstages.runner.pipeline import checks, moved_blocks
from tfstages.runner.pipeline.review import describe_outputs
from tfstages.runner.roots.registry import Roots
from tfstages.runner.roots.task import Task
from tfstages.runner.stages import closing, drift, skip_unchanged, stage_plan, target_checks
from tfstages.runner.stages.run_stages import select
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import EVERYTHING, EngineError


def run(job: Job, roots: Roots, command: Plan) -> str:
    """Journals a preview of each stage. Raises Refused if an apply's checks would refuse one."""
    asked = select(job.stages, command)
    roots.open_all()
    if command.drift:
        return _show_drift(job, roots, asked)
    pending = [review for review in _previews(job, roots, asked) if review.is_pending]
    for review in pending:
        if refusal := checks.refusal(review, command, job.stages):
            raise Refused(refusal)
    return f"{count(len(pending), 'step')} to apply. Nothing was changed." if pending else "No changes."


def _show_drift(job: Job, roots: Roots, asked: list[Stage]) -> str:
    stages: set[str | None] = {stage.name for stage in asked}
    stages |= {None} if len(asked) == len(job.stages.stages) else set()
    drifted = 0
    for label in dict.fromkeys(stage.root for stage in asked):
        task = Task(job, roots.open(label))
        for review in drift.reviews(task, stages):
            task.report.emit(events.Previewed(review))
            drifted += len(review.changes)
    return f"{count(drifted, 'resource')} changed outside Terraform. Nothing was applied." if drifted else "No drift."


def _previews(job: Job, roots: Roots, asked: list[Stage]) -> Iterator[Review]:
    def show(root: str, review: Review) -> Review:
        job.report.about(root).emit(events.Previewed(review))
        return review

    ahead: str | None = None  # the latest thing that has to be applied first
    for task in roots.tasks():
        if task.root.label == asked[0].root:
            skip_unchanged.plan_ahead(task, asked)
        target_checks.check(task)
        if moved := moved_blocks.pending(task):
            yield show(task.root.label, stage_plan.propose_moves(task, moved).review)
            ahead = "the pending moves"
    scope = stage_plan.Scope(frozenset(stage.name for stage in asked))
    shown: set[Key] = set()
    for stage in asked:
        job.set_stage(stage.name, "planning")
        review = _preview_stage(job, roots, stage, scope, ahead)
        review.changes = [change for change in review.changes if (change.root, change.address) not in shown]
        review.outputs = [output for output in review.outputs if (stage.root, output.path) not in shown]
        shown |= {(change.root, change.address) for change in review.changes}
        shown |= {(stage.root, output.path) for output in review.outputs}
        yield show(stage.root, review)
        if review.waits_for:
            job.set_stage(stage.name, "waiting", f"for {review.waits_for}")
        elif review.changes or review.outputs:
            job.set_stage(stage.name, "planned", count(len(review.changes), "change"))
        else:
            job.set_stage(stage.name, "done", "no changes")
        if review.changes or review.waits_for:
            ahead = f"stage {stage.name}"
    for task in roots.tasks() if len(asked) == len(job.stages.stages) else ():
        for review in _preview_closing(task, shown, may_fail=ahead is not None):
            yield show(task.root.label, review)


def _preview_stage(job: Job, roots: Roots, stage: Stage, scope: stage_plan.Scope, ahead: str | None) -> Review:
    title = f"Stage {stage.name}"
    try:
        task = Task(job, roots.open(stage.root), stage)
        if skip_unchanged.finds_nothing_to_do(task):
            return Review(title, stage=stage.name, warnings=list(task.root.warnings))
        return stage_plan.propose(task, stage_plan.request_for(task), scope, title).review
    except EngineError as error:
        first = error.errors[0]
        ahead = ahead or ("its `before` commands" if stage.before else None)
        if ahead is None or diagnostics.is_mistake_in_configuration(error.errors):
            job.report.about(stage.root, stage.name).errors(error.errors)
            job.set_stage(stage.name, "failed")
            raise Failed(f"Stage {stage.name} cannot be planned: {first.summary}") from None
        cause = first.summary + (f" at {first.file}:{first.line}" if first.file else "")
        return Review(title, stage=stage.name, waits_for=ahead, notes=[f"It cannot be planned yet: {cause}"])


def _preview_closing(task: Task, shown: set[Key], *, may_fail: bool) -> Iterator[Review]:
    if task.root.stages[-1].is_rest:
        return
    try:
        saved = stage_plan.plan(task, EVERYTHING, trial=True).saved
    except EngineError:
        if may_fail:
            return
        raise
    for review in closing.leftovers(task, saved):
        review.changes = [c for c in review.changes if c.stage is None and (c.root, c.address) not in shown]
        if review.changes:
            yield review
    if not saved.plan.changes:
        outputs = describe_outputs(saved.plan.outputs, task.job.secrets)
        if outputs := [output for output in outputs if (task.root.label, output.path) not in shown]:
            yield Review("Outputs", outputs=outputs)
