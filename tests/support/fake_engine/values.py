"""Values as the fake holds them: JSON, in which any part may be unknown or sensitive."""

import enum
from dataclasses import dataclass


class Unknown(enum.Enum):
    """An enum, so that its member keeps its identity in a saved plan."""

    VALUE = "known after apply"


UNKNOWN = Unknown.VALUE


@dataclass(frozen=True)
class Secret:
    """A value that is marked as sensitive."""

    value: object


class StringSet(list):
    """The result of `toset`, in sorted order."""


def peel(value):
    """Returns the value without its own mark. Its parts keep theirs."""
    return value.value if isinstance(value, Secret) else value


def mark(value, is_secret=True):
    return Secret(peel(value)) if is_secret else value


def _map(function, value):
    if isinstance(value, dict):
        return {key: function(item) for key, item in value.items()}
    return [function(item) for item in value] if isinstance(value, list) else value


def _parts(value):
    return value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()


def unmarked(value):
    return _map(unmarked, peel(value))


def is_known(value):
    return peel(value) is not UNKNOWN and all(is_known(item) for _, item in _parts(peel(value)))


def same(one, other):
    """Whether two values are known to be equal. Unlike Python, the engine tells 1 from true."""
    one, other = unmarked(one), unmarked(other)
    return is_known(one) and one == other and type_of(one) == type_of(other)


def known_part(value):
    """Returns plain JSON, in which an unknown member is left out and any other unknown is null."""
    value = peel(value)
    if isinstance(value, dict):
        return {key: known_part(item) for key, item in value.items() if peel(item) is not UNKNOWN}
    return None if value is UNKNOWN else _map(known_part, value)


def _flags(value, is_flagged):
    if is_flagged(value):
        return True
    flags = _map(lambda item: _flags(item, is_flagged), peel(value))
    if isinstance(flags, dict):
        return {key: flag for key, flag in flags.items() if flag is not False}
    return flags if isinstance(flags, list) else False


def unknown_flags(value):
    """Returns the value's `after_unknown`."""
    return _flags(value, lambda item: peel(item) is UNKNOWN)


def secret_flags(value):
    """Returns the value's `sensitive_values`."""
    return _flags(value, lambda item: isinstance(item, Secret))


def secret_paths(value):
    """Returns the path of each sensitive part, as a list of keys."""
    if isinstance(value, Secret):
        return [[]]
    return [[key, *path] for key, item in _parts(value) for path in secret_paths(item)]


def mark_at(value, path):
    """Returns the value with the part at `path` marked."""
    if not path or isinstance(value, Secret):
        return mark(value)
    copy = value.copy()
    copy[path[0]] = mark_at(value[path[0]], path[1:])
    return copy


def type_of(value):
    """Returns the type of an unmarked value, as a state file writes it."""
    if isinstance(value, dict | list):
        return ["object" if isinstance(value, dict) else "tuple", _map(type_of, value)]
    return {str: "string", bool: "bool", int: "number", float: "number"}.get(type(value), "dynamic")
