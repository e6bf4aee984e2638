"""Reads earlier configuration out of git. Nothing here writes to the repository."""

import os
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from tfstages.terraform import runner_lock

SYMLINK = 0o120000


class Entry(NamedTuple):
    """A file in a commit."""

    mode: int
    blob: str


def _git(folder: Path, *arguments: str, stdin: bytes = b"") -> bytes | None:
    try:
        with runner_lock.waiting():
            answer = subprocess.run(
                ["git", "--no-optional-locks", "--literal-pathspecs", *arguments],
                cwd=folder,
                input=stdin,
                capture_output=True,
            )
    except (FileNotFoundError, NotADirectoryError):  # There is no git on PATH.
        return None
    return None if answer.returncode else answer.stdout


def _text(folder: Path, *arguments: str) -> str:
    return (_git(folder, *arguments) or b"").decode(errors="surrogateescape")


def resolve(folder: Path, revision: str) -> str | None:
    """Returns the commit that a revision names, or None if git knows none."""
    return (
        _text(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}").strip() or None
    )


def head(folder: Path) -> str | None:
    """Returns the commit that is checked out, or None outside a repository."""
    return resolve(folder, "HEAD")


def top_level(folder: Path) -> Path | None:
    """Returns the top folder of the repository, or None outside one."""
    found = _text(folder, "rev-parse", "--show-toplevel").rstrip("\n")
    return Path(found) if found else None


def has_later_change(top: Path, commit: str) -> bool:
    """Whether the history is whole, and a later commit or an edit to a tracked file has come since this commit."""
    is_shallow = _text(top, "rev-parse", "--is-shallow-repository").strip() != "false"
    return not is_shallow and bool(_text(top, "diff", "--name-only", commit, "--"))


def commits_touching(top: Path, paths: list[str], most: int, newest: str = "HEAD") -> list[str]:
    """Returns the latest commits up to `newest` that changed any of these paths."""
    return _text(
        top, "rev-list", "--first-parent", f"--max-count={most}", "--end-of-options", newest, "--", *paths
    ).split()


def tree(top: Path, commit: str) -> dict[str, Entry]:
    """Returns every file in a commit, by path."""
    entries = {}
    for record in filter(None, _text(top, "ls-tree", "-r", "-z", commit).split("\0")):
        facts, _, path = record.partition("\t")
        mode, kind, blob = facts.split()
        if kind == "blob":
            entries[path] = Entry(int(mode, 8), blob)
    return entries


def unignored(top: Path) -> tuple[set[str], set[str]]:
    """Returns the working tree's tracked files, and its untracked ones that are not ignored."""
    tracked, others = (
        set(_text(top, "ls-files", "-z", *flags).split("\0")) for flags in ((), ("-o", "--exclude-standard"))
    )
    return tracked, others


def staged(folder: Path) -> str:
    """Returns what the repository's index holds, which any checkout of other content changes."""
    return _text(top_level(folder) or folder, "ls-files", "--stage", "-z")


def tracked(folders: Iterable[str]) -> list[str]:
    """Returns the absolute paths of the files that git tracks in or below these folders."""
    found: list[str] = []
    outermost: list[str] = []
    for folder in sorted(filter(os.path.isdir, folders)):
        if not folder.startswith(tuple(f"{outer}/" for outer in outermost)):
            outermost.append(folder)
            found += [f"{folder}/{name}" for name in _text(Path(folder), "ls-files", "-z").split("\0") if name]
    return found


def ignored(top: Path, paths: list[str]) -> set[str]:
    """Returns the untracked files and whole folders that git ignores, at or below these paths."""
    listed = _text(top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory", "--", *paths)
    return {name.rstrip("/") for name in listed.split("\0") if name}


def contents(top: Path, blobs: list[str]) -> list[bytes]:
    """Returns the content of each of these git objects."""
    output = _git(top, "cat-file", "--batch", stdin="".join(f"{blob}\n" for blob in blobs).encode()) or b""
    found, position = [], 0
    for _ in blobs:
        start = output.index(b"\n", position) + 1
        size = int(output[position:start].split()[2])
        found.append(output[start : start + size])
        position = start + size + 1
    return found


def export(top: Path, commit: str, folder: Path) -> None:
    """Writes a commit's files into a new, empty repository."""
    entries = tree(top, commit)
    folder.mkdir()
    _git(folder, "init", "--quiet")
    for (name, entry), content in zip(
        entries.items(), contents(top, [one.blob for one in entries.values()]), strict=True
    ):
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        if entry.mode == SYMLINK:
            path.symlink_to(os.fsdecode(content))
        else:
            path.write_bytes(content)
            path.chmod(entry.mode & 0o777)
