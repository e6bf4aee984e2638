"""Shapes that published EKS, GKE, AKS and OKE configurations have."""

import pytest

from support.modules import CLUSTER, suggested, targets

EKS = """\
resource "aws_eks_cluster" "c" { subnet = SUBNET }
provider "helm" { kubernetes = { host = aws_eks_cluster.c.endpoint } }
resource "helm_release" "app" { chart = "app" }
"""
NETWORK = """\
resource "aws_vpc" "v" {}
resource "aws_subnet" "s" { vpc_id = aws_vpc.v.id }
resource "aws_nat_gateway" "n" {}
resource "aws_route_table" "t" { vpc_id = aws_vpc.v.id }
resource "aws_route" "out" {
  route_table_id = aws_route_table.t.id
  nat_gateway_id = aws_nat_gateway.n.id
}
output "subnet" { value = aws_subnet.s.id }
"""
ON_A_MODULE = EKS.replace("SUBNET", "module.vpc.subnet")


def test_a_cluster_comes_with_its_nodes_and_routes_which_it_does_not_refer_to(tmp_path):
    more = """\
resource "aws_eks_node_group" "nodes" { cluster_name = aws_eks_cluster.c.name }
"""
    suggestion = suggested(tmp_path, more + NETWORK + EKS.replace("SUBNET", "aws_subnet.s.id"))
    assert targets(suggestion) == [["aws_eks_node_group.nodes", "aws_route.out"]]


def test_a_network_module_is_named_whole_because_a_subnet_does_not_pull_in_its_routes(tmp_path):
    files = {"main.tf": 'module "vpc" { source = "./vpc" }\n' + ON_A_MODULE, "vpc/main.tf": NETWORK}
    assert targets(suggested(tmp_path, files)) == [["aws_eks_cluster.c", "module.vpc"]]


def test_so_is_one_that_is_not_installed(tmp_path):
    text = 'module "vpc" { source = "org/vpc/aws" }\n' + ON_A_MODULE
    assert targets(suggested(tmp_path, text), last="auto") == [["aws_eks_cluster.c", "module.vpc"]]


def test_nodes_that_wait_for_a_chart_stay_behind_it(tmp_path):
    nodes = """\
resource "aws_eks_node_group" "nodes" {
  cluster_name = aws_eks_cluster.c.name
  depends_on   = [helm_release.app]
}
"""
    assert targets(suggested(tmp_path, nodes + EKS.replace("SUBNET", "null"))) == [["aws_eks_cluster.c"]]


def test_a_stage_for_a_count_takes_only_what_the_count_needs(tmp_path):
    assert targets(suggested(tmp_path, NETWORK + 'resource "x_y" "z" { count = aws_vpc.v.size }')) == [["aws_vpc.v"]]


def test_what_a_target_pulls_in_is_neither_named_nor_given_as_a_reason(tmp_path):
    text = """\
        resource "random_id" "name" {}
        resource "x_cluster" "c" { name = random_id.name.hex }
        data "x_cluster" "c" {
          name       = random_id.name.hex
          depends_on = [x_cluster.c]
        }
        provider "kubernetes" { host = data.x_cluster.c.host }
        resource "kubernetes_secret" "s" {}
        resource "x_y" "z" { count = random_id.name.dec }
        """
    suggestion = suggested(tmp_path, text)
    assert targets(suggestion) == [["x_cluster.c"]]
    assert "provider kubernetes is configured from x_cluster.c" in [r.message for r in suggestion.stages[0].reasons]


@pytest.mark.parametrize(("argument", "kinds"), [("", {"provider"}), ("validate = true", {"provider", "data"})])
def test_rendering_a_chart_does_not_call_the_cluster(tmp_path, argument, kinds):
    text = EKS.replace("SUBNET", "null") + f'data "helm_template" "t" {{ {argument} }}'
    assert {reason.kind for reason in suggested(tmp_path, text).stages[0].reasons} == kinds


@pytest.mark.parametrize("encode", ["yamlencode", "jsonencode"])
def test_the_kind_of_an_encoded_manifest_is_seen_beside_unknown_values(tmp_path, encode):
    text = f"""\
provider "kubectl" {{ host = terraform_data.cluster.output }}
resource "helm_release" "certs" {{ chart = "cert-manager" }}
resource "kubectl_manifest" "issuer" {{
  yaml_body = {encode}({{ apiVersion = "cert-manager.io/v1", kind = "Issuer", spec = terraform_data.cluster.id }})
}}
"""
    suggestion = suggested(tmp_path, text + CLUSTER)
    assert "kubectl_manifest.issuer has the kind Issuer (cert-manager.io)" in suggestion.text
    assert targets(suggestion, last="auto") == [["helm_release.certs", "terraform_data.cluster"]]
