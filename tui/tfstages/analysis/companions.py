"""Finds companions: resources that a cluster needs in order to work, although it does not refer to them.

Targeting a cluster pulls in its subnet but not the subnet's route, and not the cluster's node pools. An untargeted
apply creates all of them together, so the missing dependency only shows once the apply is split into stages.
"""

import re
from collections.abc import Iterable

from tfstages.analysis.graph import Graph, Kind, Node

_TYPES = re.compile(
    r".*_(?:node_?(?:group|pool)|fargate_profile|autoscaling_group"
    r"|route|route_table|router|router_nat|(?:internet|nat|service)_gateway|vpc_endpoint"
    r"|(?:route_table|gateway|security_group|public_ip|access_policy)_association"
    r"|security_(?:group_)?(?:ingress_|egress_)?rule|firewall"
    r"|access_entry|role_policy(?:_attachment)?|role_assignment|iam_(?:member|binding))"
)


def companions(graph: Graph, applied: set[str], candidates: Iterable[str]) -> dict[str, str]:
    """Return the companions among `candidates`, each mapped to the resource that it attaches to.

    A companion has one of the types above and refers to a resource in `applied`, or to one that another companion
    brings in.
    """
    hosts = {
        address: graph.reach(graph[address].reads, _through_values)
        for address in sorted(candidates)
        if graph[address].kind is Kind.MANAGED and _TYPES.fullmatch(graph[address].type)
    }
    found: dict[str, str] = {}
    while True:
        resources = {address for address in applied if graph[address].is_applied}
        new = {
            address: min(hosts[address] & resources)
            for address in hosts
            if address not in applied and hosts[address] & resources
        }
        if not new:
            return found
        found |= new
        applied = applied | graph.reach(new)


def _through_values(node: Node) -> set[str]:
    return node.reads if node.kind is Kind.VALUE else set()
