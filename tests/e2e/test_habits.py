"""Variables, `output`, `import` and the engine calls that are saved, on real engines."""

import json
import os
import shutil

import pytest

from support.stack import ENCRYPTION, TFSTAGES, data, fails_while, held_until, lifecycle
from support.terminal import Terminal
from support.variants import every_engine
from tfstages.model import events

SECRET = "hunter2-${x}-swordfish"


def variable(name, *lines):
    return f'variable "{name}" {{\n' + "".join(f"  {line}\n" for line in lines) + "}\n"


def journals(stack):
    return "".join(job.journal.read_text() for job in stack.store.jobs())


def test_values_mean_what_they_do_to_the_engine_and_last_for_the_run(stack):
    types = {"plain": "", "text": "type = string", "names": "type = list(string)", "free": "type = any", "piped": ""}
    stack.configure(
        *(variable(name, kind) for name, kind in types.items()),
        variable("key", "sensitive = true"),
        data("a", input=f"[{', '.join(f'var.{name}' for name in types)}]"),
        data("b", fails_while("broken"), input="var.key"),
    )
    stack.stages({"vars": {"text": "from the stages file"}}, one="a", two="b")
    given = ("plain=[1]", 'text={"${x}\\', 'names=["a", "b"]', "free={n = 1}", f"key={SECRET}")
    flags = [word for value in given for word in ("--var", value)]
    reading, writing = os.pipe()
    os.write(writing, b'piped = <<-EOT\n  two # }\n  lines\n  EOT\nplain = "loses"\n')
    os.close(writing)
    stack.signal("broken")
    stack.apply(*flags, "--var-file", f"/dev/fd/{reading}", pass_fds=[reading], code=1)
    os.close(reading)
    stack.clear("broken")
    assert "Remembered from run 1: free, key, names, piped, plain, text." in stack.run("retry", "--yes").text
    assert stack.inputs()["b"] == SECRET
    stack.assert_converged(*(f"-var={value}" for value in (*given, "piped=two # }\nlines\n")))
    assert "swordfish" not in journals(stack)
    assert "--var key=VALUE" in stack.apply(code=1).stderr


def test_a_missing_variable_is_asked_for_at_a_terminal(stack):
    stack.configure(
        variable("key", "sensitive = true", 'description = "The API key"'),
        variable("size", "type = number"),
        data("a", input='"${var.key} ${var.size}"'),
    )
    stack.stages(one="a")
    with Terminal([TFSTAGES, "plan"], stack.root, stack.env, lines=60) as terminal:
        terminal.wait_for("(hidden):")
        terminal.type("\x03")
        assert terminal.wait_for_exit() == 130
    with Terminal([TFSTAGES, "apply", "--yes"], stack.root, stack.env, lines=60) as terminal:
        terminal.wait_for("The API key", "(hidden):")
        terminal.press("swordfish\r", "var.size", "Enter a value:")
        assert "swordfish" not in terminal.press("3\r", "1 stage done")
    assert stack.inputs() == {"a": "swordfish 3"}


def test_ephemeral_values_are_not_stored(stack):
    stack.configure(
        variable("token", "ephemeral = true"), variable("v"), data("a", fails_while("broken"), input="var.v")
    )
    stack.stages(one="a")
    stack.signal("broken")
    stack.apply("--var", "token=swordfish", "--var", "v=kept", code=1)
    stored = b"".join(path.read_bytes() for path in stack.store.base.rglob("*") if path.is_file())
    assert b"kept" in stored and b"swordfish" not in stored
    stack.clear("broken")
    assert "variable token. Give it" in stack.apply(code=1).stderr
    stack.apply("--var", "token=swordfish")
    assert stack.inputs() == {"a": "kept"}


@pytest.mark.long
def test_a_states_key_can_be_a_variable(one_stack):
    stack, phrase = one_stack, "correct horse battery staple"
    stack.env["TFSTAGES_RECORDS_KEY"] = "a passphrase for the records"
    encryption = ENCRYPTION.replace(f'"{phrase}"', "var.key")
    stack.configure(encryption, variable("key", "sensitive = true"), data("a", fails_while("broken")))
    stack.stages(one="a")
    assert "--var key=VALUE" in stack.apply(code=1).stderr
    stack.signal("broken")
    stack.apply("--var", f"key={phrase}", code=1)
    stack.clear("broken")
    stack.apply()
    assert not stack.state(env={"TF_VAR_key": phrase})["a"]["tainted"]
    assert "--var key=VALUE" in stack.apply(code=1).stderr


def test_output_prints_what_the_engine_prints(stack):
    values = {
        "text": '"say \\"é\\" \\t\\u001b[31m"',
        "lines": '"one\\nEOT\\n"',
        "number": "12345678901234567890.125",
        "yes": "true",
        "nested": '{ s = toset(["b", "a"]), m = tomap({ k = [1, "x\\ny"] }), e = [], o = {}, n = tostring(null) }',
        "nulls": '[null, true ? null : tolist(["a"]), true ? null : { a = 1 }]',
        "key": '"swordfish"\n  sensitive = true',
    }
    stack.configure(data("a"), *(f'output "{name}" {{\n  value = {value}\n}}' for name, value in values.items()))
    stack.stages(one="rest")
    stack.engine("apply", "-auto-approve")
    for ours in ([], ["key"], ["--raw", "text"], ["--raw", "number"]):
        theirs = [word.replace("--", "-") for word in ours]
        assert stack.run("output", *ours).stdout == stack.engine("output", "-no-color", *theirs).stdout
    for name in ([], ["nested"]):
        assert stack.json("output", *name) == json.loads(stack.engine("output", "-json", *name).stdout)
    assert "Did you mean nested?" in stack.run("output", "nestd", code=1).stderr
    assert "Use --json" in stack.run("output", "--raw", "nested", code=1).stderr
    screen, terminal = os.openpty()
    stack.run("output", "--raw", "text", stdout=terminal)
    assert os.read(screen, 100).decode() == 'say "é" \t'
    for descriptor in (screen, terminal):
        os.close(descriptor)
    assert not stack.store.jobs()


def test_output_works_during_a_run(stack):
    stack.configure(data("a", input=1), data("b", held_until("go")), 'output "a" { value = terraform_data.a.output }')
    stack.stages(one="a", two="b")
    running = stack.start("apply", "--yes")
    stack.wait_for_signal("go-reached")
    assert stack.run("output", "a").stdout == "1\n"
    stack.signal("go")
    stack.finish(running)


def test_a_value_that_cannot_be_read_is_not_called_missing(one_stack):
    one_stack.configure(variable("names", "type = list(string)"), data("a", input="var.names"))
    one_stack.stages(one="a")
    assert "Variables not allowed" in one_stack.run("plan", "--var", "names=[a]", code=1).stderr


@every_engine(usually="tofu")
def test_import_applies_nothing_else_and_a_rollback_lets_go_of_it(make_stack, engine):
    stack, identity = make_stack(engine), 'id "${1}" \\ %{x}'

    def configure(base):
        stack.configure(
            data("base", input=base),
            data("absent"),
            data("found", count=2, input="[terraform_data.base.output, terraform_data.absent.id]"),
            data("last", fails_while("broken")),
        )

    configure(1)
    stack.stages(one="base last", two="absent found")
    stack.signal("broken")
    stack.apply(code=1)
    configure(2)
    before, files = stack.state(), set(stack.root.iterdir())
    stack.run("import", "terraform_data.found[1]", identity, "--yes")
    after = stack.state()
    assert after.pop("found[1]")["id"] == identity
    assert after == before
    assert {file.name for file in set(stack.root.iterdir()) - files} <= {"terraform.tfstate.backup"}
    assert [step.kind for step in stack.events(events.StepStarted)] == ["import"]
    assert stack.board().run.number == 1 and stack.board().run.is_open
    if engine == "tofu":
        stack.clear("broken")
        stack.apply()
        assert stack.inputs()["found[1]"][0] == 2
        assert stack.state()["found[1]"]["id"] == identity
    else:
        assert stack.roll_back("--run", code=None)["found[1]"] == "kept"
        assert "found[1]" not in stack.state()


@pytest.mark.fake_engine
def test_an_import_that_would_do_more_is_refused(stack):
    stack.configure(
        data("base", fails_while("broken")),
        data("follower", lifecycle("replace_triggered_by = [terraform_data.base]")),
        data("many", count=1),
    )
    stack.stages(one="base", two="rest")
    stack.signal("broken")
    stack.apply(code=1)
    before = stack.state()
    refused = stack.run("import", "terraform_data.follower", "x", "--yes", code=3)
    assert "would also replace terraform_data.base" in refused.stderr
    assert stack.run("import", "terraform_data.many[7]", "x", "--yes", code=None).returncode
    assert stack.state() == before


def test_the_users_own_init_is_not_repeated(stack):
    stack.configure('terraform {\n  backend "local" {\n    path = "else.tfstate"\n  }\n}', data("a", input=1))
    stack.stages(one="a")
    stack.engine("init")
    assert "Running init" not in stack.apply().text
    assert stack.inputs() == {"a": 1}
    shutil.rmtree(stack.store.base)
    stack.write("m/main.tf", data("b", input=2))
    stack.write("added.tf", 'module "m" { source = "./m" }')
    stack.stages(one="a", two="module.m")
    assert "Running init" in stack.apply().text
    assert stack.inputs() == {"a": 1, "module.m.b": 2}
    assert stack.engine_path in (stack.store.base / "local/engines.json").read_text()


@pytest.mark.fake_engine
def test_a_commit_is_planned_with_the_given_values(stack):
    stack.stages({"vars": {"env": "loses"}}, one="a")
    stack.configure(variable("env"), data("a", input='"${var.env}-1"'))
    stack.commit()
    stack.engine("apply", "-auto-approve", "-var=env=prod")
    stack.configure(variable("env"), data("a", input='"${var.env}-2"'))
    stack.apply("--var", "env=prod")
    assert stack.roll_back() == {"a": "restored"}
    assert stack.inputs() == {"a": "prod-1"}
