"""Chooses targets that leave some blocks out of a plan. Terraform has no option to exclude one."""

from collections.abc import Iterable

from tfstages.model import address as addresses
from tfstages.runner.discovery.wiring import Wiring


def around(instances: Iterable[str], left_out: set[str]) -> tuple[str, ...]:
    """Returns for each address its outermost module that holds nothing of `left_out`, or else its whole resource."""
    opened = {outer for block in left_out for outer in addresses.enclosing(block)}
    found = set()
    for address in instances:
        whole = (outer for outer in addresses.enclosing(address) if addresses.block_of(outer) not in opened)
        if target := next(whole, None):
            found.add(addresses.resource_of(target))
    return tuple(sorted(found))


def within(outer: tuple[str, ...] | None, instances: Iterable[str], left_out: set[str]) -> tuple[str, ...]:
    """Returns the same, but the instance itself wherever a wider target would reach beyond the `outer` targets."""
    wide = {address: name for address in instances for name in around([address], left_out)}
    fitting = {name for name in set(wide.values()) if outer is None or addresses.covered(outer, name)}
    return tuple(sorted({name if name in fitting else address for address, name in wide.items()}))


def of_blocks(
    blocks: Iterable[str], left_out: set[str], seen: Iterable[str], wiring: Wiring
) -> tuple[tuple[str, ...], set[str]]:
    """Returns targets for blocks that have not been planned yet, and the blocks that no target could be made for.

    Inside a module with count or for_each, a target needs the module's key. That comes from the files, or else from
    the addresses `seen` in the state and in plans.
    """
    known: dict[str, set[str]] = {}
    for module in {outer for address in seen for outer in addresses.enclosing(address)[:-1]}:
        known.setdefault(addresses.block_of(module), set()).add(module)
    widest = {block: target for block in blocks for target in around([block], left_out)}
    targets, unreachable = set(), set()
    for target in set(widest.values()):
        *outers, _ = addresses.enclosing(target)
        if not outers:
            targets.add(target)
            continue
        homes, in_use = wiring.keys_of(outers[-1]), known.get(outers[-1], set())
        targets |= {home + target.removeprefix(outers[-1]) for home in {*(homes or ()), *in_use}}
        if homes is None and not in_use:
            # This plans no instance of it, but it plans what it depends on, which can show the keys.
            targets.add(target)
            unreachable |= {block for block in widest if widest[block] == target}
    return tuple(sorted(targets)), unreachable
