"""Keeps each opened root's status up to date, as a job that can change things goes on."""

import os
import time
from collections.abc import Iterable

from msgspec import structs

from tfstages.estate.places import one_state
from tfstages.hcl import declarations
from tfstages.model.address import type_of
from tfstages.model.commands import Rollback
from tfstages.model.environments import bare
from tfstages.model.errors import BadInput
from tfstages.model.events import StepStarted
from tfstages.model.run import BROKEN
from tfstages.model.secrets import without_credentials
from tfstages.model.stages import Stage
from tfstages.model.text import clean
from tfstages.records.root_status import Definition, RootStatus, StageOutcome
from tfstages.records.snapshots import short_digest, value_digest
from tfstages.runner.job.job import Job
from tfstages.runner.root.session import RootSession
from tfstages.terraform.outputs import outputs_in

_OUTCOMES = (*BROKEN, "rolled back", "destroyed", "done")  # gravest first


def refuse_anothers_state(job: Job, root: RootSession) -> None:
    """Raises BadInput if a root has, or may have, the state of another environment."""
    stages, own = job.stages, root.definition
    for other in (one for one in job.ledger.connections.values() if one.deployment == root.key):
        if other.environment != own.environment:
            raise one_state(stages, stages.roots[other.root], own)
    last = root.records.status.load()
    if stages.left_out and last and last.environment in stages.left_out.environments and last.file == job.estate.file:
        raise BadInput(
            f"The state of {root.label} was last applied as {last.label}, so the two environments may share it. If "
            f"they no longer do, apply both once: --env {last.environment} --env {own.environment}."
        )


def note_opened(job: Job, root: RootSession) -> None:
    """Records what the stages file now makes of a root, and lists it in the estate."""
    own, estate, known = root.definition, job.estate, root.records.status.load()
    if own.deployment is None:
        beside = estate.neighbours(known.beside if known else [])
        fields = (_definition(job, root), root.label, own.environment, estate.file, beside)
        new = RootStatus(*fields, job.stored.id)
        names = RootStatus.__struct_fields__[: len(fields)]
        known = structs.replace(known, **dict(zip(names, fields, strict=True))) if known else new
        estate.list_root(root.label)
    assert known
    # Another stages file has its own stages, and a job that was killed has left its own under way.
    stages = {
        name: structs.replace(one, outcome="interrupted") if one.outcome == "applying" else one
        for name, one in known.stages.items()
    }
    _save(job, root, structs.replace(known, stages=stages))


def _definition(job: Job, root: RootSession) -> Definition:
    own, backend = root.definition, root.workdir.backend
    env = own.env | (root.workdir.evaluated.inputs if root.workdir.evaluated else {})
    declared = root.workdir.declared.assuming([*own.vars, *(name.removeprefix("TF_VAR_") for name in env)])
    if own.unit:  # An input may be a secret that its variable does not mark. The snapshot has all but the providers'.
        env = {
            name: text
            for name, text in env.items()
            if job.secrets.scrub(text) == clean(text) and (name in own.env or name.removeprefix("TF_VAR_") in declared)
        }
    secret = {name for name, variable in declared.items() if variable.is_secret} | declarations.ephemeral(declared)
    return Definition(
        root.workdir.shown_as,
        root.engine.settings.workspace,
        backend.type,
        without_credentials(backend.settings),
        [os.path.relpath(name, own.folder) for name in own.var_files],
        {name: value for name, value in own.vars.items() if name not in secret},
        without_credentials({name: text for name, text in env.items() if name.removeprefix("TF_VAR_") not in secret}),
        list(dict.fromkeys(stage.bare_name for stage in root.stages)),
        sorted(job.stages.root_needs[root.label]),
        job.estate.place(root.label).backend is not None,
    )


def update(job: Job, root: RootSession, **changes: object) -> None:
    """Changes some fields of a root's status, and those that come from its state."""
    if status := root.records.status.load():  # It has none if `recover` is ending an earlier release's job.
        _save(job, root, structs.replace(status, **changes))


def _save(job: Job, root: RootSession, status: RootStatus) -> None:
    state = root.state
    if not root.unreadable and (state.serial, len(state.managed)) != (status.serial, status.resources):
        outputs = {name: value_digest(one.value) for name, one in outputs_in(state.raw).items()}
        # Whoever changed the state, it is no longer known to match the files.
        status = structs.replace(
            status,
            serial=state.serial,
            resources=len(state.managed),
            objects=sorted({short_digest(type_of(name), one.id)[:10] for name, one in state.managed.items() if one.id}),
            outputs=outputs,
            is_settled=False,
        )
    job.estate.save(root.key, structs.replace(status, job=job.stored.id))


def note_step(job: Job, root: RootSession, step: StepStarted, snapshot: str | None, *, renews: bool) -> None:
    """Records that a step is about to change a root. It is uploaded with the checkpoint, so a kill cannot lose it."""
    if (status := root.records.status.load()) is None:
        return
    stages = status.stages
    if step.stage in job.stages.needs:
        stage = job.stages.stage(step.stage or "")
        is_unchecked = step.kind == "apply" and bool(step.changes)
        stages = stages | {
            stage.bare_name: _outcome(job, stages.get(stage.bare_name), "applying", is_unchecked=is_unchecked)
        }
        job.stages_stepped_in.add(stage.written_name)
    renewed_by = f"{job.stored.id}.{step.step}" if renews else status.renewed_by
    update(job, root, is_settled=False, stages=stages, snapshot=snapshot or status.snapshot, renewed_by=renewed_by)


def _outcome(job: Job, last: StageOutcome | None, outcome: str, *, is_unchecked: bool = False) -> StageOutcome:
    run, started = job.run, job.stored.started
    assert started
    before = None if last is None else last.commit_before if last.run == run.number else last.commit
    commit = run.latest_commit
    if isinstance(job.command, Rollback) or outcome == "rolled back":
        commit = job.commit_returned_to if run.returns_to else before
    is_unchecked |= bool(last and last.is_unchecked) and outcome not in ("done", "rolled back", "destroyed")
    return StageOutcome(outcome, time.time(), run.number, started.user, commit, before, is_unchecked)


def note_outcomes(job: Job, root: RootSession, **changes: object) -> None:
    """Records what this job has made of a root's stages so far, and changes some other fields."""
    if (status := root.records.status.load()) is None or not job.ledger.joined:
        return
    stages, is_settled = dict(status.stages), status.is_settled
    for name in dict.fromkeys(stage.written_name for stage in root.stages):
        if outcome := _reached(job, name, job.stages.meant_by(name)):
            own = bare(root.definition.environment, name)
            stages[own] = _outcome(job, stages.get(own), outcome)
            is_settled &= outcome == "done"
        job.stages_stepped_in.discard(name)
    update(job, root, **{"stages": stages, "is_settled": is_settled} | changes)


def _reached(job: Job, name: str, rounds: Iterable[Stage]) -> str:
    """Returns a stage's outcome, or nothing if this job has neither changed it nor brought it to an end."""
    statuses = [job.new_statuses.pop(one.name, None) for one in rounds]
    held = (change.stage for in_root in job.ledger.held_back.values() for change in in_root.changes)
    if broken := next((status for status in BROKEN if status in statuses), None):
        return broken
    if statuses[-1] in ("done", "waiting") and any(
        stage in job.stages.needs and job.stages.stage(stage).written_name == name for stage in held if stage
    ):
        return "held back"
    if statuses[-1] == "done":
        return "done"
    if (found := next((one for one in _OUTCOMES[:-1] if one in statuses), None)) and set(statuses) <= {found, None}:
        return found
    if name not in job.stages_stepped_in:
        return ""
    if not isinstance(job.command, Rollback):
        return "incomplete"
    is_back = job.run.returns_to and all(one.outcome != "not restored" for one in job.run.rollbacks[-1].results or ())
    return "rolled back" if is_back and job.run.rollbacks[-1].results is not None else "partly rolled back"


def unchecked_stages(job: Job, asked: Iterable[str]) -> list[str]:
    """Returns those of these stages that an earlier run changed, and whose commands have not passed since."""
    found = []
    for stage in (stage for stage in map(job.stages.stage, asked) if stage.after or stage.watch):
        status = job.estate.status(stage.root)
        if status and (last := status.stages.get(stage.bare_name)) and last.is_unchecked:
            found.append(stage.name)
    return found
