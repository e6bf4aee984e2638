"""`rollback`: chooses which run to undo, and which part of it."""

import os
import time
from collections.abc import Callable
from itertools import takewhile

from msgspec import structs

from tfstages.local import git
from tfstages.model import address as addresses
from tfstages.model import events
from tfstages.model.commands import Rollback, names_in
from tfstages.model.environments import leading
from tfstages.model.errors import BadInput, Cancelled, Failed, MissingVariables, Refused, Stop
from tfstages.model.old_order import position
from tfstages.model.review import Review
from tfstages.model.run import Key, NetChange, Run
from tfstages.model.text import did_you_mean, listing
from tfstages.runner.approval import data_loss
from tfstages.runner.job import newest_run, timeline
from tfstages.runner.job.history import StoredRun
from tfstages.runner.job.job import Job
from tfstages.runner.job.timeline import Since
from tfstages.runner.rollback import roll_back
from tfstages.runner.rollback.goal import before_the_run, goal_after, is_all_of_the_run
from tfstages.runner.rollback.scope import Scope, Terms
from tfstages.runner.root import known_rounds, runs
from tfstages.runner.root.registry import Roots
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots import from_git
from tfstages.terraform.engine import EngineError

OldFilesOf = Callable[[Task], str]


def run(job: Job, roots: Roots, command: Rollback) -> str:
    """Undoes what the command names in the newest run, or returns to an earlier run."""
    if not job.stages.has_auto:  # Only the records know the names of rounds.
        job.stages.matching(names_in(command.stage))
    roots.open_all()
    if command.to_run is not None:
        return _return_to(job, roots, command.to_run)
    old_files = _files_at(job, command.to) if command.to else None
    found, newer, damage = newest_run.choose(job, runs.keys_of(roots.opened))
    if newer and command.approval != "ask":
        raise Refused(f"{newer} Nothing was rolled back. {_how_to_reach(job, roots, found)}")
    if found is None:
        above = next((one for one in job.store.folder.parents if (one / job.store.base.name).is_dir()), None)
        hint = (
            f" Runs that were started in {os.path.relpath(above, job.store.folder)} are on record there."
            if above
            else ""
        )
        return f"Nothing to roll back: no run has changed anything here.{hint if job.stages.terragrunt else ''}"
    untouched = [name for name in job.stages.environments if name not in found.run.environments]
    if command.approval != "ask" and untouched:
        own = " ".join(f"--env {name}" for name in sorted(found.run.environments))
        raise Refused(
            f"The newest run was for only some environments: {found.run.describe(time.time())}. "
            f"Say which to roll back, as with {own or '--env NAME'}. Nothing was rolled back."
        )
    preface = [f"This undoes {found.run.describe(time.time())}.", *map(str, damage)]
    if untouched:
        preface.append(f"That run left out {listing(untouched)}, where nothing is rolled back.")
    if newer:
        preface.insert(0, f"{newer} What is undone below is from before that.")
    data_loss.heed_entries_of(job, found.run)
    try:
        message = _undo(job, roots, command, found, old_files, preface)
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
    job: Job, roots: Roots, command: Rollback, found: StoredRun, old_files: OldFilesOf | None, preface: list[str]
) -> str:
    if found.run.first_job.command == "destroy":
        raise Refused(
            f"Run {found.run.number} was a destroy, which cannot be rolled back. Apply again to make things anew, "
            "or return to an earlier run's configuration with --to-run."
        )
    if found.run.returns_to and not (command.addresses or command.stage):
        command = structs.replace(command, whole_run=True)  # It was one act, and half of it is no run's state.
    known_rounds.take_from(job, found.run)
    title, named = _named(job, roots, command, found.run)
    reached = _roots_reached(job, command, found.run)
    if not (any(not net.is_undone for net in named) or reached):
        return _nothing_left(job, roots, command, found.run)
    job.join(found.jobs, events.RunJoined(found.run.number, False, id=found.run.id))
    named = [net for net in named if not net.is_undone]
    later = (
        [] if command.addresses or command.whole_run else _built_on(job, _stages_meant(job, command, job.run), named)
    )
    asked = {net.key: reason for net, reason in (*((net, "") for net in named), *later)}
    rollback = _of_the_run(job, roots, Review(title, preface=preface), asked, reached, old_files)
    return rollback.run() or _nothing_left(job, roots, command, job.run)


def _of_the_run(
    job: Job, roots: Roots, heading: Review, asked: dict[Key, str], reached: list[str], old_files: OldFilesOf | None
) -> roll_back.Rollback:
    """Returns a rollback of some of the job's run. The `reached` roots go back even for their outputs alone."""
    job.report.say("Planning the rollback.")
    terms = Terms(is_whole_run=is_all_of_the_run(job, {key for key, reason in asked.items() if not reason}))
    if terms.is_whole_run:  # The last rollback may have left something that the run never changed.
        results = next((rollback.results for rollback in reversed(job.run.rollbacks) if rollback.results), [])
        environments = {leading(label) for label in (*reached, *(label for label, _ in asked))}
        left = (result for result in results if not job.stages.waves or leading(result.root) in environments)
        asked |= {(result.root, result.address): "" for result in left if result.outcome == "not restored"}
    own = {label for label, _ in asked} | (roots.opened.keys() & reached)
    for label in own & job.stages.roots.keys():
        roots.open(label)
    for task in roots.tasks():
        baseline = old_files(task) if old_files and task.root.label in own else None
        Scope(task, before_the_run(task, baseline), terms).is_named = task.root.label in reached
    return roll_back.Rollback(job, roots, terms, heading, terms.ask_for(asked))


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


def _files_at(job: Job, typed: str) -> OldFilesOf:
    if (commit := git.resolve(job.store.folder, typed)) is None:
        raise BadInput(f"--to {typed}: git knows no such commit in {job.store.folder}.")

    def snapshot(task: Task) -> str:
        try:
            return from_git.snapshot_of(task, commit)
        except (Refused, EngineError) as error:
            raise Refused(f"The configuration at {typed} cannot be used: {error}") from None

    return snapshot


def _stages_meant(job: Job, command: Rollback, past: Run) -> list[str | None]:
    """Returns the named stages, or else those that failed, or else the last that changed something."""
    changed = {net.stage for net in past.changes.values()}
    last = max(changed, key=lambda stage: position(job.stages, stage), default=None)
    if not command.stage:
        return [*past.failed_stages] or [last]
    typed = names_in(command.stage)
    # The name of an automatic stage stands for all its rounds, of which the last may go by another.
    return [stage.written_name if stage.written_name in typed else stage.name for stage in job.stages.matching(typed)]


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
            names = {one.name for name in filter(None, meant) for one in job.stages.meant_by(name)}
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


def _return_to(job: Job, roots: Roots, number: int) -> str:
    """Undoes all that has happened since a run. That is a new run, so it can be undone in turn."""
    keys = runs.keys_of(roots.opened)
    point = timeline.point_after(job, number, keys)
    for label in point.deployments.keys() & job.stages.roots.keys():
        roots.open(label)  # Nothing can be said of a root that cannot be read, so this raises its error.
    since, job.commit_returned_to = timeline.steps_since(job, point, keys), point.run.latest_commit
    terms = Terms(is_whole_run=True)
    for task in roots.tasks():
        scope = Scope(task, goal_after(task, point, since.get(task.root.key)), terms)
        scope.asked, scope.is_named = dict.fromkeys(scope.goal.changes, ""), True
    later = list(takewhile(lambda run: run.id >= point.run.id, (one.run for one in runs.earlier(job, roots.opened))))
    for run in later:
        data_loss.heed_entries_of(job, run)
    job.report.say(f"Comparing with how things stood after run {number}.")

    def had_completed(root: str, address: str) -> bool:
        return next((run.completed and not run.returns_to for run in later if (root, address) in run.changes), False)

    def join() -> None:
        if not job.ledger.joined:
            runs.join(job, roots.opened, [], resume=False)

    preface = [f"This returns to just after {point.run.describe(time.time())}."]
    unreachable = _unreachable(job, {key: steps for key, steps in since.items() if key not in keys.values()})
    heading = Review(f"Return to run {number}", preface=preface)
    summary = roll_back.Rollback(job, roots, terms, heading, unreachable, had_completed, join).run()
    caveat = " Drift was not looked for." if any(scope.warnings for scope in terms.scopes.values()) else ""
    if not summary:
        return f"Nothing to roll back: nothing that tfstages can put back has changed since run {number}.{caveat}"
    if any(scope.held_back for scope in terms.scopes.values()):
        return f"Not yet back at run {number}. {summary}{caveat}"
    return f"{'Back' if job.steps_applied else 'Already'} at run {number}. {summary}{caveat}"


def _unreachable(job: Job, since: dict[str, Since]) -> list[events.Result]:
    """Returns a verdict on each resource that a later step changed in a root that is not open now."""
    return [
        events.Result(history.address, "not restored", f"its root {_why_not_open(job, steps.label)}", steps.label)
        for steps in since.values()
        for history in steps.resources.values()
    ]


def _why_not_open(job: Job, label: str) -> str:
    return "cannot be read" if label in job.stages.roots else "is no longer in the stages file"
