"""Takes over an `init` that the user has already run, which saves one when a root is first opened."""

from collections.abc import Iterator
from pathlib import Path

from tfstages.hcl import literals, module
from tfstages.hcl.syntax import Unreadable
from tfstages.local.files import write_private
from tfstages.terraform.backend import Backend, read_backend

_STATE_BLOCKS = ("backend", "cloud", "state_store")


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
