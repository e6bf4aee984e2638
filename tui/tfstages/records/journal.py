"""Reads the append-only journal, which has one JSON event on each line."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from tfstages.model.events import Event, Unknown

LOG_PREFIX = b'{"type":"log"'
_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


def decode(line: bytes) -> Event | None:
    """Returns a line's event, `Unknown` for a whole line that this release cannot read, or None for a torn one."""
    try:
        return _decoder.decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError):
        pass
    try:
        record = msgspec.json.decode(line, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None
    at = record.get("at")
    return Unknown(record, at=at if isinstance(at, int | float) else 0)


def read(path: Path, *, logs: bool = False) -> Iterator[Event]:
    """Returns a journal's events, with its log lines only if asked."""
    for _, line in Tail(path).lines():
        if (logs or not line.startswith(LOG_PREFIX)) and (event := decode(line)):
            yield event


class Tail:
    """Follows a journal: each call gives the whole lines that were added since the last."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._offset = 0

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Returns each new line with its offset in the file."""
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
        """Returns the new events."""
        return (event for _, line in self.lines() if (event := decode(line)))
