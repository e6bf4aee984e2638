"""The top of the screen: the line that names the deployment, and the row of stages."""

import os

from tfstages.model.destinations import Destination
from tfstages.model.events import BUSY
from tfstages.model.text import duration
from tfstages.render.board import Board, StageRow
from tfstages.render.summary import destinations, elapsed, where_all
from tfstages.ui.spans import Spans, apart, fit, joined, shorten, width_of
from tfstages.ui.style import look

_NARROWEST_CARD = 30
ARROW = (" → ", "dim")


def header(board: Board, folder: str, badge: str, width: int, root: str | None = None) -> list[Spans]:
    """Return the top lines: where the state is, and what the providers are connected to, if that is known."""
    top = _top_line(board, folder, badge, width, root)
    if not any(board.destinations.values()):
        return [top]
    # In a graph, the line stays for a root with no destination, so that the list does not jump with the cursor.
    return [top, _destinations_line(destinations(board, root if board.is_graph else None), width)]


def _destinations_line(found: list[Destination], width: int) -> Spans:
    """Return as much of the destinations as fits: without labels, then without a context's host, then fewer."""

    def named(one: Destination, *, labels: bool, hosts: bool) -> Spans:
        facts = [(label, value) for label, value in one.facts if hosts or not (value == one.host and one.context)]
        words = ([(f" {label}" if label and labels else "", "dim"), (f" {value}", "bold")] for label, value in facts)
        return [(one.provider, "cyan"), *(span for word in words for span in word)]

    forms = [(len(found), True, True), (len(found), False, True)]
    forms += [(shown, False, False) for shown in range(len(found), 0, -1)]
    line: Spans = []
    for shown, labels, hosts in forms:
        parts = [named(one, labels=labels, hosts=hosts) for one in found[:shown]]
        more = [[(f"{len(found) - shown} more", "")]] if shown < len(found) else []
        if width_of(line := [(" ", ""), *joined([*parts, *more], (" · ", "dim"))]) <= width:
            break
    return line


def _top_line(board: Board, folder: str, badge: str, width: int, root: str | None) -> Spans:
    """Return the root module, backend, workspace and engine. In a graph, of `root` or of all."""
    name: Spans = [(f" {badge} ", "bold reverse"), (" ", "")]
    connection = board.connections.get(board.step.root if board.step else "") or next(
        iter(board.connections.values()), None
    )
    if board.is_graph and root is None and board.connections:
        return [*name, (where_all(board), "")]
    if board.is_graph:
        connection = None if root is None else board.connections.get(root)
    if connection is None:
        return [*name, (os.path.basename(folder), "bold")]
    root = os.path.basename(folder) if connection.dir == "." else connection.dir
    workspace: Spans = [("  workspace ", "dim"), (shorten(connection.workspace, 20), "bold")]
    engine: Spans = [(f"  {connection.engine} {connection.version} ", "dim")]
    spare = max(12, width - width_of([*name, ("  backend ", ""), *workspace, *engine]))
    room = max(spare - len(root), spare // 2)
    backend = connection.backend
    if len(backend) > room:
        backend = shorten(backend, room) if room >= 20 else backend.partition(" ")[0]
    place = [(shorten(root, max(4, spare - len(backend))), "bold"), ("  backend ", "dim"), (backend, "")]
    return apart([*name, *place, *workspace], engine, width)


class Pipeline:
    """The row of stages, with the status and progress of each."""

    def __init__(self, board: Board, now: float, estimate: float | None) -> None:
        """Take the stages from the board. `estimate` is the expected length of the current step, in seconds."""
        self._board, self._now, self._estimate = board, now, estimate
        self._stages = list(board.stages.values())

    def lines(self, width: int, *, roomy: bool) -> list[Spans]:
        """Return the stages as cards if there is room, and otherwise as one line."""
        stages = self._stages
        card_width = (width + len(ARROW[0])) // max(1, len(stages)) - len(ARROW[0])
        if not (roomy and stages and card_width >= _NARROWEST_CARD):
            return [self._line(width)]
        last_width = width - (card_width + len(ARROW[0])) * (len(stages) - 1)
        cards = [self._card(stage, last_width if stage is stages[-1] else card_width) for stage in stages]
        return [joined((card[y] for card in cards), ARROW if y == 1 else ("   ", "")) for y in range(3)]

    def _line(self, width: int) -> Spans:
        """Return the stages on one line. To fit, those far from the active one shrink to a glyph, and then go."""
        stages = self._stages
        active = next((n for n, stage in enumerate(stages) if stage.status not in ("done", "destroyed")), 0)
        active = next((n for n, stage in enumerate(stages) if stage.status in BUSY), active)
        named = [self._named(stage) for stage in stages]
        for reach in range(min(len(stages), 12), -1, -1):
            parts = [named[n] if abs(n - active) <= reach else [self._look(stage)] for n, stage in enumerate(stages)]
            if width_of(line := [(" ", ""), *joined(parts, ARROW)]) < width:
                return line
        return [(f" stage {active + 1} of {len(stages)}: ", "dim"), *named[active]] if stages else []

    def _look(self, stage: StageRow) -> tuple[str, str]:
        return look(self._board.shown_status(stage))

    def _named(self, stage: StageRow) -> Spans:
        glyph, style = self._look(stage)
        if stage.status not in BUSY:
            return [(f"{glyph} {shorten(stage.name, 24)}", style)]
        name = (f"{glyph} {shorten(stage.name, 24)} ", f"bold {style}")
        if steps := self._steps(stage):
            return [name, *bar(*steps, 8, style), (f" {steps[0]}/{steps[1]} {self._time(stage)}", style)]
        return [name, (f"{stage.status} {self._time(stage)}".strip(), style)]

    def _card(self, stage: StageRow, width: int) -> list[Spans]:
        glyph, style = self._look(stage)
        edge = style if stage.status in (*BUSY, "failed") else "dim"
        title = fit([(f" {glyph} {stage.name} ", f"bold {style}")], width - 3, ("─", edge))
        time: Spans = [(f" {self._time(stage)}", "")]
        if steps := self._steps(stage):
            counted = f" {steps[0]}/{steps[1]}"
            state = [*bar(*steps, max(4, width - 22 - len(counted)), style), (counted, style)]
        else:
            state = [(self._board.shown_status(stage), style), (f"  {stage.note}".rstrip(), "dim")]
        return [
            [("┌─", edge), *title, ("┐", edge)],
            [("│ ", edge), *apart(state, time, width - 4), (" │", edge)],
            [(f"└{'─' * (width - 2)}┘", edge)],
        ]

    def _steps(self, stage: StageRow) -> tuple[int, int] | None:
        """Return how many of the stage's changes are done and how many there are, if it is being applied."""
        step, rows = self._board.step, self._board.rows
        if not (step and step.stage == stage.name and step.changes and self._board.unfinished):
            return None
        made = sum((row := rows.get((step.root, name))) is not None and row.status == "done" for name in step.changes)
        return made, len(step.changes)

    def _time(self, stage: StageRow) -> str:
        step = self._board.step
        if step and step.stage == stage.name and self._estimate and self._estimate >= 1:
            planning = step.at - stage.started if stage.started and stage.status in BUSY else 0
            return f"{duration(self._now - step.at + planning)} of ~{duration(self._estimate + planning + 0.5)}"
        seconds = None if self._board.review and stage.ended is None else elapsed(stage, self._now)
        return "" if seconds is None else duration(seconds)


def bar(done: int, total: int, width: int, style: str) -> Spans:
    """Return a progress bar."""
    filled = width * done // total
    return [("█" * filled, style), ("░" * (width - filled), "dim")]
