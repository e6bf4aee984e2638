"""Groups resources into the fewest stages that satisfy every hazard."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from tfstages.analysis.companions import companions
from tfstages.analysis.graph import Kind, Node
from tfstages.analysis.hazards import Doubt, Hazard, Hazards
from tfstages.analysis.scope import ANY_KEY
from tfstages.analysis.survey import in_order
from tfstages.model import address as addresses


class Step(NamedTuple):
    """One proposed stage, before it has a name: its targets and the reasons for them."""

    targets: list[str]  # empty for the final `rest` stage
    enables: list[Hazard]  # why it comes before a later step
    waits_for: list[Hazard]  # why it comes after an earlier one
    guesses: list[Doubt]  # why it targets companions, which no later step refers to


class Layout:
    """Computes the proposed stages when constructed, leaving them in `steps`.

    A stage targets only what a later stage needs, and each target goes in the earliest stage possible. Everything
    else is left to the final `rest` stage. An address's level is the index of the earliest stage that can apply it.
    """

    def __init__(self, hazards: Hazards) -> None:
        self.world, self.graph = hazards.world, hazards.graph
        self.doubts: list[Doubt] = []
        self.levels, self.hazards = self._levels(hazards.found)
        self.steps: list[Step] = []
        self._named: set[str] = set()
        self._applied: set[str] = set()
        for level in range(max(self.levels.values(), default=0)):
            self._add_step(level)
        waiting = [hazard for hazard in self.hazards if hazard.address not in self._applied]
        self.steps.append(Step([], [], waiting, []))

    def _levels(self, found: list[Hazard]) -> tuple[dict[str, int], list[Hazard]]:
        """Return each address's level, and the hazards that were used. One that would form a cycle is skipped."""
        edges = {address: node.edges() for address, node in self.graph.items()}
        in_order(edges)
        needs: dict[str, set[str]] = defaultdict(set)
        kept = []
        below: dict[str, set[str]] = {}
        for hazard in sorted(found, key=lambda hazard: not hazard.is_certain):
            if hazard.needs not in below:
                below[hazard.needs] = self.graph.reach([hazard.needs], lambda node: edges[node.address])
            if hazard.address in below[hazard.needs]:
                message = (
                    f"{hazard.cause} {hazard.needs}, which itself needs {hazard.address}. No order satisfies both."
                )
                self.doubts.append(Doubt("cycle", hazard.place, message))
                continue
            below = {start: reached for start, reached in below.items() if hazard.address not in reached}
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
        hosts = self._companions(needed, level) if any(hazard.is_for_cluster for hazard in enables) else {}
        blocks = self._fewest(needed | {self._widest(address, level) for address in hosts})
        named = self._members(blocks)
        applied = self.graph.reach(named) - self._applied
        targets = [target for block in blocks for target in self._targets(self.graph[block])]
        waits_for = [hazard for hazard in self.hazards if hazard.address in applied]
        self.steps.append(Step(targets, enables, waits_for, self._explain(set(blocks) - needed, hosts)))
        self._named |= named
        self._applied |= applied

    def _members(self, blocks: Iterable[str]) -> set[str]:
        return {address for block in blocks for address in self.graph.within(block)}

    def _companions(self, blocks: set[str], level: int) -> dict[str, str | None]:
        """Return the companions of `blocks`, each mapped to the resource that it attaches to.

        An uninstalled module is included and mapped to None, because it may contain any companion.
        """
        applied = self.graph.reach(self._members(blocks)) | self._applied
        early = self.world.existing({address for address, at in self.levels.items() if at <= level})
        attached = companions(self.graph, applied, early)
        pulled_in = self.world.existing(self.graph.reach(applied | attached.keys()) - self._applied)
        unread = [address for address in pulled_in if self.graph[address].kind is Kind.UNREAD_MODULE]
        return {**attached, **dict.fromkeys(unread)}

    def _fewest(self, blocks: set[str]) -> list[str]:
        """Return `blocks` without those that the others already contain or pull in."""
        kept = {block: self.graph.within(block) for block in sorted(blocks)}
        for block, members in list(kept.items()):
            others = {address for other in kept if other != block for address in kept[other]}
            if self.world.existing(members) <= others | self.graph.pulled_in_by(others):
                del kept[block]
        return list(kept)

    def _explain(self, blocks: set[str], hosts: dict[str, str | None]) -> list[Doubt]:
        notes = []
        for block in sorted(blocks):
            node = self.graph[self.graph.latest(self.graph.within(block) & hosts.keys())[-1]]
            message = f"the cluster may need {node.address}, which attaches to {hosts[node.address]}"
            if node.kind is Kind.UNREAD_MODULE:
                message = f"the cluster may need all of {node.address}, not only the parts that it refers to"
            notes.append(Doubt("companion", node.place, message))
        return notes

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
        """Return the targets for a node: one for each instance of the module that it is in.

        Inside a module with count or for_each, a target that lacks the module's key matches nothing.
        """
        targets = [scope.prefix + node.name for scope in self.world.scopes(node.module)]
        if any(ANY_KEY in target for target in targets):
            message = f"{node.address} is in a module whose keys could not be worked out. Write one target per key."
            self.doubts.append(Doubt("keys", node.place, message))
        return list(dict.fromkeys(map(self._with_sample_keys, targets)))

    def _with_sample_keys(self, target: str) -> str:
        while ANY_KEY in target:
            module, _, rest = target.partition(ANY_KEY)
            call = self.graph[addresses.block_of(module)]
            is_counted = call.kind is Kind.CALL and call.block and "count" in call.block.attributes
            target = module + ("[0]" if is_counted else '["KEY"]') + rest
        return target
