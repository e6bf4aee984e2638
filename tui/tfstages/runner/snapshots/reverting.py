"""Finds the commits and the uncommitted edits that lie between two snapshots of a root, by the files' content."""

import contextlib
import os
from collections.abc import Iterable
from typing import NamedTuple

from tfstages.local import git
from tfstages.model.errors import Refused
from tfstages.model.text import listing, named
from tfstages.records.snapshots import Snapshot, digest_of
from tfstages.runner.root.session import RootSession

_MOST_COMMITS = 20


class ToRevert(NamedTuple):
    """What it takes to make the working tree the older snapshot again."""

    is_reverted: bool
    commits: list[str]  # newest first
    uncommitted: list[str]  # files


def between(root: RootSession, old: str, new: str, commit: str | None, stages_path: str) -> ToRevert | None:
    """Returns what to revert, looking back from the commit that `new` was applied on. None if no file differs."""
    if root.definition.unit:  # Its snapshots hold what Terragrunt made, and not the files that it was made from.
        return None
    with contextlib.suppress(Refused):  # A snapshot is gone, and then nothing is named.
        was, now = (_digests(root, root.records.snapshots.load(name)) for name in (old, new))
        if (stages_file := os.path.relpath(stages_path, root.config.root)) not in was:
            now.pop(stages_file, None)  # To revert its arrival would take `protect` and the stages away.
        if names := sorted(name for name in was.keys() | now.keys() if was.get(name) != now.get(name)):
            if all(_digest_today(root, name) == was.get(name) for name in names):
                return ToRevert(True, [], [])
            return _in_history(root, {name: was.get(name) for name in names}, now, commit)
    return None


def next_steps(found: Iterable[ToRevert]) -> str:
    """Returns what the operator has to do to the files of some roots, or nothing if that is not known."""
    found = list(found)
    edited = list(dict.fromkeys(name for one in found for name in one.uncommitted))
    steps = [f"undo your edits to {listing(edited, 4)}"] if edited else []
    if commits := [name[:7] for name in dict.fromkeys(name for one in found for name in one.commits)]:
        steps.append(f"revert {named('commit', commits)}")
    return " and ".join(steps)


def _digest_today(root: RootSession, name: str) -> str | None:
    with contextlib.suppress(OSError):
        return digest_of(root.config.fit_to_store(name, (root.config.root / name).read_bytes()))
    return None


def _digests(root: RootSession, snapshot: Snapshot) -> dict[str, str]:
    installed = f"{root.config.modules}/"
    own = (name for name in snapshot.files if not name.startswith(installed) and name not in root.config.generated)
    return {name: snapshot.files[name].digest for name in own if not name.endswith((".tfstate", ".lock.hcl"))}


def _in_history(root: RootSession, was: dict[str, str | None], now: dict[str, str], commit: str | None) -> ToRevert:
    if (top := git.top_level(root.config.root)) is None or (commit := commit or git.head(top)) is None:
        return ToRevert(False, [], list(was))
    paths = {name: os.path.relpath(os.path.realpath(root.config.root / name), top) for name in was}

    def digests_at(revision: str) -> dict[str, str | None]:
        tree = git.tree(top, revision)
        blobs = {name: tree[path].blob for name, path in paths.items() if path in tree}
        contents = git.contents(top, list(blobs.values()))
        pairs = zip(blobs, contents, strict=True)
        stored = {name: digest_of(root.config.fit_to_store(name, content)) for name, content in pairs}
        return dict.fromkeys(paths) | stored

    committed = digests_at(commit)
    uncommitted = [name for name in was if committed[name] != now.get(name)]
    differing = [name for name in was if committed[name] != was[name] and (committed[name] or name not in uncommitted)]
    places = [paths[name] for name in differing]
    commits = git.commits_touching(top, places, _MOST_COMMITS, commit) if differing else []
    for number, one in enumerate(commits, 1):
        before = digests_at(f"{one}^")
        if all(before[name] == was[name] for name in differing):
            return ToRevert(False, commits[:number], uncommitted)
    return ToRevert(False, [], list(was) if differing else uncommitted)
