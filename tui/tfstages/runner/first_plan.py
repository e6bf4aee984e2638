"""Plans a root for `check` and `suggest`, without a lock, a refresh, an `init` or a record."""

import dataclasses
import os
import tempfile
from pathlib import Path

from msgspec import structs

from tfstages.model import address as addresses
from tfstages.model.errors import Stop
from tfstages.model.first_plan import Blocked, FirstPlan
from tfstages.model.secrets import Secrets
from tfstages.model.stages import Root, StagesFile
from tfstages.runner.capture.config_files import module_folders
from tfstages.runner.discovery.search import Search
from tfstages.runner.discovery.waits import Wait
from tfstages.runner.discovery.wiring import Wiring
from tfstages.runner.job.context import Context
from tfstages.runner.job.reporter import Reporter
from tfstages.runner.root import init
from tfstages.runner.root.workdir import Workdir
from tfstages.store.layout import Store
from tfstages.terraform import diagnostics
from tfstages.terraform.diagnostics import Diagnostic
from tfstages.terraform.engine import Engines, PlanRequest, quiet
from tfstages.terraform.plan import Plan


def ask(stages: StagesFile, root: Root, engines: Engines) -> tuple[FirstPlan | None, str]:
    """Returns what the engine found. If it could not tell, and the root is initialised, returns why."""
    if stages.inputs_of(root.label):  # Its plan would rest on defaults, or fail, where a run has the real values.
        return None, ""
    secrets, store = Secrets(), Store(stages.path)
    shared = Path(root.dir, root.env.get("TF_DATA_DIR") or os.environ.get("TF_DATA_DIR") or ".terraform")
    is_initialised = shared.is_dir()
    with tempfile.TemporaryDirectory(prefix="tfstages-") as scratch:
        if not is_initialised:  # A root with no modules and no providers needs no init. Nothing may be left in it.
            root = structs.replace(root, env=root.env | {"TF_DATA_DIR": f"{scratch}/data"})
        if not (is_initialised and store.local.home.is_dir()):
            store = Store(Path(scratch, "stages.yaml"))
        context = Context(stages, store, engines, Path(scratch), secrets, Reporter(secrets, lambda _: None))
        try:
            return _plan(context, root), ""
        except Stop as error:
            return None, secrets.scrub(str(error)) if is_initialised else ""


def _plan(context: Context, root: Root) -> FirstPlan | None:
    workdir = Workdir(context, root)
    if workdir.hosted:  # Its plans may run remotely.
        return None
    engine = workdir.engine
    if not init.has_succeeded(workdir):
        engine = engine.using(dataclasses.replace(engine.settings, data_dir=workdir.shared))

    def plan(request: PlanRequest) -> tuple[Plan | None, list[Diagnostic]]:
        file = context.scratch_path("plan", ".tfplan")
        errors = engine.plan(request, file, quiet, lock=False).failures()
        return engine.show(file) if file.exists() and file.stat().st_size else None, errors

    graph, state = engine.graph(), engine.pull()
    context.secrets.learn(list(state.secrets))
    settings = structs.replace(root, var_files=engine.settings.var_files, vars={})
    wiring = Wiring(settings, module_folders(workdir.shared / "modules").values(), workdir.engine.settings.binary.name)
    found = Search(plan, lambda: graph, state, wiring).find(PlanRequest(None, refresh=False))
    return FirstPlan(
        [_blocked(wait, wait.error) for wait in found.waits if wait.error],
        frozenset(outer for block in found.waiting for outer in addresses.enclosing(block)),
        frozenset(map(addresses.block_of, state.managed)),
    )


def _blocked(wait: Wait, error: Diagnostic) -> Blocked:
    return Blocked(wait.subject, diagnostics.hazard_kind(error), wait.causes, error.file, error.line)
