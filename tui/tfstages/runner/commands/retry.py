"""`retry` and `retry --taint`."""

from contextlib import nullcontext

from tfstages.model import address as addresses
from tfstages.model.commands import Retry
from tfstages.model.errors import BadInput, Failed, Refused
from tfstages.model.run import BROKEN
from tfstages.model.stages import Stage
from tfstages.model.text import did_you_mean, listing
from tfstages.runner.apply import after_retry, closing, remake, rounds, writers
from tfstages.runner.apply.run_stages import finish_stage, pass_earlier_gates, run_stage, run_stages
from tfstages.runner.apply.selection import Selection
from tfstages.runner.approval import policy
from tfstages.runner.approval.approval import Approval, require_approval
from tfstages.runner.approval.proposal import Proposal
from tfstages.runner.job.job import Job
from tfstages.runner.pipeline.carry_out import carry_out
from tfstages.runner.root import runs
from tfstages.runner.root.held import Held
from tfstages.runner.root.registry import Roots
from tfstages.runner.root.task import Task
from tfstages.runner.stage_plans import input_checks, next_round, stage_plan, target_checks
from tfstages.runner.stage_plans.stage_plan import Scope
from tfstages.terraform.engine import EVERYTHING, EngineError, PlanRequest


def run(job: Job, roots: Roots, command: Retry) -> str:
    """Applies the named resources again or, if none is named, the last run's failed stages."""
    roots.open_all()
    if command.addresses:
        return _Retry(job, roots, command).run()
    latest = runs.latest(job, roots.opened)
    if latest is None or latest.run.failed_stage is None:
        return "Nothing to retry: the last run has no failed stage."
    if latest.run.first_job.command == "destroy":
        raise Refused(f"Run {latest.run.number} was a destroy, which a retry would undo. Run the same destroy again.")
    failed = latest.run.failed_stages
    # Of several, one that has left the file must not keep the others from their retry.
    failed = [name for name in failed if name in job.stages.needs] or failed
    return run_stages(
        job, roots, Selection(job, roots, [job.stages.stage(name) for name in sorted(failed, key=job.stages.position)])
    )


def _with_any_key(follower: str, named: tuple[str, ...]) -> str:
    """Returns the whole keyed module around a dependent, since a replacement outside it can change its keys."""
    for module in addresses.enclosing(follower)[:-1]:
        whole = addresses.resource_of(module)
        if whole != module and not any(addresses.covers(whole, name) for name in named):
            return whole
    return follower


class _Retry:
    """One retry of named resources, stage by stage. With a taint, it applies their dependents too."""

    def __init__(self, job: Job, roots: Roots, command: Retry) -> None:
        self._job = job
        self._roots = roots
        self._task = roots.having(command)
        self._root = self._task.root
        self._held: Held | None = Held()  # what the root's latest round holds back. None if no round can be found
        self._named = command.addresses
        self._taint = command.taint
        self._title = f"{'Taint and retry' if command.taint else 'Retry'} {listing(self._named, 2)}"

    def run(self) -> str:
        job = self._job
        target_checks.check(self._task)
        if first_named := self._stage_of(self._named[0]):
            input_checks.refuse_unless_coming(job, self._roots, [first_named])
        runs.join(job, self._roots.opened, [])
        stage_plan.settle_moves(self._task)
        state = self._root.state
        replace = tuple(name for name in state.managed if self._taint and addresses.covered(self._named, name))
        followers = self._followers(replace)
        owners = {stage.name for name in self._named if (stage := self._stage_of(name))}
        scope = Scope(frozenset(owners), self._named, frozenset(map(addresses.block_of, followers)))
        groups = self._by_stage([*self._named, *followers])
        if first := groups[0][0]:
            pass_earlier_gates(job, self._roots, first)
        rerun = self._stages_to_rerun(replace, first)
        approval = Approval()
        if (len(groups) > 1 or rerun) and not (first and first.auto):  # Each round has a review of its own.
            self._review_all(groups, replace, scope, rerun, approval)
        # Should this stop halfway, the run stays open and the next apply finishes it.
        job.ask_for([stage.name for stage in rerun])
        for stage, targets in groups[:1] if rerun else groups:
            replace = self._apply_group(stage, targets, replace, scope, approval)
        for stage in rerun:
            asked = frozenset(owners | {later.name for later in rerun})
            with nullcontext() if stage.root == self._root.label else self._roots.turn(stage.root):
                task = Task(job, self._roots.open(stage.root), self._as_now_named(stage))
                applied = run_stage(task, self._roots, Scope(asked, followers=scope.followers))
            if applied and task.root is self._root:
                self._held = applied.task.held
        for stage, targets in groups[1:] if rerun and replace else ():
            replace = self._apply_group(stage, targets, replace, scope, approval)
        remarks = after_retry.make_again_what_is_lost(self._task, self._roots, scope, [s.written_name for s in rerun])
        summary = "Done" if job.steps_applied else "No changes"
        if job.steps_applied:
            self._update_outputs()
        closed = {stage.root for stage in job.stages.stages if stage.is_rest}
        return closing.conclude(job, self._roots, summary, closed, remarks)

    def _stage_of(self, name: str) -> Stage | None:
        """Returns the stage that owns an address, or the last of them if its instances are spread over several."""
        ownership, stages = self._root.ownership, self._job.stages
        inside = [address for address in self._root.state.managed if addresses.covers(name, address)]
        owners = {owner for address in inside or [name] if (owner := ownership.owner(address))}
        return self._as_now_named(stages.stage(max(owners, key=stages.position))) if owners else None

    def _as_now_named(self, stage: Stage) -> Stage:
        """Returns a stage, or for a round its automatic stage, which finds its rounds anew."""
        return self._job.stages.stage(stage.written_name)

    def _followers(self, replace: tuple[str, ...]) -> list[str]:
        """Returns the dependents in the state and those that a failure skipped, but none in a stage not yet reached."""
        if not replace:
            return []
        root = self._root
        blocks = root.graph.dependents(map(addresses.block_of, replace))
        present = {
            addresses.resource_of(item.address)
            for item in root.state.objects
            if addresses.block_of(item.address) in blocks
            and any(addresses.depends_on(item.address, [addresses.block_of(name)], name) for name in replace)
        }
        reached = {root.ownership.owner(address) for address in root.state.managed}
        reached |= {name for name, status in self._job.run.stages.items() if status in (*BROKEN, "done")}
        in_state = {addresses.block_of(item.address) for item in root.state.objects}
        absent = {block for block in blocks - in_state if root.ownership.owner(block) in reached - {None}}
        return sorted(name for name in present | absent if not addresses.covered(self._named, name))

    def _by_stage(self, targets: list[str]) -> list[tuple[Stage | None, tuple[str, ...]]]:
        """Groups targets in stage order. One in no stage goes with the first stage that needs it, or else last."""
        graph, groups = self._root.graph, dict[Stage | None, list[str]]()
        owners = {name: self._stage_of(name) for name in targets}
        for stage in (stage for stage in self._root.stages if not stage.is_round):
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
        """Returns the later stages if a provider's source is replaced, since what lived in it has to be made again."""
        if first is None or not any(addresses.block_of(name) in self._root.provider_sources for name in replace):
            return []
        job = self._job
        self._roots.with_those_after(self._root.label)
        built = {root.ownership.owner(name) for root in self._roots.opened.values() for name in root.state.managed}
        later = [*([job.stages.stage(first.name)] if first.auto else ()), *job.stages.downstream(first.name)]
        return list(
            dict.fromkeys(self._as_now_named(stage) for stage in later if stage.name in built or stage == first)
        )

    def _review_all(
        self,
        groups: list[tuple[Stage | None, tuple[str, ...]]],
        replace: tuple[str, ...],
        scope: Scope,
        rerun: list[Stage],
        approval: Approval,
    ) -> None:
        """Asks once for every stage's part, so that declining leaves everything as it was."""
        self._task.report.say("Planning the resources together with their dependents.")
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
            policy.judge(self._task, proposal.saved.plan, proposal.review)
            require_approval(self._task, proposal.review)
            approval.add(self._root.label, proposal.changes)

    def _propose(self, stage: Stage | None, request: PlanRequest, scope: Scope) -> Proposal:
        proposal = stage_plan.propose(self._task.in_stage(stage), request, scope, self._title)
        self._require_known(proposal, request)
        return proposal

    def _require_known(self, proposal: Proposal, request: PlanRequest) -> None:
        known = proposal.saved.plan.addresses
        for name in set(self._named) & set(request.targets or ()):
            if not any(addresses.covers(name, address) for address in known):
                raise BadInput(f"{name} names nothing in the configuration or the state.{did_you_mean(name, known)}")

    def _apply_group(
        self,
        stage: Stage | None,
        targets: tuple[str, ...],
        replace: tuple[str, ...],
        scope: Scope,
        approval: Approval,
    ) -> tuple[str, ...]:
        """Applies one stage's targets, and returns what is left to replace."""
        task = self._task.in_stage(self._as_now_named(stage) if stage else None)
        task.set_status("planning")
        # The engine ignores a -replace outside the plan, and a later stage's may join this one.
        request = PlanRequest(targets, replace)
        if stage and stage.auto:
            return self._apply_in_rounds(task, request, scope)
        try:
            request = writers.apply_first(task, request, scope, self._title, approval)
            proposal = carry_out(lambda: self._propose(stage, request, scope), approval)
            remake.in_stage(proposal, scope)
        except EngineError as error:
            task.report.errors(error.errors)
            raise Failed(str(error)) from None
        if stage:
            finished = self._is_finished(task)
            if finished:
                finish_stage(task, stage)
            task.set_status("done" if finished else "pending")
        done = {change.address for change in proposal.changes}
        return tuple(address for address in request.replace if address not in done)

    def _apply_in_rounds(self, task: Task, request: PlanRequest, scope: Scope) -> tuple[str, ...]:
        """Applies targets in an automatic stage, which is the last of its root, and notes which rounds are done."""
        assert task.stage and task.stage.auto
        job, auto = self._job, task.stage.auto
        targets = dict.fromkeys(_with_any_key(name, self._named) for name in request.targets or ())
        last = rounds.apply(task, request._replace(targets=tuple(targets)), scope, self._title)
        self._require_known(last, request)
        last = remake.in_stage(last, scope)
        try:
            left = next_round.find(task.in_stage(job.stages.stage(auto)), EVERYTHING)
            self._held = left.task.held
            unfinished = {self._root.ownership.owner(change.address) for change in left.changes}
            unfinished |= {job.stages.stage(auto).name} if left.waits else set()
        except Failed:
            self._held = None
            unfinished = {stage.name for stage in job.stages.rounds_of(auto)}
        for stage in job.stages.rounds_of(auto):
            if stage.name not in unfinished:
                finish_stage(task.in_stage(stage), stage)
                if job.run.stages.get(stage.name) != "done":
                    job.set_stage(stage.name, "done")
            elif job.run.stages.get(stage.name) not in (None, *BROKEN) or stage == last.task.stage:
                job.set_stage(stage.name, "pending")
        return ()

    def _is_finished(self, task: Task) -> bool:
        try:
            plan = stage_plan.plan(task, stage_plan.request_for(task), trial=True).saved.plan
        except EngineError:
            return False
        return not any(self._root.ownership.owner(change.address) == task.stage_name for change in plan.changes)

    def _update_outputs(self) -> None:
        """Updates the outputs that several resources feed, which only a plan of them all can."""
        run, held = self._job.run, self._held
        if (held and held.waiting) or any(run.stages.get(name) != "done" for name in run.asked):
            return
        if held is None:
            self._task.report.say("Outputs that other resources feed too may be out of date.", "warning")
            return
        task = self._task.holding(held)
        try:
            if not stage_plan.plan(task, EVERYTHING, trial=True).saved.plan.changes:
                closing.write_outputs_and_metadata(task)
        except EngineError as error:  # as when a stage has never been applied
            task.report.say(f"Outputs that other resources feed too may be out of date. {error}", "warning")
