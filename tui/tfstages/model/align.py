"""Finds which elements of an old list correspond to which of a new one, in close to linear time.

Only a provider's schema tells a set from a list, and it is not needed: the engine prints a set in a fixed order,
so the elements that two sets share always line up, and elements that change places must be in a list.
"""

from bisect import bisect_left
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import Any, NamedTuple

from tfstages.model import values
from tfstages.model.documents import fingerprint

IDENTIFYING = ("id", "name", "Sid", "key", "Name")
# Beyond this many pairs of elements, nothing that looks at every pair is used.
_MOST_PAIRS = 10_000

Pairs = list[tuple[int, int]]


class Match(NamedTuple):
    """An element's index before and after. It has only one if it is removed or added."""

    old: int | None
    new: int | None
    moved: bool = False  # past other elements, and not merely shifted by an insertion or removal


def common(old: Sequence[Hashable], new: Sequence[Hashable], *, anchored: bool = False) -> Pairs:
    """Returns the indexes of equal elements that come in the same order in both sequences."""
    shortest, head, tail = min(len(old), len(new)), 0, 0
    while head < shortest and old[head] == new[head]:
        head += 1
    while head + tail < shortest and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    left, right = old[head : len(old) - tail], new[head : len(new) - tail]
    if not left or not right:
        middle = []
    elif len(left) * len(right) <= _MOST_PAIRS:
        blocks = SequenceMatcher(None, left, right, autojunk=False).get_matching_blocks()
        middle = [(i + step, j + step) for i, j, size in blocks for step in range(size)]
    else:
        middle = _in_order(_equal(dict(enumerate(left)), dict(enumerate(right)))) if anchored else _anchor(left, right)
    return [
        *((i, i) for i in range(head)),
        *((head + i, head + j) for i, j in middle),
        *((len(old) - back, len(new) - back) for back in range(tail, 0, -1)),
    ]


def _anchor(old: Sequence[Hashable], new: Sequence[Hashable]) -> Pairs:
    """Lines up the elements that occur once on each side, then the short stretches between them."""
    in_old, in_new = Counter(old), Counter(new)
    places = {item: j for j, item in enumerate(new) if in_new[item] == 1}
    found = _in_order([(i, places[item]) for i, item in enumerate(old) if in_old[item] == 1 and item in places])
    between = [
        (left.start + i, right.start + j)
        for left, right in gaps(found, len(old), len(new))
        for i, j in common(old[left.start : left.stop], new[right.start : right.stop], anchored=True)
    ]
    return sorted(found + between)


def gaps(pairs: Pairs, old_length: int, new_length: int) -> Iterator[tuple[range, range]]:
    """Yields the indexes that lie before each of these ordered pairs, and then those after the last."""
    i = j = 0
    for old, new in (*pairs, (old_length, new_length)):
        yield range(i, old), range(j, new)
        i, j = old + 1, new + 1


def _equal(old: dict[int, Hashable], new: dict[int, Hashable]) -> Pairs:
    places: dict[Hashable, deque[int]] = defaultdict(deque)
    for j, item in new.items():
        places[item].append(j)
    return [(i, places[item].popleft()) for i, item in old.items() if item is not None and places.get(item)]


def _in_order(pairs: Pairs) -> Pairs:
    """Returns the longest run of these pairs, sorted by old index, in which the new index rises too."""
    ends: list[int] = []
    earlier: list[int] = []
    for number, (_, j) in enumerate(pairs):
        length = bisect_left(ends, j, key=lambda end: pairs[end][1])
        earlier.append(ends[length - 1] if length else -1)
        ends[length : length + 1] = [number]
    run, number = [], ends[-1] if ends else -1
    while number >= 0:
        run.append(pairs[number])
        number = earlier[number]
    return run[::-1]


def match(old: list[Any], new: list[Any], unknown: Any = None) -> list[Match]:
    """Returns every element of both lists once, in reading order, with its counterpart if it has one."""
    if not old or not new:
        return [Match(i, None) for i in range(len(old))] + [Match(None, j) for j in range(len(new))]
    if len(old) == len(new) == 1:
        return [Match(0, 0)]
    before: list[Hashable] = [fingerprint(item) for item in old]
    after: list[Hashable] = [
        j if values.any_marked(values.child(unknown, j)) else fingerprint(item) for j, item in enumerate(new)
    ]
    pairs = common(before, after)
    left, right = set(range(len(old))), set(range(len(new)))

    def take(found: Pairs) -> Pairs:
        left.difference_update(i for i, _ in found)
        right.difference_update(j for _, j in found)
        return found

    take(pairs)
    pairs += take(_equal({i: before[i] for i in sorted(left)}, {j: after[j] for j in sorted(right)}))
    pairs += take(_equal({i: _identity(old[i]) for i in sorted(left)}, {j: _identity(new[j]) for j in sorted(right)}))
    if len(left) * len(right) <= _MOST_PAIRS:
        pairs += take(_similar({i: _fields(old[i]) for i in left}, {j: _fields(new[j]) for j in right}))
    steady = _in_order(sorted(pairs))
    moved = {j: i for i, j in set(pairs) - set(steady)}
    matches: list[Match] = []
    for number, (olds, news) in enumerate(gaps(steady, len(old), len(new))):
        gone, come = [i for i in olds if i in left], [j for j in news if j in right]
        in_place = len(gone) == len(come) == len(news) and not any(_identity(old[i]) for i in gone)
        if in_place:
            matches += map(Match, gone, come)
        else:
            matches += [Match(i, None) for i in gone] + [Match(moved.get(j), j, j in moved) for j in news]
        matches += [Match(*pair) for pair in steady[number : number + 1]]
    return matches


def _identity(item: Any) -> Hashable:
    if isinstance(item, dict):
        return next(((key, item[key]) for key in IDENTIFYING if isinstance(item.get(key), str) and item[key]), None)
    return None


def _fields(item: Any) -> set[tuple[str, str]]:
    """Returns what an object could share with an edited copy of itself. One with a name goes by that alone."""
    if not isinstance(item, dict) or _identity(item):
        return set()
    return {(key, fingerprint(value)) for key, value in item.items() if value or value == 0}


def _similar(old: dict[int, set[tuple[str, str]]], new: dict[int, set[tuple[str, str]]]) -> Pairs:
    """Pairs the objects that share more than half of their fields, the most alike first."""
    scores = sorted(
        (-share, abs(i - j), i, j)
        for i, one in old.items()
        for j, other in new.items()
        if one and (share := len(one & other) / max(len(one), len(other))) > 0.5
    )
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for _, _, i, j in scores:
        if i not in pairs and j not in taken:
            pairs[i] = j
            taken.add(j)
    return list(pairs.items())
