"""Approved files and policies, on real engines."""

import hashlib
import json
import shutil

import pytest

from support.estates import Estate, output, variable
from support.stack import data, fails_while
from support.terminal import Terminal

KEY = {"TFSTAGES_RECORDS_KEY": "a long random passphrase"}


def test_a_file_pins_secrets_without_showing_them_or_their_hashes(one_stack, providers):
    stack = one_stack
    stack.env |= providers | KEY
    stack.configure(
        'variable "word" { sensitive = true }',
        'resource "local_sensitive_file" "key" {\n  filename = "key.txt"\n  content = var.word\n}',
        data("user", input="local_sensitive_file.key.content_sha256"),
        'variable "release" { default = 1 }\noutput "release" { value = var.release }',
    )
    stack.stages(one="local_sensitive_file.key", two="user")
    stack.engine("init")
    stack.engine("apply", "-auto-approve", "-var", "word=hunter1", "-var", "release=0")
    assert "1 output to update" in stack.run("plan", "--out", "approved.json", "--var", "word=hunter2").stdout
    text = (stack.root / "approved.json").read_text()
    hashes = [hashlib.new(name, b"hunter1").hexdigest() for name in ("md5", "sha1", "sha256", "sha512")]
    assert not any(secret in text for secret in ("hunter", *hashes))
    assert [change["action"] for change in json.loads(text)["changes"]] == ["replace", "update"]
    refusal = stack.apply("--approved", "approved.json", "--var", "word=hunter3", code=3).text
    assert "the new value of content is not the one reviewed" in refusal and "hunter" not in refusal
    assert (stack.root / "key.txt").read_text() == "hunter1"
    stack.run("apply", "--approved", "approved.json", "--var", "word=hunter2")
    assert (stack.root / "key.txt").read_text() == "hunter2"
    stack.assert_converged("-var", "word=hunter2")


@pytest.mark.fake_engine
def test_without_a_key_every_form_of_the_review_says_that_a_secret_is_not_approved(one_stack):
    stack, line = one_stack, "terraform_data.a: the new value of input is secret, and not pinned"
    stack.configure('variable "word" { sensitive = true }', data("a", input="var.word"))
    stack.stages(one="a")
    plan = "plan", "--out", "approved.json", "--var", "word=hunter2"
    assert line in stack.run(*plan).stdout and line in stack.run(*plan, "--markdown").stdout
    assert json.loads(stack.run(*plan, "--json").stdout)["steps"][-1]["unapproved"] == [line]
    assert line in stack.run("apply", "--approved", "approved.json", "--var", "word=hunter3", code=3).stderr
    assert not stack.state()


@pytest.mark.fake_engine
def test_a_file_pins_the_known_part_of_a_partly_unknown_secret(stack):
    stack.env |= KEY
    secret = "sensitive({ word = var.word, host = terraform_data.a.id })"
    stack.configure('variable "word" {}', data("a"), data("b", input=secret))
    stack.stages(one="a", two="b")
    stack.run("plan", "--out", "approved.json", "--var", "word=hunter2")
    assert "partly known" in (text := (stack.root / "approved.json").read_text()) and "hunter" not in text
    stack.run("apply", "--approved", "approved.json", "--var", "word=hunter3", code=3)
    assert not stack.state()
    stack.run("apply", "--approved", "approved.json", "--var", "word=hunter2")
    assert stack.inputs()["b"]["word"] == "hunter2"


@pytest.mark.both_engines
def test_a_file_covers_what_known_new_outputs_do_downstream(stack):
    def configure(size):
        outputs = output("size", "terraform_data.vpc.input"), output("exact", f"{size}.000000000000000000001")
        word = output("word", f'"hunter{size}"', sensitive=True)
        estate.configure("net", data("vpc", input=size), data("logs", input=size), *outputs, word)

    stack.env |= KEY
    estate, names = Estate(stack), ("size", "exact", "word")
    estate.configure("db", *map(variable, names), data("db", input='[var.size, "n${var.exact}", var.word]'))
    inputs = {"size": "vpc.size", "exact": "net.exact", "word": "net.word"}
    estate.stages(vpc={"dir": "net", "targets": "vpc"}, net={"targets": "logs"}, db={"inputs": inputs})
    configure(1)
    stack.apply()
    configure(2)
    said = stack.run("plan", "--out", "approved.json").text
    assert "n2.000000000000000000001" in said and "the new value that is planned for vpc.size" in said
    assert "hunter" not in said + (stack.root / "approved.json").read_text() and "rests on" not in said
    stack.run("apply", "--approved", "approved.json")
    assert estate.state()["db.db"]["input"] == [2, "n2.000000000000000000001", "hunter2"]


def test_the_screen_plans_with_new_inputs_and_a_stage_waits_for_what_one_names(one_stack, providers):
    stack, estate = one_stack, Estate(one_stack)
    stack.env |= providers
    made = f'resource "local_file" "made" {{\n  filename = "{stack.signals}/made"\n  content = "x"\n}}'
    estate.configure("net", made, output("path", "local_file.made.filename"), output("size", 4242))
    estate.configure("db", variable("size"), data("db", input="var.size + 1"))
    estate.configure("app", variable("path"), 'data "local_file" "read" { filename = var.path }')
    estate.stages(app={"inputs": {"path": "net.path"}}, db={"inputs": {"size": "net.size"}}, net={})
    with Terminal.of(stack) as terminal:
        terminal.wait_for("Nothing has been changed")
        terminal.press("p", "Stage app: waits for stage net")
        terminal.press("G", "input = 4243", "new value that is planned for net.size")


@pytest.mark.fake_engine
def test_a_file_resumes_after_a_failure_and_stops_at_what_could_not_be_planned(stack):
    stack.configure(
        data("a", fails_while("broken"), input=1),
        data("b", count="terraform_data.a.output"),
    )
    stack.stages(one="a", two="b")
    stack.run("plan", "--out", "approved.json")
    stack.signal("broken")
    stack.run("apply", "--approved", "approved.json", code=1)
    stack.clear("broken")
    assert (
        "stage two could not be planned at review" in stack.run("apply", "--approved", "approved.json", code=3).stderr
    )
    assert {name: item["tainted"] for name, item in stack.state().items()} == {"a": False}


def test_a_file_holds_for_one_deployment_and_its_own_stages(one_stack, make_stack):
    stack = one_stack
    stack.configure(data("a"), data("b"))
    stack.stages(one="a", two="b")
    stack.engine("workspace", "new", "staging")
    stack.engine("workspace", "select", "default")
    stack.run("plan", "--until", "one", "--out", "approved.json")
    elsewhere = stack.run("apply", "--approved", "approved.json", env={"TF_WORKSPACE": "staging"}, code=3)
    assert "in the workspace default, and this is staging" in elsewhere.stderr
    stack.run("apply", "--approved", "approved.json")
    assert stack.state().keys() == {"a"}
    other = make_stack("tofu", "other")
    shutil.copytree(stack.root, other.root, ignore=shutil.ignore_patterns(".*", "terraform.*"), dirs_exist_ok=True)
    other.write("backend.tf", 'terraform {\n  backend "local" { path = "other.tfstate" }\n}')
    assert "this is local other.tfstate" in other.run("apply", "--approved", "approved.json", code=3).stderr
    assert not (other.root / "other.tfstate").exists()


@pytest.mark.fake_engine
def test_a_policy_refuses_an_import(one_stack):
    stack = one_stack
    stack.configure(data("a"))
    stack.stages({"policy": 'grep -o importing "$TFSTAGES_PLAN_JSON"; echo "in $TFSTAGES_COMMAND"; exit 1'}, one="a")
    assert "    importing\n    in import\n" in stack.run("import", "--yes", "terraform_data.a", "x", code=3).stdout
    assert not stack.state()


def test_the_screen_shows_why_the_policy_refused(one_stack):
    stack = one_stack
    stack.configure(data("a"))
    stack.write("check.sh", "echo never on a Friday; exit 1")
    stack.stages({"policy": "sh check.sh"}, one="a")
    with Terminal.of(stack) as terminal:
        terminal.wait_for("Nothing has been changed")
        terminal.press("a", "The policy", "never on a Friday", "refuses")
    assert not stack.state()


@pytest.mark.fake_engine
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["plan", "--markdown", "--json"], "cannot be used together"),
        (["plan", "--drift", "--out", "f"], "cannot be used together"),
        (["plan", "--out", ""], "needs the name of a file"),
        (["apply", "--yes", "--approved", ""], "needs the name of a file"),
        (["apply", "--approved", "missing"], "cannot be read"),
    ],
)
def test_bad_usage(one_stack, arguments, message):
    assert message in one_stack.run(*arguments, code=2).stderr
