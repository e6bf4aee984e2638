"""The journal's events. They are stored, and printed by `--json`: add fields with defaults, and never change one.

Every event has a `root` and a `step`, which are null where it is about no single root or happens outside a step.
"""

import time
from typing import Any, Literal

from msgspec import Struct, field

from tfstages.model.destinations import Destination
from tfstages.model.resources import Action
from tfstages.model.review import HeldChange, Review, RolledBack
from tfstages.model.text import Identifier

StageStatus = Literal[
    "pending", "planning", "planned", "waiting", "review", "applying", "applied", "gate", "watch", "done",
    "failed", "refused", "cancelled", "interrupted", "rolled back", "destroyed",
]  # fmt: skip
BUSY: tuple[StageStatus, ...] = ("planning", "review", "applying", "gate", "watch")
StepKind = Literal["apply", "moves", "outputs", "metadata", "untaint", "revert", "remove", "destroy", "import"]
EffectKind = Literal["created", "updated", "replaced", "deleted", "forgotten", "imported", "moved", "lost", "invoked"]
Outcome = Literal[
    "removed", "restored", "recreated", "kept", "may exist outside state", "cannot be undone", "not restored",
]  # fmt: skip
FaultKind = Literal["unsaved state", "interrupted", "unrecorded", "state lost", "locked"]
ProgressStatus = Literal["running", "done", "failed"]
Verdict = Literal["approved", "declined", "held back", "refused", "timed out", "cancelled"]
Level = Literal["info", "warning", "error"]


class StageInfo(Struct, frozen=True):
    """A stage, as the stages file listed it when a job started."""

    name: Identifier
    description: str = ""
    root: Identifier = ""
    needs: list[Identifier] | None = None  # None in a file that is one line of stages, where it needs the one before
    inputs: dict[Identifier, Identifier] = {}  # each variable's STAGE.OUTPUT
    environment: Identifier = ""
    waits_for: list[Identifier] = []  # the last stages of the wave before, which it does not depend on


class Round(Struct, frozen=True):
    """One round of an automatic stage. The last has no targets, and takes whatever is left."""

    name: Identifier
    targets: list[Identifier] = []
    waiting: list[str] = []  # what could not be planned before it, and why


class Item(Struct, frozen=True):
    """A resource in the state, and the stage that owns it."""

    address: Identifier
    stage: Identifier | None = None
    tainted: bool = False


class Effect(Struct, frozen=True):
    """What one step did to one resource. `lost` is a creation that started and left nothing in the state."""

    address: Identifier
    kind: EffectKind
    owner: Identifier | None = None  # the stage that the resource belongs to
    previous: Identifier | None = None  # its address before a move
    baseline: Identifier | None = None  # the configuration snapshot that matched it before the step
    finished: bool = False  # the planned change was made in full
    unseen: bool = False  # an update or a deletion failed, and the state does not show how far it got

    @property
    def changed_state(self) -> bool:
        """Whether it gave the resource other values in the state, or took it out."""
        return self.kind not in ("moved", "lost") and not self.unseen


class Result(Struct, frozen=True):
    """A rollback's verdict on one resource."""

    address: Identifier
    outcome: Outcome
    detail: str = ""
    root: Identifier = ""


class Variable(Struct, frozen=True):
    """A required variable that has no value."""

    name: Identifier
    root: Identifier = ""
    sensitive: bool = False
    description: str = ""


def _snake_case(name: str) -> str:
    return "".join(f"_{letter.lower()}" if letter.isupper() else letter for letter in name).lstrip("_")


class _Event(Struct, kw_only=True, tag_field="type", tag=_snake_case):
    at: float = field(default_factory=lambda: round(time.time(), 3))


class _RootEvent(_Event, kw_only=True):
    """An event that is always about one root, and declares `root` itself."""

    step: int | None = None


class _JobEvent(_RootEvent, kw_only=True):
    """An event whose root and step the reporter fills in, if it has them."""

    root: Identifier | None = None


class JobStarted(_JobEvent):
    """The first event of every job."""

    job: int  # counts the jobs in one `.tfstages/`
    request: dict[str, Any]  # not a Command, so that one which this release does not know can still be listed
    user: Identifier
    host: Identifier
    stages: list[StageInfo]
    id: Identifier = ""  # unique across machines
    needs_recovery: bool = True  # if its runner is killed
    holds_data: list[Identifier] = []  # the stages file's entries, which a rollback heeds even if they are reverted
    left_out: list[Identifier] = []  # the file's environments that were not selected

    @property
    def command(self) -> str:
        """The command's name."""
        return str(self.request.get("command"))


class Connected(_RootEvent):
    """A root has been opened, on this backend and workspace."""

    root: Identifier
    dir: Identifier
    backend: str
    workspace: Identifier
    engine: Identifier
    version: Identifier
    deployment: Identifier  # a digest of the root, its resolved backend and the workspace
    environment: Identifier = ""


class DestinationsFound(_RootEvent):
    """What a root's providers are connected to, as far as its files and its latest plan tell."""

    root: Identifier
    destinations: list[Destination]


class Inventory(_RootEvent):
    """Everything that a root's state now holds."""

    root: Identifier
    items: list[Item]


class RunJoined(_JobEvent):
    """The job starts a run, or becomes part of one."""

    run: int  # the number that users see
    first: bool
    asked: list[Identifier] = []  # the stages that must be done for the run to be complete
    commit: Identifier | None = None
    id: Identifier = ""  # the run's, unique across machines
    unchecked: list[Identifier] = []  # stages that an earlier run changed, and whose commands have yet to pass


class RoundsFound(_JobEvent):
    """An automatic stage now stands for these rounds, each a stage of its own. With none, it stands for itself."""

    stage: Identifier
    rounds: list[Round]


class StageChanged(_JobEvent):
    """A stage has a new status."""

    stage: Identifier
    status: StageStatus
    note: str = ""


class Previewed(_JobEvent):
    """A plan that is shown and not applied."""

    review: Review


class ReviewOpened(_JobEvent):
    """A plan is put up for approval."""

    review: Review
    waits: bool  # for an answer from a front end
    covered: bool = False  # by an earlier approval


class ReviewClosed(_JobEvent):
    """A review has its answer."""

    review: int
    verdict: Verdict
    by: Identifier = ""


class StepStarted(_Event):
    """An approved plan is about to be applied, and its checkpoint is saved."""

    step: int
    kind: StepKind
    root: Identifier
    stage: Identifier | None
    changes: dict[Identifier, Action]
    baseline: Identifier | None = None  # in a graph: the configuration snapshot that the root's outputs came from


class Progress(_RootEvent):
    """The engine has started on a resource, or finished with it."""

    root: Identifier
    address: Identifier
    status: ProgressStatus
    id: str | None = None  # a finished resource's, unless that is sensitive


class Problem(_RootEvent):
    """An error from the engine, or from one of a stage's commands."""

    summary: str
    detail: str = ""
    root: Identifier = ""
    stage: Identifier | None = None
    address: Identifier | None = None
    where: str = ""  # file:line
    source: str = ""
    advice: str = ""


class StepEnded(_Event):
    """A step is over, and its effects have been checked against the state."""

    step: int
    ok: bool
    effects: list[Effect] = []
    root: Identifier = ""


class RollbackStarted(_JobEvent):
    """Opens a rollback's own record. The steps up to the next `Undone` are its."""

    id: Identifier  # unique across machines
    run: Identifier  # the ID of the run that it undoes
    title: str = ""


class Undone(_JobEvent):
    """Closes a rollback's record, with its verdicts."""

    results: list[Result]
    rollback: Identifier = ""  # its ID


class Held(_RootEvent):
    """All the changes that rollbacks now hold back in a root."""

    root: Identifier
    changes: dict[Identifier, RolledBack]  # by address


class Excluded(_JobEvent):
    """The run holds back what these exclusions name, from now until it is complete."""

    exclude: list[Identifier]


class HeldBack(_RootEvent):
    """All the changes that the exclusions now leave pending in a root."""

    root: Identifier
    changes: list[HeldChange]
    outputs: list[Identifier] = []  # those that come from them, or from an input that does


class Waiting(_JobEvent):
    """The job is waiting for a lock, a gate, the end of a watch or its next attempt."""

    reason: str  # empty when the wait is over
    until: float = 0
    watch: int | None = None  # the number by which an operator can end a watch early


class PassedOver(_JobEvent):
    """`--changed` has left these roots alone, since they are as they were last applied."""

    roots: list[Identifier]


class Departed(_RootEvent):
    """A root that has left the stages file, and whose state held resources when it was last seen."""

    root: Identifier
    stage: Identifier  # what `destroy --stage` takes
    resources: int
    shares_with: list[Identifier] = []  # the roots in the file that have objects of the same types and IDs


class Cancelling(_JobEvent):
    """The job has been asked to stop."""

    forced: bool = False


class StateFault(_RootEvent, tag="trouble"):
    """Something that blocks changes until `tfstages recover` has resolved it."""

    kind: FaultKind
    text: str
    root: Identifier = ""


class Recovered(_JobEvent):
    """No state fault is left."""


class Log(_JobEvent):
    """One line of output."""

    text: str
    level: Level = "info"
    stage: Identifier | None = None
    address: Identifier | None = None
    verbose: bool = False  # shown only by --verbose and `logs`


class JobEnded(_JobEvent):
    """The last event of a job, with its exit code."""

    code: int
    message: str
    interrupted: bool = False
    missing: list[Variable] = []  # given these, the same command can go on


class Damaged(_JobEvent):
    """Stands for a line that is not an event and was not the runner's last, so that part of the record is missing."""

    journal: Identifier = ""  # its job's ID
    line: int = 0  # 0 if only the events around it show that one is missing

    def __str__(self) -> str:
        where = f"Line {self.line} of the journal" if self.line else "The journal"
        return f"{where} of job {self.journal} is damaged, so part of what that job did may be unknown."


class Unknown(_JobEvent):
    """Stands for a whole line that this release cannot read as an event, such as one that a later release wrote."""

    record: dict[str, Any]

    @property
    def kind(self) -> str:
        """The `type` that the line gives."""
        return str(self.record.get("type"))


Event = (
    JobStarted | Connected | Inventory | RunJoined | RoundsFound | StageChanged | Previewed | ReviewOpened
    | ReviewClosed | StepStarted | Progress | Problem | StepEnded | RollbackStarted | Undone | Held
    | Waiting | Cancelling | StateFault | Recovered | Log | JobEnded | Damaged | Unknown
    | DestinationsFound | Excluded | HeldBack | PassedOver | Departed
)  # fmt: skip
