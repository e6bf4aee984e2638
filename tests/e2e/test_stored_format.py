"""Records open whole in a later release, and in another checkout."""

import json
import subprocess
from pathlib import Path

import pytest

from support.stack import data

# Each file of a root module after a good run and a failed one, by the release that brought the format. Never redone.
RECORDED = sorted((Path(__file__).parent / "recorded").glob("format-*.json"))


@pytest.mark.parametrize("recorded", RECORDED, ids=lambda path: path.stem)
def test_a_run_that_an_earlier_release_stored_is_shown_and_rolled_back(one_stack, recorded):
    stack = one_stack
    for name, content in json.loads(recorded.read_text()).items():
        (stack.root / name).parent.mkdir(parents=True, exist_ok=True)
        (stack.root / name).write_text(content)
    history = stack.json("history")
    assert [(run["run"], run["outcome"], run["changed"]) for run in history] == [(2, "failed", 3), (1, "completed", 3)]
    for job in stack.store.jobs():
        assert len(list(job.events(logs=True))) == len(job.journal.read_text().splitlines())
    assert "terraform_data.base: Creating" in stack.run("logs", "1").stdout
    assert "local-exec provisioner error" in stack.run("report").stdout
    assert stack.roll_back("--run") == {"app": "restored", "old": "recreated", "bad": "removed"}
    assert stack.inputs() == {"base": 1, "app": "1.0", "old": None}


def test_a_newer_format_is_refused_and_left_alone(one_stack):
    one_stack.configure(data("a"))
    one_stack.stages(one="a")
    one_stack.write(".tfstages/format", "3\n")
    assert "Upgrade tfstages" in one_stack.apply(code=3).stderr
    assert [path.name for path in (one_stack.root / ".tfstages").iterdir()] == ["format"]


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
