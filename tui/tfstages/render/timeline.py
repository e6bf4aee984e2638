"""When each resource was worked on, with the pauses between them taken out."""

from collections.abc import Iterable
from typing import NamedTuple

from tfstages.render.board import Row


class Period(NamedTuple):
    """When the engine worked on one resource."""

    row: Row
    start: float  # seconds of work since the first began
    seconds: float


def timeline(rows: Iterable[Row], now: float) -> tuple[list[Period], float]:
    """Returns the periods in order, and their total. Pauses are cut, or a long review would flatten every bar."""
    periods = []
    idle = reached = 0.0
    for row in sorted((row for row in rows if row.started), key=lambda row: row.started or 0):
        started = row.started or 0
        ended = max(started, row.ended or now)
        idle += max(0, started - reached)
        reached = max(reached, ended)
        periods.append(Period(row, started - idle, ended - started))
    return periods, reached - idle
