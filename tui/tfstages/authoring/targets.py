"""Matches the targets of a stages file with the blocks of a configuration."""

import re
from typing import NamedTuple

from tfstages.analysis.graph import Kind
from tfstages.analysis.scope import ANY_KEY, World
from tfstages.model import address
from tfstages.model.text import did_you_mean, listing


class Match(NamedTuple):
    """The addresses that a target selects. If it matches nothing, `problem` says why."""

    blocks: set[str]
    problem: str = ""
    is_error: bool = True


class Matcher:
    """Resolves targets against one root module's configuration."""

    def __init__(self, world: World) -> None:
        self.world, self.graph = world, world.graph
        self.blocks = [node.address for node in self.graph.values() if node.is_targetable or node.kind is Kind.CALL]
        self.unread = [node.address for node in self.graph.values() if node.kind is Kind.UNREAD_MODULE]
        former = (module.prefix + name for module in self.graph.root.walk() for name in module.source.former)
        self.former = list(filter(address.is_address, former))

    def match(self, target: str) -> Match:
        """Return what an address or `*` pattern selects. Addresses in `moved` and `removed` blocks are valid too."""
        return self._pattern(target) if address.is_pattern(target) else self._address(target)

    def _pattern(self, pattern: str) -> Match:
        matched = {found for block in self.blocks if (found := address.pattern_match(pattern, block))}
        if matched or any(address.pattern_match(pattern, former) for former in self.former):
            return Match({member for block in matched for member in self.graph.within(block)})
        stem = pattern.partition("*")[0]
        if inside := [
            module for module in self.unread if f"{module}.".startswith(stem) or stem.startswith(f"{module}.")
        ]:
            problem = f"{pattern} matches nothing, but it may match in {listing(inside)}, which is not installed."
            return Match(set(), problem, is_error=False)
        return Match(set(), f"{pattern} matches nothing in the configuration.{did_you_mean(pattern, self.blocks)}")

    def _address(self, target: str) -> Match:
        block = address.block_of(target)
        if module := next((module for module in self.unread if address.covers(module, block)), None):
            return Match({module})
        is_former = any(address.covers(former, block) or address.covers(block, former) for former in self.former)
        if block in self.blocks:
            return Match(self.graph.within(block)) if is_former else self._with_keys(target, block)
        if is_former:
            return Match(set())
        nested = [known for known in self.blocks if known.endswith(f".{block}")]
        hint = did_you_mean(nested[0], nested) if nested else did_you_mean(block, self.blocks)
        return Match(set(), f"{target} matches nothing in the configuration.{hint}")

    def _with_keys(self, target: str, block: str) -> Match:
        """Match a target whose block exists, checking its instance keys against count and for_each."""
        for enclosing in address.enclosing(target):
            node = self.graph[address.block_of(enclosing)]
            key = address.parse(enclosing).parts[-1].key
            attributes = node.block.attributes if node.block else {}
            argument = next((name for name in ("count", "for_each") if name in attributes), None)
            if key is None:
                if argument and enclosing != target:
                    problem = f"{node.address} has {argument}, so its key must be given. Or target the whole module."
                    return Match(set(), f"{target} matches nothing: {problem}")
            elif argument != ("count" if key.isdigit() else "for_each"):
                has = f"has {argument}" if argument else "has neither count nor for_each"
                return Match(set(), f"{target} matches nothing: {node.address} {has}.")
            elif "\\" not in key:  # a key with escapes has several spellings, so it cannot be compared as text
                instances = self.world.addresses(node)
                if not any(_may_be(instance, enclosing) for instance in instances):
                    hint = f"It has {listing(instances, most=4)}." if instances else "It has no instances."
                    problem = f"{target} matches nothing: with these variables {node.address} has no such key. {hint}"
                    return Match(set(), problem, is_error=bool(instances))
        return Match(self.graph.within(block))


def _may_be(instance: str, written: str) -> bool:
    return bool(re.fullmatch(r"\[.*\]".join(map(re.escape, instance.split(ANY_KEY))), written, re.DOTALL))
