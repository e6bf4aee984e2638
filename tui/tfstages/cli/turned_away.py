"""Notes an apply that ended before it had a job, so that a `rollback --yes` after it does not undo the run before."""

import contextlib
from collections.abc import Sequence

import click

from tfstages.cli.options import Settings
from tfstages.model.errors import Stop

_ATTEMPTS = ("apply", "retry")


def note(group: click.Group, words: Sequence[str]) -> None:
    """Leaves the note if this command line is an apply's. It reads the line leniently, since that may be the fault."""
    name = next((word for word in words if word in group.commands), None)
    if name not in _ATTEMPTS:
        return
    settings = Settings(auto_stages=True)
    others = [word for word in words if word != name]
    group.commands[name].make_context(name, others, obj=settings, resilient_parsing=True, ignore_unknown_options=True)
    with contextlib.suppress(Stop, OSError):  # A rollback would be stopped by the same error.
        store = settings.store()
        if store.base.exists() or settings.stages().records:
            store.create()
            store.local.note_turned_away()
