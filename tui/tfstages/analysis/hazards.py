"""Finds hazards: places where something can only be planned or applied after an earlier apply."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tfstages.analysis import providers
from tfstages.analysis.files import FILE_TYPES, Writers
from tfstages.analysis.graph import Kind, Node
from tfstages.analysis.manifests import Definitions, custom_kinds
from tfstages.analysis.scope import World
from tfstages.analysis.values import GUESS, all_waits, guessed, shape_waits, text_of
from tfstages.hcl import syntax
from tfstages.hcl.syntax import Place
from tfstages.model.first_plan import FirstPlan

_CLUSTER_PROVIDERS = ("kubernetes", "helm", "kubectl", "kustomization", "flux")
_CLUSTER_TYPES = re.compile(r".*(?:eks|container|kubernetes|kind|k3d|minikube|rke|lke|k8s|containerengine)_cluster")
_RENDERING_TYPES = re.compile(r"helm_template|kubectl_(?:file|path)_documents|kubectl_filename_list|kustomization_.*")


class Hazard(NamedTuple):
    """An ordering constraint: the block at `address` must be in a later stage than the resource `needs`."""

    kind: str  # provider, file, count, for_each, data, manifest or crd
    address: str
    needs: str
    place: Place
    cause: str  # the start of a sentence, which callers complete by appending `needs`
    is_certain: bool = True
    is_for_cluster: bool = False  # `needs` is a cluster, or something required to connect to one


class Doubt(NamedTuple):
    """A note for the user about something that the analysis had to guess or could not resolve."""

    kind: str
    place: Place
    message: str


def _only_renders(data_source: Node) -> bool:
    """Return whether a data source only renders files or charts to text, without calling the cluster."""
    validates = data_source.block and data_source.block.expression("validate") not in (None, syntax.Literal(False))
    return bool(_RENDERING_TYPES.fullmatch(data_source.type)) and not validates


class Hazards:
    """Searches a whole configuration when constructed, leaving the results in `found` and `doubts`."""

    def __init__(self, world: World, first_plan: FirstPlan | None = None) -> None:
        self.world, self.graph = world, world.graph
        self.found: list[Hazard] = []
        self.doubts: list[Doubt] = []
        self._writers, self._definitions = Writers(world), Definitions(world)
        self._provider_hazards: dict[tuple[str, bool], list[Hazard]] = {}
        for node in self.graph.values():
            if node.is_targetable or node.kind is Kind.CALL:
                self.found += dict.fromkeys(self._of(node))
        if first_plan:
            self._settle(first_plan)

    def _settle(self, plan: FirstPlan) -> None:
        """Replace what was read about counts and keys by what the engine found, as far as it could see."""
        blocked = {one.address for one in plan.blocked}
        self.found = [
            one
            for one in self.found
            if one.kind not in ("count", "for_each")
            or (one.address in plan.waiting - blocked or (one.needs in plan.applied and one.address not in blocked))
        ]
        known = {(one.address, one.needs) for one in self.found}
        for address, kind, needed, file, line in plan.blocked:
            cause = f"the engine cannot plan {address} until after"
            new = (needs for needs in needed if (address, needs) not in known and {address, needs} <= self.graph.keys())
            self.found += (Hazard(kind, address, needs, Place(file, line), cause) for needs in new)

    def _of(self, node: Node) -> Iterator[Hazard]:
        yield from self._repetition(node)
        if node.kind is Kind.UNREAD_MODULE:
            message = f"{node.address} is not installed, so it was not analysed. Run init in the root module first."
            self.doubts.append(Doubt("not-analysed", node.place, message))
        elif self.world.instances(node):
            yield from self._through_provider(node)
            yield from self._custom_resource(node)
            yield from self._file_read(node)

    def _repetition(self, node: Node) -> Iterator[Hazard]:
        """Yield the hazards of a `count` or `for_each` that is unknown until apply."""
        argument = next((name for name in ("count", "for_each") if node.block and name in node.block.attributes), "")
        if not (node.block and argument):
            return
        waits: set[str] = set()
        for scope in self.world.scopes(node.module):
            given = scope.expansion(node.name).given
            # for_each rejects a list, but a variable's type may convert it to a set, whose members must all be known.
            own = all_waits(given) if isinstance(given, list) else shape_waits(given)
            waits |= guessed(own) if scope.may_not_exist else own
        proven = {name for name in waits if not name.startswith(GUESS)}
        cause = f"the {argument} of {node.address} {'is' if proven else 'may be'} unknown until after"
        for needs in self.graph.latest((proven or {name.removeprefix(GUESS) for name in waits}) - {node.address}):
            yield Hazard(argument, node.address, needs, node.block.attributes[argument].place, cause, bool(proven))

    def _is_read_while_planning(self, node: Node) -> bool:
        return node.kind is Kind.DATA and not all(instance.all_waits() for instance in self.world.instances(node))

    def _through_provider(self, node: Node) -> Iterator[Hazard]:
        """Yield the hazards of a block whose provider cannot be configured or cannot connect yet."""
        is_manifest = node.kind is Kind.MANAGED and node.type == "kubernetes_manifest"
        connects_early = is_manifest or (self._is_read_while_planning(node) and not _only_renders(node))
        for_cluster = node.type.split("_")[0] in _CLUSTER_PROVIDERS
        found = [
            hazard._replace(address=node.address)
            for provider in node.providers
            for hazard in self._provider(provider, even_if_known=connects_early or for_cluster)
        ]
        yield from found
        if not connects_early:
            return
        needed = {hazard.needs for hazard in found}
        if for_cluster and not needed:
            # The provider uses the user's own kubeconfig, so only depends_on shows which cluster is meant.
            before = self.world.existing(self.graph.reach([node.address]))
            needed = {address for address in before if _CLUSTER_TYPES.fullmatch(self.graph[address].type)}
        for needs in sorted(needed):
            if is_manifest:
                cause = f"planning {node.address} calls the cluster's API, which is not available until after"
                yield Hazard("manifest", node.address, needs, node.place, cause, is_for_cluster=True)
            else:
                cause = f"{node.address} is read while planning, through a provider that cannot connect until after"
                yield Hazard("data", node.address, needs, node.place, cause, is_for_cluster=for_cluster)

    def _provider(self, address: str, even_if_known: bool) -> list[Hazard]:
        """Return a hazard for each resource that a provider's configuration needs.

        With `even_if_known`, a referenced resource counts even if its attributes are known while planning, because
        the provider cannot connect to it until it exists.
        """
        if (address, even_if_known) not in self._provider_hazards:
            provider = self.graph[address]
            origins = providers.origins(self.world, self._writers, provider)
            name = f"provider {provider.name.removeprefix('provider.')}"
            found = []
            for writer, path in sorted(origins.files.items()):
                place = providers.place_of(self.world, provider, writer, path)
                found.append(Hazard("file", address, writer, place, f"{name} reads {self._shown(path)}, written by"))
            sources = origins.unknown | origins.referenced if even_if_known else origins.unknown
            for source in self.graph.latest(sources - origins.files.keys()):
                place = providers.place_of(self.world, provider, source, None)
                found.append(Hazard("provider", address, source, place, f"{name} is configured from"))
            for_cluster = provider.name.split(".")[1] in _CLUSTER_PROVIDERS
            self._provider_hazards[address, even_if_known] = [one._replace(is_for_cluster=for_cluster) for one in found]
        return self._provider_hazards[address, even_if_known]

    def _shown(self, path: str) -> str:
        return path.removeprefix(f"{self.graph.root.source.folder}/")

    def _custom_resource(self, node: Node) -> Iterator[Hazard]:
        """Yield the hazards of a custom resource whose CRD is installed by this configuration."""
        for custom in sorted({kind for instance in self.world.instances(node) for kind in custom_kinds(instance)}):
            addresses = self._definitions.installers(custom) - {node.address}
            kind = f"has the kind {custom.kind}" if custom.kind else "is a custom resource"
            what = f"{node.address} {kind} ({custom.group})"
            # These look the kind up only during apply, so depending on the CRD's installer is enough.
            is_late = node.type == "kubectl_manifest" or (
                node.kind is Kind.DATA and not self._is_read_while_planning(node)
            )
            if not addresses and not (is_late and node.depends_on):
                message = f"{what}, and no manifest or local chart here defines it. Its CRD must be installed first."
                self.doubts.append(Doubt("crd", node.place, message))
            for needs in sorted(addresses - self.graph.reach([node.address]) if is_late else addresses):
                if node.address not in self.graph.reach([needs]):
                    yield Hazard("crd", node.address, needs, node.place, f"{what}, whose CRD comes from")

    def _file_read(self, node: Node) -> Iterator[Hazard]:
        """Yield the hazards of a data source that reads, while planning, a file that a resource writes."""
        if node.type in FILE_TYPES and self._is_read_while_planning(node):
            for path in sorted({text_of(instance.attribute("filename")) for instance in self.world.instances(node)}):
                for writer in sorted(self._writers.of(path)):
                    if node.address not in self.graph.reach([writer]):
                        cause = f"{node.address} reads {self._shown(path)} while planning, written by"
                        yield Hazard("file", node.address, writer, node.place, cause)
