"""Resource and module addresses, and what a `-target` covers."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

_PART = re.compile(r'([^\W\d][\w-]*)(?:\[\s*(?:0*([0-9]{1,18})|("(?:[^"\\]|\\.)*"))\s*\])?(?:\.(?=.)|\Z)', re.DOTALL)


class Part(NamedTuple):
    """One module call or resource in an address, with its instance key if it has one."""

    name: str
    key: str | None = None  # 0, or "a" with its quotes

    def __str__(self) -> str:
        return self.name if self.key is None else f"{self.name}[{self.key}]"


class Address(NamedTuple):
    """A parsed address: module calls, then at most one resource, data source or action."""

    parts: tuple[Part, ...]

    def __str__(self) -> str:
        return ".".join(map(str, self.parts))

    @property
    def is_module(self) -> bool:
        """Whether it ends in a module call."""
        return self.parts[-1].name.startswith("module.")

    @property
    def is_data(self) -> bool:
        """Whether it ends in a data source."""
        return self.parts[-1].name.startswith("data.")

    @property
    def is_keyed(self) -> bool:
        """Whether any part has an instance key."""
        return any(part.key is not None for part in self.parts)


@lru_cache(maxsize=1 << 17)
def parse(text: str) -> Address:
    """Returns an address in parts. Raises ValueError for anything that the engine would not take as a target."""
    words: list[Part] = []
    position = 0
    while position < len(text):
        match = _PART.match(text, position)
        if not match:
            raise ValueError(text)
        words.append(Part(match[1], match[2] or match[3]))
        position = match.end()
    parts: list[Part] = []
    while words:
        is_module = words[0].name == "module"
        size = 3 if words[0].name in ("data", "ephemeral", "action") else 2
        group, words = words[:size], words[size:]
        if len(group) < size or any(word.key for word in group[:-1]) or (words and not is_module):
            raise ValueError(text)
        parts.append(Part(".".join(word.name for word in group), group[-1].key))
    if not parts:
        raise ValueError(text)
    return Address(tuple(parts))


def is_address(text: str) -> bool:
    """Whether `parse` accepts this text."""
    try:
        parse(text)
    except ValueError:
        return False
    return True


def covers(target: str, address: str) -> bool:
    """Whether a `-target` selects an address. As in the engine, only its last part may leave the key out."""
    outer, inner = parse(target).parts, parse(address).parts
    last = len(outer) - 1
    if last >= len(inner) or outer[:last] != inner[:last]:
        return False
    return outer[last].name == inner[last].name and outer[last].key in (None, inner[last].key)


def covered(targets: Iterable[str], address: str) -> bool:
    """Whether any of these targets selects an address."""
    selected, parts = _selected_by(tuple(targets)), parse(address).parts
    return any(
        (*parts[:depth], form) in selected for depth, part in enumerate(parts) for form in (part, Part(part.name))
    )


@lru_cache(maxsize=64)
def _selected_by(targets: tuple[str, ...]) -> frozenset[tuple[Part, ...]]:
    return frozenset(parse(target).parts for target in targets)


@lru_cache(maxsize=1 << 17)
def block_of(address: str) -> str:
    """Returns the configuration block behind an address, which is the address without any key."""
    return ".".join(part.name for part in parse(address).parts)


def type_of(address: str) -> str:
    """Returns a managed resource's type, such as `aws_vpc`."""
    return parse(address).parts[-1].name.partition(".")[0]


def text_keys(address: str) -> list[str]:
    """Returns an address's `for_each` keys, as they are written between their quotes."""
    return [part.key[1:-1] for part in parse(address).parts if part.key and part.key.startswith('"')]


def resource_of(address: str) -> str:
    """Returns the whole resource that an instance belongs to, which is the address without its last key."""
    *modules, last = parse(address).parts
    return str(Address((*modules, Part(last.name))))


def enclosing(address: str) -> list[str]:
    """Returns the modules around an address, outermost first, and then the address itself."""
    parts = parse(address).parts
    return [str(Address(parts[:end])) for end in range(1, len(parts) + 1)]


def depends_on(address: str, dependencies: Iterable[str], other: str) -> bool:
    """Whether recorded dependencies reach `other`. They name blocks, but never cross instances of one module."""
    modules = zip(parse(address).parts[:-1], parse(other).parts[:-1], strict=False)
    apart = next((mine.name == theirs.name for mine, theirs in modules if mine != theirs), False)
    return block_of(other) in dependencies and not apart


def is_pattern(text: str) -> bool:
    """Whether a target has a `*` outside its quoted keys."""
    return "*" in re.sub(r'"(?:[^"\\]|\\.)*"', "", text)


@lru_cache(maxsize=1024)
def _pattern(text: str) -> re.Pattern[str]:
    # Atomic groups keep a pattern with many stars linear.
    first, *middle, last = map(re.escape, text.split("*"))
    return re.compile(first + "".join(f"(?>.*?{piece})" for piece in middle) + f".*{last}")


def pattern_match(pattern: str, address: str) -> str | None:
    """Returns the outermost whole module or resource, at or around `address`, that `pattern` names."""
    return next((block for block in enclosing(block_of(address)) if _pattern(pattern).fullmatch(block)), None)


def names(entry: str, address: str) -> bool:
    """Whether a `protect` entry means this address. Unlike a target, a key left out anywhere means every key."""
    if is_pattern(entry):
        return pattern_match(entry, address) is not None
    outer, inner = parse(entry).parts, parse(address).parts
    return len(outer) <= len(inner) and all(
        mine.name == theirs.name and mine.key in (None, theirs.key) for mine, theirs in zip(outer, inner, strict=False)
    )


def sort_key(address: str) -> tuple[tuple[str, int, str], ...]:
    """Returns a key that sorts `[2]` before `[10]`."""
    return tuple(
        (name, int(key), "") if key and key.isdigit() else (name, -1, key or "") for name, key in parse(address).parts
    )


def by_block(instances: Iterable[str]) -> dict[str, list[str]]:
    """Returns these addresses in order, by their block."""
    found: dict[str, list[str]] = {}
    for address in sorted(instances):
        found.setdefault(block_of(address), []).append(address)
    return found
