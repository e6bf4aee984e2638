import os

import pytest

from support.backends import use_backend
from support.stack import data, lifecycle
from support.tools import engine_path

KEYED_MODULE = 'module "e" {\n source = "./m"\n for_each = toset(["a"])\n}'


@pytest.mark.parametrize(
    ("target", "hint"),
    [
        ("terraform_data.databse", "Did you mean terraform_data.database?"),
        ('terraform_data.keyed["bleu"]', 'Did you mean terraform_data.keyed["blue"]?'),
        pytest.param("terraform_data.keyed[0]", 'Did you mean terraform_data.keyed["blue"]?', marks=pytest.mark.long),
        ("module.e.terraform_data.x", 'Did you mean module.e["a"].terraform_data.x?'),
        pytest.param("terraform_data.nope*", "names nothing", marks=pytest.mark.long),
    ],
)
def test_a_target_that_names_nothing_stops_everything_before_the_first_change(stack, target, hint):
    stack.write("m/main.tf", data("x"))
    stack.configure(data("first"), data("database"), data("keyed", for_each='toset(["blue"])'), KEYED_MODULE)
    stack.stages(one="first", two=target)
    error = stack.apply(code=2).stderr
    assert "stages.yaml:7:" in error
    assert hint in error
    assert stack.state() == {}


@pytest.mark.fake_engine
def test_a_target_may_name_what_is_only_in_the_state(stack):
    stack.configure(data("a"), data("old"))
    stack.stages(one="a old")
    stack.apply()
    stack.configure(data("a"))
    stack.apply()
    assert set(stack.state()) == {"a"}


def test_patterns_expand_to_whole_resources_and_modules(stack):
    stack.write("m/main.tf", data("x"))
    stack.configure(data("web_a", count="2"), data("web_b"), data("db"), KEYED_MODULE)
    stack.stages(one="terraform_data.web_* module.*", two="db")
    stack.apply("--stage", "one")
    assert set(stack.state()) == {"web_a[0]", "web_a[1]", "web_b", 'module.e["a"].x'}


@pytest.mark.fake_engine
def test_a_stage_that_would_pull_in_a_later_one_is_refused_before_the_first_change(stack):
    stack.configure(data("a"), data("b", input="local.via"), data("c"), "locals { via = terraform_data.c.id }")
    stack.stages(one="a", two="b", three="c")
    assert "terraform_data.c (stage three)" in stack.apply(code=3).stderr
    assert stack.state() == {}


def test_cli_args_cannot_change_what_a_plan_covers(stack):
    stack.configure('variable "v" { default = "default" }', data("a", input="var.v"), data("b"), data("keep"))
    stack.stages(one="keep")
    stack.apply()
    stack.stages(one="keep a", two="b")
    smuggled = {
        "TF_CLI_ARGS": "-input=false",
        "TF_CLI_ARGS_plan": "-destroy -target terraform_data.b -var v=given -replace=terraform_data.keep",
    }
    kept = stack.state()["keep"]
    assert "-destroy in TF_CLI_ARGS_plan" in stack.apply("--stage", "one", env=smuggled).stderr
    assert stack.inputs() == {"keep": None, "a": "given"}
    assert stack.state()["keep"] == kept


@pytest.mark.fake_engine
def test_protect_holds_for_every_action(stack):
    stack.configure(data("db", triggers_replace="1"), data("app"))
    stack.stages({"protect": ["terraform_data.d*"]}, one="rest")
    stack.apply()
    before = stack.state()
    for command in (["rollback", "terraform_data.db"], ["retry", "--taint", "terraform_data.db"], ["destroy"]):
        assert "protect" in stack.run(*command, "--yes", "--allow-wider", code=3).text
    for replacement in ([data("db", triggers_replace="2")], []):
        stack.configure(*replacement, data("app", input="1"))
        assert "protect" in stack.apply("--allow-wider", code=3).stderr
    assert stack.state() == before


@pytest.mark.fake_engine
def test_a_misspelt_protect_entry_is_an_error(one_stack):
    one_stack.configure(data("database"))
    one_stack.stages({"protect": ["terraform_data.databse"]}, one="rest")
    assert "Did you mean terraform_data.database?" in one_stack.apply(code=2).stderr


@pytest.mark.fake_engine
def test_no_destroy_refuses_deletions_and_replacements(stack):
    stack.configure(data("a", triggers_replace="1"))
    stack.stages(one="rest")
    stack.apply("--no-destroy")
    before = stack.state()
    stack.configure(data("a", lifecycle("create_before_destroy = true"), triggers_replace="2"))
    stack.apply("--no-destroy", code=3)
    stack.run("plan", "--no-destroy", code=3)
    assert stack.state() == before


@pytest.mark.fake_engine
def test_two_environments_of_one_root_never_cross(stack):
    stack.configure('terraform {\n backend "local" {}\n}', 'variable "env" {}', data("a", input="var.env"))
    for name in ("prod", "staging"):
        stack.write(f"{name}.hcl", f'path = "{name}.tfstate"')
        stack.stages({"backend_config": [f"{name}.hcl"], "vars": {"env": name}}, f"{name}.yaml", one="a")
        stack.apply("-f", f"{name}.yaml")
    prod = (stack.root / "prod.tfstate").read_text()
    assert '"prod"' in prod
    assert '"staging"' in (stack.root / "staging.tfstate").read_text()
    assert "No changes" in stack.apply("-f", "prod.yaml").stdout

    assert stack.roll_back("-f", "staging.yaml") == {"a": "removed"}
    assert (stack.root / "prod.tfstate").read_text() == prod
    assert not (stack.root / ".terraform" / "terraform.tfstate").exists()


def test_workspaces_keep_their_own_runs_and_the_selection_stays(stack):
    stack.configure(data("a", input="terraform.workspace"))
    use_backend(stack, 'terraform {\n backend "local" {}\n}')
    stack.engine("apply", "-auto-approve")
    for name in ("prod", "staging"):
        stack.engine("workspace", "new", name)
    stack.engine("apply", "-auto-approve")
    stack.stages(one="a")

    stack.apply(env={"TF_WORKSPACE": "prod"})
    assert stack.engine("workspace", "show").stdout.strip() == "staging"
    assert stack.inputs(env={"TF_WORKSPACE": "prod"}) == {"a": "prod"}
    assert "Nothing to roll back" in stack.run("rollback", "--yes").stdout
    assert stack.inputs() == {"a": "staging"}

    stack.stages({"workspace": "prd"}, one="a")
    assert "Did you mean prod?" in stack.apply(code=2).stderr
    assert "prd" not in stack.engine("workspace", "list").stdout


def test_a_backend_set_up_by_hand_is_not_silently_swapped_for_an_empty_one(one_stack):
    stack = one_stack
    stack.configure('terraform {\n backend "local" {}\n}', data("a"))
    stack.engine("init", "-backend-config=path=real.tfstate")
    stack.engine("apply", "-auto-approve")
    stack.stages(one="a")
    assert "backend_config" in stack.apply(code=2).stderr
    stack.stages({"backend_config": ["path=real.tfstate"]}, one="a")
    assert "No changes" in stack.apply().stdout


def test_init_runs_when_needed_and_never_reconfigures_unasked(stack, providers):
    stack.env |= providers
    backend = 'terraform {{\n backend "local" {{ path = "{}" }}\n}}'
    stack.configure(backend.format("one.tfstate"), data("a"))
    stack.stages(one="rest")
    assert "Running init" in stack.apply().stderr
    assert "Running init" not in stack.apply().stderr

    stack.write("m/main.tf", 'resource "random_id" "x" { byte_length = 2 }')
    stack.write("more.tf", 'module "m" { source = "./m" }')
    stack.apply()
    assert "random_id" in (stack.root / "one.tfstate").read_text()

    (stack.root / "one.tfstate").rename(stack.root / "two.tfstate")
    stack.configure(backend.format("two.tfstate"), data("a"))
    assert "tfstages init --reconfigure" in stack.apply(code=1).stderr
    stack.run("init", "--reconfigure")
    assert "No changes" in stack.apply().stdout


def test_a_downloaded_module_has_the_same_path_as_under_a_plain_apply(stack):
    stack.write("../library/main.tf", data("x", input="path.module"))
    stack.commit()
    stack.configure(f'module "m" {{ source = "git::file://{stack.root.parent}//library" }}')
    stack.stages(one="module.m")
    stack.apply()
    stack.engine("init")
    stack.assert_converged()


def test_an_ephemeral_variable_is_given_again_at_apply(stack):
    provisioner = 'provisioner "local-exec" { command = "echo ${var.e} > $SIGNALS/trace" }'
    stack.configure('variable "e" {\n ephemeral = true\n default = "fallback"\n}', data("a", provisioner))
    stack.stages({"vars": {"e": "given"}}, one="a")
    stack.apply()
    assert stack.trace() == ["given"]


def test_a_missing_or_old_engine_gets_a_clear_message(one_stack):
    stack = one_stack
    stack.configure(data("a"))
    stack.stages(one="a")
    assert "Neither terraform nor tofu is on PATH" in stack.apply(code=2, env={"PATH": os.devnull}).stderr
    stack.stages({"binary": str(engine_path("terraform-1.3"))}, one="a")
    assert "Terraform 1.3.9, which is too old" in stack.apply(code=2).stderr


def test_broken_configuration_is_reported_with_its_line(stack):
    stack.configure(data("a"), "resource oops {")
    stack.stages(one="a")
    assert "main.tf" in stack.apply(code=1).stderr
