"""Starts the first plan of a stack that is up while its remote state is still being read, which saves that wait.

It is only ever a head start. The plan is read, checked and used like any other, or else thrown away.
"""

import queue
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path

from tfstages.hcl.module import text_of
from tfstages.local.files import is_locked
from tfstages.model.commands import OnStages, Plan
from tfstages.model.stages import Root
from tfstages.runner.capture.config_files import ConfigFiles
from tfstages.runner.job.context import Context
from tfstages.runner.job.job import Job
from tfstages.runner.root.workdir import Workdir
from tfstages.terraform import runner_lock
from tfstages.terraform.engine import EVERYTHING, Engine, Listener, PlanRequest
from tfstages.terraform.process import POLL_SECONDS
from tfstages.terraform.stream import Message, Transcript


class EarlyPlan:
    """An untargeted plan that is being made in the background. Its output is kept until someone takes it."""

    def __init__(self, job: Job, root: str, engine: Engine, config: ConfigFiles) -> None:
        self._job = job
        self._root = root
        self._engine = engine
        self._config = config
        self._files = config.scan_if_small()
        self._variables = self._read_variables()
        self._epoch = job.epoch(root)
        self._file = job.scratch_path("plan", ".tfplan")
        self._messages: queue.SimpleQueue[Message] = queue.SimpleQueue()
        self._is_abandoned = False
        supervised = engine.using(replace(engine.settings, supervisor=self))
        self._made = ThreadPoolExecutor(1).submit(supervised.plan, EVERYTHING, self._file, self._messages.put)

    def _read_variables(self) -> list[str]:
        return [text_of(Path(file)) for file in self._engine.settings.var_files]

    def _is_outdated(self) -> bool:
        """Whether the plan may have read other files or values than the snapshot that has just been taken."""
        files = self._config.scan_if_small()
        is_edited = bool(files and self._files and files.changed_since(self._files))
        return is_edited or self._read_variables() != self._variables or self._job.epoch(self._root) != self._epoch

    def wants_stop(self) -> bool:
        """Whether the plan is no longer wanted. Unlike the job's own answer, this writes nothing to the journal."""
        return self._is_abandoned or self._job.signalled or self._job.stored.control.cancel_requested

    def wants_kill(self) -> bool:
        """Whether the operator has asked to kill the engine."""
        return self._job.stored.control.force_requested

    def abandon(self) -> None:
        """Stops the plan, and waits until it has released the state lock."""
        self._is_abandoned = True
        with runner_lock.waiting():
            wait([self._made])

    def take(self, request: PlanRequest, engine: Engine, listener: Listener) -> tuple[Transcript, Path] | None:
        """Returns the plan's output and file if it is the plan that is asked for. Otherwise abandons it."""
        if request != EVERYTHING or engine is not self._engine or self._is_outdated():
            self.abandon()
            return None
        while True:
            with runner_lock.waiting():
                is_made = bool(wait([self._made], POLL_SECONDS).done)
            while not self._messages.empty():
                listener(self._messages.get())
            if is_made:
                return self._made.result(), self._file


def start_early_plan(context: Context, definition: Root, workdir: Workdir) -> EarlyPlan | None:
    """Starts the plan only if the job is about to make it anyway, going by the state as it was last seen."""
    if not isinstance(context, Job) or not isinstance(command := context.command, OnStages):
        return None
    if isinstance(command, Plan) and command.drift:
        return None
    stages, key = context.stages.stages_of(definition.label), workdir.key
    is_whole = (
        not (command.stage or command.start or command.until or command.changed)
        and stages[0] == context.stages.stages[0]
    )
    plans_everything = (len(stages) > 1 or stages[0].is_rest) and not any(stage.before for stage in stages)
    # An automatic stage plans everything only once it knows that every provider is ready.
    if workdir.backend.type == "local" or stages[-1].auto or not (is_whole and plans_everything):
        return None
    records, local = context.store.deployment(key), context.store.local.deployment(key)
    known = records.known_state.load()
    if known is None or not known.is_up or is_locked(local.lock):
        return None
    config = ConfigFiles(
        context.stages, workdir.directory, workdir.shared / "modules", records.snapshots, local.written
    )
    return EarlyPlan(context, definition.label, workdir.engine, config)
