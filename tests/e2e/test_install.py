"""The command works from a built wheel, away from the checkout and with only its declared dependencies."""

import os
import subprocess
import sys
import venv
from pathlib import Path

REPOSITORY = Path(__file__).parents[2]
SOURCE = REPOSITORY / "tui" / "tfstages"


def demo_files(package):
    files = (path for path in (package / "demo").rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(package): path.read_bytes() for path in files}


def test_a_wheel_in_a_fresh_environment(tmp_path):
    def run(*command):
        env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        result = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    pip = (sys.executable, "-m", "pip", "--disable-pip-version-check")
    python, tfstages = (tmp_path / "venv" / "bin" / name for name in ("python", "tfstages"))
    venv.create(tmp_path / "venv", symlinks=True)
    run(*pip, "wheel", "--no-deps", "--wheel-dir", "dist", REPOSITORY)
    run(*pip, "--python", python, "install", "--no-compile", *tmp_path.glob("dist/*.whl"))

    assert "rollback" in run(tfstages, "--help")
    (installed,) = tmp_path.glob("venv/lib/*/site-packages/tfstages")
    assert demo_files(installed) == demo_files(SOURCE)
    assert "0 errors" in run(tfstages, "check", "-f", installed / "demo" / "stages.yaml")
    # Commands import lazily, so --help alone would not notice a dependency that is not declared.
    imported = run(python, "-c", "import tfstages.ui.app, tfstages.runner.commands.apply as m; print(m.__file__)")
    assert Path(imported.strip()).is_relative_to(installed)
