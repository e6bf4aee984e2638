"""Ends a retry with nothing missing, in whichever stage or root its replacements took something from."""

from tfstages.model.run import BROKEN
from tfstages.runner.apply import remake
from tfstages.runner.apply.remake import Missing
from tfstages.runner.apply.run_stages import finish_stage, pass_earlier_gates
from tfstages.runner.root.registry import Roots
from tfstages.runner.root.task import Task
from tfstages.runner.stage_plans import stage_plan
from tfstages.runner.stage_plans.stage_plan import Scope
from tfstages.terraform.engine import EngineError


def make_again_what_is_lost(task: Task, roots: Roots, scope: Scope, rerun: list[str]) -> list[str]:
    """Takes the retried root's task, and the stages that were run in full. Returns remarks on what is not known."""
    remarks = []
    for missing in remake.missing_elsewhere(task.job, roots, rerun):
        if missing.error:
            remarks.append(remake.leave_for_later(missing))
        else:
            _make_again(missing, roots)
    remake.in_no_stage(task.in_stage(None), scope)
    return remarks


def _make_again(missing: Missing, roots: Roots) -> None:
    task, job, stage = missing.task, missing.task.job, missing.task.stage
    assert stage
    pass_earlier_gates(job, roots, stage)
    earlier = dict(job.run.stages)
    job.ask_for([stage.name])  # Should this stop halfway, the next apply finishes it.
    scope = Scope(frozenset([stage.name]), tuple(missing.lost))
    remake.in_stage(remake.make_again(task, missing.lost, scope), scope)
    task = task.in_stage(stage := job.stages.stage(stage.written_name))
    finish_stage(task, stage)
    is_finished = _has_no_changes(task)
    for one in job.stages.meant_by(stage.written_name):
        if is_finished:
            job.set_stage(one.name, "done")
        elif job.run.stages.get(one.name) != earlier.get(one.name):
            job.set_stage(one.name, was if (was := earlier.get(one.name)) in BROKEN and was else "pending")


def _has_no_changes(task: Task) -> bool:
    try:
        return not stage_plan.plan(task, stage_plan.request_for(task), trial=True).saved.plan.changes
    except EngineError:
        return False
