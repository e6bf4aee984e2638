"""Tells a value that has changed from one that a provider has only filled in or spelt in its own way."""

import json
from collections.abc import Iterator
from typing import Any

from tfstages.model import values


def real_differences(before: Any, after: Any, unknown: Any = None) -> Iterator[values.Difference]:
    """Returns each known value that differs between two sets of attributes, in more than its spelling.

    An attribute that only one of them has does not count, since a provider's upgrade adds and drops some.
    """
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return
    for found in values.differences(before, after, unknown):
        if found.path[0] in before and found.path[0] in after and not (found.unknown or is_respelling(found)):
            yield found


def differing_attributes(before: Any, after: Any, unknown: Any = None) -> set[str]:
    """Returns the names of the attributes that hold such a difference."""
    return {str(found.path[0]) for found in real_differences(before, after, unknown)}


def is_respelling(found: values.Difference) -> bool:
    """Whether two values mean the same: null and an empty value, or one JSON document."""
    before, after = found.before, found.after
    if not before and not after:
        is_item = bool(found.path) and isinstance(found.path[-1], int)
        return not is_item and (before is None or after is None)
    if not all(isinstance(text, str) and text.lstrip().startswith(("{", "[")) for text in (before, after)):
        return False  # The version "1.10" is not "1.1".
    try:
        return bool(_document(before) == _document(after))
    except ValueError:
        return False


def _document(text: str) -> Any:
    document = json.loads(text)
    return _as_policy(document) if isinstance(document, dict) and "Statement" in document else document


def _as_policy(value: Any) -> Any:
    """Returns part of an IAM policy, in which order does not count and one value is the same as a list of it."""
    if isinstance(value, dict):
        return {key: _as_policy(item) for key, item in value.items() if (key, item) != ("Sid", "")}
    if isinstance(value, list):
        items = sorted(map(_as_policy, value), key=lambda item: json.dumps(item, sort_keys=True))
        return items[0] if len(items) == 1 else items
    return value
