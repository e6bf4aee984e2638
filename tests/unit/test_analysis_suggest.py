import json
from pathlib import Path

import pytest

from support.modules import CLUSTER, places, provider_sources, suggested, targets, write
from tfstages.authoring.suggest import suggest
from tfstages.config.load import load

NAMESPACE = 'resource "kubernetes_namespace_v1" "n" {\n  metadata { name = "n" }\n}\n'
WIDGET = """\
resource "kubernetes_manifest" "widget" {
  manifest = { apiVersion = "example.com/v1", kind = "Widget" }
}
"""
CRD_YAML = "kind: CustomResourceDefinition\nspec:\n  group: example.com\n  names:\n    kind: Widget\n"


def test_a_root_without_hazards_is_one_stage(tmp_path):
    assert targets(suggested(tmp_path, NAMESPACE)) == []


def test_the_example_needs_three_stages():
    example = Path(__file__).parents[2] / "examples" / "kubernetes"
    assert targets(suggest(example)) == [
        ["terraform_data.cluster"],
        ["helm_release.settings", "kubernetes_manifest.widget_crd"],
    ]


def test_a_provider_is_followed_through_locals_outputs_and_passed_aliases(tmp_path):
    suggestion = suggested(
        tmp_path,
        {
            "main.tf": """\
                module "eks" { source = "./eks" }
                locals { host = module.eks.endpoint }
                provider "kubernetes" {
                  alias = "main"
                  host  = local.host
                }
                module "apps" {
                  source    = "./apps"
                  providers = { kubernetes = kubernetes.main }
                }
                """,
            "eks/main.tf": """\
                resource "aws_eks_cluster" "this" {}
                resource "aws_eks_node_group" "this" {}
                output "endpoint" { value = aws_eks_cluster.this.endpoint }
                """,
            "apps/main.tf": 'module "inner" { source = "./inner" }',
            "apps/inner/main.tf": NAMESPACE,
        },
    )
    assert targets(suggestion) == [["module.eks"]]
    assert places(suggestion.stages[0]) == {("provider", "main.tf", 5)}
    assert "main.tf:5" in suggestion.text
    assert provider_sources(tmp_path) == {"module.eks.aws_eks_cluster.this"}


def test_a_module_that_holds_both_sides_is_split(tmp_path):
    files = {"main.tf": 'module "all" { source = "./all" }', "all/main.tf": CLUSTER + NAMESPACE}
    assert targets(suggested(tmp_path, files)) == [["module.all.terraform_data.cluster"]]


def test_a_provider_that_nothing_uses_needs_no_stage(tmp_path):
    assert targets(suggested(tmp_path, CLUSTER)) == []


def test_a_cloud_provider_configured_from_a_known_attribute_needs_no_stage(tmp_path):
    text = """\
        resource "terraform_data" "region" { input = "eu-west-1" }
        provider "aws" { region = terraform_data.region.input }
        resource "aws_vpc" "main" {}
        """
    assert targets(suggested(tmp_path, text)) == []


@pytest.mark.parametrize(
    "reader",
    [
        'config_path = "kube/config"',
        "config_path = local.path",
        'config_paths = [abspath("${path.root}/kube/../kube/config")]',
        "host = yamldecode(file(local.path)).server",
        "host = data.local_file.read.content",
    ],
)
@pytest.mark.parametrize(
    "writer",
    [
        'resource "local_file" "w" { filename = local.path }',
        'resource "kind_cluster" "w" { kubeconfig_path = "./kube/config" }',
        'resource "null_resource" "w" {\n provisioner "local-exec" { command = "k3d get >${local.path}" }\n}',
    ],
)
def test_a_provider_that_reads_a_written_file(tmp_path, reader, writer):
    text = f"""\
locals {{ path = "${{path.module}}/kube/config" }}
provider "kubernetes" {{ {reader} }}
data "local_file" "read" {{ filename = local.path }}
{writer}
{NAMESPACE}"""
    address = writer.split('"')[1] + ".w"
    suggestion = suggested(tmp_path, text)
    assert targets(suggestion) == [[address]]
    assert ("file", "main.tf", 2) in places(suggestion.stages[0])
    assert provider_sources(tmp_path) == {address}


def test_paths_from_a_variable_without_a_value_are_compared_by_name(tmp_path):
    text = """\
variable "dir" {}
variable "other" {}
resource "kind_cluster" "c" {}
resource "local_file" "mine" {
  filename = "${var.dir}/config"
  content  = kind_cluster.c.kubeconfig
}
resource "local_file" "other" { filename = "${var.other}/config" }
provider "kubernetes" { config_path = "${var.dir}/config" }
"""
    reasons = suggested(tmp_path, text + NAMESPACE).stages[0].reasons
    assert [reason.message.split()[-1] for reason in reasons] == ["local_file.mine"]
    assert provider_sources(tmp_path) == {"local_file.mine", "kind_cluster.c"}


def test_a_kubectl_command_does_not_write_its_kubeconfig(tmp_path):
    text = """\
provider "kubernetes" { config_path = "config" }
resource "null_resource" "r" {
  provisioner "local-exec" { command = "kubectl --kubeconfig config get nodes" }
}
"""
    assert targets(suggested(tmp_path, text + NAMESPACE)) == []


def test_a_data_source_needs_its_cluster_and_a_count_needs_what_defers_the_read(tmp_path):
    text = """\
data "kubernetes_all_namespaces" "early" {}
data "kubernetes_all_namespaces" "late" { depends_on = [kubernetes_namespace_v1.n] }
resource "terraform_data" "a" { count = length(data.kubernetes_all_namespaces.early.namespaces) }
resource "terraform_data" "b" { count = length(data.kubernetes_all_namespaces.late.namespaces) }
"""
    suggestion = suggested(tmp_path, text + CLUSTER + NAMESPACE)
    assert targets(suggestion) == [["terraform_data.cluster"], ["kubernetes_namespace_v1.n"]]
    assert ("data", "main.tf", 1) in places(suggestion.stages[0])
    assert places(suggestion.stages[1]) == {("count", "main.tf", 4)}


def test_a_nested_block_has_known_and_computed_attributes(tmp_path):
    text = 'resource "terraform_data" "a" {{ count = length(kubernetes_namespace_v1.n.metadata[0].{}) }}\n'
    assert targets(suggested(tmp_path, NAMESPACE + text.format("name"))) == []
    assert targets(suggested(tmp_path, NAMESPACE + text.format("uid"))) == [["kubernetes_namespace_v1.n"]]


@pytest.mark.parametrize(
    ("address", "body"),
    [
        ("kubernetes_manifest.crd", 'manifest = yamldecode(file("chart/crds/widget.yaml"))'),
        ("kubectl_manifest.crd", f"yaml_body = <<EOF\n{CRD_YAML}x: ${{terraform_data.cluster.id}}\nEOF"),
        ("helm_release.operator", 'chart = "${path.module}/chart"'),
    ],
)
def test_a_custom_resource_comes_after_its_definition(tmp_path, address, body):
    kind, name = address.split(".")
    helm = 'provider "helm" {\n  kubernetes { host = terraform_data.cluster.output }\n}\n'
    kubectl = 'provider "kubectl" { host = terraform_data.cluster.output }\n'
    files = {
        "main.tf": WIDGET + CLUSTER + helm + kubectl + f'resource "{kind}" "{name}" {{\n{body}\n}}\n',
        "chart/Chart.yaml": "name: operator\n",
        "chart/crds/widget.yaml": CRD_YAML,
    }
    suggestion = suggested(tmp_path, files)
    assert targets(suggestion) == [["terraform_data.cluster"], [address]]
    assert ("manifest", "main.tf", 1) in places(suggestion.stages[0])
    assert places(suggestion.stages[1]) == {("crd", "main.tf", 1)}


def test_which_remote_chart_has_a_definition_is_left_for_the_run_to_find(tmp_path):
    charts = 'resource "helm_release" "a" { chart = "cert-manager" }\nresource "helm_release" "b" { chart = "redis" }\n'
    suggestion = suggested(tmp_path, WIDGET.replace("example.com", "cert-manager.io") + charts)
    assert targets(suggestion, last="auto") == []
    assert "Its CRD must be installed first" in suggestion.warnings[0]


def test_a_definition_that_is_nowhere_is_a_warning_and_a_built_in_kind_is_not(tmp_path):
    (warning,) = suggested(tmp_path, WIDGET).warnings
    assert warning.startswith("main.tf:1: kubernetes_manifest.widget has the kind Widget")
    assert suggested(tmp_path, WIDGET.replace("example.com", "rbac.authorization.k8s.io")).warnings == ()


def test_a_set_type_makes_unknown_members_unknown_keys(tmp_path):
    files = {
        "main.tf": 'resource "x_y" "a" {}\nmodule "m" {\n  source = "./m"\n  ids = [x_y.a.id, "k"]\n}\n',
        "m/main.tf": 'variable "ids" { type = set(string) }\nresource "x_y" "b" { count = length(var.ids) }\n',
    }
    assert places(suggested(tmp_path, files).stages[0]) == {("count", "m/main.tf", 2)}
    files["m/main.tf"] = files["m/main.tf"].replace("set(", "list(")
    assert targets(suggested(tmp_path, files)) == []


def test_variable_files_decide_whether_a_hazard_is_switched_on(tmp_path):
    text = """\
        variable "on" { default = false }
        resource "x_y" "a" {}
        resource "x_y" "b" { count = var.on ? x_y.a.size : 0 }
        """
    assert targets(suggested(tmp_path, text)) == []
    assert targets(suggested(tmp_path, {"prod.auto.tfvars": "on = true"})) == [["x_y.a"]]


def test_a_long_chain_needs_a_stage_for_each_link(tmp_path):
    links = [f'resource "x_y" "r{n + 1}" {{ count = x_y.r{n}[0].size }}\n' for n in range(30)]
    aliases = [f"locals {{ l{n + 1} = local.l{n} }}\n" for n in range(600)]
    first = 'resource "x_y" "a" {}\nlocals { l0 = x_y.a.size }\nresource "x_y" "r0" { count = local.l600 }\n'
    suggestion = suggested(tmp_path, "".join([*reversed(links + aliases), first]))
    assert targets(suggestion) == [["x_y.a"], *([f"x_y.r{n}"] for n in range(30))]


def test_a_module_is_not_named_whole_after_an_earlier_stage_pulled_part_of_it_in(tmp_path):
    files = {
        "main.tf": """\
            module "m" {
              source = "./m"
              size   = x_y.a.size
            }
            resource "x_y" "a" { input = module.m.base }
            resource "x_y" "z" { count = module.m.made }
            """,
        "m/main.tf": """\
            variable "size" {}
            resource "x_y" "base" {}
            resource "x_y" "grown" { count = var.size }
            output "base" { value = x_y.base.id }
            output "made" { value = x_y.grown[0].size }
            """,
    }
    assert targets(suggested(tmp_path, files)) == [["x_y.a"], ["module.m.x_y.grown"]]


def test_installed_modules_are_read_and_others_are_reported(tmp_path):
    main = 'module "eks" { source = "org/eks/aws" }\nprovider "kubernetes" { host = module.eks.host }\n' + NAMESPACE
    suggestion = suggested(tmp_path, main)
    assert targets(suggestion, last="auto") == [["module.eks"]]
    assert "main.tf:1: module.eks is not installed" in suggestion.warnings[0]

    manifest = {"Modules": [{"Key": "eks", "Dir": ".terraform/modules/eks"}]}
    files = {
        ".terraform/modules/modules.json": json.dumps(manifest),
        ".terraform/modules/eks/main.tf": 'output "host" { value = "https://fixed" }',
    }
    suggestion = suggested(tmp_path, files)
    assert (targets(suggestion), suggestion.warnings) == ([], ())


def test_text_from_the_configuration_stays_text(tmp_path):
    folder = tmp_path / "it's: #1"
    text = """\
        module "m" {
          source   = "./m"
          for_each = toset(["a: b #'\\"\\n- c"])
        }
        """
    inner = 'resource "x_y" "null" {}\nresource "x_y" "b" { count = x_y.null.size }\n'
    write(folder, {"main.tf": text, "m/a\nbinary: \x1b[2J.tf": inner})
    suggestion = suggest(folder, dir_key=folder.name)
    (tmp_path / "stages.yaml").write_text(suggestion.text)
    loaded = load(str(tmp_path / "stages.yaml"))
    assert loaded.binary is None
    assert "\x1b" not in suggestion.text
    assert loaded.roots[""].dir == str(folder)
    assert loaded.stages[0].name == "null"
    assert [target.text for target in loaded.stages[0].targets] == ['module.m["a: b #\'\\"\\n- c"].x_y.null']
