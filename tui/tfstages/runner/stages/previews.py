"""Plans each stage as far as that can be done with nothing applied."""

from collections.abc import Iterator
from typing import NamedTuple

from tfstages.model.errors import Failed
from tfstages.model.review import Review
from tfstages.model.run import Key
from tfstages.model.stages import Stage
from tfstages.model.text import count
from tfstages.runner.job.job import Job
from tfstages.runner.pipeline import moved_blocks
from tfstages.runner.pipeline.proposal import Proposal
from tfstages.runner.pipeline.review import describe_outputs
from tfstages.runner.roots.registry import Roots
from tfstages.runner.roots.task import Task
from tfstages.runner.stages import closing, next_round, skip_unchanged, stage_plan, target_checks
from tfstages.runner.stages.next_round import NoProgress
from tfstages.terraform import diagnostics
from tfstages.terraform.diagnostics import Diagnostic
from tfstages.terraform.engine import EVERYTHING, EngineError
from tfstages.terraform.plan import Plan


class Preview(NamedTuple):
    """What is shown of one step in a root. It has a plan only if an apply would carry that plan out."""

    root: str
    review: Review
    plan: Plan | None = None


def _of(proposal: Proposal) -> Preview:
    return Preview(proposal.task.root.label, proposal.review, proposal.saved.plan)


def previews(job: Job, roots: Roots, asked: list[Stage]) -> Iterator[Preview]:
    """Yields the steps that an apply would take. A stage's plan repeats its dependencies, which are shown once."""
    ahead: str | None = None  # the latest thing that has to be applied first
    for task in roots.tasks():
        if task.root.label == asked[0].root:
            skip_unchanged.plan_ahead(task, asked)
        target_checks.check(task)
        if moved := moved_blocks.pending(task):
            yield _of(stage_plan.propose_moves(task, moved))
            ahead = "the pending moves"
    scope = stage_plan.Scope(frozenset(stage.name for stage in asked))
    shown: set[Key] = set()
    is_whole = len(asked) == sum(not stage.is_round for stage in job.stages.stages) and not asked[-1].is_round
    for stage in asked:
        job.set_stage(stage.name, "planning")
        for preview in _preview_stage(job, roots, stage, scope, ahead):
            review = preview.review
            name = review.stage or stage.name
            review.changes = [change for change in review.changes if (change.root, change.address) not in shown]
            review.outputs = [output for output in review.outputs if (stage.root, output.path) not in shown]
            shown |= {(change.root, change.address) for change in review.changes}
            shown |= {(stage.root, output.path) for output in review.outputs}
            yield preview
            if review.waits_for:
                job.set_stage(name, "waiting", f"for {review.waits_for}")
            elif review.changes or review.outputs:
                job.set_stage(name, "planned", count(len(review.changes), "change"))
            else:
                job.set_stage(name, "done", "no changes")
            if review.changes or review.waits_for:
                ahead = f"stage {name}"
    for task in roots.tasks() if is_whole else ():
        yield from _preview_closing(task, shown, may_fail=ahead is not None)


def _preview_stage(job: Job, roots: Roots, stage: Stage, scope: stage_plan.Scope, ahead: str | None) -> list[Preview]:
    title = f"Stage {stage.name}"
    try:
        task = Task(job, roots.open(stage.root), stage)
        if stage.auto:
            return _preview_rounds(task, stage, scope, ahead)
        if skip_unchanged.finds_nothing_to_do(task):
            return [Preview(stage.root, Review(title, stage=stage.name, warnings=list(task.root.warnings)))]
        return [_of(stage_plan.propose(task, stage_plan.request_for(task), scope, title))]
    except (EngineError, NoProgress) as error:
        ahead = ahead or ("its `before` commands" if stage.before else None)
        first = error.errors[0] if isinstance(error, EngineError) else Diagnostic(str(error))
        if ahead is None or diagnostics.is_mistake_in_configuration(error.errors):
            failed = job.ledger.busy_stage.stage if job.ledger.busy_stage else stage.name
            job.report.about(stage.root, failed).errors(error.errors)
            job.set_stage(failed, "failed")
            raise Failed(f"Stage {failed} cannot be planned: {first.summary}") from None
        cause = first.summary + (f" at {first.file}:{first.line}" if first.file else "")
        notes = [f"It cannot be planned yet: {cause}"]
        return [Preview(stage.root, Review(title, stage=stage.name, waits_for=ahead, notes=notes))]


def _preview_rounds(task: Task, stage: Stage, scope: stage_plan.Scope, ahead: str | None) -> list[Preview]:
    """Returns the next round's preview, and what waits for it. Later rounds cannot be known."""
    found = next_round.find(task, stage_plan.request_for(task))
    waiting = [str(wait) for wait in found.waits]
    if waiting and ahead and all(task.root.ownership.named_owner(change.address) for change in found.changes):
        return [Preview(stage.root, Review(f"Stage {stage.name}", stage=stage.name, waits_for=ahead, waiting=waiting))]
    first = _of(next_round.named(found).propose(scope))
    rest = stage.name if stage.is_round else task.job.stages.stage(stage.auto or "").name
    if not waiting or rest == first.review.stage:
        return [first]
    first.review.waiting = []
    later = Review(f"Stage {rest}", stage=rest, waits_for=f"stage {first.review.stage}", waiting=waiting)
    return [first, Preview(stage.root, later)]


def _preview_closing(task: Task, shown: set[Key], *, may_fail: bool) -> Iterator[Preview]:
    if task.root.stages[-1].is_rest:
        return
    try:
        saved = stage_plan.plan(task, EVERYTHING, trial=True).saved
    except EngineError:
        if may_fail:
            return
        raise
    label = task.root.label
    for review in closing.leftovers(task, saved):
        review.changes = [c for c in review.changes if c.stage is None and (c.root, c.address) not in shown]
        if review.changes:
            yield Preview(label, review)
    # Once the stages have made every change, the closing plan writes the outputs that no stage's plan reaches.
    changed = {change.address for change in saved.plan.changes}
    if all((label, address) in shown for address in changed):
        outputs = describe_outputs(saved.plan.outputs, task.job.secrets)
        if outputs := [output for output in outputs if (label, output.path) not in shown]:
            yield Preview(label, Review("Outputs", outputs=outputs), saved.plan.without(changed))
