"""Rollback across a graph of roots, on the fake engine."""

import pytest

from support.estates import Estate, hashed, output, variable
from support.fake_stack import kill
from support.stack import data, fails_while, full
from tfstages.model import events

VPC = "terraform_data.vpc.id"
FROM_STATE = "data.terraform_remote_state.net.outputs.id"


@pytest.fixture
def estate(fake):
    return Estate(fake)


def chain(estate, *net, value=VPC, reads="var.net", by_state=False, in_db=(), **top):
    """Writes and returns net → db → app. `db` is replaced with what it takes, `app` is updated, and `dns` is apart."""
    estate.configure("net", *net, output("id", value))
    source = estate.reader_of("net") if by_state else variable("net")
    db = data("db", fails_while("no-db"), triggers_replace=FROM_STATE if by_state else reads)
    estate.configure("db", source, db, *in_db, output("id", "terraform_data.db.id"))
    estate.configure("app", variable("db"), data("app", input="var.db"))
    estate.configure("dns", data("zone", input=len(net)))
    wiring = {"needs": ["net"]} if by_state else {"inputs": {"net": "net.id"}}
    estate.stages(top, net={}, db=wiring, app={"inputs": {"db": "db.id"}}, dns={})


def change(estate, new, code=0, **options):
    """Deploys the chain with one `vpc`, applies these blocks in its place, and returns the state in between."""
    old = {key: value for key, value in options.items() if key in ("reads", "by_state")}
    chain(estate, data("vpc"), **old, value=options.get("value", VPC).replace(".other.", ".vpc."))
    estate.run("apply", code=0)
    before = estate.state()
    chain(estate, *new, **options)
    estate.run("apply", code=code, allow_wider="by_state" in options)  # A state's reader cannot let go first.
    return before


REPLACED = (data("vpc", triggers_replace=2),)
SWAPPED = {"new": (data("other"),), "value": "terraform_data.other.id"}
ADDED = {"new": (data("vpc"), data("other")), "value": "terraform_data.other.id"}
FAILING = (data("bad", fails_while("broken")),)


def assert_linked(estate, derive=str):
    state = estate.state()
    assert state["db.db"]["triggers_replace"] == derive(state["net.vpc"]["id"])
    assert state["app.app"]["input"] == estate.outputs("db")["id"] == state["db.db"]["id"]
    assert "net.other" not in state


def test_it_goes_forwards_and_each_root_gets_the_real_outputs_of_those_upstream(estate):
    def write(size):
        estate.configure("net", data("vpc", input=size), output("size", "terraform_data.vpc.input"))
        estate.configure("db", variable("size"), data("db", input="var.size"))
        estate.stages(net={}, db={"inputs": {"size": "net.size"}})
        estate.run("apply", code=0)
        return estate.state()

    before = write(1)
    write(2)
    end = estate.run("rollback", code=0, whole_run=True)
    assert estate.steps() == ["update net.vpc", "update db.db"]
    assert (estate.state(), estate.outputs("net")) == (before, {"size": 1})
    assert len(estate.asked()) == 1 and "inputs have changed" not in end.message


def test_upstream_is_made_again_first_and_its_creations_go_last(estate):
    change(estate, **SWAPPED)
    estate.run("rollback", code=0, whole_run=True)
    assert estate.steps() == ["create net.vpc", "replace db.db", "update app.app", "delete net.other"]
    assert_linked(estate)
    assert estate.outputs("net") == {"id": estate.state()["net.vpc"]["id"]}


@pytest.mark.parametrize(
    ("options", "derive"),
    [
        ({"value": f"sha1({VPC})"}, hashed),
        ({"reads": "sha1(var.net)"}, hashed),
        ({"value": f'"arn:${{{VPC}}}/x"'}, "arn:{}/x".format),
    ],
    ids=["hashed upstream", "hashed by the consumer", "embedded"],
)
def test_what_is_derived_from_an_id_follows_the_new_object(estate, options, derive):
    change(estate, REPLACED, **options)
    estate.run("rollback", code=0, whole_run=True)
    assert estate.outcomes() == {"net.vpc": "recreated", "db.db": "recreated", "app.app": "restored"}
    assert_linked(estate, derive)


@pytest.mark.parametrize("remote", [False, True], ids=["local", "remote"])
def test_a_reader_of_a_state_follows_too_and_again_after_a_second_apply(estate, remote):
    estate.servers = {"net": None} if remote else {}
    change(estate, **SWAPPED, by_state=True)
    for _ in range(2):
        estate.run("rollback", code=0, whole_run=True)
        assert_linked(estate)
        estate.run("apply", code=0, reapply=True, allow_wider=True)


def test_an_input_follows_the_wiring_that_it_had(estate):
    def write(trigger, source):
        estate.configure("net", data("vpc", triggers_replace=trigger), output("id", f"sha1({VPC})"))
        estate.configure("other", data("vpc"), output("id", VPC))
        estate.configure("db", variable("net"), data("db", input="var.net"))
        estate.stages(db={"inputs": {"net": f"{source}.id"}}, net={}, other={})
        estate.run("apply", code=0)

    write(1, "net")
    write(2, "other")
    estate.run("rollback", code=0, whole_run=True)
    assert estate.state()["db.db"]["input"] == hashed(estate.state()["net.vpc"]["id"])


@pytest.mark.parametrize("scope", [{"whole_run": True}, {"stage": "net", "allow_wider": True}, {"to_run": 1}])
def test_a_root_in_which_only_outputs_changed_goes_back(estate, scope):
    change(estate, (data("vpc"),), value=VPC)
    chain(estate, data("vpc"), value='"elsewhere"')
    estate.run("apply", code=0)
    estate.run("rollback", code=0, **scope)
    assert_linked(estate)
    assert estate.outputs("net") == {"id": estate.state()["net.vpc"]["id"]}
    assert len(estate.asked()) == 1


def test_outputs_that_a_partial_rollback_left_go_back_with_the_rest(estate):
    chain(estate, data("vpc"))
    estate.run("apply", code=0)
    chain(estate, data("vpc"), value='"elsewhere"')
    estate.run("apply", code=0)
    estate.run("rollback", code=3, stage="db", allow_wider=True)
    assert estate.outputs("net") == {"id": "elsewhere"}
    estate.run("rollback", code=0, whole_run=True)
    assert_linked(estate)
    assert estate.outputs("net") == {"id": estate.state()["net.vpc"]["id"]}
    assert estate.run("rollback", code=0, whole_run=True).message.startswith("Nothing more to undo")


@pytest.mark.parametrize("scope", [{"stage": "net"}, {"addresses": (full("other"),)}], ids=["stage", "address"])
def test_consumers_come_along_as_out_of_scope_and_independent_stages_do_not(estate, scope):
    change(estate, **ADDED)
    after = estate.state()
    assert "--allow-wider" in estate.run("rollback", code=3, **scope).message
    assert estate.state() == after
    estate.run("rollback", code=0, **scope, allow_wider=True)
    assert {name for name, one in estate.reviewed().items() if one.wider} == {"db.db", "app.app"}
    assert_linked(estate)
    assert estate.state()["dns.zone"] == after["dns.zone"]


@pytest.mark.parametrize(
    "options",
    [{}, {"value": "sha1(terraform_data.other.id)"}, {"reads": "sha1(var.net)"}],
    ids=["its ID", "a hash of it", "the consumer's hash of it"],
)
def test_a_creation_stays_while_something_that_cannot_go_back_uses_it(estate, options):
    options = ADDED | options
    change(estate, **options)
    chain(estate, *options.pop("new"), **options, protect=[full("db")])
    estate.run("rollback", whole_run=True)
    assert "db: terraform_data.db still uses it" in estate.verdicts()["net.other"].detail
    assert "net.other" in estate.state()


@pytest.mark.parametrize(
    "options",
    [
        SWAPPED,
        SWAPPED | {"by_state": True},
        SWAPPED | {"reads": "sha1(var.net)"},
        {"new": REPLACED, "value": f"sha1({VPC})"},
    ],
    ids=["an input", "a state", "the consumer's hash", "a hash of what was replaced"],
)
def test_nothing_is_put_back_to_point_at_what_is_gone(estate, options):
    change(estate, **options)
    after = estate.state()
    estate.run("rollback", stage="db", allow_wider=True)
    assert "may come from net, which is not rolled back" in estate.verdicts()["db.db"].detail
    assert estate.state() == after


def test_a_consumer_that_was_rolled_back_first_follows_when_the_rest_is(estate):
    estate.stack.signal("broken")
    change(estate, REPLACED, code=1, in_db=FAILING)
    assert "app: terraform_data.app (it depends on db)" in estate.run("rollback", code=3).message
    estate.run("rollback", code=0, allow_wider=True)  # The run never reached `app`, which had the first `db`.
    assert estate.outcomes() == {"db.bad": "removed", "db.db": "recreated", "app.app": "restored"}
    assert_linked(estate)
    estate.run("rollback", code=0, whole_run=True)
    assert_linked(estate)


@pytest.mark.parametrize("fault", ["failed", "killed", "cancelled"])
def test_a_rollback_that_stops_halfway_can_be_run_again(estate, fake, fault):
    change(estate, **SWAPPED)
    if fault == "failed":
        fake.signal("no-db")
    else:
        fake.engines.before_apply_in["db"] = (
            kill if fault == "killed" else lambda: fake.store.latest_job().control.cancel()
        )
    end = estate.run("rollback", whole_run=True)
    assert (end is None) == (fault == "killed") and {"net.vpc", "net.other"} <= estate.state().keys()
    fake.engines.before_apply_in.clear()
    (fake.signals / "no-db").unlink(missing_ok=True)
    estate.run("recover", code=0)
    estate.run("rollback", code=0, whole_run=True)
    assert_linked(estate)


def test_a_return_to_a_run_remakes_upstream_and_a_second_return_changes_nothing(estate):
    change(estate, **SWAPPED)
    estate.run("rollback", code=0, to_run=1)
    assert_linked(estate)
    back = estate.state()
    estate.run("rollback", code=0, to_run=1)
    assert estate.state() == back and not estate.reviewed()


def fail_side_by_side(estate, **keys):
    def write(size, *more):
        estate.configure("net", data("vpc", input=size), output("id", VPC))
        for root in ("db", "cache"):
            estate.configure(root, variable("net"), data("node", input=f"[var.net, {size}]"), *more)
        estate.stages(net={}, **{root: {"inputs": {"net": "net.id"}} | keys for root in ("db", "cache")})

    write(1)
    estate.run("apply", code=0)
    before = estate.state()
    write(2, *FAILING)
    estate.stack.signal("broken")
    estate.run("apply", code=1)
    return {name: one for name, one in before.items() if name != "net.vpc"}


@pytest.mark.parametrize("unattended", [False, True], ids=["plain rollback", "on_failure"])
def test_every_failed_stage_is_undone_and_what_they_need_is_not(estate, unattended):
    before = fail_side_by_side(estate, **{"on_failure": "rollback"} if unattended else {})
    if not unattended:
        estate.run("rollback", code=0)
    state = estate.state()
    assert state.pop("net.vpc")["input"] == 2 and state == before
    assert len(estate.stack.events(events.Undone)) == 1 + unattended


def test_it_asks_again_only_if_a_new_id_replaces_what_the_first_review_showed_as_an_update(estate):
    def write(trigger, size):
        estate.configure("net", data("vpc", triggers_replace=trigger), output("id", VPC))
        held = data("db", triggers_replace="var.net", input=size), data("tag", input=f"[var.net, {size}]")
        estate.configure("db", variable("net"), *held)
        estate.stages(net={}, db={"inputs": {"net": "net.id"}})

    for size in (1, 2):
        write(1, size)
        estate.run("apply", code=0)
    write(2, 2)
    estate.run("apply", code=0, stage="net")
    estate.run("rollback", code=0, to_run=1)
    first, second = ([one.action for one in review.changes if one.root == "db"] for review in estate.asked())
    assert (first, second) == (["update", "update"], ["replace", "update"])
    assert "data does not come back" in estate.reviewed()["db.db"].warning
    assert estate.state()["db.db"]["triggers_replace"] == estate.state()["net.vpc"]["id"]


def test_what_takes_a_new_id_says_that_it_waits_and_shows_no_value(estate):
    def write(trigger):
        estate.configure("net", data("vpc", triggers_replace=trigger), output("id", VPC))
        estate.configure("db", estate.reader_of("net"), data("tag", input=FROM_STATE))
        estate.stages(net={}, db={"needs": ["net"]})
        estate.run("apply", code=0)

    write(1)
    write(2)
    estate.run("rollback", code=0, whole_run=True)
    (tag,) = (one for review in estate.asked() for one in review.changes if one.root == "db")
    assert "it waits for net" in tag.reason and not tag.attributes


def test_a_verdict_says_if_it_goes_on_pointing_at_what_the_run_made(estate):
    change(estate, REPLACED)
    estate.run("rollback", code=0, stage="db", allow_wider=True)
    assert "points at the new net: terraform_data.vpc, which is not" in estate.verdicts()["db.db"].detail


def test_nothing_is_put_back_to_point_at_a_tainted_object(estate, fake):
    change(estate, REPLACED)
    fake.signal("no-db")
    estate.run("rollback", code=1, whole_run=True)
    before = estate.state()
    estate.run("rollback", code=3, stage="app")
    assert estate.outcomes() == {"app.app": "not restored"} and estate.state() == before


def test_a_root_that_has_left_the_file_makes_a_removal_out_of_scope(estate):
    chain(estate, data("vpc"))
    estate.run("apply", code=0)
    chain(estate, *ADDED["new"], value=ADDED["value"])
    estate.run("apply", code=0)
    estate.stages(net={})
    assert "db, app may be using what is destroyed" in estate.run("rollback", code=3, whole_run=True).message
    assert "net.other" in estate.state()
    assert any(text.startswith("db: terraform_data.db: not restored") for text in estate.asked()[0].warnings)


def test_a_root_with_stages_on_both_sides_of_another_comes_back(estate):
    estate.configure(
        "net", 'variable "db" {\n  default = ""\n}', data("vpc"), data("dns", input="var.db"), output("id", VPC)
    )
    estate.configure("db", variable("net"), data("db", input="var.net"), output("id", "terraform_data.db.id"))
    estate.stages(
        net={"targets": "vpc"}, db={"inputs": {"net": "net.id"}}, dns={"dir": "net", "inputs": {"db": "db.id"}}
    )
    estate.run("apply", code=0)
    estate.run("destroy", code=0, stage="db", allow_wider=True)
    estate.run("rollback", code=0, to_run=1)
    assert estate.state()["net.dns"]["input"] == estate.state()["db.db"]["id"]


def test_a_reader_s_outputs_are_judged_once_those_of_its_source_are_back(estate):
    def write(*more, value="terraform_data.vpc.id"):
        estate.configure("net", data("vpc", triggers_replace=len(more)), data("nat"), *more, output("id", value))
        estate.configure("db", estate.reader_of("net"), data("db", input=len(more)), output("net", FROM_STATE))
        estate.stages(net={}, db={"needs": ["net"]})
        estate.run("apply", code=0)

    write(value="terraform_data.nat.id")
    write(data("other"), value="terraform_data.other.id")
    assert "could not be put back" not in estate.run("rollback", code=0, whole_run=True).message
    assert estate.outputs("db") == {"net": estate.state()["net.nat"]["id"]}


def test_an_unknown_root_is_bad_input(estate):
    change(estate, REPLACED)
    end = estate.run("rollback", code=2, addresses=(full("db"),), root="bd")
    assert "the roots are net, db, app, dns" in end.message


def test_data_that_is_kept_keeps_a_root_that_it_only_needs(fake):
    estate = Estate(fake)
    estate.configure("base", data("role"))
    estate.configure("store", data("db"))
    estate.stages({"holds_data": "terraform_data.db"}, base={}, store={"needs": ["base"]})
    estate.run("apply", 0)
    estate.run("rollback", whole_run=True)
    assert sorted(estate.state()) == ["base.role", "store.db"]
