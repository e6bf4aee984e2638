"""Finds what was changed outside Terraform, apart from what providers merely fill in or respell."""

from collections.abc import Container, Iterator

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.resources import ResourceChange
from tfstages.model.respelling import is_respelling
from tfstages.model.review import Review
from tfstages.model.text import count, listing
from tfstages.runner.approval.review import describe
from tfstages.runner.pipeline import moved_blocks
from tfstages.runner.planning import planner
from tfstages.runner.root.task import Task
from tfstages.runner.stage_plans import vanishing
from tfstages.terraform.engine import PlanRequest
from tfstages.terraform.plan import Plan

_MOST_LINES = 8


def changed_attributes(drift: ResourceChange) -> set[str]:
    """Returns the names of the attributes whose values really differ from the state's."""
    return {str(found.path[0]) for found in drift.differences() if found.path and not is_respelling(found)}


def matters(plan: Plan, drift: ResourceChange) -> bool:
    """Whether the object is gone, or differs in something that its block sets or that the plan would put back.

    Other attributes change whenever a neighbour is applied, as a role's do when a policy is attached to it.
    """
    if drift.action == "delete":
        return True
    planned = [change for change in plan.changes if change.address == drift.address]
    put_back = {
        str(found.path[0]) for change in planned for found in change.differences() if found.path and not found.unknown
    }
    configured = plan.blocks.get(addresses.block_of(drift.address), {}).get("expressions", {})
    return bool(changed_attributes(drift) & {*configured, *put_back})


def only_real_changes(drift: ResourceChange) -> ResourceChange:
    """Returns a resource's drift without the attributes that were only respelled."""
    if drift.action != "update":
        return ResourceChange(drift.address, drift.action)
    real = changed_attributes(drift)
    after = {name: value if name in real else values.child(drift.before, name) for name, value in drift.after.items()}
    return ResourceChange(
        drift.address, "update", drift.before, after, None, drift.before_sensitive, drift.after_sensitive
    )


def announce(task: Task, plan: Plan) -> None:
    """Logs, as one short section, the drift that matters and that this job has not mentioned yet."""
    announced = task.root.progress.announced_drift
    announced.update(vanishing.losses(task, plan))  # The review says what took those.
    found = [drift for drift in plan.drift.values() if drift.address not in announced and matters(plan, drift)]
    announced.update(drift.address for drift in found)
    lines = [
        f"  {drift.address}: {'deleted' if drift.action == 'delete' else listing(sorted(changed_attributes(drift)), 4)}"
        for drift in found[:_MOST_LINES]
    ]
    if len(found) > _MOST_LINES:
        lines.append(f"  and {count(len(found) - _MOST_LINES, 'more resource')}")
    if lines:
        task.report.say(
            "\n".join(["Changed outside Terraform (`tfstages plan --drift` has the values):", *lines]), "warning"
        )


def reviews(task: Task, stages: Container[str | None]) -> Iterator[Review]:
    """Plans what is in the root's state, and returns its drift as one preview for each of these stages that has any."""
    root = task.root
    if not root.state.managed:
        return
    # Targeted, so that a stage which cannot be planned yet does not stand in the way. Pending moves must be in it.
    targets = (*root.state.targets_for(set(root.state.managed)), *moved_blocks.pending(task))
    plan = planner.plan(task, PlanRequest(targets)).plan
    for stage in (*(stage.name for stage in root.stages), None):
        own = [
            drift for drift in plan.drift.values() if stage in stages and root.ownership.owner(drift.address) == stage
        ]
        review = Review(f"Stage {stage}" if stage else "In no stage", stage=stage, is_drift=True)
        for drift in own:
            if matters(plan, drift):
                change = describe(only_real_changes(drift), root.label, stage, task.job.secrets)
                change.reason = f"it was {'deleted' if drift.action == 'delete' else 'changed'} outside Terraform"
                review.changes.append(change)
            elif names := changed_attributes(drift):
                review.notes.append(
                    f"{drift.address} differs only in what its block does not set: {listing(sorted(names), 4)}."
                )
        if review.changes or review.notes:
            yield review
