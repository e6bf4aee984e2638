"""What is kept around each step so that it can be undone, and about each deployment between runs."""

from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from tfstages.model.errors import Refused
from tfstages.model.resources import ResourceChange, State
from tfstages.store.files import write_private
from tfstages.store.jobs import JobFolder

T = TypeVar("T")


class OwedReplacement(Struct, frozen=True):
    """A replacement that one plain apply would have made together with its causes."""

    address: str
    id: str | None  # of the object to replace
    causes: list[str]
    reason: str
    run: int | None = None  # set if it is owed only within that run


class Checkpoint(Struct):
    """Written before a step is applied. The state itself is beside it, as the engine gave it."""

    changes: list[ResourceChange]
    owners: dict[str, str | None]
    baselines: dict[str, str]
    snapshot: str | None = None  # the configuration being applied
    aliases: dict[str, str] = {}  # a rollback's old addresses, to the run's
    blocks: dict[str, str] = {}  # a digest of each changed resource's block
    owes: list[OwedReplacement] = []  # once their causes are applied


class Fingerprint(Struct, frozen=True):
    digest: str
    id: str | None


class Baseline(Struct, frozen=True):
    """`snapshot` is proven to describe a resource for as long as its digest is this one. None: nothing does."""

    snapshot: str | None
    digest: str
    searched: str = ""  # the commit from which a search found nothing


class KnownState(Struct):
    lineage: str
    serial: int
    resources: int
    stages_file: str = ""
    variables: str = ""  # a digest of the var files' names and the variables' values


class Unrecorded(Struct):
    """A resource that the engine worked on, and that the state does not show."""

    address: str
    finished: bool
    id: str | None = None


def save(path: Path, record: object) -> None:
    write_private(path, msgspec.json.encode(record))


def load(path: Path, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except FileNotFoundError:
        return None
    except msgspec.DecodeError as error:
        raise Refused(f"The record {path} is damaged ({error}). Move it away to go on without it.") from None


class StepFiles:
    def __init__(self, job: JobFolder, step: int) -> None:
        self.checkpoint = job.checkpoints / f"{step}.json"
        self.state = job.checkpoints / f"{step}-before.tfstate"
        self.state_after = job.checkpoints / "latest.tfstate"
        self.raw_output = job.scratch / f"apply-{step}.out"

    def save_before(self, checkpoint: Checkpoint, state: State) -> None:
        write_private(self.state, state.raw)
        save(self.checkpoint, checkpoint)


def fingerprints_file(first_job: JobFolder, deployment: str) -> Path:
    """How a run left each resource that it changed, to tell later whether someone else has been at it."""
    return first_job.checkpoints / f"left-{deployment}.json"


class DeploymentFiles:
    def __init__(self, folder: Path) -> None:
        self.lock = folder / "lock"
        self.holder = folder / "holder"
        self.known_state = folder / "known-state.json"
        self.unrecorded = folder / "unrecorded.json"  # until the operator has been told
        self.may_exist = folder / "may-exist.json"  # from then until each is in the state
        self.owed = folder / "owed-replacements.json"
        self.unsaved = folder / "unsaved"
        self.pushed = folder / "pushed"

    def unsaved_states(self) -> list[Path]:
        return sorted(self.unsaved.glob("*.tfstate"))
