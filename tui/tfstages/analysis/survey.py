"""Loads and evaluates a root module once, producing the `World` that the hazard searches share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from tfstages.analysis import modules, variables
from tfstages.analysis.graph import Graph, Kind
from tfstages.analysis.scope import World
from tfstages.hcl.syntax import Unreadable
from tfstages.model.errors import BadInput
from tfstages.model.stages import Root
from tfstages.model.text import clean


@contextmanager
def survey(
    directory: Path,
    settings: Root | None = None,
    shown_as: str | None = None,
    *,
    lazily: bool = False,
    engine: str = "OpenTofu",
) -> Iterator[World]:
    """Load a root module and yield its `World`, turning an unreadable configuration into `BadInput`.

    Values are evaluated on demand and can fail late, so use the `World` only inside the `with` block.
    """
    try:
        root = modules.load(Path(os.path.realpath(directory)), engine)
        world = World(Graph(root), variables.root_values(root, settings or Root("", str(directory))))
        if not lazily:
            _work_out_in_order(world)
        yield world
    except Unreadable as error:
        file = os.path.normpath(os.path.join(shown_as or directory, error.place.file))
        raise BadInput(clean(f"{file}:{error.place.line}: {error.cause}")) from None
    except RecursionError:
        raise BadInput(f"{directory}: an expression is nested too deeply to be analysed.") from None


def in_order(edges: dict[str, set[str]]) -> list[str]:
    """Return the addresses with dependencies first, removing an edge from `edges` to break each cycle."""
    while True:
        try:
            return list(TopologicalSorter({key: sorted(edges[key]) for key in edges}).static_order())
        except CycleError as error:
            dependency, dependent = error.args[1][:2]
            edges[dependent].remove(dependency)


def _work_out_in_order(world: World) -> None:
    """Evaluate every node, dependencies first, so that a long chain of references needs no deep recursion."""
    graph = world.graph
    for address in in_order({address: node.edges() for address, node in graph.items()}):
        node = graph[address]
        for scope in world.scopes(node.module):
            scope.find(node.name)
        if node.kind in (Kind.MANAGED, Kind.DATA):
            for instance in world.instances(node):
                instance.attribute("id")
