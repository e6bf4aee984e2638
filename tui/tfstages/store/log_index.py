"""Log lines stay in the journals; only their positions are held in memory."""

import os
from array import array
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from tfstages.model.events import Log
from tfstages.store import journal

Subject = tuple[str | None, str | None]  # stage, address


class LogIndex:
    def __init__(self) -> None:
        self._offsets = array("Q")
        self._sizes = array("I")
        self._subjects = array("I")
        self._subject_ids: dict[Subject, int] = {}
        self._files: list[Path] = []
        self._first_lines: list[int] = []
        self.errors = array("I")
        self.widest = 0

    def __len__(self) -> int:
        return len(self._offsets)

    def add(self, file: Path, offset: int, size: int, line: Log) -> None:
        if not self._files or self._files[-1] is not file:
            self._files.append(file)
            self._first_lines.append(len(self))
        if line.level == "error":
            self.errors.append(len(self))
        self._offsets.append(offset)
        self._sizes.append(size)
        self._subjects.append(self._subject_ids.setdefault((line.stage, line.address), len(self._subject_ids)))
        self.widest = max(self.widest, len(line.text))

    def matching(self, wanted: Callable[[Subject], bool], start: int) -> list[int]:
        ids = {number for subject, number in self._subject_ids.items() if wanted(subject)}
        return [number for number, subject in enumerate(self._subjects[start:], start) if subject in ids]

    def read(self, numbers: Iterable[int]) -> Iterator[Log]:
        descriptors: dict[Path, int] = {}
        try:
            for number in numbers:
                file = self._files[bisect_right(self._first_lines, number) - 1]
                try:
                    if file not in descriptors:
                        descriptors[file] = os.open(file, os.O_RDONLY)
                    event = journal.decode(os.pread(descriptors[file], self._sizes[number], self._offsets[number]))
                except FileNotFoundError:
                    event = None
                yield event if isinstance(event, Log) else Log("(this line's job has been pruned)")
        finally:
            for descriptor in descriptors.values():
                os.close(descriptor)
