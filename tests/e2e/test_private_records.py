"""The records are never weaker than the state, and never hold an ephemeral value."""

import json

import pytest

from support.stack import ENCRYPTION, data, run_on_create

SECRET = "swordfish-123"


def stored(stack):
    return b"".join(path.read_bytes() for path in stack.store.base.rglob("*") if path.is_file())


@pytest.mark.parametrize("way", ["block", pytest.param("environment", marks=pytest.mark.long)])
def test_an_encrypted_state_takes_a_key_and_is_never_stored_plain(make_stack, way):
    stack = make_stack("tofu")
    block = ENCRYPTION if way == "block" else ""
    stack.env["TF_ENCRYPTION"] = "" if block else "\n".join(ENCRYPTION.strip().splitlines()[2:-2])
    stack.configure(block, data("a", input='sensitive(lower("SWORDFISH-123"))'))
    stack.stages(one="rest")
    for command in (["plan"], ["apply", "--yes"]):
        assert "openssl rand" in stack.run(*command, code=3).stderr
    assert not (stack.root / "terraform.tfstate").exists() and b"battery" not in stored(stack)
    stack.env["TFSTAGES_RECORDS_KEY"] = "a long passphrase"
    stack.apply()
    assert SECRET.encode() not in stored(stack) and b"battery" not in stored(stack)


@pytest.mark.parametrize(
    "file",
    [
        "terraform.tfvars",
        pytest.param("a.auto.tfvars.json", marks=pytest.mark.long),
        pytest.param("values.conf", marks=pytest.mark.long),
        "stages.yaml",
    ],
)
def test_an_ephemeral_value_in_a_file_is_not_stored_and_a_rollback_takes_todays(stack, file):
    def deploy(size, token):
        values = {"token": token, "size": size}
        if file != "stages.yaml":
            assigned = "".join(f"{name} = {json.dumps(value)}\n" for name, value in values.items())
            stack.write(file, json.dumps(values) if file.endswith(".json") else assigned)
        stack.stages({"stages.yaml": {"vars": values}, "values.conf": {"var_files": [file]}}.get(file, {}), one="rest")
        stack.commit()

    use = run_on_create("echo ${var.token} > $SIGNALS/token")
    stack.configure(
        'variable "token" {\n  ephemeral = true\n}', 'variable "size" {}', data("a", use, triggers_replace="var.size")
    )
    for size in (1, 2):
        deploy(size, f"{SECRET}-{size}")
        stack.apply()
    outcomes = stack.roll_back("--run")
    assert outcomes == {"a": "recreated"} and "your edits" not in outcomes.message
    assert stack.state()["a"]["triggers_replace"] == 1
    assert (stack.signals / "token").read_text() == f"{SECRET}-2\n"
    assert SECRET.encode() not in stored(stack)


def test_an_ephemeral_value_for_one_root_is_not_stored_with_another(stack):
    stack.configure(data("a"))
    stack.write("db/main.tf", 'variable "token" {\n  ephemeral = true\n}', data("b"))
    stack.stages(first="rest", db={"targets": "rest", "dir": "db", "vars": {"token": "swordfish-123"}})
    stack.apply()
    contents = list(stack.store.base.glob("records/deployments/*/contents/*"))
    assert contents and not any(b"swordfish" in path.read_bytes() for path in contents)
