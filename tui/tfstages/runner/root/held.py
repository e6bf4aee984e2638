"""What a round keeps out of its plans."""

from collections.abc import Hashable
from dataclasses import dataclass

from tfstages.terraform.plan import Plan


@dataclass(frozen=True)
class ProviderPins:
    """The repeats that a provider is configured from. In a plan that left them unpinned, it would not be ready."""

    addresses: frozenset[str]
    plan: Plan  # made with these pins
    files: Hashable  # the `plan_key` of that plan's files. After an edit, a repeat may be a real change


@dataclass(frozen=True)
class Held:
    """The blocks that must stay out of every plan of a round. Outside an automatic stage there are none."""

    waiting: frozenset[str] = frozenset()  # for a later round
    pins: ProviderPins | None = None
