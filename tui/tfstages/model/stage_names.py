"""Names a stage for what it holds."""

import re
from collections import Counter
from collections.abc import Collection, Container, Iterable
from itertools import count

from tfstages.model import address as addresses

# Names that are habits, and say nothing of what they name.
_EMPTY = re.compile(r"(?i).\d*|this|these|self|default|main|example|test|it|new|resource|module|all|rest|auto")
_LONGEST = 40
# These providers make nothing that anyone would look for in a stage.
_HELPERS = {"terraform", "null", "random", "local", "time", "tls", "archive"}


def name_for(held: Iterable[str]) -> str:
    """Returns a name for these resources or modules: that of the one or two groups that have most of them."""
    words = Counter(map(_word, sorted(held))).most_common(2)
    names = [word for word, _ in words]
    return both if len(both := "-and-".join(names)) <= _LONGEST else names[0][:_LONGEST]


def name_for_round(awaited: Collection[str], needed: Container[str], changed: Iterable[str]) -> str:
    """Returns a name for a round: that of the blocks that others wait for, unless it mostly holds something else.

    `needed` are the blocks that the awaited ones depend on.
    """
    if not awaited:
        return name_for(changed)
    blocks = set(map(addresses.block_of, changed))
    real = {block for block in blocks if _provider(block) not in _HELPERS}
    others = {block for block in real if block not in awaited and block not in needed}
    if len(others) <= max(1, len(blocks) - len(others)):
        return name_for(awaited)
    providers = sorted(set(map(_provider, real)))
    if len(providers) > 1 and len(name := "-".join(providers)) <= _LONGEST:
        return name
    return f"{name_for(awaited).partition('-and-')[0]}-and-more"


def _provider(block: str) -> str:
    return addresses.type_of(block).partition("_")[0]


def unique(name: str, taken: Container[str]) -> str:
    """Returns the name, with a number after it if it is taken."""
    return next(free for number in count(1) if (free := f"{name}-{number}" if number > 1 else name) not in taken)


def _word(address: str) -> str:
    """Returns the outermost name in an address that says something, or else the type without its provider."""
    parts = [part.name.split(".")[-2:] for part in addresses.parse(address).parts]
    if telling := next((name for _, name in parts if not _EMPTY.fullmatch(name)), None):
        return telling
    kind, name = parts[-1]
    if kind in ("module", "terraform_data", "null_resource"):
        return f"{kind}.{name}"
    return kind if kind.startswith("random_") else kind.partition("_")[2] or kind
