"""One job's folder: its journal, and the requests that front ends leave for its runner."""

import os
import pwd
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from tfstages.model.events import Event, JobEnded, JobStarted, RunJoined
from tfstages.store import journal
from tfstages.store.files import is_locked


def user_name(uid: int | None = None) -> str:
    uid = os.geteuid() if uid is None else uid
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:  # containers often run under an id with no name
        return str(uid)


class JobFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.number = int(path.name)
        self.journal = path / "journal.jsonl"
        self.alive_lock = path / "alive"
        self.scratch = path / "scratch"  # plans and raw output; removed when the job ends
        self.checkpoints = path / "checkpoints"
        self._requests = path / "requests"

    def is_alive(self) -> bool:
        return is_locked(self.alive_lock)

    def events(self, *, logs: bool = False) -> Iterator[Event]:
        return journal.read(self.journal, logs=logs)

    @cached_property
    def started(self) -> JobStarted | None:
        first = next(self.events(), None)
        return first if isinstance(first, JobStarted) else None

    def joined(self) -> RunJoined | None:
        return next((event for event in self.events() if isinstance(event, RunJoined)), None)

    def has_ended(self) -> bool:
        return any(isinstance(event, JobEnded) for event in self.events())

    def prepare_requests(self) -> None:
        self._requests.mkdir(mode=0o700)

    def answer(self, review: int, approve: bool) -> bool:
        """False if it has been answered already. A short symbolic link is atomic and needs no free block."""
        return self._request(f"answer-{review}", f"{'yes' if approve else 'no'} {user_name()}")

    def answer_to(self, review: int) -> tuple[bool, str] | None:
        if (answer := self._requested(f"answer-{review}")) is None:
            return None
        verdict, _, who = answer.partition(" ")
        return verdict == "yes", who

    def cancel(self, *, force: bool = False) -> None:
        self._request("cancel", user_name())
        if force:
            self._request("force", user_name())

    @property
    def cancel_requested(self) -> bool:
        return self._requested("cancel") is not None

    @property
    def force_requested(self) -> bool:
        return self._requested("force") is not None

    def _request(self, name: str, content: str) -> bool:
        try:
            (self._requests / name).symlink_to(content)
        except FileExistsError:
            return False
        return True

    def _requested(self, name: str) -> str | None:
        try:
            return os.readlink(self._requests / name)
        except FileNotFoundError:
            return None
