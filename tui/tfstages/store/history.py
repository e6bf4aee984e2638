"""Jobs, grouped into runs."""

from collections.abc import Iterable, Iterator
from itertools import islice

from tfstages.model.events import StepEnded, StepStarted
from tfstages.render.board import Board
from tfstages.store.jobs import JobFolder
from tfstages.store.layout import Store

_RUNS_FOR_ESTIMATES = 10


def runs(store: Store) -> Iterator[list[JobFolder]]:
    """Each run's jobs, oldest job first, newest run first. Reads no further back than it is asked to."""
    gathered: dict[int, list[JobFolder]] = {}
    for number in reversed(store.job_numbers()):
        job = store.job(number)
        if joined := job.joined():
            gathered.setdefault(joined.run, []).insert(0, job)
            if joined.first:
                yield gathered.pop(joined.run)


def current_jobs(store: Store) -> list[JobFolder]:
    """The jobs of the run last worked on, then any later ones that belong to no run, such as a plan."""
    later: list[JobFolder] = []
    for job in reversed(store.jobs()):
        if job.joined():
            return next((jobs for jobs in runs(store) if jobs[-1].number == job.number), [job]) + later
        later.insert(0, job)
    return later


def fold(jobs: Iterable[JobFolder]) -> Board:
    return Board(event for job in jobs for event in job.events())


def abandoned_jobs(store: Store) -> list[JobFolder]:
    """Jobs that could have changed something, and whose runner is gone without having ended them."""
    found = []
    for job in reversed(store.jobs()):
        if job.is_alive() or job.started is None or job.started.request.command in ("plan", "init", "recover"):
            continue
        if not job.has_ended():
            found.append(job)
        elif job.joined():
            break  # It could not have joined a run while an earlier job was unresolved.
    return found


def typical_durations(store: Store) -> dict[str, float]:
    """For each stage, the median time that the engine took to apply it in the last few runs that did."""
    taken: dict[str, list[float]] = {}
    for jobs in islice(runs(store), _RUNS_FOR_ESTIMATES):
        step = None
        for event in (event for job in jobs for event in job.events()):
            if isinstance(event, StepStarted):
                step = event
            elif isinstance(event, StepEnded) and event.ok and step and step.stage and step.kind == "apply":
                taken.setdefault(step.stage, []).append(event.at - step.at)
    return {stage: sorted(seconds)[len(seconds) // 2] for stage, seconds in taken.items()}
