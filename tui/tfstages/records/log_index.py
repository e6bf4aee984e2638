"""Log lines stay in the journals; only their positions are held in memory."""

import os
from array import array
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from pathlib import Path

import msgspec

from tfstages.model.events import Log
from tfstages.records import journal

_LINES_PER_SEARCH_BLOCK = 1024


class LogIndex:
    def __init__(self) -> None:
        self._offsets = array("Q")
        self._sizes = array("I")
        self._files: list[Path] = []
        self._first_lines: list[int] = []
        self._by_stage: dict[str | None, array[int]] = defaultdict(partial(array, "I"))
        self._by_address: dict[tuple[str, str | None], array[int]] = defaultdict(partial(array, "I"))
        self._last_error = -2
        self.errors = array("I")  # the first line of each run of error lines

    def __len__(self) -> int:
        return len(self._offsets)

    def add(self, file: Path, offset: int, size: int, line: Log) -> None:
        number = len(self._offsets)
        if not self._files or self._files[-1] is not file:
            self._files.append(file)
            self._first_lines.append(number)
        if line.level == "error":
            if number > self._last_error + 1 or line.text.startswith("Error: "):
                self.errors.append(number)
            self._last_error = number
        self._offsets.append(offset)
        self._sizes.append(size)
        self._by_stage[line.stage].append(number)
        self._by_address[line.root or "", line.address].append(number)

    def of_stage(self, stage: str | None) -> Sequence[int]:
        """Returns the numbers of a stage's lines."""
        return self._by_stage[stage]

    def of_resource(self, root: str, address: str) -> Sequence[int]:
        """Returns the numbers of a resource's lines."""
        return self._by_address[root, address]

    def of_module(self, root: str, module: str) -> Sequence[int]:
        """Returns the numbers of the lines of every resource in a module."""
        inside = (
            lines
            for (own_root, address), lines in self._by_address.items()
            if own_root == root and address and address.startswith(f"{module}.")
        )
        return array("I", sorted(chain.from_iterable(inside)))

    def read(self, numbers: Iterable[int]) -> Iterator[Log]:
        descriptors: dict[Path, int] = {}
        try:
            for number in numbers:
                file = self._file_of(number)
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

    def search(self, text: str, numbers: Iterable[int]) -> int | None:
        """The first of these lines that has the text, in any case."""
        text = text.lower()
        encoded = msgspec.json.encode(text)[1:-1].decode()
        block, worth_reading = -1, False
        for number in numbers:
            if number // _LINES_PER_SEARCH_BLOCK != block:
                block = number // _LINES_PER_SEARCH_BLOCK
                worth_reading = self._may_have(block, encoded)
            if worth_reading and text in next(self.read([number])).text.lower():
                return number
        return None

    def _may_have(self, block: int, encoded: str) -> bool:
        """Looks at the raw bytes, which is far quicker than decoding each line."""
        first = block * _LINES_PER_SEARCH_BLOCK
        last = min(first + _LINES_PER_SEARCH_BLOCK, len(self)) - 1
        if self._file_of(first) is not self._file_of(last):
            return True
        try:
            with self._file_of(first).open("rb") as file:
                file.seek(self._offsets[first])
                raw = file.read(self._offsets[last] + self._sizes[last] - self._offsets[first])
        except FileNotFoundError:
            return False
        return encoded in raw.decode(errors="replace").lower()

    def _file_of(self, number: int) -> Path:
        return self._files[bisect_right(self._first_lines, number) - 1]
