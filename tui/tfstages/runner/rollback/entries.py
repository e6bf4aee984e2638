"""A run's changes to one root, each with its last good point."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.errors import Refused
from tfstages.model.events import Outcome, Result
from tfstages.model.resources import ResourceChange, State, StateObject
from tfstages.model.run import StepRef, Touch
from tfstages.runner.planner import Planner
from tfstages.store import checkpoints
from tfstages.store.checkpoints import Checkpoint, Fingerprint, StepFiles
from tfstages.terraform.state import parse_state


@dataclass(eq=False)
class Entry:
    touch: Touch
    original: ResourceChange  # the run's first change to it; `before` is the last good point
    baseline: str | None
    reach: str = ""  # why it is in scope although it was not named
    result: Result | None = None
    preview: ResourceChange | None = None  # what the rollback's plan would do
    block: dict[str, Any] = field(default_factory=dict)  # its configuration in the baseline
    verified_against: ResourceChange | None = None  # the plan that was applied, or found to need no applying
    takes_along: list["Entry"] = field(default_factory=list)  # creations that only its revert's plan can remove

    @property
    def address(self) -> str:
        return self.touch.address

    @property
    def then(self) -> str:
        """Its address in the baseline."""
        return self.touch.original

    @property
    def is_removal(self) -> bool:
        return self.touch.net == "created"

    @property
    def is_revert(self) -> bool:
        return self.touch.net in ("updated", "replaced", "deleted")

    @property
    def is_recreation(self) -> bool:
        return self.preview is not None and self.preview.action in ("create", "replace")

    def settle(self, outcome: Outcome, detail: str = "") -> None:
        self.result = Result(self.address, outcome, detail, self.touch.root)


class Ledger:
    def __init__(self, planner: Planner) -> None:
        self.planner = planner
        job = planner.job
        self._checkpoints: dict[StepRef, dict[str, ResourceChange]] = {}
        self._states: dict[StepRef, State] = {}
        self._indexed: State | None = None
        self._index: dict[str, list[StateObject]] = {}
        touches = [touch for touch in job.run.touches.values() if touch.root == planner.label]
        self.moves = {touch.address: touch.original for touch in touches if touch.address != touch.original}
        self.all = [Entry(touch, self._first_change(touch), touch.baseline) for touch in touches]
        self.entries = {entry.address: entry for entry in self.all if not entry.touch.is_undone}
        file = checkpoints.fingerprints_file(job.store.job(job.run.first_job.job), planner.deployment.key)
        self.left = checkpoints.load(file, dict[str, Fingerprint]) or {}

    @property
    def state(self) -> State:
        return self.planner.deployment.state

    def _files(self, step: StepRef) -> StepFiles:
        return StepFiles(self.planner.job.store.job(step.job), step.step)

    def _first_change(self, touch: Touch) -> ResourceChange:
        if touch.first not in self._checkpoints:
            path = self._files(touch.first).checkpoint
            if (checkpoint := checkpoints.load(path, Checkpoint)) is None:
                raise Refused(f"The run's checkpoint {path} is gone, so it cannot be rolled back.")
            self._checkpoints[touch.first] = {c.address: c for c in checkpoint.changes if not c.deposed}
        return self._checkpoints[touch.first][touch.first_address]

    def state_before(self, entry: Entry) -> State:
        step = entry.touch.first
        if step not in self._states:
            self._states[step] = parse_state(self._files(step).state.read_bytes())
        return self._states[step]

    def current(self, entry: Entry) -> StateObject | None:
        return self.state.managed.get(entry.address) or (
            self.state.managed.get(entry.then) if entry.then not in self.entries else None
        )

    def is_in_state(self, entry: Entry) -> bool:
        """Also if only a deposed object is left of it."""
        return entry.address in self.state.managed or any(
            item.address == entry.address for item in self.state.objects if item.deposed
        )

    def dependents(self, entry: Entry) -> list[StateObject]:
        return [
            item
            for item in self._by_dependency().get(addresses.block_of(entry.address), ())
            if item.address != entry.address and addresses.depends_on(item.address, item.depends_on, entry.address)
        ]

    def _by_dependency(self) -> dict[str, list[StateObject]]:
        if self._indexed is not self.state:
            self._indexed, self._index = self.state, {}
            for item in self.state.objects:
                for block in () if item.is_data else item.depends_on:
                    self._index.setdefault(block, []).append(item)
        return self._index

    @cached_property
    def _values_at_start(self) -> dict[str, dict[str, Any]]:
        return self.planner.deployment.engine.show_state()

    def values_of(self, address: str) -> Any:
        """As the state had them when the rollback began."""
        return self._values_at_start.get(address, {}).get("values")

    def holds_identity(self, item: StateObject, entry: Entry) -> bool:
        current = self.current(entry)
        return current is not None and self.mentions(item, current.id)

    def mentions(self, item: StateObject, identity: object) -> bool:
        if not isinstance(identity, str) or not identity:
            return False
        return any(isinstance(leaf, str) and identity in leaf for leaf in values.leaves(self.values_of(item.address)))

    def changed_since(self, entry: Entry) -> bool:
        """Whether someone else has changed it since the run did."""
        left, current = self.left.get(entry.address), self.current(entry)
        return left is not None and left.digest not in ("", current.digest if current else "absent")

    def is_another_object(self, entry: Entry) -> bool:
        left, current = self.left.get(entry.address), self.current(entry)
        if left is None or current is None:
            return False
        return left.digest == "absent" or (left.id is not None and left.id != current.id)
