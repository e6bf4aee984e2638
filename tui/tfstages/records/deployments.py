"""What is stored about a deployment between runs, whichever stages file or user made them."""

import time

from msgspec import Raw, Struct

from tfstages.records.baselines import Baseline
from tfstages.records.blobs.store import Blob, BlobStore, Document
from tfstages.records.checkpoints import OwedReplacement
from tfstages.records.facts import FACTS, Fact
from tfstages.records.holds import Hold
from tfstages.records.root_status import Drift, RootStatus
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
    """The records of one state. Only the holder of its lock may write them."""

    def __init__(self, blobs: BlobStore, key: str) -> None:
        self._blobs = blobs
        self._home = home = f"deployments/{key}"
        self.facts = facts = Document(blobs, f"{home}/{FACTS}", dict[str, Raw])
        self.known_state = Fact(facts, "known-state", KnownState)
        self.untracked = Fact(facts, "untracked", list[Untracked])  # until the operator is told
        self.may_exist = Fact(facts, "may-exist", list[Untracked])  # then until they are in the state
        self.owed = Fact(facts, "owed-replacements", list[OwedReplacement])
        self.baselines = Fact(facts, "baselines", dict[str, Baseline])
        self.inputs = Fact(facts, "inputs", AppliedInputs)
        self.outputs_baseline = Fact(facts, "outputs-baseline", str)  # the snapshot that they came from
        self.holds = Fact(facts, "holds", dict[str, Hold])  # by the address that the files ask for
        self.status = Fact(facts, "status", RootStatus)
        self.drift = Document(blobs, f"{home}/drift", dict[str, Drift])  # by stage. A plan writes it, with no lease
        self.snapshots = Snapshots(blobs, home)

    def snapshots_in_use(self) -> set[str]:
        """Returns the snapshots that its resources and outputs came from, and the one that was last applied."""
        baselines = (baseline.snapshot for baseline in (self.baselines.load() or {}).values())
        status = self.status.load()
        return set(filter(None, (*baselines, self.outputs_baseline.load(), status.snapshot if status else None)))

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
