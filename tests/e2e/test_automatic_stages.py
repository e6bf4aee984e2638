"""Roots that one apply cannot deploy, with no stages file, on the real engines."""

import json

import pytest
import yaml

from support.stack import data, run_on_create, traced
from support.terminal import Terminal
from support.tools import engine_path

CHAIN = (
    data("net", traced("net"), input=2),
    data("hosts", traced("hosts"), count="terraform_data.net.output", input=1),
    data("disks", traced("disks"), count="terraform_data.hosts[1].output", input=1),
    data("app", traced("app"), count="terraform_data.disks[0].output"),
    'output "apps" { value = length(terraform_data.app) }',
)
SHORT_CHAIN = (data("net", input=1), data("hosts", count="terraform_data.net.output"))
KEYED = """
resource "terraform_data" "regions" { input = ["eu", "us"] }
module "site" {
  source   = "./site"
  for_each = toset(terraform_data.regions.output)
}
module "dns" {
  source = "./site"
  count  = module.site["eu"].made
}
"""
SITE = """
resource "terraform_data" "seed" { input = 1 }
resource "terraform_data" "grown" {
  count = terraform_data.seed.output
  input = 1
}
output "made" { value = terraform_data.grown[0].output }
"""
WRITER = """
resource "local_file" "size" {
  filename = "${path.module}/size.txt"
  content  = "2"
}
"""


@pytest.fixture
def bare(stack):
    stack.flags = ("--auto-stages",)
    return stack


def rounds(stack):
    return list(stack.board().stages)


@pytest.mark.both_engines
def test_a_chain_of_unknown_counts_goes_up_and_comes_down_in_reverse(bare):
    bare.configure(*CHAIN)
    assert "Invalid count argument" in bare.engine("plan", "-no-color", code=1).stderr
    shown = bare.apply().stdout
    assert "terraform_data.hosts waits for terraform_data.net (main.tf:" in shown
    assert rounds(bare) == ["net", "hosts", "disks", "app"]
    assert bare.trace() == ["+net", "+hosts", "+hosts", "+disks", "+app"]
    assert bare.raw_state()["outputs"]["apps"]["value"] == 1
    bare.assert_converged()
    own = {path.name for path in bare.root.iterdir() if not path.name.startswith((".terraform", "terraform.tfstate"))}
    assert own == {"main.tf", ".tfstages"}

    bare.run("destroy", "--yes")
    assert bare.trace() == ["-app", "-disks", "-hosts", "-hosts", "-net"]
    assert bare.state() == {}


@pytest.mark.both_engines
def test_keyed_modules_go_up_and_their_saved_rounds_do_the_same(bare):
    bare.configure(KEYED)
    bare.write("site/main.tf", SITE)
    bare.apply()
    deployed = bare.state().keys()
    assert len(deployed) == 7
    bare.assert_converged()

    assert bare.run("suggest", "--from-run", "--write").stdout.count("name: ") == 2
    assert yaml.safe_load((bare.root / "stages.yaml").read_text())["stages"][-1]["targets"] == "auto"
    bare.run("destroy", "--yes")
    bare.apply()
    assert bare.state().keys() == deployed


@pytest.mark.both_engines
def test_a_count_is_read_from_a_file_that_the_apply_writes(bare, providers):
    bare.env |= providers
    bare.configure(
        WRITER,
        'data "local_file" "size" { filename = "size.txt" }',
        data("by_source", count="tonumber(data.local_file.size.content)"),
        data("by_function", count="tonumber(file(local_file.size.filename))"),
    )
    bare.apply()
    assert len(bare.state()) == 5
    assert len(rounds(bare)) == 2
    bare.assert_converged()


def test_enabled_on_opentofu_waits_like_a_count(make_stack):
    stack = make_stack("tofu")
    stack.configure(data("flag", input="true"), data("extra", "lifecycle { enabled = terraform_data.flag.output }"))
    stack.apply("--auto-stages")
    assert rounds(stack) == ["flag", "extra"]
    assert stack.state().keys() == {"flag", "extra"}


def test_an_import_waits_for_its_id(bare):
    statement = "import {\n  to = terraform_data.adopted\n  id = terraform_data.maker.output\n}"
    bare.configure(data("maker", input='"made-1"'), data("adopted"), statement)
    bare.apply()
    assert bare.state()["adopted"]["id"] == "made-1"


@pytest.mark.parametrize("count", ['"many"', "null"])
def test_a_count_that_is_wrong_and_not_unknown_applies_nothing(bare, count):
    bare.configure(*SHORT_CHAIN, f"locals {{ n = {count} }}", data("wrong", count="local.n"))
    assert "count = local.n" in bare.apply(code=1).stderr
    assert bare.state() == {}


def test_a_file_that_nothing_writes_is_a_real_error(bare, providers):
    bare.env |= providers
    bare.configure(data("other", run_on_create("true")), 'data "local_file" "lost" { filename = "lost.txt" }')
    assert "lost.txt" in bare.apply(code=1).stderr
    assert bare.state() == {}


def test_a_value_that_stays_unknown_stops_the_run_and_is_named(bare):
    bare.configure(data("never", count='timestamp() == "" ? 0 : 1'))
    said = " ".join(bare.apply(code=1).stderr.split())
    assert "terraform_data.never still waits" in said and "timestamp()" in said


@pytest.mark.fake_engine
def test_a_taint_that_strands_a_dependent_needs_allow_wider_and_the_run_has_a_history(bare):
    bare.configure(*SHORT_CHAIN)
    stream = [json.loads(line) for line in bare.apply("--json").stdout.splitlines()]
    assert [one["name"] for one in [e for e in stream if e["type"] == "rounds_found"][-1]["rounds"]] == ["net", "hosts"]
    before = bare.state()
    assert "terraform_data.hosts" in bare.run("retry", "--taint", "terraform_data.net", "--yes", code=3).stderr
    assert bare.state() == before
    bare.run("retry", "--taint", "terraform_data.net", "--yes", "--allow-wider")
    assert bare.state()["net"]["id"] != before["net"]["id"]
    assert bare.run("history").stdout.count("completed") == 2
    bare.assert_converged()


@pytest.mark.fake_engine
def test_a_rollback_restores_what_two_rounds_changed(bare):
    bare.configure(*SHORT_CHAIN)
    bare.apply()
    before = bare.inputs()
    bare.configure(data("net", input=2), SHORT_CHAIN[1])
    bare.apply()
    assert bare.roll_back("--run") == {"net": "restored", "hosts[1]": "removed"}
    assert bare.inputs() == before


@pytest.mark.fake_engine
def test_unattended_it_takes_the_flag_and_a_mistyped_file_is_never_done_without(one_stack):
    one_stack.configure(*SHORT_CHAIN)
    assert "--auto-stages" in one_stack.apply(code=2).stderr
    assert "prod.yaml" in one_stack.apply("--auto-stages", "-f", "prod.yaml", code=2).stderr
    assert [path.name for path in one_stack.root.iterdir()] == ["main.tf"]


def test_at_a_terminal_apply_needs_no_flag_and_offers_to_save_the_rounds(one_stack):
    (stack := one_stack).configure(*SHORT_CHAIN)
    with Terminal.of(stack, "apply", lines=60) as terminal:
        terminal.wait_for("terraform_data.hosts waits for", "[y/N]")
        terminal.press("y\r", "Stage hosts")
        stack.next_review()
        stack.answer()
        terminal.wait_for("Save these rounds as stages.yaml?")
        assert not (stack.root / "stages.yaml").exists()
        terminal.press("y\r", "Saved as")
        assert terminal.wait_for_exit() == 0
    assert "2 stages: 0 errors" in stack.run("check").stdout


def test_the_engine_settles_what_the_files_leave_open(stack):
    stack.configure(
        data("a", input=1),
        data("known", count='length(element(["k", terraform_data.a.id], 0))'),
        data("unknown", count='length(element(["k", terraform_data.a.id], 1))'),
    )
    stack.stages(all="rest")
    guessed = stack.json("check", "--static")["findings"]
    assert [finding["severity"] for finding in guessed] == ["warning", "warning"]
    (settled,) = stack.json("check", code=2)["findings"]
    assert settled["severity"] == "error" and "terraform_data.unknown" in settled["message"]
    assert [stage["targets"] for stage in stack.json("suggest")["stages"]] == [["terraform_data.a"], ["rest"]]
    assert {path.name for path in stack.root.iterdir()} == {"main.tf", "stages.yaml"}


def test_a_taint_that_changes_a_modules_keys_makes_the_new_instances(bare):
    call = 'module "site" {\n  source = "./site"\n  for_each = toset([terraform_data.key.id])\n}'
    bare.configure(data("key"), call)
    bare.write("site/main.tf", SITE)
    bare.apply()
    bare.run("retry", "--taint", "terraform_data.key", "--yes", "--allow-wider")
    assert len(bare.state()) == 3
    bare.assert_converged()


def test_a_removed_block_is_deleted_in_the_engines_order_while_a_provider_waits(bare, providers):
    def configure(port, *more):
        proxy = 'provider "tls" {\n  proxy { url = terraform_data.proxy.output }\n}'
        key = 'resource "tls_private_key" "key" { algorithm = "ED25519" }'
        bare.configure(data("proxy", input=f'"http://127.0.0.1:{port}"'), proxy, key, *more)

    bare.env |= providers
    configure(1, data("user", input="terraform_data.proxy.id"))
    assert "provider tls waits for terraform_data.proxy" in bare.apply().stdout
    configure(2)
    said = bare.apply().text
    assert said.index("terraform_data.user: Destruction complete") < said.index("terraform_data.proxy: Modifying")


def test_a_root_that_opentofu_initialised_stays_with_it_beside_terraform(make_stack, providers):
    stack = make_stack("tofu")
    stack.env |= providers | {"PATH": f"{engine_path('terraform').parent}:{stack.env['PATH']}"}
    stack.configure('resource "random_id" "a" { byte_length = 1 }', data("b", count="random_id.a.dec == 256 ? 0 : 1"))
    stack.engine("init")
    assert "OpenTofu" in stack.apply("--auto-stages").stderr
    assert "binary: tofu" in stack.run("suggest", "--from-run").stdout
