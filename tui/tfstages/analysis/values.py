"""Represents Terraform values as far as they can be determined without an engine.

Determined values are plain Python strings, numbers, None, lists and dicts. The classes here represent the rest. A
value's "waits" are the resources that must be applied before the engine knows it. A value that we cannot determine
may still have no waits: the engine knows the result of a data source while planning, but we do not. A wait that
holds only in some of the cases that we cannot tell apart is a guess.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

Value = Any
Waits = frozenset[str]  # addresses of the resources that must be applied before the engine knows a value
NOTHING: Waits = frozenset()
UNNAMED = "${?}"  # the placeholder for text whose origin we cannot name
GUESS = "?"  # leads a wait that is a guess
_MOST_OPTIONS = 24


@dataclass(frozen=True, eq=False)
class Opaque:
    """A value that we cannot determine.

    If `waits` is empty, the engine does know the value, or at least its keys, while planning.
    """

    waits: Waits = NOTHING
    item: Value = None  # represents each item, when more or less is known about the items than about the collection
    text: str = UNNAMED  # its text with placeholders for undetermined parts, so that two file paths can be compared


@dataclass(frozen=True, eq=False)
class OneOf:
    """A value that is one of several options, such as the result of a conditional that we cannot decide."""

    options: tuple[Value, ...]


class Set(list[Value]):
    """A set whose members are all known while planning."""


class Lazy(ABC):
    """An object whose attributes are evaluated on demand: a resource instance, or a module's outputs."""

    may_not_exist = False

    @abstractmethod
    def attribute(self, name: str) -> Value:
        """Return the value of the attribute `name`."""

    @abstractmethod
    def all_waits(self) -> Waits:
        """Return the resources that must be applied before every attribute is known."""


KNOWN = Opaque()  # known to the engine while planning, but not to us
INVALID = Opaque()  # the engine would report an error, which try() and can() catch


def union(groups: Iterable[Waits]) -> Waits:
    """Merge several sets of waits into one."""
    return NOTHING.union(*groups)


def guessed(waits: Waits) -> Waits:
    """Return the same waits as guesses."""
    return frozenset(GUESS + address.removeprefix(GUESS) for address in waits)


def _either(cases: list[Waits]) -> Waits:
    return guessed(union(cases)) | (cases[0].intersection(*cases) if cases else NOTHING)


def shape_waits(value: Value) -> Waits:
    """Return the resources that must be applied before a scalar, or a collection's keys, are known."""
    if isinstance(value, OneOf):
        return _either(list(map(shape_waits, value.options)))
    return value.waits if isinstance(value, Opaque) else NOTHING


def all_waits(value: Value) -> Waits:
    """Return the resources that must be applied before every part of a value is known."""
    if isinstance(value, Opaque):
        return value.waits | guessed(all_waits(value.item))  # It may have no items.
    if isinstance(value, OneOf):
        return _either(list(map(all_waits, value.options)))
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
    """Return whether the value itself is not a plain Python value. The items of a list or dict are not examined."""
    return isinstance(value, Opaque | OneOf | Lazy)


def is_exact(value: Value) -> bool:
    """Return whether a value is fully determined, including everything nested in it."""
    return not is_vague(value) and all(map(is_exact, _parts(value)))


def options(value: Value) -> tuple[Value, ...]:
    """Return the alternatives of a `OneOf`, or any other value as the only alternative."""
    return value.options if isinstance(value, OneOf) else (value,)


def one_of(values: Iterable[Value]) -> Value:
    """Return a value that may be any of `values`. With none or too many, it is an `Opaque` that keeps their waits."""
    distinct = {id(option): option for value in values for option in options(value)}
    if len(distinct) == 1:
        return distinct.popitem()[1]
    choice = OneOf(tuple(distinct.values()))
    if 0 < len(distinct) <= _MOST_OPTIONS:
        return choice
    return Opaque(shape_waits(choice), Opaque(all_waits(choice)))


def any_item(collection: Value) -> Value:
    """Return a value that represents any one item of a collection."""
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
    """Return `subject.key` or `subject[key]`, or INVALID where the engine would report an error."""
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
        # In a JSON configuration a nested block looks like an object, so `block[0]` must return the object itself.
        return subject.get(text_of(key), subject if key == 0 else INVALID)
    if isinstance(subject, list) and text_of(key).isdecimal() and int(key) < len(subject):
        return subject[int(key)]
    return INVALID


def text_of(value: Value) -> str:
    """Return a value as a string template would render it, with placeholders for undetermined parts."""
    if isinstance(value, Opaque):
        return value.text
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value) if isinstance(value, str | int | float) else UNNAMED


def texts_in(value: Value) -> list[str]:
    """Return every string nested in a value, including the placeholder text of undetermined ones."""
    if isinstance(value, str | Opaque):
        return [text_of(value)]
    return [text for part in _parts(value) for text in texts_in(part)]


def to_set(value: Value) -> Value:
    """Return the result of `toset(value)`.

    Members may turn out to be equal, so one unknown member makes the size of the set unknown.
    """
    if not isinstance(value, list) or all_waits(value):
        return Opaque(all_waits(value))
    if not is_exact(value):
        return Opaque(item=any_item(value))
    return Set(sorted({repr(member): member for member in value}.values(), key=text_of))


def entries(collection: Value) -> list[tuple[Value, Value]] | None:
    """Return a collection's keys and items in the engine's iteration order, or None if we cannot determine them."""
    if isinstance(collection, dict):
        return [(key, collection[key]) for key in sorted(collection)]
    if isinstance(collection, Set):
        return [(member, member) for member in collection]
    return list(enumerate(collection)) if isinstance(collection, list) else None
