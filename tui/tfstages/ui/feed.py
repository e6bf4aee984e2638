"""Keeps a board and a log index up to date with the journals."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from time import time

from tfstages.model import events
from tfstages.model.board import Board
from tfstages.store import history, journal
from tfstages.store.jobs import JobFolder
from tfstages.store.layout import Store
from tfstages.store.log_index import LogIndex

LINES_PER_POLL = 4000  # so that a flood of output cannot keep a key waiting


@dataclass
class News:
    happened: list[events.Event] = field(default_factory=list)  # all but log lines
    reloaded: bool = False  # the board and the log are new objects


class Feed:
    """Some jobs as they stand."""

    def __init__(self, jobs: Iterable[JobFolder] = ()) -> None:
        self.load(jobs)

    def load(self, jobs: Iterable[JobFolder]) -> None:
        self.board, self.log = Board(), LogIndex()
        self.job: JobFolder | None = None
        self.live = False
        for job in jobs:
            self.open(job)
            self._read(News(), None)

    def open(self, job: JobFolder) -> None:
        self.job, self.live, self._tail = job, job.is_alive(), journal.Tail(job.journal)

    def now(self) -> float:
        return time() if self.live else self.board.last_at

    def take(self, file: Path, offset: int, size: int, event: events.Event | None, news: News) -> None:
        if isinstance(event, events.Log):
            self.log.add(file, offset, size, event)
        elif event:
            news.happened.append(event)
            self.board.fold(event)

    def _read(self, news: News, most: int | None) -> bool:
        """Returns whether it got to the end."""
        path, count = self._tail.path, 0
        for offset, line in islice(self._tail.lines(), most):
            count += 1
            self.take(path, offset, len(line), journal.decode(line), news)
        return count != most

    def poll(self) -> News:
        news = News()
        if self.job and self.live:
            alive = self.job.is_alive()  # Asked first: whatever it wrote before it went is then read.
            self.live = not self._read(news, LINES_PER_POLL) or alive
        return news


class CurrentFeed(Feed):
    """The run that was last worked on, whichever terminal starts the next job."""

    def __init__(self, store: Store) -> None:
        self._store = store
        super().__init__(history.current_jobs(store))

    def poll(self) -> News:
        run = self.board.run
        news = super().poll()
        # `recover` writes the end of an interrupted job into that job's journal.
        recovered = self.board.end in news.happened and self.board.job and self.board.job.request.command == "recover"
        if recovered or self.board.run is not run:
            self.load(history.current_jobs(self._store))
            news.reloaded = True
        elif not self.live and not news.happened:
            newest = self._store.latest_job()
            if newest and (self.job is None or newest.number > self.job.number):
                following = self._store.job(self.job.number + 1) if self.job else newest
                self.open(following if following.path.exists() else newest)
                self.live = True  # until it has been read to its end
        return news
