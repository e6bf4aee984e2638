"""Carries out a saved plan on a state in memory."""

import uuid
from dataclasses import replace

from support.fake_engine import provisioners, values
from support.fake_engine.configuration import provisioners as provisioners_of
from support.fake_engine.errors import Problem, unsupported
from support.fake_engine.expressions import Scope
from support.fake_engine.ordering import ordered_steps
from support.fake_engine.planning import arguments_of
from support.fake_engine.providers import TYPES
from support.fake_engine.state import Object
from tfstages.hcl.syntax import Name


class Killed(Exception):
    """The apply has reached `FakeEngines.dies_after`."""


class Apply:
    """One apply. After `run`, `state` is what it would save, and `problems` has its errors."""

    def __init__(self, plan, settings, reporter, engines):
        self.state = plan.state.copy()
        self.problems = []
        self.actions = []
        self._plan = plan
        self._settings = settings
        self._reporter = reporter
        self._engines = engines
        self._resources = plan.configuration.resources
        current = {key: item.attributes for key, item in self.state.objects.items()}
        self._scope = Scope(plan.configuration, plan.variables | plan.remote_states, current, applying=True)
        self._deposed = {}  # where each old object waits for its replacement

    def run(self):
        undone = set()
        for step, waits_for in ordered_steps(self._plan).items():
            if self._settings.supervisor.wants_stop():
                self.problems.append(Problem("execution halted"))
                return
            if undone.intersection(waits_for) or not self._take(step):
                undone.add(step)
        self._write_outputs({step.key.block for step in undone})

    def _take(self, step):
        """Returns whether the step succeeded."""
        key, action = step
        if action == "forget":  # The provider is not asked, so the stream says nothing.
            del self.state.objects[key]
            return True
        self._reporter.hook("apply_start", key, action)
        try:
            identity = self._delete(key) if step.removes else self._write(key, action)
        except Problem as problem:
            self._reporter.hook("apply_errored", key, action)
            self.problems.append(problem)
            return False
        self._reporter.hook("apply_complete", key, action, identity)
        self.actions.append(action)
        # A replacement is complete once the new object exists.
        if key.address == self._engines.dies_after and not (step.removes and self._plan.changes[key].after):
            raise Killed
        return True

    def _write(self, key, action):
        change, objects = self._plan.changes[key], self.state.objects
        names = self._scope.expand(key.block)[key]
        attributes = change.after | arguments_of(self._resources[key.block], self._scope, names)
        attributes = TYPES[key.type].write(
            attributes, change.before["id"] if action == "update" else None, self._engines
        )
        if not values.is_known(attributes):
            raise unsupported(f"applying {key.address}, which reads an instance that is neither planned nor stored")
        if action == "create" and key in objects:
            self._deposed[key] = key._replace(deposed=uuid.uuid4().hex[:8])
            objects[self._deposed[key]] = objects[key]
        dependencies = tuple(sorted(self._plan.configuration.needs[key.block]))
        objects[key] = Object(attributes, action == "create", dependencies, change.create_first)
        self._scope.instances[key] = attributes
        if action == "create":
            self._provision(key, "create", names | {"self": attributes})
            objects[key] = replace(objects[key], tainted=False)
        return attributes["id"]

    def _delete(self, key):
        stored_as = self._deposed.get(key, key)
        old = self.state.objects[stored_as]
        if key.block in self._resources and not old.tainted and not stored_as.deposed:
            names = {"self": old.attributes, "count": {"index": key.index}, "each": {"key": key.index}}
            self._provision(key, "destroy", names)
        TYPES[key.type].delete(old.attributes)
        del self.state.objects[stored_as]

    def _provision(self, key, when, names):
        for block in provisioners_of(self._resources[key.block]):
            if (block.expression("when") or Name("create")) != Name(when):
                continue
            command = values.peel(self._scope.evaluate(block.expression("command"), names))
            self._reporter.hook("provision_start", key)
            if not provisioners.succeeds(command, self._settings.environment):
                self._reporter.hook("provision_errored", key)
                detail = f"Error running command '{command}': exit status 1. Output: "
                raise Problem("local-exec provisioner error", detail, key.address, block.place)
            self._reporter.hook("provision_complete", key)

    def _write_outputs(self, failed):
        for name, value in self._plan.outputs.items():
            if value is not None:
                if self._plan.configuration.needs[f"output.{name}"] & failed:
                    continue
                value = self._scope.output(f"output.{name}")
            if values.peel(value) in (None, values.UNKNOWN):
                self.state.outputs.pop(name, None)
            else:
                self.state.outputs[name] = values.mark(values.known_part(value), isinstance(value, values.Secret))
