"""Makes the approved file out of a plan's previews, and writes it."""

import os
from pathlib import Path
from typing import Any, Literal

import msgspec

from tfstages.model import approved, events, unpinned
from tfstages.model.approved import ApprovedChange, ApprovedFile, ApprovedRoot, ApprovedStage
from tfstages.model.commands import Plan, StageNames
from tfstages.model.errors import BadInput, Failed
from tfstages.model.pinning import Pinner
from tfstages.model.review import Review
from tfstages.model.stages import ShellCommand, Watch
from tfstages.model.text import count, listing
from tfstages.records.blobs import keyring
from tfstages.runner.apply.previews import Preview
from tfstages.runner.approval import approved_changes, holds
from tfstages.runner.approval.approved_sources import SourcePinner
from tfstages.runner.job.job import Job
from tfstages.runner.root.registry import Roots
from tfstages.runner.root.task import Task

_START = 200  # bytes within which an approved file says that it is one


def check_destination(path: Path) -> None:
    """Raises BadInput unless the file can be written without losing anything but an earlier approved file."""
    if not path.parent.is_dir():
        raise BadInput(f"--out: there is no folder {path.parent}.")
    if path.exists() and not path.is_file():
        raise BadInput(f"--out: {path} is not a regular file.")
    if path.exists():
        with path.open("rb") as file:
            start = file.read(_START)
        if start and b'"tfstages_approved"' not in start.replace(b"\0", b""):
            raise BadInput(f"--out: {path} exists and is not an approved file, so it is not overwritten.")


def write(job: Job, roots: Roots, command: Plan, previews: list[Preview], path: Path) -> ApprovedFile:
    """Writes the file, whole or not at all, and shows what it does not approve."""
    passphrase = keyring.passphrase()
    salt = os.urandom(16).hex() if passphrase else ""
    key = approved.key_from(passphrase, salt) if passphrase else None
    file = msgspec.structs.replace(_made_of(job, roots, command, previews, key), salt=salt)
    file = msgspec.structs.replace(file, not_pinned=unpinned.in_file(file))
    check_destination(path)
    partial = path.with_name(f".tfstages-{os.urandom(4).hex()}")
    try:
        partial.write_bytes(approved.encode(file, key))
        partial.replace(path)
    except OSError as error:
        raise Failed(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        partial.unlink(missing_ok=True)
    if waiting := [preview.review.stage or "" for preview in previews if preview.review.waits_for]:
        job.report.say(f"The file does not approve what cannot be planned yet: stage {listing(waiting)}.", "warning")
    if resting := [preview.review.stage or "" for preview in previews if preview.review.rests_on]:
        text = f"Once their inputs have changed, these need a new review if their plans do: stage {listing(resting)}."
        job.report.say(text, "warning")
    if any(preview.review.out_of_scope for preview in previews):
        job.report.say("Its out-of-scope changes need --allow-wider as well as --approved.", "warning")
    if file.not_pinned:  # Only now are all the secrets known that the file hides.
        job.report.emit(events.Previewed(Review("Secrets that the file cannot pin", unapproved=file.not_pinned)))
    return file


def _made_of(job: Job, roots: Roots, command: Plan, previews: list[Preview], key: bytes | None) -> ApprovedFile:
    hashes = {found for one in previews if one.plan for found in approved_changes.secret_hashes(one.plan)}
    changes: list[ApprovedChange] = []
    outputs: list[ApprovedChange] = []
    for root, review, plan in previews:
        if plan is None:
            continue
        task, shown = Task(job, roots.open(root)), {change.address for change in review.changes}
        # An action or an output is shown once, but each stage can reach it in a way of its own.
        own = [*(change for change in plan.changes if change.address in shown), *plan.invocations]
        sources = SourcePinner(task, plan, key)
        changes += [sources.added_to(approved_changes.pinned(task, one, hashes, key), one) for one in own]
        outputs += [
            sources.added_to(approved_changes.pinned_output(task, one, hashes, key), one) for one in plan.outputs
        ]
    chosen: dict[Literal["stage", "start", "until"], StageNames]
    chosen = {"stage": command.stage, "start": command.start, "until": command.until}
    return ApprovedFile(
        2,
        roots={task.root.label: deployment_of(task, key) for task in roots.tasks()},
        stages=[_as_reviewed(job, stage, previews, key) for stage in stages_of(job)],
        changes=_distinct(changes),
        outputs=_distinct(outputs),
        replaced_later=sorted({(one.root, later.address) for one in previews for later in one.review.later}),
        concerns=sorted({job.secrets.scrub(concern) for one in previews for concern in one.review.concerns}),
        reapplies=sorted({holds.key_of(change) for one in previews for change in one.review.held}),
        selection={name: value for name, value in chosen.items() if value},
        with_needs=command.with_needs,
        changed=command.changed,
        environments=list(job.stages.environments) if job.stages.left_out else [],
        exclude=list(job.excluded),
    )


def _distinct(changes: list[ApprovedChange]) -> list[ApprovedChange]:
    return list({msgspec.json.encode(change): change for change in changes}.values())


def _as_reviewed(job: Job, stage: ApprovedStage, previews: list[Preview], key: bytes | None) -> ApprovedStage:
    names = {one.name for one in job.stages.meant_by(stage.name)} | {stage.name}
    own = [one.review for one in previews if one.review.stage in names]
    why = "" if own else approved.NOT_PLANNED
    if own and own[0].waits_for:
        why = f"could not be planned at review, when it waited for {own[0].waits_for}"
    waiting = [job.secrets.scrub(text) for review in own for text in review.waiting]
    digest = commands_hmac(job, stage.name, key) if key and unpinned.hides_a_command(stage) else ""
    return msgspec.structs.replace(stage, not_approved=why, waiting=waiting, commands_hmac=digest)


def commands_hmac(job: Job, name: str, key: bytes | None) -> str:
    """Returns the digest of a stage's commands, as they are written in the stages file."""
    stage = next(one for one in job.stages.stages if one.written_name == name and not one.is_round)
    commands = [[one.command for one in group] for group in (stage.before, stage.after, stage.wait)]
    if stage.watch:
        commands.append(["watch", stage.watch.check.command])
    if job.stages.backup:
        commands.append([one.command for one in job.stages.backup])
    return approved.digest(key, "commands", name, commands)[:32]


def location_of(task: Task) -> dict[str, Any]:
    """Returns where a root's state is. A URL's query is left out, since it can hold a token that rotates."""
    found = task.root.workdir.backend.location(task.root.workdir.variables)
    return {name: value.partition("?")[0] if isinstance(value, str) else value for name, value in found.items()}


def deployment_of(task: Task, key: bytes | None) -> ApprovedRoot:
    """Returns what tells a root's deployment from others, wherever the repository is checked out."""
    root, location = task.root, location_of(task)
    return ApprovedRoot(
        root.workdir.shown_as,
        root.workdir.backend.type,
        Pinner(task.job.secrets, (), key, "backend", set(location)).whole(location),
        root.engine.settings.workspace,
        root.state.lineage if root.state.objects else "",
        root.destinations or {},
    )


def _terms(watch: Watch) -> str:
    return f"for {watch.seconds:g}s, every {watch.check.interval:g}s, {count(watch.failures, 'failure')}"


def stages_of(job: Job) -> list[ApprovedStage]:
    """Returns the stages as the stages file lists them, without their rounds."""

    def texts(commands: tuple[ShellCommand, ...]) -> list[str]:
        return [job.secrets.scrub(one.command) for one in commands]

    return [
        ApprovedStage(
            s.written_name,
            s.root,
            texts(s.before),
            texts(s.after),
            texts(s.wait),
            s.rollback_on_failure,
            None if s.needs is None else sorted(s.needs),
            backup=texts(job.stages.backup),
            watch=[*texts((s.watch.check,)), _terms(s.watch)] if s.watch else [],
        )
        for s in job.stages.stages
        if not s.is_round
    ]
