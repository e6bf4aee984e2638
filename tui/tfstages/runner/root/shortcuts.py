"""Saves two engine calls when a root is opened: `version`, and an `init` that the user has already run."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import msgspec

from tfstages.hcl import literals, module
from tfstages.hcl.syntax import Unreadable
from tfstages.local.files import write_private
from tfstages.runner.job.context import Context
from tfstages.terraform import binary
from tfstages.terraform.backend import Backend, read_backend
from tfstages.terraform.binary import Binary

_SMALLEST_ENGINE = 30 * 2**20  # A smaller file may be a version manager's shim, which picks an engine by folder.
_STATE_BLOCKS = ("backend", "cloud", "state_store")


def find_engine(context: Context, environment: dict[str, str], directory: str) -> Binary:
    """Returns the engine to use in a folder. A real engine program is asked for its version only once."""
    path = binary.locate(context.stages.binary, environment.get("PATH"))
    identity = _identity(path) if path else None
    cache = context.store.base / "local" / "engines.json"
    known: dict[str, tuple[str, Binary]] = {}
    with contextlib.suppress(OSError, msgspec.DecodeError):
        known = msgspec.json.decode(cache.read_bytes(), type=dict[str, tuple[str, Binary]])
    if path in known and known[path][0] == identity:
        return known[path][1]
    found = context.engines.find(context.stages.binary, environment, directory)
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


def adopt_init(directory: Path, engine: str, theirs: Path, ours: Path) -> bool:
    """Binds our data directory as the user's own `init` bound theirs, if ours would provably do the same."""
    try:
        blocks, bound = list(_state_blocks(directory, engine)), read_backend(theirs)
        if not blocks:
            return not bound and ((theirs / "modules/modules.json").exists() or any((theirs / "providers").iterdir()))
        if not bound or bound.is_hosted or blocks != [bound]:
            return False
        write_private(ours / "terraform.tfstate", (theirs / "terraform.tfstate").read_bytes(), durable=False)
    except (OSError, ValueError, Unreadable):
        return False
    return True


def _state_blocks(directory: Path, engine: str) -> Iterator[Backend]:
    """Returns each backend block. Raises ValueError for anything but a backend whose settings are all literals."""
    for settings in module.blocks(directory, "terraform", as_read_by=engine):
        for block in settings.nested(*_STATE_BLOCKS):
            if block.type != "backend" or block.blocks:
                raise ValueError(block.place)
            values = {name: literals.plain_value(given.expression) for name, given in block.attributes.items()}
            yield Backend(".".join(block.labels), values)
