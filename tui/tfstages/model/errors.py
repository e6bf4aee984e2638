"""The ways a command ends early, each with its exit code."""

from enum import IntEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from tfstages.model.events import Variable


class Exit(IntEnum):
    """The exit codes of every command."""

    DONE = 0
    FAILED = 1
    USAGE = 2
    REFUSED = 3
    CHANGES_PENDING = 4
    CANCELLED = 130


class Stop(Exception):
    """Ends a command with a message for the operator, never a traceback."""

    code = Exit.FAILED
    names_its_place = False  # its message says which stage or root it is about


class Failed(Stop):
    """Something went wrong, and changes may have been made."""

    code = Exit.FAILED


class StageFailed(Failed):
    """A failure whose message names the stage."""

    names_its_place = True


class MissingVariables(Stop):
    """Required variables have no value. It is not `Failed`, since neither a retry nor a rollback could help."""

    def __init__(self, variables: "list[Variable]", why: str = "") -> None:
        names = list(dict.fromkeys(variable.name for variable in variables))
        which = f"variable {names[0]}. Give it" if len(names) == 1 else f"variables {', '.join(names)}. Give them"
        flags = " ".join(f"--var {name}=VALUE" for name in names)
        super().__init__(f"No value for required {which} with {flags}, or in a --var-file. {why}".strip())
        self.variables = variables


class BadInput(Stop):
    """The command line or the stages file is wrong."""

    code = Exit.USAGE


class Refused(Stop):
    """A check or a person said no, and the refused step changed nothing."""

    code = Exit.REFUSED


class Cancelled(Stop):
    """The operator cancelled the job."""

    code = Exit.CANCELLED


class NeedsRecovery(Failed):
    """A failure after which nothing more may be tried, not even `on_failure: rollback`."""
