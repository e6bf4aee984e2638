"""Real programs for the tests, from conda-forge, and Azurite from npm."""

import fcntl
import os
import subprocess
from functools import cache

import pytest

from tfstages.model.errors import Failed
from tfstages.terraform import conda

ENGINES = {
    "terraform": ("terraform=1.15", "terraform"),
    "tofu": ("opentofu=1.11", "tofu"),
    "tofu-1.9": ("opentofu=1.9.1", "tofu"),
    "terraform-1.5": ("terraform=1.5.7", "terraform"),
    "terraform-1.3": ("terraform=1.3.9", "terraform"),
}
AZURITE = "azurite@3.35.0"


def unavailable(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@cache
def prefix(*specs):
    try:
        return conda.install(*specs)
    except Failed as error:
        return unavailable(str(error))


def engine_path(name):
    spec, program = ENGINES[name]
    return prefix(spec) / "bin" / program


def conftest_path():
    return prefix("conftest=0.68") / "bin" / "conftest"


def terragrunt_path():
    return prefix("terragrunt=1.0") / "bin" / "terragrunt"


def azurite_command():
    """Returns the words that start Azurite's blob service."""
    node = prefix("nodejs=22") / "bin"
    folder = conda.prefix_for(AZURITE)
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not conda.is_installed(AZURITE):
            flags = ["--no-audit", "--no-fund", "--no-save", "--no-update-notifier", "--ignore-scripts"]
            env = os.environ | {"PATH": f"{node}{os.pathsep}{os.environ['PATH']}"}
            install = [node / "npm", "install", "--prefix", folder, *flags, AZURITE]
            if (done := subprocess.run(install, env=env, capture_output=True, text=True)).returncode:
                unavailable(f"Could not install {AZURITE} from npm: {done.stderr}")
            (folder / "complete").touch()
    return [str(node / "node"), str(folder / "node_modules" / ".bin" / "azurite-blob")]


def provider_mirror(folder, *providers):
    """Writes a CLI configuration that installs these providers from disk, for both engines, and returns its path."""
    for provider in providers:
        plugins = prefix(f"terraform-provider-{provider}") / "plugins" / "registry.terraform.io"
        for file in (path for path in plugins.rglob("*") if path.is_file()):
            for host in ("registry.terraform.io", "registry.opentofu.org"):
                link = folder / host / file.relative_to(plugins)
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(file)
    configuration = folder / "cli.tfrc"
    configuration.write_text(f'provider_installation {{\n  filesystem_mirror {{ path = "{folder}" }}\n}}\n')
    return configuration
