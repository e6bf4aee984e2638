"""Joins a job, or a query, to the team's records as it opens each root. Without `records`, it does nothing."""

import contextlib
import threading
import time
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from tfstages.model.errors import Refused
from tfstages.model.stages import StagesFile
from tfstages.model.text import count, duration
from tfstages.records.blobs.store import Unreachable
from tfstages.runner.job.reporter import Reporter
from tfstages.store import retention
from tfstages.store.layout import Store, StoredJob
from tfstages.terraform import runner_lock
from tfstages.terraform.backend import Backend

if TYPE_CHECKING:
    from tfstages.store.shared.lease import Holder, Lease
    from tfstages.store.shared.team import Team

_LOOKS_PER_TIMEOUT = 20
_RUNS_TO_PRUNE = 32  # at most, in one job
OVERTAKEN = "Another run on this state came and went after this one began. Nothing was changed in it: run it again."


class Sharing:
    """A reader's link to the team's records. It brings each deployment's here, and changes none there."""

    def __init__(self, stages: StagesFile, store: Store) -> None:
        self._location = stages.records
        self._store = store.unselected()
        self._recent_runs = retention.runs_kept(stages) + _RUNS_TO_PRUNE
        self._joined: set[str] = set()
        self._exchanging = threading.Lock()  # One root at a time deals with the store.
        self.team: Team | None = None

    def connect(self, backend: Backend, environment: Mapping[str, str], root: Path) -> "Team":
        """Opens the shared store, with the credentials of the first backend that it is given."""
        from tfstages.store.shared.location import SharedStore
        from tfstages.store.shared.team import Team
        from tfstages.terraform.bucket_access import options_for

        if self.team is None:
            location = self._location or ""
            access = partial(options_for, location, backend, environment, root)
            shared = SharedStore(location, access, self._store.local.seen_store(location))
            self.team = Team(self._store, shared, self._recent_runs)
        return self.team

    def join(self, key: str, connect: Callable[[], "Team"], settle: Callable[[], None]) -> None:
        """Brings a deployment's records up to date, before anything reads them or its state.

        `settle` is called once the store is open, which may be what unlocks this machine's records.
        """
        with runner_lock.holding(self._exchanging):
            if key not in self._joined:
                self._joined.add(key)
                self._exchange(key, connect, settle)

    def _exchange(self, key: str, connect: Callable[[], "Team"], settle: Callable[[], None]) -> None:
        with contextlib.suppress(Unreachable):  # A query only reads the state. The screen warns of the store.
            connect()
        with contextlib.suppress(Unreachable):
            settle()
            if self.team:
                self.team.read_journals([key], newest_runs=1)


class JobSharing(Sharing):
    """A job's link to the team's records. If the job `changes` things, it holds each lease and uploads its records."""

    def __init__(
        self,
        stages: StagesFile,
        store: Store,
        job: StoredJob,
        report: Reporter,
        pause: Callable[[float], None],
        *,
        changes: bool,
    ) -> None:
        super().__init__(stages, store)
        self._timeout = stages.lease_timeout
        self._job = job
        self._report = report
        self._pause = pause
        self._changes = changes
        self._is_published = False
        self._stepped_on: set[str] = set()  # the deployments whose records may have changed since the last upload
        self._found_dead: set[str] = set()  # the IDs of jobs whose heartbeat has been watched

    def _exchange(self, key: str, connect: Callable[[], "Team"], settle: Callable[[], None]) -> None:
        from tfstages.store.shared.lease import Holder

        team = connect()
        self._store.blobs.encrypt_if_asked(self._store.local.run_lock)
        started = self._job.started
        assert started
        settle()
        if not self._changes:
            team.read_journals([key], self._recent_runs)
            team.read_facts(key)
            return
        own = Holder(started.id, started.command, started.user, started.host, started.at, team.origin, self._timeout)
        team.take_lease(key, own, self._watch if started.command == "recover" else None)
        if sent := team.catch_up([key]):
            self._report.say(f"Sent {count(sent, 'earlier job')} to {self._location}.")
        if max(team.mirror.exchanged().intersection(self._store.jobs_of(key)), default="") > self._job.id:
            raise Refused(OVERTAKEN)
        self._is_published = True
        team.publish(self._job)

    def _watch(self, holder: "Holder", lease: "Lease") -> None:
        """Returns once a holder's heartbeat has stood still for its timeout. Raises Refused if it is alive."""
        if holder.job in self._found_dead:  # One heartbeat renews all of a job's leases.
            return
        reason = f"{holder}. Its lease is taken over if its heartbeat stays silent for {duration(holder.timeout)}."
        self._report.waiting(reason, holder.timeout)
        deadline = time.monotonic() + holder.timeout
        while (now := lease.holder()) == holder and time.monotonic() < deadline:
            self._pause(holder.timeout / _LOOKS_PER_TIMEOUT)
        self._report.waiting("")
        if now and now != holder and not now.is_released:
            raise Refused(f"{now}, and is alive. Nothing was changed.")
        self._found_dead.add(holder.job)

    def interrupted_jobs(self) -> list[StoredJob]:
        """Returns this machine's interrupted jobs, and colleagues' on the deployments that the job has opened."""
        found = {job.id: job for job in self._store.interrupted_jobs()}
        if not self._location:
            return list(found.values())
        if self.team is None:
            return [job for job in found.values() if not job.control.is_elsewhere]
        mirror = self.team.mirror
        # Runs on another deployment can have come after one of these.
        for job in map(self._store.job, mirror.jobs("unfinished") | mirror.jobs("unsent")):
            if job.started and job.started.needs_recovery and not (job.control.is_alive() or job.has_ended()):
                found[job.id] = job
        # The copy here of another deployment's journal can be out of date.
        return [
            job
            for _, job in sorted(found.items(), reverse=True)
            if not (job.control.is_elsewhere and self._joined.isdisjoint(job.deployments))
        ]

    def require_lease(self, key: str) -> None:
        """Raises Refused unless the job is sure to hold a deployment's lease."""
        if self.team and self.team.leased:
            with runner_lock.waiting():
                self.team.check(key)

    def before_step(self, key: str, under_way: Callable[[], set[str]]) -> None:
        """Uploads the checkpoint of a step on a deployment. Raises Refused unless that worked under its lease.

        Other roots go on meanwhile, which is safe since the upload reads only whole files. `under_way` returns the
        deployments with a step that has not ended, whose records the next upload has to take too.
        """
        if not (self.team and (joined := self._job.joined())):
            return
        self._store.job(joined.id).fingerprints(key).load()  # Recording the step must not depend on the store.
        with runner_lock.holding(self._exchanging):
            unfinished = under_way()
            self._stepped_on |= unfinished
            with runner_lock.waiting():
                self.team.send(self._job, key, self._stepped_on)
            self._stepped_on = unfinished

    def adopt(self, interrupted: StoredJob) -> None:
        """Has an interrupted job uploaded once this one has ended it."""
        if self.team:
            self.team.adopt(interrupted)

    def finish(self, last_line: bytes = b"") -> None:
        """Uploads the rest of the job with the line that will end its journal, and gives up the leases."""
        if self.team is None:
            return
        try:
            if self._is_published and not self.team.finish(self._job, last_line):
                self._report.say("This run had lost its lease. See `tfstages history` for what followed.", "warning")
        except (Refused, OSError) as error:
            self._report.say(f"{error} This run's records are kept here, and the next command sends them.", "warning")
        finally:
            self.team.release()
