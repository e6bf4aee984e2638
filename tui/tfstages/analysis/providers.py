"""Finds the resources and files that each provider's configuration depends on."""

from pathlib import Path
from typing import NamedTuple

from tfstages.analysis.expressions import Evaluator
from tfstages.analysis.files import FILE_TYPES, Writers
from tfstages.analysis.graph import Kind, Node
from tfstages.analysis.scope import World
from tfstages.analysis.survey import survey
from tfstages.analysis.syntax import Place
from tfstages.analysis.values import Waits, all_waits, texts_in, union
from tfstages.model.stages import Root

# These types only pass on another resource's values, so the search continues through them.
_RELAYS = (*FILE_TYPES, "time_sleep")


class Origins(NamedTuple):
    """The resources that one provider's configuration depends on."""

    unknown: Waits  # its arguments are unknown until these are applied
    referenced: Waits  # the nearest managed resources that its arguments refer to, whether the values are known or not
    files: dict[str, str]  # writer's address -> path, for the files that the provider reads


def provider_sources(directory: Path, settings: Root | None = None) -> set[str]:
    """Return the block addresses of the managed resources that any provider is configured from.

    An uninstalled module is returned by its own address, since the resources in it cannot be named.
    """
    with survey(directory, settings) as world:
        graph, writers = world.graph, Writers(world)
        start: set[str] = set()
        for provider in (node for node in graph.values() if node.kind is Kind.PROVIDER):
            start |= provider.reads | origins(world, writers, provider).files.keys()

        def behind(node: Node) -> set[str]:
            return set() if node.is_applied and node.type not in _RELAYS else node.reads | node.depends_on

        return {address for address in graph.reach(start, behind) if graph[address].is_applied}


def origins(world: World, writers: Writers, provider: Node) -> Origins:
    """Return the resources that a provider block depends on, through its arguments or through files that it reads."""
    graph = world.graph
    arguments = [scope.find(provider.name) for scope in world.scopes(provider.module)]
    behind = graph.reach([provider.address], lambda node: () if node.is_applied else node.reads)
    paths = set(texts_in(arguments))
    for address in behind:
        node = graph[address]
        if not node.is_applied:
            paths |= world.files_read[address]
        if node.kind is Kind.DATA and node.type in FILE_TYPES:
            paths.update(texts_in([instance.attribute("filename") for instance in world.instances(node)]))
    files = {
        writer: path
        for path in sorted(paths)
        for writer in writers.of(path)
        # A resource that itself depends on the provider can only be reading the file.
        if provider.address not in graph.reach([writer])
    }
    return Origins(union(map(all_waits, arguments)), world.existing(behind), files)


def place_of(world: World, provider: Node, source: str, path: str | None) -> Place:
    """Return the location of the provider argument that names `path` or, with no path, depends on `source`.

    Falls back to the location of the provider block.
    """
    graph = world.graph
    for attribute in provider.block.all_attributes() if provider.block else ():
        if path is None:
            if source in graph.reach(graph.resolve(provider.module, [attribute])):
                return attribute.place
        elif any(
            path in texts_in(Evaluator(scope, provider.address).value(attribute.expression))
            for scope in world.scopes(provider.module)
        ):
            return attribute.place
    return provider.place
