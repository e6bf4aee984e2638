"""Uploads jobs, each after all that it names, so that whatever a colleague sees is whole."""

import threading
from collections.abc import Callable, Iterable
from functools import partial

from tfstages.model.errors import Refused
from tfstages.records.blobs.store import Blob, Unreachable, decoded
from tfstages.records.snapshots import File, Snapshots
from tfstages.records.states import PARTS_SUFFIX, Parts
from tfstages.store.layout import StoredJob
from tfstages.store.retention import snapshots_needed_by
from tfstages.store.shared import facts, journals
from tfstages.store.shared.mirror import Mirror, each


class Uploader:
    """One process's uploads. It remembers them, so that each call sends only what is new. Any thread may call it."""

    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror
        self._vault = mirror.store.blobs
        self._journal_turn = threading.Lock()
        self._uploaded: dict[str, set[str]] = {}  # each job's checkpoints
        self._rewritten: set[str] = set()
        self._listed: set[tuple[str, str]] = set()
        self._sizes: dict[str, int] = {}  # how much of each journal has been sent
        self._named: dict[str, set[str]] = {}  # the checkpoints that were last listed with it
        self._present: dict[str, set[str]] = {}  # what is in the shared folders that go by content

    def _checkpoints(self, job: str) -> set[str]:
        return self._uploaded.setdefault(job, set(self._mirror.shared_checkpoints(job)))

    def send_files(self, job: StoredJob, keys: list[str] | None = None, *, overwrite: bool = True) -> None:
        """Uploads a job's checkpoints, the snapshots that they name in these deployments, and its fingerprints."""
        remote, here = self._mirror.remote, self._vault.here
        for key in keys or job.deployments:
            self._send_snapshots(key, snapshots_needed_by(job, key))
        folder, uploaded = f"jobs/{job.id}/checkpoints", self._checkpoints(job.id)
        self._rewritten |= {name for name in self._vault.take_written() if name.startswith("jobs/")}
        names = {f"{folder}/{name}" for name in here.list(folder) if name not in uploaded}
        if (joined := job.joined()) and not uploaded:  # An earlier runner may have left them unsent.
            first = f"jobs/{joined.id}/checkpoints"
            names |= {f"{first}/{name}" for name in here.list(first) if name.startswith("left-")}
        runs_first = f"jobs/{joined.id}/" if joined else folder
        names |= {name for name in self._rewritten if name.startswith((folder, runs_first))}
        # Another root may write a copy anew meanwhile, so each is read once.
        contents = {name: content for name in names if (content := here.get(name)) is not None}
        lists = (decoded(one, Parts, Blob(here, name)) for name, one in contents.items() if name.endswith(PARTS_SUFFIX))
        self._send_missing({name for parts in lists for name in parts.names}, here.get)
        each(lambda name: (remote.put if overwrite else remote.put_if_absent)(name, contents[name]), contents)
        self._rewritten -= names
        self._uploaded[job.id] = uploaded | {
            name.removeprefix(f"{folder}/") for name in names if name.startswith(folder)
        }

    def _is_present(self, name: str) -> bool:
        folder, _, last = name.rpartition("/")
        if folder not in self._present:
            self._present[folder] = set(self._mirror.remote.list(folder))
        return last in self._present[folder]

    def _send_missing(self, names: Iterable[str], read: Callable[[str], bytes | None]) -> None:
        """Uploads those of these blobs that the shared store lacks. Each is named by its content."""

        def send(name: str) -> None:
            if (content := read(name)) is not None:
                self._mirror.remote.put(name, content)
                folder, _, last = name.rpartition("/")
                self._present[folder].add(last)

        each(send, [name for name in names if not self._is_present(name)])

    def _send_snapshots(self, key: str, names: Iterable[str]) -> None:
        here, home = self._vault.here, f"deployments/{key}"
        snapshots = self._mirror.store.deployment(key).snapshots
        for name in names:
            if self._is_present(manifest := f"{home}/snapshots/{name}") or here.size(manifest) is None:
                continue
            files = {f"{home}/contents/{file.digest}": file for file in snapshots.load(name).files.values()}
            try:
                self._send_missing(files, partial(_content, snapshots, files))
            except Unreachable:
                raise
            except Refused:  # It is damaged here, and a rollback says so.
                continue
            self._send_missing([manifest], here.get)

    def send_facts(self, key: str, job: str) -> None:
        """Uploads a deployment's facts if they have changed, and the snapshots that they name."""
        own = facts.ours(self._mirror, key, job)
        if not facts.are_sent(self._mirror, key, own):
            self._send_snapshots(key, self._mirror.store.deployment(key).snapshots_in_use())
            facts.send(self._mirror, key, own)

    def has_grown(self, job: StoredJob) -> bool:
        """Whether a job's journal has lines that were not uploaded."""
        return job.journal.stat().st_size != self._sizes.get(job.id)

    def send_journal(self, job: StoredJob, keys: Iterable[str], last_line: bytes = b"") -> None:
        """Uploads what is new in a job's journal, and lists the job under its deployments.

        The first time, and with its `last_line`, it is sent whole.
        """
        remote = self._mirror.remote
        with self._journal_turn, job.journal.open("rb") as file:
            offset = file.seek(0 if last_line else self._sizes.get(job.id, 0))
            lines = b"".join(line for line in file if line.endswith(b"\n"))
            if not offset:
                journals.put(remote, job.id, self._checkpoints(job.id), lines + last_line)
            elif lines or self._named.get(job.id) != self._checkpoints(job.id):
                journals.append(remote, job.id, self._checkpoints(job.id), lines, offset)
            self._sizes[job.id], self._named[job.id] = offset + len(lines), self._checkpoints(job.id)
            for key in keys:
                if (job.id, key) not in self._listed:
                    remote.put(f"deployments/{key}/jobs/{job.id}", b"")
                    self._listed.add((job.id, key))

    def mark_sent(self, job: StoredJob) -> None:
        """Notes that the shared store has all of a job, to its end."""
        self._mirror.mark(job.id, "same", self._checkpoints(job.id))


def _content(snapshots: Snapshots, files: dict[str, File], name: str) -> bytes:
    return snapshots.content(files[name])
