"""A deployment's whole life on the oldest engines that conda-forge has and tfstages accepts."""

import pytest

from support.stack import data, fails_while, traced


def release(stack, version, *more):
    stack.configure(
        data("base", traced("base"), input=version),
        data("node", count="length(terraform_data.base.id) > 0 ? 2 : 0", input="terraform_data.base.output"),
        *more,
        'output "version" { value = terraform_data.node[0].output }',
    )


@pytest.mark.long
@pytest.mark.parametrize("engine", ["terraform-1.5", "tofu-1.9"])
def test_apply_fail_retry_roll_back_and_destroy(make_stack, engine):
    release(stack := make_stack(engine), 1)
    stack.stages(one="base", two="rest")
    assert "Invalid count argument" in stack.engine("plan", "-no-color", code=1).stderr
    stack.apply()
    stack.assert_converged()
    before = stack.state()

    release(stack, 2, data("flaky", fails_while("broken"), traced("flaky")))
    stack.signal("broken")
    stack.apply(code=1)
    assert stack.state()["flaky"]["tainted"]
    stack.clear("broken")
    stack.run("retry", "--yes")
    assert stack.inputs() == {"base": 2, "node[0]": 2, "node[1]": 2, "flaky": None}
    stack.assert_converged()

    restored = dict.fromkeys(before, "restored")
    assert stack.roll_back("--run") == restored | {"flaky": "removed"}
    assert stack.state() == before
    release(stack, 1)
    stack.assert_converged()

    stack.run("destroy", "--yes")
    state = stack.raw_state()
    assert (state["resources"], state["outputs"]) == ([], {})
    assert stack.trace() == ["+base", "+flaky", "-flaky", "-base"]
