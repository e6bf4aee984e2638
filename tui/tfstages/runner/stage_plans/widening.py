"""Widens a stage's targets until its plan does what one plain apply would do to the same resources."""

import contextlib
import dataclasses
from dataclasses import dataclass, field

from tfstages.model import address as addresses
from tfstages.model.resources import ResourceChange
from tfstages.model.text import listing
from tfstages.records.checkpoints import OwedReplacement
from tfstages.runner.planning import pins, planner
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.task import Task
from tfstages.runner.stage_plans import lost_replacements, repeats
from tfstages.runner.stage_plans.repeats import RunPlan
from tfstages.terraform.engine import EVERYTHING, EngineError, PlanRequest
from tfstages.terraform.plan import Plan

_WRITES = ("create", "update", "replace")


@dataclass
class Widened:
    """The plan to review, and how it came to differ from the one that was asked for."""

    run_plan: RunPlan
    skipped: set[str] = field(default_factory=set)  # deletions that the engine plans and will not carry out
    joined: set[str] = field(default_factory=set)  # changes that are in it only to keep the delete order
    owes: list[OwedReplacement] = field(default_factory=list)
    concerns: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def widen(task: Task, request: PlanRequest, narrow: RunPlan, named: tuple[str, ...]) -> Widened:
    """Returns the plan to review. `narrow` is that of `request`, and `named` what the operator asked to apply again."""
    return Widened(narrow) if request.targets is None else _Widening(task, request, narrow, named).run()


class _Widening:
    """The search for one stage's targets, with the plan of those that it has so far."""

    def __init__(self, task: Task, request: PlanRequest, narrow: RunPlan, named: tuple[str, ...]) -> None:
        self._task = task
        self._graph = task.root.graph
        self._named = named
        self._request = request
        self._current = narrow
        self._asked_for = request.targets or ()
        self._own = {change.address for change in narrow.saved.plan.considered}
        self._concerns: list[str] = []
        self._warnings: list[str] = []
        self._tried: set[str] = set()
        self._ahead: tuple[set[str], Plan | None, bool] | None = None

    def run(self) -> Widened:
        while self._name_dependencies() or self._join_users():
            pass
        skipped = self._skipped()
        plan = self._plan
        ahead, is_complete = self._look_ahead()
        if ahead and is_complete:
            self._inherit_create_before_destroy(ahead)
        owes = lost_replacements.caused_by(self._task, plan, ahead, is_complete=is_complete)
        joined = {change.address for change in plan.changes if self._has_joined(change)}
        saved = dataclasses.replace(self._saved, plan=self._plan)
        return Widened(
            dataclasses.replace(self._current, saved=saved), skipped, joined, owes, self._concerns, self._warnings
        )

    @property
    def _saved(self) -> SavedPlan:
        return self._current.saved

    @property
    def _plan(self) -> Plan:
        return self._saved.plan.without(self._skipped())

    @property
    def _targets(self) -> tuple[str, ...]:
        return self._request.targets or ()

    def _has_joined(self, change: ResourceChange) -> bool:
        if change.address not in self._own:
            return True
        is_stray = change.action == "delete" and not addresses.covered(self._asked_for, change.address)
        return is_stray and self._task.root.ownership.owner(change.address) is not None

    def _plan_with(self, more: set[str], *, trial: bool = False) -> RunPlan:
        # Beside a target for one of its instances, the whole resource still counts whole.
        request = self._request._replace(targets=(*self._targets, *sorted(more)))
        return repeats.plan(self._task, request, named=self._named, trial=trial)

    def _add(self, more: set[str]) -> None:
        self._tried |= more
        self._current = self._plan_with(more)
        self._request = self._request._replace(targets=(*self._targets, *sorted(more)))

    def _skipped(self) -> set[str]:
        """Returns the deletions outside the targets. `_name_dependencies` targets those that would be carried out."""
        changes = self._saved.plan.changes
        outside = {c.address for c in changes if not addresses.covered(self._targets, c.address)}
        return outside - {c.address for c in changes if c.action not in ("delete", "forget")}

    def _name_dependencies(self) -> bool:
        """Targets the changes that the engine plans as dependencies, and then may or may not carry out."""
        more = (self._changes_at_risk() | self._deletions_needed()) - self._tried
        if more:
            self._add(more)
        return bool(more)

    def _changes_at_risk(self) -> set[str]:
        """Returns the changed dependencies that an apply would skip, since what needs them is unchanged."""
        plan, graph = self._plan, self._graph
        outside = {change.address for change in plan.changes if not addresses.covered(self._targets, change.address)}
        if not outside:
            return set()
        reach = graph.under(self._targets)
        reach |= graph.dependencies(reach)
        changed = {change.address for change in plan.changes if change.action in _WRITES} | plan.deferred_reads
        unchanged = {
            addresses.block_of(item.address) for item in self._saved.state.objects if item.address not in changed
        }
        at_risk = graph.dependencies((unchanged & reach) | (reach - set(map(addresses.block_of, changed))))
        imported = {change.address for change in plan.changes if change.importing}
        return {
            addresses.resource_of(name) for name in outside if name in imported or addresses.block_of(name) in at_risk
        }

    def _deletions_needed(self) -> set[str]:
        """Returns the untargeted deletions that a change is ordered against, which an apply carries out."""
        if not (skipped := self._skipped()):
            return set()
        ownership, targeted = self._task.root.ownership, self._graph.under(self._targets)
        recorded: dict[str, set[str]] = {}
        for item in self._saved.state.objects:
            recorded.setdefault(item.address, set()).update(item.depends_on)
        needs = {
            change.address: recorded.get(change.address, set())
            | self._graph.dependencies([addresses.block_of(change.address)])
            for change in self._plan.changes
        }
        return {
            name
            for name in skipped
            if (ownership.owner(name) is None and addresses.block_of(name) not in targeted)
            or any(
                addresses.depends_on(other, blocks, name) or addresses.depends_on(name, recorded.get(name, ()), other)
                for other, blocks in needs.items()
            )
        }

    def _join_users(self) -> bool:
        """Adds the resources that still use an object which the plan destroys.

        An object that is destroyed and then made again is missing only in between. There the engine's order binds
        just the users that are destroyed too, and the others follow in their own stages.
        """
        going = [change for change in self._plan.changes if change.destroys]
        if not self._plannable(self._users_of(going)):
            return False
        replaced = [change for change in going if change.action == "replace"]
        ahead, is_complete = self._look_ahead() if replaced else (None, False)
        create_first = {change.address for change in (*going, *(ahead.changes if ahead else ())) if change.create_first}
        gone_last = [change for change in going if change.action == "delete" or change.address in create_first]
        if must_join := self._plannable(self._users_of(gone_last)):
            try:
                self._add(must_join)
            except EngineError as error:
                self._concerns.append(
                    f"what is deleted may still be used by {listing(sorted(must_join))}, "
                    f"which cannot be planned with it ({error.errors[0].summary})"
                )
            return True
        if not (users := self._plannable(self._users_of(replaced))):
            return False
        try:
            wide = ahead if ahead and is_complete else self._plan_with(users, trial=True).saved.plan
            if doomed := users & {addresses.resource_of(change.address) for change in wide.changes if change.destroys}:
                self._add(doomed)
                return True
        except EngineError:
            self._warnings.append(
                f"{listing(sorted(users))} cannot be planned until the replacement exists, so whether one plain "
                "apply would destroy that first is not known."
            )
        return False

    def _users_of(self, changes: list[ResourceChange]) -> set[str]:
        gone: dict[str, list[str]] = {}
        for name in {name for change in changes for name in (change.address, change.previous) if name}:
            gone.setdefault(addresses.block_of(name), []).append(name)
        in_plan = {name for change in self._plan.considered for name in (change.address, change.previous)}
        return {
            addresses.resource_of(item.address)
            for item in self._saved.state.objects
            if not item.is_data
            and item.address not in in_plan
            and any(
                addresses.depends_on(item.address, [block], name)
                for block in item.depends_on
                for name in gone.get(block, ())
            )
        } - self._tried

    def _plannable(self, names: set[str]) -> set[str]:
        """Returns these addresses without those that wait for a later round."""
        return {name for name in names if addresses.block_of(name) not in self._task.held.waiting}

    def _look_ahead(self) -> tuple[Plan | None, bool]:
        """Returns the plan together with its dependents, if it has any, and whether they could all be planned."""
        plan, task = self._plan, self._task
        blocks = self._graph.dependents(addresses.block_of(c.address) for c in plan.changes if c.action in _WRITES)
        in_plan = {change.address for change in plan.considered}
        existing = {name for name in self._saved.state.managed if addresses.block_of(name) in blocks} - in_plan
        wanted = set(map(addresses.resource_of, existing))
        if replaced := [change for change in plan.changes if change.action == "replace"]:
            wanted |= self._users_of(replaced)
            # A block that has no instance yet can still pass create_before_destroy on to what it depends on.
            present = {addresses.block_of(name) for name in (*in_plan, *existing)}
            wanted |= {pins.pin(block) for block in blocks - present if not addresses.parse(block).is_data}
        wanted, is_complete = self._plannable(wanted), wanted == self._plannable(wanted)
        if not wanted:
            return None, is_complete
        if self._ahead is None or not wanted <= self._ahead[0]:
            whole = EVERYTHING._replace(replace=self._request.replace)
            try:
                if planner.fresh(task, whole):
                    self._ahead = wanted, repeats.plan(task, whole, named=self._named, trial=True).saved.plan, True
                else:
                    self._ahead = wanted, self._plan_with(wanted, trial=True).saved.plan, True
            except EngineError as error:
                self._ahead = wanted, planner.partial(task, error), False
        return self._ahead[1], self._ahead[2] and is_complete

    def _inherit_create_before_destroy(self, ahead: Plan) -> None:
        """Adds dependents' blocks to the plan, so that they pass on create_before_destroy."""
        wanted = {change.address for change in ahead.changes if change.create_first}
        wrong = {c.address for c in self._plan.changes if c.action == "replace" and not c.create_first} & wanted
        if not wrong:
            return
        blocks = self._graph.dependents(map(addresses.block_of, wrong))
        reach = self._graph.under(self._targets)
        outside = (blocks | self._graph.dependencies(blocks)) - reach - self._graph.dependencies(reach)
        outside = self._plannable(outside)
        with contextlib.suppress(EngineError):
            candidate = self._plan_with(set(map(pins.pin, outside)), trial=True)
            changes = candidate.saved.plan.changes
            if {change.key for change in changes} == {change.key for change in self._saved.plan.changes}:
                self._current = candidate
                wrong -= {change.address for change in changes if change.create_first}
        if wrong:
            self._concerns.append(
                f"one plain apply would create the new {listing(sorted(wrong))} first, and this plan destroys it first"
            )
