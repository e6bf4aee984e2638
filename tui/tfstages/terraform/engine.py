"""The interface to Terraform and OpenTofu. `cli_engine.py` runs the real programs, and the tests have a fake."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from tfstages.model.errors import Failed
from tfstages.model.graph import Graph
from tfstages.model.resources import State
from tfstages.terraform import diagnostics
from tfstages.terraform.binary import Binary
from tfstages.terraform.diagnostics import Diagnostic
from tfstages.terraform.plan import Plan, SchemaFacts
from tfstages.terraform.process import Supervisor
from tfstages.terraform.stream import Message, Transcript

Listener = Callable[[Message], None]


def quiet(message: Message) -> None:
    """Ignores the engine's output. For trial plans, whose output would only confuse."""


class EngineError(Failed):
    """An engine command failed. `errors` holds the engine's own diagnostics."""

    def __init__(self, doing: str, errors: list[Diagnostic]) -> None:
        super().__init__(f"{doing} failed: {errors[0].summary}")
        self.errors = errors


class StateNotForThisEngine(EngineError):
    """The state may well be whole, but reading it takes a key or another engine."""

    def __init__(self, cause: str, errors: list[Diagnostic]) -> None:
        own_words = "\n".join(f"{error.summary}\n{error.detail}".strip() for error in errors)
        super().__init__("Reading the state", [Diagnostic(cause, own_words)])


def failure(doing: str, errors: list[Diagnostic]) -> EngineError:
    """Returns the error to raise for a failed command, led by the cause if the engine's words would mislead."""
    cause = diagnostics.why_unreadable(errors)
    return StateNotForThisEngine(cause, errors) if cause else EngineError(doing, errors)


class PlanRequest(NamedTuple):
    """The options of one `plan`."""

    targets: tuple[str, ...] | None  # None asks for everything
    replace: tuple[str, ...] = ()
    destroy: bool = False
    refresh_only: bool = False
    refresh: bool = True


EVERYTHING = PlanRequest(None)
# Matches nothing, so the plan only loads the configuration and takes the lock.
NOTHING = PlanRequest(("terraform_data.tfstages_matches_nothing",), refresh=False)


@dataclass(frozen=True)
class EngineSettings:
    """Where and how an engine runs."""

    binary: Binary
    directory: str
    data_dir: Path
    workspace: str
    environment: dict[str, str]
    var_files: tuple[str, ...]
    scratch: Path
    supervisor: Supervisor  # asked whether to stop a running command
    parallelism: int | None = None
    started_in: str | None = None  # for a checkout: the real root, which `path.cwd` should still name
    init_workspace: str = "default"  # Given a workspace that does not exist, `init` would create it.
    has_plugin_cache: bool = False


class Engine(Protocol):
    """The engine's commands, for one folder, data directory and workspace.

    A method that returns a `Transcript` reports a failure there. The others raise `EngineError`.
    """

    @property
    def settings(self) -> EngineSettings:
        """Where and how this engine runs."""

    def using(self, settings: EngineSettings) -> "Engine":
        """Returns the same kind of engine with other settings."""

    def get(self, listener: Listener, modules_home: Path, *, upgrade: bool = False) -> Transcript:
        """Installs modules under `modules_home`."""

    def init(self, listener: Listener, **options: Any) -> Transcript:
        """Binds the data directory to the backend and installs providers, but no modules."""

    def workspaces(self) -> list[str]:
        """Returns the names of the backend's workspaces."""

    def pull(self, patience: float | None = None) -> State:
        """Returns the current state, giving up after `patience` seconds."""

    def push(self, file: Path) -> None:
        """Writes a state to the backend. It is never forced, so another lineage or an older serial is refused."""

    def graph(self) -> Graph:
        """Returns the dependencies between the configuration's blocks."""

    def plan(self, request: PlanRequest, file: Path, listener: Listener, *, lock: bool = True) -> Transcript:
        """Saves a plan to `file`. Raises Refused, with no run started, if the workspace would execute remotely."""

    def show(self, file: Path) -> Plan:
        """Reads a saved plan, even one with errors."""

    def planned_state(self, file: Path) -> State | None:
        """Returns the refreshed state inside a saved plan, without starting the engine. None if it is encrypted."""

    def show_state(self) -> dict[str, dict[str, Any]]:
        """Returns each resource's `values` and `sensitive_values`, by address."""

    def schema_facts(self) -> dict[str, SchemaFacts]:
        """Returns what the providers' schemas say about each resource type."""

    def apply(self, file: Path, listener: Listener, output: Path, *, has_ephemeral: bool) -> Transcript:
        """Applies a saved plan. The raw output goes to `output`, where it outlives this process."""

    def import_object(self, address: str, identity: str) -> Transcript:
        """Puts an existing object into the state with no plan. Unlike a plan, this cannot be targeted."""

    def untaint(self, address: str) -> None:
        """Removes the taint from one instance."""

    def forget(self, address: str) -> None:
        """Takes one instance out of the state, and leaves its object as it is."""

    def force_unlock(self, lock_id: str) -> None:
        """Releases someone else's state lock."""


class Engines(Protocol):
    """Where engines come from. The runner is given one of these, and starts no engine by itself."""

    def find(self, wanted: str | None, environment: dict[str, str], directory: str) -> Binary:
        """Returns the program to use in `directory`. Raises BadInput if it is missing or too old."""

    def create(self, settings: EngineSettings) -> Engine:
        """Returns an engine with these settings."""
