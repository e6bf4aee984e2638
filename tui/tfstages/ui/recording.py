"""Plays back a recorded run's journals on a clock of its own."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tfstages.model import events
from tfstages.store.layout import StoredJob
from tfstages.ui.feed import LINES_PER_POLL, Feed, News

_LONGEST_WAIT_FOR_A_PERSON = 3.0


class Recording(Feed):
    """A feed that releases recorded events at a chosen speed, and shortens waits for a person."""

    def __init__(self, jobs: list[StoredJob], speed: float, wall: Callable[[], float] = time.monotonic) -> None:
        self._jobs, self._wall = jobs, wall
        self.speed = speed
        self.rewind()

    def rewind(self) -> None:
        """Go back to the start and play."""
        self.load(())
        self._entries = self._read_all()
        self._next = next(self._entries, None)
        self._now = self._next[3].at if self._next else 0.0
        self._polled = self._wall()
        self._is_new = True
        self.paused = False
        self.live = self._next is not None

    def _read_all(self) -> Iterator[tuple[Path, int, int, events.Event]]:
        for job in self._jobs:
            for offset, size, event in job.tail().entries():
                yield job.journal, offset, size, event

    def now(self) -> float:
        """Return the recorded time that playback has reached."""
        return self._now

    def skip(self) -> None:
        """Jump to the time of the next event."""
        if self._next:
            self._now = max(self._now, self._next[3].at)

    def poll(self) -> News:
        """Advance the clock, and return the events that have become due."""
        news, self._is_new = News(reloaded=self._is_new), False
        passed, self._polled = self._wall() - self._polled, self._wall()
        if self._next is None:
            return news
        if not self.paused:
            if (self.board.review and not (self.board.is_graph and self.board.open_steps)) or self.board.end:
                self._now = max(self._now, self._next[3].at - _LONGEST_WAIT_FOR_A_PERSON)
            self._now += passed * self.speed
        for _ in range(LINES_PER_POLL):
            if self._next is None or self._next[3].at > self._now:
                break
            self.take(*self._next, news)
            self._next = next(self._entries, None)
        if self._next is None or self._next[3].at <= self._now:
            self._now = self.board.last_at if self._next is None else self._next[3].at
        self.live = self._next is not None
        return news
