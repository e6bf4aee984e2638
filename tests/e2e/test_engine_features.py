"""Actions, and variables that providers share with resources."""

import pytest

from support.stack import data, fails_while, lifecycle

ACTION = """
action "local_command" "notify" {
  config {
    command   = "sh"
    arguments = ["-c", "echo notified >> $SIGNALS/trace", sensitive("hook-token-4417")]
  }
}
"""
AFTER_UPDATE = lifecycle("action_trigger {\n events = [after_update]\n actions = [action.local_command.notify]\n}")
NOTIFY = "action.local_command.notify"


@pytest.fixture
def with_action(make_stack, providers):
    stack = make_stack("terraform")
    stack.env |= providers
    stack.configure(ACTION, data("a", AFTER_UPDATE, input=1))
    stack.stages(one="a", two="rest")
    stack.apply()
    return stack


def test_an_action_is_reviewed_and_reported_and_a_rollback_asks_before_invoking_one(with_action):
    stack = with_action
    stack.configure(ACTION, data("a", AFTER_UPDATE, input=2))
    shown = stack.apply().text
    assert f"! invoke {NOTIFY}\n    after_update of terraform_data.a" in shown and "4417" not in shown
    assert stack.reviewed()[NOTIFY].way_back == "none"
    assert stack.trace() == ["notified"]
    assert f"| `{NOTIFY}` | `one` | invoked | done |" in stack.run("report").stdout

    assert NOTIFY in stack.run("rollback", "--yes", code=3).stderr
    assert (stack.trace(), stack.inputs()) == ([], {"a": 2})
    assert stack.roll_back("--allow-wider") == {"a": "restored", NOTIFY: "cannot be undone"}
    assert (stack.trace(), stack.inputs()) == (["notified"], {"a": 1})


@pytest.mark.long
def test_an_unattended_rollback_invokes_no_action(with_action):
    stack = with_action
    stack.configure(
        ACTION, data("a", AFTER_UPDATE, input=2), data("bad", fails_while("broken"), input="terraform_data.a.output")
    )
    stack.stages(one={"targets": "rest", "on_failure": "rollback"})
    stack.signal("broken")
    assert f"would also invoke {NOTIFY}" in stack.apply(code=1).stdout
    assert stack.inputs() == {"a": 2}
    assert len(stack.trace()) <= 1


@pytest.mark.parametrize("sensitive", [pytest.param("false", marks=pytest.mark.long), "true"])
def test_a_variable_that_a_provider_and_a_local_both_read_is_rolled_back(stack, providers, sensitive):
    stack.env |= providers
    stack.configure(
        f'variable "proxy" {{ sensitive = {sensitive} }}',
        'provider "tls" {\n proxy { url = var.proxy }\n}',
        "locals { proxy = var.proxy }",
        data("a", input="local.proxy"),
    )
    for port in (1, 2):
        stack.stages({"vars": {"proxy": f"http://127.0.0.1:{port}"}}, one="a")
        stack.apply()
    assert stack.roll_back() == {"a": "restored"}
    assert stack.inputs() == {"a": "http://127.0.0.1:1"}
