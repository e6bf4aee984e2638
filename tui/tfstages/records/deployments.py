"""What is stored about a deployment between runs, whichever stages file or user made them."""

import time

from msgspec import Struct

from tfstages.records.baselines import Baseline
from tfstages.records.blobs.store import Blob, BlobStore, Document
from tfstages.records.checkpoints import OwedReplacement
from tfstages.records.holds import Hold
from tfstages.records.snapshots import Snapshots


class KnownState(Struct):
    """The state as tfstages last saw it, which shows when a state has been lost or swapped."""

    lineage: str
    serial: int
    resources: int
    stages_file: str = ""
    variables: str = ""  # a digest of the var files' names and the variables' values
    is_up: bool = False  # every stage had resources in it


class Untracked(Struct):
    """A resource that the engine started to create, and that the state does not have."""

    address: str
    finished: bool
    id: str | None = None


class OutputValue(Struct, frozen=True):
    """An output that is another root's input, not masked."""

    json: str  # as text, so that a number keeps every digit
    sensitive: bool = False


class AppliedInputs(Struct, frozen=True):
    """The inputs that a root was last applied with."""

    values: dict[str, OutputValue] = {}  # by variable
    old_secrets: list[OutputValue] = []  # earlier sensitive ones that its state still holds


class DeploymentRecords:
    """The records of one root module on one backend and workspace. Only the holder of its lock may write them."""

    def __init__(self, blobs: BlobStore, key: str) -> None:
        self._blobs = blobs
        self._home = home = f"deployments/{key}"
        self.known_state = Document(blobs, f"{home}/known-state.json", KnownState)
        self.untracked = Document(blobs, f"{home}/untracked.json", list[Untracked])  # until the operator is told
        self.may_exist = Document(blobs, f"{home}/may-exist.json", list[Untracked])  # then until they are in the state
        self.owed = Document(blobs, f"{home}/owed-replacements.json", list[OwedReplacement])
        self.baselines = Document(blobs, f"{home}/baselines.json", dict[str, Baseline])
        self.inputs = Document(blobs, f"{home}/inputs.json", AppliedInputs)
        self.outputs_baseline = Document(blobs, f"{home}/outputs-baseline.json", str)  # the snapshot they came from
        self.holds = Document(blobs, f"{home}/holds.json", dict[str, Hold])  # by the address that the files ask for
        self.snapshots = Snapshots(blobs, home)

    def add_job(self, job_id: str) -> None:
        """Lists a job as one that may change this deployment."""
        self._blobs.put_if_absent(f"{self._home}/jobs/{job_id}", b"")

    def remove_job(self, job_id: str) -> None:
        """Takes a job off that list."""
        self._blobs.delete(f"{self._home}/jobs/{job_id}")

    def job_ids(self) -> list[str]:
        """Returns the listed jobs."""
        return self._blobs.list(f"{self._home}/jobs")

    def keep_unsaved_state(self, content: bytes) -> None:
        """Stores a state that the engine could not write to its backend."""
        self._blobs.put(f"{self._home}/unsaved/{time.time_ns()}.tfstate", content)

    def unsaved_states(self) -> list[Blob]:
        """Returns the states that have yet to reach the backend, newest last."""
        names = self._blobs.list(f"{self._home}/unsaved")
        return [Blob(self._blobs, f"{self._home}/unsaved/{name}") for name in names if name.endswith(".tfstate")]

    def mark_pushed(self, state: Blob) -> None:
        """Sets an unsaved state aside, once the backend has it."""
        self._blobs.put(f"{self._home}/pushed/{state.name.rpartition('/')[2]}", state.read())
        state.delete()
