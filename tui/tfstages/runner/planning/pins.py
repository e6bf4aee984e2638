"""Targets that keep some resources out of a plan, although the plan's other resources depend on them.

The engine plans only the targeted instances of a resource, even when that resource is also a dependency. Given a
key that no instance has, it plans none, and dependents read the values in the state. This is not documented, so
whoever uses it must check the plan.
"""

from collections.abc import Iterable

from tfstages.model import address as addresses
from tfstages.model.graph import Graph


def pin(block: str) -> str:
    """Returns the target that puts a resource block in a plan with none of its instances."""
    return f'{block}["tfstages-pinned"]'


def targets_without(
    targets: tuple[str, ...] | None, pinned: set[str], instances: Iterable[str], graph: Graph
) -> tuple[str, ...]:
    """Returns targets for all that `targets` plans, dependencies included, except the `pinned` instances.

    `targets` is None for the whole configuration. `instances` are those that its plan is known to hold. Modules
    and resources are named whole wherever they hold nothing pinned, since instance targets are slow.
    """
    known = {*instances, *pinned}
    pinned_blocks = set(map(addresses.block_of, pinned))
    opened = {form for name in pinned for outer in addresses.enclosing(name) for form in _with_and_without_key(outer)}
    children: dict[str | None, set[str]] = {}
    for name in known:
        parent = None
        for outer in addresses.enclosing(name):
            for form in _with_and_without_key(outer):
                children.setdefault(parent, set()).add(form)
                parent = form
    # A block with no instances yet is only in the graph.
    for block in graph.resources | graph.modules:
        *outers, _ = addresses.enclosing(block)
        homes: list[str | None] = [None]
        if outers:
            homes = [name for name in opened if addresses.block_of(name) == outers[-1] and _is_instance(name, opened)]
        own_name = addresses.parse(block).parts[-1].name
        for home in homes:
            children.setdefault(home, set()).add(f"{home}.{own_name}" if home else own_name)

    def expand(name: str) -> list[str]:
        if name in opened:
            return [target for child in children.get(name, ()) for target in expand(child)]
        return [name]

    # Pinning a block would also drop its other instances, where they are in the plan only as dependencies.
    siblings = [name for name in known - pinned if addresses.block_of(name) in pinned_blocks]
    named = {target for name in (children.get(None, ()) if targets is None else targets) for target in expand(name)}
    named |= {name for name in siblings if not addresses.covered(named, name)}
    return (*sorted(named), *map(pin, sorted(pinned_blocks)))


def _with_and_without_key(address: str) -> list[str]:
    return list(dict.fromkeys((addresses.resource_of(address), address)))


def _is_instance(module: str, opened: set[str]) -> bool:
    """Whether this names one instance of a module, and not a call with count or for_each as a whole."""
    return not any(other != module and addresses.resource_of(other) == module for other in opened)
