"""Planning a graph of roots, and applying that plan's approved file, on the fake engine."""

import json
import shutil

import pytest

from support.approving import apply, review
from support.estates import Estate, output, variable
from support.roots import diamond, resource, stage, write_root
from support.stack import data
from tfstages.model import approved, commands, events
from tfstages.model.inputs import Source
from tfstages.model.secrets import RECORDS_KEY
from tfstages.render.board import Board


def statuses(fake):
    return {name: row.status for name, row in fake.board().stages.items()}


def previews(fake):
    return {event.review.stage: event.review for event in fake.events(events.Previewed)}


def replace_net(fake):
    write_root(fake, "net", hooks=["triggers_replace = 2"])


def chain(fake, size, *, targets="rest", factor=1, sensitive=False):
    """net's output `size` goes to db, and through db's output to app."""
    estate = Estate(fake)
    estate.configure("net", data("vpc", input=size), output("size", size, sensitive=sensitive))
    estate.configure("db", variable("size"), data("db", input="var.size"), output("size", "[var.size]"))
    estate.configure("app", variable("size"), data("app", input=f"[var.size, {factor}]"), data("idle"))
    estate.stages(net={"targets": targets}, db={"inputs": {"size": "net.size"}}, app={"inputs": {"size": "db.size"}})
    return estate


def new_inputs(file):
    return {one["root"]: one["after"].get("input") for one in file["changes"] if "idle" not in one["address"]}


def records(fake):
    """What each deployment's records say was applied."""
    found = (fake.store.deployment(event.deployment) for event in fake.events(events.Connected))
    return sorted(repr((one.inputs.load(), one.baselines.load(), one.outputs_baseline.load())) for one in found)


def test_plan_says_which_input_a_stage_waits_for_and_plans_nothing_there(fake):
    diamond(fake)
    fake.do(commands.Plan())
    assert {name: review.waits_for for name, review in previews(fake).items()} == {
        "net": "",
        "db": "the input net (from net.id)",
        "cache": "the input net (from net.id)",
        "app": "the inputs db (from db.id), cache (from cache.id)",
    }
    assert [name for name, _ in fake.engines.calls].count("plan") == 1


def test_plan_says_what_rests_on_an_input_that_is_about_to_change(fake):
    diamond(fake)
    fake.apply()
    fake.do(commands.Plan())
    assert not any(review.rests_on for review in previews(fake).values())
    replace_net(fake)
    fake.do(commands.Plan())
    assert previews(fake)["db"].rests_on == ["net, from net.id, which is about to change"]
    assert previews(fake)["app"].rests_on[0] == "db, from db.id, which may change"
    assert statuses(fake)["db"] == "waiting"


def test_an_approved_file_does_not_approve_what_a_new_input_brings(fake):
    diamond(fake)
    fake.apply()
    was = resource(fake, "db")
    replace_net(fake)
    fake.do(commands.Plan(out=str(file := fake.folder / "approved.json")))
    message = fake.apply(code=3, approved=approved.decode(file.read_bytes(), "file"), approved_name="file")
    assert "does not approve" in message
    assert fake.steps() == [("net", "net")] and resource(fake, "db") == was


def test_an_approved_file_pins_what_each_stage_needs(fake):
    for name in "ab":
        write_root(fake, name)
    fake.stages(a=stage("a"), b=stage("b") | {"needs": ["a"]})
    fake.do(commands.Plan(out=str(file := fake.folder / "approved.json")))
    fake.stages(a=stage("a"), b=stage("b"))
    message = fake.apply(code=3, approved=approved.decode(file.read_bytes(), "file"), approved_name="file")
    assert "what stage b needs has changed" in message and not fake.steps()


def test_a_plans_steps_are_listed_in_the_files_order_whichever_root_was_quicker(fake):
    for name in "ab":
        write_root(fake, name, 'output "size" { value = 3 }')
    fake.stages(a=stage("a", targets="a"), b=stage("b"))
    fake.do(commands.Plan())
    started, *rest = fake.store.latest_job().events()
    b_first = sorted((one for one in rest if isinstance(one, events.Previewed)), key=lambda one: one.root != "b")
    assert [review.title for review in Board([started, *b_first]).previews] == ["Stage a", "a: Outputs", "Stage b"]


@pytest.mark.parametrize("targets", ["rest", "vpc", "auto"])
@pytest.mark.parametrize("is_up", [False, True])
def test_a_known_new_output_is_planned_with_all_the_way_down_and_the_file_applies(fake, targets, is_up):
    if is_up:
        chain(fake, 1, targets=targets).run("apply", code=0)
    estate = chain(fake, 2, targets=targets, factor=5)
    assert new_inputs(review(fake)) == {"net": 2, "db": 2, "app": [[2], 5]}
    assert not any(one.rests_on or one.waits_for for one in previews(fake).values())
    assert "The input size has the new value that is planned for net.size." in previews(fake)["db"].notes
    apply(fake)
    assert estate.state()["app.app"]["input"] == [[2], 5]


def test_a_difference_behind_a_new_input_is_found_before_any_change(fake):
    chain(fake, 1).run("apply", code=0)
    chain(fake, 2, targets="vpc")
    review(fake)
    chain(fake, 2, targets="vpc", factor=9)
    assert "app: terraform_data.app: the new value of input" in apply(fake, 3)
    assert not fake.steps()


def test_the_file_does_not_approve_a_stage_without_the_input_that_it_was_planned_with(fake):
    estate = chain(fake, 1)
    estate.run("apply", code=0)
    chain(fake, 2, factor=5)
    review(fake)
    assert "does not approve" in apply(fake, 3, stage="app")
    assert not fake.steps()


def test_planning_with_new_inputs_records_nothing_as_applied(fake):
    def configure(size, word="same"):
        estate = chain(fake, size)
        estate.configure("app", variable("size"), data("app", input=f'"{word}"'))  # It would match any size.
        return estate

    configure(1).run("apply", code=0)
    before = records(fake)
    configure(2)
    review(fake)
    assert records(fake) == before
    configure(2, "other")
    apply(fake, 3)
    assert records(fake) == before


def test_the_way_back_is_found_with_todays_inputs(fake):
    chain(fake, 1).run("apply", code=0)
    shutil.rmtree(fake.store.base)
    chain(fake, 2)
    review(fake)
    assert [change.way_back for change in previews(fake)["db"].changes] == ["restorable"]


def test_a_new_sensitive_output_is_masked_and_pinned_downstream(fake, monkeypatch):
    monkeypatch.setenv(RECORDS_KEY, "passphrase")

    def configure(word):
        estate = chain(fake, f'"{word}"', sensitive=True)
        estate.configure("net", output("size", f'"{word}"', sensitive=True))
        return estate

    configure("first-secret").run("apply", code=0)
    estate = configure("second-secret")
    file = review(fake)
    assert "-secret" not in json.dumps(file) + fake.store.latest_job().journal.read_text()
    assert "hmac" in new_inputs(file)["db"]
    apply(fake)
    assert estate.state()["app.app"]["input"] == [["second-secret"], 1]


def test_only_what_is_wholly_known_and_comes_from_sure_inputs_is_passed_on(fake):
    def configure(version):
        estate = Estate(fake)
        partly = output("partly", f"[{version}, terraform_data.vpc.id]")
        estate.configure("net", data("vpc", triggers_replace=version), partly)
        outputs = output("mixed", f"[{version}, var.partly]"), output("port", version)
        estate.configure("db", variable("partly"), data("db"), *outputs)
        estate.configure("app", variable("mixed"), variable("port"), data("app", input="[var.mixed, var.port]"))
        inputs = {"mixed": "db.mixed", "port": "db.port"}
        estate.stages(net={}, db={"inputs": {"partly": "net.partly"}}, app={"inputs": inputs})
        return estate

    (estate := configure(1)).run("apply", code=0)
    configure(2)
    assert new_inputs(review(fake))["app"] == [estate.outputs("db")["mixed"], 2]
    assert previews(fake)["db"].rests_on == ["partly, from net.partly, which is about to change"]
    assert previews(fake)["app"].rests_on == ["mixed, from db.mixed, which is about to change"]


def test_an_output_that_the_apply_would_not_write_is_not_passed_on(fake):
    chain(fake, 1).run("apply", code=0)
    estate = chain(fake, 2, targets="vpc")
    estate.configure("net", data("vpc", input=2), data("in_no_stage"), output("size", 2))
    assert new_inputs(review(fake)) == {"net": 2}
    apply(fake)
    assert estate.state()["db.db"]["input"] == 1


def test_an_output_of_a_stage_that_was_not_asked_for_is_not_passed_on(fake):
    chain(fake, 1).run("apply", code=0)
    chain(fake, 2)
    assert new_inputs(review(fake, start="db")) == {}


def test_a_given_value_wins_over_a_planned_one(fake):
    chain(fake, 1).run("apply", code=0)
    chain(fake, 2)
    fake.inputs_given = (Source({"size": "typed"}),)
    assert new_inputs(review(fake))["db"] == "typed" and not any("input size" in n for n in previews(fake)["db"].notes)


def test_a_roots_stage_before_the_source_keeps_todays_value(fake):
    def configure(size):
        estate = Estate(fake)
        blocks = data("first", input=f"[{size}, var.db]"), data("last", input="var.db")
        estate.configure("net", 'variable "db" { default = 0 }', *blocks)
        estate.configure("db", output("size", size))
        last = {"dir": "net", "inputs": {"db": "db.size"}}
        estate.stages(first={"dir": "net", "targets": "first"}, db={"needs": ["first"]}, last=last)

    configure(1)
    changes = {one["address"]: one["after"]["input"] for one in review(fake)["changes"]}
    assert changes == {"terraform_data.first": [1, 0], "terraform_data.last": 1}
