"""`init`: runs the engine's `init`, with flags that no other command passes."""

from tfstages.model.commands import Init
from tfstages.runner.job.job import Job
from tfstages.runner.roots.registry import Roots
from tfstages.runner.roots.workdir import Workdir


def run(job: Job, roots: Roots, command: Init) -> str:
    """Initialises every root."""
    for root in job.stages.roots.values():
        Workdir(job, root).init(upgrade=command.upgrade, reconfigure=command.reconfigure)
    return "Initialised."
