"""Terraform's operators and built-in functions, with how each one treats values that are unknown until apply."""

import json
import operator
import os
from collections.abc import Callable
from typing import Any

import yaml

from tfstages.analysis.values import (
    INVALID,
    KNOWN,
    Opaque,
    Value,
    all_waits,
    any_item,
    get,
    guessed,
    is_exact,
    is_vague,
    one_of,
    options,
    shape_waits,
    text_of,
    to_set,
    union,
)


def call(name: str, arguments: list[Value]) -> Value:
    """Return the result of a function or operator, or an `Opaque` if it cannot be computed here."""
    if any(argument is INVALID for argument in arguments):
        return INVALID
    try:
        if name in _PARTLY_KNOWN:
            return _PARTLY_KNOWN[name](*arguments)
        if name in _REARRANGING and not any(map(is_vague, arguments)):
            return _REARRANGING[name](*arguments)
        if name in _EXACT and is_exact(arguments):
            return _EXACT[name](*arguments)
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError, yaml.YAMLError):
        return KNOWN if is_exact(arguments) else Opaque(all_waits(arguments))
    if name in _REARRANGING:
        return call_on_items(name, one_of(arguments))
    if name in ("jsonencode", "yamlencode") and len(arguments) == 1:
        return Opaque(all_waits(arguments), text=json.dumps(arguments[0], default=text_of))
    if name in _KEEPING_TEXT and len(arguments) == 1:
        return Opaque(all_waits(arguments), text=text_of(arguments[0]))
    may_be_known = name in ("contains", "element", "zipmap")  # They may never look at the unknown part.
    return Opaque(guessed(all_waits(arguments)) if may_be_known else all_waits(arguments))


def call_on_items(name: str, argument: Value) -> Value:
    """Return the result of a call with an undetermined number of arguments, as in `merge(list...)`.

    `argument` represents any one of those arguments.
    """
    if name in _REARRANGING:
        return Opaque(shape_waits(argument), any_item(argument))
    return Opaque(all_waits(argument))


def attempt(candidates: list[Value]) -> Value:
    """Return the result of `try(candidates...)`.

    The engine cannot rule out an error in a partly unknown value, so such a candidate makes the whole result unknown.
    """
    possible: list[Value] = []
    for candidate in candidates:
        if waits := all_waits(candidate):
            return Opaque(waits)
        possible += [option for option in options(candidate) if option is not INVALID]
        if not any(isinstance(option, Opaque) for option in options(candidate)):
            break
    return one_of(possible) if possible else INVALID


def can(value: Value) -> Value:
    """Return the result of Terraform's `can()`, which is only decided for an invalid or fully determined value."""
    if value is INVALID:
        return False
    return True if is_exact(value) else Opaque(all_waits(value))


def _equal(left: Value, right: Value) -> Value:
    if is_exact([left, right]):
        return bool(left == right)
    if left is None or right is None:
        other = right if left is None else left
        return Opaque(shape_waits(other)) if is_vague(other) else False
    if isinstance(left, list | dict) and isinstance(right, list | dict) and len(left) != len(right):
        return False
    return Opaque(all_waits([left, right]))


def _unequal(left: Value, right: Value) -> Value:
    equal = _equal(left, right)
    return equal if is_vague(equal) else not equal


def _logic(deciding: bool) -> Callable[[Value, Value], Value]:
    def combine(left: Value, right: Value) -> Value:
        if text_of(deciding) in (text_of(left), text_of(right)):
            return deciding
        return not deciding if is_exact([left, right]) else Opaque(all_waits([left, right]))

    return combine


def _coalesce(*candidates: Value) -> Value:
    for position, candidate in enumerate(candidates):
        if is_vague(candidate):
            return Opaque(shape_waits(candidate)) if shape_waits(candidate) else one_of(candidates[position:])
        if candidate not in (None, ""):
            return candidate
    return INVALID


def _lookup(subject: Value, key: Value, default: Value = INVALID) -> Value:
    found = get(subject, key)
    if found is INVALID:
        return default
    return one_of([found, default]) if is_vague(subject) or is_vague(key) else found


def _flatten(value: Value) -> Value:
    if isinstance(value, list):
        parts = [_flatten(item) for item in value]
        if not any(map(is_vague, parts)):
            return [item for part in parts for item in part]
        return Opaque(union(map(shape_waits, parts)), one_of(map(any_item, parts)))
    if isinstance(value, Opaque) and value.item is not None:
        inner = _flatten(value.item)
        return Opaque(value.waits | shape_waits(inner), any_item(inner))
    if isinstance(value, Opaque):
        return Opaque(guessed(value.waits), value)  # An unknown string is one item, but an unknown list is any number.
    return one_of(map(_flatten, value.options)) if len(options(value)) > 1 else [value]


def _format(pattern: str, *arguments: Value) -> str:
    return pattern.replace("%d", "%s").replace("%v", "%s") % tuple(map(text_of, arguments))


def _arithmetic(operation: Callable[[float, float], Any]) -> Callable[[Value, Value], Value]:
    return lambda left, right: operation(float(left), float(right))


def _decode_yaml(text: str) -> Value:
    # The round trip through JSON turns keys and dates into strings, as the engine does.
    return json.loads(json.dumps(yaml.safe_load(text), default=str))


# These can give a known result from partly unknown arguments, because they inspect only the parts that they need.
_PARTLY_KNOWN: dict[str, Callable[..., Value]] = {
    "==": _equal,
    "!=": _unequal,
    "&&": _logic(deciding=False),
    "||": _logic(deciding=True),
    "coalesce": _coalesce,
    "flatten": _flatten,
    "keys": lambda value: Opaque(shape_waits(value)) if is_vague(value) else sorted(value),
    "length": lambda value: Opaque(shape_waits(value)) if is_vague(value) else len(value),
    "lookup": _lookup,
    "nonsensitive": lambda value: value,
    "one": lambda items: any_item(items) if items else None,
    "sensitive": lambda value: value,
    "toset": to_set,
}

# These rearrange items without inspecting them, so known keys stay known even if the items are unknown.
_REARRANGING: dict[str, Callable[..., Value]] = {
    "coalescelist": lambda *lists: next((items for items in lists if items), INVALID),
    "concat": lambda *lists: [item for items in lists for item in items],
    "merge": lambda *maps: {key: item for items in maps for key, item in (items or {}).items()},
    "reverse": lambda items: items[::-1],
    "slice": lambda items, start, end: items[int(start) : int(end)],
    "tolist": list,
    "tomap": dict,
    "values": lambda items: [items[key] for key in sorted(items)],
}

# These need fully known arguments: any unknown part makes the result unknown. The same goes for unlisted functions.
_EXACT: dict[str, Callable[..., Value]] = {
    "!": lambda value: text_of(value) != "true",
    "+": _arithmetic(operator.add),
    "-": _arithmetic(operator.sub),
    "*": _arithmetic(operator.mul),
    "/": _arithmetic(operator.truediv),
    "%": _arithmetic(operator.mod),
    "<": _arithmetic(operator.lt),
    "<=": _arithmetic(operator.le),
    ">": _arithmetic(operator.gt),
    ">=": _arithmetic(operator.ge),
    "alltrue": all,
    "anytrue": any,
    "compact": lambda items: [item for item in items if item not in (None, "")],
    "contains": operator.contains,
    "dirname": os.path.dirname,
    "distinct": lambda items: list({repr(item): item for item in items}.values()),
    "element": lambda items, index: items[int(index) % len(items)],
    "format": _format,
    "join": lambda separator, items: separator.join(map(text_of, items)),
    "jsondecode": json.loads,
    "jsonencode": json.dumps,
    "lower": str.lower,
    "max": max,
    "min": min,
    "pathexpand": os.path.expanduser,
    "range": lambda *bounds: list(range(*map(int, bounds))[:1024]),  # the engine's own limit
    "split": lambda separator, text: text.split(separator),
    "tostring": lambda value: None if value is None else text_of(value),
    "trimspace": str.strip,
    "yamldecode": _decode_yaml,
    "yamlencode": json.dumps,
    "zipmap": lambda keys, items: dict(zip(map(text_of, keys), items, strict=True)),
    "provider::kubernetes::manifest_decode": _decode_yaml,
}

# These pass on an `Opaque` argument's placeholder text, so that paths and manifests can still be recognised.
_KEEPING_TEXT = ("abspath", "pathexpand", "tostring", "trimspace", "yamldecode")
