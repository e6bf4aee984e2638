"""What a rollback does in one root: the resources that it takes back, and how far each has got."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from tfstages.model import address as addresses
from tfstages.model.events import Outcome, Result
from tfstages.model.resources import Action, ResourceChange, StateObject
from tfstages.model.review import HeldChange
from tfstages.model.run import Key
from tfstages.model.text import labelled
from tfstages.records.snapshots import value_digest
from tfstages.runner.approval.approval import Approval
from tfstages.runner.rollback.goal import Change, Goal
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots.old_files import OldFiles
from tfstages.terraform.outputs import outputs_in
from tfstages.terraform.plan import Plan

NEEDS_PERSON = "it needs a person: run `tfstages rollback`"
HELD_BACK = "it is held back"


@dataclass
class Terms:
    """What holds in every root of one rollback."""

    is_whole_run: bool  # so what follows its changes is in scope
    unattended: bool = False  # for `on_failure`, where nobody reviews it
    keeps_data: bool = False
    excluded: tuple[str, ...] = ()
    approval: Approval = field(default_factory=Approval)
    scopes: dict[str, "Scope"] = field(default_factory=dict)  # by root

    def ask_for(self, asked: dict[Key, str]) -> list[Result]:
        """Asks for resources, each with why it is out of scope if it is. Returns a verdict on those of no open root."""
        for (label, address), reason in asked.items():
            scope = self.scopes.get(label)
            if scope and (address in scope.goal.changes or address in scope.goal.state.managed):
                scope.asked[address] = reason
        cause = "its root is no longer in the stages file"
        return [Result(address, "not restored", cause, label) for label, address in asked if label not in self.scopes]

    def outputs_of(self, label: str) -> dict[str, Any]:
        """Returns a root's outputs: until the review, those that it is expected to go back to."""
        if (scope := self.scopes.get(label)) is None:
            return {}
        return {name: one.value for name, one in outputs_in(scope.task.root.state.raw).items()} | scope.ahead.values


@dataclass(eq=False)
class Undo:
    """One resource in a rollback."""

    scope: "Scope"
    change: Change
    out_of_scope: str = ""  # why --yes alone does not approve it, if it does not
    is_follower: bool = False  # it is as it was, and changes only if something that it depends on makes it
    is_optional: bool = False  # a follower that nothing would leave pointing at a destroyed object
    previews: list[ResourceChange] = field(default_factory=list)  # planned before the review, deposed objects included
    waits_for: str = ""  # what has to be back before a plan can show its change
    will_vanish: bool = False  # with what it lives in, which the rollback replaces
    warning: str = ""
    users: list["Undo"] = field(default_factory=list)  # of a creation: what has to let go of it first
    goes_with: list["Undo"] = field(default_factory=list)  # of a creation: the restores whose plan removes it
    has_provisioners: bool = False  # of a creation, in the files that remove it
    has_new_key: bool = False  # the old files give its block other keys than they did, or may
    triggers: list["Undo"] = field(default_factory=list)  # the restores that replace it, by `replace_triggered_by`
    applied: ResourceChange | None = None  # what this rollback has done to it
    applied_at: int = 0  # how many steps the job had taken by then
    applied_inputs: dict[str, Any] = field(default_factory=dict)
    is_done: bool = False  # its turn has come, and it needed no more than was done

    def __post_init__(self) -> None:
        self.address, self.old_address, self.block = self.change.address, self.change.old_address, self.change.block
        self.name = labelled(self.scope.label, self.address)

    @property
    def is_active(self) -> bool:
        """Whether it has no verdict yet."""
        return self.address not in self.scope.verdicts

    @property
    def has_let_go(self) -> bool:
        """Whether it has been restored or removed, and so uses no creation any more."""
        return self.is_done if self.is_active else not self.scope.has_given_up_on(self.address)

    @property
    def action(self) -> Action:
        """What it is expected to take."""
        change, planned = self.change, next((one.action for one in self.previews if not one.deposed), None)
        if change.is_removal:
            return "forget" if change.kind == "imported" else "delete"
        if not self.waits_for:
            return planned or "none"
        if self.will_vanish and change.kind == "replaced":
            return "replace"
        if planned or self.is_follower:
            return planned if planned and planned != "none" else "update"
        return "create" if change.kind == "deleted" else "replace" if "replaced" in change.effects else "update"

    def decide(self, outcome: Outcome, detail: str = "") -> None:
        """Gives it its verdict, unless it has one. Nothing more is done to it."""
        if outcome == "not restored" and self.scope.goal.is_return and self.change.is_changed_outside:
            detail = f"{self.scope.goal.outside_note}; {detail}"
        self.scope.verdicts.setdefault(self.address, Result(self.address, outcome, detail, self.scope.label))

    def give_up(self, cause: str) -> None:
        """Leaves it as it is."""
        self.decide("not restored", cause)

    def put_out_of_scope(self, reason: str) -> None:
        """Adds a reason why --yes alone does not approve it."""
        if reason not in self.out_of_scope:
            self.out_of_scope = "; ".join(filter(None, (self.out_of_scope, reason)))

    def needs(self, others: Iterable[Change]) -> list[Change]:
        """Returns those of these resources that it depends on in its baseline."""
        others = list(others)
        blocks = self.scope.files.graph(self.change.baseline).dependencies([self.block]) if others else ()
        return [other for other in others if addresses.depends_on(self.old_address, blocks, other.old_address)]


@dataclass(frozen=True)
class OutputsAhead:
    """What a root's outputs will be once it is back, as far as that can be told before."""

    values: dict[str, Any] = field(default_factory=dict)  # of those that change. For unknown ones, the old value
    unknown: frozenset[str] = frozenset()


class Scope:
    """One root's part in a rollback. Every open root has one, even if nothing in it goes back."""

    def __init__(self, task: Task, goal: Goal, terms: Terms) -> None:
        self.task = task
        self.label = task.root.label
        self.goal = goal
        self.terms = terms
        self.files = OldFiles(task, (one.first for one in goal.changes.values() if one.first), terms.outputs_of)
        self.upstream: list[Scope] = []
        self.downstream: list[Scope] = []
        self.asked: dict[str, str] = {}  # by address: why it is out of scope, if it is
        self.is_named = False  # its outputs go back even if no resource has to
        self.undos: dict[str, Undo] = {}  # by the address that each had when the rollback began
        self.verdicts: dict[str, Result] = {}  # by the same
        self.held_back: list[HeldChange] = []  # what is excluded, and what has to wait for that
        self.extra: list[ResourceChange] = []  # what its plans do to other addresses
        self.unasked: set[str] = set()  # those of them that are out of scope
        self.plans: list[Plan] = []  # those that the review was made from
        self.warnings: list[str] = []
        self.concerns: list[str] = []  # out of scope, for the review as a whole
        self.ahead = OutputsAhead()  # until the rollback is approved
        self.writes_outputs = False
        self.changing_outputs: list[str] = []
        self.orphaning_outputs: set[str] = set()  # those that now stand for an object which will be destroyed
        self.stale_outputs: set[str] = set()  # those that should have gone back by now, and could not
        self.broken_outputs: set[str] = set()  # those, and any that stand for something gone or tainted
        self.has_looked_for_files = False
        self.attributes_at_start = task.root.attributes
        terms.scopes[self.label] = self

    @property
    def active(self) -> list[Undo]:
        """The resources that have no verdict yet."""
        return [undo for undo in self.undos.values() if undo.is_active]

    @property
    def restores(self) -> list[Undo]:
        """Those of them that go back by a plan of the old files."""
        return [undo for undo in self.active if undo.change.is_restore]

    @property
    def removals(self) -> list[Undo]:
        """Those of them that are still to be destroyed or forgotten."""
        return [undo for undo in self.active if undo.change.is_removal and not undo.is_done]

    @property
    def is_whole(self) -> bool:
        """Whether all that has changed in the root is in the rollback."""
        return all(change.is_undone or address in self.undos for address, change in self.goal.changes.items())

    @property
    def is_exact(self) -> bool:
        """Whether it is whole, and nothing has been given up on."""
        return self.is_whole and not any(map(self.has_given_up_on, self.verdicts))

    @property
    def moves(self) -> dict[str, str]:
        """The old address of each object that is still at a new one."""
        moved = (change for change in self.goal.changes.values() if change.address != change.old_address)
        return {one.address: one.old_address for one in moved if one.is_restore and self.is_in_state(one.address)}

    def name_of(self, other: "Scope", address: str) -> str:
        """Returns what a verdict in this root calls a resource of any root."""
        return address if other is self else labelled(other.label, address)

    def has_given_up_on(self, address: str) -> bool:
        """Whether a resource stays as it is."""
        return address in self.verdicts and self.verdicts[address].outcome == "not restored"

    def is_in_state(self, address: str) -> bool:
        """Whether the state has an address, even if only for a deposed object."""
        return address in self.task.root.state.addresses

    def current(self, change: Change) -> StateObject | None:
        """Returns a resource's object in the state, which may be back at its old address."""
        return self.task.root.state.managed.get(self.place_of(change))

    def place_of(self, change: Change) -> str:
        """Returns the address under which the state has a resource now, or would have it once it is made again."""
        if change.address == change.old_address or self.is_in_state(change.address):
            return change.address
        other = self.undos.get(change.old_address)
        is_taken = change.old_address in self.goal.changes and not (other and other.is_done)
        return change.address if is_taken else change.old_address

    def is_displaced(self, change: Change) -> bool:
        """Whether another object has a resource's old address."""
        return self.place_of(change) != change.old_address and self.is_in_state(change.old_address)

    def has_new_identity(self, change: Change) -> bool:
        """Whether the object that there was at the goal is gone, or will be once the rollback is done."""
        undo = self.undos.get(change.address)
        action = undo and (undo.applied.action if undo.applied else "none" if undo.is_done else undo.action)
        return change.kind in ("replaced", "deleted") or action in ("create", "replace")

    def is_back(self, change: Change) -> bool:
        """Whether a resource has been undone, by an earlier rollback or so far in this one."""
        if (undo := self.undos.get(change.address)) is None:
            return change.is_undone
        return undo.has_let_go or (undo.is_active and undo.is_follower)

    def missing(self) -> list[Change]:
        """Returns the resources that were sound at the goal, and are gone or tainted now."""
        found = []
        for change in (change for change in self.goal.changes.values() if change.is_restore):
            undo, then = self.undos.get(change.address), self.goal.state.managed.get(change.old_address)
            is_settled = (undo.is_done and undo.is_active) if undo else change.is_undone
            current = self.current(change)
            if not is_settled and not (then and then.tainted) and (current is None or current.tainted):
                found.append(change)
        return found

    def outputs_not_back(self, snapshot: str | None) -> list[str]:
        """Returns the outputs that a unit's old values came from, and that have other values now, or will have."""
        found = []
        for label, output, read in self.files.outputs_read(snapshot):
            now, source = self.terms.outputs_of(label), self.terms.scopes.get(label)
            is_its_own = source and (output in now or output in source.goal.state.outputs)
            if is_its_own and value_digest(now.get(output)) != read.digest:
                found.append(f"{label}.{output}")
        return found

    def fed_by(
        self, snapshot: str | None, outputs_of: Callable[["Scope"], Collection[str]], *, by_inputs: bool = True
    ) -> tuple[dict[str, str], set[str]]:
        """Returns what, in a snapshot, depends on some outputs of the roots upstream: blocks, and its own outputs.

        Each block comes with the root that it has them from.
        """
        blocks, outputs = dict[str, str](), set[str]()
        for other in self.upstream:
            if names := outputs_of(other):
                readers = self.files.readers(snapshot, other.label, names if by_inputs else ())
                blocks |= dict.fromkeys(self.files.graph(snapshot).dependents(readers), other.label or "the root")
                outputs |= self.files.graph(snapshot).outputs(readers)
        return blocks, outputs


def give_up(undos: Iterable[Undo], cause: str) -> None:
    """Leaves these resources as they are."""
    for undo in undos:
        undo.give_up(cause)


def by_baseline(undos: Iterable[Undo]) -> dict[str | None, list[Undo]]:
    """Returns restores by the snapshot that each goes back to. One plan can hold only those of one."""
    groups: dict[str | None, list[Undo]] = {}
    for undo in undos:
        groups.setdefault(undo.change.baseline, []).append(undo)
    return groups
