"""Reads a root's backend from its files, for when an `init` would cost too much or need another's credentials.

Nothing is planned or applied on its word: that always goes by the backend that the engine has bound.
"""

import contextlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tfstages.hcl import literals, module, parse
from tfstages.hcl.syntax import Block, Unreadable
from tfstages.terraform.backend import Backend

_STATE_BLOCKS = ("backend", "cloud", "state_store")
_SWITCHES = {"true": True, "false": False}


def declared_backend(directory: Path, backend_config: Iterable[str]) -> Backend | None:
    """Returns the backend that `init` would bind, or None unless the files spell all of it out."""
    found = Backend("local", {})
    try:
        for path in module.configuration_files(directory):
            content = module.content_of(path, path.name)
            # Most files have no such block, and parsing them all would be most of what `status` does.
            if b"terraform" in content and any(word.encode() in content for word in _STATE_BLOCKS):
                settings = parse.configuration(content, path.name).nested("terraform")
                for block in (block for one in settings for block in one.nested(*_STATE_BLOCKS)):
                    found = Backend(".".join(block.labels) or block.type, _values(block))
        for entry in backend_config:
            name, is_pair, text = entry.partition("=")
            given = {name.strip(): _typed(text)} if is_pair else _values(module.read_values(directory / entry, entry))
            found = found._replace(settings=found.settings | given)
    except (OSError, ValueError, Unreadable):
        return None
    return found


def _values(block: Block) -> dict[str, Any]:
    """Returns a block's settings. Raises ValueError unless all are literals."""
    values = {name: literals.plain_value(given.expression) for name, given in block.attributes.items()}
    values |= {inner.type: _values(inner) for inner in block.blocks}
    return {name: value for name, value in values.items() if value is not None}


def _typed(text: str) -> Any:
    if text.startswith(("[", "{")):
        with contextlib.suppress(Unreadable, ValueError):
            return literals.plain_value(parse.expression(text))
    return _SWITCHES.get(text, text)
