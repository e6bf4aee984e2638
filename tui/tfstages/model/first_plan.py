"""What the engine's own plan of a root says, to settle what reading the files cannot."""

from typing import NamedTuple


class Blocked(NamedTuple):
    """A block or module call that the engine could not plan."""

    address: str
    kind: str  # of hazard
    needs: tuple[str, ...]  # the resources that must be applied first
    file: str
    line: int


class FirstPlan(NamedTuple):
    """A plan of everything. It has no word on what lies behind a blocked block, or on what is applied already."""

    blocked: list[Blocked]
    waiting: frozenset[str]  # the blocks that could not be planned, with the modules around them
    applied: frozenset[str]  # the blocks that are in the state
