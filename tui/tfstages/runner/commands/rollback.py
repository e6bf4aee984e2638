"""`rollback`: chooses which run to undo, and which part of it."""

from msgspec import structs

from tfstages.local import git
from tfstages.model import address as addresses
from tfstages.model import events
from tfstages.model.commands import Rollback
from tfstages.model.errors import BadInput, Refused
from tfstages.model.run import NetChange, Run
from tfstages.model.text import did_you_mean, listing
from tfstages.runner.job.job import Job
from tfstages.runner.pipeline import moved_blocks
from tfstages.runner.rollback.roll_back import Revision, position, roll_back
from tfstages.runner.rollback.to_run import return_to
from tfstages.runner.roots import known_rounds, runs
from tfstages.runner.roots.registry import Roots
from tfstages.runner.roots.task import Task


def run(job: Job, roots: Roots, command: Rollback) -> str:
    """Undoes what the command names in the last run that changed something, or returns to an earlier run."""
    if command.stage is not None and not job.stages.has_auto:  # Only the records know the names of rounds.
        job.stages.position(command.stage)
    roots.open_all()
    if command.to_run is not None:
        return return_to(job, roots, command.to_run)
    revision = _revision(job, command.to) if command.to else None
    found = next((found for found in runs.earlier(job, roots.opened, warn=True) if found.run.changed_something), None)
    if found is None:
        return "Nothing to roll back: no run has changed anything here."
    if found.run.first_job.command == "destroy":
        raise Refused(
            f"Run {found.run.number} was a destroy, which cannot be rolled back. Apply again to make things anew, "
            "or return to an earlier run's configuration with --to-run."
        )
    if found.run.returns_to and not (command.addresses or command.stage):
        command = structs.replace(command, whole_run=True)  # It was one act, and half of it is no run's state.
    known_rounds.take_from(job, found.run)
    if command.stage is not None:
        job.stages.position(command.stage)
    if all(net.is_undone for net in _named(job, roots, command, found.run)[1]):
        return _nothing_left(job, roots, command, found.run)
    job.join(found.jobs, events.RunJoined(found.run.number, False, id=found.run.id))
    # Pending moves matter to today's configuration, which plans only removals, and to what the run itself moved.
    affected = {net.root for net in job.run.changes.values() if net.kind != "updated" or net.address != net.original}
    for label in affected & job.stages.roots.keys():
        moved_blocks.settle(Task(job, roots.open(label)))
    title, named = _named(job, roots, command, job.run)
    named = [net for net in named if not net.is_undone]
    return roll_back(job, roots, title, named, later=_later_stages(job, command, named), revision=revision)


def _revision(job: Job, typed: str) -> Revision:
    if (commit := git.resolve(job.store.folder, typed)) is None:
        raise BadInput(f"--to {typed}: git knows no such commit in {job.store.folder}.")
    return Revision(typed, commit)


def _stage_meant(job: Job, command: Rollback, past: Run) -> str | None:
    changed = {net.stage for net in past.changes.values()}
    return command.stage or past.failed_stage or max(changed, key=lambda stage: position(job.stages, stage))


def _named(job: Job, roots: Roots, command: Rollback, past: Run) -> tuple[str, list[NetChange]]:
    """Returns the review's title, and the run's changes that the command names."""
    changes = list(past.changes.values())
    if command.whole_run:
        return f"Roll back run {past.number}", changes
    if not command.addresses:
        stage = _stage_meant(job, command, past)
        title = f"Roll back stage {stage}" if stage else f"Roll back run {past.number}"
        names = {stage}
        if command.stage and not command.last_round:
            names = {one.name for one in job.stages.meant_by(command.stage)}
        return title, [net for net in changes if net.stage in names or (stage and net.owner in names)]
    changes = [net for net in changes if command.root in (None, net.root)]
    known = {net.address for net in changes} | {name for root in roots.opened.values() for name in root.state.managed}
    for name in command.addresses:
        if not any(addresses.covers(name, address) for address in known):
            raise BadInput(
                f"{name} is neither in the state nor changed by run {past.number}.{did_you_mean(name, known)}"
            )
    named = [net for net in changes if addresses.covered(command.addresses, net.address)]
    if len({net.root for net in named}) > 1:
        labels = listing(net.root or "." for net in named)
        raise BadInput(f"Several roots have these addresses. Choose one with --root: {labels}.")
    return f"Roll back {listing(command.addresses, 2)}", named


def _later_stages(job: Job, command: Rollback, named: list[NetChange]) -> list[NetChange]:
    """Returns the changes of the stages after the one to undo, which have to go back with it."""
    if command.addresses or command.whole_run:
        return []
    own, keys = position(job.stages, _stage_meant(job, command, job.run)), {net.key for net in named}
    standing = (net for net in job.run.changes.values() if not net.is_undone and net.key not in keys)
    return [net for net in standing if position(job.stages, net.stage) > own]


def _nothing_left(job: Job, roots: Roots, command: Rollback, past: Run) -> str:
    stage = None if command.whole_run else _stage_meant(job, command, past)
    what = listing(command.addresses) or (f"stage {stage}" if stage else f"run {past.number}")
    if _named(job, roots, command, past)[1]:
        text = f"Nothing more to undo: {what} has been rolled back."
    else:
        text = f"Nothing to undo: run {past.number} did not change {what}."
    return text if past.is_undone else f"{text} `tfstages rollback --run` undoes the rest of the run."
