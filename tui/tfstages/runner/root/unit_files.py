"""The files of a unit as Terragrunt has prepared it, found without an `init`."""

import os
from pathlib import Path

from tfstages.hcl.module import SUFFIXES, text_of
from tfstages.records.snapshots import NEVER_CONFIGURATION, digest_of, short_digest
from tfstages.runner.capture.config_files import outside_references
from tfstages.runner.job.evaluation import Evaluated
from tfstages.terraform.lock_file import LOCK_FILE
from tfstages.terragrunt import credentials, paths


def contents(directory: str) -> dict[str, bytes]:
    """Returns each file of the working folder and of what its configuration reaches by `../`, less credentials."""
    found: dict[str, bytes] = {}
    pending, seen = ["."], {"."}
    while pending:
        path = Path(directory, name := pending.pop())
        if path.is_dir():
            children = (child for child in os.listdir(path) if not NEVER_CONFIGURATION.fullmatch(child))
            new = {os.path.relpath(path / child, directory) for child in children if child not in (".git", LOCK_FILE)}
        elif path.is_file():
            content = path.read_bytes()
            found[name] = (
                credentials.left_out(content) if "/" not in name and name.endswith((".tf", ".tofu")) else content
            )
            new = set(outside_references(content, name)) if name.endswith(SUFFIXES) else set()
        else:
            continue
        pending += new - seen
        seen |= new
    return found


def digest(evaluated: Evaluated) -> str:
    """Returns what changes whenever Terragrunt makes other files or other values of a unit."""
    files = {name: digest_of(content) for name, content in contents(evaluated.directory).items()}
    named = sorted(digest_of(Path(path).read_bytes()) for path in evaluated.named_files)
    return short_digest(files, named, values_digest(evaluated))


def values_digest(evaluated: Evaluated) -> str:
    """Returns the digest of the values that a unit's variables are given, which is the same in every clone."""
    inputs = paths.moved(evaluated.inputs, evaluated.repository, str)
    return short_digest(inputs, [text_of(Path(name)) for name in evaluated.var_files])
