"""The outputs of a root that holds changes back. A targeted plan writes no constant output, and removes no old one."""

from dataclasses import replace

from tfstages.model.review import HeldChange
from tfstages.runner.job.exclusions import Holding
from tfstages.runner.planning import planner
from tfstages.runner.planning.holding_back import plans
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.task import Task
from tfstages.terraform.engine import EngineError, PlanRequest

_WRITTEN_TOGETHER = "it can only be written together with outputs that wait"


def without_held(saved: SavedPlan, held: Holding) -> SavedPlan:
    """Returns a plan that shows nothing of what is held back. Its file still has all of that."""
    plan = saved.plan.without(held.instances)
    outputs = {name: one for name, one in plan.document.get("output_changes", {}).items() if name not in held.outputs}
    return replace(saved, plan=replace(plan, document=plan.document | {"output_changes": outputs}))


def plan_for_the_rest(task: Task, held: Holding) -> SavedPlan | None:
    """Returns a plan that writes the outputs which wait for nothing. If there is no such plan, they wait too."""
    try:
        saved = planner.plan(task, PlanRequest(None, refresh_only=True), trial=True)
    except EngineError:  # An output names an instance whose creation is held back.
        saved = None
    if saved and _leaves_alone(saved, held):
        if not saved.plan.outputs:  # The metadata of what is held back stays as it is.
            return replace(saved, plan=replace(saved.plan, state_to_write=saved.state))
        if saved.plan.is_applyable:
            return saved
    for name in sorted(held.survey.outputs.keys() - held.outputs.keys()):
        held.outputs[name] = _WRITTEN_TOGETHER
        action = held.survey.outputs[name]
        held.changes.append(HeldChange(f"output.{name}", action, task.root.label, reason=_WRITTEN_TOGETHER))
    plans.publish(task, held)
    return None


def _leaves_alone(saved: SavedPlan, held: Holding) -> bool:
    """Whether a refresh-only plan drops no object, and writes no output that waits.

    For an output of something that does not exist yet it would write null, which other roots would take for a value.
    """
    drops = any(drift.action == "delete" for drift in saved.plan.drift.values())
    return not drops and held.outputs.keys().isdisjoint(output.address for output in saved.plan.outputs)
