"""Plans a stage, or some of its resources, and labels whatever else the plan changes."""

from dataclasses import dataclass

from tfstages.model import address as addresses
from tfstages.model.commands import Apply, Retry
from tfstages.model.errors import Refused
from tfstages.model.review import Change, Review
from tfstages.model.stages import Stage
from tfstages.model.text import duration, headed, listing
from tfstages.records.checkpoints import OwedReplacement
from tfstages.runner.approval import data_loss, rollout
from tfstages.runner.approval.proposal import Proposal, described
from tfstages.runner.approval.review import describe_outputs
from tfstages.runner.job.exclusions import Holding
from tfstages.runner.pipeline import moved_blocks
from tfstages.runner.pipeline.carry_out import carry_out
from tfstages.runner.planning import owed_replacements, state_metadata
from tfstages.runner.planning.holding_back import outputs, plans
from tfstages.runner.planning.holding_back import stages as held_stages
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots import reversibility
from tfstages.runner.stage_plans import (
    consequences,
    drift,
    input_checks,
    lost_replacements,
    repeats,
    target_checks,
    widening,
)
from tfstages.runner.stage_plans.repeats import RunPlan
from tfstages.terraform.engine import EVERYTHING, EngineError, PlanRequest


@dataclass(frozen=True)
class Scope:
    """What the operator asked for. A change beyond it is out of scope."""

    stages: frozenset[str]
    resources: tuple[str, ...] = ()
    followers: frozenset[str] = frozenset()  # blocks that depend on a tainted resource


def request_for(task: Task) -> PlanRequest:
    """Returns the request that plans the task's whole stage."""
    assert task.stage
    return PlanRequest(None if task.stage.is_rest else tuple(task.root.ownership.targets[task.stage.name]))


def plan(task: Task, request: PlanRequest, *, named: tuple[str, ...] = (), trial: bool = False) -> RunPlan:
    """Plans a request as part of the run: with the replacements that are owed, and without repeats."""
    return repeats.plan(task, owed_replacements.added_to(request, task), named=named, trial=trial)


def held_back(task: Task) -> Holding:
    """Returns what the run's exclusions hold back in the root now."""
    return repeats.held_back(task, tuple(owed_replacements.due(task))) if task.job.excluded else Holding()


def is_all_held_back(task: Task) -> bool:
    """Whether a stage with commands or gates stays empty, since the creation of all its resources is held back."""
    stage = task.stage
    if not (stage and stage.runs_commands):
        return False
    try:
        return held_stages.leaves_stage_empty(task, held_back(task))
    except EngineError:  # Its `before` commands may write the files.
        return False


def foresee_closing(task: Task) -> SavedPlan | None:
    """Returns a plan that shows what the root's closing plan will write, unless its last stage does that work."""
    if (held := held_back(task)) and held.survey.is_whole:
        whole = repeats.with_held(task, owed_replacements.added_to(EVERYTHING, task))
        return outputs.without_held(whole.saved, held)
    return None if task.root.stages[-1].is_rest else plan(task, EVERYTHING, trial=True).saved


def plan_outputs_beside(task: Task, held: Holding) -> RunPlan:
    """Returns the last plan of a root that holds changes back: of the outputs that no target reaches, or of nothing."""
    saved = outputs.plan_for_the_rest(task, held)
    return RunPlan(saved) if saved else plan(task, EVERYTHING, trial=True)


def propose_moves(task: Task, moved: tuple[str, ...]) -> Proposal:
    """Returns the proposal for pending moves, after checking the stages' keys as on any first plan."""
    proposal = moved_blocks.propose(task, moved)
    plans.refuse_if_held(task, proposal.changes)
    target_checks.check_keys(proposal.task, proposal.saved.plan)
    reversibility.mark(proposal.task, proposal.saved, proposal.review)
    return proposal


def settle_moves(task: Task) -> None:
    """Makes the root's pending moves before its first stage."""
    if task.root.progress.has_settled_moves:
        return
    task.root.progress.has_settled_moves = True
    if moved := moved_blocks.pending(task):
        carry_out(lambda: propose_moves(task, moved))


def propose(task: Task, request: PlanRequest, scope: Scope, title: str) -> Proposal:
    """Plans a request in the task's stage, and returns it with its review."""
    stage = task.stage
    narrow = plan(task, request, named=scope.resources)
    if isinstance(task.job.command, Retry):
        _refuse_if_waiting(task, task.job.command.addresses)
    target_checks.check_keys(
        task, narrow.saved.plan, stage if stage and request in (request_for(task), EVERYTHING) else None
    )
    widened = widening.widen(task, owed_replacements.added_to(request, task), narrow, scope.resources)
    run_plan, saved, due = widened.run_plan, widened.run_plan.saved, owed_replacements.due(task)
    input_checks.refuse_secret_keys(task.root, saved.plan.changes)
    drift.announce(task, saved.plan)
    review = Review(title, stage=task.stage_name, changes=described(task, saved), warnings=list(task.root.warnings))
    review.warnings += widened.warnings
    review.concerns += [*widened.concerns, *(task.root.concerns if review.changes else ())]
    if any(change.destroys for change in review.changes) and task.root.prevents_destroy:
        review.concerns.append(f"the unit {task.root.label} has `prevent_destroy`, and this destroys something in it")
    for raw, change in zip(saved.plan.changes, review.changes, strict=True):
        _label(task, change, scope, joined=raw.address in widened.joined)
        if raw.address in due and raw.reason == "replace_by_request" and raw.address not in request.replace:
            change.reason = due[raw.address].reason
        if raw.address in run_plan.repeated and not raw.deposed:
            change.reach, change.wider = repeats.SECOND_TIME, True
    held = plans.latest(task)
    review.held_back = list(held.changes)
    review.can_hold_back = isinstance(task.job.command, Apply | Retry) and not scope.resources
    owes = _announce_later_replacements(task, [o for o in widened.owes if o.address not in held.reasons], scope, review)
    if held.reasons:  # A `replace_triggered_by` that this plan fires has to outlast the run.
        triggered = lost_replacements.caused_by(task, saved.plan, None, is_complete=False)
        owes += [owed for owed in triggered if owed.address in held.reasons]
    review.outputs = describe_outputs(saved.plan.outputs, task.job.secrets)
    if run_plan.pinned:
        pinned = listing(sorted(run_plan.pinned))
        review.notes.append(f"Still different, but this run has applied it once and does not apply it again: {pinned}.")
    if not (review.changes or review.outputs):
        review.metadata = state_metadata.describe(saved)
    if stage and not stage.auto and not scope.resources:
        _refuse_later_stages(task, stage, [c for c in review.changes if c.address not in widened.joined])
    if review.changes:
        reversibility.mark(task, saved, review)
        _warn_of_provider_sources(task, review)
        if stage and stage.rollback_on_failure and not scope.resources:
            which = f"any round of stage {stage.auto}" if stage.auto else "this stage"
            review.notes.append(
                f"If {which} fails, the updates that this command has made in it are reverted and its creations "
                "removed, without asking (on_failure: rollback)."
            )
            if task.root.inputs.has_changed:
                review.notes.append("What comes from a changed input goes back only if its source does.")
    if stage and stage.watch and review.changes and not stage.is_round:
        review.notes.append(
            f"Then it is watched for {duration(stage.watch.seconds)}: {headed(stage.watch.check.command)}"
        )
    if not scope.resources:
        rollout.explain(task, review)
    consequences.explain(task, run_plan, review, scope.stages)
    return Proposal(
        task, saved, "metadata" if review.metadata else "apply", review, run_plan.checkout, owes, widened.skipped
    )


def _refuse_if_waiting(task: Task, named: tuple[str, ...]) -> None:
    """Raises Refused if a resource that a retry names has to wait for something that its run holds back."""
    for address, reason in plans.latest(task).reasons.items():
        if addresses.covered(named, address):
            excluded = listing(task.job.excluded)
            raise Refused(f"{address} waits, since {reason}. This run holds back {excluded}: name that too to take it.")


def _announce_later_replacements(
    task: Task, owes: list[OwedReplacement], scope: Scope, review: Review
) -> list[OwedReplacement]:
    """Adds the owed replacements to the review, and returns those to record."""
    job, recorded = task.job, []
    for item in owes:
        owner = task.root.ownership.owner(item.address)
        # Once the value is known, the replacement may turn out to be needless, so it is forced only where it can be.
        is_forbidden = job.command.no_destroy or job.stages.protects(item.address)
        if item.run is not None and (is_forbidden or owner not in scope.stages):
            why = "replacing it is forbidden" if is_forbidden else "its stage was not asked for"
            review.notes.append(
                f"One plain apply would replace {item.address} for a value that is not known yet. "
                f"Since {why}, that comes up only if the value really changes."
            )
            continue
        recorded.append(item)
        review.later.append(Change(item.address, "replace", task.root.label, owner, reason=item.reason))
        data_loss.mark_by_state(task, review.later[-1])
    return recorded


def _label(task: Task, change: Change, scope: Scope, *, joined: bool) -> None:
    """Says why a change is in the plan if it was not asked for, and whether that puts it out of scope."""
    stage, owner = task.stage, change.stage
    if addresses.covered(scope.resources, change.address):
        return
    if addresses.block_of(change.address) in scope.followers:
        change.reach, change.wider = "it depends on what is replaced", change.destroys
    elif joined:
        change.reach = "joins this plan to keep the delete order"
        if owner and owner not in scope.stages:
            change.reach, change.wider = f"{change.reach}; stage {owner} was not asked for", True
        elif stage and owner and (gate := _gate_between(task, stage.name, owner)):
            change.reach, change.wider = f"{change.reach}; it skips the gate of stage {gate}", True
    elif stage and not scope.resources and owner and _is_own(task, stage, owner):
        return
    elif task.root.ownership.named_owner(change.address) is None:
        change.reach = "a dependency, in no stage" if owner is None else f"a dependency, taken from the rest ({owner})"
    else:
        change.reach, change.wider = f"a dependency, from stage {owner}", owner not in scope.stages
    if scope.resources and change.destroys and (scope.followers or not joined):
        change.wider = True


def _is_own(task: Task, stage: Stage, owner: str) -> bool:
    """Whether `owner` is this stage, or another round of the same automatic one."""
    return owner == stage.name or (stage.auto is not None and task.job.stages.stage(owner).auto == stage.auto)


def _gate_between(task: Task, earlier: str, later: str) -> str | None:
    stages = task.job.stages
    passed = stages.upstream(earlier)
    return next((stage.name for stage in stages.upstream(later) if stage.has_checks and stage not in passed), None)


def _refuse_later_stages(task: Task, stage: Stage, changes: list[Change]) -> None:
    stages, ownership = task.job.stages, task.root.ownership
    later = [
        f"{change.address} (stage {owner})"
        for change in changes
        if (owner := ownership.named_owner(change.address)) and stages.position(owner) > stages.position(stage.name)
    ]
    if later and not task.job.command.allow_wider:
        raise target_checks.pulls_in_later(task, stage, later)


def _warn_of_provider_sources(task: Task, review: Review) -> None:
    replaced = [change for change in review.changes if change.action == "replace"]
    for change in replaced:
        if addresses.block_of(change.address) in task.root.provider_sources:
            change.warning = "a provider is configured from this: what lives in it will be lost, and made again"
