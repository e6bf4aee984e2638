"""Chooses what the bottom of the screen says: the run's status, and the keys that apply."""

from collections.abc import Iterable

from tfstages.model.errors import Exit
from tfstages.model.run import BROKEN, Run
from tfstages.model.text import duration, listing
from tfstages.render.board import Board, Row
from tfstages.render.graph_status import activities, queue_remark, time_left, wait_text
from tfstages.render.outline import Item
from tfstages.render.present import Line
from tfstages.render.summary import INTERRUPTED, still_broken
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
        left = time_left(board.waiting, now)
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
        if broken := still_broken(board):
            return Line(f"{board.end.message} {broken}", "warning")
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


_LABELS = {
    "a": "apply", "s": "this stage", "w": "with needs", "p": "plan", "d": "drift", "r": "retry", "t": "taint+retry",
    "u": "untaint", "i": "import", "z": "roll back this", "Z": "roll back run", "D": "destroy", "v": "review",
    "x": "cancel", "X": "force", "R": "recover", "W": "end watch",
}  # fmt: skip
_LAST = "escape e enter E l / p d Z z s w a o h D t f T"


def hints(board: Board, live: bool, item: Item | None, row: Row | None, looking: list[Hint]) -> list[Hint]:
    """Return the hints for the selection and the `looking` ones, in the order that a careful operator wants."""
    if live and board.unfinished:
        return [
            *_labelled("v" if board.review else ""),
            *_labelled("W" if board.watches else ""),
            *_labelled("X" if board.cancelling else "x"),
            *looking,
        ]
    if board.faults or board.is_interrupted(live):
        return [*_labelled("R"), *looking]
    offered = dict([*_labelled(_on_resource(board, row) if row else _on_stage(board, item)), *looking])
    if any(review.is_pending for review in board.previews):
        offered["v"] = "view drift" if board.previews[0].is_drift else "view plan"
    if board.run and board.run.is_open:
        offered["a"] = "apply the rest"
    order = dict.fromkeys([*_first(board, item, row).split(), *_LAST.split(), *offered])
    return [(key, offered[key]) for key in order if key in offered]


def _labelled(keys: Iterable[str]) -> list[Hint]:
    return [(key, _LABELS[key]) for key in keys]


def _undoable(board: Board) -> set[str | None]:
    """Return the stages in which the run has changed something that a rollback has yet to undo."""
    run = board.run
    return (
        {net.stage for net in run.changes.values() if not net.is_undone} if run and not _was_destroy(board) else set()
    )


def _was_destroy(board: Board) -> bool:
    return board.run is not None and board.run.first_job.command == "destroy"


def _anywhere(board: Board) -> dict[str, bool]:
    is_up = any(row.in_state for row in board.rows.values())
    return {"a": True, "p": True, "d": is_up, "Z": bool(_undoable(board))}


def _on_resource(board: Board, row: Row) -> list[str]:
    """Return the keys that act, and that apply to a resource."""
    offers = _anywhere(board)
    is_destroy = _was_destroy(board) and row.status != "in state"
    offers |= {
        "i": _may_exist(board, row),
        "t": row.in_state and not is_destroy,
        "r": row.status in ("failed", "skipped", "planned") and not is_destroy,
        "u": row.tainted,
        "z": bool(offers["Z"] and board.run and board.run.not_undone((row.root, row.address))),
        "D": is_destroy and row.in_state,
    }
    return [key for key, applies in offers.items() if applies]


def _on_stage(board: Board, item: Item | None) -> list[str]:
    """Return the keys that act, and that apply to a stage, a module or an empty list."""
    stage = item.stage if item and item.kind == "stage" else None
    is_broken = any(one.name == stage for one in board.broken)
    offers = _anywhere(board) | {
        "r": is_broken and bool(board.run and stage in board.run.failed_stages) and not _was_destroy(board),
        "z": stage is not None and stage in _undoable(board),
        "s": stage is not None,
        "w": board.is_graph and bool(board.graph.needs.get(stage or "")),
        "D": any(stage and row.in_state and row.stage == stage for row in board.rows.values()),
    }
    return [key for key, applies in offers.items() if applies]


def _first(board: Board, item: Item | None, row: Row | None) -> str:
    """Return the keys that lead the hints, if they apply. Only on a resource that is broken does one replace it."""
    run, stage = board.run, board.stages.get(item.stage or "") if item and not row else None
    if board.broken and _was_destroy(board):
        return "D escape e enter l p"
    if row and row.status == "not restored":
        return "enter Z p l"
    if row and row.tainted:
        return "t r Z u"
    if row and (row.status in ("failed", "skipped") or _may_exist(board, row)):
        return "i r Z escape enter l p"
    if any(review.is_pending for review in board.previews) and board.job and board.job.command == "plan":
        return "v escape e p enter" if board.previews[0].is_drift else "v a s escape r Z enter"
    if stage and stage.status in BROKEN:
        if not (run and stage.name in run.failed_stages):  # Only a plan has failed.
            return "enter p escape e l"
        return "r Z escape e enter l z" if stage.status == "failed" else "a Z escape e enter l z"
    if run and run.rollbacks and not board.broken and not _has_resumed(run):
        # The files may still hold what was rolled back, and an apply would bring it back.
        return "escape e p d Z enter h l" if not row else "escape e enter p d Z h l"
    if any(one.status == "failed" for one in board.broken):
        return "escape e enter Z p l"
    if run and run.is_open:
        return "escape enter a Z p" if row else "a Z p escape enter"
    if row:
        return "escape enter / p a d o"
    return "escape p a d Z enter / s w" if board.deployed.total() else "a p s w escape enter"


def _has_resumed(run: Run) -> bool:
    """Whether a job has taken the run forwards since its last rollback."""
    return run.resumed_by is not None and run.resumed_by.id > run.rollbacks[-1].job and not run.is_undone
