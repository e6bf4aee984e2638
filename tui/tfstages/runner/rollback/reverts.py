"""Plans the last good configuration for exactly the chosen resources, in a private copy."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass, field

import msgspec

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.errors import Refused
from tfstages.model.resources import DESTRUCTIVE, ResourceChange
from tfstages.model.text import listing
from tfstages.runner.pins import pin
from tfstages.runner.planner import Planned
from tfstages.runner.private_copy import PrivateCopy
from tfstages.runner.repeats import IGNORE_CHANGES, trips_over_pin
from tfstages.runner.rollback import compare
from tfstages.runner.rollback.entries import Entry, Ledger
from tfstages.store.snapshots import Snapshot
from tfstages.terraform.engine import EngineError, PlanRequest

_KNOWN_LATER = ("Invalid count argument", "Invalid for_each argument")


def pins(blocks: Iterable[str], ledger: Ledger) -> list[str]:
    """Returns targets that keep these dependencies out of a plan."""
    present = {addresses.block_of(address) for address in ledger.state.managed}
    return [pin(block) for block in sorted(present.intersection(blocks))]


@dataclass
class Trial:
    copy: PrivateCopy | None = None
    planned: Planned | None = None
    matching: dict[Entry, ResourceChange] = field(default_factory=dict)  # under the addresses the run knows
    failing: dict[Entry, str] = field(default_factory=dict)  # with the cause
    later: list[Entry] = field(default_factory=list)  # cannot be planned until the matching ones are back
    extra: list[ResourceChange] = field(default_factory=list)
    aliases: dict[str, str] = field(default_factory=dict)


class Reverts:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._planner = ledger.planner
        self._copies: dict[str, PrivateCopy | str] = {}

    def copy(self, baseline: str) -> PrivateCopy:
        """Raises Refused with the cause."""
        if baseline not in self._copies:
            try:
                copy = PrivateCopy(self._planner, self._snapshot(baseline))
                copy.initialise()
                copy.graph  # noqa: B018 - fails here if the configuration does not load
                self._copies[baseline] = copy
            except (Refused, EngineError) as error:
                self._copies[baseline] = f"the last good configuration cannot be used: {error}"
        if isinstance(found := self._copies[baseline], str):
            raise Refused(found)
        return found

    def _snapshot(self, name: str) -> Snapshot:
        """A credential that a resource reads too goes back only if the run wrote over it. Otherwise today's is used."""
        snapshot = self._planner.sources.snapshots.load(name)
        changes = [entry.original for entry in self._ledger.entries.values()]
        overwritten = {
            variable: value
            for variable, value in snapshot.credentials.items()
            if any(_holds(change.before, value) and not _holds(change.after, value) for change in changes)
        }
        return msgspec.structs.replace(snapshot, variables=snapshot.variables | overwritten)

    def dependencies(self, entry: Entry) -> set[str]:
        """Blocks, under their names in the baseline."""
        try:
            return self.copy(entry.baseline or "").graph.dependencies([addresses.block_of(entry.then)])
        except Refused:
            return set()

    def needs(self, entry: Entry, others: Iterable[Entry]) -> list[Entry]:
        blocks = self.dependencies(entry)
        return [other for other in others if addresses.depends_on(entry.then, blocks, other.then)]

    def trials(self, entries: Iterable[Entry]) -> list[Trial]:
        groups: dict[str, list[Entry]] = {}
        for entry in entries:
            groups.setdefault(entry.baseline or "", []).append(entry)
        return [self.trial(group) for group in groups.values()]

    def trial(self, entries: list[Entry]) -> Trial:
        """Of entries with one baseline. Its plan covers just those that would come back to the checkpoint."""
        trial = Trial()
        try:
            trial.copy = copy = self.copy(entries[0].baseline or "")
        except Refused as error:
            trial.failing = dict.fromkeys(entries, str(error))
            return trial
        copy.take_written_files()
        while entries:
            try:
                trial.planned = self._plan(copy, entries, trial)
            except EngineError as error:
                entries = self._without_unplannable(entries, error, trial)
                continue
            failing = self._judge(copy, entries, trial.planned, trial)
            if not failing:
                return trial
            trial.failing |= failing
            entries = [entry for entry in entries if entry not in failing]
        trial.planned, trial.matching, trial.extra = None, {}, []
        return trial

    def _plan(self, copy: PrivateCopy, entries: list[Entry], trial: Trial) -> Planned:
        ledger = self._ledger
        targets = [entry.then for entry in entries]
        targets += [taken.address for entry in entries for taken in entry.takes_along if ledger.is_in_state(taken)]
        own = set(map(addresses.block_of, targets))
        dependencies = copy.graph.dependencies(own) - own
        moves = {
            now: then
            for now, then in ledger.moves.items()
            if now in ledger.state.managed and addresses.block_of(then) in own | dependencies
        }
        copy.set_moves(moves)
        trial.aliases = {then: now for now, then in ledger.moves.items()}
        targets += [name for move in moves.items() for name in move]

        def plan_ignoring(ignored: set[str]) -> Planned:
            with contextlib.suppress(Refused):
                copy.set_overrides(dict.fromkeys(ignored, IGNORE_CHANGES))
            held = pins(dependencies - ignored - set(map(addresses.block_of, targets)), ledger)
            return self._planner.plan(PlanRequest((*sorted(set(targets)), *held)), engine=copy.engine, trial=True)

        # A dependency that was moved, or that replace_triggered_by names, has to be in the plan and cannot be pinned.
        moved = set(map(addresses.block_of, moves.values())) - own
        try:
            return plan_ignoring(moved)
        except EngineError as error:
            if not trips_over_pin(error):
                raise
        return plan_ignoring(moved | (dependencies & set(map(addresses.block_of, ledger.state.managed))))

    def _without_unplannable(self, entries: list[Entry], error: EngineError, trial: Trial) -> list[Entry]:
        """The engine does not say whose count is unknown, so the furthest dependents step back first."""
        first = error.errors[0]
        needed = {other for entry in entries for other in self.needs(entry, entries)}
        furthest = [entry for entry in entries if entry not in needed and self.needs(entry, entries)]
        if furthest:
            trial.later += furthest
            return [entry for entry in entries if entry not in furthest]
        named = [entry for entry in entries if entry.then in {found.address for found in error.errors}]
        cause = f"the last good configuration cannot be planned: {first.summary}"
        if first.summary not in _KNOWN_LATER:
            cause += f" ({' '.join(first.detail.split())[:200]})"
        trial.failing |= dict.fromkeys(named or entries, cause)
        return [entry for entry in entries if entry not in trial.failing]

    def _judge(self, copy: PrivateCopy, entries: list[Entry], planned: Planned, trial: Trial) -> dict[Entry, str]:
        plan, ledger = planned.plan, self._ledger
        by_address = {change.address: change for change in plan.considered if not change.deposed}
        identities = compare.new_identities(ledger.all, lambda name: plan.prior.get(name, {}).get("values"))
        trial.matching = {}
        failing: dict[Entry, str] = {}
        for entry in entries:
            change = by_address.get(entry.then)
            entry.block = plan.blocks.get(addresses.block_of(entry.then), {})
            if change is None or change.action in ("delete", "forget"):
                failing[entry] = "the last good configuration does not have it"
            elif copy.mentions_itself(change.after):
                failing[entry] = "its configuration uses the folder's absolute path (abspath), which a copy cannot give"
            elif wrong := compare.compare(entry, change, change.after, change.unknown, identities).wrong:
                failing[entry] = f"the last good configuration does not give its old values for {listing(wrong, 4)}"
            else:
                action = "none" if change.action == "move" else change.action
                trial.matching[entry] = msgspec.structs.replace(
                    change, address=entry.address, previous=None, action=action
                )
        wanted = {entry.then for entry in entries} | {taken.address for entry in entries for taken in entry.takes_along}
        trial.extra = [
            msgspec.structs.replace(change, address=trial.aliases.get(change.address, change.address), previous=None)
            for change in plan.changes
            if change.address not in wanted and change.action != "move"
        ]
        return failing or self._blame_for_extras(entries, trial)

    def _blame_for_extras(self, entries: list[Entry], trial: Trial) -> dict[Entry, str]:
        """Destroying something that the run did not change is never offered."""
        failing: dict[Entry, str] = {}
        for change in trial.extra:
            other = self._ledger.entries.get(change.address)
            if change.action in (*DESTRUCTIVE, "forget") and not (other and (other.is_removal or other.is_revert)):
                block = addresses.block_of(change.address)
                culprits = [entry for entry in entries if block in self.dependencies(entry)] or entries
                cause = f"putting it back would also {change.action} {change.address}, which the run did not create"
                failing |= dict.fromkeys(culprits, cause)
        return failing


def _holds(attributes: object, value: object) -> bool:
    texts = [str(leaf) for leaf in values.leaves(attributes)]
    return all(any(str(part) in text for text in texts) for part in values.leaves(value))
