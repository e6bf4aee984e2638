"""Brings the team's records here for a front end. It runs `init` for a root that they do not list."""

import contextlib
import os
import tempfile
import time
from collections.abc import Container
from pathlib import Path

from tfstages.estate.records import Estate
from tfstages.local.files import try_lock
from tfstages.local.job_control import user_name
from tfstages.model.commands import Command, Init, OnStages
from tfstages.model.errors import Failed, Stop
from tfstages.model.secrets import Secrets
from tfstages.model.selection import roots_needed
from tfstages.model.stages import StagesFile
from tfstages.records.jobs import new_id
from tfstages.runner.job.context import Context
from tfstages.runner.job.reporter import Reporter
from tfstages.runner.root import deployment, estate_access, init
from tfstages.runner.root.workdir import Workdir
from tfstages.store.layout import Store
from tfstages.store.shared.lease import Holder
from tfstages.store.shared.team import SENDING, LeaseHeld, Team
from tfstages.terraform.engine import EngineError, Engines


class NotInitialised(Failed):
    """The first root's `init` failed, so it is not known whose records to read."""


class TeamRecords:
    """A connection to the shared store, for one stages file's roots."""

    def __init__(self, stages: StagesFile, engines: Engines, needed: Container[str] | None = None) -> None:
        """Of the roots that the records do not list, only those that are `needed`, by default all, are initialised."""
        self._stages = stages
        self._needed = stages.roots if needed is None else needed
        self._keys: list[str] = []
        self.store = Store(stages.path)
        self.store.create()
        secrets = Secrets()
        with tempfile.TemporaryDirectory(prefix="query-", dir=self.store.local.home) as scratch:
            context = Context(stages, self.store, engines, Path(scratch), secrets, Reporter(secrets, lambda _: None))
            try:
                self.team = self._connect(context)
            except Stop as error:
                error.args = (secrets.scrub(str(error)),)
                raise

    def _connect(self, context: Context) -> Team:
        try:
            self.estate = estate = estate_access.connected(context)
        except EngineError as error:
            raise NotInitialised(f"The shared records cannot be read yet. {error}") from None
        listed = {key: root for label, root in self._stages.roots.items() if (key := estate.key(label))}
        self.store.learn(listed)
        self._keys += [*listed, *(former.key for former in estate.former())]
        for label, root in self._stages.roots.items():
            if estate.key(label) or label not in self._needed:
                continue
            try:
                init.ensure(workdir := Workdir(context, root))
            except EngineError as error:
                if label == next(iter(self._stages.roots)):
                    raise NotInitialised(f"The shared records cannot be read yet. {error}") from None
                continue  # An earlier stage may have to make its backend.
            context.secrets.learn_credentials(workdir.backend.settings)
            init.check_against_manual_init(workdir)
            try:
                deployment.settle(context, label, workdir)
            except EngineError as error:
                raise NotInitialised(f"The shared records cannot be read yet. {error}") from None
            self._keys.append(workdir.key)
            estate.note_opened(label, workdir.key)
        assert context.sharing.team
        return context.sharing.team

    def refresh(self, newest_runs: int | None = None) -> list[Holder]:
        """Downloads the new journals, or those of the `newest_runs`, and returns who holds a lease."""
        return self.team.read_journals(self._keys, newest_runs)

    def send_leftovers(self) -> int:
        """Uploads the jobs that the team lacks, unless a run is live. Returns how many it sent."""
        team, store = self.team, self.store
        if not team.has_leftovers(self._keys) or (lock := try_lock(store.local.run_lock)) is None:
            return 0
        who = user_name(), os.uname().nodename
        own = Holder(new_id(0), SENDING, *who, time.time(), team.origin, self._stages.lease_timeout)
        try:
            with contextlib.suppress(LeaseHeld):
                store.blobs.encrypt_if_asked(store.local.run_lock)
                unsent = {
                    key for job in store.jobs() if job.id not in team.mirror.jobs("same") for key in job.deployments
                }
                for key in (keys := [key for key in self._keys if key in unsent]):
                    team.take_lease(key, own)
                return team.catch_up(keys)
            return 0
        finally:
            team.release()
            os.close(lock)


def catch_up(stages: StagesFile, command: Command, engines: Engines) -> Estate | None:
    """Reads the team's jobs, so that a new one is numbered after them. Raises Refused if it could not get its lease.

    Returns the team's estate, if that could be read.
    """
    if isinstance(command, Init):
        return None
    needed = roots_needed(stages, command)
    try:
        records = TeamRecords(stages, engines, needed)
    except NotInitialised:  # The job meets the same error, and reports it in full.
        return None
    takes_all = len(needed) == len(stages.roots) and not (isinstance(command, OnStages) and command.changed)
    holders = records.refresh(newest_runs=1)
    if not holders:
        records.send_leftovers()
    elif command.needs_recovery and takes_all and holders[0].origin != records.team.origin:
        raise LeaseHeld(holders[0])
    return records.estate
