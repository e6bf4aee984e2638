"""Records what a root was applied from, once all of it has been. `--changed` compares with that."""

import json
import os
import re
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from tfstages.estate import digests, places
from tfstages.estate.differences import outputs_digest, renewals_digest
from tfstages.hcl import module
from tfstages.hcl.syntax import Literal, Unreadable
from tfstages.model import address as addresses
from tfstages.model.errors import Refused
from tfstages.records.root_status import AppliedFrom
from tfstages.records.snapshots import NEVER_CONFIGURATION, Snapshot, value_digest
from tfstages.runner.capture.ephemeral import VALUES_SUFFIXES
from tfstages.runner.capture.named_paths import folders_above
from tfstages.runner.root import status, unit_files
from tfstages.runner.root.task import Task
from tfstages.terraform.backend import Backend
from tfstages.terraform.lock_file import LOCK_FILE
from tfstages.terraform.state import attributes_in

_DIGEST_LENGTH = 20
_REMOTE_STATE = "terraform_remote_state"
_READERS = {_REMOTE_STATE, "tfe_outputs"}
_EXACT_VERSION = re.compile(r"\s*=?\s*v?\d+\.\d+\.\d+\S*\s*")
_FIXED_REF = re.compile(r"[?&]ref=(?:[0-9a-f]{7,}|(?:[\w./%-]*[/_-])?v?\d+\.\d+[\w.+-]*)(?:&|$)")


def record(task: Task, *, is_whole: bool) -> None:
    """Records a root's outcomes and, if its last plan left nothing over, that it is as its files have it."""
    job, root = task.job, task.root
    held = job.ledger.held_back.get(root.label)
    is_whole &= all(job.run.stages.get(stage.name) == "done" for stage in root.stages)
    is_whole &= not (held and (held.changes or held.outputs))
    name, last = root.progress.planned_snapshot, root.records.status.load()
    if not (is_whole and name and last) or job.edits.found_in(root.label):
        status.note_outcomes(job, root)
        return
    try:
        made = _of_unit(task) if root.definition.unit else _applied_from(task, root.records.snapshots.load(name))
    except (Refused, Unreadable):  # It then counts as changed, and the next plan says what is wrong.
        status.note_outcomes(job, root)
        return
    then = last.applied_from
    is_same = then is not None and (then.files, then.written) == (made.files, made.written)
    plans = (last.plans if is_same else {}) | job.plan_outlines.get(root.label, {})
    status.update(job, root)  # This takes in the state, which would unsettle it again.
    status.note_outcomes(job, root, applied_from=made, is_settled=True, snapshot=name, plans=plans)


def _applied_from(task: Task, snapshot: Snapshot) -> AppliedFrom:
    job, root = task.job, task.root
    own, config = root.definition, root.config
    skipped = _not_its_own(task, snapshot)

    def counts(name: str) -> bool:
        return skipped.isdisjoint((name, *folders_above(name))) and not NEVER_CONFIGURATION.fullmatch(
            os.path.basename(name)
        )

    folders = [name for name in snapshot.folders if counts(name)]
    for name in config.generated:
        skipped |= {name, *(folder for folder in folders_above(name) if folder not in snapshot.folders)}
    declared, kept = root.workdir.declared.required(), snapshot.variables | snapshot.credentials
    variables = sorted(name for name, one in declared.items() if name in kept or not one.is_secret)
    has_range, unfixed = _module_versions(task)
    excluded = config.in_use(filter(config.is_excluded, snapshot.borrowed)) if job.stages.checkpoint_exclude else ()
    doubt = f"the module {unfixed} has no fixed version" if unfixed else ""
    return AppliedFrom(
        files={name: file.digest[:_DIGEST_LENGTH] for name, file in snapshot.files.items() if counts(name)},
        folders=folders,
        skipped=sorted({*skipped, *snapshot.borrowed}),
        settings=digests.of_settings(job.stages, own),
        variables=variables,
        written=digests.of_written(own, variables),
        given=digests.of_given(own, variables, root.workdir.cli_variables.sources),
        providers=digests.of_providers(own),
        modules=digests.of_modules(own) if has_range else "",
        inputs={
            one.variable: value_digest(json.loads(value.json, parse_float=Decimal))
            if (value := root.inputs.values.get(one.variable))
            else ""
            for one in root.inputs.in_effect
        },
        remote_states=_remote_states(task),
        needs=sorted(job.stages.root_needs[own.label]),
        renewals=renewals_digest(job.estate, root.label),
        doubt=f"it uses {min(excluded)}, which `checkpoint_exclude` leaves out" if excluded else doubt,
    )


def _of_unit(task: Task) -> AppliedFrom:
    """Returns what a unit was applied from. Its own files give a quick answer, and Terragrunt's evaluation the rest."""
    job, own, evaluated = task.job, task.root.definition, task.root.workdir.evaluated
    assert own.unit and evaluated
    beside = {name: os.path.join(own.folder, name) for name in os.listdir(own.folder) if name != LOCK_FILE}
    kept = (path for name, path in beside.items() if not NEVER_CONFIGURATION.fullmatch(name))
    found = {
        os.path.relpath(path, own.folder): task.root.records.snapshots.digests.of(path)
        for path in (*own.unit.files, *kept)
    }
    has_range, unfixed = _module_versions(task)
    doubts = {
        "it was given values with --var": task.root.workdir.cli_variables.names,
        "its hooks could change anything": evaluated.settings.mentions("before_hook"),
        "a module of its source has no fixed version": has_range or unfixed,
    }
    return AppliedFrom(
        files={name: digest[:_DIGEST_LENGTH] for name, digest in found.items() if digest},
        folders=["."],
        skipped=sorted({*beside, ".terragrunt-cache"}),
        settings=digests.of_settings(job.stages, own),
        providers=digests.of_providers(own),
        remote_states={
            job.estate.place(label).name: outputs_digest(job.estate, label)
            for label in job.stages.root_needs[own.label]
            if evaluated.settings.may_read() and job.estate.status(label)
        },
        needs=sorted(job.stages.root_needs[own.label]),
        renewals=renewals_digest(job.estate, own.label),
        evaluated=unit_files.digest(evaluated),
        doubt=next((doubt for doubt, holds in doubts.items() if holds), ""),
    )


def _not_its_own(task: Task, snapshot: Snapshot) -> set[str]:
    """Returns what a snapshot holds, and is either compared in another way or is there for another root."""
    own, stages, config = task.root.definition, task.job.stages.whole, task.root.config
    values = {name for name in snapshot.files if name.endswith((*VALUES_SUFFIXES, ".tfbackend"))}
    paths = (stages.path, *(one.dir for one in stages.roots.values() if one.dir != own.dir))
    others = {
        name for path in paths if (name := os.path.relpath(path, own.dir)) in snapshot.files or name in snapshot.folders
    }
    loaded = {
        os.path.relpath(name, own.dir) for one in stages.roots.values() if one.dir == own.dir for name in one.var_files
    }
    candidates = (values | others) - loaded
    modules = {os.path.relpath(folder, own.dir) for folder in task.root.workdir.local_module_folders()}
    return (
        (candidates - (config.in_use(candidates) if candidates else set()) - modules)
        | loaded
        | {config.modules, LOCK_FILE}
    )


def _module_versions(task: Task) -> tuple[bool, str]:
    """Returns whether some module's version is a range, and the name of one whose source can change under it."""
    own = task.root.definition
    installed = digests.installed_modules(own)
    fetched = [one for one in installed if one["Key"] and not one.get("Source", ".").startswith(".")]
    unfixed = (one["Key"] for one in fetched if not (one.get("Version") or _FIXED_REF.search(one["Source"])))
    blocks = module.with_modules(Path(own.dir), (one["Dir"] for one in installed)) if fetched else []
    calls = [(block.expression("source"), block.expression("version")) for block in blocks if block.type == "module"]
    exact = {str(source.value) for source, version in calls if isinstance(source, Literal) and _is_exact(version)}
    loose = {
        str(source.value) if isinstance(source, Literal) else "" for source, version in calls if not _is_exact(version)
    }
    from_registry = (one["Source"] for one in fetched if one.get("Version"))
    has_range = any(
        any(map(source.endswith, loose)) or not any(map(source.endswith, exact)) for source in from_registry
    )
    return has_range, next(unfixed, "")


def _is_exact(version: object) -> bool:
    return isinstance(version, Literal) and bool(_EXACT_VERSION.fullmatch(str(version.value)))


def _remote_states(task: Task) -> dict[str, str]:
    """Returns the outputs' digest of each root whose state it reads. An unknown state may be any that it needs."""
    job, root, estate = task.job, task.root, task.job.estate
    blocks = module.with_modules(
        root.workdir.directory, (one["Dir"] for one in digests.installed_modules(root.definition))
    )
    if not (types := {block.labels[0] for block in blocks if block.type == "data"} & _READERS):
        return {}
    earlier, read = job.stages.roots_before(root.label), set(_places_read(task))
    labels = [label for label, place in estate.places.items() if place.name in read]
    is_told = read and types == {_REMOTE_STATE} and read <= {estate.place(label).name for label in labels}
    # The state has a data source as it was last applied, so the roots that are needed directly count in any case.
    labels += job.stages.root_needs[root.label] if is_told else earlier
    # A root that it does not need may have changed while it was being applied.
    is_sure = {label: label in earlier or not job.ledger.steps_ended[label] for label in labels}
    known = {estate.place(label).name: outputs_digest(estate, label) if is_sure[label] else "" for label in labels}
    return dict.fromkeys(read, "") | known


def _places_read(task: Task) -> Iterator[str]:
    state, workdir = task.root.state, task.root.workdir
    readers = [one.address for one in state.objects if f"data.{_REMOTE_STATE}." in addresses.block_of(one.address)]
    attributes = attributes_in(state, data_too=True) if readers else {}
    for found in (attributes[address][0] for address in readers):
        settings: dict[str, Any] = {
            name: value for name, value in (found.get("config") or {}).items() if value is not None
        }
        backend = Backend(str(found.get("backend")), settings)
        yield places.name_of(
            task.job.stages, workdir.directory, backend, found.get("workspace") or "default", workdir.variables
        )
