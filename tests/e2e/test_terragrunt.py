"""Terragrunt repositories going forward, judged by Terragrunt and by the state files."""

import pytest

from support.stack import data, fails_while, held_until, wait_until
from support.terminal import Terminal
from support.units import INCLUDE, Units, dependency, hook, inputs

MOCKED = 'mock_outputs = { value = "MOCK", extra = "MOCK" }'


def two_units(stack, *more, upstream=(), terraform=(), mocks=(MOCKED,), resources=()):
    """`down` takes the output of `up`."""
    units = Units(stack)
    units.module("up", 'variable "v" {}', data("a", input="var.v"), 'output "value" { value = terraform_data.a.input }')
    units.module("down", 'variable "v" {}', data("b", input="var.v"), *resources)
    units.unit("up", inputs(v='"one"'), *upstream)
    units.unit("down", dependency("up", *mocks), inputs(v="dependency.up.outputs.value"), *more, terraform=terraform)
    return units


@pytest.mark.both_engines
def test_the_example_is_deployed_broken_rolled_back_and_destroyed(stack):
    units = Units.example(stack)
    stack.commit()
    first = stack.apply()
    assert "mock-" not in first.text and "Stage app-service: done" in first.stdout
    assert units.output("database", "password") not in first.text + stack.run("logs", "--verbose").text
    assert stack.git("status", "--porcelain") == ""
    units.assert_converged()
    units.edit("network/terragrunt.hcl", "10.0.0.0", "10.9.0.0")
    units.edit("app/terragrunt.hcl", '"1.0"', '"broken"')
    stack.apply(code=1)
    assert units.inputs("database")["server"]["subnet"] == "10.9.1.0/24"
    units.delete_caches()
    assert set(stack.roll_back("--run").values()) <= {"restored", "recreated", "removed"}
    stack.git("checkout", ".")
    units.assert_converged()
    stack.run("destroy", "--yes")
    assert not any(map(units.inputs, ("network", "database", "app", "dns")))


def test_a_mock_is_neither_reviewed_nor_applied(one_stack):
    stack, units = one_stack, two_units(one_stack)
    plan = stack.run("plan")
    assert "Stage down: waits for stage up" in plan.stdout and "MOCK" not in plan.text
    assert "--with-needs" in stack.apply("--stage", "down", code=3).stderr
    assert units.inputs("down") == {}
    stack.apply("--stage", "down", "--with-needs")
    assert units.inputs("down") == {"b": "one"}


@pytest.mark.long
def test_a_mock_does_not_fill_in_for_a_missing_output(one_stack):
    stack = one_stack
    units = two_units(stack, mocks=(MOCKED, 'mock_outputs_merge_strategy_with_state = "shallow"'))
    stack.apply()
    units.edit("down/terragrunt.hcl", "outputs.value", "outputs.extra")
    assert "extra" in stack.apply(code=3).stderr
    assert units.inputs("down") == {"b": "one"}
    stack.write("../modules/up/extra.tf", 'output "extra" { value = "real" }')
    plan = stack.run("plan")
    assert '"one" → "real"' in plan.stdout and "MOCK" not in plan.text
    stack.apply()
    assert units.inputs("down") == {"b": "real"}


@pytest.mark.long
def test_mocks_that_are_meant_are_labelled(one_stack):
    stack, units = one_stack, two_units(one_stack, mocks=(MOCKED, "skip_outputs = true"))
    assert "these are its mock_outputs" in stack.apply().stdout
    assert units.inputs("down") == {"b": "MOCK"}
    units.assert_converged()


@pytest.mark.long
def test_a_plan_has_the_outputs_that_are_planned_and_an_approved_file_holds(stack):
    units = two_units(stack)
    stack.apply()
    units.edit("up/terragrunt.hcl", '"one"', '"two"')
    comment = stack.run("plan", "--markdown", "--out", stack.folder / "approved.json").stdout
    assert "terraform_data.a" in comment and "terraform_data.b" in comment
    units.edit("down/terragrunt.hcl", "dependency.up.outputs.value", '"other"')
    stack.run("apply", "--approved", stack.folder / "approved.json", code=3)
    assert units.inputs("down") == {"b": "one"}
    units.edit("down/terragrunt.hcl", '"other"', "dependency.up.outputs.value")
    stack.run("plan", "--out", stack.folder / "approved.json")
    stack.run("apply", "--approved", stack.folder / "approved.json")
    assert units.inputs("down") == {"b": "two"}


@pytest.mark.long
def test_a_resume_has_the_runs_variables_or_asks_for_them(one_stack):
    stack, given = one_stack, ("--var", "w=given", "--var", "x=given")
    units = two_units(
        stack, resources=['variable "w" { default = "default" }', data("c", fails_while("down"), input="var.w")]
    )
    units.module("last", 'variable "v" {}', 'variable "x" { default = "default" }', data("d", input="var.x"))
    units.unit(
        "last", dependency("up"), inputs(v="dependency.up.outputs.value"), 'dependencies { paths = ["../down"] }'
    )
    stack.signal("down")
    stack.apply(*given, code=1)
    stack.clear("down")
    assert "--var x=VALUE" in stack.apply(code=1).stderr
    assert units.inputs("last") == {}
    stack.apply("--var", "x=given")
    assert (units.inputs("down")["c"], units.inputs("last")) == ("given", {"d": "given"})


def test_hooks_run_once_for_each_command_and_extra_arguments_count(one_stack):
    stack, variables = one_stack, 'arguments = ["-var", "w=extra"]'
    extra = f'extra_arguments "w" {{\n    commands = ["plan", "apply", "destroy"]\n    {variables}\n  }}'
    rounds = ('variable "w" {}', data("c", input="var.w", for_each="toset([terraform_data.b.id])"))
    units = two_units(stack, terraform=(hook("before", "before"), hook("after", "after"), extra), resources=rounds)
    stack.apply()
    assert (stack.trace(), units.inputs("down")) == (["before", "after"], {"b": "one", "c": "extra"})
    stack.run("plan", "--detailed-exitcode")
    assert stack.trace() == ["before", "after"]
    stack.run("destroy", "--yes")
    assert (stack.trace(), units.inputs("down"), units.inputs("up")) == (["before", "after"], {}, {})


@pytest.mark.long
@pytest.mark.parametrize("kind", ["before", "after"])
def test_a_failing_hook_fails_its_unit(one_stack, kind):
    failing = f'{kind}_hook "no" {{\n    commands = ["apply"]\n    execute = ["sh", "-c", "echo unwell; exit 1"]\n  }}'
    stack, units = one_stack, two_units(one_stack, terraform=[failing])
    assert "unwell" in stack.apply(code=1).text
    assert (stack.board().run.stages["down"], bool(units.inputs("down"))) == ("failed", kind == "after")


@pytest.mark.long
def test_an_errors_block_neither_hides_a_failure_nor_repeats_the_apply(one_stack):
    errors = 'errors {\n  ignore "all" { ignorable_errors = [".*"] }\n}'
    stack = one_stack
    two_units(stack, errors, terraform=[hook("before", "before")], resources=[data("c", fails_while("broken"))])
    stack.signal("broken")
    stack.apply(code=1)
    assert stack.trace() == ["before"]


@pytest.mark.long
def test_prevent_destroy_protects_a_unit(one_stack):
    stack, units = one_stack, two_units(one_stack, upstream=["prevent_destroy = true"])
    stack.apply()
    assert "prevent_destroy" in stack.run("destroy", "--yes", code=3).stderr
    assert units.inputs("down") == {"b": "one"}
    assert "prevent_destroy" in stack.run("retry", "--taint", "terraform_data.a", "--yes", code=3).text
    assert stack.roll_back("--run", code=None) == {}
    assert units.inputs("up") == {"a": "one"}


@pytest.mark.long
def test_exclude_dependencies_and_terraform_binary_mean_what_they_do_to_terragrunt(one_stack):
    stack, units = one_stack, Units(one_stack)
    (wrapper := stack.folder / "bin" / "mine").write_text(
        f'#!/bin/sh\necho $1 >> $SIGNALS/trace\nexec {stack.engine_path} "$@"\n'
    )
    wrapper.chmod(0o755)
    for name in ("a", "b", "off"):
        units.module(name, data(name, input=1))
    units.unit("a", 'dependencies { paths = ["../b"] }', 'terraform_binary = "mine"')
    units.unit("b")
    units.unit("off", 'exclude {\n  if = true\n  actions = ["all"]\n}')
    done = [line for line in stack.apply().stdout.splitlines() if line.startswith("Stage")]
    assert (done, units.inputs("off")) == (["Stage b: done", "Stage a: done"], {})
    assert stack.trace().count("apply") == 1
    units.assert_converged()


@pytest.mark.long
def test_a_stack_and_a_source_in_git(stack):
    units = Units(stack)
    units.module("thing", 'variable "v" {}', data("a", input="var.v"), 'output "v" { value = var.v }')
    stack.commit()
    stack.git("tag", "v1")
    source = f'terraform {{\n  source = "git::file://{stack.root.parent}//modules/thing?ref=v1"\n}}'
    stack.write("../catalog/first/terragrunt.hcl", INCLUDE, source, inputs(v="values.v"))
    stack.write(
        "../catalog/second/terragrunt.hcl", INCLUDE, source, dependency("first"), inputs(v="dependency.first.outputs.v")
    )
    stack.write(
        "terragrunt.stack.hcl",
        *(
            f'unit "{name}" {{\n  source = "../catalog/{name}"\n  path = "{name}"\n  values = {{ v = 1 }}\n}}'
            for name in ("first", "second")
        ),
    )
    stack.commit()
    units.terragrunt("run", "--all", "--", "apply")
    units.edit("terragrunt.stack.hcl", "v = 1", "v = 2")
    stack.apply()
    assert units.inputs(".terragrunt-stack/second") == {"a": "2"}
    units.assert_converged()
    assert stack.roll_back("--run").code == 0
    stack.git("checkout", ".")
    units.assert_converged()


@pytest.mark.long
def test_one_unit_alone_reads_its_dependency_and_leaves_it_be(one_stack):
    stack, units = one_stack, two_units(one_stack)
    live, stack.root = stack.root, stack.root / "down"
    stack.apply(code=3)
    stack.root = live
    stack.apply("--stage", "up")
    units.edit("up/terragrunt.hcl", '"one"', '"two"')
    stack.root = live / "down"
    stack.apply()
    assert (units.inputs("up"), units.inputs("down")) == ({"a": "one"}, {"b": "one"})


@pytest.mark.long
def test_retry_taint_resume_and_exclude(stack):
    units = two_units(stack, resources=[data("c", fails_while("broken"), input=1)])
    stack.signal("broken")
    stack.apply(code=1)
    stack.clear("broken")
    stack.run("retry", "--yes")
    units.assert_converged()
    before = units.raw_state("down")["resources"][0]["instances"][0]["attributes"]["id"]
    stack.run("retry", "--taint", "terraform_data.b", "--yes")
    assert units.raw_state("down")["resources"][0]["instances"][0]["attributes"]["id"] != before
    units.edit("up/terragrunt.hcl", '"one"', '"two"')
    stack.apply("--exclude", "terraform_data.b")
    assert (units.inputs("up")["a"], units.inputs("down")["b"]) == ("two", "one")
    stack.apply()
    units.assert_converged()
    assert stack.run("output", "--root", "up", "--raw", "value").stdout == "two"


@pytest.mark.long
def test_changed_follows_files_inputs_and_outputs(one_stack):
    stack, units = one_stack, two_units(one_stack)
    units.module("other", 'variable "v" {}', data("c", input="var.v"))
    units.unit("other", inputs(v='get_env("OTHER", "usual")'))
    stack.apply()
    assert "Passed over 3 unchanged" in stack.apply("--changed").text
    units.edit("up/terragrunt.hcl", '"one"', '"two"')
    assert "Passed over 1 unchanged" in stack.apply("--changed").text
    assert units.inputs("down") == {"b": "two"}
    assert "Passed over 2 unchanged" in stack.apply("--changed", env={"OTHER": "new"}).text
    assert units.inputs("other") == {"c": "new"}
    stack.write("../modules/down/more.tf", data("d", input=1))
    stack.apply("--changed")
    units.assert_converged()


@pytest.mark.long
def test_drift_is_found_in_a_unit(one_stack, providers):
    stack, units = one_stack, Units(one_stack)
    stack.env |= providers
    units.module("file", 'variable "path" {}', 'resource "local_file" "a" {\n  filename = var.path\n  content = "x"\n}')
    units.unit("file", inputs(path=f'"{stack.signals}/a"'))
    stack.apply()
    stack.clear("a")
    assert "local_file.a" in stack.run("plan", "--drift", "--detailed-exitcode", code=None).stdout
    stack.apply()
    units.assert_converged()


@pytest.mark.long
def test_the_screen_opens_on_units_and_a_run_survives_a_hangup(one_stack):
    stack = one_stack
    units = two_units(stack, terraform=[hook("after", "after")], resources=[data("c", held_until("go"), input=1)])
    stack.flags = ()
    with Terminal.of(stack) as terminal:
        terminal.wait_for("up", "down")
        terminal.press("a")
        for name in ("up", "down"):
            terminal.wait_for(f"Stage {name}", "approve")
            terminal.press("y")
        stack.wait_for_signal("go-reached")
        terminal.hang_up()
        terminal.wait_for_exit()
    stack.signal("go")
    assert (stack.wait_for_end().code, stack.trace()) == (0, ["after"])
    units.assert_converged()


@pytest.mark.long
def test_a_killed_runner_leaves_no_terragrunt_and_is_recovered(stack):
    units = two_units(stack, terraform=[hook("after", "after")], resources=[data("c", held_until("go"), input=1)])
    stack.apply("--detach")
    stack.wait_for_signal("go-reached")
    stack.runner().kill()
    stack.signal("go")
    wait_until(lambda: not stack.processes(), "Terragrunt and the engine to end")
    assert stack.trace() == []
    assert "recover" in stack.apply(code=None).text
    stack.run("recover", "--yes")
    stack.apply()
    units.assert_converged()


def test_what_cannot_be_run_is_refused_with_the_cause(one_stack):
    stack = Units(one_stack).stack
    stack.write("alone/main.tf", data("a"))
    stack.write("alone/terragrunt.hcl", "")
    assert "lost with it" in stack.apply(code=3).stderr
    assert not list(stack.root.rglob("*.tfstate"))
    stack.write("alone/terragrunt.hcl", "inputs = {")
    assert "terragrunt.hcl" in stack.apply(code=None).stderr
    assert "need no stages file" in stack.run("suggest", code=2).stderr
    (program := stack.folder / "bin" / "terragrunt").unlink()
    assert "needs Terragrunt 1.0 or later on PATH" in stack.apply(code=2).stderr
    program.write_text('#!/bin/sh\n[ "$1" = --version ] && echo terragrunt version v0.67.4\n')
    program.chmod(0o755)
    assert "This is Terragrunt v0.67.4" in stack.apply(code=2).stderr


@pytest.mark.long
def test_a_mock_in_a_file_that_is_only_read_is_not_applied(one_stack):
    stack, units = one_stack, two_units(one_stack)
    merging = 'mock_outputs_merge_strategy_with_state = "shallow"'
    stack.write("shared.hcl", dependency("up", MOCKED, merging).replace("../up", "${get_terragrunt_dir()}/up"))
    shared = 'locals { shared = read_terragrunt_config(find_in_parent_folders("shared.hcl")) }'
    units.unit("down", shared, inputs(v="local.shared.dependency.up.outputs.value"))
    assert "MOCK" not in stack.apply("--stage", "down", code=3).text
    stack.apply("--stage", "up")
    stack.apply("--stage", "down")
    units.edit("down/terragrunt.hcl", "outputs.value", "outputs.extra")
    stack.apply("--stage", "down", code=3, env={"TG_DOWNLOAD_DIR": str(stack.folder / "downloads")})
    assert units.inputs("down") == {"b": "one"}


@pytest.mark.long
def test_terragrunts_choice_of_units_is_heeded_or_refused(one_stack):
    stack, units = one_stack, two_units(one_stack)
    stack.apply(env={"TG_FILTER": "!./down"})
    assert (units.inputs("up"), units.inputs("down")) == ({"a": "one"}, {})
    assert "TG_QUEUE_EXCLUDE_DIR" in stack.run("destroy", "--yes", code=2, env={"TG_QUEUE_EXCLUDE_DIR": "up"}).stderr


@pytest.mark.long
def test_drift_fails_if_a_unit_cannot_be_looked_at(one_stack):
    stack, units = one_stack, two_units(one_stack)
    stack.apply()
    units.terragrunt("run", "--working-dir", "up", "--", "destroy", "-auto-approve")
    assert "could not be looked for in down" in stack.run("plan", "--drift", code=1).stderr


@pytest.mark.long
def test_a_failed_init_does_not_show_the_backends_settings(one_stack):
    stack = Units(one_stack).stack
    stack.write("a/main.tf", 'terraform {\n  backend "local" {}\n}')
    stack.write("a/terragrunt.hcl", 'remote_state {\n  backend = "local"\n  config = { no_such = "hunter22" }\n}')
    seen = stack.apply(code=1).text + stack.run("init", code=1).text + stack.run("logs", "--verbose").text
    assert "no_such" in seen and "hunter22" not in seen
