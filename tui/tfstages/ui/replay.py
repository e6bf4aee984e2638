"""A recorded run, played on its own clock. It only reads journals."""

import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tfstages.model import events, present
from tfstages.model.present import Line
from tfstages.model.summary import clock
from tfstages.store import journal
from tfstages.store.jobs import JobFolder
from tfstages.ui import guidance
from tfstages.ui.feed import LINES_PER_POLL, Feed, News
from tfstages.ui.keys import LOOKING, PLAYING
from tfstages.ui.pager import Pager
from tfstages.ui.run_screen import RunScreen
from tfstages.ui.view import Hint

_LONGEST_WAIT_FOR_A_PERSON = 3.0
_SLOWEST, _FASTEST = 0.1, 1000.0


class Recording(Feed):
    def __init__(self, jobs: list[JobFolder], speed: float, wall: Callable[[], float] = time.monotonic) -> None:
        self._jobs, self._wall = jobs, wall
        self.speed = speed
        self.rewind()

    def rewind(self) -> None:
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
            for offset, line in journal.Tail(job.journal).lines():
                if event := journal.decode(line):
                    yield job.journal, offset, len(line), event

    def now(self) -> float:
        return self._now

    def skip(self) -> None:
        if self._next:
            self._now = max(self._now, self._next[3].at)

    def poll(self) -> News:
        news, self._is_new = News(reloaded=self._is_new), False
        passed, self._polled = self._wall() - self._polled, self._wall()
        if self._next is None:
            return news
        if not self.paused:
            if self.board.review or self.board.end:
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


_PLAYING = {key.key: key.action for key in PLAYING} | {"=": "faster"}


class _RecordedReview(Pager):
    ACTIONS = Pager.ACTIONS | {"q": "leave"}

    def handle(self, key: str, at: float) -> None:
        self.stage_app.main.perform(_PLAYING[key]) if key in _PLAYING else super().handle(key, at)

    def hints(self) -> list[Hint]:
        return [
            *self.stage_app.main.list_hints()[:2],
            *self.reading_hints()[: bool(self.document.lines_below)],
            ("escape", "back"),
            ("q", "leave"),
        ]

    def do_leave(self) -> None:
        self.app.exit()


class Replay(RunScreen):
    KEY_GROUPS = (("Play", PLAYING), ("Look", LOOKING))
    ACTIONS = RunScreen.ACTIONS | _PLAYING

    def __init__(self, jobs: list[JobFolder], folder: str, speed: float) -> None:
        self.recording = Recording(jobs, speed)
        super().__init__(self.recording, folder, "replay")
        self._review: _RecordedReview | None = None

    def react(self, news: News) -> None:
        super().react(news)
        review = self.board.review
        opened = any(isinstance(event, events.ReviewOpened) for event in news.happened)
        if self._review and (opened or not review):
            self.stage_app.close(self._review)
            self._review = None
        if review and opened and self.is_active and not self.prompt:
            self._review = _RecordedReview(present.headline(review), present.review_parts(review), self.header)
            self.app.push_screen(self._review)

    def notice(self) -> Line:
        recording = self.recording
        state = "Replay ended" if not recording.live else "Paused" if recording.paused else "Playing"
        return Line(f"{state} at {recording.speed:g}x, {clock(recording.now())}.", "busy")

    def status(self) -> Line:
        board, notice = self.board, self.notice()
        if board.end or board.waiting or board.cancelling or not self.recording.live:
            said = guidance.status(board, self.recording.live, self.recording.now())
            return Line(f"{notice.text} {said.text}", said.tone)
        return notice

    def list_hints(self) -> list[Hint]:
        playing = [("space", "play" if self.recording.paused else "pause"), ("+ -", "speed"), (".", "skip")]
        first = playing if self.recording.live else [("0", "play again")]
        return [*first, *self.looking_hints(), ("?", "help"), ("q", "leave")]

    def do_pause(self) -> None:
        self.recording.paused = not self.recording.paused

    def do_faster(self) -> None:
        self.recording.speed = min(self.recording.speed * 2, _FASTEST)

    def do_slower(self) -> None:
        self.recording.speed = max(self.recording.speed / 2, _SLOWEST)

    def do_skip(self) -> None:
        self.recording.skip()

    def do_restart(self) -> None:
        self.recording.rewind()

    def do_leave(self) -> None:
        self.app.exit()
