"""Reads a root module's files, with their overrides, and works out what depends on what."""

import dataclasses
import functools
import graphlib
from pathlib import Path

from support.fake_engine import addresses
from support.fake_engine.errors import Problem, unsupported
from tfstages.hcl import module, syntax
from tfstages.hcl.parse import configuration
from tfstages.hcl.syntax import Block, Call, For, Name, Unreadable

ARGUMENTS = ("input", "triggers_replace", "secret_wo")
REMOTE_STATE = "data.terraform_remote_state"
_KNOWN_ARGUMENTS = {
    "resource": {*ARGUMENTS, "count", "for_each", "depends_on"},
    "lifecycle": {"create_before_destroy", "prevent_destroy", "ignore_changes", "replace_triggered_by", "destroy"},
    "provisioner": {"command", "when"},
    "variable": {"default", "type", "sensitive", "description"},
    "output": {"value", "sensitive", "description", "depends_on"},
    "moved": {"from", "to"},
    "data": {"backend", "config"},
}
_KNOWN_BLOCKS = {"resource": {"lifecycle", "provisioner"}}
_PREFIXES = {"resource": "terraform_data", "variable": "var", "output": "output", "data": REMOTE_STATE}
_TYPES = {"resource": ("terraform_data",), "data": ("terraform_remote_state",)}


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
    """A root module. Raises Problem if a real engine could not load it."""

    def __init__(self, directory):
        self.blocks = {}  # by the name that refers to them. A local is a block with one argument, `value`.
        self.moves = []
        self.backend = None  # its type, and its settings as an expression
        for file in module.configuration_files(Path(directory), as_read_by="Terraform"):
            is_override = module.is_override(file.name)
            for block in parse(file.read_text(), file.name).blocks:
                self._add(block, is_override)
        self.resources, self.variables, self.outputs = map(self._of_type, ("resource", "variable", "output"))
        self.remote_states = self._of_type("data")

    def _of_type(self, kind):
        return {name: block for name, block in sorted(self.blocks.items()) if block.type == kind}

    def _add(self, block, is_override):
        if block.type == "terraform":
            self._read_backend(block)
        elif block.type == "locals":
            for name, attribute in block.attributes.items():
                local = Block("local", (), attribute.place, attribute.span, {"value": attribute})
                self._declare(f"local.{name}", local, is_override)
        elif block.type == "moved":
            _check_subset(block)
            self.moves.append(tuple(addresses.from_expression(block.expression(end)) for end in ("from", "to")))
        elif block.type in _PREFIXES and block.labels[:-1] == _TYPES.get(block.type, ()):
            _check_subset(block)
            self._declare(f"{_PREFIXES[block.type]}.{block.labels[-1]}", block, is_override)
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
        direct = {name: set(self._named_by(block)) for name, block in self.blocks.items()}
        direct = {name: sorted(named) for name, named in sorted(direct.items())}
        found = {}
        try:
            for name in graphlib.TopologicalSorter(direct).static_order():
                found[name] = {far for near in direct[name] for far in (near, *found[near])}
        except graphlib.CycleError as error:
            raise Problem(f"Cycle: {', '.join(error.args[1][1:])}") from None
        return found

    def _named_by(self, block):
        kinds = {"terraform_data": "resource", "var": "input variable", "local": "local value"}
        for attribute in block.all_attributes():
            for name in references(attribute.expression):
                root = name.partition(".")[0]
                if name in self.blocks:
                    yield name
                elif root in kinds:
                    detail = f"{name} has not been declared in the root module."
                    raise Problem(f"Reference to undeclared {kinds[root]}", detail, place=attribute.place)
                elif root not in ("count", "each", "self"):
                    raise unsupported(f"the reference {name} at {attribute.place}")


def _check_subset(block):
    if other := block.attributes.keys() - _KNOWN_ARGUMENTS[block.type]:
        if block.type == "resource" and "provider" not in other:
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
