"""What each stage plans, and how the rest of its plan is labelled."""

import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.fake_stack import FakeStack
from support.stack import data, fails_while, lifecycle, traced
from tfstages.model import commands, events
from tfstages.terraform.engine import EVERYTHING

USES_A = {"input": "terraform_data.a.id"}
TRIGGERED_BY_A = lifecycle("replace_triggered_by = [terraform_data.a]")


@pytest.mark.parametrize(
    ("stages", "reach", "code"),
    [
        ({"one": "b"}, "a dependency, in no stage", 0),
        ({"one": "b", "two": "rest"}, "a dependency, taken from the rest (two)", 0),
        ({"zero": "a", "one": "b"}, "a dependency, from stage zero", 3),
    ],
)
def test_a_dependency_is_labelled_and_is_out_of_scope_only_in_a_stage_that_was_not_asked_for(fake, stages, reach, code):
    fake.configure(data("a"), data("b", **USES_A))
    fake.stages(**stages)
    fake.apply(stage="one", code=code)
    assert (fake.reviewed()["a"].reach, fake.reviewed()["a"].wider) == (reach, bool(code))


def test_wrong_targets_stop_the_run_before_any_change(fake):
    fake.configure(data("a"), data("b", for_each='toset(["eu"])', **USES_A))
    fake.stages(one="b", two="a")
    assert "would pull in a later stage" in fake.apply(code=3)
    fake.stages(one="a", two='b["ue"]')
    assert 'Did you mean terraform_data.b["eu"]?' in fake.apply(code=2)
    assert fake.state() == {}


@pytest.mark.parametrize("gate", [{}, {"wait": "true"}])
def test_a_user_joins_the_plan_that_deletes_what_it_uses(fake, gate):
    fake.configure(data("a", traced("a")), data("b", traced("b"), triggers_replace="terraform_data.a.id"))
    fake.stages(one={"targets": "a"} | gate, two="b")
    fake.apply()
    fake.trace()
    fake.configure(data("b", traced("b")))
    fake.apply(code=3 if gate else 0)
    assert ("skips the gate" in fake.reviewed()["b"].reach) == bool(gate)
    assert fake.trace() == ([] if gate else ["-b", "+b"])


def test_a_stack_that_is_up_costs_one_plan(fake):
    fake.configure(data("a"), data("b", **USES_A), data("c"))
    fake.stages(one="a", two="b", three="rest")
    fake.apply()
    fake.engines.calls.clear()
    assert fake.apply() == "No changes."
    assert [request for call, request in fake.engines.calls if call in ("plan", "apply")] == [EVERYTHING]


def test_a_plan_is_not_used_after_a_command_that_may_have_outdated_it(fake):
    fake.configure('variable "v" { default = 1 }', data("a"), data("b", input="var.v"))
    fake.stages(one="a", two="rest")
    fake.apply()
    fake.stages(one={"targets": "a", "before": "echo v = 2 > terraform.tfvars"}, two="rest")
    fake.apply()
    assert fake.inputs()["b"] == 2


def test_naming_a_resource_that_differs_in_every_plan_applies_it_again(fake):
    fake.configure(data("a", traced("a"), triggers_replace="timestamp()"), data("b", fails_while("broken"), **USES_A))
    fake.stages(one="a", two="b")
    fake.signal("broken")
    fake.apply(code=1)
    fake.do(commands.Retry(approval="yes"), code=1)
    assert fake.trace() == ["+a"]
    fake.clear("broken")
    fake.do(commands.Retry(approval="yes", addresses=("terraform_data.a",), taint=True, allow_wider=True))
    assert fake.trace() == ["-a", "+a"]


def test_an_update_that_a_failure_cut_short_is_not_taken_for_a_repeat(fake):
    fake.stages(one="a", two="b")
    fake.configure(data("a", input=1), data("b"))
    fake.apply()
    fake.configure(data("a", input=2), data("b", fails_while("broken"), triggers_replace=2))
    fake.signal("broken")
    fake.apply(code=1)
    fake.configure(data("a", input=3), data("b", triggers_replace=2))
    fake.apply()
    assert fake.inputs()["a"] == 3


def test_an_owed_replacement_goes_when_its_trigger_is_taken_out(fake):
    fake.stages(one="a", two="b")
    fake.configure(data("a", input=1), data("b", traced("b"), TRIGGERED_BY_A))
    fake.apply()
    fake.configure(data("a", input=2), data("b", traced("b"), TRIGGERED_BY_A))
    fake.apply(until="one")
    fake.configure(data("a", input=2), data("b", traced("b")))
    fake.apply()
    assert fake.trace() == ["+b"]


@pytest.mark.parametrize("no_destroy", [False, True])
def test_a_replacement_for_an_unknown_value_is_made_unless_a_guard_forbids_it(fake, no_destroy):
    fake.stages(one="a", two="b")
    for version in (1, 2):
        fake.trace()
        fake.configure(
            data("a", input=f"[0, {version}]"), data("b", traced("b"), triggers_replace="terraform_data.a.output[0]")
        )
        fake.apply(no_destroy=no_destroy)
    review = fake.events(events.ReviewOpened)[0].review
    assert fake.trace() == ([] if no_destroy else ["-b", "+b"])
    assert "would replace terraform_data.b" in review.notes[0] if no_destroy else review.later


@st.composite
def graphs(draw):
    """Returns two versions of a few blocks, and each block's stage."""
    versions, stages = ([], []), sorted(draw(st.lists(st.integers(0, 2), min_size=2, max_size=5)))
    for number in range(len(stages)):
        used = f"terraform_data.r{draw(st.integers(0, number - 1))}" if number else ""
        use = draw(st.sampled_from(["input", "trigger", "lifecycle", ""])) if used else ""
        always = ", timestamp()" * draw(st.sampled_from([0, 0, 0, 1]))
        lines = [lifecycle(f"replace_triggered_by = [{used}]")] * (use == "lifecycle")
        edit = draw(st.sampled_from(["input", "trigger", "", "create"]))
        for version, blocks in enumerate(versions):
            if version or edit != "create" or number < len(stages) - 1:
                value = f"[{version * (edit == 'input')}{f', {used}.id' * (use == 'input')}]"
                trigger = f"[{version * (edit == 'trigger')}{f', {used}.output' * (use == 'trigger')}{always}]"
                blocks.append(data(f"r{number}", traced(f"r{number}"), *lines, input=value, triggers_replace=trigger))
    return versions, stages


@settings(max_examples=20)
@given(graphs())
def test_any_cut_into_stages_does_what_one_stage_does(graph):
    (old, new), numbers = graph
    cut = {f"s{stage}": " ".join(f"r{n}" for n, own in enumerate(numbers) if own == stage) for stage in numbers}
    traces = []
    with tempfile.TemporaryDirectory() as folder:
        for name, stages in (("whole", {"all": "rest"}), ("cut", cut)):
            fake = FakeStack(Path(folder, name))
            fake.configure(*old)
            fake.stages(all="rest")
            fake.apply()
            fake.trace()
            fake.configure(*new)
            fake.stages(**stages)
            assert "left alone" not in fake.apply()
            traces.append(Counter(fake.trace()))
    assert traces[0] == traces[1]


def test_a_replacement_that_a_partial_run_will_not_make_is_not_announced(fake):
    fake.stages(one="a", two="b")
    for version in (1, 2):
        fake.configure(data("a", input=f"[0, {version}]"), data("b", triggers_replace="terraform_data.a.output[0]"))
        fake.apply(until="one" if version == 2 else None)
    review = fake.events(events.ReviewOpened)[0].review
    assert not review.later and "its stage was not asked for" in review.notes[0]
