import signal
from pathlib import Path

import pytest

from support.backends import use_backend
from support.sshd import ssh_logins
from support.stack import TFSTAGES, data, held_until, run_on_create, wait_until
from support.terminal import Terminal
from tfstages.model import events


def slow_first_stage(stack, top=None):
    early = data("early", run_on_create("echo early-line"))
    stack.configure(early, data("slow", held_until("go"), depends_on="[terraform_data.early]"), data("later"))
    stack.stages(top, one="early slow", two="later")


def test_over_ssh_a_killed_client_loses_nothing_and_a_new_login_goes_on(stack, http_backend, tmp_path):
    slow_first_stage(stack)
    use_backend(stack, http_backend.block())
    with ssh_logins(tmp_path / "ssh") as log_in:
        with log_in(stack, "apply") as first:
            first.wait_for("Go ahead?")
            first.type("y\r")
            stack.wait_for_signal("go-reached")
            first.process.kill()
        wait_until(lambda: not stack.process(TFSTAGES), "the session to end")
        stack.signal("go")
        assert stack.next_review().stage == "two"

        with log_in(stack) as second:
            second.wait_for("terraform_data.later", "approve")
            second.type("y")
            second.wait_for("2 stages done")
            assert stack.wait_for_end().code == 0
            second.type("fg")
            second.wait_for("early-line")
    assert http_backend.lock is None
    stack.assert_converged()


@pytest.mark.parametrize("fault", ["hangup", "kill", "stall"])
def test_the_run_goes_on_without_its_terminal(one_stack, fault):
    slow_first_stage(stack := one_stack)
    with Terminal.of(stack, "apply", "--yes") as terminal:
        stack.wait_for_signal("go-reached")
        if fault == "hangup":
            terminal.hang_up()
        else:
            terminal.process.send_signal(signal.SIGKILL if fault == "kill" else signal.SIGSTOP)
        stack.signal("go")
        assert "early-line" in stack.run("logs", "--follow").stdout
    stack.assert_converged()
    assert stack.processes() == []


def test_at_a_terminal_only_a_y_typed_after_the_plan_approves(one_stack):
    slow_first_stage(stack := one_stack)
    stack.signal("go")
    with Terminal.of(stack, "apply") as terminal:
        terminal.type("y\r")
        terminal.wait_for("Go ahead?")
        terminal.type("\r")
        assert terminal.wait_for_exit() == 3
    assert stack.state() == {}


def test_a_second_run_is_refused_and_told_who_is_running(one_stack):
    slow_first_stage(stack := one_stack)
    stack.stages(file="other.yaml", everything="rest")
    stack.apply("--detach")
    stack.wait_for_signal("go-reached")
    for arguments in ([], ["-f", "other.yaml"]):
        assert f"{stack.board().job.user}@" in (error := stack.apply(*arguments, code=3).stderr)
        assert "has been running apply since 20" in error

    stack.write("stages.yaml", "half: [edited")
    assert stack.json("status")["outcome"] == "running"
    follower = stack.start("logs", "--follow")
    stack.run("cancel")
    stack.finish(follower, 130)


def test_a_review_that_nobody_answers_ends_the_run_and_frees_the_lock(one_stack):
    slow_first_stage(stack := one_stack, {"review_timeout": "100ms"})
    stack.run("apply", "--detach")
    end = stack.wait_for_end()
    assert (end.code, stack.state()) == (3, {})
    assert "review_timeout" in end.message
    stack.signal("go")
    stack.apply()


@pytest.mark.fake_engine
def test_a_review_is_answered_once(one_stack):
    slow_first_stage(stack := one_stack)
    stack.run("apply", "--detach")
    review = stack.answer(False)
    assert not stack.store.latest_job().control.answer(review.id, True)
    assert stack.wait_for_end().code == 3


def test_a_cancel_keeps_what_finished_and_frees_the_lock(stack, http_backend):
    slow_first_stage(stack)
    use_backend(stack, http_backend.block())
    process = stack.start("apply", "--yes")
    stack.wait_for_signal("go-reached")
    for _ in range(3):
        process.send_signal(signal.SIGINT)
    stack.finish(process, 130)
    assert {name: found["tainted"] for name, found in stack.state().items()} == {"early": False, "slow": True}
    assert (http_backend.lock, stack.processes()) == (None, [])


@pytest.fixture
def stubborn(one_stack):
    """An engine whose apply counts its SIGINTs and does not stop for them."""
    stack = one_stack
    engine = stack.write(
        "../engine",
        f"""\
        #!/bin/sh
        test "$1" = apply -a ! -e $SIGNALS/behave || exec {stack.engine_path} "$@"
        trap 'echo INT >> $SIGNALS/trace' INT
        touch $SIGNALS/applying
        until test -e $SIGNALS/stop; do sleep 0.02; done
        exit 1
        """,
    )
    engine.chmod(0o755)
    stack.configure(data("a"), data("b"))
    stack.engine("apply", "-auto-approve", "-target=terraform_data.a")
    stack.stages({"binary": str(engine)}, one="rest")
    return stack


def test_the_engine_gets_one_sigint_however_often_and_however_it_is_asked(stubborn):
    with Terminal.of(stubborn, "apply", "--yes") as terminal:
        stubborn.wait_for_signal("applying")
        terminal.type("\x03")
        terminal.wait_for("Cancelling")
        stubborn.wait_for_signal("trace")
        terminal.type("\x03\x03")
        terminal.process.terminate()
        stubborn.runner().terminate()
        canceller = stubborn.start("cancel")
        assert "Waiting" in canceller.stderr.readline()
        terminal.wait_for("Still waiting")
        stubborn.signal("stop")
        assert terminal.wait_for_exit() == 130
    stubborn.finish(canceller)
    assert stubborn.trace() == ["INT"]


def test_forcing_is_explained_and_copies_the_state_first(stubborn):
    stubborn.apply("--detach")
    stubborn.wait_for_signal("applying")
    assert "kills the engine" in stubborn.run("cancel", "--force", code=3).stderr
    assert not stubborn.events(events.Cancelling)
    stubborn.run("cancel", "--force", "--yes")
    copy = stubborn.store.latest_job().state_copy("before-force")
    assert stubborn.state()["a"]["id"] in Path(str(copy.whole)).read_text()
    assert (stubborn.board().end.code, stubborn.processes()) == (130, [])
