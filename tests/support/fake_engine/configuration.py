"""Reads the files of a root module and its modules, with their overrides, and works out what depends on what."""

import dataclasses
import functools
import graphlib
import os
from pathlib import Path

from support.fake_engine import addresses
from support.fake_engine.errors import Problem, unsupported
from support.fake_engine.providers import TYPES
from tfstages.hcl import module, syntax
from tfstages.hcl.parse import configuration
from tfstages.hcl.syntax import Block, Call, For, Name, Unreadable

_KNOWN_ARGUMENTS = {
    "resource": {"count", "for_each", "depends_on"},
    "lifecycle": {"create_before_destroy", "prevent_destroy", "ignore_changes", "replace_triggered_by", "destroy"},
    "provisioner": {"command", "when"},
    "variable": {"default", "type", "sensitive", "description"},
    "output": {"value", "sensitive", "description", "depends_on"},
    "moved": {"from", "to"},
    "import": {"to", "id"},
    "data": {"backend", "config"},
}
_KNOWN_BLOCKS = {"resource": {"lifecycle", "provisioner"}}
_PREFIXES = {"resource": (), "variable": ("var",), "output": ("output",), "data": ("data",)}
_TYPES = {"resource": [(name,) for name in TYPES], "data": [("terraform_remote_state",)]}
_UNDECLARED = dict.fromkeys(TYPES, "resource") | {"var": "input variable", "local": "local value", "module": "module"}


def parse(text, name):
    """Returns a file's blocks. They are shared, so nobody may change them."""
    try:
        return configuration(text.encode(), name)
    except Unreadable as error:
        raise Problem("Invalid configuration syntax", error.cause, place=error.place) from None


def lifecycle(resource):
    """Returns a resource's `lifecycle` block, or an empty one."""
    found = (block for block in resource.blocks if block.type == "lifecycle")
    return next(found, Block("lifecycle", (), resource.place, resource.span))


def provisioners(resource):
    return [block for block in resource.blocks if block.type == "provisioner"]


def references(expression, bound=()):
    """Yields the references in an expression, such as `var.a` and `terraform_data.b`, but no loop variables."""
    match expression:
        case Call(".", (Call(".", (Name("data"), syntax.Literal(kind))), syntax.Literal(name))):
            yield f"data.{kind}.{name}"
        case Call(".", (Call(".", (Name("module"), syntax.Literal(call))), syntax.Literal(name))):
            yield f"module.{call}.output.{name}"
        case Call(".", (Name(root), syntax.Literal(name))) if root not in bound:
            yield f"{root}.{name}"
        case Call(_, arguments):
            for argument in arguments:
                yield from references(argument, bound)
        case For():
            yield from references(expression.collection, bound)
            for part in (expression.key, expression.value, expression.condition):
                yield from references(part, (*bound, *expression.names))


class Configuration:
    """A root module, with the modules that it calls. Raises Problem if a real engine could not load it."""

    def __init__(self, directory):
        # By the name that refers to them, after their module's address. A local, or what a call gives a variable,
        # is a block with one argument, `value`.
        self.blocks = {}
        self.moves = []
        self.imports = {}  # each ID, by Key
        self.folders = {}  # of the modules, by address
        self.backend = None  # its type, and its settings as an expression
        self._read(Path(directory), ".", "")
        self.resources, self.remote_states = self._of_type("resource"), self._of_type("data")
        self.variables, self.outputs = self.in_module("", "variable"), self.in_module("", "output")

    def _of_type(self, kind):
        return {name: block for name, block in sorted(self.blocks.items()) if block.type == kind}

    def in_module(self, prefix, kind):
        return {name: block for name, block in self._of_type(kind).items() if addresses.prefix_of(name) == prefix}

    def _read(self, directory, folder, prefix):
        for file in module.configuration_files(directory / folder, as_read_by="Terraform"):
            for block in parse(file.read_text(), os.path.normpath(f"{folder}/{file.name}")).blocks:
                self._add(block, module.is_override(file.name), prefix)
        for name, call in self.in_module(prefix, "module").items():
            if not str(call.literal("source")).startswith(("./", "../")) or {"count", "for_each"} & {*call.attributes}:
                raise unsupported(f"any module but one instance from a local folder, at {call.place}")
            self.folders[name] = os.path.normpath(f"{folder}/{call.literal('source')}")
            if not (directory / self.folders[name]).is_dir():
                raise Problem("Unreadable module directory", place=call.place)
            self._read(directory, self.folders[name], f"{name}.")
            self._pass_arguments(name, call)

    def _pass_arguments(self, name, call):
        declared = {block.labels[0] for block in self.in_module(f"{name}.", "variable").values()}
        if declared != call.attributes.keys() - {"source", "depends_on"}:
            raise unsupported(f"a call that does not set exactly its module's variables, at {call.place}")
        for variable in declared:
            given = call.attributes[variable]
            self.blocks[f"{name}.var.{variable}"] = Block("argument", (), given.place, given.span, {"value": given})

    def _add(self, block, is_override, prefix):
        if block.type == "locals":
            for name, attribute in block.attributes.items():
                local = Block("local", (), attribute.place, attribute.span, {"value": attribute})
                self._declare(f"{prefix}local.{name}", local, is_override)
        elif block.type == "module":
            self._declare(f"{prefix}module.{block.labels[0]}", block, is_override)
        elif prefix and block.type not in ("resource", "variable", "output"):
            raise unsupported(f"the block `{block.type}` in a module, at {block.place}")
        elif block.type == "terraform":
            self._read_backend(block)
        elif block.type == "moved":
            _check_subset(block)
            self.moves.append(tuple(addresses.from_expression(block.expression(end)) for end in ("from", "to")))
        elif block.type == "import" and isinstance(block.literal("id"), str):
            _check_subset(block)
            self.imports[addresses.from_expression(block.expression("to"))] = block.literal("id")
        elif block.type in _PREFIXES and block.labels[:-1] in _TYPES.get(block.type, [()]):
            _check_subset(block)
            self._declare(prefix + ".".join((*_PREFIXES[block.type], *block.labels)), block, is_override)
        else:
            raise unsupported(f"the block `{' '.join((block.type, *block.labels))}` at {block.place}")

    def _declare(self, name, block, is_override):
        if is_override and name not in self.blocks:
            raise Problem(f"Missing {block.type} to override", f"There is no {name}.", place=block.place)
        if not is_override and name in self.blocks:
            raise Problem(f"Duplicate {block.type} configuration", f"{name} is declared twice.", place=block.place)
        self.blocks[name] = _merged(self.blocks[name], block) if is_override else block

    def _read_backend(self, block):
        if other := block.attributes.keys() - {"required_version"}:
            raise unsupported(f"{sorted(other)} in a terraform block")
        for inner in block.blocks:
            if inner.type != "backend":
                raise unsupported(f"the block `{inner.type}` at {inner.place}")
            parts = [part for name in inner.attributes for part in (syntax.Literal(name), inner.expression(name))]
            self.backend = inner.labels[0], Call(syntax.OBJECT, tuple(parts))

    @functools.cached_property
    def needs(self):
        """The resources that each block depends on, however indirectly. Every block comes after those."""
        return {name: found & self.resources.keys() for name, found in self.sources.items()}

    @functools.cached_property
    def sources(self):
        """Every block that each block depends on, however indirectly."""
        direct = {name: set(self._named_by(name, block)) for name, block in self.blocks.items()}
        direct = {name: sorted(named) for name, named in sorted(direct.items())}
        found = {}
        try:
            for name in graphlib.TopologicalSorter(direct).static_order():
                found[name] = {far for near in direct[name] for far in (near, *found[near])}
        except graphlib.CycleError as error:
            raise Problem(f"Cycle: {', '.join(error.args[1][1:])}") from None
        return found

    def _named_by(self, own, block):
        prefix = "" if block.type == "data" else addresses.prefix_of(own)
        if prefix:
            yield prefix.removesuffix(".")
        if block.type == "argument":
            prefix = addresses.prefix_of(prefix.removesuffix("."))
        for attribute in block.all_attributes():
            if block.type == "module" and attribute is not block.attributes.get("depends_on"):
                continue
            for name in references(attribute.expression):
                root = name.partition(".")[0]
                if prefix + name in self.blocks:
                    yield from filter(addresses.Key(prefix + name).has_block, self.blocks)
                elif root in _UNDECLARED:
                    detail = f"{name} has not been declared in {prefix.removesuffix('.') or 'the root module'}."
                    raise Problem(f"Reference to undeclared {_UNDECLARED[root]}", detail, place=attribute.place)
                elif root not in ("count", "each", "self"):
                    raise unsupported(f"the reference {name} at {attribute.place}")


def arguments_set(resource):
    """Returns the names of the provider's arguments that a resource block sets."""
    kind = TYPES[resource.labels[0]]
    return [name for name in (*kind.arguments, *kind.write_only) if name in resource.attributes]


def _check_subset(block):
    own = arguments_set(block) if block.type == "resource" else ()
    if other := block.attributes.keys() - {*_KNOWN_ARGUMENTS[block.type], *own}:
        if block.type == "resource" and block.labels[0] == "terraform_data" and "provider" not in other:
            name = min(other)
            detail = f'An argument named "{name}" is not expected here.'
            raise Problem("Unsupported argument", detail, place=block.attributes[name].place)
        raise unsupported(f"{sorted(other)} in the {block.type} block at {block.place}")
    if block.expression("ignore_changes") not in (None, Name("all")):
        raise unsupported(f"any ignore_changes but `all`, at {block.place}")
    for flag in ("create_before_destroy", "prevent_destroy", "destroy", "sensitive"):
        if flag in block.attributes and not isinstance(block.literal(flag), bool):
            raise unsupported(f"any {flag} but true or false, at {block.place}")
    for inner in block.blocks:
        if inner.type not in _KNOWN_BLOCKS.get(block.type, ()) or inner.labels not in ((), ("local-exec",)):
            raise unsupported(f"the block `{inner.type}` at {inner.place}")
        _check_subset(inner)


def _merged(base, override):
    """Returns a block with an override applied. `lifecycle` merges by argument, and provisioners are replaced."""
    settings = dataclasses.replace(
        lifecycle(base), attributes=lifecycle(base).attributes | lifecycle(override).attributes
    )
    blocks = [settings, *(provisioners(override) or provisioners(base))]
    return dataclasses.replace(base, attributes=base.attributes | override.attributes, blocks=blocks)
