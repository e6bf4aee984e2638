"""`rollback`, and `on_failure: rollback`: which run, which part of it, and the one review."""

from collections import Counter

import msgspec

from tfstages.model import address as addresses
from tfstages.model import events
from tfstages.model.errors import BadInput, Cancelled, Failed, Refused, Stop
from tfstages.model.resources import ResourceChange
from tfstages.model.review import Review
from tfstages.model.run import Run, Touch
from tfstages.model.stages import Stage
from tfstages.model.text import did_you_mean, labelled, listing
from tfstages.runner import git, moves, way_back
from tfstages.runner.approval import Approved, decide
from tfstages.runner.fleet import Fleet
from tfstages.runner.job import Job
from tfstages.runner.pipeline.review import describe, describe_invocation
from tfstages.runner.planner import NOTHING, Planner
from tfstages.runner.rollback.entries import Ledger
from tfstages.runner.rollback.execute import Execution
from tfstages.runner.rollback.prepare import Preparation
from tfstages.terraform.engine import EngineError

NEXT_APPLY_NOTE = "Your files are unchanged, so the next apply will bring these changes back."


def rollback(job: Job, fleet: Fleet) -> str:
    request = job.request
    if request.stage is not None:
        job.stages.position(request.stage)
    fleet.connect_all()
    commit = git.resolve(job.store.folder, request.to) if request.to else None
    if request.to and not commit:
        raise BadInput(f"--to {request.to}: git knows no such commit in {job.store.folder}.")
    found = next(((run, jobs) for run, jobs in fleet.earlier_runs() if run.changed_something), None)
    if found is None:
        return "Nothing to roll back: no run has changed anything here."
    run, jobs = found
    if run.first_job.request.command == "destroy":
        raise Refused(f"Run {run.id} was a destroy, which cannot be rolled back. Apply again to make things anew.")
    if not any(not touch.is_undone for touch in _named(job, fleet, run)[1]):
        return _nothing_left(job, fleet, run)
    job.join(jobs, events.RunJoined(run.id, False))
    for label in {touch.root for touch in run.touches.values()} & job.stages.roots.keys():
        moves.settle(fleet[label], check_targets=False)
    title, named = _named(job, fleet, job.run)
    return _Rollback(job, fleet, title, named, commit=commit).run()


def roll_back_unattended(job: Job, fleet: Fleet, stage: Stage) -> str:
    """Returns what to say of it. The run has failed whatever comes of this."""
    named = [touch for touch in job.run.touches.values() if touch.stage == stage.name and not touch.is_undone]
    if not named:
        return "It had changed nothing, so there is nothing to roll back."
    job.say(f"Rolling back stage {stage.name} (on_failure: rollback).", "warning")
    try:
        return _Rollback(job, fleet, f"Roll back stage {stage.name}", named, unattended=True).run()
    except Cancelled:
        raise
    except Stop as error:
        return str(error)


def _position(job: Job, stage: str | None) -> int:
    """A step in no stage, such as the moves, came first. A stage that has left the file is taken to be the last."""
    names = [known.name for known in job.stages.stages]
    return -1 if stage is None else names.index(stage) if stage in names else len(names)


def _stage_meant(job: Job, run: Run) -> str | None:
    changed = {touch.stage for touch in run.touches.values()}
    return job.request.stage or run.failed_stage or max(changed, key=lambda stage: _position(job, stage))


def _named(job: Job, fleet: Fleet, run: Run) -> tuple[str, list[Touch]]:
    request, touches = job.request, list(run.touches.values())
    if request.whole_run:
        return f"Roll back run {run.id}", touches
    if not request.addresses:
        stage = _stage_meant(job, run)
        title = f"Roll back stage {stage}" if stage else f"Roll back run {run.id}"
        return title, [touch for touch in touches if touch.stage == stage or (stage and touch.owner == stage)]
    touches = [touch for touch in touches if request.root in (None, touch.root)]
    known = {touch.address for touch in touches} | {
        name for p in fleet.planners.values() for name in p.deployment.state.managed
    }
    for name in request.addresses:
        if not any(addresses.covers(name, address) for address in known):
            raise BadInput(f"{name} is neither in the state nor changed by run {run.id}.{did_you_mean(name, known)}")
    named = [touch for touch in touches if addresses.covered(request.addresses, touch.address)]
    if len({touch.root for touch in named}) > 1:
        raise BadInput(
            f"Several roots have these addresses. Choose one with --root: {listing(t.root or '.' for t in named)}."
        )
    return f"Roll back {listing(request.addresses, 2)}", named


def _nothing_left(job: Job, fleet: Fleet, run: Run) -> str:
    stage = None if job.request.whole_run else _stage_meant(job, run)
    what = listing(job.request.addresses) or (f"stage {stage}" if stage else f"run {run.id}")
    if _named(job, fleet, run)[1]:
        text = f"Nothing more to undo: {what} has been rolled back."
    else:
        text = f"Nothing to undo: run {run.id} did not change {what}."
    return text if run.is_undone else f"{text} `tfstages rollback --run` undoes the rest of the run."


class _Rollback:
    def __init__(
        self,
        job: Job,
        fleet: Fleet,
        title: str,
        named: list[Touch],
        *,
        unattended: bool = False,
        commit: str | None = None,
    ) -> None:
        self._job = job
        self._title = title
        self._unattended = unattended
        named = [touch for touch in named if not touch.is_undone]
        later = [] if unattended else self._later_stages(named)
        self._unreachable = [touch for touch in named + later if touch.root not in job.stages.roots]
        self._preparations: list[Preparation] = []
        for label in dict.fromkeys(touch.root for touch in named + later if touch.root in job.stages.roots):
            ledger = Ledger(fleet[label])
            if commit:
                self._use_commit(ledger, commit)
            for touch in later:
                if touch.root == label:
                    ledger.entries[touch.address].reach = f"stage {touch.stage} came later in the run"
            entries = [ledger.entries[touch.address] for touch in named + later if touch.root == label]
            self._preparations.append(Preparation(ledger, entries, unattended=unattended))

    def _later_stages(self, named: list[Touch]) -> list[Touch]:
        job = self._job
        if job.request.addresses or job.request.whole_run:
            return []
        position, keys = _position(job, _stage_meant(job, job.run)), {touch.key for touch in named}
        return [
            touch
            for touch in job.run.touches.values()
            if not touch.is_undone and touch.key not in keys and _position(job, touch.stage) > position
        ]

    def _use_commit(self, ledger: Ledger, commit: str) -> None:
        try:
            _, snapshot = way_back.from_commit(ledger.planner, commit)(NOTHING)
        except (Refused, EngineError) as error:
            raise Refused(f"The configuration at {self._job.request.to} cannot be used: {error}") from None
        for entry in ledger.entries.values():
            entry.baseline = snapshot

    def run(self) -> str:
        job = self._job
        job.say("Working out the way back.")
        for preparation in self._preparations:
            preparation.work_out()
        approved = Approved(binding=True, by_action=True, unattended=self._unattended)
        review = self._review(approved)
        if review.changes:
            decide(job, review, "on_failure: rollback" if self._unattended else None)
        executions = [Execution(preparation, approved) for preparation in self._preparations]
        steps_before = job.steps_applied
        try:
            self._execute(executions)
        except Stop as stop:
            if job.steps_applied == steps_before and isinstance(stop, Refused):
                raise
            summary = self._conclude(executions, unfinished="the rollback stopped before it was back", refresh=False)
            raise (Cancelled if isinstance(stop, Cancelled) else Failed)(
                f"{stop} {summary} It can be run again."
            ) from None
        summary = self._conclude(executions, unfinished="", refresh=True)
        changed = job.steps_applied > steps_before
        if any(result.outcome == "not restored" for result in job.board.results):
            raise Failed(summary) if changed else Refused(f"{summary} Nothing was changed.")
        return f"{summary} {NEXT_APPLY_NOTE}" if changed else summary

    def _review(self, approved: Approved) -> Review:
        review = Review(self._title, notes=[NEXT_APPLY_NOTE])
        for preparation in self._preparations:
            planner: Planner = preparation.ledger.planner
            approved.add(planner.label, [ResourceChange(name, "move") for name in preparation.ledger.moves])
            for entry in preparation.scope:
                if entry.result and entry.result.outcome in (
                    "not restored",
                    "may exist outside state",
                    "cannot be undone",
                ):
                    name = labelled(planner.label, entry.address)
                    review.warnings.append(
                        self._job.secrets.scrub(f"{name}: {entry.result.outcome}: {entry.result.detail}")
                    )
                elif not entry.result and entry.preview and entry.preview.action != "none":
                    raw = msgspec.structs.replace(entry.preview, reason=None, deposed=None)
                    change = describe(raw, planner.label, entry.touch.owner, self._job.secrets)
                    change.reason = f"the run {entry.touch.net} it"
                    change.reach = preparation.wider_reach(entry)
                    change.wider = bool(change.reach)
                    if entry.is_recreation:
                        change.warning = f"new identity; its data does not come back{preparation.left_behind(entry)}"
                    review.changes.append(change)
                    approved.add(planner.label, [raw])
            for raw in preparation.extra:
                change = describe(raw, planner.label, None, self._job.secrets)
                change.reach, change.wider = "the engine cannot leave it out", True
                review.changes.append(change)
                approved.add(planner.label, [raw])
            for raw in preparation.invocations:
                change = describe_invocation(raw, planner.label, None, self._job.secrets)
                change.reach, change.wider = "the rollback's changes trigger it", True
                review.changes.append(change)
            approved.add(planner.label, preparation.invocations)
            review.concerns += dict.fromkeys(preparation.concerns)
        return review

    def _execute(self, executions: list[Execution]) -> None:
        """Last stage first. What has to wait for an earlier stage's values is taken up again with that stage."""
        job = self._job
        stages = {entry.touch.stage for preparation in self._preparations for entry in preparation.active}
        due: set[str | None] = set()
        for stage in sorted(stages, key=lambda name: _position(job, name), reverse=True):
            job.stage = stage
            due.add(stage)
            for execution in executions:
                execution.undo(due)
        while any([execution.undo(due) for execution in executions]):  # noqa: C419 - every root gets its turn
            pass

    def _conclude(self, executions: list[Execution], *, unfinished: str, refresh: bool) -> str:
        job = self._job
        for execution in executions:
            execution.verify(refresh=refresh, unfinished=unfinished)
        entries = [entry for preparation in self._preparations for entry in preparation.scope]
        results = [
            msgspec.structs.replace(entry.result, detail=job.secrets.scrub(entry.result.detail))
            for entry in entries
            if entry.result
        ]
        results += [
            events.Result(touch.address, "not restored", "its root is no longer in the stages file", touch.root)
            for touch in self._unreachable
        ]
        job.emit(events.Undone(results))
        undone = {entry.touch.stage for entry in entries if entry.touch.is_undone}
        for stage in [name for name in job.board.stages if name in undone]:
            if all(touch.is_undone for touch in job.run.touches.values() if touch.stage == stage):
                job.set_stage(stage, "rolled back")
            elif job.board.stages[stage].status == "done":
                job.set_stage(stage, "pending", "partly rolled back")
        counts = Counter(result.outcome for result in results)
        return f"Rollback: {', '.join(f'{number} {outcome}' for outcome, number in counts.items())}."
