"""Finds out whether updates that ended in "inconsistent result" have worked, as helm's does after a failed upgrade."""

from tfstages.model import events
from tfstages.model.errors import Stop
from tfstages.model.text import listing
from tfstages.runner.approval.proposal import Proposal
from tfstages.runner.pipeline.step import ApplyFailed, ResultInDoubt
from tfstages.runner.planning import planner
from tfstages.terraform.engine import EngineError


def confirm(proposal: Proposal, doubt: ResultInDoubt) -> None:
    """Returns only if a fresh plan finds these updates made, and the rest of the step can be planned again.

    Otherwise it reports the apply's errors, and raises ApplyFailed.
    """
    task, request = proposal.task, proposal.saved.request
    updated = sorted({error.address or "" for error in doubt.errors})
    task.report.say(f"The provider reported an inconsistent result for {listing(updated)}. Checking with a fresh plan.")
    try:
        fresh = planner.plan(task, request._replace(replace=()), files=proposal.checkout, trial=True).plan
        unchanged = {change.address for change in fresh.considered if change.action == "none"}
    except EngineError:
        unchanged = set()
    except Stop:
        task.report.errors(doubt.errors)
        raise
    # The same request would replace those objects a second time.
    would_repeat = not set(request.replace).isdisjoint(doubt.outcome.finished)
    if would_repeat or not unchanged.issuperset(updated):
        task.report.errors(doubt.errors)
        raise ApplyFailed(doubt.outcome)
    for error in doubt.errors:
        task.report.say(f"{error.summary}\n{error.detail}", address=error.address, verbose=True)
    for address in updated:
        task.report.emit(events.Progress(task.root.label, address, "done"))
        task.report.say(f"{address}: The update was made: a fresh plan finds nothing to change.", address=address)
