"""Keeps a job's stages in step with the rounds of its automatic stages."""

from tfstages.model import events
from tfstages.model.commands import Apply, Plan, names_in
from tfstages.model.environments import bare, leading
from tfstages.model.events import Round
from tfstages.model.rounds import with_rounds
from tfstages.model.run import Run
from tfstages.runner.job.job import Job


def use(job: Job, auto: str, rounds: list[Round]) -> None:
    """Makes these the rounds of an automatic stage, for the rest of the job and in its journal."""
    job.stages, job.rounds[auto] = with_rounds(job.stages, auto, rounds), rounds
    job.report.emit(events.RoundsFound(auto, rounds, root=job.stages.stage(auto).root))


def take_from(job: Job, run: Run | None) -> None:
    """Gives each automatic stage the rounds that it had in a run, or none."""
    for auto in dict.fromkeys(stage.auto for stage in job.stages.stages if stage.auto):
        rounds = run.rounds.get(auto, []) if run else []
        taken = {stage.name for stage in job.stages.stages if stage.auto != auto}
        use(job, auto, rounds if taken.isdisjoint(one.name for one in rounds) else [])


def take_from_latest(job: Job, run: Run | None) -> None:
    """Takes over the last run's rounds, unless the command starts afresh and names none of them."""
    command = job.command
    if run and not run.is_open and isinstance(command, Apply | Plan):
        names = {one.name for rounds in run.rounds.values() for one in rounds} - run.rounds.keys()
        names |= {bare(leading(name), name) for name in names if job.stages.waves}
        run = None if names.isdisjoint((*names_in(command.stage), command.start, command.until)) else run
    take_from(job, run)
