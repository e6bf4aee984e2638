"""Roots whose state is in HCP Terraform, against a stand-in for its API."""

import pytest

from support.hcp import Workspace, hcp_server
from support.stack import data, wait_until
from support.variants import long_but

FORMS = {
    "name": ("cloud", 'workspaces { name = "app-prod" }', None),
    "tags": ("cloud", 'workspaces { tags = ["app"] }', "app-prod"),
    "remote name": ('backend "remote"', 'workspaces { name = "app-prod" }', None),
    "remote prefix": ('backend "remote"', 'workspaces { prefix = "app-" }', "prod"),
}


@pytest.fixture
def hcp():
    with hcp_server() as server:
        server.workspaces["app-other"] = other = Workspace()
        yield server
    assert server.unexpected == [], "no workspace may be created or changed, and no run started"
    assert other == Workspace()


def set_up(stack, hcp, form, **top):
    header, workspaces, selected = FORMS[form]
    hcp.serve(stack, header, workspaces)
    stack.write("m/main.tf", "")
    stack.write("modules.tf", 'module "m" { source = "./m" }')
    stack.configure(data("a", input=1), data("b", input="terraform_data.a.output"))
    stack.stages(
        top | ({"workspace": selected} if selected else {}),
        **({"one": "a", "two": "b"} if form == "name" else {"one": "a b"}),
    )


@pytest.mark.parametrize("form", long_but(FORMS, ["name", "remote prefix"]))
def test_local_execution_applies_plans_and_rolls_back(stack, hcp, form):
    hcp.workspaces["app-prod"] = workspace = Workspace()
    set_up(stack, hcp, form)
    stack.apply()
    assert workspace.inputs() == {"a": 1, "b": 1}
    if form == "remote prefix":
        return
    stack.configure(data("a", input=1), data("b", input=2))
    if form == "name":
        assert "terraform_data.b" in stack.run("plan").stdout
    stack.apply()
    assert workspace.inputs() == {"a": 1, "b": 2}
    assert stack.roll_back() == {"b": "restored"}
    assert (workspace.inputs(), workspace.locked) == ({"a": 1, "b": 1}, False)


@pytest.mark.parametrize("form", ["name", pytest.param("remote name", marks=pytest.mark.long)])
def test_a_missing_workspace_is_not_created_and_remote_execution_is_refused(stack, hcp, form):
    set_up(stack, hcp, form)
    assert "does not create workspaces" in stack.apply(code=2).stderr
    hcp.workspaces["app-prod"] = workspace = Workspace("remote")
    assert "execution mode to local" in stack.apply(code=3).stderr
    workspace.mode = "local"
    stack.run("init")
    workspace.mode, workspace.has_vcs = "agent", True
    assert "execution mode to local" in stack.run("plan", code=3).stderr
    del hcp.workspaces["app-prod"]
    assert "does not create workspaces" in stack.apply(code=2).stderr
    assert workspace.state == b""


def test_no_run_starts_when_the_execution_mode_changes_midway(stack, hcp):
    hcp.workspaces["app-prod"] = workspace = Workspace(locked=True)
    set_up(stack, hcp, "name")
    process = stack.start("apply", "--yes")
    wait_until(lambda: stack.store.latest_job() and stack.board().waiting, "the wait for the lock")
    workspace.mode = "remote"
    result = stack.finish(process, code=3)
    assert "lock acme/app-prod" in result.text
    assert "execution mode to local" in result.stderr


def test_tags_need_a_workspace_to_be_chosen(one_stack, hcp):
    set_up(one_stack, hcp, "tags")
    one_stack.stages(one="a")
    assert "Set `workspace`" in one_stack.apply(code=2).stderr


@pytest.mark.parametrize(
    "backend", ["", 'terraform {\n  backend "local" { path = "old.tfstate" }\n}'], ids=["none", "other"]
)
def test_an_earlier_state_is_never_uploaded(one_stack, hcp, backend):
    stack = one_stack
    stack.write("backend.tf", backend)
    stack.configure(data("a", input=1))
    stack.stages(one="a")
    stack.engine("init")
    stack.engine("apply", "-auto-approve")
    stack.run("init")
    before = {file: file.read_bytes() for file in stack.root.glob("*.tfstate")}
    hcp.workspaces["app-prod"] = workspace = Workspace()
    set_up(stack, hcp, "name")
    assert "never moves a state" in stack.apply(code=3).stderr
    stack.run("init", "--reconfigure", code=0 if backend else 3)
    assert workspace.state == b""
    assert before and all(file.read_bytes() == content for file, content in before.items())
