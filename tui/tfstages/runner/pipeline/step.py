"""One step: saves a checkpoint, applies an approved plan, and verifies the result against the state."""

import dataclasses
import os
from pathlib import Path

from tfstages.hcl import declarations
from tfstages.model import address as addresses
from tfstages.model import events
from tfstages.model.errors import Cancelled, Failed, NeedsRecovery, Refused
from tfstages.model.resources import State
from tfstages.model.run import ROLLBACK_STEPS
from tfstages.model.text import listing
from tfstages.records.checkpoints import Checkpoint
from tfstages.records.snapshots import short_digest
from tfstages.runner.approval import holds
from tfstages.runner.approval.proposal import Proposal
from tfstages.runner.capture import written_files
from tfstages.runner.capture.config_files import OPERATORS_FILES
from tfstages.runner.job.reporter import Reporter
from tfstages.runner.pipeline import bookkeeping, verify
from tfstages.runner.root import state_health, status
from tfstages.runner.root.containers import containers
from tfstages.runner.root.state_lock import waiting_for_lock
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots import baselines, carry_back
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import EngineError, Listener
from tfstages.terraform.plan import Plan
from tfstages.terraform.stream import Message, Transcript

_PROGRESS: dict[str, events.ProgressStatus] = {
    "apply_start": "running", "apply_complete": "done", "apply_errored": "failed",
    "action_start": "running", "action_complete": "done", "action_errored": "failed",
}  # fmt: skip


class StalePlan(Exception):
    """The engine refused a saved plan, and changed nothing, because the state has changed since it was made."""


class ApplyFailed(Failed):
    """The engine's apply failed. Its errors have already been reported."""

    def __init__(self, outcome: verify.StepOutcome) -> None:
        self.outcome = outcome
        self.errors = outcome.transcript.failures()
        failed = sorted({error.address for error in self.errors if error.address})
        super().__init__(
            f"The apply failed on {listing(failed)}." if failed else f"The apply failed: {self.errors[0].summary}"
        )


class ResultInDoubt(ApplyFailed):
    """The apply's only errors are updates whose results differ from their plans. They have not been reported yet."""


def block_digest(plan: Plan, address: str) -> str:
    """Returns a digest of a resource's block, which tells on resume whether it has been edited."""
    return short_digest(plan.blocks.get(addresses.block_of(address)))


def begin_step(task: Task, kind: events.StepKind, checkpoint: Checkpoint, state: State) -> events.StepStarted:
    """Saves the checkpoint and the state, journals that the step has started, and uploads all that for the team."""
    job = task.job
    job.check_may_change()
    state_health.require_disk_space(job, task.root)
    job.units.before_step(task.root.definition)
    changes = {change.address: change.action for change in checkpoint.changes}
    step = events.StepStarted(
        job.next_number(), kind, task.root.label, task.stage_name, changes, task.root.outputs_baseline
    )
    job.stored.state_before(step.step).write(state.raw, task.root.key)
    job.stored.checkpoint(step.step).save(checkpoint)
    replaced = (change.address for change in checkpoint.changes if change.destroys)
    status.note_step(
        job, task.root, step, checkpoint.snapshot, renews=_has_users(task) and bool(containers(task, replaced))
    )
    job.report.emit(step)
    try:
        job.sharing.before_step(task.root.key, job.deployments_under_way)
        job.check_not_halted()  # Other roots have gone on during the upload.
    except Refused as error:
        job.report.emit(events.StepEnded(step.step, False, root=step.root))
        raise Refused(f"{error} This step was not applied.") from None
    return step


def _has_users(task: Task) -> bool:
    return len(task.job.stages.roots) > 1 and bool(task.job.stages.roots_after(task.root.label))


def take_step(proposal: Proposal) -> None:
    """Applies an approved proposal. Returns only if the state shows all of it done."""
    root = proposal.task.root
    # A state that its backend does not take is left in the folder, under one name for all of that folder's workspaces.
    is_local = root.workdir.backend.type == "local"
    with proposal.task.job.alone(f"apply in {root.key if is_local else root.definition.dir}"):
        _take_step(proposal)
    baselines.record_unchanged(root, proposal.saved, is_applied=True)
    bookkeeping.note_in_effect(proposal.task, proposal.saved)


def _take_step(proposal: Proposal) -> None:
    task, saved = proposal.task, proposal.saved
    job, root = task.job, task.root
    # An unreadable file has to stop this before a step is on record as started.
    declared = declarations.variables(Path(saved.engine.settings.directory), saved.engine.settings.binary.name)
    has_ephemeral = bool(declarations.ephemeral(declared.required()))
    checkpoint = _checkpoint(proposal)
    if proposal.kind == "apply":  # Even an apply that fails can leave them in the state.
        root.inputs.remember(root.state)
    baselines.record_unchanged(root, saved)
    step = begin_step(task, proposal.kind, checkpoint, saved.state)
    if proposal.kind not in ROLLBACK_STEPS:
        holds.end_approved(root, proposal.review)
    report = job.report.about(root.label, task.stage_name, step.step)
    task.advance("applying", only_from=("planning", "review"))
    try:
        transcript = _apply(proposal, step, report, has_ephemeral=has_ephemeral)
    except (Refused, Cancelled):  # while waiting for the lock
        report.emit(events.StepEnded(step.step, False, root=root.label))
        raise
    if diagnostics.plan_is_stale(transcript.failures()) and not transcript.started:
        report.emit(events.StepEnded(step.step, False, root=root.label))
        raise StalePlan

    # Errors can quote secrets that this apply made, and only the state can say which values those are.
    in_doubt = _is_in_doubt(proposal, transcript)
    if not (saved.plan.makes_secrets or in_doubt):
        report.errors(transcript.failures())
    unsaved = state_health.rescue_unsaved_state(root, Path(saved.engine.settings.directory), transcript.state_dump)
    after = None if unsaved else _state_if_readable(task, report)
    outcome = verify.assess(checkpoint, transcript, saved.state, after)
    can_check = in_doubt and after is not None and not outcome.untracked and not job.wants_stop()
    if (saved.plan.makes_secrets or in_doubt) and not can_check:
        report.errors(transcript.failures())
    job.steps_applied += proposal.kind != "metadata" or after is None or after.serial != saved.state.serial
    bookkeeping.before_step_ends(root, step, outcome)
    ok = transcript.ok and not outcome.unfinished and after is not None
    report.emit(events.StepEnded(step.step, ok, outcome.effects, root.label))
    bookkeeping.after_step_ends(task, job.run, job.stored, outcome)
    if can_check:
        raise ResultInDoubt(outcome)
    _raise_unless_done(proposal, outcome, unsaved)


def _is_in_doubt(proposal: Proposal, transcript: Transcript) -> bool:
    """Whether all that failed may in fact have worked. A rollback finds that out in its own verification."""
    updated = {change.address for change in proposal.changes if change.action == "update"}
    errors = transcript.failures()
    doubtful = [error for error in errors if diagnostics.is_inconsistent_result(error) and error.address in updated]
    return proposal.kind == "apply" and bool(errors) and doubtful == errors


def _checkpoint(proposal: Proposal) -> Checkpoint:
    baselines, saved = proposal.task.root.baselines, proposal.saved
    return Checkpoint(
        changes=[*saved.plan.changes, *saved.plan.invocations],
        owners={change.address: change.stage for change in proposal.review.changes},
        baselines={
            change.address: baseline
            for change in saved.plan.changes
            if (baseline := baselines.of(change.previous or change.address, saved.state))
        },
        snapshot=saved.snapshot if proposal.kind in ("apply", "outputs") else None,
        blocks={change.address: block_digest(saved.plan, change.address) for change in saved.plan.changes},
        owes=proposal.owes,
    )


def _apply(proposal: Proposal, step: events.StepStarted, report: Reporter, *, has_ephemeral: bool) -> Transcript:
    task, saved = proposal.task, proposal.saved
    engine = saved.engine.using(dataclasses.replace(saved.engine.settings, supervisor=_CopiesStateBeforeKill(task)))
    listener, output = _listener(proposal, report), task.job.stored.control.apply_output(step.step)
    commands: set[str] = set()

    def listen(message: Message) -> None:
        if message.type == "provision_progress" and message.is_routine:
            commands.add(message.text)
        listener(message)

    def attempt() -> Transcript:
        if saved.import_id is not None:
            return engine.import_object(saved.plan.changes[0].address, saved.import_id)
        return engine.apply(saved.file, listen, output, has_ephemeral=has_ephemeral)

    def apply() -> Transcript:
        return waiting_for_lock(task, attempt)

    config = task.root.config
    before = None if proposal.checkout else config.scan_if_small()
    transcript = carry_back.around(task, proposal.checkout, apply) if proposal.checkout else apply()
    edited = _edits_during(proposal, commands)
    if before and (after := config.scan_if_small()):
        changed = (name for name in after.changed_since(before) if not name.endswith(OPERATORS_FILES))
        config.note_written({name for name in changed if os.path.normpath(config.root / name) not in edited})
    return transcript


def _edits_during(proposal: Proposal, commands: set[str]) -> set[str]:
    """Accepts what an apply has written among the watched files, and returns those that someone else has edited."""
    root, edits = proposal.task.root, proposal.task.job.edits
    sides = ((c.address, side) for c in proposal.saved.plan.changes for side in (c.before, c.after))
    edits.accept_written(written_files.by_resources(sides, root.definition.dir))
    edited = set(edits.found_in(root.label))
    edits.accept_written(own := written_files.named_in(commands, edited))
    return edited - own


def _listener(proposal: Proposal, report: Reporter) -> Listener:
    """Returns a listener that journals the apply's output and each resource's progress."""
    task, plan = proposal.task, proposal.saved.plan
    planned = {change.address for change in (*plan.changes, *plan.invocations)}
    # A replacement reports two completions, and is done only with the second.
    first_half_due = {change.address for change in plan.changes if change.action == "replace" and change.destroys}
    near_secrets = _blocks_near_secrets(proposal)

    def listen(message: Message) -> None:
        address, status = message.address or "", _PROGRESS.get(message.type)
        if message.id and address in plan.secret_ids:
            task.job.secrets.learn(message.id)
        shows_id = status == "done" and message.action != "delete" and addresses.block_of(address) not in near_secrets
        if identity := message.id if shows_id else None:
            message = message._replace(text=f"{message.text} [id={identity}]")
        if status == "done" and address in first_half_due:
            first_half_due.remove(address)
        elif status and address in planned:
            report.emit(events.Progress(task.root.label, address, status, identity))
        report.engine_output(message)

    return listen


def _blocks_near_secrets(proposal: Proposal) -> set[str]:
    """Returns the blocks whose new IDs could be secret: they make a sensitive value, or feed one.

    Such a value is known, and so can be masked, only once the apply has ended.
    """
    plan = proposal.saved.plan
    makers = {addresses.block_of(change.address) for change in plan.changes if change.makes_secret}
    # A random value is its own ID, and a later stage may use it as a secret.
    random = {addresses.block_of(c.address) for c in plan.changes if _is_random(c.address)}
    sources = {*makers, *(f"output.{name}" for name in plan.sensitive_outputs)}
    changed = {addresses.block_of(change.address) for change in plan.changes}
    if not sources or changed <= random | makers:
        return random | makers
    if proposal.kind != "apply":  # Reading the graph only for this would take as long as a plan.
        return changed
    return random | makers | proposal.task.root.graph.dependencies(sources)


def _is_random(address: str) -> bool:
    return addresses.parse(address).parts[-1].name.startswith("random_")


class _CopiesStateBeforeKill:
    """Supervises an apply as the job does, but saves a copy of the state before it lets the engine be killed."""

    def __init__(self, task: Task) -> None:
        self._task = task

    def wants_stop(self) -> bool:
        return self._task.job.wants_stop()

    def wants_kill(self) -> bool:
        job = self._task.job
        if not job.stored.control.force_requested:
            return False
        copy = job.stored.state_copy("before-force").whole
        try:
            copy.write(self._task.root.engine.pull(patience=10).raw)
            where = f"The state as it stood is in {copy}"
        except (EngineError, OSError) as error:
            where = f"{error} The last copy is in {Path(str(copy)).parent}"
        self._task.report.say(f"Forcing the engine to stop. {where}", "warning")
        return job.wants_kill()


def _state_if_readable(task: Task, report: Reporter) -> State | None:
    try:
        return task.root.read_state()
    except EngineError as error:
        report.errors(error.errors)
        return None


def _raise_unless_done(proposal: Proposal, outcome: verify.StepOutcome, unsaved: bool) -> None:
    job, root = proposal.task.job, proposal.task.root
    if unsaved:
        root.report.fault("unsaved state", state_health.describe_unsaved(root))
        raise NeedsRecovery("The state could not be saved. Once the backend is back, run `tfstages recover`.")
    if outcome.untracked:
        root.report.fault("unrecorded", state_health.describe_untracked(outcome.untracked))
        stop = Cancelled if job.wants_stop() else NeedsRecovery
        raise stop("The engine stopped before it had recorded everything. Run `tfstages recover`.")
    if not outcome.transcript.ok:
        job.check_cancel()
        raise ApplyFailed(outcome)
    if outcome.after is None:
        raise NeedsRecovery("The apply ended, but the state cannot be read, so its result is not verified.")
    if gone := sorted(proposal.skipped - {item.address for item in outcome.after.objects}):
        raise Failed(f"The engine deleted {listing(gone)}, which lay outside the targets and was not in the review.")
    # A rollback compares every resource with the checkpoint afterwards, and reports on each.
    if outcome.unfinished and proposal.kind != "revert":
        raise Failed(
            f"The engine reported success but did not carry out what it planned for {listing(outcome.unfinished)}. "
            "It skips what lies outside the targets: add that to a stage."
        )
