"""Opens `.tfstages/` for one stages file, and finds its jobs and runs. docs/architecture.md describes the format."""

import os
import shutil
import time
from collections.abc import Container, Iterable, Iterator
from pathlib import Path

from tfstages.local.files import private_dir, write_private
from tfstages.local.job_control import JobControl, user_name
from tfstages.local.layout import LocalFiles
from tfstages.model.errors import Refused
from tfstages.model.events import Event
from tfstages.records.blobs.folder import FolderBlobs
from tfstages.records.blobs.store import BlobStore
from tfstages.records.deployments import DeploymentRecords
from tfstages.records.jobs import JobRecord, journal_name
from tfstages.store.vault import Vault

FORMAT = 2


class StoredJob(JobRecord):
    """A job's records, with the local folder through which its runner is reached."""

    def __init__(self, blobs: BlobStore, job_id: str, journal: Path, control: JobControl) -> None:
        super().__init__(blobs, job_id, journal)
        self.control = control


def events_of(jobs: Iterable[JobRecord]) -> Iterator[Event]:
    """Returns these jobs' events in order, without their log lines."""
    return (event for job in jobs for event in job.events())


def describe_holder(job: JobRecord | None) -> str:
    """Returns who has been running a job, where and since when."""
    if job is None or job.started is None:
        return "another tfstages is starting"
    started = job.started
    since = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(started.at))
    return f"{started.user}@{started.host} has been running {started.command} since {since}"


class Store:
    """One stages file's view of `.tfstages/`. Opening it migrates an older format, and refuses a newer one."""

    def __init__(self, stages_path: str | Path) -> None:
        path = Path(os.path.abspath(stages_path))
        self.folder = path.parent.resolve()
        self.base = self.folder / ".tfstages"
        self._plain = FolderBlobs(self.base / "records")  # journals, and the list of them
        self.blobs = Vault(self.base)
        self.local = LocalFiles(self.base / "local", path.name)
        self._index = f"files/{path.name}"
        self.hidden: Container[str] = ()  # the IDs of shared jobs that are not about what is being looked at
        self._check()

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
        if written not in ("1", str(FORMAT)):
            raise Refused(
                f"{self.base} has format {written}, and this tfstages reads format {FORMAT}. Upgrade tfstages."
            )
        if written == "1" or (self.base / "files").exists():
            from tfstages.store.migration import migrate  # needed once, and slow to import

            migrate(self.base)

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
        return StoredJob(self.blobs, job_id, self._plain.path(journal_name(job_id)), self.local.job(job_id))

    def add_job(self, job: JobRecord) -> None:
        """Lists a job under this stages file. From then on, readers see it."""
        self._plain.put(f"{self._index}/{job.id}", b"", durable=False)

    def delete_job(self, job: StoredJob) -> None:
        """Deletes all that is stored about a job."""
        self._plain.delete(f"{self._index}/{job.id}")
        self.blobs.delete(f"jobs/{job.id}")
        self.delete_journal(job)

    def delete_journal(self, job: StoredJob) -> None:
        """Deletes a job that has no checkpoints, which takes no passphrase."""
        self._plain.delete(f"{self._index}/{job.id}")
        self._plain.delete(f"jobs/{job.id}")
        shutil.rmtree(job.control.path, ignore_errors=True)

    def job_ids(self) -> list[str]:
        """Returns the IDs of this stages file's jobs, oldest first."""
        names = self._plain.list(self._index)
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
        gathered: dict[str, list[StoredJob]] = {}
        for job in self._newest_first():
            if joined := job.joined():
                gathered.setdefault(joined.id, []).insert(0, job)
                if joined.first:
                    yield gathered.pop(joined.id)

    def run_of(self, job: StoredJob) -> list[StoredJob]:
        """Returns the jobs of the run that a job belongs to, or just the job if it belongs to none."""
        return next((jobs for jobs in self.runs() if any(other.id == job.id for other in jobs)), [job])

    def current_jobs(self) -> list[StoredJob]:
        """Returns the jobs of the run last worked on, then any later ones that belong to no run, such as a plan."""
        later: list[StoredJob] = []
        for job in self._newest_first():
            if job.joined():
                return self.run_of(job) + later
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
