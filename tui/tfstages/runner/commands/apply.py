"""`apply`: runs the stages in order."""

from tfstages.model.commands import Apply
from tfstages.runner.job.job import Job
from tfstages.runner.roots.registry import Roots
from tfstages.runner.stages.run_stages import run_stages, select


def run(job: Job, roots: Roots, command: Apply) -> str:
    """Runs the stages that the command asks for, resuming the open run if there is one."""
    asked = select(job.stages, command)
    roots.open_all()
    return run_stages(job, roots, asked)
