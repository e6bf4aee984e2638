"""Proves baselines before a run's first change, and says for each change whether it can be undone."""

import contextlib
import json
from collections import Counter
from collections.abc import Callable, Iterator

from tfstages.model import address as addresses
from tfstages.model.errors import Refused
from tfstages.model.resources import ResourceChange
from tfstages.model.review import Reversibility, Review
from tfstages.model.text import count
from tfstages.runner import from_git, git
from tfstages.runner.approval import is_protected
from tfstages.runner.baselines import proves
from tfstages.runner.path import record_baselines
from tfstages.runner.planner import Planned, Planner
from tfstages.runner.private_copy import PrivateCopy
from tfstages.runner.sources import CONFIGURATION
from tfstages.store import checkpoints
from tfstages.store.checkpoints import Unrecorded
from tfstages.terraform.engine import EngineError, PlanRequest

_KEPT_CONFIGURATIONS_TRIED = 3
Candidate = Callable[[PlanRequest], tuple[Planned, str | None]]


def mark(planner: Planner, planned: Planned, review: Review) -> None:
    record_baselines(planner, planned)
    if not planner.baselines_searched:
        planner.baselines_searched = True
        _search(planner)
    suspects = {item.address for item in checkpoints.load(planner.deployment.files.may_exist, list[Unrecorded]) or ()}
    for raw, change in zip(planned.plan.changes, review.changes, strict=True):
        change.way_back = _way_back(planner, planned, raw)
        if change.address in suspects and change.action in ("create", "replace"):
            change.warning = "an interrupted run may have made this already, outside the state"
    unproven = [c for c in review.changes if c.way_back == "none" and c.action in ("update", "replace", "delete")]
    if unproven:
        review.notes.append(
            f"A rollback could not undo {count(len(unproven), 'change')} here. "
            "`tfstages rollback --to REV` can try a commit that you name."
        )


def _way_back(planner: Planner, planned: Planned, change: ResourceChange) -> Reversibility:
    job, name = planner.job, change.previous or change.address
    touch = job.run.standing((planner.label, name)) if job.board.joined else None
    earlier = touch.net if touch else None
    if change.importing or change.action == "move" or earlier == "imported":
        return "kept"
    if change.deposed or change.action == "forget" or change.forgets_old:
        return "none"
    protected = is_protected(job.stages, change.address)
    if earlier in ("created", "lost", "nothing") or (change.action == "create" and earlier != "deleted"):
        return "none" if protected else "removable"
    baseline = touch.baseline if touch and earlier != "moved" else planner.baselines.of(name, planned.state)
    if baseline is None or _holds_own_folder(planner, change, baseline):
        return "none"
    return "restorable" if change.action == "update" and earlier not in ("replaced", "deleted") else "new_identity"


def _holds_own_folder(planner: Planner, change: ResourceChange, baseline: str) -> bool:
    """`abspath(path.root)` gives another value in a copy, so a rollback will refuse."""
    if json.dumps(planner.deployment.root.dir)[1:-1] not in json.dumps(change.before):
        return False
    snapshots = planner.sources.snapshots
    files = [file for name, file in snapshots.load(baseline).files.items() if name.endswith(CONFIGURATION)]
    return any(b"abspath(" in snapshots.content(file) for file in files)


def _search(planner: Planner) -> None:
    """A configuration is a resource's baseline if, planned against the state as it stands, it changes nothing in it."""
    job, baselines, state = planner.job, planner.baselines, planner.deployment.state
    touched = (
        {key[1] for key in job.run.touches if job.run.standing(key) and key[0] == planner.label}
        if job.board.joined
        else set()
    )
    doubtful = {name for name in state.managed if name not in touched and not baselines.of(name, state)}
    if not doubtful:
        return
    head = git.head(planner.sources.root) or "no commit"
    unproven = {name for name in doubtful if not (record := baselines.valid(name, state)) or record.searched != head}
    if not unproven:
        return
    job.say(f"Looking for a configuration that describes {count(len(unproven), 'existing resource')}, for a way back.")
    for candidate in _candidates(planner, unproven):
        with contextlib.suppress(EngineError, Refused):
            planned, snapshot = candidate(PlanRequest(tuple(sorted(set(map(addresses.resource_of, unproven))))))
            proven = {c.address for c in planned.plan.considered if snapshot and c.address in unproven and proves(c)}
            baselines.record(proven, snapshot, planned.state)
            unproven -= proven
        if not unproven:
            return
    baselines.record(unproven, None, state, searched=head)


def _candidates(planner: Planner, unproven: set[str]) -> Iterator[Candidate]:
    def today(request: PlanRequest) -> tuple[Planned, str | None]:
        planned = planner.plan(request, trial=True)
        return planned, planned.snapshot

    def kept(name: str) -> Candidate:
        def attempt(request: PlanRequest) -> tuple[Planned, str | None]:
            copy = PrivateCopy(planner, planner.sources.snapshots.load(name))
            copy.initialise()
            return planner.plan(request, engine=copy.engine, trial=True), name

        return attempt

    records = planner.baselines.records
    in_doubt = Counter(snapshot for name in unproven if name in records and (snapshot := records[name].snapshot))
    yield today
    yield from (kept(name) for name, _ in in_doubt.most_common(_KEPT_CONFIGURATIONS_TRIED))
    if files := planner.capture():
        for commit in from_git.recent_commits(planner, files):
            yield from_commit(planner, commit)


def from_commit(planner: Planner, commit: str) -> Candidate:
    def attempt(request: PlanRequest) -> tuple[Planned, str | None]:
        if (today := planner.capture()) is None:
            raise Refused("the configuration is over the checkpoint limit")
        copy = from_git.Commit(planner, commit).copy(today)
        planned = planner.plan(request, engine=copy.engine, trial=True)
        return planned, planner.keep(from_git.as_snapshot(planner, copy), planned.plan)

    return attempt
