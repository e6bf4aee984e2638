"""The status of each resource, as the events of a run leave it."""

from collections.abc import Iterable, Mapping

from msgspec import Struct

from tfstages.model import events
from tfstages.model.events import StageStatus
from tfstages.model.resources import Action
from tfstages.model.review import Change, Review
from tfstages.model.rounds import round_of
from tfstages.model.run import Key

_UNMADE = ("planned", "skipped", "failed")


class Row(Struct):
    """One resource, as the screen and reports show it."""

    root: str
    address: str
    stage: str | None = None
    action: Action | None = None
    status: str = "in state"  # or planned, queued, running, done, failed, skipped, held back, or a rollback's outcome
    in_state: bool = False
    tainted: bool = False
    started: float | None = None
    ended: float | None = None
    note: str = ""
    change: Change | None = None  # as last reviewed
    id: str | None = None  # as the engine reported it on finishing, unless that is sensitive
    drifted: bool = False  # by the latest job, if that looked for drift


class StageRow(Struct):
    """One stage, as the screen and reports show it."""

    name: str
    description: str = ""
    status: StageStatus = "pending"
    note: str = ""
    started: float | None = None
    ended: float | None = None
    paused: float | None = None  # since when it has waited for a person, whose time is not the stage's


class Rows(dict[Key, Row]):
    """A row for each resource that is in the state, or that a plan has named."""

    def __init__(self) -> None:
        self._addresses: dict[str, dict[str, None]] = {}  # by root; some may have no row any more

    def of(self, root: str, address: str) -> Row:
        """Returns a resource's row, which is made if it has none."""
        if (row := self.get((root, address))) is None:
            row = self[root, address] = Row(root, address)
            self._addresses.setdefault(root, {})[address] = None
        return row

    def in_root(self, root: str | None) -> list[Row]:
        """Returns the rows of one root, or all of them for an event that names no root."""
        if root is None:
            return list(self.values())
        return [row for address in self._addresses.get(root, ()) if (row := self.get((root, address)))]

    def forget_root(self, root: str) -> None:
        """Drops a root's resources."""
        for address in self._addresses.pop(root, ()):
            self.pop((root, address), None)

    def forget_run(self) -> None:
        """Keeps only what the state says."""
        kept = [row for row in self.values() if row.in_state]
        self.clear()
        for row in kept:
            self[row.root, row.address] = Row(row.root, row.address, row.stage, in_state=True, tainted=row.tainted)

    def take_inventory(self, event: events.Inventory, rounds: Mapping[str, list[events.Round]]) -> None:
        """Notes what a root's state now holds. `rounds` are those of each automatic stage."""
        present = {item.address for item in event.items}
        for row in self.in_root(event.root):
            if row.address not in present:
                row.in_state = row.tainted = False
                if row.status == "in state":
                    del self[row.root, row.address]
        for item in event.items:
            row = self.of(event.root, item.address)
            row.stage, row.tainted, row.in_state = item.stage, item.tainted, True
            if own := rounds.get(item.stage or ""):  # A look at the state knows nothing of rounds.
                row.stage = round_of(item.address, own)

    def show_planned(self, review: Review) -> None:
        """Notes a plan's changes. A resource that has failed stays so until something is done about it."""
        for change in review.changes:
            row = self.of(change.root, change.address)
            if review.is_drift:
                row.drifted = True
                continue
            row.stage, row.change = change.stage, change
            if row.status != "failed":
                row.action, row.status, row.started, row.ended, row.note = change.action, "planned", None, None, ""

    def hold_back(self, event: events.HeldBack) -> None:
        """Notes which of a root's changes are left pending."""
        released = [row for row in self.in_root(event.root) if row.status == "held back"]
        for row in released:
            row.status = "planned"
        self.settle(released)
        resources = (change for change in event.changes if not change.address.startswith("output."))
        for change in resources:
            if (row := self.of(event.root, change.address)).status != "failed":
                row.stage, row.action, row.status = change.stage or row.stage, change.action, "held back"
                row.started, row.ended, row.note = None, None, change.reason

    def start_step(self, event: events.StepStarted) -> None:
        """Queues a step's resources."""
        for address, action in event.changes.items():
            row = self.of(event.root, address)
            row.stage = row.stage or event.stage
            row.action, row.status, row.started, row.ended, row.note = action, "queued", None, None, ""

    def progress(self, event: events.Progress) -> None:
        """Notes that the engine has started on a resource, or finished with it."""
        row = self.of(event.root, event.address)
        row.status, row.started = event.status, row.started or event.at
        row.ended = None if event.status == "running" else event.at
        row.id = event.id or row.id

    def end_step(self, step: events.StepStarted, event: events.StepEnded) -> None:
        """Settles the resources that the engine did not report as finished, by what the state shows of them."""
        effects = {effect.address: effect for effect in event.effects}
        for address in step.changes:
            row, effect = self.of(step.root, address), effects.get(address)
            if row.status == "queued":
                row.status = "done" if event.ok or effect else "skipped"
            elif row.status == "running":
                row.status, row.ended = "done" if event.ok else "failed", event.at
                # A replacement has two halves, and another resource's failure can come between them.
                if not event.ok and effect and effect.kind == "replaced" and effect.finished:
                    row.status, row.note = "done", "The old object is still there. The next apply deletes it."
                elif not event.ok and effect and effect.kind == "deleted" and row.action == "replace":
                    row.status, row.note = "skipped", "The old object is deleted, and the new one is not yet made."
        for effect in event.effects:
            if effect.previous and effect.previous not in step.changes:
                self.pop((step.root, effect.previous), None)

    def settle(self, rows: Iterable[Row]) -> None:
        """Clears the failures and the unmade changes of these rows, of which nothing is asked any more."""
        for row in rows:
            if row.status in _UNMADE and row.in_state:
                row.status, row.action, row.started, row.ended, row.note = "in state", None, None, None, ""
            elif row.status in _UNMADE:
                self.pop((row.root, row.address), None)
