"""The keys that act, in a real pseudo-terminal, judged by the state."""

from support.stack import data, fails_while, held_until, run_on_create, traced, wait_until
from support.terminal import ESCAPE, Terminal

READY = "Nothing has been changed"


def chain(stack, *more):
    stack.configure(
        data("a", traced("a"), input=2),
        data("b", traced("b"), *more, count="terraform_data.a.output", input="terraform_data.a.id"),
    )
    stack.stages(one="a", two="b")


def test_a_and_y_go_through_the_stages_and_d_takes_them_down(stack):
    chain(stack)
    with Terminal.of(stack) as terminal:
        terminal.wait_for(READY, "backend local", "workspace default")
        terminal.press("ay", "Stage one: 1 to create", "y approve")
        terminal.press("\r", "Enter never approves")
        assert not stack.store.latest_job().control.answer_to(stack.next_review().id)
        assert terminal.received.count(b"\a") == 1
        terminal.press("y", "Stage two: 2 to create")
        assert stack.state().keys() == {"a"}
        terminal.press("y", "2 stages done", "✓ one → ✓ two")
        assert stack.state().keys() == {"a", "b[0]", "b[1]"}
        assert terminal.received.count(b"\a") == 3
        stack.assert_converged()

        terminal.press("GD", "Destroy stage two: 2 to delete", "Type two")
        terminal.press("y\rone\r", "Type two")
        terminal.press("two\r", "Confirmed")
        assert len(stack.state()) == 3
        terminal.press("y", "Destroyed 2 resources")
        assert stack.state().keys() == {"a"}
        terminal.type("q")
        assert terminal.wait_for_exit() == 0


def test_s_r_u_and_t_deal_with_a_failure(stack):
    stack.configure(data("a", fails_while("a")), data("b", fails_while("b"), input="terraform_data.a.id"))
    stack.stages(one="a", two="b")
    stack.signal("a")
    with Terminal.of(stack) as terminal:
        terminal.wait_for(READY)
        terminal.press("s", "Stage one: 1 to create")
        terminal.press("y", "Stage one failed", "local-exec provisioner error", "main.tf:2", "u untaint")
        assert {"terraform_data.a", "failed", "tainted"} <= set(terminal.selected().split())
        stack.clear("a")
        terminal.press("r", "replace terraform_data.a")
        terminal.press("y", "✓ one", "a apply")
        assert {name: found["tainted"] for name, found in stack.state().items()} == {"a": False}

        stack.signal("b")
        terminal.press("Gs", "Stage two: 1 to create")
        terminal.press("y", "Stage two failed")
        half_made = stack.state()["b"]["id"]
        terminal.press("u", "untaint terraform_data.b")
        terminal.press("y", "Untainted 1 resource")
        before = stack.state()
        assert (before["b"]["id"], before["b"]["tainted"]) == (half_made, False)

        terminal.select("data.a")
        terminal.press("t", "replace terraform_data.a", "update terraform_data.b")
        terminal.press("n", "Declined")
        assert stack.state() == before
        terminal.press("t", "y approve")
        terminal.press("y", "Done.")
    after = stack.state()
    assert before["a"]["id"] != after["a"]["id"] == after["b"]["input"]
    stack.assert_converged()


def test_z_undoes_a_resource_or_a_stage_and_capital_z_the_run(stack):
    stack.configure(data("old", input='"v1"'))
    stack.stages(one="rest")
    stack.apply()
    stack.configure(data("old", input='"v2"'), data("b"), data("c"))
    stack.stages(one="old", two="b c")
    stack.apply()
    with Terminal.of(stack) as terminal:
        terminal.wait_for("2 stages done")
        terminal.select("data.b")
        terminal.press("z", "1 to delete")
        terminal.press("y", "Rollback: 1 removed")
        assert stack.inputs() == {"old": "v2", "c": None}
        terminal.press("kz", "Roll back stage two: 1 to delete")
        terminal.press("y", "↶ two", "Rollback: 1 removed")
        assert stack.inputs() == {"old": "v2"}
        terminal.press("Z", '"v2" → "v1"')
        terminal.press("y", "Rollback: 1 restored")
    assert stack.inputs() == {"old": "v1"}


def test_a_run_outlives_q_and_a_hang_up_and_is_answered_once_and_x_cancels_it(stack):
    stack.configure(data("a", run_on_create("seq -f 'chatter %g.' 200"), held_until("a")), data("b", held_until("b")))
    stack.stages(one="a", two="b")
    with Terminal.of(stack) as first:
        first.wait_for(READY)
        first.press("a", "y approve")
        first.press("y", "chatter 200.")
        first.press("\x03", "Leave or cancel?")
        first.press(ESCAPE, "x cancel", without=["Leave or cancel?"])
        first.press("q", "The run goes on")
        assert first.wait_for_exit() == 0
    with Terminal.of(stack) as second, Terminal.of(stack) as third:
        second.wait_for("1 running", "chatter 200.")
        second.press("fg", "chatter 1.", "a: Creating...")
        third.wait_for("1 running")
        stack.signal("a")
        for terminal in (second, third):
            terminal.wait_for("Stage two: 1 to create")
        second.type("y")
        third.wait_for("1 running", without=["y approve"])
        stack.wait_for_signal("b-reached")
        second.hang_up()
        assert second.wait_for_exit() != 0
        assert stack.store.live_job()
        third.press("\x03", "Leave or cancel?")
        third.type("xx")
        wait_until(lambda: stack.board().cancelling or stack.board().end)
        stack.signal("b")
        third.wait_for("Cancelled.")
    assert stack.wait_for_end().code == 130
    assert not stack.state()["a"]["tainted"]
    assert stack.json("status")["outcome"] == "cancelled"


def test_p_shows_the_plan(one_stack):
    chain(stack := one_stack)
    with Terminal.of(stack) as terminal:
        terminal.wait_for(READY)
        terminal.press("p", "none of this has been applied", "create terraform_data.a", "waits for")
    assert stack.state() == {}


def test_a_killed_runner_is_noticed_and_r_recovers(one_stack):
    (stack := one_stack).configure(data("a", held_until("a")))
    stack.stages(one="a")
    stack.apply("--detach")
    with Terminal.of(stack) as terminal:
        stack.wait_for_signal("a-reached")
        terminal.wait_for("1 running")
        stack.runner().kill()
        terminal.wait_for("The runner is gone", "R recover")
        stack.signal("a")
        terminal.press("R", "a apply", without=["The runner is gone", "1 running"])
    assert stack.wait_for_end().code == 0
    assert stack.state().keys() == {"a"}
