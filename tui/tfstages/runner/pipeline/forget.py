"""A step that takes objects out of the state. A `removed` block cannot name an instance, so this is `state rm`."""

from tfstages.model import events
from tfstages.model.resources import ResourceChange
from tfstages.records.checkpoints import Checkpoint
from tfstages.runner.pipeline import bookkeeping
from tfstages.runner.pipeline.step import begin_step
from tfstages.runner.pipeline.verify import assess
from tfstages.runner.root.task import Task
from tfstages.terraform.engine import EngineError
from tfstages.terraform.stream import Transcript


def forget(task: Task, approved: list[str]) -> dict[str, str]:
    """Has the engine forget these objects. Returns its error for each that it would not."""
    root, before, errors = task.root, task.root.read_state(), {}
    checkpoint = Checkpoint([ResourceChange(address, "forget") for address in approved], {}, {})
    step = begin_step(task, "remove", checkpoint, before)
    for address in approved:
        try:
            root.engine.forget(address)
        except EngineError as error:
            task.report.errors(error.errors)
            errors[address] = error.errors[0].summary
    outcome = assess(checkpoint, Transcript(), before, root.read_state())
    task.job.steps_applied += 1
    task.report.emit(events.StepEnded(step.step, not outcome.unfinished, outcome.effects, root.label))
    bookkeeping.after_step_ends(task, task.job.run, task.job.stored, outcome)
    return errors
