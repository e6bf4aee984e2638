"""Keeps a board and a log index up to date with the journals."""

from dataclasses import dataclass, field
from itertools import islice
from typing import Protocol

from tfstages.model import events
from tfstages.model.board import Board
from tfstages.store import history, journal
from tfstages.store.jobs import JobFolder
from tfstages.store.layout import Store
from tfstages.store.log_index import LogIndex

_LINES_PER_POLL = 4000  # so that a flood of output cannot keep a key waiting


class Operator(Protocol):
    """What the screen may do beyond reading. Each may raise Stop."""

    store: Store

    def stages(self) -> list[events.StageInfo]: ...
    def start(self, request: events.Request) -> JobFolder: ...
    def survey(self) -> list[events.Event]: ...
    def save_suggestion(self, text: str) -> None: ...


@dataclass
class News:
    happened: list[events.Event] = field(default_factory=list)  # all but log lines
    logged: bool = False
    reloaded: bool = False
    runner_gone: bool = False


class Feed:
    def __init__(self, store: Store, jobs: list[JobFolder] | None = None) -> None:
        """Follows whatever is current, or shows just the given jobs."""
        self._store = store
        self._fixed = jobs
        self._load()

    def _load(self) -> None:
        self.board, self.log = Board(), LogIndex()
        self.job: JobFolder | None = None
        self.live = False
        self._tail: journal.Tail | None = None
        for job in history.current_jobs(self._store) if self._fixed is None else self._fixed:
            self._open(job)
            self._read(News(), None)

    def _open(self, job: JobFolder) -> None:
        self.job, self.live, self._tail = job, job.is_alive(), journal.Tail(job.journal)

    def _read(self, news: News, most: int | None) -> bool:
        """Returns whether it got to the end."""
        assert self._tail
        path, count = self._tail.path, 0
        for offset, line in islice(self._tail.lines(), most):
            count += 1
            event = journal.decode(line)
            if isinstance(event, events.Log):
                self.log.add(path, offset, len(line), event)
                news.logged = True
            elif event:
                known = self.board.run
                news.reloaded |= isinstance(event, events.RunJoined) and (known is None or known.id != event.run)
                news.happened.append(event)
                self.board.fold(event)
        return count != most

    def poll(self) -> News:
        news = News()
        # `recover` writes the end of an interrupted job into that job's journal.
        was_recovering = self.board.unfinished and self.board.job and self.board.job.request.command == "recover"
        if self.job and self.live:
            alive = self.job.is_alive()
            if self._read(news, _LINES_PER_POLL) and not alive:
                self.live, news.runner_gone = False, self.board.unfinished
        if not self.live and self._fixed is None:
            newest = self._store.latest_job()
            if newest and (self.job is None or newest.number > self.job.number):
                following = self._store.job(self.job.number + 1) if self.job else newest
                self._open(following if following.path.exists() else newest)
                self.live = True  # until it has been read to its end
        news.reloaded |= bool(was_recovering and self.board.end)
        if news.reloaded and self._fixed is None:
            self._load()
        return news
