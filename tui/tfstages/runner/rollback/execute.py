"""Carries out an approved rollback in one root, and compares the result with the checkpoint."""

import contextlib
from typing import Any

from tfstages.model import address as addresses
from tfstages.model.errors import Refused
from tfstages.model.resources import DESTRUCTIVE, ResourceChange
from tfstages.model.review import Review
from tfstages.model.text import listing
from tfstages.runner import moves
from tfstages.runner.approval import Approved
from tfstages.runner.path import Proposal, carry_out
from tfstages.runner.pipeline.review import describe
from tfstages.runner.planner import Planned
from tfstages.runner.rollback import compare, removals
from tfstages.runner.rollback.entries import Entry
from tfstages.runner.rollback.prepare import Preparation
from tfstages.runner.rollback.reverts import Trial
from tfstages.terraform.engine import EngineError, PlanRequest


class Execution:
    def __init__(self, preparation: Preparation, approved: Approved) -> None:
        self._preparation = preparation
        self._ledger = preparation.ledger
        self._reverts = preparation.reverts
        self._planner = self._ledger.planner
        self._job = self._planner.job
        self._approved = approved
        self._to_revert = [entry for entry in preparation.active if entry.is_revert]
        self._to_remove = [entry for entry in preparation.active if entry.is_removal]
        self._created = {entry.address for entry in self._to_remove}
        self._causes: dict[Entry, str] = {}

    def undo(self, stages: set[str | None]) -> bool:
        """Does what can be done by now for these stages' entries: revert first, remove second. Says if it did any."""
        waiting = len(self._to_revert) + len(self._to_remove)
        due = [entry for entry in self._to_revert if entry.touch.stage in stages]
        for baseline in dict.fromkeys(entry.baseline for entry in due):
            self._revert([entry for entry in due if entry.baseline == baseline])
        self._remove([entry for entry in self._to_remove if entry.touch.stage in stages])
        return len(self._to_revert) + len(self._to_remove) < waiting

    def _revert(self, entries: list[Entry]) -> None:
        while entries:
            trial = self._reverts.trial(entries)
            self._causes |= trial.failing
            if any([self._take_creations_along(entry) for entry in trial.failing]):  # noqa: C419 - each gets its turn
                continue
            ready = [entry for entry, change in trial.matching.items() if not self._must_wait(entry, change, trial)]
            if len(ready) == len(entries):
                break
            entries = ready
        if not entries:
            return
        # As in a plain apply, what stands on an object goes before the object does.
        doomed = [entry for entry, change in trial.matching.items() if change.action == "replace"]
        doomed += [taken for entry in entries for taken in entry.takes_along]
        standing = {item.address for entry in doomed for item in self._ledger.dependents(entry)}
        self._remove([entry for entry in self._to_remove if entry.address in standing and entry not in doomed])

        def propose() -> Proposal:
            trial = self._reverts.trial(entries)
            if trial.planned is None or trial.copy is None or len(trial.matching) < len(entries):
                raise Refused(f"Things changed while the rollback was under way: {listing(trial.failing.values(), 1)}.")
            for entry, change in trial.matching.items():
                entry.verified_against = change
            review = self._review("Put back", trial.planned, trial.aliases, {entry.address for entry in entries})
            return Proposal(
                self._planner, trial.planned, "revert", review, trial.aliases, trial.copy.carrying_files_back
            )

        try:
            proposal = carry_out(self._job, propose, self._approved)
        finally:
            self._to_revert = [entry for entry in self._to_revert if entry not in entries]
        # The old configuration knew moved resources by their old addresses.
        if any(change.previous for change in proposal.planned.plan.changes):
            moves.settle(self._planner, self._approved, check_targets=False)

    def _take_creations_along(self, entry: Entry) -> bool:
        """One that reads every instance of a resource has its old values only once the new instances are gone."""
        if entry.takes_along or self._reverts.needs(entry, self._to_revert):
            return False
        entry.takes_along = self._reverts.needs(entry, self._to_remove)
        trial = self._reverts.trial([entry])
        if entry not in trial.matching or not self._preparation.may_take_along(entry, trial):
            entry.takes_along = []
        return bool(entry.takes_along)

    def _must_wait(self, entry: Entry, change: ResourceChange, trial: Trial) -> bool:
        """For a dependency that is still to be made again, or whose revert is what triggers this one."""
        pending = self._reverts.needs(entry, [other for other in self._to_revert if other not in trial.matching])
        untriggered = change.action == "none" and entry.preview is not None and entry.preview.action != "none"
        return any(other.is_recreation or untriggered for other in pending)

    def _remove(self, entries: list[Entry]) -> None:
        ledger = self._ledger
        self._to_remove = [entry for entry in self._to_remove if ledger.is_in_state(entry)]
        ready = [entry for entry in entries if entry in self._to_remove]
        while True:
            names = {entry.address for entry in ready}
            holding = {entry.address for entry in (*self._to_revert, *self._to_remove)} - names
            held = {
                entry: users
                for entry in ready
                if (users := [i.address for i in ledger.dependents(entry) if i.address in holding])
            }
            if not held:
                break
            self._causes |= {entry: f"{listing(users)} still depends on it" for entry, users in held.items()}
            ready = [entry for entry in ready if entry not in held]
        if not ready:
            return
        try:
            removals.exact_plan(ledger, ready)
        except Refused as error:
            self._causes |= dict.fromkeys(ready, str(error))
            free = [entry for entry in ready if all(item.address in names for item in ledger.dependents(entry))]
            if free and len(free) < len(ready):
                self._remove(free)
            return

        def propose() -> Proposal:
            planned, copy = removals.exact_plan(ledger, ready)
            review = self._review("Remove", planned, {}, set())
            return Proposal(self._planner, planned, "remove", review, {}, copy.carrying_files_back if copy else None)

        carry_out(self._job, propose, self._approved)
        self._to_remove = [entry for entry in self._to_remove if entry not in ready]

    def _review(self, title: str, planned: Planned, aliases: dict[str, str], reverted: set[str]) -> Review:
        review = Review(title, stage=self._job.stage)
        for raw in planned.plan.changes:
            name = aliases.get(raw.address, raw.address)
            if raw.action in (*DESTRUCTIVE, "forget") and name not in self._created | reverted:
                raise Refused(f"The rollback would {raw.action} {name}, which it was not meant to touch.")
            entry = self._ledger.entries.get(name)
            change = describe(raw, self._planner.label, entry.touch.owner if entry else None, self._job.secrets)
            change.address, change.previous = name, None
            review.changes.append(change)
        return review

    def verify(self, *, refresh: bool, unfinished: str) -> None:
        """Gives every entry its result, from what is there now and not from what was attempted."""
        entries = self._preparation.active
        try:
            state = self._planner.deployment.read_state()
            actual = self._actual_values(entries, refresh) if any(entry.is_revert for entry in entries) else {}
        except EngineError as error:
            for entry in entries:
                entry.settle("not restored", f"not verified, since the state cannot be read: {error.errors[0].summary}")
            return
        identities = compare.new_identities(self._ledger.all, actual.get)
        for entry in entries:
            cause = self._causes.get(entry, unfinished)
            if entry.address in self._created:
                if self._ledger.is_in_state(entry):
                    entry.settle("not restored", cause)
                else:
                    entry.settle("removed")
                continue
            current = self._ledger.current(entry)
            now = actual.get(current.address) if current else None
            if entry.verified_against is None or current is None or now is None:
                entry.settle("not restored", "it is missing" if entry.verified_against and not unfinished else cause)
            elif current.tainted:
                entry.settle("not restored", "making it again failed, and it is tainted")
            else:
                self._settle_revert(entry, compare.compare(entry, entry.verified_against, now, None, identities))
                if entry.result and entry.result.outcome != "not restored":
                    self._planner.baselines.record([current.address], entry.baseline, state)

    def _settle_revert(self, entry: Entry, comparison: compare.Comparison) -> None:
        if comparison.wrong:
            entry.settle("not restored", f"it differs from the checkpoint in {listing(comparison.wrong, 4)}")
        elif entry.touch.net != "updated":
            detail = f"new identity, its data does not come back{self._preparation.left_behind(entry)}"
            if entry.verified_against and entry.verified_against.forgets_old:
                detail += "; the object that it replaces was forgotten, not destroyed"
            entry.settle("recreated", detail)
        elif comparison.provider_set:
            entry.settle("restored", f"but for what the provider sets: {listing(comparison.provider_set, 4)}")
        else:
            entry.settle("restored")

    def _actual_values(self, entries: list[Entry], refresh: bool) -> dict[str, Any]:
        """Asks the providers where today's configuration can be planned, and otherwise the state."""
        resources = None
        present = [current.address for entry in entries if entry.is_revert and (current := self._ledger.current(entry))]
        if refresh and present:
            with contextlib.suppress(EngineError, Refused):
                targets = tuple(sorted(set(map(addresses.resource_of, present))))
                resources = self._planner.plan(PlanRequest(targets, refresh_only=True), trial=True).plan.prior
        if resources is None:
            resources = self._planner.deployment.engine.show_state()
        return {address: resource.get("values") for address, resource in resources.items()}
