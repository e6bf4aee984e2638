"""Pending moves fail every targeted plan that leaves them out, so they are settled first, on their own."""

from tfstages.model.review import Review
from tfstages.runner import preflight, way_back
from tfstages.runner.approval import Approved
from tfstages.runner.path import Proposal, carry_out
from tfstages.runner.pipeline.review import describe
from tfstages.runner.planner import NOTHING, Planner
from tfstages.terraform.diagnostics import excluded_moves
from tfstages.terraform.engine import EngineError, PlanRequest

_EXCLUDED = "Moved resource instances excluded by targeting"


def pending(planner: Planner) -> tuple[str, ...]:
    """Both addresses of each."""
    if not planner.deployment.state.objects or planner.has_planned_without_moves:
        return ()
    transcript, file = planner.run(NOTHING, planner.deployment.engine, trial=True)
    file.unlink()
    return tuple(excluded_moves(transcript.failures()))


def propose(planner: Planner, targets: tuple[str, ...], *, check_targets: bool = True) -> Proposal:
    try:
        planned = planner.plan(PlanRequest(targets, refresh_only=True))
    except EngineError as error:
        raise EngineError("Planning the pending moves", error.errors) from None
    if check_targets:
        preflight.check_keys(planner, planned.plan)
    owner = planner.deployment.ownership.owner
    review = Review(
        "Pending moves",
        changes=[
            describe(change, planner.label, owner(change.address), planner.job.secrets, planned.plan)
            for change in planned.plan.changes
        ],
        notes=["Only addresses in the state change. No infrastructure is touched."],
    )
    if check_targets:
        way_back.mark(planner, planned, review)
    return Proposal(planner, planned, "moves", review)


def settle(planner: Planner, approved: Approved | None = None, *, check_targets: bool = True) -> None:
    if targets := pending(planner):
        job, stage = planner.job, planner.job.stage
        job.stage = None
        carry_out(job, lambda: propose(planner, targets, check_targets=check_targets), approved)
        job.stage = stage
