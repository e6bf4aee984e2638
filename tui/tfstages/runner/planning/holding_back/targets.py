"""Leaves what is held back out of a request's targets."""

from tfstages.model import address as addresses
from tfstages.model.graph import Graph
from tfstages.runner.job.exclusions import Holding
from tfstages.runner.planning import pins
from tfstages.terraform.engine import NOTHING


def without(asked: tuple[str, ...] | None, holding: Holding, graph: Graph) -> tuple[str, ...] | None:
    """Returns targets for all that `asked` plans, less what is held back. None is the whole configuration."""
    touched = holding.blocks | set(map(addresses.block_of, holding.instances))
    if asked is not None and not touched & _reach(asked, graph) and not _covers_any(asked, holding.instances):
        return asked
    known = holding.survey.addresses
    pinned = holding.instances | holding.blocks | _in_each_module(holding.blocks, known)
    found = [
        target
        for target in pins.targets_without(asked, pinned, known, graph)
        if target not in pinned
        and target != pins.pin(block := addresses.block_of(target))
        and block not in holding.blocks
        and (asked is None or addresses.covered(asked, target))
    ]
    if asked is not None:
        found += _dependencies_left_behind(asked, found, holding, graph, touched)
    # A pin has its block's `count` and `for_each` evaluated, so it is only for what a target would bring in.
    needed = touched & graph.dependencies(graph.under(found))
    return (*found, *map(pins.pin, sorted(needed))) or NOTHING.targets


def _reach(targets: tuple[str, ...] | list[str], graph: Graph) -> set[str]:
    named = graph.under(targets)
    return named | graph.dependencies(named)


def _covers_any(targets: tuple[str, ...], instances: set[str]) -> bool:
    around = {form for name in instances for outer in addresses.enclosing(name) for form in _forms(outer)}
    return not around.isdisjoint(targets)


def _forms(address: str) -> tuple[str, str]:
    return address, addresses.resource_of(address)


def _in_each_module(blocks: set[str], known: set[str]) -> set[str]:
    """Returns these blocks' addresses in each known instance of their modules."""
    homes: dict[str, set[str]] = {}
    for module in {outer for address in known for outer in addresses.enclosing(address)[:-1]}:
        homes.setdefault(addresses.block_of(module), set()).add(module)
    return {
        home + block.removeprefix(module)
        for block in blocks
        for module in addresses.enclosing(block)[-2:-1]
        for home in homes.get(module, ())
    }


def _dependencies_left_behind(
    asked: tuple[str, ...], kept: list[str], holding: Holding, graph: Graph, touched: set[str]
) -> list[str]:
    """Returns the changes that `asked` plans as dependencies, and that `kept` with its pins no longer would.

    Deletions stay with their own stage, as those that are only dependencies always do.
    """
    blocks = _reach(asked, graph) - graph.under(asked) - (_reach(kept, graph) - touched)
    return sorted(
        address
        for address, action in holding.survey.pending.items()
        if action != "delete" and address not in holding.instances and addresses.block_of(address) in blocks
    )
