"""Changes that are held back in a graph of roots, on the fake engine."""

import pytest

from support import approving
from support.estates import Estate, output, variable
from support.stack import data, fails_while, short
from tfstages.model import commands

VPC = ("net:terraform_data.vpc",)


@pytest.fixture
def estate(fake):
    return Estate(fake)


def three(estate, version, *more, **vpc):
    """db reads net's vpc and its dns, and app reads db. Each root has a resource that reads nothing."""
    own = data("own", input=version)
    outputs = output("vpc", "terraform_data.vpc.id"), output("dns", "terraform_data.dns.output")
    estate.configure("net", data("vpc", input=version, **vpc), data("dns", input=version), *outputs)
    users = data("db", input=f"[{version}, var.vpc]"), data("record", input="var.dns")
    estate.configure("db", variable("vpc"), variable("dns"), *users, own, output("id", "terraform_data.db.id"), *more)
    estate.configure("app", variable("db"), data("app", input=f"[{version}, var.db]"), own)
    estate.stages(net={}, db={"inputs": {"vpc": "net.vpc", "dns": "net.dns"}}, app={"inputs": {"db": "db.id"}})


def deployed(estate):
    three(estate, 1)
    estate.run("apply", code=0)
    return estate.state()


def changed(estate, before):
    after = estate.state()
    return {name for name in before.keys() | after.keys() if before.get(name) != after.get(name)}


def pending(estate):
    return {f"{one.root}.{short(one.address)}": one.reason for one in estate.stack.board().left_pending}


@pytest.mark.parametrize("vpc", [{}, {"triggers_replace": 2}], ids=["update", "replacement"])
@pytest.mark.parametrize("is_approved", [False, True])
def test_what_reads_it_downstream_waits_and_the_rest_ships(estate, fake, vpc, is_approved):
    before = deployed(estate)
    three(estate, 2, **vpc)
    if is_approved:
        estate.configure("net", (estate.folder("net") / "main.tf").read_text().replace("dns.output", "dns.input"))
        approving.review(fake, exclude=VPC)
        approving.apply(fake)
    else:
        estate.run("apply", code=0, exclude=VPC)
    assert changed(estate, before) == {"net.dns", "db.record", "db.own", "app.own"}
    assert pending(estate)["db.db"] == "its input vpc comes from net.vpc, which waits" and "app.app" in pending(estate)
    estate.run("apply", code=0)
    assert estate.state()["app.app"]["input"][0] == 2


def test_a_stage_that_lacks_an_input_for_it_waits_as_a_whole(estate, fake):
    three(estate, 1)
    assert "Waiting for that: net: output.vpc, stage db, stage app." in fake.do(commands.Plan(exclude=VPC))
    approving.review(fake, exclude=VPC)
    message = approving.apply(fake)
    assert message.startswith("1 stage done. Held back: net: terraform_data.vpc.") and "Still to do" not in message
    assert list(estate.state()) == ["net.dns"] and fake.board().run.completed
    estate.run("apply", code=0)
    assert len(estate.state()) == 7


def test_a_retry_downstream_still_waits_for_it(estate, fake):
    before = deployed(estate)
    three(estate, 2, data("flaky", fails_while("broken")))
    fake.signal("broken")
    estate.run("apply", code=1, exclude=VPC)
    fake.clear("broken")
    estate.run("retry", code=0)
    estate.run("apply", code=0)
    assert changed(estate, before) == {"net.dns", "db.record", "db.own", "db.flaky", "app.own"}


def test_what_an_excluded_resource_uses_upstream_is_not_replaced(estate):
    before = deployed(estate)
    three(estate, 2, triggers_replace=2)
    estate.run("apply", code=0, exclude=("terraform_data.db",))
    assert changed(estate, before) == {"net.dns", "db.record", "db.own", "app.own"}
    assert pending(estate)["net.vpc"] == "db: terraform_data.db still uses it"


@pytest.mark.parametrize("name", ["vpc", "db"])
def test_neither_end_of_a_held_deletion_goes(estate, name):
    estate.configure("net", data("vpc"), output("vpc", "terraform_data.vpc.id"))
    estate.configure("db", variable("vpc"), data("db", input="var.vpc"))
    estate.stages(net={}, db={"inputs": {"vpc": "net.vpc"}})
    estate.run("apply", code=0)
    estate.configure("net", data("new"))
    estate.configure("db", data("own"))
    estate.stages(net={}, db={"needs": ["net"]})
    estate.run("apply", code=0, exclude=(f"terraform_data.{name}",))
    assert {"net.vpc", "db.db", "net.new"} <= estate.state().keys()
    estate.run("apply", code=0)
    assert estate.state().keys() == {"net.new", "db.own"}


def test_a_stage_that_needs_it_without_an_input_waits_and_another_branch_does_not(estate):
    for name in ("net", "db", "dns"):
        estate.configure(name, data("vpc"))
    estate.stages(net={}, db={"needs": ["net"]}, dns={})
    estate.run("apply", code=0, exclude=VPC)
    assert list(estate.state()) == ["dns.vpc"]
    assert pending(estate)["db.vpc"] == "its stage comes after net: terraform_data.vpc"


def test_an_address_counts_in_every_root_and_an_answer_only_in_its_own(estate, fake):
    for name in ("a", "b"):
        estate.configure(name, data("x"))
    estate.stages({"max_parallel": 1}, a={}, b={})
    estate.run("apply", code=0, exclude=("terraform_data.x",))
    assert estate.state() == {}
    fake.do(commands.Apply(), answers=["terraform_data.x", True])
    assert list(estate.state()) == ["b.x"]


@pytest.mark.parametrize("by_state", [False, True])
def test_a_replacement_waits_for_an_excluded_user_even_if_the_output_keeps_its_value(estate, by_state):
    def write(version):
        database = data("database", input='"shop"', triggers_replace=version)
        estate.configure("net", database, output("name", "terraform_data.database.input"))
        name = "data.terraform_remote_state.net.outputs.name" if by_state else "var.name"
        estate.configure("db", estate.reader_of("net") if by_state else variable("name"), data("schema", input=name))
        estate.stages(net={}, db={"needs": ["net"]} if by_state else {"inputs": {"name": "net.name"}})

    write(1)
    estate.run("apply", code=0)
    before = estate.state()
    write(2)
    estate.run("apply", code=0, exclude=("terraform_data.schema",))
    assert estate.state() == before
    assert pending(estate)["net.database"] == "db: terraform_data.schema still uses it"
    estate.run("apply", code=0)
    replaced = estate.state()
    estate.run("rollback", code=0, whole_run=True, exclude=("terraform_data.schema",))
    assert estate.state() == replaced != before


def test_a_root_that_only_passes_an_output_on_holds_back_too(estate):
    def write(version):
        estate.configure("net", data("vpc", triggers_replace=version), output("id", "terraform_data.vpc.id"))
        estate.configure("between", variable("id"), output("id", "var.id"))
        estate.configure("app", variable("id"), data("app", input="var.id"))
        estate.stages(net={}, between={"inputs": {"id": "net.id"}}, app={"inputs": {"id": "between.id"}})

    write(1)
    estate.run("apply", code=0)
    before = estate.state()
    write(2)
    estate.run("apply", code=0, exclude=("terraform_data.app",))
    assert estate.state() == before
