"""A job's Terragrunt units: evaluates each when it is opened, and holds Terragrunt open while the engine works in it.

A unit's hooks run only around its turn or its first step. To open it for anything else, it is evaluated without them.
"""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from tfstages.local import git
from tfstages.local.files import private_dir
from tfstages.model.errors import Stop
from tfstages.model.lazy import cached_property
from tfstages.model.secrets import RECORDS_KEY
from tfstages.model.stages import Root, StagesFile
from tfstages.runner.job.evaluation import Evaluated, Evaluation, Host
from tfstages.runner.job.lent_files import LentFiles
from tfstages.runner.job.reporter import Reporter
from tfstages.runner.job.unit_outputs import UnitOutputs
from tfstages.terraform import binary
from tfstages.terraform.binary import Binary
from tfstages.terraform.diagnostics import Diagnostic
from tfstages.terraform.engine import EngineError
from tfstages.terragrunt import program, shim
from tfstages.terragrunt.discovery import FoundUnit
from tfstages.terragrunt.settings import Settings
from tfstages.terragrunt.shim import OutputsDocument

FindEngine = Callable[[str | None, dict[str, str], str], Binary]


def _failure(doing: str, output: bytes) -> EngineError:
    text = program.without_backend_settings(output.decode(errors="replace")).strip()
    return EngineError(doing, [Diagnostic(text.partition("\n")[0], text)])


class Units:
    """The units of a stages file, for one job or query. `command` is the engine's that the job stands for."""

    def __init__(
        self, host: Host, stages: StagesFile, report: Reporter, scratch: Path, find_engine: FindEngine
    ) -> None:
        self._host = host
        self._stages = stages
        self._report = report
        self._find_engine = find_engine
        self._settings: dict[str, Settings] = {}
        self._engine_names: dict[object, str | None] = {}
        self._turns: set[str] = set()
        self._open: dict[str, Evaluation] = {}
        self.outputs = UnitOutputs(scratch)
        self.command = "plan"
        self.commits: dict[str, tuple[Path, dict[str, FoundUnit]]] = {}  # a copy of each, and its units by folder
        self.lent = LentFiles()
        self.at_end = contextlib.ExitStack()
        self.at_end.callback(self.lent.give_back)

    def _environment(self, root: Root) -> dict[str, str]:
        return {name: value for name, value in (os.environ | root.env).items() if name != RECORDS_KEY}

    def settings(self, root: Root) -> Settings:
        """Returns what a unit's configuration says besides its inputs."""
        if root.label not in self._settings:
            self._settings[root.label] = self._settings_in(root, self._known(root, self.outputs.now))
        return self._settings[root.label]

    def _settings_in(self, root: Root, known: Mapping[str, OutputsDocument], *, is_offline: bool = False) -> Settings:
        def render(file: str | None) -> bytes:
            terms = self._terms(self._engine_named(root, None), known)._replace(
                allows_empty=True, is_offline=is_offline
            )
            path = shim.write(private_dir(self._host.scratch_path("unit")), terms)
            options = (f"--tf-path={path}", *([f"--config={file}"] if file else ()))
            folder = os.path.dirname(file) if file else root.folder
            answer = program.ask(folder, self._environment(root), "render", "--json", *options)
            read = (one for _, outputs in shim.outputs_read(path.parent) for one in outputs.values())
            self._host.secrets.learn([one["value"] for one in read if one.get("sensitive")])
            if answer.returncode:
                raise _failure("`terragrunt render`", answer.stderr)
            return answer.stdout[answer.stdout.rfind(b"\n{") + 1 :]  # `run_cmd` writes there too.

        assert root.unit
        return Settings(root.folder, root.unit, render)

    def engine(self, root: Root) -> Binary:
        """Returns the engine that Terragrunt would start for a unit."""
        settings = self.settings(root)
        key = root.label if (lines := settings.engine_lines) is None else lines
        if key not in self._engine_names:
            self._engine_names[key] = None if self._chosen(root) else settings.engine
        return self._engine_named(root, self._engine_names[key])

    def _chosen(self, root: Root) -> str | None:
        return self._stages.binary or self._environment(root).get("TG_TF_PATH")

    def _engine_named(self, root: Root, name: str | None) -> Binary:
        environment = self._environment(root)
        wanted = self._chosen(root) or (os.path.join(root.folder, name) if name and "/" in name else name)
        return self._find_engine(wanted or binary.locate("tofu", environment.get("PATH")), environment, root.folder)

    def _known(self, root: Root, outputs: Mapping[str, OutputsDocument]) -> dict[str, OutputsDocument]:
        """Returns the outputs of the units that one needs, as far as these have them, by folder."""
        earlier = (label for label in self._stages.roots_before(root.label) if label in outputs)
        return {self._stages.roots[label].folder: outputs[label] for label in earlier}

    def _terms(self, engine: Binary, known: Mapping[str, OutputsDocument]) -> shim.Terms:
        return shim.Terms(engine, {folder: self.outputs.file_of(outputs) for folder, outputs in known.items()})

    @cached_property
    def _repository(self) -> str:
        assert self._stages.terragrunt
        return str(git.top_level(Path(self._stages.terragrunt)) or self._stages.terragrunt)

    def _evaluation(self, root: Root, settings: Settings, copy: str | None = None) -> Evaluation:
        report, environment = self._report.about(root.label), self._environment(root)
        return Evaluation(self._host, report, root.folder, environment, settings, copy or self._repository)

    def evaluate(self, root: Root, *, initialises: bool = True) -> Evaluated:
        """Returns a unit as the engine is to run it. In its turn, Terragrunt stays open. Raises EngineError."""
        terms = self._terms(self.engine(root), self._known(root, self.outputs.now | self.outputs.planned))
        evaluation, has_turn = self._evaluation(root, self.settings(root)), root.label in self._turns
        found = evaluation.start(terms, self.command, runs_hooks=has_turn, initialises=initialises)
        if has_turn:
            self._turns.remove(root.label)
            self._open[root.label] = evaluation
        else:
            evaluation.finish(is_done=True)
        return found

    def evaluate_anew(self, root: Root, earlier: Evaluated) -> Evaluated:
        """Returns a unit with its dependencies' outputs as they are now. If those no longer do for it, `earlier`."""
        known = self._known(root, self.outputs.now)
        values = {folder: {name: one["value"] for name, one in outputs.items()} for folder, outputs in known.items()}
        for folder, outputs in earlier.outputs_read:
            if folder in values and values[folder] != {name: one["value"] for name, one in outputs.items()}:
                with contextlib.suppress(EngineError):
                    return self.evaluate(root, initialises=False)
                break
        return earlier

    def initialise(self, root: Root, flags: list[str]) -> None:
        """Runs Terragrunt's own `init` in a unit. Raises EngineError."""
        answer = program.ask(
            root.folder, self._environment(root), "run", f"--tf-path={self.engine(root).path}", "--", "init", *flags
        )
        if answer.returncode:
            raise _failure("`terragrunt init`", answer.stderr)

    def evaluate_in(self, copy: str, root: Root, engine: Binary, known: Mapping[str, OutputsDocument]) -> Evaluated:
        """Returns a unit in a copy of the repository, as it is with these outputs, by folder. No backend is reached."""
        evaluation = self._evaluation(root, self._settings_in(root, known, is_offline=True), copy)
        terms = self._terms(engine, known)._replace(is_offline=True)
        found = evaluation.start(terms, "apply", runs_hooks=False, initialises=False)
        evaluation.finish(is_done=True)
        return found

    @contextlib.contextmanager
    def turn(self, root: Root) -> Iterator[None]:
        """Has the unit evaluated with its hooks when it is next opened. Its `after` hooks run at the end."""
        self._turns.add(root.label)
        try:
            with self._finishing([root.label]):
                yield
        finally:
            self._turns.discard(root.label)

    def before_step(self, root: Root) -> None:
        """Runs a unit's `before` hooks, unless it is in its turn. `finish` runs the others."""
        if root.unit and root.label not in self._open:
            # Its dependencies may be rolled back or destroyed by now. The plan is made, so only hooks care.
            terms = self._terms(self.engine(root), self._known(root, self.outputs.at_start))
            (evaluation := self._evaluation(root, self.settings(root))).start(terms, self.command, runs_hooks=True)
            self._open[root.label] = evaluation
            self.lent.renew()

    def finish(self, label: str, *, is_done: bool = True) -> None:
        """Runs a unit's `after` hooks, if Terragrunt is open in it. Raises EngineError."""
        if evaluation := self._open.pop(label, None):
            evaluation.finish(is_done=is_done)

    @contextlib.contextmanager
    def _finishing(self, labels: list[str] | None) -> Iterator[None]:
        is_done = False
        try:
            yield
            is_done = True
        finally:
            errors = []
            for label in list(self._open) if labels is None else labels:
                try:
                    self.finish(label, is_done=is_done)
                except Stop as error:
                    errors.append(error)
        if errors:
            raise errors[0]

    @contextlib.contextmanager
    def whole_job(self) -> Iterator[None]:
        """Ends every run of Terragrunt that is still open at the end, as the job has ended."""
        with self.at_end, self._finishing(None):
            yield
