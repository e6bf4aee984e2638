"""Plans a checkout for some of its instances, and only as far as their providers are ready."""

import contextlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from tfstages.model import address as addresses
from tfstages.model.errors import Refused
from tfstages.model.graph import Graph
from tfstages.model.lazy import cached_property
from tfstages.model.resources import ResourceChange
from tfstages.runner.discovery import targets
from tfstages.runner.planning import planner
from tfstages.runner.planning.pins import pin
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots.checkout import IGNORE_CHANGES, Checkout, plan_in
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import EngineError, PlanRequest
from tfstages.terraform.plan import Plan


@dataclass(frozen=True)
class Selection:
    """What a plan of a checkout is for. Addresses are those that the checkout knows."""

    moves: Mapping[str, str]  # by the address in the state
    existed: Collection[str] = ()  # all that the state had when these files were in effect
    kept: frozenset[str] = frozenset()  # to get the files' values
    removed: frozenset[str] = frozenset()  # to be destroyed, since the files lack them
    replace: tuple[str, ...] = ()


@dataclass
class SelectedPlan:
    """A plan of a checkout, which leaves out what cannot be planned yet."""

    checkout: Checkout
    selection: Selection
    saved: SavedPlan | None  # None if everything waits
    waiting: dict[str, str]  # by block: what it waits for

    @property
    def plan(self) -> Plan:
        """The plan, which may be empty."""
        return self.saved.plan if self.saved else Plan({"configuration": {}})

    @cached_property
    def by_address(self) -> dict[str, list[ResourceChange]]:
        """What it has for each address, changed or not."""
        found: dict[str, list[ResourceChange]] = {}
        for change in self.plan.considered:
            found.setdefault(change.address, []).append(change)
        return found

    @cached_property
    def lacking(self) -> set[str]:
        """What was to be kept and the files do not ask for, as when a key came from an old ID."""
        asked_for = {change.address for change in self.plan.considered if change.after is not None}
        return {name for name in self.selection.kept - asked_for if addresses.block_of(name) not in self.waiting}

    @cached_property
    def new_keys(self) -> set[str]:
        """The instances that it creates in place of those."""
        blocks = set(map(addresses.block_of, self.lacking))
        made = (c for c in self._unselected() if c.action == "create" or c.reason == "replace_because_tainted")
        return {change.address for change in made if addresses.block_of(change.address) in blocks}

    @cached_property
    def beyond(self) -> list[ResourceChange]:
        """Its changes to what was not selected, apart from moves and instances with new keys."""
        others = (change for change in self._unselected() if change.action != "move")
        return [change for change in others if change.deposed or change.address not in self.new_keys]

    def _unselected(self) -> list[ResourceChange]:
        selected = self.selection.kept | self.selection.removed
        return [change for change in self.plan.changes if change.address not in selected]


def untargeted(task: Task, checkout: Checkout, selection: Selection) -> SelectedPlan:
    """Plans all of a checkout, whatever that changes. Raises EngineError or Refused."""
    moves = selection.moves

    def make(request: PlanRequest) -> SavedPlan:
        checkout.set_moves(moves)
        if request.targets is not None:
            request = request._replace(targets=(*request.targets, *moves, *moves.values()))
        return planner.plan(task, request, files=checkout, trial=True)

    checkout.reset()
    return _search(task, checkout, selection, None, make)


def targeted(task: Task, checkout: Checkout, selection: Selection) -> SelectedPlan:
    """Plans the selection, with all that it depends on pinned to what the state has. Raises EngineError or Refused."""
    return _Targeted(task, checkout, selection).plan()


def _search(
    task: Task,
    checkout: Checkout,
    selection: Selection,
    named: tuple[str, ...] | None,
    make: Callable[[PlanRequest], SavedPlan],
) -> SelectedPlan:
    saved, found = planner.plannable(task, checkout, PlanRequest(named, replace=selection.replace), make)
    causes = {block: wait for wait in found.waits for block in wait.blocks}
    first = next(iter(found.waits), None)
    waits = {block: causes.get(block, first) for block in found.waiting}
    waiting = {block: ", ".join(wait.causes) or wait.value for block, wait in waits.items() if wait}
    return SelectedPlan(checkout, selection, saved, waiting)


class _Targeted:
    """The search for the targets and pins that give a plan of just the selection."""

    def __init__(self, task: Task, checkout: Checkout, selection: Selection) -> None:
        self._task = task
        self._checkout = checkout
        self._graph = checkout.graph
        self._selection = selection
        self._moves = selection.moves
        self._wanted = selection.kept | selection.removed
        objects = (item for item in task.root.state.objects if not item.is_data)
        self._present = {self._moves.get(item.address, item.address) for item in objects}
        absent = set(map(addresses.block_of, self._wanted - self._present))
        new = self._present - set(selection.existed)  # An earlier attempt may have made one under a new key.
        self._staying = self._present - {name for name in new if addresses.block_of(name) in absent}
        self._absent: set[str] = set()  # blocks to pin although they have no instance
        self._by_instance: set[str] = set()  # blocks that must not be targeted whole

    def plan(self) -> SelectedPlan:
        self._checkout.take_written_files()
        while True:
            found = self._search()
            # The old files may ask for more instances than there ever were.
            surplus = {addresses.block_of(change.address) for change in found.beyond}
            surplus &= set(map(addresses.block_of, self._wanted))
            if surplus <= self._by_instance:
                return self._without_needless_creations(found)
            self._by_instance |= surplus

    def _search(self) -> SelectedPlan:
        return _search(self._task, self._checkout, self._selection, tuple(sorted(self._wanted)), self._make)

    def _without_needless_creations(self, found: SelectedPlan) -> SelectedPlan:
        """Pins the dependencies that never existed too, if the engine then plans the same for what goes back."""
        new = [change for change in found.beyond if change.action == "create" or change.importing]
        self._absent = {addresses.block_of(change.address) for change in new}
        if self._absent:
            with contextlib.suppress(EngineError):
                narrow = self._search()
                if narrow.plan.changes == [change for change in found.plan.changes if change not in new]:
                    return narrow
        return found

    def _make(self, request: PlanRequest) -> SavedPlan:
        graph, named = self._graph, request.targets or ()
        reach = graph.under(named) | set(map(addresses.block_of, named))
        reach |= graph.dependencies(reach)
        heirs = self._passing_on_create_first(reach) if set(named) == self._wanted else set()
        wanted = {address for address in self._wanted if addresses.block_of(address) in reach}
        others = reach & {*map(addresses.block_of, self._present), *self._absent}
        others -= set(map(addresses.block_of, wanted))
        others |= {block for block in (heirs | graph.dependencies(heirs)) - reach if _is_managed(graph, block)}
        moves = {now: then for now, then in self._moves.items() if addresses.block_of(then) in reach}
        reads = {name for name in named if addresses.parse(name).is_data}
        chosen = {*self._targets(wanted), *moves, *moves.values(), *reads}

        def plan_ignoring(ignored: set[str]) -> SavedPlan:
            self._checkout.set_moves(moves)
            with contextlib.suppress(Refused):  # Then their changes are in the plan, which the caller checks.
                self._checkout.set_overrides(dict.fromkeys(ignored, IGNORE_CHANGES))
            pinned = map(pin, sorted(others - ignored))
            narrowed = request._replace(targets=(*sorted(chosen), *pinned) or named)
            return plan_in(self._task, self._checkout, narrowed)

        # A dependency that was moved, or that replace_triggered_by names, has to be in the plan and cannot be pinned.
        try:
            return plan_ignoring(others & set(map(addresses.block_of, moves.values())))
        except EngineError as error:
            if not diagnostics.trigger_is_not_in_plan(error.errors):
                raise
        return plan_ignoring(others)

    def _passing_on_create_first(self, reach: set[str]) -> set[str]:
        """Returns the blocks outside a plan whose create_before_destroy it has to inherit, as a plain plan would."""
        wiring, outside = self._checkout.wiring, self._graph.dependents(reach) - reach
        found = {block for block in outside if wiring.creates_before_destroying(block)}
        # What waits for a provider must stay out, even as a pin.
        waiting = {user for need in wiring.needs for user in need.users} if found else set()
        return {block for block in found if waiting.isdisjoint({block} | self._graph.dependencies([block]) - reach)}

    def _targets(self, wanted: set[str]) -> set[str]:
        """Returns whole resources and modules where that means the same, since instances are slow to target."""
        partly = set(map(addresses.block_of, self._staying - wanted)) | self._by_instance
        instances = {address for address in wanted if addresses.block_of(address) in partly}
        managed = {block for block in self._graph.resources if _is_managed(self._graph, block)}
        outside = (managed - set(map(addresses.block_of, wanted))) | partly
        return instances | set(targets.around(wanted - instances, outside))


def _is_managed(graph: Graph, block: str) -> bool:
    return block in graph.resources and not addresses.parse(block).is_data
