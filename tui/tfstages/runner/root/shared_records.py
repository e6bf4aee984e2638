"""Names a root's deployment in the team's records, the same from any clone and any stages file."""

import os
from typing import TYPE_CHECKING

from tfstages.local import git
from tfstages.runner.job.context import Context
from tfstages.runner.root.workdir import Workdir, short_digest

if TYPE_CHECKING:
    from tfstages.store.shared.mirror import Place


def place_of(label: str, workdir: Workdir) -> "Place":
    """Returns an initialised root's place."""
    from tfstages.store.shared.mirror import Place

    backend, workspace = workdir.backend, workdir.engine.settings.workspace
    state = backend.state_identity(workdir.variables, workspace)
    root = ""  # A backend's location names one state, and so one root, unless it is relative to that root.
    if not state or (backend.type == "local" and not os.path.isabs(state[0])):
        top = git.top_level(workdir.directory)
        root = os.path.relpath(workdir.directory, top) if top else workdir.shown_as
    return Place(label, workdir.key, short_digest("shared", root, backend.type, state, workspace))


def join(context: Context, label: str, workdir: Workdir) -> None:
    """Brings the team's records of a root up to date. A job that changes things takes its lease first."""
    if context.stages.records:
        context.sharing.join(place_of(label, workdir), workdir.backend, workdir.variables)
