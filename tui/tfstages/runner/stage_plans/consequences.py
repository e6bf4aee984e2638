"""Says in a review what follows from its plan, beyond the changes that the engine lists."""

from collections.abc import Container

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.review import Review
from tfstages.model.text import listing, named
from tfstages.runner.root.task import Task
from tfstages.runner.stage_plans import file_readers, vanishing
from tfstages.runner.stage_plans.repeats import RunPlan


def explain(task: Task, run_plan: RunPlan, review: Review, asked: Container[str]) -> None:
    """Adds what may be lost, what is planned again, and what later roots cannot delete first."""
    vanishing.explain(task, run_plan.saved.plan, review, asked)
    for wait in file_readers.stale_readers(task, run_plan.saved.request, run_plan):
        if not wait.blocks <= task.held.waiting:
            review.notes.append(f"{wait.subject} is planned again after {listing(wait.causes, 3)} ({wait.value}).")
    _warn_of_unknown_outputs(task, run_plan, review)


def _warn_of_unknown_outputs(task: Task, run_plan: RunPlan, review: Review) -> None:
    plan, root, stages = run_plan.saved.plan, task.root, task.job.stages
    going = [change.address for change in plan.changes if change.destroys]
    if not (going and (taken := stages.outputs_taken_from(root.label))):
        return
    unknown = {output.address for output in plan.outputs if values.any_marked(output.unknown)}
    if run_plan.saved.request.targets is not None:  # A targeted plan leaves out an output that others feed too.
        fed = root.graph.outputs(map(addresses.block_of, going))
        unknown |= {
            name for name in fed - {output.address for output in plan.outputs} if _has_more(task, run_plan, name)
        }
    takers = [
        (stage.written_name, one.output)
        for stage in stages.stages
        for one in stage.inputs
        if one.output in unknown & taken and stages.stage(one.stage).root == root.label
    ]
    if takers:
        review.warnings.append(
            f"Not known until this is applied: the {named('output', sorted({name for _, name in takers}))}. So "
            f"{listing(going, 3)} cannot wait for what may use it in "
            f"{named('stage', list(dict.fromkeys(stage for stage, _ in takers)))} to be deleted first."
        )


def _has_more(task: Task, run_plan: RunPlan, output: str) -> bool:
    """Whether an output also comes from resources that a targeted plan does not have."""
    graph = task.root.graph
    reach = graph.under(run_plan.saved.request.targets or ())
    return not graph.dependencies([f"output.{output}"]) <= reach | graph.dependencies(reach)
