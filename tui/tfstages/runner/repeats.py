"""Plans without applying anything a second time in one run.

Some resources differ in every plan: `timestamp()`, `uuid()`, or a provider's perpetual diff. One plain apply
changes them once, but every later stage that depends on them would change them again.
"""

import contextlib
import dataclasses
import time
from dataclasses import dataclass, field

from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.errors import Refused
from tfstages.model.resources import ResourceChange
from tfstages.model.run import StepRef, Touch
from tfstages.runner import pins
from tfstages.runner.planner import Planned, Planner
from tfstages.runner.private_copy import PrivateCopy
from tfstages.runner.workdir import short_digest
from tfstages.store import checkpoints
from tfstages.store.checkpoints import Checkpoint, StepFiles
from tfstages.terraform.engine import EngineError, PlanRequest
from tfstages.terraform.plan import Plan

IGNORE_CHANGES = "lifecycle { ignore_changes = all }"
SECOND_TIME = "this run has applied it already, and would apply it a second time"


@dataclass(frozen=True)
class RunPlan:
    """A plan that takes account of what its run has applied."""

    planned: Planned
    pinned: frozenset[str] = frozenset()  # kept out of it
    repeated: frozenset[str] = frozenset()  # in it, since they could not be kept out
    copy: PrivateCopy | None = None  # where it was made, if not in the real folder


def trips_over_pin(error: EngineError) -> bool:
    """Whether a plan failed because `replace_triggered_by` names a pinned resource."""
    return any(found.summary.startswith("no change found for") for found in error.errors)


def plan(planner: Planner, request: PlanRequest, *, named: tuple[str, ...] = (), trial: bool = False) -> RunPlan:
    """Plans the request, less the repeats. `named` is what the operator has asked to apply again."""
    judge = _Judge(planner, request, named)
    best: RunPlan | None = None
    failure: EngineError | None = None
    try:
        best = RunPlan(planner.plan(request, trial=trial))
        latest: Plan | None = best.planned.plan
    except EngineError as error:  # A repeat's unknown values can be the very cause.
        failure, latest = error, planner.partial(error) if judge.applied else None
    unpinned, pinned = latest, set[str]()
    while unpinned and latest and (found := judge.repeats(latest) - pinned):
        pinned |= found
        try:
            best = _plan_pinned(planner, request, frozenset(pinned), unpinned, best)
            latest = best.planned.plan
        except EngineError as error:
            failure, latest = error, planner.partial(error)
        except Refused:
            break
    if best is None:
        assert failure
        raise failure
    final = best.planned.plan
    repeated = frozenset(judge.repeats(final) | judge.changed_twice(final))
    return dataclasses.replace(best, pinned=best.pinned - repeated, repeated=repeated)


def _plan_pinned(
    planner: Planner, request: PlanRequest, pinned: frozenset[str], unpinned: Plan, earlier: RunPlan | None
) -> RunPlan:
    instances = set(unpinned.addresses if request.targets is None else (c.address for c in unpinned.considered))
    targets = pins.targets_without(request.targets, set(pinned), instances, planner.deployment.graph)
    if not (earlier and earlier.copy):
        try:
            return RunPlan(planner.plan(request._replace(targets=targets), trial=True), pinned)
        except EngineError as error:
            if not trips_over_pin(error):
                raise
    return _plan_ignoring(planner, request, pinned, unpinned)


def _plan_ignoring(planner: Planner, request: PlanRequest, pinned: frozenset[str], unpinned: Plan) -> RunPlan:
    """Plans in a private copy with `ignore_changes = all` on the repeats. Raises Refused if that is not faithful."""
    if (files := planner.capture()) is None:
        raise Refused("the configuration is over the checkpoint limit")
    blocks = set(map(addresses.block_of, pinned))
    copy = PrivateCopy(planner, files)
    copy.set_overrides(dict.fromkeys(blocks, IGNORE_CHANGES))
    copy.initialise()
    planned = planner.plan(request, engine=copy.engine, trial=True)
    # An override reaches every instance of its block, in every module that is called from the same folder.
    names = {addresses.parse(block).parts[-1].name for block in blocks}
    kept = {change.key for change in planned.plan.changes}
    for change in unpinned.changes:
        is_overridden = addresses.parse(change.address).parts[-1].name in names
        if is_overridden and change.address not in pinned and change.key not in kept:
            raise Refused(f"{change.address} would be ignored too")
    if any(copy.mentions_itself(change.after) for change in (*planned.plan.changes, *planned.plan.outputs)):
        raise Refused("the configuration uses its folder's absolute path")
    return RunPlan(dataclasses.replace(planned, snapshot=planner.keep(files, unpinned)), pinned, copy=copy)


def block_digest(plan: Plan, address: str) -> str:
    """Returns a digest of a resource's block, which tells on resume whether it has been edited."""
    return short_digest(plan.blocks.get(addresses.block_of(address)))


@dataclass
class _Judge:
    """Tells a repeat from a change that is new since the run applied the resource."""

    planner: Planner
    request: PlanRequest
    named: tuple[str, ...]
    _checkpoints: dict[StepRef, Checkpoint | None] = field(default_factory=dict)
    _second_look: Plan | None = None

    def __post_init__(self) -> None:
        run = self.planner.job.current_run
        touches = run.touches.values() if run else ()
        self._touches = [touch for touch in touches if touch.root == self.planner.label]
        self.applied = {touch.address: touch for touch in self._touches if touch.applied and not touch.is_undone}

    def _in_this_job(self, touch: Touch) -> bool:
        return touch.applied is not None and touch.applied.job == self.planner.job.folder.number

    def _applied_again(self, plan: Plan) -> list[tuple[ResourceChange, Touch]]:
        return [
            (change, self.applied[change.address])
            for change in plan.changes
            if change.address in self.applied
            and change.action in ("create", "update", "replace")
            and not (change.deposed or change.previous or change.importing)
            and change.reason != "replace_because_tainted"
            and change.address not in self.request.replace
        ]

    def changed_twice(self, plan: Plan) -> set[str]:
        """Returns what this one command would change for a second time, whatever the cause."""
        return {change.address for change, touch in self._applied_again(plan) if self._in_this_job(touch)}

    def repeats(self, plan: Plan) -> set[str]:
        """Returns the repeats whose dependencies do not change. Those behind them show once these are pinned."""
        changing = {c.address for c in plan.changes if c.action in ("create", "update", "replace") and not c.deposed}
        return {
            change.address
            for change, touch in self._applied_again(plan)
            if not self._follows_a_dependency(touch, changing)
            and (self._in_this_job(touch) or self._is_as_it_was_applied(change, touch, plan))
        }

    def _follows_a_dependency(self, touch: Touch, changing: set[str]) -> bool:
        assert touch.applied
        blocks = self.planner.deployment.graph.dependencies([addresses.block_of(touch.address)])
        since = [other.address for other in self._touches if other.last_changed and other.last_changed > touch.applied]
        return any(addresses.depends_on(touch.address, blocks, other) for other in (*changing, *since))

    def _is_as_it_was_applied(self, change: ResourceChange, touch: Touch, plan: Plan) -> bool:
        """On resume: whether the operator has neither edited the resource nor asked for it, and it still exists."""
        assert touch.applied
        if change.action == "create" or addresses.covered(self.named, change.address):
            return False
        if touch.applied not in self._checkpoints:
            files = StepFiles(self.planner.job.store.job(touch.applied.job), touch.applied.step)
            self._checkpoints[touch.applied] = checkpoints.load(files.checkpoint, Checkpoint)
        checkpoint = self._checkpoints[touch.applied]
        if checkpoint is None or checkpoint.blocks.get(change.address) != block_digest(plan, change.address):
            return False
        earlier = next(other for other in checkpoint.changes if other.key == change.key)
        changes = [found.path for found in change.differences() if not found.unknown]
        new = [found.path for found in values.differences(earlier.after, change.after) if _among(found.path, changes)]
        return not new or all(_among(path, self._unsteady_paths(change)) for path in new)

    def _unsteady_paths(self, change: ResourceChange) -> list[values.ValuePath]:
        """Returns the values that differ between two plans in a row, as `plantimestamp()` does and an edit does not."""
        if self._second_look is None:
            self.planner.job.pause(1 - time.time() % 1)  # plantimestamp() counts whole seconds
            _, file = self.planner.run(self.request, self.planner.deployment.engine, trial=True)
            self._second_look = Plan({})
            with contextlib.suppress(EngineError):
                self._second_look = self.planner.deployment.engine.show(file)
        again = next((other for other in self._second_look.considered if other.key == change.key), change)
        return [found.path for found in values.differences(change.after, again.after)]


def _among(path: values.ValuePath, paths: list[values.ValuePath]) -> bool:
    return any(values.overlaps(path, other) for other in paths)
