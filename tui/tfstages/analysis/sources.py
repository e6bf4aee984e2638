"""Finds all that an argument is made from: its expression, and the locals, variables and data sources behind that."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from tfstages.analysis.graph import Kind, Node
from tfstages.analysis.modules import Module
from tfstages.analysis.scope import World
from tfstages.hcl import syntax
from tfstages.hcl.file_functions import reads_files
from tfstages.hcl.syntax import Block, Call, Expression, For, Literal, Name

PROVISIONERS = "provisioner"
# The arguments by which providers commonly say where they make changes. Others, such as credentials, may differ by job.
_WHERE = re.compile(
    r"host|hosts|hostname|addr|address|endpoint|server|uri|(api_|base_|server_)?url|region|project|database|namespace"
    r"|account|account_id|allowed_account_ids|subscription_id|tenant_id|organization|owner"
)
_THIS_PART = ""  # stands for a reader's address, to keep its files apart from those of the block's other arguments


@dataclass
class Sources:
    """What one argument is made from, up to the resources that it refers to."""

    code: dict[str, Any] = field(default_factory=dict)  # by address, as plain data without layout or comments
    variables: set[str] = field(default_factory=set)  # the root module's
    files: set[str] = field(default_factory=set)  # those that it reads, as far as the files alone tell


def of_argument(world: World, address: str, name: str) -> Sources | None:
    """Returns the sources of a block's argument, or of its nested blocks of that type. None if it has neither."""
    if (node := world.graph.get(address)) and node.block:
        return _follow(world, node, _only(node.block, name), node.module)
    if name == PROVISIONERS and (removed := _removed_block(world.graph.root, address)):
        return _follow(world, None, _only(removed[0], name), removed[1])
    return None


def of_provider(world: World, address: str, stored: str | None) -> Sources | None:
    """Returns which provider block serves a resource, with the sources of where that points. None if no block does.

    `stored` is the block that the state names, which serves a resource that has left the configuration.
    """
    node = world.graph.get(address)
    provider = world.graph.get((min(node.providers, default=None) if node else stored) or "")
    if not (provider and provider.block):
        return None
    found = _follow(world, None, _where(provider.block), provider.module) or Sources()
    choice = _plain(_only(node.block, "provider")) if node and node.block else None  # It may name an instance's key.
    found.code[provider.address] = choice
    return found


def _where(block: Block) -> Block:
    """Returns a provider block with only the arguments that say where it points, nested ones included."""
    given = dict(block.attributes)
    for attribute in block.attributes.values():  # such as Helm's `kubernetes = { host = … }`
        for key, value in syntax.pairs(attribute.expression):
            given.setdefault(syntax.key_name(key), attribute._replace(expression=value))
    attributes = {name: one for name, one in given.items() if _WHERE.fullmatch(name) or name == "for_each"}
    nested = [one for one in map(_where, block.blocks) if one.attributes or one.blocks]
    return replace(block, attributes=attributes, blocks=nested)


def _removed_block(root: Module, address: str) -> tuple[Block, Module] | None:
    for module in root.walk():
        for block in module.source.removed:
            if module.prefix + ".".join(syntax.traversal(block.expression("from"))) == address:
                return block, module
    return None


def _only(block: Block, name: str) -> Block:
    """Returns a block with one argument, and with its `for_each` if that argument reads `each`."""
    nested = [one for one in block.blocks if name in (one.type, *(one.labels if one.type == "dynamic" else ()))]
    # A connection's settings are credentials, which may differ from job to job.
    nested = [replace(one, blocks=[inner for inner in one.blocks if inner.type != "connection"]) for one in nested]
    part = replace(block, attributes={key: one for key, one in block.attributes.items() if key == name}, blocks=nested)
    chains = (chain for one in part.all_attributes() for chain in syntax.traversals(one.expression))
    if "for_each" in block.attributes and any(chain[0] == "each" for chain in chains):
        part.attributes["for_each"] = block.attributes["for_each"]
    return part


def _follow(world: World, owner: Node | None, part: Block, module: Module) -> Sources | None:
    if not (part.attributes or part.blocks):
        return None
    found, seen = Sources(), set[str]()
    pending = [(owner, part, module)]
    while pending:
        node, part, module = pending.pop()
        found.code.setdefault(node.address if node else "", []).append(_plain(part))
        if node and reads_files(part):
            found.files |= _files_read(world, node, part)
        for address in sorted(world.graph.resolve(module, part.all_attributes()) - seen):
            seen.add(address)
            source = world.graph[address]
            if source.name.startswith("var.") and not source.module.parent:
                found.variables.add(source.name.removeprefix("var."))
            else:
                pending += [(source, *one) for one in _definition(source)]
    return found


def _definition(node: Node) -> Iterator[tuple[Block, Module]]:
    """Yields the code that gives a node its value, with the module that it is in. A resource has a plan of its own."""
    module, block = node.module, node.block
    if block is None:
        value = module.source.locals[node.name.removeprefix("local.")]
        yield Block("locals", (), value.place, value.span, {"value": value}), module
    elif block.type == "variable" and module.parent and module.call:
        yield _only(block, "type"), module
        yield _only(block, "default"), module
        yield _only(module.call, block.labels[0]), module.parent
    elif block.type == "output":
        yield _only(block, "value"), module
    elif node.kind is Kind.DATA:
        yield block, module


def _files_read(world: World, node: Node, part: Block) -> set[str]:
    """Returns the files that a part of a node reads. The world notes each as it evaluates the call that reads it."""
    if node.kind is Kind.VALUE:
        for scope in world.scopes(node.module):
            scope.find(node.name)
        return world.files_read[node.address]
    for instance in world.instances(node):
        for block in (part, *part.nested(PROVISIONERS)):
            replace(instance.evaluator, owner=_THIS_PART).arguments(block)
    return world.files_read.pop(_THIS_PART, set())


def _plain(block: Block) -> list[Any]:
    arguments = {name: list(map(_step, syntax.walk(one.expression))) for name, one in block.attributes.items()}
    return [block.type, block.labels, arguments, [_plain(inner) for inner in block.blocks]]


def _step(expression: Expression) -> list[Any]:
    """Returns one part of an expression, without the parts inside it."""
    match expression:
        case Literal(value):
            return [value]
        case Name(name):
            return ["name", name]
        case Call(function, arguments):
            return ["call", function, len(arguments)]
        case For():
            return ["for", expression.names, expression.key is None, expression.condition is None, expression.grouped]
