"""The link between a job's runner and its front ends: a lock that shows it is alive, and answers and cancels."""

import os
import pwd
import time
from pathlib import Path
from typing import NamedTuple

from tfstages.local.files import is_locked, private_dir, write_private
from tfstages.model.errors import Refused


def user_name(uid: int | None = None) -> str:
    """Returns a Unix user's name, by default this process's."""
    uid = os.geteuid() if uid is None else uid
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:  # containers often run under an id with no name
        return str(uid)


class Answer(NamedTuple):
    """A person's answer to a review."""

    approved: bool
    who: str
    exclusion: str = ""  # what to hold back, before planning again


class JobControl:
    """One job's local folder."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.alive_lock = path / "alive"
        self.crash_output = path / "runner.err"
        self.scratch = path / "scratch"  # plans, raw output and checkouts; removed when the job ends
        self._requests = path / "requests"
        self._heartbeat = path / "heartbeat"  # of a runner on another machine: its last beat, and when that runs out

    def create(self) -> None:
        """Makes the folder, so that a request can be left even once the disk is full."""
        private_dir(self._requests)

    def is_alive(self) -> bool:
        """Whether the job's runner is running."""
        return is_locked(self.alive_lock) or self._last_beat()[1] > time.time()

    @property
    def is_elsewhere(self) -> bool:
        """Whether the job was started on another machine, and so can only be watched."""
        return not self._requests.exists()

    def _last_beat(self) -> tuple[int, float]:
        try:
            beat, until = self._heartbeat.read_text().split()
        except FileNotFoundError:
            return -1, 0.0
        return int(beat), float(until)

    def note_beat(self, beat: int, timeout: float) -> None:
        """Counts a runner elsewhere as alive for `timeout` seconds from when a beat is first seen, by this clock."""
        if beat != self._last_beat()[0]:
            write_private(self._heartbeat, f"{beat} {time.time() + timeout}".encode(), durable=False)

    def note_stopped(self) -> None:
        """Counts a runner elsewhere as gone."""
        self._heartbeat.unlink(missing_ok=True)

    def apply_output(self, step: int) -> Path:
        """Returns the file that the engine writes to during a step."""
        return self.scratch / f"apply-{step}.out"

    def answer(self, review: int, approve: bool) -> bool:
        """Approves or declines a review. Returns False if someone else has answered it first."""
        return self._request(f"answer-{review}", f"{'yes' if approve else 'no'} {user_name()}")

    def hold_back(self, review: int, exclusion: str) -> bool:
        """Asks for a new plan without some of a review's changes. Returns False if it has been answered already."""
        return self._request(f"answer-{review}", f"no {user_name()}\n{exclusion}")

    def answer_to(self, review: int) -> Answer | None:
        """Returns a review's answer, or None if it has none yet."""
        if (answer := self._requested(f"answer-{review}")) is None:
            return None
        first_line, _, exclusion = answer.partition("\n")
        verdict, _, who = first_line.partition(" ")
        return Answer(verdict == "yes", who, exclusion)

    def end_watch(self, watch: int) -> None:
        """Asks the runner to take a watch as passed, without waiting for its time to be up."""
        self._request(f"end-watch-{watch}", user_name())

    def watch_ended_by(self, watch: int) -> str | None:
        """Returns who has asked to end a watch early, if anyone has."""
        return self._requested(f"end-watch-{watch}")

    def cancel(self, *, force: bool = False) -> None:
        """Asks the runner to stop gracefully or, with `force`, to kill the engine."""
        self._request("cancel", user_name())
        if force:
            self._request("force", user_name())

    @property
    def cancel_requested(self) -> bool:
        """Whether someone has asked the runner to stop."""
        return self._requested("cancel") is not None

    @property
    def force_requested(self) -> bool:
        """Whether someone has asked the runner to kill the engine."""
        return self._requested("force") is not None

    def _request(self, name: str, content: str) -> bool:
        if self.is_elsewhere:
            raise Refused("That run was started elsewhere. It can be watched from here, but only steered from there.")
        # A short symbolic link is made atomically, and needs no free block on the disk.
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
