"""Rolls back some of the job's run, across its roots, under one review."""

import contextlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from tfstages.model import commands, events, old_order
from tfstages.model import needs as graphs
from tfstages.model.errors import Cancelled, Failed, NeedsRecovery, Refused, Stop
from tfstages.model.events import Result
from tfstages.model.review import DATA_LOSS_CONFIRMATION, Review
from tfstages.model.text import labelled, listing
from tfstages.runner.approval import data_loss, policy
from tfstages.runner.approval.approval import Approval, require_approval
from tfstages.runner.job import scheduler
from tfstages.runner.job.job import Job
from tfstages.runner.job.questions import Declined, HoldBack
from tfstages.runner.rollback import holds, passes, review, scoping, verdicts
from tfstages.runner.rollback.holds import HadCompleted
from tfstages.runner.rollback.restore import verify
from tfstages.runner.rollback.scope import OutputsAhead, Terms
from tfstages.runner.root.registry import Roots

_FILES_NOTE = "A rollback does not change your files."


@dataclass
class Rollback:
    """One rollback, from its planning to its verdicts."""

    job: Job
    roots: Roots
    terms: Terms
    heading: Review
    unreachable: list[Result]  # in roots that cannot be opened
    had_completed: HadCompleted | None = None  # by default, what the job's run says
    before_review: Callable[[], None] = lambda: None  # called once there is something to do

    def run(self) -> str:
        """Returns the closing message, which is empty if there was nothing to do, or raises it."""
        job, terms, stages = self.job, self.terms, self.job.stages
        needs, root_order = passes.link(job, terms.scopes)
        if terms.unattended:  # It changes only the roots that it names.
            needs = graphs.among(needs, (name for name in needs if terms.scopes[stages.stage(name).root].asked))
            root_order = graphs.among(root_order, (label for label in root_order if terms.scopes[label].asked))
            for scope in terms.scopes.values():
                scope.downstream = []
        terms.keeps_data = job.command.approval == "yes" and not (job.command.allow_data_loss or terms.unattended)
        excluded = job.command.exclude if isinstance(job.command, commands.Rollback) else ()
        if not self._plan_and_approve(root_order, excluded):
            return ""
        for scope in terms.scopes.values():
            scope.ahead = OutputsAhead()  # From here on, an input is only ever a real output.
        record = events.RollbackStarted(f"{job.stored.id}.{len(job.run.rollbacks) + 1}", job.run.id, self.heading.title)
        job.report.emit(record)
        steps_before, left_alone = job.steps_applied, dict[str, list[str]]()

        def verify_each(*, may_change: bool) -> None:
            def in_root(label: str) -> None:
                if label not in left_alone:
                    left_alone[label] = []
                    left_alone[label] = verify(terms.scopes[label], may_change=may_change)

            scheduler.in_order(job, root_order, str, in_root)

        try:
            passes.carry_out(job, terms.scopes, needs)
            verify_each(may_change=True)
        except Stop as stop:
            if job.steps_applied == steps_before and isinstance(stop, Refused):
                raise
            if not isinstance(stop, Cancelled | NeedsRecovery):
                with contextlib.suppress(Stop):  # Their verdicts then say that they are not verified.
                    verify_each(may_change=False)
            summary = _summary(self._conclude(record, "the rollback stopped"))
            kind = Cancelled if isinstance(stop, Cancelled) else Failed
            raise kind(f"{stop} {summary} It can be run again.") from None
        names = [name for own in left_alone.values() for name in own]
        return self._closing_message(self._conclude(record, ""), names, has_changed=job.steps_applied > steps_before)

    def _plan_and_approve(self, root_order: dict[str, set[str]], excluded: tuple[str, ...]) -> bool:
        """Plans the roots, and returns whether there is something to undo. Raises Refused unless that is approved."""
        job, terms, scopes = self.job, self.terms, self.terms.scopes.values()
        scoping.work_out(job, terms, root_order, excluded)
        terms.approval = Approval((scope.task for scope in scopes), by_action=True, unattended=terms.unattended)
        shown = Review(self.heading.title, preface=list(self.heading.preface), notes=[_FILES_NOTE], can_hold_back=True)
        review.fill_in(shown, scopes, self.unreachable, terms.approval)
        has_work = shown.changes or any(scope.changing_outputs for scope in scopes)
        if not (has_work or self.unreachable or any(scope.asked or scope.goal.unrestorable for scope in scopes)):
            return False
        self.before_review()
        if not has_work:
            for line in shown.preface:
                job.report.say(line)
            return True
        can_keep_data = any(change.needs_consent for change in shown.changes) and not terms.keeps_data
        if can_keep_data:
            shown.preface.append("Decline this to be offered a rollback that keeps what holds data.")
        for scope, plan in ((one, plan) for one in scopes for plan in one.plans if plan.changes):
            policy.judge(scope.task, plan, shown, "rollback")
        try:
            require_approval(job, shown, "on_failure: rollback" if terms.unattended else None)
        except HoldBack as held:
            return self._plan_and_approve(root_order, (*excluded, held.exclusion))
        except Declined:
            if not can_keep_data:
                raise
            terms.keeps_data = True
            return self._plan_and_approve(root_order, excluded)
        return True

    def _conclude(self, record: events.RollbackStarted, stopped: str) -> list[Result]:
        results = [result for scope in self.terms.scopes.values() for result in verdicts.conclude(scope, stopped)]
        results += self.unreachable
        for scope in self.terms.scopes.values():
            holds.place(scope, record.id, self.had_completed or (lambda *_: self.job.run.completed))
        self.job.report.emit(events.Undone(results, record.id))
        _update_stages(self.job, results)
        return results

    def _closing_message(self, results: list[Result], left_alone: list[str], *, has_changed: bool) -> str:
        parts, scopes = [_summary(results)], self.terms.scopes.values()
        if stale := [labelled(one.label, name) for one in scopes for name in sorted(one.stale_outputs)]:
            parts.append(
                f"Warning: these outputs could not be put back, and stay until the next apply: {listing(stale)}."
            )
        if held := [labelled(one.root, one.address) for scope in scopes for one in scope.held_back]:
            parts.append(f"Held back, until you roll back again: {listing(held)}.")
        if any(result.outcome == "not restored" for result in results):
            if not has_changed:
                parts.append("Nothing was changed.")
            if any(result.detail == data_loss.KEPT for result in results):
                is_asked = self.job.command.approval == "ask"
                how = f"and type `{DATA_LOSS_CONFIRMATION}`" if is_asked else "with --allow-data-loss"
                raise Failed(" ".join([*parts, f"To lose the data too, run it again {how}."]))
            raise Failed(" ".join(parts)) if has_changed else Refused(" ".join(parts))
        if left_alone:
            parts.append(f"The old files would also change {listing(left_alone)}, which the rollback left alone.")
        if has_changed and not self.terms.unattended:
            parts += self.roots.remark_on_outdated_inputs()
        if has_changed:
            parts.append(holds.advice(scopes, self.job.run.latest_commit))
        return " ".join(parts)


def _update_stages(job: Job, results: list[Result]) -> None:
    run = job.run
    nets = (run.changes.get((result.root, result.address)) for result in results)
    undone = {net.stage for net in nets if net and net.is_undone}
    for stage in sorted(filter(None, undone), key=lambda name: old_order.position(job.stages, name)):
        if all(net.is_undone for net in run.changes.values() if net.stage == stage):
            job.set_stage(stage, "rolled back")
        elif run.stages.get(stage) == "done":
            job.set_stage(stage, "pending", "partly rolled back")


def _summary(results: list[Result]) -> str:
    if not (counts := Counter(result.outcome for result in results)):
        return "Rollback: no resource had to go back."
    return f"Rollback: {', '.join(f'{number} {outcome}' for outcome, number in counts.items())}."
