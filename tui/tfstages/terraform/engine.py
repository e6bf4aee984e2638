"""The engine's commands, for one folder, data directory and workspace."""

import itertools
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tfstages.model.errors import Failed, Refused
from tfstages.model.graph import Graph
from tfstages.model.resources import State
from tfstages.terraform import diagnostics, process, stream
from tfstages.terraform.argv import FLAG, command_line
from tfstages.terraform.backend import read_backend
from tfstages.terraform.binary import Binary
from tfstages.terraform.plan import Plan, parse_document, parse_graph, state_resources
from tfstages.terraform.state import parse_state
from tfstages.terraform.stream import Diagnostic, Message, Transcript

Listener = Callable[[Message], None]
_serial = itertools.count(1)


class EngineError(Failed):
    def __init__(self, doing: str, errors: list[Diagnostic]) -> None:
        super().__init__(f"{doing} failed: {errors[0].summary}")
        self.errors = errors


class StateNotForThisEngine(EngineError):
    """The state may well be whole, but needs a key or another engine."""

    def __init__(self, cause: str, errors: list[Diagnostic]) -> None:
        own_words = "\n".join(f"{error.summary}\n{error.detail}".strip() for error in errors)
        super().__init__("Reading the state", [Diagnostic(cause, own_words)])


def failure(doing: str, errors: list[Diagnostic]) -> EngineError:
    """The error to raise for a failed command, led by the cause if the engine's words would mislead."""
    cause = diagnostics.why_unreadable(errors)
    return StateNotForThisEngine(cause, errors) if cause else EngineError(doing, errors)


class PlanRequest(NamedTuple):
    targets: tuple[str, ...] | None  # None asks for everything
    replace: tuple[str, ...] = ()
    destroy: bool = False
    refresh_only: bool = False
    refresh: bool = True


@dataclass(frozen=True)
class Engine:
    binary: Binary
    directory: str
    data_dir: Path
    workspace: str
    environment: dict[str, str]
    var_files: tuple[str, ...]
    scratch: Path
    supervisor: process.Supervisor
    parallelism: int | None = None
    started_in: str | None = None  # for a copy: the real root, which `path.cwd` should still name
    init_workspace: str = "default"  # Given a workspace that does not exist, `init` would create it.

    def get(self, listener: Listener, modules_home: Path, *, upgrade: bool = False) -> Transcript:
        argv = self._argv("get", no_color=FLAG, update=FLAG if upgrade else None)
        relative = modules_home.relative_to(self.directory) if modules_home.is_relative_to(self.directory) else None
        return self._stream(argv, listener, self._environment(self.init_workspace, relative or modules_home))

    def init(self, listener: Listener, **options: Any) -> Transcript:
        argv = self._argv("init", input=False, no_color=FLAG, get=False, **options)
        return self._stream(argv, listener, self._environment(self.init_workspace))

    def workspaces(self) -> list[str]:
        listed = self._capture("workspace list", workspace="default").decode(errors="replace")
        return [line[2:].strip() for line in listed.splitlines() if line.startswith(("* ", "  "))]

    def pull(self, patience: float | None = None) -> State:
        try:
            return parse_state(self._capture("state pull", patience=patience))
        except subprocess.TimeoutExpired:
            raise EngineError("`state pull`", [Diagnostic("the backend did not answer.")]) from None

    def push(self, file: Path) -> None:
        """Never forced: the engine itself refuses another lineage or an older serial."""
        self._capture("state push", str(file))

    def graph(self) -> Graph:
        return parse_graph(self._capture("graph", type="plan").decode(errors="replace"))

    def plan(self, request: PlanRequest, file: Path, listener: Listener, *, lock: bool = True) -> Transcript:
        """Plans to a file. Raises Refused, with no run started, if the workspace would execute remotely."""
        if request.targets is not None and not request.targets:
            raise ValueError("a targeted plan needs a target: with none, the engine takes everything")
        process.create_private(file).close()  # The engine keeps the mode of a file that exists.
        parallelism, backend = self.parallelism, read_backend(self.data_dir)
        if backend and backend.is_hosted and parallelism in (None, 10):
            parallelism = 9  # The engine starts a remote run only with its default of 10.
        argv = self._argv(
            "plan",
            json=FLAG,
            input=False,
            out=str(file),
            parallelism=parallelism,
            lock=None if lock else False,
            destroy=FLAG if request.destroy else None,
            refresh_only=FLAG if request.refresh_only else None,
            refresh=None if request.refresh else False,
            target=list(request.targets or ()),
            replace=list(request.replace),
        )
        transcript = self._stream(argv, listener)
        if diagnostics.runs_remotely(transcript):
            raise Refused(
                "This workspace uses remote execution, where tfstages cannot check a saved plan before it is applied. "
                "No remote run was started. Set the workspace's execution mode to local, and run again."
            )
        return transcript

    def show(self, file: Path) -> Plan:
        return Plan(parse_document(self._capture("show", str(file), json=FLAG)))

    def show_state(self) -> dict[str, dict[str, Any]]:
        return state_resources(parse_document(self._capture("show", json=FLAG)))

    def apply(self, file: Path, listener: Listener, output: Path, *, has_ephemeral: bool) -> Transcript:
        # OpenTofu checks TF_VAR_* and automatic files against the plan, so what overrode them must be given again.
        variables = has_ephemeral or self.binary.name == "OpenTofu"
        argv = self._argv("apply", str(file), variables=variables, json=FLAG, parallelism=self.parallelism)
        return self._stream(argv, listener, output=output)

    def untaint(self, address: str) -> None:
        self._capture("untaint", address, no_color=FLAG)

    def force_unlock(self, lock_id: str) -> None:
        self._capture("force-unlock", lock_id, force=FLAG)

    def _argv(self, command: str, *arguments: str, variables: bool = True, **options: object) -> list[str]:
        if variables and self.binary.takes_variables(command):
            options["var_file"] = list(self.var_files)
        chdir = self.directory if self.started_in else None
        return command_line(self.binary.path, command, *arguments, chdir=chdir, **options)

    def _environment(self, workspace: str | None = None, data_dir: Path | None = None) -> dict[str, str]:
        return self.environment | {
            "TF_DATA_DIR": str(data_dir or self.data_dir),
            "TF_WORKSPACE": workspace or self.workspace,
            "PWD": self.started_in or self.directory,
        }

    def _stream(
        self, argv: list[str], listener: Listener, environment: dict[str, str] | None = None, output: Path | None = None
    ) -> Transcript:
        transcript = Transcript()

        def on_line(line: str) -> None:
            transcript.note(message := stream.parse(line))
            listener(message)

        file = output or self.scratch / f"{next(_serial)}.out"
        cwd = self.started_in or self.directory
        transcript.code = process.run(argv, cwd, environment or self._environment(), file, on_line, self.supervisor)
        if output is None:
            file.unlink()
        return transcript

    def _capture(
        self, command: str, *arguments: str, workspace: str | None = None, patience: float | None = None, **options: Any
    ) -> bytes:
        """Through a pipe, and never interrupted: these are short, and needed most after a cancel or on a full disk."""
        answer = subprocess.run(
            self._argv(command, *arguments, **options),
            cwd=self.started_in or self.directory,
            env=self._environment(workspace),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=patience,
            start_new_session=True,
        )
        if answer.returncode:
            text = (answer.stderr or answer.stdout).decode(errors="replace")
            raise failure(f"`{command}`", [stream.plain_error(text, answer.returncode)])
        return answer.stdout
