"""Carries out an approved rollback plan in one root: it reverts first, and removes second."""

from collections.abc import Container

from msgspec import structs

from tfstages.model.errors import Refused
from tfstages.model.events import Result
from tfstages.model.resources import DESTRUCTIVE, ResourceChange
from tfstages.model.review import Review
from tfstages.model.stages import Stage
from tfstages.model.text import listing
from tfstages.runner.baselines.checkout import Checkout, todays_files
from tfstages.runner.pipeline import moved_blocks
from tfstages.runner.pipeline.approval import Approval
from tfstages.runner.pipeline.carry_out import carry_out
from tfstages.runner.pipeline.proposal import Proposal, described, described_change
from tfstages.runner.pipeline.step import ApplyFailed
from tfstages.runner.rollback import new_keys, removals, verdicts
from tfstages.runner.rollback.links import mentioned
from tfstages.runner.rollback.plan import RollbackPlan
from tfstages.runner.rollback.reverts import Reverts, Trial, keeps_provisioners
from tfstages.runner.rollback.run_changes import RunChanges, Undo, recreates
from tfstages.runner.roots import planning
from tfstages.runner.roots.saved_plan import SavedPlan
from tfstages.runner.roots.task import Task
from tfstages.terraform.diagnostics import Diagnostic, explain
from tfstages.terraform.engine import EngineError, PlanRequest


class Execution:
    """How far a rollback plan has been carried out."""

    def __init__(self, plan: RollbackPlan, changes: RunChanges, reverts: Reverts, approval: Approval) -> None:
        self._plan = plan
        self._changes = changes
        self._reverts = reverts
        self._approval = approval
        self._previews = {item.undo: item.preview for item in plan.items}
        self._along = {item.undo: list(item.takes_along) for item in plan.items}
        self._to_revert = [item.undo for item in plan.active if item.undo.is_revert]
        self._to_remove = [item.undo for item in plan.active if item.undo.is_removal]
        self._created = {undo.address for undo in self._to_remove}
        self._applied: dict[Undo, ResourceChange] = {}
        self._causes: dict[Undo, str] = {}
        self._awaiting = {item.undo for item in plan.active if item.awaits_upstream}
        self._blocked = set(self._awaiting)

    @property
    def left(self) -> list[Undo]:
        """What it has yet to undo."""
        return [*self._to_revert, *self._to_remove]

    @property
    def awaiting(self) -> list[Undo]:
        """The reverts that are left of those that come after something in another root."""
        return [undo for undo in self._to_revert if undo in self._awaiting]

    @property
    def reverted(self) -> list[Undo]:
        """What it has applied a baseline to."""
        return list(self._applied)

    def take_up_awaiting(self) -> None:
        """Stops waiting for the roots upstream, except where something there has not been made again."""
        new_keys.follow(self._changes, self._reverts)
        pending = self._changes.links.upstream.pending
        blocked = {undo for undo in self.awaiting if self._reverts.awaits_upstream(undo)}
        self._blocked = blocked | {undo for undo in self.awaiting if self._reverts.needs(undo, blocked)}
        for undo in self._blocked:
            held = mentioned(pending, undo.first_change.before)
            target = pending[held[0]] if held else "something in a root that it needs"
            self._causes[undo] = f"it has to point at {target}, which is not back"

    def advance(self, stage: Stage | None, due: Container[str | None], *, may_remove: bool = True) -> bool:
        """Undoes, as steps of `stage`, what can be undone by now in the `due` stages. Returns whether it did any."""
        task = self._changes.task.in_stage(stage)
        waiting = len(self.left)
        reverts = [undo for undo in self._to_revert if undo.stage in due and undo not in self._blocked]
        try:
            for baseline in dict.fromkeys(undo.baseline for undo in reverts):
                self._revert(task, [undo for undo in reverts if undo.baseline == baseline])
            self._remove(task, [undo for undo in self._to_remove if undo.stage in due and may_remove])
        except ApplyFailed as failure:
            self._note_refusals(failure.errors)
            raise
        return len(self.left) < waiting

    def _note_refusals(self, errors: list[Diagnostic]) -> None:
        """Keeps what the provider said of each resource that it failed on, and the next step, for its verdict."""
        for item in self._plan.active:
            for error in errors:
                if error.address in (item.undo.address, item.undo.then):
                    cause = f"it failed with: {error.summary.rstrip('.')}"
                    advice = explain(error.summary, error.detail, error.address)
                    self._causes[item.undo] = f"{cause}. {advice}" if advice else cause

    def verdicts(self, stopped: str = "") -> list[Result]:
        """Returns the verdict on each resource. `stopped` says why the rollback ended early, if it did."""
        blocks, as_applied = self._reverts.blocks, self._reverts.as_applied
        return verdicts.after_execution(
            self._plan, self._changes, blocks, self._applied, self._causes, stopped, as_applied
        )

    def _revert(self, task: Task, undos: list[Undo]) -> None:
        while undos:
            trial = self._reverts.trial(undos, self._along)
            self._causes |= trial.failing
            if any([self._take_creations_along(undo) for undo in trial.failing]):  # noqa: C419 - each gets its turn
                continue
            ready = [undo for undo, change in trial.matching.items() if not self._must_wait(undo, change, trial)]
            if len(ready) == len(undos):
                break
            undos = ready
        if not undos:
            return
        # As in a plain apply, what depends on an object is destroyed before the object is.
        doomed = [undo for undo, change in trial.matching.items() if change.action == "replace"]
        doomed += [taken for undo in undos for taken in self._along[undo]]
        users = {item.address for undo in doomed for item in self._changes.dependents(undo)}
        self._remove(task, [undo for undo in self._to_remove if undo.address in users and undo not in doomed])

        def propose() -> Proposal:
            trial = self._reverts.trial(undos, self._along)
            if trial.saved is None or len(trial.matching) < len(undos):
                raise Refused(f"Things changed while the rollback was under way: {listing(trial.failing.values(), 1)}.")
            self._applied |= trial.matching
            for undo in self._changes.rekeyed.intersection(undos):
                if preview := self._previews[undo]:
                    self._approval.add(task.root.label, [structs.replace(preview, address=undo.then)])
            names = {name for undo in undos for name in (undo.address, self._changes.place_of(undo))}
            review = self._review(task, "Put back", trial.saved, trial.aliases, names)
            return Proposal(task, trial.saved, "revert", review, trial.aliases, trial.checkout)

        try:
            proposal = carry_out(propose, self._approval)
        finally:
            self._to_revert = [undo for undo in self._to_revert if undo not in undos]
        # The old configuration knew moved resources by their old addresses.
        if any(change.previous for change in proposal.saved.plan.changes):
            moved_blocks.settle(task, self._approval)
            self._move_forward(task.in_stage(None), proposal.saved)

    def _move_forward(self, task: Task, reverted: SavedPlan) -> None:
        """Repeats the moves whose `moved` blocks are gone from today's files, or the next apply would destroy them."""
        present = task.root.state.managed
        moves = {c.address: c.previous for c in reverted.plan.changes if c.previous and c.address in present}
        if not (moves := {then: now for then, now in moves.items() if now not in present}):
            return

        def propose() -> Proposal:
            request = PlanRequest((*moves, *moves.values()), refresh_only=True)
            saved = planning.plan(task, request, engine=checkout.engine, trial=True)
            return Proposal(task, saved, "moves", Review("Moves", changes=described(task, saved)), checkout=checkout)

        try:
            checkout = Checkout(task, todays_files(task))
            checkout.initialise()
            checkout.set_moves(moves)
            propose()
        except (EngineError, Refused):  # as when today's files have the old addresses again
            task.report.say(f"Left at its old address: {listing(moves)}. Check that your files match.", "warning")
            return
        carry_out(propose, self._approval)

    def _take_creations_along(self, undo: Undo) -> bool:
        """Tries removing new instances in a revert's own plan: what reads them all gets its old values only so."""
        if self._along[undo] or self._reverts.needs(undo, self._to_revert):
            return False
        taken = self._reverts.needs(undo, self._to_remove)
        trial = self._reverts.trial([undo], {undo: taken})
        if undo in trial.matching and keeps_provisioners(trial, taken, self._plan.todays_blocks):
            self._along[undo] = taken
        return bool(self._along[undo])

    def _must_wait(self, undo: Undo, change: ResourceChange, trial: Trial) -> bool:
        """Whether a dependency is still to be made again, or its revert is what triggers this one."""
        pending = self._reverts.needs(undo, [other for other in self._to_revert if other not in trial.matching])
        preview = self._previews[undo]
        untriggered = change.action == "none" and preview is not None and preview.action != "none"
        return any(recreates(self._previews[other]) or untriggered for other in pending)

    def _remove(self, task: Task, undos: list[Undo]) -> None:
        changes = self._changes
        self._to_remove = [undo for undo in self._to_remove if changes.is_in_state(undo)]
        users = changes.links.users
        self._causes |= {undo: f"{users[undo.address]} still uses it" for undo in undos if undo.address in users}
        ready = [undo for undo in undos if undo in self._to_remove and undo.address not in users]
        while True:
            names = {undo.address for undo in ready}
            not_yet = {undo.address for undo in (*self._to_revert, *self._to_remove)} - names
            in_use = {
                undo: dependents
                for undo in ready
                if (dependents := [item.address for item in changes.dependents(undo) if item.address in not_yet])
            }
            if not in_use:
                break
            self._causes |= {undo: f"{listing(names)} still depends on it" for undo, names in in_use.items()}
            ready = [undo for undo in ready if undo not in in_use]
        if not ready:
            return
        try:
            removals.exact_plan(changes, ready)
        except Refused as error:
            self._causes |= dict.fromkeys(ready, str(error))
            free = [undo for undo in ready if all(item.address in names for item in changes.dependents(undo))]
            if free and len(free) < len(ready):
                self._remove(task, free)
            return

        def propose() -> Proposal:
            saved, checkout = removals.exact_plan(changes, ready)
            return Proposal(task, saved, "remove", self._review(task, "Remove", saved, {}, set()), checkout=checkout)

        carry_out(propose, self._approval)
        self._to_remove = [undo for undo in self._to_remove if undo not in ready]

    def _review(self, task: Task, title: str, saved: SavedPlan, aliases: dict[str, str], reverted: set[str]) -> Review:
        review = Review(title, stage=task.stage_name)
        for raw in saved.plan.changes:
            name = aliases.get(raw.address, raw.address)
            if raw.action in (*DESTRUCTIVE, "forget") and name not in self._created | reverted:
                raise Refused(f"The rollback would {raw.action} {name}, which it was not meant to touch.")
            undo = self._changes.standing.get(name)
            change = described_change(task, raw, undo.owner if undo else None, saved.plan)
            change.address, change.previous = name, None
            review.changes.append(change)
        return review
