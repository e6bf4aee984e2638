"""Finds which resources write a file, because the engine's graph has no edge from a file's reader to its writer."""

import os
import re
from functools import cached_property

from tfstages.analysis.graph import Kind
from tfstages.analysis.scope import Instance, World
from tfstages.analysis.values import UNNAMED, text_of, texts_in
from tfstages.hcl.syntax import Literal, Name

FILE_TYPES = ("local_file", "local_sensitive_file")
_OUTPUT_ARGUMENTS = ("kubeconfig_path", "kube_config_path", "kubeconfig_output_path", "output_path")
_WORD = re.compile(r"(?:\$\{[^}]*\}|[^\s'\"=<>;|&()])+")
_ONLY_READS = re.compile(r"\s*(?:\w+=\S+\s+)*(?:kubectl|helm)\s[^>]*\Z")


class Writers:
    """An index from file paths to the resources that write them."""

    def __init__(self, world: World) -> None:
        self.world = world

    def of(self, path: str) -> set[str]:
        """Return the addresses of the resources that write the file at `path`.

        A local-exec command that mentions the path may only be reading it, so commands count as writers only when no
        resource declares the path in an argument such as `filename`.
        """
        if not path or UNNAMED in path:
            return set()
        declared, commands = self._by_path
        return declared.get(self._absolute(path)) or commands.get(self._absolute(path), set())

    def declaring(self, path: str) -> set[str]:
        """Return the resources and data sources with an argument that has them write at `path`, or below it."""
        if not path or UNNAMED in path:
            return set()
        wanted = self._absolute(path)
        written = (*self._by_path[0].items(), *self._by_data_sources.items())
        return {one for file, writers in written if f"{file}/".startswith(f"{wanted}/") for one in writers}

    @cached_property
    def _by_data_sources(self) -> dict[str, set[str]]:
        found: dict[str, set[str]] = {}
        for node in self.world.graph.values():
            if node.kind is Kind.DATA and node.block and "output_path" in node.block.attributes:
                for instance in self.world.instances(node):
                    for path in texts_in(instance.attribute("output_path")):
                        found.setdefault(self._absolute(path), set()).add(node.address)
        return found

    def _absolute(self, path: str, within: str = ".") -> str:
        path = re.sub(r"^\$(?:HOME\b|\{HOME\})", "~", path)
        return os.path.normpath(self.world.graph.root.source.folder / within / os.path.expanduser(path))

    @cached_property
    def _by_path(self) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
        declared: dict[str, set[str]] = {}
        commands: dict[str, set[str]] = {}
        for node in self.world.graph.values():
            names = ("filename",) if node.type in FILE_TYPES else _OUTPUT_ARGUMENTS
            block = node.block if node.kind is Kind.MANAGED else None
            may_write = block and (
                block.attributes.keys() & names or any(b.type == "provisioner" for b in block.blocks)
            )
            for instance in self.world.instances(node) if may_write else ():
                for name in instance.block.attributes.keys() & names:
                    for path in texts_in(instance.evaluator.value(instance.block.expression(name))):
                        declared.setdefault(self._absolute(path), set()).add(node.address)
                for path in self._named_by_commands(instance):
                    commands.setdefault(path, set()).add(node.address)
        return declared, commands

    def _named_by_commands(self, instance: Instance) -> list[str]:
        paths: list[str] = []
        for block in instance.block.blocks:
            on_destroy = block.expression("when") in (Name("destroy"), Literal("destroy"))
            if block.type == "provisioner" and block.labels == ("local-exec",) and not on_destroy:
                given = instance.evaluator.binding({"self": instance}).arguments(block)
                command = text_of(given.get("command"))
                if not _ONLY_READS.match(command):
                    words = _WORD.findall(command) + texts_in(given.get("environment"))
                    paths += [self._absolute(word, text_of(given.get("working_dir") or ".")) for word in words]
        return paths
