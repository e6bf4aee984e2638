"""Builds the single executable: `python release/executable.py [FOLDER]`. The folder is `dist` by default."""

import ast
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from tfstages.model.errors import Failed
from tfstages.terraform import conda

OLDEST_GLIBC = (2, 17)
_PYTHON = "python=3.11"
_PACKAGER = "pyinstaller>=6.22,<7"
_RELEASE = Path(__file__).resolve().parent


def build(folder: Path) -> Path:
    """Builds the executable into a folder, and returns its path."""
    prefix = conda.install(_PYTHON)  # The host's own Python would need the host's glibc.
    with tempfile.TemporaryDirectory(prefix="tfstages-build-") as name:
        scratch = Path(name)
        python = _install(prefix, scratch / "venv")
        # Libraries that the wheels leave to the system, such as libgcc, must come from conda-forge too.
        env = os.environ | {"LD_LIBRARY_PATH": str(prefix / "lib"), "PYINSTALLER_CONFIG_DIR": str(scratch / "cache")}
        options = ["--log-level=WARN", f"--workpath={scratch / 'work'}", f"--distpath={scratch / 'dist'}"]
        subprocess.run([python, "-I", "-m", "PyInstaller", *options, _RELEASE / "tfstages.spec"], env=env, check=True)
        built = scratch / "dist" / "tfstages"
        _check_glibc([built, *_libraries_in(scratch / "work" / "tfstages" / "PKG-00.toc")])
        folder.mkdir(parents=True, exist_ok=True)
        return Path(shutil.move(built, folder / f"tfstages-linux-{platform.machine()}"))


def _install(prefix: Path, venv: Path) -> Path:
    """Installs this clone and the packager in a new environment, and returns its Python."""
    subprocess.run([prefix / "bin" / "python", "-I", "-m", "venv", venv], check=True)
    (packages,) = venv.glob("lib/*/site-packages")
    # pip asks this module which wheels fit (PEP 600), and would otherwise take those for the host's glibc.
    (packages / "_manylinux.py").write_text(
        f"def manylinux_compatible(major, minor, arch):\n    return (major, minor) <= {OLDEST_GLIBC}\n"
    )
    python = venv / "bin" / "python"
    wanted = [f"{_RELEASE.parent}[buckets]", _PACKAGER]
    subprocess.run([python, "-I", "-m", "pip", "install", "-q", "--no-compile", "--prefer-binary", *wanted], check=True)
    return python


def _libraries_in(listing: Path) -> list[Path]:
    """Returns the native files in PyInstaller's list of what it packed."""
    _, _, entries, *_ = ast.literal_eval(listing.read_text())
    return [Path(source) for _, source, kind in entries if kind in ("BINARY", "EXTENSION")]


def _check_glibc(files: list[Path]) -> None:
    """Raises Failed if a file needs a newer glibc than the executable promises."""
    for file in files:
        needs = subprocess.run(["objdump", "-p", file], capture_output=True, text=True, check=True).stdout
        for major, minor in re.findall(r"\bGLIBC_(\d+)\.(\d+)", needs):
            if (int(major), int(minor)) > OLDEST_GLIBC:
                raise Failed(f"{file} needs glibc {major}.{minor}, which is newer than the executable may need.")


if __name__ == "__main__":
    try:
        print(build(Path(sys.argv[1] if sys.argv[1:] else "dist")))
    except (Failed, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
