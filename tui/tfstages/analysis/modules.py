"""Loads a root module and the modules it calls."""

import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from tfstages.hcl.module import configuration_files, content_of, is_override, read
from tfstages.hcl.syntax import Attribute, Block, Place, Unreadable, key_name, pairs, traversal
from tfstages.model.errors import BadInput

_PREFIXES = {"resource": "", "data": "data.", "ephemeral": "ephemeral.", "module": "module.", "variable": "var."}
_NOT_RESOURCES = ("module.", "var.", "output.", "provider.")


@dataclass
class Source:
    """The declarations in one module folder, keyed as expressions name them: var.x, module.x, data.type.x, type.x."""

    folder: Path
    blocks: dict[str, Block] = field(default_factory=dict)
    locals: dict[str, Attribute] = field(default_factory=dict)
    former: list[str] = field(default_factory=list)  # addresses that `moved` and `removed` blocks mention
    imports: list[Block] = field(default_factory=list)
    removed: list[Block] = field(default_factory=list)
    settings: list[Block] = field(default_factory=list)  # the `terraform` blocks

    def resources(self) -> dict[str, Block]:
        """Return the managed, data and ephemeral resource blocks, by address."""
        return {name: block for name, block in self.blocks.items() if not name.startswith(_NOT_RESOURCES)}

    def named(self, kind: str) -> dict[str, Block]:
        """Return the blocks with one prefix, such as `var`, `module` or `output`, keyed by name without it."""
        return {name.split(".", 1)[1]: block for name, block in self.blocks.items() if name.startswith(f"{kind}.")}


@dataclass(eq=False)
class Module:
    """The root module or one module call. All instances of a call with count or for_each share one `Module`."""

    source: Source
    prefix: str = ""  # "module.a.module.b."
    parent: "Module | None" = None
    call: Block | None = None
    children: dict[str, "Module"] = field(default_factory=dict)  # a call that is not installed has no entry

    def walk(self) -> Iterator["Module"]:
        """Yield this module and every installed module below it, parents first."""
        yield self
        for child in self.children.values():
            yield from child.walk()

    def provider_of(self, reference: str) -> str | None:
        """Return the address of the provider block that `name` or `name.alias` means here, if there is one."""
        block = self.source.blocks.get(f"provider.{reference}")
        if block and (not self.parent or block.blocks or block.attributes.keys() - {"alias"}):
            return f"{self.prefix}provider.{reference}"
        if not (self.parent and self.call):
            return None
        return self.parent.provider_of(passed_providers(self.call).get(reference, reference))


def passed_providers(call: Block) -> dict[str, str]:
    """Return a module call's `providers` argument, as a map from the child's names to the caller's."""
    return {key_name(key): ".".join(traversal(value)) for key, value in pairs(call.expression("providers"))}


def load(directory: Path, engine: str, data_dir: Path | None = None) -> Module:
    """Parse the files that `engine` reads of a root module, and of every local or installed module that it calls."""
    loader = _Loader(directory, engine, data_dir or directory / os.environ.get("TF_DATA_DIR", ".terraform"))
    root = Module(loader.source(directory))
    loader.attach_children(root)
    return root


def _configuration_files(folder: Path, engine: str) -> list[Path]:
    try:
        return configuration_files(folder, as_read_by=engine)
    except OSError as error:
        raise BadInput(f"{folder}: {error.strerror}.") from None


def _name_of(block: Block) -> str | None:
    if block.type not in (*_PREFIXES, "output", "provider"):
        return None
    wanted = 2 if block.type in ("resource", "data", "ephemeral") else 1
    if len(block.labels) != wanted or not all(label.replace("-", "_").isidentifier() for label in block.labels):
        raise Unreadable(
            block.place, f"a {block.type} block takes {'a type and a name' if wanted == 2 else 'one name'}."
        )
    alias = f".{block.literal('alias')}" if block.type == "provider" and block.literal("alias") else ""
    return _PREFIXES.get(block.type, f"{block.type}.") + ".".join(block.labels) + alias


def _declare(source: Source, block: Block, overrides: bool) -> None:
    if block.type == "locals":
        source.locals |= block.attributes
    elif block.type in ("moved", "removed"):
        source.former += filter(None, (".".join(traversal(block.expression(end))) for end in ("from", "to")))
        source.removed += [block] if block.type == "removed" else []
    elif block.type == "import":
        source.imports.append(block)
    elif block.type == "terraform":
        source.settings.append(block)
    elif name := _name_of(block):
        original = source.blocks.setdefault(name, block)
        if original is block:
            return
        if not overrides:
            raise Unreadable(block.place, f"{name} is already declared at {original.place}.")
        replaced = {inner.type for inner in block.blocks} - {"lifecycle"}
        kept = [inner for inner in original.blocks if inner.type not in replaced]
        attributes = original.attributes | block.attributes
        source.blocks[name] = replace(original, attributes=attributes, blocks=kept + block.blocks)


class _Loader:
    def __init__(self, root: Path, engine: str, data_dir: Path) -> None:
        self.root = root
        self.engine = engine
        self.sources: dict[Path, Source] = {}
        self.installed = self._read_manifest(data_dir / "modules" / "modules.json")

    def _read_manifest(self, manifest: Path) -> dict[str, str]:
        if not manifest.is_file():
            return {}
        shown_as = os.path.relpath(manifest, self.root)
        try:
            return {entry["Key"]: str(entry["Dir"]) for entry in json.loads(content_of(manifest, shown_as))["Modules"]}
        except (ValueError, KeyError, TypeError):
            raise Unreadable(Place(shown_as, 1), "this list of installed modules is damaged. Run init again.") from None

    def source(self, folder: Path) -> Source:
        if folder not in self.sources:
            paths = _configuration_files(folder, self.engine)
            if not paths and folder == self.root:
                raise BadInput(f"{folder} has no .tf files. Name the folder of a root module.")
            source = self.sources[folder] = Source(folder)
            for path in paths:
                for block in read(path, os.path.relpath(path, self.root)).blocks:
                    _declare(source, block, is_override(path.name))
        return self.sources[folder]

    def attach_children(self, module: Module) -> None:
        for name, call in module.source.named("module").items():
            prefix = f"{module.prefix}module.{name}."
            if folder := self._folder_of(module, call, prefix):
                child = module.children[name] = Module(self.source(folder), prefix, module, call)
                self.attach_children(child)

    def _folder_of(self, module: Module, call: Block, prefix: str) -> Path | None:
        written = call.literal("source")
        if not (isinstance(written, str) and written.startswith(("./", "../"))):
            installed = self.installed.get(".".join(prefix.split(".")[1::2]))
            return self.root / installed if installed and (self.root / installed).is_dir() else None
        folder = Path(os.path.normpath(module.source.folder / written))
        place = call.attributes["source"].place
        if not folder.is_dir():
            raise Unreadable(place, f"the module folder {written} does not exist.")
        caller: Module | None = module
        while caller:
            if folder.samefile(caller.source.folder):
                raise Unreadable(place, f"the module {written} calls itself.")
            caller = caller.parent
        return folder
