"""A stage's own commands: `before`, `after` and the `wait` gates."""

import json
import re
import signal
import time

from tfstages.model.errors import Failed
from tfstages.model.stages import Command, Stage
from tfstages.model.text import duration
from tfstages.runner.planner import Planner
from tfstages.terraform import process
from tfstages.terraform.diagnostics import Diagnostic

_GRACE_SECONDS = 5.0
_AT_ONCE_SECONDS = 2.0
_LARGEST_VARIABLE = 120_000  # Linux refuses to start a program with one of 128 kB


class CommandFailed(Failed):
    """Its error has been reported."""

    def __init__(self, error: Diagnostic) -> None:
        super().__init__(f"{error.summary}.")
        self.errors = [error]


class _Limit:
    """Stops a command on a cancel or at its deadline, and kills it if it lingers."""

    def __init__(self, planner: Planner, deadline: float) -> None:
        self._job = planner.job
        self._deadline = deadline
        self.stopped_at: float | None = None

    def wants_stop(self) -> bool:
        if self._job.wants_stop() or time.monotonic() > self._deadline:
            self.stopped_at = time.monotonic()
        return self.stopped_at is not None

    def wants_kill(self) -> bool:
        return self.stopped_at is not None and time.monotonic() > self.stopped_at + _GRACE_SECONDS


def run_all(planner: Planner, stage: Stage, commands: tuple[Command, ...], what: str) -> None:
    for command in commands:
        planner.job.say(f"{what}: {command.command}")
        if failure := _run(planner, stage, command, time.monotonic() + command.timeout):
            raise _fail(planner, f"The `{what}` command {failure.summary}", command, failure.detail)
        planner.job.forget_plans()


def pass_gates(planner: Planner, stage: Stage) -> None:
    job = planner.job
    for gate in stage.wait:
        job.show_wait(f"Waiting for the gate of stage {stage.name}: {gate.command}", gate.timeout)
        files, started = planner.scan(), time.monotonic()
        deadline = started + gate.timeout
        while failure := _run(planner, stage, gate, deadline):
            job.forget_plans()
            job.pause(min(gate.interval, deadline - time.monotonic()))
            if time.monotonic() >= deadline:
                raise _fail(planner, f"The gate did not pass within {duration(gate.timeout)}", gate, failure.detail)
        job.show_wait("")
        job.say(f"The gate passed: {gate.command}")
        # A gate that passes at once and writes nothing has only confirmed what an earlier plan saw.
        waited = time.monotonic() - started > _AT_ONCE_SECONDS
        if waited or files is None or (now := planner.scan()) is None or now.changed_since(files):
            job.forget_plans()


def _fail(planner: Planner, summary: str, command: Command, output: str) -> CommandFailed:
    error = Diagnostic(summary, f"$ {command.command}\n{output}")
    planner.job.show_wait("")
    planner.job.report([error], planner.label)
    return CommandFailed(error)


def _run(planner: Planner, stage: Stage, command: Command, deadline: float) -> Diagnostic | None:
    job, limit = planner.job, _Limit(planner, deadline)
    job.check_cancel()
    last_lines: list[str] = []
    groups: list[int] = []

    def on_line(line: str) -> None:
        last_lines[:] = [*last_lines[-9:], line]
        job.say(line)

    def stop(pid: int) -> None:
        groups.append(pid)
        process.signal_group(pid, signal.SIGTERM)

    code = process.run(
        ["/bin/sh", "-c", command.command],
        planner.deployment.root.dir,
        _environment(planner, stage),
        # A command may leave a helper running, such as a tunnel, that goes on writing to its file.
        job.scratch / f"command-{next(job.plan_numbers)}.out",
        on_line,
        limit,
        stop,
    )
    for group in groups:
        process.signal_group(group, signal.SIGKILL)
    job.check_cancel()
    if limit.stopped_at is not None:
        return Diagnostic(f"timed out after {duration(command.timeout)}", "\n".join(last_lines))
    return Diagnostic(f"exited with code {code}", "\n".join(last_lines)) if code else None


def _environment(planner: Planner, stage: Stage) -> dict[str, str]:
    engine = planner.deployment.engine
    variables = {
        "TFSTAGES_STAGE": stage.name,
        "TF_DATA_DIR": str(engine.settings.data_dir),
        "TF_WORKSPACE": engine.settings.workspace,
        "PWD": engine.settings.directory,
    }
    for name, value in planner.deployment.state.outputs.items():
        text = value if isinstance(value, str) else json.dumps(value)
        if "\0" in text or len(text.encode()) > _LARGEST_VARIABLE:
            planner.job.say(f"The output {name} does not fit in an environment variable, and is left out.", "warning")
        else:
            variables[f"TF_OUTPUT_{re.sub(r'[^A-Za-z0-9_]', '_', name)}"] = text
    return engine.settings.environment | variables
