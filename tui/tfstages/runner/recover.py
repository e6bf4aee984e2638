"""`recover`: the guided way out of each fault, in the order in which they hide each other."""

import json
import shlex
import shutil
import time
from pathlib import Path

from tfstages.model import events
from tfstages.model.errors import Failed, Refused
from tfstages.model.resources import State
from tfstages.model.review import Review
from tfstages.model.text import count
from tfstages.runner import troubles
from tfstages.runner.adopt import close_abandoned, wait_for_engines
from tfstages.runner.approval import decide
from tfstages.runner.context import quiet
from tfstages.runner.deployment import Deployment
from tfstages.runner.fleet import Fleet
from tfstages.runner.job import Job
from tfstages.runner.planner import NOTHING, Planner
from tfstages.runner.private_copy import PrivateCopy
from tfstages.store import checkpoints, history
from tfstages.store.checkpoints import Unrecorded
from tfstages.store.files import private_dir, write_private
from tfstages.terraform import diagnostics
from tfstages.terraform.backend import Backend
from tfstages.terraform.engine import EngineError, StateNotForThisEngine
from tfstages.terraform.state import parse_state

_BACKUPS_LISTED = 8


def recover(job: Job, fleet: Fleet) -> str:
    abandoned = history.abandoned_jobs(job.store)
    transcripts = {folder.number: wait_for_engines(job, folder) for folder in abandoned}
    planners = {}
    for position, label in enumerate(job.stages.roots):
        try:
            planners[label] = Planner(job, fleet.open(label))
        except EngineError:
            if position == 0:
                raise
    done: list[str] = []
    unresolved: list[str] = []
    for folder in abandoned:
        adopted = transcripts[folder.number]
        if adopted and adopted.step.root in planners:
            deployment = planners[adopted.step.root].deployment
            troubles.rescue_unsaved_state(deployment, deployment.workdir.directory, adopted.transcript.state_dump)
            for errored in folder.scratch.glob("copy-*/tree/**/errored.tfstate"):
                troubles.rescue_unsaved_state(deployment, errored.parent)
    for planner in planners.values():
        deployment = planner.deployment
        troubles.rescue_unsaved_state(deployment, deployment.workdir.directory)
        if deployment.files.unsaved_states():
            troubles.announce(job, "unsaved state", troubles.describe_unsaved(deployment), deployment.label)
        if isinstance(deployment.unreadable, StateNotForThisEngine):
            raise deployment.unreadable
        if deployment.unreadable and not deployment.is_malformed:
            job.report(deployment.unreadable.errors, deployment.label)
            raise Failed(
                "The state cannot be read yet, and is left as it is. Run `tfstages recover` again once it can be."
            )
        _resolve_lock(planner, done, unresolved)
        done += _push_unsaved(planner)
    for folder in abandoned:
        done.append(close_abandoned(job, planners, folder, transcripts[folder.number]))
    for planner in planners.values():
        done += _report_unrecorded(job, planner.deployment)
        _resolve_loss(job, planner.deployment, done, unresolved)
    if unresolved:
        raise Refused(" ".join(done + unresolved))
    job.emit(events.Recovered())
    return " ".join(done) or "Nothing to recover."


def _resolve_lock(planner: Planner, done: list[str], unresolved: list[str]) -> None:
    job, deployment = planner.job, planner.deployment
    transcript = deployment.engine.plan(NOTHING, job.scratch / "lock-probe.tfplan", quiet)
    job.check_cancel()
    holder = diagnostics.lock_holder(transcript.failures(), deployment.workdir.backend.type)
    if holder is None:
        # OpenTofu cannot lock a malformed local state, and that is dealt with as a loss.
        if (error := diagnostics.lock_failure(transcript.failures())) and not deployment.is_malformed:
            raise EngineError("Locking the state", [error])
        return
    text = job.secrets.scrub(f"The state is locked by {holder.description}.")
    troubles.announce(job, "locked", text, deployment.label)
    if holder.id is None or deployment.workdir.backend.type == "local":
        unresolved.append("The lock goes when its holder ends; it cannot be forced from here.")
        return
    warning = "If its holder is still running, unlocking lets two applies write one state. Make sure that it is gone."
    try:
        decide(job, Review("Force-unlock the state", warnings=[text, warning], confirm="unlock", needs_person=True))
    except Refused:
        unresolved.append("The state is still locked. Unlocking needs `tfstages recover` at a terminal, without --yes.")
        return
    deployment.engine.force_unlock(holder.id)
    done.append("The state is unlocked.")


def _push_unsaved(planner: Planner) -> list[str]:
    job, deployment = planner.job, planner.deployment
    files = deployment.files.unsaved_states()
    if not files:
        return []
    state = _readable(planner, files[-1])
    now = deployment.state
    notes = [
        f"The backend has serial {now.serial}, with {count(len(now.managed), 'resource')}.",
        f"The unsaved state has serial {state.serial}, with {count(len(state.managed), 'resource')}.",
        *(f"  + {name}" for name in sorted(state.managed.keys() - now.managed.keys())),
        *(f"  - {name}" for name in sorted(now.managed.keys() - state.managed.keys())),
    ]
    if state.managed != now.managed or state.lineage != now.lineage:
        decide(job, Review("Push the state that could not be saved", notes=notes))
        write_private(job.folder.checkpoints / "before-push.tfstate", now.raw)
        write_private(plain := job.scratch / "push.tfstate", state.raw)
        try:
            deployment.engine.push(plain)
        except EngineError as error:
            job.report(error.errors, deployment.label)
            raise Failed(
                f"The engine would not take the unsaved state, which is still safe in {files[-1]}. "
                "If the backend's state has moved on since, import what it lacks, then move that file away."
            ) from None
        if deployment.read_state().managed != state.managed:
            raise Failed(f"After the push, the backend does not hold what {files[-1]} does.")
    for file in files:
        file.rename(private_dir(deployment.files.pushed) / file.name)
    troubles.remember_state(job, deployment)
    return [f"The unsaved state is in the backend, with {count(len(state.managed), 'resource')}."]


def _readable(planner: Planner, file: Path) -> State:
    """Reads an unsaved state. Only one that is not JSON is called broken."""
    raw = file.read_bytes()
    try:
        document = dict(json.loads(raw))
    except (ValueError, TypeError):
        raise Failed(f"{file} is not a whole state. Mend it, or move it away to go on without it.") from None
    try:
        if "encrypted_data" in document:
            state = _decrypted(planner, file)
        elif document.get("version") == 4:
            state = parse_state(raw)
        else:
            raise Refused(diagnostics.NEWER_FORMAT)
    except (Refused, EngineError, KeyError) as error:
        raise Failed(f"The unsaved state is kept in {file}, and cannot be pushed yet: {error}") from None
    planner.job.secrets.learn(list(state.secrets))
    return state


def _decrypted(planner: Planner, file: Path) -> State:
    """OpenTofu encrypts it like any state, and only reads it back as a local state under the same configuration."""
    if (today := planner.capture()) is None:
        raise Refused("it is encrypted, and the configuration that holds its key is too large to copy.")
    shutil.copyfile(file, local := planner.job.scratch / "encrypted.tfstate")
    copy = PrivateCopy(planner, today, Backend("local", {"path": str(local)}))
    copy.initialise()
    return copy.engine.pull()


def _report_unrecorded(job: Job, deployment: Deployment) -> list[str]:
    files = deployment.files
    items = checkpoints.load(files.unrecorded, list[Unrecorded]) or []
    if not items:
        return []
    text = job.secrets.scrub(troubles.describe_unrecorded(items))
    decide(
        job, Review("Resources that the state does not know", notes=[text, "Approve once you have taken note of them."])
    )
    earlier = checkpoints.load(files.may_exist, list[Unrecorded]) or []
    checkpoints.save(files.may_exist, earlier + items)
    files.unrecorded.unlink()
    return [f"{count(len(items), 'resource')} may exist outside the state."]


def _resolve_loss(job: Job, deployment: Deployment, done: list[str], unresolved: list[str]) -> None:
    loss = troubles.describe_loss(deployment)
    if loss is None:
        return
    text = job.secrets.scrub("\n".join([loss, *_backups(job, deployment)]))
    if deployment.is_malformed or not job.request.reset:
        troubles.announce(job, "state lost", text, deployment.label)
        unresolved.append(_way_out(deployment))
        return
    warning = "Whatever the old state held is forgotten, not destroyed, and the next apply makes it again."
    decide(job, Review("Accept the state as it is now", warnings=[warning], notes=[text], confirm="reset"))
    troubles.remember_state(job, deployment)
    done.append("The state is accepted as it is.")


def _way_out(deployment: Deployment) -> str:
    """What to do about a lost state. Giving it up is offered only if it is seen to be gone or broken."""
    reset = "accept that with `tfstages recover --reset`."
    if not deployment.is_malformed:
        return f"Restore the state from a backup; or, if this is meant, {reset}"
    file = deployment.workdir.backend.state_file(deployment.root.dir, deployment.engine.settings.workspace)
    if file and file.is_file() and file.read_bytes().startswith((b"{", b"\0\0")):
        return f"Restore the state from a backup; or move it aside, keep it, and {reset}"
    return (
        "The stored state may still be whole: a proxy, a broken download or a tool that encrypts files looks the same. "
        "Look at what is stored, and restore a backup only if that is damaged."
    )


def _backups(job: Job, deployment: Deployment) -> list[str]:
    root = deployment.workdir.directory
    candidates = [
        *root.glob("*.tfstate.backup"),
        *root.glob(f"terraform.tfstate.d/{deployment.engine.settings.workspace}/*.backup"),
    ]
    candidates += [file for folder in job.store.jobs() for file in folder.checkpoints.glob("*.tfstate")]
    known = checkpoints.load(deployment.files.known_state, checkpoints.KnownState)
    found: dict[int, str] = {}
    for file in sorted(candidates, key=lambda file: file.stat().st_mtime):
        try:
            state = parse_state(file.read_bytes())
        except (ValueError, KeyError):
            continue
        if state.managed and (known is None or state.lineage == known.lineage):
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(file.stat().st_mtime))
            found[state.serial] = f"  serial {state.serial}, {count(len(state.managed), 'resource')}, {when}: {file}"
    if not found:
        return ["No backup was found here. The backend may keep versions of its own."]
    engine = deployment.engine
    settings = engine.settings
    variables = f"TF_DATA_DIR={shlex.quote(str(settings.data_dir))} TF_WORKSPACE={shlex.quote(settings.workspace)}"
    return [
        "Backups, newest first:",
        *(found[serial] for serial in sorted(found, reverse=True)[:_BACKUPS_LISTED]),
        "tfstages never pushes an old state. To restore one yourself, in the root module's folder:",
        f"  {variables} {Path(engine.settings.binary.path).name} state push FILE",
    ]
