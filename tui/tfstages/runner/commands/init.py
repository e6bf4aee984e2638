"""`init`: runs the engine's `init`, with flags that no other command passes."""

from tfstages.model.commands import Init
from tfstages.runner.job import scheduler
from tfstages.runner.job.job import Job
from tfstages.runner.root import init
from tfstages.runner.root.registry import Roots
from tfstages.runner.root.workdir import Workdir


def run(job: Job, roots: Roots, command: Init) -> str:
    """Initialises every root."""

    def initialise(label: str) -> None:
        if (root := job.stages.roots[label]).unit:
            flags = {"-upgrade": command.upgrade, "-reconfigure": command.reconfigure}
            job.units.initialise(root, [flag for flag, is_on in flags.items() if is_on])
        else:
            init.run(Workdir(job, root), upgrade=command.upgrade, reconfigure=command.reconfigure)

    scheduler.each(job, job.stages.roots, initialise)
    return "Initialised."
