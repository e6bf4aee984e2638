"""One root module on one backend and workspace: its state, its graph and who owns what."""

import contextlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cached_property
from typing import TypeVar

from tfstages.model import address as addresses
from tfstages.model import events
from tfstages.model.errors import BadInput
from tfstages.model.graph import Graph
from tfstages.model.ownership import Ownership
from tfstages.model.resources import State
from tfstages.model.stages import Root
from tfstages.model.text import clean, did_you_mean
from tfstages.runner.context import Context
from tfstages.runner.workdir import Workdir, short_digest
from tfstages.store.checkpoints import DeploymentFiles
from tfstages.terraform import diagnostics
from tfstages.terraform.engine import EngineError
from tfstages.terraform.state import parse_state

T = TypeVar("T")


class Deployment:
    def __init__(self, context: Context, root: Root) -> None:
        self._context = context
        self.root = root
        self.label = root.label
        self.stages = context.stages.stages_of(root.label)
        self.workdir = Workdir(context, root)
        self.engine = self.workdir.engine
        self.state = State()
        self.unreadable: EngineError | None = None  # kept, not raised: an unsaved state must be shown first
        self._inventory: list[events.Item] | None = None
        self._early_graph: list[Future[Graph]] = []

    def connect(self, *, needs_graph: bool = False) -> None:
        try:
            self.workdir.ensure_initialised()
            self._context.secrets.learn_credentials(self.workdir.backend.settings)
            self.workdir.check_backend_is_meant()
            self._check_workspace()
            if needs_graph:
                self._early_graph.append(ThreadPoolExecutor(1).submit(self.engine.graph))
            self.state = self._with_init(self.engine.pull)
        except EngineError as error:
            if not (self.engine.settings.data_dir / "initialised").exists():
                raise
            self.unreadable = error
        backend, binary, variables = self.workdir.backend, self.engine.settings.binary, self.workdir.variables
        self.key = short_digest(
            self.workdir.shown_as, backend.type, backend.location(variables), self.engine.settings.workspace
        )
        self.files = DeploymentFiles(self._context.store.deployment(self.key))
        self._context.emit(
            events.Connected(
                self.label,
                clean(self.workdir.shown_as),
                self._context.secrets.scrub(backend.describe(variables)),
                clean(self.engine.settings.workspace),
                binary.name,
                binary.version_text,
                self.key,
            )
        )
        if not self.unreadable:
            self.observe(self.state)

    @property
    def is_malformed(self) -> bool:
        """Whether what the backend gave is not JSON. A state that needs a key or a newer engine is not malformed."""
        return self.unreadable is not None and diagnostics.state_is_not_json(self.unreadable.errors)

    def _check_workspace(self) -> None:
        wanted = self.engine.settings.workspace
        if self.workdir.hosted:  # checked with the backend
            return
        if wanted != "default" and wanted not in (known := self._with_init(self.engine.workspaces)):
            raise BadInput(
                f"The workspace {wanted} does not exist in {self.workdir.shown_as}, and tfstages does not create "
                f"workspaces.{did_you_mean(wanted, known)}"
            )

    def _with_init(self, command: Callable[[], T]) -> T:
        try:
            return command()
        except EngineError as error:
            if not self.workdir.init_if_asked(error.errors):
                raise
        return command()

    def close(self) -> None:
        wait(self._early_graph)

    def pull(self) -> State:
        """A plain local state is read without starting the engine. One that is empty, cut or encrypted is not."""
        if file := self.workdir.backend.state_file(self.root.dir, self.engine.settings.workspace):
            with contextlib.suppress(OSError, ValueError, KeyError):
                if (state := parse_state(file.read_bytes())).objects:
                    return state
        return self.engine.pull()

    def read_state(self) -> State:
        self.observe(self.pull())
        return self.state

    def observe(self, state: State) -> None:
        self.state, self.unreadable = state, None
        self._context.secrets.learn(list(state.secrets))
        owners = Ownership(self.stages, state.managed)
        items = [events.Item(name, owners.owner(name), item.tainted) for name, item in state.managed.items()]
        if items != self._inventory:
            self._inventory = items
            self._context.emit(events.Inventory(self.label, items))

    @cached_property
    def graph(self) -> Graph:
        for early in self._early_graph:
            with contextlib.suppress(EngineError):  # It may have needed an init.
                return early.result()
        return self._with_init(self.engine.graph)

    @cached_property
    def provider_sources(self) -> set[str]:
        """Blocks that a provider is configured from. The graph has no edge for a file read by literal path."""
        from tfstages.analysis.providers import provider_sources  # slow to import, and only replacements need it

        try:
            return self.graph.provider_sources() | provider_sources(self.workdir.directory)
        except BadInput:
            return self.graph.provider_sources()

    @cached_property
    def ownership(self) -> Ownership:
        has_patterns = any(addresses.is_pattern(target.text) for stage in self.stages for target in stage.targets)
        configured = self.graph.resources | self.graph.modules if has_patterns else set()
        return Ownership(self.stages, [*configured, *(item.address for item in self.state.objects)])
