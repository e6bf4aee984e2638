"""Reads an earlier version of a stages file, whose folders and files need not exist any more."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from tfstages.config import nodes
from tfstages.config.environments import filled_in
from tfstages.config.keys import read_file
from tfstages.config.load import root_settings
from tfstages.config.nodes import Mistake
from tfstages.model.environments import bare
from tfstages.model.stages import Input, Stage


class EarlierRoot(NamedTuple):
    """What an earlier version of a stages file gave a root. Its stages are named without the environment."""

    var_files: tuple[str, ...]
    vars: dict[str, Any]
    inputs: list[Input]
    needs: list[str]  # stages of other roots


def root_in(content: bytes, today: Stage) -> EarlierRoot | None:
    """Returns what an earlier version of a stages file gave a stage's root, or None if that does not say."""
    try:
        top = read_file(nodes.compose(content))
        environment = today.environment if "environments" in top.values else ""
        sections = (filled_in(section, environment) for section in top.values.get("stages", ()))
        stages = [(one.values, root_settings(filled_in(top, environment), one, Path()).values) for one in sections]
    except Mistake:
        return None
    settings = next((found for stage, found in stages if stage["name"] == today.bare_name), None)
    if settings is None:  # The stage has been renamed, and its folder tells.
        folder = "." if today.root == today.environment else bare(today.environment, today.root)
        in_folder = (found for _, found in stages if os.path.normpath(found.get("dir", ".")) == folder)
        if (settings := next(in_folder, None)) is None:
            return None
    own = [stage for stage, found in stages if found == settings]
    inputs = [one for stage in own for one in stage.get("inputs", ())]
    needs = {*(name for stage in own for name in stage.get("needs", ())), *(one.stage for one in inputs)}
    needs -= {stage["name"] for stage in own}
    return EarlierRoot(settings.get("var_files", ()), settings.get("vars", {}), inputs, sorted(needs))
