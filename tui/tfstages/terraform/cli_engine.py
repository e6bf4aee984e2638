"""Runs the real `terraform` or `tofu` program. `engine.py` describes each method."""

import itertools
import subprocess
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfstages.hcl.syntax import Unreadable
from tfstages.model.errors import Refused
from tfstages.model.graph import Graph
from tfstages.model.resources import State
from tfstages.terraform import binary, diagnostics, encryption_variables, lock_file, process, runner_lock, stream
from tfstages.terraform.argv import FLAG, command_line
from tfstages.terraform.backend import read_backend
from tfstages.terraform.diagnostics import Diagnostic
from tfstages.terraform.engine import (
    Engine,
    EngineError,
    Engines,
    EngineSettings,
    Listener,
    PlanRequest,
    failure,
    quiet,
)
from tfstages.terraform.plan import (
    Plan,
    SchemaFacts,
    parse_document,
    parse_graph,
    parse_plan,
    parse_schemas,
    state_in_plan_file,
    state_resources,
)
from tfstages.terraform.state import parse_state
from tfstages.terraform.stream import Transcript

_serial = itertools.count(1)


class CliEngines(Engines):
    """The engine programs that are installed on this machine."""

    def find(self, wanted: str | None, environment: dict[str, str], directory: str) -> binary.Binary:
        return binary.find(wanted, environment, directory)

    def create(self, settings: EngineSettings) -> Engine:
        return CliEngine(settings)


@dataclass(frozen=True)
class CliEngine:
    """An `Engine` that starts one process for each call."""

    settings: EngineSettings

    def using(self, settings: EngineSettings) -> Engine:
        return CliEngine(settings)

    def get(self, listener: Listener, modules_home: Path, *, upgrade: bool = False) -> Transcript:
        argv = self._argv("get", no_color=FLAG, update=FLAG if upgrade else None)
        relative = (
            modules_home.relative_to(self.settings.directory)
            if modules_home.is_relative_to(self.settings.directory)
            else None
        )
        return self._stream(argv, listener, self._environment(self.settings.init_workspace, relative or modules_home))

    def init(self, listener: Listener, **options: Any) -> Transcript:
        argv = self._argv("init", input=False, no_color=FLAG, get=False, **options)
        return self._stream(argv, listener, self._environment(self.settings.init_workspace), installs=True)

    def workspaces(self) -> list[str]:
        listed = self._capture("workspace list", environment=self._environment("default")).decode(errors="replace")
        return [line[2:].strip() for line in listed.splitlines() if line.startswith(("* ", "  "))]

    def pull(self, patience: float | None = None) -> State:
        environment = self._environment()
        if read_backend(self.settings.data_dir):  # A `state_store`, which is no backend, is served by a provider.
            environment |= lock_file.without_providers(self.settings)
        try:
            return parse_state(self._capture("state pull", environment=environment, patience=patience))
        except subprocess.TimeoutExpired:
            raise EngineError("`state pull`", [Diagnostic("the backend did not answer.")]) from None

    def push(self, file: Path) -> None:
        self._capture("state push", str(file))

    def graph(self) -> Graph:
        return parse_graph(self._capture("graph", type="plan").decode(errors="replace"))

    def plan(self, request: PlanRequest, file: Path, listener: Listener, *, lock: bool = True) -> Transcript:
        if request.targets is not None and not request.targets:
            raise ValueError("a targeted plan needs a target: with none, the engine takes everything")
        process.create_private(file).close()  # The engine keeps the mode of a file that exists.
        parallelism, backend = self.settings.parallelism, read_backend(self.settings.data_dir)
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
        if diagnostics.runs_remotely(transcript.failures()):
            raise Refused(
                "This workspace uses remote execution, where tfstages cannot check a saved plan before it is applied. "
                "No remote run was started. Set the workspace's execution mode to local, and run again."
            )
        return transcript

    def show(self, file: Path) -> Plan:
        return parse_plan(self._capture("show", str(file), json=FLAG), state_in_plan_file(file))

    def planned_state(self, file: Path) -> State | None:
        return state_in_plan_file(file)

    def show_state(self) -> dict[str, dict[str, Any]]:
        return state_resources(parse_document(self._capture("show", json=FLAG)))

    def schema_facts(self) -> dict[str, SchemaFacts]:
        return parse_schemas(parse_document(self._capture("providers schema", json=FLAG)))

    def apply(self, file: Path, listener: Listener, output: Path, *, has_ephemeral: bool) -> Transcript:
        # OpenTofu checks TF_VAR_* and automatic files against the plan, so what overrode them must be given again.
        variables = has_ephemeral or self.settings.binary.name == "OpenTofu"
        argv = self._argv("apply", str(file), variables=variables, json=FLAG, parallelism=self.settings.parallelism)
        environment, program = self._environment(), self.settings.binary
        if program.name == "OpenTofu" and program.takes_variables("show") and not program.takes_variables("apply"):
            with suppress(Unreadable):  # A file has been broken since the plan, which the engine reports.
                environment |= encryption_variables.as_environment(self.settings)
        return self._stream(argv, listener, environment, output)

    def import_object(self, address: str, identity: str) -> Transcript:
        options = {"input": False, "no_color": FLAG, "var_file": list(self.settings.var_files)}
        argv = self._argv("import", address, identity, variables=False, **options)
        return self._stream(argv, quiet)  # Its output quotes the ID, which can be a secret.

    def untaint(self, address: str) -> None:
        self._capture("untaint", address, no_color=FLAG)

    def forget(self, address: str) -> None:
        self._capture("state rm", address)

    def force_unlock(self, lock_id: str) -> None:
        self._capture("force-unlock", lock_id, force=FLAG)

    def _argv(self, command: str, *arguments: str, variables: bool = True, **options: object) -> list[str]:
        if variables and self.settings.binary.takes_variables(command):
            options["var_file"] = list(self.settings.var_files)
        chdir = self.settings.directory if self.settings.started_in else None
        return command_line(self.settings.binary.path, command, *arguments, chdir=chdir, **options)

    def _environment(self, workspace: str | None = None, data_dir: Path | None = None) -> dict[str, str]:
        return self.settings.environment | {
            "TF_DATA_DIR": str(data_dir or self.settings.data_dir),
            "TF_WORKSPACE": workspace or self.settings.workspace,
            "PWD": self.settings.started_in or self.settings.directory,
        }

    def _plugin_cache(self, *, installs: bool = False) -> AbstractContextManager[None]:
        """Keeps a job's `init` apart from its other commands, since it can overwrite the provider that one is using."""
        if not self.settings.has_plugin_cache:
            return nullcontext()
        return runner_lock.holding_file(self.settings.scratch / "plugin-cache.lock", shared=not installs)

    def _stream(
        self,
        argv: list[str],
        listener: Listener,
        environment: dict[str, str] | None = None,
        output: Path | None = None,
        *,
        installs: bool = False,
    ) -> Transcript:
        transcript = Transcript()

        def on_line(line: str) -> None:
            transcript.note(message := stream.parse(line))
            listener(message)

        file = output or self.settings.scratch / f"{next(_serial)}.out"
        cwd = self.settings.started_in or self.settings.directory
        with self._plugin_cache(installs=installs):
            transcript.code = process.run(
                argv, cwd, environment or self._environment(), file, on_line, self.settings.supervisor
            )
        if output is None:
            file.unlink()
        return transcript

    def _capture(
        self,
        command: str,
        *arguments: str,
        environment: dict[str, str] | None = None,
        patience: float | None = None,
        **options: Any,
    ) -> bytes:
        """Runs a short command to its end. It uses no file and ignores a cancel, since those are when it is needed."""
        argv = self._argv(command, *arguments, **options)
        with self._plugin_cache(), runner_lock.waiting():
            answer = subprocess.run(
                argv,
                cwd=self.settings.started_in or self.settings.directory,
                env=environment or self._environment(),
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=patience,
                start_new_session=True,
            )
        if answer.returncode:
            text = (answer.stderr or answer.stdout).decode(errors="replace")
            raise failure(f"`{command}`", [diagnostics.plain_error(text, answer.returncode)])
        return answer.stdout
