"""The ways a command ends early, each with its exit code."""

from enum import IntEnum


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


class Failed(Stop):
    """Something went wrong, and changes may have been made."""

    code = Exit.FAILED


class BadInput(Stop):
    """The command line or the stages file is wrong."""

    code = Exit.USAGE


class Refused(Stop):
    """A check or a person said no, and the refused step changed nothing."""

    code = Exit.REFUSED


class Cancelled(Stop):
    """The operator cancelled the job."""

    code = Exit.CANCELLED
