"""Finds the resources and files that each provider's configuration depends on."""

from typing import NamedTuple

from tfstages.analysis.expressions import Evaluator
from tfstages.analysis.files import FILE_TYPES, Writers
from tfstages.analysis.graph import Kind, Node
from tfstages.analysis.scope import World
from tfstages.analysis.values import GUESS, Waits, all_waits, texts_in
from tfstages.hcl.syntax import Place


class Origins(NamedTuple):
    """The resources that one provider's configuration depends on."""

    unknown: Waits  # its arguments are unknown until these are applied
    referenced: Waits  # the nearest managed resources that its arguments refer to, whether the values are known or not
    files: dict[str, str]  # writer's address -> path, for the files that the provider reads


def origins(world: World, writers: Writers, provider: Node) -> Origins:
    """Return the resources that a provider block depends on, through its arguments or through files that it reads."""
    graph = world.graph
    arguments = [scope.find(provider.name) for scope in world.scopes(provider.module)]
    nearest = graph.reach([provider.address], lambda node: () if node.is_applied else node.reads)
    paths = set(texts_in(arguments))
    for address in nearest:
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
    return Origins(frozenset(name.removeprefix(GUESS) for name in all_waits(arguments)), world.existing(nearest), files)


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
