"""A job's deployments, and the run that the job belongs to."""

import contextlib
import os
from collections.abc import Iterator

from tfstages.model import events
from tfstages.model.errors import Refused
from tfstages.model.run import Run
from tfstages.runner import git, preflight, troubles
from tfstages.runner.deployment import Deployment
from tfstages.runner.job import Job
from tfstages.runner.planner import Planner
from tfstages.store import history
from tfstages.store.files import try_lock, write_private
from tfstages.store.jobs import JobFolder
from tfstages.store.layout import describe_holder
from tfstages.terraform.engine import EngineError


class Fleet:
    def __init__(self, job: Job) -> None:
        self._job = job
        self.planners: dict[str, Planner] = {}
        self._opened: list[Deployment] = []
        self._locks: dict[str, int] = {}

    def open(self, label: str) -> Deployment:
        """Connected and locked, but not yet checked for troubles."""
        job = self._job
        deployment = Deployment(job, job.stages.roots[label])
        self._opened.append(deployment)
        deployment.connect(needs_graph=job.request.command in ("plan", "apply", "retry"))
        if deployment.key not in self._locks:
            if (lock := try_lock(deployment.files.lock)) is None:
                holder = (
                    deployment.files.holder.read_text() if deployment.files.holder.exists() else "another run is live"
                )
                raise Refused(f"{holder}, on the same root, backend and workspace.")
            self._locks[deployment.key] = lock
            holder = f"{describe_holder(job.folder)} from {os.path.basename(job.stages.path)}"
            write_private(deployment.files.holder, holder.encode(), durable=False)
        return deployment

    def __getitem__(self, label: str) -> Planner:
        if label not in self.planners:
            job = self._job
            expected = job.run.deployments.get(label) if job.board.joined else None
            deployment = self.open(label)
            if expected not in (None, deployment.key):
                raise Refused(f"{label or 'The root'} is now on another backend or workspace than when the run began.")
            troubles.refuse_if_any(job, deployment)
            self.planners[label] = Planner(job, deployment)
            if job.request.command != "plan":
                troubles.remember_state(job, deployment)
        return self.planners[label]

    def connect_all(self) -> None:
        """A later root's backend may be something that an earlier stage has yet to make."""
        for position, label in enumerate(self._job.stages.roots):
            try:
                self[label]
            except EngineError as error:
                if position == 0:
                    raise
                self._job.say(f"{label} cannot be read yet, and is checked when its turn comes. {error}", "warning")
        if (latest := self.latest_run()) and latest[0].is_open:
            self._job.open_run = latest[0]
        if self._job.stages.protect and len(self.planners) == len(self._job.stages.roots):
            with contextlib.suppress(EngineError):  # A broken configuration must not stand in the way of a rollback.
                preflight.check_protect(list(self.planners.values()))

    def release(self) -> None:
        for deployment in self._opened:
            deployment.close()
        while self._locks:
            os.close(self._locks.popitem()[1])

    def earlier_runs(self) -> Iterator[tuple[Run, list[JobFolder]]]:
        """Newest first, leaving out those on another backend or workspace."""
        keys = {label: planner.deployment.key for label, planner in self.planners.items()}
        for jobs in history.runs(self._job.store):
            run = history.fold(jobs).run
            shared = run.deployments.keys() & keys.keys() if run else set()
            if run and shared and all(run.deployments[label] == keys[label] for label in shared):
                yield run, jobs

    def latest_run(self) -> tuple[Run, list[JobFolder]] | None:
        """The one that a retry or a resume is about. A run that came to nothing does not hide an open one."""
        return next(
            (
                (run, jobs)
                for run, jobs in self.earlier_runs()
                if run.completed or run.changed_something or run.failed_stage
            ),
            None,
        )

    def join(self, asked: list[str], *, resume: bool = True) -> None:
        job = self._job
        commit = git.head(job.store.folder)
        if resume and (latest := self.latest_run()) and latest[0].is_open:
            job.join(latest[1], events.RunJoined(latest[0].id, False, asked, commit))
            job.ask_for(asked)
            return
        newest = next(history.runs(job.store), None)
        joined = newest[0].joined() if newest else None
        job.join([], events.RunJoined(joined.run + 1 if joined else 1, True, asked, commit))
