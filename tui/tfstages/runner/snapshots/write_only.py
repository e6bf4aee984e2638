"""Write-only attributes, such as `password_wo`. No state or plan holds them, so no rollback can verify them."""

from collections.abc import Iterator
from typing import Any

from tfstages.model import values
from tfstages.model.resources import ResourceChange
from tfstages.runner.root.session import RootSession


def sent_by(root: RootSession, change: ResourceChange, block: dict[str, Any]) -> list[str]:
    """Returns the write-only attributes that a change to a resource with this block sends to the provider.

    By convention, an update sends one only when its version, such as `password_wo_version`, changes.
    """
    expressions, known = block.get("expressions", {}), change.after or change.before
    # Reading the schemas starts every provider, so it is done only where the block sets something that is null.
    if not any(_has_null(values.child(known, name), values.child(change.unknown, name)) for name in expressions):
        return []
    paths = [path for path in root.schema_of(change.address).write_only if _is_set(expressions, path)]
    return [".".join(path) for path in paths if _is_sent(change, path)]


def _has_null(value: Any, unknown: Any) -> bool:
    if isinstance(value, dict | list):
        keys = value if isinstance(value, dict) else range(len(value))
        return any(_has_null(values.child(value, key), values.child(unknown, key)) for key in keys)
    return value is None and unknown is not True


def _is_set(expressions: Any, path: tuple[str, ...]) -> bool:
    if isinstance(expressions, list):
        return any(_is_set(nested, path) for nested in expressions)
    if not path or expressions.keys() & {"constant_value", "references"}:
        return bool(expressions != {"constant_value": None})
    return path[0] in expressions and _is_set(expressions[path[0]], path[1:])


def _is_sent(change: ResourceChange, path: tuple[str, ...]) -> bool:
    before, after = (list(_versions(side, path)) for side in (change.before, change.after))
    if not before + after:
        return True
    if all(value is None for value in before + after):  # A module that offers the attribute, which is not used.
        return False
    return change.action not in ("update", "none") or before != after


def _versions(value: Any, path: tuple[str, ...]) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _versions(item, path)
    elif isinstance(value, dict) and len(path) > 1:
        yield from _versions(value.get(path[0]), path[1:])
    elif isinstance(value, dict):
        yield from (item for name, item in sorted(value.items()) if name.startswith(f"{path[0]}_"))
