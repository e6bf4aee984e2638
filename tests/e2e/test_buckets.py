"""Runs `tests/buckets` in a network namespace, where the clouds' libraries can reach only the stand-ins."""

import subprocess
import sys
from pathlib import Path

from support.namespace import network_namespace
from support.tools import ENGINES, azurite_command, engine_path

TESTS = Path(__file__).parents[1] / "buckets"


def test_each_cloud_on_its_stand_in(tmp_path, pytestconfig):
    azurite_command()  # Nothing can be downloaded in there.
    engine = pytestconfig.getoption("engine")
    for name in {"terraform", "tofu", engine} & ENGINES.keys():
        engine_path(name)
    pytest = [sys.executable, "-m", "pytest", "-q", "-n0", "-p", "no:cacheprovider", f"--basetemp={tmp_path / 'in'}"]
    with network_namespace() as enter:
        command = [
            *enter,
            "env",
            "TFSTAGES_TEST_BUCKETS=1",
            *pytest,
            *([f"--engine={engine}"] if engine else []),
            TESTS,
        ]
        done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "skipped" not in done.stdout.splitlines()[-1]
