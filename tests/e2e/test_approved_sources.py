"""An approved file also pins what its plans could not show: the code behind unknown values, and where changes go."""

import pytest

from support.postgresql import postgresql_lab
from support.stack import data
from tfstages.analysis import modules, sources
from tfstages.analysis.graph import Graph
from tfstages.analysis.scope import Deployed, World
from tfstages.model import destinations
from tfstages.model.destinations import Destination

MAIN = """
variable "port" { default = 80 }
variable "other" { default = 1 }
locals {
  scheme = "https"
  unused = 1
}
resource "terraform_data" "host" {}
resource "terraform_data" "site" {
  for_each = { web = "/index" }
  input    = "${local.scheme}://${terraform_data.host.id}:${var.port}${each.value}"
  provisioner "local-exec" { command = "true reviewed" }
}
resource "terraform_data" "page" {
  input = templatefile("${path.module}/page.tpl", { id = terraform_data.host.id, name = module.named.name })
}
module "named" {
  source = "./named"
  prefix = "shop"
  id     = terraform_data.host.id
}
output "url" { value = "url-${terraform_data.host.id}" }
"""
MODULE = """
variable "prefix" {}
variable "id" {}
output "name" { value = "${var.prefix}-${var.id}" }
"""
EDITS = [
    ("main.tf", "://", ":/", "input could not be shown at review"),
    ("main.tf", '"https"', '"http"', "input could not be shown at review"),
    ("main.tf", '"/index"', '"/admin"', "input could not be shown at review"),
    ("main.tf", "default = 80", "default = 22", "depends on var.port, which has changed"),
    ("main.tf", "true reviewed", "true other", "its provisioners are not those reviewed"),
    ("main.tf", '"shop"', '"bank"', "terraform_data.page: input could not be shown at review"),
    ("main.tf", "url-", "uri-", "output.url: value could not be shown at review"),
    ("named/main.tf", "}-$", "}+$", "terraform_data.page: input could not be shown at review"),
    ("page.tpl", "Hello", "Bye", "depends on page.tpl, which has changed"),
]


@pytest.mark.both_engines
def test_an_edit_that_no_plan_shows_is_refused_and_one_that_changes_nothing_is_not(stack):
    files = {"main.tf": MAIN, "named/main.tf": MODULE, "page.tpl": "Hello ${id} ${name}"}
    for name, text in files.items():
        stack.write(name, text)
    stack.stages(all="rest")
    stack.run("plan", "--out", approved := stack.folder / "approved.json")
    for name, old, new, difference in EDITS:
        stack.write(name, files[name].replace(old, new))
        assert difference in stack.run("apply", "--approved", approved, code=3).stderr, old
        stack.write(name, files[name])
    assert not stack.state()
    harmless = MAIN.replace("unused = 1", "unused = 2 # a comment").replace("default = 1", "default = 2")
    stack.write("main.tf", harmless.replace("{ id = ", "{\n id =   "))
    stack.run("apply", "--approved", approved)
    assert len(stack.state()) == 3


def test_a_removed_blocks_provisioner_is_pinned(stack):
    removed = """removed {
      from = terraform_data.a
      lifecycle { destroy = true }
      provisioner "local-exec" {
        when    = destroy
        command = "true %s"
      }
    }"""
    stack.stages(all="rest")
    stack.configure(data("a"))
    stack.apply()
    stack.configure(removed % "reviewed")
    stack.run("plan", "--out", approved := stack.folder / "approved.json")
    stack.configure(removed % "other")
    assert "its provisioners are not" in stack.run("apply", "--approved", approved, code=3).stderr
    assert stack.state()


SERVERS = """
variable "password" { default = "for planning" }
variable "prod" { default = "localhost" }
provider "postgresql" {
  alias    = "prod"
  host     = var.prod
  username = "tester"
  password = var.password
  sslmode  = "disable"
}
"""
LATE_SERVER = """
resource "terraform_data" "server" { input = "127.0.0.1" }
provider "postgresql" {
  alias    = "late"
  host     = terraform_data.server.output
  username = "tester"
  sslmode  = "disable"
}
resource "postgresql_role" "late" {
  provider = postgresql.late
  name     = "late"
}
resource "postgresql_role" "new" {
  name = "new"
}
"""
OLD_ROLE = 'resource "postgresql_role" "old" {\n provider = postgresql.prod\n name = "old"\n}\n'


def test_a_change_goes_only_to_the_server_that_was_reviewed(tmp_path, engine_name):
    with postgresql_lab(tmp_path, engine_name) as lab:
        lab.write("main.tf", SERVERS + OLD_ROLE)
        lab.stages(all="rest")
        lab.apply()
        lab.write("main.tf", reviewed := SERVERS + LATE_SERVER)
        lab.stages(server="terraform_data.server", roles="rest")
        lab.run("plan", "--out", approved := tmp_path / "approved.json")
        for old, new, difference in [
            ('name = "new"', 'name = "new"\n provider = postgresql.prod', "role.new: it has another provider"),
            ("terraform_data.server.output", '"localhost"', "role.late: it has another provider"),
            ("= var.prod", '= "127.0.0.1"', "role.old: it has another provider"),
            ('"localhost"', '"127.0.0.1"', "the host of provider.postgresql.prod was localhost at review"),
        ]:
            lab.write("main.tf", reviewed.replace(old, new))
            assert difference in lab.run("apply", "--approved", approved, code=3).stderr, old
        roles = "select rolname from pg_roles where rolname in ('old', 'new', 'late') order by 1"
        assert lab.sql(roles) == ["old"]
        lab.write("main.tf", reviewed)
        lab.run("apply", "--approved", approved, "--var", "password=for applying")
        assert lab.sql(roles) == ["late", "new"]


HELM = """
variable "host" {}
variable "token" {}
resource "helm_release" "app" {}
provider "helm" {
  kubernetes %s {
    host  = var.host
    token = var.token
  }
}
"""


@pytest.mark.parametrize("sign", ["", "="], ids=["a block", "an object"])
def test_a_nested_host_is_pinned_and_the_token_beside_it_is_not(tmp_path, sign):
    (tmp_path / "main.tf").write_text(HELM % sign)
    world = World(Graph(modules.load(tmp_path, "Terraform")), {}, Deployed("default", lambda address: None))
    assert sources.of_provider(world, "helm_release.app", None).variables == {"host"}


PROD, TEST = Destination("aws", account="1", region="eu-west-1"), Destination("aws", account="2", region="eu-west-1")
CLUSTER = Destination("kubernetes", "prod", "prod:443")


@pytest.mark.parametrize(
    ("now", "found"),
    [
        (
            {"a": Destination("aws", region="us-east-1")},
            ["the region of a was eu-west-1 at review, and is now us-east-1"],
        ),
        (
            {"a": TEST, "b": PROD},
            ["the account of a was 1 at review, and is now 2", "the account of b was 2 at review, and is now 1"],
        ),
        ({"k": Destination("kubernetes", host="test:443")}, ["the host of k was prod at review, and is now test"]),
        ({"a": Destination("aws", profile="deploy"), "k": Destination("kubernetes", "ci", "prod:8443")}, []),
        ({"k": CLUSTER, "late": Destination("kubernetes", host="known-only-now")}, []),
    ],
)
def test_another_destination_is_a_difference(now, found):
    assert list(destinations.differences({"a": PROD, "b": TEST, "k": CLUSTER}, now)) == found
