"""Brings the records beside the journal up to date after a step, whether its own runner or `recover` ends it."""

from tfstages.model.commands import Rollback
from tfstages.model.events import StepStarted
from tfstages.model.run import ROLLBACK_STEPS, Run
from tfstages.records.checkpoints import Fingerprint
from tfstages.records.jobs import JobRecord
from tfstages.runner.approval import holds
from tfstages.runner.pipeline.verify import StepOutcome
from tfstages.runner.planning import owed_replacements
from tfstages.runner.root import state_health, status
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.session import RootSession
from tfstages.runner.root.task import Task


def before_step_ends(root: RootSession, step: StepStarted, outcome: StepOutcome) -> None:
    """Records what later commands must not miss. This comes first, since `recover` ignores a step that has ended."""
    owed_replacements.record(root, outcome.checkpoint.owes, outcome.effects, undoing=step.kind in ROLLBACK_STEPS)
    if step.kind == "destroy":  # No files describe the whole root now.
        root.records.outputs_baseline.delete()
    if outcome.untracked:
        root.records.untracked.save(outcome.untracked)


def after_step_ends(task: Task, run: Run, job: JobRecord, outcome: StepOutcome) -> None:
    """Records the new state, baselines and fingerprints. `job` took the step, and `run` already has its effects."""
    root, before, after = task.root, outcome.before, outcome.after
    aliases = outcome.checkpoint.aliases
    moves = {change.address: change.previous for change in outcome.checkpoint.changes if change.previous}
    changed = {effect.address for effect in outcome.effects if effect.changed_state}
    _record_fingerprints(task, run, outcome, changed, moves)
    if after is None:
        return
    job.state_copy("latest").write(after.raw, root.key)
    root.observe(after)
    status.update(task.job, root)
    # A kill can truncate a local state, and that must not become what we expect to find.
    if outcome.transcript.code >= 0 or not state_health.describe_loss(root):
        state_health.remember_state(task.job, root, applied=True)
    root.baselines.follow(before, after, changed | {old for old, name in aliases.items() if name in changed}, moves)
    if snapshot := outcome.checkpoint.snapshot:
        made = [effect.address for effect in outcome.effects if effect.kind in ("created", "replaced")]
        root.baselines.record([*outcome.finished, *made], snapshot, after)
    if suspects := root.records.may_exist.load():
        root.records.may_exist.save([item for item in suspects if item.address not in changed])


def note_in_effect(task: Task, saved: SavedPlan) -> None:
    """Records the inputs, the source of the outputs and the holds that end, once the state is all that a plan has."""
    root = task.root
    if saved.snapshot is None:
        return
    root.inputs.remember(root.state)
    if not isinstance(task.job.command, Rollback):
        holds.end_unasked(root, saved)
    if saved.request.targets is None and root.outputs_baseline != saved.snapshot:
        root.records.outputs_baseline.save(saved.snapshot)


def _record_fingerprints(task: Task, run: Run, outcome: StepOutcome, changed: set[str], moves: dict[str, str]) -> None:
    document = task.job.store.job(run.first_job.id).fingerprints(task.root.key)
    left = document.load() or {}
    planned_as = {name: planned for planned, name in outcome.checkpoint.aliases.items()}
    for change in run.changes_in(task.root.label):
        address, after = change.address, outcome.after
        was = moves.get(address, address)
        if was != address and was in left:
            left[address] = left.pop(was)
        known, earlier = left.get(address), outcome.before.managed.get(was)
        if after is None:
            if address in changed:
                left[address] = Fingerprint("", outcome.transcript.ids.get(address))
        elif address in changed or known is None or (earlier and earlier.digest == known.digest):
            places = address, change.original, planned_as.get(address, address)
            current = next((after.managed[place] for place in places if place in after.managed), None)
            left[address] = Fingerprint(current.digest, current.id) if current else Fingerprint("absent", None)
    document.save(left)
