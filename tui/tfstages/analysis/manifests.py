"""Finds Kubernetes custom resources, and the resources that install their definitions (CRDs)."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from tfstages.analysis.graph import Kind, Node
from tfstages.analysis.scope import Instance, World
from tfstages.analysis.values import Opaque, Value, get, options, text_of

_BODIES = {"kubernetes_manifest": "manifest", "kubectl_manifest": "yaml_body"}
_DEFINITION = "CustomResourceDefinition"
# Not every group under k8s.io is built in: some, such as gateway.networking.k8s.io, come from CRDs.
_BUILT_IN = re.compile(
    r"[^.]*|(?!autoscaling\.)[^.]+\.k8s\.io|(?:rbac\.authorization|(?:flowcontrol|internal)\.apiserver)\.k8s\.io"
)
_COMMON_WORDS = {"io", "k8s", "x-k8s", "com", "org", "dev", "sh", "net", "aws", "example", "networking", "storage"}


class CustomKind(NamedTuple):
    """The API group and kind of a custom resource."""

    group: str
    kind: str  # empty if we cannot tell


class Installers(NamedTuple):
    """The resources that install a CRD. `is_certain` is false if they are a guess."""

    addresses: set[str]
    is_certain: bool


def _documents(instance: Instance) -> Iterator[Value]:
    """Yield each of an instance's manifests, as a dict or as YAML text that may contain placeholders."""
    if instance.node.kind is Kind.DATA:
        if instance.node.type in ("kubernetes_resource", "kubernetes_resources"):
            yield {"apiVersion": instance.attribute("api_version"), "kind": instance.attribute("kind")}
    elif instance.node.type in _BODIES:
        for body in options(instance.attribute(_BODIES[instance.node.type])):
            yield text_of(body) if isinstance(body, Opaque) else body


def _field(document: Value, *path: str) -> str:
    if isinstance(document, str):
        indent = r"[ \t]+" if len(path) > 1 else ""
        found = re.search(rf"""(?:^{indent}|[{{,] ?"){path[-1]}"?: *["']?([^\s"']+)""", document, re.MULTILINE)
        return found[1] if found else ""
    for name in path:
        document = get(document, name)
    return document if isinstance(document, str) else ""


def custom_kinds(instance: Instance) -> set[CustomKind]:
    """Return the kinds that an instance creates or reads, except those built into Kubernetes."""
    kinds = {
        CustomKind(_field(document, "apiVersion").rpartition("/")[0], _field(document, "kind"))
        for document in _documents(instance)
    }
    return {kind for kind in kinds if not _BUILT_IN.fullmatch(kind.group)}


class Definitions:
    """Searches manifests, Helm releases and provisioners for the one that installs a CRD."""

    def __init__(self, world: World) -> None:
        self.world = world

    def installers(self, custom: CustomKind, user: Node) -> Installers:
        """Return the resources that install the CRD for `custom`, a kind that `user` uses.

        If no readable manifest or chart defines the kind, guess among resources whose content we cannot read: those
        that `user` depends on, and charts whose name resembles the API group.
        """
        graph = self.world.graph
        if seen := {instance.node.address for instance in self._candidates if self._defines(instance, custom)}:
            return Installers(seen, is_certain=True)
        unseen = [instance for instance in self._candidates if self._is_unseen(instance)]
        before = graph.reach([user.address]) - {user.address}
        # Leave out the provider's own dependencies: they already exist by the time that it can be used.
        ordered = {instance.node.address for instance in unseen} & before - graph.reach(user.providers)
        words = set(custom.group.split(".")) - _COMMON_WORDS
        named = {
            instance.node.address
            for instance in unseen
            if instance.node.type == "helm_release"
            and any(word in text_of(instance.attribute("chart")) for word in words)
        }
        return Installers(named & ordered or named or ordered, is_certain=False)

    @cached_property
    def _candidates(self) -> list[Instance]:
        nodes = (node for node in self.world.graph.values() if node.is_applied)
        return [
            instance
            for node in nodes
            for instance in self.world.instances(node)
            if node.type in (*_BODIES, "helm_release", "module") or _runs_commands(instance)
        ]

    def _defines(self, instance: Instance, custom: CustomKind) -> bool:
        if instance.node.type == "helm_release":
            return any(
                _DEFINITION in text and custom.group in text and re.search(rf"\b{re.escape(custom.kind)}\b", text)
                for text in self._chart_files(instance)
            )
        return any(
            _field(document, "kind") == _DEFINITION
            and _field(document, "spec", "group") == custom.group
            and (custom.kind in document if isinstance(document, str) else custom.kind in ("", _names_kind(document)))
            for document in _documents(instance)
        )

    def _is_unseen(self, instance: Instance) -> bool:
        """Return whether an instance could install a CRD that we cannot read, as a remote chart could."""
        if instance.node.type == "helm_release":
            texts = self._chart_files(instance)
            return not texts or any(_DEFINITION in text or "dependencies:" in text for text in texts)
        for document in _documents(instance):
            kind = _field(document, "kind")
            return not kind or (kind == _DEFINITION and "." not in _field(document, "spec", "group"))
        return True

    def _chart_files(self, instance: Instance) -> list[str]:
        chart = self.world.graph.root.source.folder / text_of(instance.attribute("chart"))
        try:
            if not (chart / "Chart.yaml").is_file():
                return []
            paths = (path for path in chart.rglob("*") if path.suffix in (".yaml", ".yml") and path.is_file())
            return [path.read_text(encoding="utf-8", errors="replace") for path in paths]
        except OSError:
            return []


def _names_kind(definition: Value) -> str:
    return _field(definition, "spec", "names", "kind")


def _runs_commands(instance: Instance) -> bool:
    return any(block.type == "provisioner" for block in instance.block.blocks)
