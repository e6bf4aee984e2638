"""`retry`, `retry --taint` and `untaint`."""

import contextlib

from tfstages.model import address as addresses
from tfstages.model import events
from tfstages.model.errors import BadInput, Failed
from tfstages.model.resources import ResourceChange
from tfstages.model.review import Change, Review
from tfstages.model.run import BROKEN
from tfstages.model.stages import Stage
from tfstages.model.text import count, did_you_mean, listing
from tfstages.runner import apply, moves, preflight, staging
from tfstages.runner.approval import Approved, decide
from tfstages.runner.fleet import Fleet
from tfstages.runner.job import Job
from tfstages.runner.path import Proposal, begin_step, carry_out
from tfstages.runner.planner import EVERYTHING, Planner
from tfstages.store.checkpoints import Checkpoint
from tfstages.terraform.engine import EngineError, PlanRequest


def retry(job: Job, fleet: Fleet) -> str:
    fleet.connect_all()
    if job.request.addresses:
        return _Retry(job, fleet).run()
    latest = fleet.latest_run()
    failed = latest[0].failed_stage if latest else None
    if failed is None:
        return "Nothing to retry: the last run has no failed stage."
    return apply.run_stages(job, fleet, [job.stages.stage(failed)])


def _planner_of(job: Job, fleet: Fleet) -> Planner:
    """The root that has every named address."""
    planners = [planner for label, planner in fleet.planners.items() if job.request.root in (None, label)]
    known = [(planner, preflight.known_blocks(planner)) for planner in planners]
    for name in job.request.addresses:
        if not any(addresses.block_of(name) in blocks for _, blocks in known):
            hint = did_you_mean(name, [block for _, blocks in known for block in blocks])
            raise BadInput(f"{name} names nothing in the configuration or the state.{hint}")
    having = [planner for planner, blocks in known if blocks.issuperset(map(addresses.block_of, job.request.addresses))]
    if len(having) != 1:
        labels = listing(label or "." for label in fleet.planners)
        raise BadInput(f"These addresses are not in exactly one root. Choose one with --root: {labels}.")
    return having[0]


class _Retry:
    """Some resources afresh, stage by stage. With a taint, their dependents too."""

    def __init__(self, job: Job, fleet: Fleet) -> None:
        self._job = job
        self._fleet = fleet
        self._planner = _planner_of(job, fleet)
        self._deployment = self._planner.deployment
        self._named = job.request.addresses
        self._title = f"{'Taint and retry' if job.request.taint else 'Retry'} {listing(self._named, 2)}"

    def run(self) -> str:
        job, planner = self._job, self._planner
        preflight.check(planner)
        self._fleet.join([])
        moves.settle(planner)
        state = self._deployment.state
        replace = tuple(name for name in state.managed if job.request.taint and addresses.covered(self._named, name))
        followers = self._followers(replace)
        owners = {stage.name for name in self._named if (stage := self._stage_of(name))}
        scope = staging.Scope(frozenset(owners), self._named, frozenset(map(addresses.block_of, followers)))
        groups = self._by_stage([*self._named, *followers])
        if first := groups[0][0]:
            apply.pass_earlier_gates(job, self._fleet, first)
        rerun = self._stages_to_rerun(replace, first)
        approved = Approved()
        if len(groups) > 1 or rerun:
            self._review_all(groups, replace, scope, rerun, approved)
        # Should this stop halfway, the run stays open and the next apply finishes it.
        job.ask_for([stage.name for stage in rerun])
        for stage, targets in groups[:1] if rerun else groups:
            replace = self._apply_group(stage, targets, replace, scope, approved)
        for stage in rerun:
            asked = frozenset(owners | {later.name for later in rerun})
            apply.run_stage(job, self._fleet, stage, staging.Scope(asked, followers=scope.followers))
        for stage, targets in groups[1:] if rerun and replace else ():
            replace = self._apply_group(stage, targets, replace, scope, approved)
        if not job.steps_applied:
            return apply.conclude(job, self._fleet, "No changes")
        self._update_outputs()
        return apply.conclude(job, self._fleet, "Done")

    def _stage_of(self, name: str) -> Stage | None:
        """For a whole resource whose instances are spread over stages, the last of them."""
        ownership, stages = self._deployment.ownership, self._job.stages
        inside = [address for address in self._deployment.state.managed if addresses.covers(name, address)]
        owners = {owner for address in inside or [name] if (owner := ownership.owner(address))}
        return stages.stage(max(owners, key=stages.position)) if owners else None

    def _followers(self, replace: tuple[str, ...]) -> list[str]:
        """Dependents in the state, and those that a failure skipped. Stages not yet reached stay as they are."""
        if not replace:
            return []
        deployment = self._deployment
        blocks = deployment.graph.dependents(map(addresses.block_of, replace))
        present = {
            addresses.resource_of(item.address)
            for item in deployment.state.objects
            if addresses.block_of(item.address) in blocks
            and any(addresses.depends_on(item.address, [addresses.block_of(name)], name) for name in replace)
        }
        reached = {deployment.ownership.owner(address) for address in deployment.state.managed}
        reached |= {name for name, status in self._job.run.stages.items() if status in (*BROKEN, "done")}
        in_state = {addresses.block_of(item.address) for item in deployment.state.objects}
        absent = {block for block in blocks - in_state if deployment.ownership.owner(block) in reached - {None}}
        return sorted(name for name in present | absent if not addresses.covered(self._named, name))

    def _by_stage(self, targets: list[str]) -> list[tuple[Stage | None, tuple[str, ...]]]:
        """In stage order. What is in no stage goes with the first stage that needs it, or else last."""
        graph, groups = self._deployment.graph, dict[Stage | None, list[str]]()
        owners = {name: self._stage_of(name) for name in targets}
        for stage in self._deployment.stages:
            own = [name for name, owner in owners.items() if owner == stage]
            needed = graph.dependencies(graph.under(own))
            own += [name for name in owners if name not in own and addresses.block_of(name) in needed]
            if own:
                groups[stage] = own
                owners = {name: owner for name, owner in owners.items() if name not in own}
        if owners:
            groups[None] = list(owners)
        return [(stage, tuple(names)) for stage, names in groups.items()]

    def _stages_to_rerun(self, replace: tuple[str, ...], first: Stage | None) -> list[Stage]:
        """What lived in a replaced cluster stays in the state, and only running its stages again brings it back."""
        if first is None or not any(addresses.block_of(name) in self._deployment.provider_sources for name in replace):
            return []
        job = self._job
        built = {row.stage for row in job.board.rows.values() if row.in_state}
        return [stage for stage in job.stages.stages[job.stages.position(first.name) + 1 :] if stage.name in built]

    def _review_all(
        self,
        groups: list[tuple[Stage | None, tuple[str, ...]]],
        replace: tuple[str, ...],
        scope: staging.Scope,
        rerun: list[Stage],
        approved: Approved,
    ) -> None:
        """One review for every stage's part, so that declining leaves everything as it was."""
        self._job.say("Planning the resources together with their dependents.")
        plannable = groups[:1] if rerun else list(groups)
        while True:
            request = PlanRequest(tuple(name for _, targets in plannable for name in targets), replace)
            try:
                proposal = self._propose(None, request, scope)
                break
            except EngineError:
                if len(plannable) == 1:
                    raise
                plannable.pop()
        if rerun:
            proposal.review.notes.append(f"Then these stages are run again: {listing(stage.name for stage in rerun)}.")
        elif later := [name for _, targets in groups[len(plannable) :] for name in targets]:
            proposal.review.notes.append(f"These cannot be planned until that is done, and follow: {listing(later)}.")
        if not proposal.is_empty:
            decide(self._job, proposal.review)
            approved.add(self._planner.label, proposal.changes)

    def _propose(self, stage: Stage | None, request: PlanRequest, scope: staging.Scope) -> Proposal:
        proposal = staging.propose(self._planner, stage, request, scope, self._title)
        known = proposal.planned.plan.addresses
        for name in set(self._named) & set(request.targets or ()):
            if not any(addresses.covers(name, address) for address in known):
                raise BadInput(f"{name} names nothing in the configuration or the state.{did_you_mean(name, known)}")
        return proposal

    def _apply_group(
        self,
        stage: Stage | None,
        targets: tuple[str, ...],
        replace: tuple[str, ...],
        scope: staging.Scope,
        approved: Approved,
    ) -> tuple[str, ...]:
        """Returns what is left to replace."""
        job, planner = self._job, self._planner
        name = stage.name if stage else None
        job.set_stage(name, "planning")
        # The engine ignores a -replace outside the plan, and a later stage's may join this one.
        request = PlanRequest(targets, replace)
        try:
            proposal = carry_out(job, lambda: self._propose(stage, request, scope), approved)
        except EngineError as error:
            job.report(error.errors, planner.label)
            raise Failed(str(error)) from None
        if stage:
            finished = self._is_finished(stage)
            if finished:
                apply.see_through(planner, stage)
            job.set_stage(name, "done" if finished else "pending")
        done = {change.address for change in proposal.changes}
        return tuple(address for address in replace if address not in done)

    def _is_finished(self, stage: Stage) -> bool:
        try:
            plan = staging.plan(self._planner, staging.request_for(self._planner, stage), trial=True).planned.plan
        except EngineError:
            return False
        return not any(self._deployment.ownership.owner(change.address) == stage.name for change in plan.changes)

    def _update_outputs(self) -> None:
        """An output fed by several resources is updated only by a plan that has them all."""
        if all(self._job.run.stages.get(name) == "done" for name in self._job.run.asked):
            self._job.stage = None
            with contextlib.suppress(EngineError):  # Stages that were never applied may not be plannable.
                if not staging.plan(self._planner, EVERYTHING, trial=True).planned.plan.changes:
                    apply.write_outputs_and_metadata(self._planner)


def untaint(job: Job, fleet: Fleet) -> str:
    fleet.connect_all()
    planner = _planner_of(job, fleet)
    deployment = planner.deployment
    for name in job.request.addresses:
        if not any(addresses.covers(name, address) for address in deployment.state.managed):
            raise BadInput(f"{name} is not in the state.{did_you_mean(name, deployment.state.managed)}")
    tainted = [
        name
        for name, item in deployment.state.managed.items()
        if item.tainted and addresses.covered(job.request.addresses, name)
    ]
    if not tainted:
        return f"Nothing to do: {listing(job.request.addresses)} is not tainted."
    fleet.join([])
    changes = [Change(name, "untaint", planner.label, deployment.ownership.owner(name)) for name in tainted]
    note = "It is kept as it is, finished or not, and its provisioners do not run again."
    decide(job, Review("Untaint", changes=changes, notes=[note]))
    checkpoint = Checkpoint([ResourceChange(name, "untaint") for name in tainted], {}, {})
    step = begin_step(job, planner, "untaint", checkpoint, deployment.state)
    left = tainted
    try:
        for name in tainted:
            deployment.engine.untaint(name)
        state = deployment.read_state()
        left = [name for name in tainted if name not in state.managed or state.managed[name].tainted]
    finally:
        job.emit(events.StepEnded(step.step, not left))
    if left:
        raise Failed(f"Still tainted: {listing(left)}.")
    return f"Untainted {count(len(tainted), 'resource')}."
