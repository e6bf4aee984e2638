"""Takes the run lock and makes the records of a new job."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from tfstages.local.files import try_lock
from tfstages.local.job_control import user_name
from tfstages.model import events
from tfstages.model.commands import Command
from tfstages.model.errors import Failed, Refused
from tfstages.model.stages import StagesFile
from tfstages.records.jobs import new_id
from tfstages.records.journal_writer import JournalWriter
from tfstages.store.layout import Store, StoredJob, describe_holder

_WAIT_FOR_EXITING_RUNNER = 5.0


def stage_infos(stages: StagesFile) -> list[events.StageInfo]:
    """Returns the stages as a journal lists them."""
    return [
        events.StageInfo(
            stage.name,
            stage.description,
            stage.root,
            None if stage.needs is None else list(stage.needs),
            {one.variable: one.source for one in stage.inputs},
            stage.environment,
            [name for name in stages.order[stage.name] if name not in stages.needs[stage.name]],
        )
        for stage in stages.stages
    ]


@contextmanager
def new_job(store: Store, stages: StagesFile, command: Command) -> Iterator[tuple[StoredJob, list[int]]]:
    """Gives a new job, and the descriptors of its locks, which are closed afterwards.

    A runner inherits them, so that nobody ever sees the job without a live holder.
    """
    store.create()
    with ExitStack() as held:
        held.callback(os.close, run_lock := _take_run_lock(store))
        latest = store.all_job_ids()[-1:]
        job = store.job(new_id(store.job(latest[0]).number + 1 if latest else 1))
        job.control.create()
        if (alive := try_lock(job.control.alive_lock)) is None:
            raise Failed(f"Cannot lock {job.control.alive_lock}.")
        held.callback(os.close, alive)
        writer = JournalWriter(job.journal)
        who = user_name(), os.uname().nodename
        writer.append(
            events.JobStarted(
                job.number,
                command.as_request(),
                *who,
                stage_infos(stages),
                job.id,
                command.needs_recovery,
                [entry.text for entry in stages.holds_data],
                list(stages.left_out.environments) if stages.left_out else [],
            )
        )
        writer.close()
        if writer.behind:
            raise Refused(f"The disk that holds {store.base} is full. Nothing was changed.")
        store.add_job(job)
        yield job, [run_lock, alive]


def _take_run_lock(store: Store) -> int:
    deadline = time.monotonic() + _WAIT_FOR_EXITING_RUNNER
    while (descriptor := try_lock(store.local.run_lock)) is None:
        live = store.live_job()
        if (live and not live.has_ended()) or time.monotonic() > deadline:
            raise Refused(f"{describe_holder(live)}. Watch it with `tfstages`, or stop it with `tfstages cancel`.")
        time.sleep(0.02)
    return descriptor
