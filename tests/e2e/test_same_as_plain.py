"""Staging changes when things happen, and never what happens."""

import pytest

from support.backends import use_backend
from support.stack import ENCRYPTION, data, fails_while, lifecycle, traced
from support.variants import every_engine
from tfstages.model import events

TRIGGERED_BY_A = lifecycle("replace_triggered_by = [terraform_data.a]")


def migration(stack, always="timestamp()", last="rest", *more, version=1):
    stack.configure(
        data("migrate", traced("migrate"), triggers_replace=always, input=version),
        data("app", traced("app"), triggers_replace="terraform_data.migrate.id"),
        data("dns", fails_while("broken"), traced("dns"), input="terraform_data.app.id"),
        'output "constant" { value = "here" }',
        'output "both" { value = [terraform_data.migrate.id, terraform_data.dns.id] }',
        *more,
    )
    stack.stages(one="migrate", two="app", three=last)


@every_engine(usually="tofu")
def test_a_resource_that_differs_in_every_plan_is_applied_once_in_a_run(make_stack, engine):
    migration(stack := make_stack(engine), last="rest" if engine == "tofu" else "dns")
    assert "left alone" not in stack.apply().text
    assert stack.trace() == ["+migrate", "+app", "+dns"]
    stack.apply()
    assert stack.trace() == ["-app", "-migrate", "+migrate", "+app"]
    state, outputs = stack.state(), stack.raw_state()["outputs"]
    assert (outputs["constant"]["value"], outputs["both"]["value"]) == (
        "here",
        [state["migrate"]["id"], state["dns"]["id"]],
    )
    assert state["dns"]["input"] == state["app"]["id"]


@pytest.mark.parametrize(
    "always",
    [pytest.param("uuid()", marks=pytest.mark.fake_engine), pytest.param("plantimestamp()", marks=pytest.mark.long)],
)
def test_a_resume_does_not_repeat_it_but_does_apply_an_edit(stack, always):
    migration(stack, always)
    stack.signal("broken")
    stack.apply(code=1)
    assert stack.trace() == ["+migrate", "+app"]
    migration(stack, always, "rest", data("unrelated"))
    assert "replace terraform_data.migrate" not in stack.run("plan").stdout
    stack.apply(code=1)
    assert stack.trace() == []
    migration(stack, always, version=2)
    stack.clear("broken")
    stack.apply()
    assert stack.trace() == ["-app", "-migrate", "+migrate", "+app", "+dns"]


@pytest.mark.fake_engine
def test_an_edit_that_arrives_by_a_variable_is_applied_on_resume(one_stack):
    stack = one_stack
    stack.configure('variable "v" {}', data("a", input="var.v"), data("b", fails_while("broken")))
    stack.signal("broken")
    for value in ("old", "new"):
        stack.stages({"vars": {"v": value}}, one="a", two="b")
        stack.apply(code=1)
    assert stack.inputs()["a"] == "new"


@pytest.mark.fake_engine
def test_a_trigger_that_differs_in_every_plan_fires_once(stack):
    stack.configure(
        data("a", input="uuid()"), data("b", traced("b"), TRIGGERED_BY_A), data("c", input="terraform_data.b.id")
    )
    stack.stages(one="a", two="b", three="rest")
    stack.apply()
    assert stack.trace() == ["+b"]
    stack.apply()
    assert stack.trace() == ["-b", "+b"]
    assert [list(step.changes) for step in stack.events(events.StepStarted) if step.changes] == [
        [f"terraform_data.{name}"] for name in "abc"
    ]


def test_a_repeat_that_cannot_be_kept_out_is_labelled_and_yes_does_not_cover_it(stack):
    # The trigger rules out a pin, and the absolute path rules out a copy.
    stack.configure(data("a", input="uuid()"), data("b", TRIGGERED_BY_A, input="abspath(path.root)"))
    stack.stages(one="a", two="b")
    assert "a second time" in stack.apply(code=3).stderr
    assert set(stack.state()) == {"a"}


def triggered(stack, version, *more, inside_module=False, **arguments):
    blocks = data("a", input="var.v"), data("b", traced("b"), TRIGGERED_BY_A, **arguments), 'variable "v" {}'
    if inside_module:
        stack.write("m/main.tf", *blocks)
        blocks = ('variable "v" {}', 'module "m" {\n source = "./m"\n for_each = toset(["k"])\n v = var.v\n}')
    stack.configure(*blocks, *more)
    stack.settings["vars"] = {"v": version}
    first = 'module.m["k"].terraform_data.a' if inside_module else "a"
    gate = {"command": "test ! -e $SIGNALS/closed", "timeout": "0.2s"}
    stack.stages(one={"targets": first, "wait": [gate]}, two="rest")


@pytest.mark.parametrize(
    "between",
    [
        "nothing",
        pytest.param("a failed gate", marks=pytest.mark.fake_engine),
        pytest.param("--until", marks=pytest.mark.fake_engine),
        "a module",
    ],
)
def test_replace_triggered_by_crosses_a_stage_boundary_once(stack, between):
    for version in (1, 2):
        stack.trace()
        triggered(stack, version, inside_module=between == "a module")
        if version == 2 and between == "a failed gate":
            stack.signal("closed")
        first = stack.apply(*["--until", "one"] * (version == 2 and between == "--until"), code=None)
    (later,) = stack.events(events.ReviewOpened)[0].review.later
    assert later.address.endswith("terraform_data.b") and later.stage == "two"
    assert "terraform_data.b, in stage two: replace_triggered_by" in first.stdout
    if between in ("a failed gate", "--until"):
        assert stack.trace() == []
        (stack.signals / "closed").unlink(missing_ok=True)
        assert "replace terraform_data.b" in stack.run("plan", "--detailed-exitcode", code=4).stdout
        stack.apply()
    assert stack.trace() == ["-b", "+b"]
    assert "No changes" in stack.apply().stdout


def test_a_trigger_fires_for_a_resource_that_cannot_be_planned_yet(stack):
    for version in (1, 2):
        stack.trace()
        triggered(stack, version, count='terraform_data.a.output == "" ? 0 : 1')
        stack.apply()
    assert stack.trace() == ["-b", "+b"]


@pytest.mark.fake_engine
def test_an_owed_replacement_is_guarded_at_once_and_goes_when_its_cause_is_rolled_back(one_stack):
    triggered(stack := one_stack, 1)
    stack.apply()
    stack.trace()
    triggered(stack, 2)
    assert "terraform_data.b" in stack.apply("--no-destroy", code=3).stderr
    assert stack.inputs()["a"] == 1
    stack.apply("--until", "one")
    assert stack.roll_back() == {"a": "restored"}
    triggered(stack, 1)
    assert "No changes" in stack.apply().stdout
    assert stack.trace() == []


@pytest.mark.fake_engine
def test_a_resource_with_a_trigger_is_rolled_back_alone(stack):
    stack.stages(one="a", two="b")
    for version in (1, 2):
        stack.configure(data("a"), data("b", TRIGGERED_BY_A, input=version))
        stack.apply()
    assert stack.roll_back() == {"b": "restored"}
    assert stack.inputs()["b"] == 1


@pytest.mark.parametrize("last", ["b", pytest.param("rest", marks=pytest.mark.fake_engine)])
def test_a_plan_with_no_resource_changes_still_writes_metadata_and_outputs(stack, last):
    stack.configure(data("a"), data("b"), 'output "id" { value = terraform_data.a.id }')
    stack.stages(one="a", two=last)
    stack.apply()
    stack.configure(
        data("a"),
        data("b", lifecycle("create_before_destroy = true"), depends_on="[terraform_data.a]"),
        'output "id" { value = terraform_data.a.id }',
    )
    assert "terraform_data.b: create_before_destroy, dependencies" in stack.apply().stdout
    a, b = (resource["instances"][0] for resource in stack.raw_state()["resources"])
    assert a["create_before_destroy"] and b["create_before_destroy"] and b["dependencies"] == ["terraform_data.a"]
    assert "No changes" in stack.apply().stdout
    assert not stack.events(events.StepStarted)

    stack.write(
        "main.tf",
        (stack.root / "main.tf")
        .read_text()
        .replace("a.id }", "a.id\n sensitive = true\n}")
        .replace("{ value", "{\n value"),
    )
    stack.write("more.tf", 'output "none" { value = [] }')
    stack.apply()
    outputs = stack.raw_state()["outputs"]
    assert outputs["id"]["sensitive"] and outputs["none"]["value"] == []


def test_a_new_provider_alias_reaches_the_state(stack, providers):
    stack.env |= providers
    stack.stages(one="random_id.r")
    for alias in ("old", "new"):
        stack.configure(
            f'provider "random" {{ alias = "{alias}" }}',
            'provider "random" { alias = "old" }' * (alias == "new"),
            f'resource "random_id" "r" {{\n provider = random.{alias}\n byte_length = 1\n}}',
        )
        stack.apply()
    assert stack.raw_state()["resources"][0]["provider"].endswith(".new")


@pytest.mark.long
def test_metadata_reaches_an_encrypted_state(one_stack):
    stack = one_stack
    use_backend(stack, ENCRYPTION)
    stack.env["TFSTAGES_RECORDS_KEY"] = "a passphrase for the records"
    stack.stages(one="a", two="b")
    for needs in ("", "terraform_data.a"):
        stack.configure(data("a"), data("b", depends_on=f"[{needs}]"))
        stack.apply()
    assert stack.raw_state()["resources"][1]["instances"][0]["dependencies"] == ["terraform_data.a"]
    assert "No changes" in stack.apply().stdout


@pytest.mark.both_engines
def test_a_removed_module_instance_is_deleted_by_the_stage_that_owns_it(stack):
    stack.write("m/main.tf", data("x", input="var.v"), 'variable "v" {}')
    call = 'module "m" {{\n source = "./m"\n for_each = toset({})\n v = {}\n}}'
    stack.configure(call.format('["keep", "bar"]', 1))
    stack.stages(one='module.m["keep"]', two="module.m")
    stack.apply()
    stack.configure(call.format('["keep"]', 2))
    stack.apply("--stage", "one")
    assert list(stack.reviewed()) == ['module.m["keep"].x']
    assert stack.inputs() == {'module.m["keep"].x': 2, 'module.m["bar"].x': 1}
    stack.apply()
    assert [step.stage for step in stack.events(events.StepStarted)] == ["two"]
    stack.assert_converged()


@pytest.mark.fake_engine
def test_a_run_resumes_after_deleting_what_a_target_names(one_stack):
    stack = one_stack
    stack.configure(data("old"), data("b"))
    stack.stages(one="old", two="b")
    stack.apply()
    stack.configure(data("b", fails_while("broken"), triggers_replace=2))
    stack.signal("broken")
    stack.apply(code=1)
    stack.clear("broken")
    stack.apply()
    stack.assert_converged()
