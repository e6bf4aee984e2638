"""Uploads jobs, each after all that it names, so that whatever a colleague sees is whole."""

import contextlib
import threading
from collections.abc import Iterable

import msgspec

from tfstages.model.errors import Refused
from tfstages.records.baselines import Baseline
from tfstages.records.blobs.store import Unreachable
from tfstages.store.layout import StoredJob
from tfstages.store.retention import snapshots_needed_by
from tfstages.store.shared import facts
from tfstages.store.shared.download import journal_name
from tfstages.store.shared.mirror import Mirror, Place, each


class Uploader:
    """One process's uploads. It remembers them, so that each call sends only what is new. Any thread may call it."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._vault = mirror.store.blobs
        self._journal_turn = threading.Lock()
        self._uploaded: dict[str, set[str]] = {}  # each job's checkpoints, by their shared names
        self._rewritten: set[str] = set()
        self._listed: set[tuple[str, Place]] = set()
        self._sizes: dict[str, int] = {}
        self._present: dict[str, set[str]] = {}  # what is in the shared folders of snapshots and contents

    def _checkpoints(self, job: str) -> set[str]:
        return self._uploaded.setdefault(job, set(self._mirror.shared_checkpoints(job)))

    def send_files(self, job: StoredJob, places: list[Place] | None = None, *, overwrite: bool = True) -> None:
        """Uploads a job's checkpoints, the snapshots that they name in some places or all, and its fingerprints."""
        mirror, here = self._mirror, self._vault.here
        for place in places or mirror.places_in(job.journal.read_bytes()):
            self._send_snapshots(place, snapshots_needed_by(job, place.key))
        folder, uploaded = f"jobs/{job.id}/checkpoints", self._checkpoints(job.id)
        self._rewritten |= {name for name in self._vault.take_written() if name.startswith("jobs/")}
        names = {f"{folder}/{name}" for name in here.list(folder) if mirror.shared_name(name) not in uploaded}
        if (joined := job.joined()) and not uploaded:  # An earlier runner may have left them unsent.
            first = f"jobs/{joined.id}/checkpoints"
            names |= {f"{first}/{name}" for name in here.list(first) if name.startswith("left-")}
        runs_first = f"jobs/{joined.id}/" if joined else folder
        names |= {name for name in self._rewritten if name.startswith((folder, runs_first))}

        def send(name: str) -> None:
            if (content := here.get(name)) is not None:
                (mirror.remote.put if overwrite else mirror.remote.put_if_absent)(mirror.shared_name(name), content)

        each(send, names)
        self._rewritten -= names
        own = {mirror.shared_name(name).removeprefix(f"{folder}/") for name in names if name.startswith(folder)}
        self._uploaded[job.id] = uploaded | own

    def _send_snapshots(self, place: Place, names: Iterable[str]) -> None:
        remote, here, home = self._mirror.remote, self._vault.here, f"deployments/{place.key}"
        snapshots = self._mirror.store.deployment(place.key).snapshots

        def present(folder: str) -> set[str]:
            if (shared := f"{place.home}/{folder}") not in self._present:
                self._present[shared] = set(remote.list(shared))
            return self._present[shared]

        for name in names:
            if name in present("snapshots") or (manifest := here.get(f"{home}/snapshots/{name}")) is None:
                continue
            files = {file.digest: file for file in snapshots.load(name).files.values()}
            missing = [files[digest] for digest in files.keys() - present("contents")]

            def send(digest: str, content: bytes) -> None:
                remote.put(f"{place.home}/contents/{digest}", content)
                present("contents").add(digest)

            try:
                each(lambda file: send(file.digest, snapshots.content(file)), missing)
            except Unreachable:
                raise
            except Refused:  # It is damaged here, and a rollback says so.
                continue
            remote.put(f"{place.home}/snapshots/{name}", manifest)
            present("snapshots").add(name)

    def send_facts(self, place: Place, job: str) -> None:
        """Uploads a deployment's facts if they have changed, and the snapshots that its baselines name."""
        own = facts.ours(self._mirror, place, job)
        if not facts.are_sent(self._mirror, place, own):
            with contextlib.suppress(msgspec.DecodeError):
                baselines = msgspec.json.decode(own.documents.get("baselines.json", b"{}"), type=dict[str, Baseline])
                self._send_snapshots(place, {one.snapshot for one in baselines.values() if one.snapshot})
            facts.send(self._mirror, place, own)

    def has_grown(self, job: StoredJob) -> bool:
        """Whether a job's journal has lines that were not uploaded."""
        return job.journal.stat().st_size != self._sizes.get(job.id)

    def send_journal(self, job: StoredJob, places: Iterable[Place], last_line: bytes = b"") -> None:
        """Uploads a job's journal, and lists the job under its deployments."""
        with self._journal_turn:
            journal, names = job.journal.read_bytes(), " ".join(sorted(self._checkpoints(job.id)))
            blob = names.encode() + b"\n" + self._mirror.as_shared(journal[: journal.rfind(b"\n") + 1]) + last_line
            self._mirror.remote.put(journal_name(job.id), blob)
            self._sizes[job.id] = len(journal)
            for place in places:
                if (job.id, place) not in self._listed:
                    self._mirror.remote.put(f"{place.home}/jobs/{job.id}", b"")
                    self._listed.add((job.id, place))

    def mark_sent(self, job: StoredJob) -> None:
        """Notes that the shared store has all of a job, to its end."""
        self._mirror.mark(job.id, "same", self._checkpoints(job.id))
