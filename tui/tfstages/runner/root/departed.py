"""Writes out the last snapshot of a root that has left the stages file, so that it can be opened like any other."""

import os
from pathlib import Path

from msgspec import structs

from tfstages.local.files import private_dir, write_private
from tfstages.model.errors import Refused
from tfstages.model.stages import Root
from tfstages.runner.job.job import Job
from tfstages.runner.root import estate_access
from tfstages.terraform.backend import Backend
from tfstages.terragrunt import credentials


def write_out(job: Job) -> None:
    """Gives each departed root of a job a folder of its own, with the files that it was last applied from."""
    departed = {label: _written(job, root) for label, root in job.stages.roots.items() if root.deployment}
    if departed:
        job.stages = structs.replace(job.stages, roots=job.stages.roots | departed)


def _written(job: Job, root: Root) -> Root:
    assert root.deployment
    estate = estate_access.connected(job)
    status, snapshots = estate.status_by_key(root.deployment), job.store.deployment(root.deployment).snapshots
    if status is None or status.snapshot is None:
        raise Refused(f"No snapshot of {root.label} is on record. To destroy it, put it back in the stages file.")
    snapshot, was = snapshots.load(status.snapshot), status.definition
    # At the root's own path below a private folder, so that `../` means what it did.
    folder = private_dir(job.scratch_path("departed")) / root.folder.lstrip("/")
    for name in (".", *snapshot.folders):
        Path(os.path.normpath(folder / name)).mkdir(parents=True, exist_ok=True)
    for name, file in snapshot.files.items():
        content = (
            credentials.put_in(stored, b"") if credentials.are_left_out(stored := snapshots.content(file)) else stored
        )
        write_private(path := Path(os.path.normpath(folder / name)), content, durable=False)
        path.chmod(file.mode | 0o600)
    backend = Backend(was.backend, was.backend_settings).seen_from_elsewhere(root.folder)
    if backend.type == "local":  # A path that leads through its folder leads nowhere once that is gone.
        backend = backend._replace(settings={name: os.path.normpath(path) for name, path in backend.settings.items()})
    else:
        job.report.about(root.label).say(
            f"The backend of {root.label} is on record with no user name or secret. They come from the environment."
        )
    write_private(folder / "zzzz_tfstages_backend_override.tf.json", backend.as_override().encode(), durable=False)
    # These give what only providers read, which a snapshot's own values leave out. Today's come first.
    candidates = (
        [os.path.normpath(os.path.join(base, name)) for base in (root.folder, folder)] for name in was.var_files
    )
    var_files = tuple(filter(None, (next(filter(os.path.isfile, paths), None) for paths in candidates)))
    return structs.replace(
        root, dir=str(folder), var_files=var_files, vars=was.vars | snapshot.credentials | snapshot.variables
    )
