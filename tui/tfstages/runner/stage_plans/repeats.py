"""Plans without applying anything a second time in one run.

Some resources differ in every plan: `timestamp()`, `uuid()`, or a provider's perpetual diff. One plain apply
changes them once, but every later stage that depends on them would change them again.
"""

import contextlib
import dataclasses
import time
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.errors import Refused
from tfstages.model.resources import ResourceChange
from tfstages.model.run import NetChange, StepRef
from tfstages.records.checkpoints import Checkpoint
from tfstages.runner.job.exclusions import Holding
from tfstages.runner.pipeline.step import block_digest
from tfstages.runner.planning import pins, planner
from tfstages.runner.planning.holding_back import plans as holding_back
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots.checkout import IGNORE_CHANGES, Checkout, todays_files
from tfstages.terraform import diagnostics, runner_lock
from tfstages.terraform.engine import EngineError, PlanRequest
from tfstages.terraform.plan import Plan

SECOND_TIME = "this run has applied it already, and would apply it a second time"


@dataclass(frozen=True)
class RunPlan:
    """A plan that takes account of what its run has applied."""

    saved: SavedPlan
    pinned: frozenset[str] = frozenset()  # kept out of it
    repeated: frozenset[str] = frozenset()  # in it, since they could not be kept out
    checkout: Checkout | None = None  # where it was made, if not in the real folder


def plan(task: Task, request: PlanRequest, *, named: tuple[str, ...] = (), trial: bool = False) -> RunPlan:
    """Plans the request, less the repeats and what is held back. The operator has asked to apply `named` again."""

    def make(narrowed: PlanRequest) -> RunPlan:
        return _without_repeats(task, narrowed, named, trial=trial)

    return holding_back.without_held(task, request, make, lambda made: made.saved.plan, partial(_in_full, named=named))


def held_back(task: Task, replace: tuple[str, ...]) -> Holding:
    """Returns what `plan` would hold back in the root now, for a request with these replacements."""
    return holding_back.holding(task, replace, _in_full)


def with_held(task: Task, request: PlanRequest, named: tuple[str, ...] = ()) -> RunPlan:
    """Plans the request less the repeats alone. This plan is only to be looked at."""
    return _without_repeats(task, request, named, trial=True)


def _in_full(task: Task, request: PlanRequest, named: tuple[str, ...] = ()) -> tuple[Plan, frozenset[str]]:
    made = with_held(task, request, named)
    return made.saved.plan, made.pinned


def _without_repeats(task: Task, request: PlanRequest, named: tuple[str, ...], *, trial: bool) -> RunPlan:
    judge = _Judge(task, request, named)
    best: RunPlan | None = None
    failure: EngineError | None = None
    pinned = set[str]()
    try:
        if (known := task.held.pins) and known.files == task.root.plan_key:
            pinned |= known.addresses
            best = _plan_pinned(task, request, known.addresses, known.plan, None)
        else:
            best = RunPlan(planner.plan(task, request, trial=trial))
        latest: Plan | None = best.saved.plan
    except EngineError as error:  # A repeat's unknown values can be the very cause.
        failure, latest = error, planner.partial(task, error) if judge.applied else None
    unpinned = latest
    while unpinned and latest and (found := judge.repeats(latest) - pinned):
        pinned |= found
        try:
            best = _plan_pinned(task, request, frozenset(pinned), unpinned, best)
            latest = best.saved.plan
        except EngineError as error:
            failure, latest = error, planner.partial(task, error)
        except Refused:
            break
    if best is None:
        assert failure
        raise failure
    final = best.saved.plan
    repeated = frozenset(judge.repeats(final) | judge.changed_twice(final))
    return dataclasses.replace(best, pinned=best.pinned - repeated, repeated=repeated)


def _plan_pinned(
    task: Task, request: PlanRequest, pinned: frozenset[str], unpinned: Plan, earlier: RunPlan | None
) -> RunPlan:
    instances = set(unpinned.addresses if request.targets is None else (c.address for c in unpinned.considered))
    targets = pins.targets_without(request.targets, set(pinned), instances, task.root.graph)
    # A pin would also keep out the deletion of what a failed replacement left deposed.
    has_deposed = any(change.deposed and change.address in pinned for change in unpinned.changes)
    if not (has_deposed or (earlier and earlier.checkout)):
        try:
            return RunPlan(planner.plan(task, request._replace(targets=targets), trial=True), pinned)
        except EngineError as error:
            if not diagnostics.trigger_is_not_in_plan(error.errors):
                raise
    return plan_ignoring(task, request, pinned, unpinned)


def plan_ignoring(task: Task, request: PlanRequest, pinned: frozenset[str], unpinned: Plan) -> RunPlan:
    """Plans in a checkout with `ignore_changes = all` on the repeats. Raises Refused if that alters other changes."""
    files = todays_files(task)
    blocks = set(map(addresses.block_of, pinned))
    checkout = Checkout(task, files)
    checkout.set_overrides(dict.fromkeys(blocks, IGNORE_CHANGES))
    checkout.initialise()
    saved = planner.plan(task, request, files=checkout, trial=True)
    # An override reaches every instance of its block, in every module that is called from the same folder.
    overridden = {_declaration(checkout, block) for block in blocks}
    kept = {change.key for change in saved.plan.changes}
    for change in unpinned.changes:
        is_missing = change.address not in pinned and change.key not in kept
        if is_missing and _declaration(checkout, addresses.block_of(change.address)) in overridden:
            raise Refused(f"{change.address} would be ignored too")
    if any(checkout.mentions_itself(change.after) for change in (*saved.plan.changes, *saved.plan.outputs)):
        raise Refused("the configuration uses its folder's absolute path")
    return RunPlan(
        dataclasses.replace(saved, snapshot=planner.save_snapshot(task.root, files, unpinned)),
        pinned,
        checkout=checkout,
    )


def _declaration(checkout: Checkout, block: str) -> tuple[Path, str]:
    return checkout.folder_declaring(block), addresses.parse(block).parts[-1].name


class _Judge:
    """The test that tells a repeat from a change that is new since the run applied the resource."""

    def __init__(self, task: Task, request: PlanRequest, named: tuple[str, ...]) -> None:
        self._task = task
        self._request = request
        self._named = named
        self._checkpoints: dict[StepRef, Checkpoint | None] = {}
        self._second_look: Plan | None = None
        self._changes = run.changes_in(task.root.label) if (run := task.job.current_run) else []
        self.applied = {net.address: net for net in self._changes if net.applied and not net.is_undone}

    def _in_this_job(self, net: NetChange) -> bool:
        return net.applied is not None and net.applied.job == self._task.job.stored.id

    def _applied_again(self, plan: Plan) -> list[tuple[ResourceChange, NetChange]]:
        return [
            (change, self.applied[change.address])
            for change in plan.changes
            if change.address in self.applied
            and change.action in ("create", "update", "replace")
            and not (change.deposed or change.previous or change.importing)
            and change.reason != "replace_because_tainted"
            and change.address not in self._request.replace
        ]

    def changed_twice(self, plan: Plan) -> set[str]:
        """Returns what this one command would change for a second time, whatever the cause."""
        return {change.address for change, net in self._applied_again(plan) if self._in_this_job(net)}

    def repeats(self, plan: Plan) -> set[str]:
        """Returns the changes that only repeat what the run has applied.

        A change that depends on a real change is real too. On resume, one that depends on a repeat is judged only
        once that repeat is pinned, since the repeat's unknown values could hide an edit.
        """
        changing = {c.address for c in plan.changes if c.action in ("create", "update", "replace") and not c.deposed}
        again = self._applied_again(plan)
        # Once the files have changed, what this job applied has to pass the same tests as on resume.
        is_edited = self._task.job.edits.has_changed(self._task.root.label)
        found = {change.address for change, net in again if self._in_this_job(net) and not is_edited}
        while real := {name for name in found if self._follows_a_dependency(self.applied[name], changing - found)}:
            found -= real
        return found | {
            change.address
            for change, net in again
            if (is_edited or not self._in_this_job(net))
            and not self._follows_a_dependency(net, changing)
            and self._is_as_it_was_applied(change, net, plan)
        }

    def _follows_a_dependency(self, net: NetChange, changing: set[str]) -> bool:
        assert net.applied
        blocks = self._task.root.graph.dependencies([addresses.block_of(net.address)])
        since = [other.address for other in self._changes if other.last_changed and other.last_changed > net.applied]
        return any(addresses.depends_on(net.address, blocks, other) for other in (*changing, *since))

    def _is_as_it_was_applied(self, change: ResourceChange, net: NetChange, plan: Plan) -> bool:
        """Whether, on resume, the resource still exists and has been neither edited nor asked for."""
        assert net.applied
        if change.action == "create" or addresses.covered(self._named, change.address):
            return False
        if net.applied not in self._checkpoints:
            job = self._task.job.store.job(net.applied.job)
            self._checkpoints[net.applied] = job.checkpoint(net.applied.step).load()
        checkpoint = self._checkpoints[net.applied]
        if checkpoint is None or checkpoint.blocks.get(change.address) != block_digest(plan, change.address):
            return False
        earlier = next(other for other in checkpoint.changes if other.key == change.key)
        changes = [found.path for found in change.differences() if not found.unknown]
        new = [found.path for found in values.differences(earlier.after, change.after) if _among(found.path, changes)]
        return not new or all(_among(path, self._unsteady_paths(change)) for path in new)

    def _unsteady_paths(self, change: ResourceChange) -> list[values.ValuePath]:
        """Returns the values that differ between two plans in a row, as `plantimestamp()` does and an edit does not."""
        if self._second_look is None:
            runner_lock.sleep(1 - time.time() % 1)  # plantimestamp() counts whole seconds
            _, file = planner.run(self._task, self._request, self._task.root.engine, trial=True)
            self._second_look = Plan({})
            with contextlib.suppress(EngineError):
                self._second_look = self._task.root.engine.show(file)
        again = next((other for other in self._second_look.considered if other.key == change.key), change)
        return [found.path for found in values.differences(change.after, again.after)]


def _among(path: values.ValuePath, paths: list[values.ValuePath]) -> bool:
    return any(values.overlaps(path, other) for other in paths)
