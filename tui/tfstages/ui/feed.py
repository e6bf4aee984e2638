"""Reads journals into the board (the status of each stage and resource) and the log index."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from time import time

from tfstages.model import events
from tfstages.records.log_index import LogIndex
from tfstages.render.board import Board
from tfstages.store import standing
from tfstages.store.layout import Store, StoredJob

LINES_PER_POLL = 4000  # so that a flood of output cannot keep a key waiting


@dataclass
class News:
    """What one poll of a feed found."""

    happened: list[events.Event] = field(default_factory=list)  # all but log lines
    reloaded: bool = False  # the board and the log are new objects


class Feed:
    """The board and log of some jobs, which `poll` keeps up to date while the last job runs."""

    def __init__(self, jobs: Iterable[StoredJob] = ()) -> None:
        self.load(jobs)

    def load(self, jobs: Iterable[StoredJob]) -> None:
        """Start again with an empty board and log, and read these jobs' journals into them."""
        self.board, self.log = Board(), LogIndex()
        self.job: StoredJob | None = None
        self.live = False
        self.last_routine = ""  # the newest line, if it is one that the log leaves out
        for job in jobs:
            self.open(job)
            self._read(News(), None)

    def open(self, job: StoredJob) -> None:
        """Make this the job whose journal is followed."""
        self.job, self.live, self._tail = job, job.control.is_alive(), job.tail()
        self.last_routine = ""

    def now(self) -> float:
        """Return the time to measure durations against: the present, or the last event's once the job is over."""
        return time() if self.live else self.board.last_at

    def take(self, file: Path, offset: int, size: int, event: events.Event | None, news: News) -> None:
        """Add one journal entry to the log index, or else to the board and to `news`."""
        if isinstance(event, events.Log):
            if not event.verbose:
                event.stage = event.stage or self._stage_at_hand(event.root)
                self.log.add(file, offset, size, event)
            self.last_routine = event.text if event.verbose else ""
        elif event:
            news.happened.append(event)
            self.board.fold(event)

    def _stage_at_hand(self, root: str | None) -> str | None:
        """Return the stage whose log gets a root's lines in no stage, such as those of its init. Only in a graph."""
        board = self.board
        names = board.graph.stages_in.get(root) if board.is_graph and root is not None else None
        return next((name for name in names if board.stages[name].status != "done"), names[-1]) if names else None

    def _read(self, news: News, most: int | None) -> bool:
        """Read up to `most` new journal lines, and return whether that reached the end."""
        path, count = self._tail.path, 0
        for offset, size, event in islice(self._tail.entries(), most):
            count += 1
            self.take(path, offset, size, event, news)
        return count != most

    def poll(self) -> News:
        """Read what the job has written since the last poll, and return it."""
        news = News()
        if self.job and self.live:
            alive = self.job.control.is_alive()  # Checked before reading, so that a job's last lines are never missed.
            self.live = not self._read(news, LINES_PER_POLL) or alive
        return news


class CurrentFeed(Feed):
    """A feed of the most recent run, which moves on to each new job, whichever terminal starts it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._turned_down: frozenset[str] = frozenset()
        super().__init__(store.current_jobs())
        self._look_behind()

    def _look_behind(self) -> bool:
        """Go back to an earlier run that went wrong, if the latest came to nothing. Return whether it did."""
        if earlier := standing.behind(self._store, self.board.run):
            self._turned_down = earlier.turned_down
            self.load(earlier.jobs)
        return earlier is not None

    def take(self, file: Path, offset: int, size: int, event: events.Event | None, news: News) -> None:
        """Add one journal entry, unless it would bring a run that came to nothing into view."""
        if not (self.job and self.job.id in self._turned_down and isinstance(event, standing.OF_ITS_OWN_RUN)):
            super().take(file, offset, size, event, news)

    def poll(self) -> News:
        """Read what is new, moving on to the next job or run if one has started."""
        run = self.board.run
        news = super().poll()
        # `recover` writes the end of an interrupted job into that job's journal.
        recovered = self.board.end in news.happened and self.board.job and self.board.job.command == "recover"
        if recovered or self.board.run is not run or self._is_outdated():
            self._turned_down = frozenset()
            self.load(self._store.current_jobs())
            self._look_behind()
            news.reloaded = True
        elif self.board.end in news.happened and self._look_behind():
            news.reloaded = True
        elif not self.live and not news.happened:
            following = self._store.job_after(self.job) if self.job else self._store.latest_job()
            if following:
                self.open(following)
                self.live = True  # until it has been read to its end
        return news

    def _is_outdated(self) -> bool:
        """Whether the job has made way for a colleague's, or is a colleague's that only seemed to have died."""
        if self.job is None or self.live:
            return False
        if self.job.id in self._store.hidden or not self.job.journal.exists():
            return self.job.id not in self._store.job_ids()
        return self.board.unfinished and self.job.control.is_elsewhere and self.job.control.is_alive()
