"""The engine's command line and environment, and finding it."""

import pytest

from tfstages.model.errors import BadInput
from tfstages.terraform import binary
from tfstages.terraform.argv import FLAG, command_line
from tfstages.terraform.environment import prepare


def test_a_command_line_keeps_each_value_as_one_word():
    targets = ['a.b["x y"]', "a.c[\"$(id); 'z'\"]"]
    line = command_line("/my tools/tofu", "plan", json=FLAG, input=False, parallelism=4, target=targets, out=None)
    assert line == [
        "/my tools/tofu",
        "plan",
        "-json",
        "-input=false",
        "-parallelism=4",
        *(f"-target={t}" for t in targets),
    ]


def test_chdir_comes_first_and_arguments_come_last():
    line = command_line("tofu", "state pull", "a file", chdir="/my root", var_file=["a", "b"], target=[])
    assert line == ["tofu", "-chdir=/my root", "state", "pull", "-var-file=a", "-var-file=b", "a file"]


def test_a_broken_state_in_the_working_folder_is_not_read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "terraform.tfstate").write_text("{")
    assert command_line("tofu", "init") == ["tofu", "init"]


def test_nothing_in_the_environment_changes_what_a_plan_covers():
    prepared = prepare(
        {
            "TF_CLI_ARGS": "-no-color -parallelism=2",
            "TF_CLI_ARGS_plan": "-destroy -target a.b --refresh=false -var 'a=b c' -var-file=x",
            "TF_CLI_ARGS_init": "-upgrade -backend-config=key=k",
            "TF_INPUT": "1",
            "TF_VAR_x": "1",
        }
    )
    assert prepared.variables == {"TF_VAR_x": "1", "TF_INPUT": "0", "TF_IN_AUTOMATION": "1"}
    assert prepared.options == {
        "init": [("backend-config", "key=k")],
        "plan": [("parallelism", "2"), ("var", "a=b c"), ("var-file", "x")],
        "apply": [("parallelism", "2")],
    }
    assert [entry.split()[0] for entry in prepared.ignored] == ["-upgrade", "-destroy", "-target", "-refresh"]


def test_arguments_with_an_open_quote_are_refused():
    with pytest.raises(BadInput, match="TF_CLI_ARGS_plan cannot be read"):
        prepare({"TF_CLI_ARGS_plan": "-var 'a=b"})


@pytest.fixture
def find(tmp_path):
    def run(wanted=None, **answers):
        for name, answer in answers.items():
            (tmp_path / name).write_text(f"#!/bin/sh\necho '{answer}'\n")
            (tmp_path / name).chmod(0o755)
        return binary.find(wanted, {"PATH": str(tmp_path)}, str(tmp_path))

    return run


def test_terraform_is_preferred_unless_another_is_asked_for(find):
    assert find(tofu="OpenTofu v1.6.0-rc1")[1:] == ("OpenTofu", (1, 6, 0))
    assert find(terraform="Switching version\nTerraform v1.10.2\non linux")[1:] == ("Terraform", (1, 10, 2))
    assert find("tofu").name == "OpenTofu"


@pytest.mark.parametrize(
    ("wanted", "answers", "cause"),
    [
        (None, {}, "Neither terraform nor tofu"),
        ("tofu", {"terraform": "Terraform v1.9.0"}, "tofu was not found"),
        (None, {"terraform": "Terraform v1.4.7"}, "1.4.7, which is too old"),
        (None, {"tofu": "OpenTofu v1.5.0"}, "too old"),
        (None, {"tofu": "hello"}, "does not answer as an engine does"),
    ],
)
def test_an_engine_that_will_not_do(find, wanted, answers, cause):
    with pytest.raises(BadInput, match=cause):
        find(wanted, **answers)


@pytest.mark.parametrize(
    ("name", "version", "commands"),
    [
        ("Terraform", (1, 5, 7), ["plan"]),
        ("Terraform", (1, 10, 0), ["plan", "apply"]),
        ("Terraform", (1, 15, 0), ["init", "plan", "apply"]),
        ("OpenTofu", (1, 8, 0), ["init", "plan"]),
        ("OpenTofu", (1, 11, 0), ["init", "plan", "apply"]),
    ],
)
def test_which_commands_take_variables(name, version, commands):
    assert list(filter(binary.Binary("", name, version).takes_variables, ["init", "plan", "apply"])) == commands
