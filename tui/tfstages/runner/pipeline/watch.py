"""`watch`: a command that has to keep passing for some time after a stage has changed something."""

import time

from tfstages.model import events
from tfstages.model.text import count, duration, headed
from tfstages.runner.pipeline import hooks
from tfstages.runner.root import shell
from tfstages.runner.root.task import Task
from tfstages.terraform.process import POLL_SECONDS

_LINES_KEPT = 10


def keep(task: Task) -> None:
    """Checks the stage until its time is up and a check has passed, or someone ends the watch. Raises CommandFailed."""
    if not (task.stage and (watch := task.stage.watch)):
        return
    job, check, number = task.job, watch.check, task.job.next_number()
    task.set_status("watch")
    started, checks, failures = time.monotonic(), 0, 0
    reason = f"Watching stage {task.stage.name}: {headed(check.command)}"
    task.report.emit(events.Waiting(reason, time.time() + watch.seconds, number))
    while not (who := job.stored.control.watch_ended_by(number)):
        is_last, lines = time.monotonic() >= started + watch.seconds, list[str]()
        failure = shell.run(task, check, time.monotonic() + check.timeout, lines.append)
        checks, failures = checks + 1, failures + 1 if failure else 0
        output = "\n".join(lines[-_LINES_KEPT:])
        if failures == watch.failures:
            row = f", {failures} times in a row" if failures > 1 else ""
            raise hooks.fail(
                task, f"The watch {failure} after {duration(time.monotonic() - started)}{row}", check, output
            )
        if failure:
            task.report.say(
                f"The watch {failure}: {failures} of {watch.failures} failures in a row.\n{output}", "warning"
            )
        elif is_last:
            break
        else:
            task.report.say(output, verbose=True)
        # One more check falls on the very end. A failure there is followed up until it is settled either way.
        due = time.monotonic() + check.interval
        due = due if is_last else min(due, started + watch.seconds)
        while time.monotonic() < due and not job.stored.control.watch_ended_by(number):
            task.pause(min(POLL_SECONDS, due - time.monotonic()))
    task.report.waiting("")
    task.note_outside_change()
    took = f"{duration(time.monotonic() - started)}, with {count(checks, 'check')}"
    if who:
        task.report.say(
            f"{who} ended the watch early, after {took}{', the last of which failed' if failures else ''}.", "warning"
        )
    else:
        task.report.say(f"The watch passed: {took}.")
