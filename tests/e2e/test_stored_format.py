"""Records open whole in a later release, and in another checkout."""

import json
import shutil
import subprocess

import pytest

from support.colleagues import PASSPHRASE
from support.recorded import unpack
from support.stack import data


@pytest.mark.installed
def test_a_run_that_an_earlier_release_stored_is_shown_and_rolled_back(one_stack):
    unpack("format-1", (stack := one_stack).root)
    history = stack.json("history")
    assert [(run["run"], run["outcome"], run["changed"]) for run in history] == [(2, "failed", 3), (1, "completed", 3)]
    for job in stack.store.jobs():
        assert len(list(job.events(logs=True))) == len(job.journal.read_text().splitlines())
    assert "terraform_data.base: Creating" in stack.run("logs", "1").stdout
    assert "local-exec provisioner error" in stack.run("report").stdout
    assert stack.roll_back("--run") == {"app": "restored", "old": "recreated", "bad": "removed"}
    assert stack.inputs() == {"base": 1, "app": "1.0", "old": None}


@pytest.mark.fake_engine
def test_a_rollback_that_an_earlier_release_began_is_finished(one_stack):
    unpack("format-1-rolled-back", (stack := one_stack).root)
    assert [(run["run"], run["outcome"]) for run in stack.json("history")] == [
        (2, "partly rolled back"),
        (1, "completed"),
    ]
    assert "app: terraform_data.new: removed" in stack.run("report", "2").stdout
    assert stack.roll_back("--run") == {"a": "restored"}
    for name in ("net", "app"):
        (resource,) = json.loads((stack.root / name / "terraform.tfstate").read_text())["resources"]
        assert resource["instances"][0]["attributes"]["input"]["value"] == 1


def test_a_run_that_was_killed_under_an_earlier_release_is_recovered(one_stack):
    unpack("format-1-interrupted", (stack := one_stack).root)
    assert "tfstages recover" in stack.apply(code=3).stderr
    assert "Its last step had finished" in stack.run("recover", "--yes").stdout
    assert stack.roll_back() == {"early": "removed", "slow": "removed"}
    assert stack.state() == {}


@pytest.mark.fake_engine
@pytest.mark.parametrize("key", ["", PASSPHRASE], ids=["plain", "encrypted on the way"])
def test_the_histories_of_two_stages_files_in_format_2_become_one(one_stack, key):
    unpack("format-2", (stack := one_stack).root)
    stack.env["TFSTAGES_RECORDS_KEY"] = key
    assert stack.roll_back("--run") == {"app": "restored"}
    assert stack.inputs() == {"app": "v3"}
    for file in ("stages.yaml", "other.yaml"):
        assert [run["run"] for run in stack.json("history", "-f", file)] == [3, 4, 2, 1]
    assert stack.roll_back("--to-run", "2") == {"app": "restored"}
    assert stack.inputs() == {"app": "v2"}


@pytest.mark.fake_engine
@pytest.mark.parametrize("clone", ["the one that made them", "a fresh one"])
@pytest.mark.parametrize("kind", ["plain", "encrypted"])
def test_shared_format_1_is_rolled_back_from_and_ends_up_encrypted(one_stack, kind, clone):
    unpack(f"shared-format-1-{kind}", (stack := one_stack).root)
    if clone == "a fresh one":
        shutil.rmtree(stack.root / ".tfstages")
    stack.env["TFSTAGES_RECORDS_KEY"] = PASSPHRASE
    assert [run["run"] for run in stack.json("history")] == [2, 1]
    assert stack.roll_back("--run") == {"app": "restored", "extra": "removed"}
    assert stack.inputs() == {"app": "v1"}
    files = [path for path in (stack.root.parent / "records").rglob("*") if path.is_file()]
    assert not any(b"terraform_data" in path.read_bytes() for path in files)
    assert json.loads((stack.root.parent / "records" / "format").read_text())["format"] == 2


@pytest.mark.fake_engine
def test_a_newer_format_is_refused_and_left_alone(one_stack):
    one_stack.configure(data("a"))
    one_stack.stages(one="a")
    one_stack.write(".tfstages/format", "4\n")
    assert "Upgrade tfstages" in one_stack.apply(code=3).stderr
    assert [path.name for path in (one_stack.root / ".tfstages").iterdir()] == ["format"]


@pytest.mark.long
def test_records_carried_to_a_fresh_checkout_elsewhere_roll_back_there(make_stack, http_backend, providers):
    first, second = make_stack("terraform", "first job"), make_stack("terraform", "second job")
    for stack, versions in ((first, (1, 2)), (second, (2,))):
        stack.env |= providers
        stack.write("backend.tf", http_backend.block())
        stack.configure('module "m" { source = "../m" }', 'resource "random_id" "r" { byte_length = 1 }')
        stack.stages(one="rest")
        for version in versions:
            stack.write("../m/main.tf", data("a", input=version))
            if stack is first:
                stack.apply()
    archive = subprocess.run(["tar", "-c", ".tfstages"], cwd=first.root, capture_output=True, check=True).stdout
    subprocess.run(["tar", "--no-same-owner", "-xp"], cwd=second.root, input=archive, check=True)
    first.folder.rename(first.folder.with_name("gone"))
    assert second.roll_back() == {"module.m.a": "restored"}
    second.engine("init")
    assert second.inputs()["module.m.a"] == 1
