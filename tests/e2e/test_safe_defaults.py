"""The guards that rest on what a real engine says, or on the command line."""

import pytest

from support.stack import data, run_on_create
from support.terminal import Terminal


@pytest.mark.both_engines
def test_backend_settings_without_a_backend_block_are_refused(stack):
    stack.configure(data("a"))
    stack.stages({"backend_config": {"bucket": "states"}}, all="rest")
    for command in (("apply", "--yes"), ("plan",), ("init",)):
        assert "has no backend block" in stack.run(*command, code=2).text
    assert not (stack.root / "terraform.tfstate").exists()
    assert "Warning: Missing backend configuration" in stack.run("logs").stdout


def test_a_warning_is_passed_on_even_if_only_a_trial_plan_gives_it(stack):
    check = 'check "size" {\n assert {\n condition = local.size > 5\n error_message = "too small"\n }\n}'
    stack.stages(all="rest")
    for size in (1, 9):
        stack.configure(f"locals {{ size = {size} }}", data("a", input="local.size"), check)
        stack.apply()
    assert "too small" in stack.run("rollback", "--yes").text


@pytest.mark.fake_engine
@pytest.mark.parametrize(
    "words",
    [
        ("apply", "--yess"),
        ("apply", "-auto-approve"),
        ("apply", "--yes", "-refresh=false"),
        ("apply", "--yes", "-f", "prd.yaml"),
        ("aply", "--yes"),
        ("--yes", "apply", "--stage", "typo"),
        ("apply", "--approved", "missing.json"),
    ],
)
def test_a_rollback_after_an_apply_that_never_started_is_refused(one_stack, words):
    one_stack.configure(data("db"))
    one_stack.stages(file="prod.yaml", all="rest")
    one_stack.flags = ("-f", "prod.yaml")
    one_stack.apply()
    one_stack.run(*words, code=2)
    assert "--to-run" in one_stack.run("rollback", "--yes", code=3).text
    assert set(one_stack.state()) == {"db"}


def test_tracked_files_that_the_jobs_resources_write_are_no_edit(stack, providers):
    stack.env |= providers
    for name in ("inventory.txt", "hosts.txt"):
        stack.write(name, "old")
    written = 'resource "local_file" "a" {\n filename = "${path.module}/inventory.txt"\n content = "new"\n}'
    stack.configure(written, data("b", run_on_create("echo new > hosts.txt")), data("c"))
    stack.stages(one="local_file.a b", two="rest")
    stack.commit()
    stack.apply()
    assert "c" in stack.state()


@pytest.mark.fake_engine
def test_an_edit_to_a_module_outside_the_root_stops_the_run(stack):
    stack.write("../modules/db/main.tf", data("db"))
    stack.configure(data("a"), 'module "db" { source = "../modules/db" }')
    stack.stages(one={"targets": "a", "wait": "echo > ../modules/db/main.tf"}, two="rest")
    assert "../modules/db/main.tf" in stack.apply(code=3).text


@pytest.mark.parametrize(
    "words", [("rollback",), pytest.param(("retry", "--taint", "terraform_data.db"), marks=pytest.mark.long)]
)
def test_at_the_plain_prompt_only_the_typed_words_lose_data(one_stack, words):
    (stack := one_stack).configure(data("db"))
    stack.stages({"holds_data": ["terraform_data.db"]}, all="rest")
    stack.apply()
    before = stack.state()
    with Terminal.of(stack, *words) as terminal:
        terminal.wait_for("Type lose data to go ahead")
        terminal.type("y\r")
        assert terminal.wait_for_exit() == (1 if words == ("rollback",) else 3)
    assert stack.state() == before
    stack.configure(data("db", triggers_replace=1))
    stack.apply()
    before = stack.state()
    with Terminal.of(stack, *words) as terminal:
        terminal.wait_for("Type lose data to go ahead")
        terminal.type("lose data\r")
        assert terminal.wait_for_exit() == 0
    assert stack.state()["db"]["id"] != before["db"]["id"]
