"""Fits runs that were numbered apart into one history, in the order of the states that they started from.

Jobs sort by their IDs. So the runs of one side get new ones, which sort just after a job of the other side.
"""

import contextlib
from collections.abc import Iterable
from typing import Any, NamedTuple

from tfstages.local.files import write_private
from tfstages.model.errors import Refused
from tfstages.model.events import Connected
from tfstages.records.jobs import new_id
from tfstages.records.journal import rewritten
from tfstages.store.layout import Store, StoredJob
from tfstages.terraform.state import parse_state

Runs = list[list[StoredJob]]  # oldest first


class _Start(NamedTuple):
    """The state that a run started from."""

    lineage: str
    serial: int
    has_steps: bool


def _start(run: list[StoredJob], key: str) -> _Start | None:
    with contextlib.suppress(Refused, ValueError):  # Its checkpoints have been pruned.
        for job in run:
            labels = {one.root for one in job.events() if isinstance(one, Connected) and one.deployment == key}
            if step := next((started for started, _ in job.steps() if started.root in labels), None):
                state = parse_state(job.state_before(step.step).read())
                return _Start(state.lineage, state.serial, True)
        state = parse_state(run[0].state_at_end(key).read())
        return _Start(state.lineage, state.serial, False)
    return None


def interleave(store: Store, ours: Runs, theirs: Runs, keys: Iterable[str]) -> Runs:
    """Moves each of our runs to before the first of theirs that changed the same state or a later one. Returns ours.

    One that cannot be compared goes before the next of ours that can, or else before all of theirs.
    """
    ours = [run for run in ours if not _drop_if_moved(store, run)]
    keys, place, places = list(keys), len(theirs), list[int]()
    starts: dict[tuple[int, str], _Start | None] = {}

    def is_later(position: int, own: dict[str, _Start]) -> bool | None:
        for key, ours_then in own.items():
            if (position, key) not in starts:
                starts[position, key] = _start(theirs[position], key)
            if (start := starts[position, key]) and start.has_steps:
                is_other_state = bool(start.lineage and ours_then.lineage and start.lineage != ours_then.lineage)
                return is_other_state or start.serial >= ours_then.serial
        return None

    for run in reversed(ours):
        own = {key: start for key in keys if (start := _start(run, key))}
        if not (own or places):
            place = 0
        for position in reversed(range(place)) if own else ():
            if (found := is_later(position, own)) is False:
                break
            place = position if found else place
        places.insert(0, place)
    return _renumbered(store, ours, theirs, places)


def _drop_if_moved(store: Store, run: list[StoredJob]) -> bool:
    """Deletes a run that was copied just before a kill. Returns whether it was one."""
    first = run[0]
    copies = (store.job(name) for name in store.all_job_ids() if name.endswith(first.id[-8:]) and name != first.id)
    if is_moved := any(len(copy.id) > len(first.id) and store.listings(copy) for copy in copies):
        for job in reversed(run):
            store.delete_job(job)
    return is_moved


def _renumbered(store: Store, ours: Runs, theirs: Runs, places: list[int]) -> Runs:
    ids, numbers = dict[str, str](), dict[str, int]()
    last_number = max((joined.run for run in theirs if (joined := run[0].joined())), default=0)
    for run, place in zip(ours, places, strict=True):
        if all(job.has_ended() for job in run) and (joined := run[0].joined()) and joined.first:
            after = max((job.id for earlier in theirs[:place] for job in earlier), default=new_id(0, "0"))
            ids |= {job.id: f"{after}-{len(ids) + at:04}{job.id[-8:]}" for at, job in enumerate(run)}
            numbers[run[0].id] = last_number = last_number + 1  # so that no number stands for two runs
    moved = []
    for run in ours:
        if ids.get(run[0].id, run[0].id) == run[0].id:  # It cannot move, or it has before a kill.
            moved.append(run)
            continue
        moved.append([_copy(store, job, ids, numbers.get(run[0].id)) for job in run])
        for copy, job in reversed(list(zip(moved[-1], run, strict=True))):  # Its first job makes it a run.
            store.list_like(copy, job)
        for job in reversed(run):
            store.delete_job(job)
    return moved


def _copy(store: Store, job: StoredJob, ids: dict[str, str], run_number: int | None) -> StoredJob:
    copy = store.job(ids[job.id])

    def renamed(identity: str) -> str:
        job_id, dot, position = identity.partition(".")  # A rollback's ID starts with its job's.
        return ids.get(job_id, job_id) + dot + position

    def renumbered(event: dict[str, Any]) -> dict[str, Any]:
        match event.get("type"):
            case "job_started":
                return event | {"id": copy.id, "job": copy.number}
            case "run_joined":
                return event | {"id": renamed(event["id"]), "run": run_number or event["run"]}
            case "rollback_started":
                return event | {"id": renamed(event["id"]), "run": renamed(event["run"])}
            case "undone":
                return event | {"rollback": renamed(event["rollback"])}
        return event

    for name in store.blobs.list(folder := f"jobs/{job.id}/checkpoints"):
        store.blobs.put(f"jobs/{copy.id}/checkpoints/{name}", store.blobs.get(f"{folder}/{name}") or b"")
    write_private(copy.journal, rewritten(job.journal.read_bytes(), renumbered))
    return copy
