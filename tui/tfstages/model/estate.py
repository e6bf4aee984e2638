"""Every stage in every environment, as the records have it."""

from msgspec import Struct

NEVER_APPLIED = "never applied"


class Cell(Struct, frozen=True):
    """One stage in one environment."""

    stage: str
    environment: str
    root: str
    outcome: str = NEVER_APPLIED
    commit: str | None = None
    at: float | None = None
    run: int | None = None
    user: str | None = None
    holds: int = 0  # changes that a rollback keeps from coming back
    changed: list[str] = []  # what has been edited since its root's last completed apply
    drift: int | None = None  # how many resources the last `plan --drift` found, unless an apply has come since
    drift_at: float | None = None


class DepartedRoot(Struct, frozen=True):
    """A root that has left the stages file while its state held resources."""

    root: str
    stage: str  # what `destroy --stage` takes
    resources: int
    shares_with: list[str] = []  # the roots in the file that have objects of the same types and IDs


class EstateView(Struct, frozen=True):
    """What `status` and the screen show of the estate."""

    waves: list[list[str]]
    cells: list[Cell]
    departed: list[DepartedRoot]
