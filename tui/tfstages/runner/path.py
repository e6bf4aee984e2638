"""The one path that every change takes: plan to a file, guard, approve, checkpoint, apply that file, verify."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from tfstages.model import events
from tfstages.model.errors import Cancelled, Failed, Refused
from tfstages.model.resources import ResourceChange, State
from tfstages.model.review import Review
from tfstages.model.text import duration, listing
from tfstages.runner import effects, repeats, state_metadata, troubles
from tfstages.runner.approval import Approved, decide
from tfstages.runner.baselines import proves
from tfstages.runner.job import Job
from tfstages.runner.locks import waiting_for_lock
from tfstages.runner.pipeline.review import describe_invocation
from tfstages.runner.planner import Planned, Planner
from tfstages.runner.sources import OPERATORS_FILES
from tfstages.store.checkpoints import Checkpoint, OwedReplacement, StepFiles
from tfstages.store.files import write_private
from tfstages.terraform.diagnostics import plan_is_stale
from tfstages.terraform.engine import EngineError
from tfstages.terraform.stream import Message, Transcript

_STALE = (
    "Saved plan is stale",
    "Saved plan does not match",
    "Can't change variable",
    "Mismatch between input and plan",
)
_MOST_STALE_PLANS = 5


@dataclass
class Proposal:
    planner: Planner
    planned: Planned
    kind: events.StepKind
    review: Review
    aliases: dict[str, str] = field(default_factory=dict)  # the plan's addresses that the run knows by another
    around_apply: Callable[[Callable[[], Transcript]], Transcript] | None = None  # for a plan made in a copy
    owes: list[OwedReplacement] = field(default_factory=list)  # replacements that its changes cause elsewhere
    skipped: set[str] = field(default_factory=set)  # deletions that the engine planned and will not carry out
    checkpoint: Checkpoint = field(init=False)

    def __post_init__(self) -> None:
        # Here, so that no command can leave them out of its review.
        for invocation in self.planned.plan.invocations:
            change = describe_invocation(invocation, self.planner.label, self.review.stage, self.planner.job.secrets)
            self.review.changes.append(change)

    @property
    def changes(self) -> list[ResourceChange]:
        """Under the addresses that the operator knows."""
        return [
            msgspec.structs.replace(change, address=self.aliases.get(change.address, change.address))
            for change in (*self.planned.plan.changes, *self.planned.plan.invocations)
        ]

    @property
    def is_empty(self) -> bool:
        # A destroy plan that lists no managed resource may still drop data sources from the state.
        return not (self.changes or self.review.outputs or self.review.metadata or self.kind == "destroy")


class _Stale(Exception):
    pass


def carry_out(job: Job, propose: Callable[[], Proposal], approved: Approved | None = None) -> Proposal:
    """Returns the proposal that was applied, or that turned out to be empty."""
    approved = Approved() if approved is None else approved
    late: Proposal | None = None
    stale = 0
    while True:
        proposal = propose()
        planner, planned = proposal.planner, proposal.planned
        is_precaution = proposal.review.metadata == [state_metadata.UNREADABLE]
        if proposal.is_empty or (is_precaution and job.request.approval == "nobody"):
            record_baselines(planner, planned)
            return proposal
        if is_precaution:
            already: str | None = "no change to any resource"
        elif late:
            already = "the same plan, made again" if late.changes == proposal.changes else None
        else:
            already = _earlier_approval(job, proposal, approved)
        decide(job, proposal.review, already)
        approved.add(planner.label, proposal.changes)
        if not already and planner.is_old(planned):
            job.say(f"The plan is over {duration(job.stages.plan_max_age)} old and its credentials may have expired.")
            late = proposal
        else:
            try:
                _take_step(job, proposal)
                return proposal
            except _Stale:
                if (stale := stale + 1) == _MOST_STALE_PLANS:
                    raise Refused(
                        "The state keeps changing between plan and apply. Is someone else applying?"
                    ) from None
                job.say("The plan went stale before it was applied, and changed nothing.", "warning")
                late = None
                if job.request.approval == "ask" and not approved.unattended:
                    approved.clear()
        job.say("Planning again.")
        job.forget_plans()


def _earlier_approval(job: Job, proposal: Proposal, approved: Approved) -> str | None:
    beyond = {change.address for change in proposal.changes if not approved.covers(proposal.planner.label, change)}
    if not beyond and (job.has_approval or approved.unattended):
        return "an earlier review"
    if approved.unattended:
        raise Refused(f"It would also change {listing(sorted(beyond))}, which needs a person.")
    if approved.binding and approved:
        for change in proposal.review.changes:
            if change.address in beyond:
                change.reach, change.wider = "not in the approved plan", True
    return None


def record_baselines(planner: Planner, planned: Planned) -> None:
    """What a plan finds unchanged, its configuration describes."""
    if planned.snapshot and not planned.request.refresh_only:
        proven = [change.address for change in planned.plan.considered if change.action == "none" and proves(change)]
        planner.baselines.record(proven, planned.snapshot, planned.state)


def begin_step(
    job: Job, planner: Planner, kind: events.StepKind, checkpoint: Checkpoint, state: State
) -> events.StepStarted:
    job.check_cancel()
    troubles.require_disk_space(job, planner.deployment)
    changes = {checkpoint.aliases.get(change.address, change.address): change.action for change in checkpoint.changes}
    step = events.StepStarted(next(job.numbers), kind, planner.label, job.stage, changes)
    StepFiles(job.folder, step.step).save_before(checkpoint, state)
    job.emit(step)
    return step


def _checkpoint(proposal: Proposal) -> Checkpoint:
    planner, planned = proposal.planner, proposal.planned
    checkpoint = Checkpoint(
        changes=[*planned.plan.changes, *planned.plan.invocations],
        owners={change.address: change.stage for change in proposal.review.changes},
        baselines={
            change.address: baseline
            for change in planned.plan.changes
            if (baseline := planner.baselines.of(change.previous or change.address, planned.state))
        },
        snapshot=planned.snapshot if proposal.kind == "apply" else None,
        aliases=proposal.aliases,
        blocks={change.address: repeats.block_digest(planned.plan, change.address) for change in planned.plan.changes},
        owes=proposal.owes,
    )
    record_baselines(planner, planned)
    return checkpoint


def _take_step(job: Job, proposal: Proposal) -> None:
    planner, deployment = proposal.planner, proposal.planner.deployment
    proposal.checkpoint = _checkpoint(proposal)
    step = begin_step(job, planner, proposal.kind, proposal.checkpoint, proposal.planned.state)
    if job.stage and job.board.stages[job.stage].status in ("planning", "review"):
        job.set_stage(job.stage, "applying")
    try:
        transcript = _apply(job, proposal, step)
    except (Refused, Cancelled):  # while waiting for the lock
        job.emit(events.StepEnded(step.step, False))
        raise
    finally:
        job.forget_plans()
    if plan_is_stale(transcript.failures()) and not transcript.started:
        job.emit(events.StepEnded(step.step, False))
        raise _Stale

    planned = proposal.planned
    # Errors can quote secrets that this apply made, and only the state can say which values those are.
    if not transcript.ok and not planned.plan.makes_secrets:
        job.report(transcript.failures(), planner.label)
    unsaved = troubles.rescue_unsaved_state(deployment, Path(planned.engine.settings.directory), transcript.state_dump)
    after = None if unsaved else _state_if_readable(job, planner)
    if not transcript.ok and planned.plan.makes_secrets:
        job.report(transcript.failures(), planner.label)
    outcome = effects.assess(proposal.checkpoint, transcript, planned.state, after)
    job.steps_applied += proposal.kind != "metadata" or after is None or after.serial != planned.state.serial
    ok = transcript.ok and not outcome.unfinished and after is not None
    effects.note_debts(planner, step, outcome)
    job.emit(events.StepEnded(step.step, ok, outcome.effects))
    effects.record(job, planner, job.run, StepFiles(job.folder, step.step), outcome)
    _raise_unless_done(job, proposal, transcript, outcome, unsaved)


def _apply(job: Job, proposal: Proposal, step: events.StepStarted) -> Transcript:
    planner, planned = proposal.planner, proposal.planned
    files = StepFiles(job.folder, step.step)
    names = {
        change.address: proposal.aliases.get(change.address, change.address) for change in proposal.checkpoint.changes
    }
    replaced = {change.address for change in planned.plan.changes if change.action == "replace" and change.destroys}
    track = job.track(planner.label, names, replaced)

    def listen(message: Message) -> None:
        if message.id and message.address in proposal.planned.plan.secret_ids:
            job.secrets.learn(message.id)
        track(message)

    def attempt() -> Transcript:
        ephemeral = planner.deployment.workdir.declared.ephemeral
        return planned.engine.apply(planned.file, listen, files.raw_output, has_ephemeral=bool(ephemeral))

    def apply() -> Transcript:
        return waiting_for_lock(job, planner.deployment, attempt)

    job.before_kill = lambda: _snapshot_state(job, planner)
    if proposal.around_apply:
        return proposal.around_apply(apply)
    before = planner.scan()
    transcript = apply()
    if before and (after := planner.scan()):
        # The operator may have gone on editing meanwhile.
        planner.sources.note_written(
            {name for name in after.changed_since(before) if not name.endswith(OPERATORS_FILES)}
        )
    return transcript


def _state_if_readable(job: Job, planner: Planner) -> State | None:
    try:
        return planner.deployment.read_state()
    except EngineError as error:
        job.report(error.errors, planner.label)
        return None


def _snapshot_state(job: Job, planner: Planner) -> None:
    copy = job.folder.checkpoints / "before-force.tfstate"
    try:
        write_private(copy, planner.deployment.engine.pull(patience=10).raw)
        job.say(f"Forcing the engine to stop. The state as it stood is in {copy}", "warning")
    except (EngineError, OSError) as error:
        job.say(f"Forcing the engine to stop. {error} The last copy is in {copy.parent}", "warning")


def _raise_unless_done(
    job: Job, proposal: Proposal, transcript: Transcript, outcome: effects.Outcome, unsaved: bool
) -> None:
    deployment = proposal.planner.deployment
    if unsaved:
        troubles.announce(job, "unsaved state", troubles.describe_unsaved(deployment), deployment.label)
        raise troubles.NeedsRecovery("The state could not be saved. Once the backend is back, run `tfstages recover`.")
    if outcome.unrecorded:
        troubles.announce(job, "unrecorded", troubles.describe_unrecorded(outcome.unrecorded), deployment.label)
        stop = Cancelled if job.wants_stop() else troubles.NeedsRecovery
        raise stop("The engine stopped before it had recorded everything. Run `tfstages recover`.")
    if not transcript.ok:
        job.check_cancel()
        raise ApplyFailed(transcript)
    if outcome.after is None:
        raise troubles.NeedsRecovery("The apply ended, but the state cannot be read, so its result is not verified.")
    if gone := sorted(proposal.skipped - {item.address for item in outcome.after.objects}):
        raise Failed(f"The engine deleted {listing(gone)}, which lay outside the targets and was not in the review.")
    # A rollback compares every resource with the checkpoint afterwards, and reports on each.
    if outcome.unfinished and proposal.kind != "revert":
        raise Failed(
            f"The engine reported success but did not carry out what it planned for {listing(outcome.unfinished)}. "
            "It skips what lies outside the targets: add that to a stage."
        )


class ApplyFailed(Failed):
    """Its errors have been reported."""

    def __init__(self, transcript: Transcript) -> None:
        self.errors = transcript.failures()
        failed = sorted({error.address for error in self.errors if error.address})
        super().__init__(
            f"The apply failed on {listing(failed)}." if failed else f"The apply failed: {self.errors[0].summary}"
        )
