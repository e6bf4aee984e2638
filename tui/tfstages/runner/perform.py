"""Carries out one job from its order to its last event, whatever goes wrong."""

import importlib
import keyword
import pkgutil
import shutil
import traceback
from collections.abc import Callable
from typing import Any, get_type_hints

import msgspec

from tfstages.estate import places
from tfstages.model import events
from tfstages.model.commands import Apply, Order
from tfstages.model.errors import Exit, MissingVariables, Stop
from tfstages.runner import commands
from tfstages.runner.job import logout
from tfstages.runner.job.job import Job
from tfstages.runner.pruning import prune
from tfstages.runner.root import departed, final_states, runs
from tfstages.runner.root.registry import Roots
from tfstages.store.layout import Store
from tfstages.terraform import inputs
from tfstages.terraform.engine import EngineError, Engines


def _run_function(name: str) -> Callable[[Job, Roots, Any], str]:
    """Returns the `run` function of the module that is named after a command."""
    module = f"{name}_" if keyword.iskeyword(name) else name
    run: Callable[[Job, Roots, Any], str] = importlib.import_module(f"{commands.__name__}.{module}").run
    return run


def job_for(order: Order, engines: Engines) -> Job:
    """Returns the job that an order describes. Its command has the type that its `run` function takes."""
    kind = get_type_hints(_run_function(order.command["command"]))["command"]
    known = frozenset(module.name.removesuffix("_") for module in pkgutil.iter_modules(commands.__path__))
    store = Store(order.stages.path, order.stages.environments if order.stages.left_out else ())
    return Job(msgspec.convert(order.command, kind), store.job(order.job), order.stages, store, engines, known)


def perform(job: Job) -> None:
    """Runs the job's command, cleans up, and journals how it ended."""
    roots = Roots(job)
    try:
        end = _ending(job, roots)
        if job.ledger.open_steps:
            # What the engine did is not recorded yet. Left unended, the job is taken up by `recover`.
            job.report.say(end.message, "error")
            job.sharing.finish()
            return
        try:
            _close_records(job, roots)
        except (OSError, Stop) as error:
            job.report.say(f"Old records could not be pruned: {error}", "warning")
        job.sharing.finish(job.report.line_for(end))
    finally:
        roots.close()
    shutil.rmtree(job.scratch, ignore_errors=True)
    job.report.emit(end)


def _close_records(job: Job, roots: Roots) -> None:
    """Saves how the job left its roots, and prunes. An apply that stopped before its first stage is a run too."""
    has_endings = job.ledger.joined or job.open_run is not None
    if not job.ledger.joined:
        if job.stored.has_variables():
            job.stored.variables().delete()
        # Nothing joins a run after an interrupted job, which `recover` finds by that.
        is_on_a_root = isinstance(job.command, Apply) and (roots.opened or not job.command.changed)
        if is_on_a_root and not job.sharing.interrupted_jobs():
            runs.join(job, roots.opened, [], resume=job.open_run is not None)
    if has_endings:
        final_states.save(job, roots)
    prune(job, roots.locked)


def _ending(job: Job, roots: Roots) -> events.JobEnded:
    """Runs the command, and returns its last event, which lists the variables that it lacked."""
    try:
        code, message = _outcome(job, roots)
    except MissingVariables as error:
        return events.JobEnded(error.code, str(error), missing=error.variables)
    lacked = next(filter(None, (root.workdir.cli_variables.lacked for root in roots.opened.values())), None)
    if lacked and code in (Exit.FAILED, Exit.REFUSED) and not job.steps_applied and not _was_answered(job):
        return events.JobEnded(code, f"{message} {lacked}", missing=lacked.variables)
    return events.JobEnded(code, message)


def _was_answered(job: Job) -> bool:
    return any(isinstance(event, events.ReviewClosed) and event.verdict != "refused" for event in job.stored.events())


def _outcome(job: Job, roots: Roots) -> tuple[int, str]:
    try:
        job.claim_scratch()
        if not job.stages.records:  # Otherwise the shared store checks the passphrase first.
            job.store.blobs.encrypt_if_asked(job.store.local.run_lock)
        if logout.kills_at_logout():
            job.report.say(logout.WARNING, "warning")
        departed.write_out(job)
        if job.stages.waves:
            places.refuse_shared_states(job.stages, job.estate.places)
        for warning in inputs.check(job.stages):
            job.report.say(warning, "warning")
        with job.units.whole_job():
            return Exit.DONE, _run_function(job.command.name)(job, roots, job.command)
    except MissingVariables:
        raise
    except EngineError as error:
        busy = job.ledger.busy_stage
        (job.report.about(busy.root, busy.stage) if busy else job.report).errors(error.errors)
        return error.code, str(error)
    except Stop as stop:
        return stop.code, str(stop)
    except OSError as error:
        code = Exit.FAILED if job.ledger.open_steps or job.steps_applied else Exit.REFUSED
        return code, f"Stopped: {error.strerror}{f': {error.filename}' if error.filename else ''}."
    except Exception as error:
        job.report.say("".join(traceback.format_exception(error)), "error")
        return Exit.FAILED, f"tfstages has a bug ({type(error).__name__}); `tfstages logs` has the trace."
