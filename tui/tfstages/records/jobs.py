"""One job's records: its journal and its checkpoints."""

import os
from collections.abc import Callable, Collection, Iterator
from functools import cached_property, lru_cache
from pathlib import Path

from tfstages.model.events import (
    Connected,
    Event,
    JobEnded,
    JobStarted,
    Log,
    RunJoined,
    StepEnded,
    StepStarted,
    Unknown,
)
from tfstages.model.inputs import Sources
from tfstages.records import journal
from tfstages.records.blobs.store import BlobStore, Document
from tfstages.records.checkpoints import Checkpoint, Ending, Fingerprint
from tfstages.records.labels import Labels, relabelling
from tfstages.records.selection import Selection
from tfstages.records.states import PARTS_SUFFIX, WHOLE_SUFFIX, StateCopy


def new_id(number: int, unique: str | None = None) -> str:
    """Returns an ID that is unique across machines. IDs sort by their number, so that no clock is trusted."""
    return f"{number:08}-{unique or os.urandom(8).hex()}"


def journal_name(job_id: str) -> str:
    """Returns the name of a job's journal in the blob store."""
    return f"jobs/{job_id}/journal.jsonl"


@lru_cache(maxsize=256)
def _joined(file: Path, version: object) -> RunJoined | None:
    return next((event for event in journal.read(file, logs=False) if isinstance(event, RunJoined)), None)


@lru_cache(maxsize=256)
def _has_ended(file: Path, version: object) -> bool:
    return any(
        isinstance(event, JobEnded) or (isinstance(event, Unknown) and event.kind == "job_ended")
        for event in journal.read(file, logs=False)
    )


@lru_cache(maxsize=256)
def _connections(file: Path, version: object) -> list[Connected]:
    lines = (line for _, line in journal.Tail(file).lines() if line.startswith(b'{"type":"connected"'))
    return [event for event in map(journal.decode, lines) if isinstance(event, Connected)]


class JobRecord:
    """What is stored about one job. `journal` is the file on this machine that holds its journal.

    `labels` returns what the reader's stages file calls the root of each deployment, which another file may not.
    Once the job has ended, its events are only those of the `selected` environments, if any are.
    """

    def __init__(
        self, blobs: BlobStore, job_id: str, journal: Path, labels: Callable[[], Labels], selected: Collection[str] = ()
    ) -> None:
        self._selected = selected
        self._blobs = blobs
        self._labels = labels
        self._checkpoints = f"jobs/{job_id}/checkpoints"
        self.id = job_id
        self.number = int(job_id.partition("-")[0])
        self.journal = journal

    def events(self, *, logs: bool = False) -> Iterator[Event]:
        """Returns the journal's events, with its log lines only if asked."""
        return (event for event in self.tail().events() if logs or not isinstance(event, Log))

    def tail(self) -> journal.Tail:
        """Returns a reader that follows the journal from its start."""
        if self._selected and self._listed_environments.difference(self._selected) and self.has_ended():
            return journal.Tail(self.journal, Selection(journal.read(self.journal), self._selected))
        return journal.Tail(self.journal, relabelling(_connections(self.journal, self.version), self._labels()))

    @property
    def _listed_environments(self) -> set[str]:
        return {stage.environment for stage in (self.started.stages if self.started else ()) if stage.environment}

    @property
    def environments(self) -> set[str]:
        """The environments that it was on. For a job from before there were any, those that its roots are in now."""
        if listed := self._listed_environments:
            return listed
        known = self._labels().environments
        return {known.get(key, "") for key in self.deployments}

    @property
    def is_selected(self) -> bool:
        """Whether it may have been about a selected environment. One that is live or interrupted concerns them all."""
        if not (self._selected and (own := self.environments)):
            return True
        return not (own.isdisjoint(self._selected) and self.has_ended())

    @property
    def deployments(self) -> set[str]:
        """The keys of the deployments that the job has opened."""
        return {connection.deployment for connection in _connections(self.journal, self.version)}

    @cached_property
    def started(self) -> JobStarted | None:
        """The job's first event, if that can be read."""
        first = next(journal.read(self.journal), None)
        return first if isinstance(first, JobStarted) else None

    def joined(self) -> RunJoined | None:
        """Returns the event by which the job became part of a run, if it did."""
        return _joined(self.journal, self.version)

    def has_ended(self) -> bool:
        """Whether the journal records the job's end."""
        return _has_ended(self.journal, self.version)

    @property
    def version(self) -> object:
        """Changes whenever the journal does. A job asks the same of earlier journals for each of its roots."""
        try:
            status = self.journal.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def steps(self) -> list[tuple[StepStarted, StepEnded]]:
        """Returns the start and the end of each step that has ended, in order."""
        found = [event for event in self.events() if isinstance(event, StepStarted | StepEnded)]
        started = {event.step: event for event in found if isinstance(event, StepStarted)}
        return [(started[end.step], end) for end in found if isinstance(end, StepEnded) and end.step in started]

    def checkpoint(self, step: int) -> Document[Checkpoint]:
        """Returns a step's planned changes."""
        return Document(self._blobs, f"{self._checkpoints}/{step}.json", Checkpoint)

    def state_before(self, step: int) -> StateCopy:
        """Returns the state as it was before a step."""
        return self.state_copy(f"{step}-before")

    def state_copy(self, name: str) -> StateCopy:
        """Returns one of the job's copies of a state."""
        return StateCopy(self._blobs, f"{self._checkpoints}/{name}")

    def state_copies(self) -> list[StateCopy]:
        """Returns every copy of a state that the job has saved."""
        names = (os.path.splitext(name) for name in self._blobs.list(self._checkpoints))
        stems = (stem for stem, suffix in names if suffix in (PARTS_SUFFIX, WHOLE_SUFFIX))
        return list(map(self.state_copy, dict.fromkeys(stems)))

    def state_parts(self, deployment: str) -> set[str]:
        """Returns the digests of the parts that its copies of a deployment's state need."""
        if ending := self.ending(deployment).load():
            return set(ending.state_parts)
        lists = filter(None, (copy.parts.load() for copy in self.state_copies()))
        return {digest for parts in lists if parts.deployment == deployment for digest in parts.digests}

    def fingerprints(self, deployment: str) -> Document[dict[str, Fingerprint]]:
        """Returns how the run that this job started has left each resource that it changed."""
        return Document(self._blobs, f"{self._checkpoints}/left-{deployment}.json", dict[str, Fingerprint])

    def ending(self, deployment: str) -> Document[Ending]:
        """Returns a deployment's baselines as they stood when the job ended."""
        return Document(self._blobs, f"{self._checkpoints}/ended-{deployment}.json", Ending)

    def state_at_end(self, deployment: str) -> StateCopy:
        """Returns a deployment's state as it stood when the job ended."""
        return self.state_copy(f"ended-{deployment}")

    def snapshots_kept(self, deployment: str) -> set[str]:
        """Returns the snapshots that a return to the end of this job needs."""
        ending = self.ending(deployment).load()
        return set(filter(None, (*ending.baselines.values(), ending.outputs_baseline))) if ending else set()

    def variables(self) -> Document[Sources]:
        """Returns the values that the job had for variables, which the later jobs of its run take over."""
        return Document(self._blobs, f"{self._checkpoints}/variables.json", Sources)

    def has_variables(self) -> bool:
        """Whether any such values are stored."""
        return self._blobs.size(self.variables().name) is not None

    def has_checkpoints(self) -> bool:
        """Whether anything besides the job's journal is still kept."""
        return bool(self._blobs.list(self._checkpoints))
