"""The ways in which a run saves time, and that none of them skips anything."""

import re
import shutil

import pytest

from support.backends import use_backend
from support.stack import data, run_on_create
from support.variants import every_engine
from tfstages.model import events


def plans_made(stack):
    return sum(log.text.startswith("Plan:") for log in stack.events(events.Log))


def three(stack, a=1, b=1, c=1, *more, gate="true"):
    stack.configure(data("a", input=a), data("b", input=b), data("c", input=c), *more)
    stack.stages(one={"targets": "a", "wait": f"echo gate >> $SIGNALS/trace; {gate}"}, two="b", three="rest")


@every_engine(usually="tofu")
def test_one_plan_serves_a_stack_that_is_up_and_the_gate_still_runs(make_stack, engine):
    three(stack := make_stack(engine))
    stack.apply()
    assert "No changes" in stack.apply().stdout
    assert plans_made(stack) == 1
    three(stack, c=2)
    stack.apply()
    assert plans_made(stack) == 1
    assert stack.trace() == ["gate"] * 3
    assert stack.roll_back() == {"c": "restored"}


@pytest.mark.fake_engine
def test_an_earlier_change_goes_in_its_own_stage(stack):
    three(stack)
    stack.apply()
    three(stack, 1, 2, 2)
    stack.apply()
    steps = [(step.stage, *step.changes) for step in stack.events(events.StepStarted)]
    assert steps == [("two", "terraform_data.b"), ("three", "terraform_data.c")]


@every_engine(usually="terraform")
def test_a_changed_dependency_goes_with_the_unchanged_stage_that_needs_it(make_stack, engine):
    stack = make_stack(engine)

    def configure(version):
        stack.configure(data("base", input=version), data("a", depends_on="[terraform_data.base]"), data("c"))

    stack.stages(one="a", two="rest")
    configure(1)
    stack.apply()
    configure(2)
    stack.apply()
    assert [step.stage for step in stack.events(events.StepStarted)] == ["one"]
    assert stack.inputs()["base"] == 2


@pytest.mark.fake_engine
def test_a_gate_gets_an_output_that_is_new(stack):
    three(stack)
    stack.apply()
    gate = {"command": 'test -n "$TF_OUTPUT_id"', "timeout": "1s"}
    stack.write("outputs.tf", 'output "id" { value = terraform_data.a.id }')
    stack.stages(one={"targets": "a", "wait": [gate]}, two="b", three="rest")
    stack.apply()
    assert stack.raw_state()["outputs"]["id"]["value"] == stack.state()["a"]["id"]


def test_what_a_gate_writes_reaches_the_later_stages(stack):
    stack.write("token.txt", "old")
    three(stack, c='trimspace(file("token.txt"))')
    stack.apply()
    three(stack, c='trimspace(file("token.txt"))', gate="echo fresh > token.txt")
    stack.apply()
    assert stack.inputs()["c"] == "fresh"


@pytest.mark.fake_engine
def test_if_the_whole_cannot_be_planned_it_goes_stage_by_stage(stack):
    def configure(version):
        stack.configure(data("a", triggers_replace=version), data("b", count="length(terraform_data.a.id) > 0 ? 1 : 0"))

    stack.stages(one="a", two="rest")
    configure(1)
    stack.apply()
    configure(2)
    assert "Error" not in stack.apply().text
    stack.assert_converged()


@pytest.mark.fake_engine
def test_a_wrong_key_is_caught_although_its_stage_has_nothing_to_do(one_stack):
    one_stack.configure(data("a", for_each='toset(["eu"])'), data("b"))
    one_stack.stages(one="a", two="rest")
    one_stack.apply()
    one_stack.stages(one='a["eu"] a["ue"]', two="rest")
    assert "names nothing" in one_stack.apply(code=2).stderr


def test_no_plan_is_applied_before_its_values_have_been_read(stack):
    stack.write("key.txt", "from-a-file-9911")
    secret = data("a", run_on_create("cat key.txt; echo"), input='{ key = sensitive(file("key.txt")), size = 7 }')
    stack.configure(secret)
    stack.stages(one="a")
    shown = stack.apply().text
    review, step = stack.events(events.ReviewOpened | events.StepStarted)
    assert review.review.changes[0].attributes and step.changes
    assert "input.size = 7" in shown and "(local-exec): (sensitive)" in shown and "9911" not in shown


def count_calls(stack, first=""):
    """Has the stack use an engine that notes each command. Returns a function that takes those since its last call."""
    script = f'#!/bin/sh\necho "$1" >> "$SIGNALS/trace"\n{first}\nexec {stack.engine_path} "$@"\n'
    (wrapper := stack.write("../engine", script)).chmod(0o755)
    stack.settings["binary"] = str(wrapper)
    return lambda: sorted(word for word in stack.trace() if word != "version")


def test_the_engine_calls_of_a_stack_that_is_up(stack, http_backend):
    use_backend(stack, http_backend.block())
    calls = count_calls(stack)
    stack.configure('variable "v" {}', data("a"), data("b", input="var.v"), data("c", input="terraform_data.a.id"))
    stack.stages({"vars": {"v": 1}}, one="a", two="c", three="b")
    stack.apply()
    calls()
    stack.apply()
    assert calls() == ["plan", "state"]
    stack.stages({"vars": {"v": 2}}, one="a", two="c", three="b")
    stack.apply()
    assert calls() == ["apply", "plan", "show", "state", "state"]
    assert [(step.stage, *step.changes) for step in stack.events(events.StepStarted)] == [("three", "terraform_data.b")]
    assert stack.roll_back() == {"b": "restored"}
    for value in (1, 2):
        stack.configure('variable "v" {}', data("a"), data("b", input=value), data("c", input="terraform_data.a.id"))
        calls()
        stack.apply()
    assert "graph" not in calls()
    stack.stages({"vars": {"v": 1}}, all="rest")
    stack.apply()
    calls()
    stack.apply()
    assert calls() == ["plan", "state"]


def test_later_stages_are_planned_after_an_earlier_one_has_applied_the_whole_plan(stack):
    stack.stages(one="a", two="b", three="c")
    stack.write("v.txt", "v0")
    for version in ("v1", "v2"):
        writer = data("a", run_on_create(f"printf {version} > v.txt"), triggers_replace=f'"{version}"')
        stack.configure(writer, data("b", input='file("v.txt")'), data("c"))
        stack.apply()
        assert stack.inputs()["b"] == version


def test_a_plan_that_was_started_early_is_dropped_if_the_files_change(stack, http_backend):
    use_backend(stack, http_backend.block())
    # While the state is being read, and once the early plan has read the files, someone saves an edit.
    edit = """if [ -e "$SIGNALS/edit" ]; then case $1 in
      state) until [ -e "$SIGNALS/planned" ]; do sleep 0.05; done; sed -i s/two/three/ main.tf; rm "$SIGNALS/edit";;
      plan) ENGINE "$@"; code=$?; touch "$SIGNALS/planned"; exit $code;;
    esac; fi"""
    count_calls(stack, edit.replace("ENGINE", str(stack.engine_path)))
    stack.stages(first="a", second="b")
    stack.configure(data("a"), data("b", input='"one"'))
    stack.apply()
    stack.configure(data("a"), data("b", input='"two"'))
    stack.signal("edit")
    stack.run("apply", "--detach")
    assert stack.answer().edited == ["main.tf"]
    stack.answer()
    assert stack.wait_for_end().code == 0
    assert stack.inputs()["b"] == "three"


@pytest.mark.fake_engine
def test_a_cached_plan_is_not_taken_for_one_with_other_excluded_variables(stack):
    stack.configure('variable "v" {}', data("a", input="var.v"), data("b"))
    stack.stages({"checkpoint_exclude": ["*.tfvars"]}, one="b", two="a")
    for command, value in (("apply", "good"), ("plan", "tried"), ("apply", "good"), ("apply", "bad")):
        stack.write("terraform.tfvars", f'v = "{value}"')
        stack.apply() if command == "apply" else stack.run("plan")
    assert stack.roll_back() == {"a": "restored"} and stack.inputs()["a"] == "good"


@pytest.mark.fake_engine
def test_a_plan_that_was_not_shown_still_gives_a_baseline_and_sees_a_new_dependency(stack):
    stack.stages(one="a", two="b")
    stack.configure(data("a", input=1), data("b"))
    stack.apply()
    stack.apply()
    stack.configure(data("a", input=2, depends_on="[terraform_data.b]"), data("b"))
    assert "would pull in a later stage" in stack.apply(code=3).stderr
    stack.configure(data("a", input=2), data("b"))
    stack.apply()
    assert stack.roll_back() == {"a": "restored"}


@pytest.mark.parametrize("backend", [pytest.param("local", marks=pytest.mark.long), "pg"])
def test_a_rollback_of_one_update_takes_no_init_and_shows_one_plan(stack, providers, postgres, backend):
    stack.env |= providers
    if backend == "pg":
        use_backend(stack, postgres.block(postgres.new_database()), "prod")
    (logging := stack.folder / "engine").write_text(
        f'#!/bin/sh\necho "$*" >> $SIGNALS/calls\nexec {stack.engine_path} "$@"\n'
    )
    logging.chmod(0o755)
    stack.stages({"binary": str(logging)}, one="rest")
    for version in (1, 2):
        stack.configure('resource "random_id" "r" { byte_length = 1 }', data("a", input=version))
        stack.apply()
    (calls := stack.signals / "calls").unlink()
    assert stack.roll_back() == {"a": "restored"}
    commands = [
        next(word for word in line.split() if not word.startswith("-")) for line in calls.read_text().splitlines()
    ]
    assert [name for name in commands if name not in ("version", "state", "workspace")] == [
        "plan",
        "show",
        "apply",
        "plan",
    ]


@pytest.mark.parametrize("backend", [pytest.param("local", marks=pytest.mark.long), "http"])
def test_providers_that_are_gone_are_installed_again_though_reading_the_state_needs_none(
    stack, providers, http_backend, backend
):
    stack.env |= providers
    if backend == "http":
        use_backend(stack, http_backend.block())
    stack.stages(one="rest")

    def without_providers():
        for folder in stack.root.glob("**/providers/registry.*"):
            shutil.rmtree(folder)
        return stack

    for version in (1, 2):
        stack.configure('resource "random_id" "r" { byte_length = 1 }', data("a", input=version))
        without_providers().apply()
    assert without_providers().roll_back() == {"a": "restored"}
    stack.engine("taint", "terraform_data.a")
    without_providers().run("untaint", "terraform_data.a", "--yes")
    assert not stack.state()["a"]["tainted"]
    without_providers().run("destroy", "--yes")
    assert stack.state() == {}


def test_a_provider_that_does_not_match_its_checksum_is_never_started(one_stack, providers, http_backend):
    (stack := one_stack).env |= providers
    use_backend(stack, http_backend.block())
    stack.configure('resource "random_id" "r" { byte_length = 1 }')
    stack.stages(one="rest")
    stack.apply()
    before, lock = stack.raw_state(), stack.root / ".terraform.lock.hcl"
    original = lock.read_text()
    lock.write_text(re.sub(r'"h1:[^"]+"', f'"h1:{"A" * 43}="', original))
    stack.configure('resource "random_id" "r" { byte_length = 2 }')
    assert "checksums" in stack.apply(code=1).text
    lock.write_text(original)
    stack.engine("init")
    assert stack.raw_state() == before
