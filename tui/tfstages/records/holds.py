"""The changes that rollbacks have undone, for as long as the files still ask for them."""

from typing import Literal

from msgspec import Struct

from tfstages.model.events import Held
from tfstages.model.review import RolledBack


class Hold(Struct, frozen=True):
    """What was rolled back of one resource."""

    rollback: RolledBack
    kind: Literal["creation", "deletion", "values"]
    values: list[tuple[str, str]] = []  # an attribute's path, and the digest of a value that was taken back
    moved_from: str | None = None


def as_event(root: str, holds: dict[str, Hold]) -> Held:
    """Returns the event that tells the front ends what is held back in a root."""
    return Held(root, {address: hold.rollback for address, hold in holds.items() if hold.rollback.holds})
