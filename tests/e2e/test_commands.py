"""A stage's gates, its `before` and `after` commands, and its further attempts."""

import pytest

from support.stack import data, fails_while, run_on_create, traced
from tfstages.model import events


def trace(word):
    return f"echo {word} >> $SIGNALS/trace"


@pytest.mark.fake_engine
def test_commands_and_gates_run_in_order_around_their_stage(stack):
    stack.configure(data("a", traced("a")), data("b", traced("b")))
    hooks = {"before": trace("before"), "after": [trace("after"), "echo said aloud"], "wait": trace("gate")}
    stack.stages(one={"targets": "a"} | hooks, two="b")
    assert "said aloud" in stack.apply().stderr
    assert stack.trace() == ["before", "+a", "after", "gate", "+b"]
    stack.apply()
    assert stack.trace() == ["before", "gate"]


def test_outputs_arrive_as_variables_and_are_never_spliced_in(stack):
    nasty = "$(touch pwned); `touch pwned` 'x'"
    stack.configure(
        data("a", input=f'"{nasty}"', triggers_replace="[80, 443]"),
        'output "api-url" { value = terraform_data.a.output }',
        'output "ports" { value = terraform_data.a.triggers_replace }',
        'output "token" {\n value = "s3cret-${terraform_data.a.id}"\n sensitive = true\n}',
    )
    command = 'printf "%s|%s" "$TF_OUTPUT_api_url" "$TF_OUTPUT_ports" > $SIGNALS/seen; echo "is $TF_OUTPUT_token"'
    stack.stages(one={"targets": "a", "after": command})
    shown = stack.apply().text
    assert (stack.signals / "seen").read_text() == f"{nasty}|[80, 443]"
    assert not (stack.root / "pwned").exists()
    assert "is (sensitive)" in shown and "s3cret" not in shown


@pytest.mark.fake_engine
def test_a_gate_holds_later_stages_and_is_run_again_on_resume(stack):
    stack.configure(data("a"), data("b"))
    gate = {"command": f"{trace('tried')}; test -e $SIGNALS/ready", "timeout": "1s", "interval": "100ms"}
    stack.stages(one={"targets": "a", "wait": [gate]}, two="b")
    assert "The gate did not pass within 1s" in stack.apply(code=1).text
    assert len(stack.trace()) > 1
    for resume in ([], ["--from", "two"]):
        stack.apply(*resume, code=1)
        assert stack.trace()
    stack.run("retry", "--yes", "terraform_data.b", code=1)
    assert stack.state().keys() == {"a"}
    stack.signal("ready")
    stack.apply()
    assert stack.state().keys() == {"a", "b"}


@pytest.mark.fake_engine
def test_a_failed_after_command_is_owed_until_it_has_worked(one_stack):
    (stack := one_stack).configure(data("a"), data("b"))
    stack.stages(one={"targets": "a", "after": f"{trace('after')}; test ! -e $SIGNALS/broken"}, two="b")
    stack.signal("broken")
    assert "exited with code 1" in stack.apply(code=1).text
    stack.clear("broken")
    stack.apply()
    stack.apply()
    assert stack.trace() == ["after", "after"]


@pytest.mark.parametrize("ending", ["timeout", "cancel"])
def test_a_command_that_hangs_is_stopped_with_all_that_it_started(one_stack, ending):
    (stack := one_stack).configure(data("a"))
    hang = {"command": "sleep 600 & touch $SIGNALS/hanging; sleep 600", "timeout": 1 if ending == "timeout" else 600}
    stack.stages(one={"targets": "a", "before": [hang]})
    process = stack.start("apply", "--yes")
    if ending == "cancel":
        stack.wait_for_signal("hanging")
        stack.run("cancel")
    result = stack.finish(process, 130 if ending == "cancel" else 1)
    assert ending == "cancel" or "timed out after 1s" in result.text
    assert not stack.state() and not stack.processes()


@pytest.mark.fake_engine
def test_plan_and_an_unapproved_apply_run_no_command(one_stack):
    (stack := one_stack).configure(data("a"))
    stack.stages(one={"targets": "a", "before": trace("before"), "wait": trace("gate")})
    stack.run("plan")
    stack.run("apply", code=3)
    assert not stack.trace()


def flaky(times):
    count = f"{trace('try')}; test $(wc -l < $SIGNALS/trace) -gt {times}"
    return run_on_create(f"{count} || {{ echo connection refused; exit 1; }}")


def test_further_attempts_wait_longer_each_time_and_need_no_new_approval(stack):
    stack.configure(data("a", flaky(2)))
    stack.stages(one={"targets": "a", "retry": {"attempts": 3, "delay": "100ms", "when": ["connection ref+used"]}})
    stack.run("apply", "--detach")
    stack.answer()
    assert stack.wait_for_end().code == 0
    assert stack.trace() == ["try"] * 3 and not stack.state()["a"]["tainted"]
    waits = [round(wait.until - wait.at, 1) for wait in stack.events(events.Waiting) if wait.reason]
    assert waits == [0.1, 0.2]


@pytest.mark.parametrize(("when", "tries"), [([], 2), (["timeout"], 1)])
def test_attempts_end_at_the_limit_or_at_another_error(one_stack, when, tries):
    (stack := one_stack).configure(data("a", flaky(5)))
    stack.stages(one={"targets": "a", "retry": {"attempts": 2, "delay": 0, "when": when}})
    stack.apply(code=1)
    assert len(stack.trace()) == tries


def test_an_attempt_does_not_go_beyond_what_was_approved(stack):
    stack.configure(data("precious"))
    stack.stages(one="rest")
    stack.apply()
    stack.write("later.txt", data("a", fails_while("broken")))
    stack.configure(data("precious"), data("a", run_on_create("cp later.txt main.tf; false")))
    stack.stages(one={"targets": "rest", "retry": {"attempts": 2, "delay": 0}})
    assert "terraform_data.precious (not in the approved plan)" in stack.apply(code=3).text
    assert "precious" in stack.state()
