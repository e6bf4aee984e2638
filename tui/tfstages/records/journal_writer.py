"""Appends to a journal. In the runner only the reporter may import this, so that all text is masked on its way."""

import os
from pathlib import Path

import msgspec

from tfstages.local.files import open_private, private_dir
from tfstages.model import events
from tfstages.model.events import Event

_DURABLE = (events.JobStarted, events.StepStarted, events.StepEnded, events.Undone, events.JobEnded)


class JournalWriter:
    """Appends events. It never raises on a full disk, since a running apply must go on; it sets `behind` instead.

    `reserve` is a file that it deletes to make room for an event that recovery needs.
    """

    def __init__(self, path: Path, reserve: Path | None = None) -> None:
        private_dir(path.parent)
        self._descriptor = open_private(path, os.O_RDWR | os.O_APPEND)
        self._reserve = reserve
        self.behind = False
        size = os.fstat(self._descriptor).st_size
        torn = size > 0 and os.pread(self._descriptor, 1, size - 1) != b"\n"
        self._unwritten = bytearray(b"\n" if torn else b"")

    def append(self, event: Event) -> None:
        """Writes one event, and syncs it to the disk if recovery depends on it."""
        if self._unwritten and self.behind and isinstance(event, events.Log):
            return  # What room is left goes to the events that recovery needs.
        self._unwritten += msgspec.json.encode(event) + b"\n"
        durable = isinstance(event, _DURABLE)
        if not self._flush(durable) and durable and self._reserve:
            self._reserve.unlink(missing_ok=True)
            self._flush(durable)

    def _flush(self, durable: bool) -> bool:
        try:
            while self._unwritten:
                del self._unwritten[: os.write(self._descriptor, self._unwritten)]
            if durable:
                os.fsync(self._descriptor)
        except OSError:
            self.behind = True
            return False
        return True

    def close(self) -> None:
        """Closes the file."""
        os.close(self._descriptor)
