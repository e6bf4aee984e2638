"""Tells whether the engine shares providers between roots, in a cache that is not safe for concurrent use."""

from collections.abc import Mapping
from pathlib import Path

from tfstages.hcl import module
from tfstages.hcl.syntax import Unreadable


def is_used(environment: Mapping[str, str]) -> bool:
    """Whether the environment, or a CLI configuration file of either engine, may name a plugin cache."""
    if environment.get("TF_PLUGIN_CACHE_DIR"):
        return True
    home = Path(environment.get("HOME") or Path.home())
    folders = (home / ".terraform.d", Path(environment.get("XDG_CONFIG_HOME") or home / ".config", "opentofu"))
    files = [home / ".terraformrc", home / ".tofurc", *(file for folder in folders for file in folder.glob("*rc*"))]
    files += [Path(environment[name]) for name in ("TF_CLI_CONFIG_FILE", "TERRAFORM_CONFIG") if name in environment]
    return any(_may_name_cache(file) for file in files if file.is_file())


def _may_name_cache(file: Path) -> bool:
    try:
        return "plugin_cache_dir" in module.read_values(file, file.name).attributes
    except Unreadable:  # The engines read these files as HCL 1, which is laxer. A wrong yes only makes `init` queue.
        return True
