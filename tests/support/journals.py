"""Journals written without an engine, for the screen's tests and benchmarks."""

import os
import time

import msgspec

from tfstages.local.files import private_dir, try_lock
from tfstages.model import events
from tfstages.model.review import Change, Review
from tfstages.records.jobs import new_id


class Recorder:
    """Writes one job as its runner would. The job is live until `end` or `vanish`."""

    def __init__(self, store, stages, *, command="apply", run=1, first=True, start=None):
        """With `start`, the clock stands still but for `wait`."""
        store.create()
        latest = store.latest_job()
        number = latest.number + 1 if latest else 1
        self.job, self._clock, self._steps = store.job(new_id(number)), start, 0
        private_dir(self.job.journal.parent)
        self.job.control.create()
        self._alive = try_lock(self.job.control.alive_lock)
        infos = [events.StageInfo(name, description) for name, description in stages.items()]
        self.add(
            events.JobStarted(number, {"command": command}, "operator", "bastion", infos, self.job.id),
            events.Connected("", "infra", "local", "default", "OpenTofu", "1.11.0", "deployment"),
            events.RunJoined(run, first, list(stages), id=f"run-{run}"),
        )
        store.add_job(self.job)

    def wait(self, seconds):
        self._clock += seconds

    def add(self, *happened):
        self.add_all(happened)

    def add_all(self, happened):
        with self.job.journal.open("ab") as journal:
            for event in happened:
                event.at = self._clock or time.time()
                journal.write(msgspec.json.encode(event) + b"\n")

    def ask(self, stage, changes, **details):
        self._steps += 1
        review = Review(f"Stage {stage}", self._steps, stage, changes, **details)
        self.add(events.StageChanged(stage, "review"), events.ReviewOpened(review, waits=True))
        return review

    def begin(self, stage, addresses, action="create"):
        """An approved step, with its resources queued."""
        self.add(events.StageChanged(stage, "planning"))
        review = self.ask(stage, [Change(address, action, stage=stage) for address in addresses])
        self.add(
            events.ReviewClosed(review.id, "approved", "operator"),
            events.StepStarted(review.id, "apply", "", stage, dict.fromkeys(addresses, action)),
            events.StageChanged(stage, "applying"),
        )

    def progress(self, status, *addresses):
        self.add_all(events.Progress("", address, status) for address in addresses)

    def apply(self, stage, addresses, seconds=0):
        self.begin(stage, addresses)
        self.progress("running", *addresses)
        if seconds:
            self.wait(seconds)
        self.progress("done", *addresses)
        effects = [events.Effect(address, "created", stage) for address in addresses]
        self.add(events.StepEnded(self._steps, True, effects), events.StageChanged(stage, "done"))

    def end(self, code=0, message="Done."):
        self.add(events.JobEnded(code, message))
        self.vanish()

    def vanish(self):
        if self._alive is not None:
            os.close(self._alive)
            self._alive = None
