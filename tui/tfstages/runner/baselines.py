"""For each resource, the kept configuration that is proven to describe it as it stands."""

from collections.abc import Iterable
from pathlib import Path

from tfstages.model.resources import ResourceChange, State
from tfstages.store import checkpoints
from tfstages.store.checkpoints import Baseline


def proves(change: ResourceChange) -> bool:
    """Whether a plan's configuration describes the object as it is. A taint says nothing about its values."""
    if change.deposed or change.importing:
        return False
    if change.reason == "replace_because_tainted":
        return all(difference.unknown for difference in change.differences())
    return change.action == "none"


class Baselines:
    def __init__(self, file: Path) -> None:
        self._file = file
        self._saved = checkpoints.load(file, dict[str, Baseline]) or {}
        self.records = dict(self._saved)

    def valid(self, address: str, state: State) -> Baseline | None:
        """A record is in doubt once its resource has changed outside our journal."""
        record, current = self.records.get(address), state.managed.get(address)
        return record if record and current and record.digest == current.digest else None

    def of(self, address: str, state: State) -> str | None:
        record = self.valid(address, state)
        return record.snapshot if record else None

    def record(self, addresses: Iterable[str], snapshot: str | None, state: State, searched: str = "") -> None:
        for address in addresses:
            if current := state.managed.get(address):
                self.records[address] = Baseline(snapshot, current.digest, searched)
        self._save()

    def follow(self, before: State, after: State, changed: set[str], moves: dict[str, str]) -> None:
        """Our own apply refreshes and moves resources that it does not change. That casts no doubt."""
        earlier = {address: self.valid(moves.get(address, address), before) for address in after.managed}
        self.records = {address: record for address, record in self.records.items() if address in after.managed}
        for address, record in earlier.items():
            if record and address not in changed:
                self.records[address] = Baseline(record.snapshot, after.managed[address].digest, record.searched)
        self._save()

    def _save(self) -> None:
        if self.records != self._saved:
            checkpoints.save(self._file, self.records)
            self._saved = dict(self.records)
