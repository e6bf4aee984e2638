"""Places a small graph's stages in columns and rows, so that it can be drawn with no line crossing another."""

from typing import NamedTuple

from tfstages.model.needs import upstream
from tfstages.render.graph import StageGraph


class Cell(NamedTuple):
    """A place in a column: a stage, or the line of one that passes through to a later column."""

    stage: str
    passes: bool = False


class Junction(NamedTuple):
    """Rows of two neighbouring columns. Each of `targets` needs each of `sources`."""

    sources: list[int]
    targets: list[int]

    @property
    def span(self) -> range:
        """The rows that its upright line runs through."""
        rows = [*self.sources, *self.targets]
        return range(min(rows), max(rows) + 1)


class Column(NamedTuple):
    """One level's cells by row, and the junctions that lead into them."""

    cells: dict[int, Cell]
    junctions: list[Junction]


_Sources = dict[Cell, frozenset[Cell]]  # a column's cells, each with those in the column before that lead to it


def _sources(graph: StageGraph) -> list[_Sources]:
    """Returns every column's cells. A need that a longer path implies is left out."""
    direct = {name: set(needed) - upstream(graph.needs, needed) for name, needed in graph.needs.items()}
    columns: list[_Sources] = []
    before: dict[str, Cell] = {}
    for depth, level in enumerate(graph.levels):
        wanted_later = {one for later in graph.levels[depth + 1 :] for name in later for one in direct[name]}
        column = {Cell(name): frozenset(before[one] for one in direct[name]) for name in level}
        column |= {Cell(name, True): frozenset([cell]) for name, cell in before.items() if name in wanted_later}
        columns.append(column)
        before = {cell.stage: cell for cell in column}
    return columns


def _place(sources: list[_Sources], highest: dict[tuple[int, Cell], int]) -> list[Column] | None:
    """Returns the columns. If two junctions would overlap, it moves one down in `highest`, and returns None."""
    columns: list[Column] = []
    rows: dict[Cell, int] = {}
    for depth, column in enumerate(sources):
        groups: dict[frozenset[Cell], list[Cell]] = {}
        for cell, leading in column.items():
            groups.setdefault(leading, []).append(cell)
        cells: dict[int, Cell] = {}
        junctions: list[Junction] = []
        for leading in sorted(groups, key=lambda leading: min((rows[cell] for cell in leading), default=0)):
            from_rows = sorted(rows[cell] for cell in leading)
            row, to_rows = from_rows[0] if from_rows else 0, []
            if junctions and row < (free := junctions[-1].span.stop):
                highest |= {(depth - 1, cell): max(free, rows[cell]) for cell in leading}
                return None
            for cell in groups[leading]:
                to_rows.append(row := max(row, highest.get((depth, cell), 0)))
                cells[row], row = cell, row + 1
            junctions += [Junction(from_rows, to_rows)] if from_rows else []
        columns.append(Column(cells, junctions))
        rows = {cell: row for row, cell in cells.items()}
    return columns


def lay_out(graph: StageGraph, height: int, most_columns: int) -> list[Column] | None:
    """Returns the graph's columns, or None if it is too large or its lines would cross."""
    if not 0 < len(graph.levels) <= most_columns or max(map(len, graph.levels)) > height:
        return None
    sources = _sources(graph)
    highest: dict[tuple[int, Cell], int] = {}
    while max(highest.values(), default=0) < height:
        if columns := _place(sources, highest):
            return columns if max(max(column.cells) for column in columns) < height else None
    return None
