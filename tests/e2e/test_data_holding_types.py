"""The table of types that hold data is well formed, and its names are in the real providers' schemas."""

import json
import shutil
import subprocess
import tomllib
from collections import Counter
from pathlib import Path

import pytest

from support.tools import engine_path, provider_mirror, unavailable

FILE = Path(__file__).parents[2] / "tui" / "tfstages" / "config" / "data_holding_types.toml"
TABLE = tomllib.loads(FILE.read_text())
ARRAYS = [*TABLE["types"].values(), TABLE["manifests"]["types"]]
NAMES = [name for array in ARRAYS for name in array]

# Large downloads that no other test needs.
HEAVY = [pytest.param(provider, marks=pytest.mark.long) for provider in ("azurerm", "google", "oci")]
OFFLINE = ["unshare", "--map-root-user", "--net"]


def resource_types(folder, provider):
    """Returns the types in a provider's schema. The provider is never configured, and has no network."""
    if not shutil.which("unshare") or subprocess.run([*OFFLINE, "true"]).returncode:
        unavailable("network namespaces are not available")
    env = {"HOME": str(folder), "TF_CLI_CONFIG_FILE": str(provider_mirror(folder / "mirror", provider))}
    source = f"registry.terraform.io/hashicorp/{provider}"
    (version,) = (folder / "mirror" / source).iterdir()
    (folder / "main.tf").write_text(f'provider "{provider}" {{}}\n')
    # With no hash to check, the engine does not read the whole provider on every call.
    (folder / ".terraform.lock.hcl").write_text(f'provider "{source}" {{\n  version = "{version.name}"\n}}\n')

    def engine(*arguments):
        command = [shutil.which("unshare"), *OFFLINE[1:], engine_path("terraform"), *arguments]
        result = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=300)
        assert result.returncode == 0, result.stderr
        return result.stdout

    engine("init", "-lockfile=readonly")
    return set(json.loads(engine("providers", "schema", "-json"))["provider_schemas"][source]["resource_schemas"])


def test_the_arrays_are_sorted():
    for array in ARRAYS:
        assert array
        assert array == sorted(array)


def test_a_type_appears_once():
    assert [name for name, count in Counter(NAMES).items() if count > 1] == []


def test_no_name_is_a_pattern():
    assert [name for name in NAMES if not (name.isidentifier() and name.islower())] == []


@pytest.mark.parametrize(
    "provider",
    [
        pytest.param("aws", marks=pytest.mark.long),
        "kubernetes",
        "postgresql",
        pytest.param("vault", marks=pytest.mark.long),
        *HEAVY,
    ],
)
def test_the_provider_has_every_listed_type(provider, tmp_path):
    listed = {name for name in NAMES if name.startswith(f"{provider}_")}
    assert listed
    assert listed - resource_types(tmp_path, provider) == set()
