"""Evaluates module and resource instances as the first plan would see them, when nothing has been applied yet."""

import json
import os
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from tfstages.analysis.expressions import Evaluator
from tfstages.analysis.graph import Graph, Kind, Node
from tfstages.analysis.modules import Module
from tfstages.analysis.values import (
    INVALID,
    KNOWN,
    NOTHING,
    Lazy,
    Opaque,
    Value,
    Waits,
    all_waits,
    any_item,
    entries,
    guessed,
    text_of,
    to_set,
    union,
)
from tfstages.analysis.variables import constant, convert
from tfstages.hcl.syntax import Block

ANY_KEY = "[?]"  # replaces an instance key that we cannot determine
_MOST_INSTANCES = 100  # above this, a single instance with ANY_KEY represents them all


class Deployed(NamedTuple):
    """What a state or a plan knows, and the files alone do not."""

    workspace: str
    attributes: Callable[[str], dict[str, Value] | None]  # of the instance at an address


class World:
    """An evaluated configuration: its graph, its root variables, and the instances that count and for_each produce."""

    def __init__(self, graph: Graph, variables: dict[str, Value], deployed: Deployed | None = None) -> None:
        self.graph = graph
        self.variables = variables
        self.deployed = deployed
        self.files_read: dict[str, set[str]] = defaultdict(set)
        self._scopes = {graph.root: [Scope(self, graph.root, "", None)]}

    def scopes(self, module: Module) -> list["Scope"]:
        """Return the instances of a module."""
        if module not in self._scopes:
            call = self.graph[module.prefix[:-1]]
            self._scopes[module] = [instance for instance in self._members(call) if isinstance(instance, Scope)]
        return self._scopes[module]

    def instances(self, node: Node) -> list["Instance"]:
        """Return the instances of a resource or uninstalled module, across all instances of its parent."""
        return [instance for instance in self._members(node) if isinstance(instance, Instance)]

    def addresses(self, node: Node) -> list[str]:
        """Return a resource's or module's instance addresses, with ANY_KEY for keys that we cannot determine."""
        return [member.address for member in self._members(node)]

    def existing(self, addresses: set[str]) -> Waits:
        """Return the addresses that an apply would create, leaving out data sources and blocks with no instances."""
        nodes = (self.graph[address] for address in addresses)
        return frozenset(node.address for node in nodes if node.is_applied and self.instances(node))

    def _members(self, node: Node) -> list["Instance | Scope"]:
        return [member for scope in self.scopes(node.module) for member in scope.expansion(node.name).members]


class Expansion:
    """The instances of one resource or module call in one module instance."""

    def __init__(self, scope: "Scope", node: Node, block: Block) -> None:
        evaluator = Evaluator(scope, node.address)
        self.members: list[Instance | Scope] = []

        def add(key: str, bound: dict[str, Value]) -> Value:
            address, inner = f"{scope.prefix}{node.name}{key}", evaluator.binding(bound)
            if node.kind is Kind.CALL:
                self.members.append(Scope(scope.world, scope.module.children[block.labels[0]], address, inner))
            else:
                self.members.append(Instance(scope.world, node, block, address, inner))
            # Keys that wait for an apply are taken to exist. Those that only we do not know may be none.
            is_unsure = key == ANY_KEY and (waits := all_waits(self.given)) == guessed(waits)
            self.members[-1].may_not_exist = scope.may_not_exist or is_unsure
            return self.members[-1]

        argument = next((name for name in ("count", "for_each") if name in block.attributes), "")
        self.given = evaluator.value(block.expression(argument))
        self.value: Value
        # `value` itself has no waits: by the time that a block can be planned, its keys are known.
        if argument == "count":
            number = text_of(self.given)
            if number.isdecimal() and int(number) <= _MOST_INSTANCES:
                self.value = [add(f"[{index}]", {"count": {"index": index}}) for index in range(int(number))]
            else:
                self.value = Opaque(item=add(ANY_KEY, {"count": {"index": KNOWN}}))
        elif argument == "for_each":
            known = entries(to_set(self.given) if isinstance(self.given, list) else self.given)
            if known is not None and len(known) <= _MOST_INSTANCES:
                keyed = {text_of(key): {"each": {"key": key, "value": item}} for key, item in known}
                self.value = {key: add(f"[{json.dumps(key, ensure_ascii=False)}]", keyed[key]) for key in keyed}
            else:
                self.value = Opaque(item=add(ANY_KEY, {"each": {"key": KNOWN, "value": any_item(self.given)}}))
        else:
            self.value = add("", {})


class Instance(Lazy):
    """One instance of a resource, a data source, or a module that is not installed."""

    def __init__(self, world: World, node: Node, block: Block, address: str, evaluator: Evaluator) -> None:
        self.world, self.node, self.block, self.address, self.evaluator = world, node, block, address, evaluator
        self._arguments: dict[str, Value] | None = None

    @property
    def arguments(self) -> dict[str, Value]:
        """The block's evaluated arguments, computed on first use."""
        if self._arguments is None:
            self._arguments = {}  # set first, so that a block that refers to itself does not recurse forever
            self._arguments = self.evaluator.arguments(self.block)
        return self._arguments

    def all_waits(self) -> Waits:
        """Return the resources that must be applied before this instance's computed attributes are known."""
        waits = frozenset([self.node.address]) if self.node.is_applied else self._read_after
        return guessed(waits) if self.may_not_exist or self.node.kind is Kind.UNREAD_MODULE else waits

    @cached_property
    def _read_after(self) -> Waits:
        """The resources that must be applied before this data source can be read.

        The engine defers the read to apply if an argument is unknown or if the data source depends on a resource that
        is yet to be created. A direct reference to a managed resource counts as depends_on; one through a local does
        not.
        """
        ordered_after = self.node.reads | self.world.graph.reach(self.node.depends_on)
        after = self.world.existing(ordered_after)
        instances = (one for address in after for one in self.world.instances(self.world.graph[address]))
        return all_waits(self.arguments) | union(one.all_waits() for one in instances)

    def attribute(self, name: str) -> Value:
        """Return an attribute's configured value, or an `Opaque` if the configuration does not set it."""
        if self.world.deployed and name in (known := self.world.deployed.attributes(self.address) or {}):
            return known[name]
        configured = None if self.node.kind is Kind.UNREAD_MODULE else self.arguments.get(name)
        if configured is None:
            return Opaque(self.all_waits(), text=f"${{{self.address}.{name}}}")
        if name not in self.block.attributes and isinstance(configured, list):
            return [_NestedBlock(self, arguments) for arguments in configured]
        return configured


class _NestedBlock(Lazy):
    """A nested block of a resource, which can have computed attributes too, such as `metadata[0].uid`."""

    def __init__(self, owner: Instance, arguments: dict[str, Value]) -> None:
        self.owner, self.arguments = owner, arguments

    def attribute(self, name: str) -> Value:
        configured = self.arguments.get(name)
        return Opaque(self.all_waits()) if configured is None else configured

    def all_waits(self) -> Waits:
        return self.owner.all_waits()


class _Namespace(Lazy):
    """The start of a reference, such as `local` or `data.aws_ami`."""

    def __init__(self, find: Callable[[str], Value], prefix: str) -> None:
        self.find, self.prefix = find, prefix

    def attribute(self, name: str) -> Value:
        if self.prefix in ("data", "ephemeral"):
            return _Namespace(self.find, f"{self.prefix}.{name}")
        return self.find(f"{self.prefix}.{name}")

    def all_waits(self) -> Waits:
        return NOTHING


class Scope(Lazy):
    """One instance of a module: resolves the names used inside it, and is an object of outputs to its caller."""

    def __init__(self, world: World, module: Module, address: str, caller: Evaluator | None) -> None:
        self.world, self.module, self.address, self.caller = world, module, address, caller
        self.prefix = f"{address}." if address else ""
        self._values: dict[str, Value] = {}
        self._expansions: dict[str, Expansion] = {}

    @property
    def directory(self) -> Path:
        """The root module's folder, which the engine resolves relative paths against in every module."""
        return self.world.graph.root.source.folder

    def note_file(self, reader: str, path: str) -> None:
        """Record in the `World` that the block at address `reader` reads the file at `path`."""
        self.world.files_read[reader].add(path)

    def named(self, name: str) -> Value:
        """Return the value of the first name in a reference, such as `path`, `var` or a resource type."""
        if name == "path":
            folder = os.path.relpath(self.module.source.folder, self.directory)
            return {"module": folder, "root": ".", "cwd": str(self.directory)}
        if name in ("terraform", "tofu"):
            deployed = self.world.deployed
            return {"workspace": deployed.workspace} if deployed else Opaque(text="${terraform}")
        return _Namespace(self.find, name)

    def attribute(self, name: str) -> Value:
        """Return the value of the module's output `name`."""
        return self.find(f"output.{name}")

    def all_waits(self) -> Waits:
        """Return the resources that must be applied before all of the module's outputs are known."""
        return union(all_waits(self.attribute(name)) for name in self.module.source.named("output"))

    def expansion(self, name: str) -> Expansion:
        """Return the instances of one resource or module call in this module instance."""
        if name not in self._expansions:
            node = self.world.graph[self.module.prefix + name]
            self._expansions[name] = Expansion(self, node, self.module.source.blocks[name])
        return self._expansions[name]

    def find(self, name: str) -> Value:
        """Return the value of a declaration such as `local.x` or `aws_vpc.main`, evaluating it on first use."""
        if name not in self._values:
            self._values[name] = KNOWN  # set first, so that a reference cycle does not recurse forever
            self._values[name] = self._work_out(name)
        return self._values[name]

    def _work_out(self, name: str) -> Value:
        node = self.world.graph.get(self.module.prefix + name)
        if node is None:
            return INVALID
        evaluator = Evaluator(self, node.address)
        if node.block is None:
            return evaluator.value(self.module.source.locals[name.removeprefix("local.")].expression)
        match node.block.type:
            case "output":
                return evaluator.value(node.block.expression("value"))
            case "provider":
                return evaluator.arguments(node.block)
            case "variable":
                return convert(self._variable(node, node.block), node.block.expression("type"))
        return self.expansion(name).value

    def _variable(self, node: Node, block: Block) -> Value:
        name = block.labels[0]
        default = Opaque(text=f"${{{node.address}}}")
        if "default" in block.attributes:
            default = constant(block.expression("default"))
        if not (self.caller and self.module.call):
            given = self.world.variables.get(name, default)
        elif name in self.module.call.attributes:
            caller = Evaluator(self.caller.names, node.address, self.caller.bound)
            given = caller.value(self.module.call.expression(name))
        else:
            given = default
        return default if given is None and block.literal("nullable") is False else given
