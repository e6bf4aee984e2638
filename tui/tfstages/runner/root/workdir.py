"""Sets the engine up for one root, with a data directory of its own.

Only the backend is kept apart. Modules and providers stay in the root's `.terraform`, so that nothing is
downloaded twice and `path.module` is the same as under a plain apply.
"""

import contextlib
import dataclasses
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from msgspec import structs

from tfstages.hcl import declarations, module
from tfstages.hcl.syntax import Unreadable
from tfstages.local import git
from tfstages.local.files import private_dir, write_private
from tfstages.model.errors import BadInput, Refused
from tfstages.model.lazy import cached_property
from tfstages.model.stages import Root
from tfstages.records.snapshots import digest_of, short_digest
from tfstages.runner.capture.config_files import module_folders
from tfstages.runner.job.context import Context
from tfstages.runner.root import shortcuts
from tfstages.runner.root.cli_variables import CliVariables
from tfstages.runner.root.inputs import Inputs
from tfstages.terraform import diagnostics, environment, hosted, plugin_cache, runner_lock, variables
from tfstages.terraform.argv import FLAG
from tfstages.terraform.backend import Backend, as_assignment, locating_variables, read_backend
from tfstages.terraform.diagnostics import Diagnostic
from tfstages.terraform.engine import Engine, EngineSettings, failure, quiet
from tfstages.terraform.stream import Message, Transcript
from tfstages.terragrunt.shim import CACHE

_NEVER_MOVES = (
    "tfstages never moves a state. If it has to move, run the engine's own `%s` first. "
    "Once the state is where the backend now points, run `tfstages init --reconfigure`."
)


class Workdir:
    """A root's engine, with the environment, variable files and data directory that it runs in."""

    def __init__(self, context: Context, root: Root) -> None:
        """A unit is evaluated first, which raises EngineError if Terragrunt fails or has to wait."""
        self.evaluated = context.units.evaluate(root) if root.unit else None
        if self.evaluated:
            root = structs.replace(
                root, dir=self.evaluated.directory, home=root.dir, var_files=self.evaluated.var_files
            )
        self._context = context
        self.root = root  # with the folder that the engine works in
        self._report = context.report.about(root.label)
        self.directory = Path(root.dir)
        self.shown_as = os.path.relpath(root.folder, context.store.folder)
        self._environment = environment.prepare(self.evaluated.environment if self.evaluated else os.environ | root.env)
        self.variables = self._environment.variables
        self.shared = self.directory / (self.variables.get("TF_DATA_DIR") or ".terraform")
        self._backend_config = [*self._environment.option("init", "backend-config"), *(root.backend_config or ())]
        self.has_run_init = False
        self._checked: Backend | None = None
        context.secrets.learn_credentials(self.variables)
        context.secrets.learn_credentials(dict(entry.split("=", 1) for entry in self._backend_config if "=" in entry))
        if self._environment.ignored:
            self._report.say(f"Ignoring {', '.join(self._environment.ignored)}: the stages file decides.", "warning")

        places = [
            entry if "=" in entry else os.path.relpath(self.directory / entry, root.dir)
            for entry in self._backend_config
        ]
        name = short_digest(self.shown_as, places, locating_variables(self.variables))
        parallelism = self._environment.option("plan", "parallelism") + self._environment.option("apply", "parallelism")
        program = context.engine_for(root, self.variables)
        self.cli_variables = CliVariables(context, root, program.name)
        self.inputs = Inputs(context, root.label, self.cli_variables)
        self._own_files = self._var_files(context.scratch_path("vars").name)
        data_dir = private_dir(context.scratch_path("data")) if root.deployment else context.store.local.data_dir(name)
        self._unreadable: Unreadable | None = None  # why the files do not tell where the state is
        try:
            self.hosted = hosted.declared_in(self.directory, program.name, self._backend_files())
        except Unreadable as error:  # A rollback goes on with the backend as it is bound. Only `init` could change it.
            self.hosted, self._unreadable = hosted.bound_to(read_backend(data_dir)), error
        workspace = self._workspace()
        self.engine = context.engines.create(
            EngineSettings(
                binary=program,
                directory=root.dir,
                data_dir=data_dir,
                workspace=workspace,
                init_workspace=workspace if self.hosted else "default",
                environment=self.variables,
                var_files=(*self._own_files, *self.inputs.files, *self.cli_variables.files),
                scratch=context.scratch,
                supervisor=context,
                parallelism=context.stages.parallelism or next((int(n) for n in parallelism if n.isdigit()), None),
                has_plugin_cache=plugin_cache.is_used(self.variables),
            )
        )
        self._link_shared()
        self.declared = declarations.variables(self.directory, program.name)
        files = [*variables.automatic_files(self.directory), *map(Path, self._own_files)]
        context.secrets.learn(list(variables.secret_values(self.declared, files, self.variables)))

    @property
    def backend(self) -> Backend:
        """The backend that the data directory is bound to."""
        return read_backend(self.engine.settings.data_dir) or Backend("local", {})

    @property
    def key(self) -> str:
        """The name of the deployment, which is that of its state: the same from any clone and any stages file."""
        return self.root.deployment or self.key_on(self.backend.service(self.variables, self.directory))

    def key_on(self, service: list[str]) -> str:
        """Returns the key that the state would have on another service. With none, that is shared format 1's."""
        backend, workspace = self.backend, self.engine.settings.workspace
        state = backend.state_identity(self.variables, workspace)
        root = self._place_in_repository if self.has_relative_state else ""
        return short_digest("shared", root, backend.type, state, workspace, *service)

    @property
    def has_relative_state(self) -> bool:
        """Whether it takes the root's folder to tell which state is meant."""
        state = self.backend.state_identity(self.variables, self.engine.settings.workspace)
        return not state or (self.backend.type == "local" and not os.path.isabs(state[0]))

    @cached_property
    def repository(self) -> Path | None:
        """The top of the operator's git repository. A unit's source may be a clone of another."""
        return git.top_level(Path(self.root.folder))

    @property
    def _place_in_repository(self) -> str:
        return os.path.relpath(self.root.folder, self.repository) if self.repository else self.shown_as

    @property
    def operators_var_files(self) -> list[str]:
        """The variable files that the stages file and the environment name."""
        return [name for name in self._own_files if not Path(name).is_relative_to(self._context.scratch)]

    def local_module_folders(self) -> list[str]:
        """Returns the folders of the modules that the root calls, less those that `init` or Terragrunt downloads."""
        if self.evaluated:
            return []
        folders = (
            Path(os.path.normpath(self.directory / name)) for name in module_folders(self.shared / "modules").values()
        )
        return [str(folder) for folder in folders if not folder.is_relative_to(self.shared)]

    def _backend_files(self) -> list[Path]:
        return [self.directory / entry for entry in self._backend_config if "=" not in entry]

    def _workspace(self) -> str:
        """Returns the workspace that is asked for, or named by a `cloud` block, or selected by hand."""
        cloud = self.hosted if self.hosted and self.hosted.type == "cloud" else None
        selection = self.shared / "environment"
        workspace = (
            self.root.workspace
            or self.variables.get("TF_WORKSPACE")
            or (cloud and cloud.name)
            or (selection.is_file() and selection.read_text().strip())
            or "default"
        )
        if workspace == "default" and self.hosted and (cloud or self.hosted.has_prefix):
            raise BadInput(
                f"{self._context.stages.shown_as}: {self.shown_as} does not spell out which remote workspace it uses. "
                "Set `workspace` to one that exists."
            )
        return workspace

    def _var_files(self, name: str) -> tuple[str, ...]:
        """Returns the variable files. Single values go in private files, since anyone can read a command line."""
        files = []
        for number, (option, value) in enumerate(self._environment.options["plan"]):
            if option == "var-file":
                files.append(str(self.directory / value))
            elif option == "var":
                files.append(self._scratch_file(f"{name}-{number}.tfvars", as_assignment(value)))
        files += self.root.var_files
        if self.root.vars:
            files.append(self._scratch_file(f"{name}.tfvars.json", json.dumps(self.root.vars)))
        return tuple(files)

    def _scratch_file(self, name: str, content: str) -> str:
        write_private(path := self._context.scratch / name, content.encode(), durable=False)
        return str(path)

    def _link_shared(self) -> None:
        for name in ("modules", "providers"):
            (self.shared / name).mkdir(parents=True, exist_ok=True)
            link = self.engine.settings.data_dir / name
            if link.resolve() != (self.shared / name).resolve():
                if link.is_dir() and not link.is_symlink():  # an archive followed the link
                    shutil.rmtree(link)
                link.unlink(missing_ok=True)
                with contextlib.suppress(FileExistsError):  # a screen that is opening got there first
                    link.symlink_to(self.shared / name)

    @property
    def is_initialised(self) -> bool:
        """Whether an `init` has ever succeeded in the data directory."""
        return (self.engine.settings.data_dir / "initialised").exists()

    def ensure_initialised(self) -> None:
        """Runs `init`, unless it has been run with this engine and these backend files."""
        stamp = self.engine.settings.data_dir / "initialised"
        if self.evaluated:
            self._adopt_terragrunts_init()
        if self.evaluated or (not stamp.exists() and self._adopt_users_init()):
            write_private(stamp, self._stamp().encode(), durable=False)
        if not stamp.exists() or stamp.read_text() != self._stamp():
            self.init(is_routine=True)
        self._require_backend_block()
        self._check_hosted(self.engine)

    def _require_backend_block(self) -> None:
        """Raises BadInput for backend settings that the engine has ignored, falling back on a local state."""
        if self._backend_config and not read_backend(self.engine.settings.data_dir):
            (self.engine.settings.data_dir / "initialised").unlink(missing_ok=True)
            source = "backend_config" if self.root.backend_config else "-backend-config in TF_CLI_ARGS"
            raise BadInput(
                f"{self._context.stages.shown_as}: {source} is given for {self.shown_as}, which has no backend block, "
                'so the state would be a local file. Add one, such as `terraform { backend "s3" {} }`.'
            )

    def recall_values(self) -> None:
        """Adds the variables' values of the run that is being continued."""
        self.cli_variables.recall(self.key)
        taken = (one.variable for one in self._context.stages.inputs_of(self.root.label))
        ephemeral = declarations.ephemeral(self.declared.assuming(taken))
        self.inputs.recall(self._context.store.deployment(self.key), ephemeral if self.inputs.files else ())
        files = (*self._own_files, *self.inputs.files, *self.cli_variables.files)
        if files != self.engine.settings.var_files:
            self.engine = self.engine.using(dataclasses.replace(self.engine.settings, var_files=files))

    def _adopt_terragrunts_init(self) -> None:
        """Binds the data directory as Terragrunt has bound its own, whose settings may have been arguments alone."""
        bound = read_backend(self.shared) or Backend("local", {})
        state = bound.state_file(str(self.directory), self.engine.settings.workspace)
        if state and (
            CACHE in os.path.normpath(state) or (state.is_relative_to(self.directory) and ".." not in state.parts)
        ):
            raise Refused(
                f"The state of {self.shown_as} would be a file in Terragrunt's cache, and be lost with it. "
                "Give the unit a `remote_state`: a local one needs an absolute path. "
                "If that file is there already, move it to the new place."
            )
        record = (self.shared / "terraform.tfstate").read_bytes()
        write_private(self.engine.settings.data_dir / "terraform.tfstate", record, durable=False)

    def _adopt_users_init(self) -> bool:
        """Takes over the user's own `init`, if ours would provably do the same. Returns whether it did."""
        settings = self.engine.settings
        if self.hosted or self._backend_config or self._environment.options["init"] or read_backend(settings.data_dir):
            return False
        return shortcuts.adopt_init(self.directory, settings.binary.name, self.shared, settings.data_dir)

    def _check_hosted(self, engine: Engine) -> None:
        """Checks an HCP Terraform workspace, unless it has just been checked."""
        if (backend := read_backend(engine.settings.data_dir)) != self._checked:
            hosted.check_workspace(engine)
            self._checked = backend

    def init_if_asked(self, errors: list[Diagnostic]) -> bool:
        """Runs `init` if these errors ask for it and it has not just been run. Returns whether it did."""
        if self.has_run_init or not diagnostics.asks_for_init(errors):
            return False
        before = self.key
        self.init()
        if self.key != before:
            self.cli_variables.forget()
        return True

    def _stamp(self) -> str:
        files = self._backend_files()
        return short_digest(
            self.engine.settings.binary[1:], [digest_of(file.read_bytes()) for file in files if file.is_file()]
        )

    def init(self, *, upgrade: bool = False, reconfigure: bool = False, is_routine: bool = False) -> None:
        """Installs modules and providers and binds the backend. It never moves a state.

        A routine one leaves alone the modules that another root of the folder has just installed, and may be reading.
        """
        self.has_run_init = True
        self._report.say(f"Running init in {self.shown_as}")
        options: dict[str, object] = {
            "backend_config": [
                self._scratch_file(self._context.scratch_path("backend", ".tfbackend").name, as_assignment(entry))
                if "=" in entry
                else str(self.directory / entry)
                for entry in self._backend_config
            ],
            "plugin_dir": self._environment.option("init", "plugin-dir"),
            "lockfile": self._environment.option("init", "lockfile"),
            "upgrade": FLAG if upgrade else None,
            "reconfigure": FLAG if reconfigure else None,
        }
        with self.init_turn():
            self._context.check_cancel()
            if self._unreadable:  # `get` leaves the backend alone, and has the engine say what is wrong if it can.
                self._require(self.engine.get(self._log_downloads, self.shared))
                raise self._unreadable
            self._forestall_cloud_migration(options)
            if self.hosted and self.hosted.type == "remote":
                self._check_before_init(self.hosted, options)
            installed = self._context.folders_with_modules
            if self.may_call_modules() and not (is_routine and str(self.shared) in installed):
                self._require(self.engine.get(self._log_downloads, self.shared, upgrade=upgrade))
                installed.add(str(self.shared))
            transcript = self.engine.init(quiet, **options)
            if diagnostics.wants_migration(transcript.failures()) and self._adopt_local_backend(options):
                transcript = self.engine.init(quiet, **options)
            self._require(transcript)
            self._require_backend_block()
            write_private(self.engine.settings.data_dir / "initialised", self._stamp().encode(), durable=False)
        self._check_hosted(self.engine)

    @contextlib.contextmanager
    def init_turn(self) -> Iterator[None]:
        """Waits until no other `init` is running in this folder or, with a plugin cache, in any."""
        local = self._context.store.local
        with contextlib.ExitStack() as held:
            held.enter_context(runner_lock.holding_file(local.init_lock(self.root.dir)))
            if self.engine.settings.has_plugin_cache:
                held.enter_context(runner_lock.holding_file(local.plugin_cache_lock))
            yield

    def may_call_modules(self) -> bool:
        """Whether the root calls a module, or did at the last `init`. Raises Unreadable."""
        calls = module.blocks(self.directory, "module", as_read_by=self.engine.settings.binary.name)
        return (self.shared / "modules/modules.json").exists() or any(calls)

    def _forestall_cloud_migration(self, options: dict[str, object]) -> None:
        """Refuses an `init` that would move a state into or out of a `cloud` block, which it can do unasked."""
        bound = read_backend(self.engine.settings.data_dir)
        was_cloud, is_cloud = bool(bound and bound.type == "cloud"), bool(self.hosted and self.hosted.type == "cloud")
        if (was_cloud or is_cloud) and options.pop("reconfigure"):  # A `cloud` block does not take that option.
            (self.engine.settings.data_dir / "terraform.tfstate").unlink(missing_ok=True)
            bound = None
        if bound and was_cloud != is_cloud:
            raise Refused(f"The backend of {self.shown_as} has changed. {_NEVER_MOVES % 'init'}")
        if is_cloud and not bound:
            for file in (
                *self.directory.glob("terraform.tfstate"),
                *self.directory.glob("terraform.tfstate.d/*/*state"),
            ):
                if file.stat().st_size:
                    raise Refused(f"`init` would upload the local state {file}. {_NEVER_MOVES % 'init'}")

    def _check_before_init(self, remote: hosted.Hosted, options: dict[str, object]) -> None:
        """Checks the workspace of a `remote` backend, whose `init` would create a missing one."""
        data = Path(tempfile.mkdtemp(dir=self._context.scratch))
        engine = self.engine.using(
            dataclasses.replace(self._bare().settings, data_dir=data, init_workspace=remote.unusable_workspace)
        )
        transcript = engine.init(quiet, **options)
        if not read_backend(data):
            self._require(transcript)
        self._check_hosted(engine)

    def _bare(self) -> Engine:
        """Returns an engine in a folder that has the root's configuration, but no local state."""
        bare = Path(tempfile.mkdtemp(dir=self._context.scratch))
        for file in (*module.configuration_files(self.directory), *variables.automatic_files(self.directory)):
            (bare / file.name).symlink_to(file)
        return self.engine.using(dataclasses.replace(self.engine.settings, directory=str(bare)))

    def _log_downloads(self, message: Message) -> None:
        """Logs only downloads, since an error here is plain text that can quote a line of a variable file."""
        if message.text.startswith("Downloading "):
            self._report.engine_output(message)

    def _require(self, transcript: Transcript) -> None:
        self._context.check_cancel()
        for warning in transcript.plain_warnings():
            self._report.engine_output(warning)
        if transcript.ok:
            return
        if self.hosted:
            hosted.require_workspace(transcript)
        errors = transcript.failures()
        if diagnostics.backend_changed(transcript.failures()):
            advice = _NEVER_MOVES % "init -migrate-state"
            errors = [errors[0]._replace(detail=f"{errors[0].detail}\n{advice}")]
        raise failure("init", errors)

    def _adopt_local_backend(self, options: dict[str, object]) -> bool:
        """Binds a local backend from an empty folder, since a first `init` offers to migrate any state that it sees."""
        if read_backend(self.engine.settings.data_dir):
            return False
        self._bare().init(quiet, **options)
        found = read_backend(self.engine.settings.data_dir)
        if found and found.type == "local":
            state = self.directory / found.settings.get("path", "terraform.tfstate")
            if self._backend_config or state.exists() or not (self.directory / "terraform.tfstate").exists():
                return True
        (self.engine.settings.data_dir / "terraform.tfstate").unlink(missing_ok=True)
        return False

    def check_against_manual_init(self) -> None:
        """Raises BadInput if a manual `init -backend-config=...` chose a state that the stages file would miss."""
        theirs, ours = read_backend(self.shared), self.backend
        if self.root.backend_config is not None or self._backend_config or not theirs or theirs.type != ours.type:
            return
        if missing := theirs.location({}).keys() - ours.location({}).keys():
            raise BadInput(
                f"{self._context.stages.shown_as}: {self.shown_as} was initialised by hand with backend settings "
                f"({', '.join(sorted(missing))}) that this file does not give. Add them as backend_config, "
                "or write `backend_config: []` to use the backend block alone."
            )
