"""Keeps what reads a file out of the plan that rewrites that file.

`file()` and its kin are evaluated while planning. In one plan with the writer, the reader would keep the old content,
or fail in the middle of the apply.
"""

from dataclasses import dataclass, replace

from tfstages.hcl.file_functions import reads_files
from tfstages.hcl.module import with_modules
from tfstages.model import address as addresses
from tfstages.model.resources import ResourceChange
from tfstages.model.text import listing
from tfstages.model.used_objects import UsedObjects
from tfstages.runner.capture import written_files
from tfstages.runner.capture.config_files import module_folders
from tfstages.runner.discovery import targets, waits
from tfstages.runner.discovery.waits import Wait
from tfstages.runner.root.task import Task
from tfstages.runner.stage_plans.repeats import RunPlan
from tfstages.terraform.engine import PlanRequest


@dataclass(frozen=True)
class WritersFirst:
    """The part of a request that writes files which the rest of it reads."""

    task: Task  # with the readers held back
    request: PlanRequest
    waits: list[Wait]
    readers: frozenset[str]  # the blocks that are held back for this reason alone
    concerns: list[str]


def stale_readers(task: Task, request: PlanRequest, run_plan: RunPlan) -> list[Wait]:
    """Returns what a request's plan has planned with the content of a file that it is about to rewrite."""
    if not (written_files.may_overwrite(run_plan.saved.plan, task.root.definition.dir) and _reads_any_file(task)):
        return []
    root, plan = task.root, run_plan.saved.plan.without(set(run_plan.repeated))
    found = waits.of_rewritten_files(plan, root.wiring, root.graph)
    if request.targets is None or not found:
        return found
    reach = root.graph.under(request.targets)
    reach |= root.graph.dependencies(reach)
    return [wait for wait in found if wait.blocks & reach]


def _reads_any_file(task: Task) -> bool:
    """Whether the configuration reads a file at all. Unlike asking which, this needs no graph from the engine."""
    workdir, engine = task.root.workdir, task.root.engine.settings.binary.name
    folders = module_folders(workdir.shared / "modules").values()
    return any(map(reads_files, with_modules(workdir.directory, folders, as_read_by=engine)))


def writers_first(task: Task, request: PlanRequest, run_plan: RunPlan) -> WritersFirst | None:
    """Returns what has to be applied before the rest of a request is planned again, if anything does."""
    if not (found := stale_readers(task, request, run_plan)):
        return None
    graph = task.root.graph
    readers = {block for wait in found for block in wait.blocks}
    readers |= graph.dependents(readers)
    causes = {cause for wait in found for cause in wait.causes} - readers
    changes = run_plan.saved.plan.changes
    if not (first := [change.address for change in changes if addresses.block_of(change.address) in causes]):
        return None
    names = targets.within(request.targets, first, graph.resources - causes)
    going_along = causes | graph.dependencies(causes)
    early = [change for change in changes if addresses.block_of(change.address) in going_along]
    return WritersFirst(
        task.holding(replace(task.held, waiting=task.held.waiting | readers)),
        request._replace(targets=names),
        found,
        frozenset(readers - task.held.waiting),
        _out_of_order(task, early, changes, readers),
    )


def _out_of_order(
    task: Task, early: list[ResourceChange], changes: list[ResourceChange], readers: set[str]
) -> list[str]:
    """Returns a concern for each object, other than a file, that goes sooner than the engine would let it."""
    doomed = {change.address for change in changes if change.destroys}
    held = [item for item in task.root.state.managed.values() if addresses.block_of(item.address) in readers]
    files = {writer for read in task.root.wiring.file_reads for writer in read.writers}
    concerns = []
    for change in early:
        if change.destroys and addresses.block_of(change.address) not in files:
            gone, is_gone_last = UsedObjects([change.address]), change.action == "delete" or change.create_first
            users = (item for item in held if is_gone_last or item.address in doomed)
            if names := [item.address for item in users if gone.used_by(item.address, item.depends_on)]:
                fate = "replaced" if change.action == "replace" else "deleted"
                concerns.append(
                    f"{change.address} is {fate} while what depends on it cannot be planned: {listing(names, 3)}"
                )
    return concerns
