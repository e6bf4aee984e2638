"""How far a job has got with the work that it does once in each root."""

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Progress:
    """The record of that work in one root. It stays in memory when the root is set aside."""

    has_checked_targets: bool = False
    has_checked_keys: bool = False  # the targets' instance keys, which takes a plan
    has_settled_moves: bool = False
    has_planned_ahead: bool = False  # taken back when later stages need another look
    has_warned_of_size: bool = False  # of files that are over the checkpoint limit
    announced_drift: set[str] = field(default_factory=set)  # addresses
    planned_snapshot: str | None = None  # of the latest plan of today's files
    converged_at: int | None = None  # the job's epoch just after the last stage applied an untargeted plan
    backup_outputs: dict[str, Any] = field(default_factory=dict)  # what `backup` is given as the root's outputs
    is_rolling_back: bool = False  # its latest step was a rollback's
    backed_up_early: dict[str, object] = field(default_factory=dict)  # each object's ID, by address
