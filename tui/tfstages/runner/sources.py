"""Which files make up a root module's configuration, and which of them its resources wrote."""

import fnmatch
import json
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tfstages.model.stages import StagesFile
from tfstages.store import checkpoints
from tfstages.store.snapshots import Snapshot, Snapshots

MAX_FILES = 50_000
CONFIGURATION = (".tf", ".tf.json", ".tofu", ".tofu.json")
OPERATORS_FILES = (*CONFIGURATION, ".tfvars", ".tfvars.json", ".hcl", ".tftpl", ".tfbackend")
LOCK_FILE = ".terraform.lock.hcl"
_NEVER = re.compile(r"\.terraform|\.tfstages|.*\.tfstate(\..*)?|.*\.tfplan", re.DOTALL)
_BORROWED = (".git", "node_modules", ".venv", "venv", "__pycache__", ".terragrunt-cache")
_OUTSIDE_REFERENCE = re.compile(r'"(?:\$\{path\.(?:module|root|cwd)\}/)?(\.\./[^"$%*\n\\]*)(.)')


class TooLarge(Exception):
    pass


class Listing(NamedTuple):
    """Paths relative to the root module."""

    files: dict[str, os.stat_result]
    folders: set[str]
    borrowed: set[str]

    def changed_since(self, earlier: "Listing") -> set[str]:
        def signatures(listing: Listing) -> set[tuple[str, int, int, int]]:
            return {(name, item.st_size, item.st_mtime_ns, item.st_mode) for name, item in listing.files.items()}

        return {signature[0] for signature in signatures(self) ^ signatures(earlier)}


def outside_references(text: str, module: str) -> Iterator[str]:
    """What a `.tf` file reaches by `../`: a module, a template, a chart. A relative path may start at either folder."""
    for path, next_letter in _OUTSIDE_REFERENCE.findall(text):
        literal = path if next_letter == '"' else os.path.dirname(path)
        for base in {module, "."}:
            found = os.path.normpath(os.path.join(base, literal))
            if found.startswith("..") and found.strip("./"):  # A bare parent folder would be the whole repository.
                yield found


def module_folders(modules: Path) -> dict[str, str]:
    """Each installed module's folder, by its path of call names."""
    try:
        return {entry["Key"]: entry["Dir"] for entry in json.loads((modules / "modules.json").read_bytes())["Modules"]}
    except (OSError, ValueError):
        return {"": "."}


class Sources:
    def __init__(self, stages: StagesFile, root: Path, modules: Path, snapshots: Snapshots, record: Path) -> None:
        self.root = root
        self.modules = os.path.relpath(modules, root)
        self.snapshots = snapshots
        self._limit = stages.checkpoint_limit
        self._excluded = re.compile(
            "|".join(fnmatch.translate(name.rstrip("/")) for name in (*_BORROWED, *stages.checkpoint_exclude))
        )
        self._record = record
        self.generated = (
            checkpoints.load(record, dict[str, str]) or {}
        )  # to the digest an apply left, or "" if it removed it

    def is_left_out(self, path: str) -> bool:
        return any(_NEVER.fullmatch(name) or self._excluded.match(name) for name in path.split("/")) or bool(
            self._excluded.match(path)
        )

    def scan(self, root: Path | None = None, starts: set[str] | None = None) -> Listing:
        """Of the real folder; or of a copy, where links lead out to the real folder and so are not followed."""
        base = root or self.root
        listing = Listing({}, set(), set())
        size = 0
        pending: list[tuple[str, tuple[int, ...]]] = [(start, ()) for start in sorted(starts or self._starts(base))]
        while pending:
            name, above = pending.pop()
            try:
                status = os.stat(f"{base}/{name}", follow_symlinks=root is None)
                if stat.S_ISREG(status.st_mode) and name not in listing.files:
                    listing.files[name] = status
                    size += status.st_size
                elif stat.S_ISDIR(status.st_mode) and name not in listing.folders and status.st_ino not in above:
                    children = self._children(base, name, listing)
                    pending += [(child, (*above, status.st_ino)) for child in children]
                    listing.folders.add(name)
            except PermissionError:
                listing.borrowed.add(name)
            except OSError:
                continue  # gone, or a link to nothing
            if root is None and (size > self._limit or len(listing.files) > MAX_FILES):
                raise TooLarge(
                    f"The configuration is over the checkpoint limit of {self._limit / 2**20:g} MB "
                    f"or {MAX_FILES:,} files, so it is not kept, and a later run's updates will have no way back. "
                    "Set checkpoint_exclude or checkpoint_limit."
                )
        return listing

    def _children(self, base: Path, folder: str, listing: Listing) -> list[str]:
        children = []
        for name in os.listdir(f"{base}/{folder}"):
            path = name if folder == "." else f"{folder}/{name}"
            if folder.startswith(".."):
                path = os.path.relpath(f"{base}/{path}", base)
            if _NEVER.fullmatch(name) or not name.isprintable():
                continue
            if self._excluded.match(name) or self._excluded.match(path):
                listing.borrowed.add(path)
            else:
                children.append(path)
        return children

    def _starts(self, base: Path) -> set[str]:
        starts = {".", self.modules}
        for folder in set(module_folders(base / self.modules).values()):
            if not os.path.isabs(folder) and (base / folder).is_dir():
                starts.add(os.path.normpath(folder))
                for file in (base / folder).iterdir():
                    if file.name.endswith(CONFIGURATION) and file.is_file():
                        starts.update(outside_references(file.read_text(errors="replace"), folder))
        return {os.path.relpath(base / start, base) for start in starts}

    def capture(self) -> Snapshot:
        listing = self.scan()
        files = {}
        for name, status in listing.files.items():
            try:
                file = self.snapshots.add_file(f"{self.root}/{name}", status)
            except PermissionError:
                listing.borrowed.add(name)
            except FileNotFoundError:
                continue
            else:
                if self.generated.get(name) != file.digest:
                    files[name] = file
        written = {str(parent) for name in self.generated for parent in Path(name).parents}
        written -= {str(parent) for name in files for parent in Path(name).parents}
        return Snapshot(files, sorted(listing.folders - written), sorted(listing.borrowed))

    def digest(self, name: str) -> str:
        try:
            return self.snapshots.add_file(f"{self.root}/{name}", os.stat(f"{self.root}/{name}")).digest
        except OSError:
            return ""

    def note_written(self, names: set[str]) -> None:
        if names:
            self.generated |= {name: self.digest(name) for name in names}
            checkpoints.save(self._record, self.generated)
