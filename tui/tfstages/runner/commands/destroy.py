"""`destroy`: takes the stages in reverse, and targets only what is in the state, so that a half-built stack goes."""

from functools import partial

import msgspec

from tfstages.model import address as addresses
from tfstages.model import needs as graphs
from tfstages.model import text
from tfstages.model.commands import Destroy, names_in
from tfstages.model.errors import Failed, Refused
from tfstages.model.resources import ResourceChange, StateObject
from tfstages.model.review import Review
from tfstages.model.selection import is_excluded
from tfstages.model.text import count, listing
from tfstages.runner.approval import data_loss, policy
from tfstages.runner.approval.approval import Approval, require_approval
from tfstages.runner.approval.proposal import Proposal, described
from tfstages.runner.approval.review import describe, describe_outputs
from tfstages.runner.job import scheduler
from tfstages.runner.job.evaluation import LacksOutputs
from tfstages.runner.job.job import Job
from tfstages.runner.pipeline import moved_blocks
from tfstages.runner.pipeline.carry_out import carry_out
from tfstages.runner.planning import planner
from tfstages.runner.root import runs
from tfstages.runner.root.registry import Roots
from tfstages.runner.root.session import RootSession
from tfstages.runner.root.task import Task
from tfstages.runner.stage_plans import teardown_rounds
from tfstages.terraform import delayed_deletion, diagnostics
from tfstages.terraform.engine import EngineError, PlanRequest


def run(job: Job, roots: Roots, command: Destroy) -> str:
    """Destroys everything, or some stages and what depends on them, after one review of all that will go."""
    typed = names_in(command.stage)
    if not job.stages.has_auto:  # Only the records know the names of rounds.
        job.stages.matching(typed)
    roots.open_all()
    for task in roots.tasks():
        if task.root.state.objects and not command.last_round:
            teardown_rounds.choose(task, roots, typed)
    meant = [stage.written_name if stage.written_name in typed else stage.name for stage in job.stages.matching(typed)]
    named = [stage for name in meant for stage in job.stages.meant_by(name)[-1 if command.last_round else 0 :]]
    going = {stage.name for stage in (*named, *job.stages.downstream(*(stage.name for stage in named)))}
    stages = [stage for stage in job.stages.stages if stage.name in going or not named]
    stages = [stage for stage in stages if stage.name in meant or not is_excluded(job.stages, stage, command)]
    stages = [stage for stage in stages if _may_have_objects(job, roots, stage.root)]
    by_stage: dict[str, list[Task]] = {}
    for stage in reversed(stages):
        by_stage[stage.name] = [Task(job, root := roots.open(stage.root), stage)]
        if not command.stage and stage == root.stages[0]:
            by_stage[stage.name].append(Task(job, root))  # whatever is left
    tasks = [task for own in by_stage.values() for task in own]
    if not any(task.root.state.objects for task in tasks):
        return "Nothing to destroy: the state is empty."
    if protected := listing(
        task.root.label for task in tasks if task.root.state.managed and task.root.prevents_destroy
    ):
        raise Refused(f"`prevent_destroy` is set in {protected}. Nothing was destroyed.")
    runs.join(job, roots.opened, [stage.name for stage in stages], resume=False)
    labels = list(dict.fromkeys(task.root.label for task in reversed(tasks)))
    scheduler.each(job, labels, lambda label: moved_blocks.settle(Task(job, roots.opened[label])))
    approval = Approval(roots.tasks(), binding=True, by_action=True)
    review = _review(tasks, meant, {stage.name for stage in named}, approval)
    staying = [
        label for label in job.stages.roots_after(*labels) if job.stages.roots[label].unit and label not in labels
    ]
    if users := [label for label in staying if label in roots.opened and roots.opened[label].state.managed]:
        review.warnings.append(f"Excluded, and left without what it depends on: {listing(users, 5)}.")
    emptied = _emptied(tasks, review) if command.stage else []
    if emptied:
        names = listing(label or "the root" for label in emptied)
        review.notes.append(f"These roots are left empty, and lose their outputs: {names}.")
    if review.changes:
        scheduler.each(job, labels, lambda label: _mark_forgotten(Task(job, roots.opened[label]), review))
        require_approval(job, review)
    notes: list[str] = []

    def destroy(name: str) -> None:
        for task in by_stage[name]:
            for gone in _destroy(task, approval):
                if note := delayed_deletion.note(gone.address, gone.before):
                    notes.append(f"{gone.address}: {note}.")
            # A targeted destroy leaves the outputs, which would go on feeding the roots that take them.
            if task.stage == task.root.stages[0] and task.root.label in emptied and not task.root.state.managed:
                _clear_outputs(task.in_stage(None), approval)
            task.root.set_aside()
        if (stage := job.stages.stage(name)) == job.stages.stages_of(stage.root)[0]:
            job.units.finish(stage.root)

    scheduler.stages(job, graphs.backwards(graphs.among(job.stages.needs, reversed(by_stage))), destroy)
    job.report.say("\n".join(notes), "warning")
    forgotten = [net.address for net in job.run.changes.values() if net.kind == "forgotten"]
    remark = f" Forgotten, and not destroyed: {listing(forgotten)}." if forgotten else ""
    return f"Destroyed {count(len(review.changes) - len(forgotten), 'resource')}.{remark}"


def _may_have_objects(job: Job, roots: Roots, label: str) -> bool:
    """Whether a root has to be looked into. A unit whose dependency has no outputs cannot be."""
    try:
        roots.open(label)
    except LacksOutputs as error:
        if (status := job.estate.status(label)) and status.resources:
            raise Refused(f"{label} has resources, and cannot be evaluated. {error} Nothing was destroyed.") from None
        job.report.about(label).say(f"{label} is left out, since no apply of it is on record. {error}", "warning")
        return False
    return True


def _emptied(tasks: list[Task], review: Review) -> list[str]:
    """Returns the roots with outputs that lose all their stages, and all their resources."""
    going = {(change.root, change.address) for change in review.changes}
    roots = (task.root for task in tasks if task.stage == task.root.stages[0] and task.root.state.outputs)
    return [root.label for root in roots if all((root.label, name) in going for name in root.state.managed)]


def _destroy(task: Task, approval: Approval) -> list[ResourceChange]:
    task.set_status("planning")
    task.root.inputs.refresh()
    changes = []
    if objects := _objects(task):
        request = PlanRequest(_targets(task.root, objects), destroy=True)
        changes = carry_out(partial(_propose, task, request), approval).changes
    if left := [item.address for item in _objects(task) if not item.is_data]:
        raise Failed(f"Still in the state: {listing(left)}.")
    if task.stage is None:
        _clear_outputs(task, approval)
    task.set_status("destroyed")
    return changes


def _clear_outputs(task: Task, approval: Approval) -> None:
    """Removes the outputs and data sources of a root that has no resources left."""
    if task.root.state.outputs or task.root.state.objects:
        carry_out(partial(_propose, task, PlanRequest(None, destroy=True, refresh=False)), approval)


def _mark_forgotten(task: Task, review: Review) -> None:
    own = [change for change in review.changes if change.root == task.root.label]
    only_forgotten = _try_whole_plan(task, {change.address for change in own}, review)
    for change in own:
        if change.address in only_forgotten:
            change.action, change.reason = "forget", "it has `destroy = false`, and will go on existing"
            change.loses_data, change.runs_backup = "", False
    task.root.set_aside()


def _try_whole_plan(task: Task, going: set[str], review: Review) -> set[str]:
    """Returns what the engine would forget and not destroy. Raises Refused for `prevent_destroy`.

    A plain destroy refuses as a whole. Stage by stage, the refusal would come only with the later stages gone. So the
    policy judges this plan too.
    """
    if not going:
        return set()
    request = PlanRequest(task.root.state.targets_for(going), destroy=True, refresh=False)
    try:
        plan = planner.plan(task, request, trial=True).plan
    except EngineError as error:
        if diagnostics.prevents_destroy(error.errors):
            task.report.errors(error.errors)
            raise Refused("The configuration's prevent_destroy forbids this. Nothing was destroyed.") from None
        if names := diagnostics.missing_variables(error.errors):  # Any but an input would have been asked for.
            raise Refused(
                f"The input {listing(names)} has no value: its output is gone, and the value that was last applied "
                "is not on record. Give it with --var. Nothing was destroyed."
            ) from None
        return set()
    policy.judge(task, plan, review)
    return {change.address for change in plan.changes if change.action == "forget"}


def _objects(task: Task) -> list[StateObject]:
    """Returns a stage's objects, or with no stage all that are left. `rest` spares what earlier stages depend on."""
    state, ownership = task.root.state, task.root.ownership
    if task.stage is None:
        return list(state.objects)
    if not task.stage.is_rest:
        return [item for item in state.objects if ownership.owner(item.address) == task.stage.name]
    earlier = [item for item in state.objects if ownership.owner(item.address) != task.stage.name]
    needed = {block for item in earlier for block in item.depends_on}
    return [
        item
        for item in state.objects
        if ownership.owner(item.address) == task.stage.name and addresses.block_of(item.address) not in needed
    ]


def _targets(root: RootSession, objects: list[StateObject]) -> tuple[str, ...]:
    """Returns targets for these objects and the data sources that read them. One left behind breaks later destroys."""
    state = root.state
    going = {item.address for item in objects}
    if any(item.is_data and item.address not in going for item in state.objects):
        readers = root.graph.dependents(map(addresses.block_of, going))
        going |= {
            item.address for item in state.objects if item.is_data and addresses.block_of(item.address) in readers
        }
    return state.targets_for(going)


def _review(tasks: list[Task], meant: list[str], in_scope: set[str], approval: Approval) -> Review:
    """Returns the one review, and adds its changes to `approval`.

    It is made from the state: an earlier stage's plan would only repeat the later ones, and may not be possible yet.
    """
    wanted, stages = listing(meant, 4), tasks[0].job.stages
    whole = f"everything in {listing(stages.environments)}" if stages.waves else "everything"
    words = meant or stages.environments  # To type the name of what goes shows that it is the one that is meant.
    review = Review(
        f"Destroy {text.named('stage', meant, 4) if meant else whole}",
        confirm=words[0] if len(words) == 1 else "destroy",
    )
    review.warnings.append("A destroy cannot be rolled back.")
    review.concerns += dict.fromkeys(concern for task in tasks for concern in task.root.definition.concerns)
    seen: set[tuple[str, str, str | None]] = set()
    for task in tasks:
        root = task.root
        objects = [item for item in _objects(task) if not item.is_data]
        blocks = {addresses.block_of(item.address): item.address for item in objects}
        dependents = [
            item
            for item in root.state.objects
            if not item.is_data
            and any(
                addresses.depends_on(item.address, [block], blocks[block])
                for block in item.depends_on
                if block in blocks
            )
        ]
        for item in objects + dependents:
            if (key := (root.label, item.address, item.deposed)) not in seen:
                seen.add(key)
                raw = ResourceChange(item.address, "delete", deposed=item.deposed)
                change = describe(raw, root.label, root.ownership.owner(item.address), task.job.secrets)
                data_loss.mark_by_state(task, change)
                if wanted and change.stage not in in_scope:
                    where = f"stage {change.stage}" if change.stage else "no stage"
                    change.reach = f"it is in {where}, which comes after stage {wanted} or depends on it"
                    change.wider = True
                review.changes.append(change)
                approval.add(root.label, [msgspec.structs.replace(raw, before={"id": item.id})])
    return review


def _propose(task: Task, request: PlanRequest) -> Proposal:
    try:
        saved = planner.plan(task, request)
    except EngineError as error:
        if diagnostics.prevents_destroy(error.errors) or not request.refresh:
            raise
        task.report.say(
            f"The plan cannot refresh ({error.errors[0].summary}), so it goes by the state alone.", "warning"
        )
        saved = planner.plan(task, request._replace(refresh=False))
    review = Review(
        f"Destroy stage {task.stage_name}" if task.stage else "Destroy what is left",
        stage=task.stage_name,
        changes=described(task, saved),
        outputs=describe_outputs(saved.plan.outputs, task.job.secrets),
    )
    return Proposal(task, saved, "destroy", review)
