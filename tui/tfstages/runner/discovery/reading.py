"""Puts `wiring`'s questions to the parsed configuration."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from tfstages.analysis import providers
from tfstages.analysis.files import FILE_TYPES, Writers
from tfstages.analysis.graph import Kind, Node
from tfstages.analysis.hazards import Hazard, Hazards
from tfstages.analysis.modules import Module
from tfstages.analysis.scope import ANY_KEY
from tfstages.analysis.survey import survey
from tfstages.analysis.values import get, text_of
from tfstages.hcl.file_functions import PATH_ARGUMENTS, reads_files
from tfstages.hcl.syntax import Attribute, Place, traversal
from tfstages.model.lazy import cached_property
from tfstages.model.stages import Root
from tfstages.runner.discovery.needs import FileRead, Need, Site

# These types only pass on another resource's values, so a provider's sources lie behind them too.
_RELAYS = (*FILE_TYPES, "time_sleep")
_CLUSTER_OBJECTS = ("kubernetes_", "helm_", "kubectl_")


class Reading:
    """One root's configuration, evaluated with its variables as far as is needed. Raises BadInput if it cannot be."""

    def __init__(self, settings: Root, engine: str) -> None:
        with survey(Path(settings.dir), settings, lazily=True, engine=engine) as world:
            self._world, self._graph, self._writers = world, world.graph, Writers(world)
            configured = [self._need_of(node) for node in self._graph.values() if node.kind is Kind.PROVIDER]
            # Finding hazards evaluates everything, which takes seconds on a large root.
            has_cluster = any(node.type.startswith(_CLUSTER_OBJECTS) for node in self._graph.values())
            hazards = Hazards(world).found if has_cluster else []
        self.needs = [need for need in configured if need.files or self.resources(need.sources)]
        # A provider that uses the operator's own kubeconfig is tied to its cluster only by depends_on.
        tied = {user for need in self.needs if self.resources(need.sources) for user in need.users}
        self.needs += _as_needs(one for one in hazards if one.kind in ("manifest", "data") and one.address not in tied)
        self.definitions = _as_needs(hazard for hazard in hazards if hazard.kind == "crd")

    def resources(self, addresses: Iterable[str]) -> frozenset[str]:
        """Returns the managed resources among these addresses."""
        return frozenset(address for address in addresses if self._graph[address].is_applied)

    def _need_of(self, provider: Node) -> Need:
        def follow(node: Node) -> set[str]:
            return set() if node.is_applied and node.type not in _RELAYS else node.reads | node.depends_on

        name = provider.name.removeprefix("provider.")
        writers = providers.origins(self._world, self._writers, provider).files.keys()
        behind = [self._graph[address] for address in self._graph.reach(provider.reads | writers, follow)]
        return Need(
            f"provider {name}",
            str(provider.place),
            users=frozenset(node.address for node in self._graph.values() if provider.address in node.providers),
            sources=frozenset(node.address for node in behind if node.is_targetable),
            relays=frozenset({*writers, *(node.address for node in behind if node.type in _RELAYS)}),
            files=self._kubeconfigs(provider),
            type_prefix=f"{name.partition('.')[0]}_",
        )

    def _kubeconfigs(self, provider: Node) -> tuple[str, ...]:
        """Returns the paths that a cluster's provider gives as `config_path`, as far as they are plain text."""
        if not f"{provider.name.split('.')[1]}_".startswith(_CLUSTER_OBJECTS):
            return ()
        blocks = [scope.find(provider.name) for scope in self._world.scopes(provider.module)]
        blocks += [get(get(block, "kubernetes"), 0) for block in blocks]  # helm's
        paths = (get(block, "config_path") for block in blocks if get(block, "load_config_file") is not False)
        return tuple(path for path in paths if isinstance(path, str) and path)

    def writers(self, path: str, behind: frozenset[str]) -> set[str]:
        """Returns the blocks that are known to write a file, or else those among `behind` that run a command."""
        blocks = ((name, self._graph[name].block) for name in behind if name in self._graph)
        commands = {name for name, block in blocks if block and any(b.type == "provisioner" for b in block.blocks)}
        return self._writers.declaring(path) or self._writers.of(path) or commands

    def file_reads(self) -> list[FileRead]:
        """Returns each reading, at plan time, of a file that a resource or a data source declares that it writes."""
        found = []
        for node in self._graph.values():
            for path in sorted(filter(self._writers.declaring, self._paths_read_by(node))):
                blocks = self._blocks_from(node)
                # A writer that itself depends on the content cannot go first.
                if writers := frozenset(self._writers.declaring(path) - blocks):
                    found.append(FileRead(node.address, str(node.place), path, blocks, writers))
        return found

    def _paths_read_by(self, node: Node) -> set[str]:
        world, paths = self._world, set[str]()
        # A module's variable is evaluated from the call's argument.
        source = node.module.call if node.block and node.block.type == "variable" else node.block
        if source and not reads_files(source):
            return paths
        for scope in world.scopes(node.module):
            scope.find(node.name)
        for instance in world.instances(node) if node.is_targetable else ():
            arguments = instance.arguments
            if node.kind is Kind.DATA:
                paths |= {text_of(arguments[name]) for name in PATH_ARGUMENTS if name in arguments}
        return paths | world.files_read[node.address]

    def has_setting(self, address: str, name: str) -> bool:
        """Whether a block's `lifecycle` switches this setting on."""
        block = self._graph[address].block if address in self._graph else None
        settings = (inner for inner in block.blocks if inner.type == "lifecycle") if block else ()
        return any(inner.literal(name) for inner in settings)

    def has_destroy_provisioner(self, address: str) -> bool:
        """Whether a block has a provisioner with `when = destroy`."""
        block = self._graph[address].block if address in self._graph else None
        provisioners = block.nested("provisioner") if block else []
        moments = (provisioner.attributes.get("when") for provisioner in provisioners)
        return any(when and "destroy" in when.span.text for when in moments)

    def instances_of(self, module: str) -> list[str] | None:
        """Returns the addresses of a module call's instances, or None if some key cannot be worked out."""
        found = self._world.addresses(self._graph[module]) if module in self._graph else [ANY_KEY]
        return None if any(ANY_KEY in address for address in found) else found

    def sites(self, file: str, line: int) -> list[Site]:
        """Returns the block that holds a line, in each call of its module."""
        found = []
        for module in self._graph.root.walk():
            earlier = [part for part in self._parts(module) if part[0].file == file and part[0].line <= line]
            if earlier:
                _, node, attribute = max(earlier, key=lambda part: (part[0].line, part[2] is not None))
                found.append(self._site(module, node, attribute))
        return found

    def _parts(self, module: Module) -> Iterator[tuple[Place, Node, Attribute | None]]:
        """Yields where each block and each argument of a module begins, with the node that it belongs to."""
        source = module.source
        for name, block in source.blocks.items():
            node = self._graph[module.prefix + name]
            yield block.place, node, None
            yield from ((attribute.place, node, attribute) for attribute in block.all_attributes())
        for name, attribute in source.locals.items():
            yield attribute.place, self._graph[f"{module.prefix}local.{name}"], attribute
        for block in source.imports:
            if imported := self._graph.get(module.prefix + ".".join(traversal(block.expression("to")))):
                yield from ((attribute.place, imported, attribute) for attribute in block.all_attributes())

    def _site(self, module: Module, node: Node, attribute: Attribute | None) -> Site:
        graph = self._graph
        reads = graph.resolve(module, [attribute]) | node.depends_on if attribute else node.edges()
        if node.kind is Kind.CALL and node.block:
            argument = next((name for name, given in node.block.attributes.items() if given is attribute), "")
            node = graph.get(f"{node.address}.var.{argument}", node)
        return Site(node.address, self._blocks_from(node), self.resources(graph.reach(reads)))

    def _blocks_from(self, node: Node) -> frozenset[str]:
        """Returns the resources and data sources that are a node, or depend on it."""
        after = self._graph.reach([node.address], lambda one: self._users.get(one.address, ()))
        return frozenset(address for address in after if self._graph[address].is_targetable)

    @cached_property
    def _users(self) -> dict[str, set[str]]:
        users: dict[str, set[str]] = {}
        for node in self._graph.values():
            for address in node.edges():
                users.setdefault(address, set()).add(node.address)
        return users


def _as_needs(hazards: Iterable[Hazard]) -> list[Need]:
    return [Need(one.address, str(one.place), frozenset([one.address]), frozenset([one.needs])) for one in hazards]
