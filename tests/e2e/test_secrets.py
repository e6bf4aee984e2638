import base64
import os
import stat

import pytest

from support.stack import command_line, data, held_until, lifecycle, run_on_create
from tfstages.model.errors import Refused
from tfstages.store.layout import Store

SECRET = 'hunter2-"quoted"-Zq9'
CORE = "hunter2"
DECLARED = 'variable "password" {\n sensitive = true\n type = string\n%s}'
HCL = '"hunter2-\\"quoted\\"-Zq9"'


def everything_shown(stack, *results):
    commands = (["status"], ["logs"], ["logs", "--json"], ["report"], ["report", "--json"], ["history"])
    journals = [job.journal.read_text() for job in stack.store.jobs()]
    return "\n".join(
        [*(result.text for result in results), *(stack.run(*c, code=None).text for c in commands), *journals]
    )


def supply(stack, way):
    stack.write("variables.tf", DECLARED % (f"default = {HCL}\n" if way == "default" else ""))
    if way == "environment":
        stack.env["TF_VAR_password"] = SECRET
    elif way == "cli args":
        stack.env["TF_CLI_ARGS_plan"] = f"-var 'password={SECRET}'"
    elif way == "vars":
        stack.settings["vars"] = {"password": SECRET}
    elif way == "env key":
        stack.settings["env"] = {"TF_VAR_password": SECRET}
    elif way.endswith(".tfvars"):
        stack.write(way, f"password = {HCL}")
        stack.settings["var_files"] = [way] * (way == "prod.tfvars")


@pytest.mark.parametrize(
    "way",
    [
        "environment",
        "cli args",
        "vars",
        pytest.param("env key", marks=pytest.mark.long),
        "default",
        "prod.tfvars",
        pytest.param("x.auto.tfvars", marks=pytest.mark.long),
    ],
)
def test_a_sensitive_variable_is_masked_even_in_an_error_of_the_first_plan(one_stack, way):
    supply(stack := one_stack, way)
    check = 'precondition {\n condition = var.password == ""\n error_message = "bad: ${nonsensitive(var.password)}"\n}'
    stack.configure(data("a", lifecycle(check)))
    stack.stages(one="a")
    shown = everything_shown(stack, stack.apply(code=1))
    assert "bad: (sensitive)" in shown
    assert CORE not in shown


def test_secrets_stay_out_of_reviews_logs_errors_and_rollbacks(stack):
    def configure(version, ending):
        leak = run_on_create(f"echo $TF_VAR_password; printf %s $TF_VAR_password | base64; {ending}")
        stack.configure(
            data("a", input=f"{{ password = var.password, version = {version} }}"),
            data("noisy", leak, triggers_replace=version),
            'output "password" {\n value = var.password\n sensitive = true\n}',
        )

    supply(stack, "environment")
    stack.stages(one="rest")
    configure(1, "true")
    results = [stack.run("plan"), stack.run("plan", "--json"), stack.apply()]
    stack.env["TF_VAR_password"] = "rotated-secret"
    configure(2, "false")
    results += [stack.apply("--json", code=1), stack.run("rollback", "--yes")]
    assert stack.inputs()["a"] == {"password": SECRET, "version": 1}
    shown = everything_shown(stack, *results)
    assert "input.password = (sensitive)" in shown
    for leak in (CORE, "rotated-secret", base64.b64encode(SECRET.encode()).decode()[:12]):
        assert leak not in shown


def test_a_secret_that_the_apply_itself_makes_is_masked_in_its_errors(stack, providers):
    stack.env |= providers
    stack.configure(
        'resource "random_password" "p" {\n length = 24\n special = false\n}',
        'resource "local_file" "f" {\n filename = "main.tf/${random_password.p.result}/x"\n content = "x"\n}',
        data("a", 'lifecycle {\n postcondition {\n condition = self.id == ""\n'
             ' error_message = "was ${nonsensitive(random_password.p.result)}"\n}\n}'),
    )  # fmt: skip
    stack.stages(one="rest")
    shown = everything_shown(stack, stack.apply(code=1), stack.run("rollback", "--yes", "--no-destroy", code=3))
    assert "was (sensitive)" in shown
    assert stack.state()["random_password.p"]["result"] not in shown


def test_a_broken_variable_file_is_not_quoted(stack):
    supply(stack, "x.auto.tfvars")
    stack.write("x.auto.tfvars", f'password = "{CORE}" oops')
    stack.configure(data("a"))
    stack.stages(one="a")
    shown = everything_shown(stack, stack.apply(code=1))
    assert "x.auto.tfvars" in shown
    assert CORE not in shown


def test_no_value_is_on_a_command_line_and_raw_files_are_private_and_then_gone(stack):
    supply(stack, "vars")
    stack.configure(data("a", run_on_create("touch made.txt"), held_until("go")), data("b", input="var.password"))
    stack.stages(one="rest")
    process = stack.start("apply", "--yes", umask=0o027)
    stack.wait_for_signal("go-reached")
    assert not any(CORE in word for running in stack.processes() for word in command_line(running))
    raw = [
        path
        for path in stack.store.latest_job().control.scratch.iterdir()
        if path.suffix in (".tfplan", ".out", ".json")
    ]
    assert {path.suffix for path in raw} == {".tfplan", ".out", ".json"}
    assert {stat.S_IMODE(path.stat().st_mode) for path in raw} == {0o600}
    stack.signal("go")
    stack.finish(process)
    assert not any(path.exists() for path in raw)
    assert stat.S_IMODE((stack.root / "made.txt").stat().st_mode) == 0o640
    assert stat.S_IMODE(stack.store.base.stat().st_mode) == 0o700
    stack.commit()
    assert ".tfstages" not in stack.git("ls-files")


@pytest.mark.fake_engine
def test_another_user_is_told_whose_the_records_are(one_stack, monkeypatch):
    one_stack.configure(data("a"))
    one_stack.stages(one="a")
    one_stack.apply()
    owner, someone_else = one_stack.board().job.user, os.geteuid() + 1
    monkeypatch.setattr(os, "geteuid", lambda: someone_else)
    with pytest.raises(Refused, match=f"belongs to {owner}"):
        Store(one_stack.root / "stages.yaml")


def test_escape_sequences_from_a_provisioner_do_not_reach_the_terminal(stack):
    stack.configure(
        data(
            "a",
            run_on_create(r"printf 'a\\033]52;c;ZXZpbA==\\007b \\033[2Jc\\n'; head -c 1100000 /dev/zero | tr '\\0' x"),
        )
    )
    stack.stages(one="a")
    shown = stack.apply().text + stack.run("logs", "--json").stdout
    assert "(local-exec): ab c" in shown
    assert "\x1b" not in shown and "u001b" not in shown


def test_a_sensitive_variable_in_a_tofu_json_file_is_masked(one_stack):
    stack = one_stack
    stack.write("variables.tofu.json", '[{"variable": {"password": [{"sensitive": true}]}, "variable": {"b": {}}}]')
    stack.env |= {"TF_VAR_password": SECRET, "TF_VAR_b": "b"}
    check = 'precondition {\n condition = var.password == ""\n error_message = "bad: ${nonsensitive(var.password)}"\n}'
    stack.configure(data("a", lifecycle(check)))
    stack.stages(one="a")
    shown = stack.apply(code=1).text + stack.store.latest_job().journal.read_text()
    assert "bad: (sensitive)" in shown
    assert CORE not in shown
