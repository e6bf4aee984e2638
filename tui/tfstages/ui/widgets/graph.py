"""The top of the screen in a graph of roots: the graph, and below it every root that is at work."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from rich.cells import cell_len

from tfstages.model.environments import bare
from tfstages.model.events import BUSY
from tfstages.model.text import duration
from tfstages.render.board import Board
from tfstages.render.diagram import Column, lay_out
from tfstages.render.graph import StageGraph
from tfstages.render.graph_status import Activity, GraphStatus, activities
from tfstages.ui.spans import Spans, fit, joined, shorten, width_of, wrap
from tfstages.ui.style import look
from tfstages.ui.widgets.header import ARROW, bar

_WIDEST_NAME, _NARROWEST_NAME, _MOST_COLUMNS = 24, 8, 16
_MOST_LINES_OF_GLYPHS = 3
_WIDEST_CELL, _CELL_WITH_BAR, _NARROWEST_CELL = 48, 39, 26
# By the sides that a line leaves on: left, right, up and down.
_JOINTS = {
    "lr": "─", "ud": "│", "ld": "┐", "lu": "┘", "rd": "┌", "ru": "└",
    "lrd": "┬", "lru": "┴", "lud": "┤", "rud": "├", "lrud": "┼",
}  # fmt: skip

Statuses = Mapping[str, str]


def _named(name: str, status: str, longest: int) -> tuple[str, str]:
    glyph, style = look(status)
    return f"{glyph} {shorten(name, longest)}", f"bold {style}" if status in BUSY else style


def _joint(column: Column, row: int) -> str:
    """Return the lines that lead into a column, on one row."""
    for junction in column.junctions:
        if row in (span := junction.span):
            left, right = row in junction.sources, row in junction.targets
            joint = _JOINTS["l" * left + "r" * right + ("u" if row > span[0] else "") + ("d" if row < span[-1] else "")]
            tip = " " * 2 if not right else "──" if column.cells[row].passes else "→ "
            return f"{'─' if left else ' '}{joint}{tip}"
    return " " * 4 if column.junctions else ""


def _diagram(columns: list[Column], statuses: Statuses, longest: int) -> list[Spans]:
    lines: list[Spans] = [[(" ", "")] for _ in range(max(max(column.cells) for column in columns) + 1)]
    for column, after in zip(columns, [*columns[1:], Column({}, [])], strict=True):
        stages = {row: cell.stage for row, cell in column.cells.items() if not cell.passes}
        names = {row: [_named(name, statuses[name], longest), (" ", "")] for row, name in stages.items()}
        width = max(map(width_of, names.values()))
        leading_on = {row for junction in after.junctions for row in junction.sources}
        for row, line in enumerate(lines):
            fill = ("─" if row in leading_on else " ", "dim")
            line += [(_joint(column, row), "dim"), *fit(names.get(row, []), width, fill)]
    return lines


def _by_level(levels: list[list[str]], statuses: Statuses, width: int) -> Iterator[list[Spans]]:
    """Yield ever shorter forms of the levels: with names, with a glyph for each stage, and with counts."""
    named = (joined(([_named(name, statuses[name], _WIDEST_NAME)] for name in one), ("  ", "")) for one in levels)
    if width_of(line := [(" ", ""), *joined(named, ARROW)]) < width:
        yield [line]
    glyphs = [[look(statuses[name]) for name in level] for level in levels]
    counts = [
        joined(([(f"{glyph}{number}", style)] for (glyph, style), number in Counter(level).items()), (" ", ""))
        for level in glyphs
    ]
    for parts, between in ((glyphs, ARROW), (counts, ARROW), (glyphs, (" ", ""))):
        yield wrap([(" ", ""), *joined(parts, between)], width - 1, hang=0)


def _by_environment(graph: StageGraph, statuses: Statuses, width: int, height: int) -> list[Spans]:
    """Return a line of stages for each environment or, if those do not fit, a count of its stages by status."""
    first, lines = max(map(len, graph.by_environment)), list[Spans]()
    for environment, names in graph.by_environment.items():
        stages = ([_named(bare(environment, name), statuses[name], _WIDEST_NAME)] for name in names)
        lines.append([(f" {environment:<{first}}  ", "bold"), *joined(stages, ("  ", ""))])
    if len(lines) <= height and max(map(width_of, lines)) <= width:
        return lines
    parts = []
    for environment, names in graph.by_environment.items():
        counts = Counter(look(statuses[name]) for name in names).items()
        parts.append([(f"{environment} ", "bold"), *((f"{glyph}{number}", style) for (glyph, style), number in counts)])
    return wrap([(" ", ""), *joined(parts, ("   ", ""))], width - 1, hang=0)[:height]


class GraphBar:
    """The graph with each stage's status, in as much detail as fits, and the progress of each live root."""

    def __init__(self, estimate: Callable[[Activity], float | None]) -> None:
        """`estimate` gives the expected length of a root's current step, in seconds."""
        self._estimate = estimate
        self._laid_out: tuple[StageGraph, int] | None = None
        self._columns: list[Column] | None = None
        self._most_live = 0

    def lines(
        self, board: Board, graph_status: GraphStatus, now: float | None, width: int, *, roomy: bool
    ) -> list[Spans]:
        """Return the graph and the live roots. `now` is None unless a job is running."""
        statuses = {name: graph_status.status(name) for name in board.graph.needs}
        drawn = self._graph(board.graph, statuses, width, 8 if roomy else 4)
        live = [] if now is None else activities(board)
        # The room for live roots only grows during a job, so that the list below does not jump as they come and go.
        self._most_live = 0 if now is None else max(self._most_live, len(live))
        return drawn + self._live(live, now or 0, width, 6 if roomy else 4) if self._most_live else drawn

    def _graph(self, graph: StageGraph, statuses: Statuses, width: int, height: int) -> list[Spans]:
        if len(graph.by_environment) > 1:
            return _by_environment(graph, statuses, width, height)
        if self._laid_out != (graph, height):
            self._laid_out, self._columns = (graph, height), lay_out(graph, height, _MOST_COLUMNS)
        for longest in range(_WIDEST_NAME, _NARROWEST_NAME - 1, -4):
            if self._columns and width_of((lines := _diagram(self._columns, statuses, longest))[0]) <= width:
                return lines
        forms = _by_level(graph.levels, statuses, width)
        return next((lines for lines in forms if len(lines) <= _MOST_LINES_OF_GLYPHS), [])

    def _live(self, live: list[Activity], now: float, width: int, most_lines: int) -> list[Spans]:
        for narrowest in (_CELL_WITH_BAR, _NARROWEST_CELL):
            across = max(1, (width - 1) // narrowest)
            if (height := -(-self._most_live // across)) <= most_lines:
                cells = [self._cell(one, now, min((width - 1) // across, _WIDEST_CELL)) for one in live]
                rows = (cells[y * across : (y + 1) * across] for y in range(height))
                return [[(" ", ""), *(span for cell in row for span in cell)] for row in rows]
        lines = _names_only(live, width, most_lines)
        return lines + [[]] * (most_lines - len(lines))

    def _cell(self, one: Activity, now: float, width: int) -> Spans:
        glyph, style = look("running")
        state: Spans = [(one.doing(now), "yellow" if one.wait else style)]
        if width >= _CELL_WITH_BAR and one.step and one.step.changes and not one.wait:
            state = [*bar(one.done, len(one.step.changes), 6, style), (" ", ""), *state]
            if (usual := self._estimate(one) or 0) >= 1:
                state.append((f" of ~{duration(usual + one.step.at - one.since + 0.5)}", "dim"))
        name = shorten(one.name, max(_NARROWEST_NAME, width - width_of(state) - 5))
        return [*fit([(f"{glyph} {name} ", f"bold {style}"), *state], width - 1), (" ", "")]


def _names_only(live: list[Activity], width: int, most_lines: int) -> list[Spans]:
    """Return as many of the roots' names as fit, and a count of the rest."""
    lines = [""]
    for number, one in enumerate(live):
        name, rest = f" {shorten(one.name, _WIDEST_NAME)}", f" and {len(live) - number} more"
        is_last = len(lines) == most_lines
        if cell_len(lines[-1] + name + (rest if is_last else "")) > width - 3:
            if is_last:
                lines[-1] += rest
                break
            lines.append("")
        lines[-1] += name
    glyph, style = look("running")
    return [[(f" {' ' if y else glyph}{line}", style)] for y, line in enumerate(lines) if line]
