"""Plans a request without what is held back, and checks that the engine has left that out."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from tfstages.model import address as addresses
from tfstages.model import events, exclusions
from tfstages.model.commands import Retry
from tfstages.model.errors import Refused
from tfstages.model.resources import ResourceChange
from tfstages.model.review import HeldChange
from tfstages.model.text import listing
from tfstages.runner.job.exclusions import Holding, Survey
from tfstages.runner.planning.holding_back import naming, other_roots, survey, targets
from tfstages.runner.planning.holding_back.survey import FullPlanner
from tfstages.runner.planning.holding_back.waiting import Waiting
from tfstages.runner.root.task import Task
from tfstages.terraform.engine import EngineError, PlanRequest
from tfstages.terraform.plan import Plan

T = TypeVar("T")


def is_excluded(task: Task, address: str) -> bool:
    """Whether an exclusion names an address. A retry that names it too takes it all the same."""
    job = task.job
    is_retried = isinstance(job.command, Retry) and addresses.covered(job.command.addresses, address)
    return not is_retried and exclusions.excludes(job.excluded, task.root.label, address)


def latest(task: Task) -> Holding:
    """Returns what the root's latest plan held back."""
    return task.job.exclusions.latest.get(task.root.label, (None, Holding()))[1]


def holding(task: Task, replace: tuple[str, ...], plan_in_full: FullPlanner) -> Holding:
    """Returns what is held back in the root as it is now. `replace` is what the plan will be asked to replace."""
    job, root = task.job, task.root
    if not job.excluded:
        return Holding()
    earlier = [(one.changes, one.outputs) for label, one in other_roots.recorded(job).items() if label != root.label]

    def basis() -> object:
        return root.plan_key, root.state.serial, task.epoch, job.excluded, replace, earlier

    known = job.exclusions.latest.get(root.label)
    if known and known[0] == basis():
        return known[1]
    found = Holding()
    if _is_concerned(task):
        surveyed = survey.make(task, replace, plan_in_full)
        naming.confirm_keys(task, surveyed)
        found = _decide(task, surveyed)
    _keep(task, basis(), found)
    return found


def _is_concerned(task: Task) -> bool:
    blocks = task.known_blocks()
    is_named = any(naming.names_any(exclusions.without_keys(one), task.root.label, blocks) for one in task.job.excluded)
    return is_named or other_roots.has_a_say(task)


def _decide(task: Task, surveyed: Survey) -> Holding:
    root = task.root
    waiting = Waiting(surveyed, root.graph, root.state, task.job.exclusions.undivided.get(root.label, set()))
    waiting.hold({address: "" for address in surveyed.pending if is_excluded(task, address)})
    waiting.spare(address for address in root.state.managed if is_excluded(task, address))
    other_roots.hold_for_earlier(task, waiting)
    other_roots.hold_for_later(task, waiting)
    found = waiting.holding
    found.changes = [
        HeldChange(name, surveyed.pending[name], root.label, root.ownership.owner(name), found.reasons[name])
        for name in sorted(found.reasons, key=addresses.sort_key)
        if not (addresses.parse(name).is_data and found.reasons[name])
    ]
    found.changes += [
        HeldChange(f"output.{name}", surveyed.outputs[name], root.label, reason=found.outputs[name])
        for name in sorted(found.outputs.keys() & surveyed.outputs.keys())
    ]
    return found


def _keep(task: Task, basis: object, found: Holding) -> None:
    task.job.exclusions.latest[task.root.label] = basis, found
    publish(task, found)


def publish(task: Task, found: Holding) -> None:
    """Journals what is held back in the root, if that has changed."""
    label = task.root.label
    before = other_roots.recorded(task.job).get(label) or events.HeldBack(label, [])
    is_new_to_job = bool(found) and label not in task.job.ledger.held_back
    if is_new_to_job or (before.changes, before.outputs) != (found.changes, sorted(found.outputs)):
        task.root.report.emit(events.HeldBack(label, list(found.changes), sorted(found.outputs)))


def without_held(
    task: Task,
    request: PlanRequest,
    make: Callable[[PlanRequest], T],
    plan_of: Callable[[T], Plan],
    plan_in_full: FullPlanner,
) -> T:
    """Returns what `make` gives for the request, less what is held back. Raises Refused if that stays in the plan."""
    if not task.job.excluded:
        return make(request)
    held = holding(task, request.replace, plan_in_full)
    undivided = task.job.exclusions.undivided.setdefault(task.root.label, set())
    while True:
        narrowed = targets.without(request.targets, held, task.root.graph) if held else request.targets
        try:
            made = make(request._replace(targets=narrowed))
        except EngineError as error:
            if not (blocks := _at_fault(error, held) - undivided):
                raise
            undivided |= blocks
        else:
            if not (left := _held_among(task, plan_of(made).changes, held)):
                return made
            if unforeseen := [change for change in left if change.address not in held.reasons]:
                survey.add(held.survey, unforeseen)
            # An instance of a module that has lost its key is deleted by every plan that has its block.
            elif blocks := {addresses.block_of(change.address) for change in left} - undivided:
                undivided |= blocks
            else:
                raise _would_be_applied(left)
        held = _decide(task, held.survey)
        _keep(task, task.job.exclusions.latest[task.root.label][0], held)


def _at_fault(error: EngineError, held: Holding) -> set[str]:
    """Returns the blocks that are held back in part, if an error may come from an instance that is missing there."""
    known = {(one.summary, one.file, one.line) for one in held.survey.errors}
    if all((one.summary, one.file, one.line) in known or not one.file for one in error.errors):
        return set()
    absent = {addresses.block_of(name) for name in held.reasons if held.survey.pending[name] != "update"}
    return absent & {addresses.block_of(name) for name in held.survey.addresses - held.instances}


def _held_among(task: Task, changes: Iterable[ResourceChange], held: Holding) -> list[ResourceChange]:
    return [
        change
        for change in changes
        if change.action != "move"
        and (
            change.address in held.instances
            or addresses.block_of(change.address) in held.blocks
            or is_excluded(task, change.address)
        )
    ]


def _would_be_applied(changes: list[ResourceChange]) -> Refused:
    names = listing(change.address for change in changes)
    return Refused(f"The plan would change {names}, which this run holds back. That plan was not applied.")


def refuse_if_held(task: Task, changes: list[ResourceChange]) -> None:
    """Raises Refused if any of a plan's changes is held back, however that plan was made."""
    if not task.job.excluded:
        return
    moves = [change for change in changes if change.previous]
    if held := [c.address for c in moves if is_excluded(task, c.address) or is_excluded(task, c.previous or "")]:
        raise Refused(
            f"The move to {listing(held)} cannot be held back, since the engine makes no plan that leaves a move out. "
            "Take the move out of your files. Or apply without --exclude, and hold changes back in the reviews that "
            "follow the moves."
        )
    if left := _held_among(task, changes, latest(task)):
        raise _would_be_applied(left)
