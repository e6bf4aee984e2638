"""Checks, in the roots that inputs come from, that the outputs will be up to date when they are taken.

The engine leaves an output as it was when a targeted plan does not reach it, and when its object is destroyed.
"""

from tfstages.model import address as addresses
from tfstages.model.errors import BadInput
from tfstages.model.stages import Input, Stage
from tfstages.model.text import labelled, listing
from tfstages.runner.job import scheduler
from tfstages.runner.job.job import Job
from tfstages.runner.planning import planner
from tfstages.runner.root.inputs import current
from tfstages.runner.root.registry import Roots
from tfstages.runner.root.task import Task
from tfstages.terraform.engine import EngineError, PlanRequest


def check(job: Job, roots: Roots, asked: list[Stage]) -> None:
    """Raises BadInput if an input's stage cannot settle its output. Notes inputs that come from what is not there."""
    stages, coming = job.stages, {stage.written_name for stage in asked}
    taken: dict[str, list[tuple[str, Input]]] = {}
    for label in dict.fromkeys(stage.root for stage in asked if stage.root in roots.opened):
        for one in roots.opened[label].inputs.in_effect:
            source = stages.stage(one.stage)
            if source.root in roots.opened and (one.stage not in coming or _is_early(job, source)):
                taken.setdefault(source.root, []).append((label, one))

    def check_source(source: str) -> None:
        task = Task(job, roots.opened[source])
        for label, one in taken[source]:
            concerns = roots.opened[label].concerns
            try:
                if _is_early(job, stages.stage(one.stage)):
                    _check_written(task, one)
                if one.stage not in coming and current(job, one) and (lost := _lost(task, one)):
                    where = labelled(source, listing(lost, 3))
                    concerns.append(
                        f"the input {one.variable} comes from {where}, which is tainted or not in the state"
                    )
            except EngineError as error:
                if one.stage not in coming:  # Otherwise that stage meets the same error.
                    cause = f"{source or 'the root'} cannot be planned: {error.errors[0].summary}"
                    concerns.append(f"the input {one.variable} may come from something that is gone, and {cause}")
        task.root.set_aside()

    scheduler.each(job, taken, check_source)


def _is_early(job: Job, stage: Stage) -> bool:
    """Whether a stage is not its root's last, and so writes only the outputs that its targets feed."""
    return not (stage.auto or stage.before) and stage != job.stages.stages_of(stage.root)[-1]


def _check_written(task: Task, one: Input) -> None:
    root, stages = task.root, task.job.stages
    so_far = (stage for stage in root.stages if stages.position(stage.name) <= stages.position(one.stage))
    targeted = root.graph.under(target for stage in so_far for target in root.ownership.targets[stage.name])
    sources = root.graph.dependencies([f"output.{one.output}"])
    beyond = sources - targeted - root.graph.dependencies(targeted)
    if beyond or not sources:  # Terraform then leaves it out, and OpenTofu can write it with nulls in it.
        cause = f"it comes from {listing(sorted(beyond), 3)}" if beyond else "it comes from no resource"
        last = root.stages[-1]
        raise BadInput(
            f"{stages.at(one.line)}: the input {one.variable} is {one.source}, but stage {one.stage} cannot settle "
            f"that output, since {cause}. Name a later stage of that root, such as {last.written_name}."
        )


def _lost(task: Task, one: Input) -> list[str]:
    """Returns the tainted or absent resources that an output comes from, if what is there does not give its value."""
    state = task.root.state
    sources = task.root.graph.dependencies([f"output.{one.output}"])
    present = {addresses.block_of(item.address) for item in state.objects}
    tainted = [name for name, item in state.managed.items() if item.tainted and addresses.block_of(name) in sources]
    if not (lost := [*tainted, *sorted(sources - present)]):
        return []
    # Most are harmless: a block with `count = 0`, another instance, or one that is only in a `depends_on`.
    plan = planner.plan(task, PlanRequest(tuple(sorted(sources)), refresh_only=True), trial=True).plan
    return lost if any(output.address == one.output for output in plan.outputs) else []
