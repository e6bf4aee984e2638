"""Values as far as they can be told without an engine.

Strings, numbers, None, lists and dicts stand for themselves. The classes here stand for the rest.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

Value = Any
Waits = frozenset[str]  # addresses of the resources that must be applied before the engine knows a value
NOTHING: Waits = frozenset()
UNNAMED = "${?}"
_MOST_OPTIONS = 24


@dataclass(frozen=True, eq=False)
class Opaque:
    """A value we cannot tell. Without `waits` the engine knows it, or at least its keys, while planning."""

    waits: Waits = NOTHING
    item: Value = None  # stands for each of its items, where they are known better or worse than the whole
    text: str = UNNAMED  # with placeholders for the parts we cannot tell, so that two paths can be compared


@dataclass(frozen=True, eq=False)
class OneOf:
    options: tuple[Value, ...]


class Set(list[Value]):
    """A set whose members are all known while planning."""


class Lazy(ABC):
    """An object whose attributes are worked out on demand: a resource instance, or a module's outputs."""

    @abstractmethod
    def attribute(self, name: str) -> Value: ...

    @abstractmethod
    def all_waits(self) -> Waits: ...


KNOWN = Opaque()
INVALID = Opaque()  # the engine would report an error, which try() and can() catch


def union(groups: Iterable[Waits]) -> Waits:
    return NOTHING.union(*groups)


def shape_waits(value: Value) -> Waits:
    """What must be applied before a scalar is known, or the keys of a collection are."""
    if isinstance(value, OneOf):
        return union(map(shape_waits, value.options))
    return value.waits if isinstance(value, Opaque) else NOTHING


def all_waits(value: Value) -> Waits:
    """What must be applied before every part of a value is known."""
    if isinstance(value, Opaque):
        return value.waits | all_waits(value.item)
    if isinstance(value, Lazy):
        return value.all_waits()
    return union(map(all_waits, _parts(value)))


def _parts(value: Value) -> Iterable[Value]:
    if isinstance(value, OneOf):
        return value.options
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list) else ()


def is_vague(value: Value) -> bool:
    return isinstance(value, Opaque | OneOf | Lazy)


def is_exact(value: Value) -> bool:
    return not is_vague(value) and all(map(is_exact, _parts(value)))


def options(value: Value) -> tuple[Value, ...]:
    return value.options if isinstance(value, OneOf) else (value,)


def one_of(values: Iterable[Value]) -> Value:
    distinct = {id(option): option for value in values for option in options(value)}
    if len(distinct) == 1:
        return distinct.popitem()[1]
    choice = OneOf(tuple(distinct.values()))
    if 0 < len(distinct) <= _MOST_OPTIONS:
        return choice
    return Opaque(shape_waits(choice), Opaque(all_waits(choice)))


def any_item(collection: Value) -> Value:
    if isinstance(collection, OneOf):
        return one_of(map(any_item, collection.options))
    if isinstance(collection, Opaque):
        if collection.item is None:
            return Opaque(collection.waits)
        return one_of([collection.item, Opaque(collection.waits)]) if collection.waits else collection.item
    if isinstance(collection, Lazy):
        return Opaque(collection.all_waits())
    return one_of(_parts(collection))


def get(subject: Value, key: Value) -> Value:
    """`subject.key` or `subject[key]`."""
    if subject is INVALID or key is INVALID or subject is None:
        return INVALID
    if isinstance(subject, OneOf):
        return one_of(get(option, key) for option in subject.options)
    if is_vague(key):
        waits = shape_waits(key)
        return one_of([any_item(subject), Opaque(waits)])
    if isinstance(subject, Lazy):
        return subject.attribute(text_of(key))
    if isinstance(subject, Opaque):
        if subject.item is None and subject.text.endswith("}") and UNNAMED not in subject.text:
            return Opaque(subject.waits, text=f"{subject.text[:-1]}.{key}}}")
        return any_item(subject)
    if isinstance(subject, dict):
        # JSON cannot tell a nested block from an object, so block[0] may land here.
        return subject.get(text_of(key), subject if key == 0 else INVALID)
    if isinstance(subject, list) and text_of(key).isdecimal() and int(key) < len(subject):
        return subject[int(key)]
    return INVALID


def text_of(value: Value) -> str:
    if isinstance(value, Opaque):
        return value.text
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value) if isinstance(value, str | int | float) else UNNAMED


def texts_in(value: Value) -> list[str]:
    """Every string in a value, placeholders included."""
    if isinstance(value, str | Opaque):
        return [text_of(value)]
    return [text for part in _parts(value) for text in texts_in(part)]


def to_set(value: Value) -> Value:
    """Members may turn out equal, so one unknown member leaves a set's size unknown."""
    if not isinstance(value, list) or all_waits(value):
        return Opaque(all_waits(value))
    if not is_exact(value):
        return Opaque(item=any_item(value))
    return Set(sorted({repr(member): member for member in value}.values(), key=text_of))


def entries(collection: Value) -> list[tuple[Value, Value]] | None:
    """Keys and items in the engine's order, or None if we cannot tell them."""
    if isinstance(collection, dict):
        return [(key, collection[key]) for key in sorted(collection)]
    if isinstance(collection, Set):
        return [(member, member) for member in collection]
    return list(enumerate(collection)) if isinstance(collection, list) else None
