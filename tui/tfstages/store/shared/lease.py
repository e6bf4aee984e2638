"""The lease on a deployment, which lets one run at a time change it and write its records.

It never runs out by itself. Its holder counts a heartbeat up, and someone who has watched that stand still for the
holder's `timeout`, by their own clock, may take it over. So no two clocks are ever compared.
"""

import threading
import time

import msgspec
from msgspec import Struct, structs

from tfstages.model.errors import Refused
from tfstages.model.text import clean
from tfstages.records.blobs.store import BlobStore, Document, Unreachable

LONGEST_BEAT_SECONDS = 5.0


class Holder(Struct, frozen=True):
    """Who has a lease, or had it last."""

    job: str  # its ID
    command: str
    user: str
    host: str
    since: float  # by the holder's clock, and only for showing
    origin: str  # a digest of the machine and the stages file
    timeout: float
    beat: int = 0
    is_released: bool = False

    def __str__(self) -> str:
        since = time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(self.since))
        return clean(f"{self.user}@{self.host} has been running {self.command} since {since}")


class LeaseLost(Refused):
    """Someone has taken this job's lease over."""


class Lease:
    """One deployment's lease."""

    def __init__(self, remote: BlobStore, key: str) -> None:
        self._document = Document(remote, f"deployments/{key}/lease", Holder)
        self._renewing = threading.Lock()
        self._written_at = 0.0  # by the wall clock, which runs on while a laptop sleeps

    def holder(self) -> Holder | None:
        """Returns who has it or had it last, or None if nobody ever has."""
        return self._document.load()

    def take(self, seen: Holder | None, new: Holder) -> bool:
        """Takes it, unless it has changed since it was `seen`. Returns whether it did."""
        store, name, content = self._document.store, self._document.name, msgspec.json.encode(new)
        started = time.time()
        if seen is None:
            is_written = store.put_if_absent(name, content)
        else:  # By value, since a later release may have written more fields.
            stored = store.get(name) or b""
            is_written = _holder_in(stored) == seen and store.compare_and_swap(name, stored, content)
        # A write whose answer was lost is sent again, and then finds itself in the way.
        if is_written or (now := self.holder()) == new:
            self._written_at = started
            return True
        if now == seen:
            raise Unreachable("it turned down a conditional write that nothing was in the way of")
        return False

    def check(self, job: str) -> None:
        """Raises LeaseLost unless this job holds the lease, and nobody can be about to take it over.

        Some stores take only one write a second to a blob. So it only reads, unless the last heartbeat is overdue.
        """
        holder = self.holder()
        is_held = holder is not None and holder.job == job and not holder.is_released
        if not (holder and is_held and 0 <= time.time() - self._written_at < holder.timeout / 3):
            self.renew(job)

    def renew(self, job: str, *, release: bool = False) -> None:
        """Counts the heartbeat up. Raises LeaseLost unless this job still holds the lease."""
        with self._renewing:
            while (holder := self.holder()) and holder.job == job and not holder.is_released:
                if self.take(holder, structs.replace(holder, beat=holder.beat + 1, is_released=release)):
                    return
        by = f" to {holder.user}@{holder.host}" if holder and holder.job != job else ""
        raise LeaseLost(clean(f"This run has lost its lease{by}, so it starts no further step."))


def live_holder(leases: list[Lease]) -> Holder | None:
    """Returns a holder whose heartbeat goes on within the longest time that one takes, if any does."""
    held = {lease: holder for lease in leases if (holder := lease.holder()) and not holder.is_released}
    if held:
        time.sleep(min(2 * LONGEST_BEAT_SECONDS, max(holder.timeout for holder in held.values())))
    return next((holder for lease, holder in held.items() if lease.holder() != holder), None)


def _holder_in(stored: bytes) -> Holder | None:
    try:
        return msgspec.json.decode(stored, type=Holder)
    except msgspec.DecodeError:
        return None
