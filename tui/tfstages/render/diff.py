"""Draws what happens to a resource's values. The screen, plain output and reports all show these lines."""

from collections import Counter
from collections.abc import Iterator

from tfstages.model.align import IDENTIFYING
from tfstages.model.compare import UNKNOWN, Comparison
from tfstages.model.resources import Action, ResourceChange
from tfstages.model.review import Attribute, Kind, Node
from tfstages.model.secrets import MASK, Secrets
from tfstages.model.text import count
from tfstages.render.lines import Line, Parts

_WIDTH = 76  # What an 80-column screen has left inside its margins.
_CONTEXT_LINES = 2
_CONTEXT_LETTERS = 60
_LONGEST_REPEATED_PATH = 12
_MOST_IN_A_DELETION = 12  # values
_NAMING = ("name", "tags.Name", "metadata.name", "manifest.metadata.name", "id")
_NAMING_A_DELETION = ("manifest.kind", *_NAMING, "manifest.metadata.namespace")
_SIGNS = {"added": ("+", "good"), "removed": ("-", "error"), "changed": ("~", "update"), "unknown": ("~", "update")}
_WHOLE: dict[Action | None, Kind] = {"create": "added", "invoke": "added", "delete": "removed", "forget": "removed"}
_FORCES = Line("  # forces replacement", "replace")


def node_of(attribute: Attribute) -> Node:
    """Returns a node for a leaf that was recorded without one, as in an older journal."""
    before, after = attribute.before, attribute.after
    kind: Kind = "added" if before is None else "removed" if after is None else "changed"
    node = Node(attribute.path, kind, before, after)
    if after == UNKNOWN:
        node.kind, node.after = "unknown", None
    elif before != after and "\n" in (before or "") + (after or ""):
        (node,) = Comparison(ResourceChange("", "update", before, after), Secrets(), ("text",)).nodes()
    node.name, node.forces = attribute.path, attribute.forces_replacement
    return node


def node_parts(
    nodes: list[Node], *, action: Action | None = None, indent: int = 4, unfolded: bool = False
) -> Iterator[Parts]:
    """Yields the lines for a resource's attributes, then the names and counts of all that those leave out."""
    drawing = _Drawing(unfolded, is_resource=action is not None)
    whole = _WHOLE.get(action)
    known_by = [] if unfolded or whole == "added" or action is None else _identity(nodes, whole or "same")
    if whole == "removed" and not unfolded and not known_by and sum(map(_size, nodes)) > _MOST_IN_A_DELETION:
        known_by = _first_values(nodes)
    if whole == "removed" and known_by:
        # To approve a deletion, one needs to know which object it is.
        yield from (_row(indent, None, Line(f"{name} = "), Line(text, "error")) for name, text in known_by)
        drawing.folded["more"] = sum(_size(node) for node in nodes) - len(known_by)
        known_by = []
    else:
        yield from drawing.children(nodes, "", indent, whole, forced=False)
    yield from drawing.footer(indent, known_by, is_new=action in ("create", "replace"))


def _identity(nodes: list[Node], kind: Kind) -> list[tuple[str, str]]:
    """Returns the attributes that say which object this is, each value once."""
    found: dict[str, str] = {}
    for name in _NAMING_A_DELETION if kind == "removed" else _NAMING:
        node = _at(nodes, name)
        if node and node.kind == kind and (text := node.after or node.before) not in (None, '""', MASK):
            found.setdefault(text or "", name)
    return [(name, text) for text, name in found.items()]


def _at(nodes: list[Node], path: str) -> Node | None:
    """Returns the node at a path of names, passing through a nested block that occurs once."""
    first, _, rest = path.partition(".")
    node = next((node for node in nodes if node.name == first), None)
    if node is None or not rest:
        return node
    return _at(node.children[0].children if node.form == "list" else node.children, rest)


def _first_values(nodes: list[Node]) -> list[tuple[str, str]]:
    """Returns the first few short values of an object that has no name or ID."""
    short = ((node.name, node.before) for node in nodes if node.form == "value" and node.before)
    return [(name, text) for name, text in short if len(text) <= _CONTEXT_LETTERS and "\n" not in text][:3]


def _size(node: Node) -> int:
    return sum(map(_size, node.children)) if node.children and node.form != "text" else 1


def _forces(node: Node) -> bool:
    return node.forces or any(map(_forces, node.children))


def _join(path: str, step: str) -> str:
    return f"{path}.{step}" if path and step and step[0] != "[" else path + step


def _row(indent: int, kind: Kind | None, *parts: Line) -> Parts:
    """Returns a line whose text starts at `indent`, with the sign of `kind` in the margin."""
    if kind in _SIGNS:
        sign, tone = _SIGNS[kind]
        lead = Line(f"{' ' * (indent - 2)}{sign} ", tone)
    else:
        lead = Line(" " * indent, "quiet" if kind == "same" else "plain")
    # The first tone is the whole line's in plain output, and keeps this line in view when its change is folded.
    return [Line(lead.text, "replace") if _FORCES in parts else lead, *parts]


def _width(parts: Parts) -> int:
    return sum(len(part.text) for part in parts)


def _shortened(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width // 3]}…{text[width // 3 + 1 - width :]}"


class _Drawing:
    """Draws nodes, and keeps count of what it leaves out.

    `whole` is the kind of an enclosing part that comes or goes as one, whose insides need no signs of their own.
    `forced` says that an enclosing line has already said that it forces a replacement.
    """

    def __init__(self, unfolded: bool, *, is_resource: bool) -> None:
        self._unfolded, self._is_resource = unfolded, is_resource
        self.folded: Counter[str] = Counter()
        self._unknown: list[tuple[bool, str]] = []
        self._repeated: list[str] = []
        self._above: list[str] = []  # the paths of the enclosing headings
        self._in_new_part = 0

    def _shows(self, node: Node, whole: Kind | None) -> bool:
        if self._unfolded:
            return True
        if node.kind == "unknown":
            is_asked_for = whole == "added" and (node.configured or self._in_new_part > 0)
            return node.forces or is_asked_for or not self._is_resource
        if node.kind == "same" or (node.fold and not (node.forces and whole is None)):
            return False
        if node.kind == "changed" and node.form in ("map", "list") and not node.note:
            return any(self._shows(child, whole) for child in node.children)
        return True

    def _leave_out(self, node: Node, path: str) -> None:
        if node.kind == "unknown":
            name = ""
            for step in (*self._above, path):
                name = _join(name, step)
            self._unknown.append((node.configured, name))
        elif node.kind == "same":
            self.folded["unchanged"] += 1
        elif node.fold == "repeated":
            self._repeated.append(path)
        elif node.fold:
            self.folded[node.fold] += 1
        else:
            for child in node.children:
                self._leave_out(child, _join(path, _step(child, node)))

    def children(
        self, nodes: list[Node], path: str, indent: int, whole: Kind | None, forced: bool, parent: Node | None = None
    ) -> Iterator[Parts]:
        """Yields the lines for these siblings, what forces a replacement first."""
        is_list = bool(nodes) and nodes[0].name[1:-1].isdigit()
        if not is_list:
            nodes = sorted(
                nodes, key=lambda n: (not _forces(n), n.kind == "same", n.name not in IDENTIFYING, n.name != "Effect")
            )
        for node in nodes:
            name = _join(path, _step(node, parent))
            if self._shows(node, whole):
                yield from self._node(node, name, indent, whole, forced, is_one_of_many=is_list and len(nodes) > 1)
            else:
                self._leave_out(node, name)

    def _node(
        self, node: Node, path: str, indent: int, whole: Kind | None, forced: bool, *, is_one_of_many: bool
    ) -> Iterator[Parts]:
        sign = None if node.kind == whole or (whole and node.kind == "unknown") else node.kind
        tail = ([Line(f"  # {node.note}", "quiet")] if node.note else []) + (
            [_FORCES] if node.forces and not forced else []
        )
        if node.form == "value":
            yield from self._value(node, path, indent, sign, tail)
            return
        shown = [child for child in node.children if self._shows(child, whole)]
        label = _label(node) if is_one_of_many and node.kind == "changed" else ""
        is_plain = node.form in ("map", "list") and not label and not node.note and shown
        is_list_of_values = node.form == "list" and node.kind != "changed" and node.children[0].form == "value"
        is_new_element = (is_one_of_many or sign in ("added", "removed")) and path.endswith("]") and len(shown) > 1
        is_short = len(shown) == 1 or node.form == "list" or len(path) <= _LONGEST_REPEATED_PATH
        is_new_part = sign in ("added", "removed")
        if is_plain and is_short and not is_list_of_values and not is_new_element and not _is_block(node, shown):
            yield from self.children(node.children, path, indent, whole, forced, node)
            return
        about = f" ({node.form})" if node.form in ("JSON", "YAML") else f" ({label})" if label else ""
        name = Line(path, "quiet" if node.kind == "same" else "plain")
        yield _row(indent, sign, name, Line(about, "quiet"), Line(":", name.tone), *tail)
        whole = node.kind if node.kind in ("added", "removed") else None
        inner = indent + (2 if node.kind != "changed" else 4)
        self._above.append(path)
        self._in_new_part += is_new_part
        if node.form == "text":
            yield from self._text(node, inner)
        elif is_list_of_values and all(child.form == "value" for child in node.children):
            yield from (_row(inner, None, _shown(child)) for child in node.children)
        elif node.form == "list" and len(node.children) == 1 and node.children[0].form == "map":
            yield from self.children(node.children[0].children, "", inner, whole, forced or node.forces)
        else:
            yield from self.children(node.children, "", inner, whole, forced or node.forces)
        self._in_new_part -= is_new_part
        self._above.pop()

    def _value(self, node: Node, path: str, indent: int, sign: Kind | None, tail: Parts) -> Iterator[Parts]:
        name = Line(path, "quiet" if node.kind == "same" else "plain")
        new = _shown(node)
        is_reordered = node.before == node.after and node.note
        drops_old = node.kind == "unknown" and not node.forces and not self._unfolded
        if sign in ("added", "removed") and new.text in ("[]", "{}") and not path.endswith("]"):
            ends = (Line("null", "error"), new) if sign == "added" else (new, Line("null", "good"))
            yield _row(indent, "changed", name, Line(": "), ends[0], Line(" → "), ends[1], *tail)
            return
        if node.before is None or node.kind == "removed" or is_reordered or drops_old:
            if "\n" in new.text:
                yield _row(indent, sign, name, Line(":"), *tail)
                yield from (_row(indent + 2, None, Line(line, new.tone)) for line in new.text.splitlines())
            else:
                yield _row(indent, sign, name, Line(" = ", name.tone), new, *tail)
            return
        old = Line(node.before, "error")
        row = _row(indent, sign, name, Line(": "), old, Line(" → "), new, *tail)
        if _width(row) - _width(tail) <= _WIDTH and "\n" not in old.text + new.text:
            yield row
            return
        # One above the other, the place where two long values differ is easy to find.
        yield _row(indent, sign, name, Line(":"), *tail)
        texts = (old.text, new.text) if self._unfolded else _without_shared_ends(old.text, new.text)
        yield from (_row(indent + 4, "removed", Line(line, "error")) for line in texts[0].splitlines())
        yield from (_row(indent + 4, "added", Line(line, new.tone)) for line in texts[1].splitlines())

    def _text(self, node: Node, indent: int) -> Iterator[Parts]:
        for number, run in enumerate(node.children):
            lines = (run.after or run.before or "").split("\n")
            sign = run.kind if node.kind == "changed" else None
            rows = [_row(indent, sign, Line(line, _tone(run))) for line in lines]
            head, tail = (
                (_CONTEXT_LINES if number > 0 else 0),
                (_CONTEXT_LINES if number < len(node.children) - 1 else 0),
            )
            if run.kind == "same" and not self._unfolded and (hidden := len(rows) - head - tail) > 1:
                fold = Line(f"… {count(hidden, 'unchanged line')}", "quiet")
                rows[head : head + hidden] = [_row(indent, "same", fold)]
            yield from rows

    def footer(self, indent: int, known_by: list[tuple[str, str]], *, is_new: bool) -> Iterator[Parts]:
        """Yields the names of the unknown values, then which object this is and what else was left out."""
        if self._unknown:
            # A new object has dozens that only the provider sets. No others are cut off.
            names = [name for configured, name in self._unknown if configured]
            rest = sorted((name for configured, name in self._unknown if not configured), key=_by_interest)
            room = _WIDTH - indent - len("known after apply: ") - len(", ".join(names))
            for number, name in enumerate(rest):
                room -= len(name) + 2
                if is_new and names and room < (0 if number == len(rest) - 1 else len(" and 10 more")):
                    break
                names.append(name)
            more = f" and {len(self._unknown) - len(names)} more" if len(names) < len(self._unknown) else ""
            tone = "plain" if any(configured for configured, _ in self._unknown) else "quiet"
            yield [Line(f"{' ' * indent}known after apply: {', '.join(names)}{more}", tone)]
        counts = [
            count(number, word) if word == "default" else f"{number} {word}"
            for word in ("unchanged", "default", "empty", "more")
            if (number := self.folded[word])
        ] + [f"{name} changes likewise" for name in self._repeated]
        if counts:
            summary = f"… {', '.join(counts)}"
            room = _WIDTH - indent - len(summary) - sum(len(name) + 5 for name, _ in known_by)
            room -= sum(len(text) for _, text in known_by[:-1])
            texts = [f"{name} = {_shortened(text, max(room, 30))}" for name, text in known_by]
            yield [Line(" " * indent + " ".join(filter(None, (", ".join(texts), summary))), "quiet")]


def _by_interest(name: str) -> tuple[bool, bool]:
    return name != "id", name != "arn"


def _step(node: Node, parent: Node | None) -> str:
    """A provider's nested block is a list of one, whose index says nothing."""
    is_only_block = parent and parent.form == "list" and len(parent.children) == 1 and node.form == "map"
    return "" if is_only_block and not node.note else node.name


def _is_block(node: Node, shown: list[Node]) -> bool:
    """Returns whether this is a nested block that comes or goes with several fields, which gets a heading."""
    if node.form != "list" or len(node.children) != 1 or shown[0].form != "map" or shown[0].kind == "changed":
        return False
    return sum(not field.fold for field in shown[0].children) > 1


def _label(element: Node) -> str:
    """Returns what tells an edited element from the others: its name, or else its short unchanged fields."""
    same = {node.name: node.after for node in element.children if node.kind == "same" and node.after}
    fields = [f"{name} = {text}" for name, text in same.items() if text not in ('""', "[]", "{}", "false", MASK)]
    named = [field for name in (*IDENTIFYING, "description") for field in fields if field.startswith(f"{name} = ")]
    return _shortened(named[0], 50) if named else ", ".join([field for field in fields if len(field) <= 24][:3])


def _tone(node: Node) -> str:
    return {"same": "quiet", "unknown": "quiet", "removed": "error"}.get(node.kind, "good")


def _shown(node: Node) -> Line:
    text = UNKNOWN if node.kind == "unknown" else node.after or node.before or "null"
    return Line(text, "quiet" if text == MASK else _tone(node))


def _shared_start(one: str, other: str) -> int:
    differing = (index for index, (left, right) in enumerate(zip(one, other, strict=False)) if left != right)
    return next(differing, min(len(one), len(other)))


def _without_shared_ends(old: str, new: str) -> tuple[str, str]:
    """Replaces a long start or end that two values share with a count."""
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    head, tail = (size - _CONTEXT_LETTERS if size > 3 * _CONTEXT_LETTERS else 0 for size in (head, tail))
    start, end = ((f"(… {size} unchanged characters)" if size else "") for size in (head, tail))
    return f"{start}{old[head : len(old) - tail]}{end}", f"{start}{new[head : len(new) - tail]}{end}"
