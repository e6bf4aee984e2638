"""When each resource was worked on, with the pauses between them taken out."""

from collections.abc import Iterable
from typing import NamedTuple

from tfstages.render.board import Row


class Period(NamedTuple):
    row: Row
    start: float  # seconds of work since the first began
    seconds: float


def timeline(rows: Iterable[Row], now: float) -> tuple[list[Period], float]:
    """In the order in which they began, and the total. A review left over lunch would otherwise flatten every bar."""
    periods = []
    idle = reached = 0.0
    for row in sorted((row for row in rows if row.started), key=lambda row: row.started or 0):
        started = row.started or 0
        ended = max(started, row.ended or now)
        idle += max(0, started - reached)
        reached = max(reached, ended)
        periods.append(Period(row, started - idle, ended - started))
    return periods, reached - idle
