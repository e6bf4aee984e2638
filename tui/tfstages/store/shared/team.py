"""A command's dealings with the team's records: reading them, holding their leases, and keeping them up to date."""

import contextlib
import os
import threading
from collections.abc import Callable, Container, Iterable

from tfstages.model.errors import Refused
from tfstages.records.snapshots import digest_of
from tfstages.store.layout import Store, StoredJob
from tfstages.store.shared import carry_over, download, facts, journals
from tfstages.store.shared.lease import LONGEST_BEAT_SECONDS, Holder, Lease, LeaseLost
from tfstages.store.shared.location import SharedStore
from tfstages.store.shared.mirror import Mirror, each
from tfstages.store.shared.upload import Uploader

SENDING = "an upload of records"  # the command of a holder that is no job
_BEATS_PER_TIMEOUT = 6
_JOURNAL_SECONDS = 1.5


class LeaseHeld(Refused):
    """Another run holds a lease."""

    def __init__(self, holder: Holder) -> None:
        super().__init__(f"{holder}, and holds the lease. If that run is dead, `tfstages recover` takes it over.")


class Team:
    """The shared store, as one process sees it."""

    def __init__(self, store: Store, shared: SharedStore, recent_runs: int) -> None:
        self._recent_runs = recent_runs  # how many a job needs. Older journals are read when someone asks for them
        self.shared = shared
        self.mirror = Mirror(store, shared)
        self.origin = digest_of(os.fsencode(f"{os.uname().nodename}:{store.local.home}"))[:16]
        self.unrelated: set[str] = set()  # jobs here that the last reading did not list, such as another workspace's
        self._store = store
        self._uploader = Uploader(self.mirror)
        self._leases: dict[str, Lease] = {}
        self._holder: Holder | None = None
        self._lost: LeaseLost | None = None
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        store.blobs.elsewhere, store.blobs.team_secret = self.mirror, shared.secret

    @property
    def leased(self) -> list[str]:
        """The deployments whose leases it has taken."""
        return list(self._leases)

    def read_journals(self, keys: list[str], newest_runs: int | None = None) -> list[Holder]:
        """Brings the journals here up to date, and returns who holds leases on these deployments."""
        holders = [one for one in each(lambda key: Lease(self.mirror.remote, key).holder(), keys) if one]
        shared = download.job_ids(self.mirror, keys)
        download.journals(self.mirror, shared, holders, newest_runs)
        self.unrelated = (self.mirror.jobs("same") | self.mirror.jobs("unfinished")) - shared
        return [holder for holder in holders if not self._is_free(holder)]

    def has_records(self, key: str) -> bool:
        """Whether the team has any job on a deployment."""
        return bool(self.mirror.remote.list(f"deployments/{key}/jobs"))

    def read_facts(self, key: str) -> None:
        """Brings a deployment's facts here up to date, unless this machine has yet to send newer ones."""
        shared = facts.theirs(self.mirror, key)
        if shared and not self._knows_better(key, shared):
            facts.take(self.mirror, key, shared)

    def _knows_better(self, key: str, shared: facts.Facts | None) -> bool:
        if facts.are_ours_newer(self.mirror, key, shared):
            return True
        has_own_history = bool(carry_over.unshared_runs(self.mirror, [key]))
        return has_own_history and carry_over.saw_later_state(self.mirror, key, shared)

    def _is_free(self, holder: Holder) -> bool:
        """Whether a lease was given up, or its job has ended without being able to."""
        job = self._store.job(holder.job)
        # Whoever asks holds the run lock, which a sender here would hold too.
        is_dead_sender = holder.command == SENDING and holder.origin == self.origin
        return holder.is_released or is_dead_sender or (job.has_ended() and not job.control.is_alive())

    def take_lease(self, key: str, own: Holder, watch: Callable[[Holder, Lease], None] | None = None) -> None:
        """Takes a deployment's lease, and keeps it alive until `release`. Raises LeaseHeld, and never waits.

        With `watch`, it takes over from a holder that stays as it is until `watch` returns.
        """
        self.shared.require_current_format()
        lease = Lease(self.mirror.remote, key)
        while True:
            if (seen := lease.holder()) and not seen.is_released:
                self.read_journals([key], self._recent_runs)
                if not self._is_free(seen):
                    control = self._store.job(seen.job).control
                    is_ours = seen.origin == self.origin and not control.is_elsewhere
                    if watch is None or (is_ours and control.is_alive()):
                        raise LeaseHeld(seen)
                    if not is_ours:
                        watch(seen, lease)
            if lease.take(seen, own):
                break
        self._leases = self._leases | {key: lease}
        if self._holder is None:
            self._holder = own
            self._repeat(self._beat, min(own.timeout / _BEATS_PER_TIMEOUT, LONGEST_BEAT_SECONDS))

    def _repeat(self, work: Callable[[], object], seconds: float) -> None:
        def run() -> None:
            while not self._stopping.wait(seconds):
                try:
                    work()
                except LeaseLost:
                    return
                except (Refused, OSError):
                    continue  # The next step, or the job's end, finds out and reports it.

        self._threads.append(thread := threading.Thread(target=run, daemon=True))
        thread.start()

    def _beat(self) -> None:
        self._with_leases(Lease.renew, None)

    def check(self, key: str | None = None) -> None:
        """Makes sure of one deployment's lease, or each. Raises LeaseLost, or Unreachable if it cannot tell."""
        self._with_leases(Lease.check, key)

    def _with_leases(self, work: Callable[[Lease, str], None], key: str | None) -> None:
        leases = [lease for own, lease in self._leases.items() if key in (None, own)]
        try:
            each(lambda lease: work(lease, self._job_id), leases)
        except LeaseLost as lost:
            self._lost = lost
        if self._lost:  # Whoever took one has ended the job, in every root.
            raise self._lost

    @property
    def _job_id(self) -> str:
        assert self._holder
        return self._holder.job

    def has_leftovers(self, keys: list[str]) -> bool:
        """Whether this machine has jobs on these deployments that the team lacks."""
        return bool(self._unsent(keys) or carry_over.unshared_runs(self.mirror, keys))

    def _unsent(self, keys: list[str]) -> list[StoredJob]:
        jobs = (job for job in map(self._store.job, sorted(self.mirror.jobs("unsent"))) if job.journal.exists())
        idle = (job for job in jobs if not job.control.is_alive())
        return [job for job in idle if not job.deployments.isdisjoint(keys)]

    def catch_up(self, keys: list[str]) -> int:
        """Exchanges what each side lacks, under the leases. Returns how many earlier jobs it has sent."""
        mirror = self.mirror
        self.read_journals(keys, self._recent_runs)
        shared = {key: facts.theirs(mirror, key) for key in keys}
        is_ahead = {key: self._knows_better(key, shared[key]) for key in keys}
        for key, found in shared.items():
            if found and not is_ahead[key]:
                facts.take(mirror, key, found)
        if runs := carry_over.unshared_runs(mirror, keys):
            self.read_journals(keys)
            for job in (job for run in carry_over.fit_in(mirror, runs, keys) for job in run):
                mirror.mark(job.id, "unsent")
        leftovers = self._unsent(keys)
        for job in leftovers:
            self._uploader.send_files(job, overwrite=all(is_ahead.values()))
        for key in keys if leftovers else ():
            self._uploader.send_facts(key, leftovers[-1].id)
        self._send_journals(leftovers)
        return len(leftovers)

    def _send_journals(self, earlier: list[StoredJob]) -> None:
        for job in earlier:
            self._uploader.send_journal(job, job.deployments)
            # An interrupted job stays ours, since only here can `recover` read what its engine reported.
            if job.has_ended():
                self._uploader.mark_sent(job)

    def publish(self, job: StoredJob) -> None:
        """Lists a job under the leased deployments, and from then on uploads its journal as it grows."""
        is_new = job.id not in self.mirror.jobs("unsent")
        self.mirror.mark(job.id, "unsent")
        self._uploader.send_journal(job, self.leased)
        if is_new:
            self._repeat(lambda: self._send_journal_if_held(job), _JOURNAL_SECONDS)

    def _send_journal_if_held(self, job: StoredJob) -> None:
        if self._uploader.has_grown(job):
            self.check()  # Or it would overwrite the end that a colleague's `recover` gave it.
            self._uploader.send_journal(job, self.leased)

    def adopt(self, job: StoredJob) -> None:
        """Makes a colleague's interrupted job one to upload, once `recover` has ended it."""
        self.mirror.mark(job.id, "unsent", self.mirror.shared_checkpoints(job.id))

    def send(self, job: StoredJob, key: str, changed: Container[str]) -> None:
        """Uploads a job, and the `changed` deployments' records. It returns only if `key`'s lease held throughout."""
        self.check(key)
        keys = [one for one in self.leased if one in changed]
        self._uploader.send_files(job, keys)
        each(lambda key: self._uploader.send_facts(key, job.id), keys)
        self._uploader.send_journal(job, self.leased)
        self.check(key)

    def finish(self, job: StoredJob, last_line: bytes) -> bool:
        """Uploads the rest of a job, with the line that will end its journal. Returns whether it had its leases."""
        try:
            self.check()
            is_held = True
        except LeaseLost:
            is_held = False
        earlier = self._unsent(self.leased)
        for one in (*earlier, job):
            self._uploader.send_files(one, overwrite=is_held)
        for key in self.leased if is_held else ():
            self._uploader.send_facts(key, job.id)
        self._send_journals(earlier)
        self.stop_threads()
        self._uploader.send_journal(job, self.leased, last_line)
        if last_line:
            self._uploader.mark_sent(job)
        return is_held

    def stop_threads(self) -> None:
        """Stops the heartbeat and the journal's uploads."""
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def release(self) -> None:
        """Gives up the leases. One that cannot be given up is free anyway once its job's journal has ended."""
        self.stop_threads()

        def give_up(lease: Lease) -> None:
            with contextlib.suppress(Refused):
                lease.renew(self._job_id, release=True)

        each(give_up, self._leases.values())
        self._leases, self._holder, self._lost, self._threads = {}, None, None, []
        self._stopping.clear()

    def delete_checkpoints(self, jobs: Iterable[StoredJob]) -> None:
        """Deletes all that the shared store has of some ended jobs, but for their journals."""

        def delete(job: StoredJob) -> None:
            self.mirror.remote.delete(f"jobs/{job.id}/checkpoints")
            journals.put(self.mirror.remote, job.id, [], job.journal.read_bytes())
            self.mirror.mark(job.id, "same")

        each(delete, jobs)

    def delete(self, jobs: Iterable[StoredJob]) -> None:
        """Deletes jobs from the shared store. A job is listed until the last, so that a failure leaves no orphan."""

        def delete(job: StoredJob) -> None:
            self.mirror.remote.delete(f"jobs/{job.id}")
            for key in job.deployments or self.leased:
                self.mirror.remote.delete(f"deployments/{key}/jobs/{job.id}")
            self.mirror.mark(job.id, None)

        each(delete, jobs)
