import pytest

from support.estates import Estate, hashed, output, variable
from support.stack import data, fails_while


def test_upstream_is_made_again_before_an_input_and_a_remote_state_point_at_it(stack, http_backend):
    estate = Estate(stack)
    estate.servers["net"] = http_backend

    def apply(name):
        estate.configure("net", data(name), output("hash", f"sha1(terraform_data.{name}.id)"))
        estate.run("apply", code=0)

    estate.configure("db", variable("net"), data("db", triggers_replace="var.net"))
    estate.configure("app", estate.reader_of("net"), data("app", input="data.terraform_remote_state.net.outputs.hash"))
    estate.stages({"max_parallel": 1}, net={}, db={"inputs": {"net": "net.hash"}}, app={"needs": ["net"]})
    apply("vpc")
    apply("other")
    estate.run("rollback", code=0, whole_run=True)
    assert estate.steps() == ["create net.vpc", "replace db.db", "update app.app", "delete net.other"]
    state = estate.state()
    assert state["db.db"]["triggers_replace"] == state["app.app"]["input"] == hashed(state["net.vpc"]["id"])
    assert len(estate.asked()) == 1


@pytest.mark.long
def test_sets_of_ids_and_instances_keyed_by_them_follow_what_is_made_again(stack):
    estate = Estate(stack)

    def apply(zones, **flags):
        subnets = data("subnet", for_each=f'toset(split("", "{zones}"))')
        estate.configure("net", subnets, output("ids", "[for one in terraform_data.subnet : one.id]"))
        estate.run("apply", code=0, **flags)

    def assert_back():
        ids = estate.outputs("net")["ids"]
        assert len(ids) == 5 and not estate.pending("db", {"ids": ids})

    takers = data("mount", for_each="toset(var.ids)"), data("group", input="toset(var.ids)")
    estate.configure("db", variable("ids"), *takers)
    estate.stages(net={}, db={"inputs": {"ids": "net.ids"}})
    apply("abcde")
    apply("abx")
    assert estate.run("rollback", code=0, whole_run=True).message.count("6 recreated") == 1
    assert len(estate.asked()) == 1
    assert_back()
    assert estate.run("rollback", code=0, whole_run=True).message.startswith("Nothing more to undo")
    assert estate.run("rollback", code=0, to_run=1).message.startswith("Already at run 1")
    apply("ay", reapply=True)
    estate.run("rollback", code=0, to_run=1)
    assert_back()


@pytest.mark.long
@pytest.mark.parametrize("scope", [{"whole_run": True}, {"to_run": 1}], ids=["run", "to-run"])
def test_what_uses_an_instance_with_a_computed_key_follows_it_also_after_a_failure(stack, scope):
    estate = Estate(stack)

    def apply(trigger):
        estate.configure("net", data("vpc", triggers_replace=trigger), output("id", "terraform_data.vpc.id"))
        estate.run("apply", code=0)

    mount = data("mount", fails_while("broken"), for_each="{ (md5(var.id)) = var.id }", input="each.value")
    by_id = "{ for one in terraform_data.mount : one.input => one.id }"
    estate.configure("db", variable("id"), mount, data("all", input=by_id), output("mounts", by_id))
    estate.configure("app", variable("mounts"), data("app", for_each="var.mounts", input="each.value"))
    estate.stages(net={}, db={"inputs": {"id": "net.id"}}, app={"inputs": {"mounts": "db.mounts"}})
    apply(1)
    apply(2)
    before = estate.raw("db")
    estate.run("rollback", code=3, stage="db", allow_wider=True)
    assert estate.raw("db") == before
    assert "still uses it" in estate.run("rollback", code=3, **scope).message  # The old key goes as the new one comes.
    stack.signal("broken")
    estate.run("rollback", code=1, allow_wider=True, **scope)
    stack.clear("broken")
    estate.run("rollback", code=0, allow_wider=True, **scope)
    assert not estate.pending("db", estate.outputs("net")) and not estate.pending("app", estate.outputs("db"))
