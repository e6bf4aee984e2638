"""How a root stands after the last job that could change it. `status` and `--changed` read this, and not its state."""

from typing import Any

from msgspec import Struct

# Of a stage's changes, by address: the action, and the masked value that each changed attribute gets.
PlanOutline = dict[str, tuple[str, dict[str, str | None]]]


class StageOutcome(Struct, frozen=True):
    """What last came of a stage."""

    outcome: str
    at: float
    run: int
    user: str
    commit: str | None = None
    commit_before: str | None = None  # what it ran before that run, and so runs again after a rollback
    is_unchecked: bool = False  # it has changed something, and its `after`, gates and watch have yet to pass


class AppliedFrom(Struct, frozen=True):
    """All that a root's last completed apply was made from, as digests. Paths start at the root's folder."""

    files: dict[str, str] = {}
    folders: list[str] = []  # a file that is new in one of these counts
    skipped: list[str] = []  # unless it is one of these
    settings: str = ""  # the root's part of the stages file
    variables: list[str] = []  # those that count: not the ephemeral ones, nor a provider's credentials
    written: dict[str, str] = {}  # their values in variable files and the stages file
    given: dict[str, str] = {}  # and on the command line and in the environment
    providers: str = ""  # the versions in the lock file
    modules: str = ""  # the versions that were installed, if the files allow others
    inputs: dict[str, str] = {}  # by variable
    remote_states: dict[str, str] = {}  # the outputs of each root that it may read, by place. Empty for a stranger
    needs: list[str] = []  # the labels of other roots
    renewals: str = ""  # the `renewed_by` of the roots that it needs
    evaluated: str = ""  # for a Terragrunt unit: the files and the inputs that Terragrunt made of it
    doubt: str = ""  # why it may have changed even if none of the above has


class Definition(Struct, frozen=True):
    """What it takes to open a root that has left the stages file. It holds no credentials."""

    dir: str  # from the stages file
    workspace: str
    backend: str
    backend_settings: dict[str, Any]
    var_files: list[str]  # from the root's folder
    vars: dict[str, Any]
    env: dict[str, str]
    stages: list[str]
    needs: list[str]  # the labels of other roots
    is_spelled_out: bool  # its files gave its backend without an `init`


class RootStatus(Struct, frozen=True):
    """One root, as the stages file that last opened it for a change had it."""

    definition: Definition
    label: str
    environment: str
    file: str  # stands for the stages file
    beside: list[str]  # the places of a few other roots of that file, which tell it from a namesake
    job: str  # the ID of the last job that wrote this
    serial: int = 0
    resources: int = 0
    objects: list[str] = []  # a digest of each one's type and ID, which tells when two states hold the same
    outputs: dict[str, str] = {}  # digests, by name
    renewed_by: str = ""  # the last step that destroyed something in which other roots' objects could live
    snapshot: str | None = None  # the files that were last applied, in whole or in part
    stages: dict[str, StageOutcome] = {}  # by name, without the environment
    plans: dict[str, PlanOutline] = {}  # in an environment: what each stage changed on the way to `applied_from`
    applied_from: AppliedFrom | None = None
    is_settled: bool = False  # nothing has been tried, changed or undone since that apply


class Drift(Struct, frozen=True):
    """What the last `plan --drift` found in a stage."""

    resources: int
    at: float
