"""Installs programs from conda-forge into the user's cache. Only the demo and the tests use this."""

import asyncio
import fcntl
import re
from pathlib import Path

import platformdirs

from tfstages.model.errors import Failed


def prefix_for(*specs: str) -> Path:
    """Returns the folder in the user's cache for these packages."""
    return platformdirs.user_cache_path("tfstages") / "tools" / re.sub(r"[^\w.-]+", "-", "_".join(specs))


def is_installed(*specs: str) -> bool:
    """Whether these packages have been installed in full."""
    return (prefix_for(*specs) / "complete").exists()


def install(*specs: str) -> Path:
    """Returns the prefix that holds the packages, installing them first if need be."""
    prefix = prefix_for(*specs)
    prefix.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_installed(*specs):
            asyncio.run(_download(specs, prefix))
            (prefix / "complete").touch()
    return prefix


async def _download(specs: tuple[str, ...], prefix: Path) -> None:
    try:
        import rattler
    except ImportError:
        raise Failed("Put Terraform or OpenTofu on PATH. Only the demo extra can download one.") from None
    cache = prefix.parent / "packages"
    try:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=cache),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(records, prefix, cache_dir=cache, show_progress=False)
    except Exception as error:  # rattler's errors share no base class
        raise Failed(f"Could not install {', '.join(specs)} from conda-forge: {error}") from None
