"""Opens `.tfstages/` for one stages file, and finds its jobs and runs. docs/architecture.md describes the format."""

import copy
import json
import os
import shutil
import time
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from tfstages.local.files import private_dir, write_private
from tfstages.local.job_control import user_name
from tfstages.local.layout import LocalFiles
from tfstages.model.errors import Refused
from tfstages.model.events import Event
from tfstages.model.stages import Root
from tfstages.records.blobs.folder import FolderBlobs
from tfstages.records.blobs.store import BlobStore
from tfstages.records.deployments import DeploymentRecords
from tfstages.records.jobs import JobRecord, journal_name
from tfstages.records.labels import Labels
from tfstages.store.vault import Vault

FORMAT = 3


class StoredJob(JobRecord):
    """A job's records, with the local folder through which its runner is reached."""

    def __init__(
        self, blobs: BlobStore, job_id: str, journal: Path, local: LocalFiles, selected: Collection[str] = ()
    ) -> None:
        super().__init__(blobs, job_id, journal, partial(_labels_of, local), selected)
        self.control = local.job(job_id)


def _labels_of(local: LocalFiles) -> Labels:
    return Labels(_labels_in(local.labels), _labels_in(local.environments))


def _labels_in(file: Path) -> dict[str, str]:
    return json.loads(file.read_bytes()) if file.exists() else {}


def events_of(jobs: Iterable[JobRecord]) -> Iterator[Event]:
    """Returns these jobs' events in order, without their log lines."""
    return (event for job in jobs for event in job.events())


def runs_among(newest_first: Iterable[StoredJob]) -> Iterator[list[StoredJob]]:
    """Returns the whole runs among some jobs, oldest job first and newest run first."""
    gathered: dict[str, list[StoredJob]] = {}
    for job in newest_first:
        if joined := job.joined():
            gathered.setdefault(joined.id, []).insert(0, job)
            if joined.first:
                yield gathered.pop(joined.id)


def describe_holder(job: JobRecord | None) -> str:
    """Returns who has been running a job, where and since when."""
    if job is None or job.started is None:
        return "another tfstages is starting"
    started = job.started
    since = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(started.at))
    return f"{started.user}@{started.host} has been running {started.command} since {since}"


class Store:
    """One stages file's view of `.tfstages/`: its own jobs, and any other file's on the same states.

    Opening it migrates an older format, and refuses a newer one. With `environments`, it has only their runs.
    """

    def __init__(self, stages_path: str | Path, environments: Collection[str] = ()) -> None:
        self._environments = environments
        path = Path(os.path.abspath(stages_path))
        self.folder = path.parent.resolve()
        self.base = self.folder / ".tfstages"
        self.plain = FolderBlobs(self.base / "records")  # journals, and the lists of them and of the roots
        self.blobs = Vault(self.base)
        self.local = LocalFiles(self.base / "local", path.name)
        self._index = f"files/{path.name}"
        self.hidden: Container[str] = ()  # the IDs of shared jobs that are not about what is being looked at
        self._check()
        if len(self.plain.list("files")) > 1:
            self._take_in(_labels_in(self.local.labels))

    def _check(self) -> None:
        try:
            owner = self.base.stat().st_uid
            if owner != os.geteuid():
                name = user_name(owner)
                raise Refused(
                    f"{self.base} belongs to {name}, and only they can read or steer its runs. "
                    f"To take over, run as them (sudo -u {name}), or have the folder's owner changed."
                )
            written = (self.base / "format").read_text().strip()
        except (FileNotFoundError, NotADirectoryError):
            return
        if written not in map(str, range(1, FORMAT + 1)):
            raise Refused(
                f"{self.base} has format {written}, and this tfstages reads format {FORMAT}. Upgrade tfstages."
            )
        if written != str(FORMAT) or (self.base / "files").exists():
            from tfstages.store.migration.local import migrate  # needed once, and slow to import

            migrate(self.base)

    def unselected(self) -> "Store":
        """Returns the same store, with the runs of every environment."""
        whole = copy.copy(self)
        whole._environments = ()
        return whole

    def create(self) -> None:
        """Makes `.tfstages/` if it is missing."""
        private_dir(self.local.home)
        self.base.chmod(0o700)  # an archive or a CI cache may have widened it
        for name, content in ((".gitignore", "*\n"), ("format", f"{FORMAT}\n")):
            if not (self.base / name).exists():
                write_private(self.base / name, content.encode())

    def deployment(self, key: str) -> DeploymentRecords:
        """Returns a deployment's records."""
        return DeploymentRecords(self.blobs, key)

    def job(self, job_id: str) -> StoredJob:
        """Returns the job with this ID."""
        return StoredJob(self.blobs, job_id, self.plain.path(journal_name(job_id)), self.local, self._environments)

    def learn(self, roots: Mapping[str, Root]) -> None:
        """Notes which of the stages file's roots some deployments are, by key. Their history is then the file's too."""
        labels = {key: root.label for key, root in roots.items()}
        environments = {key: root.environment for key, root in roots.items()}
        for file, new in ((self.local.labels, labels), (self.local.environments, environments)):
            known = _labels_in(file)
            if any(known.get(key, None if new is labels else "") != value for key, value in new.items()):
                write_private(file, json.dumps(known | new).encode(), durable=False)
        self._take_in(roots)

    def _take_in(self, keys: Iterable[str]) -> None:
        for job_id in {job_id for key in keys for job_id in self.jobs_of(key)} - set(self.plain.list(self._index)):
            self.add_job(self.job(job_id))

    def add_job(self, job: JobRecord) -> None:
        """Lists a job under this stages file. From then on, readers see it."""
        self.plain.put(f"{self._index}/{job.id}", b"", durable=False)

    def add_job_to(self, key: str, job_id: str) -> None:
        """Lists a job as one that may change a deployment."""
        self.plain.put(f"histories/{key}/{job_id}", b"", durable=False)

    def jobs_of(self, key: str) -> list[str]:
        """Returns the IDs of the jobs that are listed under a deployment, oldest first."""
        return self.plain.list(f"histories/{key}")

    def move_history(self, old: str, new: str) -> None:
        """Lists a deployment's jobs under its new key."""
        for job_id in self.jobs_of(old):
            self.add_job_to(new, job_id)
        self.plain.delete(f"histories/{old}")

    def listings(self, job: JobRecord) -> list[str]:
        """Returns the folders that list a job."""
        folders = [f"histories/{key}" for key in job.deployments]
        folders += [f"files/{name}" for name in self.plain.list("files")]
        return [folder for folder in folders if self.plain.size(f"{folder}/{job.id}") is not None]

    def list_like(self, job: JobRecord, original: JobRecord) -> None:
        """Lists a job wherever another is listed."""
        for folder in self.listings(original):
            self.plain.put(f"{folder}/{job.id}", b"", durable=False)

    def owners_of(self, job: JobRecord) -> list[str]:
        """Returns the names of the stages files that list a job."""
        return [folder.removeprefix("files/") for folder in self.listings(job) if folder.startswith("files/")]

    def delete_job(self, job: StoredJob) -> None:
        """Deletes all that is stored about a job."""
        self.delete_checkpoints(job)
        self.delete_journal(job)

    def delete_checkpoints(self, job: StoredJob) -> None:
        """Deletes all that is stored about a job, but for its journal."""
        self.blobs.delete(f"jobs/{job.id}" if self.blobs.is_encrypted else f"jobs/{job.id}/checkpoints")

    def delete_journal(self, job: StoredJob) -> None:
        """Deletes a job that has no checkpoints, which takes no passphrase."""
        for folder in self.listings(job):
            self.plain.delete(f"{folder}/{job.id}")
        self.plain.delete(f"jobs/{job.id}")
        shutil.rmtree(job.control.path, ignore_errors=True)

    def all_job_ids(self) -> list[str]:
        """Returns the IDs of all the jobs in the folder, whichever stages file started them, oldest first."""
        return [name for name in self.plain.list("jobs") if name.partition("-")[0].isdigit()]

    def job_ids(self) -> list[str]:
        """Returns the IDs of this stages file's jobs, oldest first."""
        names = self.plain.list(self._index)
        return [name for name in names if name.partition("-")[0].isdigit() and name not in self.hidden]

    def jobs(self) -> list[StoredJob]:
        """Returns this stages file's jobs, oldest first."""
        return list(map(self.job, self.job_ids()))

    def _newest_first(self) -> Iterator[StoredJob]:
        return map(self.job, reversed(self.job_ids()))

    def latest_job(self) -> StoredJob | None:
        """Returns the newest job, if there is one."""
        return next(self._newest_first(), None)

    def job_after(self, job: JobRecord) -> StoredJob | None:
        """Returns the job that came next, if one has."""
        return next((self.job(other) for other in self.job_ids() if other > job.id), None)

    def live_job(self) -> StoredJob | None:
        """Returns the job whose runner is running, if there is one."""
        job = self.latest_job()
        return job if job and job.control.is_alive() else None

    def runs(self) -> Iterator[list[StoredJob]]:
        """Returns each run's jobs, oldest job first and newest run first. It reads only as far back as is asked for."""
        runs = runs_among(self._newest_first())
        return (
            [job for job in jobs if job.is_selected] for jobs in runs if jobs[0].is_selected or not jobs[-1].has_ended()
        )

    def run_of(self, job: StoredJob) -> list[StoredJob]:
        """Returns the jobs of the run that a job belongs to, or just the job if it belongs to none."""
        return self._run_with(job) or [job]

    def _run_with(self, job: StoredJob) -> list[StoredJob] | None:
        return next((jobs for jobs in self.runs() if any(other.id == job.id for other in jobs)), None)

    def current_jobs(self) -> list[StoredJob]:
        """Returns the jobs of the run last worked on, then any later ones that belong to no run, such as a plan."""
        later: list[StoredJob] = []
        for job in (job for job in self._newest_first() if job.is_selected):
            if job.joined():
                if (jobs := self._run_with(job)) is None and self._environments:  # Its run was for other environments.
                    continue
                return (jobs or [job]) + later
            later.insert(0, job)
        return later

    def interrupted_jobs(self) -> list[StoredJob]:
        """Returns the jobs that could have changed something, and whose runner went without ending them."""
        found = []
        for job in self._newest_first():
            if job.control.is_alive() or job.started is None or not job.started.needs_recovery:
                continue
            if not job.has_ended():
                found.append(job)
            elif job.joined():
                break  # It could not have joined a run while an earlier job was unresolved.
        return found
