"""What a run or a plan holds back, as lines of text."""

from collections.abc import Iterable, Iterator

from tfstages.model.review import WHOLE_STAGE, HeldChange
from tfstages.model.text import labelled
from tfstages.render.lines import Line, Parts

_MOST_LINES = 40


def describe(change: HeldChange) -> str:
    """Returns what is pending, and why."""
    if change.address == WHOLE_STAGE:
        return f"stage {change.stage}: {change.reason}"
    action = f"to {change.action}" if change.action else "not planned"
    return f"{labelled(change.root, change.address)} ({action}): {change.reason or 'excluded'}"


def lines(changes: Iterable[HeldChange], indent: str = "  ") -> Iterator[Line]:
    """Yields a heading and a line for each change, the excluded ones first. With no changes it yields nothing."""
    ordered = sorted(changes, key=lambda change: bool(change.reason))
    if ordered:
        yield Line("held back, for later", "heading")
    yield from (Line(indent + describe(change), "warning") for change in ordered[:_MOST_LINES])
    if len(ordered) > _MOST_LINES:
        yield Line(f"{indent}and {len(ordered) - _MOST_LINES} more, which --json lists", "warning")


def review_parts(changes: Iterable[HeldChange]) -> Iterator[Parts]:
    """Yields the same lines for a review."""
    return ([line] for line in lines(changes, "    "))
