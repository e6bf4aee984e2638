"""Makes a checkout of a Terragrunt unit at a git commit, by having Terragrunt evaluate a copy of that commit."""

import dataclasses
import os
import tempfile
from pathlib import Path

from msgspec import structs

from tfstages.local import git
from tfstages.model.errors import BadInput, Refused
from tfstages.records.snapshots import Snapshot
from tfstages.runner.job.evaluation import Evaluated
from tfstages.runner.root import unit_files, unit_inputs
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots.checkout import Checkout
from tfstages.terraform.engine import EngineError
from tfstages.terragrunt.discovery import FoundUnit, find_units

_GENERATED = "/.terragrunt-stack/"


def paths_of(task: Task, top: Path) -> list[str]:
    """Returns the paths whose commits can have changed a unit. One that a stack generates can come from anywhere."""
    root = task.root.definition
    assert root.unit
    folders = (os.path.dirname(name) if name.endswith(".tf") else name for name in root.unit.files)
    return [str(top)] if _GENERATED in root.folder else [root.folder, *folders]


def check_out(task: Task, commit: str) -> Checkout:
    """Returns a checkout of what Terragrunt makes of the unit at a commit, with the outputs from before the job."""
    root, today = task.root, task.root.workdir.evaluated
    assert today
    then = _evaluated(task, commit, today)
    contents, snapshots = unit_files.contents(then.directory), root.records.snapshots
    modes = {name: os.stat(os.path.join(then.directory, name)).st_mode & 0o777 for name in contents}
    files = {name: snapshots.add_content(content, modes[name]) for name, content in contents.items()}
    folders = sorted({root.config.modules, *(os.path.dirname(name) or "." for name in files)})
    for path in map(Path, then.named_files):
        name = os.path.relpath(today.repository / path.relative_to(then.repository), today.directory)
        files[name] = snapshots.add_content(path.read_bytes(), path.stat().st_mode & 0o777)
    read = unit_inputs.outputs_read(task.job.stages, root.definition, then, then.inputs)
    read = {
        name: structs.replace(one, variables=[key.removeprefix("TF_VAR_") for key in one.variables])
        for name, one in read.items()
    }
    snapshot = Snapshot(files, folders, [], needs=root.needs_elsewhere, outputs_read=read, repository=then.repository)
    checkout = Checkout(task, snapshot)
    settings = checkout.engine.settings
    environment = {
        name: value for name, value in settings.environment.items() if name not in today.inputs
    } | checkout.unit_paths.moved(then.inputs)
    var_files = (*then.var_files, *(name for name in settings.var_files if name not in today.var_files))
    checkout.engine = checkout.engine.using(dataclasses.replace(settings, environment=environment, var_files=var_files))
    checkout.has_todays_inputs = unit_files.values_digest(then) == unit_files.values_digest(today)
    checkout.initialise(fetch_modules=True)
    return checkout


def _evaluated(task: Task, commit: str, today: Evaluated) -> Evaluated:
    job, root = task.job, task.root.definition
    if (top := task.root.workdir.repository) is None:
        raise Refused("the unit is not in a git repository")
    copy, units = _copy_of(task, top, commit)

    def in_copy(path: str) -> str:
        return os.path.normpath(copy / os.path.relpath(path, top))

    if (found := units.get(in_copy(root.folder))) is None:
        raise Refused("that commit does not have the unit")
    known = {folder: outputs for folder, outputs in today.outputs_read if folder}
    known |= {job.stages.roots[label].folder: outputs for label, outputs in job.units.outputs.at_start.items()}
    old = structs.replace(root, dir=found.folder, home=None, unit=found.unit)
    try:
        then = job.units.evaluate_in(
            str(copy), old, task.root.engine.settings.binary, {in_copy(one): known[one] for one in known}
        )
    except (EngineError, BadInput) as error:
        raise Refused(f"Terragrunt cannot evaluate it ({error})") from None
    here = {in_copy(folder): folder for folder in known}
    read = [(here.get(folder or ""), outputs) for folder, outputs in then.outputs_read]
    return dataclasses.replace(then, outputs_read=read)


def _copy_of(task: Task, top: Path, commit: str) -> tuple[Path, dict[str, FoundUnit]]:
    """Returns a copy of a commit, which lasts as long as the job, and the units in it."""
    job = task.job
    with job.alone(f"copy of {commit}"):
        if commit not in job.units.commits:
            # In the scratch folder, `terragrunt run --all` would find its units beside the real ones.
            copy = (
                Path(job.units.at_end.enter_context(tempfile.TemporaryDirectory(prefix="tfstages-"))).resolve()
                / top.name
            )
            git.export(top, commit, copy)
            tracked, _ = git.unignored(top)
            for name in {
                os.path.relpath(name, top) for one in job.stages.roots.values() if one.unit for name in one.unit.files
            }:
                is_local = name not in tracked and not name.startswith("..") and _GENERATED not in f"/{name}"
                if (
                    is_local
                    and (copy / name).parent.is_dir()
                    and not os.path.lexists(copy / name)
                    and not name.endswith((".tf", "terragrunt.hcl"))
                ):
                    (copy / name).symlink_to(top / name)  # such as a file of secrets, which git does not have
            folder = os.path.normpath(copy / os.path.relpath(job.stages.terragrunt or top, top))
            try:
                units = find_units(folder, os.environ | task.root.definition.env) if os.path.isdir(folder) else []
            except BadInput:
                units = []
            job.units.commits[commit] = copy, {one.folder: one for one in units}
        return job.units.commits[commit]
