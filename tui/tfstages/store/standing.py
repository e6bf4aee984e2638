"""Finds the run that `status` and the screen show. A run that was turned down does not hide one that went wrong."""

from collections.abc import Iterator
from typing import NamedTuple

from tfstages.model import events
from tfstages.model.errors import Exit
from tfstages.model.ledger import Ledger
from tfstages.model.run import Run
from tfstages.store.layout import Store, StoredJob, events_of

# Without these, a job is like a plan: it has an ending of its own, and leaves the run before it in view.
OF_ITS_OWN_RUN = (events.RunJoined, events.RoundsFound, events.StageChanged)


class Standing(NamedTuple):
    """The jobs to show, oldest first, and the IDs of those whose own runs came to nothing."""

    jobs: list[StoredJob]
    turned_down: frozenset[str]

    def events(self) -> Iterator[events.Event]:
        """Yields the events to fold, without log lines."""
        for job in self.jobs:
            is_whole = job.id not in self.turned_down
            yield from (event for event in job.events() if is_whole or not isinstance(event, OF_ITS_OWN_RUN))


def was_turned_down(run: Run | None) -> bool:
    """Whether a run was declined or refused before it had tried anything."""
    if run is None or run.last_end is None or run.last_end.code != Exit.REFUSED:
        return False
    return not (run.has_applied or run.changed_something or run.failed_stage)


def behind(store: Store, newest: Run | None) -> Standing | None:
    """Returns the failed or rolled-back run that the newest would hide, with the jobs since, if there is one."""
    if newest is None or not was_turned_down(newest):
        return None
    turned_down: set[str] = set()
    for jobs in store.runs():
        run = Ledger(events_of(jobs)).run
        if run is None or any(newest.deployments.get(root, key) != key for root, key in run.deployments.items()):
            return None
        if was_turned_down(run):
            turned_down.update(job.id for job in jobs)
        elif run.failed_stage or run.rollbacks:
            return Standing([*jobs, *(job for job in store.jobs() if job.id > jobs[-1].id)], frozenset(turned_down))
        else:
            return None
    return None
