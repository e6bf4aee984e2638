"""The dependency graph of a configuration: the edges that the engine follows when `-target` pulls in dependencies."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto

from tfstages.analysis.modules import Module, passed_providers
from tfstages.hcl.syntax import Attribute, Block, Place, traversal, traversals


class Kind(Enum):
    """What a graph node represents."""

    MANAGED = auto()
    DATA = auto()  # a data source or an ephemeral resource: both are read while planning
    UNREAD_MODULE = auto()  # a module that is not installed; this one node represents all of its contents
    PROVIDER = auto()
    VALUE = auto()  # a local, variable or output
    CALL = auto()  # the call of an installed module: its count, for_each and depends_on


@dataclass(eq=False)
class Node:
    """One block or local value in the graph. Its address has no instance keys."""

    address: str
    kind: Kind
    module: Module
    place: Place
    block: Block | None = None
    reads: set[str] = field(default_factory=set)  # addresses that its expressions refer to
    depends_on: set[str] = field(default_factory=set)  # from its own depends_on and those of enclosing module calls
    providers: set[str] = field(default_factory=set)

    @property
    def name(self) -> str:
        """The address relative to the node's own module, such as `aws_vpc.main` or `var.region`."""
        return self.address.removeprefix(self.module.prefix)

    @property
    def type(self) -> str:
        """The resource type, such as `aws_vpc`. For other nodes, the word before the name, such as `module`."""
        return self.name.split(".")[-2]

    @property
    def is_applied(self) -> bool:
        """Whether an apply creates something for it: true of managed resources and uninstalled modules."""
        return self.kind in (Kind.MANAGED, Kind.UNREAD_MODULE)

    @property
    def is_targetable(self) -> bool:
        """Whether it is a managed resource, a data source or an uninstalled module."""
        return self.is_applied or self.kind is Kind.DATA

    def edges(self) -> set[str]:
        """Return the addresses that it depends on directly, including its provider and the enclosing module call."""
        call = {self.module.prefix[:-1]} if self.module.parent else set()
        return self.reads | self.depends_on | self.providers | call


class Graph(dict[str, Node]):
    """The nodes of a root module and all of its child modules, by address."""

    def __init__(self, root: Module) -> None:
        self.root = root
        for module in root.walk():
            self.update((node.address, node) for node in _declared(module))
        for node in self.values():
            self._connect(node)

    def reach(self, start: Iterable[str], follow: Callable[[Node], Iterable[str]] = Node.edges) -> set[str]:
        """Return `start` and every address reachable from it, by default through all dependency edges."""
        found = set(start)
        pending = list(found)
        while pending:
            new = set(follow(self[pending.pop()])) - found
            found |= new
            pending += new
        return found

    def pulled_in_by(self, targets: Iterable[str]) -> set[str]:
        """Return the dependencies that the engine is certain to include when given these targets.

        Uninstalled modules are neither followed nor returned, because we cannot tell which of their inputs they use.
        """

        def certain(node: Node) -> set[str]:
            return set() if node.kind is Kind.UNREAD_MODULE else node.edges()

        reached = self.reach((edge for target in targets for edge in certain(self[target])), certain)
        return {address for address in reached if self[address].kind is not Kind.UNREAD_MODULE}

    def latest(self, addresses: Iterable[str]) -> list[str]:
        """Return `addresses`, sorted, without those that are dependencies of the others.

        If a cycle would leave none, all of them are returned.
        """
        given = set(addresses)
        return sorted(given - self.pulled_in_by(given) or given)

    def within(self, module_address: str) -> set[str]:
        """Return the given address and, if it is a module, every address inside it."""
        return {address for address in self if f"{address}.".startswith(f"{module_address}.")}

    def _connect(self, node: Node) -> None:
        module, block = node.module, node.block
        if module.parent:
            node.depends_on |= self[module.prefix[:-1]].depends_on
        if block is None:
            node.reads = self.resolve(module, [module.source.locals[node.name.removeprefix("local.")]])
        elif block.type == "variable":
            if module.parent and module.call and (given := module.call.attributes.get(block.labels[0])):
                node.reads = self.resolve(module.parent, [given])
        else:
            ordering = block.attributes.get("depends_on")
            attributes = [attribute for attribute in block.all_attributes() if attribute is not ordering]
            if node.kind is Kind.CALL:
                attributes = [block.attributes[name] for name in ("count", "for_each") if name in block.attributes]
            node.reads = self.resolve(module, attributes) - {node.address}
            node.depends_on |= self.resolve(module, [ordering] if ordering else [], whole_modules=True)
            node.providers = set(filter(None, map(module.provider_of, _provider_names(node, block))))

    def resolve(self, module: Module, attributes: Iterable[Attribute], whole_modules: bool = False) -> set[str]:
        """Return the addresses of the nodes that `attributes`, written in `module`, refer to.

        A reference to a whole module means all of its outputs. With `whole_modules` it means everything in the
        module, as it does in `depends_on`.
        """
        found: set[str] = set()
        for names in (names for attribute in attributes for names in traversals(attribute.expression)):
            size = 3 if names[0] in ("data", "ephemeral") else 2
            address = module.prefix + ".".join(names[:size])
            if address not in self or names[0] in ("output", "provider"):
                continue
            found.add(address)
            if self[address].kind is Kind.CALL:
                output = ".".join([address, "output", *names[2:3]])
                if output in self:
                    found.add(output)
                else:
                    found |= self.within(address if whole_modules else f"{address}.output")
        return found


def _declared(module: Module) -> Iterator[Node]:
    kinds = {"resource": Kind.MANAGED, "data": Kind.DATA, "ephemeral": Kind.DATA, "provider": Kind.PROVIDER}
    for name, block in module.source.blocks.items():
        kind = kinds.get(block.type, Kind.VALUE)
        if block.type == "module":
            kind = Kind.CALL if block.labels[0] in module.children else Kind.UNREAD_MODULE
        yield Node(module.prefix + name, kind, module, block.place, block)
    for name, attribute in module.source.locals.items():
        yield Node(f"{module.prefix}local.{name}", Kind.VALUE, module, attribute.place)


def _provider_names(node: Node, block: Block) -> Iterable[str]:
    if node.kind is Kind.UNREAD_MODULE:
        return passed_providers(block).values()
    if node.kind in (Kind.MANAGED, Kind.DATA):
        quoted = block.literal("provider")
        return [".".join(traversal(block.expression("provider"))) or str(quoted or node.type.split("_")[0])]
    return []
