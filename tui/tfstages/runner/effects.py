"""Verifies a step: what was planned, against what the engine reported and what the state now holds."""

from dataclasses import dataclass, field

from tfstages.model.events import Effect, EffectKind, StepStarted
from tfstages.model.resources import ResourceChange, State
from tfstages.model.run import Run
from tfstages.runner import owed, troubles
from tfstages.runner.job import Job
from tfstages.runner.planner import Planner
from tfstages.store import checkpoints
from tfstages.store.checkpoints import Checkpoint, Fingerprint, StepFiles, Unrecorded
from tfstages.store.files import write_private
from tfstages.terraform.stream import Transcript

_HOOKS = {"create": ("create",), "update": ("update",), "delete": ("delete",), "replace": ("create", "delete")}


@dataclass
class Outcome:
    checkpoint: Checkpoint
    transcript: Transcript
    before: State
    after: State | None  # None if it could not be read or written
    effects: list[Effect] = field(default_factory=list)
    finished: list[str] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)
    unrecorded: list[Unrecorded] = field(default_factory=list)


def assess(checkpoint: Checkpoint, transcript: Transcript, before: State, after: State | None) -> Outcome:
    outcome = Outcome(checkpoint, transcript, before, after)
    deposed = {(item.address, item.deposed) for item in (after.objects if after else ())}
    for change in checkpoint.changes:
        if change.deposed:
            if change.key in deposed:
                outcome.unfinished.append(change.address)
            continue
        resource = _Resource(change, transcript, before, after)
        (outcome.finished if resource.is_finished else outcome.unfinished).append(change.address)
        name = checkpoint.aliases.get(change.address, change.address)
        previous = change.previous if resource.has_moved and name == change.address else None
        for kind in resource.effects() or (["moved"] if previous else []):
            owner, baseline = checkpoint.owners.get(name), checkpoint.baselines.get(change.address)
            outcome.effects.append(Effect(name, kind, owner, previous, baseline, resource.is_finished))
            previous = None
        if resource.is_unrecorded:
            known_id = None if change.has_secret_id else transcript.ids.get(change.address)
            outcome.unrecorded.append(Unrecorded(change.address, resource.saw("completed", "create"), known_id))
    return outcome


class _Resource:
    def __init__(self, change: ResourceChange, transcript: Transcript, before: State, after: State | None) -> None:
        self._change = change
        self._transcript = transcript
        self._state_known = after is not None
        self._old = before.managed.get(change.previous or change.address)
        self._new = after.managed.get(change.address) if after else None
        self.has_moved = bool(change.previous) and (
            after is None or change.previous not in after.managed or transcript.ok
        )

    def saw(self, hook: str, action: str) -> bool:
        return (self._change.address, action) in getattr(self._transcript, hook)

    @property
    def _differs(self) -> bool:
        return self._new is not None and (self._old is None or self._old.digest != self._new.digest)

    @property
    def _has_new_object(self) -> bool:
        if not self._state_known:
            return self.saw("started", "create")
        recorded = self._new is not None and self._transcript.ids.get(self._change.address) in (None, self._new.id)
        return self._differs or (recorded and self.saw("completed", "create") and self._transcript.code >= 0)

    @property
    def _is_gone(self) -> bool:
        return self._new is None if self._state_known else self.saw("completed", "delete")

    @property
    def is_finished(self) -> bool:
        action = self._change.action
        if action == "invoke":
            return self.saw("completed", "invoke") and not self.saw("errored", "invoke")
        if action == "replace" and self.saw("completed", "create"):
            return self._has_new_object and not (self._new and self._new.tainted)
        if action in ("delete", "forget"):
            return self._is_gone
        if action == "update" and self._transcript.ok and all(found.unknown for found in self._change.differences()):
            return True  # If the unknown values turn out to be the present ones, the engine silently does nothing.
        return not self._is_gone and all(self.saw("completed", hook) for hook in _HOOKS.get(action, ()))

    @property
    def is_unrecorded(self) -> bool:
        if not self._state_known or not self.saw("started", "create") or self._has_new_object:
            return False
        # An engine that lived to report a failed creation has recorded whatever the provider gave it.
        return self._transcript.code < 0 or not self.saw("errored", "create")

    def effects(self) -> list[EffectKind]:
        change = self._change
        if change.action == "invoke":
            return ["invoked"] if self.saw("started", "invoke") else []
        found: list[EffectKind] = ["imported"] if change.importing and not self._is_gone else []
        if change.forgets_old and (self._is_gone or self._has_new_object):
            found.append("forgotten")
        if change.action in ("create", "replace") and self.saw("started", "create") and self._has_new_object:
            return [*found, "replaced" if change.destroys else "created"]
        if change.action == "update" and self.saw("started", "update"):
            return [*found, "updated"] if self._differs or self.saw("completed", "update") else found
        if change.action in ("delete", "replace") and self.saw("started", "delete") and self._is_gone:
            found.append("deleted")
        if change.action == "forget" and self._is_gone:
            found.append("forgotten")
        return [*found, "lost"] if self.saw("started", "create") else found


def note_debts(planner: Planner, step: StepStarted, outcome: Outcome) -> None:
    """Records what later commands must not miss, before the step is journalled as ended and `recover` passes it by."""
    owed.record(planner, outcome.checkpoint.owes, outcome.effects, undoing=step.kind in ("revert", "remove"))
    if outcome.unrecorded:
        checkpoints.save(planner.deployment.files.unrecorded, outcome.unrecorded)


def record(job: Job, planner: Planner, run: Run, files: StepFiles, outcome: Outcome) -> None:
    """Brings the records beside the journal up to date. `run` already has the step's effects."""
    deployment, before, after = planner.deployment, outcome.before, outcome.after
    aliases = outcome.checkpoint.aliases
    moves = {change.address: change.previous for change in outcome.checkpoint.changes if change.previous}
    changed = {effect.address for effect in outcome.effects if effect.kind not in ("moved", "lost")}
    _record_fingerprints(job, planner, run, outcome, changed, moves)
    if after is None:
        return
    write_private(files.state_after, after.raw, durable=False)
    deployment.observe(after)
    # A kill can truncate a local state, and that must not become what we expect to find.
    if outcome.transcript.code >= 0 or not troubles.describe_loss(deployment):
        troubles.remember_state(job, deployment, applied=True)
    planner.baselines.follow(before, after, changed | {old for old, name in aliases.items() if name in changed}, moves)
    if snapshot := outcome.checkpoint.snapshot:
        made = [effect.address for effect in outcome.effects if effect.kind in ("created", "replaced")]
        planner.baselines.record([*outcome.finished, *made], snapshot, after)
    if suspects := checkpoints.load(deployment.files.may_exist, list[Unrecorded]):
        checkpoints.save(deployment.files.may_exist, [item for item in suspects if item.address not in changed])


def _record_fingerprints(
    job: Job, planner: Planner, run: Run, outcome: Outcome, changed: set[str], moves: dict[str, str]
) -> None:
    file = checkpoints.fingerprints_file(job.store.job(run.first_job.job), planner.deployment.key)
    left = checkpoints.load(file, dict[str, Fingerprint]) or {}
    for touch in run.touches.values():
        if touch.root != planner.label:
            continue
        address, after = touch.address, outcome.after
        was = moves.get(address, address)
        if was != address and was in left:
            left[address] = left.pop(was)
        known, earlier = left.get(address), outcome.before.managed.get(was)
        if after is None:
            if address in changed:
                left[address] = Fingerprint("", outcome.transcript.ids.get(address))
        elif address in changed or known is None or (earlier and earlier.digest == known.digest):
            current = after.managed.get(address) or after.managed.get(touch.original)
            left[address] = Fingerprint(current.digest, current.id) if current else Fingerprint("absent", None)
    checkpoints.save(file, left)
