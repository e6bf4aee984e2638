"""Comparing attribute values, as the engine's JSON gives them."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

ValuePath = tuple[str | int, ...]
_DISTINCTIVE = 8  # characters


class Difference(NamedTuple):
    """One value that differs between two sets of attributes."""

    path: ValuePath
    before: Any
    after: Any
    unknown: bool  # `after` is known only after the apply
    sensitive: bool


def child(tree: Any, key: str | int) -> Any:
    """Returns an item of a mapping or a list, or None if there is none."""
    if isinstance(tree, dict):
        return tree.get(key)
    if isinstance(tree, list) and isinstance(key, int) and key < len(tree):
        return tree[key]
    return None


def leaves(value: Any) -> Iterator[Any]:
    """Returns every string, number and bool inside a value."""
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from leaves(item)
    elif value is not None:
        yield value


def any_marked(marks: Any) -> bool:
    """Whether a tree of booleans, such as `after_unknown`, marks anything."""
    return any(leaf is True for leaf in leaves(marks))


def marked(value: Any, marks: Any) -> Iterator[Any]:
    """Returns the parts of `value` that a parallel tree of booleans marks."""
    if marks is True:
        yield value
    elif isinstance(marks, dict | list):
        for key, inner in marks.items() if isinstance(marks, dict) else enumerate(marks):
            yield from marked(child(value, key), inner)


def differences(
    before: Any, after: Any, unknown: Any = None, sensitive: tuple[Any, ...] = (), path: ValuePath = ()
) -> Iterator[Difference]:
    """Returns each leaf that differs. A sensitive collection counts as one leaf, since its keys may be secret."""
    present = [value for value in (before, after) if value is not None]
    keys: list[str] | range | None = None
    if unknown is not True and not any(marks is True for marks in sensitive) and present:
        if all(isinstance(value, dict) for value in present):
            keys = sorted({key for tree in (*present, unknown) if isinstance(tree, dict) for key in tree})
        elif all(isinstance(value, list) for value in present):
            keys = range(max(map(len, present)))
    if keys is not None:
        for key in keys:
            inner = tuple(child(marks, key) for marks in sensitive)
            yield from differences(child(before, key), child(after, key), child(unknown, key), inner, (*path, key))
    elif any_marked(unknown) or before != after or isinstance(before, bool) != isinstance(after, bool):
        yield Difference(path, before, after, any_marked(unknown), any_marked(list(sensitive)))


def overlaps(one: ValuePath, other: ValuePath) -> bool:
    """Whether one path is the other, or lies inside it."""
    shared = min(len(one), len(other))
    return one[:shared] == other[:shared]


def path_text(path: ValuePath) -> str:
    """Returns a path as it is written in HCL, such as `tags["a b"]`."""
    steps = (
        f".{step}"
        if isinstance(step, str) and re.fullmatch(r"[^\W\d][\w-]*", step)
        else f"[{json.dumps(step, ensure_ascii=False)}]"
        for step in path
    )
    return "".join(steps).removeprefix(".")


def at(tree: Any, path: ValuePath) -> Any:
    """Returns the part of a value at a path, or None."""
    for step in path:
        tree = child(tree, step)
    return tree


def holds(value: Any, identity: str) -> bool:
    """Whether a value is this ID, or a text that has it inside. A short ID turns up in texts by chance."""
    return str(value) == identity or (isinstance(value, str) and len(identity) >= _DISTINCTIVE and identity in value)


def showable(path: ValuePath, marks: tuple[Any, ...]) -> str:
    """Returns a path as far as it may be shown: the keys inside a sensitive value can be secret too."""
    ends = (end for end in range(1, len(path)) if any(at(one, path[:end]) is True for one in marks))
    return path_text(path[: next(ends, len(path))])


def is_configured(block: dict[str, Any], path: ValuePath) -> bool:
    """Whether a block's `expressions` set this attribute. A nested block can still hold some that the provider sets."""
    if not path or (inner := block.get(str(path[0]))) is None:
        return not path
    if isinstance(inner, list):
        return any(is_configured(nested, path[2:]) for nested in inner)
    return inner.keys() <= {"constant_value", "references"} or is_configured(inner, path[1:])
