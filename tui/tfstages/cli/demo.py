"""`demo`: the bundled example, in a temporary folder."""

import contextlib
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click

from tfstages.cli import options
from tfstages.cli.options import Settings

_OPENTOFU = "opentofu>=1.6"


def _engine() -> str:
    from tfstages.cli.output import output
    from tfstages.terraform import binary, conda

    if found := binary.locate(None):
        return found
    if not conda.is_installed(_OPENTOFU):
        output.note(f"No engine is on PATH. Installing OpenTofu from conda-forge into {conda.prefix_for(_OPENTOFU)}")
    path = conda.install(_OPENTOFU) / "bin" / "tofu"
    output.note(f"Using OpenTofu from conda-forge, kept in {path.parent.parent}")
    return str(path)


@contextlib.contextmanager
def example(settings: Settings) -> Iterator[Path]:
    """Points `settings` at a fresh copy of the example, and leaves nothing of it behind."""
    import json
    import os

    engine, bundled = _engine(), Path(__file__).parent.parent / "demo"
    for name in ("TF_WORKSPACE", "TF_DATA_DIR"):  # They are about the operator's own work.
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory(prefix="tfstages-demo-") as name:
        folder = Path(name)
        shutil.copy(bundled / "main.tf", folder)
        settings.file = str(folder / "stages.yaml")
        Path(settings.file).write_text(f"binary: {json.dumps(engine)}\n{(bundled / 'stages.yaml').read_text()}")
        try:
            yield folder
        finally:
            if job := settings.store().live_job():
                job.cancel()
                while job.is_alive():
                    time.sleep(0.05)


@click.command()
@options.yes
@options.ascii_only
@options.common
def demo(settings: Settings) -> int:
    """Try tfstages on a bundled example that needs no cloud.

    Without a terminal, or with --yes, it applies the example and prints what happens.
    """
    from tfstages.cli.changes import start
    from tfstages.cli.screen import open_screen

    with example(settings):
        if sys.stdin.isatty() and sys.stdout.isatty() and not (settings.yes or settings.json):
            return open_screen(settings)
        settings.yes = True
        return start(settings, "apply")
