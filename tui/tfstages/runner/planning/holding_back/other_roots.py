"""What has to wait in one root because of what is held back in another."""

from tfstages.model import address as addresses
from tfstages.model import events
from tfstages.model.review import WHOLE_STAGE, HeldChange
from tfstages.model.stages import Input, Stage
from tfstages.model.text import labelled
from tfstages.runner.job.job import Job
from tfstages.runner.planning.holding_back.waiting import Waiting
from tfstages.runner.root.input_users import texts_in
from tfstages.runner.root.task import Task

_REMOTE_STATE = "data.terraform_remote_state."


def recorded(job: Job) -> dict[str, events.HeldBack]:
    """Returns what is held back in each root. A retry knows that of the earlier stages only from its run."""
    run = job.current_run
    return (run.held_back if run else {}) | job.ledger.held_back


def name_of(change: HeldChange) -> str:
    """Returns what a sentence calls a held change."""
    return f"stage {change.stage}" if change.address == WHOLE_STAGE else labelled(change.root, change.address)


def held_up_to(job: Job, stages: list[Stage], besides: str) -> HeldChange | None:
    """Returns a change that is held back in these stages or before them, in another root than `besides`."""
    held = [change for root, one in recorded(job).items() if root != besides for change in one.changes]
    if not (held and stages):
        return None
    earlier = [*stages, *job.stages.upstream(*(stage.name for stage in stages))]
    names, roots = {stage.name for stage in earlier}, {stage.root for stage in earlier}
    # A round may have been renamed since, and an output is in no stage.
    found = (c for c in held if c.stage in names or (c.root in roots and c.stage not in job.stages.needs))
    return min(found, key=lambda change: bool(change.reason), default=None)


def is_held(job: Job, one: Input) -> bool:
    """Whether an input comes from something that is held back."""
    held = recorded(job).get(job.stages.stage(one.stage).root)
    return held is not None and one.output in held.outputs


def reason_for(one: Input) -> str:
    """Returns why something that reads this input waits."""
    return f"its input {one.variable} comes from {one.source}, which waits"


def has_a_say(task: Task) -> bool:
    """Whether another root holds back something that may matter in this one."""
    job, label = task.job, task.root.label
    is_needed = any(user.is_excluded for user in job.exclusions.users_of(label))
    return is_needed or held_up_to(job, task.root.stages, label) is not None


def hold_for_earlier(task: Task, waiting: Waiting) -> None:
    """Holds back what depends on a change that an earlier root holds back."""
    job, root, pending = task.job, task.root, waiting.holding.survey.pending
    if not (first := held_up_to(job, root.stages, root.label)):
        return
    for one in root.inputs.in_effect:
        if is_held(job, one):
            waiting.hold_users_of(f"var.{one.variable}", reason_for(one))
    doubt = f"it may depend on {name_of(first)}"
    for block in sorted(block for block in root.graph.resources if _REMOTE_STATE in block):
        waiting.hold_users_of(block, doubt)
    # The files no longer say which inputs these have read.
    waiting.hold({name: doubt for name in pending if addresses.block_of(name) not in root.graph.resources})
    # With no input from a root that it needs, nothing says which of a stage's resources need it.
    sources = {job.stages.stage(one.stage).root for one in job.stages.inputs_of(root.label)} | {root.label}
    for position, stage in enumerate(root.stages):
        needed = [one for one in map(job.stages.stage, job.stages.needs[stage.name]) if one.root not in sources]
        if cause := held_up_to(job, needed, root.label):
            free = {earlier.name for earlier in root.stages[:position]}
            reason = f"its stage comes after {name_of(cause)}"
            waiting.hold({name: reason for name in pending if root.ownership.owner(name) not in free})
            return


def hold_for_later(task: Task, waiting: Waiting) -> None:
    """Holds back the destruction of what is still used by a later root's resource that will be held back."""
    root, holding = task.root, waiting.holding
    survey, users = holding.survey, task.job.exclusions.users_of(root.label)
    # An object that has left the files has left the graph too, but its ID is still in an output and in its user.
    every = {name: texts_in(value) for name, value in root.state.outputs.items()}
    changing = {name: texts for name, texts in every.items() if name in survey.outputs or not survey.is_whole}
    while users:
        held = {(root.label, name) for name in holding.outputs}
        stuck = [user for user in users if user.is_excluded or user.outputs & held]
        reasons = {}
        for address in sorted(survey.destroyed.keys() - holding.instances):
            # A replacement takes along what lives in the old object, even if the output, such as a name, stays.
            outputs = every if survey.pending[address] == "replace" else changing
            fed = {(root.label, name) for name in root.graph.outputs([addresses.block_of(address)]) & outputs.keys()}
            texts = survey.destroyed[address] & frozenset[str]().union(*outputs.values())
            if user := next((user for user in stuck if user.outputs & fed or user.texts & texts), None):
                reasons[address] = f"{user.name} still uses it"
        if not reasons:
            return
        waiting.hold(reasons)
