"""Has what uses an object in a later root deleted before that object, as one plain apply of both roots would."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from tfstages.model.errors import Failed, NeedsRecovery, Refused, Stop
from tfstages.model.ledger import status_for
from tfstages.model.text import listing
from tfstages.runner.apply.attempts import with_retries
from tfstages.runner.approval.proposal import Proposal
from tfstages.runner.pipeline.carry_out import carry_out
from tfstages.runner.root.registry import Roots
from tfstages.runner.root.task import Task
from tfstages.runner.stage_plans import stage_plan, vanishing
from tfstages.runner.stage_plans.early_deletions import Search, Users, foreseeing
from tfstages.runner.stage_plans.stage_plan import Scope
from tfstages.terraform.engine import PlanRequest


def arrange(proposal: Proposal, roots: Roots, scope: Scope) -> Proposal:
    """Names in a stage's review the users that go first and those that cannot, and has its approval set them off."""
    if not any(change.destroys for change in proposal.saved.plan.changes):
        return proposal
    if not (later := list(_later_roots(proposal.task, roots))):
        return proposal
    search, found = Search(proposal.task, proposal.saved, scope.stages), []
    for task in later:
        if users := _find(proposal, search, task, scope):
            found.append(users)
    if found:
        names = (f"{one.address} in {_name(users.task)}" for users in reversed(found) for one in users.early)
        proposal.review.notes.append(
            f"These use what is deleted here, so they go first, after a review of their own: {listing(names)}."
        )
        proposal.first = partial(_delete, found[::-1], scope)
    return proposal


def _name(task: Task) -> str:
    return task.root.label or "the root"


def _later_roots(task: Task, roots: Roots) -> Iterator[Task]:
    """Returns a task in the last stage of each later root that has objects. Their locks are taken in this order."""
    labels = list(task.job.stages.roots)
    needing = {stage.root for stage in vanishing.stages_after(task)}
    opened = roots.with_those_after(task.root.label)
    for label in labels[labels.index(task.root.label) + 1 :]:
        if label in needing and (root := opened.get(label)) and root.key != task.root.key:
            yield Task(task.job, root, root.stages[-1])


def _find(proposal: Proposal, search: Search, task: Task, scope: Scope) -> Users | None:
    """Returns a root's users that can go first, if it has any, and warns in the review of those that cannot."""
    root, inputs = task.root, search.inputs_for(task)
    has_deletion = any(change.action == "delete" for change in proposal.saved.plan.changes)
    # What only mentions a replaced object is about to be given the new one, whose values are not known yet.
    if not (inputs or has_deletion):
        return None
    with task.job.alone(f"stage on {root.key}"):
        mentions = sorted(search.mentions(task))
        is_affected = bool(root.state.managed and (inputs or mentions))
        root.set_aside()
    if not is_affected:
        return None
    users, obstacle = None, ""
    if not any(stage.name in scope.stages for stage in root.stages):
        obstacle = "it was not asked for"
    elif root.definition.unit:
        obstacle = "Terragrunt can evaluate it only once its dependencies are applied"
    elif any(stage.before for stage in root.stages):
        obstacle = "its `before` commands have to run first"
    else:
        try:
            with foreseeing(task, inputs):
                users = search.users_in(task)
                if others := _unsettled(users, scope):
                    users, obstacle = None, f"{listing(others, 3)} would have to change with it"
        except NeedsRecovery:
            raise
        except (Failed, Refused) as error:
            obstacle = f"it cannot be planned yet ({error})"
    where = _name(task)
    if obstacle:
        search.give_up_on(task)
        subject = listing(mentions, 3) or "Something"
        proposal.review.warnings.append(
            f"{subject} in {where} may still use what is deleted here, and cannot go first: {obstacle}."
        )
        _mark_in_use(proposal, search, task, mentions)
    elif users and users.late:
        proposal.review.warnings.append(
            f"{listing(users.late, 3)} in {where} may still use what is deleted here, and cannot go first: "
            "its plan rests on what is yet to be applied."
        )
        _mark_in_use(proposal, search, task, users.late)
    return users if users and users.early else None


def _mark_in_use(proposal: Proposal, search: Search, task: Task, users: list[str]) -> None:
    """Takes for out of scope each deletion of an object that one of these users names, since they stay for now."""
    used = search.deletions_named_by(task, users)
    for change in proposal.review.changes:
        if change.action == "delete" and change.address in used and not change.wider:
            change.wider, change.reach = True, f"still used by {listing(used[change.address], 2)} in {_name(task)}"


def _steps(users: Users, scope: Scope) -> Iterator[tuple[Task, PlanRequest, Scope]]:
    """Returns the users by stage, last stage first."""
    task, stages = users.task, users.task.job.stages
    for stage in reversed(task.root.stages):
        if own := {one.address for one in users.early if task.root.ownership.owner(one.address) == stage.name}:
            targets = task.root.state.targets_for(own)
            yield task.in_stage(stages.stage(stage.id)), PlanRequest(targets), replace(scope, resources=targets)


def _unsettled(users: Users, scope: Scope) -> list[str]:
    """Returns the other changes that the users' plans would hold, and that cannot be made yet."""
    early = {change.address for change in users.early}
    return [
        change.address
        for step in _steps(users, scope)
        for change in _propose(*step).saved.plan.changes
        if change.address not in early and (change.address in users.late or not users.is_settled(change))
    ]


def _propose(task: Task, request: PlanRequest, scope: Scope) -> Proposal:
    return stage_plan.propose(task, request, scope, f"Stage {task.stage_name}, ahead of its turn")


def _delete(found: list[Users], scope: Scope) -> None:
    for users in found:
        with foreseeing(users.task, users.inputs):
            for task, request, own_scope in list(_steps(users, scope)):
                _take_step(task, partial(_checked, users, task, request, own_scope))
        users.task.root.set_aside()


def _checked(users: Users, task: Task, request: PlanRequest, scope: Scope) -> Proposal:
    """Returns a step's proposal. Raises Refused if, planned again, it needs an input that is not in place."""
    proposal, early = _propose(task, request, scope), {(change.address, change.action) for change in users.early}
    for change in proposal.saved.plan.changes:
        if (change.address, change.action) not in early and not users.is_settled(change):
            raise Refused(f"{change.address} has changed since the review, and cannot go first. Apply again.")
    return proposal


def _take_step(task: Task, propose: Callable[[], Proposal]) -> None:
    """Applies a part of a stage ahead of its turn, which is still to come."""
    assert task.stage
    task.set_status("planning")
    try:
        with_retries(task, task.stage.retry, partial(carry_out, propose))
    except Stop as stop:
        task.set_status(status_for(stop.code))
        if isinstance(stop, Failed) and not isinstance(stop, NeedsRecovery):
            raise Failed(
                f"It was not applied, since its users in stage {task.stage_name} had to go first. {stop}"
            ) from None
        raise
    task.set_status("pending")
