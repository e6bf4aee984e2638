"""Resources that a cluster does not work without, although nothing refers to them.

A target pulls in a subnet but not its route, and a cluster but not its nodes. One untargeted apply hides that.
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
    """Those of `candidates` that attach to something in `applied`, or to another companion, each with that host."""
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
