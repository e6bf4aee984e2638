"""Checks a configuration snapshot out into a private folder, bound to today's backend, providers and credentials."""

import contextlib
import dataclasses
import json
import os
import shutil
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import msgspec

from tfstages.hcl import module
from tfstages.hcl.syntax import Unreadable
from tfstages.local.files import private_dir, write_private
from tfstages.model import address as addresses
from tfstages.model.errors import Refused
from tfstages.model.graph import Graph
from tfstages.model.lazy import cached_property
from tfstages.records.snapshots import File, Snapshot, short_digest
from tfstages.runner.capture import ephemeral
from tfstages.runner.capture.config_files import module_folders
from tfstages.runner.discovery.wiring import Wiring
from tfstages.runner.job.evaluation import Evaluated
from tfstages.runner.planning import planner
from tfstages.runner.root import init
from tfstages.runner.root.config_queries import requirements
from tfstages.runner.root.saved_plan import SavedPlan
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots.unit_paths import UnitPaths
from tfstages.terraform import diagnostics
from tfstages.terraform.backend import Backend, bind
from tfstages.terraform.diagnostics import Diagnostic
from tfstages.terraform.engine import EngineError, PlanRequest, quiet
from tfstages.terraform.lock_file import LOCK_FILE
from tfstages.terraform.state import quoted
from tfstages.terraform.stream import Transcript
from tfstages.terragrunt import credentials
from tfstages.terragrunt.program import STACK_FILE, UNIT_FILES

# Override files apply in name order, and ours must be the last.
_OURS = "zzzz_tfstages"
IGNORE_CHANGES = "lifecycle { ignore_changes = all }"


def todays_files(task: Task) -> Snapshot:
    """Returns a snapshot of today's configuration, to check out. Raises Refused if it is over the limit."""
    if (files := planner.capture(task)) is None:
        raise Refused("the configuration is over checkpoint_limit")
    return files


class Checkout:
    """A private copy of a configuration. It uses the root's backend, unless it is given another."""

    def __init__(self, task: Task, snapshot: Snapshot, backend: Backend | None = None) -> None:
        self._task = task
        self._config = task.root.config
        self.snapshot = snapshot
        self.has_todays_inputs = True  # A unit's old commit has its own, which are in none of its files.
        self._real = task.root.config.root
        self.home = private_dir(task.job.scratch_path("copy", f".{task.root.key}"))
        # At the root's own path below a private folder, so that `../` means what it does in the real one.
        self.root = self.home / "tree" / self._real.relative_to(self._real.anchor)
        self._values = self.home / "kept.tfvars.json"
        self._added: dict[str, object] = {}  # all that has been written over the snapshot, by its purpose
        self.unit_paths = UnitPaths(task.root, snapshot, self.root)
        self.set_variables(snapshot.variables)
        todays = {self.home / f"today-{name}": text for name, text in ephemeral.todays_values(self._real).items()}
        for file, content in todays.items():
            write_private(file, content, durable=False)
        self.engine = task.root.engine.using(
            dataclasses.replace(
                task.root.engine.settings,
                directory=str(self.root),
                started_in=str(self._real),
                data_dir=private_dir(self.home / "data"),
                var_files=(*map(str, todays), *task.root.engine.settings.var_files, str(self._values)),
            )
        )
        self._evaluated = task.root.workdir.evaluated
        if self._evaluated:
            self._take_inputs(self._evaluated)
        if backend:
            self.engine = self.engine.using(
                dataclasses.replace(self.engine.settings, workspace="default", init_workspace="default")
            )
        self._overrides: list[Path] = []
        self._imports: dict[str, str | None] = {}
        self._has_skipped_init = False
        self._unmoved: set[str] = set()
        self._write_files()
        self._own_backend = backend is not None
        bound_to = backend or task.root.workdir.backend.seen_from_elsewhere(str(self._real))
        write_private(self.root / f"{_OURS}_backend_override.tf.json", bound_to.as_override().encode(), durable=False)

    @property
    def plan_key(self) -> Hashable:
        """Stands for this checkout, with all that has been added to it."""
        return self.home, tuple(sorted((name, added) for name, added in self._added.items() if added))

    def set_variables(self, variables: dict[str, Any]) -> None:
        """Sets the values that win over today's."""
        content = msgspec.json.Encoder(decimal_format="number").encode(self.unit_paths.moved(variables))
        if self._added.get("variables") != content:
            self._added["variables"] = content
            write_private(self._values, content, durable=False)
            vars(self).pop("wiring", None)

    def _take_inputs(self, evaluated: Evaluated) -> None:
        """Gives the engine a unit's inputs, less those that the snapshot has, for each of which it would warn."""
        own = {f"TF_VAR_{name}" for name in self.snapshot.variables}
        given = self.engine.settings.environment | evaluated.inputs
        environment = {name: value for name, value in given.items() if name not in own}
        self.engine = self.engine.using(dataclasses.replace(self.engine.settings, environment=environment))

    def renew_credentials(self) -> None:
        """Takes a unit's credentials again, if a dependency that they may come from has been rolled back since."""
        job = self._task.job
        if earlier := self._evaluated:
            self._evaluated = job.units.evaluate_anew(job.stages.roots[self._task.root.label], earlier)
            if self._evaluated is not earlier:
                self._take_inputs(self._evaluated)
                for name, file in self.snapshot.files.items():
                    if "/" not in name and credentials.are_left_out(self._config.snapshots.content(file)):
                        self.path(name).unlink()
                        self._write(name, file)
                self._added["credentials"] = short_digest(self._evaluated.inputs, repr(self._evaluated.outputs_read))

    def read_todays_states(self) -> None:
        """Links to other roots' local states. A snapshot holds one that `terraform_remote_state` names by path."""
        for name in self.snapshot.files:
            if name.endswith(".tfstate") and not (path := self.path(name)).is_symlink():
                path.unlink(missing_ok=True)
                self._link(path)

    def path(self, name: str) -> Path:
        """Returns where the checkout has a file that is named from the root module."""
        return Path(os.path.normpath(self.root / name))

    def _write_files(self) -> None:
        for name in (".", self._config.modules, *self.snapshot.folders):
            self.path(name).mkdir(parents=True, exist_ok=True)
        for name, file in self.snapshot.files.items():
            self._write(name, file)
        self.path(LOCK_FILE).unlink(missing_ok=True)
        if (self._real / LOCK_FILE).exists():
            shutil.copyfile(self._real / LOCK_FILE, self.path(LOCK_FILE))
        self.take_written_files()
        for name in self.snapshot.borrowed:
            if not name.startswith(".."):  # A folder with only resources' files in it is not in the snapshot.
                with contextlib.suppress(OSError):
                    self.path(name).parent.mkdir(parents=True, exist_ok=True)
            self._borrow(self.path(name))
        self._link_surroundings()

    def _write(self, name: str, file: File) -> None:
        path = self.path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if credentials.are_left_out(content := self._config.snapshots.content(file)):
            content = credentials.put_in(content, module.text_of(self._real / name).encode())
        path.write_bytes(content)
        path.chmod(file.mode | 0o400)

    def _real_path(self, path: Path) -> Path:
        return Path(self._real.anchor) / path.relative_to(self.home / "tree")

    def _borrow(self, path: Path) -> None:
        """Links to today's file or folder. A folder that is here for a resource's file gets a link for each other."""
        if path.is_dir() and not path.is_symlink() and os.access(real := self._real_path(path), os.R_OK):
            for name in os.listdir(real) if real.is_dir() else ():
                self._borrow(path / name)
        else:
            self._link(path)

    def _link(self, path: Path) -> None:
        real = self._real_path(path)
        if path.name in (*UNIT_FILES, STACK_FILE):  # Terragrunt would take the checkout for one more unit.
            return
        if not os.path.lexists(path) and os.path.exists(real) and path.parent.is_dir():
            path.symlink_to(real)

    def _link_surroundings(self) -> None:
        """Links to today's files for all that the snapshot lacks. A plan's values show whether that matters."""
        tree = self.home / "tree"
        whole = {self.root, *map(self.path, self.snapshot.folders)}
        for folder in {parent for path in (*whole, *map(self.path, self.snapshot.files)) for parent in path.parents}:
            if folder.is_relative_to(tree) and whole.isdisjoint((folder, *folder.parents)):
                real = self._real_path(folder)
                for name in os.listdir(real) if os.access(real, os.R_OK) else ():
                    self._link(folder / name)

    def take_written_files(self) -> None:
        """Copies in the files that resources wrote, which the providers must find as they are today."""
        for name, digest in self._config.generated.items():
            path, real = self.path(name), self._real / name
            if not path.parent.resolve().is_relative_to(self.home.resolve()) or path.is_symlink():
                continue
            if name not in self.snapshot.files or self._config.digest(name) == digest:
                path.unlink(missing_ok=True)
                if real.is_file():
                    path.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(real, path)

    def initialise(self, *, fetch_modules: bool = False) -> None:
        """Runs `init` offline, from the providers that are installed today. Raises Refused with the cause."""
        modules = self.path(self._config.modules)
        (self.engine.settings.data_dir / "modules").symlink_to(modules)
        if fetch_modules:
            self._require(self.engine.get(quiet, modules.parent), "its modules cannot be installed")
        self._has_skipped_init = not self._own_backend and self._adopt_todays_init()
        if not self._has_skipped_init:
            self._init()

    def init_if_asked(self, errors: list[Diagnostic]) -> bool:
        """Runs `init` after all, if these errors ask for it. Returns whether it did. Raises Refused."""
        if not (self._has_skipped_init and diagnostics.asks_for_init(errors)):
            return False
        self._has_skipped_init = False
        for name in ("providers", "terraform.tfstate"):
            (self.engine.settings.data_dir / name).unlink()
        self._init()
        return True

    def _init(self) -> None:
        providers = self._task.root.workdir.shared / "providers"
        with init.turn(self._task.root.workdir):
            transcript = self.engine.init(quiet, plugin_dir=str(providers))
        if diagnostics.lacks_provider(transcript.failures()):
            self._require(transcript, "it needs a provider, or a provider version, that is not installed today")
        self._require(transcript, "it cannot be initialised")
        if self._own_backend:
            return
        try:
            seen = self.engine.pull()
        except EngineError as error:
            raise Refused(f"it cannot read today's state ({error.errors[0].summary})") from None
        if seen.lineage != self._task.root.state.lineage:
            raise Refused("it does not reach today's state")

    def _adopt_todays_init(self) -> bool:
        """Binds it as the root is bound, if it asks for the same providers. With a large one, `init` takes seconds."""
        workdir, name = self._task.root.workdir, self.engine.settings.binary.name
        try:
            today = requirements(self._real, module_folders(workdir.shared / "modules").values(), name)
            own = requirements(self.root, self._module_folders().values(), name)
        except Unreadable:
            return False
        if workdir.backend.is_hosted or own.settings != today.settings or not own.providers <= today.providers:
            return False
        data_dir = self.engine.settings.data_dir
        bind(data_dir, workdir.backend.seen_from_elsewhere(str(self._real)), like=workdir.engine.settings.data_dir)
        (data_dir / "providers").symlink_to(workdir.shared / "providers")
        return True

    def _require(self, transcript: Transcript, cause: str) -> None:
        self._task.job.check_cancel()
        if not transcript.ok:
            if reason := diagnostics.why_unreadable(transcript.failures()):
                raise Refused(f"it cannot read the state: {reason}")
            error = transcript.failures()[0]
            raise Refused(f"{cause} ({' '.join(f'{error.summary}: {error.detail}'.split())})")

    @cached_property
    def graph(self) -> Graph:
        """The dependencies in this configuration."""
        try:
            return self._task.root.cache.graph(self.engine)
        except EngineError as error:
            if not self.init_if_asked(error.errors):
                raise
        return self._task.root.cache.graph(self.engine)

    @cached_property
    def wiring(self) -> Wiring:
        """What its providers are configured from, and where its errors are."""
        root, var_files = self._task.root, self.engine.settings.var_files
        settings = msgspec.structs.replace(root.definition, dir=str(self.root), var_files=var_files, vars={})
        return Wiring(settings, self._module_folders().values(), self.engine.settings.binary.name)

    def _module_folders(self) -> dict[str, str]:
        return module_folders(self.path(self._config.modules))

    def mentions_itself(self, value: Any) -> bool:
        """Whether a value holds the checkout's own path, as `abspath(path.root)` would."""
        return json.dumps(str(self.home))[1:-1] in json.dumps(value)

    def reset(self) -> None:
        """Takes out the moves and overrides of earlier plans, and takes in what resources have written since."""
        self.set_moves({})
        self.set_overrides({})
        self.take_written_files()

    def set_moves(self, moves: Mapping[str, str]) -> None:
        """Adds `moved` blocks, from each address in the state to the one that this configuration knows."""
        blocks = "".join(f"moved {{\n  from = {now}\n  to = {then}\n}}\n" for now, then in sorted(moves.items()))
        self._added["moves"] = blocks
        (self.root / f"{_OURS}_moves.tf").write_text(blocks)

    def forestall_moves(self, errors: list[Diagnostic]) -> bool:
        """Keeps the engine from the moves that a change of `count` implies, if a plan has failed for leaving them out.

        Returns whether there were any. The engine implies none for a resource that a `moved` block names.
        """
        found = set(map(addresses.resource_of, diagnostics.excluded_moves(errors))) - self._unmoved
        self._unmoved |= found
        blocks = (f'moved {{\n  from = {name}["{_OURS}"]\n  to = {name}["{_OURS}_"]\n}}\n' for name in self._unmoved)
        if found:
            self._added["unmoved"] = frozenset(self._unmoved)
            (self.root / f"{_OURS}_unmoved.tf").write_text("".join(sorted(blocks)))
        return bool(found)

    def drop_own_moves(self) -> None:
        """Takes the configuration's `moved` blocks out, since they would undo a move that a rollback makes.

        Line numbers stay as they are. The blocks in a JSON file stay too.
        """
        folders = ((self.root / name).resolve() for name in {".", *self._module_folders().values()})
        for folder in (folder for folder in folders if folder.is_relative_to(self.home.resolve()) and folder.is_dir()):
            for path in module.configuration_files(folder):
                if path.suffix == ".json" or path.name.startswith(_OURS) or b"moved" not in path.read_bytes():
                    continue
                content = path.read_bytes()
                for block in reversed(module.read(path, path.name).nested("moved")):
                    start, end = block.span.start, block.span.end
                    content = content[:start] + b"\n" * content.count(b"\n", start, end) + content[end:]
                path.unlink()  # It may be a link to today's file.
                path.write_bytes(content)
        self._added["without its moves"] = True

    def set_import(self, address: str, identity: str | None) -> None:
        """Adds an `import` block for an address or, with no ID, takes it out again."""
        self._imports[address] = identity
        blocks = "".join(
            f"import {{\n  to = {name}\n  id = {quoted(one)}\n}}\n"
            for name, one in sorted(self._imports.items())
            if one is not None
        )
        self._added["import"] = blocks
        write_private(self.root / f"{_OURS}_import.tf", blocks.encode(), durable=False)

    def folder_declaring(self, block: str) -> Path:
        """Returns the folder of the module that declares a block. Raises Refused if that is a link to a real one."""
        key = ".".join(part.name.removeprefix("module.") for part in addresses.parse(block).parts[:-1])
        folder = self.path(self._module_folders().get(key, os.devnull) if key else ".")
        if not folder.resolve().is_relative_to(self.home.resolve()):
            raise Refused(f"the module that declares {block} is not part of the configuration snapshot")
        return folder

    def set_overrides(self, bodies: dict[str, str]) -> None:
        """Replaces the earlier overrides with these, by block. Each goes inside the module that declares its block."""
        while self._overrides:
            self._overrides.pop().unlink()
        self._added["overrides"] = tuple(sorted(bodies.items()))
        for number, (block, body) in enumerate(bodies.items()):
            kind, name = addresses.parse(block).parts[-1].name.split(".")
            header = f'module "{name}"' if kind == "module" else f'resource "{kind}" "{name}"'
            self._overrides.append(self.folder_declaring(block) / f"{_OURS}_{number}_override.tf")
            self._overrides[-1].write_text(f"{header} {{\n  {body}\n}}\n")


def plan_in(task: Task, checkout: Checkout, request: PlanRequest) -> SavedPlan:
    """Returns a trial plan in a checkout, which leaves an object that it does not target at its address."""
    try:
        return planner.plan(task, request, files=checkout, trial=True)
    except EngineError as error:
        if not checkout.forestall_moves(error.errors):
            raise
    return planner.plan(task, request, files=checkout, trial=True)
