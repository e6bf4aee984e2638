"""Masks every piece of text in a struct, so that a new field is safe unless it is declared an `Identifier`."""

import types
from functools import cache
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from msgspec import Struct, structs

from tfstages.model.secrets import Secrets

T = TypeVar("T", bound=Struct)


def masked(record: T, secrets: Secrets) -> T:
    """Returns a copy with no known secret and no control character in its text, however deeply nested."""
    changes = {name: _masked(getattr(record, name), secrets) for name in _text_fields(type(record))}
    return structs.replace(record, **changes)


def _masked(value: Any, secrets: Secrets) -> Any:
    if isinstance(value, str):
        return secrets.scrub(value) if value else value
    if isinstance(value, Struct):
        return masked(value, secrets)
    if isinstance(value, list | tuple):
        return type(value)(_masked(item, secrets) for item in value)
    if isinstance(value, dict):
        return {_masked(key, secrets): _masked(item, secrets) for key, item in value.items()}
    return value


@cache
def _text_fields(kind: type[Struct]) -> tuple[str, ...]:
    hints = get_type_hints(kind, include_extras=True)
    return tuple(name for name in kind.__struct_fields__ if _may_hold_text(hints[name]))


def _may_hold_text(hint: Any) -> bool:
    origin = get_origin(hint)
    if origin is Annotated:
        return "identifier" not in hint.__metadata__
    if origin in (Union, types.UnionType, list, tuple, dict):
        return any(map(_may_hold_text, get_args(hint)))
    return origin is not Literal and hint not in (int, float, bool, types.NoneType, Ellipsis)
