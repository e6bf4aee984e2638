"""Brings `.tfstages/` to the current format, as far as that needs neither a passphrase nor an engine.

Each format is made ready first, and one atomic write of the `format` file switches over. After a kill at any point, the
next command starts that part again or finishes it.
"""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path

from tfstages.local.files import private_dir, try_lock, write_private
from tfstages.local.processes import engines_working_in
from tfstages.model.errors import Refused
from tfstages.store.migration import format_1
from tfstages.store.migration.contents import with_whole_reviews


@contextlib.contextmanager
def migrating(base: Path) -> Iterator[None]:
    """Keeps other migrations of a folder out. Raises Refused for an error of the disk."""
    folder = os.open(base, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        yield
    except OSError as error:
        raise Refused(f"{base} cannot be brought to the current format: {error.strerror}. Nothing is lost.") from None
    finally:
        os.close(folder)


def migrate(base: Path) -> None:
    """Brings a `.tfstages/` folder to format 3. Raises Refused while a run of an earlier release is live."""
    marker = base / "format"
    with migrating(base), contextlib.ExitStack() as held:
        if marker.read_text().strip() == "1":
            _lock_out(base, base, held)
            format_1.Format1(base).build()
            os.sync()  # Format 1 is about to go, so the copy must survive a power cut.
            write_private(marker, b"2\n")
        for name in format_1.ENTRIES:
            format_1.remove(base / name)
        if marker.read_text().strip() == "2":
            _lock_out(base, base / "local", held)
            _from_format_2(base)
            write_private(marker, b"3\n")


def _lock_out(base: Path, home: Path, held: contextlib.ExitStack) -> None:
    live = Refused(
        f"A run that an earlier tfstages started is still live in {base}, so its records cannot be migrated yet. "
        "Wait for it to end, or watch and cancel it with that release."
    )
    for lock in (*home.glob("files/*/lock"), *home.glob("deployments/*/lock"), *home.glob("init.lock")):
        if (descriptor := try_lock(lock)) is None:
            raise live
        held.callback(os.close, descriptor)
    if engines_working_in(home / "files"):  # Its runner was killed, and it still writes to the old folder.
        raise live


def _from_format_2(base: Path) -> None:
    for journal in base.glob("records/jobs/*/journal.jsonl"):
        if (folded := with_whole_reviews(content := journal.read_bytes())) != content:
            write_private(journal, folded)
    # A stages file that only watched another's job has a folder for it too, without `requests`.
    for folder in sorted(base.glob("local/files/*/jobs/*"), key=lambda path: not (path / "requests").exists()):
        if not (new := private_dir(base / "local" / "jobs") / folder.name).exists():
            folder.replace(new)
    for leftover in (*base.glob("local/files/*/jobs"), *base.glob("local/shared/*/places")):
        format_1.remove(leftover)
