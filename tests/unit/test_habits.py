"""Terraform's flags and commands, what `import` refuses, and the engine calls that are saved."""

import json

import pytest

from support.stack import data
from tfstages.cli.habits import COMMANDS, FLAGS, refuse_habits
from tfstages.cli.main import tfstages
from tfstages.model import commands
from tfstages.model.errors import BadInput
from tfstages.runner.root import shortcuts


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("apply -auto-approve", "--yes"),
        ("apply --target=a.b", "--stage"),
        ("-chdir=infra plan", "-f DIR/stages.yaml"),
        ("plan -var=key=secret", "--var NAME=VALUE"),
        ("destroy -force", "--yes"),
        ("apply --upgrade", "tfstages init --upgrade"),
        ("-f x state list -json", "no `state` command"),
        *((f"plan -{flag}=secret", advice) for flag, advice in FLAGS.items()),
        *COMMANDS.items(),
    ],
)
def test_a_habit_is_answered_with_our_equivalent(typed, advice):
    with pytest.raises(BadInput) as error:
        refuse_habits(tfstages, typed.split())
    assert advice in str(error.value) and "secret" not in str(error.value)


@pytest.mark.parametrize(
    "typed",
    ["cancel --force", "-fstages.yaml plan", "-f state plan", "-yf state apply", "apply --stage -target", "--version",
     "init --upgrade -h", "import a.b -- -var", "output state --raw", "plan --var=a=b --help"],
)  # fmt: skip
def test_our_own_words_pass(typed):
    refuse_habits(tfstages, typed.split())


@pytest.mark.parametrize(
    ("address", "code", "cause"),
    [
        ("terraform_data.a", 3, "in the state already"),
        ("terraform_data.aa", 2, "Did you mean terraform_data.a?"),
        ("module.m", 2, "not a resource"),
        ("data.x.y", 2, "not a resource"),
    ],
)
def test_what_cannot_be_imported(fake, address, code, cause):
    fake.configure(data("a"))
    fake.stages(one="a")
    fake.apply()
    assert cause in fake.do(commands.Import(approval="yes", addresses=(address,), id="swordfish"), code)
    assert "swordfish" not in fake.store.latest_job().journal.read_text()


@pytest.mark.parametrize(
    ("block", "record", "is_same"),
    [
        ('backend "s3" {\n key = "k" # a\n lock = true\n}', {"key": "k", "lock": True, "region": None}, True),
        ('backend "s3" {\n endpoints = { s3 = "u" }\n}', {"endpoints": {"s3": "u", "iam": None}}, True),
        ('backend "s3" { key = "edited" }', {"key": "k"}, False),
        ('backend "s3" { key = "k" }', {"key": "k", "bucket": "by hand"}, False),
        ('backend "s3" { key = "k" }', {}, False),
        ('backend "s3" { key = "${var.k}" }', {"key": "${var.k}"}, False),
        ('backend "gcs" { key = "k" }', {"key": "k"}, False),
        ('backend "s3" { key = "k" }', None, False),
        ("cloud {}", None, False),
        ("", {"key": "k"}, False),
        ("", None, True),
    ],
)
def test_the_users_init_is_adopted_only_if_it_is_the_same(tmp_path, block, record, is_same):
    theirs, ours = tmp_path / ".terraform", tmp_path / "ours"
    (theirs / "providers/registry").mkdir(parents=True)
    (tmp_path / "main.tf").write_text(f"terraform {{\n{block}\n}}")
    if record is not None:
        (theirs / "terraform.tfstate").write_text(json.dumps({"backend": {"type": "s3", "config": record}}))
    assert shortcuts.adopt_init(tmp_path, "Terraform", theirs, ours) == is_same
    assert ours.exists() == (is_same and record is not None)


@pytest.mark.parametrize(("name", "megabytes", "calls"), [("terraform", 40, 2), ("terraform", 5, 3), ("mise", 40, 3)])
def test_only_a_real_engines_version_is_cached(fake, tmp_path, name, megabytes, calls):
    (program := tmp_path / name).touch(0o755)
    (link := tmp_path / "engine").symlink_to(program)
    asked, found = [], fake.engines.find(None, {}, "")._replace(path=str(link))
    fake.engines.find = lambda *_: asked.append(1) or found
    fake.configure(data("a"))
    fake.stages({"binary": str(link)}, one="a")
    for growth in (0, 0, 1):
        with program.open("ab") as file:
            if file.tell() != (size := (megabytes << 20) + growth):
                file.truncate(size)
        fake.do(commands.Plan())
    assert len(asked) == calls
