"""Plain output says what matters, and the log keeps the rest."""

from support.stack import data, run_on_create
from support.terminal import Terminal

FILE = 'resource "local_file" "f" {\n filename = "out.txt"\n content = "x"\n}'


def test_a_run_with_nothing_to_do_prints_a_few_lines(stack):
    names = [f"r{number}" for number in range(12)]
    stack.configure(*map(data, names))
    stack.stages(**{name: name for name in names})
    stack.engine("apply", "-auto-approve")
    stack.run("plan")
    quiet = stack.apply().text
    assert len(quiet.splitlines()) == 3 and "No changes." in quiet
    for shown in (stack.run("logs").stdout, stack.apply("--verbose").text):
        assert "Refreshing state" in shown and "Plan: 0 to add" in shown


def test_a_finished_resource_shows_its_id_unless_that_is_or_feeds_a_secret(stack, providers):
    stack.env |= providers
    stack.configure(
        data("plain", run_on_create("echo hello")),
        data("exported"),
        'output "token" {\n value = terraform_data.exported.id\n sensitive = true\n}',
        'resource "random_id" "token" { byte_length = 12 }',
        data("user", input="sensitive(random_id.token.id)"),
    )
    stack.stages(one="plain exported random_id.token", two="rest")
    shown, state = stack.apply().text, stack.state()
    assert f"[id={state['plain']['id']}]" in shown
    for name in ("exported", "random_id.token"):
        assert state[name]["id"] not in shown + stack.run("logs").text
    assert "(local-exec): hello" in shown and "Executing" not in shown
    ids = {row["address"]: row["id"] for row in stack.json("status")["resources"]}
    assert ids["terraform_data.plain"] == state["plain"]["id"]
    assert ids["terraform_data.exported"] is None and ids["random_id.token"] is None


def test_drift_is_one_short_section_and_plan_drift_applies_nothing(stack, providers):
    stack.env |= providers
    stack.configure(FILE, data("a"))
    stack.stages(one="a", two="local_file.f")
    stack.apply()
    stack.configure(FILE, data("a", input=1), data("new"))
    assert stack.run("plan", "--drift", "--detailed-exitcode").stdout == "No drift.\n"
    (stack.root / "out.txt").unlink()
    before = stack.raw_state()
    assert "Stage two: 1 resource changed outside" in stack.run("plan", "--drift", "--detailed-exitcode", code=4).stdout
    (step,) = stack.json("plan", "--drift")["steps"]
    assert [(change["address"], change["action"]) for change in step["changes"]] == [("local_file.f", "delete")]
    stack.run("plan", "--drift", "--stage", "one", "--detailed-exitcode")
    assert stack.raw_state() == before
    shown = stack.apply().stderr
    assert (
        shown.count("Changed outside Terraform") == 1
        and "  local_file.f: deleted" in shown
        and "Drift detected" not in shown
    )


def test_a_slow_plan_shows_progress_at_a_terminal(one_stack):
    stack = one_stack
    wait = 'if [ "$1" = plan ]; then until [ -e "$SIGNALS/go" ]; do sleep 0.05; done; fi'
    (wrapper := stack.write("../engine", f'#!/bin/sh\n{wait}\nexec {stack.engine_path} "$@"\n')).chmod(0o755)
    stack.configure(data("a"))
    stack.stages({"binary": str(wrapper)}, one="a")
    with Terminal.of(stack, "apply", "--yes") as terminal:
        terminal.wait_for("one: planning for ")
        stack.signal("go")
        assert terminal.wait_for_exit() == 0
