"""Runs stages after those that they need, each with its commands, retries and gates."""

from functools import partial

from tfstages.model import needs as graphs
from tfstages.model.errors import Failed, NeedsRecovery, Refused, StageFailed
from tfstages.model.run import BROKEN
from tfstages.model.stages import Stage
from tfstages.model.text import count
from tfstages.runner.apply import applied_from, approved_run, closing, remake, rounds, users_first, writers
from tfstages.runner.apply.attempts import with_retries
from tfstages.runner.apply.on_failure import roll_back_unattended
from tfstages.runner.apply.selection import Selection
from tfstages.runner.approval import edited_files
from tfstages.runner.approval.approval import Approval
from tfstages.runner.approval.proposal import Proposal
from tfstages.runner.job import scheduler
from tfstages.runner.job.job import Job
from tfstages.runner.pipeline import hooks, watch
from tfstages.runner.pipeline.carry_out import carry_out
from tfstages.runner.planning.holding_back import naming
from tfstages.runner.planning.holding_back import stages as held_stages
from tfstages.runner.root import runs
from tfstages.runner.root.registry import Roots
from tfstages.runner.root.task import Task
from tfstages.runner.stage_plans import input_checks, input_sources, skip_unchanged, stage_plan, target_checks
from tfstages.runner.stage_plans.stage_plan import Scope
from tfstages.terraform.engine import EVERYTHING, EngineError, PlanRequest


def run_stages(job: Job, roots: Roots, selection: Selection) -> str:
    """Runs the selected stages as a new run, or as more of the open one. Returns the job's closing message."""
    if not selection.certain:
        return f"No changes. {selection.conclude()}"
    asked = selection.stages
    if job.command.approval == "nobody" and any(stage.runs_commands for stage in asked):
        raise Refused("These stages run commands, and there is no terminal to ask on. Pass --yes to approve.")
    _check_before_any_change(job, roots, selection.certain)
    by_name = {stage.name: stage for stage in asked}
    needs, scope = graphs.among(job.stages.order, by_name), Scope(frozenset(by_name))
    runs.join(job, roots.opened, [stage.name for stage in selection.certain])
    held_stages.record(job)
    pass_earlier_gates(job, roots, *asked)
    last_stages, remarks = {stage.root: stage for stage in asked}, list[str]()
    taken: list[Stage] = []

    def run(name: str) -> None:
        if not selection.takes(stage := by_name[name]):
            return
        taken.append(stage)
        if job.excluded and held_stages.hold_whole_stage(job, roots, stage, input_checks.lacking(job, roots, stage)):
            return
        job.set_stage(name, "planning")
        is_last = stage is last_stages[stage.root]
        try:
            with roots.turn(stage.root):
                task = Task(job, roots.open(stage.root), stage)
                with job.alone(f"stage on {task.root.key}"):  # Two entries can turn out to name one state.
                    left_over = run_and_close(task, stage, is_last=is_last)
                    remarks.extend(left_over)
                    if is_last:
                        applied_from.record(task, is_whole=not left_over)
        finally:
            if is_last and stage.root in roots.opened:
                roots.opened[stage.root].set_aside()

    def run_and_close(task: Task, stage: Stage, *, is_last: bool) -> list[str]:
        approved_run.admit(task)
        target_checks.check(task)
        applied = run_stage(task, roots, scope, plans_ahead_for=asked)
        is_closed = stage.is_rest and not (applied and applied.saved.request.targets is not None)  # Pins target a plan.
        if is_last and not task.root.stages[-1].is_rest:
            remake.in_no_stage(task.in_stage(None), scope)
        # What needs the root may read any output, so its closing plan comes now.
        is_due = is_last and not is_closed and (stage.is_rest or not task.root.stages[-1].is_rest)
        return closing.close((applied.task if applied else task).in_stage(None)) if is_due else []

    scheduler.stages(job, needs, run)
    remarks += map(remake.leave_for_later, remake.missing_elsewhere(job, roots, {one.written_name for one in taken}))
    done = [
        one for stage in taken for one in (job.stages.meant_by(stage.auto) if stage.auto and stage.is_rest else [stage])
    ]
    done = [one for one in done if job.run.stages.get(one.name) != "waiting"]
    summary = f"{count(len(done), 'stage')} done" if job.steps_applied else "No changes"
    remarks += filter(None, [selection.conclude()])
    return closing.conclude(job, roots, summary, job.stages.roots, remarks) + approved_run.remark(job, taken)


def _check_before_any_change(job: Job, roots: Roots, asked: list[Stage]) -> None:
    approved_run.check_setting(job, roots, asked)
    input_checks.check_names(job, asked)
    input_checks.refuse_unless_coming(job, roots, asked)
    if first := skip_unchanged.first_task(job, roots, asked):
        first.set_status("planning")
        skip_unchanged.plan_ahead(first, asked)
    target_checks.check_all(job, roots, asked)
    naming.check(job, roots, asked, stage_plan.held_back)
    input_sources.check(job, roots, asked)
    approved_run.look_ahead(job, roots, asked)


def pass_earlier_gates(job: Job, roots: Roots, *asked: Stage) -> None:
    """Runs the gates and watches of the failed stages that these need, so that starting later cannot skip one."""
    names = {stage.name for stage in asked}
    for stage in job.stages.upstream(*names):
        if stage.has_checks and stage.name not in names and (was := job.run.stages.get(stage.name)) in BROKEN:
            hooks.pass_gates(task := Task(job, roots.open(stage.root), stage))
            if stage.watch and stage.name in job.run.owes_after:
                try:
                    watch.keep(task)
                finally:
                    task.set_status(was)


def run_stage(task: Task, roots: Roots, scope: Scope, *, plans_ahead_for: list[Stage] | None = None) -> Proposal | None:
    """Runs one stage to its end. Returns its proposal, or None if it was known to have nothing to do."""
    job, stage = task.job, task.stage
    assert stage
    task.set_status("planning")
    try:
        edited_files.confirm(task)
        input_checks.take(task, roots)
        if plans_ahead_for:
            skip_unchanged.plan_ahead(task, plans_ahead_for)
        if stage_plan.is_all_held_back(task):
            task.set_status("done", held_stages.note(task))
            return None
        hooks.run_all(task, stage.before, "before")
        stage_plan.settle_moves(task)
        applied = None if skip_unchanged.finds_nothing_to_do(task) else _apply(task, roots, scope)
        if stage.auto and stage.is_rest:  # Its last round, which may have a new name, has covered the earlier ones.
            *earlier, stage = job.stages.rounds_of(stage.auto)
            task = task.in_stage(stage)
            for one in earlier:
                if job.run.stages.get(one.name) != "done":
                    job.set_stage(one.name, "done")
        finish_stage(task, stage)
        job.units.finish(stage.root)
    except NeedsRecovery:
        raise
    except Failed as failure:
        if isinstance(failure, EngineError) and stage.root in job.stages.roots and job.stages.roots[stage.root].unit:
            task.report.errors(failure.errors)
        busy = job.ledger.busy.get(stage.root)
        failed = busy.stage if stage.auto and busy else stage.name
        job.set_stage(failed, "failed")
        undone = roll_back_unattended(job, roots, stage.written_name) if stage.rollback_on_failure else ""
        raise StageFailed(f"Stage {failed} failed. {failure} {undone}".strip()) from None
    steps = (net.stage for net in job.run.changes_in(stage.root) if net.first.job == job.stored.id)
    has_changed = (applied and applied.changes) or stage.name in steps
    task.set_status("done", held_stages.note(task) or ("" if has_changed else "no changes"))
    return applied


def finish_stage(task: Task, stage: Stage) -> None:
    """Runs a stage's gates. If the run has changed something in it, `after` comes before them, and the watch after."""
    if stage.after or stage.wait:
        task.set_status("gate")
    if has_changed := stage.name in task.job.run.owes_after:
        hooks.run_all(task, stage.after, "after")
    hooks.pass_gates(task)
    if has_changed:
        watch.keep(task.in_stage(stage))


def _apply(task: Task, roots: Roots, scope: Scope) -> Proposal:
    stage = task.stage
    assert stage
    title = f"Stage {stage.name}"
    order_deletions = partial(users_first.arrange, roots=roots, scope=scope)

    def request() -> PlanRequest:
        is_whole = stage.is_rest or skip_unchanged.has_all_the_work(task, scope.stages)
        return EVERYTHING if is_whole else stage_plan.request_for(task)

    def attempt(approval: Approval) -> Proposal:
        writers.apply_first(task, request(), scope, title, approval)
        return carry_out(lambda: order_deletions(stage_plan.propose(task, request(), scope, title)), approval)

    if stage.auto:
        applied = rounds.apply(task, stage_plan.request_for(task), scope, prepare=order_deletions)
    else:
        applied = with_retries(task, stage.retry, attempt)
    skip_unchanged.note_applied(applied.task, applied.saved.request)
    return remake.in_stage(applied, scope)
