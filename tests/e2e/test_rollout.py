"""Rollouts through the command line, on real engines."""

import json
import shutil

import pytest

from support.estates import Estate, output
from support.random_faults import deal
from support.rollouts import HEALTHY, Rollout, opened
from support.stack import data, held_until, wait_until
from support.terminal import Terminal
from support.variants import long_but


def test_the_second_waves_watch_fails_and_it_goes_back_alone(stack):
    shop = Rollout(stack, ["dev", "eu", "us"], watch={"command": HEALTHY, "for": "1ms"}, on_failure="rollback")
    commit = stack.commit()
    stack.apply()
    shop.release(2, runs_job=False)
    stack.signal("sick-eu")
    result = stack.apply(code=1)
    assert "This is the same plan as in dev." in result.stdout
    assert shop.releases() == {"dev": 2, "eu": 1, "us": 1}
    table = stack.run("status").stdout.splitlines()
    words = next(line for line in table if line.startswith("apps")).split()
    assert [word for word in words if word.isalpha() and len(word) < 5] == ["apps", "ok", "back", "ok"]
    cells = {cell["stage"]: cell for cell in stack.json("status", "--env", "us")["estate"]["cells"]}
    assert {name: (one["commit"], one["changed"]) for name, one in cells.items()} == {
        f"us/{name}": (commit, ["main.tf"]) for name in ("base", "apps")
    }
    assert [run["outcome"] for run in stack.json("history", "--env", "dev")] == ["completed", "completed"]
    assert stack.run("output", "--env", "dev", "--raw", "release").stdout == "2"
    assert "needs --env" in stack.run("destroy", "--yes", code=2).stderr
    stack.roll_back("--run")
    shop.release(1)
    for name in shop.names:
        stack.engine("init", "-reconfigure", f"-backend-config=path={shop.states / name}")
        stack.assert_converged(f"-var-file={name}.tfvars")


def test_a_watch_survives_a_hangup_and_is_ended_from_another_terminal(one_stack):
    stack = one_stack
    stack.configure(data("a"), data("b"))
    stack.stages(
        one={"targets": "a", "watch": {"command": "echo x >> $SIGNALS/trace", "for": "1h", "interval": "20ms"}}, two="b"
    )
    assert "No watch is under way" in stack.run("end-watch", code=3).stderr
    with Terminal.of(stack, "apply", "--yes") as terminal:
        terminal.wait_for("Watching stage one", "m5")
        terminal.hang_up()
        terminal.wait_for_exit()
    stack.trace()
    wait_until(stack.trace, "a check after the hangup")
    assert [watch["stage"] for watch in stack.json("status")["watches"]] == ["one"]
    assert stack.json("end-watch") == {"stages": ["one"]}
    assert (stack.wait_for_end().code, sorted(stack.state())) == (0, ["a", "b"])


@pytest.mark.parametrize(
    "fault", long_but(["kill the runner", "kill everything", "repeat Ctrl-C"], ["kill the runner"])
)
def test_a_fault_in_the_second_wave_starts_no_later_one_and_the_rollout_resumes(stack, fault):
    shop = Rollout(stack, ["dev", "eu", "us"])
    shop.release(1, data("slow", held_until("${var.environment}"), input=1))
    stack.signal("dev")
    with Terminal.of(stack, "apply", "--yes") as terminal:
        wait_until(lambda: terminal.text() and (stack.signals / "eu-reached").exists(), terminal.text)
        deal(fault, stack, terminal, stack.runner, None)
        wait_until(lambda: fault != "repeat Ctrl-C" or "Cancelling" in terminal.text(), terminal.text)
        stack.signal("eu")
        wait_until(lambda: (terminal.text(), not stack.processes())[1], "every process to end")
    stack.run("recover", "--yes")
    assert (shop.releases()["dev"], shop.raw("us")) == (1, b"")
    stack.signal("us")
    stack.apply("--changed")
    assert (opened(stack), set(shop.releases().values())) == (["eu", "us"], {1})


def test_changed_follows_a_remote_state_and_a_departed_root_goes_without_its_folder(stack, providers):
    stack.env |= providers
    estate, file = Estate(stack), stack.folder / "made"
    estate.configure("net", data("n"), output("name", '"one"'))
    estate.configure("between", data("b"))
    backend = 'terraform {\n  backend "local" {\n    path = "../app.tfstate"\n  }\n}'
    content = "data.terraform_remote_state.net.outputs.name"
    stack.write(
        "app/main.tf",
        backend,
        estate.reader_of("net"),
        f'resource "local_file" "f" {{\n  filename = "{file}"\n  content = {content}\n}}',
    )
    estate.stages(net={}, between={"needs": ["net"]}, app={"needs": ["between"]})
    stack.apply()
    estate.configure("net", data("n"), output("name", '"two"'))
    assert stack.json("plan", "--changed")["passed_over"] == ["between"]
    assert "Passed over 1 unchanged root; --changed does not look for drift." in stack.apply("--changed").stdout
    assert file.read_text() == "two"
    estate.stages(net={}, between={"needs": ["net"]})
    shutil.rmtree(stack.root / "app")
    for command in (["status"], ["plan", "--changed"]):
        assert "`tfstages destroy --stage app` takes it down" in stack.run(*command).stdout
    stack.run("destroy", "--yes", "--stage", "app")
    assert not file.exists() and not json.loads((stack.root / "app.tfstate").read_text())["resources"]
    assert stack.json("status")["estate"]["departed"] == []


def test_a_departed_root_is_not_destroyed_while_another_reads_its_state(one_stack):
    estate = Estate(one_stack)
    estate.configure("base", data("n"), output("id", "terraform_data.n.id"))
    estate.configure("app", estate.reader_of("base"), data("a", input="data.terraform_remote_state.base.outputs.id"))
    estate.stages(base={}, app={"needs": ["base"]})
    estate.run("apply", 0)
    estate.stages(app={})
    estate.run("apply", 0)
    assert "app read the state of base" in estate.run("destroy", 3, stage="base").message
    assert sorted(estate.state()) == ["app.a", "base.n"]
