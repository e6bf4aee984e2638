"""One stages file over several root modules."""

from types import SimpleNamespace

import pytest

from support.stack import Stack, data, fails_while, traced

READS_NETWORK = """
data "terraform_remote_state" "network" {
  backend = "local"
  config  = { path = "../network/terraform.tfstate" }
}
"""


@pytest.fixture
def roots(stack):
    def configure(version, *more):
        output = 'output "cidr" { value = terraform_data.vpc.output }'
        stack.write("network/main.tf", 'variable "n" {}', data("vpc", traced("vpc"), input="var.n"), output)
        web = data("web", traced("web"), input="data.terraform_remote_state.network.outputs.cidr")
        stack.write("apps/main.tf", READS_NETWORK, web, *more)
        stack.stages(
            network={"targets": "rest", "dir": "network", "vars": {"n": f"v{version}"}},
            apps={"targets": "rest", "dir": "apps"},
        )

    def inputs():
        found = {}
        for name in ("network", "apps"):
            view = Stack.__new__(Stack)
            view.__dict__ = stack.__dict__ | {"root": stack.root / name}
            found |= view.inputs()
        return found

    return SimpleNamespace(configure=configure, inputs=inputs)


@pytest.mark.fake_engine
def test_roots_go_up_in_order_and_down_in_reverse(stack, roots):
    roots.configure(1)
    assert "waits for stage network" in stack.run("plan").stdout
    stack.apply()
    roots.configure(2)
    stack.apply()
    assert roots.inputs() == {"vpc": "v2", "web": "v2"}
    stack.run("destroy", "--yes")
    assert stack.trace() == ["+vpc", "+web", "-web", "-vpc"]
    assert roots.inputs() == {}


@pytest.mark.fake_engine
def test_a_run_is_rolled_back_across_roots(stack, roots):
    roots.configure(1)
    stack.apply()
    roots.configure(2, data("bad", fails_while("broken"), depends_on="[terraform_data.web]"))
    stack.signal("broken")
    stack.apply(code=1)
    assert roots.inputs() == {"vpc": "v2", "web": "v2", "bad": None}
    assert stack.roll_back("--run") == {"vpc": "restored", "web": "restored", "bad": "removed"}
    assert roots.inputs() == {"vpc": "v1", "web": "v1"}


@pytest.mark.fake_engine
def test_an_address_in_two_roots_needs_its_root_named(one_stack):
    for name in ("left", "right"):
        one_stack.write(f"{name}/main.tf", data("a", traced(name)))
    one_stack.stages(left={"targets": "a", "dir": "left"}, right={"targets": "a", "dir": "right"})
    one_stack.apply()
    one_stack.trace()
    for command in (["rollback"], ["retry", "--taint"]):
        assert "--root" in one_stack.run(*command, "--yes", "terraform_data.a", code=2).stderr
    one_stack.run("retry", "--taint", "--yes", "terraform_data.a", "--root", "right")
    assert one_stack.trace() == ["-right", "+right"]


@pytest.mark.fake_engine
def test_a_misspelt_protect_entry_stops_a_destroy_of_any_root(stack, roots):
    roots.configure(1)
    stack.apply()
    stack.settings["protect"] = ["terraform_data.vpcc"]
    roots.configure(1)
    assert "Did you mean terraform_data.vpc?" in stack.run("destroy", "--yes", code=2).stderr
    assert len(roots.inputs()) == 2
