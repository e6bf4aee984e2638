"""Finds the engine's program. A real one is asked for its version only once on this machine."""

import contextlib
import os
from pathlib import Path

import msgspec

from tfstages.local.files import write_private
from tfstages.store.layout import Store
from tfstages.terraform import binary
from tfstages.terraform.binary import Binary
from tfstages.terraform.engine import Engines

_SMALLEST_ENGINE = 30 * 2**20  # A smaller file may be a version manager's shim, which picks an engine by folder.


def find(engines: Engines, store: Store, wanted: str | None, environment: dict[str, str], directory: str) -> Binary:
    """Returns the engine to use in a folder. Raises BadInput if it is missing or too old."""
    path = binary.locate(wanted, environment.get("PATH"))
    identity = _identity(path) if path else None
    cache = store.base / "local" / "engines.json"
    known: dict[str, tuple[str, Binary]] = {}
    with contextlib.suppress(OSError, msgspec.DecodeError):
        known = msgspec.json.decode(cache.read_bytes(), type=dict[str, tuple[str, Binary]])
    if path in known and known[path][0] == identity:
        return known[path][1]
    found = engines.find(wanted, environment, directory)
    if identity and found.path == path:
        with contextlib.suppress(OSError):
            write_private(cache, msgspec.json.encode(known | {path: (identity, found)}), durable=False)
    return found


def _identity(path: str) -> str | None:
    """Returns what tells this program from any other, or None if it may be a shim, or a link to a version manager."""
    real = Path(path).resolve()
    status = real.stat()
    if status.st_size < _SMALLEST_ENGINE or not real.name.startswith(("terraform", "tofu", "opentofu")):
        return None
    return ascii((os.fspath(real), status.st_size, status.st_mtime_ns))
