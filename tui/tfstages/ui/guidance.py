"""Chooses what the bottom of the screen says: the run's status, and the keys that apply."""

from tfstages.model.errors import Exit
from tfstages.model.text import duration, listing
from tfstages.render.board import Board, Row
from tfstages.render.graph_status import activities, queue_remark, wait_text
from tfstages.render.outline import Item
from tfstages.render.present import Line
from tfstages.render.summary import INTERRUPTED
from tfstages.terraform.diagnostics import already_exists
from tfstages.ui.keys import Hint

_ENDINGS: dict[int, str] = {Exit.DONE: "good", Exit.FAILED: "error"}


def status(board: Board, live: bool, now: float) -> Line:
    """Return the status line: what the job is doing, or how it ended."""
    if board.is_interrupted(live):
        return Line(INTERRUPTED, "error")
    if live and board.cancelling:
        return Line("Cancelling: the engine finishes what is in flight and saves the state.", "warning")
    if live and board.waiting:
        left = f"{duration(board.waiting.until - now + 1)} left. " if board.waiting.until > now else ""
        others = f" ({len(board.waits) - 1} more waiting)" if len(board.waits) > 1 else ""
        return Line(left + wait_text(board, board.waiting) + others, "warning")
    if live and board.unfinished and board.job:
        job = board.job
        running = f"Running {job.command} for {duration(now - job.at)}."
        if board.is_graph and (failed := _failed(board)):
            return Line(f"{running} Failed: {listing(failed, 4)}.", "warning")
        return Line(f"{running} It goes on if you leave.", "busy")
    if board.damage:
        return Line(f"{board.damage[0]} {board.end.message if board.end else ''}".strip(), "error")
    if board.end:
        return Line(board.end.message, _ENDINGS.get(board.end.code, "warning"))
    return Line("Nothing has been changed. Every action shows its plan first.", "quiet")


def _failed(board: Board) -> list[str]:
    return [stage.name for stage in board.stages.values() if stage.status == "failed"]


def meanwhile(board: Board) -> Line | None:
    """Return what the other roots of a graph are at, for a review that hides them."""
    stopped = _failed(board)
    named = {"Failed": stopped, "Running": [one.name for one in activities(board)]}
    said = [queue_remark(board), *(f"{word}: {listing(names, 4)}." for word, names in named.items() if names)]
    return Line(" ".join(filter(None, said)), "warning" if stopped else "busy") if any(said) else None


def _may_exist(board: Board, row: Row) -> bool:
    """Return whether a resource that the state lacks exists already, or may have been made before an interruption."""
    if row.in_state:
        return False
    if row.status == "may exist outside state":
        return True
    if problems := [
        problem for problem in board.problems if (problem.root, problem.address) == (row.root, row.address)
    ]:
        return any(already_exists(problem.summary, problem.detail) for problem in problems)
    net = board.run.changes.get((row.root, row.address)) if board.run else None
    return net is not None and net.kind == "lost"


def action_hints(board: Board, live: bool, item: Item | None, row: Row | None) -> tuple[list[Hint], list[Hint]]:
    """Return hints for the actions that apply to the selection, as two lists: likely ones and rarer ones."""
    if live and board.unfinished:
        return [
            *([("v", "review")] if board.review else []),
            ("X", "force") if board.cancelling else ("x", "cancel"),
        ], []
    if board.faults or board.is_interrupted(live):
        return [("R", "recover")], []
    run = board.run
    can_undo = run and run.first_job.command != "destroy"
    undoable = {net.stage for net in run.changes.values() if not net.is_undone} if run and can_undo else set()
    rarer = [("p", "plan"), *([("Z", "roll back run")] if undoable else [])]
    if row:
        offers = {
            ("i", "import"): _may_exist(board, row),
            ("t", "taint+retry"): row.in_state,
            ("r", "retry"): row.status in ("failed", "skipped", "planned"),
            ("u", "untaint"): row.tainted,
            ("z", "roll back"): bool(undoable and run and run.not_undone((row.root, row.address))),
        }
        return [*(hint for hint, applies in offers.items() if applies), ("a", "apply")], rarer
    stage = item.stage if item and item.kind == "stage" else None
    has_failed = run and stage in run.failed_stages
    offers = {
        ("r", "retry"): bool(stage and has_failed and can_undo),
        ("z", "roll back"): stage is not None and stage in undoable,
        ("s", "this stage"): stage is not None,
        ("w", "with needs"): board.is_graph and bool(board.graph.needs.get(stage or "")),
    }
    rarer += (
        [("D", "destroy")] if any(stage and row.in_state and row.stage == stage for row in board.rows.values()) else []
    )
    return [("a", "apply"), *(hint for hint, applies in offers.items() if applies), rarer.pop(0)], rarer
