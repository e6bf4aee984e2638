"""Reads the append-only journal, which has one JSON event on each line."""

import copy
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from tfstages.model.events import Damaged, Event, JobEnded, Log, Progress, StepEnded, Unknown

_decoder: msgspec.json.Decoder[Event] = msgspec.json.Decoder(Event)


def decode(line: bytes) -> Event | None:
    """Returns a line's event, `Unknown` for a JSON object that this release cannot read, or else None."""
    try:
        return _decoder.decode(line)
    except (msgspec.DecodeError, UnicodeDecodeError):
        pass
    if (record := record_in(line)) is None:
        return None
    at = record.get("at")
    return Unknown(record, at=at if isinstance(at, int | float) else 0)


def record_in(line: bytes) -> dict[str, Any] | None:
    """Returns a line's JSON object, or None if it has none."""
    try:
        return msgspec.json.decode(line, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def rewritten(journal: bytes, change: Callable[[dict[str, Any]], dict[str, Any] | None]) -> bytes:
    """Returns a journal with each whole event changed, or left out for None. Other lines stay as they are."""
    lines = []
    for line in journal.splitlines(keepends=True):
        if not line.endswith(b"\n") or (record := record_in(line)) is None:
            lines.append(line)
        elif (changed := change(record)) is not None:
            lines.append(line if changed is record else msgspec.json.encode(changed) + b"\n")
    return b"".join(lines)


def read(path: Path, *, logs: bool = False) -> Iterator[Event]:
    """Returns a journal's events, with its log lines only if asked."""
    for _, _, event in Tail(path).entries():
        if logs or not isinstance(event, Log):
            yield event


def _is_from_recover(event: Event) -> bool:
    """Whether `recover` writes such an event into the journal of a job whose runner has died."""
    return isinstance(event, Progress | StepEnded) or (isinstance(event, JobEnded) and event.interrupted)


class Tail:
    """Follows a journal: each call gives the whole lines that were added since the last."""

    def __init__(self, path: Path, view: Callable[[Event], Event | None] | None = None) -> None:
        """`view` gives each event as the reader is to see it, or None to leave it out."""
        self.path = path
        self._view = view
        self._offset = 0
        self._line_number = 0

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
                self._line_number += 1
                yield start, line

    def entries(self) -> Iterator[tuple[int, int, Event]]:
        """Returns each new event, with the offset and the size of its line. A torn line is passed over."""
        for offset, line in self.lines():
            if event := decode(line):
                if seen := self._view(event) if self._view else event:
                    yield offset, len(line), seen
            elif not self._is_at_runners_end():
                yield offset, len(line), Damaged(self.path.parent.name, self._line_number, at=0)

    def _is_at_runners_end(self) -> bool:
        """Whether the runner wrote nothing after the line just read. Only then can a kill have torn that line."""
        following = (decode(line) for _, line in copy.copy(self).lines())
        return all(_is_from_recover(event) for event in following if event)

    def events(self) -> Iterator[Event]:
        """Returns the new events."""
        return (event for _, _, event in self.entries())
