"""`rollback`: chooses which run to undo, and which part of it."""

import time

from msgspec import structs

from tfstages.local import git
from tfstages.model import address as addresses
from tfstages.model import events
from tfstages.model.commands import Rollback
from tfstages.model.errors import BadInput, Cancelled, Failed, MissingVariables, Refused, Stop
from tfstages.model.review import Review
from tfstages.model.run import NetChange, Run
from tfstages.model.text import did_you_mean, listing
from tfstages.runner.approval import data_loss
from tfstages.runner.job import newest_run
from tfstages.runner.job.history import StoredRun
from tfstages.runner.job.job import Job
from tfstages.runner.rollback.order import position
from tfstages.runner.rollback.roll_back import Revision, roll_back
from tfstages.runner.rollback.to_run import return_to
from tfstages.runner.root import known_rounds, runs
from tfstages.runner.root.registry import Roots


def run(job: Job, roots: Roots, command: Rollback) -> str:
    """Undoes what the command names in the newest run, or returns to an earlier run."""
    if command.stage is not None and not job.stages.has_auto:  # Only the records know the names of rounds.
        job.stages.position(command.stage)
    roots.open_all()
    if command.to_run is not None:
        return return_to(job, roots, command.to_run)
    revision = _revision(job, command.to) if command.to else None
    found, newer, damage = newest_run.choose(job, runs.keys_of(roots.opened))
    if newer and command.approval != "ask":
        raise Refused(f"{newer} Nothing was rolled back. {_how_to_reach(job, roots, found)}")
    if found is None:
        return "Nothing to roll back: no run has changed anything here."
    preface = [f"This undoes {found.run.describe(time.time())}.", *map(str, damage)]
    if newer:
        preface.insert(0, f"{newer} What is undone below is from before that.")
    data_loss.heed_entries_of(job, found.run)
    try:
        message = _undo(job, roots, command, found, revision, preface)
    except Stop as stop:
        if damage and not isinstance(stop, Cancelled | MissingVariables):
            raise Failed(f"{stop} {damage[0]}") from None
        raise
    if damage:
        raise Failed(
            f"{message} The rollback is not known to be whole. {damage[0]} Check with a plan of the old files."
        )
    return message


def _how_to_reach(job: Job, roots: Roots, found: StoredRun | None) -> str:
    """Returns how to undo the newest run that changed something, when that is really meant."""
    if found is None:
        return "No run has changed anything here, so --to-run has nothing to undo either."
    earlier = (one.run for one in runs.earlier(job, roots.opened) if one.run.id < found.run.id)
    if before := next((run for run in earlier if run.completed or run.has_applied), None):
        return f"To undo run {found.run.number} anyway, run `tfstages rollback --to-run {before.number}`."
    return (
        f"To undo run {found.run.number} anyway, run `tfstages rollback --run` at a terminal: "
        "there is no run before it to name with --to-run."
    )


def _undo(
    job: Job, roots: Roots, command: Rollback, found: StoredRun, revision: Revision | None, preface: list[str]
) -> str:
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
    title, named = _named(job, roots, command, found.run)
    reached = _roots_reached(job, command, found.run)
    if not (any(not net.is_undone for net in named) or reached):
        return _nothing_left(job, roots, command, found.run)
    job.join(found.jobs, events.RunJoined(found.run.number, False, id=found.run.id))
    named = [net for net in named if not net.is_undone]
    later = (
        [] if command.addresses or command.whole_run else _built_on(job, _stages_meant(job, command, job.run), named)
    )
    whole = [label for label in reached if label in roots.opened]
    heading = Review(title, preface=preface)
    done = roll_back(job, roots, heading, named, later=later, whole_roots=whole, revision=revision)
    return done or _nothing_left(job, roots, command, job.run)


def _roots_reached(job: Job, command: Rollback, past: Run) -> list[str]:
    """Returns the roots in which the run took a step, among those of the stages meant and of the stages after them."""
    stages = job.stages
    if command.addresses:
        return []
    if command.whole_run or not past.changes:
        return list(past.first_steps)
    meant = _listed(job, _stages_meant(job, command, past))
    labels = (stage.root for stage in (*map(stages.stage, meant), *stages.downstream(*meant)))
    return [label for label in dict.fromkeys(labels) if label in past.first_steps]


def _listed(job: Job, names: list[str | None]) -> list[str]:
    return [name for name in names if name and (name in job.stages.needs or job.stages.rounds_of(name))]


def _built_on(job: Job, names: list[str | None], named: list[NetChange]) -> list[tuple[NetChange, str]]:
    """Returns what is not yet undone in the stages that need these, each with the reason why it goes back too."""
    stages, listed = job.stages, _listed(job, names)
    needing = {stage.name for stage in (stages.stages if None in names else stages.downstream(*listed))}
    labels = {net.root for net in named} | {stages.stage(name).root for name in (*listed, *needing)}
    keys = {net.key for net in named}
    return [
        (net, f"stage {net.stage} came later in the run")
        for net in job.run.changes.values()
        if not net.is_undone and net.key not in keys and net.stage not in names
        if net.stage in needing or (net.stage and net.stage not in stages.needs and net.root in labels)
    ]


def _revision(job: Job, typed: str) -> Revision:
    if (commit := git.resolve(job.store.folder, typed)) is None:
        raise BadInput(f"--to {typed}: git knows no such commit in {job.store.folder}.")
    return Revision(typed, commit)


def _stages_meant(job: Job, command: Rollback, past: Run) -> list[str | None]:
    """Returns the named stage, or else those that failed, or else the last that changed something."""
    changed = {net.stage for net in past.changes.values()}
    last = max(changed, key=lambda stage: position(job.stages, stage), default=None)
    return [command.stage] if command.stage else [*past.failed_stages] or [last]


def _in_words(stages: list[str | None], past: Run) -> str:
    names = list(filter(None, stages))
    return f"stage{'s' if len(names) > 1 else ''} {listing(names, 4)}" if names else f"run {past.number}"


def _named(job: Job, roots: Roots, command: Rollback, past: Run) -> tuple[str, list[NetChange]]:
    """Returns the review's title, and the run's changes that the command names."""
    changes = list(past.changes.values())
    if command.whole_run or not (changes or command.addresses):
        return f"Roll back run {past.number}", changes
    if not command.addresses:
        meant = _stages_meant(job, command, past)
        names = set(meant)
        if command.stage and not command.last_round:
            names = {one.name for one in job.stages.meant_by(command.stage)}
        named = [net for net in changes if net.stage in names or (net.owner and net.owner in names)]
        return f"Roll back {_in_words(meant, past)}", named
    if command.root not in (None, *job.stages.roots, *(net.root for net in changes)):
        raise BadInput(f"--root {command.root}: the roots are {listing(label or '.' for label in job.stages.roots)}.")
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


def _nothing_left(job: Job, roots: Roots, command: Rollback, past: Run) -> str:
    if not past.changes:
        return f"Nothing to undo: run {past.number} changed no resource, and the outputs are as they were."
    what = listing(command.addresses) or _in_words([] if command.whole_run else _stages_meant(job, command, past), past)
    if _named(job, roots, command, past)[1]:
        text = f"Nothing more to undo: {what} has been rolled back."
    else:
        text = f"Nothing to undo: run {past.number} did not change {what}."
    return text if past.is_undone else f"{text} `tfstages rollback --run` undoes the rest of the run."
