"""`on_failure: rollback`: undoes what a failed stage changed in this job, with nobody to review it."""

import time

from tfstages.model.errors import Cancelled, Stop
from tfstages.model.review import Review
from tfstages.model.run import NetChange
from tfstages.model.text import labelled, listing
from tfstages.runner.job.job import Job
from tfstages.runner.rollback.goal import before_the_run, is_all_of_the_run
from tfstages.runner.rollback.roll_back import Rollback
from tfstages.runner.rollback.scope import Scope, Terms
from tfstages.runner.root.registry import Roots


def roll_back_unattended(job: Job, roots: Roots, name: str) -> str:
    """Undoes a failed stage for `on_failure: rollback`, and returns what to say of it. The run fails either way."""
    names = {stage.name for stage in job.stages.meant_by(name)}
    not_undone = [net for net in job.run.changes.values() if net.stage in names and not net.is_undone]
    # Undoing what an earlier attempt began would go further back than any review of this job has shown.
    named = [net for net in not_undone if net.first.job == job.stored.id]
    earlier = listing(labelled(net.root, net.address) for net in not_undone if net not in named)
    left = f" What an earlier attempt changed stays: {earlier}." if earlier else ""
    if not named:
        return f"This attempt left nothing that on_failure can undo.{left}"
    stage = job.stages.stage(name)
    job.report.about(stage.root, stage.name).say(f"Rolling back stage {name} (on_failure: rollback).", "warning")
    job.report.say("Planning the rollback.")
    try:
        with job.alone("rollback"):  # The journal tells a rollback's steps by where they stand.
            heading = Review(f"Roll back stage {name}", preface=[f"This undoes {job.run.describe(time.time())}."])
            return _unattended(job, roots, heading, named).run() + left
    except Cancelled:
        raise
    except Stop as error:
        return f"{error}{left}"


def _unattended(job: Job, roots: Roots, heading: Review, named: list[NetChange]) -> Rollback:
    own, stages = {net.root for net in named}, job.stages
    # Other roots are at work, and only the outputs of those upstream are read.
    upstream = {stage.root for label in own for stage in stages.upstream(stages.stages_of(label)[-1].name)}
    terms = Terms(is_whole_run=is_all_of_the_run(job, {net.key for net in named}), unattended=True)
    for task in (task for task in roots.tasks() if task.root.label in own | upstream):
        Scope(task, before_the_run(task), terms)
    return Rollback(job, roots, terms, heading, terms.ask_for({net.key: "" for net in named}))
