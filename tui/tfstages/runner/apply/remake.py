"""After a replacement, refreshes what depended on the old object, and makes again what went with it."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from tfstages.model import address as addresses
from tfstages.model.errors import Failed
from tfstages.model.run import NetChange
from tfstages.model.stages import Stage
from tfstages.model.text import labelled, listing
from tfstages.runner.apply import rounds
from tfstages.runner.apply.attempts import with_retries
from tfstages.runner.approval.proposal import Proposal
from tfstages.runner.job.job import Job
from tfstages.runner.pipeline.carry_out import carry_out
from tfstages.runner.root.containers import can_vanish, containers
from tfstages.runner.root.registry import Roots
from tfstages.runner.root.task import Task
from tfstages.runner.stage_plans import drift, next_round, stage_plan, vanishing
from tfstages.runner.stage_plans.next_round import NoProgress
from tfstages.runner.stage_plans.stage_plan import Scope
from tfstages.terraform.engine import EngineError, PlanRequest

TITLE = "Make again what was lost"


class Missing(NamedTuple):
    """What a refresh has found lost in one stage, or in none."""

    task: Task
    lost: list[str]
    error: str = ""  # why it could not be refreshed


def in_stage(applied: Proposal, scope: Scope) -> Proposal:
    """Makes again what a stage's last step took from that stage or an earlier one. Returns the last proposal."""
    while replaced := set(vanishing.replaced_by(applied.task, applied.saved.plan)):
        task = applied.task
        nets = [net for net in vanishing.replaced_in_run(task, task.root.label) if net.address in replaced]
        exposed = [name for name in vanishing.at_risk(task, nets) if _is_due(task, name, scope)]
        try:
            lost = _find_lost(task, exposed)
        except EngineError as error:
            task.report.errors(error.errors)
            raise Failed(f"What depends on {listing(sorted(replaced), 3)} may be lost. {error}") from None
        if not lost:
            break
        applied = make_again(task, lost, scope)
    return applied


def _is_due(task: Task, address: str, scope: Scope) -> bool:
    """Whether an object is in the task's stage, or in an earlier one that was asked for and so has had its turn."""
    stages, owner = task.job.stages, task.root.ownership.owner(address)
    if owner is None or task.stage is None:
        return owner is None and task.stage is None
    if stages.stage(owner).written_name == task.stage.written_name:
        return True
    return owner in scope.stages and stages.position(owner) < stages.position(task.stage.written_name)


def _find_lost(task: Task, exposed: Iterable[str], *, only_losses: bool = False) -> list[str]:
    """Refreshes some objects, and returns those that are gone or, unless `only_losses`, have to be put right."""
    if not (names := set(filter(can_vanish, exposed))):
        return []
    task.report.say("Refreshing what a replacement may have taken with it.", verbose=True)
    request = PlanRequest(task.root.state.targets_for(names))
    unplanned: list[str] = []
    if task.stage and task.stage.auto:
        found = next_round.find(task, request)
        task, request = found.task, found.request
        unplanned = [name for name in names if addresses.block_of(name) in task.held.waiting]
    plan = stage_plan.plan(task, request).saved.plan
    is_lost = vanishing.is_loss if only_losses else partial(drift.matters, plan)
    restored = {change.address for change in plan.changes if change.action in ("create", "update", "replace")}
    lost = sorted(name for name in names & restored & plan.drift.keys() if is_lost(plan.drift[name]))
    return [*lost, *unplanned] if lost else []


def make_again(task: Task, lost: list[str], scope: Scope) -> Proposal:
    """Applies lost objects, and those in the same stage that depend on them, since they get new IDs."""
    followers = [name for name in vanishing.inside(task, lost) if _is_due(task, name, scope)]
    request = PlanRequest(task.root.state.targets_for({*lost, *followers}))
    if scope.resources:
        blocks = scope.followers | set(map(addresses.block_of, followers))
        scope = replace(scope, resources=(*scope.resources, *task.root.state.targets_for(set(lost))), followers=blocks)
    task.set_status("planning")
    if task.stage and task.stage.auto:
        return rounds.apply(task.in_stage(task.job.stages.stage(task.stage.auto)), request, scope, TITLE)
    work = partial(carry_out, partial(stage_plan.propose, task, request, scope, TITLE))
    return with_retries(task, task.stage.retry, work) if task.stage else work()


def in_no_stage(task: Task, scope: Scope) -> None:
    """Makes again what the run's replacements took from a root, and that no stage would look at."""
    exposed = [name for name in _exposed(task) if task.root.ownership.owner(name) is None]
    if lost := _find_lost(task, exposed, only_losses=True):
        in_stage(make_again(task, lost, replace(scope, resources=(*scope.resources, *lost))), scope)


def _replaced(task: Task) -> list[NetChange]:
    return [net for net in vanishing.replaced_in_run(task, task.root.label) if net.last_changed]


def _exposed(task: Task) -> dict[str, str]:
    return vanishing.at_risk(task, _replaced(task))


def missing_elsewhere(job: Job, roots: Roots, done: Container[str]) -> Iterator[Missing]:
    """Refreshes, stage by stage, what the run's replacements may have taken from the stages that are not `done`."""
    downstream = _after_a_replacement(roots, done)
    for name in dict.fromkeys(stage.written_name for stage in job.stages.stages if stage.root in roots.opened):
        stage = job.stages.stage(name)
        task = Task(job, roots.opened[stage.root], stage)
        if name in done or not (name in downstream or _replaced(task)):
            continue
        exposed = task.root.state.managed if name in downstream else _exposed(task)
        task.root.inputs.refresh()
        try:
            if lost := _find_lost(task, (one for one in exposed if _is_in(task, stage, one)), only_losses=True):
                yield Missing(task, lost)
        except (EngineError, NoProgress) as error:
            yield Missing(task, [], str(error))
        task.root.set_aside()


def _after_a_replacement(roots: Roots, done: Container[str]) -> set[str]:
    """Returns the stages that are not `done`, and come after another root in which the run has replaced something."""
    found = set()
    for task in roots.tasks():
        if replaced := [net.address for net in _replaced(task)]:
            later = {stage.written_name for stage in vanishing.stages_after(task) if stage.written_name not in done}
            if later and containers(task, replaced):
                roots.with_those_after(task.root.label)
                found |= later
    return found


def _is_in(task: Task, stage: Stage, address: str) -> bool:
    owner = task.root.ownership.owner(address)
    return owner is not None and task.job.stages.stage(owner).written_name == stage.written_name


def leave_for_later(missing: Missing) -> str:
    """Keeps the run open for a stage that has lost something, and returns the remark that says so."""
    task = missing.task
    assert task.stage
    if missing.error:
        return f"Warning: stage {task.stage.name} may have lost something with what was replaced. {missing.error}."
    task.job.ask_for([task.stage.name])
    names = listing(labelled(task.root.label, name) for name in missing.lost)
    return f"Warning: lost with what was replaced, and missing until stage {task.stage.name} is applied: {names}."
