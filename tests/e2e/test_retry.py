import pytest

from support.stack import data, fails_while, traced
from support.variants import every_engine
from tfstages.model import events


@pytest.fixture
def failed(stack):
    """`flaky` is tainted, `after` was skipped, and stage three was never reached."""
    stack.configure(
        data("base"),
        data("flaky", fails_while("broken")),
        data("after", input="terraform_data.flaky.id"),
        data("last", input="terraform_data.flaky.id"),
    )
    stack.stages(one="base", two="flaky after", three="last")
    stack.signal("broken")
    stack.apply(code=1)
    stack.clear("broken")
    return stack


@pytest.mark.fake_engine
def test_retry_applies_the_failed_stage_only(failed):
    assert "Still to do: three" in failed.run("retry", "--yes").stdout
    state = failed.state()
    assert set(state) == {"base", "flaky", "after"}
    assert not state["flaky"]["tainted"]
    assert "Nothing to retry" in failed.run("retry", "--yes").stdout


@pytest.mark.fake_engine
def test_retry_of_a_resource_applies_just_that(failed):
    failed.run("retry", "--yes", "terraform_data.flaky")
    assert set(failed.state()) == {"base", "flaky"}
    assert [stage["status"] for stage in failed.json("status")["stages"]] == ["done", "pending", "pending"]
    assert "Did you mean terraform_data.flaky?" in failed.run("retry", "--yes", "terraform_data.flakey", code=2).stderr


@pytest.mark.fake_engine
def test_taint_mends_a_failed_resource_and_what_it_held_up(failed):
    tainted = failed.state()["flaky"]
    assert "terraform_data.flaky: failed, tainted" in failed.run("status").stdout
    failed.run("retry", "--taint", "--yes", "terraform_data.flaky")
    state = failed.state()
    assert set(state) == {"base", "flaky", "after"}
    assert state["after"]["input"] == state["flaky"]["id"] != tainted["id"]


@pytest.mark.fake_engine
def test_untaint_keeps_the_object(failed):
    before = failed.state()["flaky"]
    failed.run("untaint", "terraform_data.flaky", code=3)
    assert failed.state()["flaky"]["tainted"]
    failed.run("untaint", "--yes", "terraform_data.flaky")
    assert failed.state()["flaky"] == before | {"tainted": False}
    assert "not tainted" in failed.run("untaint", "--yes", "terraform_data.flaky").stdout
    failed.run("untaint", "--yes", "terraform_data.after", code=2)


@every_engine(usually="terraform")
def test_taint_brings_dependents_in_line_in_stage_order(make_stack, engine):
    stack = make_stack(engine)
    stack.configure(
        data("a", count="2"),
        data("b", input="local.first"),
        data("c", input="terraform_data.a[0].id"),
        data("bystander"),
        "locals { first = terraform_data.a[0].id }",
        'output "all" { value = [terraform_data.b.output, terraform_data.bystander.id] }',
    )
    stack.stages(one="a", two="b bystander", three="c")
    stack.apply()
    before = stack.state()

    stack.run("retry", "--taint", "terraform_data.a[0]", "--detach")
    review = stack.answer(False)
    assert [change.action for change in review.changes] == ["replace", "update", "update"]
    assert stack.wait_for_end().code == 3
    assert stack.state() == before

    stack.run("retry", "--taint", "--yes", "terraform_data.a[0]")
    assert [step.stage for step in stack.events(events.StepStarted) if step.changes] == ["one", "two", "three"]
    after = stack.state()
    assert after["b"]["input"] == after["c"]["input"] == after["a[0]"]["id"] != before["a[0]"]["id"]
    assert (after["a[1]"], after["bystander"]) == (before["a[1]"], before["bystander"])
    stack.assert_converged()


@pytest.mark.fake_engine
def test_replacing_a_dependent_is_wider_reach(stack):
    stack.configure(data("a", traced("a")), data("b", traced("b"), triggers_replace="terraform_data.a.id"))
    stack.stages(one="a", two="b")
    stack.apply()
    stack.trace()
    assert "terraform_data.b" in stack.run("retry", "--taint", "--yes", "terraform_data.a", code=3).stderr
    assert stack.trace() == []
    stack.run("retry", "--taint", "--yes", "--allow-wider", "terraform_data.a")
    assert stack.trace() == ["-b", "-a", "+a", "+b"]
    stack.assert_converged()


@pytest.mark.fake_engine
def test_taint_gets_through_dependents_whose_count_becomes_unknown(stack):
    stack.configure(
        data("cluster", input="2"),
        data("node", count="terraform_data.cluster.output", input="terraform_data.cluster.id"),
    )
    stack.stages(one="cluster", two="node")
    stack.apply()
    old = stack.state()["cluster"]["id"]
    stack.run("retry", "--taint", "--yes", "terraform_data.cluster")
    state = stack.state()
    assert state["node[1]"]["input"] == state["cluster"]["id"] != old
    stack.assert_converged()


def test_taint_of_a_resource_that_never_reached_the_state_retries_it(stack, providers):
    stack.env |= providers
    stack.configure('resource "local_file" "f" {\n filename = "blocked/out.txt"\n content = "x"\n}')
    stack.stages(one="local_file.f")
    blocker = stack.write("blocked", "a file where a folder should be")
    stack.apply(code=1)
    assert stack.state() == {}
    assert stack.roll_back() == {"local_file.f": "may exist outside state"}
    blocker.unlink()
    stack.run("retry", "--taint", "--yes", "local_file.f")
    assert (stack.root / "blocked" / "out.txt").read_text() == "x"
