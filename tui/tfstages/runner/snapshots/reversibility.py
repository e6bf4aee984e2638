"""Says, for each change in a review, whether a rollback could undo it."""

import json

from tfstages.model import address as addresses
from tfstages.model.resources import ResourceChange
from tfstages.model.review import Reversibility, Review
from tfstages.model.text import count, listing
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots import baselines, snapshot_code, write_only
from tfstages.terraform.engine import EngineError


def mark(task: Task, saved: SavedPlan, review: Review) -> None:
    """Fills in `way_back` on the review's changes, which must be the plan's, in the same order."""
    root = task.root
    baselines.record_unchanged(root, saved)
    baselines.search(task)
    suspects = {item.address for item in root.records.may_exist.load() or ()}
    for raw, change in zip(saved.plan.changes, review.changes, strict=True):
        change.way_back = _reversibility(task, saved, raw)
        if change.address in suspects and change.action in ("create", "replace"):
            change.warning = "an interrupted run may have made this already, outside the state"
    if unmatched := [c for c in review.changes if c.way_back == "none" and (c.action == "update" or c.destroys)]:
        review.notes.append(
            f"A rollback could not undo {count(len(unmatched), 'change')} here. "
            "`tfstages rollback --to REV` can try a commit that you name."
        )
    for raw, change in zip(saved.plan.changes, review.changes, strict=True):
        if change.way_back in ("restorable", "new_identity"):
            try:
                if obstacle := _what_cannot_come_back(task, saved, raw):
                    change.way_back, change.warning = "none", obstacle
            except EngineError:
                change.way_back = None
                change.warning = "whether a rollback could undo this is not known: the provider's schema cannot be read"


def _reversibility(task: Task, saved: SavedPlan, change: ResourceChange) -> Reversibility:
    root, run, name = task.root, task.job.ledger.joined_run, change.previous or change.address
    net = run.not_undone((root.label, name)) if run else None
    earlier = net.kind if net else None
    has_vanished = change.action == "create" and earlier is None and name in saved.state.managed
    if change.importing or earlier == "imported" or has_vanished:
        return "kept"
    if change.deposed and earlier == "replaced":
        return "new_identity"
    if change.deposed or change.action == "forget" or change.forgets_old:
        return "none"
    if earlier in ("created", "lost", "nothing") or (change.action == "create" and earlier != "deleted"):
        return "none" if task.job.stages.protects(change.address) else "removable"
    baseline = net.baseline if net and earlier != "moved" else root.baselines.of(name, saved.state)
    if baseline is None or _holds_own_folder(task, change, baseline):
        return "none"
    return (
        "restorable"
        if change.action in ("update", "move") and earlier not in ("replaced", "deleted")
        else "new_identity"
    )


def _holds_own_folder(task: Task, change: ResourceChange, baseline: str) -> bool:
    """Whether the resource may use `abspath(path.root)`, which has another value in a checkout."""
    if json.dumps(task.root.definition.dir)[1:-1] not in json.dumps(change.before):
        return False
    snapshots = task.root.records.snapshots
    return snapshot_code.may_hold(snapshots, snapshots.load(baseline), snapshot_code.is_absolute_path)


def _what_cannot_come_back(task: Task, saved: SavedPlan, change: ResourceChange) -> str | None:
    """Returns a warning about the attributes of a change that its baseline could not put back."""
    root, block = task.root, saved.plan.blocks.get(addresses.block_of(change.address), {})
    if names := write_only.sent_by(root, change, block):
        return f"write-only {listing(names)} is not in the state, so a rollback cannot verify its old value"
    if (
        change.action != "update"
        or (baseline := root.baselines.of(change.previous or change.address, saved.state)) is None
    ):
        return None
    earlier = root.records.snapshots.load(baseline).arguments.get(addresses.block_of(change.previous or change.address))
    changed = {str(found.path[0]) for found in change.differences() if found.path and not found.unknown}
    newly_set = set() if earlier is None else changed.intersection(block.get("expressions", ())) - set(earlier)
    if newly_set and (sticky := sorted(newly_set.intersection(root.schema_of(change.address).optional_computed))):
        return f"{listing(sticky)} was not set before, and the provider keeps the new value if a rollback unsets it"
    return None
