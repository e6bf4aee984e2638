"""The runner: detaches, does one job, and always writes how it ended."""

import contextlib
import os
import shutil
import signal
import sys
import traceback
from collections.abc import Callable

import msgspec

from tfstages.model import events
from tfstages.model.errors import Exit, Stop
from tfstages.runner import logout
from tfstages.runner.apply import apply
from tfstages.runner.deployment import Deployment
from tfstages.runner.destroy import destroy
from tfstages.runner.fleet import Fleet
from tfstages.runner.job import Job
from tfstages.runner.preview import preview
from tfstages.runner.prune import prune
from tfstages.runner.recover import recover
from tfstages.runner.retry import retry, untaint
from tfstages.runner.rollback.command import rollback
from tfstages.store.launch import Order
from tfstages.store.layout import Store
from tfstages.terraform.engine import EngineError


def init(job: Job, fleet: Fleet) -> str:
    for root in job.stages.roots.values():
        Deployment(job, root).workdir.init(upgrade=job.request.upgrade, reconfigure=job.request.reconfigure)
    return "Initialised."


_COMMANDS: dict[str, Callable[[Job, Fleet], str]] = {
    command.__name__: command for command in (apply, retry, untaint, rollback, destroy, recover, init)
} | {"plan": preview}


def _perform(job: Job, fleet: Fleet) -> tuple[int, str]:
    try:
        job.claim_scratch()
        if logout.kills_at_logout():
            job.say(logout.WARNING, "warning")
        return Exit.DONE, _COMMANDS[job.request.command](job, fleet)
    except EngineError as error:
        job.report(error.errors, job.stages.stage(job.stage).root if job.stage in job.board.stages else "")
        return error.code, str(error)
    except Stop as stop:
        return stop.code, str(stop)
    except OSError as error:
        code = Exit.FAILED if job.board.step or job.steps_applied else Exit.REFUSED
        return code, f"Stopped: {error.strerror}{f': {error.filename}' if error.filename else ''}."
    except Exception as error:
        job.say("".join(traceback.format_exception(error)), "error")
        return Exit.FAILED, f"tfstages has a bug ({type(error).__name__}); `tfstages logs` has the trace."


def main() -> None:
    order = msgspec.json.decode(sys.stdin.buffer.read(), type=Order)
    job = Job(order.stages, Store(order.stages.path).job(order.job))
    # Handlers, not SIG_IGN, which the engine and the user's provisioners would inherit.
    signal.signal(signal.SIGHUP, lambda *_: None)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: setattr(job, "signalled", True))
    if os.fork():  # The front end's child ends here, so nothing that ends its process tree reaches the run.
        os._exit(0)
    fleet = Fleet(job)
    code, message = _perform(job, fleet)
    if job.board.step:
        # What the engine did is not recorded yet. Left unended, the job is taken up by `recover`.
        job.say(message, "error")
        return
    with contextlib.suppress(OSError, Stop):
        prune(job.store)
    job.forget_plans()
    shutil.rmtree(job.scratch, ignore_errors=True)
    fleet.release()
    job.emit(events.JobEnded(code, job.secrets.scrub(message)))
    os._exit(0)  # At once: the run lock goes with the process.


if __name__ == "__main__":
    main()
