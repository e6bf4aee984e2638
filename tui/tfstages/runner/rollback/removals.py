"""Plans the removal of what a run created, under today's configuration and with nothing else in the plan."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from tfstages.model import address as addresses
from tfstages.model.errors import Refused
from tfstages.model.text import listing
from tfstages.runner.planner import Planned
from tfstages.runner.private_copy import PrivateCopy
from tfstages.runner.rollback.entries import Entry, Ledger
from tfstages.runner.rollback.reverts import pins
from tfstages.terraform.engine import EngineError, PlanRequest

_PREVENTED = ("Instance cannot be destroyed", "Resource instance cannot be destroyed")


class Removal(NamedTuple):
    planned: Planned
    copy: PrivateCopy | None = None


def destroy_plan(ledger: Ledger, entries: list[Entry]) -> Planned:
    """With -destroy, a target pulls in its dependents, so this plan may hold more than was asked for."""
    request = PlanRequest(ledger.state.targets_for({entry.address for entry in entries}), destroy=True)
    try:
        return ledger.planner.plan(request, trial=True)
    except EngineError as error:
        if prevented(error):
            raise
    # Refreshing plans today's configuration, and that may be the very thing that is broken.
    return ledger.planner.plan(request._replace(refresh=False), trial=True)


def prevented(error: EngineError) -> list[str]:
    """The details of errors that come from `prevent_destroy`."""
    return [found.detail for found in error.errors if found.summary in _PREVENTED]


def exact_plan(ledger: Ledger, entries: list[Entry]) -> Removal:
    """Raises Refused with the cause."""
    going = {entry.address for entry in entries}
    try:
        planned = destroy_plan(ledger, entries)
    except EngineError as error:
        raise Refused(f"its removal cannot be planned: {error.errors[0].summary}") from None
    others = sorted({change.address for change in planned.plan.changes} - going)
    if not others:
        return Removal(planned)
    with contextlib.suppress(EngineError):
        # Refreshing gives a reverted resource the dependencies of today's configuration again.
        planned = ledger.planner.plan(planned.request._replace(refresh=False), trial=True)
        if {change.address for change in planned.plan.changes} <= going:
            return Removal(planned)
    with contextlib.suppress(EngineError, Refused):
        removal = _orphaning_plan(ledger, going)
        if {(c.address, c.action) for c in removal.planned.plan.changes} == {(name, "delete") for name in going}:
            return removal
    raise Refused(f"the engine cannot destroy it without also destroying {listing(others)}")


def _orphaning_plan(ledger: Ledger, going: set[str]) -> Removal:
    """For an instance whose siblings have dependents: recorded dependencies name the whole resource.

    In a copy of today's configuration, `count` or `for_each` is overridden to leave the instance out. The block
    stays, so its destroy-time provisioners run and its `prevent_destroy` holds.
    """
    planner = ledger.planner
    if (today := planner.capture()) is None:
        raise Refused("the configuration is over the checkpoint limit")
    copy = PrivateCopy(planner, today)
    staying = {outer for item in ledger.state.managed if item not in going for outer in addresses.enclosing(item)}
    dropped: dict[str, set[str]] = {}
    for address in going:
        outers = addresses.enclosing(address)
        outermost = next((o for o in outers if o not in staying and addresses.parse(o).parts[-1].key), address)
        dropped.setdefault(addresses.block_of(outermost), set()).add(outermost)
    copy.set_overrides({block: _repetition(block, instances, staying, copy) for block, instances in dropped.items()})
    copy.initialise()
    own = set(map(addresses.block_of, going))
    held = pins(copy.graph.dependencies(own) - own, ledger)
    return Removal(planner.plan(PlanRequest((*sorted(going), *held)), engine=copy.engine, trial=True), copy)


def _repetition(block: str, dropped: set[str], staying: set[str], copy: PrivateCopy) -> str:
    parsed = addresses.parse(block)
    keys = sorted({key for instance in dropped if (key := addresses.parse(instance).parts[-1].key)})
    if keys and keys[0].isdigit():
        return f"count = {min(map(int, keys))}"
    if parsed.is_module:  # Its arguments still read each.value.
        original = _for_each_of(parsed.parts[-1].name.removeprefix("module."), copy.folder_declaring(block))
        return f"for_each = {{ for key, value in ({original}) : key => value if !contains([{', '.join(keys)}], key) }}"
    siblings = {addresses.parse(other).parts[-1].key for other in staying if addresses.block_of(other) == block}
    return f"for_each = toset([{', '.join(sorted(key for key in siblings - set(keys) if key))}])"


def _for_each_of(module: str, folder: Path) -> str:
    import hcl2  # slow to import, and rarely needed

    for file in sorted(folder.glob("*.tf")):
        with contextlib.suppress(Exception):  # A file that python-hcl2 cannot read only closes this route.
            for call in hcl2.loads(file.read_text(encoding="utf-8-sig") + "\n").get("module", ()):
                if "for_each" in (body := call.get(f'"{module}"', {})):
                    return str(hcl2.dumps({"value": body["for_each"]})).partition("=")[2].strip()
    raise Refused(f"the for_each of module.{module} cannot be read")
