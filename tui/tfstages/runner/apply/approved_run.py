"""Holds an apply to the approved file before its first change and before each stage. With no file, it does nothing.

Each plan that is to be applied is compared with the file in `approval/approved_match.py`.
"""

import re
from collections.abc import Iterator

import msgspec

from tfstages.model import events, unpinned
from tfstages.model import needs as graphs
from tfstages.model.approved import ApprovedFile
from tfstages.model.errors import Refused
from tfstages.model.pinning import Matcher
from tfstages.model.review import Review
from tfstages.model.secrets import MASK
from tfstages.model.stages import Stage
from tfstages.model.text import labelled, listing
from tfstages.runner.apply import approved_file
from tfstages.runner.approval import checks
from tfstages.runner.approval.approved_changes import file_of, key_of
from tfstages.runner.approval.approved_match import Comparison
from tfstages.runner.approval.proposal import described_change
from tfstages.runner.job import scheduler
from tfstages.runner.job.job import Job
from tfstages.runner.planning import owed_replacements
from tfstages.runner.root.registry import Roots
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.task import Task
from tfstages.runner.stage_plans import input_checks, next_round, skip_unchanged, stage_plan, widening
from tfstages.runner.stage_plans.input_forecast import Forecast
from tfstages.runner.stage_plans.next_round import NoProgress
from tfstages.terraform.engine import EngineError
from tfstages.terraform.plan import Plan


def _refuse(job: Job, differences: list[str], outcome: str = "") -> None:
    if differences:
        raise Refused(checks.not_approved(job.command, differences, outcome.strip()))


def check_setting(job: Job, roots: Roots, asked: list[Stage]) -> None:
    """Raises Refused unless the deployments and the stages are those reviewed, and the file pins what they write."""
    if file := file_of(job):
        found = [line for task in roots.tasks() for line in _other_deployment(task, file)]
        _refuse(job, [*found, *_other_stages(job, file)], "Nothing was changed.")
        not_pinned = unpinned.in_file(file, {stage.written_name for stage in asked})
        _refuse(job, not_pinned, f"Nothing was changed. {unpinned.advice(file)}")


def _other_deployment(task: Task, file: ApprovedFile) -> Iterator[str]:
    if (was := file.roots.get(task.root.label)) is None:  # It could not be opened, so none of its stages is approved.
        return
    now, root = approved_file.deployment_of(task, None), task.root
    matcher, location = Matcher(key_of(file), "backend"), approved_file.location_of(task)
    if was.dir != now.dir:
        yield f"it was planned in the folder {was.dir}, and this is {now.dir}"
    if was.backend != now.backend or list(matcher.new(was.location, location)):
        place = " ".join([was.backend, *(value for value in was.location.values() if isinstance(value, str))])
        here = root.workdir.backend.describe(root.workdir.variables)
        yield labelled(root.label, f"it was planned on the backend {place}, and this is {here}")
    elif was.workspace != now.workspace:
        yield labelled(root.label, f"it was planned in the workspace {was.workspace}, and this is {now.workspace}")
    elif was.lineage and was.lineage != root.state.lineage:
        lineage = root.state.lineage or "none"
        yield labelled(root.label, f"it was planned on the state of lineage {was.lineage}, and this one has {lineage}")


def _other_stages(job: Job, file: ApprovedFile) -> Iterator[str]:
    stages, others = approved_file.stages_of(job), job.stages.left_out.roots if job.stages.left_out else {}
    reviewed = [stage for stage in file.stages if stage.root not in others]  # A rollout may be applied wave by wave.
    was, now = ([labelled(stage.root, stage.name) for stage in side] for side in (reviewed, stages))
    if was != now:
        yield f"the stages were {', '.join(was)} at review, and are now {', '.join(now)}"
        return
    for old, new in zip(reviewed, stages, strict=True):
        for what in ("before", "after", "wait", "watch", "backup"):
            if not _are_same_commands(getattr(old, what), getattr(new, what)):
                then, today = (msgspec.json.encode(getattr(side, what)).decode() for side in (old, new))
                yield f"the `{what}` of stage {old.name} was {then} at review, and is now {today}"
        if old.commands_hmac and old.commands_hmac != approved_file.commands_hmac(job, old.name, key_of(file)):
            yield f"the commands of stage {old.name} are not those reviewed"
        if old.rollback_on_failure != new.rollback_on_failure:
            yield f"the `on_failure` of stage {old.name} has changed"
        if old.needs != new.needs:
            yield f"what stage {old.name} needs has changed"


def _are_same_commands(reviewed: list[str], now: list[str]) -> bool:
    """Both are masked, but the review also knew the secrets of its plans. What it masked is left to their HMAC."""
    patterns = ["(?s:.+)".join(map(re.escape, text.split(MASK))) for text in reviewed]
    return len(reviewed) == len(now) and all(
        old == new or re.fullmatch(pattern, new) for old, pattern, new in zip(reviewed, patterns, now, strict=True)
    )


def look_ahead(job: Job, roots: Roots, asked: list[Stage]) -> None:
    """Plans the stages as the review did, so that a difference in a later one is found with nothing applied."""
    if (file := file_of(job)) is None or len(asked) == 1:
        return
    # A `before` command may write what the plans need.
    unplannable = [
        stage.name for stage in asked if stage.before or _why_not(file, stage) or stage.root not in roots.opened
    ]
    unplannable += [stage.name for stage in job.stages.downstream(*unplannable)]
    plannable = {stage.name: stage for stage in asked if stage.name not in unplannable}
    last_stages, forecast = {stage.root: stage for stage in plannable.values()}, Forecast(job)
    differences: dict[str, list[str]] = {name: [] for name in plannable}
    seen: dict[str, set[str]] = {label: set() for label in last_stages}

    def compare(name: str) -> None:
        stage = plannable[name]
        task = Task(job, root := roots.open(stage.root), stage)
        root.inputs.foresee(forecast.values_for(task))
        try:
            if input_checks.lacking(job, roots, stage):
                forecast.distrust(root.label)
                return
            if saved := _plan(task, forecast):
                differences[name] = _differences(task, file, saved.plan, seen[root.label])
            if all(one.name in plannable for one in root.stages if not one.is_round) and stage == root.stages[-1]:
                _foresee_closing(task.in_stage(None), forecast, seen[root.label])
        finally:
            if root.inputs.foreseen:
                root.inputs.foresee({})
                root.plans.clear()
            if stage is last_stages[root.label]:
                root.set_aside()

    scheduler.in_order(job, graphs.among(job.stages.needs, plannable), lambda name: plannable[name].root, compare)
    _refuse(job, [line for lines in differences.values() for line in lines], "Nothing was changed.")


def _foresee_closing(task: Task, forecast: Forecast, seen: set[str]) -> None:
    """Notes the outputs that a root's closing plan will write for other roots, if its stages make every change."""
    root = task.root
    if not task.job.stages.outputs_taken_from(root.label):
        return
    try:
        saved = stage_plan.foresee_closing(task)
    except EngineError:
        forecast.distrust(root.label)
        return
    if saved and all(change.address in seen for change in saved.plan.changes):
        forecast.note(task, saved)


def _differences(task: Task, file: ApprovedFile, plan: Plan, seen: set[str]) -> list[str]:
    """Returns, and shows, how a stage's plan differs from the file. `seen` is what earlier stages' plans had."""
    changes, outputs = (
        [change for change in group if change.address not in seen]
        for group in ([*plan.changes, *plan.invocations], plan.outputs)
    )
    seen |= {change.address for change in (*changes, *outputs)}
    comparison, root = Comparison(task, file, plan), task.root
    if found := [*comparison.of_changes(changes), *comparison.of_outputs(outputs)]:
        review = Review(f"Stage {task.stage_name}", stage=task.stage_name, unapproved=found)
        for change in changes:
            owner = root.ownership.owner(change.address)
            review.changes.append(described_change(task, change, owner, plan))
        task.report.emit(events.Previewed(review))
    return found


def _plan(task: Task, forecast: Forecast) -> SavedPlan | None:
    """Returns a stage's plan, if it has work and can be planned now. A failure is met again in the stage's turn."""
    assert task.stage
    request, label = stage_plan.request_for(task), task.root.label
    if forecast.rests_on(task):
        forecast.distrust(label)
    try:
        if task.stage.auto:
            found = next_round.find(task, request)
            task, request = found.task, found.request
            if found.waits:
                forecast.distrust(label)
        elif skip_unchanged.finds_nothing_to_do(task):
            return None
        narrow = stage_plan.plan(task, request)
        saved = widening.widen(task, owed_replacements.added_to(request, task), narrow, ()).run_plan.saved
    except (EngineError, NoProgress):
        forecast.distrust(label)
        return None
    forecast.note(task, saved)
    return saved


def _why_not(file: ApprovedFile, stage: Stage) -> str:
    return next(one.not_approved for one in file.stages if one.name == (stage.written_name))


def admit(task: Task) -> None:
    """Raises Refused before a stage runs a command that the file does not approve, or on another deployment."""
    assert task.stage
    if file := file_of(task.job):
        stage = task.stage
        _refuse(task.job, list(_other_deployment(task, file)))
        if (why := _why_not(file, stage)) and stage.runs_commands:
            _refuse(task.job, [f"stage {stage.written_name} {why}"])


def remark(job: Job, asked: list[Stage]) -> str:
    """Returns a sentence on the reviewed changes that the finished stages did not make, if there are any."""
    if (file := file_of(job)) is None:
        return ""
    names = {stage.written_name for stage in asked}
    accounted_for = job.run.changes.keys() | {(one.root, one.address) for one in job.ledger.left_pending}
    left = [one for one in file.changes if one.stage in names and (one.root, one.address) not in accounted_for]
    listed = listing(labelled(one.root, one.address) for one in left)
    return f" Reviewed, but no longer in the plan: {listed}." if left else ""
