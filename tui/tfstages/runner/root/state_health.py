"""Finds state faults, which block every change until `tfstages recover` has resolved them."""

import os
import shutil
import time
from collections.abc import Iterator
from pathlib import Path

from tfstages.model import events
from tfstages.model.errors import Refused
from tfstages.model.text import count
from tfstages.records.deployments import KnownState, Untracked
from tfstages.records.snapshots import short_digest
from tfstages.runner.job.job import Job
from tfstages.runner.root.session import RootSession
from tfstages.terraform.state import quoted

_LEAST_FREE_BYTES = 32 * 1024 * 1024


def refuse_if_faulty(job: Job, root: RootSession) -> None:
    """Reports every fault and raises Refused, if there is one. Otherwise raises the error of an unreadable state."""
    rescue_unsaved_state(root, root.workdir.directory)
    found = list(_faults(job, root))
    for kind, text in found:
        root.report.fault(kind, text)
    if found:
        raise Refused("Nothing can be changed until this is resolved: run `tfstages recover`.")
    if root.unreadable:
        raise root.unreadable


def _faults(job: Job, root: RootSession) -> Iterator[tuple[events.FaultKind, str]]:
    if unsaved := root.records.unsaved_states():
        yield "unsaved state", describe_unsaved(root)
    for interrupted in job.sharing.interrupted_jobs():
        assert interrupted.started
        when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(interrupted.started.at))
        yield "interrupted", f"The {interrupted.started.command} of {when} was interrupted: its runner is gone."
    if untracked := root.records.untracked.load():
        yield "unrecorded", describe_untracked(untracked)
    if not unsaved and (loss := describe_loss(root)):
        yield "state lost", loss


def rescue_unsaved_state(root: RootSession, directory: Path, dump: bytes = b"") -> bool:
    """Moves `errored.tfstate`, or a state that the engine printed, into the records. Returns whether there was one.

    It is the only up-to-date copy, and the engine's next failure would overwrite it.
    """
    errored = directory / "errored.tfstate"
    if dump:
        root.records.keep_unsaved_state(dump)
    elif errored.is_file() and errored.stat().st_size:
        root.records.keep_unsaved_state(errored.read_bytes())
        errored.unlink()
    else:
        return False
    return True


def describe_unsaved(root: RootSession) -> str:
    """Returns the text of an unsaved-state fault."""
    return (
        "The state could not be written to its backend. The only up-to-date copy is "
        f"{root.records.unsaved_states()[-1]}. Until it is pushed, a plan would create resources a second time."
    )


def describe_untracked(items: list[Untracked]) -> str:
    """Returns the text of an untracked-resources fault, with an `import` block wherever the ID is known."""
    lines = [f"{count(len(items), 'resource')} may exist without being in the state:"]
    lines += [f"  {item.address}: {'was created' if item.finished else 'was being created'}" for item in items]
    lines.append("Import or delete each one that exists, or the next apply makes it a second time.")
    for item in items:
        if item.id:
            lines += ["import {", f"  to = {item.address}", f"  id = {quoted(item.id)}", "}"]
    return "\n".join(lines)


def describe_loss(root: RootSession) -> str | None:
    """Returns the text of a lost-state fault, if the state is malformed, empty or not the one last seen."""
    state = root.state
    if root.is_malformed:
        assert root.unreadable
        error = root.unreadable.errors[0]
        return f"The state is malformed: {error.summary} {error.detail}".strip()
    known = root.records.known_state.load()
    if root.unreadable or not known or not known.resources:
        return None
    had = f"it held {count(known.resources, 'resource')} when tfstages last saw it (serial {known.serial})"
    if not state.managed and (state.lineage != known.lineage or state.serial <= known.serial):
        return f"The state is empty, but {had}. A plan would create everything again."
    if state.lineage != known.lineage:
        return f"The state is of another lineage ({state.lineage}, not {known.lineage}); {had}."
    return None


def remember_state(job: Job, root: RootSession, *, applied: bool = False) -> None:
    """Saves the state's lineage and serial. After an apply, it saves the stages file and variables too."""
    state = root.state
    known = root.records.known_state.load() or KnownState("", 0, 0)
    user = (os.path.basename(job.stages.path), _variables(root)) if applied else (known.stages_file, known.variables)
    current = KnownState(state.lineage, state.serial, len(state.managed), *user, root.is_up)
    if current != known:
        root.records.known_state.save(current)


def state_warnings(job: Job, root: RootSession) -> list[str]:
    """Returns what is odd about the state without being a fault."""
    known, state = root.records.known_state.load(), root.state
    if not known or not known.resources or known.lineage != state.lineage:
        return []
    warnings = []
    if not state.managed:
        warnings.append(f"The state held {count(known.resources, 'resource')} and has been emptied outside tfstages.")
    elif state.serial < known.serial:
        warnings.append(f"The state is older (serial {state.serial}) than when tfstages last saw it ({known.serial}).")
    if known.stages_file not in ("", os.path.basename(job.stages.path)) and known.variables != _variables(root):
        warnings.append(f"This state was last applied from {known.stages_file}, with other variables.")
    return warnings


def _variables(root: RootSession) -> str:
    return short_digest([os.path.basename(file) for file in root.definition.var_files], root.definition.vars)


def require_disk_space(job: Job, root: RootSession) -> None:
    """Raises Refused unless there is room to record an apply."""
    needed = _LEAST_FREE_BYTES + 8 * len(root.state.raw)
    for folder in (job.store.base, root.workdir.directory):
        if (free := shutil.disk_usage(folder).free) < needed:
            raise Refused(
                f"The disk that holds {folder} is full: {free >> 20} MB is free, and an apply needs {needed >> 20} MB "
                "to be sure of recording what it does. Free some space and run again."
            )
    if job.report.has_lost_lines:
        raise Refused(f"The disk that holds {job.store.base} was full, and part of the log is lost. Run again.")
