"""Which files make up a root module's configuration, and which of them its resources wrote."""

import contextlib
import json
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from tfstages.hcl import module, parse
from tfstages.hcl.syntax import Block, Unreadable
from tfstages.local import git
from tfstages.local.files import write_private
from tfstages.model.lazy import cached_property
from tfstages.model.stages import StagesFile
from tfstages.records.snapshots import NEVER_CONFIGURATION, Snapshot, Snapshots
from tfstages.runner.capture import ephemeral, limits
from tfstages.runner.capture.limits import MAX_FILES
from tfstages.runner.capture.named_paths import NamedPaths, folders_above, paths_in
from tfstages.terraform.lock_file import LOCK_FILE
from tfstages.terraform.variables import automatic_files
from tfstages.terragrunt import credentials

OPERATORS_FILES = (*module.SUFFIXES, ".tfvars", ".tfvars.json", ".hcl", ".tftpl", ".tfbackend")
_TOOLS_FOLDERS = ("node_modules", ".venv", "venv", "__pycache__", ".terragrunt-cache")
_YAML = (".yaml", ".yml")
_COMPUTED = re.compile(r"[*%$]")  # an interpolation, a wildcard, or a placeholder of `format`


class TooLarge(Exception):
    """The configuration is over the limit for a snapshot."""


class Listing(NamedTuple):
    """The files and folders of a configuration, relative to the root module. `borrowed` ones are left out."""

    files: dict[str, os.stat_result]
    folders: set[str]
    borrowed: set[str]

    def changed_since(self, earlier: "Listing") -> set[str]:
        """Returns the files that were added, changed or removed since an earlier listing."""

        def signatures(listing: Listing) -> set[tuple[str, int, int, int]]:
            return {(name, item.st_size, item.st_mtime_ns, item.st_mode) for name, item in listing.files.items()}

        return {signature[0] for signature in signatures(self) ^ signatures(earlier)}


def _parsed(content: bytes, name: str) -> list[Block]:
    """Returns a configuration file, or nothing if it is broken.

    A rollback lists today's files even then. No snapshot is saved of them: `require_readable` stops that.
    """
    try:
        return [parse.configuration(content, name)]
    except Unreadable:
        return []


def outside_references(content: bytes, name: str) -> Iterator[str]:
    """Returns what a `.tf` file reaches by `../`, counting both from its own module and from the root module."""
    for path in (path for file in _parsed(content, name) for path in paths_in(file) if path.startswith("../")):
        computed = _COMPUTED.search(path)
        literal = os.path.dirname(path[: computed.start()]) if computed else path
        for base in {os.path.dirname(name) or ".", "."}:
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
    """The files of a root module's configuration, less what its resources wrote. It makes snapshots of them."""

    def __init__(self, stages: StagesFile, root: Path, modules: Path, snapshots: Snapshots, record: Path) -> None:
        self.root = root
        self.named: set[str] = set()  # files elsewhere that a unit's inputs name, by their absolute paths
        self.modules = os.path.relpath(modules, root)
        self.snapshots = snapshots
        self._stages = stages
        self._settings = [one for one in stages.roots.values() if one.dir == str(root)]  # each workspace's
        self._excluded = _matcher(stages.checkpoint_exclude)
        self._record = record
        self._ephemeral: dict[Path, set[str]] = {}  # each folder's variables
        self._watches_ignored: bool | None = None  # decided once, so that any two listings can be compared
        # For each file that an apply wrote, the digest that it left. Empty if it removed the file.
        self.generated: dict[str, str] = json.loads(record.read_bytes()) if record.exists() else {}

    def is_left_out(self, path: str, today: Snapshot) -> bool:
        """Whether a snapshot of a commit leaves this path out."""
        unused = (name for name in (path, *folders_above(path)) if os.path.basename(name) in _TOOLS_FOLDERS)
        is_never = any(NEVER_CONFIGURATION.fullmatch(name) or name == ".git" for name in path.split("/"))
        return is_never or self._excluded(path) or any(name not in today.folders for name in unused)

    def scan(self, root: Path, starts: set[str]) -> Listing:
        """Lists what is in a checkout at these places, following no link."""
        return self._walk(root, starts, _Choice(NamedPaths(str(root), (), set()), set(), set(), set()))

    def scan_if_small(self) -> Listing | None:
        """Lists the real folder, to tell what changes in it, or returns None if it has too many files.

        What git ignores is listed too if there is room, since files that resources write are often among that.
        """
        if self._watches_ignored is not False:
            listing = self._walk(self.root, *self._survey(asks_git=False))
            if self._watches_ignored is None:
                self._watches_ignored = len(listing.files) <= MAX_FILES
        if not self._watches_ignored:
            listing = self._walk(self.root, *self._survey(asks_git=True))
        return listing if len(listing.files) <= MAX_FILES else None

    def _walk(self, base: Path, starts: set[str], choice: "_Choice") -> Listing:
        """Lists the chosen files. In the real folder, it follows links and stops once there are too many."""
        listing, is_real = Listing({}, set(), set()), base == self.root
        pending: list[tuple[str, tuple[int, ...]]] = [(start, ()) for start in sorted(starts)]
        while pending and not (is_real and len(listing.files) > MAX_FILES):
            name, above = pending.pop()
            try:
                status = os.stat(f"{base}/{name}", follow_symlinks=is_real)
                if not choice.takes(name, is_folder=stat.S_ISDIR(status.st_mode)):
                    listing.borrowed.add(name)
                elif stat.S_ISREG(status.st_mode):
                    listing.files[name] = status
                elif stat.S_ISDIR(status.st_mode) and name not in listing.folders and status.st_ino not in above:
                    children = self._children(base, name, listing)
                    pending += [(child, (*above, status.st_ino)) for child in children]
                    listing.folders.add(name)
            except PermissionError:
                listing.borrowed.add(name)
            except OSError:
                continue  # gone, or a link to nothing
        return listing

    def _children(self, base: Path, folder: str, listing: Listing) -> list[str]:
        children = []
        for name in os.listdir(f"{base}/{folder}"):
            path = name if folder == "." else f"{folder}/{name}"
            if folder.startswith(".."):
                path = os.path.relpath(f"{base}/{path}", base)
            if NEVER_CONFIGURATION.fullmatch(name) or not name.isprintable():
                continue
            if name == ".git" or self._excluded(path):
                listing.borrowed.add(path)
            else:
                children.append(path)
        return children

    def _survey(self, *, asks_git: bool) -> tuple[set[str], "_Choice"]:
        """Reads the configuration. Returns the places that a snapshot starts from, and what it takes there."""
        root, files, used = self.root, [], {LOCK_FILE}
        listed = module_folders(root / self.modules).values()
        folders = {os.path.relpath(root / name, root) for name in listed if not os.path.isabs(name)}
        starts = {".", self.modules, *(folders := {name for name in folders if (root / name).is_dir()})}
        for folder in folders:
            for file in (root / folder).iterdir():
                if file.name.endswith(module.SUFFIXES) and file.is_file():
                    used.add(name := os.path.relpath(file, root))
                    content = file.read_bytes()
                    files += [(folder, parsed) for parsed in _parsed(content, name)]
                    starts.update(os.path.relpath(root / path, root) for path in outside_references(content, name))
        for file in (*automatic_files(root), *(Path(name) for one in self._settings for name in one.var_files)):
            used.add(os.path.relpath(file, root))
            with contextlib.suppress(Unreadable):  # The engine plans nothing with it, so no snapshot is saved.
                files.append((".", module.read_values(file, file.name)))
        for values in (
            *(one.vars for one in self._settings),
            *(source.values for source in self._stages.cli_variables),
        ):
            files.append((".", parse.values(json.dumps(values).encode(), "vars.json")))
        ignored = self._ignored(starts) if asks_git else set()
        return starts, _Choice(NamedPaths(str(root), files, folders), {*folders, self.modules}, used, ignored)

    @cached_property
    def _repository(self) -> Path | None:
        # Git ignores all of Terragrunt's cache, which holds nothing but the unit's configuration.
        return None if self._stages.terragrunt else git.top_level(self.root)

    def _ignored(self, starts: set[str]) -> set[str]:
        """Returns what git ignores at these places."""
        if (top := self._repository) is None:
            return set()
        places = {start: os.path.relpath(os.path.realpath(self.root / start), top) for start in starts - {self.modules}}
        places = {start: place for start, place in places.items() if not f"{place}/".startswith("../")}
        found = git.ignored(top, sorted(set(places.values()))) if places else set()
        return {
            os.path.relpath(self.root / start / os.path.relpath(name, place), self.root)
            for start, place in places.items()
            for name in found
            if place == "." or f"{name}/".startswith(f"{place}/")
        }

    def capture(self) -> Snapshot:
        """Stores every file's content, and returns a snapshot that has yet to be saved. Raises TooLarge."""
        self._ephemeral = {}
        listing = self._walk(self.root, *self._survey(asks_git=True))
        listing.files.update(
            {os.path.relpath(path, self.root): os.stat(path) for path in filter(os.path.isfile, self.named)}
        )
        written = {name for name in self.generated if name in listing.files}
        sizes = {name: status.st_size for name, status in listing.files.items()}
        sizes = {name: size for name, size in sizes.items() if name not in written or self._is_edited(name)}
        if excess := limits.excess(sizes, self._stages.checkpoint_limit, is_cut_short=len(listing.files) > MAX_FILES):
            raise TooLarge(excess)
        files = {}
        for name in sizes:
            try:
                if self._may_set_variables(name) or self._may_be_generated(name):
                    content = self.fit_to_store(name, (self.root / name).read_bytes())
                    files[name] = self.snapshots.add_content(content, listing.files[name].st_mode & 0o777)
                else:
                    files[name] = self.snapshots.add_file(f"{self.root}/{name}", listing.files[name])
            except PermissionError:
                listing.borrowed.add(name)
            except FileNotFoundError:
                continue
        written = {str(parent) for name in self.generated for parent in Path(name).parents}
        written -= {str(parent) for name in files for parent in Path(name).parents}
        return Snapshot(files, sorted(listing.folders - written), sorted(listing.borrowed - self.generated.keys()))

    def in_use(self, names: Iterable[str]) -> set[str]:
        """Returns those of these files and folders that the configuration is known to load, or names."""
        _, choice = self._survey(asks_git=False)
        return {name for name in names if choice.is_used(name, is_folder=(self.root / name).is_dir())}

    def is_excluded(self, name: str) -> bool:
        """Whether `checkpoint_exclude` keeps a path out of snapshots."""
        return self._excluded(name)

    @cached_property
    def _variable_files(self) -> set[str]:
        given = (source.path for source in self._stages.cli_variables if source.path)
        named = (name for root in self._stages.roots.values() for name in root.var_files)
        return {os.path.relpath(path, self.root) for path in (*named, *given)}

    def _may_set_variables(self, name: str) -> bool:
        is_values = name.endswith((*ephemeral.VALUES_SUFFIXES, *_YAML)) or name in self._variable_files
        return is_values and not name.startswith(f"{self.modules}/")

    def _may_be_generated(self, name: str) -> bool:
        return bool(self._stages.terragrunt) and "/" not in name and name.endswith((".tf", ".tofu"))

    def fit_to_store(self, name: str, content: bytes) -> bytes:
        """Returns a file's content, less any value that it gives an ephemeral variable, and a unit's credentials."""
        if self._may_be_generated(name):
            return credentials.left_out(content)
        if not self._may_set_variables(name):
            return content
        folders = {self.root, (self.root / name).parent}
        if name in self._variable_files or (name.endswith(_YAML) and b"stages" in content):  # It may serve any root.
            folders |= {Path(root.dir) for root in self._stages.roots.values()}
        self._ephemeral |= {folder: ephemeral.declared_in(folder) for folder in folders - self._ephemeral.keys()}
        if not (names := set[str]().union(*(self._ephemeral[folder] for folder in folders))):
            return content
        if name.endswith(_YAML):
            return b"" if ephemeral.is_set_in_stages_file(names, content) else content
        return ephemeral.without(names, content, name)

    def _is_edited(self, name: str) -> bool:
        return self.digest(name) != self.generated[name]

    def digest(self, name: str) -> str:
        """Returns the digest of a file in the real folder, or an empty string if it cannot be read."""
        return self.snapshots.digests.of(f"{self.root}/{name}")

    def note_written(self, names: set[str]) -> None:
        """Remembers that an apply wrote or removed these files, so that they are not taken for configuration."""
        if names:
            self.generated |= {name: self.digest(name) for name in names}
            write_private(self._record, json.dumps(self.generated).encode())


class _Choice:
    """The rule for a folder's files. What git ignores, and tools' folders, count only if the files use them."""

    def __init__(self, named: NamedPaths, modules: set[str], used: set[str], ignored: set[str]) -> None:
        self._named = named
        self._modules = modules
        self._used = {*used, *(folder for name in (*used, *modules) for folder in folders_above(name))}
        self._ignored = ignored

    def takes(self, path: str, *, is_folder: bool) -> bool:
        """Whether to take a file, or to look into a folder."""
        line = (path, *folders_above(path))
        # A module is used wherever it lies, so only what is below its folder counts.
        inside = takewhile(lambda name: name not in self._modules, line)
        if not any(name in self._ignored or name.rpartition("/")[2] in _TOOLS_FOLDERS for name in inside):
            return True
        return self.is_used(path, is_folder=is_folder)

    def is_used(self, path: str, *, is_folder: bool) -> bool:
        """Whether the files load or name a path, or something below it."""
        is_on_the_way = is_folder and self._named.lie_below(path)
        return path in self._used or is_on_the_way or any(name in self._named for name in (path, *folders_above(path)))
