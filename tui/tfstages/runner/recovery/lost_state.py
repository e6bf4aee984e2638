"""Deals with what the state has lost: single resources that it never recorded, or everything."""

import shlex
import time
from collections.abc import Iterator
from pathlib import Path

from tfstages.model.errors import Refused
from tfstages.model.review import Review
from tfstages.model.text import count
from tfstages.records.states import StateCopy
from tfstages.runner.approval.approval import require_approval
from tfstages.runner.recovery.finding import Finding
from tfstages.runner.root import state_health
from tfstages.runner.root.session import RootSession
from tfstages.runner.root.task import Task
from tfstages.terraform.state import parse_state

_BACKUPS_LISTED = 8


def acknowledge_untracked(task: Task) -> Finding | None:
    """Shows the resources that may exist outside the state. Once that is approved, they no longer block changes."""
    records = task.root.records
    if not (items := records.untracked.load()):
        return None
    notes = [state_health.describe_untracked(items), "Approve once you have taken note of them."]
    require_approval(task, Review("Resources that the state does not know", notes=notes))
    records.may_exist.save((records.may_exist.load() or []) + items)
    records.untracked.delete()
    return Finding(f"{count(len(items), 'resource')} may exist outside the state.")


def resolve(task: Task, *, reset: bool) -> Finding | None:
    """Lists the backups of a lost state. With `reset`, and once that is approved, it accepts the loss."""
    root = task.root
    if (loss := state_health.describe_loss(root)) is None:
        return None
    text = "\n".join([loss, *_describe_backups(task)])
    if root.is_malformed or not reset:
        root.report.fault("state lost", text)
        return Finding(_way_out(root), False)
    warning = "Whatever the old state held is forgotten, not destroyed, and the next apply makes it again."
    require_approval(task, Review("Accept the state as it is now", warnings=[warning], notes=[text], confirm="reset"))
    state_health.remember_state(task.job, root)
    return Finding("The state is accepted as it is.")


def _way_out(root: RootSession) -> str:
    """Returns what to do about a lost state. Giving it up is offered only if it is seen to be gone or broken."""
    reset = "accept that with `tfstages recover --reset`."
    if not root.is_malformed:
        return f"Restore the state from a backup; or, if you intended this, {reset}"
    file = root.workdir.backend.state_file(root.definition.dir, root.engine.settings.workspace)
    if file and file.is_file() and file.read_bytes().startswith((b"{", b"\0\0")):
        return f"Restore the state from a backup; or move it aside, keep it, and {reset}"
    return (
        "The stored state may still be whole: a proxy, a broken download or a tool that encrypts files looks the same. "
        "Look at what is stored, and restore a backup only if that is damaged."
    )


def _backups(task: Task) -> Iterator[tuple[float, Path | StateCopy]]:
    """Returns the engine's backups and our own copies of the state, each with its time."""
    folder, workspace = task.root.workdir.directory, task.root.engine.settings.workspace
    for file in (*folder.glob("*.tfstate.backup"), *folder.glob(f"terraform.tfstate.d/{workspace}/*.backup")):
        yield file.stat().st_mtime, file
    for job in task.job.store.jobs():
        for copy in job.state_copies():
            yield job.started.at if job.started else 0, copy


def _as_file(backup: Path | StateCopy) -> str:
    if isinstance(backup, StateCopy):
        backup.whole.write(backup.read())
    return str(backup if isinstance(backup, Path) else backup.whole)


def _describe_backups(task: Task) -> list[str]:
    known = task.root.records.known_state.load()
    found: dict[int, tuple[str, Path | StateCopy]] = {}
    for at, backup in _backups(task):
        try:
            state = parse_state(backup.read_bytes() if isinstance(backup, Path) else backup.read())
        except (ValueError, KeyError, Refused):
            continue
        if state.managed and (known is None or state.lineage == known.lineage):
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(at))
            found[state.serial] = f"serial {state.serial}, {count(len(state.managed), 'resource')}, {when}", backup
    if not found:
        return ["No backup was found here. The backend may keep versions of its own."]
    settings, newest = task.root.engine.settings, sorted(found, reverse=True)[:_BACKUPS_LISTED]
    variables = f"TF_DATA_DIR={shlex.quote(str(settings.data_dir))} TF_WORKSPACE={shlex.quote(settings.workspace)}"
    return [
        "Backups, newest first:",
        *(f"  {facts}: {_as_file(backup)}" for facts, backup in map(found.__getitem__, newest)),
        "tfstages never pushes an old state. To restore one yourself, in the root module's folder:",
        f"  {variables} {Path(settings.binary.path).name} state push FILE",
        *(
            ["Ours are encrypted: first run `tfstages decrypt BACKUP > FILE`."]
            if task.job.store.blobs.is_encrypted
            else []
        ),
        *(["Over a state of another lineage, the push needs -force."] if task.root.state.managed else []),
    ]
