"""Finds each resource's baseline: a configuration that, planned against the state, would not change it."""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import structs

from tfstages.local import git
from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.errors import Refused
from tfstages.model.resources import ResourceChange
from tfstages.model.respelling import real_differences
from tfstages.model.text import count
from tfstages.model.values import ValuePath
from tfstages.records.snapshots import Snapshot
from tfstages.runner.planning import planner
from tfstages.runner.root.files import Files
from tfstages.runner.root.inputs import plain
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.session import RootSession
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots import from_git
from tfstages.runner.snapshots.checkout import Checkout, todays_files
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import EngineError, PlanRequest

_SNAPSHOTS_TRIED = 3
_UNKNOWN = object()


class _Candidate(NamedTuple):
    """A configuration that some resources may have come from."""

    files: Files
    snapshot_of: Callable[[SavedPlan], str | None]
    is_todays: bool = False
    is_commit: bool = False


class _Trial(NamedTuple):
    """What a candidate's plan would do to the resources that have no baseline."""

    snapshot: str | None
    exact: set[str]  # it leaves these as they are
    differences: dict[str, dict[ValuePath, Any]]  # for each resource that it keeps, the values that it sets
    waiting: frozenset[str]  # the blocks that it could not plan
    is_todays: bool
    is_commit: bool

    def distance(self, resources: set[str]) -> tuple[int, int]:
        """Returns how many of these resources it lacks, and how many known values it sets in the others."""
        kept = resources & self.differences.keys()
        return len(resources - kept), sum(
            new is not _UNKNOWN for name in kept for new in self.differences[name].values()
        )


def _matches(change: ResourceChange) -> bool:
    """Whether the plan's configuration gives the object the values that it has. A taint says nothing about those."""
    if change.deposed or change.importing:
        return False
    if change.reason == "replace_because_tainted":
        return all(difference.unknown for difference in change.differences())
    return change.action == "none"


def record_unchanged(root: RootSession, saved: SavedPlan, *, is_applied: bool = False) -> None:
    """Records a plan's configuration as the baseline of each resource that the plan leaves unchanged.

    Files that have changes pending may never be in effect, so they only stand in where there is no baseline.
    Inputs that are only foreseen are never part of one.
    """
    if saved.snapshot and not (saved.request.refresh_only or root.is_foreseen):
        state = root.state if is_applied else saved.state
        unchanged = [change.address for change in saved.plan.considered if change.action == "none" and _matches(change)]
        if saved.plan.changes and not is_applied:
            unchanged = [name for name in unchanged if not root.baselines.of(name, state)]
        root.baselines.record(unchanged, saved.snapshot, state)


def search(task: Task) -> None:
    """Tries today's files, stored snapshots and recent commits for each resource that has no baseline."""
    root, state = task.root, task.root.state
    if root.is_foreseen or not (missing := _without_baseline(task)):
        return
    head = git.head(Path(root.definition.folder)) or "no commit"
    missing = {name for name in missing if not (found := root.baselines.valid(name, state)) or found.searched != head}
    if not missing:
        return
    task.report.say(
        f"Looking for the configuration that {count(len(missing), 'existing resource')} came from, for a rollback."
    )
    trials, is_conclusive, unplanned = list[_Trial](), True, set(missing)
    root.baselines.looked_for |= missing
    for candidate in _candidates(task, missing):
        try:
            trials.append(trial := _try(task, candidate(), missing))
        except EngineError as error:  # The next run looks again, unless the candidate itself is at fault.
            is_conclusive &= diagnostics.is_mistake_in_configuration(error.errors)
            continue
        except Refused:
            is_conclusive = False
            continue
        unplanned = {name for name in unplanned if addresses.block_of(name) in trial.waiting}
        root.baselines.record(trial.exact, trial.snapshot, root.state)
        missing -= trial.exact
        if all(trial.differences.get(name) == {} for name in missing):
            break
    root.baselines.looked_for -= unplanned if trials else set()  # A later round can plan them.
    missing -= _record_closest(root, trials, missing)
    missing -= _record_last_applied(root, trials, missing)
    missing -= _record_unedited(task, trials, missing)
    if is_conclusive:
        root.baselines.record(missing - unplanned if trials else missing, None, state, searched=head)


def _without_baseline(task: Task) -> set[str]:
    root, run = task.root, task.job.ledger.joined_run
    unsought = root.state.managed.keys() - root.baselines.looked_for
    unknown = (name for name in unsought if not root.baselines.of(name, root.state))
    return {name for name in unknown if not (run and run.not_undone((root.label, name)))}


def _try(task: Task, candidate: _Candidate, missing: set[str]) -> _Trial:
    def make(request: PlanRequest) -> SavedPlan:
        return planner.plan(task, request, files=candidate.files, trial=True)

    request = PlanRequest(tuple(sorted(set(map(addresses.resource_of, missing)))))
    saved, found = planner.plannable(task, candidate.files, request, make)
    if saved is None or (snapshot := candidate.snapshot_of(saved)) is None:
        return _Trial(None, set(), {}, found.waiting, candidate.is_todays, candidate.is_commit)
    own = [change for change in saved.plan.considered if change.address in missing and not change.deposed]
    kept = [change for change in own if change.after is not None and not change.importing]
    differences = {change.address: _known_differences(task.root, change) for change in kept}
    # A value is unknown in every plan if it is like `timestamp()`. It may also have been edited, or follow an edit.
    edited = (one for one in saved.plan.changes if one.before is None or _known_differences(task.root, one))
    following = candidate.files.graph.dependents({addresses.block_of(change.address) for change in edited})
    for change in (change for change in kept if change.action != "none" and not _matches(change)):
        if candidate.is_todays or addresses.block_of(change.address) in following:
            differences[change.address] |= {one.path: _UNKNOWN for one in change.differences() if one.unknown}
    exact = {change.address for change in own if _matches(change)}
    return _Trial(snapshot, exact, differences, found.waiting, candidate.is_todays, candidate.is_commit)


def _known_differences(root: RootSession, change: ResourceChange) -> dict[ValuePath, Any]:
    """Returns the new values that a plan knows, other than those that only undo what a refresh has found."""
    stored = root.attributes.get(change.address)
    found = real_differences(change.before or stored, change.after, change.unknown)
    return {one.path: one.after for one in found if one.after != values.at(stored, one.path)}


def _record_closest(root: RootSession, trials: list[_Trial], missing: set[str]) -> set[str]:
    """Gives a baseline to resources that no candidate matches exactly, as with a timestamp or a tag set by hand.

    That is the candidate which is closest to the state as a whole. If it is closer than today's files are, it may
    differ from a resource in values that are unset, or that today's files may set in the same way.
    """
    if not (usable := [trial for trial in trials if trial.snapshot]):
        return set()
    today = usable[0]
    closest = min(usable, key=lambda trial: (*trial.distance(missing), trial.is_todays, not trial.exact))
    is_closer = not closest.is_todays and (closest.distance(missing) < today.distance(missing) or closest.exact)
    close = set()
    for name in missing & closest.differences.keys():
        shared = today.differences.get(name, {}) if is_closer else {}
        stored = root.attributes.get(name)
        unset = {path for path in closest.differences[name] if is_closer and values.at(stored, path) in (None, "")}
        others = ((path, new) for path, new in closest.differences[name].items() if path not in unset)
        # Files that other resources match exactly are the deployed ones, whatever was done to this one by hand.
        is_deployed = is_closer and bool(closest.exact)
        if is_deployed or all(path in shared and shared[path] in (new, _UNKNOWN) for path, new in others):
            close.add(name)
    root.baselines.record(close, closest.snapshot, root.state)
    return close


def _record_last_applied(root: RootSession, trials: list[_Trial], missing: set[str]) -> set[str]:
    """Gives a resource that was changed by hand, and that no other files match, the files that last did."""
    found = set()
    for trial in (trial for trial in trials if trial.snapshot):
        records = ((name, root.baselines.records.get(name)) for name in missing & trial.differences.keys())
        own = {name for name, record in records if record and record.snapshot == trial.snapshot}
        root.baselines.record(own, trial.snapshot, root.state)
        found |= own
    return found


def _record_unedited(task: Task, trials: list[_Trial], missing: set[str]) -> set[str]:
    """Takes today's files for the old ones, if git shows that the change being deployed lies outside this root.

    Where they set a value that is known, git must also show that the root never had other files.
    """
    root, today = task.root, next((trial for trial in trials if trial.snapshot), None)
    newest = next((trial for trial in trials if trial.is_commit), None)
    files = planner.capture(task) if today and missing else None
    commits = from_git.recent_commits(task, files) if files else []
    top = root.workdir.repository if commits else None
    if not (today and top and newest and newest.is_todays and git.has_later_change(top, commits[0])):
        return set()
    has_no_other = all(trial.is_todays for trial in trials) and len(commits) < from_git.COMMITS_TRIED
    own = {name: found for name, found in today.differences.items() if name in missing}
    same = {name for name, found in own.items() if has_no_other or all(new is _UNKNOWN for new in found.values())}
    root.baselines.record(same, today.snapshot, root.state)
    return same


def _digests(snapshot: Snapshot) -> dict[str, str]:
    return {name: file.digest for name, file in snapshot.files.items()}


def _candidates(task: Task, missing: set[str]) -> Iterator[Callable[[], _Candidate]]:
    root = task.root

    def stored(name: str) -> _Candidate:
        checkout = Checkout(task, root.records.snapshots.load(name))
        checkout.initialise()
        return _Candidate(checkout, lambda _: name)

    def with_earlier_inputs() -> _Candidate:
        files = todays_files(task)
        checkout = Checkout(task, structs.replace(files, variables=plain(root.inputs.at_start)))
        checkout.initialise()
        return _Candidate(checkout, lambda saved: planner.save_snapshot(root, files, saved.plan), is_todays=True)

    def committed(commit: str, today: Snapshot) -> _Candidate:
        checkout = from_git.check_out(task, commit)
        is_same = checkout.has_todays_inputs and _digests(checkout.snapshot) == _digests(today)
        return _Candidate(checkout, lambda saved: from_git.save_snapshot(task, checkout, saved.plan), is_same, True)

    records = root.baselines.records
    earlier = Counter(snapshot for name in missing if name in records and (snapshot := records[name].snapshot))
    yield lambda: _Candidate(root, lambda saved: saved.snapshot, is_todays=True)
    if root.inputs.at_start != root.inputs.values:
        yield with_earlier_inputs
    yield from (partial(stored, name) for name, _ in earlier.most_common(_SNAPSHOTS_TRIED))
    if files := planner.capture(task):
        yield from (partial(committed, commit, files) for commit in from_git.recent_commits(task, files))
