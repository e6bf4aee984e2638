"""`apply`: runs the stages in order."""

from tfstages.model import approved
from tfstages.model.commands import Apply
from tfstages.records.blobs import keyring
from tfstages.runner.apply.run_stages import run_stages
from tfstages.runner.apply.selection import select
from tfstages.runner.job.job import Job
from tfstages.runner.root.registry import Roots


def run(job: Job, roots: Roots, command: Apply) -> str:
    """Runs the stages that the command asks for, resuming the open run if there is one."""
    if command.approved:
        approved.verify(command.approved, command.approved_name, keyring.passphrase())
    return run_stages(job, roots, select(job, roots, command))
