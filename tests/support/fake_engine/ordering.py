"""Splits a plan's changes into steps, and works out which step waits for which."""

import graphlib
from typing import NamedTuple

from support.fake_engine.addresses import Key, is_targeted
from support.fake_engine.errors import Problem


class Step(NamedTuple):
    """One action on one object. A replacement is two steps."""

    key: Key
    action: str

    @property
    def removes(self):
        return self.action in ("delete", "forget")


def ordered_steps(plan):
    """Returns the steps that an apply takes, in order, each with the steps that it waits for."""
    keys = sorted(plan.changes, key=Key.order)
    steps = [Step(key, action) for key in keys for action in plan.changes[key].actions if action != "no-op"]
    waits = {step: [] for step in steps}
    for step in steps:
        for other in steps:
            if other == step:
                continue
            if step.removes and other.removes:
                if step.key.block in _recorded(plan, other):
                    waits[step].append(other)
            elif not step.removes and not other.removes:
                if other.key.block in plan.configuration.needs[step.key.block]:
                    waits[step].append(other)
            elif step.removes and _are_related(plan, step, other):
                is_last = plan.changes[step.key].create_first and step.action == "delete"
                waits[step if is_last else other].append(other if is_last else step)
    try:
        order = list(graphlib.TopologicalSorter(waits).static_order())
    except graphlib.CycleError as error:
        raise Problem(f"Cycle: {', '.join(step.key.address for step in error.args[1][1:])}") from None
    # The engine carries out an untargeted deletion only if another step waits for it.
    taken = {step for step in steps if plan.changes[step.key].after or is_targeted(step.key, plan.targets)}
    for step in reversed(order):
        if step in taken:
            taken.update(waits[step])
    return {step: waits[step] for step in order if step in taken}


def _recorded(plan, step):
    old = plan.state.objects.get(step.key)
    return old.dependencies if old else plan.configuration.needs[step.key.block]


def _are_related(plan, removal, write):
    return (
        removal.key[:2] == write.key[:2]
        or write.key.block in _recorded(plan, removal)
        or removal.key.block in _recorded(plan, write)
    )
