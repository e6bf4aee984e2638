"""`--var` and `--var-file`: how they are read, who gets them, and for how long they are remembered."""

import msgspec
import pytest

from support import fake_stack
from support.stack import data, fails_while
from tfstages.config.load import load
from tfstages.hcl import declarations
from tfstages.model import commands, events
from tfstages.model.errors import BadInput
from tfstages.terraform import inputs


@pytest.fixture
def give(monkeypatch):
    def give(*assignments, files=()):
        given = inputs.from_flags(assignments, map(str, files))
        monkeypatch.setattr(
            fake_stack, "load", lambda path, _: msgspec.structs.replace(load(path), cli_variables=given)
        )

    return give


@pytest.fixture
def broken(fake):
    """Stage two fails until the flag is cleared."""
    fake.configure('variable "v" { default = "default" }', data("a"), data("b", fails_while("broken"), input="var.v"))
    fake.stages(one="a", two="b")
    fake.signal("broken")
    return fake


def log(stack):
    return "\n".join(line.text for line in stack.events(events.Log))


def test_a_run_remembers_its_values_and_the_next_run_does_not(broken, give):
    give("v=given")
    broken.apply(code=1)
    give()
    broken.do(commands.Plan())
    assert "Remembered from run 1: v." in log(broken)
    broken.clear("broken")
    broken.apply()
    assert broken.inputs()["b"] == "given"
    broken.apply()
    assert broken.inputs()["b"] == "default"


def test_new_values_win_but_declined_ones_are_forgotten(broken, give):
    give("v=first")
    broken.apply(code=1)
    give("v=second")
    broken.apply(code=1)
    give("v=declined")
    broken.do(commands.Apply(), code=3, answers=[False])
    give()
    broken.apply(code=1)
    assert broken.inputs()["b"] == "second"


def test_values_outlast_an_edit_that_drops_their_declaration(broken, give):
    give("v=given")
    broken.apply(code=1)
    give()
    whole = (broken.root / "main.tf").read_text()
    broken.configure(data("a"), data("b", fails_while("broken")))
    broken.apply(code=1)
    broken.configure(whole)
    broken.apply(code=1)
    assert broken.inputs()["b"] == "given"


def test_a_remembered_file_is_read_again_while_it_exists(broken, give, tmp_path):
    (file := tmp_path / "x.tfvars").write_text('v = "first"\nvv = 1')
    give(files=[file])
    broken.apply(code=1)
    assert "no root declares a variable named vv. Did you mean v?" in log(broken)
    give()
    file.write_text('v = "edited"')
    broken.apply(code=1)
    file.unlink()
    broken.apply(code=1)
    assert broken.inputs()["b"] == "edited"


def test_another_backend_gets_no_remembered_values(broken, give):
    broken.write("backend.tf", 'terraform {\n  backend "http" {}\n}')
    for address, given in (("a", ["v=given"]), ("b", [])):
        broken.stages({"backend_config": [f"address={address}"]}, one="a", two="b")
        give(*given)
        broken.apply(code=1)
        assert (b"given" in broken.engines.remote_states[address]) == bool(given)


def test_a_rollback_gets_the_values_of_a_finished_run(fake, give):
    fake.configure('variable "v" {}', data("a", input="var.v"))
    fake.stages(one="a")
    for value in ("old", "new"):
        give(f"v={value}")
        fake.apply()
    give()
    assert fake.roll_back() == {"a": "restored"}
    assert "Remembered from run 2: v." in log(fake)
    assert fake.inputs() == {"a": "old"}


def test_a_rollback_does_without_a_variable_that_was_added_since(fake):
    fake.stages(one="a")
    for value in (1, 2):
        fake.configure(data("a", input=value))
        fake.apply()
    fake.write("new.tf", 'variable "v" {}')
    assert fake.roll_back() == {"a": "restored"}


def test_a_missing_variable_causes_no_retry_and_no_rollback(fake):
    fake.configure(data("a"))
    fake.write("app/main.tf", 'variable "v" {\n  sensitive = true\n}', data("b", input="var.v"))
    fake.stages(one="a", two={"targets": "b", "dir": "app", "on_failure": "rollback", "retry": {"attempts": 3}})
    assert "--var v=VALUE" in fake.apply(code=1)
    assert fake.board().end.missing == [events.Variable("v", "app", sensitive=True)]
    assert not fake.events(events.Waiting | events.RollbackStarted)


def test_values_that_a_broken_root_may_declare_ephemeral_stop_the_run_before_it_starts(fake, give):
    fake.configure(data("a"))
    fake.write("app/main.tf", 'variable "v" { default = 1 }', "locals {")
    fake.stages(one="a", two={"targets": "rest", "dir": "app"})
    give("v=2")
    assert "app/main.tf:2: not valid HCL" in fake.apply(code=1, stage="one")
    assert not fake.state()


def test_a_root_gets_only_what_it_declares(fake, give):
    fake.configure('variable "first" {}', data("a", input="var.first"))
    fake.write("app/main.tf", 'variable "second" {}', data("b", input="var.second"))
    fake.stages(one="a", two={"targets": "b", "dir": "app"})
    give("first=1", "secnd=2")
    assert "Did you mean second?" in fake.apply(code=2)
    given = inputs.from_flags(["first=1", "second=2"], [])
    assert inputs.expressions(given, "app", declarations.variables(fake.root / "app").known) == {"second": '"2"'}


@pytest.mark.parametrize(
    "expression",
    [
        '"a ${f("}", "#")} $${ \\" b"',
        "[\n  1, # ]\n  2,\n]",
        '<<-EOT\n  " {\n  EOT',
        "{ a = /* } */ 1 }",
        "1 /* a\nb */ + 2",
    ],
)
def test_expressions_are_kept_as_written(tmp_path, expression):
    (file := tmp_path / "x").write_text(f"# first\na = {expression}\n\nb=2 // last")
    assert inputs.read_file(str(file), "x").values == {"a": expression, "b": "2"}


@pytest.mark.parametrize(
    "content", [b'a = "secret', b"secret", b"a = [secret", b"a =", b"a = 1\na = 2", b"a {}", b"\xff", b'{"a": secret']
)
def test_a_broken_file_is_bad_input_and_is_not_quoted(tmp_path, content):
    (file := tmp_path / "x").write_bytes(content)
    with pytest.raises(BadInput, match=r"^--var-file x: (?!.*secret)"):
        inputs.read_file(str(file), "x")


@pytest.mark.parametrize("typed", ["", "[1", "a,b", "[]\nother = 2"])
def test_a_complex_value_is_one_expression(typed):
    with pytest.raises(BadInput, match="needs a value in HCL"):
        inputs.expressions(
            inputs.from_flags([f"v={typed}"], []), "", {"v": declarations.Variable(False, False, False, "")}
        )
