"""Saves and reads how a job left each root, which is what `rollback --to-run` returns to."""

import contextlib

from tfstages.model import events
from tfstages.model.errors import Stop
from tfstages.model.resources import State
from tfstages.records.checkpoints import Ending
from tfstages.records.jobs import JobRecord
from tfstages.runner.job.job import Job
from tfstages.runner.root import status
from tfstages.runner.root.registry import Roots
from tfstages.terraform.state import parse_state


def save(job: Job, roots: Roots) -> None:
    """Saves each root's state, baselines and status as they stand, if the job is part of a run."""
    if not job.ledger.joined:
        return
    try:
        steps: dict[str, list[tuple[events.StepStarted, events.StepEnded]]] = {label: [] for label in roots.opened}
        for started, ended in job.stored.steps():
            steps.setdefault(started.root, []).append((started, ended))
        for root in roots.opened.values():
            last = next(reversed(steps[root.label]), None)
            is_known = not root.unreadable and not (last and _predates(root.state, job.stored, *last))
            if is_known:
                job.stored.state_at_end(root.key).write(root.state.raw, root.key)
            matching = {name: found for name in root.state.managed if (found := root.baselines.of(name, root.state))}
            copies = [job.stored.state_before(started.step) for started, _ in steps[root.label]]
            lists = filter(None, (copy.parts.load() for copy in (*copies, job.stored.state_at_end(root.key))))
            parts = sorted({digest for one in lists for digest in one.digests})
            job.stored.ending(root.key).save(Ending(matching, is_known, root.outputs_baseline, parts))
            status.note_outcomes(job, root)
            root.set_aside()
    except (OSError, Stop) as error:
        job.report.say(f"How this run ended could not be saved, so `--to-run` may refuse it: {error}", "warning")


def state_left_by(job: JobRecord, label: str, key: str) -> State | None:
    """Returns a root's state as a job left it, or None if that is not known."""
    if ending := job.ending(key).load():
        return parse_state(job.state_at_end(key).read()) if ending.has_state else None
    # An interrupted job, or an earlier release's, has only the state after its last step.
    last = job.steps()[-1:]
    if last and last[0][0].root == label:
        with contextlib.suppress(Stop, ValueError):  # A power cut may have lost or cut that copy.
            state = parse_state(job.state_copy("latest").read())
            is_this_root = parse_state(job.state_before(last[0][0].step).read()).lineage in ("", state.lineage)
            return state if state.raw and is_this_root and not _predates(state, job, *last[0]) else None
    return None


def _predates(state: State, job: JobRecord, started: events.StepStarted, ended: events.StepEnded) -> bool:
    """Whether a state lacks what a step did, as when the engine could not save the new one."""
    if ended.ok or all(effect.unseen or effect.kind in ("lost", "invoked") for effect in ended.effects):
        return False
    return state.serial <= parse_state(job.state_before(started.step).read()).serial
