"""Finds Kubernetes custom resources, and the resources that install their definitions (CRDs)."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from tfstages.analysis.graph import Kind
from tfstages.analysis.scope import Instance, World
from tfstages.analysis.values import Opaque, Value, get, options, text_of

_BODIES = {"kubernetes_manifest": "manifest", "kubectl_manifest": "yaml_body"}
_DEFINITION = "CustomResourceDefinition"
# Not every group under k8s.io is built in: some, such as gateway.networking.k8s.io, come from CRDs.
_BUILT_IN = re.compile(
    r"[^.]*|(?!autoscaling\.)[^.]+\.k8s\.io|(?:rbac\.authorization|(?:flowcontrol|internal)\.apiserver)\.k8s\.io"
)


class CustomKind(NamedTuple):
    """The API group and kind of a custom resource."""

    group: str
    kind: str  # empty if we cannot tell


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
    """Searches manifests and Helm releases for the one that installs a CRD."""

    def __init__(self, world: World) -> None:
        self.world = world

    def installers(self, custom: CustomKind) -> set[str]:
        """Return the resources with a manifest or a local chart that defines this kind."""
        return {instance.node.address for instance in self._candidates if self._defines(instance, custom)}

    @cached_property
    def _candidates(self) -> list[Instance]:
        nodes = (node for node in self.world.graph.values() if node.kind is Kind.MANAGED)
        return [one for node in nodes if node.type in (*_BODIES, "helm_release") for one in self.world.instances(node)]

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
