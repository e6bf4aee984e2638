"""Names the files that a snapshot left out, where their absence may be why it does not bring a resource back."""

import json
import os
import re

from tfstages.hcl.module import SUFFIXES
from tfstages.hcl.syntax import Literal, Unreadable
from tfstages.model.text import listing
from tfstages.records.snapshots import Snapshot
from tfstages.runner.capture.config_files import ConfigFiles
from tfstages.runner.snapshots import snapshot_code


def behind_error(config: ConfigFiles, snapshot: Snapshot, error: str) -> str:
    """Returns a remark on the left-out paths that an engine's error mentions, or an empty string."""
    return _remark(config, [name for name in _left_out(snapshot) if _mentions(error, os.path.basename(name))])


def behind_values(config: ConfigFiles, snapshot: Snapshot) -> str:
    """Returns a remark on the left-out paths that the configuration may read, or an empty string."""
    if not (names := _left_out(snapshot)):
        return ""
    loaded = [name for name in names if name.endswith(SUFFIXES)]
    try:
        expressions = list(snapshot_code.expressions(config.snapshots, snapshot))
    except Unreadable:  # Then it may read any of them.
        return _remark(config, loaded + names)
    if not any(map(snapshot_code.reads_files, expressions)):
        return _remark(config, loaded)
    values = [str(part.value) for part in expressions if isinstance(part, Literal)]
    text = "\n".join([*values, json.dumps(snapshot.variables)])
    mentioned = [name for name in names if _mentions(text, os.path.splitext(os.path.basename(name))[0])]
    return _remark(config, loaded + (mentioned or names))


def _left_out(snapshot: Snapshot) -> list[str]:
    return [name for name in snapshot.borrowed if os.path.basename(name) != ".git"]


def _mentions(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text))


def _remark(config: ConfigFiles, names: list[str]) -> str:
    if not names:
        return ""
    described = (name if (config.root / name).exists() else f"{name} (missing here)" for name in dict.fromkeys(names))
    return f"; its snapshot left out {listing(described, 4)}. Put back what was there then, and roll back again"
