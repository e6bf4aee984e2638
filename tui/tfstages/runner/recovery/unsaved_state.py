"""Pushes a state that the engine could not write to its backend."""

import json

from tfstages.local.files import write_private
from tfstages.model.errors import Failed, Refused
from tfstages.model.resources import State
from tfstages.model.review import Review
from tfstages.model.text import count
from tfstages.records.blobs.store import Blob
from tfstages.runner.approval.approval import require_approval
from tfstages.runner.planning import planner
from tfstages.runner.recovery.finding import Finding
from tfstages.runner.root import state_health
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots.checkout import Checkout
from tfstages.terraform import diagnostics
from tfstages.terraform.backend import Backend
from tfstages.terraform.engine import EngineError
from tfstages.terraform.state import parse_state


def resolve(task: Task) -> Finding | None:
    """Pushes the newest unsaved state, once that is approved. Returns None if there is none."""
    job, root = task.job, task.root
    if not (unsaved := root.records.unsaved_states()):
        return None
    state, now = _read(task, unsaved[-1]), root.state
    notes = [
        f"The backend has serial {now.serial}, with {count(len(now.managed), 'resource')}.",
        f"The unsaved state has serial {state.serial}, with {count(len(state.managed), 'resource')}.",
        *(f"  + {name}" for name in sorted(state.managed.keys() - now.managed.keys())),
        *(f"  - {name}" for name in sorted(now.managed.keys() - state.managed.keys())),
    ]
    if state.managed != now.managed or state.lineage != now.lineage:
        require_approval(task, Review("Push the state that could not be saved", notes=notes))
        job.stored.state_copy(f"before-push-{root.key}").whole.write(now.raw)
        write_private(plain := job.scratch_path("push", ".tfstate"), state.raw)
        try:
            root.engine.push(plain)
        except EngineError as error:
            task.report.errors(error.errors)
            raise Failed(
                f"The engine would not take the unsaved state, which is still safe in {unsaved[-1]}. "
                "If the backend's state has moved on since, import what it lacks, then move that file away."
            ) from None
        if root.read_state().managed != state.managed:
            raise Failed(f"After the push, the backend does not hold what {unsaved[-1]} does.")
    for blob in unsaved:
        root.records.mark_pushed(blob)
    state_health.remember_state(job, root)
    return Finding(f"The unsaved state is in the backend, with {count(len(state.managed), 'resource')}.")


def _read(task: Task, unsaved: Blob) -> State:
    """Reads an unsaved state. Only one that is not JSON is called broken."""
    raw = unsaved.read()
    try:
        document = dict(json.loads(raw))
    except (ValueError, TypeError):
        raise Failed(f"{unsaved} is not a whole state. Mend it, or move it away to go on without it.") from None
    try:
        if "encrypted_data" in document:
            state = _decrypt(task, raw)
        elif document.get("version") == 4:
            state = parse_state(raw)
        else:
            raise Refused(diagnostics.NEWER_FORMAT)
    except (Refused, EngineError, KeyError) as error:
        raise Failed(f"The unsaved state is kept in {unsaved}, and cannot be pushed yet: {error}") from None
    task.job.secrets.learn(list(state.secrets))
    return state


def _decrypt(task: Task, raw: bytes) -> State:
    """Has OpenTofu read the state, which it does only as a local state under the same configuration."""
    if (today := planner.capture(task)) is None:
        raise Refused("it is encrypted, and the configuration that holds its key is too large to copy.")
    write_private(local := task.job.scratch_path("encrypted", ".tfstate"), raw)
    checkout = Checkout(task, today, Backend("local", {"path": str(local)}))
    checkout.initialise()
    return checkout.engine.pull()
