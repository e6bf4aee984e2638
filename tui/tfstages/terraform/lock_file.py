"""The dependency lock file, and a way to spare a command that starts no provider the check of its checksums."""

import json
from pathlib import Path

from tfstages.hcl import literals, module
from tfstages.hcl.syntax import Unreadable
from tfstages.terraform.engine import EngineSettings

LOCK_FILE = ".terraform.lock.hcl"
_NOWHERE = {
    "Protocol": "grpc",
    "ProtocolVersion": 5,
    "Pid": 0,
    "Test": True,
    "Addr": {"Network": "unix", "String": "/dev/null"},
}


def installed(settings: EngineSettings) -> dict[str, bool]:
    """Returns whether the locked version of each provider is in the data directory, by source address."""
    try:
        blocks = module.read_values(Path(settings.directory, LOCK_FILE), LOCK_FILE).nested("provider")
        versions = {block.labels[0]: literals.plain_value(block.attributes["version"].expression) for block in blocks}
    except (Unreadable, LookupError, ValueError):  # There is none, or the next plan will say what is wrong with it.
        return {}
    folder = settings.data_dir / "providers"
    return {source: (folder / source / str(version)).is_dir() for source, version in versions.items()}


def without_providers(settings: EngineSettings) -> dict[str, str]:
    """Returns the environment in which the engine neither reads nor can start the providers that are installed.

    Otherwise every command hashes them all, which takes over a second for the AWS provider. The engine skips a
    provider that it is told is already running, and connects to that only when it needs it.
    """
    skipped = {source: _NOWHERE for source, is_there in installed(settings).items() if is_there}
    return {"TF_REATTACH_PROVIDERS": json.dumps(skipped)} if skipped else {}
