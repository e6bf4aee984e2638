"""What a replacement can take with it, as a namespace takes its releases and a database its grants.

The engine plans no change for those: it finds them gone only when it next refreshes them.
"""

from collections.abc import Container, Iterable

from tfstages.config import data_holding
from tfstages.model import address as addresses
from tfstages.model import values
from tfstages.model.commands import Retry
from tfstages.model.resources import ResourceChange
from tfstages.model.review import Review
from tfstages.model.run import NetChange
from tfstages.model.stages import Stage
from tfstages.model.text import labelled, listing, named
from tfstages.model.used_objects import UsedObjects
from tfstages.runner.root.containers import FILE_TYPES, can_vanish, containers
from tfstages.runner.root.task import Task
from tfstages.runner.stage_plans import repeats
from tfstages.terraform.plan import Plan


def replaced_by(task: Task, plan: Plan) -> list[str]:
    """Returns the objects that a plan replaces, and that others could live in."""
    return containers(
        task, (change.address for change in plan.changes if change.action == "replace" and change.destroys)
    )


def replaced_in_run(task: Task, root: str) -> list[NetChange]:
    """Returns what the run has replaced in a root, or has deleted and may be about to make again."""
    run = task.job.current_run
    changes = run.changes_in(root) if run else []
    return [net for net in changes if not net.is_undone and {"replaced", "deleted"}.intersection(net.kinds)]


def inside(task: Task, replaced: Iterable[str], among: Iterable[str] | None = None) -> dict[str, str]:
    """Returns the objects in the state that depend on these, each with one that it depends on."""
    root, gone = task.root, list(replaced)
    if not gone:
        return {}
    index, found = UsedObjects(gone), {}
    # The state does not record what a provider is configured from by way of a file.
    blocks = {addresses.block_of(name): name for name in gone}
    connected = {
        user: blocks[one] for need in root.wiring.needs for one in need.sources & blocks.keys() for user in need.users
    }
    for address in root.state.managed if among is None else among:
        item = root.state.managed.get(address)
        if item and (cause := index.used_by(address, item.depends_on) or connected.get(addresses.block_of(address))):
            found[address] = cause
    return found


def at_risk(task: Task, replaced: list[NetChange], among: Iterable[str] | None = None) -> dict[str, str]:
    """Returns the same for replacements in the run, less the objects that the run has written since."""
    run, label = task.job.current_run, task.root.label
    held = set(containers(task, (net.address for net in replaced)))
    by_step: dict[object, list[NetChange]] = {}
    for net in replaced:
        if net.address in held:
            by_step.setdefault(net.last_changed, []).append(net)
    found, candidates = {}, None if among is None else list(among)
    for together in by_step.values():
        step = together[0].last_changed
        for address, cause in inside(task, (net.address for net in together), candidates).items():
            own = run.not_undone((label, address)) if run else None
            if not (own and own.last_changed and step and own.last_changed >= step):
                found[address] = cause
    return found


def is_loss(drift: ResourceChange) -> bool:
    """Whether a refresh found an object gone, or found it with fewer values and no new one, as a grant can be."""
    if drift.action == "delete":
        return True
    before, after = ({str(leaf) for leaf in values.leaves(side) if leaf} for side in (drift.before, drift.after))
    return after < before


def losses(task: Task, plan: Plan) -> dict[str, str]:
    """Returns the drift that a plan puts right and that the run's own replacements explain, each with its cause."""
    root, stages = task.root, task.job.stages
    drifted = [change.address for change in plan.changes if change.address in plan.drift and change.action != "delete"]
    if not drifted:
        return {}
    found = at_risk(task, replaced_in_run(task, root.label), drifted)
    earlier = dict.fromkeys(stage.root for stage in stages.upstream(task.stage.name)) if task.stage else {}
    causes = (
        labelled(label, net.address)
        for label in earlier
        if label != root.label
        for net in replaced_in_run(task, label)
        if net.last_changed and not addresses.type_of(net.address).startswith(("random_", "time_", "tls_", *FILE_TYPES))
    )
    if cause := next(causes, None):
        found = {name: cause for name in drifted if is_loss(plan.drift[name])} | found
    return found


def stages_after(task: Task) -> list[Stage]:
    """Returns the stages of other roots that come after this root's. What is in them may live in its objects."""
    own = [task.stage.name] if task.stage else [stage.name for stage in task.root.stages]
    return [stage for stage in task.job.stages.downstream(*own) if stage.root != task.root.label]


def explain(task: Task, plan: Plan, review: Review, asked: Container[str]) -> None:
    """Says in a review what its replacements may take with them, and which of its changes make up for such a loss."""
    _explain_losses(task, plan, review)
    if not (replaced := replaced_by(task, plan)):
        return
    renewed = {change.address for change in plan.changes if change.action != "update"}
    exposed = {
        name: cause for name, cause in inside(task, replaced).items() if can_vanish(name) and name not in renewed
    }
    if exposed:
        review.warnings.append(_warning(task, exposed, asked))
    if later := [stage.written_name for stage in stages_after(task)]:
        review.notes.append(
            f"Whatever {named('stage', list(dict.fromkeys(later)), 4)} put inside {listing(replaced, 2)} may be lost "
            "with it, and is looked for afterwards."
        )


def _warning(task: Task, exposed: dict[str, str], asked: Container[str]) -> str:
    root, stages = task.root, task.job.stages
    nouns = {name: data_holding.noun_for(stages, name, None, root.attributes.get(name)) for name in exposed}
    names = [f"{name} (and its data)" for name in exposed if nouns[name]] + [
        name for name in exposed if not nouns[name]
    ]
    text = (
        f"Replacing {listing(exposed.values(), 3)} may take with it: {listing(names, 12)}.\n"
        "What is lost is made again, after a review of its own."
    )
    owners = dict.fromkeys(stages.stage(owner) for name in exposed if (owner := root.ownership.owner(name)))
    own = task.stage.written_name if task.stage else None
    unasked = [stage.name for stage in owners if stage.name not in asked and stage.written_name != own]
    if unasked and not isinstance(task.job.command, Retry):
        text += f" In {named('stage', unasked)}, which you did not ask for, that waits for the next apply."
    return text


def _explain_losses(task: Task, plan: Plan, review: Review) -> None:
    if not (lost := losses(task, plan)):
        return
    index = UsedObjects(lost)
    for change in review.changes:
        if cause := lost.get(change.address):
            fate = "it is gone" if plan.drift[change.address].action == "delete" else "it has lost its settings"
            change.reason, change.drift, change.drift_diff = f"{fate}, after the replacement of {cause}", [], []
        item = task.root.state.managed.get(change.address)
        follows = item and not change.destroys and index.used_by(change.address, item.depends_on)
        if (cause or follows) and change.reach == repeats.SECOND_TIME:
            change.reach, change.wider = "", False
