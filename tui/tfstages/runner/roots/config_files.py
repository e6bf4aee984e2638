"""Which files make up a root module's configuration, and which of them its resources wrote."""

import json
import os
import re
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from tfstages.local.files import write_private
from tfstages.model.stages import StagesFile
from tfstages.records.snapshots import Snapshot, Snapshots

MAX_FILES = 50_000
CONFIGURATION = (".tf", ".tf.json", ".tofu", ".tofu.json")
OPERATORS_FILES = (*CONFIGURATION, ".tfvars", ".tfvars.json", ".hcl", ".tftpl", ".tfbackend")
LOCK_FILE = ".terraform.lock.hcl"
_NEVER = re.compile(r"\.terraform|\.tfstages|.*\.tfstate(\..*)?|.*\.tfplan", re.DOTALL)
_BORROWED = (".git", "node_modules", ".venv", "venv", "__pycache__", ".terragrunt-cache")
_OUTSIDE_REFERENCE = re.compile(r'"(?:\$\{path\.(?:module|root|cwd)\}/)?(\.\./[^"$%*\n\\]*)(.)')


class TooLarge(Exception):
    """The configuration is over the limit for a snapshot."""


class Listing(NamedTuple):
    """The files and folders of a configuration, relative to the root module. `borrowed` ones are excluded."""

    files: dict[str, os.stat_result]
    folders: set[str]
    borrowed: set[str]

    def changed_since(self, earlier: "Listing") -> set[str]:
        """Returns the files that were added, changed or removed since an earlier listing."""

        def signatures(listing: Listing) -> set[tuple[str, int, int, int]]:
            return {(name, item.st_size, item.st_mtime_ns, item.st_mode) for name, item in listing.files.items()}

        return {signature[0] for signature in signatures(self) ^ signatures(earlier)}


def outside_references(text: str, module: str) -> Iterator[str]:
    """Returns what a `.tf` file reaches by `../`, counting both from its own module and from the root module."""
    for path, next_letter in _OUTSIDE_REFERENCE.findall(text):
        literal = path if next_letter == '"' else os.path.dirname(path)
        for base in {module, "."}:
            found = os.path.normpath(os.path.join(base, literal))
            if found.startswith("..") and found.strip("./"):  # A bare parent folder would be the whole repository.
                yield found


def module_folders(modules: Path) -> dict[str, str]:
    """Returns each installed module's folder, by its path of call names."""
    try:
        return {entry["Key"]: entry["Dir"] for entry in json.loads((modules / "modules.json").read_bytes())["Modules"]}
    except (OSError, ValueError):
        return {"": "."}


def _matcher(globs: tuple[str, ...]) -> Callable[[str], bool]:
    """Returns a test for `checkpoint_exclude`, whose globs are for names or for paths from the root module."""
    if not globs:
        return lambda path: False
    from pathspec import GitIgnoreSpec  # slow to import, and most stages files exclude nothing

    # Unlike in .gitignore, `docs/*.png` reaches into subfolders too, and `!` and `#` are ordinary letters.
    deep = (re.sub(r"(^|/)(?=\*)", r"\1**/", glob.rstrip("/")) for glob in globs)
    return GitIgnoreSpec.from_lines(re.sub(r"^(?=[!#])", r"\\", glob) for glob in deep).match_file


class ConfigFiles:
    """Lists a root module's configuration and makes snapshots of it, leaving out what its resources wrote."""

    def __init__(self, stages: StagesFile, root: Path, modules: Path, snapshots: Snapshots, record: Path) -> None:
        self.root = root
        self.modules = os.path.relpath(modules, root)
        self.snapshots = snapshots
        self._limit = stages.checkpoint_limit
        self._excluded = _matcher(stages.checkpoint_exclude)
        self._record = record
        # For each file that an apply wrote, the digest that it left. Empty if it removed the file.
        self.generated: dict[str, str] = json.loads(record.read_bytes()) if record.exists() else {}

    def is_left_out(self, path: str) -> bool:
        """Whether no snapshot holds this path."""
        return any(_NEVER.fullmatch(name) or name in _BORROWED for name in path.split("/")) or self._excluded(path)

    def scan(self, root: Path | None = None, starts: set[str] | None = None) -> Listing:
        """Lists the real folder, raising TooLarge over the limit. Given a checkout's `root`, it follows no link."""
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
                    f"or {MAX_FILES:,} files, so no snapshot is kept, and a later run's updates cannot be rolled back. "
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
            if name in _BORROWED or self._excluded(path):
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

    def scan_if_small(self) -> Listing | None:
        """Lists the real folder, or returns None if it is over the limit."""
        try:
            return self.scan()
        except TooLarge:
            return None

    def capture(self) -> Snapshot:
        """Stores every file's content, and returns a snapshot that has yet to be saved. Raises TooLarge."""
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
        """Returns the digest of a file in the real folder, or an empty string if it cannot be read."""
        try:
            return self.snapshots.add_file(f"{self.root}/{name}", os.stat(f"{self.root}/{name}")).digest
        except OSError:
            return ""

    def note_written(self, names: set[str]) -> None:
        """Remembers that an apply wrote or removed these files, so that they are not taken for configuration."""
        if names:
            self.generated |= {name: self.digest(name) for name in names}
            write_private(self._record, json.dumps(self.generated).encode())
