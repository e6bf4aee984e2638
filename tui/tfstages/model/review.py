"""What the operator is shown before a change. Everything here is already masked."""

from typing import Literal

from msgspec import Struct

from tfstages.model.resources import DESTRUCTIVE, Action
from tfstages.model.text import Identifier, labelled

Reversibility = Literal["removable", "restorable", "new_identity", "kept", "none"]
Kind = Literal["same", "added", "removed", "changed", "unknown"]
Form = Literal["value", "map", "list", "JSON", "YAML", "text"]
Fold = Literal["", "default", "empty", "repeated", "undone", "stays"]


class Node(Struct, omit_defaults=True, gc=False):
    """One part of a value, and what happens to it. A `value` has its text; any other form has children."""

    name: str  # its step in a path: `tags`, `["a/b"]` or `[2]`. A run of lines in a text has none
    kind: Kind = "same"
    before: str | None = None  # left out if it is the same
    after: str | None = None
    form: Form = "value"
    children: "list[Node]" = []
    forces: bool = False  # a replacement
    configured: bool = False  # an unknown value that the configuration sets, rather than the provider
    fold: Fold = ""  # why it is only counted, until the review is unfolded
    note: str = ""


class Attribute(Struct, frozen=True):
    """One changed leaf. Its values are JSON, or text as it is if that has several lines."""

    path: str
    before: str | None
    after: str | None
    forces_replacement: bool = False
    diff: list[Node] = []  # only on an output's first leaf: that whole output, as a review draws it


DATA_LOSS_CONFIRMATION = "lose data"


class RolledBack(Struct, frozen=True):
    """The rollback that undid a change: who made it, and when."""

    id: Identifier
    user: Identifier
    at: float
    holds: bool  # the undone run had completed, so --yes alone does not bring the change back


class Change(Struct):
    """What a plan does to one resource."""

    address: Identifier
    action: Action
    root: Identifier = ""
    stage: Identifier | None = None  # the stage it belongs to
    previous: Identifier | None = None
    deposed: Identifier | None = None
    imported: bool = False
    create_first: bool = False
    reason: str = ""
    reach: str = ""  # why it is in this plan, when it was not asked for
    wider: bool = False  # --yes alone does not approve it
    way_back: Reversibility | None = None
    warning: str = ""
    attributes: list[Attribute] = []
    drift: list[Attribute] = []
    forgets_old: bool = False  # a replacement that leaves the old object standing, outside the state
    diff: list[Node] = []  # `attributes` as a review draws them, with what is unchanged. Older journals have none
    drift_diff: list[Node] = []  # the same for `drift`
    loses_data: str = ""  # if it destroys something that holds data: what that is, such as `database`
    needs_consent: bool = False  # that loss takes a typed confirmation or --allow-data-loss
    rolled_back: RolledBack | None = None  # if a rollback has undone this very change
    protected_inside: list[Identifier] = []  # what `protect` covers, and may be lost with it
    runs_backup: bool = False  # the stages file's `backup` runs for it before its data is lost

    @property
    def destroys(self) -> bool:
        """Whether a real object is destroyed."""
        return self.action in DESTRUCTIVE and not self.forgets_old


WHOLE_STAGE = "*"


class HeldChange(Struct, frozen=True):
    """A change that stays pending, because it is excluded or has to wait for one that is."""

    address: Identifier  # of a resource, or `output.NAME`, or WHOLE_STAGE
    action: Action | None = None  # None if it cannot be planned yet
    root: Identifier = ""
    stage: Identifier | None = None  # the stage it belongs to
    reason: str = ""  # why it waits. Empty if it is excluded itself


class PolicyResult(Struct, frozen=True):
    """What one `policy` command said of one plan."""

    command: str
    output: str = ""
    failure: str = ""  # how it failed, such as `exited with code 1`, if it did
    root: Identifier = ""


class Review(Struct):
    """A plan, as it is put to the operator."""

    title: str
    id: int = 0
    stage: Identifier | None = None
    changes: list[Change] = []
    outputs: list[Attribute] = []
    notes: list[str] = []
    warnings: list[str] = []
    concerns: list[str] = []  # out-of-scope consequences that are not among the changes
    confirm: Identifier = ""  # a word to type instead of `y`
    needs_person: bool = False  # --yes never approves it
    waits_for: str = ""  # in a preview: what has to be applied before this can be planned
    rests_on: list[str] = []  # in a preview: the inputs that it was planned with, and that are about to change
    later: list[Change] = []  # replacements that these changes cause, and that a later stage makes
    metadata: list[str] = []  # what a plan with no resource changes would still write to the state
    waiting: list[str] = []  # in a round: what cannot be planned until it is applied, and why
    is_drift: bool = False  # its changes were made outside Terraform, and are not a plan
    policy: list[PolicyResult] = []
    unapproved: list[str] = []  # under --approved: how the plan differs from the file
    preface: list[str] = []  # what is to be read before all else, such as which run a rollback undoes
    rollout: list[str] = []  # what the earlier waves run, and how this plan differs from the one before it
    edited: list[str] = []  # the files that have changed during the job
    held_back: list[HeldChange] = []  # the root's changes that are left out of this plan
    can_hold_back: bool = False  # the answer may be to hold a change back, and plan again

    @property
    def data_losses(self) -> list[Change]:
        """The changes that destroy something that holds data, now or in a later stage."""
        return [change for change in (*self.changes, *self.later) if change.loses_data]

    @property
    def held(self) -> list[Change]:
        """The changes that a rollback holds back."""
        return [change for change in self.changes if change.rolled_back and change.rolled_back.holds]

    @property
    def holdable(self) -> list[Change]:
        """The changes that the answer may hold back. An action goes with what triggers it."""
        return [change for change in self.changes if self.can_hold_back and change.action != "invoke"]

    @property
    def must_be_typed(self) -> bool:
        """Whether even the plain prompt takes only the `confirm` word."""
        # This must not look at the changes, which a front end may have dropped by the time that it asks.
        return self.needs_person or self.confirm == DATA_LOSS_CONFIRMATION

    @property
    def is_pending(self) -> bool:
        """Whether this preview shows drift, or something that an apply would do, as it never does in no stage."""
        acts = self.is_drift or self.stage is not None or all(change.action == "move" for change in self.changes)
        return acts and bool(self.changes or self.outputs or self.waits_for)

    @property
    def out_of_scope(self) -> list[str]:
        """What --yes alone does not approve, each with its reason."""
        has_several_roots = len({change.root for change in self.changes}) > 1
        return [
            f"{labelled(change.root if has_several_roots else '', change.address)} ({change.reach})"
            for change in self.changes
            if change.wider
        ] + self.concerns
