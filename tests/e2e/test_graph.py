"""A graph of roots on real engines."""

import json
import signal

from support.estates import Estate, output, variable
from support.roots import diamond, in_root, resource, stage, write_root
from support.stack import data, held_until, run_on_create, traced, wait_until
from tfstages.model import events

TYPES = {
    "text": ("string", '"a \\"b\\" $${c} %%{d}\\n\u00e9"'),
    "digits": ("string", '"007"'),
    "large": ("number", "12345678901234567890123.000000000000000000001"),
    "flag": ("bool", "false"),
    "empty": ("list(string)", "tolist([])"),
    "zones": ("set(string)", 'toset(["b", "a"])'),
    "nested": ("object({ ports = list(number), note = string })", "{ ports = tolist([1, 2]), note = tostring(null) }"),
    "loose": ("any", '{ a = [1, "2", true] }'),
}


def recording_engine(stack):
    """Makes the stack use an engine that notes each command line, and the start and the end of each `init`."""
    wrapper = stack.write(
        "../engine",
        "#!/bin/sh",
        'echo "$*" >> "$SIGNALS/commands"',
        f'test "$1" = init || exec {stack.engine_path} "$@"',
        f'echo start >> "$SIGNALS/inits"; {stack.engine_path} "$@"; code=$?; echo end >> "$SIGNALS/inits"; exit $code',
    )
    wrapper.chmod(0o755)
    stack.settings["binary"] = str(wrapper)


def test_inputs_keep_their_types_and_secrets_and_stay_off_every_command_line(stack):
    recording_engine(stack)
    secret = 'output "secret" {\n  value = %s\n  sensitive = true\n}'
    outputs = (f'output "{name}" {{ value = {value} }}' for name, (_, value) in TYPES.items())
    stack.write("net/main.tf", *outputs, secret % '"hunter2-hunter2"')
    stack.write(
        "db/main.tf",
        *(
            f'variable "{name}" {{ type = {kind} }}\noutput "{name}" {{ value = var.{name} }}'
            for name, (kind, _) in TYPES.items()
        ),
        'variable "secret" { sensitive = true }',
        secret % "var.secret",
        data("db", input="var.secret"),
    )
    stack.stages(net=stage("net"), db=stage("db", inputs={name: f"net.{name}" for name in (*TYPES, "secret")}))
    result = stack.apply("--verbose")
    net, db = (
        json.loads(in_root(stack, name).engine("output", "-json").stdout, parse_float=str) for name in ("net", "db")
    )
    net["empty"].pop("type"), db["empty"].pop("type")
    assert db == net
    assert "hunter2" not in result.text + (stack.signals / "commands").read_text()
    assert "hunter2" not in stack.store.latest_job().journal.read_text()


def test_a_cancel_and_a_hangup_hold_for_every_root_in_flight_and_the_run_resumes(stack):
    held = {name: [held_until(name), traced(name)] for name in ("db", "cache")}
    diamond(stack, **held, net=[traced("net")], app=[traced("app")])
    front_end = stack.start("apply", "--yes")
    for name in held:
        stack.wait_for_signal(f"{name}-reached")
    front_end.send_signal(signal.SIGHUP)
    stack.runner().send_signal(signal.SIGHUP)
    front_end.communicate()
    assert len(stack.board().open_steps) == 2 and stack.store.live_job()
    stack.run("cancel")
    assert stack.wait_for_end().code == 130
    assert [stack.board().stages[name].status for name in ("db", "cache", "app")] == [
        "cancelled",
        "cancelled",
        "pending",
    ]
    assert all(resource(stack, name)["tainted"] for name in held)
    for name in held:
        stack.signal(name)
    stack.apply()
    assert resource(stack, "app")["input"] == [1, resource(stack, "db")["id"], resource(stack, "cache")["id"]]
    stack.run("destroy", "--yes", "--max-parallel", "1")
    trace = stack.trace()
    assert (trace.count("+net"), trace[-4], trace[-1]) == (1, "-app", "-net")


def test_inits_that_share_a_plugin_cache_take_turns(stack, providers):
    recording_engine(stack)
    (cache := stack.folder / "cache").mkdir()
    stack.env |= providers | {"TF_PLUGIN_CACHE_DIR": str(cache)}
    for name in "abc":
        write_root(stack, name, 'resource "random_pet" "name" {}')
    stack.stages(**{name: stage(name) for name in "abc"})
    stack.apply()
    assert (stack.signals / "inits").read_text().split() == ["start", "end"] * 3
    assert any(cache.rglob("random"))


def test_workspaces_of_one_folder_run_together_with_their_own_values(one_stack):
    stack = one_stack
    wait = run_on_create("touch $SIGNALS/${var.own}; until test -e $SIGNALS/go; do sleep 0.02; done")
    stack.write("app/main.tf", 'variable "own" {}', data("app", wait, input="var.own"))
    for name in ("eu", "us"):
        in_root(stack, "app").engine("workspace", "new", name)
    stack.stages(**{name: stage("app", workspace=name, vars={"own": name}) for name in ("eu", "us")})
    running = stack.start("apply", "--yes")
    wait_until(lambda: (stack.signals / "eu").exists() and (stack.signals / "us").exists(), "both workspaces")
    stack.signal("go")
    stack.finish(running)
    for name in ("eu", "us"):
        assert in_root(stack, "app").inputs(env={"TF_WORKSPACE": name}) == {"app": name}


def test_an_input_can_choose_the_backend_on_opentofu(one_stack):
    stack = one_stack
    write_root(stack, "net", 'output "place" { value = "chosen.tfstate" }')
    write_root(stack, "db", 'terraform {\n  backend "local" {\n    path = var.place\n  }\n}', takes=["place"])
    stack.stages(net=stage("net"), db=stage("db", inputs={"place": "net.place"}))
    assert "waits for the input place" in stack.run("plan").stdout
    stack.apply()
    assert "chosen.tfstate" in (stack.root / "db/chosen.tfstate").read_text()
    stack.apply()
    assert not stack.events(events.StepStarted)


def test_an_output_of_a_destroyed_resource_is_out_of_scope_and_an_ephemeral_input_is_not_recorded(stack):
    estate = Estate(stack)
    outputs = output("id", "terraform_data.subnet.id"), output("token", '"a-token"')
    estate.configure("net", data("vpc"), data("subnet"), *outputs)
    estate.configure("db", variable("id"), 'variable "token" {\n  ephemeral = true\n}\n', data("db", input="var.id"))
    estate.stages(vpc={"dir": "net", "targets": "vpc"}, net={}, db={"inputs": {"id": "net.id", "token": "net.token"}})
    estate.run("apply", code=0)
    recorded = [file.read_text() for file in (stack.root / ".tfstages").rglob("facts.json")]
    (inputs,) = (text for text in recorded if estate.outputs("net")["id"] in text)
    assert "a-token" not in inputs
    estate.run("destroy", code=0, stage="net", allow_wider=True)
    assert "comes from net: terraform_data.subnet" in estate.run("apply", code=3, stage="db").message
    assert list(estate.state()) == ["net.vpc"]
