"""`plan`: shows what each stage would do, and changes nothing."""

import time
from collections import Counter
from pathlib import Path

from tfstages.estate import departed
from tfstages.model import events, unpinned
from tfstages.model.commands import Plan
from tfstages.model.errors import Failed, Refused
from tfstages.model.stages import Stage
from tfstages.model.text import count, listing
from tfstages.records.blobs.store import Unreachable
from tfstages.records.root_status import Drift
from tfstages.runner.apply import approved_file
from tfstages.runner.apply.previews import Preview, preview_all
from tfstages.runner.apply.selection import select
from tfstages.runner.approval import checks, edited_files, policy
from tfstages.runner.job import scheduler
from tfstages.runner.job.evaluation import LacksOutputs
from tfstages.runner.job.job import Job
from tfstages.runner.planning.holding_back import stages as held_stages
from tfstages.runner.root.registry import Roots
from tfstages.runner.root.task import Task
from tfstages.runner.stage_plans import drift


def run(job: Job, roots: Roots, command: Plan) -> str:
    """Journals a preview of each stage, and writes the file of --out. Raises Refused if an apply's checks would."""
    if command.out:
        approved_file.check_destination(Path(command.out))
    selection = select(job, roots, command)
    for root in departed.listed(roots.estate, job.stages):
        job.report.emit(events.Departed(root.root, root.stage, root.resources, root.shares_with))
    if command.drift:
        return _show_drift(job, roots, selection.stages)
    shown: list[Preview] = []  # only for --out, since plans are large
    refusals: list[str] = []
    pending = 0

    def show(preview: Preview) -> None:
        nonlocal pending
        review = _show(job, roots, preview).review
        pending += review.is_pending
        if command.out:
            shown.append(preview)
        if (review.is_pending or review.policy) and (refusal := checks.refusal(review, command, job.stages)):
            refusals.append(job.stages.labelled(preview.root, refusal))

    preview_all(job, roots, selection, show)
    if refusals:
        raise Refused(f"{refusals[0]} No approved file was written." if command.out else refusals[0])
    summary = f"{count(pending, 'step')} to apply. Nothing was changed" if pending else "No changes"
    summary = f"{held_stages.summarised(job, summary)} {selection.conclude()}".strip()
    if not command.out:
        return summary
    # The file is the same whichever root was planned first.
    shown.sort(key=lambda preview: list(job.stages.roots).index(preview.root))
    path = Path(command.out)
    if (file := approved_file.write(job, roots, command, shown, path)).not_pinned:
        refused = "but `tfstages apply --approved` will refuse what it cannot pin"
        return f"{summary} Wrote {path.name}, {refused}. {unpinned.advice(file)}".strip()
    return f"{summary} Wrote {path.name}, for `tfstages apply --approved`."


def _show(job: Job, roots: Roots, preview: Preview) -> Preview:
    root, review, plan = preview
    if review.stage is None:
        review.title = job.stages.labelled(root, review.title)
    if plan and (review.changes or review.outputs or review.metadata):
        stage = job.stages.stage(review.stage) if review.stage else None
        policy.judge(Task(job, roots.open(root), stage), plan, review)
    if root in roots.opened and (edited := job.edits.found_in(root)):
        review.edited = edited_files.names(Task(job, roots.opened[root]), edited)
        job.edits.accept(root, edited)
    job.report.about(root).emit(events.Previewed(review))
    return preview


def _show_drift(job: Job, roots: Roots, asked: list[Stage]) -> str:
    stages: set[str | None] = {stage.name for stage in asked}
    stages |= {one.name for stage in asked if stage.is_rest for one in job.stages.rounds_of(stage.auto)}
    if stages >= job.stages.needs.keys():
        stages.add(None)
    found: list[int] = []
    unseen: list[str] = []

    def show(label: str) -> None:
        with roots.turn(label):
            try:
                look_at(Task(job, roots.open(label)))
            except LacksOutputs as error:
                job.report.about(label).say(f"{label} was not looked at. {error}", "warning")
                unseen.append(label)

    def look_at(task: Task) -> None:
        by_stage = Counter({stage.bare_name: 0 for stage in task.root.stages if stage.name in stages})
        for review in drift.reviews(task, stages):
            task.report.emit(events.Previewed(review))
            found.append(len(review.changes))
            owner = job.stages.stage(review.stage) if review.stage else task.root.stages[-1]
            by_stage[owner.bare_name] += len(review.changes)
        try:
            job.estate.save_drift(
                task.root.key, {name: Drift(number, time.time()) for name, number in by_stage.items()}
            )
        except Unreachable as error:  # A plan may be run with credentials that only read.
            job.report.say_once(f"{error} The team will not see this drift in `status`.", "warning")
        task.root.set_aside()

    scheduler.each(job, (stage.root for stage in asked), show)
    drifted = sum(found)
    if unseen:
        others = f"{count(drifted, 'resource')} changed outside Terraform in the others"
        raise Failed(f"Drift could not be looked for in {listing(sorted(unseen), 5)}. {others}.")
    return f"{count(drifted, 'resource')} changed outside Terraform. Nothing was applied." if drifted else "No drift."
