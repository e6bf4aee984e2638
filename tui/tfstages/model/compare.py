"""Compares a resource's values for a review: as a flat list of changed leaves, and as a masked tree."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from tfstages.model import align, values
from tfstages.model.display import Masker, is_multiline
from tfstages.model.documents import Verbatim, fingerprint
from tfstages.model.resources import ResourceChange
from tfstages.model.review import Attribute, Kind, Node
from tfstages.model.secrets import MASK, Secrets
from tfstages.model.values import ValuePath

UNKNOWN = "(known after apply)"
_LONGEST_INLINE_LIST = 56
_NULL = Verbatim("null")  # Unlike a null attribute, a null element takes up a place.


class _Pair(NamedTuple):
    """A value before and after, with the engine's marks on it."""

    before: Any
    after: Any
    unknown: Any = None
    marks: tuple[Any, Any] = (None, None)
    moved_from: int | None = None
    is_element: bool = False  # that comes or goes

    @property
    def is_unknown(self) -> bool:
        return self.unknown is True or (bool(self.unknown) and values.any_marked(self.unknown))

    @property
    def is_sensitive(self) -> bool:
        return bool(self.marks[0] or self.marks[1]) and values.any_marked(list(self.marks))

    @property
    def is_equal(self) -> bool:
        """For a leaf. A collection is one if it is sensitive."""
        if isinstance(self.before, dict | list):
            return fingerprint(self.before) == fingerprint(self.after)
        return bool(self.before == self.after) and isinstance(self.before, bool) == isinstance(self.after, bool)

    @property
    def kind(self) -> Kind:
        """For a leaf, or for a collection that has a change inside."""
        return "added" if self.before is None else "removed" if self.after is None else "changed"

    def parts(self) -> list[tuple[str | int, "_Pair"]]:
        """Returns what is inside a map or list. A sensitive one has no parts, since its keys may be secret too."""
        before, after, unknown, (old_marks, new_marks) = self[:4]
        shape = type(after if before is None else before)
        if shape not in (dict, list) or unknown is True or old_marks is True or new_marks is True:
            return []
        if after is not None and type(after) is not shape:
            return []
        child = values.child
        if shape is dict:
            keys = sorted({key for tree in (before, after, unknown) if isinstance(tree, dict) for key in tree})
            pairs = ((key, child(before, key), child(after, key), child(unknown, key)) for key in keys)
            return [
                (key, _Pair(old, new, open_, (child(old_marks, key), child(new_marks, key))))
                for key, old, new, open_ in pairs
                if old is not None or new is not None or (open_ and values.any_marked(open_))
            ]
        return self._elements()

    def _elements(self) -> list[tuple[str | int, "_Pair"]]:
        before, after, unknown, (old_marks, new_marks) = self[:4]
        child = values.child
        matches = align.match(before or [], after or [], unknown)
        gone, come = {i for i, j, _ in matches if j is None}, {j for i, j, _ in matches if i is None}
        found: list[tuple[str | int, _Pair]] = []
        for i, j, moved in matches:
            index = j if j is not None else i or 0
            # What takes the place of a sensitive element may be an edit of it, so it shares that one's marks.
            marks = (
                child(old_marks, index if i is None else i) if i is not None or index in gone else None,
                child(new_marks, index) if j is not None or index in come else None,
            )
            old, new = None if i is None else before[i], None if j is None else after[j]
            is_new_place = i is None or j is None
            pair = _Pair(old, new, None if j is None else child(unknown, j), marks, i if moved else None, is_new_place)
            if old is None and new is None and is_new_place and not pair.is_unknown:
                pair = pair._replace(after=_NULL) if i is None else pair._replace(before=_NULL)
            found.append((index, pair))
        return found


class Comparison:
    """The difference between a change's old and new values."""

    def __init__(self, change: ResourceChange, secrets: Secrets, prefix: ValuePath = ()) -> None:
        self._masker, self._prefix = Masker(secrets), prefix
        marks = change.before_sensitive, change.after_sensitive
        self._whole = _Pair(change.before, change.after, change.unknown, marks)
        self._tells_marks = change.action == "update" and None not in marks
        self._leaves = list(_changed(self._whole, ()))
        self._forced = _forced(change.forced_by, [path for path, _ in self._leaves])
        self._above_forced = _prefixes(list(self._forced))

    def _forces(self, path: ValuePath, *, is_leaf: bool = True) -> bool:
        if not self._forced:
            return False
        within = any(path[:length] in self._forced for length in range(len(path) + 1))
        return within or (is_leaf and path in self._above_forced)

    def attributes(self) -> list[Attribute]:
        """Returns the changed leaves: first those that force a replacement, and last those that are not known yet."""
        show = self._masker.show
        found = [
            Attribute(
                self._masker.path(self._prefix + path),
                show(pair.before, pair.is_sensitive),
                UNKNOWN if pair.is_unknown else show(pair.after, pair.is_sensitive),
                self._forces(path),
            )
            for path, pair in self._leaves
            if path or self._prefix or pair.before or pair.after
        ]
        return sorted(found, key=lambda attribute: (not attribute.forces_replacement, attribute.after == UNKNOWN))

    def nodes(self) -> list[Node]:
        """Returns a node for each attribute, changed or not. With a prefix, it is one node for the whole value."""
        whole = self._node(self._masker.path(self._prefix), self._whole, ())
        if self._prefix or (whole.form == "value" and self._whole.is_sensitive):
            return [whole]
        return whole.children

    def _node(self, name: str, pair: _Pair, path: ValuePath) -> Node:
        if parts := pair.parts():
            children = [self._node(self._masker.step(key), part, (*path, key)) for key, part in parts]
            node = Node(name, form="list" if isinstance(parts[0][0], int) else "map", children=children)
            if pair.kind != "changed" or any(child.kind != "same" for child in children):
                node.kind = pair.kind
            _inline(node)
        else:
            node = self._leaf(name, pair, path)
        if pair.moved_from is not None:
            node.note = f"moved from [{pair.moved_from}]"
            if node.kind == "same":
                node.kind, node.before = "changed", node.after
        node.forces = node.kind != "same" and self._forces(path, is_leaf=node.form not in ("map", "list"))
        return node

    def _leaf(self, name: str, pair: _Pair, path: ValuePath) -> Node:
        show, sensitive = self._masker.show, pair.is_sensitive
        if pair.is_unknown:
            return Node(name, "unknown", show(pair.before, sensitive))
        kind: Kind = "same" if pair.is_equal else pair.kind
        has_text = not sensitive and (isinstance(pair.before, str) or isinstance(pair.after, str))
        if has_text and (node := self._document(name, kind, pair, path) or self._text(name, kind, pair)):
            return node
        if kind != "same":
            return Node(name, kind, show(pair.before, sensitive), show(pair.after, sensitive))
        if sensitive and self._tells_marks and not all(map(values.any_marked, pair.marks)):
            note = "no longer sensitive" if values.any_marked(pair.marks[0]) else "becomes sensitive"
            return Node(name, "changed", MASK, MASK, note=note)
        return Node(name, after=show(pair.after, sensitive))

    def _document(self, name: str, kind: Kind, pair: _Pair, path: ValuePath) -> Node | None:
        old, new = self._masker.document(pair.before), self._masker.document(pair.after)
        some = old or new
        if not some or (not old and pair.before not in (None, "")) or (not new and pair.after not in (None, "")):
            return None
        # YAML is easiest to read as it was written, and only its text has the comments.
        as_written = some.form == "YAML" and all(self._masker.can_split(side) for side in pair[:2] if side)
        other_comments = bool(old and new and old.comments != new.comments)
        if as_written and (kind != "changed" or other_comments or "" in pair[:2]):
            return None
        inner = _Pair(old.value if old else None, new.value if new else None)
        if not (parts := inner.parts()):
            return None
        children = [self._node(self._masker.step(key), part, (*path, key)) for key, part in parts]
        node = Node(name, kind, form=some.form, children=children)
        if "" in pair[:2]:
            node.kind, node.note = inner.kind, 'it was ""' if new else 'it becomes ""'
        elif other_comments:
            node.note = "its comments change too"
        elif kind == "changed" and all(child.kind == "same" for child in children):
            node.note = "only its formatting changes"
            return None if as_written else node
        return node

    def _text(self, name: str, kind: Kind, pair: _Pair) -> Node | None:
        sides = [side for side in pair[:2] if side is not None]
        if not any(map(is_multiline, sides)) or not all(map(self._masker.can_split, sides)):
            return None
        # A final newline is worth a line only if it comes or goes.
        end = "\n" if all(side.endswith("\n") for side in sides) else ""
        old, new = _lines(pair.before, end), _lines(pair.after, end)
        shared = align.common(old, new)
        lines: list[tuple[Kind, str]] = []
        for number, (gone, come) in enumerate(align.gaps(shared, len(old), len(new))):
            lines += [("removed", old[i]) for i in gone]
            lines += [("added", new[j]) for j in come]
            lines += [("same", old[i]) for i, _ in shared[number : number + 1]]
        node = Node(name, kind, form="text", children=[])
        for run_kind, run in groupby(lines, key=lambda line: line[0]):
            return_sign = "\\r" if kind == "changed" and run_kind != "same" else ""
            text = "\n".join(self._masker.line(line) + return_sign * line.endswith("\r") for _, line in run)
            node.children.append(Node("", run_kind, *((text, None) if run_kind == "removed" else (None, text))))
        return node


def _lines(text: str | None, end: str) -> list[str]:
    return [] if text is None else text.removesuffix(end).split("\n")


def _changed(pair: _Pair, path: ValuePath, *, is_whole: bool = False) -> Iterator[tuple[ValuePath, _Pair]]:
    """Yields the changed leaves. Inside something that comes or goes whole, an empty collection is not one."""
    if pair.moved_from is not None:
        yield from _changed(_Pair(pair.before, None, None, pair.marks, None, True), (*path[:-1], pair.moved_from))
        yield from _changed(_Pair(None, pair.after, pair.unknown, pair.marks, None, True), path)
    elif pair.before == pair.after and pair.is_equal and not pair.is_unknown:
        return
    elif parts := pair.parts():
        comes_or_goes = pair.kind != "changed"
        inside = [leaf for key, part in parts for leaf in _changed(part, (*path, key), is_whole=comes_or_goes)]
        is_hollow = comes_or_goes and not inside and bool(path) and (pair.is_element or not is_whole)
        yield from [(path, pair)] if is_hollow else inside
    elif pair.is_unknown or not pair.is_equal:
        is_empty = (pair.after if pair.before is None else pair.before) in ([], {})
        if not (is_whole and is_empty) or pair.is_element or pair.is_unknown or pair.is_sensitive:
            yield path, pair


def _inline(node: Node) -> None:
    """Turns a short list of plain values that all fare alike into one value."""
    if node.form != "list" or node.kind == "changed":
        return
    if all(child.form == "value" and child.kind == node.kind for child in node.children):
        text = f"[{', '.join(child.after or child.before or 'null' for child in node.children)}]"
        if len(text) <= _LONGEST_INLINE_LIST:
            node.form, node.children = "value", []
            node.before, node.after = (text, None) if node.kind == "removed" else (None, text)


def _prefixes(paths: list[ValuePath]) -> set[ValuePath]:
    return {path[:length] for path in paths for length in range(len(path) + 1)}


def _forced(forced_by: tuple[ValuePath, ...], changed: list[ValuePath]) -> set[ValuePath]:
    """Returns the paths that force a replacement.

    The engine compares lists by index. If the element that it names has only shifted, the list is to blame.
    """
    if not forced_by:
        return set()
    leaves, above = set(changed), _prefixes(changed)
    found = set()
    for path in forced_by:
        if path not in above and not leaves & _prefixes([path]):
            lists = [path[:length] for length, step in enumerate(path) if isinstance(step, int)]
            path = next((outer for outer in reversed(lists) if outer in above), path)
        found.add(path)
    return found
