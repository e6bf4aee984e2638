"""An approved file also pins what its plans could not show: the code behind unknown values, and where changes go."""

import pytest

from support.stack import data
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
    ("main.tf", "://", ":/", "input was not known at review"),
    ("main.tf", '"https"', '"http"', "input was not known at review"),
    ("main.tf", '"/index"', '"/admin"', "input was not known at review"),
    ("main.tf", "default = 80", "default = 22", "depends on var.port, which has changed"),
    ("main.tf", "true reviewed", "true other", "its provisioners are not those reviewed"),
    ("main.tf", '"shop"', '"bank"', "terraform_data.page: input was not known at review"),
    ("main.tf", "url-", "uri-", "output.url: value was not known at review"),
    ("named/main.tf", "}-$", "}+$", "terraform_data.page: input was not known at review"),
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


@pytest.mark.parametrize(
    ("now", "found"),
    [
        (
            [Destination("aws", account="1", region="us-east-1")],
            ["the aws region was eu-west-1 at review, and is now us-east-1"],
        ),
        ([Destination("aws", account="2")], ["the aws account was 1 at review, and is now 2"]),
        ([Destination("kubernetes", host="test:443")], ["the kubernetes host was prod at review, and is now test"]),
        ([Destination("aws", profile="deploy"), Destination("kubernetes", context="ci", host="prod:8443")], []),
        ([Destination("kubernetes", host="prod"), Destination("kubernetes", host="known-only-now")], []),
    ],
)
def test_another_destination_is_a_difference(now, found):
    reviewed = [Destination("aws", account="1", region="eu-west-1"), Destination("kubernetes", "prod", "prod:443")]
    assert list(destinations.differences(reviewed, now)) == found
