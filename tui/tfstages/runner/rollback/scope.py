"""What a rollback does in one root: the resources that it takes back, and how far each has got."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

from tfstages.model import address as addresses
from tfstages.model.events import Outcome, Result
from tfstages.model.resources import Action, ResourceChange, StateObject
from tfstages.model.text import labelled
from tfstages.runner.rollback.goal import Change, Goal
from tfstages.runner.rollback.old_files import OldFiles
from tfstages.runner.root.task import Task
from tfstages.terraform.outputs import outputs_in
from tfstages.terraform.plan import Plan

NEEDS_PERSON = "it needs a person: run `tfstages rollback`"
_REMOTE_STATE = "data.terraform_remote_state."


@dataclass(eq=False)
class Undo:
    """One resource in a rollback."""

    root: str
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
    provisioners: Any = None  # of a creation, as the plan of its removal shows them
    has_new_key: bool = False  # the old files give its block other keys than they did, or may
    triggers: list["Undo"] = field(default_factory=list)  # the restores that replace it, by `replace_triggered_by`
    applied: ResourceChange | None = None  # what this rollback has done to it
    applied_at: int = 0  # how many steps the job had taken by then
    applied_inputs: dict[str, Any] = field(default_factory=dict)
    is_done: bool = False  # its turn has come, and it needed no more than was done

    @property
    def name(self) -> str:
        """Its address, with its root if there are several."""
        return labelled(self.root, self.change.address)

    def put_out_of_scope(self, reason: str) -> None:
        """Adds a reason why --yes alone does not approve it."""
        if reason not in self.out_of_scope:
            self.out_of_scope = "; ".join(filter(None, (self.out_of_scope, reason)))

    @property
    def action(self) -> Action:
        """What it is expected to take."""
        planned = next((one.action for one in self.previews if not one.deposed), None)
        if self.change.is_removal:
            return "forget" if self.change.kind == "imported" else "delete"
        if self.waits_for and self.will_vanish and self.change.kind == "replaced":
            return "replace"
        if planned and not (self.waits_for and planned == "none"):
            return planned
        if not self.waits_for:
            return "none"
        if self.is_follower or planned:
            return "update"
        return (
            "create" if self.change.kind == "deleted" else "replace" if "replaced" in self.change.effects else "update"
        )


@dataclass(frozen=True)
class OutputsAhead:
    """What a root's outputs will be once it is back, as far as that can be told before."""

    values: dict[str, Any] = field(default_factory=dict)  # of those that change. For unknown ones, the old value
    unknown: frozenset[str] = frozenset()
    orphaning: frozenset[str] = frozenset()  # those that now stand for an object which will be destroyed


class Scope:
    """One root's part in a rollback. Every open root has one, even if nothing in it goes back."""

    def __init__(self, task: Task, goal: Goal, others: dict[str, "Scope"]) -> None:
        self.task = task
        self.label = task.root.label
        self.goal = goal
        self.files = OldFiles(task, goal.changes.values(), self._outputs_of)
        self._others = others
        self.upstream: list[Scope] = []
        self.downstream: list[Scope] = []
        self.asked: dict[str, str] = {}  # by address: why it is out of scope, if it is
        self.is_named = False  # its outputs go back even if no resource has to
        self.undos: dict[str, Undo] = {}  # by the address that each had when the rollback began
        self.verdicts: dict[str, Result] = {}  # by the same
        self.extra: list[ResourceChange] = []  # what its plans do to other addresses
        self.unasked: set[str] = set()  # those of them that are out of scope
        self.plans: list[Plan] = []  # those that the review was made from
        self.warnings: list[str] = []
        self.concerns: list[str] = []  # out of scope, for the review as a whole
        self.ahead = OutputsAhead()  # until the rollback is approved
        self.writes_outputs = False
        self.changing_outputs: list[str] = []
        self.orphaned_outputs: set[str] = set()  # as `ahead` had them
        self.has_looked_for_files = False
        self.stale_outputs: set[str] = set()  # those that should have gone back by now, and could not
        self.broken_outputs: set[str] = set()  # those, and any that stand for something gone or tainted
        self.attributes_at_start = task.root.attributes

    def _outputs_of(self, label: str) -> dict[str, Any]:
        if (other := self._others.get(label)) is None:
            return {}
        real = {name: output.value for name, output in outputs_in(other.task.root.state.raw).items()}
        return real | other.ahead.values

    @property
    def active(self) -> list[Undo]:
        """The resources that have no verdict yet."""
        return [undo for address, undo in self.undos.items() if address not in self.verdicts]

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

    def is_active(self, undo: Undo) -> bool:
        """Whether a resource, of any root, has no verdict yet."""
        return undo.change.address not in self._others[undo.root].verdicts

    def verdict_on(self, undo: Undo) -> Result | None:
        """Returns the verdict on a resource of any root, if it has one."""
        return self._others[undo.root].verdicts.get(undo.change.address)

    def decide(self, undo: Undo, outcome: Outcome, detail: str = "") -> None:
        """Gives a resource its verdict, unless it has one. Nothing more is done to it."""
        if outcome == "not restored" and self.goal.is_return and undo.change.is_changed_outside:
            detail = f"{self.goal.outside_note}; {detail}"
        self.verdicts.setdefault(undo.change.address, Result(undo.change.address, outcome, detail, self.label))

    def give_up(self, undos: Iterable[Undo], cause: str) -> None:
        """Leaves these resources as they are."""
        for undo in undos:
            self.decide(undo, "not restored", cause)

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

    def is_in_state(self, address: str) -> bool:
        """Whether the state has an address, even if only for a deposed object."""
        state = self.task.root.state
        return address in state.managed or any(item.deposed and item.address == address for item in state.objects)

    @property
    def moves(self) -> dict[str, str]:
        """The old address of each object that is still at a new one."""
        moved = (change for change in self.goal.changes.values() if change.address != change.old_address)
        return {one.address: one.old_address for one in moved if one.is_restore and self.is_in_state(one.address)}

    def has_new_identity(self, change: Change) -> bool:
        """Whether the object that there was at the goal is gone, or will be once the rollback is done."""
        undo = self.undos.get(change.address)
        action = undo and (undo.applied.action if undo.applied else "none" if undo.is_done else undo.action)
        return change.kind in ("replaced", "deleted") or action in ("create", "replace")

    def is_back(self, change: Change) -> bool:
        """Whether a resource has been undone, by an earlier rollback or so far in this one."""
        if (undo := self.undos.get(change.address)) is None:
            return change.is_undone
        verdict = self.verdicts.get(change.address)
        return verdict.outcome != "not restored" if verdict else undo.is_done or undo.is_follower

    def missing(self) -> list[Change]:
        """Returns the resources that were sound at the goal, and are gone or tainted now."""
        found = []
        for change in self.goal.changes.values():
            undo, then = self.undos.get(change.address), self.goal.state.managed.get(change.old_address)
            is_settled = (undo.is_done and self.is_active(undo)) if undo else change.is_undone
            if change.is_restore and not is_settled and not (then and then.tainted):
                current = self.current(change)
                if current is None or current.tainted:
                    found.append(change)
        return found

    def fed_by(
        self, snapshot: str | None, outputs_of: Callable[["Scope"], Collection[str]], *, by_inputs: bool = True
    ) -> tuple[dict[str, str], set[str]]:
        """Returns what, in a snapshot, depends on some outputs of the roots upstream: blocks, and its own outputs.

        Each block comes with the root that feeds it. A `terraform_remote_state` is taken to read any of them.
        """
        blocks: dict[str, str] = {}
        outputs: set[str] = set()
        for other in self.upstream:
            if names := outputs_of(other):
                graph, sources = self.files.graph(snapshot), self.files.sources(snapshot).items() if by_inputs else ()
                starts = {
                    f"var.{name}" for name, (label, output) in sources if label == other.label and output in names
                }
                starts |= {block for block in graph.resources if _REMOTE_STATE in block}
                blocks |= dict.fromkeys(graph.dependents(starts), other.label or "the root")
                outputs |= graph.outputs(starts)
        return blocks, outputs


def by_baseline(undos: Iterable[Undo]) -> dict[str | None, list[Undo]]:
    """Returns restores by the snapshot that each goes back to. One plan can hold only those of one."""
    groups: dict[str | None, list[Undo]] = {}
    for undo in undos:
        groups.setdefault(undo.change.baseline, []).append(undo)
    return groups


def needs(scope: Scope, undo: Undo, others: Iterable[Change]) -> list[Change]:
    """Returns those of these resources that a restore depends on in its baseline."""
    if not (others := list(others)):
        return []
    change = undo.change
    blocks = scope.files.graph(change.baseline).dependencies([change.block])
    return [other for other in others if addresses.depends_on(change.old_address, blocks, other.old_address)]
