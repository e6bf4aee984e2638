"""Which run and which part of it a rollback takes, how exact it is, and whom it leaves alone."""

import pytest

from support.stack import data, fails_while, held_until, traced
from support.variants import every_engine
from tfstages.model import events


def two_stages(stack, version, *more):
    stack.configure(data("a", input=version), data("b", input=version), *more)
    stack.stages(one="a", two="rest")


@every_engine(usually="terraform-1.5")
def test_the_default_is_the_last_stage_that_changed_something_and_repeating_undoes_no_more(make_stack, engine):
    two_stages(stack := make_stack(engine), 1)
    stack.apply()
    two_stages(stack, 2, data("c"))
    stack.apply()
    assert stack.roll_back() == {"b": "restored", "c": "removed"}
    assert "Nothing more to undo" in stack.run("rollback", "--yes").stdout
    assert stack.inputs() == {"a": 2, "b": 1}
    assert stack.roll_back("--run") == {"a": "restored"}
    stack.run("rollback", "--run", "--yes")
    assert stack.inputs() == {"a": 1, "b": 1}
    assert [run["outcome"] for run in stack.json("history")] == ["rolled back", "completed"]


@pytest.mark.fake_engine
def test_an_earlier_stage_takes_the_later_ones_as_wider_reach(stack):
    stack.configure(data("a", traced("a")), data("b", traced("b")))
    stack.stages(one="a", two="b")
    stack.apply()
    stack.trace()
    stack.roll_back("--stage", "one", code=3)
    assert stack.roll_back("--stage", "one", "--allow-wider") == {"a": "removed", "b": "removed"}
    assert stack.trace() == ["-b", "-a"]


@pytest.mark.fake_engine
def test_failing_twice_does_not_move_the_last_good_point(stack):
    two_stages(stack, 1)
    stack.apply()
    stack.signal("broken")
    for version in (2, 3):
        two_stages(stack, version, data("bad", fails_while("broken")))
        stack.apply(code=1)
    assert stack.roll_back("--run") == {"a": "restored", "b": "restored", "bad": "removed"}
    assert stack.inputs() == {"a": 1, "b": 1}

    stack.apply(code=1)
    assert stack.roll_back("--run")["a"] == "restored"
    assert stack.inputs() == {"a": 1, "b": 1}


def test_a_cancelled_run_can_be_undone(stack):
    two_stages(stack, 1)
    stack.apply()
    two_stages(stack, 2, data("slow", held_until("go"), depends_on="[terraform_data.b]"))
    stack.apply("--detach")
    stack.wait_for_signal("go-reached")
    stack.run("cancel")
    assert stack.roll_back() == {"b": "restored", "slow": "removed"}
    assert stack.inputs() == {"a": 2, "b": 1}


@pytest.mark.fake_engine
def test_one_instance_goes_back_while_its_siblings_stay(stack):
    def configure(version, keys):
        stack.configure(
            data("k", traced("${each.key}"), for_each=f"toset({keys})", input=version),
            data("user", input='terraform_data.k["a"].id'),
        )

    configure(1, '["a", "b", "gone"]')
    stack.stages(one="rest")
    stack.apply()
    user = stack.state()["user"]
    configure(2, '["a", "b", "new", "newer"]')
    stack.apply()
    stack.trace()
    assert stack.roll_back('terraform_data.k["b"]') == {'k["b"]': "restored"}
    assert stack.roll_back('terraform_data.k["new"]') == {'k["new"]': "removed"}
    assert stack.roll_back('terraform_data.k["gone"]') == {'k["gone"]': "recreated"}
    assert stack.inputs() == {'k["a"]': 2, 'k["b"]': 1, 'k["gone"]': 1, 'k["newer"]': 2, "user": user["input"]}
    assert stack.trace() == ["-new", "+gone"]
    assert stack.state()["user"] == user


def test_a_new_module_instance_is_removed_although_its_siblings_have_dependents(stack):
    stack.write("m/main.tf", 'variable "v" {}', data("x", input="var.v"), 'output "id" { value = terraform_data.x.id }')

    def configure(instances):
        call = f'module "e" {{\n source = "./m"\n for_each = {instances}\n v = each.value.size\n}}'
        stack.configure(call, data("user", input='module.e["a"].id'))

    configure("{ a = { size = 1 } }")
    stack.stages(one="rest")
    stack.apply()
    before = stack.state()
    configure("{ a = { size = 1 }, b = { size = 2 } }")
    stack.apply()
    assert stack.roll_back() == {'module.e["b"].x': "removed"}
    assert stack.state() == before


@pytest.mark.fake_engine
def test_where_exactness_is_impossible_the_wider_reach_is_shown_and_asked(stack):
    def configure(version):
        stack.configure(
            data("a", input=version),
            data("unrelated", input=version),
            data("b", input="[terraform_data.a.output, terraform_data.unrelated.id]"),
        )

    configure(1)
    stack.stages(one="a unrelated", two="b")
    stack.apply()
    before = stack.state()
    configure(2)
    stack.apply()
    refused = stack.roll_back(code=3)
    assert [change["address"] for change in refused.reviews[0]["changes"] if change["wider"]] == ["terraform_data.a"]
    assert stack.roll_back("--allow-wider") == {"a": "restored", "b": "restored"}
    assert stack.inputs() == {"a": 1, "unrelated": 2, "b": before["b"]["input"]}


@pytest.mark.fake_engine
def test_a_later_stage_goes_back_onto_an_earlier_stages_replacement(stack):
    def configure(version):
        stack.configure(data("a", triggers_replace=version), data("b", input=f"[terraform_data.a.id, {version}]"))

    configure(1)
    stack.stages(one="a", two="b")
    stack.apply()
    configure(2)
    stack.apply()
    replacement = stack.state()["a"]
    assert stack.roll_back() == {"b": "restored"}
    assert stack.state()["a"] == replacement
    assert stack.inputs()["b"] == [replacement["id"], 1]


@pytest.mark.fake_engine
def test_dependents_follow_a_recreated_resource(stack):
    def configure(version):
        stack.configure(data("a", triggers_replace=version), data("b", input="terraform_data.a.id"))

    configure(1)
    stack.stages(one="a", two="b")
    stack.apply()
    configure(2)
    stack.apply()
    stack.roll_back("terraform_data.a", code=3)
    assert stack.roll_back("terraform_data.a", "--allow-wider") == {"a": "recreated", "b": "restored"}
    configure(1)
    stack.assert_converged()


@pytest.mark.fake_engine
@pytest.mark.parametrize(("old", "new"), [(2, 3), (3, 2)])
def test_a_chain_of_unknown_counts_goes_back(stack, old, new):
    def configure(size):
        stack.configure(
            data("cluster", input=size),
            data("node", count="terraform_data.cluster.output", input=size),
            data("balancer", input="terraform_data.node[*].output"),
        )

    configure(old)
    stack.stages(one="cluster", two="node", three="balancer")
    stack.apply()
    configure(new)
    stack.apply()
    stack.roll_back("--run")
    configure(old)
    stack.assert_converged()


def test_a_moved_and_updated_resource_goes_back_to_its_old_address(stack):
    stack.configure(data("old", input="1"), data("user", input="[terraform_data.old.id, 1]"))
    stack.stages(one="rest")
    stack.apply()
    before = stack.state()
    moved = "moved {\n from = terraform_data.old\n to = terraform_data.new\n}"
    stack.configure(data("new", input="2"), data("user", input="[terraform_data.new.id, 2]"), moved)
    stack.apply()
    assert stack.roll_back("terraform_data.user") == {"user": "restored"}
    assert stack.inputs()["old"] == 2, "the old files know it only by that address"
    assert stack.roll_back() == {"old": "restored"}
    assert stack.state() == before


@pytest.mark.fake_engine
def test_what_someone_else_built_on_the_run_is_never_destroyed(stack):
    stack.configure(data("net"), data("spare"))
    stack.stages(one="rest")
    stack.apply()
    stack.write("theirs.tf", data("theirs", input="terraform_data.net.id"))
    stack.engine("apply", "-auto-approve")
    outcomes = stack.roll_back("--run", "--allow-wider", code=1)
    assert outcomes == {"net": "not restored", "spare": "removed"}
    assert "terraform_data.theirs" in outcomes.details["net"]
    assert set(stack.state()) == {"net", "theirs"}


@pytest.mark.fake_engine
def test_an_older_resource_that_cannot_let_go_keeps_the_creation(stack):
    stack.configure(data("db"))
    stack.engine("apply", "-auto-approve")
    stack.configure(data("sg"), data("db", input="terraform_data.sg.id"))
    stack.stages(one="rest")
    stack.apply()
    before = stack.state()
    assert set(stack.roll_back("--run", "--allow-wider", code=3).values()) == {"not restored"}
    assert stack.state() == before


@pytest.mark.fake_engine
def test_an_older_resource_that_only_gained_a_depends_on_survives(stack):
    stack.configure(data("db"))
    stack.engine("apply", "-auto-approve")
    before = stack.state()
    stack.configure(data("sg", traced("sg")), data("db", depends_on="[terraform_data.sg]"))
    stack.stages(one="rest")
    stack.apply()
    assert stack.roll_back() == {"sg": "removed"}
    assert stack.state() == before
    assert stack.trace() == ["+sg", "-sg"]


@pytest.mark.fake_engine
def test_someone_elses_change_is_wider_reach_and_their_replacement_is_not_removed(stack):
    two_stages(stack, 1)
    stack.apply()
    two_stages(stack, 2, data("new"))
    stack.apply()
    two_stages(stack, 3, data("new"))
    stack.engine("apply", "-auto-approve", "-replace=terraform_data.new")
    assert "someone else" in stack.roll_back("terraform_data.b", code=3).message
    assert stack.roll_back("--allow-wider", code=1) == {"b": "restored", "new": "not restored"}
    assert stack.inputs() == {"a": 3, "b": 1, "new": None}


@pytest.mark.fake_engine
def test_unattended_it_reverts_and_removes_within_the_failed_stage_only(stack):
    def configure(version, *more):
        stack.configure(
            data("a", input=version), data("b", input=version), data("swapped", triggers_replace=version), *more
        )

    configure(1, data("dropped"))
    stack.stages(one="a", two={"targets": "rest", "on_failure": "rollback"})
    stack.apply()
    configure(
        2, data("new"), data("bad", fails_while("broken"), depends_on="[terraform_data.b, terraform_data.swapped]")
    )
    stack.signal("broken")
    result = stack.apply(code=1)
    assert "without asking" in result.stdout
    outcomes = {found.address.partition(".")[2]: found.outcome for found in stack.events(events.Undone)[0].results}
    assert outcomes == {
        "b": "restored",
        "new": "removed",
        "bad": "removed",
        "swapped": "not restored",
        "dropped": "not restored",
    }
    assert stack.inputs() == {"a": 2, "b": 1, "swapped": None}
    assert stack.state()["swapped"]["triggers_replace"] == 2
    assert stack.roll_back() == {"swapped": "recreated", "dropped": "recreated"}


@pytest.mark.fake_engine
def test_unattended_it_does_not_reach_into_an_earlier_stage(stack):
    def configure(version, *more):
        stack.configure(data("a", input=version), data("b", input="terraform_data.a.output"), *more)

    configure(1)
    stack.stages(one="a", two={"targets": "rest", "on_failure": "rollback"})
    stack.apply()
    configure(2, data("bad", fails_while("broken"), depends_on="[terraform_data.b]"))
    stack.signal("broken")
    assert "terraform_data.a, which is not rolled back" in stack.apply("--allow-wider", code=1).stdout
    assert stack.inputs() == {"a": 2, "b": 2}


@pytest.mark.fake_engine
def test_what_the_run_never_reached_follows_a_recreated_resource(stack):
    stack.configure(data("disk", triggers_replace=1), data("vm", input="terraform_data.disk.id"))
    stack.stages(one="disk", two="vm")
    stack.apply()
    stack.configure(data("disk", triggers_replace=2), data("vm", input="terraform_data.disk.id"))
    stack.apply("--stage", "one")
    outcomes = stack.roll_back()
    assert outcomes == {"disk": "recreated", "vm": "restored"}
    assert stack.inputs()["vm"] == stack.state()["disk"]["id"]
