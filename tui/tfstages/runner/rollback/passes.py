"""Carries an approved rollback out on the ordinary scheduler, in the order in which the old files were deployed."""

from functools import partial

from tfstages.model import needs as graphs
from tfstages.model import old_order
from tfstages.model.stages import Stage
from tfstages.runner.job import scheduler
from tfstages.runner.job.job import Job
from tfstages.runner.pipeline import hooks
from tfstages.runner.rollback import limits, outputs, remove, restore
from tfstages.runner.rollback.scope import Scope, Undo


def link(job: Job, scopes: dict[str, Scope]) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """Tells each root which are upstream and downstream of it. Returns the orders of the stages and of the roots."""
    then = {label: scope.files.needs(scope.goal.old_files) for label, scope in scopes.items()}
    direct = old_order.root_needs(job.stages, needs := old_order.stage_needs(job.stages, then))
    for label in (labels := list(direct)):
        found = graphs.upstream(direct, [label]) - {label}
        scopes[label].upstream = [scopes[other] for other in labels if other in found]
        for other in scopes[label].upstream:
            other.downstream.append(scopes[label])
    return needs, {label: direct[label] & set(labels[:number]) for number, label in enumerate(labels)}


def carry_out(job: Job, scopes: dict[str, Scope], needs: graphs.Needs[str]) -> None:
    """Restores each stage and passes its gates, as an apply does, and removes the creations in reverse.

    A creation that nothing uses goes first, since its name may be in the way.
    """
    needed_by = graphs.backwards(needs)
    _remove_what_is_free(job, scopes, needed_by)
    scheduler.stages(job, needs, partial(_restore, job, scopes, needed_by))
    _remove_what_is_free(job, scopes, needed_by)


def _remove_what_is_free(job: Job, scopes: dict[str, Scope], needed_by: graphs.Needs[str]) -> None:
    def in_stage(name: str) -> None:
        scope = scopes[(stage := job.stages.stage(name)).root]
        if due := _due_in(job, stage, scope.removals):
            remove.remove(scope, scope.task.in_stage(stage), due)

    before = None
    # A creation can be used by one in an earlier stage.
    while (left := sum(len(scope.removals) for scope in scopes.values())) not in (0, before):
        before = left
        scheduler.stages(job, needed_by, in_stage)


def _restore(job: Job, scopes: dict[str, Scope], needed_by: graphs.Needs[str], name: str) -> None:
    scope = scopes[(stage := job.stages.stage(name)).root]
    task, due = scope.task.in_stage(stage), _due_in(job, stage, scope.restores)
    if due:
        restore.restore(scope, task, due)
    is_last = stage is task.root.stages[-1]
    is_read = is_last or any(job.stages.stage(other).root != stage.root for other in needed_by[name])
    has_readers = any(other.restores or other.writes_outputs for other in scope.downstream)
    has_gates = stage.wait and any(undo.applied or not undo.is_follower for undo in due if undo.is_active)
    if scope.changing_outputs and ((is_read and has_readers) or (is_last and has_gates)):
        task.root.inputs.refresh()
        outputs.put_back(scope)
    limits.note_broken_outputs(scope)
    if has_gates:
        hooks.pass_gates(task)


def _due_in(job: Job, stage: Stage, undos: list[Undo]) -> list[Undo]:
    return [undo for undo in undos if old_order.counted_as(job.stages, stage.root, undo.change.stage) is stage]
