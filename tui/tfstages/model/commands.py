"""What the operator can ask a runner to do: one small struct for each command, as a tagged union.

A struct's name in lower case is the command's name, and `runner/commands/NAME.py` carries it out. The structs here
are those that the screen starts too. A command that only the CLI starts may define its struct in its runner file.
"""

from typing import Any, ClassVar, Literal

import msgspec
from msgspec import Struct

from tfstages.model.approved import ApprovedFile
from tfstages.model.stages import StagesFile

# `--json` prints a job's request with all of these, whichever the command.
_ALWAYS_IN_REQUEST: dict[str, Any] = {
    "addresses": (), "root": None, "stage": None, "start": None, "until": None, "whole_run": False, "taint": False,
    "to": None, "upgrade": False, "reconfigure": False, "reset": False,
}  # fmt: skip


StageNames = str | tuple[str, ...] | None  # one name or `*` pattern, or several


def names_in(stage: StageNames) -> tuple[str, ...]:
    """Returns the names and patterns that a command's `stage` holds."""
    return (stage,) if isinstance(stage, str) else stage or ()


class Command(Struct, frozen=True, kw_only=True, tag_field="command", tag=str.lower):
    """What every command has: who approves its plans, and how far that approval goes."""

    needs_recovery: ClassVar[bool] = True  # whether `recover` must follow if its runner is killed

    approval: Literal["ask", "yes", "nobody"] = "ask"
    allow_wider: bool = False
    allow_data_loss: bool = False
    reapply: bool = False  # --yes also approves what a rollback holds back
    no_destroy: bool = False

    @property
    def name(self) -> str:
        """The command's name, as it is typed."""
        return str(self.__struct_config__.tag)

    def as_request(self) -> dict[str, Any]:
        """Returns the command as the journal stores it."""
        return _ALWAYS_IN_REQUEST | dict(msgspec.to_builtins(self))


class OnStages(Command, frozen=True):
    """A command on some stages, on a range of stages, or by default on all."""

    stage: StageNames = None
    start: str | None = None
    until: str | None = None
    with_needs: bool = False  # `stage` comes with all that it needs
    changed: bool = False  # of those, only the roots that differ from their last completed apply
    exclude: tuple[str, ...] = ()  # what to hold back, as `model/exclusions.py` reads it


class OnResources(Command, frozen=True):
    """A command on some addresses. `root` says whose they are, if several roots have them."""

    addresses: tuple[str, ...] = ()
    root: str | None = None


class Plan(OnStages, frozen=True):
    """Shows what each stage would do. With `drift`, it shows only what changed outside Terraform."""

    needs_recovery = False

    drift: bool = False
    out: str | None = None  # an absolute path, to write the approved file to


class Apply(OnStages, frozen=True):
    """Runs the stages in order, or resumes an unfinished run. With `approved`, it applies only what that holds."""

    approved: ApprovedFile | None = None
    approved_name: str = ""  # as the operator typed it

    def as_request(self) -> dict[str, Any]:
        """Returns the command with only the seal of the approved file."""
        bare = msgspec.structs.replace(self, approved=None)
        return Command.as_request(bare) | {"approved": self.approved and self.approved.seal}


class Retry(OnResources, frozen=True):
    """Applies the failed stage or the named resources again. With `taint`, it replaces those resources."""

    taint: bool = False


class Untaint(OnResources, frozen=True):
    """Keeps tainted resources as they are."""


class Import(OnResources, frozen=True):
    """Puts the existing object with this ID into the state, at the one address."""

    id: str = ""

    def as_request(self) -> dict[str, Any]:
        """Returns the command without the ID, which for some resources is their secret."""
        return {name: value for name, value in super().as_request().items() if name != "id"}


class Rollback(OnResources, frozen=True):
    """Undoes what the last run did to some resources, in some stages, or in all."""

    stage: StageNames = None
    last_round: bool = False  # of an automatic `stage`, and not all of it
    whole_run: bool = False
    to_run: int | None = None  # the run to return to, by undoing everything since
    to: str | None = None  # a git revision to take the last good configuration from
    exclude: tuple[str, ...] = ()  # what to leave as it is, as `model/exclusions.py` reads it


class Destroy(Command, frozen=True):
    """Destroys everything, or some stages and whatever depends on them."""

    stage: StageNames = None
    last_round: bool = False  # of an automatic `stage`, and not all of it


class Recover(Command, frozen=True):
    """Resolves an interrupted job and state faults. With `reset`, it accepts that a state is lost."""

    needs_recovery = False

    reset: bool = False


class Init(Command, frozen=True):
    """Runs the engine's `init` in every root."""

    needs_recovery = False

    upgrade: bool = False
    reconfigure: bool = False


class Order(Struct):
    """What a runner reads from its standard input, so that no variable's value is on a command line."""

    stages: StagesFile  # with the values that the operator gave
    job: str  # its ID
    command: dict[str, Any]  # a Command; only the runner knows every kind
