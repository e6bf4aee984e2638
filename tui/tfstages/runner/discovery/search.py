"""Finds the part of a plan that can be made now.

A plan that fails still holds everything that the engine could plan, so that part can be targeted. But the engine
gives no error for a provider whose configuration is unknown: it may plan against localhost, or the operator's own
cluster. So what uses such a provider is left out of every plan, until a plan of its sources shows it to be ready.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from tfstages.model import address as addresses
from tfstages.model.graph import Graph
from tfstages.model.lazy import cached_property
from tfstages.model.resources import State
from tfstages.runner.discovery import targets, waits
from tfstages.runner.discovery.needs import Need
from tfstages.runner.discovery.waits import Wait
from tfstages.runner.discovery.wiring import Wiring
from tfstages.terraform.diagnostics import Diagnostic
from tfstages.terraform.engine import EngineError, PlanRequest
from tfstages.terraform.plan import Plan

# Makes a plan, and returns it with its errors. A plan with errors is what the engine saved of it, if anything.
Planner = Callable[[PlanRequest], tuple[Plan | None, list[Diagnostic]]]


@dataclass(frozen=True)
class Found:
    """What can be planned now. If nothing waits, that is the whole request."""

    request: PlanRequest
    plan: Plan | None  # None if nothing can be planned
    waits: list[Wait] = field(default_factory=list)
    waiting: frozenset[str] = frozenset()  # every block that cannot be planned yet


class Search:
    """One search, which holds only until the next step."""

    def __init__(self, planner: Planner, graph: Callable[[], Graph], state: State, wiring: Wiring) -> None:
        """`graph` is called only if something has to wait, since the engine takes as long over it as over a plan."""
        self._planner = planner
        self._read_graph = graph
        self._state = state
        self._wiring = wiring
        self._seen = {item.address for item in state.objects}

    @cached_property
    def _graph(self) -> Graph:
        return self._read_graph()

    @cached_property
    def _gone(self) -> set[str]:
        blocks = {addresses.block_of(item.address) for item in self._state.objects if not item.is_data}
        return blocks - self._graph.resources

    def find(self, request: PlanRequest) -> Found:
        """Returns the part of a request that can be planned. Raises EngineError for errors that no apply can mend."""
        reach = self._reach(request)
        needs = [
            need for need in self._wiring.needs if reach is None or not reach.isdisjoint(need.users | need.sources)
        ]
        unready = self._unready(needs, request)
        held = self._held(unready) if unready else set()
        in_the_way = {need: wait for need, wait in unready.items() if reach is None or reach & self._held([need])}
        found = self._without(request, held)[0] if in_the_way else self._plannable(request, held)
        blocked = [wait for wait in in_the_way.values() if wait]
        return Found(found.request, found.plan, [*blocked, *found.waits], found.waiting)

    def _reach(self, request: PlanRequest) -> set[str] | None:
        if request.targets is None:
            return None
        named = self._graph.under(request.targets) | set(map(addresses.block_of, request.targets))
        return named | self._graph.dependencies(named)

    def _held(self, needs: Iterable[Need]) -> set[str]:
        """Returns what uses these providers, even if it is only in the state, and whatever depends on that."""
        users: set[str] = set()
        for need in needs:
            own = (name for name in self._gone if addresses.parse(name).parts[-1].name.startswith(need.type_prefix))
            users |= need.users | set(own if need.type_prefix else ())
        if self._gone:  # A provider's local name need not be the start of its types' names.
            blocks = [(addresses.block_of(item.address), item.metadata.get("provider")) for item in self._state.objects]
            providers = {provider for block, provider in blocks if block in users}
            users |= {block for block, provider in blocks if block in self._gone and provider in providers}
        return users | self._graph.dependents(users)

    def _unready(self, needs: list[Need], request: PlanRequest) -> dict[Need, Wait | None]:
        """Returns the providers that are not ready, each with what it waits for.

        A provider's source can itself need a provider, so they are tried from the bottom up. One that could not be
        tried yet has None.
        """
        needs = [need for need in needs if self._held([need])]
        unready: dict[Need, Wait | None] = dict.fromkeys(needs)
        in_state = set(map(addresses.block_of, self._seen))
        while unready:
            held = self._held(unready)
            due = [need for need, wait in unready.items() if wait is None and held.isdisjoint(need.sources)]
            if not due:
                break
            sources = {block for need in due for block in need.sources if block in self._graph.resources}
            if not sources:
                found, unreachable = Found(request, None), set[str]()
            elif sources <= in_state or request.targets is not None:
                found, unreachable = self._only(sources, request, held)
            else:  # They are likely to be new, and then this is the round's own plan.
                found, unreachable = self._without(request, held)
            unplanned = found.waiting | unreachable
            for need in due:
                if wait := waits.of_provider(need, found.plan, set(unplanned), self._wiring, self._graph):
                    unready[need] = wait
                else:
                    del unready[need]
        if unready and not any(unready.values()):  # Each is configured from what another one makes.
            return {need: waits.of_provider(need, None, held, self._wiring, self._graph) for need in unready}
        return unready

    def _without(self, request: PlanRequest, held: set[str]) -> tuple[Found, set[str]]:
        """Plans a request without the `held` blocks."""
        reach = self._reach(request)
        if request.targets is None or reach is None:
            return self._only((self._graph.resources | self._gone) - held, request, held)
        free = tuple(name for name in request.targets if held.isdisjoint(self._reach(PlanRequest((name,))) or ()))
        rest = reach - held - (self._reach(PlanRequest(free)) or set())
        return self._only(rest & self._graph.resources, request, held, free)

    def _only(
        self, blocks: set[str], request: PlanRequest, held: set[str], more: tuple[str, ...] = ()
    ) -> tuple[Found, set[str]]:
        """Plans some blocks, and also returns those that could not be targeted."""
        # For a request with targets, a whole module would be more than was asked for.
        left_out = held if request.targets is None else self._graph.resources - blocks
        names, unreachable = targets.of_blocks(blocks, left_out, self._seen, self._wiring)
        while True:
            found = self._plannable(request._replace(targets=(*more, *names)), held)
            tried, (names, unreachable) = names, targets.of_blocks(blocks, left_out, self._seen, self._wiring)
            if names == tried:
                return found, unreachable

    def _plannable(self, request: PlanRequest, held: set[str]) -> Found:
        """Plans a request. While that fails for what is not known yet, it plans what the engine could plan of it."""
        waiting, found = set(held), list[Wait]()
        while request.targets != ():
            plan, errors = self._planner(request)
            self._seen |= plan.addresses if plan else set()
            if not errors:
                return Found(request, plan, found, frozenset(waiting))
            sorted_out = [(e, waits.of_error(e, plan, self._wiring, self._graph) if plan else []) for e in errors]
            if plan is None or not all(own for _, own in sorted_out):
                raise EngineError("The plan", [error for error, own in sorted_out if not own])
            known = {wait.subject for wait in found}
            new = {wait.subject: wait for _, own in sorted_out for wait in own if wait.subject not in known}
            if not new:
                raise EngineError("The plan", errors)
            found += [new[subject] for subject in sorted(new)]
            blocks = {block for wait in new.values() for block in wait.blocks}
            waiting |= blocks | self._graph.dependents(blocks)
            changed = (change.address for change in plan.changes)
            request = request._replace(targets=targets.within(request.targets, changed, waiting))
        return Found(request, None, found, frozenset(waiting))
