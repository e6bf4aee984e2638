"""Runs `tests/buckets` in a network namespace, where the clouds' libraries can reach only the stand-ins."""

import subprocess
import sys
from pathlib import Path

import pytest

from support.namespace import network_namespace
from support.tools import ENGINES, azurite_command, engine_path

TESTS = Path(__file__).parents[1] / "buckets"


@pytest.mark.parametrize(
    "selection",
    [
        pytest.param(("-k", "test_team"), id="colleagues", marks=pytest.mark.long),
        pytest.param(("-k", "not test_team"), id="clouds"),
        pytest.param(("-m", "long"), id="the long ones", marks=pytest.mark.long),
    ],
)
def test_on_the_stand_ins(tmp_path, pytestconfig, selection):
    azurite_command()  # Nothing can be downloaded in there.
    engine = pytestconfig.getoption("engine")
    for name in {"terraform", "tofu", engine} & ENGINES.keys():
        engine_path(name)
    options = [f"--{name}={value}" for name in ("engine", "cases") if (value := pytestconfig.getoption(name))]
    options += ["--installed"] * pytestconfig.getoption("installed")
    inner = [sys.executable, "-m", "pytest", "-q", "-n0", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'in'}"]
    with network_namespace() as enter:
        command = [*enter, "env", "TFSTAGES_TEST_BUCKETS=1", *inner, *options, *selection, TESTS]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout.splitlines()[-1]
