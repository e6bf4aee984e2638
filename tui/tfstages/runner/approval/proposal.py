"""A plan that a command wants to apply, together with its review."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tfstages.model.events import StepKind
from tfstages.model.resources import ResourceChange
from tfstages.model.review import Change, Review
from tfstages.records.checkpoints import OwedReplacement
from tfstages.runner.approval import data_loss, holds
from tfstages.runner.approval.review import describe, describe_invocation
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots.checkout import Checkout
from tfstages.terraform.plan import Plan


def described(task: Task, saved: SavedPlan) -> list[Change]:
    """Returns a plan's changes as a review shows them, each with the stage that owns it."""
    return [
        described_change(task, raw, task.root.ownership.owner(raw.address), saved.plan) for raw in saved.plan.changes
    ]


def described_change(task: Task, raw: ResourceChange, owner: str | None, plan: Plan | None = None) -> Change:
    """Returns one change as a review shows it."""
    change = describe(raw, task.root.label, owner, task.job.secrets, plan)
    data_loss.mark(task, raw, change)
    holds.mark(task, raw, change)
    return change


@dataclass
class Proposal:
    """What `carry_out` takes. Making one adds the plan's actions to the review, so that no command can omit them."""

    task: Task
    saved: SavedPlan
    kind: StepKind
    review: Review
    checkout: Checkout | None = None  # where the plan was made, if not in the real folder
    owes: list[OwedReplacement] = field(default_factory=list)  # replacements that its changes cause elsewhere
    skipped: set[str] = field(default_factory=set)  # deletions that the engine planned and will not carry out
    first: Callable[[], None] | None = None  # what is to be done once it is approved, and before it is applied

    def __post_init__(self) -> None:
        label, secrets = self.task.root.label, self.task.job.secrets
        for invocation in self.saved.plan.invocations:
            self.review.changes.append(describe_invocation(invocation, label, self.review.stage, secrets))

    @property
    def changes(self) -> list[ResourceChange]:
        """The plan's changes and actions."""
        return [*self.saved.plan.changes, *self.saved.plan.invocations]

    @property
    def is_empty(self) -> bool:
        """Whether applying it would do nothing. A destroy plan with no changes may still drop what is gone."""
        return not (self.changes or self.review.outputs or self.review.metadata or self.kind in ("destroy", "remove"))
