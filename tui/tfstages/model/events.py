"""The journal's events. They are stored, and printed by `--json`: add fields with defaults, never change one."""

import time
from typing import Literal

from msgspec import Struct, field

from tfstages.model.resources import Action
from tfstages.model.review import Review

CommandName = Literal["plan", "apply", "retry", "untaint", "rollback", "destroy", "recover", "init"]
StageStatus = Literal[
    "pending", "planning", "planned", "waiting", "review", "applying", "applied", "gate", "done",
    "failed", "refused", "cancelled", "interrupted", "rolled back", "destroyed",
]  # fmt: skip
StepKind = Literal["apply", "moves", "outputs", "metadata", "untaint", "revert", "remove", "destroy"]
EffectKind = Literal["created", "updated", "replaced", "deleted", "forgotten", "imported", "moved", "lost", "invoked"]
Outcome = Literal[
    "removed", "restored", "recreated", "kept", "may exist outside state", "cannot be undone", "not restored",
]  # fmt: skip
TroubleKind = Literal["unsaved state", "interrupted", "unrecorded", "state lost", "locked"]
ProgressStatus = Literal["running", "done", "failed"]
Verdict = Literal["approved", "declined", "refused", "timed out", "cancelled"]
Level = Literal["info", "warning", "error"]


class Request(Struct, frozen=True):
    command: CommandName
    approval: Literal["ask", "yes", "nobody"] = "ask"
    addresses: tuple[str, ...] = ()
    root: str | None = None
    stage: str | None = None
    start: str | None = None
    until: str | None = None
    whole_run: bool = False
    taint: bool = False
    to: str | None = None
    allow_wider: bool = False
    no_destroy: bool = False
    upgrade: bool = False
    reconfigure: bool = False
    reset: bool = False


class StageInfo(Struct, frozen=True):
    name: str
    description: str = ""


class Item(Struct, frozen=True):
    address: str
    stage: str | None = None
    tainted: bool = False


class Effect(Struct, frozen=True):
    """What one step did to one resource. `lost` is a creation that started and left nothing in the state."""

    address: str
    kind: EffectKind
    owner: str | None = None
    previous: str | None = None
    baseline: str | None = None  # the snapshot that is proven to describe it before the step
    finished: bool = False  # the planned change was made in full


class Result(Struct, frozen=True):
    address: str
    outcome: Outcome
    detail: str = ""
    root: str = ""


def _snake_case(name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name).lstrip("_")


class _Event(Struct, kw_only=True, tag_field="type", tag=_snake_case):
    at: float = field(default_factory=lambda: round(time.time(), 3))


class JobStarted(_Event):
    """A job is one command. A run is one or more jobs."""

    job: int
    request: Request
    user: str
    host: str
    stages: list[StageInfo]


class Connected(_Event):
    root: str
    dir: str
    backend: str
    workspace: str
    engine: str
    version: str
    deployment: str  # stands for root, resolved backend and workspace


class Inventory(_Event):
    root: str
    items: list[Item]


class RunJoined(_Event):
    run: int
    first: bool
    asked: list[str] = []
    commit: str | None = None


class StageChanged(_Event):
    stage: str
    status: StageStatus
    note: str = ""


class Previewed(_Event):
    """A plan that is shown and not applied."""

    review: Review


class ReviewOpened(_Event):
    review: Review
    waits: bool  # for an answer from a front end
    covered: bool = False  # by an earlier approval


class ReviewDetailed(_Event):
    """The attributes of a review that was opened as an outline. Only format-1 journals have it."""

    review: Review


class ReviewClosed(_Event):
    review: int
    verdict: Verdict
    by: str = ""


class StepStarted(_Event):
    step: int
    kind: StepKind
    root: str
    stage: str | None
    changes: dict[str, Action]


class Progress(_Event):
    root: str
    address: str
    status: ProgressStatus


class Problem(_Event):
    summary: str
    detail: str = ""
    root: str = ""
    stage: str | None = None
    address: str | None = None
    where: str = ""  # file:line
    source: str = ""
    advice: str = ""


class StepEnded(_Event):
    step: int
    ok: bool
    effects: list[Effect] = []


class Undone(_Event):
    results: list[Result]


class Waiting(_Event):
    reason: str  # empty when the wait is over
    until: float = 0


class Cancelling(_Event):
    forced: bool = False


class Trouble(_Event):
    kind: TroubleKind
    text: str
    root: str = ""


class Recovered(_Event):
    """No trouble is left."""


class Log(_Event):
    text: str
    level: Level = "info"
    stage: str | None = None
    address: str | None = None


class JobEnded(_Event):
    code: int
    message: str
    interrupted: bool = False


Event = (
    JobStarted | Connected | Inventory | RunJoined | StageChanged | Previewed | ReviewOpened | ReviewClosed
    | StepStarted | Progress | Problem | StepEnded | Undone | Waiting | Cancelling | Trouble | Recovered | Log
    | JobEnded | ReviewDetailed
)  # fmt: skip
