"""The plans that a job has made in one root, each under all that it was made from."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.terraform.engine import EngineError, PlanRequest


class Basis(NamedTuple):
    """All that a plan is made from, apart from its request. When any of it changes, earlier plans no longer match."""

    files: Hashable  # the `plan_key` of today's files or of a checkout, which takes in their inputs
    state: tuple[str, int]  # lineage and serial
    epoch: int  # counts the steps, commands and pauses that may have changed the infrastructure


class PlanKey(NamedTuple):
    """One plan's identity. Held blocks count through the request's targets, which leave them out or pin them."""

    basis: Basis
    request: PlanRequest


class PlanMemo:
    """One root's plans and failures to plan, by key."""

    def __init__(self) -> None:
        self._outcomes: dict[PlanKey, SavedPlan | EngineError] = {}
        self.configurations: dict[Hashable, dict[str, Any]] = {}  # of the checkout that was last shown, by its key

    def get(self, key: PlanKey) -> SavedPlan | EngineError | None:
        """Returns how planning this ended, if it has been tried."""
        return self._outcomes.get(key)

    def plans(self, basis: Basis) -> list[SavedPlan]:
        """Returns the plans that were made on this basis, whatever their requests."""
        return [one for key, one in self._outcomes.items() if key.basis == basis and isinstance(one, SavedPlan)]

    def add(self, key: PlanKey, outcome: SavedPlan | EngineError) -> None:
        """Keeps an outcome, and frees those of earlier epochs, which no key can match again."""
        for old in [old for old in self._outcomes if old.basis.epoch != key.basis.epoch]:
            self._free(old)
        self._outcomes[key] = outcome

    def clear(self) -> None:
        """Frees every plan, in memory and on the disk."""
        self.configurations = {}
        for key in list(self._outcomes):
            self._free(key)

    def _free(self, key: PlanKey) -> None:
        if isinstance(outcome := self._outcomes.pop(key), SavedPlan):
            outcome.file.unlink(missing_ok=True)
