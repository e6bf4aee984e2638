"""The pane that shows what the state holds for the selected resource, while nothing is running."""

from collections.abc import Callable, Iterable, Iterator

from tfstages.model.findings import Values
from tfstages.model.review import Attribute
from tfstages.model.run import Key
from tfstages.model.text import count, headed
from tfstages.render.board import Board, Row
from tfstages.render.present import Line, drift_parts
from tfstages.ui.spans import Spans, paragraph, shorten, toned
from tfstages.ui.widgets.details import drift_of, title_of
from tfstages.ui.widgets.pane import WIDE, Pane
from tfstages.ui.widgets.resource_list import ResourceList

_NAMING = ("name", "id", "arn", "namespace", "kind")
_BLANK = (None, '""', "[]", "{}")


class StateValues:
    """The masked attributes of each resource, as far as the roots have been read."""

    def __init__(self) -> None:
        self.asked: set[str] = set()  # the roots that have been read, or are being read
        self._attributes: dict[Key, list[Attribute]] = {}
        self._texts: dict[Key, str] = {}
        self._endings: dict[str, str] = {}  # by root, once it has been read: the error, if there was one

    def take(self, roots: Iterable[str], found: Iterable[Values], error: str = "") -> None:
        """Note what reading these roots gave."""
        self._endings |= dict.fromkeys(roots, error)
        self._attributes |= {(one.root, one.address): one.attributes for one in found}
        self._texts = {}

    def of(self, row: Row) -> list[Attribute] | Line:
        """Return a resource's attributes, or a line on why they are missing."""
        if (found := self._attributes.get((row.root, row.address))) is not None:
            return found
        if row.root not in self._endings:
            return Line("Reading the state…", "quiet")
        error = self._endings[row.root]
        return Line(error, "error") if error else Line("It is no longer in the state. Ctrl-R reads it again.", "quiet")

    def text_of(self, row: Row) -> str:
        """Return a resource's values in lower case, for the filter."""
        if (key := (row.root, row.address)) not in self._texts:
            self._texts[key] = " ".join(one.after or "" for one in self._attributes.get(key, ())).lower()
        return self._texts[key]


def _by_interest(attributes: list[Attribute]) -> list[Attribute]:
    """Return what names the object first, and last what repeats a name, or is a flag or a zero."""
    naming = [one for one in attributes if one.path.rpartition(".")[2] in _NAMING and one.path.count(".") <= 2]
    first = {one.after: one.path for one in reversed(naming)}
    dull = {*first, "false", "0"}
    shown = (one for one in attributes if one.after not in _BLANK)
    return sorted(shown, key=lambda one: (first.get(one.after) != one.path, one.after in dull))


class ValuesPane(Pane):
    """The selected resource's drift and attributes, a line for each, as many as fit."""

    def __init__(self, resources: ResourceList, board: Callable[[], Board], values: Callable[[], StateValues]) -> None:
        super().__init__("values")
        self._resources, self._board, self._values = resources, board, values

    def _found(self) -> list[Attribute] | Line:
        row = self._resources.row(self._resources.selection)
        return self._values().of(row) if row else Line("")

    def heading(self) -> Spans:
        """Return the resource's address, unless the pane above has it."""
        if self.app.size.width >= WIDE:
            return [("Values", "")]
        item = self._resources.selection
        return [(shorten(title_of(item), self.size.width - 30), "")] if item else []

    def remark(self) -> Spans:
        """Return a reminder that Enter shows more."""
        found = self._found()
        return [("Enter: more" if isinstance(found, Line) else f"Enter: all {count(len(found), 'value')}", "dim")]

    def _rows(self, width: int) -> Iterator[Spans]:
        row = self._resources.row(self._resources.selection)
        if row and (drift := drift_of(self._board(), row)):
            yield from (toned(parts) for parts in drift_parts(drift))
        elif isinstance(found := self._found(), Line):
            yield from paragraph([found], width)
        else:
            for one in _by_interest(found):
                text = headed((one.after or "")[: 2 * width])
                yield [(f"{one.path} = ", ""), (text, "dim" if text.startswith("(") else "green")]

    def lines(self, width: int, height: int) -> list[Spans]:
        """Return the lines that fit."""
        return [row for row, _ in zip(self._rows(width), range(height), strict=False)]
