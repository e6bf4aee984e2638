"""Works out what undoing some of a run's changes takes in one root, before anything is changed."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from msgspec import structs

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.errors import Refused
from tfstages.model.events import Result
from tfstages.model.resources import DESTRUCTIVE, Action, ResourceChange, StateObject
from tfstages.model.text import listing
from tfstages.runner.pipeline import data_loss
from tfstages.runner.rollback import compare, removals, verdicts
from tfstages.runner.rollback.links import distinctive, holding, renamed
from tfstages.runner.rollback.plan import PlannedUndo, RollbackPlan
from tfstages.runner.rollback.reverts import Reverts, Trial, keeps_provisioners
from tfstages.runner.rollback.run_changes import RunChanges, Undo, recreates
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import EngineError
from tfstages.terraform.plan import Plan

_NEEDS_PERSON = "it needs a person: run `tfstages rollback`"
_UNDOING: dict[str, Action] = {"updated": "update", "replaced": "replace", "deleted": "create"}
_MOST_NARROWING_TRIALS = 6
# A round that is not the last brings a resource into scope, takes one along or gives one up.
_ROUNDS_PER_RESOURCE = 3


def plan_rollback(
    changes: RunChanges,
    reverts: Reverts,
    asked: Mapping[Undo, str],
    *,
    unattended: bool = False,
    keeps_data: bool = False,
) -> RollbackPlan:
    """Returns the plan that undoes the `asked` resources. Each comes with the reason why it is out of scope, if it is.

    Giving up on one resource can change what the others need, so planning goes round until nothing changes.
    """
    draft = _Draft(changes, reverts, asked, unattended, keeps_data)
    for _ in range(_ROUNDS_PER_RESOURCE * len(changes.standing) + 2):
        if not draft.refine():
            return draft.finished()
    raise Refused("No stable plan was found for this rollback. Roll back fewer resources at a time.")


def _only_marked(unknown: dict[str, Any] | None) -> dict[str, Any]:
    return {name: marks for name, marks in (unknown or {}).items() if values.any_marked(marks)}


class _Draft:
    """A rollback plan that is still being worked out."""

    def __init__(
        self, changes: RunChanges, reverts: Reverts, asked: Mapping[Undo, str], unattended: bool, keeps_data: bool
    ) -> None:
        self._keeps_data = keeps_data
        self._changes = changes
        self._reverts = reverts
        self._unattended = unattended
        self._job = changes.task.job
        self._scope: dict[Undo, str] = {}  # with the reason why each is out of scope, if it is
        self._verdicts: dict[Undo, Result] = {}
        self._previews: dict[Undo, ResourceChange] = {}
        self._along: dict[Undo, list[Undo]] = {}
        self._stays: dict[Undo, list[str]] = {}
        self._added_for: dict[Undo, Undo] = {}
        self._awaiting: set[Undo] = set()  # something upstream
        self._may_be_replaced: set[Undo] = set()
        self._drifted: set[Undo] = set()
        self._bystanders: set[str] = set()  # depend on the block of a creation, but only on its other instances
        self._extra: list[ResourceChange] = []
        self._invocations: list[ResourceChange] = []
        self._concerns: list[str] = []
        self._plans: list[Plan] = []
        self._todays_blocks: dict[str, dict[str, Any]] = {}
        for undo, reason in asked.items():
            self._admit(undo, reason)

    def refine(self) -> bool:
        """Goes through one round of planning, and returns whether that changed anything."""
        before = self._summary()
        self._concerns, self._extra, self._invocations, self._plans = [], [], [], []
        self._follow_dependents()
        self._plan_reverts()
        self._follow_dependents()
        self._plan_removals()
        self._apply_limits()
        self._drop_needless_additions()
        return before != self._summary()

    def finished(self) -> RollbackPlan:
        """Returns the plan as it now stands."""
        items = tuple(
            PlannedUndo(
                undo,
                self._verdicts.get(undo),
                self._previews.get(undo),
                self._out_of_scope(undo),
                tuple(self._along.get(undo, ())),
                self._stale_users(undo),
                tuple(self._stays.get(undo, ())),
                undo in self._awaiting,
                undo in self._may_be_replaced,
            )
            for undo in self._scope
        )
        concerns, blocks = tuple(dict.fromkeys(self._concerns)), MappingProxyType(self._todays_blocks)
        return RollbackPlan(items, tuple(self._extra), tuple(self._invocations), concerns, blocks, tuple(self._plans))

    @property
    def _active(self) -> list[Undo]:
        return [undo for undo in self._scope if undo not in self._verdicts]

    def _summary(self) -> list[tuple[Undo, bool, int]]:
        return [(undo, undo in self._verdicts, len(self._along.get(undo, ()))) for undo in self._scope]

    def _action(self, undo: Undo) -> Action:
        return self._previews[undo].action if undo in self._previews else "none"

    def _give_up(self, undo: Undo, cause: str) -> None:
        self._verdicts[undo] = undo.verdict("not restored", cause)

    def _stale_users(self, undo: Undo) -> tuple[str, ...]:
        """Returns what the run never reached, and so still points at the object that it replaced or deleted."""
        if undo in self._verdicts or not undo.is_revert or not isinstance(old := undo.first_change.before, dict):
            return ()
        if undo.kind == "updated" and not recreates(self._previews.get(undo)):
            return ()
        going_back = {other.address for other in self._scope if self._action(other) != "none"}
        users = (item for item in self._changes.dependents(undo) if item.address not in going_back)
        here = (item.address for item in users if self._changes.mentions(item, old.get("id")))
        return (*here, *self._changes.links.stale_users.get(undo.address, ()))

    def _out_of_scope(self, undo: Undo) -> str:
        has_changed = self._changes.changed_since(undo) or undo in self._drifted
        return "; ".join(filter(None, (self._scope[undo], self._changes.outside_note * has_changed)))

    def _admit(self, undo: Undo, reason: str) -> None:
        self._scope[undo] = reason
        if undo not in self._verdicts and (verdict := verdicts.without_planning(undo, self._changes)):
            self._verdicts[undo] = verdict

    def _add_for(self, cause: Undo, undo: Undo, reason: str) -> None:
        """Brings a resource into scope because `cause` cannot be undone without it."""
        if undo in self._scope:
            return
        if self._unattended:
            self._give_up(cause, f"that would reach {undo.address} too, so {_NEEDS_PERSON}")
            return
        self._added_for[undo] = cause
        self._admit(undo, reason)

    def _drop_needless_additions(self) -> None:
        for undo, cause in list(self._added_for.items()):
            if cause not in self._active:
                del self._added_for[undo], self._scope[undo]

    def _follow_dependents(self) -> None:
        """Brings in whatever uses an object that is to be destroyed, since that must stop using it first."""
        pending = self._active
        for undo in pending:
            if not (undo.is_removal or self._action(undo) == "replace"):
                continue
            for item in self._changes.dependents(undo):
                other = self._changes.standing.get(item.address)
                if undo in self._verdicts or not self._uses(item, undo, other):
                    continue
                if other and (other.is_removal or other.is_revert) and other not in self._verdicts:
                    if other not in self._scope:
                        self._add_for(undo, other, f"it depends on {undo.address}")
                        pending += [other] if other in self._active else []
                    if other not in self._verdicts:
                        continue
                if undo.is_removal:
                    which = "cannot be put back" if other else "is not the run's"
                    self._give_up(undo, f"{item.address} still depends on it, and {which}")
                elif other in self._verdicts and self._verdicts[other].detail == data_loss.KEPT:
                    self._give_up(undo, f"{item.address} needs it, and is kept")
                elif undo not in self._verdicts:
                    self._concerns.append(
                        f"{item.address} would be left pointing at the {undo.address} that is replaced"
                    )

    def _uses(self, item: StateObject, undo: Undo, other: Undo | None) -> bool:
        """Whether an object uses this instance. Its recorded dependencies name only the whole resource."""
        if self._changes.holds_identity(item, undo):
            return True
        if not undo.is_removal:
            return False
        earlier = self._changes.state_before(undo).managed.get(item.address)
        if other and (other.is_removal or other.is_revert):
            if other not in self._verdicts or earlier is None:
                return True
        elif earlier is None and other is None:
            return True
        unchanged = earlier is not None and earlier.digest == item.digest
        depended = earlier is not None and addresses.block_of(undo.address) in earlier.depends_on
        if unchanged or (depended and other is None):
            self._bystanders.add(item.address)
            return False
        return True

    def _plan_reverts(self) -> None:
        wanted = [undo for undo in self._active if undo.is_revert]
        trials = self._reverts.trials(wanted, self._along)
        unforeseen = self._waiting_for_upstream(trials, wanted)
        waiting = [*self._waiting(trials, wanted), *unforeseen]
        for trial in trials:
            for undo, cause in trial.failing.items():
                if undo not in waiting and not self._add_dependencies(undo, wanted):
                    self._give_up(undo, cause)
            self._previews |= trial.matching
            self._stays |= trial.stays
            if trial.saved:
                self._plans.append(trial.saved.plan)
                drift = trial.saved.plan.drift
                self._drifted |= {
                    undo for undo in trial.matching if compare.overwrites_drift(undo, drift.get(undo.then))
                }
                self._note_invocations(trial.saved.plan, {undo.then: undo for undo in trial.matching})
            for change in trial.extra:
                other, first = self._changes.standing.get(change.address), next(iter(trial.matching))
                if other and (other.is_removal or other.is_revert):
                    self._add_for(first, other, "the engine cannot leave it out")
                elif self._unattended:
                    self._give_up(first, f"that would reach {change.address} too, so {_NEEDS_PERSON}")
                else:
                    self._extra.append(change)
        waiting += [undo for undo in wanted if self._action(undo) == "none" and self._follows_recreation(undo, wanted)]
        replaced = {undo for undo in unforeseen if self._action(undo) == "replace"}
        self._previews |= {undo: self._expected_change(undo) for undo in waiting}
        replaced |= self._replaced_by_new_ids([undo for undo in wanted if undo in self._awaiting], replaced)
        for undo, marks in unforeseen.items():
            preview = self._previews[undo]
            self._previews[undo] = structs.replace(preview, unknown=marks | _only_marked(preview.unknown))
        for undo in replaced:
            preview = self._previews[undo]
            unknown = (preview.unknown or {}) | {"id": True}
            self._previews[undo] = structs.replace(preview, action="replace", unknown=unknown)

    def _replaced_by_new_ids(self, awaiting: list[Undo], known: set[Undo]) -> set[Undo]:
        """Returns what looks like an update until the new IDs are there. Notes what no plan can tell that of."""
        found = set()
        self._may_be_replaced = set()
        updated = [undo for undo in awaiting if undo not in known and self._action(undo) in ("update", "none")]
        for baseline in dict.fromkeys(undo.baseline for undo in updated if self._changes.links.upstream.pending):
            own = [undo for undo in awaiting if undo.baseline == baseline]
            going = self._reverts.replaced_by_new_ids(own, self._along)
            if going is None or not self._reverts.feeds.are_sure_to_change(baseline):
                self._may_be_replaced |= set(own if going is None else going).intersection(updated)
            else:
                found |= {undo for undo in going.intersection(updated) if self._changes.may_replace(undo)}
        return found

    def _waiting_for_upstream(self, trials: list[Trial], wanted: list[Undo]) -> dict[Undo, dict[str, Any]]:
        """Notes what has to wait for another root. Returns what no plan can show yet, with marks on the unknown."""
        upstream, reverts = self._changes.links.upstream, self._reverts
        if not upstream.has_work:
            return {}
        matching = {undo for trial in trials for undo in trial.matching}
        for undo in wanted:  # A reader sees the old outputs only once they are back.
            if reverts.awaits_upstream(undo) or (undo not in matching and reverts.reads_a_state(undo)):
                self._awaiting.add(undo)
        self._awaiting |= {undo for undo in wanted if reverts.needs(undo, self._awaiting)}
        remade = (undo for undo in self._awaiting if undo.kind != "updated")
        renewed = {*upstream.pending, *(name for undo in remade for name in compare.old_identifiers(undo))}
        found = {}
        for undo in (undo for undo in wanted if undo in self._awaiting):
            before = undo.first_change.before if isinstance(undo.first_change.before, dict) else {}
            unknown = holding(renewed - compare.old_identifiers(undo), before)
            if unknown or undo not in matching:
                found[undo] = unknown
        return found

    def _follows_recreation(self, undo: Undo, wanted: list[Undo]) -> bool:
        """Whether a resource holds the ID of an object that another baseline's plan makes again."""
        current, others = self._changes.current(undo), self._reverts.needs(undo, wanted)
        remade = (other for other in others if other.baseline != undo.baseline and self._action(other) == "replace")
        return current is not None and any(self._changes.holds_identity(current, other) for other in remade)

    def _note_invocations(self, plan: Plan, planned: dict[str, Undo]) -> None:
        if not self._unattended:
            self._invocations += plan.invocations
            return
        for invocation in plan.invocations:
            for undo in (planned[name] for _, name in invocation.triggered_by if name in planned):
                self._give_up(undo, f"that would invoke {invocation.address}, so {_NEEDS_PERSON}")

    def _waiting(self, trials: list[Trial], wanted: list[Undo]) -> list[Undo]:
        """Returns the resources that can be judged only once another plan has put their dependencies back."""
        waiting = [undo for trial in trials for undo in trial.later]
        for trial in trials:
            for undo in trial.failing:
                if any(o.baseline != undo.baseline or o in waiting for o in self._reverts.needs(undo, wanted)):
                    waiting.append(undo)
        return waiting

    def _expected_change(self, undo: Undo) -> ResourceChange:
        first, now = undo.first_change, self._changes.values_of(undo.address)
        action = "create" if now is None else _UNDOING[undo.kind] if self._changes.may_replace(undo) else "update"
        unknown = first.unknown if first.action == "replace" else {"id": True} if action != "update" else None
        old = renamed(first.before, distinctive(self._changes.links.identities))
        return ResourceChange(undo.address, action, now, old, unknown, first.after_sensitive, first.before_sensitive)

    def _add_dependencies(self, undo: Undo, wanted: list[Undo]) -> bool:
        """Brings in as few of a resource's changed dependencies as make it come back. Returns whether any do."""
        beneath = [
            other
            for other in self._reverts.needs(undo, self._changes.standing.values())
            if other not in self._verdicts
            and other not in self._along.get(undo, ())
            and ((other.is_revert and other.baseline and other not in self._scope) or other.is_removal)
        ]
        if not beneath or not self._comes_back(undo, wanted, beneath):
            return False
        blocks = list(dict.fromkeys(addresses.block_of(other.address) for other in beneath))
        for block in blocks[:_MOST_NARROWING_TRIALS]:
            fewer = [other for other in beneath if addresses.block_of(other.address) != block]
            if fewer and self._comes_back(undo, wanted, fewer):
                beneath = fewer
        self._along = self._along_with(undo, beneath)
        for other in beneath:
            self._add_for(undo, other, f"{undo.address} takes values from it")
        return True

    def _along_with(self, undo: Undo, beneath: list[Undo]) -> dict[Undo, list[Undo]]:
        return self._along | {undo: [*self._along.get(undo, ()), *(other for other in beneath if other.is_removal)]}

    def _comes_back(self, undo: Undo, wanted: list[Undo], beneath: list[Undo]) -> bool:
        together = [undo, *self._reverts.needs(undo, wanted), *(other for other in beneath if other.is_revert)]
        together = [other for other in dict.fromkeys(together) if other not in self._verdicts]
        trials = self._reverts.trials(together, self._along_with(undo, beneath))
        return any(undo in trial.matching for trial in trials) or undo in self._waiting(trials, together)

    def _plan_removals(self) -> None:
        going = [undo for undo in self._active if undo.is_removal]
        if not going:
            return
        try:
            plan = removals.destroy_plan(self._changes, going).plan
        except EngineError as error:
            named = [undo for undo in going if diagnostics.prevents_destroy(error.errors, undo.address)]
            cause = "it has prevent_destroy" if named else f"its removal cannot be planned: {error.errors[0].summary}"
            for undo in named or going:
                self._give_up(undo, cause)
            return
        # Where a resource has deposed objects too, its current one comes last, and so is the one that is shown.
        by_address = {change.address: change for change in sorted(plan.changes, key=lambda c: not c.deposed)}
        for undo in going:
            self._previews[undo] = by_address.get(undo.address) or ResourceChange(undo.address, "delete")
            if compare.overwrites_drift(undo, plan.drift.get(undo.address)):
                self._drifted.add(undo)
            if self._action(undo) == "forget":
                self._give_up(undo, "it has `destroy = false`, so the engine would only drop it from the state")
        self._note_invocations(plan, {undo.address: undo for undo in going})
        self._todays_blocks = plan.blocks
        # The dependents that `-destroy` pulls in are not removed.
        self._plans.append(plan.without(by_address.keys() - {undo.address for undo in going}))
        for undo in self._active:
            taken = self._along.get(undo)
            if taken and not keeps_provisioners(self._reverts.trial([undo], self._along), taken, plan.blocks):
                first = listing(other.address for other in taken)
                self._give_up(undo, f"it needs {first} gone first, and their provisioners have changed")
        if self._bystanders & by_address.keys() and not any(undo.is_revert for undo in self._active):
            self._spare_bystanders(going)

    def _spare_bystanders(self, going: list[Undo]) -> None:
        try:
            removals.exact_plan(self._changes, going)
        except Refused as error:
            for undo in going:
                if any(item.address in self._bystanders for item in self._changes.dependents(undo)):
                    self._give_up(undo, str(error))

    def _apply_limits(self) -> None:
        for undo in self._active:
            destroys = self._action(undo) in DESTRUCTIVE
            user = self._changes.links.users.get(undo.address)
            if user and self._action(undo) == "replace":
                self._concerns.append(f"{user} would be left pointing at the {undo.address} that is replaced")
            if user and undo.is_removal:
                self._give_up(undo, f"{user} still uses it, and does not go back")
            elif blocked := [taken.address for taken in self._along.get(undo, ()) if taken in self._verdicts]:
                self._give_up(undo, f"it takes values from {listing(blocked)}, which cannot be removed")
            elif destroys and self._job.stages.protects(undo.address, undo.then):
                self._give_up(undo, "`protect` forbids deleting or replacing it")
            elif destroys and self._keeps_data and data_loss.needs_consent(self._changes.task, self._previews[undo]):
                self._verdicts[undo] = Result(undo.address, "not restored", data_loss.KEPT, undo.root)
            elif not self._unattended:
                continue
            elif destroys and self._job.command.no_destroy:
                self._give_up(undo, "--no-destroy forbids it")
            elif undo.is_revert and (recreates(self._previews.get(undo)) or undo.kind != "updated"):
                self._give_up(undo, f"it would be made again, so {_NEEDS_PERSON}")
            elif reason := self._out_of_scope(undo):
                self._give_up(undo, f"{reason}, so {_NEEDS_PERSON}")
