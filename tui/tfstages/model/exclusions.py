"""Exclusions: what `--exclude`, or the answer to a review, holds back.

An exclusion is an address or a pattern. It counts in every root, unless it is led by one, as in `net:aws_vpc.main`.
"""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

from tfstages.model import address as addresses

_ROOTED = re.compile(r'([^"\[:]+):\s*(.*)', re.DOTALL)
_KEY = re.compile(r'\[(?:"(?:[^"\\]|\\.)*"|[0-9*]+)\]')
_PATTERN_WITHOUT_KEYS = re.compile(r"[\w.*-]+")
_TOP_ROOT = "."


def split(exclusion: str) -> tuple[str | None, str]:
    """Returns the label of the root that an exclusion is limited to, if it is, and its address or pattern."""
    if not (rooted := _ROOTED.fullmatch(exclusion)):
        return None, exclusion
    return "" if rooted[1] == _TOP_ROOT else rooted[1], rooted[2]


def in_root(root: str, text: str) -> str:
    """Returns the exclusion of an address or a pattern in this root only."""
    return f"{root or _TOP_ROOT}:{text}"


def normalised(typed: str) -> str:
    """Returns an exclusion with its address as the engine spells it. Raises ValueError if it is not one."""
    typed.encode()  # What is not UTF-8 cannot be sent to the runner.
    root, text = split(typed.strip())
    if not addresses.is_pattern(text):
        text = str(addresses.parse(text))
    elif not _PATTERN_WITHOUT_KEYS.fullmatch(_KEY.sub("", text)):
        raise ValueError(typed)
    return text if root is None else in_root(root, text)


def without_keys(exclusion: str) -> str:
    """Returns the exclusion that names the same blocks, whatever their instance keys."""
    return _KEY.sub("", exclusion)


def names(exclusion: str, root: str, address: str) -> bool:
    """Whether an exclusion means this address, or a module or resource around it. A key left out means every key."""
    only_in, text = split(exclusion)
    if only_in not in (None, root):
        return False
    if not addresses.is_pattern(text):
        return addresses.names(text, address)
    glob = re.sub(r"[\[?]", r"[\g<0>]", text)  # Only the star is special.
    return any(fnmatchcase(form, glob) for form in _forms(address, keyed="[" in text))


def excludes(exclusions: Iterable[str], root: str, address: str) -> bool:
    """Whether any of these exclusions means an address."""
    return any(names(exclusion, root, address) for exclusion in exclusions)


@lru_cache(maxsize=1 << 14)
def _forms(address: str, *, keyed: bool) -> frozenset[str]:
    """Returns the ways to write an address and the modules around it. Only a pattern with a key sees the keys."""
    blocks = addresses.enclosing(addresses.block_of(address))
    instances = addresses.enclosing(address) if keyed else []
    return frozenset({*blocks, *instances, *map(addresses.resource_of, instances)})
