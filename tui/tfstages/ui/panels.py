"""The text around the list and the log, as pure functions of the board."""

import os
from collections.abc import Iterator

from rich.text import Text
from textual.widgets import Static

from tfstages.model import present
from tfstages.model.board import BUSY, Board, Row
from tfstages.model.events import Problem
from tfstages.model.present import Line
from tfstages.model.summary import INTERRUPTED, elapsed
from tfstages.model.text import clean, duration
from tfstages.ui.resources import Selection
from tfstages.ui.style import look, shorten


class Panel(Static):
    """Repaints only when its text changes, and takes no room when it has none."""

    _text: Text | None = None

    def __init__(self, id: str) -> None:
        super().__init__(id=id, markup=False)

    def show(self, text: Text) -> None:
        if text != self._text or (self._text and text.style != self._text.style):
            self._text = text
            self.display = bool(text)
            self.update(text, layout=self.styles.height is None or self.styles.height.is_auto)


def header(board: Board, folder: str, width: int) -> Text:
    stage_root = board.step.root if board.step else ""
    connection = board.connections.get(stage_root) or next(iter(board.connections.values()), None)
    if connection is None:
        return Text.assemble(("tfstages ", "bold"), clean(os.path.basename(folder)), ("  reading the state", "dim"))
    engine = f"{connection.engine} {connection.version}"
    workspace = shorten(connection.workspace, 20)
    root = os.path.basename(folder) if connection.dir == "." else connection.dir
    spare = max(16, width - len(f"tfstages   backend   workspace {workspace}  {engine}"))
    backend = shorten(connection.backend, max(spare - len(root), spare // 2))
    if len(backend) < len(connection.backend) and len(backend) < 16:
        backend = connection.backend.partition(" ")[0]
    return Text.assemble(
        ("tfstages ", "bold"),
        shorten(clean(root), spare - len(backend)),
        ("  backend ", "dim"),
        backend,
        ("  workspace ", "dim"),
        (workspace, "bold"),
        (f"  {engine}", "dim"),
    )


def pipeline(board: Board, estimates: dict[str, float], now: float, width: int) -> Text:
    """Where the run is. Stages far from the active one shrink to their glyph when there is no room."""
    stages = list(board.stages.values())
    active = next((n for n, stage in enumerate(stages) if stage.status not in ("done", "destroyed")), len(stages) - 1)
    active = next((n for n, stage in enumerate(stages) if stage.status in BUSY), active)
    text = Text(" ")
    for reach in range(len(stages), -1, -1):
        parts = []
        for number, stage in enumerate(stages):
            glyph, style = look(stage.status)
            part = Text(f"{glyph} {shorten(clean(stage.name), 24)}" if abs(number - active) <= reach else glyph, style)
            if stage.status in BUSY:
                part.stylize("bold")
                part.append(_progress(board, stage.name, elapsed(stage, now), estimates.get(stage.name)), "not bold")
            parts.append(part)
        text = Text(" → ", "dim").join(parts) if parts else text
        text.style = ""
        if text.cell_len <= width:
            break
    return text


def _progress(board: Board, stage: str, seconds: float | None, estimate: float | None) -> str:
    words = []
    if (step := board.step) and step.stage == stage and step.changes:
        done = sum(board.rows[step.root, address].status == "done" for address in step.changes)
        filled = 6 * done // len(step.changes)
        words.append(f"{'█' * filled}{'░' * (6 - filled)} {done}/{len(step.changes)}")
    if seconds is not None and board.review is None:
        words.append(duration(seconds) + (f" of ~{duration(estimate)}" if estimate and estimate >= 1 else ""))
    return "".join(f" {word}" for word in words)


def problems_of(board: Board, selection: Selection | None) -> list[Problem]:
    """The selection's errors. Those that belong to no stage are shown wherever the cursor is."""
    if selection and selection.address:
        own = [p for p in board.problems if (p.root, p.address) == (selection.root, selection.address)]
    else:
        own = [p for p in board.problems if selection and p.stage is not None and p.stage == selection.stage]
    return own or [problem for problem in board.problems if problem.stage is None and problem.address is None]


def detail(board: Board, selection: Selection | None, row: Row | None) -> Iterator[Line]:
    if board.troubles:
        for trouble in board.troubles:
            yield from (Line(text, "error") for text in trouble.text.splitlines())
    elif row and row.note:
        yield Line(f"{row.status}: {row.note}", "error" if row.status == "not restored" else "plain")
    else:
        for problem in problems_of(board, selection)[-2:][::-1]:
            yield from present.problem_lines(problem)


def is_interrupted(board: Board, live: bool) -> bool:
    return board.unfinished and not live and board.job is not None and board.job.request.command not in ("plan", "init")


def status(board: Board, live: bool, now: float) -> Line:
    if is_interrupted(board, live):
        return Line(INTERRUPTED.replace("Run `tfstages recover`", "Press R to recover"), "error")
    if live and board.cancelling:
        return Line("Cancelling: the engine finishes what is in flight and saves the state.", "warning")
    if live and board.waiting:
        left = f"{duration(board.waiting.until - now + 1)} left. " if board.waiting.until > now else ""
        return Line(left + board.waiting.reason, "warning")
    if live and board.unfinished and board.job:
        return Line(f"{board.job.user} is running {board.job.request.command}. It goes on if you leave.", "busy")
    if board.end:
        return Line(board.end.message, {0: "good", 1: "error"}.get(board.end.code, "warning"))
    return Line("Nothing has been changed. Every action shows its plan first.", "quiet")


def hints(keys: list[tuple[str, str]], width: int) -> Text:
    """The last two, for help and leaving, always stay."""
    keys = list(keys)
    while len(keys) > 2 and sum(len(key) + len(label) + 3 for key, label in keys) - 2 > width:
        del keys[-3]
    return Text("  ").join(Text.assemble((key, "bold cyan"), f" {label}") for key, label in keys)


def main_keys(board: Board, live: bool, selection: Selection | None, row: Row | None) -> list[tuple[str, str]]:
    """Only what applies now, most useful first."""
    run, keys = board.run, []
    standing = [touch for touch in run.touches.values() if not touch.is_undone] if run and not live else []
    if live and board.unfinished:
        keys.append(("X", "force") if board.cancelling else ("x", "cancel"))
    elif board.troubles or is_interrupted(board, live):
        keys.append(("R", "recover"))
    elif row:
        keys += [("t", "taint+retry")] if row.in_state else []
        keys += [("r", "retry")] if row.status in ("failed", "skipped", "planned") else []
        keys += [("u", "untaint")] if row.tainted else []
        keys += [("z", "roll back")] if run and run.standing((row.root, row.address)) else []
        keys += [("a", "apply"), ("p", "plan")]
    else:
        keys += [("a", "apply")]
        stage = selection.stage if selection and not selection.address else None
        keys += [("r", "retry")] if run and stage and run.failed_stage == stage else []
        keys += [("z", "roll back")] if stage and any(touch.stage == stage for touch in standing) else []
        keys += [("s", "this stage")] if stage else []
        keys += [("p", "plan")]
    keys += [("Z", "undo run")] if standing and not board.troubles else []
    keys += [("Enter", "details")] if row else []
    return [*keys, ("l", "log"), ("/", "filter"), ("h", "history"), ("?", "help"), ("q", "leave")]
