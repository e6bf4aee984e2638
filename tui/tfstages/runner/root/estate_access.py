"""Connects a job or a query to the estate's records before it has opened any root."""

from pathlib import Path

from tfstages.estate.records import Estate
from tfstages.runner.job.context import Context
from tfstages.runner.root import init
from tfstages.runner.root.workdir import Workdir
from tfstages.terraform.backend import Backend


def connected(context: Context) -> Estate:
    """Returns the estate, with the team's records if the stages file shares them. Raises EngineError or Unreachable.

    A bucket is reached with the first root's credentials. That root is initialised only if its files do not tell them.
    """
    stages, sharing = context.stages, context.sharing
    if stages.records and sharing.team is None:
        label, root = next(iter(stages.roots.items()))
        place = context.estate.place(label)
        backend = place.backend or (None if "://" in stages.records else Backend("local", {}))
        if backend is None:
            init.ensure(workdir := Workdir(context, root))
            backend = workdir.backend
        context.secrets.learn_credentials(backend.settings)
        context.secrets.learn_credentials(dict(place.variables))
        sharing.connect(backend, place.variables, Path(root.folder))
    return context.estate
