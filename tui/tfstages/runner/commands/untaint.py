"""`untaint`: keeps tainted resources as they are."""

from tfstages.model import address as addresses
from tfstages.model import events
from tfstages.model.commands import Untaint
from tfstages.model.errors import BadInput, Failed
from tfstages.model.resources import ResourceChange
from tfstages.model.review import Change, Review
from tfstages.model.text import count, did_you_mean, listing
from tfstages.records.checkpoints import Checkpoint
from tfstages.runner.approval.approval import require_approval
from tfstages.runner.job.job import Job
from tfstages.runner.pipeline.step import begin_step
from tfstages.runner.root import runs
from tfstages.runner.root.registry import Roots


def run(job: Job, roots: Roots, command: Untaint) -> str:
    """Removes the taint from the named resources, once that is approved, and checks the state afterwards."""
    roots.open_all()
    task = roots.having(command)
    root, managed = task.root, task.root.state.managed
    for name in command.addresses:
        if not any(addresses.covers(name, address) for address in managed):
            raise BadInput(f"{name} is not in the state.{did_you_mean(name, managed)}")
    tainted = [name for name, item in managed.items() if item.tainted and addresses.covered(command.addresses, name)]
    if not tainted:
        return f"Nothing to do: {listing(command.addresses)} is not tainted."
    runs.join(job, roots.opened, [])
    changes = [Change(name, "untaint", root.label, root.ownership.owner(name)) for name in tainted]
    note = "It is kept as it is, finished or not, and its provisioners do not run again."
    require_approval(task, Review("Untaint", changes=changes, notes=[note]))
    step = begin_step(
        task, "untaint", Checkpoint([ResourceChange(name, "untaint") for name in tainted], {}, {}), root.state
    )
    left = tainted
    try:
        for name in tainted:
            root.engine.untaint(name)
        state = root.read_state()
        left = [name for name in tainted if name not in state.managed or state.managed[name].tainted]
    finally:
        task.report.emit(events.StepEnded(step.step, not left, root=root.label))
    if left:
        raise Failed(f"Still tainted: {listing(left)}.")
    return f"Untainted {count(len(tainted), 'resource')}."
