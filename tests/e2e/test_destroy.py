import pytest

from support.stack import data, fails_while, lifecycle, traced


def chain(stack, *more):
    stack.configure(
        data("base", traced("base")),
        data("a", traced("a"), input="terraform_data.base.id"),
        data("b", traced("b"), *more, count="length(terraform_data.a.id) > 0 ? 1 : 0"),
        data("c", traced("c"), count="length(terraform_data.b[0].id) > 0 ? 1 : 0"),
        data("alone", traced("alone")),
        'output "id" { value = terraform_data.a.id }',
    )
    stack.stages(one="a", two="b", three="rest")


def assert_empty(stack):
    state = stack.raw_state()
    assert not state["resources"] and not state["outputs"]


def test_the_last_stage_goes_first_and_the_state_ends_empty(stack):
    chain(stack)
    stack.apply()
    stack.trace()
    stack.run("destroy", code=3)
    assert not stack.trace()
    stack.run("destroy", "--yes")
    gone = stack.trace()
    assert set(gone[:2]) == {"-c", "-alone"} and gone[2:] == ["-b", "-a", "-base"]
    assert_empty(stack)
    assert "cannot be rolled back" in stack.run("rollback", "--yes", code=3).stderr
    assert "Nothing to destroy" in stack.run("destroy", "--yes").stdout
    stack.apply()
    stack.assert_converged()


@pytest.mark.fake_engine
def test_a_half_built_stack_goes_too(stack):
    chain(stack, fails_while("broken"))
    stack.signal("broken")
    stack.apply(code=1)
    stack.run("destroy", "--yes")
    assert_empty(stack)


@pytest.mark.fake_engine
def test_one_stage_takes_the_later_ones_only_as_wider_reach(stack):
    chain(stack)
    stack.apply()
    stack.run("destroy", "--stage", "two", "--yes", code=3)
    assert len(stack.state()) == 5
    stack.run("destroy", "--stage", "three", "--yes")
    assert stack.state().keys() == {"base", "a", "b[0]"}
    stack.run("destroy", "--stage", "one", "--yes", "--allow-wider")
    assert stack.state().keys() == {"base"}


@pytest.mark.fake_engine
def test_prevent_destroy_stops_it_before_anything_goes(stack):
    stack.configure(data("db", lifecycle("prevent_destroy = true")), data("app"))
    stack.stages(one="db", two="app")
    stack.apply()
    assert "prevent_destroy" in stack.run("destroy", "--yes", code=3).text
    assert stack.state().keys() == {"db", "app"}
