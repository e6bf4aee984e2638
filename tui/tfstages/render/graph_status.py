"""How a graph of roots stands: what is at work, what waits for a review, and what waits for another stage."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from tfstages.model import events
from tfstages.model.events import BUSY
from tfstages.model.run import BROKEN
from tfstages.model.text import count, duration, listing
from tfstages.render.board import Board

STOPPED = (*BROKEN, "refused")
HELD_UP = "held up"
_NOT_STARTED = ("pending", "planned", "waiting")
_OVER = ("done", "destroyed")
_COUNTED_AS = {
    "planning": "running",
    "applying": "running",
    "gate": "running",
    "watch": "running",
    "review": "to review",
}
_MOST_URGENT_FIRST = (*STOPPED, HELD_UP, "to review", "running", "done")


class Activity(NamedTuple):
    """What one root is at."""

    name: str
    status: str
    since: float
    step: events.StepStarted | None = None
    done: int = 0  # of the step's changes
    wait: events.Waiting | None = None

    def doing(self, now: float) -> str:
        """Returns its progress in a few words."""
        if self.wait and self.wait.until > now:
            what = self.status if self.status in ("gate", "watch") else "waits"
            return f"{what}, {duration(self.wait.until - now + 1)} left"
        what = f"{self.done}/{len(self.step.changes)}" if self.step and self.step.changes else self.status
        return f"{what} {duration(now - self.since)}"


def activities(board: Board) -> list[Activity]:
    """Returns what each live root is at, but for those that wait for a person."""
    steps = {step.root: step for step in board.open_steps.values()}
    found = []
    for root in dict.fromkeys([*board.busy, *steps, *board.waits] if board.unfinished else ()):
        busy, wait = board.busy.get(root), board.waits.get(root)
        step = None if root is None else steps.get(root)
        stage = board.stages.get(busy.stage) if busy else None
        if step:
            rows = (board.rows.get((step.root, address)) for address in step.changes)
            done = sum(row is not None and row.status == "done" for row in rows)
            since = stage.started if stage and stage.started else step.at
            found.append(Activity(board.graph.name_of(root, step.stage), "applying", since, step, done, wait))
        elif stage and stage.paused is None:
            # After its answer, a stage keeps the status `review` for as long as it plans again.
            status = "planning" if stage.status == "review" else stage.status
            found.append(Activity(stage.name, status, stage.started or board.last_at, wait=wait))
        elif wait and root is not None:
            found.append(Activity(board.graph.name_of(root), "waiting", wait.at, wait=wait))
    return found


def queued(board: Board) -> list[str]:
    """Returns the stages whose reviews wait for their turn."""
    paused = [stage.name for stage in board.stages.values() if stage.paused is not None]
    return [name for name in paused if name not in board.in_review]


def queue_remark(board: Board) -> str:
    """Returns a sentence on the reviews that wait for their turn, or nothing if none does."""
    names = queued(board)
    return f"{count(len(names), 'more review')} queued: {listing(names, 3)}." if names else ""


def time_left(wait: events.Waiting, now: float) -> str:
    """Returns the countdown that leads the text of a wait, if it has an end."""
    return f"{duration(wait.until - now + 1)} left. " if wait.until > now else ""


def wait_text(board: Board, wait: events.Waiting) -> str:
    """Returns the reason for a wait. In a graph, it says whose that is."""
    busy = board.busy.get(wait.root)
    name = board.graph.name_of(wait.root, busy.stage if busy else None) if board.is_graph else ""
    return f"{name}: {wait.reason}" if name and wait.watch is None else wait.reason


class GraphStatus:
    """Why each stage that has not started has not. In a file that is one line of stages, it has nothing to add."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self.held: dict[str, list[str]] = {}  # each stage that cannot start, with the stopped stages that are why
        self.waits_for: dict[str, list[str]] = {}
        self._going_back: set[str | None] = set()  # A stage keeps its status while a rollback works on it.
        if board.is_graph and board.unfinished and board.job and board.job.command == "rollback":
            self._going_back = {step.stage for step in board.open_steps.values()}
        if board.is_graph:
            is_destroy = board.run is not None and board.run.first_job.command == "destroy"
            self._trace(board.graph.needed_by if is_destroy else board.graph.order)

    def _trace(self, after: Mapping[str, Collection[str]]) -> None:
        board, run = self._board, self._board.joined_run
        goes_on = board.unfinished and board.job is not None and board.job.command != "rollback"
        asked = run.asked if run and goes_on else set()
        due = {name for name, info in board.graph.infos.items() if name in asked or info.name in asked}
        for name, earlier in after.items():
            if board.stages[name].status not in _NOT_STARTED:
                continue
            causes = [
                cause
                for one in earlier
                for cause in ([one] if board.stages[one].status in STOPPED else self.held.get(one, ()))
            ]
            if causes:
                self.held[name] = list(dict.fromkeys(causes))
            elif name in due:
                self.waits_for[name] = [one for one in earlier if one in due and board.stages[one].status not in _OVER]

    def status(self, stage: str) -> str:
        """Returns a stage's status, which may be `held up` or `deployed`."""
        if stage in self._going_back:
            return "applying"
        return HELD_UP if stage in self.held else self._board.shown_status(self._board.stages[stage])

    def kind(self, stage: str) -> str:
        """Returns what a stage is counted as, such as `running` for any status in which it is at work."""
        status = self.status(stage)
        return _COUNTED_AS.get(status, status)

    def reason(self, stage: str) -> str:
        """Returns what keeps a stage from going on, or nothing."""
        row = self._board.stages[stage]
        if causes := self.held.get(stage):
            return f"held up by {listing(causes, 3)}"
        if names := self.waits_for.get(stage):
            return f"waits for {listing(names, 3)}"
        if self._board.is_graph and row.status in BUSY and row.paused is not None:
            return "waits for an answer" if stage in self._board.in_review else "its review is queued"
        return ""

    def counts(self) -> list[tuple[str, int]]:
        """Returns how many stages there are of each kind, with those that need attention first."""
        found = Counter(map(self.kind, self._board.stages))
        return [(kind, found[kind]) for kind in dict.fromkeys([*_MOST_URGENT_FIRST, *found]) if found[kind]]
