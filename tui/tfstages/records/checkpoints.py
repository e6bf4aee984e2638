"""What is saved around each step, so that it can be verified, recovered and undone."""

from msgspec import Struct

from tfstages.model.resources import ResourceChange


class OwedReplacement(Struct, frozen=True):
    """A replacement that one plain apply would have made together with its causes."""

    address: str
    id: str | None  # of the object to replace
    causes: list[str]
    reason: str
    run: str | None = None  # a run's ID, if it is owed only within that run


class Checkpoint(Struct):
    """A step's planned changes, with their values unmasked. A copy of the state before it is saved beside this."""

    changes: list[ResourceChange]
    owners: dict[str, str | None]  # each changed resource's stage
    baselines: dict[str, str]  # the snapshot that each changed resource matched before
    snapshot: str | None = None  # the configuration that is being applied
    aliases: dict[str, str] = {}  # only in a format-2 rollback's: its old addresses, to the run's
    blocks: dict[str, str] = {}  # a digest of each changed resource's block
    owes: list[OwedReplacement] = []  # once their causes are applied


class Fingerprint(Struct, frozen=True):
    """How a run left a resource, which tells later whether someone else has changed it."""

    digest: str
    id: str | None


class Ending(Struct, frozen=True):
    """How a job left one root. A copy of the state is saved beside this."""

    baselines: dict[str, str] = {}  # the snapshot that each resource matched
    has_state: bool = True  # False if the state could not be read or saved after the last step
    outputs_baseline: str | None = None  # the snapshot that its outputs came from
    state_parts: list[str] = []  # of all the job's copies of this root's state
