"""Folds journal events into the status of each stage and resource. Every view of a run is made from a Board."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec import structs

from tfstages.model import events
from tfstages.model.destinations import Destination
from tfstages.model.errors import Exit
from tfstages.model.events import BUSY, Event, StageStatus
from tfstages.model.ledger import Ledger, status_after
from tfstages.model.review import PolicyResult, Review, RolledBack
from tfstages.model.rounds import round_of
from tfstages.model.run import BROKEN, ROLLBACK_STEPS, Key
from tfstages.render.graph import StageGraph, is_graph
from tfstages.render.rows import Row as Row
from tfstages.render.rows import Rows
from tfstages.render.rows import StageRow as StageRow

_LEFT_BY_A_ROLLBACK = ("not restored", "may exist outside state", "cannot be undone")
_SETTLED = ("done", "rolled back", "destroyed")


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
        self.rows = Rows()
        self.destinations: dict[str, list[Destination]] = {}  # by root
        self.failure: events.JobEnded | None = None  # the end of the run's last job that failed
        self._were_broken: dict[str, StageRow] = {}  # when the job began, until it gets anywhere with them
        self._deployed: Counter[str | None] | None = None
        self.review: Review | None = None  # waiting for an answer
        self.review_root: str | None = None  # None for a review of several
        self._open_reviews: dict[int, _OpenReview] = {}
        self.rests_on: dict[str, list[str]] = {}  # by stage: the inputs of its preview that are about to change
        self.previews: list[Review] = []
        self._preview_places: list[int] = []
        self.policy: list[tuple[str, list[PolicyResult]]] = []  # of each review in the run, with its title
        self.problems: list[events.Problem] = []
        self._job_problems: list[events.Problem] = []  # of the latest job
        self.results: list[events.Result] = []
        self.holds: dict[str, dict[str, RolledBack]] = {}  # by root and address
        self.faults: list[events.StateFault] = []
        self.waits: dict[str | None, events.Waiting] = {}  # by root
        self.passed_over: list[str] = []  # the roots that the latest job found unchanged
        self.departed: list[events.Departed] = []  # as the latest job named them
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
    def watches(self) -> dict[str, events.Waiting]:
        """The watches that are under way, by stage."""
        waits = ((self.busy.get(root), wait) for root, wait in self.waits.items() if wait.watch is not None)
        return {busy.stage: wait for busy, wait in waits if busy}

    @property
    def in_review(self) -> list[str]:
        """The stages that the waiting review is for."""
        return self._open_reviews[self.review.id].paused if self.review else []

    @property
    def graph(self) -> StageGraph:
        """What each stage needs, and its root."""
        self._graph = self._graph or StageGraph(self._listed, self.rounds)
        return self._graph

    @property
    def broken(self) -> list[StageRow]:
        """The stages that have failed, or were cancelled or interrupted."""
        return [stage for stage in self.stages.values() if stage.status in BROKEN]

    @property
    def deployed(self) -> Counter[str | None]:
        """How many resources each stage has in the state, apart from those that an unfinished run has created."""
        if self._deployed is None:
            changes = self.run.changes if self.run and not self.run.completed else {}
            new = {key for key, net in changes.items() if net.kind == "created"}
            self._deployed = Counter(row.stage for key, row in self.rows.items() if row.in_state and key not in new)
        return self._deployed

    def shown_status(self, stage: StageRow) -> str:
        """Returns a stage's status for a person: `deployed` for one that the run has not reached, but that is up."""
        is_untouched = stage.status == "pending" and not (self.run and stage.name in self.run.stages)
        return "deployed" if is_untouched and not self.unfinished and self.deployed[stage.name] else stage.status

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
        if isinstance(event, events.Inventory | events.RoundsFound | events.JobEnded):
            self._deployed = None
        if isinstance(event, events.JobEnded) and self.joined and self.run and self.run.completed and not event.code:
            self._mend(lambda problem: problem.address is not None)

    def _update_view(self, event: Event) -> None:
        self.last_at = event.at or self.last_at
        match event:
            case events.Log():
                pass
            case events.Progress():
                self.rows.progress(event)
            case events.JobStarted():
                self._start_job(event)
            case events.Connected():
                self._show_connection(event)
            case events.Inventory():
                self.rows.take_inventory(event, self.rounds)
            case events.DestinationsFound():
                self.destinations[event.root] = event.destinations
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
                self._job_problems.append(event)
            case events.StepEnded() if step := self.open_steps.get(event.step):
                self.rows.end_step(step, event)
            case events.Undone():
                self._undo(event)
            case events.Held():
                self.holds[event.root] = event.changes
            case events.HeldBack():
                self.rows.hold_back(event)
            case events.Waiting():
                self._wait(event)
            case events.PassedOver():
                self.passed_over = event.roots
            case events.Departed():
                self.departed.append(event)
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
        for row in self.rows.in_root(root):
            if row.stage in names:
                row.stage = round_of(row.address, after)
        for problem in self.problems:
            if problem.stage == before[-1].name:
                problem.stage = after[-1].name

    def _start_job(self, event: events.JobStarted) -> None:
        self.review, self._open_reviews, self.waits = None, {}, {}
        for change in (change for review in self.previews if review.is_drift for change in review.changes):
            if row := self.rows.get((change.root, change.address)):
                row.drifted = False
        if not self.joined:  # What went wrong in a job outside the run, such as a plan, ends with that job.
            self.problems = [problem for problem in self.problems if problem not in self._job_problems]
            statuses = self.run.stages if self.run else {}
            for stage in self.broken:
                if not (self.run and stage.name in self.run.failed_stages):
                    stage.status = statuses.get(stage.name, "pending")
        self._job_problems, self.passed_over, self.departed = [], [], []
        self._were_broken = {stage.name: structs.replace(stage) for stage in self.broken}
        self.previews, self._preview_places, self.results, self.faults, self.rests_on = [], [], [], [], {}
        for stage in self.stages.values():
            stage.paused = None
        self.list_stages(event.stages)

    def _show_connection(self, event: events.Connected) -> None:
        known = self.connections.get(event.root)
        if known and known.deployment != event.deployment:
            self._forget_run()
            self.rows, self.destinations = Rows(), {}

    def _forget_run(self) -> None:
        self.problems, self.policy, self.failure, self._were_broken = [], [], None, {}
        for auto in list(self.rounds):
            self._set_rounds(auto, [], self.automatic[auto] or None)
        self.stages = {name: StageRow(name, stage.description) for name, stage in self.stages.items()}
        self.rows.forget_run()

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
        """Clears a stage's wait once it stops, and its errors and what was once planned for it once it is over."""
        if self.is_graph and event.status not in BUSY:
            self.waits.pop(event.root, None)
        if event.status in (*_SETTLED, "failed") or (event.status == "pending" and event.note):
            self._were_broken.pop(event.stage, None)
        if event.status not in _SETTLED:
            return
        self._mend(lambda one: one.stage in (event.stage, None) and not self._is_anothers(one, event.root))
        own = (row for row in self.rows.in_root(event.root) if row.stage == event.stage)
        self.rows.settle(row for row in own if not self._is_left_open(row))

    def _mend(self, is_mended: Callable[[events.Problem], bool]) -> None:
        """Clears some errors, and the marks of the resources that they are about, but for what a rollback left."""
        problems, self.problems = self.problems, []
        for problem in problems:
            row = self.rows.get((problem.root, problem.address or ""))
            if not is_mended(problem) or (row and self._is_left_open(row)):
                self.problems.append(problem)
            elif row and row.status == "failed":
                self.rows.settle([row])

    def _is_left_open(self, row: Row) -> bool:
        """Whether a resource's retry is held back, or this job is rolling it back and has not put it right."""
        if row.status == "failed" and (row.root, row.address) in ((c.root, c.address) for c in self.left_pending):
            return True
        if not (self.run and self.job and self.run.rollbacks and self.run.rollbacks[-1].job == self.job.id):
            return False
        return row.status in _LEFT_BY_A_ROLLBACK or self.run.not_undone((row.root, row.address)) is not None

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
        self.rows.show_planned(review)
        if review.rests_on and review.stage:
            self.rests_on[review.stage] = review.rests_on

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
        self.rows.show_planned(review)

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
            self.rows.update(opened.rows_before)
        for name in opened.paused:
            if stage := self.stages.get(name):
                _resume(stage, event.at)

    def _start_step(self, event: events.StepStarted) -> None:
        def is_mended(problem: events.Problem) -> bool:
            if problem.address is None:
                return problem.stage == event.stage and not self._is_anothers(problem, event.root)
            # A new plan of its whole stage either tries it again, or has nothing left to do for it.
            is_replanned = self._plans_whole_stages and event.kind == "apply" and problem.stage == event.stage
            return problem.root == event.root and (problem.address in event.changes or is_replanned)

        self._were_broken.pop(event.stage or "", None)
        self.rows.start_step(event)
        if event.kind not in ROLLBACK_STEPS:
            self._mend(is_mended)

    @property
    def _plans_whole_stages(self) -> bool:
        return self.job is not None and self.job.command in ("apply", "retry") and not self.job.request.get("addresses")

    def _undo(self, event: events.Undone) -> None:
        self.results += event.results
        for result in event.results:
            row = self.rows.of(result.root, result.address)
            row.status, row.note = result.outcome, result.detail
        mended = {(r.root, r.address) for r in event.results if r.outcome in ("removed", "restored", "recreated")}
        self.problems = [problem for problem in self.problems if (problem.root, problem.address) not in mended]

    def _stop_stages(self, event: events.JobEnded) -> None:
        self.review, self._open_reviews, self.waits = None, {}, {}
        for stage in self.stages.values():
            if stage.status in BUSY:
                self._set_stage(stage.name, status_after(event) if self.joined else "pending", "", event.at)
        for name, stage in self._were_broken.items():  # Planning or declining mends nothing.
            if name in self.stages:
                self.stages[name] = stage
        if self.joined and event.code == Exit.FAILED:
            self.failure = event
