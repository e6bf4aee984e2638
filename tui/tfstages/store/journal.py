"""The append-only journal: one JSON event a line."""

import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from tfstages.model import events
from tfstages.model.events import Event
from tfstages.store.files import open_private

LOG_PREFIX = b'{"type":"log"'
_DURABLE = (events.JobStarted, events.StepStarted, events.StepEnded, events.Undone, events.JobEnded)
_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


def decode(line: bytes) -> Event | None:
    """None for a line torn by a crash."""
    try:
        return _decoder.decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def read(path: Path, *, logs: bool = False) -> Iterator[Event]:
    for _, line in Tail(path).lines():
        if (logs or not line.startswith(LOG_PREFIX)) and (event := decode(line)):
            yield event


class Tail:
    """Reads the whole lines that were added since the last call."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._offset = 0

    def lines(self) -> Iterator[tuple[int, bytes]]:
        try:
            file = self.path.open("rb")
        except FileNotFoundError:
            return
        with file:
            file.seek(self._offset)
            for line in file:
                if not line.endswith(b"\n"):
                    return
                start, self._offset = self._offset, self._offset + len(line)
                yield start, line

    def events(self) -> Iterator[Event]:
        return (event for _, line in self.lines() if (event := decode(line)))


class Writer:
    """Never raises on a full disk, since an apply in flight must be seen through. `behind` says that it happened."""

    def __init__(self, path: Path, reserve: Path | None = None) -> None:
        self._descriptor = open_private(path, os.O_RDWR | os.O_APPEND)
        self._reserve = reserve
        self.behind = False
        size = os.fstat(self._descriptor).st_size
        torn = size > 0 and os.pread(self._descriptor, 1, size - 1) != b"\n"
        self._unwritten = bytearray(b"\n" if torn else b"")

    def append(self, event: Event) -> None:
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
        os.close(self._descriptor)
