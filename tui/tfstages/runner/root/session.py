"""One open root: a root module on one backend and workspace, with its engine, state, graph and records."""

import contextlib
import os
import re
import zlib
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from msgspec import structs

from tfstages.hcl.syntax import Unreadable
from tfstages.local.files import write_private
from tfstages.model import address as addresses
from tfstages.model import events
from tfstages.model.destinations import Destination
from tfstages.model.environments import bare
from tfstages.model.errors import BadInput
from tfstages.model.graph import Graph
from tfstages.model.lazy import cached_property
from tfstages.model.ownership import Ownership
from tfstages.model.resources import State
from tfstages.model.stages import Root, Stage
from tfstages.model.text import clean, did_you_mean
from tfstages.records.baselines import Baselines
from tfstages.records.holds import Hold
from tfstages.records.snapshots import OutputRead
from tfstages.runner.capture.config_files import ConfigFiles, module_folders
from tfstages.runner.discovery.wiring import Wiring
from tfstages.runner.job.context import Context
from tfstages.runner.job.job import Job
from tfstages.runner.root import deployment, init, inputs, unit_inputs
from tfstages.runner.root.cache import EngineCache
from tfstages.runner.root.config_queries import Trigger, replacement_triggers
from tfstages.runner.root.early_plan import EarlyPlan, start_early_plan
from tfstages.runner.root.plan_memo import PlanMemo
from tfstages.runner.root.progress import Progress
from tfstages.runner.root.workdir import Workdir
from tfstages.terraform import diagnostics, lock_file, runner_lock
from tfstages.terraform.diagnostics import Diagnostic
from tfstages.terraform.engine import EngineError
from tfstages.terraform.plan import SchemaFacts
from tfstages.terraform.state import attributes_in, parse_state

T = TypeVar("T")


def open_root(context: Context, definition: Root, *, needs_graph: bool = False) -> "RootSession":
    """Initialises a root if need be, and reads its state. With `needs_graph`, the graph is read meanwhile.

    A state that cannot be read is kept in `unreadable` and not raised, since an unsaved state must be shown first.
    """
    workdir = Workdir(context, definition)
    if isinstance(context, Job):
        deployment.require_key_if_encrypted(workdir)
    cache = EngineCache(workdir.engine)
    early_graph, early_plan, state, unreadable, joined = None, None, State(), None, None
    try:
        init.ensure(workdir)
        context.secrets.learn_credentials(workdir.backend.settings)
        init.check_against_manual_init(workdir)
        deployment.join(context, definition.label, workdir)
        joined = workdir.key
        workdir.recall_values()
        _check_workspace(workdir)
        if needs_graph:
            early_graph = ThreadPoolExecutor(1).submit(cache.graph, workdir.engine)
            early_plan = start_early_plan(context, definition, workdir)
        state = _with_init(workdir, lambda: _pull(workdir))
    except EngineError as error:
        if not init.has_succeeded(workdir):
            raise
        unreadable = error
    if workdir.key != joined:  # Another `init` has bound another backend.
        deployment.join(context, definition.label, workdir)
    root = RootSession(context, workdir.root, workdir, early_graph, unreadable)
    root.early_plan = early_plan
    if workdir.evaluated:
        root.warnings += workdir.evaluated.warnings
        workdir.inputs.take_from_terragrunt(unit_inputs.secrets_read(workdir))
    settings, backend = workdir.engine.settings, workdir.backend.describe(workdir.variables)
    engine = settings.binary.name, settings.binary.version_text
    place = clean(workdir.shown_as), backend, clean(settings.workspace)
    root.report.emit(events.Connected(root.label, *place, *engine, root.key, definition.environment))
    context.estate.note_opened(root.label, root.key)
    if not unreadable:
        root.observe(state)
    if state.objects:
        workdir.inputs.fall_back_on_applied()
    return root


def _check_workspace(workdir: Workdir) -> None:
    wanted = workdir.engine.settings.workspace
    if workdir.hosted or wanted == "default":  # A hosted workspace is checked together with its backend.
        return
    if wanted not in (known := _with_init(workdir, workdir.engine.workspaces)):
        raise BadInput(
            f"The workspace {wanted} does not exist in {workdir.shown_as}, and tfstages does not create "
            f"workspaces.{did_you_mean(wanted, known)}"
        )


def _pull(workdir: Workdir) -> State:
    # A plain local state is read without starting the engine. One that is empty, cut, encrypted or newer is not.
    # Nor is it while a provider is missing, so that the engine asks for `init` before a rollback needs that provider.
    settings = workdir.engine.settings
    file = workdir.backend.state_file(str(workdir.directory), settings.workspace)
    has_run_init = workdir.has_run_init or (workdir.evaluated and workdir.evaluated.has_run_init)
    if file and (has_run_init or all(lock_file.installed(settings).values())):
        if has_run_init and not os.path.lexists(file):  # Without that, the backend may have been edited.
            return State()
        with contextlib.suppress(OSError, ValueError, KeyError):
            raw = file.read_bytes()
            if re.match(rb'\{\s*"version":\s*4,', raw) and (state := parse_state(raw)).objects:
                return state
    return workdir.engine.pull()


def _with_init(workdir: Workdir, command: Callable[[], T]) -> T:
    try:
        return command()
    except EngineError as error:
        if not init.run_if_asked(workdir, error.errors):
            raise
    return command()


class RootSession:
    """One open root: its engine, state, graph, plans and records. `open_root` makes it."""

    def __init__(
        self,
        context: Context,
        definition: Root,
        workdir: Workdir,
        early_graph: Future[Graph] | None,
        unreadable: EngineError | None,
    ) -> None:
        self._context = context
        self._early_graph = early_graph
        self._inventory: int | None = None  # a hash of the last that was journalled
        self.definition = definition
        self.label = definition.label
        self.report = context.report.about(definition.label)
        self.workdir = workdir
        self.engine = workdir.engine
        self.cache = EngineCache(workdir.engine)
        self.key = workdir.key  # names the deployment
        self.records = context.store.deployment(self.key)
        self.local = context.store.local.deployment(self.key)
        self.inputs = workdir.inputs
        self._state: State | None = State()  # None while it is set aside
        self._attributes: dict[str, dict[str, Any]] | None = None
        self._packed_state = b""
        self._state_file = context.scratch_path("state", ".tfstate")
        self.unreadable = unreadable
        self.warnings: list[str] = []  # shown in each review of this root
        self.concerns: list[str] = []  # out of scope in each review of a stage that changes resources
        self.destinations: dict[str, Destination] | None = None  # by provider configuration, as last planned
        self.plans = PlanMemo()
        self.progress = Progress()
        self.early_plan: EarlyPlan | None = None
        self._edition = 0  # counts the edits to its files that the job has gone on with
        self._ownership: Ownership | None = None

    @property
    def stages(self) -> list[Stage]:
        """Its stages, with the rounds that have been found so far."""
        return self._context.stages.stages_of(self.label)

    @property
    def needs_elsewhere(self) -> list[str]:
        """The stages of other roots that it needs, as a snapshot names them: without the environment."""
        needed = {name for stage in self.stages for name in stage.needs or ()} - {s.written_name for s in self.stages}
        return sorted(bare(self.definition.environment, name) for name in needed)

    @property
    def is_foreseen(self) -> bool:
        """Whether its plans have inputs that another root's plan has only foreseen."""
        planned = self._context.units.outputs.planned
        return bool(self.inputs.foreseen or (planned and planned.keys() & self._context.stages.root_needs[self.label]))

    @property
    def prevents_destroy(self) -> bool:
        """Whether it is a unit with `prevent_destroy`."""
        return self.workdir.evaluated is not None and self.workdir.evaluated.settings.prevents_destroy

    @property
    def state(self) -> State:
        """The state as it was last read."""
        if self._state is None:
            packed = self._packed_state
            self._state = parse_state(zlib.decompress(packed) if packed else self._state_file.read_bytes())
        return self._state

    @property
    def attributes(self) -> dict[str, dict[str, Any]]:
        """The attributes of each current object in the state, by address."""
        if self._attributes is None:
            self._attributes = {name: found for name, (found, _) in attributes_in(self.state).items()}
        return self._attributes

    @property
    def outputs_baseline(self) -> str | None:
        """The configuration snapshot that its outputs came from, if that is known."""
        return self.records.outputs_baseline.load()

    @property
    def plan_key(self) -> Hashable:
        """Stands for today's files, with the inputs that they have now."""
        return self._edition, tuple(self.inputs.values.items())

    def outputs_read(self, variables: dict[str, Any]) -> dict[str, OutputRead]:
        """Returns the outputs that a unit may have made these values from. Any other root has none."""
        evaluated = self.workdir.evaluated
        return (
            unit_inputs.outputs_read(self._context.stages, self.definition, evaluated, variables) if evaluated else {}
        )

    def init_if_asked(self, errors: list[Diagnostic]) -> bool:
        """Runs `init` if these errors ask for it and it has not just been run. Returns whether it did."""
        return init.run_if_asked(self.workdir, errors)

    def set_aside(self) -> None:
        """Frees what it holds in memory. All of that is read or worked out again if it is needed.

        The first root keeps it all. One root's worth does not add up, and its plans are the next to be used.
        """
        if self.label == self._context.stages.stages[0].root:
            return
        with contextlib.suppress(OSError):  # On a full disk it stays in memory.
            if self._state is not None:
                if self._context.store.blobs.is_encrypted:  # Then no copy on the disk may be plain.
                    self._packed_state = zlib.compress(self._state.raw, 1)
                else:
                    write_private(self._state_file, self._state.raw, durable=False)
            self._state = None
        self._attributes = None
        self.plans.clear()
        self._drop_what_was_worked_out()
        self.records.snapshots.forget_what_was_read()

    def forget_configuration(self) -> None:
        """Drops all that it has worked out from the files. No earlier plan of them is used again."""
        if self._early_graph:
            with runner_lock.waiting():
                wait([self._early_graph])
            self._early_graph = None
        self._drop_what_was_worked_out()

    def _drop_what_was_worked_out(self) -> None:
        self._edition += 1
        self._ownership = None
        for name, member in vars(RootSession).items():
            if isinstance(member, cached_property):
                vars(self).pop(name, None)

    def close(self) -> None:
        """Waits for what still runs in the background."""
        if self._early_graph:
            wait([self._early_graph])
        if self.early_plan:
            self.early_plan.abandon()

    def schema_of(self, address: str) -> SchemaFacts:
        """Returns what its provider's schema says about a resource's type."""
        return self._schemas.get(addresses.type_of(address)) or SchemaFacts()

    @cached_property
    def _schemas(self) -> dict[str, SchemaFacts]:
        return self.cache.schema_facts(self.engine)

    @property
    def is_malformed(self) -> bool:
        """Whether what the backend gave is not JSON. A state that needs a key or a newer engine is not malformed."""
        return self.unreadable is not None and diagnostics.state_is_not_json(self.unreadable.errors)

    @property
    def is_up(self) -> bool:
        """Whether every stage has resources in the state."""
        owners = set(map(Ownership(self.stages, self.state.managed).owner, self.state.managed))
        return {stage.name for stage in self.stages} <= owners

    def read_state(self) -> State:
        """Reads the state again, and returns it."""
        self.observe(_pull(self.workdir))
        return self.state

    def observe(self, state: State) -> None:
        """Takes this as the current state: learns its secrets, and journals its resources if they have changed."""
        self._state, self._attributes, self.unreadable = state, None, None
        self._context.secrets.learn(list(state.secrets))
        inputs.publish(self._context, self.label, state)
        if self.definition.unit:
            self._context.units.outputs.note(self.label, state)
        owners = Ownership(self.stages, state.managed)
        items = [events.Item(name, owners.owner(name), item.tainted) for name, item in state.managed.items()]
        if (inventory := hash(tuple(items))) != self._inventory:
            self._inventory = inventory
            self.report.emit(events.Inventory(self.label, items))

    @cached_property
    def graph(self) -> Graph:
        """The dependencies in today's configuration."""
        if early := self._early_graph:
            self._early_graph = None
            with runner_lock.waiting():
                wait([early])
            with contextlib.suppress(EngineError):  # It may have needed an init.
                return early.result()
        return _with_init(self.workdir, lambda: self.cache.graph(self.engine))

    @cached_property
    def config(self) -> ConfigFiles:
        """The files of today's configuration."""
        folder, modules = self.workdir.directory, self.workdir.shared / "modules"
        config = ConfigFiles(self._context.stages, folder, modules, self.records.snapshots, self.local.written)
        config.named = self.workdir.evaluated.named_files if self.workdir.evaluated else set()
        return config

    @cached_property
    def baselines(self) -> Baselines:
        """The snapshot that matches each resource."""
        return Baselines(self.records.baselines)

    @cached_property
    def holds(self) -> dict[str, Hold]:
        """The changes that have been rolled back, by address."""
        return self.records.holds.load() or {}

    @cached_property
    def triggers(self) -> dict[str, list[Trigger]]:
        """Each resource block's `replace_triggered_by`. Raises Unreadable."""
        return replacement_triggers(self.workdir.directory, self._module_folders(), self.engine.settings.binary.name)

    def _module_folders(self) -> list[str]:
        """Returns the folders of the modules that the root calls, once the engine has loaded them all."""
        try:
            is_plain = not self.workdir.may_call_modules()
        except Unreadable:
            is_plain = False
        if not is_plain:
            _ = self.graph  # This installs a new module, and has the engine explain a broken file in its own words.
        return list(module_folders(self.workdir.shared / "modules").values())

    @cached_property
    def provider_sources(self) -> set[str]:
        """The blocks that a provider is configured from. The graph has no edge for a file read by literal path."""
        sources = {block for need in self.wiring.needs for block in need.sources if not addresses.parse(block).is_data}
        return self.graph.provider_sources() | sources

    @cached_property
    def wiring(self) -> Wiring:
        """What its providers are configured from, and where its errors are."""
        settings = structs.replace(self.definition, var_files=self.engine.settings.var_files, vars={})
        return Wiring(settings, self._module_folders(), self.engine.settings.binary.name)

    @property
    def ownership(self) -> Ownership:
        """Which stage each resource belongs to."""
        stages = self.stages
        if self._ownership is None or self._ownership.stages != stages:
            has_patterns = any(addresses.is_pattern(target.text) for stage in stages for target in stage.targets)
            configured = self.graph.resources | self.graph.modules if has_patterns else set()
            self._ownership = Ownership(stages, [*configured, *(item.address for item in self.state.objects)])
        return self._ownership
