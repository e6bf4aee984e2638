"""Carries an approved rollback out on the ordinary scheduler.

1. Backwards, it removes the creations that nothing uses, since their names may be in the way.
2. Forwards, it restores each stage and passes its gates, as an apply does.
3. Backwards, it removes the creations that the restored resources have let go of.
4. Forwards, it verifies each root.
"""

import contextlib
from collections.abc import Callable

from tfstages.model import needs as graphs
from tfstages.model.errors import Stop
from tfstages.model.stages import Stage
from tfstages.runner.approval.approval import Approval
from tfstages.runner.job import scheduler
from tfstages.runner.job.job import Job
from tfstages.runner.pipeline import hooks
from tfstages.runner.rollback import order, outputs, remove, restore, verify
from tfstages.runner.rollback.limits import Limits, note_broken_outputs
from tfstages.runner.rollback.scope import Scope, Undo


class Passes:
    """The passes of one rollback over its stages. `left_alone` is what else the old files would change."""

    def __init__(
        self,
        job: Job,
        scopes: dict[str, Scope],
        stage_needs: dict[str, set[str]],
        root_order: dict[str, set[str]],
        approval: Approval,
        limits: Limits,
    ) -> None:
        self._job = job
        self._scopes = scopes
        self._needs = stage_needs
        self._needed_by = graphs.backwards(stage_needs)
        self._root_order = root_order
        self._approval = approval
        self._limits = limits
        self._stages = {undo: order.stage_of(job.stages, undo) for one in scopes.values() for undo in one.active}
        self._verified: set[str] = set()
        self.left_alone: list[str] = []

    def run(self) -> None:
        """Makes all four passes."""
        self._remove_what_is_free()
        self._each_stage(self._needs, self._restore)
        self._remove_what_is_free()
        self._verify(may_change=True)

    def verify_what_was_done(self) -> None:
        """Verifies the restores that had their turn before the rollback stopped, and changes nothing more."""
        with contextlib.suppress(Stop):  # Their verdicts then say that they are not verified.
            self._verify(may_change=False)

    def _each_stage(self, needs: graphs.Needs[str], work: Callable[[Scope, Stage], None]) -> None:
        def in_stage(name: str) -> None:
            stage = self._job.stages.stage(name)
            work(self._scopes[stage.root], stage)

        scheduler.stages(self._job, needs, in_stage)

    def _remove_what_is_free(self) -> None:
        def left() -> int:
            return sum(len(scope.removals) for scope in self._scopes.values())

        before = None
        while left() not in (0, before):  # A creation can be used by one in an earlier stage.
            before = left()
            self._each_stage(self._needed_by, self._remove)

    def _due(self, undos: list[Undo], stage: Stage) -> list[Undo]:
        return [undo for undo in undos if self._stages[undo] is stage]

    def _remove(self, scope: Scope, stage: Stage) -> None:
        if due := self._due(scope.removals, stage):
            remove.remove(scope, scope.task.in_stage(stage), due, self._approval)

    def _restore(self, scope: Scope, stage: Stage) -> None:
        task, due = scope.task.in_stage(stage), self._due(scope.restores, stage)
        if due:
            restore.restore(scope, task, due, self._approval, self._limits)
        is_last = stage is task.root.stages[-1]
        is_read = is_last or any(
            self._job.stages.stage(name).root != stage.root for name in self._needed_by[stage.name]
        )
        has_readers = any(other.restores or other.writes_outputs for other in scope.downstream)
        has_gates = stage.wait and any(undo.applied or not undo.is_follower for undo in due if scope.is_active(undo))
        if scope.changing_outputs and ((is_read and has_readers) or (is_last and has_gates)):
            task.root.inputs.refresh()
            outputs.put_back(scope, self._approval)
        note_broken_outputs(scope)
        if has_gates:
            hooks.pass_gates(task)

    def _verify(self, *, may_change: bool) -> None:
        def in_root(label: str) -> None:
            scope = self._scopes[label]
            if label not in self._verified and (scope.restores or scope.writes_outputs):
                self._verified.add(label)
                self.left_alone += verify.verify(scope, self._approval, self._limits, may_change=may_change)

        scheduler.in_order(self._job, self._root_order, str, in_root)
