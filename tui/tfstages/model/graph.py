"""The engine's dependency graph, reduced to questions about resource blocks."""

from collections.abc import Iterable

from tfstages.model import address as addresses

_NOT_RESOURCES = ("var.", "local.", "output.", "provider.", "meta.", "check.", "ephemeral.", "action.")


def _is_resource(node: str) -> bool:
    if not addresses.is_address(node):
        return False
    parsed = addresses.parse(node)
    return not parsed.is_module and not parsed.parts[-1].name.startswith(_NOT_RESOURCES)


class Graph:
    """Which blocks depend on which. It knows nothing of instances."""

    def __init__(self, nodes: Iterable[str], edges: Iterable[tuple[str, str]]) -> None:
        """Takes edges that run from a node to something that it depends on."""
        self._needs: dict[str, set[str]] = {node: set() for node in nodes}
        self._needed_by: dict[str, set[str]] = {}
        for node, needed in edges:
            self._needs.setdefault(node, set()).add(needed)
            self._needs.setdefault(needed, set())
            self._needed_by.setdefault(needed, set()).add(node)
        self.resources = {node for node in self._needs if _is_resource(node)}
        self.modules = {node for node in self._needs if addresses.is_address(node) and addresses.parse(node).is_module}

    def as_lists(self) -> tuple[list[str], list[tuple[str, str]]]:
        """Returns the nodes and edges, from which the same graph can be made again."""
        return list(self._needs), [(node, needed) for node, needs in self._needs.items() for needed in needs]

    def dependencies(self, blocks: Iterable[str]) -> set[str]:
        """Returns every resource block that these depend on, directly or not."""
        return self._reach(blocks, self._needs) & self.resources

    def dependents(self, blocks: Iterable[str]) -> set[str]:
        """Returns every resource block that depends on these, directly or not."""
        return self._reach(blocks, self._needed_by) & self.resources

    def outputs(self, nodes: Iterable[str]) -> set[str]:
        """Returns the names of the root's outputs that depend on these blocks or variables, directly or not."""
        users = self._reach(nodes, self._needed_by)
        return {node.removeprefix("output.") for node in users if node.startswith("output.")}

    def variables(self, blocks: Iterable[str]) -> set[str]:
        """Returns the names of the root's variables that these depend on, directly or not."""
        return {node.removeprefix("var.") for node in self._reach(blocks, self._needs) if node.startswith("var.")}

    def provider_sources(self) -> set[str]:
        """Returns the resource blocks that some provider's configuration depends on."""
        return {block for sources, _ in self.providers().values() for block in sources}

    def providers(self) -> dict[str, tuple[set[str], set[str]]]:
        """Returns, for each provider, the resource blocks that it depends on and those that depend on it."""
        nodes = (node for node in self._needs if "provider[" in node and not node.endswith("(close)"))
        return {node: (self.dependencies([node]), self.dependents([node])) for node in nodes}

    def under(self, targets: Iterable[str]) -> set[str]:
        """Returns the resource blocks that these targets name, or that are in the modules that they name."""
        blocks = set(map(addresses.block_of, targets))
        return {resource for resource in self.resources if blocks.intersection(addresses.enclosing(resource))}

    @staticmethod
    def _reach(start: Iterable[str], edges: dict[str, set[str]]) -> set[str]:
        found: set[str] = set()
        queue = list(start)
        while queue:
            fresh = edges.get(queue.pop(), set()) - found
            found |= fresh
            queue += fresh
        return found
