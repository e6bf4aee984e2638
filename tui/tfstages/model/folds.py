"""Marks the parts of a change that a review only counts, until it is unfolded."""

from collections.abc import Iterator
from typing import Any

from tfstages.model import values
from tfstages.model.documents import fingerprint
from tfstages.model.resources import ResourceChange
from tfstages.model.review import Node

# Another resource often fills an attribute in, as a role's policy does `inline_policy`. That is not worth a page.
_MOST_HARMLESS_LEAVES = 2
_EMPTY = (None, "[]", "{}", '""')
# Providers merge their own default tags or labels with the resource's, into a second attribute.
_MERGED = {"tags_all": "tags", "effective_labels": "labels", "terraform_labels": "labels"}


def is_nothing(before: str | None, after: str | None) -> bool:
    """Returns whether both of these shown values are null or an empty collection."""
    return {before, after} <= {None, "[]", "{}"}


def mark_planned(nodes: list[Node], expressions: dict[str, Any] | None, *, is_new: bool) -> None:
    """Marks a resource's defaults, empty values and repeats. `expressions` are its block's, from the plan."""
    _mark_block(nodes, [expressions] if expressions else None, is_new)
    by_name = {node.name: node for node in nodes}
    for merged, own in _MERGED.items():
        if is_new or merged not in by_name or own not in by_name:
            continue
        if (changes := _changes(by_name[merged])) and changes == _changes(by_name[own]):
            by_name[merged].fold = "repeated"
    for node in nodes:
        if is_new and _is_empty(node) and node.name not in (expressions or ()):
            node.fold = "empty"
        _mark_empty_fields(node)
    if not is_new:
        _mark_null_for_empty(nodes)


def _mark_null_for_empty(nodes: list[Node]) -> None:
    """Marks the changes between null and an empty collection, unless they are all that the engine has to change."""
    changed = [leaf for node in nodes for leaf in _changed_parts(node)]
    # An element of a list takes up a place, even if it is empty.
    leaves = (leaf for leaf in changed if leaf.form == "value" and not (leaf.forces or leaf.name[1:-1].isdigit()))
    hollow = [leaf for leaf in leaves if leaf.kind in ("added", "removed") and is_nothing(leaf.before, leaf.after)]
    for leaf in hollow if len(hollow) < len(changed) else ():
        leaf.fold = "empty"


def _changed_parts(node: Node) -> Iterator[Node]:
    """Yields the parts that come, go or change as a whole. A document is one, since `{}` in it can mean something."""
    if node.kind == "changed" and node.form in ("map", "list") and not (node.note or node.fold):
        yield from (part for child in node.children for part in _changed_parts(child))
    elif node.kind not in ("same", "unknown") and not node.fold:
        yield node


def _changes(node: Node) -> list[Node]:
    return [child for child in node.children if child.kind != "same"]


def _is_empty(node: Node) -> bool:
    return node.kind in ("added", "removed") and not node.children and (node.before or node.after) in _EMPTY


def _mark_block(nodes: list[Node], blocks: list[dict[str, Any]] | None, is_new: bool) -> None:
    for node in nodes if blocks else ():
        written = [block[node.name] for block in blocks or () if node.name in block]
        if not written:
            # The plan leaves out `dynamic` blocks, so anything with the shape of a block may be the user's.
            if is_new and node.kind == "added" and (node.form == "value" or node.name in _MERGED):
                node.fold = "default"
        elif all(isinstance(expression, list) for expression in written):
            inner = [block for expression in written for block in expression]
            if len(inner) == len(node.children):  # Otherwise some come from a `dynamic` block.
                for element in node.children:
                    _mark_block(element.children, inner, is_new)
            else:
                _mark_configured(node)
        else:
            _mark_configured(node)
            if node.kind == "unknown" and len(written) == 1 and (source := _only_reference(written[0])):
                node.note = f"from {source}"


def _mark_configured(node: Node) -> None:
    node.configured = node.kind == "unknown"
    for child in node.children:
        _mark_configured(child)


def _only_reference(expression: Any) -> str | None:
    """The plan lists each reference, and then the shorter ones that lead to it."""
    first, *rest = values.child(expression, "references") or [None]
    return first if isinstance(first, str) and all(first.startswith(other) for other in rest) else None


def _mark_empty_fields(node: Node) -> None:
    """A provider fills in every field of a rule or route that comes or goes, and most of them with nothing."""
    for child in node.children if node.form in ("map", "list") else ():
        if node.form == "list" and child.form == "map" and child.kind in ("added", "removed"):
            empty = list(filter(_is_empty, child.children))
            for field in empty if len(empty) < len(child.children) else ():
                field.fold = "empty"
        _mark_empty_fields(child)


def of_drift(nodes: list[Node], drift: ResourceChange, planned: ResourceChange) -> list[Node]:
    """Returns the attributes that have drifted, marking those that the plan puts back, or leaves as they are."""
    found = [
        node for node in nodes if node.kind != "same" and (node.children or not is_nothing(node.before, node.after))
    ]
    _mark_null_for_empty(found)
    for node in found:
        _mark_empty_fields(node)
        was, will_be = values.child(drift.before, node.name), values.child(planned.after, node.name)
        is_known = not values.any_marked(values.child(planned.unknown, node.name))
        now = values.child(drift.after, node.name)
        if not is_known or (was is None and now is None):
            continue
        if _comparable(was) == _comparable(will_be):
            node.fold = "undone"
        elif _comparable(now) == _comparable(will_be) and _changed_leaves(node) > _MOST_HARMLESS_LEAVES:
            node.fold = "stays"
    return found


def _comparable(value: Any) -> str:
    return fingerprint(None if value in ([], {}) else value)


def _changed_leaves(node: Node) -> int:
    return sum(map(_changed_leaves, node.children)) if node.children else node.kind != "same" and not node.fold
