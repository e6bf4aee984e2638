"""Finds each resource's baseline: a configuration that, planned against the state, would not change it."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from msgspec import structs

from tfstages.local import git
from tfstages.model import address as addresses
from tfstages.model.errors import Refused
from tfstages.model.resources import ResourceChange
from tfstages.model.text import count
from tfstages.runner.planning import planner
from tfstages.runner.root.inputs import plain
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.session import RootSession
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots import from_git
from tfstages.runner.snapshots.checkout import Checkout, todays_files
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import EngineError, PlanRequest

_SNAPSHOTS_TRIED = 3
_Candidate = Callable[[PlanRequest], tuple[SavedPlan, str | None]]


def _matches(change: ResourceChange) -> bool:
    """Whether the plan's configuration gives the object the values that it has. A taint says nothing about those."""
    if change.deposed or change.importing:
        return False
    if change.reason == "replace_because_tainted":
        return all(difference.unknown for difference in change.differences())
    return change.action == "none"


def record_unchanged(root: RootSession, saved: SavedPlan) -> None:
    """Records a plan's configuration as the baseline of each resource that the plan leaves unchanged."""
    if saved.snapshot and not saved.request.refresh_only:
        unchanged = [change.address for change in saved.plan.considered if change.action == "none" and _matches(change)]
        root.baselines.record(unchanged, saved.snapshot, saved.state)


def search(task: Task) -> None:
    """Tries today's files, stored snapshots and recent commits for each resource that has no baseline."""
    root, run = task.root, task.job.ledger.joined_run
    baselines, state = root.baselines, root.state
    missing = {
        name for name in state.managed if not (baselines.of(name, state) or (run and run.standing((root.label, name))))
    }
    missing = {name for name in missing if addresses.block_of(name) not in root.waiting}
    if not missing:
        return
    head = git.head(root.workdir.directory) or "no commit"
    missing = {name for name in missing if not (record := baselines.valid(name, state)) or record.searched != head}
    if not missing:
        return
    task.report.say(
        f"Looking for the configuration that {count(len(missing), 'existing resource')} came from, for a rollback."
    )
    is_conclusive = True
    for candidate in _candidates(task, missing):
        try:
            saved, snapshot = candidate(PlanRequest(tuple(sorted(set(map(addresses.resource_of, missing))))))
            found = {c.address for c in saved.plan.considered if snapshot and c.address in missing and _matches(c)}
            baselines.record(found, snapshot, saved.state)
            missing -= found
        except EngineError as error:  # The next run looks again, unless the candidate itself is at fault.
            is_conclusive &= diagnostics.is_mistake_in_configuration(error.errors)
        except Refused:
            is_conclusive = False
        if not missing:
            return
    if is_conclusive:
        baselines.record(missing, None, state, searched=head)


def _candidates(task: Task, missing: set[str]) -> Iterator[_Candidate]:
    def today(request: PlanRequest) -> tuple[SavedPlan, str | None]:
        saved = planner.plan(task, request, trial=True)
        return saved, saved.snapshot

    def stored(name: str, request: PlanRequest) -> tuple[SavedPlan, str | None]:
        checkout = Checkout(task, task.root.records.snapshots.load(name))
        checkout.initialise()
        return planner.plan(task, request, files=checkout, trial=True), name

    def with_earlier_inputs(request: PlanRequest) -> tuple[SavedPlan, str | None]:
        files = todays_files(task)
        checkout = Checkout(task, structs.replace(files, variables=plain(task.root.inputs.at_start)))
        checkout.initialise()
        saved = planner.plan(task, request, files=checkout, trial=True)
        return saved, planner.save_snapshot(task.root, files, saved.plan)

    records = task.root.baselines.records
    earlier = Counter(snapshot for name in missing if name in records and (snapshot := records[name].snapshot))
    yield today
    if task.root.inputs.at_start != task.root.inputs.values:
        yield with_earlier_inputs
    yield from (partial(stored, name) for name, _ in earlier.most_common(_SNAPSHOTS_TRIED))
    if files := planner.capture(task):
        yield from (partial(from_git.plan_commit, task, commit) for commit in from_git.recent_commits(task, files))
