"""Finds which of some objects another one depends on, without comparing it with each of them."""

from collections.abc import Iterable

from tfstages.model import address as addresses
from tfstages.model.address import Part


class UsedObjects:
    """Some instances, indexed so that `used_by` answers as `addresses.depends_on` would for each."""

    def __init__(self, instances: Iterable[str]) -> None:
        self._first: dict[tuple[str, tuple[Part, ...]], str] = {}  # by block and outermost module instances
        for address in instances:
            modules = addresses.parse(address).parts[:-1]
            for depth in range(len(modules) + 1):
                self._first.setdefault((addresses.block_of(address), modules[:depth]), address)

    def used_by(self, address: str, dependencies: Iterable[str]) -> str | None:
        """Returns one of the instances that the dependencies of `address` reach, if there is any."""
        own = addresses.parse(address).parts[:-1]
        for block in dependencies:
            if (block, ()) not in self._first:
                continue
            pairs = list(zip(own, addresses.parse(block).parts[:-1], strict=False))
            shared = next((depth for depth, (a, b) in enumerate(pairs) if a.name != b.name), len(pairs))
            if found := self._first.get((block, own[:shared])):
                return found
        return None
