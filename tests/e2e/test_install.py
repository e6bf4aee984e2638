"""The command works from a wheel, an sdist or a git URL, away from the checkout and with only what it declares."""

import os
import subprocess
import sys
import tarfile
import tomllib
import venv
import zipfile
from functools import partial
from pathlib import Path

import pytest

from support.stack import data

REPOSITORY = Path(__file__).parents[2]
SOURCE = REPOSITORY / "tui" / "tfstages"


def demo_files(package):
    files = (path for path in (package / "demo").rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {path.relative_to(package): path.read_bytes() for path in files}


def run_in(folder, *command, **variables):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | variables
    result = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def version_in(clone):
    return tomllib.loads((clone / "pyproject.toml").read_text())["project"]["version"]


def test_a_wheel_in_a_fresh_environment(tmp_path):
    run = partial(run_in, tmp_path)
    pip = (sys.executable, "-m", "pip", "--disable-pip-version-check")
    python, tfstages = (tmp_path / "venv" / "bin" / name for name in ("python", "tfstages"))
    venv.create(tmp_path / "venv", symlinks=True)
    run(*pip, "wheel", "--no-deps", "--wheel-dir", "dist", REPOSITORY)
    run(*pip, "--python", python, "install", "--no-compile", *tmp_path.glob("dist/*.whl"))

    assert "rollback" in run(tfstages, "--help")
    assert run(tfstages, "--version") == f"tfstages, version {version_in(REPOSITORY)}\n"
    (installed,) = tmp_path.glob("venv/lib/*/site-packages/tfstages")
    assert demo_files(installed) == demo_files(SOURCE)
    assert "0 errors" in run(tfstages, "check", "-f", installed / "demo" / "stages.yaml")
    # Commands import lazily, so --help alone would not notice a dependency that is not declared.
    imported = run(python, "-c", "import tfstages.ui.app, tfstages.runner.commands.apply as m; print(m.__file__)")
    assert Path(imported.strip()).is_relative_to(installed)


@pytest.fixture(scope="module")
def installers(tmp_path_factory):
    """The folder of the packaging programs, which only these tests need."""
    venv.create(folder := tmp_path_factory.mktemp("installers"), symlinks=True)
    pip = (sys.executable, "-m", "pip", "--python", folder / "bin" / "python")
    run_in(folder, *pip, "install", "--no-compile", "build", "pipx", "twine", "uv")
    return folder / "bin"


@pytest.fixture
def clone(tmp_path):
    """What is committed, which is all that a git URL gives."""
    run_in(tmp_path, "git", "clone", "-q", REPOSITORY, "clone")
    return tmp_path / "clone"


@pytest.mark.long
def test_the_sdist_builds_the_whole_wheel_and_takes_no_stray_file(installers, clone):
    (clone / "production.tfvars").write_text('password = "hunter2"')
    run_in(clone, installers / "python", "-m", "build")  # It builds the wheel from the sdist.
    run_in(clone, installers / "twine", "check", "--strict", *clone.glob("dist/*"))
    with tarfile.open(*clone.glob("dist/*.tar.gz")) as sdist:
        assert not [name for name in sdist.getnames() if name.endswith(".tfvars")]
    with zipfile.ZipFile(*clone.glob("dist/*.whl")) as wheel:
        packed = {f"tui/{name}" for name in wheel.namelist() if name.startswith("tfstages/")}
    assert packed == set(run_in(clone, "git", "ls-files", "tui").splitlines())


@pytest.mark.long
@pytest.mark.installed
@pytest.mark.parametrize("extras", ["", "[buckets,demo]"])
@pytest.mark.parametrize("installer", ["pipx install --backend pip", "uv tool install"])
def test_from_a_git_url(installers, clone, tmp_path, make_stack, monkeypatch, installer, extras):
    program, *words = installer.split()
    home, url = tmp_path / "home", f"git+{clone.as_uri()}"
    folders = {name: str(home / name) for name in ("PIPX_HOME", "PIPX_MAN_DIR", "UV_TOOL_DIR", "UV_CACHE_DIR")}
    folders |= dict.fromkeys(("PIPX_BIN_DIR", "UV_TOOL_BIN_DIR"), str(home / "bin"))
    wanted = f"tfstages{extras} @ {url}" if extras else url
    run_in(tmp_path, installers / program, *words, "--python", sys.executable, wanted, **folders)
    for package in ("obstore", "rattler"):
        assert any(home.glob(f"**/tfstages/lib/*/site-packages/{package}")) == bool(extras)

    monkeypatch.setattr("support.stack.TFSTAGES", str(home / "bin" / "tfstages"))
    stack = make_stack("tofu")
    assert stack.run("--version").stdout == f"tfstages, version {version_in(clone)}\n"
    stack.configure(data("a"))
    stack.stages(one="a")
    stack.apply()
    stack.assert_converged()
