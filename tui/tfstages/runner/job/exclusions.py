"""What a job has worked out about its exclusions. `planning/holding_back/` fills it in."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from tfstages.model.resources import Action
from tfstages.model.review import HeldChange
from tfstages.model.run import Key
from tfstages.terraform.diagnostics import Diagnostic


@dataclass
class Survey:
    """What is pending in a whole root, as far as it can be planned now."""

    pending: dict[str, Action | None] = field(default_factory=dict)  # by address. None if it cannot be planned
    destroyed: dict[str, frozenset[str]] = field(default_factory=dict)  # with the texts among each one's old values
    addresses: set[str] = field(default_factory=set)  # of every instance, changed or not
    outputs: dict[str, Action] = field(default_factory=dict)  # those that change
    unplanned: set[str] = field(default_factory=set)  # blocks, whose instances are not known
    edges: list[tuple[str, str]] = field(default_factory=list)  # dependencies that the engine's graph lacks
    errors: list[Diagnostic] = field(default_factory=list)
    is_whole: bool = False  # one untargeted plan succeeded


@dataclass
class Holding:
    """What stays out of a root's plans. It is false if nothing does."""

    survey: Survey = field(default_factory=Survey)
    reasons: dict[str, str] = field(default_factory=dict)  # why each pending change waits; empty if it is excluded
    instances: set[str] = field(default_factory=set)  # those, and their unchanged dependents
    blocks: set[str] = field(default_factory=set)  # of which no instance may be planned, known or not
    outputs: dict[str, str] = field(default_factory=dict)  # that come from any of it, each with why
    changes: list[HeldChange] = field(default_factory=list)  # as they are shown

    def __bool__(self) -> bool:
        return bool(self.instances or self.blocks or self.outputs)


class InputUser(NamedTuple):
    """An existing resource, as the roots before it have to know it."""

    name: str  # with its root
    outputs: frozenset[Key]  # that it reads through inputs
    is_excluded: bool  # or depends on something that is
    texts: frozenset[str]  # among its values, if it is excluded


@dataclass
class Exclusions:
    """One job's record."""

    users_of: Callable[[str], list[InputUser]] = lambda _: []  # the resources in the roots that need a root
    unmatched: dict[str, set[str]] = field(default_factory=dict)  # the roots that may yet have an exclusion's key
    latest: dict[str, tuple[object, Holding]] = field(default_factory=dict)  # by root, with what it rests on
    undivided: dict[str, set[str]] = field(default_factory=dict)  # by root: blocks that cannot be planned in part
    users: dict[tuple[str, tuple[str, ...]], list[InputUser]] = field(default_factory=dict)  # by root and exclusions
