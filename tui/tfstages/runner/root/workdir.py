"""Sets the engine up for one root, with a data directory of its own.

Only the backend is kept apart. Modules and providers stay in the root's `.terraform`, so that nothing is
downloaded twice and `path.module` is the same as under a plain apply.
"""

import contextlib
import dataclasses
import json
import os
import shutil
from pathlib import Path

from msgspec import structs

from tfstages.hcl import declarations, module
from tfstages.hcl.syntax import Unreadable
from tfstages.local import git
from tfstages.local.files import private_dir, write_private
from tfstages.model.errors import BadInput
from tfstages.model.lazy import cached_property
from tfstages.model.stages import Root
from tfstages.records.snapshots import short_digest
from tfstages.runner.capture.config_files import module_folders
from tfstages.runner.job.context import Context
from tfstages.runner.root.cli_variables import CliVariables
from tfstages.runner.root.inputs import Inputs
from tfstages.terraform import environment, hosted, plugin_cache, variables
from tfstages.terraform.backend import Backend, as_assignment, locating_variables, read_backend
from tfstages.terraform.engine import EngineSettings


class Workdir:
    """A root's engine, with the environment, variable files and data directory that it runs in."""

    def __init__(self, context: Context, root: Root) -> None:
        """A unit is evaluated first, which raises EngineError if Terragrunt fails or has to wait."""
        self.evaluated = context.units.evaluate(root) if root.unit else None
        if self.evaluated:
            root = structs.replace(
                root, dir=self.evaluated.directory, home=root.dir, var_files=self.evaluated.var_files
            )
        self.context = context
        self.root = root  # with the folder that the engine works in
        self.report = context.report.about(root.label)
        self.directory = Path(root.dir)
        self.shown_as = os.path.relpath(root.folder, context.store.folder)
        self.environment = environment.prepare(self.evaluated.environment if self.evaluated else os.environ | root.env)
        self.variables = self.environment.variables
        self.shared = self.directory / (self.variables.get("TF_DATA_DIR") or ".terraform")
        self.backend_config = [*self.environment.option("init", "backend-config"), *(root.backend_config or ())]
        self.has_run_init = False
        self.checked_backend: Backend | None = None  # the one whose HCP Terraform workspace was last checked
        context.secrets.learn_credentials(self.variables)
        context.secrets.learn_credentials(dict(entry.split("=", 1) for entry in self.backend_config if "=" in entry))
        if self.environment.ignored:
            self.report.say(f"Ignoring {', '.join(self.environment.ignored)}: the stages file decides.", "warning")

        places = [
            entry if "=" in entry else os.path.relpath(self.directory / entry, root.dir)
            for entry in self.backend_config
        ]
        name = short_digest(self.shown_as, places, locating_variables(self.variables))
        parallelism = self.environment.option("plan", "parallelism") + self.environment.option("apply", "parallelism")
        program = context.engine_for(root, self.variables)
        self.cli_variables = CliVariables(context, root, program.name)
        self.inputs = Inputs(context, root.label, self.cli_variables)
        self._own_files = self._var_files(context.scratch_path("vars").name)
        data_dir = private_dir(context.scratch_path("data")) if root.deployment else context.store.local.data_dir(name)
        self.unreadable: Unreadable | None = None  # why the files do not tell where the state is
        try:
            self.hosted = hosted.declared_in(self.directory, program.name, self.backend_files())
        except Unreadable as error:  # A rollback goes on with the backend as it is bound. Only `init` could change it.
            self.hosted, self.unreadable = hosted.bound_to(read_backend(data_dir)), error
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
        return [name for name in self._own_files if not Path(name).is_relative_to(self.context.scratch)]

    def local_module_folders(self) -> list[str]:
        """Returns the folders of the modules that the root calls, less those that `init` or Terragrunt downloads."""
        if self.evaluated:
            return []
        folders = (
            Path(os.path.normpath(self.directory / name)) for name in module_folders(self.shared / "modules").values()
        )
        return [str(folder) for folder in folders if not folder.is_relative_to(self.shared)]

    def backend_files(self) -> list[Path]:
        """Returns the files among the backend's settings."""
        return [self.directory / entry for entry in self.backend_config if "=" not in entry]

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
                f"{self.context.stages.shown_as}: {self.shown_as} does not spell out which remote workspace it uses. "
                "Set `workspace` to one that exists."
            )
        return workspace

    def _var_files(self, name: str) -> tuple[str, ...]:
        """Returns the variable files. Single values go in private files, since anyone can read a command line."""
        files = []
        for number, (option, value) in enumerate(self.environment.options["plan"]):
            if option == "var-file":
                files.append(str(self.directory / value))
            elif option == "var":
                files.append(self.scratch_file(f"{name}-{number}.tfvars", as_assignment(value)))
        files += self.root.var_files
        if self.root.vars:
            files.append(self.scratch_file(f"{name}.tfvars.json", json.dumps(self.root.vars)))
        return tuple(files)

    def scratch_file(self, name: str, content: str) -> str:
        """Writes a private file that lasts as long as the job, and returns its path."""
        write_private(path := self.context.scratch / name, content.encode(), durable=False)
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

    def recall_values(self) -> None:
        """Adds the variables' values of the run that is being continued."""
        self.cli_variables.recall(self.key)
        taken = (one.variable for one in self.context.stages.inputs_of(self.root.label))
        ephemeral = declarations.ephemeral(self.declared.assuming(taken))
        self.inputs.recall(self.context.store.deployment(self.key), ephemeral if self.inputs.files else ())
        files = (*self._own_files, *self.inputs.files, *self.cli_variables.files)
        if files != self.engine.settings.var_files:
            self.engine = self.engine.using(dataclasses.replace(self.engine.settings, var_files=files))

    def may_call_modules(self) -> bool:
        """Whether the root calls a module, or did at the last `init`. Raises Unreadable."""
        calls = module.blocks(self.directory, "module", as_read_by=self.engine.settings.binary.name)
        return (self.shared / "modules/modules.json").exists() or any(calls)
