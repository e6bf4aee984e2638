"""Faults that stop every change until `tfstages recover` has dealt with them."""

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from tfstages.model import events
from tfstages.model.errors import Failed, Refused
from tfstages.model.text import count
from tfstages.runner.deployment import Deployment
from tfstages.runner.job import Job
from tfstages.runner.workdir import short_digest
from tfstages.store import checkpoints, history
from tfstages.store.checkpoints import KnownState, Unrecorded
from tfstages.store.files import write_private
from tfstages.terraform.state import quoted

_LEAST_FREE_BYTES = 32 * 1024 * 1024


class NeedsRecovery(Failed):
    """A failure after which nothing more may be tried."""


def announce(job: Job, kind: events.TroubleKind, text: str, root: str = "") -> None:
    job.emit(events.Trouble(kind, job.secrets.scrub(text), root))


def refuse_if_any(job: Job, deployment: Deployment) -> None:
    rescue_unsaved_state(deployment, deployment.workdir.directory)
    found = list(_find(job, deployment))
    for kind, text in found:
        announce(job, kind, text, deployment.label)
    if found:
        raise Refused("Nothing can be changed until this is resolved: run `tfstages recover`.")
    if deployment.unreadable:
        raise deployment.unreadable


def _find(job: Job, deployment: Deployment) -> Iterator[tuple[events.TroubleKind, str]]:
    if deployment.files.unsaved_states():
        yield "unsaved state", describe_unsaved(deployment)
    for abandoned in history.abandoned_jobs(job.store):
        assert abandoned.started
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(abandoned.started.at))
        yield "interrupted", f"The {abandoned.started.request.command} of {when} was interrupted: its runner is gone."
    if unrecorded := checkpoints.load(deployment.files.unrecorded, list[Unrecorded]):
        yield "unrecorded", describe_unrecorded(unrecorded)
    if not deployment.files.unsaved_states() and (loss := describe_loss(deployment)):
        yield "state lost", loss


def rescue_unsaved_state(deployment: Deployment, directory: Path, dump: bytes = b"") -> bool:
    """Moves the only copy out of harm's way: the engine's next failure would overwrite it."""
    errored = directory / "errored.tfstate"
    kept = deployment.files.unsaved / f"{time.time_ns()}.tfstate"
    if dump:
        write_private(kept, dump)
    elif errored.is_file() and errored.stat().st_size:
        write_private(kept, errored.read_bytes())
        errored.unlink()
    return kept.exists()


def describe_unsaved(deployment: Deployment) -> str:
    return (
        "The state could not be written to its backend. The only up-to-date copy is "
        f"{deployment.files.unsaved_states()[-1]}. Until it is pushed, a plan would make things a second time."
    )


def describe_unrecorded(items: list[Unrecorded]) -> str:
    lines = [f"{count(len(items), 'resource')} may exist without being in the state:"]
    lines += [f"  {item.address}: {'was created' if item.finished else 'was being created'}" for item in items]
    lines.append("Import or delete each one that exists, or the next apply makes it a second time.")
    for item in items:
        if item.id:
            lines += ["import {", f"  to = {item.address}", f"  id = {quoted(item.id)}", "}"]
    return "\n".join(lines)


def describe_loss(deployment: Deployment) -> str | None:
    state = deployment.state
    if deployment.is_malformed:
        assert deployment.unreadable
        error = deployment.unreadable.errors[0]
        return f"The state is malformed: {error.summary} {error.detail}".strip()
    known = checkpoints.load(deployment.files.known_state, KnownState)
    if deployment.unreadable or not known or not known.resources:
        return None
    had = f"it held {count(known.resources, 'resource')} when tfstages last saw it (serial {known.serial})"
    if not state.managed and (state.lineage != known.lineage or state.serial <= known.serial):
        return f"The state is empty, but {had}. A plan would create everything again."
    if state.lineage != known.lineage:
        return f"The state is of another lineage ({state.lineage}, not {known.lineage}); {had}."
    return None


def remember_state(job: Job, deployment: Deployment, *, applied: bool = False) -> None:
    state = deployment.state
    known = checkpoints.load(deployment.files.known_state, KnownState) or KnownState("", 0, 0)
    user = (
        (os.path.basename(job.stages.path), _variables(deployment)) if applied else (known.stages_file, known.variables)
    )
    current = KnownState(state.lineage, state.serial, len(state.managed), *user)
    if current != known:
        checkpoints.save(deployment.files.known_state, current)


def state_warnings(job: Job, deployment: Deployment) -> list[str]:
    """Things about the state that are allowed, but must not go unnoticed."""
    known, state = checkpoints.load(deployment.files.known_state, KnownState), deployment.state
    if not known or not known.resources or known.lineage != state.lineage:
        return []
    warnings = []
    if not state.managed:
        warnings.append(f"The state held {count(known.resources, 'resource')} and has been emptied outside tfstages.")
    elif state.serial < known.serial:
        warnings.append(f"The state is older (serial {state.serial}) than when tfstages last saw it ({known.serial}).")
    if known.stages_file not in ("", os.path.basename(job.stages.path)) and known.variables != _variables(deployment):
        warnings.append(f"This state was last applied from {known.stages_file}, with other variables.")
    return warnings


def _variables(deployment: Deployment) -> str:
    return short_digest([os.path.basename(file) for file in deployment.root.var_files], deployment.root.vars)


def require_disk_space(job: Job, deployment: Deployment) -> None:
    needed = _LEAST_FREE_BYTES + 8 * len(deployment.state.raw)
    for folder in (job.store.base, deployment.workdir.directory):
        if (free := shutil.disk_usage(folder).free) < needed:
            raise Refused(
                f"The disk that holds {folder} is full: {free >> 20} MB is free, and an apply needs {needed >> 20} MB "
                "to be sure of recording what it does. Free some space and run again."
            )
    if job.journal.behind:
        raise Refused(f"The disk that holds {job.store.base} was full, and part of the log is lost. Run again.")
