"""Notes an apply that ended before it had a job, so that a `rollback --yes` after it does not undo the run before."""

import contextlib
from collections.abc import Sequence
from itertools import pairwise

import click

from tfstages.config.implied import DEFAULT_FILE
from tfstages.model.errors import Stop

_ATTEMPTS = ("apply", "retry", "plan")


def note(group: click.Group, words: Sequence[str]) -> None:
    """Leaves the note if this command line may be an apply's. It does not parse the line, which may be at fault."""
    from tfstages.store.layout import Store

    names = [word for word in words if word in group.commands]
    if not words or (names and names[0] not in _ATTEMPTS):
        return
    named = [value for flag, value in pairwise(words) if flag in ("-f", "--file")]
    named += [word.removeprefix("--file=") for word in words if word.startswith("--file=")]
    for file in (*named, DEFAULT_FILE):  # The name may be the typo.
        with contextlib.suppress(Stop, OSError):  # A rollback would be stopped by the same error.
            if (store := Store(file)).base.exists():
                store.create()
                store.local.note_turned_away()
