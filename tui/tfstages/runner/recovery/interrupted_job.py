"""Takes over a job whose runner died: waits for its engine, and writes the records that it did not get to write."""

import shutil
from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from tfstages.local import processes
from tfstages.model import events
from tfstages.model.errors import Exit, Refused
from tfstages.model.ledger import Ledger
from tfstages.runner.job.job import Job
from tfstages.runner.job.reporter import Reporter
from tfstages.runner.pipeline import bookkeeping, verify
from tfstages.runner.root import state_health
from tfstages.runner.root.session import RootSession
from tfstages.runner.root.task import Task
from tfstages.store.layout import StoredJob, events_of
from tfstages.terraform import process, stream
from tfstages.terraform.state import parse_state
from tfstages.terraform.stream import Transcript

_KILLED = -9


class OpenStep(NamedTuple):
    """A step that was under way when its runner died, and what its engine reported."""

    started: events.StepStarted
    transcript: Transcript


def ran_elsewhere(job: Job, interrupted: StoredJob) -> bool:
    """Whether a job is a colleague's, whose engine and raw output are out of reach."""
    return bool(job.stages.records) and interrupted.control.is_elsewhere


def steps_by_journal(interrupted: StoredJob) -> list[OpenStep]:
    """Returns the open steps of a colleague's job. Its journal lags, so every change may have begun."""
    steps = {}
    for step in Ledger(interrupted.events()).open_steps.values():
        begun = {(name, hook) for name, action in step.changes.items() for hook in verify.hooks_of(action)}
        steps[step.step] = OpenStep(step, Transcript(_KILLED, started=begun))
    for event in interrupted.events():
        if isinstance(event, events.Progress) and event.status == "done" and event.step in steps:
            started, transcript = steps[event.step]
            transcript.completed |= {(event.address, hook) for hook in verify.hooks_of(started.changes[event.address])}
            transcript.ids |= {event.address: event.id} if event.id else {}
    return list(steps.values())


def wait_for_engines(job: Job, interrupted: StoredJob) -> list[OpenStep]:
    """Waits for the interrupted job's engines, which outlive their runner, and returns its open steps."""
    ledger, control = Ledger(interrupted.events()), interrupted.control
    outputs = [path for step in ledger.open_steps if (path := control.apply_output(step)).exists()]
    # An engine that has had its one SIGINT from the dead runner must not get a second.
    stop = (lambda pid: None) if ledger.cancelling else process.interrupt
    for engine in processes.engines_working_in(control.scratch):
        job.report.say(
            f"The engine of the interrupted run is still working (process {engine.pid}). Waiting for it.", "warning"
        )
        job.report.waiting("Waiting for the engine of the interrupted run.")
        watched = outputs[-1] if outputs else control.crash_output
        process.follow(
            engine.pid, partial(processes.has_gone, engine), watched, partial(_show_progress, job), job, stop
        )
        job.report.waiting("")
    return [OpenStep(step, _read_output(interrupted, step)) for step in ledger.open_steps.values()]


def _show_progress(job: Job, line: str) -> None:
    """Logs only the engine's own words, since the secrets that this apply was given are not known here."""
    if (message := stream.parse(line)).type.startswith("apply_"):
        job.report.engine_output(message)


def _read_output(interrupted: StoredJob, step: events.StepStarted) -> Transcript:
    transcript = Transcript()
    if (output := interrupted.control.apply_output(step.step)).exists():
        with output.open("rb") as source:
            for line in process.whole_lines(source, final=True):
                transcript.note(stream.parse(line))
    # Its exit code went with the runner.
    transcript.code = 0 if transcript.summarised else 1 if transcript.errors else _KILLED
    return transcript


def rescue_unsaved_states(roots: Mapping[str, RootSession], interrupted: StoredJob, steps: list[OpenStep]) -> None:
    """Moves any state that the open steps could not save into the records, also from a checkout."""
    for step in steps:
        if root := roots.get(step.started.root):
            state_health.rescue_unsaved_state(root, root.workdir.directory, step.transcript.state_dump)
            for errored in interrupted.control.scratch.glob("copy-*/tree/**/errored.tfstate"):
                checkout = errored.relative_to(interrupted.control.scratch).parts[0]
                if checkout.partition(".")[2] in ("", root.key):  # An earlier release's has no key in its name.
                    state_health.rescue_unsaved_state(root, errored.parent)


def close(job: Job, roots: Mapping[str, RootSession], interrupted: StoredJob, steps: list[OpenStep]) -> str:
    """Ends the open steps and then the job, in the job's own journal. Returns what to tell the operator."""
    ledger = Ledger(events_of(other for other in job.store.run_of(interrupted) if other.id <= interrupted.id))
    job.sharing.adopt(interrupted)
    report = Reporter(job.secrets, ledger.fold, interrupted.journal)
    try:
        finished = [_close_step(job, roots, interrupted, step, ledger, report) for step in steps if ledger.run]
        last = " Its last step had finished." if finished and all(finished) else ""
        message = f"Interrupted: the runner was killed, or the machine restarted.{last}"
        report.emit(events.JobEnded(Exit.FAILED, message, interrupted=True))
    finally:
        report.close()
    shutil.rmtree(interrupted.control.scratch, ignore_errors=True)
    advice = "Apply again to resume, or roll it back."
    if interrupted.started and (command := interrupted.started.command) in ("destroy", "rollback"):
        advice = f"Run the same {command} again to finish it."
    return f"The interrupted run is closed.{last} {advice}"


def _close_step(
    job: Job,
    roots: Mapping[str, RootSession],
    interrupted: StoredJob,
    open_step: OpenStep,
    ledger: Ledger,
    report: Reporter,
) -> bool:
    """Verifies a step against the state as it is now, and returns whether it had finished."""
    (step, transcript), run = open_step, ledger.run
    assert run
    root = roots.get(step.root)
    if root is None or run.deployments.get(step.root) != root.key:
        connection = ledger.connections[step.root]
        if job.stages.left_out and connection.environment in job.stages.left_out.environments:
            raise Refused(
                f"The interrupted run was in {connection.environment} too. Add --env {connection.environment}."
            )
        raise Refused(
            f"The interrupted run was in {connection.dir}, on {connection.backend}, workspace {connection.workspace}. "
            "Point the stages file there again, then run `tfstages recover`."
        )
    if (checkpoint := interrupted.checkpoint(step.step).load()) is None:
        raise Refused(f"The interrupted run's checkpoint {interrupted.checkpoint(step.step)} is gone.")
    for change in checkpoint.changes:
        job.secrets.learn(list(change.secrets()))
    before = parse_state(interrupted.state_before(step.step).read())
    outcome = verify.assess(checkpoint, transcript, before, root.state)
    report = report.about(step.root, step.stage, step.step)
    for address in outcome.finished:
        report.emit(events.Progress(step.root, checkpoint.aliases.get(address, address), "done"))
    root.report.errors(transcript.errors)
    finished = transcript.ok and not outcome.unfinished
    bookkeeping.before_step_ends(root, step, outcome)
    report.emit(events.StepEnded(step.step, finished, outcome.effects, step.root))
    if not root.is_malformed:
        bookkeeping.after_step_ends(Task(job, root), run, interrupted, outcome)
    return finished
