"""`recover`: resolves interrupted jobs and state faults, in the order in which they hide each other."""

from tfstages.model import events
from tfstages.model.commands import Recover
from tfstages.model.errors import Failed, Refused
from tfstages.model.text import labelled
from tfstages.runner.job.job import Job
from tfstages.runner.recovery import interrupted_job, lost_state, stale_lock, unsaved_state
from tfstages.runner.recovery.finding import Finding
from tfstages.runner.root import state_health
from tfstages.runner.root.registry import Roots
from tfstages.runner.root.session import RootSession
from tfstages.runner.root.task import Task
from tfstages.terraform.engine import StateNotForThisEngine


def run(job: Job, roots: Roots, command: Recover) -> str:
    """Resolves what it can. Raises Refused, saying what to do, if anything is left."""
    own = [stored for stored in job.sharing.interrupted_jobs() if not interrupted_job.ran_elsewhere(job, stored)]
    interrupted = [(stored, interrupted_job.wait_for_engines(job, stored)) for stored in own]
    opened = roots.open_readable(roots.open_unchecked, lambda label, error: None)
    # Only with the lease taken over is a colleague's job known to be dead, or one of ours known to be still open.
    unended = {stored.id: stored for stored in job.sharing.interrupted_jobs()}
    interrupted = [(stored, steps) for stored, steps in interrupted if unended.pop(stored.id, None)]
    interrupted += [(stored, interrupted_job.steps_by_journal(stored)) for stored in unended.values()]
    tasks = [Task(job, root) for root in opened.values()]
    for stored, steps in interrupted:
        interrupted_job.rescue_unsaved_states(opened, stored, steps)
    findings: list[Finding] = []
    for task in tasks:
        _require_backend(task.root)
        lock = stale_lock.resolve(task)
        if lock and not lock.is_resolved and unended:
            raise Refused(f"{lock.text} The interrupted run's engine may still be working on its own machine.")
        if unended and not task.root.unreadable:
            task.root.read_state()  # That engine may have ended only just now.
        findings += _placed(task, lock, unsaved_state.resolve(task))
    findings += [Finding(interrupted_job.close(job, opened, stored, steps)) for stored, steps in interrupted]
    for task in tasks:
        findings += _placed(task, lost_state.acknowledge_untracked(task), lost_state.resolve(task, reset=command.reset))
    found = sorted(findings, key=lambda finding: not finding.is_resolved)
    message = " ".join(finding.text for finding in found)
    if not all(finding.is_resolved for finding in found):
        raise Refused(message)
    job.report.emit(events.Recovered())
    return message or "Nothing to recover."


def _placed(task: Task, *findings: Finding | None) -> list[Finding]:
    """Returns the findings that there are. Among several roots, each says which it is about."""
    label = task.root.label if len(task.job.stages.roots) > 1 else ""
    return [finding._replace(text=labelled(label, finding.text)) for finding in findings if finding]


def _require_backend(root: RootSession) -> None:
    """Raises unless the backend answers, after saying where any unsaved state is."""
    state_health.rescue_unsaved_state(root, root.workdir.directory)
    if root.records.unsaved_states():
        root.report.fault("unsaved state", state_health.describe_unsaved(root))
    if isinstance(root.unreadable, StateNotForThisEngine):
        raise root.unreadable
    if root.unreadable and not root.is_malformed:
        root.report.errors(root.unreadable.errors)
        raise Failed("The state cannot be read yet, and is left as it is. Run `tfstages recover` again once it can be.")
