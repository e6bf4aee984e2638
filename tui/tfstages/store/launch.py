"""Starts a job's detached runner."""

import os
import shutil
import subprocess
import sys
import time

import msgspec

from tfstages.model import events
from tfstages.model.errors import Failed, Refused
from tfstages.model.stages import StagesFile
from tfstages.store import journal
from tfstages.store.files import open_private, private_dir, try_lock
from tfstages.store.jobs import JobFolder, user_name
from tfstages.store.layout import Store, describe_holder

_WAIT_FOR_EXITING_RUNNER = 5.0


class Order(msgspec.Struct):
    """What the runner reads from its standard input, so that no variable's value is on a command line."""

    stages: StagesFile
    job: int
    locks: tuple[int, ...]


def stage_infos(stages: StagesFile) -> list[events.StageInfo]:
    return [events.StageInfo(stage.name, stage.description) for stage in stages.stages]


def launch(stages: StagesFile, request: events.Request) -> JobFolder:
    """The locks are taken here and inherited, so that a job is never seen without a live holder."""
    store = Store(stages.path)
    held: list[int] = []
    try:
        store.create()
        held.append(_take_run_lock(store))
        job = _new_job(store, stages, request, held)
        held.append(crash_output := open_private(job.path / "runner.err"))
        subprocess.run(
            [sys.executable, "-P", "-m", "tfstages.runner"],
            input=msgspec.json.encode(Order(stages, job.number, tuple(held[:2]))),
            stdout=crash_output,
            stderr=crash_output,
            pass_fds=held[:2],
            start_new_session=True,
        )
    except OSError as error:
        raise Refused(f"Cannot keep records in {store.base}: {error.strerror}. Nothing was changed.") from None
    finally:
        for descriptor in held:
            os.close(descriptor)
    return job


def _take_run_lock(store: Store) -> int:
    deadline = time.monotonic() + _WAIT_FOR_EXITING_RUNNER
    while (descriptor := try_lock(store.lock)) is None:
        live = store.live_job()
        if (live and not live.has_ended()) or time.monotonic() > deadline:
            raise Refused(f"{describe_holder(live)}. Watch it with `tfstages`, or stop it with `tfstages cancel`.")
        time.sleep(0.02)
    return descriptor


def _new_job(store: Store, stages: StagesFile, request: events.Request, held: list[int]) -> JobFolder:
    """Built aside and renamed into place, so that readers never meet half a job."""
    number = max(store.job_numbers(), default=0) + 1
    shutil.rmtree(store.home / "new", ignore_errors=True)
    draft = JobFolder(private_dir(store.home / "new" / str(number)))
    draft.prepare_requests()
    if (alive := try_lock(draft.alive_lock)) is None:
        raise Failed(f"Cannot lock {draft.alive_lock}.")
    held.append(alive)
    writer = journal.Writer(draft.journal)
    writer.append(events.JobStarted(number, request, user_name(), os.uname().nodename, stage_infos(stages)))
    writer.close()
    if writer.behind:
        raise Refused(f"The disk that holds {store.base} is full. Nothing was changed.")
    draft.path.rename(store.job(number).path)
    return store.job(number)
