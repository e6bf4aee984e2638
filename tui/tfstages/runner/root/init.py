"""Runs `init` in a root's data directory when it has to, or takes over one that was run already. No state is moved."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from tfstages.hcl import module
from tfstages.local.files import write_private
from tfstages.model.errors import BadInput, Refused
from tfstages.records.snapshots import digest_of, short_digest
from tfstages.runner.root import shortcuts
from tfstages.runner.root.workdir import Workdir
from tfstages.terraform import diagnostics, hosted, runner_lock, variables
from tfstages.terraform.argv import FLAG
from tfstages.terraform.backend import Backend, as_assignment, read_backend
from tfstages.terraform.diagnostics import Diagnostic
from tfstages.terraform.engine import Engine, failure, quiet
from tfstages.terraform.stream import Message, Transcript
from tfstages.terragrunt.shim import CACHE

_NEVER_MOVES = (
    "tfstages never moves a state. If it has to move, run the engine's own `%s` first. "
    "Once the state is where the backend now points, run `tfstages init --reconfigure`."
)


def has_succeeded(workdir: Workdir) -> bool:
    """Whether an `init` has ever succeeded in the data directory."""
    return _stamp_file(workdir).exists()


def ensure(workdir: Workdir) -> None:
    """Runs `init`, unless it has been run with this engine and these backend files."""
    stamp = _stamp_file(workdir)
    if workdir.evaluated:
        _adopt_terragrunts_init(workdir)
    if workdir.evaluated or (not stamp.exists() and _adopt_users_init(workdir)):
        write_private(stamp, _stamp(workdir).encode(), durable=False)
    if not stamp.exists() or stamp.read_text() != _stamp(workdir):
        run(workdir, is_routine=True)
    _require_backend_block(workdir)
    _check_hosted(workdir, workdir.engine)


def run_if_asked(workdir: Workdir, errors: list[Diagnostic]) -> bool:
    """Runs `init` if these errors ask for it and it has not just been run. Returns whether it did."""
    if workdir.has_run_init or not diagnostics.asks_for_init(errors):
        return False
    before = workdir.key
    run(workdir)
    if workdir.key != before:
        workdir.cli_variables.forget()
    return True


def run(workdir: Workdir, *, upgrade: bool = False, reconfigure: bool = False, is_routine: bool = False) -> None:
    """Installs modules and providers and binds the backend. It never moves a state.

    A routine one leaves alone the modules that another root of the folder has just installed, and may be reading.
    """
    workdir.has_run_init = True
    workdir.report.say(f"Running init in {workdir.shown_as}")
    options: dict[str, object] = {
        "backend_config": [
            workdir.scratch_file(workdir.context.scratch_path("backend", ".tfbackend").name, as_assignment(entry))
            if "=" in entry
            else str(workdir.directory / entry)
            for entry in workdir.backend_config
        ],
        "plugin_dir": workdir.environment.option("init", "plugin-dir"),
        "lockfile": workdir.environment.option("init", "lockfile"),
        "upgrade": FLAG if upgrade else None,
        "reconfigure": FLAG if reconfigure else None,
    }
    with turn(workdir):
        workdir.context.check_cancel()
        if workdir.unreadable:  # `get` leaves the backend alone, and has the engine say what is wrong if it can.
            _require(workdir, workdir.engine.get(partial(_log_downloads, workdir), workdir.shared))
            raise workdir.unreadable
        _forestall_cloud_migration(workdir, options)
        if workdir.hosted and workdir.hosted.type == "remote":
            _check_before_init(workdir, workdir.hosted, options)
        installed = workdir.context.folders_with_modules
        if workdir.may_call_modules() and not (is_routine and str(workdir.shared) in installed):
            _require(workdir, workdir.engine.get(partial(_log_downloads, workdir), workdir.shared, upgrade=upgrade))
            installed.add(str(workdir.shared))
        transcript = workdir.engine.init(quiet, **options)
        if diagnostics.wants_migration(transcript.failures()) and _adopt_local_backend(workdir, options):
            transcript = workdir.engine.init(quiet, **options)
        _require(workdir, transcript)
        _require_backend_block(workdir)
        write_private(_stamp_file(workdir), _stamp(workdir).encode(), durable=False)
    _check_hosted(workdir, workdir.engine)


@contextlib.contextmanager
def turn(workdir: Workdir) -> Iterator[None]:
    """Waits until no other `init` is running in this folder or, with a plugin cache, in any."""
    local = workdir.context.store.local
    with contextlib.ExitStack() as held:
        held.enter_context(runner_lock.holding_file(local.init_lock(workdir.root.dir)))
        if workdir.engine.settings.has_plugin_cache:
            held.enter_context(runner_lock.holding_file(local.plugin_cache_lock))
        yield


def check_against_manual_init(workdir: Workdir) -> None:
    """Raises BadInput if a manual `init -backend-config=...` chose a state that the stages file would miss."""
    theirs, ours = read_backend(workdir.shared), workdir.backend
    if workdir.root.backend_config is not None or workdir.backend_config or not theirs or theirs.type != ours.type:
        return
    if missing := theirs.location({}).keys() - ours.location({}).keys():
        raise BadInput(
            f"{workdir.context.stages.shown_as}: {workdir.shown_as} was initialised by hand with backend settings "
            f"({', '.join(sorted(missing))}) that this file does not give. Add them as backend_config, "
            "or write `backend_config: []` to use the backend block alone."
        )


def _require_backend_block(workdir: Workdir) -> None:
    """Raises BadInput for backend settings that the engine has ignored, falling back on a local state."""
    if workdir.backend_config and not read_backend(workdir.engine.settings.data_dir):
        _stamp_file(workdir).unlink(missing_ok=True)
        source = "backend_config" if workdir.root.backend_config else "-backend-config in TF_CLI_ARGS"
        raise BadInput(
            f"{workdir.context.stages.shown_as}: {source} is given for {workdir.shown_as}, which has no backend block, "
            'so the state would be a local file. Add one, such as `terraform { backend "s3" {} }`.'
        )


def _adopt_terragrunts_init(workdir: Workdir) -> None:
    """Binds the data directory as Terragrunt has bound its own, whose settings may have been arguments alone."""
    bound = read_backend(workdir.shared) or Backend("local", {})
    state = bound.state_file(str(workdir.directory), workdir.engine.settings.workspace)
    if state and (
        CACHE in os.path.normpath(state) or (state.is_relative_to(workdir.directory) and ".." not in state.parts)
    ):
        raise Refused(
            f"The state of {workdir.shown_as} would be a file in Terragrunt's cache, and be lost with it. "
            "Give the unit a `remote_state`: a local one needs an absolute path. "
            "If that file is there already, move it to the new place."
        )
    record = (workdir.shared / "terraform.tfstate").read_bytes()
    write_private(workdir.engine.settings.data_dir / "terraform.tfstate", record, durable=False)


def _adopt_users_init(workdir: Workdir) -> bool:
    """Takes over the user's own `init`, if ours would provably do the same. Returns whether it did."""
    settings = workdir.engine.settings
    if (
        workdir.hosted
        or workdir.backend_config
        or workdir.environment.options["init"]
        or read_backend(settings.data_dir)
    ):
        return False
    return shortcuts.adopt_init(workdir.directory, settings.binary.name, workdir.shared, settings.data_dir)


def _check_hosted(workdir: Workdir, engine: Engine) -> None:
    """Checks an HCP Terraform workspace, unless it has just been checked."""
    if (backend := read_backend(engine.settings.data_dir)) != workdir.checked_backend:
        hosted.check_workspace(engine)
        workdir.checked_backend = backend


def _stamp_file(workdir: Workdir) -> Path:
    return workdir.engine.settings.data_dir / "initialised"


def _stamp(workdir: Workdir) -> str:
    files = workdir.backend_files()
    return short_digest(
        workdir.engine.settings.binary[1:], [digest_of(file.read_bytes()) for file in files if file.is_file()]
    )


def _forestall_cloud_migration(workdir: Workdir, options: dict[str, object]) -> None:
    """Refuses an `init` that would move a state into or out of a `cloud` block, which it can do unasked."""
    bound = read_backend(workdir.engine.settings.data_dir)
    was_cloud, is_cloud = bool(bound and bound.type == "cloud"), bool(workdir.hosted and workdir.hosted.type == "cloud")
    if (was_cloud or is_cloud) and options.pop("reconfigure"):  # A `cloud` block does not take that option.
        (workdir.engine.settings.data_dir / "terraform.tfstate").unlink(missing_ok=True)
        bound = None
    if bound and was_cloud != is_cloud:
        raise Refused(f"The backend of {workdir.shown_as} has changed. {_NEVER_MOVES % 'init'}")
    if is_cloud and not bound:
        for file in (
            *workdir.directory.glob("terraform.tfstate"),
            *workdir.directory.glob("terraform.tfstate.d/*/*state"),
        ):
            if file.stat().st_size:
                raise Refused(f"`init` would upload the local state {file}. {_NEVER_MOVES % 'init'}")


def _check_before_init(workdir: Workdir, remote: hosted.Hosted, options: dict[str, object]) -> None:
    """Checks the workspace of a `remote` backend, whose `init` would create a missing one."""
    data = Path(tempfile.mkdtemp(dir=workdir.context.scratch))
    engine = workdir.engine.using(
        dataclasses.replace(_bare(workdir).settings, data_dir=data, init_workspace=remote.unusable_workspace)
    )
    transcript = engine.init(quiet, **options)
    if not read_backend(data):
        _require(workdir, transcript)
    _check_hosted(workdir, engine)


def _bare(workdir: Workdir) -> Engine:
    """Returns an engine in a folder that has the root's configuration, but no local state."""
    bare = Path(tempfile.mkdtemp(dir=workdir.context.scratch))
    for file in (*module.configuration_files(workdir.directory), *variables.automatic_files(workdir.directory)):
        (bare / file.name).symlink_to(file)
    return workdir.engine.using(dataclasses.replace(workdir.engine.settings, directory=str(bare)))


def _log_downloads(workdir: Workdir, message: Message) -> None:
    """Logs only downloads, since an error here is plain text that can quote a line of a variable file."""
    if message.text.startswith("Downloading "):
        workdir.report.engine_output(message)


def _require(workdir: Workdir, transcript: Transcript) -> None:
    workdir.context.check_cancel()
    for warning in transcript.plain_warnings():
        workdir.report.engine_output(warning)
    if transcript.ok:
        return
    if workdir.hosted:
        hosted.require_workspace(transcript)
    errors = transcript.failures()
    if diagnostics.backend_changed(transcript.failures()):
        advice = _NEVER_MOVES % "init -migrate-state"
        errors = [errors[0]._replace(detail=f"{errors[0].detail}\n{advice}")]
    raise failure("init", errors)


def _adopt_local_backend(workdir: Workdir, options: dict[str, object]) -> bool:
    """Binds a local backend from an empty folder, since a first `init` offers to migrate any state that it sees."""
    if read_backend(workdir.engine.settings.data_dir):
        return False
    _bare(workdir).init(quiet, **options)
    found = read_backend(workdir.engine.settings.data_dir)
    if found and found.type == "local":
        state = workdir.directory / found.settings.get("path", "terraform.tfstate")
        if workdir.backend_config or state.exists() or not (workdir.directory / "terraform.tfstate").exists():
            return True
    (workdir.engine.settings.data_dir / "terraform.tfstate").unlink(missing_ok=True)
    return False
