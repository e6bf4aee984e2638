"""The engines themselves say which counts are unknown, and that the suggested stages get past them."""

import json
import os
import subprocess

import pytest

from support.modules import write
from support.tools import engine_path
from tfstages.authoring.suggest import suggest

COMMON = """\
resource "terraform_data" "a" { input = "x" }
resource "terraform_data" "pair" { count = 2 }
resource "terraform_data" "keyed" { for_each = toset(["p", "q"]) }
locals {
  id    = terraform_data.a.id
  ids   = terraform_data.pair[*].id
  mixed = { known = "k", unknown = local.id }
}
"""

CHILD = """\
variable "text" { default = "" }
resource "terraform_data" "inner" { input = var.text }
output "given" { value = var.text }
output "made" { value = terraform_data.inner.output }
"""

KNOWN = [
    "count = length(terraform_data.a.input)",
    "count = length(terraform_data.pair)",
    "count = length(local.ids)",
    "count = length(concat(local.ids, [local.id]))",
    "count = length(keys(local.mixed))",
    "count = length(values(local.mixed))",
    "count = length(local.mixed.known)",
    'count = length(local.mixed["known"])',
    "count = length([for id in local.ids : upper(id)])",
    "count = length(slice(local.ids, 0, 1))",
    'count = length(coalesce("k", local.id))',
    "count = length(coalescelist(local.ids, []))",
    "count = true ? 1 : length(local.id)",
    "count = local.mixed != null ? 1 : 0",
    'count = length(try(local.mixed.known, ""))',
    "count = length(module.child.given)",
    'count = length(lookup(local.mixed, "known", ""))',
    'count = false && local.id == "" ? 1 : 0',
    "count = local.ids == [] ? 0 : 1",
    "for_each = local.mixed",
    "for_each = tomap(local.mixed)",
    "for_each = merge(local.mixed, { more = local.id })",
    "for_each = terraform_data.keyed",
    "for_each = { for key, made in terraform_data.keyed : key => made.id }",
    "for_each = { for index, id in local.ids : index => id }",
    "for_each = toset(keys(terraform_data.keyed))",
]

# The engine knows these too, but reading cannot prove it.
GUESSED = [
    "count = length(flatten([local.ids, [local.id]]))",
    'count = length(element(["k", local.id], 0))',
    'count = contains(["k", local.id], "k") ? 1 : 0',
    'for_each = zipmap(["p", "q"], local.ids)',
]

UNKNOWN = [
    "count = length(terraform_data.a.output)",
    'count = local.id == "" ? 0 : 1',
    "count = terraform_data.a.output != null ? 1 : 0",
    'count = true && local.id == "" ? 1 : 0',
    "count = length(compact(local.ids))",
    "count = length(distinct(local.ids))",
    'count = length(split("-", local.id))',
    'count = length([for id in local.ids : id if id != ""])',
    "count = length(try(local.ids, []))",
    "count = can(local.mixed.unknown) ? 1 : 0",
    'count = length(lookup(local.mixed, "unknown", ""))',
    "count = length(module.child.made)",
    "for_each = toset(local.ids)",
    "for_each = { (local.id) = 1 }",
    "for_each = { for id in local.ids : id => 1 }",
    "for_each = toset([for made in terraform_data.keyed : made.id])",
    "for_each = jsondecode(jsonencode(local.mixed))",
]

CHAIN = """\
resource "terraform_data" "a" { input = 2 }
module "first" {
  source   = "./sized"
  for_each = toset(["p", "q"])
  size     = terraform_data.a.output
}
module "second" {
  source = "./sized"
  count  = module.first["p"].made
  size   = 1
}
resource "terraform_data" "follower" { count = length(module.second) }
"""

SIZED = """\
variable "size" {}
resource "terraform_data" "seed" {
  count = var.size
  input = 1
}
resource "terraform_data" "grown" {
  count = terraform_data.seed[0].output
  input = 1
}
output "made" { value = terraform_data.grown[0].output }
"""


@pytest.fixture(params=["terraform", "tofu"])
def engine(request, tmp_path):
    def run(*arguments):
        env = {"PATH": os.defpath, "HOME": str(tmp_path), "CHECKPOINT_DISABLE": "1"}
        command = [engine_path(request.param), *arguments]
        return subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=60)

    return run


def refused_places(result):
    diagnostics = [json.loads(line).get("diagnostic") for line in result.stdout.splitlines()]
    errors = [found for found in diagnostics if found and found["severity"] == "error"]
    assert {error["summary"] for error in errors} <= {"Invalid count argument", "Invalid for_each argument"}
    return {(error["range"]["filename"], error["range"]["start"]["line"]) for error in errors}


def apply_stages(engine, stages):
    for stage in stages:
        targets = (f"-target={target}" for target in stage.targets if target not in ("rest", "auto"))
        result = engine("apply", "-auto-approve", *targets)
        assert result.returncode == 0, result.stderr
    assert engine("plan", "-detailed-exitcode").returncode == 0


def test_the_engine_refuses_exactly_the_lines_that_suggest_names(engine, tmp_path):
    cases = KNOWN + GUESSED + UNKNOWN
    lines = [f'resource "terraform_data" "case_{number}" {{ {case} }}\n' for number, case in enumerate(cases)]
    call = 'module "child" {\n  source = "./child"\n  text = "abc"\n}\n'
    write(tmp_path, {"main.tf": COMMON + call, "cases.tf": "".join(lines), "child/main.tf": CHILD})
    engine("init")
    stages, warnings = (suggestion := suggest(tmp_path)).stages, suggestion.warnings

    assert {cases[int(warning.split(":")[1]) - 1] for warning in warnings} == set(GUESSED)
    assert {cases[line - 1] for _, line in refused_places(engine("plan", "-json"))} == set(UNKNOWN)
    assert {cases[reason.line - 1] for reason in stages[0].reasons} == set(UNKNOWN)
    assert len(stages) == 2
    apply_stages(engine, stages)


def test_every_target_of_a_chain_through_keyed_modules_is_usable_and_unknown_keys_are_left_to_the_run(engine, tmp_path):
    write(tmp_path, {"main.tf": CHAIN, "sized/main.tf": SIZED})
    engine("init")
    *named, last = suggest(tmp_path).stages
    assert (len(named), last.targets) == (3, ("auto",))

    for stage in named:
        assert refused_places(engine("plan", "-json")) <= {(reason.file, reason.line) for reason in stage.reasons}
        result = engine("apply", "-auto-approve", *(f"-target={target}" for target in stage.targets))
        assert result.returncode == 0 and "Creation complete" in result.stdout
