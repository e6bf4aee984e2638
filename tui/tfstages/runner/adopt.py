"""Takes over a job whose runner died: its engine if that still runs, and the records it did not get to write."""

import shutil
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tfstages.model import events
from tfstages.model.errors import Exit, Refused
from tfstages.model.run import Run
from tfstages.render.board import Board
from tfstages.runner import effects
from tfstages.runner.job import Job
from tfstages.runner.planner import Planner
from tfstages.store import checkpoints, history, journal
from tfstages.store.checkpoints import Checkpoint, StepFiles
from tfstages.store.jobs import JobFolder
from tfstages.terraform import process, stream
from tfstages.terraform.state import parse_state
from tfstages.terraform.stream import Transcript

_KILLED = -9


class Adopted(NamedTuple):
    step: events.StepStarted
    transcript: Transcript


def wait_for_engines(job: Job, folder: JobFolder) -> Adopted | None:
    """Returns what the engine reported of the step that was under way, if one was."""
    board = history.fold([folder])
    output = StepFiles(folder, board.step.step).raw_output if board.step else None
    # An engine that has had its one SIGINT from the dead runner must not get a second.
    stop = (lambda pid: None) if board.cancelling else process.interrupt
    for engine in process.find_working_in(folder.scratch):
        job.say(
            f"The engine of the interrupted run is still working (process {engine.pid}). Waiting for it.", "warning"
        )
        job.show_wait("Waiting for the engine of the interrupted run.")
        watched = output if output and output.exists() else folder.path / "runner.err"
        process.follow(engine.pid, partial(process.has_gone, engine), watched, partial(_show_progress, job), job, stop)
        job.show_wait("")
    if board.step is None or output is None:
        return None
    transcript = Transcript()
    if output.exists():
        with output.open("rb") as source:
            for line in process.whole_lines(source, final=True):
                transcript.note(stream.parse(line))
    # Its exit code went with the runner.
    transcript.code = 0 if transcript.summarised else 1 if transcript.errors else _KILLED
    return Adopted(board.step, transcript)


def _show_progress(job: Job, line: str) -> None:
    """Only the engine's own words: the secrets that this apply was given are not known here."""
    if (message := stream.parse(line)).type.startswith("apply_"):
        job.log(message)


def close_abandoned(job: Job, planners: dict[str, Planner], folder: JobFolder, adopted: Adopted | None) -> str:
    jobs = next((jobs for jobs in history.runs(job.store) if any(j.number == folder.number for j in jobs)), [folder])
    board = history.fold(other for other in jobs if other.number <= folder.number)
    writer = journal.Writer(folder.journal)

    def emit(event: events.Event) -> None:
        writer.append(event)
        board.fold(event)

    try:
        finished = (
            adopted is not None
            and board.run is not None
            and _close_step(job, planners, folder, adopted, board, board.run, emit)
        )
        last = " Its last step had finished." if finished else ""
        emit(events.JobEnded(Exit.FAILED, f"Interrupted: the runner was killed, or the machine restarted.{last}", True))
    finally:
        writer.close()
    shutil.rmtree(folder.scratch, ignore_errors=True)
    return f"The interrupted run is closed.{last} Apply again to resume, or roll it back."


def _close_step(
    job: Job,
    planners: dict[str, Planner],
    folder: JobFolder,
    adopted: Adopted,
    board: Board,
    run: Run,
    emit: Callable[[events.Event], None],
) -> bool:
    step, transcript = adopted
    planner = planners.get(step.root)
    if planner is None or run.deployments.get(step.root) != planner.deployment.key:
        connection = board.connections[step.root]
        raise Refused(
            f"The interrupted run was in {connection.dir}, on {connection.backend}, workspace {connection.workspace}. "
            "Point the stages file there again, then run `tfstages recover`."
        )
    files = StepFiles(folder, step.step)
    if (checkpoint := checkpoints.load(files.checkpoint, Checkpoint)) is None:
        raise Refused(f"The interrupted run's checkpoint {files.checkpoint} is gone.")
    for change in checkpoint.changes:
        job.secrets.learn(list(change.secrets()))
    before = parse_state(files.state.read_bytes())
    outcome = effects.assess(checkpoint, transcript, before, planner.deployment.state)
    for address in outcome.finished:
        emit(events.Progress(step.root, checkpoint.aliases.get(address, address), "done"))
    job.report(transcript.errors, step.root)
    finished = transcript.ok and not outcome.unfinished
    effects.note_debts(planner, step, outcome)
    emit(events.StepEnded(step.step, finished, outcome.effects))
    if not planner.deployment.is_malformed:
        effects.record(job, planner, run, files, outcome)
    return finished
