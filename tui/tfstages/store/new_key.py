"""Moves a deployment's records to a new key: from an earlier format's, or because a local state's folder has moved.

All is copied before the old records go, so after a kill the next command does it again.
"""

import os
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec import structs

from tfstages.local.files import private_dir
from tfstages.model.events import Connected
from tfstages.model.stages import Root
from tfstages.records import journal
from tfstages.records.blobs.store import BlobStore, Document
from tfstages.records.deployments import DeploymentRecords, KnownState
from tfstages.records.facts import FACTS
from tfstages.records.states import PARTS_SUFFIX, Parts
from tfstages.store.interleave import Runs, interleave
from tfstages.store.layout import Store, runs_among
from tfstages.store.migration.contents import as_one_document
from tfstages.store.migration.local import migrating

# Says whether the deployment's state is the one that some records were last written for.
IsSameState = Callable[[KnownState | None], bool]
_FOLDERS = ("contents", "snapshots", "states", "unsaved", "pushed")


def copy_blobs(blobs: BlobStore, old: str, new: str, jobs: Iterable[str]) -> None:
    """Copies a deployment's snapshots and states, and gives its jobs' checkpoints the new key too."""
    for folder in _FOLDERS:
        for name in blobs.list(f"deployments/{old}/{folder}"):
            if (content := blobs.get(f"deployments/{old}/{folder}/{name}")) is not None:
                blobs.put(f"deployments/{new}/{folder}/{name}", content, durable=False)
    for folder in (f"jobs/{job_id}/checkpoints" for job_id in jobs):
        for name in blobs.list(folder):
            if old in name and (content := blobs.get(f"{folder}/{name}")) is not None:
                blobs.put(f"{folder}/{name.replace(old, new)}", content, durable=False)
            document = Document(blobs, f"{folder}/{name.replace(old, new)}", Parts)
            if name.endswith(PARTS_SUFFIX) and (parts := document.load()) and parts.deployment == old:
                document.save(structs.replace(parts, deployment=new))


def mention(key: str) -> bytes:
    """Returns how a journal names a deployment."""
    return f'"deployment":"{key}"'.encode()


def move_local(store: Store, old: str, new: str, is_same_state: IsSameState) -> None:
    """Moves this machine's records, unless they are those of another state that the old key did not tell apart."""
    blobs, home = store.blobs.here, f"deployments/{old}"
    if not blobs.list(home):
        return
    with migrating(store.base):
        documents = {name: blobs.get(f"{home}/{name}") or b"" for name in blobs.list(home) if name.endswith(".json")}
        for name, content in as_one_document(documents).items():
            blobs.put(f"{home}/{name}", content)
        was, now = (DeploymentRecords(blobs, key) for key in (old, new))
        if not (blobs.list(home) and is_same_state(was.known_state.load())):
            return
        for job_id in blobs.list(f"{home}/jobs"):  # Format 2 listed them here.
            if store.job(job_id).journal.exists():
                store.add_job_to(old, job_id)
        jobs = [job_id for job_id in store.all_job_ids() if _rename_in(store.job(job_id).journal, old, new)]
        copy_blobs(blobs, old, new, {*jobs, *store.jobs_of(old)})
        if _serial(was) >= _serial(now) and (facts := blobs.get(f"{home}/{FACTS}")):
            now.facts.write(facts)
        written = store.local.deployment(old).written
        if written.exists():
            written.replace(private_dir(store.local.deployment(new).written.parent) / written.name)
        store.move_history(old, new)
        os.sync()
        for folder in (f"jobs/{job_id}/checkpoints" for job_id in jobs):
            for name in (name for name in blobs.list(folder) if old in name):
                blobs.delete(f"{folder}/{name}")
        _merge_histories(store, new)
        _tell_stages_files(store, new)
        blobs.delete(home)


def _serial(records: DeploymentRecords) -> int:
    known = records.known_state.load()
    return known.serial if known else -1


def _rename_in(path: Path, old: str, new: str) -> bool:
    """Returns whether a journal is about the deployment. Keys are of one length, so a large one is not rewritten."""
    content = path.read_bytes() if path.exists() else b""
    position = content.find(mention(old))
    if position < 0:
        return mention(new) in content
    with path.open("r+b") as file:
        while position >= 0:
            os.pwrite(file.fileno(), mention(new), position)
            position = content.find(mention(old), position + 1)
    return True


def _merge_histories(store: Store, key: str) -> None:
    """Makes one history of those that several stages files numbered apart. A shared store has done that for its own."""
    by_file: dict[str, Runs] = {}
    for run in runs_among(map(store.job, reversed(store.jobs_of(key)))):
        is_shared = any(store.local.is_exchanged(job.id) for job in run)
        by_file.setdefault("" if is_shared else "/".join(store.owners_of(run[0])), []).insert(0, run)
    if len(by_file) > 1:
        # The runs of the stages file that is in use keep the numbers that its `history` has shown.
        in_order = sorted(by_file, key=lambda names: (bool(names), store.local.home.name not in names.split("/")))
        merged, *others = map(by_file.__getitem__, in_order)
        for runs in others:
            merged = sorted([*merged, *interleave(store, runs, merged, [key])], key=lambda run: run[0].id)


def _tell_stages_files(store: Store, key: str) -> None:
    """Gives the whole history to each stages file that has a part of it."""
    labels: dict[str, str] = {}
    for job in map(store.job, store.jobs_of(key)):
        own = (one.root for one in journal.read(job.journal) if isinstance(one, Connected) and one.deployment == key)
        if (label := next(own, None)) is not None:
            labels |= dict.fromkeys(store.owners_of(job), label)
    for name, label in labels.items():
        Store(store.folder / name).learn({key: Root(label, "")})
