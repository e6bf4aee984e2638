"""The fake's commands, and the faults that a test can switch on."""

import contextlib
import pickle
import uuid
from dataclasses import dataclass, replace
from pathlib import Path

from support.fake_engine import addresses, documents, errors, modules, storage
from support.fake_engine import state as states
from support.fake_engine.applying import Apply, Killed
from support.fake_engine.configuration import Configuration
from support.fake_engine.errors import Problem, unsupported
from support.fake_engine.expressions import read_variables
from support.fake_engine.planning import make_plan
from support.fake_engine.providers import TYPES
from support.fake_engine.reporter import Reporter
from tfstages.model.graph import Graph
from tfstages.terraform import runner_lock
from tfstages.terraform.binary import Binary
from tfstages.terraform.diagnostics import Diagnostic
from tfstages.terraform.engine import Engines, EngineSettings, failure
from tfstages.terraform.plan import Plan, SchemaFacts, state_resources
from tfstages.terraform.process import create_private
from tfstages.terraform.state import parse_state


class FakeEngines(Engines):
    """Makes fake engines. Its attributes act on all of them, and a test may change them at any time."""

    def __init__(self):
        self.calls = []  # (the method's name, the PlanRequest of a plan or else None)
        self.lock_holder = None  # a lock's ID. While it is set, whatever takes the state lock fails.
        self.refuses_writes = False  # An apply leaves errored.tfstate, and `push` and `untaint` fail.
        self.dies_after = None  # an address. An apply reports it complete, saves nothing and ends with code -9.
        self.before_apply = None  # called with no arguments at the start of each apply
        self.before_apply_in = {}  # the same for one root, by its folder's name. Other roots go on meanwhile.
        self.schemas = {name: SchemaFacts(computed_only=list(kind.computed)) for name, kind in TYPES.items()}
        self.new_id = lambda: str(uuid.uuid4())  # gives each new `terraform_data` its ID
        self.altered = {}  # by ID: a function from an object's `input` to what a refresh finds, until it is updated
        self.remote_states = {}  # the bytes that each http backend holds, by its address

    def find(self, wanted, environment, directory):
        return Binary("/fake/terraform", "Terraform", (1, 15, 0))

    def create(self, settings):
        return FakeEngine(self, settings)


@dataclass(frozen=True)
class FakeEngine:
    """An `Engine` that starts no process. `tfstages.terraform.engine` describes each method."""

    engines: FakeEngines
    settings: EngineSettings

    def using(self, settings):
        return FakeEngine(self.engines, settings)

    def get(self, listener, modules_home, *, upgrade=False):
        return self._stream("get", Reporter(listener), lambda: modules.install(self._read(), modules_home))

    def init(self, listener, **options):
        def bind():
            files = options.get("backend_config") or ()
            storage.bind(self._load(), self.settings.data_dir, files, options.get("reconfigure") is not None)

        return self._stream("init", Reporter(listener), bind)

    def workspaces(self):
        with self._command("workspaces", "workspace list"):
            return self._storage().workspaces()

    def pull(self, patience=None):
        with self._command("pull", "state pull"):
            raw = self._storage().raw()
            states.decode(raw)
            return parse_state(raw)

    def push(self, file):
        with self._command("push", "state push"):
            place = self._lock(self._storage())
            new, old = states.decode(file.read_bytes()), place.read()
            if old.objects or old.outputs:
                if new.lineage != old.lineage:
                    cause = f'with lineage "{new.lineage}" over unrelated state with lineage "{old.lineage}"'
                    raise Problem(f"Failed to write state: cannot import state {cause}")
                if new.serial < old.serial or (new.serial == old.serial and not new.has_content_of(old)):
                    cause = f"with serial {new.serial} over newer state with serial {old.serial}"
                    raise Problem(f"Failed to write state: cannot import state {cause}")
            self._save(place, new)

    def graph(self):
        with self._command("graph", "graph"):
            needs = self._load().sources
            return Graph(needs, [(name, needed) for name in needs for needed in needs[name]])

    def plan(self, request, file, listener, *, lock=True):
        if request.targets is not None and not request.targets:
            raise ValueError("a targeted plan needs a target: with none, the engine takes everything")
        create_private(file).close()
        reporter = Reporter(listener)
        return self._stream("plan", reporter, lambda: self._plan(request, file, reporter, lock), request)

    def _plan(self, request, file, reporter, lock):
        configuration = self._load()
        place = self._storage(configuration)
        state = (self._lock(place) if lock else place).read()
        others = {
            name: storage.remote_state(block, self.settings, self.engines.remote_states)
            for name, block in configuration.remote_states.items()
        }
        variables = read_variables(configuration, self.settings)
        plan, problems = make_plan(configuration, variables, others, state, request, self.engines)
        file.write_bytes(pickle.dumps(plan))
        if not problems:
            reporter.summary("plan", [action for change in plan.changes.values() for action in change.actions], plan)
            shown = documents.plan_document(plan).get("output_changes", {}).items()
            actions = {name: {"action": change["actions"][0].replace("-", "")} for name, change in shown}
            reporter.record("outputs", f"Outputs: {len(actions)}", outputs=actions)
        return problems

    def show(self, file):
        with self._command("show", "show"):
            plan = _read_plan(file)
            return Plan(documents.plan_document(plan), parse_state(states.encode(plan.state)))

    def planned_state(self, file):
        return self.show(file).state_to_write

    def show_state(self):
        with self._command("show_state", "show"):
            return state_resources(documents.state_document(self._storage().read()))

    def schema_facts(self):
        self.engines.calls.append(("schema_facts", None))
        return self.engines.schemas

    def apply(self, file, listener, output, *, has_ephemeral):
        with create_private(output) as sink:
            reporter = Reporter(listener, sink)
            try:
                return self._stream("apply", reporter, lambda: self._apply(file, reporter))
            except Killed:
                reporter.transcript.code = -9
                return reporter.transcript

    def _apply(self, file, reporter):
        if self.engines.before_apply:
            with runner_lock.waiting():
                self.engines.before_apply()
        if hook := self.engines.before_apply_in.get(Path(self.settings.directory).name):
            with runner_lock.waiting():
                hook()
        plan = _read_plan(file)
        place = self._lock(self._storage(plan.configuration))
        stored = place.read()
        if plan.errored:
            raise Problem("Cannot apply incomplete plan", "Terraform encountered an error when generating this plan.")
        if plan.state.lineage and plan.state.lineage != stored.lineage:
            raise Problem("Saved plan does not match the given state", "It was created from a different state lineage.")
        if plan.state.serial != stored.serial:
            raise Problem("Saved plan is stale", "The state was changed by another operation after it was created.")
        apply = Apply(plan, self.settings, reporter, self.engines)
        try:
            apply.run()
        except Problem as problem:  # What has been done so far is still saved.
            apply.problems.append(problem)
        if self.engines.refuses_writes:
            Path(self.settings.directory, "errored.tfstate").write_bytes(states.encode(place.successor(apply.state)))
            return [*apply.problems, *errors.state_not_saved()]
        place.save(apply.state)
        if not apply.problems:
            reporter.summary("destroy" if plan.destroy else "apply", apply.actions, plan)
        return apply.problems

    def untaint(self, address):
        with self._command("untaint", "untaint"):
            place = self._lock(self._storage())
            state, key = place.read(), addresses.from_text(address)
            if key not in state.objects:
                raise Problem("No such resource instance", f"There is no resource instance {address} in the state.")
            if not state.objects[key].tainted:
                raise Problem("Resource instance is not tainted", f"{address} is not currently tainted.")
            state.objects[key] = replace(state.objects[key], tainted=False)
            self._save(place, state)

    def forget(self, address):
        with self._command("forget", "state rm"):
            place = self._lock(self._storage())
            state = place.read()
            if state.objects.pop(addresses.from_text(address), None) is None:
                raise Problem("Invalid target address", "No matching objects found.")
            self._save(place, state)

    def force_unlock(self, lock_id):
        with self._command("force_unlock", "force-unlock"):
            if self.engines.lock_holder and lock_id != str(self.engines.lock_holder):
                raise Problem(f'Failed to unlock state: lock ID "{lock_id}" does not match the existing lock')
            self.engines.lock_holder = None

    def _load(self):
        configuration = self._read()
        modules.check_installed(configuration, self.settings.data_dir)
        return configuration

    def _read(self):
        if not Path(self.settings.directory).is_dir():
            raise unsupported(f"running in {self.settings.directory}, which is not a folder")
        return Configuration(self.settings.directory)

    def _storage(self, configuration=None):
        return storage.Storage(configuration or self._load(), self.settings, self.engines.remote_states)

    def _lock(self, place):
        if self.engines.lock_holder:
            raise errors.lock_is_held(self.engines.lock_holder, place.backend.type)
        return place

    def _save(self, place, state):
        if self.engines.refuses_writes:
            raise Problem("Failed to persist state: HTTP error: 500")
        place.save(state)

    def _stream(self, method, reporter, work, request=None):
        """Runs a command that reports its errors in a transcript. `work` raises one, or returns a list of them."""
        self.engines.calls.append((method, request))
        runner_lock.sleep(0)  # A real engine lets the other roots go on.
        try:
            result = work()
        except Problem as problem:
            result = [problem]
        return reporter.end(result if isinstance(result, list) else ())

    @contextlib.contextmanager
    def _command(self, method, shown_as):
        """Runs a command that raises its errors."""
        self.engines.calls.append((method, None))
        try:
            yield
        except Problem as problem:
            raise failure(f"`{shown_as}`", [Diagnostic(problem.summary, problem.detail)]) from None


def _read_plan(file):
    if not file.exists() or not (raw := file.read_bytes()):
        raise Problem("Failed to read the given file as a state or plan file")
    return pickle.loads(raw)
