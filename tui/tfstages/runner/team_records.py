"""Brings the team's records here for a front end. It runs `init` if need be, to learn each root's backend."""

import contextlib
import os
import tempfile
import time
from pathlib import Path

from tfstages.local.files import try_lock
from tfstages.local.job_control import user_name
from tfstages.model.commands import Command, Init
from tfstages.model.errors import Failed, Stop
from tfstages.model.secrets import Secrets
from tfstages.model.stages import StagesFile
from tfstages.records.jobs import new_id
from tfstages.runner.job.context import Context
from tfstages.runner.job.reporter import Reporter
from tfstages.runner.root import deployment
from tfstages.runner.root.workdir import Workdir
from tfstages.store.layout import Store
from tfstages.store.shared.lease import Holder
from tfstages.store.shared.team import SENDING, LeaseHeld, Team
from tfstages.terraform.engine import EngineError, Engines


class NotInitialised(Failed):
    """The first root's `init` failed, so it is not known whose records to read."""


class TeamRecords:
    """A connection to the shared store, for one stages file's roots."""

    def __init__(self, stages: StagesFile, engines: Engines) -> None:
        self._stages = stages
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
        for label, root in self._stages.roots.items():
            workdir = Workdir(context, root)
            try:
                workdir.ensure_initialised()
            except EngineError as error:
                if context.sharing.team is None:
                    raise NotInitialised(f"The shared records cannot be read yet. {error}") from None
                continue  # An earlier stage may have to make its backend.
            context.secrets.learn_credentials(workdir.backend.settings)
            workdir.check_against_manual_init()
            context.sharing.connect(workdir.backend, workdir.variables, workdir.directory)
            try:
                deployment.settle(context, label, workdir)
            except EngineError as error:
                raise NotInitialised(f"The shared records cannot be read yet. {error}") from None
            self._keys.append(workdir.key)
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
                for key in self._keys:
                    team.take_lease(key, own)
                return team.catch_up(self._keys)
            return 0
        finally:
            team.release()
            os.close(lock)


def catch_up(stages: StagesFile, command: Command, engines: Engines) -> None:
    """Reads the team's jobs, so that a new one is numbered after them. Raises Refused if it could not get its lease."""
    if isinstance(command, Init):
        return
    try:
        records = TeamRecords(stages, engines)
    except NotInitialised:  # The job meets the same error, and reports it in full.
        return
    holders = records.refresh(newest_runs=1)
    if not holders:
        records.send_leftovers()
    elif command.needs_recovery and holders[0].origin != records.team.origin:
        raise LeaseHeld(holders[0])
