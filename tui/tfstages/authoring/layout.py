"""Groups resources into the fewest stages that satisfy every hazard."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tfstages.analysis.graph import Node
from tfstages.analysis.hazards import Doubt, Hazard, Hazards
from tfstages.analysis.scope import ANY_KEY
from tfstages.analysis.survey import in_order
from tfstages.model import address as addresses


class Step(NamedTuple):
    """One proposed stage, before it has a name: its targets and the reasons for them."""

    targets: list[str]  # empty for the final `rest` stage
    enables: list[Hazard]  # why it comes before a later step
    waits_for: list[Hazard]  # why it comes after an earlier one


class Layout:
    """Computes the proposed stages when constructed, leaving them in `steps`.

    A stage targets only what a later stage needs, and each target goes in the earliest stage possible. Everything
    else is left to the final `rest` stage. An address's level is the index of the earliest stage that can apply it.
    A hazard that is a guess, or that no target can name, makes no stage. Then `is_sure` is false.
    """

    def __init__(self, hazards: Hazards) -> None:
        self.world, self.graph = hazards.world, hazards.graph
        self.doubts: list[Doubt] = []
        unsure = [one for one in hazards.found if not (one.is_certain and self._targets(self.graph[one.needs]))]
        self.doubts += {one.place: Doubt(one.kind, one.place, f"{one.cause} {one.needs}.") for one in unsure}.values()
        self.is_sure = not (unsure or hazards.doubts)
        self.levels, self.hazards = self._levels([one for one in hazards.found if one not in unsure])
        self.steps: list[Step] = []
        self._named: set[str] = set()
        self._applied: set[str] = set()
        for level in range(max(self.levels.values(), default=0)):
            self._add_step(level)
        waiting = [hazard for hazard in self.hazards if hazard.address not in self._applied]
        self.steps.append(Step([], [], waiting))

    def _levels(self, found: list[Hazard]) -> tuple[dict[str, int], list[Hazard]]:
        """Return each address's level, and the hazards that were used. One that would form a cycle is skipped."""
        edges = {address: node.edges() for address, node in self.graph.items()}
        in_order(edges)
        needs: dict[str, set[str]] = defaultdict(set)
        kept = []
        for hazard in found:
            if hazard.address in self.graph.reach([hazard.needs], lambda node: edges[node.address]):
                message = f"{hazard.cause} {hazard.needs}, which itself needs {hazard.address}. No order suits both."
                self.doubts.append(Doubt("cycle", hazard.place, message))
                continue
            edges[hazard.address].add(hazard.needs)
            needs[hazard.address].add(hazard.needs)
            kept.append(hazard)
        levels: dict[str, int] = {}
        for address in in_order(edges):
            levels[address] = max((levels[other] + (other in needs[address]) for other in edges[address]), default=0)
        return levels, kept

    def _add_step(self, level: int) -> None:
        enables = [hazard for hazard in self.hazards if self.levels[hazard.needs] == level]
        needed = {self._widest(hazard.needs, level) for hazard in enables}
        if any(hazard.is_for_cluster for hazard in enables):
            # A cluster needs its nodes and routes although it does not refer to them, so it takes all that can go now.
            early = self.world.existing({address for address, at in self.levels.items() if at <= level} - self._applied)
            needed |= {self._widest(address, level) for address in early}
        blocks = self._fewest({block for block in needed if self._targets(self.graph[block])})
        named = self._members(blocks)
        applied = self.graph.reach(named) - self._applied
        targets = [target for block in blocks for target in self._targets(self.graph[block])]
        waits_for = [hazard for hazard in self.hazards if hazard.address in applied]
        self.steps.append(Step(targets, enables, waits_for))
        self._named |= named
        self._applied |= applied

    def _members(self, blocks: Iterable[str]) -> set[str]:
        return {address for block in blocks for address in self.graph.within(block)}

    def _fewest(self, blocks: set[str]) -> list[str]:
        """Return `blocks` without those that the others already contain or pull in."""
        kept = {block: self.graph.within(block) for block in sorted(blocks)}
        for block, members in list(kept.items()):
            others = {address for other in kept if other != block for address in kept[other]}
            if self.world.existing(members) <= others | self.graph.pulled_in_by(others):
                del kept[block]
        return list(kept)

    def _widest(self, address: str, level: int) -> str:
        """Return the outermost module around `address` that fits wholly in this stage, or else `address`.

        Whole modules are preferred because a cluster is of little use without the nodes that are declared beside it.
        """
        for module in addresses.enclosing(address)[:-1]:
            inside = self.graph.within(module)
            pulled_in_earlier = self.world.existing(inside & self._applied - self._named)
            if not pulled_in_earlier and all(self.levels[member] <= level for member in inside):
                return module
        return address

    def _targets(self, node: Node) -> list[str]:
        """Return a target for each instance of the module that a node is in, or none if their keys are not known.

        Inside a module with count or for_each, a target that lacks the module's key matches nothing.
        """
        targets = [scope.prefix + node.name for scope in self.world.scopes(node.module)]
        return [] if any(ANY_KEY in target for target in targets) else targets
