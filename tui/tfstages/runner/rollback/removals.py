"""Plans the removal of what a run created, under today's configuration and with nothing else in the plan."""

import contextlib
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tfstages.hcl.module import blocks
from tfstages.hcl.syntax import Unreadable
from tfstages.model import address as addresses
from tfstages.model.errors import Refused
from tfstages.model.text import listing
from tfstages.runner.baselines.checkout import Checkout, todays_files
from tfstages.runner.rollback.reverts import pins
from tfstages.runner.rollback.run_changes import RunChanges, Undo
from tfstages.runner.roots import planning
from tfstages.runner.roots.saved_plan import SavedPlan
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import EngineError, PlanRequest


class Removal(NamedTuple):
    """A plan that removes exactly what was asked for, and the checkout that it was made in, if any."""

    saved: SavedPlan
    checkout: Checkout | None = None


def destroy_plan(changes: RunChanges, undos: list[Undo]) -> SavedPlan:
    """Returns a `-destroy` plan of these resources. It pulls in their dependents, so it may hold more."""
    request = PlanRequest(changes.state.targets_for({undo.address for undo in undos}), destroy=True)
    try:
        return planning.plan(changes.task, request, trial=True)
    except EngineError as error:
        if diagnostics.prevents_destroy(error.errors):
            raise
    # Refreshing plans today's configuration, and that may be the very thing that is broken.
    return planning.plan(changes.task, request._replace(refresh=False), trial=True)


def exact_plan(changes: RunChanges, undos: list[Undo]) -> Removal:
    """Returns a plan that destroys these resources and no other. Raises Refused with the cause."""
    going = {undo.address for undo in undos}
    try:
        saved = destroy_plan(changes, undos)
    except EngineError as error:
        raise Refused(f"its removal cannot be planned: {error.errors[0].summary}") from None
    others = sorted({change.address for change in saved.plan.changes} - going)
    if not others:
        return Removal(saved)
    with contextlib.suppress(EngineError):
        # Refreshing gives a reverted resource the dependencies of today's configuration again.
        saved = planning.plan(changes.task, saved.request._replace(refresh=False), trial=True)
        if {change.address for change in saved.plan.changes} <= going:
            return Removal(saved)
    routes = [partial(_orphaning_plan, changes, going)]
    # Today's `prevent_destroy` has let the first plan pass, but only today's files can run their provisioners.
    if not any(saved.plan.blocks.get(addresses.block_of(name), {}).get("provisioners") for name in going):
        routes += [partial(_plan_without, changes, going, name) for name in changes.baselines_of(others)]
    for route in routes:
        with contextlib.suppress(EngineError, Refused):
            removal = route()
            if {(c.address, c.action) for c in removal.saved.plan.changes} == {(name, "delete") for name in going}:
                return removal
    raise Refused(f"the engine cannot destroy it without also destroying {listing(others)}")


def _plan_without(changes: RunChanges, going: set[str], baseline: str) -> Removal:
    """Plans the removal in an earlier configuration that lacks these resources.

    That spares a resource which is as it was, but for which the state still records a dependency on them.
    """
    checkout = Checkout(changes.task, changes.task.root.records.snapshots.load(baseline))
    checkout.initialise()
    request = PlanRequest(tuple(sorted(going)))
    return Removal(planning.plan(changes.task, request, engine=checkout.engine, trial=True), checkout)


def _orphaning_plan(changes: RunChanges, going: set[str]) -> Removal:
    """Plans the removal of instances whose siblings have dependents, which `-destroy` would take along.

    In a checkout of today's configuration, `count` or `for_each` is overridden to leave the instance out. The block
    stays, so its destroy-time provisioners run and its `prevent_destroy` holds.
    """
    checkout = Checkout(changes.task, todays_files(changes.task))
    staying = {outer for item in changes.state.managed if item not in going for outer in addresses.enclosing(item)}
    dropped: dict[str, set[str]] = {}
    for address in going:
        outers = addresses.enclosing(address)
        outermost = next((o for o in outers if o not in staying and addresses.parse(o).parts[-1].key), address)
        dropped.setdefault(addresses.block_of(outermost), set()).add(outermost)
    checkout.set_overrides(
        {block: _repetition(block, instances, staying, checkout) for block, instances in dropped.items()}
    )
    checkout.initialise()
    own = set(map(addresses.block_of, going))
    held = pins(checkout.graph.dependencies(own) - own, changes)
    return Removal(
        planning.plan(changes.task, PlanRequest((*sorted(going), *held)), engine=checkout.engine, trial=True), checkout
    )


def _repetition(block: str, dropped: set[str], staying: set[str], checkout: Checkout) -> str:
    parsed = addresses.parse(block)
    keys = sorted({key for instance in dropped if (key := addresses.parse(instance).parts[-1].key)})
    if keys and keys[0].isdigit():
        return f"count = {min(map(int, keys))}"
    if parsed.is_module:  # Its arguments still read each.value.
        original = _for_each_of(parsed.parts[-1].name.removeprefix("module."), checkout.folder_declaring(block))
        return f"for_each = {{ for key, value in ({original}) : key => value if !contains([{', '.join(keys)}], key) }}"
    siblings = {addresses.parse(other).parts[-1].key for other in staying if addresses.block_of(other) == block}
    return f"for_each = toset([{', '.join(sorted(key for key in siblings - set(keys) if key))}])"


def _for_each_of(module: str, folder: Path) -> str:
    try:
        calls = [
            call for call in blocks(folder, "module") if call.labels == (module,) and "for_each" in call.attributes
        ]
    except Unreadable as error:
        raise Refused(f"the for_each of module.{module} cannot be read: {error}") from None
    if not calls or calls[-1].place.file.endswith(".json"):
        raise Refused(f"the for_each of module.{module} cannot be read")
    return calls[-1].attributes["for_each"].span.text + "\n"  # A heredoc's marker has to end its line.
