"""Rolls back some of the job's run, across its roots, under one review."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tfstages.model import events
from tfstages.model import needs as graphs
from tfstages.model.errors import Cancelled, Failed, NeedsRecovery, Refused, Stop
from tfstages.model.review import DATA_LOSS_CONFIRMATION, Review
from tfstages.model.run import NetChange
from tfstages.model.text import labelled, listing
from tfstages.runner.approval import data_loss, policy
from tfstages.runner.approval.approval import Approval, require_approval
from tfstages.runner.job.job import Job
from tfstages.runner.job.questions import Declined
from tfstages.runner.rollback import holds, order, review, scoping, verdicts
from tfstages.runner.rollback.goal import before_the_run
from tfstages.runner.rollback.holds import HadCompleted
from tfstages.runner.rollback.limits import Limits
from tfstages.runner.rollback.passes import Passes
from tfstages.runner.rollback.scope import OutputsAhead, Scope
from tfstages.runner.root.registry import Roots
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots import from_git
from tfstages.terraform.engine import EngineError

_FILES_NOTE = "A rollback does not change your files."


class Revision(NamedTuple):
    """A git commit to take the last good configuration from, and what the operator typed for it."""

    typed: str
    commit: str


def roll_back_unattended(job: Job, roots: Roots, name: str) -> str:
    """Undoes a failed stage for `on_failure: rollback`, and returns what to say of it. The run fails either way."""
    names = {stage.name for stage in job.stages.meant_by(name)}
    not_undone = [net for net in job.run.changes.values() if net.stage in names and not net.is_undone]
    # Undoing what an earlier attempt began would go further back than any review of this job has shown.
    named = [net for net in not_undone if net.first.job == job.stored.id]
    earlier = listing(labelled(net.root, net.address) for net in not_undone if net not in named)
    left = f" What an earlier attempt changed stays: {earlier}." if earlier else ""
    if not named:
        return f"This attempt left nothing that on_failure can undo.{left}"
    stage = job.stages.stage(name)
    job.report.about(stage.root, stage.name).say(f"Rolling back stage {name} (on_failure: rollback).", "warning")
    try:
        with job.alone("rollback"):  # The journal tells a rollback's steps by where they stand.
            heading = Review(f"Roll back stage {name}", preface=[f"This undoes {job.run.describe(time.time())}."])
            return roll_back(job, roots, heading, named, unattended=True) + left
    except Cancelled:
        raise
    except Stop as error:
        return f"{error}{left}"


def roll_back(
    job: Job,
    roots: Roots,
    heading: Review,
    named: list[NetChange],
    *,
    later: Iterable[tuple[NetChange, str]] = (),
    whole_roots: Iterable[str] = (),
    revision: Revision | None = None,
    unattended: bool = False,
) -> str:
    """Undoes the `named` changes and, as out of scope for the reason given, the `later` ones.

    `whole_roots` go back even if only their outputs changed. Returns the closing message, which is empty if there
    was nothing to do, or raises it.
    """
    job.report.say("Planning the rollback.")
    asked = {net.key: reason for net, reason in (*((net, "") for net in named), *later)}
    is_whole_run = all(net.is_undone or asked.get(net.key) == "" for net in job.run.changes.values())
    if is_whole_run and not unattended:
        asked |= dict.fromkeys(_followers_left(job), "")
    own = {label for label, _ in asked} | set(whole_roots)
    for label in own & job.stages.roots.keys():
        roots.open(label)
    # During an apply, other roots are at work, and only the outputs of those upstream are read.
    upstream = (
        {stage.root for label in own for stage in job.stages.upstream(job.stages.stages_of(label)[-1].name)}
        if unattended
        else set()
    )
    scopes: dict[str, Scope] = {}
    for task in (task for task in roots.tasks() if not unattended or task.root.label in own | upstream):
        label = task.root.label
        baseline = _snapshot_at(task, revision) if revision and label in own else None
        scopes[label] = Scope(task, before_the_run(task, baseline), scopes)
        scopes[label].is_named = label in whole_roots
    unreachable = []
    for (label, address), reason in asked.items():
        if label not in scopes:
            unreachable.append(
                events.Result(address, "not restored", "its root is no longer in the stages file", label)
            )
        elif address in scopes[label].goal.changes or address in scopes[label].goal.state.managed:
            scopes[label].asked[address] = reason
    limits = Limits(is_whole_run, unattended)
    only = own if unattended else None
    return Rollback(job, roots, scopes, heading, limits, unreachable, only, lambda *_: job.run.completed).run()


def _followers_left(job: Job) -> list[tuple[str, str]]:
    """Returns what the last rollback could not put back, including resources that the run itself never changed."""
    results = next((rollback.results for rollback in reversed(job.run.rollbacks) if rollback.results), [])
    return [(result.root, result.address) for result in results if result.outcome == "not restored"]


@dataclass
class Rollback:
    """One rollback, from its planning to its verdicts."""

    job: Job
    roots: Roots
    scopes: dict[str, Scope]
    heading: Review
    limits: Limits
    unreachable: list[events.Result] = field(default_factory=list)  # in roots that cannot be opened
    only: set[str] | None = None  # the roots that it may change, if not all
    had_completed: HadCompleted = lambda root, address: False
    before_review: Callable[[], None] = lambda: None  # called once there is something to do

    def run(self) -> str:
        """Returns the closing message, which is empty if there was nothing to do, or raises it."""
        job, command, stages = self.job, self.job.command, self.job.stages
        needs = order.stage_needs(stages, self.scopes)
        root_order = order.link(stages, self.scopes, needs)
        if self.only is not None:
            needs = graphs.among(needs, (name for name in needs if stages.stage(name).root in self.only))
            root_order = graphs.among(root_order, (label for label in root_order if label in self.only))
            for scope in self.scopes.values():
                scope.downstream = []
        keeps_data = command.approval == "yes" and not (command.allow_data_loss or self.limits.unattended)
        self.limits = replace(self.limits, keeps_data=keeps_data)
        if (approval := self._plan_and_approve(root_order)) is None:
            return ""
        for scope in self.scopes.values():
            scope.ahead = OutputsAhead()  # From here on, an input is only ever a real output.
        record = events.RollbackStarted(f"{job.stored.id}.{len(job.run.rollbacks) + 1}", job.run.id, self.heading.title)
        job.report.emit(record)
        passes, steps_before = Passes(job, self.scopes, needs, root_order, approval, self.limits), job.steps_applied
        try:
            passes.run()
        except Stop as stop:
            if job.steps_applied == steps_before and isinstance(stop, Refused):
                raise
            if not isinstance(stop, Cancelled | NeedsRecovery):
                passes.verify_what_was_done()
            summary = _summary(self._conclude(record, "the rollback stopped"))
            kind = Cancelled if isinstance(stop, Cancelled) else Failed
            raise kind(f"{stop} {summary} It can be run again.") from None
        results = self._conclude(record, "")
        return self._closing_message(results, passes.left_alone, has_changed=job.steps_applied > steps_before)

    def _plan_and_approve(self, root_order: dict[str, set[str]]) -> Approval | None:
        """Plans the roots, and returns what was approved, or None if there is nothing to undo."""
        job, unattended, scopes = self.job, self.limits.unattended, self.scopes.values()
        scoping.work_out(job, self.scopes, root_order, self.limits)
        approval = Approval(by_action=True, unattended=unattended)
        shown = Review(self.heading.title, preface=list(self.heading.preface), notes=[_FILES_NOTE])
        review.fill_in(shown, scopes, self.unreachable, approval)
        has_work = shown.changes or any(scope.changing_outputs for scope in scopes)
        if not (has_work or self.unreachable or any(scope.asked or scope.goal.unrestorable for scope in scopes)):
            return None
        self.before_review()
        if not has_work:
            for line in shown.preface:
                job.report.say(line)
            return approval
        can_keep_data = any(change.needs_consent for change in shown.changes) and not self.limits.keeps_data
        if can_keep_data:
            shown.preface.append("Decline this to be offered a rollback that keeps what holds data.")
        for scope in scopes:
            for plan in (plan for plan in scope.plans if plan.changes):
                policy.judge(scope.task, plan, shown, "rollback")
        try:
            require_approval(job, shown, "on_failure: rollback" if unattended else None)
        except Declined:
            if not can_keep_data:
                raise
            self.limits = replace(self.limits, keeps_data=True)
            return self._plan_and_approve(root_order)
        return approval

    def _conclude(self, record: events.RollbackStarted, stopped: str) -> list[events.Result]:
        results = [result for scope in self.scopes.values() for result in verdicts.conclude(scope, stopped)]
        results += self.unreachable
        for scope in self.scopes.values():
            holds.place(scope, record.id, self.had_completed)
        self.job.report.emit(events.Undone(results, record.id))
        _update_stages(self.job, results)
        return results

    def _closing_message(self, results: list[events.Result], left_alone: list[str], *, has_changed: bool) -> str:
        parts = [_summary(results)]
        if stale := [labelled(one.label, name) for one in self.scopes.values() for name in sorted(one.stale_outputs)]:
            parts.append(
                f"Warning: these outputs could not be put back, and stay until the next apply: {listing(stale)}."
            )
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
        if has_changed and not self.limits.unattended:
            parts += self.roots.remark_on_outdated_inputs()
        if has_changed:
            parts.append(holds.advice(self.scopes.values(), self.job.run.latest_commit))
        return " ".join(parts)


def _snapshot_at(task: Task, revision: Revision) -> str:
    try:
        return from_git.snapshot_of(task, revision.commit)
    except (Refused, EngineError) as error:
        raise Refused(f"The configuration at {revision.typed} cannot be used: {error}") from None


def _update_stages(job: Job, results: list[events.Result]) -> None:
    run = job.run
    undone = {
        net.stage for result in results if (net := run.changes.get((result.root, result.address))) and net.is_undone
    }
    for stage in sorted(filter(None, undone), key=lambda name: order.position(job.stages, name)):
        if all(net.is_undone for net in run.changes.values() if net.stage == stage):
            job.set_stage(stage, "rolled back")
        elif run.stages.get(stage) == "done":
            job.set_stage(stage, "pending", "partly rolled back")


def _summary(results: list[events.Result]) -> str:
    if not (counts := Counter(result.outcome for result in results)):
        return "Rollback: no resource had to go back."
    return f"Rollback: {', '.join(f'{number} {outcome}' for outcome, number in counts.items())}."
