"""Brings the files that resources write during an apply in a checkout back to the real folder."""

import os
import shutil
from collections.abc import Callable

from tfstages.local.files import write_private
from tfstages.runner.capture.config_files import OPERATORS_FILES
from tfstages.runner.root.task import Task
from tfstages.runner.snapshots.checkout import Checkout
from tfstages.terraform.stream import Transcript


def around(task: Task, checkout: Checkout, apply: Callable[[], Transcript]) -> Transcript:
    """Runs an apply in the checkout, then makes the real folder hold what its resources wrote or removed."""
    config = task.root.config
    top = {os.path.relpath(checkout.home / "tree", checkout.root)}
    before = config.scan(checkout.root, top)
    held = {name: checkout.snapshot.files[name].digest for name in before.files if name in checkout.snapshot.files}
    try:
        return apply()
    finally:
        after = config.scan(checkout.root, top)
        changed = {
            name
            for name in after.changed_since(before)
            if not name.endswith(OPERATORS_FILES) or name in config.generated or name not in before.files
        }
        for name in sorted(changed):
            _carry_back(task, checkout, name, held.get(name), exists=name in after.files)
        config.note_written(changed)


def _carry_back(task: Task, checkout: Checkout, name: str, kept_digest: str | None, *, exists: bool) -> None:
    config = task.root.config
    real, job = config.root / name, task.job
    if config.digest(name) not in ("", kept_digest, config.generated.get(name)):
        aside = job.store.local.displaced(job.stored.number) / name.replace("../", "_/")
        write_private(aside, real.read_bytes())
        warning = f"A resource wrote {name}, which had been edited since. The edited file is in {aside}"
        task.report.say(warning, "warning")
    if exists:
        real.parent.mkdir(parents=True, exist_ok=True)
        if real.exists() and not os.access(real, os.W_OK):
            real.unlink()
        shutil.copy(checkout.path(name), real)
    else:
        real.unlink(missing_ok=True)
