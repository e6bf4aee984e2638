"""Lists and reads the files of a module, which is one folder."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from tfstages.hcl import parse
from tfstages.hcl.syntax import Block, Place, Unreadable

SUFFIXES = (".tf", ".tf.json", ".tofu", ".tofu.json")


def is_configuration(name: str) -> bool:
    """Return whether an engine reads a file of this name as configuration."""
    return name.endswith(SUFFIXES) and not name.startswith(".")


def is_override(name: str) -> bool:
    """Return whether a configuration file of this name changes the blocks of other files."""
    stem = os.path.basename(name).removesuffix(".json").rpartition(".")[0]
    return stem == "override" or stem.endswith("_override")


def configuration_files(folder: Path, *, as_read_by: str | None = None) -> list[Path]:
    """Return a module's files, overrides last: all of them, or those that "Terraform" or "OpenTofu" reads."""
    names = {name for name in os.listdir(folder) if is_configuration(name) and not (folder / name).is_dir()}
    tofu = {name for name in names if name.endswith((".tofu", ".tofu.json"))}
    if as_read_by:
        names -= {".tf".join(name.rsplit(".tofu", 1)) for name in tofu} if as_read_by == "OpenTofu" else tofu
    return [folder / name for name in sorted(names, key=lambda name: (is_override(name), name))]


def blocks(folder: Path, *types: str, as_read_by: str | None = None, root: Path | None = None) -> Iterator[Block]:
    """Yield a module's top-level blocks of these types, or all, as they are written: overrides last, and not merged.

    Each has its text and its range of bytes in `span`. Files are named from `root`, which is by default the folder
    itself. Raises `Unreadable`.
    """
    for path in configuration_files(folder, as_read_by=as_read_by):
        file = read(path, os.path.relpath(path, root or folder))
        yield from file.nested(*types) if types else file.blocks


def with_modules(root: Path, module_folders: Iterable[str], *, as_read_by: str | None = None) -> list[Block]:
    """Return the top-level blocks of a root module, and of those of these folders that exist. Raises `Unreadable`."""
    folders = sorted(folder for folder in {root, *(root / name for name in module_folders)} if folder.is_dir())
    return [block for folder in folders for block in blocks(folder, as_read_by=as_read_by, root=root)]


def read(path: Path, shown_as: str) -> Block:
    """Return a configuration file as one unnamed block. Raises `Unreadable`."""
    return parse.configuration(content_of(path, shown_as), shown_as)


def read_values(path: Path, shown_as: str) -> Block:
    """Return a variable file, a backend file or a CLI configuration as one unnamed block. Raises `Unreadable`."""
    return parse.values(content_of(path, shown_as), shown_as)


def content_of(path: Path, shown_as: str) -> bytes:
    """Return a file's bytes. Raises `Unreadable`."""
    try:
        return path.read_bytes()
    except OSError as error:
        raise Unreadable(Place(shown_as, 1), f"{error.strerror}.") from None


def text_of(path: Path) -> str:
    """Return a file's text, or nothing if it cannot be opened. It is for noticing edits, not for reading HCL."""
    with contextlib.suppress(OSError):
        return path.read_text(encoding="utf-8-sig", errors="replace")
    return ""
