"""The recipe in docs/guides/ci.md, taken from that page, on real engines and a stand-in for GitHub."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from support.github import GitHub, expanded
from support.stack import PATIENCE, TFSTAGES, data, run_on_create
from support.terminal import Terminal
from support.tools import conftest_path, prefix

PAGE = Path(__file__).parents[2] / "docs/guides/ci.md"
SECTION = PAGE.read_text().partition("## The recipe")[2].partition("\n## ")[0]
STAGES, REGO, WORKFLOW, ON_LAPTOP = re.findall(r"```\w+\n(.*?)```", SECTION, re.S)
KEY = "a long random passphrase"


def hub_for(stack):
    tools = Path(TFSTAGES).parent, conftest_path().parent, prefix("jq=1.8") / "bin", stack.env["PATH"]
    return GitHub(stack, yaml.safe_load(WORKFLOW), stack.env | {"PATH": os.pathsep.join(map(str, tools))}, KEY)


def laptop(stack, hub):
    """Returns a new clone, and the environment to run commands in it with."""
    stack.git("clone", "-q", ".", str(stack.folder / "laptop"))
    return stack.folder / "laptop" / stack.root.name, hub.env | {"TFSTAGES_RECORDS_KEY": KEY}


def simple(stack, backend, *blocks, **settings):
    """Commits a root whose resource `a` is in one stage, and the rest in another."""
    stack.configure(backend.block(), *blocks)
    stack.stages({"records": str(stack.folder / "records")} | settings, one="a", two="rest")
    stack.commit()


def test_the_workflow_passes_actionlint():
    tools = prefix("actionlint=1.7.12", "shellcheck") / "bin"
    command = [tools / "actionlint", "-shellcheck", tools / "shellcheck", "-"]
    result = subprocess.run(command, input=WORKFLOW, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_merges_take_turns_and_no_plan_takes_a_merges_place(one_stack):
    one_stack.commit()
    hub, group = hub_for(one_stack), yaml.safe_load(WORKFLOW)["concurrency"]
    assert isinstance(group, str)  # With no `cancel-in-progress`.
    merges, others = (
        {expanded(group, hub.context("closed", merged=merged, number=number)) for number in (1, 2)}
        for merged in (True, False)
    )
    assert len(merges) == 1 and len(others) == 2 and merges.isdisjoint(others)
    assert hub.run(hub.context("closed", merged=False)) == {}


def test_the_recipe_plans_on_a_pull_request_applies_on_merge_and_rolls_back(stack, http_backend):
    def propose(size, zone):
        network = data("vpc", input=size, triggers_replace=zone), 'output "size" { value = terraform_data.vpc.output }'
        stack.write("network/main.tf", *network)
        stack.commit()

    hub = hub_for(stack)
    stack.write("stages.yaml", re.sub(r"s3://\S+", str(stack.folder / "records"), STAGES))
    stack.write("policy/main.rego", REGO)
    stack.configure(
        http_backend.block(), 'module "network" { source = "./network" }', data("app", input="module.network.size")
    )
    propose(size=1, zone=1)
    stack.engine("init")
    stack.engine("apply", "-auto-approve")

    propose(size=1, zone=2)
    assert hub.push() == {"plan": "failure"}
    assert "module.network.terraform_data.vpc may not be destroyed" in hub.comment
    assert not (hub.hub / "runs").exists()

    propose(size=2, zone=1)
    assert hub.push() == {"plan": "success"}, hub.log
    assert hub.comment.startswith("### tfstages plan: 2 to update") and "1 test, 1 passed" in hub.comment
    hub.workspace = stack.folder / "another-runner" / stack.root.name
    assert hub.merge() == {"apply": "success"}, hub.log
    assert stack.inputs() == {"module.network.vpc": 2, "app": 2}

    with Terminal(["bash", "-ec", ON_LAPTOP], *laptop(stack, hub)) as terminal:
        terminal.wait_for("1 test, 1 passed", "Go ahead?")
        terminal.type("y\n")
        assert terminal.wait_for_exit() == 0, terminal.text()
    assert stack.inputs() == {"module.network.vpc": 1, "app": 1}


def test_nothing_is_applied_from_another_commits_plan_or_behind_an_environment_without_reviewers(stack, http_backend):
    hub = hub_for(stack)
    simple(stack, http_backend, data("a"))
    assert hub.push() == {"plan": "success"}, hub.log
    stack.commit()
    assert hub.merge() == {"apply": "failure", "plan": "success", "finish": "failure"}, hub.log
    assert "has succeeded" in hub.log and "needs required reviewers" in hub.log
    assert not http_backend.state


@pytest.mark.long
def test_a_graph_that_stops_at_a_new_id_is_reviewed_again_and_finished(stack):
    def state(root):
        file = stack.folder / f"{root}.tfstate"
        return (
            [one["instances"][0]["attributes"] for one in json.loads(file.read_text())["resources"]]
            if file.exists()
            else []
        )

    def reviewer():
        assert state("net")[0]["id"] in hub.comment and not state("db")

    hub = hub_for(stack)
    for root, blocks in {
        "net": [data("vpc"), 'output "id" { value = terraform_data.vpc.id }'],
        "db": ['variable "net" {}', data("db", input="var.net")],
    }.items():
        backend = f'terraform {{\n  backend "local" {{\n    path = "{stack.folder}/{root}.tfstate"\n  }}\n}}'
        stack.write(f"{root}/main.tf", backend, *blocks)
    db = {"dir": "db", "targets": "rest", "inputs": {"net": "net.id"}}
    stack.stages({"records": str(stack.folder / "records")}, net={"dir": "net", "targets": "rest"}, db=db)
    stack.commit()
    assert hub.push() == {"plan": "success"} and "1 stage not planned yet" in hub.comment, hub.log
    assert hub.merge(reviewer) == {"apply": "failure", "plan": "success", "finish": "success"}, hub.log
    assert state("db")[0]["input"]["value"] == state("net")[0]["id"]


def test_a_cancel_reaches_the_engine_and_the_job_outlasts_it(stack, http_backend):
    slow = stack.write(
        "../../engine",
        "#!/bin/sh",
        f'test "$1" = apply || exec {stack.engine_path} "$@"',
        "trap 'touch $SIGNALS/interrupted' INT; touch $SIGNALS/applying",
        "until test -e $SIGNALS/interrupted || test ! -d $SIGNALS; do sleep 0.02; done; sleep 2",
        f'exec {stack.engine_path} "$@"',
    )
    slow.chmod(0o755)
    hub = hub_for(stack)
    simple(stack, http_backend, data("a"), data("b"), binary=str(slow.resolve()))
    assert hub.push() == {"plan": "success"}, hub.log
    hub.cancel_when = "applying"
    assert hub.merge() == {"apply": "cancelled"}, hub.log
    assert [one["name"] for one in json.loads(http_backend.state)["resources"]] == ["a"]


@pytest.mark.long
def test_records_that_could_not_be_sent_are_sent_by_the_runners_next_job(stack, http_backend):
    hub, records = hub_for(stack), stack.folder / "records"
    simple(stack, http_backend, data("a"), data("b", run_on_create(f"mv {records} {records}.away; touch {records}")))
    hub.push()
    assert hub.merge() == {"apply": "success"} and "the next command sends them" in hub.log, hub.log
    records.unlink()
    Path(f"{records}.away").rename(records)
    stack.commit()
    assert hub.push() == {"plan": "success"}, hub.log
    folder, env = laptop(stack, hub)
    history = subprocess.run(
        [TFSTAGES, "history", "--json"], cwd=folder, env=env, capture_output=True, timeout=PATIENCE
    )
    assert [run["outcome"] for run in json.loads(history.stdout)] == ["completed"]
