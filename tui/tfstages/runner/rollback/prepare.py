"""Works out what undoing some entries takes in one root, before anything is changed."""

from typing import Any

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.errors import Refused
from tfstages.model.resources import DESTRUCTIVE, Action, ResourceChange, StateObject
from tfstages.model.text import listing
from tfstages.runner.approval import is_protected
from tfstages.runner.rollback import compare, removals
from tfstages.runner.rollback.entries import Entry, Ledger
from tfstages.runner.rollback.reverts import Reverts, Trial
from tfstages.terraform.engine import EngineError
from tfstages.terraform.plan import Plan

_NEEDS_PERSON = "it needs a person: run `tfstages rollback`"
_UNDOING: dict[str, Action] = {"updated": "update", "replaced": "replace", "deleted": "create"}
_MOST_NARROWING_TRIALS = 6


class Preparation:
    def __init__(self, ledger: Ledger, named: list[Entry], *, unattended: bool) -> None:
        self.ledger = ledger
        self.reverts = Reverts(ledger)
        self.scope: list[Entry] = []
        self.extra: list[ResourceChange] = []  # changes to resources that the run did not touch
        self.invocations: list[ResourceChange] = []  # actions that the rollback's own changes trigger
        self.concerns: list[str] = []
        self.bystanders: set[str] = set()
        self._named = named
        self._unattended = unattended
        self._job = ledger.planner.job
        self._reasons: dict[Entry, Entry] = {}  # what each widening is for
        self._drifted: set[Entry] = set()
        self._todays_blocks: dict[str, dict[str, Any]] = {}

    @property
    def active(self) -> list[Entry]:
        return [entry for entry in self.scope if entry.result is None]

    def work_out(self) -> None:
        """Giving up on one entry can change what the others need, so this goes round until nothing changes."""
        for entry in self._named:
            self._admit(entry)
        while True:
            before = self._standing()
            self.concerns, self.extra, self.invocations = [], [], []
            self._follow_dependents()
            self._plan_reverts()
            self._follow_dependents()
            self._plan_removals()
            self._apply_limits()
            self._drop_needless_widenings()
            if before == self._standing():
                return

    def _standing(self) -> list[tuple[Entry, bool, int]]:
        return [(entry, entry.result is None, len(entry.takes_along)) for entry in self.scope]

    def left_behind(self, entry: Entry) -> str:
        """What the run never got to, and so still points at the object that it replaced or deleted."""
        old = entry.original.before.get("id") if isinstance(entry.original.before, dict) else None
        going_back = {other.address for other in self.scope if other.preview and other.preview.action != "none"}
        stale = [
            item.address
            for item in self.ledger.dependents(entry)
            if item.address not in going_back and self.ledger.mentions(item, old)
        ]
        return f"; {listing(stale)} still points at the old one, until the next apply" if stale else ""

    def wider_reach(self, entry: Entry) -> str:
        if self.ledger.changed_since(entry) or entry in self._drifted:
            return "; ".join(filter(None, (entry.reach, "someone else has changed it since the run")))
        return entry.reach

    def _admit(self, entry: Entry) -> None:
        if entry in self.scope:
            return
        self.scope.append(entry)
        if entry.result:
            return
        touch, ledger = entry.touch, self.ledger
        if touch.net == "lost" or (touch.net == "nothing" and touch.kinds[-1] == "lost"):
            entry.settle("may exist outside state", _how_to_check(entry))
        elif touch.net == "invoked":
            entry.settle("cannot be undone", "the run invoked this action")
        elif touch.net == "moved":
            entry.settle("kept", f"the same object, moved from {entry.then}")
        elif touch.net == "imported" and {"updated", "replaced", "deleted"}.isdisjoint(touch.kinds):
            entry.settle("kept", "the run imported it")
        elif touch.net == "imported":
            entry.settle("not restored", "the run imported it, so it is kept; no configuration has its earlier values")
        elif touch.net == "forgotten":
            entry.settle("not restored", "the run dropped it from the state without destroying it; import it again")
        elif touch.net == "nothing" or (entry.is_removal and not ledger.is_in_state(entry)):
            entry.settle("removed", "it is no longer in the state")
        elif ledger.is_another_object(entry) and (entry.is_removal or touch.net == "deleted"):
            entry.settle("not restored", "someone else has made the object that is there now")
        elif entry.is_revert and entry.baseline is None:
            entry.settle("not restored", "no configuration is proven to describe it before the run; try --to REV")

    def _widen(self, entry: Entry, cause: Entry, reach: str) -> None:
        if entry in self.scope:
            return
        if self._unattended:
            cause.settle("not restored", f"that would reach {entry.address} too, so {_NEEDS_PERSON}")
            return
        entry.reach, self._reasons[entry] = reach, cause
        self._admit(entry)

    def _drop_needless_widenings(self) -> None:
        for entry, cause in list(self._reasons.items()):
            if cause not in self.active:
                del self._reasons[entry]
                self.scope.remove(entry)
                entry.reach = ""

    def _follow_dependents(self) -> None:
        """Whatever uses an object must let go of it before it is destroyed."""
        pending = self.active
        for entry in pending:
            if not (entry.is_removal or (entry.preview and entry.preview.action == "replace")):
                continue
            for item in self.ledger.dependents(entry):
                other = self.ledger.entries.get(item.address)
                if entry.result or not self._uses(item, entry, other):
                    continue
                if other and (other.is_removal or other.is_revert) and other.result is None:
                    if other not in self.scope:
                        self._widen(other, entry, f"it depends on {entry.address}")
                        pending += [other] if other in self.active else []
                    if other.result is None:
                        continue
                if entry.is_removal:
                    which = "cannot be put back" if other else "is not the run's"
                    entry.settle("not restored", f"{item.address} still depends on it, and {which}")
                elif not entry.result:
                    self.concerns.append(
                        f"{item.address} would be left pointing at the {entry.address} that is replaced"
                    )

    def _uses(self, item: StateObject, entry: Entry, other: Entry | None) -> bool:
        """Recorded dependencies name whole resources, so one that was there before may only use a sibling."""
        if self.ledger.holds_identity(item, entry):
            return True
        if not entry.is_removal:
            return False
        earlier = self.ledger.state_before(entry).managed.get(item.address)
        if other and (other.is_removal or other.is_revert):
            if other.result is None or earlier is None:
                return True
        elif earlier is None and other is None:
            return True
        unchanged = earlier is not None and earlier.digest == item.digest
        depended = earlier is not None and addresses.block_of(entry.address) in earlier.depends_on
        if unchanged or (depended and other is None):
            self.bystanders.add(item.address)
            return False
        return True

    def _plan_reverts(self) -> None:
        wanted = [entry for entry in self.active if entry.is_revert]
        trials = self.reverts.trials(wanted)
        waiting = self._waiting(trials, wanted)
        for trial in trials:
            for entry, cause in trial.failing.items():
                if entry not in waiting and not self._widen_to_dependencies(entry, wanted):
                    entry.settle("not restored", cause)
            for entry, change in trial.matching.items():
                entry.preview = change
                if trial.planned and compare.overwrites_drift(entry, trial.planned.plan.drift.get(entry.then)):
                    self._drifted.add(entry)
            if trial.planned:
                self._note_invocations(trial.planned.plan, {entry.then: entry for entry in trial.matching})
            for change in trial.extra:
                other, cause_entry = self.ledger.entries.get(change.address), next(iter(trial.matching))
                if other and (other.is_removal or other.is_revert):
                    self._widen(other, cause_entry, "the engine cannot leave it out")
                elif self._unattended:
                    cause_entry.settle("not restored", f"that would reach {change.address} too, so {_NEEDS_PERSON}")
                else:
                    self.extra.append(change)
        for entry in waiting:
            entry.preview = self._expected_change(entry)

    def _note_invocations(self, plan: Plan, planned: dict[str, Entry]) -> None:
        if not self._unattended:
            self.invocations += plan.invocations
            return
        for invocation in plan.invocations:
            for entry in (planned[name] for _, name in invocation.triggered_by if name in planned):
                entry.settle("not restored", f"that would invoke {invocation.address}, so {_NEEDS_PERSON}")

    def _waiting(self, trials: list[Trial], wanted: list[Entry]) -> list[Entry]:
        """Entries that can be judged only once their dependencies are back, which another plan does."""
        waiting = [entry for trial in trials for entry in trial.later]
        for trial in trials:
            for entry in trial.failing:
                if any(o.baseline != entry.baseline or o in waiting for o in self.reverts.needs(entry, wanted)):
                    waiting.append(entry)
        return waiting

    def _expected_change(self, entry: Entry) -> ResourceChange:
        original, now = entry.original, self.ledger.values_of(entry.address)
        action = "create" if now is None else _UNDOING[entry.touch.net]
        unknown = original.unknown if original.action == "replace" else {"id": True} if action != "update" else None
        marks = original.before_sensitive
        return ResourceChange(entry.address, action, now, original.before, unknown, original.after_sensitive, marks)

    def _widen_to_dependencies(self, entry: Entry, wanted: list[Entry]) -> bool:
        """Tries whether it would come back together with what the run changed beneath it, and with how little."""
        beneath = [
            other
            for other in self.reverts.needs(entry, self.ledger.entries.values())
            if other.result is None
            and other not in entry.takes_along
            and ((other.is_revert and other.baseline and other not in self.scope) or other.is_removal)
        ]
        if not beneath or not self._comes_back(entry, wanted, beneath):
            return False
        for block in list(dict.fromkeys(addresses.block_of(other.address) for other in beneath))[
            :_MOST_NARROWING_TRIALS
        ]:
            fewer = [other for other in beneath if addresses.block_of(other.address) != block]
            if fewer and self._comes_back(entry, wanted, fewer):
                beneath = fewer
        entry.takes_along += [other for other in beneath if other.is_removal]
        for other in beneath:
            self._widen(other, entry, f"{entry.address} takes values from it")
        return True

    def _comes_back(self, entry: Entry, wanted: list[Entry], beneath: list[Entry]) -> bool:
        own = entry.takes_along
        entry.takes_along = own + [other for other in beneath if other.is_removal]
        together = [entry, *self.reverts.needs(entry, wanted), *(other for other in beneath if other.is_revert)]
        together = [other for other in dict.fromkeys(together) if other.result is None]
        trials = self.reverts.trials(together)
        entry.takes_along = own
        return any(entry in trial.matching for trial in trials) or entry in self._waiting(trials, together)

    def _plan_removals(self) -> None:
        going = [entry for entry in self.active if entry.is_removal]
        if not going:
            return
        try:
            plan = removals.destroy_plan(self.ledger, going).plan
        except EngineError as error:
            details = removals.prevented(error)
            named = [entry for entry in going if any(f" {entry.address} " in " ".join(d.split()) for d in details)]
            cause = "it has prevent_destroy" if named else f"its removal cannot be planned: {error.errors[0].summary}"
            for entry in named or going:
                entry.settle("not restored", cause)
            return
        by_address = {change.address: change for change in plan.changes}
        for entry in going:
            entry.preview = by_address.get(entry.address) or ResourceChange(entry.address, "delete")
            if compare.overwrites_drift(entry, plan.drift.get(entry.address)):
                self._drifted.add(entry)
            if entry.preview.action == "forget":
                entry.settle(
                    "not restored", "it has `destroy = false`, so the engine would only drop it from the state"
                )
        self._note_invocations(plan, {entry.address: entry for entry in going})
        self._todays_blocks = plan.blocks
        for entry in self.active:
            if entry.takes_along and not self.may_take_along(entry, self.reverts.trial([entry])):
                first = listing(taken.address for taken in entry.takes_along)
                entry.settle("not restored", f"it needs {first} gone first, and their provisioners have changed")
        if self.bystanders & by_address.keys() and not any(entry.is_revert for entry in self.active):
            try:
                removals.exact_plan(self.ledger, going)
            except Refused as error:
                for entry in going:
                    if any(item.address in self.bystanders for item in self.ledger.dependents(entry)):
                        entry.settle("not restored", str(error))

    def may_take_along(self, entry: Entry, trial: Trial) -> bool:
        """Those are removed under the old configuration, which must not skip what today's does at a destroy."""
        blocks = {addresses.block_of(taken.address) for taken in entry.takes_along}
        return trial.planned is None or all(
            trial.planned.plan.blocks.get(block, {}).get("provisioners")
            == self._todays_blocks.get(block, {}).get("provisioners")
            for block in blocks
        )

    def _apply_limits(self) -> None:
        for entry in self.active:
            action = entry.preview.action if entry.preview else "none"
            if blocked := [taken.address for taken in entry.takes_along if taken.result]:
                entry.settle("not restored", f"it takes values from {listing(blocked)}, which cannot be removed")
            elif action in DESTRUCTIVE and is_protected(self._job.stages, entry.address, entry.then):
                entry.settle("not restored", "`protect` forbids deleting or replacing it")
            elif self._unattended and action in DESTRUCTIVE and self._job.request.no_destroy:
                entry.settle("not restored", "--no-destroy forbids it")
            elif self._unattended and entry.is_revert and (entry.is_recreation or entry.touch.net != "updated"):
                entry.settle("not restored", f"it would be made again, so {_NEEDS_PERSON}")
            elif self._unattended and self.wider_reach(entry):
                entry.settle("not restored", f"{self.wider_reach(entry)}, so {_NEEDS_PERSON}")


def _how_to_check(entry: Entry) -> str:
    planned = entry.original.after if isinstance(entry.original.after, dict) else {}
    names = [
        f"{key} = {planned[key]}"
        for key in ("name", "identifier", "bucket", "filename")
        if isinstance(planned.get(key), str)
        and not values.any_marked(values.child(entry.original.after_sensitive, key))
    ]
    which = f" ({names[0]})" if names else ""
    return f"its creation failed and left nothing in the state. Look for it{which} at the provider; import or delete it"
