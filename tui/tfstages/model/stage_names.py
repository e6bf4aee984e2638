"""Names a stage for what it holds."""

import re
from collections import Counter
from collections.abc import Container, Iterable
from itertools import count

from tfstages.model import address as addresses

# Names that are habits, and say nothing of what they name.
_EMPTY = re.compile(r"(?i).\d*|this|these|self|default|main|example|test|it|new|resource|module|all|rest|auto")
_LONGEST = 40


def name_for(held: Iterable[str]) -> str:
    """Returns a name for these resources or modules: that of the one or two groups that have most of them."""
    words = Counter(map(_word, sorted(held))).most_common(2)
    names = [word for word, _ in words]
    return both if len(both := "-and-".join(names)) <= _LONGEST else names[0][:_LONGEST]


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
