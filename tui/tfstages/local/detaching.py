"""Takes the runner out of its front end's process tree, so that nothing that ends that tree reaches the run.

The single executable is two processes: a launcher unpacks the files, starts Python, and removes the files when that
child ends. A runner that forked would lose them, so there the fork comes before the launcher.
"""

import os
import sys
from typing import Any

_IS_SINGLE_EXECUTABLE = getattr(sys, "frozen", False)


def spawn_options() -> dict[str, Any]:
    """Returns the options of `subprocess` that start a runner."""
    return {"start_new_session": True} | ({"preexec_fn": _leave_parent} if _IS_SINGLE_EXECUTABLE else {})


def detach() -> None:
    """Detaches the runner that calls it, unless it was started detached."""
    if not _IS_SINGLE_EXECUTABLE:
        _leave_parent()


def _leave_parent() -> None:
    if os.fork():
        os._exit(0)
