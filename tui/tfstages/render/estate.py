"""Draws the estate as a table of stages by environments."""

from collections.abc import Iterator
from typing import NamedTuple

from tfstages.model.environments import bare
from tfstages.model.estate import NEVER_APPLIED, Cell, DepartedRoot, EstateView
from tfstages.model.events import Departed
from tfstages.model.text import age, count, listing, moment
from tfstages.render.lines import Line

LEGEND = "* edited since   H held by a rollback   ~N drifted"
_LONGEST_NAME = 32
_BRIEFLY = {
    "done": "ok", "rolled back": "back", "partly rolled back": "part", "held back": "part", "incomplete": "part",
    "applying": "busy", "failed": "FAIL", "interrupted": "FAIL", "cancelled": "stop", "destroyed": "gone",
    NEVER_APPLIED: "-",
}  # fmt: skip


class Table(NamedTuple):
    """The cells of an estate, by the name of their stage and then by environment."""

    environments: list[str]
    rows: dict[str, dict[str, Cell]]


def table_of(view: EstateView) -> Table:
    """Returns the estate as rows. A file without environments has one column."""
    rows: dict[str, dict[str, Cell]] = {}
    for cell in view.cells:
        rows.setdefault(bare(cell.environment, cell.stage), {})[cell.environment] = cell
    return Table([name for wave in view.waves for name in wave] or [""], rows)


def short_age(seconds: float) -> str:
    """Returns a time span in at most four characters, such as `3h`."""
    number, unit = age(seconds).split()
    return f"{number}{unit[0]}"


def marks(cell: Cell) -> str:
    """Returns the signs of `LEGEND` that apply to a cell."""
    return ("*" if cell.changed else "") + ("H" if cell.holds else "") + (f"~{cell.drift}" if cell.drift else "")


def facts(cell: Cell, now: float) -> str:
    """Returns a cell's commit, age and marks."""
    when = "" if cell.at is None else short_age(now - cell.at)
    return " ".join(filter(None, ((cell.commit or "")[:7], when, marks(cell))))


def _text(cell: Cell, now: float) -> str:
    return f"{_BRIEFLY.get(cell.outcome, cell.outcome)} {facts(cell, now)}".rstrip()


def table_lines(view: EstateView, now: float, width: int) -> Iterator[Line]:
    """Yields the table, in several blocks if its columns do not fit side by side."""
    environments, rows = table_of(view)
    first = min(max(map(len, rows)), _LONGEST_NAME)
    columns = {name: [name, *(_text(row[name], now) for row in rows.values())] for name in environments}
    block: list[list[str]] = []
    blocks = [block]
    for texts in columns.values():
        padded = [text.ljust(max(map(len, texts))) for text in texts]
        if block and first + sum(len(column[0]) + 2 for column in (*block, padded)) > width:
            blocks.append(block := [])
        block.append(padded)
    for block in blocks:
        heading, *lines = (
            "  ".join(parts).rstrip() for parts in zip((name.ljust(first) for name in ("", *rows)), *block, strict=True)
        )
        yield Line("")
        yield from [Line(heading, "heading")] if heading else []
        yield from map(Line, lines)
    if any(map(marks, view.cells)):
        yield Line(LEGEND, "quiet")


def described(cell: Cell, now: float) -> list[str]:
    """Returns all that is known of a cell, in sentences."""
    lines = [f"{cell.stage}: {cell.outcome}."]
    if cell.at is not None:
        commit = f", commit {cell.commit[:7]}" if cell.commit else ""
        lines = [f"{cell.stage}: {cell.outcome} {age(now - cell.at)} ago, in run {cell.run} by {cell.user}{commit}."]
    if cell.changed:
        lines.append(f"Edited since its last completed apply: {listing(cell.changed, 4)}.")
    if cell.holds:
        lines.append(f"A rollback holds {count(cell.holds, 'change')}.")
    if cell.drift_at is not None:
        found = f"{count(cell.drift, 'resource')} had drifted" if cell.drift else "No drift"
        lines.append(f"{found} on {moment(cell.drift_at)}.")
    return lines


def departure(root: DepartedRoot | Departed) -> str:
    """Returns the warning about a root that has left the stages file."""
    advice = f"`tfstages destroy --stage {root.stage}` takes it down."
    if root.shares_with:
        others = listing((label or "the top-level root" for label in root.shares_with), 3)
        advice = f"Some have the same IDs as objects of {others}, and may be the same objects."
    held = count(root.resources, "resource")
    return f"{root.root or 'The top-level root'} has left the stages file, and its state held {held}. {advice}"
