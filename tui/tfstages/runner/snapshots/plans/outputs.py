"""Plans that write a checkout's outputs, from the resources as they are, and change no resource."""

import contextlib
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from tfstages.model import address as addresses
from tfstages.model.errors import Refused
from tfstages.runner.planning import planner
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots.checkout import IGNORE_CHANGES, Checkout
from tfstages.runner.snapshots.old_files import OldFiles
from tfstages.runner.snapshots.plans import selected
from tfstages.terraform.engine import EVERYTHING, EngineError, PlanRequest


class OutputsPlan(NamedTuple):
    """Such a plan, and what it was made from."""

    snapshot: str
    checkout: Checkout
    saved: SavedPlan
    values: dict[str, Any]  # all the outputs, once it is applied


def plan(task: Task, files: OldFiles, snapshot: str, absent: Collection[str]) -> OutputsPlan | None:
    """Returns such a plan of a snapshot, if there is one. `absent` are blocks whose objects are gone or tainted."""
    try:
        checkout = files.checkout(snapshot)
        checkout.reset()
        saved = planner.fresh(task, EVERYTHING, checkout)
        if saved is None or saved.plan.changes:
            saved = _refresh_only(task, checkout, absent)
    except (Refused, EngineError):
        return None
    if saved is None or saved.plan.changes or any(checkout.mentions_itself(one.after) for one in saved.plan.outputs):
        return None
    values = task.root.state.outputs | {output.address: output.after for output in saved.plan.outputs}
    return OutputsPlan(snapshot, checkout, saved, {name: value for name, value in values.items() if value is not None})


def _refresh_only(task: Task, checkout: Checkout, absent: Collection[str]) -> SavedPlan | None:
    """Returns such a plan, unless it would refresh something through a provider whose cluster is not there."""
    if any(need.sources.intersection(absent) for need in checkout.wiring.needs):
        return None
    request = PlanRequest(None, refresh_only=True)
    saved, found = planner.plannable(
        task, checkout, request, lambda one: planner.plan(task, one, files=checkout, trial=True)
    )
    return None if found.waits else saved


def applicable(task: Task, found: OutputsPlan, moves: Mapping[str, str]) -> SavedPlan | None:
    """Returns the plan or, since Terraform applies no refresh that only removes outputs, an ordinary one like it."""
    if found.saved.plan.is_applyable or not found.saved.plan.outputs:
        return found.saved
    with contextlib.suppress(Refused):
        whole = selected.untargeted(task, found.checkout, selected.Selection(moves))
        if not whole.waiting and all(change.action in ("update", "replace") for change in whole.plan.changes):
            unsteady = {addresses.block_of(change.address) for change in whole.plan.changes}
            found.checkout.set_overrides(dict.fromkeys(unsteady, IGNORE_CHANGES))
            if not (saved := planner.plan(task, EVERYTHING, files=found.checkout, trial=True)).plan.changes:
                return saved
    return None
