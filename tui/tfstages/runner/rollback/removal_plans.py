"""Plans the removal of creations, under files that declare them, and with nothing else in the plan."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tfstages.hcl.module import blocks
from tfstages.hcl.syntax import Unreadable
from tfstages.model import address as addresses
from tfstages.model.errors import Refused
from tfstages.model.text import listing
from tfstages.runner.planning import planner
from tfstages.runner.planning.pins import pin
from tfstages.runner.rollback.scope import Scope, Undo
from tfstages.runner.root.files import Files
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.snapshots.checkout import Checkout, plan_in, todays_files
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import EngineError, PlanRequest


class Removal(NamedTuple):
    """A plan that removes some creations, and the checkout that it was made in, if any."""

    saved: SavedPlan
    checkout: Checkout | None = None


def destroy_plan(scope: Scope, undos: list[Undo]) -> Removal:
    """Returns a `-destroy` plan of these creations. It pulls in their dependents, so it may hold more.

    Raises EngineError: that of `prevent_destroy` at once, and any other once no files are left to try.
    """
    going, failure = {undo.change.address for undo in undos}, None
    for checkout in _files_to_try(scope, undos):
        # Refreshing plans the configuration, and that may be the very thing that is broken.
        for refresh in (True, False):
            try:
                return Removal(_destroy(scope, checkout or scope.task.root, going, refresh=refresh), checkout)
            except EngineError as error:
                if diagnostics.prevents_destroy(error.errors):
                    raise
                failure = error
    assert failure
    raise failure


def _files_to_try(scope: Scope, undos: list[Undo]) -> Iterator[Checkout | None]:
    """Returns checkouts, and None for the real folder.

    Today's files come first while they declare every creation, since they have the operator's latest word on
    `prevent_destroy` and on provisioners. Once they have been reverted, only the run's own snapshot has those.
    """
    task, wanted = scope.task, {undo.change.block for undo in undos}
    try:
        is_declared = wanted <= task.root.graph.resources
    except (EngineError, Unreadable):
        is_declared = False
    if is_declared:
        yield from _todays(scope)
    baselines = (task.root.baselines.of(undo.change.address, task.root.state) for undo in undos)
    for name in dict.fromkeys((scope.goal.newest_files, *(undo.change.made_with for undo in undos), *baselines)):
        if wanted <= scope.files.graph(name).resources:
            yield scope.files.checkout(name)
    if not is_declared:
        yield from _todays(scope)


def _todays(scope: Scope) -> Iterator[Checkout | None]:
    yield None
    with contextlib.suppress(Refused):  # Their `moved` blocks stand in the way once a move has been undone.
        yield _own_checkout(scope, None)


def _own_checkout(scope: Scope, like: Checkout | None) -> Checkout:
    """Returns a new checkout of another one's files, or of today's."""
    checkout = Checkout(scope.task, like.snapshot if like else todays_files(scope.task))
    checkout.initialise()
    checkout.drop_own_moves()
    return checkout


def _destroy(scope: Scope, files: Files, going: set[str], *, refresh: bool) -> SavedPlan:
    if isinstance(files, Checkout):
        files.set_moves({})
        files.set_overrides({})
        files.take_written_files()
    # The refresh plans what they depend on. A pending change to a cluster would leave its provider unconfigured.
    refresh = refresh and not _may_lose_its_provider(scope, files, going)
    held = _pins(scope, files, going) if refresh else []
    request = PlanRequest((*scope.task.root.state.targets_for(going), *held), destroy=True, refresh=refresh)
    return (
        plan_in(scope.task, files, request)
        if isinstance(files, Checkout)
        else planner.plan(scope.task, request, trial=True)
    )


def _pins(scope: Scope, files: Files, going: set[str]) -> list[str]:
    own, present = (set(map(addresses.block_of, names)) for names in (going, scope.task.root.state.managed))
    return [pin(block) for block in sorted((files.graph.dependencies(own) - own) & present)]


def _may_lose_its_provider(scope: Scope, files: Files, going: set[str]) -> bool:
    """Whether a provider that a refresh would use is configured from something that cannot be pinned."""
    own, managed = set(map(addresses.block_of, going)), scope.task.root.state.managed
    pinned = set(map(addresses.block_of, managed)) - own
    used = (need for need in files.wiring.needs if need.users & (own | files.graph.dependencies(own)))
    return any(not addresses.parse(block).is_data for need in used for block in need.sources - pinned)


def exact_plan(scope: Scope, undos: list[Undo]) -> Removal:
    """Returns a plan that destroys these creations and nothing else. Raises Refused with the cause."""
    going = {undo.change.address for undo in undos}
    try:
        first = destroy_plan(scope, undos)
    except EngineError as error:
        raise Refused(f"its removal cannot be planned: {error.errors[0].summary}") from None
    others = sorted({change.address for change in first.saved.plan.changes} - going)
    if not others:
        return first

    def without_refresh() -> Removal:
        """A refresh gives a restored resource the dependencies of the newer files again."""
        return first._replace(saved=_destroy(scope, first.checkout or scope.task.root, going, refresh=False))

    routes: list[Callable[[], Removal]] = [without_refresh, partial(_orphaning_plan, scope, first.checkout, going)]
    # `prevent_destroy` has let the first plan pass, but only files that declare them can run their provisioners.
    if not any(first.saved.plan.blocks.get(addresses.block_of(name), {}).get("provisioners") for name in going):
        routes += [partial(_plan_without, scope, going, name) for name in scope.goal.old_files]
    if removal := _first_exact(routes, going):
        return removal
    raise Refused(f"the engine cannot destroy it without also destroying {listing(others)}")


def _first_exact(routes: Iterable[Callable[[], Removal]], going: set[str]) -> Removal | None:
    for route in routes:
        with contextlib.suppress(EngineError, Refused):
            removal = route()
            if {(c.address, c.action) for c in removal.saved.plan.changes} == {(name, "delete") for name in going}:
                return removal
    return None


def _plan_without(scope: Scope, going: set[str], baseline: str) -> Removal:
    """Plans the removal in old files, which lack these resources.

    That spares a resource which is as it was, but for which the state still records a dependency on them.
    """
    checkout = scope.files.checkout(baseline)
    checkout.set_moves({})
    checkout.set_overrides({})
    request = PlanRequest((*sorted(going), *_pins(scope, checkout, going)))
    return Removal(plan_in(scope.task, checkout, request), checkout)


def _orphaning_plan(scope: Scope, like: Checkout | None, going: set[str]) -> Removal:
    """Plans the removal of instances whose siblings have dependents, which `-destroy` would take along.

    In a checkout, `count` or `for_each` is overridden to leave the instance out. The block stays, so its destroy-time
    provisioners run and its `prevent_destroy` holds.
    """
    checkout = _own_checkout(scope, like)
    staying = {
        outer for item in scope.task.root.state.managed if item not in going for outer in addresses.enclosing(item)
    }
    dropped: dict[str, set[str]] = {}
    for address in going:
        outers = addresses.enclosing(address)
        outermost = next((o for o in outers if o not in staying and addresses.parse(o).parts[-1].key), address)
        dropped.setdefault(addresses.block_of(outermost), set()).add(outermost)
    checkout.set_overrides(
        {block: _repetition(block, instances, staying, checkout) for block, instances in dropped.items()}
    )
    request = PlanRequest((*sorted(going), *_pins(scope, checkout, going)))
    return Removal(plan_in(scope.task, checkout, request), checkout)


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
