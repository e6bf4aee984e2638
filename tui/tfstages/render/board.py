"""Folds journal events into the status of each stage and resource. Every view of a run is made from a Board."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct, structs

from tfstages.model import events
from tfstages.model.events import BUSY, Event, StageStatus
from tfstages.model.ledger import Ledger, status_after
from tfstages.model.resources import Action
from tfstages.model.review import Change, PolicyResult, Review, RolledBack
from tfstages.model.rounds import round_of
from tfstages.model.run import ROLLBACK_STEPS, Key
from tfstages.render.graph import StageGraph, is_graph


class Row(Struct):
    """One resource, as the screen and reports show it."""

    root: str
    address: str
    stage: str | None = None
    action: Action | None = None
    status: str = "in state"  # or planned, queued, running, done, failed, skipped, or a rollback's outcome
    in_state: bool = False
    tainted: bool = False
    started: float | None = None
    ended: float | None = None
    note: str = ""
    change: Change | None = None  # as last reviewed
    id: str | None = None  # as the engine reported it on finishing, unless that is sensitive


class StageRow(Struct):
    """One stage, as the screen and reports show it."""

    name: str
    description: str = ""
    status: StageStatus = "pending"
    note: str = ""
    started: float | None = None
    ended: float | None = None
    paused: float | None = None  # since when it has waited for a person, whose time is not the stage's


def _resume(stage: StageRow, at: float) -> None:
    if stage.paused is not None and stage.started:
        stage.started += at - stage.paused
    stage.paused = None


class _OpenReview(NamedTuple):
    rows_before: dict[Key, Row]
    paused: list[str]  # the stages that wait for its answer


class Board(Ledger):
    """A ledger, with all that the screen, plain output and reports show besides."""

    def __init__(self, history: Iterable[Event] = ()) -> None:
        self.stages: dict[str, StageRow] = {}
        self.rounds: dict[str, list[events.Round]] = {}  # of each automatic stage that has several
        self.automatic: dict[str, str] = {}  # the root of each automatic stage
        self.stages_with_automatic: list[str] = []  # the stages of the last job that had an automatic one
        self._listed: list[events.StageInfo] = []
        self._graph: StageGraph | None = None
        self.is_graph = False  # rather than one line of stages
        self.rows: dict[Key, Row] = {}
        self._addresses: dict[str, dict[str, None]] = {}  # by root; some may have no row any more
        self.review: Review | None = None  # waiting for an answer
        self.review_root: str | None = None  # None for a review of several
        self._open_reviews: dict[int, _OpenReview] = {}
        self.rests_on: dict[str, list[str]] = {}  # by stage: the inputs of its preview that are about to change
        self.previews: list[Review] = []
        self._preview_places: list[int] = []
        self.policy: list[tuple[str, list[PolicyResult]]] = []  # of each review in the run, with its title
        self.problems: list[events.Problem] = []
        self.results: list[events.Result] = []
        self.holds: dict[str, dict[str, RolledBack]] = {}  # by root and address
        self.faults: list[events.StateFault] = []
        self.waits: dict[str | None, events.Waiting] = {}  # by root
        self.last_at = 0.0
        super().__init__(history)

    @property
    def unfinished(self) -> bool:
        """Whether the latest job has started and not ended."""
        return self.job is not None and self.end is None

    @property
    def step(self) -> events.StepStarted | None:
        """The latest step that is under way."""
        return next(reversed(self.open_steps.values()), None)

    @property
    def waiting(self) -> events.Waiting | None:
        """The latest wait that is not over."""
        return next(reversed(self.waits.values()), None)

    @property
    def in_review(self) -> list[str]:
        """The stages that the waiting review is for."""
        return self._open_reviews[self.review.id].paused if self.review else []

    @property
    def graph(self) -> StageGraph:
        """What each stage needs, and its root."""
        self._graph = self._graph or StageGraph(self._listed, self.rounds)
        return self._graph

    def tag_of(self, root: str | None, stage: str | None) -> str:
        """Returns the name that leads a line about a root or a stage. A line of stages needs none."""
        return self.graph.name_of(root, stage) if self.is_graph else ""

    def is_interrupted(self, live: bool) -> bool:
        """Whether the latest job's runner is gone, and may have left something for `recover`."""
        job = self.job
        return self.unfinished and not live and job is not None and (job.needs_recovery or job.command == "recover")

    def fold(self, event: Event) -> None:
        """Takes in the next event."""
        self._update_view(event)  # First, while the ledger still has the step or run that the event ends.
        super().fold(event)

    def _update_view(self, event: Event) -> None:
        self.last_at = event.at or self.last_at
        match event:
            case events.Log():
                pass
            case events.Progress():
                self._progress(event)
            case events.JobStarted():
                self._start_job(event)
            case events.Connected():
                self._show_connection(event)
            case events.Inventory():
                self._take_inventory(event)
            case events.RunJoined() if self.run is None or self.run.id != event.id:
                self._forget_run()
            case events.RoundsFound():
                self.automatic[event.stage] = event.root or ""
                self.stages_with_automatic = [stage.name for stage in self._listed]
                self._set_rounds(event.stage, event.rounds, event.root)
            case events.StageChanged():
                self._set_stage(event.stage, event.status, event.note, event.at)
                self._settle(event)
            case events.Previewed():
                self._preview(event.review, event.root)
            case events.ReviewOpened():
                self._open_review(event)
            case events.ReviewClosed():
                self._close_review(event)
            case events.StepStarted():
                self._start_step(event)
            case events.Problem():
                self.problems.append(event)
            case events.StepEnded():
                self._end_step(event)
            case events.Undone():
                self._undo(event)
            case events.Held():
                self.holds[event.root] = event.changes
            case events.Waiting():
                self._wait(event)
            case events.StateFault():
                self.faults.append(event)
            case events.Recovered():
                self.faults = []
            case events.JobEnded():
                self._stop_stages(event)

    def list_stages(self, stages: Iterable[events.StageInfo]) -> None:
        """Sets which stages there are, keeping the status of those that are known already."""
        self._listed = list(stages)
        self._graph, self.is_graph = None, is_graph(self._listed)
        shown = [one for info in self._listed for one in self._with_rounds(info)]
        self.stages = {info.name: self.stages.get(info.name) or StageRow(info.name, info.description) for info in shown}

    def _with_rounds(self, stage: events.StageInfo) -> list[events.StageInfo]:
        rounds = enumerate(self.rounds.get(stage.name, ()), 1)
        return [events.StageInfo(one.name, f"Round {number}") for number, one in rounds] or [stage]

    def _set_rounds(self, auto: str, rounds: list[events.Round], root: str | None) -> None:
        """Lists an automatic stage's rounds in its place, and files each of its resources under one."""
        before, after = self.rounds.pop(auto, [events.Round(auto)]), rounds or [events.Round(auto)]
        if rounds:
            self.rounds[auto] = rounds
        last = self.stages.pop(before[-1].name, None)
        self.list_stages(self._listed)
        if last and (new := self.stages.get(after[-1].name)):
            self.stages[new.name] = structs.replace(last, name=new.name, description=new.description)
        names = {one.name for one in (*before, *after)}
        for row in self._rows_in(root):
            if row.stage in names:
                row.stage = round_of(row.address, after)
        for problem in self.problems:
            if problem.stage == before[-1].name:
                problem.stage = after[-1].name

    def _row(self, root: str, address: str) -> Row:
        if (row := self.rows.get((root, address))) is None:
            row = self.rows[root, address] = Row(root, address)
            self._addresses.setdefault(root, {})[address] = None
        return row

    def _rows_in(self, root: str | None) -> list[Row]:
        """Returns the rows of one root, or all of them for an event that names no root."""
        if root is None:
            return list(self.rows.values())
        return [row for address in self._addresses.get(root, ()) if (row := self.rows.get((root, address)))]

    def forget_rows(self, root: str) -> None:
        """Drops a root's resources, for a view that is done with them."""
        for address in self._addresses.pop(root, ()):
            self.rows.pop((root, address), None)

    def _start_job(self, event: events.JobStarted) -> None:
        self.review, self._open_reviews, self.waits = None, {}, {}
        self.previews, self._preview_places, self.results, self.faults, self.rests_on = [], [], [], [], {}
        for stage in self.stages.values():
            stage.paused = None
        self.list_stages(event.stages)

    def _show_connection(self, event: events.Connected) -> None:
        known = self.connections.get(event.root)
        if known and known.deployment != event.deployment:
            self._forget_run()
            self.rows = {}

    def _forget_run(self) -> None:
        self.problems, self.policy = [], []
        for auto in list(self.rounds):
            self._set_rounds(auto, [], self.automatic[auto] or None)
        self.stages = {name: StageRow(name, stage.description) for name, stage in self.stages.items()}
        self.rows = {
            key: Row(row.root, row.address, row.stage, in_state=True, tainted=row.tainted)
            for key, row in self.rows.items()
            if row.in_state
        }

    def _take_inventory(self, event: events.Inventory) -> None:
        present = {item.address for item in event.items}
        for row in self._rows_in(event.root):
            if row.address not in present:
                row.in_state = row.tainted = False
                if row.status == "in state":
                    del self.rows[row.root, row.address]
        for item in event.items:
            row = self._row(event.root, item.address)
            row.stage, row.tainted, row.in_state = item.stage, item.tainted, True
            if rounds := self.rounds.get(item.stage or ""):  # A look at the state knows nothing of rounds.
                row.stage = round_of(item.address, rounds)

    def _set_stage(self, name: str, status: StageStatus, note: str, at: float) -> None:
        stage = self.stages.setdefault(name, StageRow(name))
        _resume(stage, at)
        if status in BUSY and stage.status not in (*BUSY, "applied"):
            stage.started, stage.ended = at, None
        elif status not in BUSY and stage.started and stage.status in (*BUSY, "applied"):
            stage.ended = at
        if status == "review" and self.is_graph:  # It may queue for long before its review opens.
            stage.paused = at
        stage.status, stage.note = status, note

    def _settle(self, event: events.StageChanged) -> None:
        """Clears a stage's wait once it stops, and its errors and what was once planned for it once it is done."""
        if self.is_graph and event.status not in BUSY:
            self.waits.pop(event.root, None)
        if event.status != "done":
            return
        self.problems = [
            problem
            for problem in self.problems
            if problem.stage not in (event.stage, None) or self._is_anothers(problem, event.root)
        ]
        for row in self._rows_in(event.root):
            if row.stage == event.stage and row.status in ("planned", "skipped", "failed"):
                if row.in_state:
                    row.status, row.action = "in state", None
                else:
                    del self.rows[row.root, row.address]

    def _is_anothers(self, problem: events.Problem, root: str | None) -> bool:
        """Whether an error in no stage is another root's, of which this root's success says nothing."""
        is_elsewhere = problem.stage is None and problem.root != root
        return self.is_graph and is_elsewhere and problem.root in self.graph.stages_in

    def _wait(self, event: events.Waiting) -> None:
        if not self.is_graph:
            self.waits.clear()
        self.waits.pop(event.root, None)
        if event.reason:
            self.waits[event.root] = event

    def _preview(self, review: Review, root: str | None) -> None:
        # A graph's roots are planned in any order, and the same plan should always read the same.
        roots = [stage.root for stage in self._listed] if self.is_graph else []
        place = roots.index(root) if root in roots else len(roots)
        at = bisect_right(self._preview_places, place)
        self._preview_places.insert(at, place)
        self.previews.insert(at, review)
        if not review.is_drift:
            self._show_planned(review)
        if review.rests_on and review.stage:
            self.rests_on[review.stage] = review.rests_on

    def _show_planned(self, review: Review) -> None:
        for change in review.changes:
            row = self._row(change.root, change.address)
            row.stage, row.change = change.stage, change
            if row.status != "failed":
                row.action, row.status, row.started, row.ended, row.note = change.action, "planned", None, None, ""

    def _open_review(self, event: events.ReviewOpened) -> None:
        review = event.review
        keys = ((change.root, change.address) for change in review.changes)
        before = {key: structs.replace(self.rows[key]) for key in keys if key in self.rows}
        paused = self._waiting_on(event) if event.waits else []
        for stage in paused:
            stage.paused = event.at if stage.paused is None else stage.paused
        self._open_reviews[review.id] = _OpenReview(before, [stage.name for stage in paused])
        if event.waits:
            self.review, self.review_root = review, event.root
        if review.policy:
            self.policy.append((review.title, review.policy))
        self._show_planned(review)

    def _waiting_on(self, event: events.ReviewOpened) -> list[StageRow]:
        """Returns the stages that can do nothing until a review has its answer."""
        if not self.is_graph:
            return [stage for stage in self.stages.values() if stage.status in BUSY]
        roots = {event.root, *(change.root for change in event.review.changes)}
        return [stage for root, busy in self.busy.items() if root in roots and (stage := self.stages.get(busy.stage))]

    def _close_review(self, event: events.ReviewClosed) -> None:
        if self.review and self.review.id == event.review:
            self.review = None
        if (opened := self._open_reviews.pop(event.review, None)) is None:
            return
        if event.verdict != "approved":
            self.rows |= opened.rows_before
        for name in opened.paused:
            if stage := self.stages.get(name):
                _resume(stage, event.at)

    def _start_step(self, event: events.StepStarted) -> None:
        if event.kind not in ROLLBACK_STEPS:
            self.problems = [
                problem
                for problem in self.problems
                if not (problem.root == event.root and problem.address in event.changes)
                and (problem.address or problem.stage != event.stage or self._is_anothers(problem, event.root))
            ]
        for address, action in event.changes.items():
            row = self._row(event.root, address)
            row.stage = row.stage or event.stage
            row.action, row.status, row.started, row.ended, row.note = action, "queued", None, None, ""

    def _progress(self, event: events.Progress) -> None:
        row = self._row(event.root, event.address)
        row.status, row.started = event.status, row.started or event.at
        row.ended = None if event.status == "running" else event.at
        row.id = event.id or row.id

    def _end_step(self, event: events.StepEnded) -> None:
        if (step := self.open_steps.get(event.step)) is None:
            return
        affected = {effect.address for effect in event.effects}
        for address in step.changes:
            row = self._row(step.root, address)
            if row.status == "queued":
                row.status = "done" if event.ok or address in affected else "skipped"
            elif row.status == "running":
                row.status, row.ended = "done" if event.ok else "failed", event.at
        for effect in event.effects:
            if effect.previous and effect.previous not in step.changes:
                self.rows.pop((step.root, effect.previous), None)

    def _undo(self, event: events.Undone) -> None:
        self.results += event.results
        for result in event.results:
            row = self._row(result.root, result.address)
            row.status, row.note = result.outcome, result.detail
        mended = {(r.root, r.address) for r in event.results if r.outcome in ("removed", "restored", "recreated")}
        self.problems = [problem for problem in self.problems if (problem.root, problem.address) not in mended]

    def _stop_stages(self, event: events.JobEnded) -> None:
        self.review, self._open_reviews, self.waits = None, {}, {}
        for stage in self.stages.values():
            if stage.status in BUSY:
                self._set_stage(stage.name, status_after(event) if self.joined else "pending", "", event.at)
