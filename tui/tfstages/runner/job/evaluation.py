"""Has Terragrunt evaluate one unit, and makes sure that no mock stands in for an output."""

import os
import shlex
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from tfstages.local.files import private_dir, write_private
from tfstages.model.errors import BadInput
from tfstages.model.secrets import Secrets
from tfstages.model.text import listing
from tfstages.runner.job.reporter import Reporter
from tfstages.terraform import environment as environments
from tfstages.terraform.backend import as_assignment
from tfstages.terraform.diagnostics import Diagnostic
from tfstages.terraform.engine import EngineError
from tfstages.terraform.process import Supervisor
from tfstages.terragrunt import paths, shim
from tfstages.terragrunt.hand_off import Call, HandOff
from tfstages.terragrunt.settings import Settings
from tfstages.terragrunt.shim import OutputsDocument

# It makes Terragrunt prepare a unit as for a plan, and is in none of the lists of commands that hooks are given.
WITHOUT_HOOKS = "graph"
_CHANGING_THE_PLAN = ("-target ", "-exclude ", "-replace ", "-destroy ", "-refresh-only ", "-state ")
_LINES_OF_AN_ERROR = 30


class Host(Supervisor, Protocol):
    """The job or the query that a unit is evaluated for."""

    secrets: Secrets

    def scratch_path(self, prefix: str, suffix: str = "") -> Path:
        """Returns a path in the scratch folder that has not been used yet."""

    def check_cancel(self) -> None:
        """Raises Cancelled if the operator has asked to cancel."""


class LacksOutputs(EngineError):
    """A unit reads outputs that its dependency does not have yet."""

    def __init__(self, what: str) -> None:
        super().__init__("Terragrunt", [Diagnostic(f"it waits for {what}")])
        self.args = (f"It waits for {what}, and no mock is used in their place.",)
        self.what = what


@dataclass
class Evaluated:
    """A unit as the engine is to run it."""

    directory: str
    environment: dict[str, str]
    var_files: tuple[str, ...]
    outputs_read: list[tuple[str | None, OutputsDocument]]  # each with its unit's folder, if that can be told
    settings: Settings
    repository: str  # its top, or without git the folder of all the units
    has_run_init: bool
    warnings: list[str] = field(default_factory=list)

    @property
    def inputs(self) -> dict[str, str]:
        """The environment variables that give variables their values."""
        return {name: value for name, value in self.environment.items() if name.startswith("TF_VAR_")}

    @property
    def named_files(self) -> set[str]:
        """The files in the repository that its inputs name by an absolute path."""
        named = (
            self.repository + path for text in self.inputs.values() for path in paths.named_in(text, self.repository)
        )
        return {os.path.normpath(path) for path in named if os.path.isfile(path) and ".tfstate" not in path}


class Evaluation:
    """One run of Terragrunt in a unit's folder, which stays open from `start` to `finish`."""

    def __init__(
        self,
        host: Host,
        report: Reporter,
        folder: str,
        environment: Mapping[str, str],
        settings: Settings,
        repository: str,
    ) -> None:
        self._repository = repository
        self._host = host
        self._report = report
        self._folder = folder
        self._environment = environment
        self._settings = settings
        self._lines = deque[str](maxlen=_LINES_OF_AN_ERROR)
        self._is_logged = False

    def start(self, terms: shim.Terms, command: str, *, runs_hooks: bool, initialises: bool = True) -> Evaluated:
        """Returns the unit as it is for a command. Raises EngineError, which is LacksOutputs if it has to wait."""
        options = () if initialises else ("--no-auto-init",)
        self._is_logged = runs_hooks
        for allows_empty in (False, True):
            self._lines.clear()
            self._hand_off = HandOff(private_dir(self._host.scratch_path("unit")), self._on_line, self._host)
            run_as = command if runs_hooks else WITHOUT_HOOKS
            call = self._hand_off.start(
                self._folder, self._environment, terms._replace(allows_empty=allows_empty), run_as, options
            )
            read = self._read()
            if call or allows_empty or all(document for _, document in read):
                break
            self._host.check_cancel()
            self._refuse_mocks(read)  # Otherwise nothing is taken from the dependency that has no outputs.
        if call is None:
            self._host.check_cancel()
            raise self._failure("Terragrunt", "it did not get as far as the engine")
        try:
            if self._settings.mentions("mock_outputs_merge"):
                self._refuse_mocks(read)
            return self._evaluated(call if runs_hooks else self._with_arguments_of(command, call), read)
        except BaseException:
            self._is_logged = False  # It would report an engine's failure, and none has run.
            self._hand_off.finish(is_done=False)
            raise

    def finish(self, *, is_done: bool) -> None:
        """Lets Terragrunt end. Raises EngineError if the work was done, and a hook then fails."""
        self._lines.clear()
        self._is_logged &= is_done or self._settings.mentions("error_hook", "run_on_error")
        if self._hand_off.finish(is_done=is_done) and is_done and self._is_logged:
            raise self._failure("A hook", "it failed after the engine's work was done")

    def _read(self) -> list[tuple[str | None, OutputsDocument]]:
        """Returns the outputs that Terragrunt has read, and learns their secrets, since it drops the marks."""
        read = shim.outputs_read(self._hand_off.folder)
        self._host.secrets.learn(
            [one["value"] for _, outputs in read for one in outputs.values() if one.get("sensitive")]
        )
        return read

    def _on_line(self, line: str) -> None:
        read = self._read()
        self._lines.append(line := line.replace(f" {shim.MARK}", "").replace(f"{self._hand_off.folder}/", ""))
        # What it says of a dependency with no outputs is about the shim's refusal, and not for the operator.
        self._report.say(line, verbose=not (self._is_logged and all(outputs for _, outputs in read)))

    def _failure(self, doing: str, otherwise: str) -> EngineError:
        lines = [line for line in self._lines if line.strip()]
        if "error occurred:" in lines and any(line.startswith("Error: ") for line in lines):
            lines = lines[: lines.index("error occurred:")]  # Terragrunt goes on to repeat the engine's error.
        causes = (
            line.strip().removeprefix("Error: ").lstrip("* ")
            for line in lines
            if line.lstrip().startswith(("Error: ", "* "))
        )
        return EngineError(doing, [Diagnostic(next(causes, lines[-1] if lines else otherwise), "\n".join(lines))])

    def _refuse_mocks(self, read: list[tuple[str | None, OutputsDocument]]) -> None:
        """Raises LacksOutputs if the unit reads an output that a dependency's state does not have."""
        dependencies = [one for one in self._settings.dependencies if not one.is_never_read]
        for folder, outputs in read:
            is_unexplained = not outputs and all(one.folder != folder for one in dependencies)
            if is_unexplained and self._settings.may_read():
                raise LacksOutputs(f"the outputs of {os.path.relpath(folder, self._folder) if folder else 'a unit'}")
        for dependency in dependencies:
            own = [outputs for folder, outputs in read if folder == dependency.folder]
            for outputs in own or [outputs for folder, outputs in read if folder is None]:
                where = os.path.relpath(dependency.folder, self._folder)
                if not outputs and self._settings.may_read(dependency=dependency.name):
                    raise LacksOutputs(f"the outputs of {where}")
                values: dict[str, Any] = {name: one["value"] for name, one in outputs.items()}
                if mocked := self._settings.mocks_filled_in(dependency, values):
                    raise LacksOutputs(f"{listing(mocked, 3)} of the outputs of {where}")

    def _with_arguments_of(self, command: str, call: Call) -> Call:
        """Returns a call that was made without hooks, with the `extra_arguments` that the command itself would get."""
        extra = list(self._settings.extra_arguments(command))
        variables = {name: str(value) for _, own in extra for name, value in own.items()}
        return call._replace(
            arguments=[word for words, _ in extra for word in words], environment=call.environment | variables
        )

    def _evaluated(self, call: Call, read: list[tuple[str | None, OutputsDocument]]) -> Evaluated:
        self._host.secrets.learn_credentials(call.environment)
        given = environments.prepare({"TF_CLI_ARGS_plan": shlex.join(call.arguments)})
        if unfit := [text.partition(" ")[0] for text in given.ignored if text.startswith(_CHANGING_THE_PLAN)]:
            raise BadInput(
                f"The unit's `extra_arguments` has {listing(unfit)}, and tfstages decides what a plan covers."
            )
        files = [self._file(".tfvars.json", call.null_inputs)] if call.null_inputs else []
        for option, value in given.options["plan"]:
            if option == "var-file":
                files.append(os.path.join(call.directory, value))
            elif option == "var":
                files.append(self._file(".tfvars", as_assignment(value).encode()))
        variables = dict(call.environment)
        for number in given.option("plan", "parallelism"):
            variables["TF_CLI_ARGS_plan"] = f"{variables.get('TF_CLI_ARGS_plan', '')} -parallelism={number}"
        is_mocked = self._settings.mentions("mock_outputs") and self._settings.mentions("skip_outputs", "enabled")
        meant = [one for one in self._settings.dependencies if one.is_never_read and one.mocks] if is_mocked else []
        warnings = [
            f"The dependency {one.name} is never read, so these are its mock_outputs: {listing(one.mocks)}."
            for one in meant
        ]
        is_new = shim.has_run_init(self._hand_off.folder, call.directory)
        return Evaluated(
            call.directory, variables, tuple(files), read, self._settings, self._repository, is_new, warnings
        )

    def _file(self, suffix: str, content: bytes) -> str:
        write_private(path := self._host.scratch_path("unit", suffix), content, durable=False)
        return str(path)
