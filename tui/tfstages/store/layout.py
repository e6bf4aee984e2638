"""Where things are in `.tfstages/`. docs/architecture.md describes the format."""

import os
import time
from pathlib import Path

from tfstages.model.errors import Refused
from tfstages.store.files import private_dir, write_private
from tfstages.store.jobs import JobFolder, user_name

FORMAT = 1


class Store:
    """One stages file's records."""

    def __init__(self, stages_path: str | Path) -> None:
        path = Path(os.path.abspath(stages_path))
        self.folder = path.parent.resolve()
        self.base = self.folder / ".tfstages"
        self.home = self.base / "files" / path.name
        self.lock = self.home / "lock"
        self._jobs = self.home / "jobs"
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
        if written != str(FORMAT):
            raise Refused(
                f"{self.base} has format {written}, and this tfstages reads format {FORMAT}. Upgrade tfstages."
            )

    def create(self) -> None:
        private_dir(self._jobs)
        self.base.chmod(0o700)  # an archive or a CI cache may have widened it
        for name, content in ((".gitignore", "*\n"), ("format", f"{FORMAT}\n")):
            if not (self.base / name).exists():
                write_private(self.base / name, content.encode())

    def deployment(self, key: str) -> Path:
        """Shared by every stages file here that resolves to the same root, backend and workspace."""
        return private_dir(self.base / "deployments" / key)

    def job(self, number: int) -> JobFolder:
        return JobFolder(self._jobs / str(number))

    def job_numbers(self) -> list[int]:
        try:
            return sorted(int(name) for name in os.listdir(self._jobs) if name.isdigit())
        except FileNotFoundError:
            return []

    def jobs(self) -> list[JobFolder]:
        return list(map(self.job, self.job_numbers()))

    def latest_job(self) -> JobFolder | None:
        numbers = self.job_numbers()
        return self.job(numbers[-1]) if numbers else None

    def live_job(self) -> JobFolder | None:
        job = self.latest_job()
        return job if job and job.is_alive() else None


def describe_holder(job: JobFolder | None) -> str:
    if job is None or job.started is None:
        return "another tfstages is starting"
    started = job.started
    since = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(started.at))
    return f"{started.user}@{started.host} has been running {started.request.command} since {since}"
