"""`import`: puts an object that already exists into the state, and changes nothing else."""

import dataclasses

from tfstages.model import address as addresses
from tfstages.model.commands import Import
from tfstages.model.errors import BadInput, Failed, Refused
from tfstages.model.resources import ResourceChange
from tfstages.model.review import Review
from tfstages.model.text import listing
from tfstages.runner.approval.proposal import Proposal, described
from tfstages.runner.approval.review import describe_outputs
from tfstages.runner.job.job import Job
from tfstages.runner.pipeline.carry_out import carry_out
from tfstages.runner.pipeline.step import ApplyFailed
from tfstages.runner.planning import planner
from tfstages.runner.planning.pins import pin
from tfstages.runner.root import runs
from tfstages.runner.root.registry import Roots
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots.checkout import IGNORE_CHANGES, Checkout, todays_files
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import EngineError, PlanRequest
from tfstages.terraform.plan import Plan

_NOTE = (
    "Only the state changes. The next plan shows where the object differs from the configuration. "
    "A rollback never destroys it."
)
_BY_COMMAND = (
    "Its provider plans no import without an update, so the engine's own `import` is used. "
    "That also recomputes the outputs."
)


def run(job: Job, roots: Roots, command: Import) -> str:
    """Imports one object, once that is approved, and checks the state afterwards."""
    (address,) = command.addresses
    if addresses.parse(address).is_module or not _is_managed(address):
        raise BadInput(f"{address} is not a resource, and only a resource can be imported.")
    roots.open_all()
    task = roots.having(command)
    _require_absent(task, address)
    if addresses.block_of(address) not in task.root.graph.resources:
        raise BadInput(f"{address} is not in the configuration. Write its resource block first.")
    owner = task.root.ownership.owner(address)
    importer = _Importer(task.in_stage(job.stages.stage(owner) if owner else None), address, command.id)
    first = [importer.propose()]  # before joining, so that a wrong ID starts no run
    is_by_command = first[0].saved.import_id is not None
    runs.join(job, roots.opened, [])
    try:
        carry_out(lambda: first.pop() if first else importer.propose())
    except ApplyFailed:
        # The engine's `import` evaluates the whole configuration, which can fail until later stages are applied.
        if not is_by_command or address in task.root.state.managed:
            raise
        carry_out(importer.propose_with_update)
    if address not in task.root.state.managed:
        raise Failed(f"The engine reported success, but {address} is not in the state.")
    following = (
        "`tfstages apply` goes on with the run" if job.run.failed_stage else "`tfstages plan` shows what differs"
    )
    return f"Imported {address}. {following}."


def _is_managed(address: str) -> bool:
    return addresses.parse(address).parts[-1].name.count(".") == 1


def _require_absent(task: Task, address: str) -> None:
    if address in task.root.state.managed:
        raise Refused(f"{address} is in the state already, and an import never replaces what is there.")


def _only_imports(change: ResourceChange) -> bool:
    """Whether a change leaves the object as it is. Marking a value as sensitive counts as an update of nothing."""
    is_same = change.before == change.after and not any(found.unknown for found in change.differences())
    return change.importing and (change.action == "import" or (change.action == "update" and is_same))


def anything_else(plan: Plan, address: str, *, may_update: bool = False) -> list[str]:
    """Returns what a plan would do besides importing this address."""

    def is_asked_for(change: ResourceChange) -> bool:
        return change.address == address and (_only_imports(change) or (may_update and change.action == "update"))

    return [f"{c.action} {c.address}" for c in (*plan.changes, *plan.invocations) if not is_asked_for(c)]


class _Importer:
    """One import. It is planned in a checkout of today's files, so that no file is added to the real folder."""

    def __init__(self, task: Task, address: str, identity: str) -> None:
        self._task = task
        self._address = address
        self._identity = identity
        task.report.say(f"Planning the import of {address}.")
        try:
            self._checkout = Checkout(task, todays_files(task))
            self._checkout.set_import(address, identity)
            self._checkout.initialise()
        except Refused as error:
            raise Refused(f"The import is planned in a copy of the configuration, but {error}.") from None

    def propose(self) -> Proposal:
        """Returns the import with its review. Raises Refused if the plan would do anything else."""
        task, address = self._task, self._address
        if saved := self._plan_alone():
            self._require_nothing_else(anything_else(saved.plan, address))
            return self._proposal(saved, self._checkout, [_NOTE])
        saved = self._plan(ignores_changes=False)
        plan = saved.plan.only_importing(address)
        saved = dataclasses.replace(saved, engine=task.root.engine, plan=plan, import_id=self._identity)
        return self._proposal(saved, None, [_NOTE, _BY_COMMAND])

    def propose_with_update(self) -> Proposal:
        """Returns the import together with the update that brings the object in line with the configuration."""
        saved = self._plan(ignores_changes=False)
        self._require_nothing_else(anything_else(saved.plan, self._address, may_update=True))
        if any(self._checkout.mentions_itself(one.after) for one in (*saved.plan.changes, *saved.plan.outputs)):
            self._require_nothing_else(["apply the path of a private copy of the configuration"])
        proposal = self._proposal(saved, self._checkout, ["A rollback never destroys it."])
        for change in proposal.review.changes:
            change.reach, change.wider = "the engine could not import it without this update", True
        return proposal

    def _require_nothing_else(self, others: list[str]) -> None:
        if others:
            raise Refused(
                f"Importing {self._address} would also {listing(others)}, so nothing was imported. "
                "To review all of that together, add an `import` block and run `tfstages apply`."
            )

    def _proposal(self, saved: SavedPlan, checkout: Checkout | None, notes: list[str]) -> Proposal:
        task = self._task
        review = Review(f"Import {self._address}", stage=task.stage_name, changes=described(task, saved), notes=notes)
        review.warnings += task.root.warnings
        review.outputs = describe_outputs(saved.plan.outputs, task.job.secrets)
        for change in review.changes:
            change.way_back = "kept"
        return Proposal(task, saved, "import", review, checkout=checkout)

    def _plan_alone(self) -> SavedPlan | None:
        """Returns a plan that leaves the object as it is, or None if its provider will not plan that.

        Helm's looks for the chart by the bare name that it imports, and always plans to mend a failed release.
        """
        try:
            saved = self._plan(ignores_changes=True)
        except EngineError:
            return None
        own = (change for change in saved.plan.changes if change.address == self._address)
        return None if any(change.action == "update" and not _only_imports(change) for change in own) else saved

    def _plan(self, *, ignores_changes: bool) -> SavedPlan:
        task, address = self._task, self._address
        saved = self._plan_pinned({addresses.block_of(address)} if ignores_changes else set())
        _require_absent(task, address)
        if not any(change.address == address for change in saved.plan.changes):
            raise BadInput(f"The configuration has no instance {address}. Check its key.")
        return saved

    def _plan_pinned(self, ignored: set[str]) -> SavedPlan:
        root, block = self._task.root, addresses.block_of(self._address)
        needed = set(filter(_is_managed, root.graph.dependencies([block]) & root.graph.resources)) - {block}
        try:
            return self._plan_with(ignored=ignored, pinned=needed)
        except EngineError as error:
            root.workdir.cli_variables.require(self._task.job, error.errors)
            if diagnostics.excluded_moves(error.errors):
                raise Refused("`moved` blocks are pending. Let `tfstages apply` make the moves, then import.") from None
            if not diagnostics.trigger_is_not_in_plan(error.errors):
                raise
        # What replace_triggered_by names has to be in the plan, and cannot be pinned.
        present = needed & set(map(addresses.block_of, root.state.managed))
        return self._plan_with(ignored=ignored | present, pinned=needed - present)

    def _plan_with(self, *, ignored: set[str], pinned: set[str]) -> SavedPlan:
        self._checkout.set_overrides(dict.fromkeys(sorted(ignored), IGNORE_CHANGES))
        request = PlanRequest((self._address, *map(pin, sorted(pinned))))
        return planner.plan(self._task, request, files=self._checkout, trial=True)
