"""Verifies a step: compares what was planned with what the engine reported and what the state now holds."""

from dataclasses import dataclass, field

from tfstages.model.events import Effect, EffectKind
from tfstages.model.resources import ResourceChange, State
from tfstages.records.checkpoints import Checkpoint
from tfstages.records.deployments import Untracked
from tfstages.terraform.stream import Transcript

_HOOKS = {"create": ("create",), "update": ("update",), "delete": ("delete",), "replace": ("create", "delete")}


def hooks_of(action: str) -> tuple[str, ...]:
    """Returns the operations that the engine reports for a planned action."""
    return ("invoke",) if action == "invoke" else _HOOKS.get(action, ())


@dataclass
class StepOutcome:
    """What a step did, by the engine's own account and by the state."""

    checkpoint: Checkpoint
    transcript: Transcript
    before: State
    after: State | None  # None if it could not be read or written
    effects: list[Effect] = field(default_factory=list)
    finished: list[str] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)
    untracked: list[Untracked] = field(default_factory=list)


def assess(checkpoint: Checkpoint, transcript: Transcript, before: State, after: State | None) -> StepOutcome:
    """Returns which of a step's planned changes were made, which were not, and what may exist outside the state."""
    outcome = StepOutcome(checkpoint, transcript, before, after)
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
        owner, baseline = checkpoint.owners.get(name), checkpoint.baselines.get(change.address)
        kinds = resource.effects()
        for kind in kinds or (["moved"] if previous else []):
            outcome.effects.append(Effect(name, kind, owner, previous, baseline, resource.is_finished))
            previous = None
        if not kinds and (resource.saw("started", "update") or resource.saw("started", "delete")):
            # A failed helm upgrade, for one, changes the cluster and not the state.
            outcome.effects.append(Effect(name, "updated", owner, None, baseline, unseen=True))
        if resource.is_untracked:
            known_id = None if change.has_secret_id else transcript.ids.get(change.address)
            outcome.untracked.append(Untracked(change.address, resource.saw("completed", "create"), known_id))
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
        address, reported = self._change.address, getattr(self._transcript, hook)
        # A creation that takes over what a failed install left is an update to the engine.
        if action == self._change.action == "create" and (address, "update") in reported:
            return True
        return (address, action) in reported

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
    def is_untracked(self) -> bool:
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
