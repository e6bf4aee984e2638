"""A line of stages runs as the graph in which each stage needs the one before, on the fake engine."""

import pytest

from support.roots import in_root
from support.stack import data, fails_while
from tfstages.model import commands, events

OUTPUT = 'output "fixed" { value = 1 }'


@pytest.fixture(params=["implied", "written"])
def line(request, fake):
    """Three stages in two folders, whose needs are implied or written out."""
    fake.write("net/main.tf", data("a"), OUTPUT)
    fake.write("app/main.tf", data("b"), data("c"))
    first = {"needs": []} if request.param == "written" else {}
    fake.stages(
        one={"dir": "net", "targets": "a", **first},
        two={"dir": "app", "targets": "b"},
        three={"dir": "app", "targets": "rest"},
    )
    return fake


def test_a_root_has_its_outputs_before_the_next_begins(line):
    shown = line.do(commands.Plan())
    titles = [event.review.title for event in line.events(events.Previewed)]
    assert titles == ["Stage one", "net: Outputs", "Stage two", "Stage three"] and "4 steps" in shown
    assert line.apply() == "3 stages done."
    steps = [(step.root, step.kind) for step in line.events(events.StepStarted)]
    assert steps == [("net", "apply"), ("net", "outputs"), ("app", "apply"), ("app", "apply")]


def test_one_plan_serves_each_root_that_is_up(line):
    line.apply()
    line.engines.calls.clear()
    assert line.apply() == "No changes."
    assert [request.targets for name, request in line.engines.calls if name == "plan"].count(None) == 2


def test_a_declined_plan_names_its_stage_and_ends_the_run(line):
    message = line.do(commands.Apply(approval="ask"), code=3, answers=[False])
    assert message == "Stage one: Declined; that plan was not applied."
    assert [row.status for row in line.board().stages.values()] == ["refused", "pending", "pending"]


def test_a_root_that_is_emptied_loses_its_outputs(line):
    line.apply()
    line.do(commands.Destroy(approval="yes", stage="one", allow_wider=True))
    assert not in_root(line, "net").raw_state()["outputs"]


def test_a_retry_takes_every_failed_stage(line):
    line.write("net/main.tf", data("a", fails_while("broken")))
    line.write("app/main.tf", data("b", fails_while("broken")), data("c"))
    line.signal("broken")
    line.apply(code=1, stage="one")
    line.apply(code=1, stage="two")
    (line.signals / "broken").unlink()
    line.do(commands.Retry(approval="yes"))
    assert line.steps() == [("one", "a"), ("two", "b")]


@pytest.mark.parametrize("first", [{}, {"needs": []}])
def test_a_broken_later_root_is_found_before_any_change_unless_it_was_not_asked_for(fake, first):
    fake.write("net/main.tf", data("a"))
    fake.write("app/main.tf", data("b", input="terraform_data.missing.id"))
    fake.stages(one={"dir": "net", "targets": "rest", **first}, two={"dir": "app", "targets": "rest"})
    fake.apply(code=1)
    assert fake.steps() == []
    fake.apply(stage="one")
    assert fake.steps() == [("one", "a")]
