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
from tfstages.runner.stages import closing, drift, next_round, skip_unchanged, stage_plan, target_checks
from tfstages.runner.stages.next_round import NoProgress
from tfstages.runner.stages.run_stages import open_and_select
from tfstages.terraform import diagnostics
from tfstages.terraform.diagnostics import Diagnostic
from tfstages.terraform.engine import EVERYTHING, EngineError


def run(job: Job, roots: Roots, command: Plan) -> str:
    """Journals a preview of each stage. Raises Refused if an apply's checks would refuse one."""
    asked = open_and_select(job, roots, command)
    if command.drift:
        return _show_drift(job, roots, asked)
    pending = [review for review in _previews(job, roots, asked) if review.is_pending]
    for review in pending:
        if refusal := checks.refusal(review, command, job.stages):
            raise Refused(refusal)
    return f"{count(len(pending), 'step')} to apply. Nothing was changed." if pending else "No changes."


def _show_drift(job: Job, roots: Roots, asked: list[Stage]) -> str:
    stages: set[str | None] = {stage.name for stage in asked}
    stages |= {one.name for stage in asked if stage.is_rest for one in job.stages.rounds_of(stage.auto)}
    stages |= {None} if len(stages) == len(job.stages.stages) else set()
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
    is_whole = len(asked) == sum(not stage.is_round for stage in job.stages.stages) and not asked[-1].is_round
    for stage in asked:
        job.set_stage(stage.name, "planning")
        for review in _preview_stage(job, roots, stage, scope, ahead):
            name = review.stage or stage.name
            review.changes = [change for change in review.changes if (change.root, change.address) not in shown]
            review.outputs = [output for output in review.outputs if (stage.root, output.path) not in shown]
            shown |= {(change.root, change.address) for change in review.changes}
            shown |= {(stage.root, output.path) for output in review.outputs}
            yield show(stage.root, review)
            if review.waits_for:
                job.set_stage(name, "waiting", f"for {review.waits_for}")
            elif review.changes or review.outputs:
                job.set_stage(name, "planned", count(len(review.changes), "change"))
            else:
                job.set_stage(name, "done", "no changes")
            if review.changes or review.waits_for:
                ahead = f"stage {name}"
    for task in roots.tasks() if is_whole else ():
        for review in _preview_closing(task, shown, may_fail=ahead is not None):
            yield show(task.root.label, review)


def _preview_stage(job: Job, roots: Roots, stage: Stage, scope: stage_plan.Scope, ahead: str | None) -> list[Review]:
    title = f"Stage {stage.name}"
    try:
        task = Task(job, roots.open(stage.root), stage)
        if stage.auto:
            return _preview_rounds(task, stage, scope, ahead)
        if skip_unchanged.finds_nothing_to_do(task):
            return [Review(title, stage=stage.name, warnings=list(task.root.warnings))]
        return [stage_plan.propose(task, stage_plan.request_for(task), scope, title).review]
    except (EngineError, NoProgress) as error:
        ahead = ahead or ("its `before` commands" if stage.before else None)
        first = error.errors[0] if isinstance(error, EngineError) else Diagnostic(str(error))
        if ahead is None or diagnostics.is_mistake_in_configuration(error.errors):
            failed = job.ledger.busy_stage.stage if job.ledger.busy_stage else stage.name
            job.report.about(stage.root, failed).errors(error.errors)
            job.set_stage(failed, "failed")
            raise Failed(f"Stage {failed} cannot be planned: {first.summary}") from None
        cause = first.summary + (f" at {first.file}:{first.line}" if first.file else "")
        return [Review(title, stage=stage.name, waits_for=ahead, notes=[f"It cannot be planned yet: {cause}"])]


def _preview_rounds(task: Task, stage: Stage, scope: stage_plan.Scope, ahead: str | None) -> list[Review]:
    """Returns the next round's preview, and what waits for it. Later rounds cannot be known."""
    found = next_round.find(task, stage_plan.request_for(task))
    waiting = [str(wait) for wait in found.waits]
    if waiting and ahead and all(task.root.ownership.named_owner(change.address) for change in found.changes):
        return [Review(f"Stage {stage.name}", stage=stage.name, waits_for=ahead, waiting=waiting)]
    first = next_round.named(found).propose(scope).review
    rest = stage.name if stage.is_round else task.job.stages.stage(stage.auto or "").name
    if not waiting or rest == first.stage:
        return [first]
    first.waiting = []
    return [first, Review(f"Stage {rest}", stage=rest, waits_for=f"stage {first.stage}", waiting=waiting)]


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
