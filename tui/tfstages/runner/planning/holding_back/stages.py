"""What exclusions mean for a run and its stages: recording them, the stages that wait as a whole, and the summary."""

from collections.abc import Iterable

from tfstages.model import events
from tfstages.model.review import WHOLE_STAGE, HeldChange
from tfstages.model.stages import Input, Stage
from tfstages.model.text import listing
from tfstages.runner.job.exclusions import Holding
from tfstages.runner.job.job import Job
from tfstages.runner.planning.holding_back import other_roots, plans
from tfstages.runner.root.registry import Roots
from tfstages.runner.root.task import Task


def record(job: Job) -> None:
    """Makes the command's exclusions those of the run that it has joined."""
    if inherited := [one for one in job.run.excluded if one not in job.asked_to_exclude]:
        ways = "The next run takes that, and so does `tfstages retry ADDRESS`."
        job.report.say(f"This run still holds back {listing(inherited)}. {ways}", "warning")
    if job.asked_to_exclude:
        job.report.emit(events.Excluded(list(job.asked_to_exclude)))


def hold_whole_stage(job: Job, roots: Roots, stage: Stage, lacking: Iterable[Input]) -> HeldChange | None:
    """Holds back a stage that cannot be planned without something that is held back, and returns why."""
    if not job.excluded:
        return None
    reason = next((other_roots.reason_for(one) for one in lacking if other_roots.is_held(job, one)), None)
    needed = (job.ledger.held_back.get(label) for label in job.stages.root_needs[stage.root])
    # Terragrunt does not say which of a unit's resources an output reaches.
    may_read_held = job.stages.roots[stage.root].unit and any(held and held.outputs for held in needed)
    if (stage.root not in roots.opened or may_read_held) and (
        cause := other_roots.held_up_to(job, [stage], stage.root)
    ):
        reason = reason or f"its root cannot be read, and comes after {other_roots.name_of(cause)}"
    if reason is None:
        return None
    change = HeldChange(WHOLE_STAGE, None, stage.root, stage.name, reason)
    earlier = job.ledger.held_back.get(stage.root)
    outputs = sorted(job.stages.outputs_taken_from(stage.root))
    job.report.emit(events.HeldBack(stage.root, [*(earlier.changes if earlier else ()), change], outputs))
    job.set_stage(stage.name, "waiting", "for what is held back")
    return change


def of_stage(task: Task, changes: Iterable[HeldChange]) -> list[HeldChange]:
    """Returns the held changes that belong to the task's stage, or to any round of it."""
    assert task.stage
    own = {stage.name for stage in task.job.stages.meant_by(task.stage.written_name)}
    resources = (change for change in changes if change.stage and change.address != WHOLE_STAGE)
    return [change for change in resources if task.root.ownership.owner(change.address) in own]


def leaves_stage_empty(task: Task, held: Holding) -> bool:
    """Whether none of a stage's resources exists or is about to, so that its commands and gates have no subject."""
    own = {change.address for change in of_stage(task, held.changes)}
    stages = {task.root.ownership.owner(address) for address in own}
    others = (task.root.state.managed.keys() | held.survey.pending.keys()) - (own - task.root.state.managed.keys())
    return bool(own) and stages.isdisjoint(map(task.root.ownership.owner, others))


def note(task: Task) -> str:
    """Returns what to put beside a stage's status, if it holds anything back."""
    own = of_stage(task, plans.latest(task).changes)
    return f"{len(own)} held back" if own else ""


def summarised(job: Job, summary: str) -> str:
    """Returns a command's summary as a sentence, followed by what is still pending."""
    if not job.excluded:
        return f"{summary}."
    recorded = other_roots.recorded(job)
    changes = [change for label in job.stages.roots if label in recorded for change in recorded[label].changes]
    if not changes:
        return f"{summary}. Nothing was held back, since it met no change to {listing(job.excluded)}."
    sentences = ["No other changes." if summary == "No changes" else f"{summary}."]
    if excluded := [other_roots.name_of(change) for change in changes if not change.reason]:
        sentences.append(f"Held back: {listing(excluded)}.")
    if waiting := [other_roots.name_of(change) for change in changes if change.reason]:
        sentences.append(f"Waiting for {'that' if excluded else listing(job.excluded)}: {listing(waiting)}.")
    return " ".join([*sentences, "A later apply takes what is still pending."])
