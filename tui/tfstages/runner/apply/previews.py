"""Plans each stage as far as that can be done with nothing applied."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from tfstages.model import needs as graphs
from tfstages.model.errors import StageFailed
from tfstages.model.review import Review
from tfstages.model.run import Key
from tfstages.model.stages import Stage
from tfstages.model.text import count, listing
from tfstages.runner.apply import closing
from tfstages.runner.apply.selection import Selection
from tfstages.runner.approval.proposal import Proposal
from tfstages.runner.approval.review import describe_outputs
from tfstages.runner.job import scheduler
from tfstages.runner.job.evaluation import LacksOutputs
from tfstages.runner.job.job import Job
from tfstages.runner.pipeline import moved_blocks
from tfstages.runner.planning.holding_back import naming, plans
from tfstages.runner.planning.holding_back import stages as held_stages
from tfstages.runner.root.containers import containers
from tfstages.runner.root.registry import Roots
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots import baselines
from tfstages.runner.stage_plans import (
    input_checks,
    input_sources,
    next_round,
    skip_unchanged,
    stage_plan,
    target_checks,
    unit_forecast,
)
from tfstages.runner.stage_plans.input_forecast import Forecast
from tfstages.runner.stage_plans.next_round import NoProgress
from tfstages.terraform import diagnostics
from tfstages.terraform.diagnostics import Diagnostic
from tfstages.terraform.engine import EngineError
from tfstages.terraform.plan import Plan


class Preview(NamedTuple):
    """What is shown of one step in a root. It has a plan only if an apply would carry that plan out."""

    root: str
    review: Review
    plan: Plan | None = None


def _of(proposal: Proposal, forecast: Forecast) -> Preview:
    forecast.note(proposal.task, proposal.saved)
    return Preview(proposal.task.root.label, proposal.review, proposal.saved.plan)


def preview_all(job: Job, roots: Roots, selection: Selection, show: Callable[[Preview], None]) -> None:
    """Shows the steps that an apply would take. A stage's plan repeats its dependencies, which are shown once."""
    if not (asked := selection.certain):
        return
    input_checks.check_names(job, asked)
    previewer = _Previewer(job, roots, selection, show)
    if first := skip_unchanged.first_task(job, roots, asked):
        skip_unchanged.plan_ahead(first.in_stage(None), asked)
    target_checks.check_all(job, roots, asked)
    naming.check(job, roots, asked, stage_plan.held_back)
    input_sources.check(job, roots, asked)
    scheduler.stages(job, graphs.among(job.stages.order, previewer.asked), previewer.preview)


class _Previewer:
    """One preview of a run. It plans each stage in the light of what the stages before it would change."""

    def __init__(self, job: Job, roots: Roots, selection: Selection, show: Callable[[Preview], None]) -> None:
        asked = selection.stages
        self._selection = selection
        self._unsure: set[str] = set()  # roots that were not planned in full, or not with the inputs they will get
        self._changing: set[str] = set()  # roots whose outputs may change
        self._renewing: set[str] = set()  # roots that destroy something in which others' objects could live
        self._job = job
        self._roots = roots
        self._show = show
        self._scope = stage_plan.Scope(frozenset(stage.name for stage in asked))
        self._last_stages = {stage.root: stage for stage in asked}
        self._begun: set[str] = set()  # roots
        self._shown: set[Key] = set()
        self._forecast = Forecast(job)
        self.asked = {stage.name: stage for stage in asked}
        self._moving: set[str] = set()  # roots with pending moves
        self._pending: set[str] = set()  # stages that have to be applied before what needs them is sure

    def _preview_moves(self, task: Task) -> None:
        if task.root.label in self._begun:
            return
        self._begun.add(task.root.label)
        if moved := moved_blocks.pending(task):
            moves = stage_plan.propose_moves(task, moved)
            self._show(Preview(task.root.label, moves.review, moves.saved.plan))
            self._moving.add(task.root.label)

    def preview(self, name: str) -> None:
        job, stage = self._job, self.asked[name]
        if not self._selection.takes(stage, self._why_it_follows(stage)):
            return
        job.set_stage(name, "planning")
        if job.stages.roots[stage.root].unit is None:
            self._preview(stage)
        elif not self._preview_if_held(stage):
            with self._roots.turn(stage.root):
                try:
                    self._roots.open(stage.root)
                except EngineError as error:
                    self._show_stage(stage, _not_plannable(job, stage, error, self._ahead_of(stage)))
                else:
                    self._preview(stage)

    def _preview(self, stage: Stage) -> None:
        job, name = self._job, stage.name
        rests_on: list[str] = []
        root = self._roots.opened.get(stage.root)
        foreseen = self._foresee(Task(job, root, stage)) if root else []
        if self._preview_if_held(stage):
            return
        if waiting := self._preview_of_waiting(stage):
            found = [waiting]
        else:
            if root:
                task = Task(job, root, stage)
                input_checks.take(task, self._roots)
                skip_unchanged.plan_ahead(task, list(self.asked.values()))
                self._preview_moves(task)
                rests_on = [*self._forecast.rests_on(task), *unit_forecast.rests_on(task, self._unsure)]
                foreseen += unit_forecast.notes(task)
            found = _preview_stage(job, self._roots, stage, self._scope, self._ahead_of(stage), self._forecast)
            found[0].review.notes += foreseen
            self._name_held(Task(job, self._roots.open(stage.root), stage), found[0].review)
        for preview in found:
            preview.review.rests_on = rests_on
            self._show_stage(stage, preview)
        root = self._roots.opened.get(stage.root)
        if root and stage is self._last_stages[stage.root]:
            if not waiting:
                self._close_root(Task(job, root), may_fail=bool(self._ahead_of(stage)) or name in self._pending)
            root.set_aside()

    def _why_it_follows(self, stage: Stage) -> str:
        """Returns what the earlier stages' plans would change for a stage, if anything."""
        if inputs := [one.variable for one in self._job.stages.inputs_of(stage.root) if self._forecast.may_change(one)]:
            return f"the input {listing(inputs, 3)} may change"
        if self._renewing and self._renewing.intersection(self._job.stages.roots_before(stage.root)):
            return "something that it may live in is to be destroyed"
        return self._selection.follows_by_state(stage, self._changing)

    def _preview_if_held(self, stage: Stage) -> bool:
        """Shows a stage that waits as a whole for what is held back, and returns whether this is one."""
        job, roots = self._job, self._roots
        if change := held_stages.hold_whole_stage(job, roots, stage, input_checks.lacking(job, roots, stage)):
            self._show(Preview(stage.root, Review(f"Stage {stage.name}", stage=stage.name, held_back=[change])))
        return change is not None

    def _name_held(self, task: Task, review: Review) -> None:
        """Lists each held change with its own stage. The root's last stage takes the outputs, and what is in none."""
        held = plans.latest(task).changes
        review.held_back = held_stages.of_stage(task, held)
        if task.stage is self._last_stages[task.root.label]:
            review.held_back += [change for change in held if change.stage is None]

    def _foresee(self, task: Task) -> list[str]:
        """Gives a root the inputs that the earlier stages' plans know, and returns a note on each."""
        assert task.stage
        inputs, new = task.root.inputs, self._forecast.values_for(task)
        # What is there came from today's inputs, so its way back has to be found with those.
        if new.keys() - inputs.foreseen.keys() and not input_checks.lacking(self._job, self._roots, task.stage):
            baselines.search(task)
        inputs.foresee(new)
        return [
            f"The input {one.variable} has the new value that is planned for {one.source}."
            for one in inputs.in_effect
            if one.variable in new
        ]

    def _ahead_of(self, stage: Stage) -> str | None:
        """Returns the latest thing that has to be applied before a stage."""
        earlier = self._job.stages.upstream(stage.name)
        if name := next((one.name for one in reversed(earlier) if one.name in self._pending), None):
            return f"stage {name}"
        return "the pending moves" if stage.root in self._moving else None

    def _preview_of_waiting(self, stage: Stage) -> Preview | None:
        """Returns the preview of a stage that lacks an input. Raises Failed if no apply would bring that."""
        stages, absent = self._job.stages, input_checks.lacking(self._job, self._roots, stage)
        for one in absent:
            source = stages.stage(one.stage)
            is_settled = not self._forecast.may_change(one)
            is_planned = any(asked.written_name == one.stage for asked in self.asked.values())
            if is_planned and is_settled and (source.is_rest or source.name not in self._pending):
                self._job.set_stage(stage.name, "failed")
                raise StageFailed(f"Stage {stage.name} cannot be planned. {input_checks.never_came(self._job, one)}")
        if not absent:
            return None
        names = listing((f"{one.variable} (from {one.source})" for one in absent), 3)
        waits_for = f"the inputs {names}" if len(absent) > 1 else f"the input {names}"
        return Preview(stage.root, Review(f"Stage {stage.name}", stage=stage.name, waits_for=waits_for))

    def _show_stage(self, stage: Stage, preview: Preview) -> None:
        job, review = self._job, preview.review
        name = review.stage or stage.name
        review.changes = [change for change in review.changes if (change.root, change.address) not in self._shown]
        review.outputs = [output for output in review.outputs if (stage.root, output.path) not in self._shown]
        self._shown |= {(change.root, change.address) for change in review.changes}
        self._shown |= {(stage.root, output.path) for output in review.outputs}
        self._show(preview)
        if review.waits_for:
            job.set_stage(name, "waiting", f"for {review.waits_for}")
        elif review.changes or review.outputs:
            job.set_stage(name, "planned", count(len(review.changes), "change"))
        elif review.rests_on:
            job.set_stage(name, "waiting", f"for the input {review.rests_on[0].partition(',')[0]}")
        elif review.held_back:
            job.set_stage(name, "waiting", "for what is held back")
        else:
            job.set_stage(name, "done", "no changes")
        if review.changes or review.waits_for or (review.outputs and job.stages.terragrunt):
            self._pending.add(name)
        if review.waits_for or review.rests_on:
            self._forecast.distrust(stage.root)
            self._unsure.add(stage.root)
        elif preview.plan and job.stages.terragrunt:
            unit_forecast.note(job, stage.root, preview.plan)
        if review.waits_for or review.rests_on or review.outputs:
            self._changing.add(stage.root)
        replaced = [change.address for change in review.changes if change.destroys]
        if replaced and containers(Task(job, self._roots.open(stage.root)), replaced):
            self._renewing.add(stage.root)

    def _close_root(self, task: Task, *, may_fail: bool) -> None:
        """Previews a root's closing plan, if all of its stages were asked for."""
        label, stages = task.root.label, task.root.stages
        asked = {stage.id for stage in self.asked.values()}
        if any(stage.id not in asked for stage in stages if not stage.is_round):
            return
        try:
            saved = stage_plan.foresee_closing(task)
        except EngineError:
            if not may_fail:
                raise
            self._forecast.distrust(label)
            self._changing.add(label)
            return
        if saved is None:
            return
        if saved.plan.outputs:
            self._changing.add(label)
        if _writes_outputs(label, saved, self._shown):
            self._forecast.note(task, saved)
        for preview in _preview_closing(task, saved, self._shown):
            self._show(preview)


def _preview_stage(
    job: Job, roots: Roots, stage: Stage, scope: stage_plan.Scope, ahead: str | None, forecast: Forecast
) -> list[Preview]:
    title = f"Stage {stage.name}"
    try:
        task = Task(job, roots.open(stage.root), stage)
        if stage.auto:
            return _preview_rounds(task, stage, scope, ahead, forecast)
        if skip_unchanged.finds_nothing_to_do(task):
            return [Preview(stage.root, Review(title, stage=stage.name, warnings=list(task.root.warnings)))]
        return [_of(stage_plan.propose(task, stage_plan.request_for(task), scope, title), forecast)]
    except (EngineError, NoProgress) as error:
        return [_not_plannable(job, stage, error, ahead)]


def _not_plannable(job: Job, stage: Stage, error: EngineError | NoProgress, ahead: str | None) -> Preview:
    """Returns the preview of a stage that may have failed for want of what is `ahead` of it. Otherwise raises."""
    if isinstance(error, LacksOutputs) and ahead is None:
        raise error
    ahead = ahead or ("its `before` commands" if stage.before else None)
    first = error.errors[0] if isinstance(error, EngineError) else Diagnostic(str(error))
    if ahead is None or diagnostics.is_mistake_in_configuration(error.errors):
        failed = busy.stage if (busy := job.ledger.busy.get(stage.root)) else stage.name
        job.report.about(stage.root, failed).errors(error.errors)
        job.set_stage(failed, "failed")
        raise StageFailed(f"Stage {failed} cannot be planned: {first.summary}") from None
    cause = first.summary + (f" at {first.file}:{first.line}" if first.file else "")
    notes = [f"It cannot be planned yet: {cause}"]
    return Preview(stage.root, Review(f"Stage {stage.name}", stage=stage.name, waits_for=ahead, notes=notes))


def _preview_rounds(
    task: Task, stage: Stage, scope: stage_plan.Scope, ahead: str | None, forecast: Forecast
) -> list[Preview]:
    """Returns the next round's preview, and what waits for it. Later rounds cannot be known."""
    found = next_round.find(task, stage_plan.request_for(task))
    waiting = [str(wait) for wait in found.waits]
    if waiting and ahead and all(task.root.ownership.named_owner(change.address) for change in found.changes):
        return [Preview(stage.root, Review(f"Stage {stage.name}", stage=stage.name, waits_for=ahead, waiting=waiting))]
    first = _of(next_round.named(found).propose(scope), forecast)
    rest = task.job.stages.stage(stage.id).name
    if not waiting or rest == first.review.stage:
        return [first]
    first.review.waiting = []
    later = Review(f"Stage {rest}", stage=rest, waits_for=f"stage {first.review.stage}", waiting=waiting)
    return [first, Preview(stage.root, later)]


def _writes_outputs(label: str, closing_plan: SavedPlan, shown: set[Key]) -> bool:
    """Whether the stages make every change, after which the closing plan writes the outputs that they do not reach."""
    return all((label, change.address) in shown for change in closing_plan.plan.changes)


def _preview_closing(task: Task, saved: SavedPlan, shown: set[Key]) -> Iterator[Preview]:
    label = task.root.label
    for review in closing.leftovers(task, saved):
        review.changes = [c for c in review.changes if c.stage is None and (c.root, c.address) not in shown]
        if review.changes:
            yield Preview(label, review)
    if _writes_outputs(label, saved, shown):
        changed = {change.address for change in saved.plan.changes}
        outputs = describe_outputs(saved.plan.outputs, task.job.secrets)
        if outputs := [output for output in outputs if (label, output.path) not in shown]:
            yield Preview(label, Review("Outputs", outputs=outputs), saved.plan.without(changed))
