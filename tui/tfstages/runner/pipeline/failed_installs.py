"""Lets a plan that creates a `helm_release` take over the release that its failed install left in the cluster.

The provider keeps such a release out of the state, and then refuses its name. The engine is given an `import` block,
and so upgrades it: uninstalling it would delete its volumes. To the review, the checks and a rollback, that stays the
creation that it completes.
"""

import dataclasses
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from tfstages.model import address as addresses
from tfstages.model import events, values
from tfstages.model.errors import Refused
from tfstages.model.resources import ResourceChange
from tfstages.runner.approval.approval import Approval
from tfstages.runner.approval.proposal import Proposal
from tfstages.runner.job import history
from tfstages.runner.planning import planner
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots import in_place
from tfstages.runner.snapshots.checkout import Checkout, todays_files
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import EngineError
from tfstages.terraform.plan import Plan

TAKEN_OVER = "the failed release that an earlier install left in the cluster is taken over, and upgraded to this"
_RUNS_SEARCHED = 10
# An import brings the failure's text as the description, which the provider would give every later revision.
_HELMS_OWN_DESCRIPTION = 'description = "Upgrade complete"'


class _Attempt(NamedTuple):
    """When a job began, and when its install failed."""

    began: float
    failed: float


class _Leftover(NamedTuple):
    """A planned creation whose earlier attempts may have left a release with this import ID."""

    creation: ResourceChange
    identity: str
    attempts: list[_Attempt]


def take_over(proposal: Proposal) -> None:
    """Gives a proposal a plan that takes its leftover releases over, if there are any, and says so in its review."""
    task = proposal.task
    has_its_files = proposal.kind == "apply" or proposal.checkout is not None
    if not (has_its_files and (leftovers := _leftovers(task, proposal.saved.plan))):
        return
    task.report.say("Looking for what an earlier install left in the cluster.")
    try:
        checkout = proposal.checkout or _todays_checkout(task)
    except Refused as error:
        task.report.say(f"That takes a copy of the configuration, but {error}.", "warning")
        return
    saved = _best_plan(proposal, checkout, leftovers)
    if saved is None and len(leftovers) > 1:  # One that has been uninstalled since fails the whole plan.
        leftovers = [one for one in leftovers if _plan_with_imports(proposal, checkout, [one])]
        saved = _best_plan(proposal, checkout, leftovers) if leftovers else None
    if saved is None:
        return
    taken = {one.creation.address for one in leftovers}
    plan = saved.plan.without(proposal.skipped).with_changes_of(proposal.saved.plan, taken)
    saved = dataclasses.replace(saved, plan=plan, snapshot=proposal.saved.snapshot)
    proposal.saved, proposal.checkout = in_place.where_to_apply(task, saved, checkout)
    for change in proposal.review.changes:
        if change.address in taken:
            change.warning = TAKEN_OVER


def _leftovers(task: Task, plan: Plan) -> list[_Leftover]:
    creations = [c for c in plan.changes if c.action == "create" and addresses.type_of(c.address) == "helm_release"]
    attempts = _failed_attempts(task, {change.address for change in creations}) if creations else {}
    found = []
    for change in creations:
        namespace, name = (values.child(change.after, key) for key in ("namespace", "name"))
        if change.address in attempts and isinstance(namespace, str) and isinstance(name, str):
            found.append(_Leftover(change, f"{namespace}/{name}", attempts[change.address]))
    return found


def _failed_attempts(task: Task, releases: set[str]) -> dict[str, list[_Attempt]]:
    """Returns, by address, the recent installs of which the provider said that they left a failed release."""
    label, found = task.root.label, dict[str, list[_Attempt]]()
    for run, jobs in islice(history.earlier(task.job, {label: task.root.key}), _RUNS_SEARCHED):
        if not any("lost" in net.kinds for net in run.changes_in(label) if net.address in releases):
            continue
        for job in jobs:
            problems = (event for event in job.events() if isinstance(event, events.Problem) and event.root == label)
            for problem in problems:
                if job.started and problem.address and diagnostics.left_failed_release(problem.summary):
                    found.setdefault(problem.address, []).append(_Attempt(job.started.at, problem.at))
    return found


def _todays_checkout(task: Task) -> Checkout:
    checkout = Checkout(task, todays_files(task))
    checkout.initialise()
    return checkout


def _best_plan(proposal: Proposal, checkout: Checkout, leftovers: list[_Leftover]) -> SavedPlan | None:
    """Returns the plan that takes these over, with helm's own description if that changes no other release."""
    creations = (one.creation for one in leftovers)
    blocks = {addresses.block_of(one.address) for one in creations if not values.child(one.after, "description")}
    if blocks and checkout is not proposal.checkout:  # Another's checkout has overrides of its own.
        with suppress(Refused):
            checkout.set_overrides(dict.fromkeys(sorted(blocks), _HELMS_OWN_DESCRIPTION))
            if saved := _plan_with_imports(proposal, checkout, leftovers):
                return saved
        checkout.set_overrides({})
    return _plan_with_imports(proposal, checkout, leftovers)


def _plan_with_imports(proposal: Proposal, checkout: Checkout, leftovers: list[_Leftover]) -> SavedPlan | None:
    """Returns the same plan with these imported, if each is what a failed install left and nothing else differs."""
    task = proposal.task
    for one in leftovers:
        checkout.set_import(one.creation.address, one.identity)
    try:
        saved = planner.plan(task, proposal.saved.request, files=checkout, trial=True)
    except EngineError:
        return None
    finally:
        for one in leftovers:
            checkout.set_import(one.creation.address, None)
    plan = saved.plan.without(proposal.skipped)
    changes = {change.key: change for change in (*plan.changes, *plan.invocations)}
    if any(checkout.mentions_itself(change.after) for change in (*changes.values(), *saved.plan.outputs)):
        return None
    if not all(_is_left_by(one.attempts, changes.pop(one.creation.key, None)) for one in leftovers):
        return None
    reviewed = Approval()
    reviewed.add(task.root.label, proposal.changes)
    return saved if all(reviewed.covers(task.root.label, change) for change in changes.values()) else None


def _is_left_by(attempts: list[_Attempt], imported: ResourceChange | None) -> bool:
    """Whether an imported release is a failed one that was installed during one of these attempts, and no other's."""
    if imported is None or imported.action != "update" or values.child(imported.before, "status") != "failed":
        return False
    # Helm takes this from the clock of the machine that installs, in whole seconds.
    installed = values.at(imported.before, ("metadata", "first_deployed"))
    return isinstance(installed, int) and any(int(one.began) <= installed <= one.failed for one in attempts)
