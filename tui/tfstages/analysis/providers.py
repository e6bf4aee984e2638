"""What each provider is configured from."""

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

# These only pass on what another resource produced.
_RELAYS = (*FILE_TYPES, "time_sleep")


class Origins(NamedTuple):
    unknown: Waits  # its arguments are unknown until these are applied
    referenced: Waits  # the nearest managed resources behind its arguments, known or not
    files: dict[str, str]  # the writer of each file that it reads, with the path


def provider_sources(directory: Path, settings: Root | None = None) -> set[str]:
    """Block addresses of the managed resources that some provider is configured from.

    A module that is not installed is given by its own address, since its resources cannot be named.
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
        if provider.address not in graph.reach([writer])  # what needs the provider can only be reading the file
    }
    return Origins(union(map(all_waits, arguments)), world.existing(behind), files)


def place_of(world: World, provider: Node, source: str, path: str | None) -> Place:
    """The line of the argument that leads to `source` or names `path`; else that of the block."""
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
