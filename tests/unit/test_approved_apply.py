"""What `apply --approved` applies and refuses, on the fake engine."""

import json
import shutil

import pytest

from support.approving import apply, output, refused, review
from support.stack import data, fails_while, lifecycle, traced
from tfstages.model import events
from tfstages.terraform.plan import SchemaFacts

OUTPUT_OF_A = "terraform_data.a.output"


def set_attribute(fake, name, attribute, value):
    def change(resources):
        attributes = resources[name]["attributes"]
        attributes[attribute] = value if attribute == "id" else attributes[attribute] | {"value": value}

    fake.edit_state(change)


def test_what_was_reviewed_is_applied_with_its_unknown_values_and_outputs(fake):
    outputs = output("both", "[terraform_data.a.id, terraform_data.b.id]"), output("constant", 7)
    fake.configure(data("a", input=1), data("b", input=OUTPUT_OF_A), *outputs)
    fake.stages(one="a", two="b")
    file = review(fake)
    assert [(change["address"], change["stage"], change["after"]["input"]) for change in file["changes"]] == [
        ("terraform_data.a", "one", 1),
        ("terraform_data.b", "two", "(known after apply)"),
    ]
    assert "output.constant" in [one["address"] for one in file["outputs"]]
    assert apply(fake) == "2 stages done."
    assert fake.inputs() == {"a": 1, "b": 1} and "both" in fake.raw_state()["outputs"]
    assert fake.events(events.ReviewClosed)[0].by == "--approved approved.json"
    assert fake.events(events.JobStarted)[0].request["approved"] == file["seal"]


@pytest.mark.parametrize(
    ("later", "difference"),
    [
        ([data("b", input=3)], "the new value of input was 2 at review, and is now 3"),
        ([data("b", input=2, triggers_replace=1)], "reviewed as update, now replace"),
        ([data("b", input=2), data("c")], "terraform_data.c: its create was not reviewed"),
        ([], "reviewed as update, now delete"),
        ([data("b", input=OUTPUT_OF_A)], "was 2 at review, and is now (known after apply)"),
        ([data("b", input=2), output("leak", 1)], "output.leak: its create was not reviewed"),
    ],
)
def test_a_difference_in_the_last_stage_stops_the_first(fake, later, difference):
    fake.stages(one="a", two="rest")
    fake.configure(data("a", input=1), data("b", input=1))
    fake.apply()
    fake.configure(data("a", input=2), data("b", input=2))
    review(fake)
    fake.configure(data("a", input=2), *later)
    assert difference in refused(fake, allow_wider=True)
    assert any(difference in line for line in fake.events(events.Previewed)[0].review.unapproved)


def test_a_difference_that_appears_during_the_run_stops_its_stage(fake):
    fake.stages(one="a", two="b")

    def publish(number):
        outputs = {"n": {"value": number, "type": "number"}}
        state = {"version": 4, "lineage": "other", "serial": number, "outputs": outputs, "resources": []}
        fake.engines.remote_states["http://other"] = json.dumps(state).encode()

    reader = 'data "terraform_remote_state" "other" {\n backend = "http"\n config = { address = "http://other" }\n}'
    fake.configure(data("a", input=1), reader, data("b", input="data.terraform_remote_state.other.outputs.n"))
    publish(1)
    review(fake)
    fake.engines.before_apply = lambda: publish(2)
    assert "was 1 at review, and is now 2" in apply(fake, 3)
    assert fake.inputs() == {"a": 1}


@pytest.mark.parametrize("new", [[data("a", input=2)], [data("a", input=1, triggers_replace=1)], []])
@pytest.mark.parametrize(("attribute", "difference"), [("input", "old value of input"), ("id", "another object")])
def test_it_does_not_overwrite_or_destroy_what_the_review_did_not_show(fake, new, attribute, difference):
    fake.stages(one="rest")
    fake.configure(data("a", input=1))
    fake.apply()
    fake.configure(*new)
    review(fake)
    set_attribute(fake, "a", attribute, "50" if attribute == "id" else 50)
    assert difference in refused(fake)


def test_an_old_value_that_only_the_provider_sets_may_move(fake):
    fake.engines.schemas = {"terraform_data": SchemaFacts(computed_only=["id", "output"])}
    fake.stages(one="rest")
    fake.configure(data("a", input=1))
    fake.apply()
    fake.configure()
    review(fake)
    set_attribute(fake, "a", "output", 50)
    apply(fake)
    assert not fake.state()


def test_an_unknown_value_must_come_from_the_same_place(fake):
    fake.stages(one="a", two="b")
    fake.configure(data("a", input=1), data("b", input=OUTPUT_OF_A))
    review(fake)
    fake.configure(data("a", input=1), data("b", input='"anything"'))
    assert "input could not be shown at review, and is now set from something else" in refused(fake)


def test_fewer_changes_are_applied_and_the_rest_are_named(fake):
    fake.stages(one="rest")
    fake.configure(data("a"), data("b"))
    review(fake)
    fake.configure(data("a"))
    assert apply(fake).endswith("Reviewed, but no longer in the plan: terraform_data.b.")
    assert fake.state().keys() == {"a"}


@pytest.mark.parametrize("setting", ["", "create_before_destroy = true"])
@pytest.mark.parametrize("exists", [False, True])
def test_it_resumes_after_a_failure(fake, setting, exists):
    fake.stages(one="a", two="b")
    for version in (1, 2):
        b = data("b", fails_while("broken"), lifecycle(setting), input=OUTPUT_OF_A, triggers_replace=version)
        fake.configure(data("a", input=version), b)
        if exists and version == 1:
            fake.apply()
    review(fake)
    fake.signal("broken")
    apply(fake, 1)
    fake.clear("broken")
    assert apply(fake) == "2 stages done."
    assert fake.inputs() == {"a": 2, "b": 2} and not fake.state()["b"]["tainted"]


def test_a_creation_does_not_approve_replacing_someone_elses_tainted_object(fake):
    fake.stages(one="a")
    fake.configure(data("a"))
    review(fake)
    fake.apply()
    fake.edit_state(lambda resources: resources["a"].update(status="tainted"))
    assert "reviewed as create, now replace" in refused(fake)


def test_a_replacement_is_approved_once(fake):
    fake.stages(one="a")
    fake.configure(data("a", traced("a"), triggers_replace="timestamp()"))
    fake.apply()
    review(fake)
    apply(fake)
    assert "another object" in refused(fake)


def test_a_replacement_that_an_earlier_stage_causes_is_approved_with_it(fake):
    fake.stages(one="a", two="b")
    follower = data("b", traced("b"), lifecycle("replace_triggered_by = [terraform_data.a]"))
    fake.configure(data("a", input=1), follower)
    fake.apply()
    fake.configure(data("a", input=2), follower)
    review(fake)
    apply(fake)
    assert fake.trace() == ["+b", "-b", "+b"]


def test_moves_are_approved(fake):
    fake.stages(one="rest")
    fake.configure(data("a", input=1))
    fake.apply()
    fake.configure(data("b", input=2), "moved {\n  from = terraform_data.a\n  to = terraform_data.b\n}\n")
    review(fake)
    apply(fake)
    assert fake.inputs() == {"b": 2}


@pytest.mark.parametrize("two", ["b", {"targets": "b", "before": "touch $SIGNALS/ran"}, "auto"])
def test_a_stage_that_could_not_be_planned_is_not_approved(fake, two):
    fake.configure(data("a", input=1), data("b", count=OUTPUT_OF_A))
    fake.stages(one="a", two=two)
    review(fake)
    assert "stage two could not be planned at review" in apply(fake, 3)
    assert fake.state().keys() == {"a"} and not (fake.signals / "ran").exists()
    review(fake)
    apply(fake)
    assert fake.state().keys() == {"a", "b[0]"}


def test_only_the_first_round_is_approved(fake):
    fake.configure(data("a", input=1), data("b", count=OUTPUT_OF_A))
    assert "terraform_data.b waits" in review(fake)["stages"][0]["waiting"][0]
    assert "only the first round" in apply(fake, 3)
    assert fake.state().keys() == {"a"}
    review(fake)
    apply(fake)
    assert fake.state().keys() == {"a", "b[0]"}


def test_an_automatic_stage_after_a_named_one_is_looked_at_first(fake):
    fake.stages(one="a", two="auto")
    fake.configure(data("a", input=1), data("b", input=1))
    review(fake)
    fake.configure(data("a", input=1), data("b", input=2))
    assert "is now 2" in refused(fake)
    fake.configure(data("a", input=1), data("b", input=1))
    apply(fake)
    assert fake.steps() == [("one", "a"), ("two", "b")]


def test_a_stage_that_was_not_asked_for_is_not_approved(fake):
    fake.configure(data("a"), data("b"))
    fake.stages(one="a", two="b")
    assert review(fake, until="one")["selection"] == {"until": "one"}
    assert "stage two was not part of the reviewed plan" in apply(fake, 3)
    assert fake.state().keys() == {"a"}


def test_an_out_of_scope_change_needs_the_flag_too(fake):
    fake.configure(data("a", input=1), data("b", input=OUTPUT_OF_A))
    fake.stages(one="a", two="b")
    review(fake, stage="two")
    assert "--allow-wider" in refused(fake, stage="two")
    apply(fake, stage="two", allow_wider=True)
    assert fake.inputs() == {"a": 1, "b": 1}


@pytest.mark.parametrize(
    ("stages", "difference"),
    [
        ({"one": {"targets": "a", "after": "touch $SIGNALS/ran"}, "two": "b"}, "the `after` of stage one was []"),
        ({"one": {"targets": "a", "on_failure": "rollback"}, "two": "b"}, "`on_failure`"),
        ({"two": "b", "one": "a"}, "the stages were one, two"),
        ({"one": "b", "two": "a"}, "its stage was two at review"),
    ],
)
def test_the_stages_must_be_those_that_were_reviewed(fake, stages, difference):
    fake.configure(data("a"), data("b"))
    fake.stages(one="a", two="b")
    review(fake)
    fake.stages(**stages)
    assert difference in refused(fake)


def test_a_reviewed_on_failure_rolls_back(fake):
    fake.configure(data("a"), data("bad", fails_while("broken")))
    fake.stages(one={"targets": "a bad", "on_failure": "rollback"})
    review(fake)
    fake.signal("broken")
    assert "2 removed" in apply(fake, 1)
    assert not fake.state()


def test_another_state_is_refused(fake):
    fake.stages(one="rest")
    fake.configure(data("a"))
    fake.apply()
    fake.configure(data("a"), data("b"))
    review(fake)
    shutil.rmtree(fake.root / ".tfstages")
    (fake.root / "terraform.tfstate").write_text(json.dumps(fake.raw_state() | {"lineage": "another"}))
    assert "this one has another" in refused(fake)


def test_the_policy_holds_at_both_ends(fake):
    fake.configure(data("a"))
    fake.stages({"policy": "test ! -e $SIGNALS/frozen"}, one="a")
    fake.signal("frozen")
    assert "No approved file was written" in review(fake, 3) and not (fake.folder / "approved.json").exists()
    fake.clear("frozen")
    review(fake)
    fake.signal("frozen")
    assert "The policy refuses" in refused(fake)


def test_each_root_has_its_own_approval(fake):
    for folder in ("east", "west"):
        fake.write(f"{folder}/main.tf", data("a", input=f'"{folder}"'))
    fake.stages(one={"targets": "a", "dir": "east"}, two={"targets": "a", "dir": "west"})
    review(fake)
    fake.write("west/main.tf", data("a", input='"east"'))
    assert 'west: terraform_data.a: the new value of input was "west"' in apply(fake, 3)
    assert not fake.steps()
    fake.write("west/main.tf", data("a", input='"west"'))
    apply(fake)
    assert fake.steps() == [("one", "a"), ("two", "a")]
