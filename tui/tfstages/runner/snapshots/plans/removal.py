"""Plans the removal of some objects, under files that declare them, and with nothing else in the plan."""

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
from tfstages.runner.root.files import Files
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots.checkout import Checkout, plan_in, todays_files
from tfstages.runner.snapshots.old_files import OldFiles
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import EngineError, PlanRequest


class RemovalPlan(NamedTuple):
    """A plan that removes some objects, and the checkout that it was made in, if any."""

    saved: SavedPlan
    checkout: Checkout | None = None


class Removal:
    """The ways to plan the removal of the objects in `going`. The snapshots in `newer` may declare them."""

    def __init__(self, task: Task, files: OldFiles, going: Iterable[str], newer: Iterable[str | None]) -> None:
        self._task = task
        self._files = files
        self._going = set(going)
        self._blocks = set(map(addresses.block_of, self._going))
        self._newer = list(newer)

    def destroy_plan(self) -> RemovalPlan:
        """Returns a `-destroy` plan. It pulls in dependents, so it may hold more.

        Raises EngineError: that of `prevent_destroy` at once, and any other once no files are left to try.
        """
        failure = None
        for checkout in self._files_to_try():
            # Refreshing plans the configuration, and that may be the very thing that is broken.
            for refresh in (True, False):
                try:
                    return self._destroy(checkout, refresh=refresh)
                except EngineError as error:
                    if diagnostics.prevents_destroy(error.errors):
                        raise
                    failure = error
        assert failure
        raise failure

    def exact_plan(self, older: Iterable[str]) -> RemovalPlan:
        """Returns a plan that destroys nothing else. The snapshots in `older` lack the objects. Raises Refused."""
        try:
            first = self.destroy_plan()
        except EngineError as error:
            raise Refused(f"its removal cannot be planned: {error.errors[0].summary}") from None
        if not (others := sorted({change.address for change in first.saved.plan.changes} - self._going)):
            return first
        routes: list[Callable[[], RemovalPlan]] = [
            # A refresh gives a restored resource the dependencies of the newer files again.
            partial(self._destroy, first.checkout, refresh=False),
            partial(self._orphaning_plan, first.checkout),
        ]
        # `prevent_destroy` has let the first plan pass, but only files that declare them can run their provisioners.
        if not any(first.saved.plan.blocks.get(block, {}).get("provisioners") for block in self._blocks):
            routes += [partial(self._plan_without, name) for name in older]
        for route in routes:
            with contextlib.suppress(EngineError, Refused):
                found = route()
                if {(c.address, c.action) for c in found.saved.plan.changes} == {(n, "delete") for n in self._going}:
                    return found
        raise Refused(f"the engine cannot destroy it without also destroying {listing(others)}")

    def _files_to_try(self) -> Iterator[Checkout | None]:
        """Returns checkouts, and None for the real folder.

        Today's files come first while they declare every object, since they have the operator's latest word on
        `prevent_destroy` and on provisioners. Once they have been reverted, only a snapshot has those.
        """
        root = self._task.root
        try:
            is_declared = self._blocks <= root.graph.resources
        except (EngineError, Unreadable):
            is_declared = False
        if is_declared:
            yield from self._todays()
        for name in dict.fromkeys((*self._newer, *(root.baselines.of(one, root.state) for one in sorted(self._going)))):
            if self._blocks <= self._files.graph(name).resources:
                yield self._files.checkout(name)
        if not is_declared:
            yield from self._todays()

    def _todays(self) -> Iterator[Checkout | None]:
        yield None
        with contextlib.suppress(Refused):  # Their `moved` blocks stand in the way once a move has been undone.
            yield self._own_checkout(None)

    def _own_checkout(self, like: Checkout | None) -> Checkout:
        """Returns a new checkout of another one's files, or of today's."""
        checkout = Checkout(self._task, like.snapshot if like else todays_files(self._task))
        checkout.initialise()
        checkout.drop_own_moves()
        return checkout

    def _destroy(self, checkout: Checkout | None, *, refresh: bool) -> RemovalPlan:
        task, files = self._task, checkout or self._task.root
        # The refresh plans what they depend on. A pending change to a cluster would leave its provider unconfigured.
        refresh = refresh and not self._may_lose_its_provider(files)
        targets = (*task.root.state.targets_for(self._going), *(self._pins(files) if refresh else ()))
        request = PlanRequest(targets, destroy=True, refresh=refresh)
        if checkout is None:
            return RemovalPlan(planner.plan(task, request, trial=True))
        checkout.reset()
        return RemovalPlan(plan_in(task, checkout, request), checkout)

    def _pins(self, files: Files) -> list[str]:
        return [pin(block) for block in sorted(files.graph.dependencies(self._blocks) & self._other_blocks())]

    def _other_blocks(self) -> set[str]:
        return set(map(addresses.block_of, self._task.root.state.managed)) - self._blocks

    def _may_lose_its_provider(self, files: Files) -> bool:
        """Whether a provider that a refresh would use is configured from something that cannot be pinned."""
        refreshed, pinned = self._blocks | files.graph.dependencies(self._blocks), self._other_blocks()
        used = (need for need in files.wiring.needs if need.users & refreshed)
        return any(not addresses.parse(block).is_data for need in used for block in need.sources - pinned)

    def _plan_as_orphans(self, checkout: Checkout) -> RemovalPlan:
        request = PlanRequest((*sorted(self._going), *self._pins(checkout)))
        return RemovalPlan(plan_in(self._task, checkout, request), checkout)

    def _plan_without(self, snapshot: str) -> RemovalPlan:
        """Spares a resource which is as it was, but for which the state still records a dependency on the objects."""
        checkout = self._files.checkout(snapshot)
        checkout.reset()
        return self._plan_as_orphans(checkout)

    def _orphaning_plan(self, like: Checkout | None) -> RemovalPlan:
        """Plans the removal of instances whose siblings have dependents, which `-destroy` would take along.

        In a checkout, `count` or `for_each` is overridden to leave the instance out. The block stays, so its
        destroy-time provisioners run and its `prevent_destroy` holds.
        """
        checkout, others = self._own_checkout(like), self._task.root.state.managed.keys() - self._going
        staying = {outer for address in others for outer in addresses.enclosing(address)}
        dropped: dict[str, set[str]] = {}
        for address in self._going:
            outers = addresses.enclosing(address)
            outermost = next((o for o in outers if o not in staying and addresses.parse(o).parts[-1].key), address)
            dropped.setdefault(addresses.block_of(outermost), set()).add(outermost)
        checkout.set_overrides({block: _repetition(block, gone, staying, checkout) for block, gone in dropped.items()})
        return self._plan_as_orphans(checkout)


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
