"""Everything that the journal knows of the selection."""

from collections.abc import Iterator

from tfstages.model import present
from tfstages.model.board import Board
from tfstages.model.present import Line
from tfstages.ui import panels
from tfstages.ui.resources import Selection


def details(board: Board, selection: Selection) -> Iterator[Line]:
    for trouble in board.troubles:
        yield Line(trouble.text, "error")
    row = board.rows.get((selection.root, selection.address or ""))
    if row:
        yield Line(f"{row.status}{', tainted' * row.tainted}{f': {row.note}' if row.note else ''}", "heading")
    elif stage := board.stages.get(selection.stage or ""):
        yield Line(f"{stage.status} {stage.note}".strip(), "heading")
        yield Line(stage.description)
    for problem in panels.problems_of(board, selection):
        yield from present.problem_lines(problem)
    if row and row.change:
        yield Line("")
        yield from present.change_lines(row.change)
    if board.end:
        yield Line("")
        yield Line(board.end.message, "quiet")
