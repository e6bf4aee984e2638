"""Names the files that a snapshot left out, where their absence may be why it does not bring a resource back."""

import json
import os
import re

from tfstages.model.text import listing
from tfstages.records.snapshots import Snapshot
from tfstages.runner.roots.config_files import CONFIGURATION, ConfigFiles
from tfstages.runner.roots.named_paths import may_read_files


def behind_error(config: ConfigFiles, snapshot: Snapshot, error: str) -> str:
    """Returns a remark on the left-out paths that an engine's error mentions, or an empty string."""
    return _remark(config, [name for name in _left_out(snapshot) if _mentions(error, os.path.basename(name))])


def behind_values(config: ConfigFiles, snapshot: Snapshot) -> str:
    """Returns a remark on the left-out paths that the configuration may read, or an empty string."""
    if not (names := _left_out(snapshot)):
        return ""
    own = (file for name, file in snapshot.files.items() if name.endswith(CONFIGURATION))
    text = "\n".join(config.snapshots.content(file).decode(errors="replace") for file in own)
    with_values = text + json.dumps(snapshot.variables)
    mentioned = [name for name in names if _mentions(with_values, os.path.splitext(os.path.basename(name))[0])]
    loaded = [name for name in names if name.endswith(CONFIGURATION)]
    return _remark(config, loaded + ((mentioned or names) if may_read_files(text) else []))


def _left_out(snapshot: Snapshot) -> list[str]:
    return [name for name in snapshot.borrowed if os.path.basename(name) != ".git"]


def _mentions(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text))


def _remark(config: ConfigFiles, names: list[str]) -> str:
    if not names:
        return ""
    described = (name if (config.root / name).exists() else f"{name} (missing here)" for name in dict.fromkeys(names))
    return f"; its snapshot left out {listing(described, 4)}. Put back what was there then, and roll back again"
