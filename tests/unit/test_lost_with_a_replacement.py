"""What goes with a replaced object is made again. A folder stands for the container, and a file for what is in it."""

import pytest

from support import approving
from support.estates import Estate, output, variable
from support.stack import data, fails_while, run_on_destroy, short
from tfstages.model import commands, events

BOX, NOTE = "terraform_data.box", "local_file.note"
LAYOUTS = {
    "one stage": {"all": "rest"},
    "one stage with targets": {"all": f"box {NOTE}"},
    "a later stage": {"one": "box", "two": "rest"},
    "automatic": {"all": "auto"},
    "a later automatic stage": {"one": "box", "two": "auto"},
}


def box(version, *more):
    return data("box", run_on_destroy("rm -rf $SIGNALS/box"), *more, triggers_replace=version)


def note(fake, depends_on=BOX, name="note"):
    return (
        f'resource "local_file" "{name}" {{\n  filename = "{fake.signals}/box/{name}"\n  content = "kept"\n'
        f"  depends_on = [{depends_on}]\n}}\n"
    )


def is_there(fake):
    return (fake.signals / "box" / "note").exists()


def deploy(fake, layout, *more):
    fake.configure(box(1), note(fake), *more)
    fake.stages(**layout)
    fake.apply()
    fake.configure(box(2), note(fake), *more)


def taint(fake, code=0, **fields):
    return fake.do(commands.Retry(approval="yes", addresses=(BOX,), taint=True, **fields), code)


def reviews(fake):
    return [event.review for event in fake.events(events.ReviewOpened) if not event.covered]


def assert_made_again(fake):
    assert is_there(fake)
    assert f"Replacing {BOX} may take with it: {NOTE}." in reviews(fake)[0].warnings[0]
    (change,) = (one for review in reviews(fake) for one in review.changes if one.address == NOTE)
    assert change.reason == f"it is gone, after the replacement of {BOX}"
    assert not [line.text for line in fake.events(events.Log) if "outside" in line.text]


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize("command", [lambda fake: fake.apply(), taint], ids=["apply", "taint"])
def test_what_vanished_is_made_again(fake, layout, command):
    deploy(fake, layout)
    command(fake)
    assert_made_again(fake)
    assert fake.board().run.completed
    assert fake.apply().startswith("No changes")


@pytest.mark.parametrize("command", [lambda fake: fake.apply(), taint], ids=["apply", "taint"])
def test_so_is_what_is_in_no_stage(fake, command):
    deploy(fake, {"all": "rest"})
    fake.stages(one="box")
    assert "Warning" not in command(fake)
    assert_made_again(fake)


def test_a_plain_retry_that_replaces_reaches_later_stages(fake):
    deploy(fake, LAYOUTS["a later stage"])
    fake.do(commands.Retry(approval="yes", addresses=(BOX,)))
    assert_made_again(fake)
    assert fake.board().run.completed


def test_it_is_back_before_the_gate_and_what_uses_it_gets_the_new_one(fake):
    gate = {"targets": "rest", "wait": {"command": "test -e $SIGNALS/box/note", "timeout": 1}}
    deploy(fake, {"all": gate}, data("user", input=f"{NOTE}.id"), output("note", f"{NOTE}.id"))
    fake.apply()
    assert fake.steps() == [("all", "box"), ("all", NOTE, "user")]
    assert fake.apply().startswith("No changes")


def test_the_second_review_can_be_declined_and_the_next_apply_resumes(fake):
    deploy(fake, LAYOUTS["one stage"])
    fake.do(commands.Apply(approval="ask"), 3, answers=[True, False])
    assert not is_there(fake) and not fake.board().run.completed
    fake.apply()
    assert is_there(fake) and BOX in fake.reviewed()[NOTE].reason


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_an_approved_file_stops_at_the_loss_and_the_next_one_has_it(fake, layout):
    deploy(fake, layout)
    approving.review(fake)
    assert f"{NOTE}: its create was not reviewed" in approving.apply(fake, 3)
    assert not is_there(fake) and not fake.board().run.completed
    assert [change["address"] for change in approving.review(fake)["changes"]] == [NOTE]
    approving.apply(fake)
    assert is_there(fake) and fake.board().run.completed


def test_a_replacement_that_failed_halfway_explains_the_loss_too(fake):
    deploy(fake, LAYOUTS["one stage"])
    fake.configure(box(2, fails_while("broken")), note(fake))
    fake.signal("broken")
    fake.apply(code=1)
    fake.clear("broken")
    fake.apply()
    assert is_there(fake) and BOX in fake.reviewed()[NOTE].reason


def test_a_stage_that_was_not_asked_for_is_named_and_keeps_the_run_open(fake):
    deploy(fake, LAYOUTS["a later stage"])
    message = fake.apply(until="one")
    assert "In stage two, which you did not ask for" in reviews(fake)[0].warnings[0]
    assert f"missing until stage two is applied: {NOTE}" in message and "Still to do: two" in message
    fake.apply()
    assert is_there(fake) and BOX in fake.reviewed()[NOTE].reason


def test_what_was_deleted_by_hand_is_still_called_that(fake):
    deploy(fake, LAYOUTS["one stage"])
    fake.configure(box(1), note(fake))
    (fake.signals / "box" / "note").unlink()
    fake.apply()
    assert fake.reviewed()[NOTE].reason == "it was deleted outside the engine"


@pytest.mark.parametrize(
    ("container", "plans"),
    [
        (lambda version: data("box", run_on_destroy("rm -rf $SIGNALS/other"), triggers_replace=version), 2),
        (lambda version: data("box", run_on_destroy("rm -rf $SIGNALS/other"), input=version), 1),
        (lambda version: data("box", triggers_replace=version), 1),
    ],
    ids=["a replacement that takes nothing", "an update", "a replacement of what can hold nothing"],
)
def test_only_a_replacement_costs_a_plan(fake, container, plans):
    fake.stages(all="rest")
    for version in (1, 2):
        fake.configure(container(version), note(fake))
        fake.engines.calls.clear()
        fake.apply()
    assert [name for name, _ in fake.engines.calls].count("plan") == plans
    assert fake.steps() == [("all", "box")]


def test_a_rollback_of_the_run_leaves_it_there(fake):
    deploy(fake, LAYOUTS["one stage"])
    fake.apply()
    fake.roll_back(whole_run=True)
    assert is_there(fake) and fake.state()["box"]["triggers_replace"] == 1


@pytest.mark.parametrize("targets", ["rest", "auto"])
@pytest.mark.parametrize("command", [lambda fake: fake.apply(), taint], ids=["apply", "taint"])
def test_in_another_root(fake, command, targets):
    estate = Estate(fake)
    estate.configure("ns", box(1), output("name", '"box"'))
    estate.configure("app", variable("ns"), note(fake, ""))
    estate.stages(ns={}, app={"inputs": {"ns": "ns.name"}, "targets": targets})
    fake.apply()
    estate.configure("ns", box(2), output("name", '"box"'))
    command(fake)
    first, second = reviews(fake)
    assert is_there(fake) and "Whatever stage app put inside" in first.notes[-1]
    assert [(short(one.address), one.reason) for one in second.changes] == [
        (NOTE, f"it is gone, after the replacement of ns: {BOX}")
    ]
    assert fake.board().run.completed


def test_a_resume_of_part_of_the_run_still_names_what_is_missing(fake):
    deploy(fake, LAYOUTS["a later stage"])
    fake.apply(until="one")
    assert f"missing until stage two is applied: {NOTE}" in fake.apply(until="one")
