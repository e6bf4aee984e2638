"""Inputs whose outputs cannot be trusted, and sensitive ones, on the fake engine."""

import shutil

import pytest

from support.estates import Estate, output, variable
from support.stack import data, fails_while

VPC = "terraform_data.vpc.id"


@pytest.fixture
def estate(fake):
    return Estate(fake)


def pair(estate, *net, value=VPC, sensitive=False, db=None):
    estate.configure("net", *(net or [data("vpc")]), output("id", value, sensitive=sensitive))
    estate.configure("db", variable("net"), db or data("db", input="var.net"))
    estate.stages(net={}, db={"inputs": {"net": "net.id"}})


def journal(estate):
    return estate.stack.store.latest_job().journal.read_text()


def test_a_root_whose_last_stage_is_destroyed_has_no_outputs_left(estate):
    pair(estate)
    estate.run("apply", code=0)
    estate.run("destroy", code=0, stage="net", allow_wider=True)
    assert estate.outputs("net") == {} and "lose their outputs: net" in estate.asked()[0].notes[0]
    assert "waits for the input net" in estate.run("apply", code=3, stage="db").message


def test_an_output_of_what_a_rollback_removed_is_gone_too(estate):
    pair(estate)
    estate.run("apply", code=0)
    estate.run("rollback", code=0, whole_run=True)
    assert "the output net.id is not in its state" in estate.run("apply", code=3, stage="db").message
    assert estate.state() == {}


def test_an_output_of_a_failed_replacement_is_out_of_scope(estate, fake):
    pair(estate, data("vpc", fails_while("broken")))
    estate.run("apply", code=0)
    pair(estate, data("vpc", fails_while("broken"), triggers_replace=2), db=data("db", input="[var.net]"))
    fake.signal("broken")
    estate.run("apply", code=1)
    before = estate.state()
    assert "tainted or not in the state" in estate.run("apply", code=3, stage="db").message
    assert estate.state() == before
    estate.run("apply", code=0, stage="db", allow_wider=True)


def test_a_block_with_no_instances_casts_no_doubt_on_an_output(estate):
    pair(estate, data("vpc"), data("spare", count=0), value=f"[{VPC}, length(terraform_data.spare)]")
    estate.run("apply", code=0, stage="net")
    estate.run("apply", code=0, stage="db")
    assert estate.state()["db.db"]["input"] == [estate.state()["net.vpc"]["id"], 0]


@pytest.mark.parametrize("command", ["apply", "plan"])
@pytest.mark.parametrize(("value", "cause"), [("terraform_data.late.id", "terraform_data.late"), ("1", "no resource")])
def test_an_input_must_name_a_stage_that_writes_its_output(estate, command, value, cause):
    pair(estate, data("vpc"), data("late"), value=value)
    estate.stages(early={"dir": "net", "targets": "vpc"}, net={}, db={"inputs": {"net": "early.id"}})
    message = estate.run(command, code=2).message
    assert f"it comes from {cause}. Name a later stage of that root, such as net." in message
    assert estate.state() == {}


def test_a_sensitive_input_is_refused_as_an_instance_key(estate):
    pair(estate, value='"hunter2222"', sensitive=True, db=data("db", for_each="toset([var.net])"))
    assert "in an instance key" in estate.run("apply", code=1).message
    assert "hunter2222" not in journal(estate) and list(estate.state()) == ["net.vpc"]


def test_the_old_value_of_a_sensitive_input_is_masked_without_records(estate, fake):
    pair(estate, value='"first-secret"', sensitive=True)
    estate.run("apply", code=0)
    pair(estate, value='"second-secret"', sensitive=True)
    estate.run("apply", code=0, stage="net")
    shutil.rmtree(fake.root / ".tfstages")
    estate.run("apply", code=0, stage="db")
    assert "-secret" not in journal(estate) and estate.state()["db.db"]["input"] == "second-secret"


def test_a_destroy_that_lacks_an_input_names_it_and_destroys_nothing(estate, fake):
    pair(estate)
    estate.run("apply", code=0)
    (fake.root / "net" / "terraform.tfstate").unlink()
    shutil.rmtree(fake.root / ".tfstages")
    assert "The input net has no value" in estate.run("destroy", code=3).message
    assert "db.db" in estate.state()


def test_an_unapplied_dependency_casts_no_doubt_on_an_output(estate):
    pair(estate)
    estate.run("apply", code=0, stage="net")
    pair(estate, data("logs"), data("vpc", depends_on="[terraform_data.logs]"))
    estate.run("apply", code=0, stage="db")
    assert estate.state()["db.db"]["input"] == estate.state()["net.vpc"]["id"]
