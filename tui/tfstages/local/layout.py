"""Where things are in `.tfstages/local/`."""

import hashlib
import os
import time
from pathlib import Path

from tfstages.local.files import private_dir, write_private
from tfstages.local.job_control import JobControl


class LocalDeployment:
    """A deployment's local files, which every stages file in the folder shares."""

    def __init__(self, folder: Path) -> None:
        self.lock = folder / "lock"
        self.holder = folder / "holder"  # says who has the lock
        self.written = folder / "written.json"  # the files in this checkout that resources wrote


class LocalFiles:
    """The local files of one stages file."""

    def __init__(self, folder: Path, stages_file: str) -> None:
        self._folder = folder
        self.home = folder / "files" / stages_file
        self.run_lock = self.home / "lock"
        self.labels = self.home / "labels.json"  # what the stages file calls the root of each deployment
        self.environments = self.home / "environments.json"  # and which environment each is in
        self._turned_away = folder / "turned-away"
        self.plugin_cache_lock = folder / "init.lock"

    def note_turned_away(self) -> None:
        """Notes that an apply has just been refused before it had a job, as for a mistyped flag."""
        write_private(self._turned_away, str(time.time()).encode())

    def turned_away_at(self) -> float | None:
        """Returns when an apply was last refused before it had a job, if one was."""
        return float(self._turned_away.read_text()) if self._turned_away.exists() else None

    def init_lock(self, root: str) -> Path:
        """Returns the lock around `init` in a root module's folder."""
        return private_dir(self._folder / "init") / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]

    def job(self, job_id: str) -> JobControl:
        """Returns a job's local folder."""
        return JobControl(self._folder / "jobs" / job_id)

    def deployment(self, key: str) -> LocalDeployment:
        """Returns a deployment's local files."""
        return LocalDeployment(self._folder / "deployments" / key)

    def last_key(self, setting: str) -> Path:
        """Returns the file that has the key which a root last had here, on one backend and workspace."""
        return self._folder / "keys" / setting

    def is_exchanged(self, job_id: str) -> bool:
        """Whether any shared store has a job, or is due to get it."""
        return any(self._folder.glob(f"shared/*/*/{job_id}"))

    def shared(self, identity: str) -> Path:
        """Returns the folder that notes what has been exchanged with one store of shared records."""
        return self._folder / "shared" / identity

    def seen_store(self, location: str) -> Path:
        """Returns the file whose being there says that a store has been seen at a location."""
        return self._folder / "shared" / f"seen-{hashlib.sha256(os.fsencode(location)).hexdigest()[:16]}"

    def data_dir(self, name: str) -> Path:
        """Returns the `TF_DATA_DIR` of one backend, making it if need be."""
        return private_dir(self.home / "data" / name)

    def displaced(self, job_number: int) -> Path:
        """Returns the folder for edited files that a job had to overwrite."""
        return self.home / "displaced" / str(job_number)
