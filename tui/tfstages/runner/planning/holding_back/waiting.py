"""Decides what has to wait for the excluded changes in a root.

Two things do: whatever depends on a change that is held back, and the destruction of what such a change's resource
still uses. The engine's graph knows no instances, so a dependency on one instance is one on its whole block.
"""

from collections import deque
from collections.abc import Iterable

from tfstages.model import address as addresses
from tfstages.model.graph import Graph
from tfstages.model.resources import State
from tfstages.runner.job.exclusions import Holding, Survey


class Waiting:
    """Grows a `Holding` by each cause that it is given, and by all that follows from it."""

    def __init__(self, survey: Survey, graph: Graph, state: State, undivided: set[str]) -> None:
        nodes, edges = graph.as_lists()
        self._graph = Graph(nodes, [*edges, *survey.edges])
        self._survey = survey
        self._undivided = undivided
        self._instances = addresses.by_block(survey.addresses | survey.pending.keys())
        self._destroyed = addresses.by_block(survey.destroyed)
        self._uses: dict[str, set[str]] = {}  # the blocks that each existing resource was last applied with
        for item in state.objects:
            self._uses.setdefault(item.address, set()).update(item.depends_on)
        self._hidden_sources = Graph((), survey.edges)
        self._deleted_users: dict[str, list[str]] = {}  # by the block that they use
        for address in sorted(name for name, action in survey.pending.items() if action in ("delete", "forget")):
            for block in self._uses.get(address, ()):
                self._deleted_users.setdefault(block, []).append(address)
        self._queue = deque[tuple[str, str]]()
        self._followed: set[str] = set()  # resources
        self._reached: set[str] = set()  # blocks whose dependents are all kept out, in every module instance
        self.holding = Holding(survey)

    def hold(self, reasons: dict[str, str]) -> None:
        """Holds back these pending changes."""
        for address, reason in reasons.items():
            self._keep_out(address, reason, cause=address)
        self._follow()

    def spare(self, instances: Iterable[str]) -> None:
        """Holds back the replacements that could take these unchanged resources with them."""
        for address in instances:
            self._keep_what_it_uses(address)
        self._follow()

    def hold_users_of(self, node: str, reason: str) -> None:
        """Holds back whatever depends on a variable or a block, which itself is planned as ever."""
        self._keep_out_dependents(node, None, reason)
        self._follow()

    def _keep_out(self, address: str, reason: str, cause: str = "") -> None:
        """Keeps one instance out. What depends on it is said to wait for `cause`, or else for the same reason."""
        if address not in self.holding.instances:
            self.holding.instances.add(address)
            if address in self._survey.pending:
                self.holding.reasons[address] = reason
            self._queue.append((address, f"it depends on {cause}" if cause else reason))

    def _follow(self) -> None:
        while self._queue:
            address, reason = self._queue.popleft()
            block = addresses.block_of(address)
            self._keep_what_it_uses(address)
            if (resource := addresses.resource_of(address)) in self._followed:
                continue
            self._followed.add(resource)
            is_whole = block in self._survey.unplanned and address == block
            if block in self._undivided:
                for other in self._instances[block]:
                    self._keep_out(other, f"the engine cannot plan it without {address}", cause=address)
            if is_whole or block in self._undivided:
                self.holding.blocks.add(block)
            self._keep_out_dependents(block, None if is_whole else address, reason)
            for user in self._deleted_users.get(block, ()):
                if addresses.depends_on(user, [block], address):
                    self._keep_out(user, reason)

    def _keep_out_dependents(self, node: str, instance: str | None, reason: str) -> None:
        """Keeps out what depends on a node, but not across the instances of a module that `instance` is in."""
        if node in self._reached:
            return
        dependents = self._graph.dependents([node])
        if instance is None or not any(part.key for part in addresses.parse(instance).parts[:-1]):
            self._reached |= dependents
        for name in sorted(self._graph.outputs([node])):
            self.holding.outputs.setdefault(name, reason)
        for block in sorted(dependents - self.holding.blocks):
            known = self._instances.get(block, [])
            reached = [name for name in known if instance is None or addresses.depends_on(name, [node], instance)]
            if len(reached) == len(known) or block in self._survey.unplanned:
                self.holding.blocks.add(block)
                reached = known
            for name in reached:
                self._keep_out(name, reason)

    def _keep_what_it_uses(self, address: str) -> None:
        if address not in self._uses or addresses.parse(address).is_data:
            return
        pending = self._survey.pending
        blocks = self._uses[address] | self._hidden_sources.dependencies([addresses.block_of(address)])
        for block in sorted(blocks & self._destroyed.keys()):
            for used in self._destroyed[block]:
                # A resource with no change has no reference to what is deleted, but may live in what is replaced.
                is_at_risk = address in pending or pending[used] == "replace"
                if is_at_risk and addresses.depends_on(address, [block], used):
                    self._keep_out(used, f"{address} still uses it", cause=used)
