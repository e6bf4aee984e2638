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
from tfstages.runner.job.job import Job
from tfstages.runner.pipeline import data_loss, moved_blocks
from tfstages.runner.rollback import consumers
from tfstages.runner.rollback.order import position
from tfstages.runner.rollback.roll_back import Revision, roll_back
from tfstages.runner.rollback.to_run import return_to
from tfstages.runner.roots import known_rounds, newest_run, runs, together
from tfstages.runner.roots.history import StoredRun
from tfstages.runner.roots.registry import Roots
from tfstages.runner.roots.task import Task
from tfstages.terraform.state import parse_state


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
    is_undone = all(net.is_undone for net in _named(job, roots, command, found.run)[1])
    if is_undone and not _has_outputs_left(job, roots, command, found.run):
        return _nothing_left(job, roots, command, found.run)
    job.join(found.jobs, events.RunJoined(found.run.number, False, id=found.run.id))
    # Pending moves matter to today's configuration, which plans only removals, and to what the run itself moved.
    affected = {net.root for net in job.run.changes.values() if net.kind != "updated" or net.address != net.original}
    labels = [label for label in job.stages.roots if label in affected]
    together.each(job, labels, lambda label: moved_blocks.settle(Task(job, roots.open(label))))
    title, named = _named(job, roots, command, job.run)
    named = [net for net in named if not net.is_undone]
    later: consumers.Later = []
    reached = _roots_reached(job, command, job.run)
    if command.addresses:
        later, reached = consumers.of_resources(job, roots, named)
    elif not command.whole_run:
        later = consumers.of_stages(job, set(_stages_meant(job, command, job.run)), named)
    whole = [label for label in reached if label in job.run.first_steps and label in roots.opened]
    done = roll_back(
        job,
        roots,
        Review(title, preface=preface),
        named,
        later=later,
        whole_roots=whole,
        revision=revision,
        is_all=command.whole_run,
    )
    return done or _nothing_left(job, roots, command, job.run)


def _roots_reached(job: Job, command: Rollback, past: Run, *, downstream: bool = True) -> list[str]:
    """Returns, in a graph, the roots of the stages that the command means, and of those that need them."""
    stages = job.stages
    if command.addresses or not stages.is_graph:
        return []
    if command.whole_run:
        return list(stages.roots)
    meant = [
        name for name in _stages_meant(job, command, past) if name and (name in stages.needs or stages.rounds_of(name))
    ]
    return [stage.root for stage in (*map(stages.stage, meant), *(stages.downstream(*meant) if downstream else ()))]


def _has_outputs_left(job: Job, roots: Roots, command: Rollback, past: Run) -> bool:
    """Whether a root that the command means has no change left standing, but other outputs than before the run."""
    for label in dict.fromkeys(_roots_reached(job, command, past, downstream=False)):
        first, is_undone = past.first_steps.get(label), all(net.is_undone for net in past.changes_in(label))
        if first and label in roots.opened and is_undone:
            before = parse_state(job.store.job(first.step.job).state_before(first.step.step).read()).outputs
            if any(roots.opened[label].state.outputs.get(name) != value for name, value in before.items()):
                return True
    return False


def _revision(job: Job, typed: str) -> Revision:
    if (commit := git.resolve(job.store.folder, typed)) is None:
        raise BadInput(f"--to {typed}: git knows no such commit in {job.store.folder}.")
    return Revision(typed, commit)


def _stages_meant(job: Job, command: Rollback, past: Run) -> list[str | None]:
    """Returns the named stage, or else those that failed, or else the last that changed something."""
    failed = past.failed_stages if job.stages.is_graph else past.failed_stages[-1:]
    changed = {net.stage for net in past.changes.values()}
    last = max(changed, key=lambda stage: position(job.stages, stage), default=None)
    return [command.stage] if command.stage else [*failed] or [last]


def _in_words(stages: list[str | None], past: Run) -> str:
    names = list(filter(None, stages))
    return f"stage{'s' * (len(names) > 1)} {listing(names, 4)}" if names else f"run {past.number}"


def _named(job: Job, roots: Roots, command: Rollback, past: Run) -> tuple[str, list[NetChange]]:
    """Returns the review's title, and the run's changes that the command names."""
    changes = list(past.changes.values())
    if command.whole_run:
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
        raise Refused(
            f"Run {past.number} changed no resource, so nothing was rolled back. Revert your files and apply."
        )
    what = listing(command.addresses) or _in_words([] if command.whole_run else _stages_meant(job, command, past), past)
    if _named(job, roots, command, past)[1]:
        text = f"Nothing more to undo: {what} has been rolled back."
    else:
        text = f"Nothing to undo: run {past.number} did not change {what}."
    return text if past.is_undone else f"{text} `tfstages rollback --run` undoes the rest of the run."
