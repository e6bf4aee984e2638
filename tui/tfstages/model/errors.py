"""The ways a command ends early, each with its exit code."""

from enum import IntEnum


class Exit(IntEnum):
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
    code = Exit.FAILED


class BadInput(Stop):
    code = Exit.USAGE


class Refused(Stop):
    """The refused step changed nothing."""

    code = Exit.REFUSED


class Cancelled(Stop):
    code = Exit.CANCELLED
