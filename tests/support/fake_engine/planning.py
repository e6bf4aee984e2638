"""Decides what a plan does to each instance and output."""

import contextlib
from dataclasses import dataclass, field, replace

from support.fake_engine import addresses, errors, moves, values
from support.fake_engine.addresses import Key, is_targeted
from support.fake_engine.configuration import Configuration, lifecycle
from support.fake_engine.errors import Problem, unsupported
from support.fake_engine.expressions import Scope
from support.fake_engine.providers import TYPES
from support.fake_engine.state import Object, State
from support.fake_engine.values import UNKNOWN
from tfstages.hcl.syntax import Call, Literal


@dataclass
class Change:
    """What a plan does to one object."""

    actions: tuple
    before: dict | None
    after: dict | None
    reason: str | None = None
    replace_paths: tuple = ()
    create_first: bool = False
    importing: str | None = None  # the ID


@dataclass
class SavedPlan:
    """All that a plan file holds."""

    configuration: Configuration
    variables: dict
    remote_states: dict  # each data source's value, as the plan read it
    targets: list | None
    state: State  # as moved and refreshed
    refresh_only: bool = False
    previous: dict = field(default_factory=dict)  # the old key of each moved object
    changes: dict = field(default_factory=dict)  # by Key
    drift: dict = field(default_factory=dict)  # what the refresh found, by Key
    outputs: dict = field(default_factory=dict)  # new values by name; None for one that goes
    destroy: bool = False
    errored: bool = False


def make_plan(configuration, variables, remote_states, state, request, engines):
    """Returns the plan, which is partial if there are errors, and the errors."""
    targets = None if request.targets is None else list(map(addresses.from_text, request.targets))
    plan = SavedPlan(
        configuration, variables, remote_states, targets, state.copy(), request.refresh_only, destroy=request.destroy
    )
    planner = _Planner(plan, request, engines)
    with planner.collecting():
        plan.previous = moves.apply_moves(configuration, plan.state, targets)
        planner.plan_destroy() if request.destroy else planner.plan_apply()
    plan.errored = bool(planner.problems)
    return plan, planner.problems


def arguments_of(resource, scope, names):
    """Returns the values of the arguments that reach the state."""
    found = {name: scope.evaluate(resource.expression(name), names) for name in TYPES[resource.labels[0]].arguments}
    return found | ({"secret_wo": None} if "secret_wo" in resource.attributes else {})


class _Planner:
    def __init__(self, plan, request, engines):
        self.problems = []
        self._engines = engines
        self._plan = plan
        self._request = request
        self._replace = set(map(addresses.from_text, request.replace))
        self._resources = plan.configuration.resources
        self._needs = plan.configuration.needs
        self._objects = plan.state.objects
        current = {key: item.attributes for key, item in self._objects.items()}
        self._scope = Scope(plan.configuration, plan.variables | plan.remote_states, current)
        self._named = {block for block in self._resources if self._is_named(block)}
        self._blocks = self._named.union(*(self._needs[block] for block in self._named))
        # Only a dependent that is in the plan passes create_before_destroy on.
        asking = {block for block in self._blocks if self._setting(block, "create_before_destroy")}
        self._create_first = asking.union(*(self._needs[block] for block in asking))

    @contextlib.contextmanager
    def collecting(self):
        try:
            yield
        except Problem as problem:
            self.problems.append(problem)

    def _is_named(self, block):
        return self._plan.targets is None or any(target.has_block(block) for target in self._plan.targets)

    def _setting(self, block, name):
        return lifecycle(self._resources[block]).literal(name) if block in self._resources else None

    def _is_in_plan(self, key):
        """A dependency comes in whole, unless a target names some of its instances."""
        return is_targeted(key, self._plan.targets) or key.block in self._blocks - self._named

    def plan_apply(self):
        failed = set()
        for key in list(filter(self._is_in_plan, self._objects)) if self._request.refresh else ():
            self._refresh(key)
        for block in self._needs:
            if block in self._blocks and not self._needs[block] & failed:
                known = len(self.problems)
                with self.collecting():
                    self._plan_resource(block)
                if len(self.problems) > known:
                    failed.add(block)
        for key in self._objects:
            if self._is_in_plan(key) and not self._request.refresh_only:
                if key.deposed:
                    self._remove(key)
                elif key.block not in self._resources:
                    moved = key in self._plan.previous
                    self._remove(key, f"delete_because_no_{'move_target' if moved else 'resource_config'}")
        self._plan_outputs(failed)

    def _refresh(self, key):
        old = self._objects[key]
        if (found := TYPES[key.type].read(old.attributes, self._engines)) is None:
            self._plan.drift[key] = Change(("delete",), old.attributes, None)
            del self._objects[key]
            self._scope.instances.pop(key)
        elif found != old.attributes:
            self._plan.drift[key] = Change(("update",), old.attributes, found)
            self._objects[key], self._scope.instances[key] = replace(old, attributes=found), found

    def _plan_outputs(self, failed):
        plan = self._plan
        if plan.targets is None:
            plan.outputs = dict.fromkeys(plan.state.outputs)
        found = plan.configuration.sources
        planned = self._blocks.union(
            *(found[block] for block in self._blocks), filter(self._is_named, plan.remote_states)
        )
        for name, block in plan.configuration.outputs.items():
            sources = self._needs[name] | (found[name] & plan.remote_states.keys())
            plan.outputs.pop(block.labels[0], None)
            if (plan.targets is None or (sources and sources <= planned)) and not sources & failed:
                with self.collecting():
                    plan.outputs[block.labels[0]] = self._scope.output(name)

    def _plan_resource(self, block):
        declared = self._scope.expand(block)
        moves.check_sources_are_gone(self._plan.configuration, declared)
        for key, names in declared.items():
            if self._is_in_plan(key):
                with self.collecting():
                    self._plan_instance(key, names)
        arguments = self._resources[block].attributes
        kind = int if "count" in arguments else str if "for_each" in arguments else None
        for key in self._plan.state.keys_of(block):
            if key not in declared and not key.deposed and self._is_in_plan(key) and not self._request.refresh_only:
                cause = {int: "count_index", str: "each_key"}[kind] if type(key.index) is kind else "wrong_repetition"
                self._remove(key, f"delete_because_{cause}")

    def _plan_instance(self, key, names):
        importing = None
        if key not in self._objects and not (self._request.refresh_only or self._request.destroy):
            importing = self._plan.configuration.imports.get(key)
        if importing:
            self._objects[key] = Object(TYPES[key.type].imported(importing))
        old, needs = self._objects.get(key), self._needs[key.block]
        create_first = key.block in self._create_first
        if old and self._request.refresh:
            dependencies = tuple(sorted({*old.dependencies, *needs}))
            self._objects[key] = replace(old, dependencies=dependencies, create_before_destroy=create_first)
        if self._request.refresh_only:
            return
        change = self._plan.changes[key] = self._decide(key, old, names)
        change.create_first, change.importing = create_first, importing
        self._scope.instances[key] = change.after
        if change.actions == ("no-op",):
            self._objects[key] = replace(self._objects[key], dependencies=tuple(sorted(needs)))
        self._check_prevent_destroy(key)

    def _decide(self, key, old, names):
        resource, kind = self._resources[key.block], TYPES[key.type]
        is_triggered = self._is_triggered(resource, names)
        if key.module and lifecycle(resource).expression("replace_triggered_by"):
            raise unsupported("replace_triggered_by in a module")
        wanted = arguments_of(resource, self._scope, names)
        new = kind.planned(wanted)
        if old is None:
            return Change(("create",), None, new)
        before = old.attributes
        after = before if lifecycle(resource).expression("ignore_changes") else before | wanted
        differing = [name for name in kind.arguments if not values.same(before[name], after[name])]
        forcing = tuple([name] for name in differing if name in kind.replaced_by and not old.tainted)
        reasons = {
            "replace_by_triggers": is_triggered,
            "replace_because_tainted": old.tainted,
            "replace_by_request": key in self._replace,
            "replace_because_cannot_update": forcing,
        }
        if reason := next((reason for reason, holds in reasons.items() if holds), None):
            actions = ("create", "delete") if key.block in self._create_first else ("delete", "create")
            if self._setting(key.block, "destroy") is False:
                actions = ("forget", "create")
            return Change(actions, before, new, reason, forcing)
        if differing:
            return Change(("update",), before, after | {"output": UNKNOWN})
        is_marked_alike = sorted(values.secret_paths(before)) == sorted(values.secret_paths(after))
        return Change(("no-op",) if is_marked_alike else ("update",), before, after)

    def _is_triggered(self, resource, names):
        triggers = lifecycle(resource).expression("replace_triggered_by")
        return any(self._fires(trigger, names) for trigger in (triggers.arguments if triggers else ()))

    def _fires(self, trigger, names):
        attribute = None
        match trigger:
            case Call(".", (Call() as subject, Literal(attribute))):
                trigger = subject
        match trigger:
            case Call(".[]", (subject, index)):
                trigger = Call(".[]", (subject, Literal(self._scope.evaluate(index, names))))
        named = addresses.from_expression(trigger)
        changes = [change for key, change in self._plan.changes.items() if named.covers(key)]
        if not changes:
            raise Problem(f"no change found for {named.address} in the root module")
        if attribute and attribute not in (changes[0].before or changes[0].after):
            raise unsupported(f"replace_triggered_by on the attribute {attribute}")
        return any(
            (change.actions == ("update",) or len(change.actions) == 2)
            and not (attribute and values.same(change.before[attribute], change.after[attribute]))
            for change in changes
        )

    def _remove(self, key, reason=None):
        old = self._objects[key]
        action = "forget" if self._setting(key.block, "destroy") is False else "delete"
        create_first = bool(key.deposed) or old.create_before_destroy
        self._plan.changes[key] = Change((action,), old.attributes, None, reason, create_first=create_first)
        self._check_prevent_destroy(key)

    def _check_prevent_destroy(self, key):
        is_deleted = "delete" in self._plan.changes[key].actions and not key.deposed
        if is_deleted and self._setting(key.block, "prevent_destroy"):
            self.problems.append(errors.destroy_is_prevented(key.address, self._resources[key.block].place))

    def plan_destroy(self):
        plan = self._plan
        if self._request.refresh and self._objects:
            # The engine refreshes by making an ordinary plan, which records today's dependencies and can fail.
            self.plan_apply()
            plan.changes, plan.outputs = {}, {}
            self.problems = [found for found in self.problems if found.summary != "Instance cannot be destroyed"]
            if self.problems:
                return
        going = {key for key in self._objects if is_targeted(key, plan.targets)}
        while users := self._users_of(going) - going:
            going |= users
        for key in sorted(going, key=Key.order):
            self._remove(key)
        if plan.targets is None:
            plan.outputs = dict.fromkeys(plan.state.outputs)

    def _users_of(self, keys):
        blocks = {key.block for key in keys}
        return {key for key, item in self._objects.items() if blocks.intersection(item.dependencies)}
