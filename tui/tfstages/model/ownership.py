"""Which stage a resource belongs to: the first whose targets cover it.

The rounds of an automatic stage own resources too, but nobody named those. So they bind no other stage.
"""

from collections.abc import Iterable

from tfstages.model import address as addresses
from tfstages.model.stages import Stage, Target


def expand(target: Target, blocks: Iterable[str]) -> list[str]:
    """Returns what a target names: itself, or for a pattern the whole modules and resources that it matches."""
    if not addresses.is_pattern(target.text):
        return [target.text]
    return sorted({match for block in blocks if (match := addresses.pattern_match(target.text, block))})


class Ownership:
    """Maps one root's addresses to its stages. Patterns are matched against `blocks`."""

    def __init__(self, stages: list[Stage], blocks: Iterable[str]) -> None:
        known = list(blocks)
        self.stages = stages
        self.targets = {
            stage.name: list(dict.fromkeys(found for target in stage.targets for found in expand(target, known)))
            for stage in stages
        }
        self.rest = stages[-1].name if stages[-1].is_rest else None
        self._first_use: dict[str, int] = {}
        for index, stage in enumerate(stages):
            for target in self.targets[stage.name]:
                self._first_use.setdefault(target, index)

    def _first_to_cover(self, address: str) -> Stage | None:
        covering = [form for outer in addresses.enclosing(address) for form in (outer, addresses.resource_of(outer))]
        indexes = [self._first_use[target] for target in covering if target in self._first_use]
        return self.stages[min(indexes)] if indexes else None

    def named_owner(self, address: str) -> str | None:
        """Returns the first stage whose targets cover an address. `rest` and rounds do not count."""
        stage = self._first_to_cover(address)
        return stage.name if stage and not stage.is_round else None

    def owner(self, address: str) -> str | None:
        """Returns the stage that an address belongs to, which may be `rest`, or None if it is in no stage."""
        stage = self._first_to_cover(address)
        return stage.name if stage else self.rest

    def first_to_touch(self, block: str) -> str | None:
        """Returns the first stage that targets any instance of a block."""
        around = set(addresses.enclosing(block))
        named = (stage.name for stage in self.stages if not stage.is_round)
        return next((name for name in named if around.intersection(map(addresses.block_of, self.targets[name]))), None)
