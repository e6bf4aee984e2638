"""How one root differs from the way it stood after a run, as changes that the rollback's planner can undo."""

import contextlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.errors import Refused
from tfstages.model.ownership import Ownership
from tfstages.model.resources import Action, ResourceChange, State, StateObject
from tfstages.model.run import NetKind, StepRef
from tfstages.model.text import labelled, listing
from tfstages.runner.rollback import sightings
from tfstages.runner.rollback.run_changes import RunChanges, Undo
from tfstages.runner.rollback.sightings import Sighting
from tfstages.runner.rollback.timeline import Since, Trail
from tfstages.runner.roots import endings, planning
from tfstages.runner.roots.task import Task
from tfstages.terraform.engine import EngineError, PlanRequest
from tfstages.terraform.state import attributes_in

_ACTIONS: dict[NetKind, Action] = {"deleted": "delete", "replaced": "replace"}


class Target(NamedTuple):
    """How a root stood after a run."""

    run: int
    state: State
    baselines: Mapping[str, str]
    outputs_baseline: str | None = None


class ChangesSince(RunChanges):
    """Everything that has happened in the task's root since a run, by later steps or outside tfstages."""

    subject = "a later run"
    is_own_run = True

    def __init__(self, task: Task, target: Target, since: Since | None) -> None:
        self._target = target
        self._trails = self._with_untouched(task.root.state, since)
        self._foreign: set[Undo] = set()  # whose object someone else has made
        self._states_left: dict[str, State | None] = {}
        self.saw_drift = True  # False if the providers could not be asked
        self.outside_note = f"changed outside tfstages since run {target.run}"
        super().__init__(task)

    def _with_untouched(self, state: State, since: Since | None) -> list[Trail]:
        """Returns a trail for each resource that there was then, that there is now, or that a step has touched."""
        trails = [*since.trails.values()] if since else []
        taken = {trail.address for trail in trails}
        for trail in (*trails, *(since.displaced if since else ())):
            is_gone = trail.address not in state.managed or trail not in trails
            if is_gone and trail.original not in taken and trail.original not in state.managed:
                trail.address = trail.original  # It can be made again where it was.
        trails += since.displaced if since else []
        then, now = {trail.original for trail in trails}, {trail.address for trail in trails}
        untouched = (self._target.state.managed.keys() - then) | (state.managed.keys() - now)
        return trails + [Trail(name, name) for name in sorted(untouched)]

    def _collect(self, baseline: str | None) -> list[Undo]:
        self.task.job.secrets.learn(list(self._target.state.secrets))
        self._then = {name: Sighting(*found) for name, found in attributes_in(self._target.state).items()}
        self._now = self._look()
        self._owners = Ownership(self.task.root.stages, [trail.address for trail in self._trails])
        # Moves can put two resources at one address in turn. The first of each order has the address.
        oldest_first = sorted(self._trails, key=_began_as_new)
        by_original = {trail.original: trail for trail in reversed(oldest_first)}
        by_address = {trail.address: trail for trail in reversed(self._trails)}
        found = []
        for trail in self._trails:
            then = self._target.state.managed.get(trail.original) if by_original[trail.original] is trail else None
            if by_address[trail.address] is trail:
                found.append(self._undo_of(trail, then))
            elif then:
                found.append(undo := self._make(Trail(trail.original, trail.original), "forgotten", None, None))
                self.obstacles[undo] = "it is gone, and another resource has its address now"
        return [undo for undo in found if undo]

    def _is_standing(self, undo: Undo) -> bool:
        return undo not in self.obstacles or undo.kind != "forgotten"

    def _look(self) -> dict[str, Sighting]:
        """Returns each resource as its provider has it now, or as the state has it if they cannot be asked."""
        if not self.state.managed:
            return {}
        # Targeted, so that a stage which cannot be planned yet does not stand in the way.
        request = PlanRequest(self.state.targets_for(set(self.state.managed)), refresh_only=True)
        try:
            shown = planning.plan(self.task, request, trial=True).plan.prior
        except EngineError as error:
            self.saw_drift = False
            self.warnings.append(
                f"Drift in {self.task.root.label or 'the root'} was not looked for, since today's files cannot be "
                f"planned: {error.errors[0].summary}"
            )
            shown = self._values_at_start
        return {name: Sighting(item.get("values") or {}, item.get("sensitive_values")) for name, item in shown.items()}

    def _undo_of(self, trail: Trail, then: StateObject | None) -> Undo | None:
        """Returns what it takes to put one resource back, or None if it is as it was."""
        steps = [(self._change_in(step, effect.address), effect.finished) for step, effect in trail.effects]
        changes = [change for change, _ in steps]
        old, now = self._then[trail.original] if then else None, self._now.get(trail.address)
        current = self.state.managed.get(trail.address) if now else None
        baseline = self._baseline(trail) if then else None
        altered = sightings.differing(old and old.attributes, now and now.attributes)
        stepped = sightings.set_by(changes)
        if old and now:  # A step that turned null into false meant it.
            altered |= {name for name in stepped if old.attributes.get(name) != now.attributes.get(name)}
        unset = self._not_configured(trail, baseline, altered - stepped)
        if (kind := self._kind(trail, then, current, altered - unset)) in (None, "moved") and unset:
            self._note_unset(trail, unset)
        if kind is None:
            return None
        expected = self._expected_object(trail, then, changes)
        held = self.state.managed.get(trail.address)
        is_foreign = (expected is None or expected.id != held.id) if held else kind == "created" and not changes
        outside = sightings.changed_outside(old, steps, now)
        outside -= self._not_configured(trail, baseline, outside)
        first = next((change for change in reversed(changes) if change.after), None)
        if old and kind in ("updated", "replaced", "deleted"):
            action = _ACTIONS.get(kind, "update")
            first = sightings.as_one_change(trail.address, action, old, changes, now, (altered - unset) & outside)
        is_outside = bool(outside or is_foreign or (expected and not current))
        undo = self._make(trail, kind, first, baseline, self.outside_note * is_outside)
        if is_foreign:
            self._foreign.add(undo)
        if obstacle := self._obstacle(undo, then):
            self.obstacles[undo] = obstacle
        return undo

    def _make(
        self, trail: Trail, kind: NetKind, first: ResourceChange | None, baseline: str | None, remark: str = ""
    ) -> Undo:
        owner = self._owners.owner(trail.address) if kind != "invoked" else trail.effects[0][1].owner
        step = trail.effects[0][0] if trail.effects else StepRef("", 0)
        first = first or ResourceChange(trail.address, "none")
        label = self.task.root.label
        return Undo(
            label, trail.address, trail.original, owner, owner, kind, trail.kinds, step, first, baseline, remark
        )

    def _kind(
        self, trail: Trail, then: StateObject | None, current: StateObject | None, altered: set[str]
    ) -> NetKind | None:
        kinds = trail.kinds
        if "invoked" in kinds:
            return "invoked"
        if then is None:
            if any(item.address == trail.address for item in self.state.objects):
                return "imported" if "imported" in kinds else "created"
            return "lost" if kinds[-1:] == ("lost",) else "forgotten" if kinds[-1:] == ("forgotten",) else None
        is_same = current is not None and current.id == then.id and {"replaced", "created"}.isdisjoint(kinds)
        if not is_same:
            return "forgotten" if "forgotten" in kinds else "replaced" if current else "deleted"
        # Equal values say nothing of an attribute that no state holds.
        if altered or ("updated" in kinds and self.task.root.schema_of(trail.address).write_only):
            return "updated"
        return "moved" if trail.address != trail.original else None

    def _baseline(self, trail: Trail) -> str | None:
        """Returns the likeliest snapshot. A wrong one does no harm, since its plan must give the old values."""
        record = self.task.root.baselines.records.get(trail.address)
        later = trail.effects[0][1].baseline if trail.effects else record.snapshot if record else None
        return self._target.baselines.get(trail.original) or later

    def _not_configured(self, trail: Trail, baseline: str | None, names: set[str]) -> set[str]:
        """Returns those of these attributes that the provider fills in, as it does when a neighbour is applied."""
        if not names:
            return set()
        schema, arguments = self.task.root.schema_of(trail.address), set()
        with contextlib.suppress(Refused):  # The planner says that the snapshot is gone.
            blocks = self.task.root.records.snapshots.load(baseline).arguments if baseline else {}
            arguments = set(blocks.get(addresses.block_of(trail.original), ()))
        return names & {*schema.computed_only, *(set(schema.optional_computed) - arguments)}

    def _note_unset(self, trail: Trail, names: set[str]) -> None:
        if settable := sorted(names - set(self.task.root.schema_of(trail.address).computed_only)):
            self.warnings.append(
                f"{labelled(self.task.root.label, trail.address)} differs from run {self._target.run} in what its "
                f"configuration does not set, and that stays: {listing(settable, 4)}."
            )

    def _expected_object(
        self, trail: Trail, then: StateObject | None, changes: list[ResourceChange]
    ) -> StateObject | None:
        """Returns the object that would be there if only tfstages had made and destroyed objects."""
        expected = then
        for (step, effect), change in zip(trail.effects, changes, strict=True):
            is_ours = expected is not None and str(values.child(change.before, "id")) == expected.id
            renames = is_ours and any(found.path == ("id",) for found in change.differences())
            if effect.kind in ("deleted", "forgotten"):
                expected = None
            elif effect.kind in ("created", "replaced") or (effect.kind == "updated" and renames):
                expected = self._left_by(step.job, effect.address) or self._left_by(step.job, change.address)
        return expected

    def _left_by(self, job_id: str, address: str) -> StateObject | None:
        root, store = self.task.root, self.task.job.store
        if job_id not in self._states_left:
            self._states_left[job_id] = endings.state_left_by(store.job(job_id), root.label, root.key)
        if state := self._states_left[job_id]:
            return state.managed.get(address)
        joined = store.job(job_id).joined()
        left = (store.job(joined.id).fingerprints(root.key).load() or {}).get(address) if joined else None
        return StateObject(address, left.digest, left.id) if left and left.digest != "absent" else None

    def _obstacle(self, undo: Undo, then: StateObject | None) -> str:
        if undo.is_removal and undo in self._foreign:
            return "someone else made it, so it is left alone"
        if not (undo.is_revert and then):
            return ""
        if undo.then != undo.address and undo.then in self.state.managed:
            return f"another resource has its old address, {undo.then}"
        for item in self.state.managed.values() if undo.kind == "deleted" and undo.remark else ():
            is_new = item.address not in self._target.state.managed
            if (
                is_new
                and then.id
                and (item.id, addresses.type_of(item.address)) == (then.id, addresses.type_of(undo.address))
            ):
                return f"it was moved to {item.address}"
        if undo.baseline is None:
            return f"the configuration that it had after run {self._target.run} is not known"
        return ""

    def reason_for(self, undo: Undo) -> str:
        """Returns why a resource is in the review."""
        return undo.kind if undo.remark else f"{undo.kind} since run {self._target.run}"  # The remark names the run.

    def has_new_identity(self, undo: Undo) -> bool:
        """Whether the object from the end of the run is gone, by now or by this rollback's doing so far."""
        net = self.task.job.run.changes.get((undo.root, undo.address))
        return undo.kind in ("replaced", "deleted") or bool(net and {"created", "replaced"} & set(net.kinds))

    def state_before(self, undo: Undo) -> State:
        """Returns the state at the end of the run."""
        return self._target.state

    def outputs_before(self) -> tuple[dict[str, Any], str | None]:
        """Returns the root's outputs at the end of the run, and the snapshot that they came from if known."""
        return self._target.state.outputs, self._target.outputs_baseline

    def changed_since(self, undo: Undo) -> bool:
        """Whether the resource has been changed outside tfstages since the run."""
        return bool(undo.remark)

    def is_another_object(self, undo: Undo) -> bool:
        """Whether someone else has made the object that is at this address now."""
        return undo in self._foreign

    def baselines_of(self, names: list[str]) -> list[str]:
        """Returns the snapshots that these resources matched at the end of the run."""
        return sorted({found for name in names if (found := self._target.baselines.get(self.moves.get(name, name)))})

    def may_replace(self, undo: Undo) -> bool:
        """Whether a revert may destroy the object that is there now."""
        return undo not in self._foreign


def _began_as_new(trail: Trail) -> bool:
    return trail.kinds[:1] in (("created",), ("imported",), ("lost",)) or (
        not trail.kinds and trail.address == trail.original
    )
