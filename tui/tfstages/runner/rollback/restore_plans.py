"""Plans a baseline for just the resources that go back, and only as far as their providers are ready."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass

from tfstages.model import address as addresses
from tfstages.model.errors import Refused
from tfstages.model.graph import Graph
from tfstages.model.lazy import cached_property
from tfstages.model.resources import ResourceChange
from tfstages.runner.discovery import targets
from tfstages.runner.discovery.search import Found
from tfstages.runner.planning import planner
from tfstages.runner.planning.pins import pin
from tfstages.runner.rollback.scope import Scope, Undo
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.snapshots import left_out
from tfstages.runner.snapshots.checkout import IGNORE_CHANGES, Checkout, plan_in
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import EVERYTHING, EngineError, PlanRequest
from tfstages.terraform.plan import Plan


@dataclass
class RestorePlan:
    """A plan of old files, which leaves out what cannot be planned yet."""

    checkout: Checkout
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

    def beyond(self, undos: Iterable[Undo]) -> list[ResourceChange]:
        """Returns its changes to other resources than these, apart from moves and instances with new keys."""
        wanted, new_keys = {undo.change.old_address for undo in undos}, self.new_keys(undos)
        return [c for c in self.plan.changes if c.address not in wanted and c.action != "move" and c not in new_keys]

    def lacking(self, undos: Iterable[Undo]) -> list[Undo]:
        """Returns those of these restores that the old files do not ask for, as when a key came from an old ID."""
        kept = {change.address for change in self.plan.considered if change.after is not None}
        planned = (undo for undo in undos if undo.change.is_restore and undo.change.block not in self.waiting)
        return [undo for undo in planned if undo.change.old_address not in kept]

    def new_keys(self, undos: Iterable[Undo]) -> list[ResourceChange]:
        """Returns the instances that it creates in place of such ones."""
        blocks = {undo.change.block for undo in self.lacking(undos)}
        wanted = {undo.change.old_address for undo in undos}
        made = (c for c in self.plan.changes if c.action == "create" or c.reason == "replace_because_tainted")
        made = (change for change in made if change.address not in wanted)
        return [change for change in made if addresses.block_of(change.address) in blocks]


def plan(scope: Scope, undos: list[Undo]) -> RestorePlan:
    """Plans restores of one baseline, and the creations that go with them. Raises EngineError or Refused.

    Where that is all there is to do, the plan is untargeted: it is then the very plan that a revert would get.
    """
    baseline = next(undo.change.baseline for undo in undos if undo.change.is_restore)
    if _is_everything(scope, undos, baseline):
        with contextlib.suppress(EngineError):  # The error may be about something else, which targets leave out.
            if not (whole := plan_whole(scope, baseline, undos)).beyond(undos):
                return whole
    return _Targeted(scope, scope.files.checkout(baseline), undos).plan()


def _is_everything(scope: Scope, undos: list[Undo], baseline: str | None) -> bool:
    left = {undo for undo in scope.active if not undo.is_done}
    gave_up = any(verdict.outcome == "not restored" for verdict in scope.verdicts.values())
    return scope.is_whole and not gave_up and left <= set(undos) and scope.goal.old_files == [baseline]


def plan_whole(scope: Scope, baseline: str | None, undos: Iterable[Undo] = ()) -> RestorePlan:
    """Plans all of a snapshot, whatever that changes. Raises EngineError or Refused."""
    checkout, moves = scope.files.checkout(baseline), scope.moves

    def make(request: PlanRequest) -> SavedPlan:
        checkout.set_moves(moves)
        checkout.set_overrides({})
        if request.targets is not None:
            request = request._replace(targets=(*request.targets, *moves, *moves.values()))
        return planner.plan(scope.task, request, files=checkout, trial=True)

    checkout.take_written_files()
    request = EVERYTHING._replace(replace=_triggered(undos))
    return _restore_plan(checkout, *planner.plannable(scope.task, checkout, request, make))


def _triggered(undos: Iterable[Undo]) -> tuple[str, ...]:
    """Returns what `replace_triggered_by` replaces, if the cause has gone back in an earlier step."""
    due = (undo for undo in undos if undo.applied is None and any(other.applied for other in undo.triggers))
    return tuple(undo.change.old_address for undo in due if undo.change.is_restore)


def _restore_plan(checkout: Checkout, saved: SavedPlan | None, found: Found) -> RestorePlan:
    causes = {block: wait for wait in found.waits for block in wait.blocks}
    first = next(iter(found.waits), None)
    waits = {block: causes.get(block, first) for block in found.waiting}
    named = {block: ", ".join(wait.causes) or wait.value for block, wait in waits.items() if wait}
    return RestorePlan(checkout, saved, named)


class _Targeted:
    """Plans of some resources, in which all that they depend on is pinned to what the state has."""

    def __init__(self, scope: Scope, checkout: Checkout, undos: list[Undo]) -> None:
        self._task = scope.task
        self._checkout = checkout
        self._graph = checkout.graph
        self._undos = undos
        self._moves = scope.moves
        self._wanted = {undo.change.old_address for undo in undos}
        objects = (item for item in scope.task.root.state.objects if not item.is_data)
        self._present = {self._moves.get(item.address, item.address) for item in objects}
        absent = set(map(addresses.block_of, self._wanted - self._present))
        new = self._present - scope.goal.state.managed.keys()  # An earlier attempt may have made one under a new key.
        self._staying = self._present - {name for name in new if addresses.block_of(name) in absent}
        self._absent: set[str] = set()  # blocks to pin although they have no instance
        self._by_instance: set[str] = set()  # blocks that must not be targeted whole

    def plan(self) -> RestorePlan:
        self._checkout.take_written_files()
        while True:
            found = self._search()
            # The old files may ask for more instances than there ever were.
            surplus = {addresses.block_of(change.address) for change in found.beyond(self._undos)}
            surplus &= set(map(addresses.block_of, self._wanted))
            if surplus <= self._by_instance:
                return self._without_needless_creations(found)
            self._by_instance |= surplus

    def _search(self) -> RestorePlan:
        request = PlanRequest(tuple(sorted(self._wanted)), replace=_triggered(self._undos))
        return _restore_plan(self._checkout, *planner.plannable(self._task, self._checkout, request, self._make))

    def _without_needless_creations(self, found: RestorePlan) -> RestorePlan:
        """Pins the dependencies that never existed too, if the engine then plans the same for what goes back."""
        new = [change for change in found.beyond(self._undos) if change.action == "create" or change.importing]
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
        others = (reach & {*map(addresses.block_of, self._present), *self._absent}) - set(
            map(addresses.block_of, wanted)
        )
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


def blame(scope: Scope, undos: list[Undo], error: EngineError) -> None:
    """Gives up on the restores that a plan failed on, or on all of them if that cannot be told."""
    restores = [undo for undo in undos if undo.change.is_restore]
    checkout = scope.files.checkout(restores[0].change.baseline)
    before = len(scope.verdicts)
    for one in error.errors:
        cause = f"the last good configuration cannot be planned: {one.summary}"
        if one.detail.strip() and not diagnostics.is_about_instances(one):
            cause += f" ({' '.join(one.detail.split())})"
        cause += left_out.behind_error(scope.task.root.config, checkout.snapshot, one.detail)
        if one.address and addresses.is_address(one.address):
            blocks = {addresses.block_of(one.address)}
        else:
            blocks = {block for site in checkout.wiring.sites(one) for block in site.blocks}
        blocks |= checkout.graph.dependents(blocks)
        scope.give_up((undo for undo in restores if undo.change.block in blocks), cause)
    if len(scope.verdicts) == before:
        scope.give_up(restores, cause)
