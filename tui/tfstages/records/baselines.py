"""Each resource's baseline: a configuration snapshot whose plan showed no change to it."""

from collections.abc import Iterable

from msgspec import Struct

from tfstages.model.resources import State
from tfstages.records.facts import Fact


class Baseline(Struct, frozen=True):
    """`snapshot` matches a resource for as long as its attributes have this digest. None: no snapshot was found."""

    snapshot: str | None
    digest: str
    searched: str = ""  # the commit from which a search found nothing


class Baselines:
    """One deployment's baselines, saved whenever they change."""

    def __init__(self, document: Fact[dict[str, Baseline]]) -> None:
        self._document = document
        self._saved = document.load() or {}
        self.records = dict(self._saved)
        self.looked_for: set[str] = set()  # by this job, whatever it found

    def valid(self, address: str, state: State) -> Baseline | None:
        """Returns a resource's record, unless something other than tfstages has changed the resource since."""
        record, current = self.records.get(address), state.managed.get(address)
        return record if record and current and record.digest == current.digest else None

    def of(self, address: str, state: State) -> str | None:
        """Returns the name of the snapshot that matches a resource, if one is known to."""
        record = self.valid(address, state)
        return record.snapshot if record else None

    def record(self, addresses: Iterable[str], snapshot: str | None, state: State, searched: str = "") -> None:
        """Notes that a snapshot matches these resources as they are in `state`."""
        for address in addresses:
            if current := state.managed.get(address):
                self.records[address] = Baseline(snapshot, current.digest, searched)
        self._save()

    def follow(self, before: State, after: State, changed: set[str], moves: dict[str, str]) -> None:
        """Keeps the baselines of resources that a step only refreshed or moved, although their digests differ."""
        earlier = {address: self.valid(moves.get(address, address), before) for address in after.managed}
        self.records = {address: record for address, record in self.records.items() if address in after.managed}
        for address, record in earlier.items():
            if record and address not in changed:
                self.records[address] = Baseline(record.snapshot, after.managed[address].digest, record.searched)
        self._save()

    def _save(self) -> None:
        if self.records != self._saved:
            self._document.save(self.records)
            self._saved = dict(self.records)
