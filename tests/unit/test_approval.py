"""What may never happen, and who has said yes to the rest."""

import pytest

from support.stack import data, fails_while, lifecycle, traced
from tfstages.model import commands, events
from tfstages.model.resources import ResourceChange
from tfstages.model.review import Change, Review
from tfstages.model.stages import StagesFile, Target
from tfstages.runner.approval import checks
from tfstages.runner.approval.approval import Approval, why_flags_cannot_approve

PROTECTING = StagesFile("", "", {}, (), protect=(Target("x_db.*"),))
YES, NO_DESTROY = commands.Apply(approval="yes"), commands.Apply(approval="yes", no_destroy=True)


@pytest.mark.parametrize(
    ("review", "command", "refusal"),
    [
        (Review("", changes=[Change("x_db.main[0]", "delete")]), YES, "`protect`"),
        (Review("", changes=[Change("x_y.new", "replace", previous="x_db.main")]), YES, "`protect`"),
        (Review("", later=[Change("x_db.main", "replace")]), YES, "`protect`"),
        (Review("", changes=[Change("x_db.main", "update"), Change("x_y.z", "delete")]), YES, None),
        (Review("", changes=[Change("x_y.z", "replace")]), NO_DESTROY, "--no-destroy"),
        (
            Review("", changes=[Change("x_y.z", "replace", forgets_old=True), Change("x_y.w", "forget")]),
            NO_DESTROY,
            None,
        ),
    ],
)
def test_checks(review, command, refusal):
    found = checks.refusal(review, command, PROTECTING)
    assert refusal in found if refusal else found is None


@pytest.mark.parametrize(
    ("review", "command", "refusal"),
    [
        (Review(""), YES, None),
        (Review(""), commands.Apply(approval="nobody"), "--yes"),
        (Review("", needs_person=True), commands.Apply(approval="yes", allow_wider=True), "a person"),
        (Review("", changes=[Change("x_y.z", "update", wider=True)]), YES, "--allow-wider"),
        (Review("", concerns=["something"]), commands.Apply(approval="yes", allow_wider=True), None),
    ],
)
def test_what_flags_approve(review, command, refusal):
    found = why_flags_cannot_approve(review, command)
    assert refusal in found if refusal else found is None


def change(action, before, after, **more):
    return ResourceChange("x_y.z", action, before and {"id": "one"} | before, after and {"id": "one"} | after, **more)


ONE_TO_TWO = change("update", {"size": 1, "seen": "monday"}, {"size": 2, "seen": "monday"})
HOOK = {"triggered_by": (("after_update", "x_y.a"),)}


@pytest.mark.parametrize(
    ("approved", "planned", "is_covered"),
    [
        (ONE_TO_TWO, ONE_TO_TWO, True),
        (ONE_TO_TWO, change("update", {"size": 50, "seen": "monday"}, {"size": 2, "seen": "monday"}), False),
        (ONE_TO_TWO, change("update", {"size": 1, "seen": "monday"}, {"size": 3, "seen": "monday"}), False),
        (ONE_TO_TWO, change("replace", ONE_TO_TWO.before, ONE_TO_TWO.after), False),
        (
            change("update", {"a": 1, "b": 1}, {"a": 2, "b": 2}),
            change("update", {"a": 2, "b": 1}, {"a": 2, "b": 2}),
            True,
        ),
        (change("replace", {"a": 1}, {"a": 2}), change("create", None, {"a": 2}), True),
        (change("replace", {"a": 1}, {"a": 2}, forgets_old=True), change("replace", {"a": 1}, {"a": 2}), False),
        (change("delete", {"a": 1}, None), change("delete", {"a": 1, "id": "another"}, None), False),
        (
            change("create", None, {"a": 1}),
            change("replace", {"a": 1}, {"a": 1}, reason="replace_because_tainted"),
            True,
        ),
        (change("invoke", None, {"a": 1}, **HOOK), change("invoke", None, {"a": 1}, **HOOK), True),
        (change("invoke", None, {"a": 1}), change("invoke", None, {"a": 1}, **HOOK), False),
    ],
)
def test_an_approval_covers_the_same_values_before_and_after(approved, planned, is_covered):
    approval = Approval()
    approval.add("", [approved])
    assert approval.covers("", planned) == is_covered
    assert not approval.covers("another root", planned)


def someone_sets_input(fake, value):
    def change(resources):
        for name in ("input", "output"):
            resources["a"]["attributes"][name]["value"] = value

    def once():
        fake.engines.before_apply = None
        fake.edit_state(change)

    fake.engines.before_apply = once


def test_a_rollback_does_not_overwrite_what_someone_wrote_after_its_review(fake):
    fake.stages(one="a")
    for version in (1, 2):
        fake.configure(data("a", input=version))
        fake.apply()
    someone_sets_input(fake, 50)
    fake.roll_back(code=3)
    assert "not in the approved plan" in fake.message
    assert fake.inputs() == {"a": 50}


def test_a_person_is_asked_again_when_the_plan_has_gone_stale(fake):
    fake.stages(one="a")
    fake.configure(data("a", input=1))
    fake.apply()
    fake.configure(data("a", input=2))
    someone_sets_input(fake, 50)
    fake.do(commands.Apply(), code=3, answers=[True, False])
    assert [event.review.changes[0].attributes[0].before for event in fake.events(events.ReviewOpened)] == ["1", "50"]
    assert fake.inputs() == {"a": 50}


def test_a_state_that_keeps_changing_ends_in_a_refusal(fake):
    fake.stages(one="rest")
    fake.configure(data("a"))
    fake.apply()
    fake.configure(data("a"), data("b"))
    fake.engines.before_apply = lambda: fake.edit_state(lambda resources: None)
    assert "keeps changing" in fake.apply(code=3)


def test_another_attempt_goes_ahead_unasked_within_what_was_approved(fake):
    fake.configure(data("a", fails_while("broken")))
    fake.stages(one={"targets": "a", "retry": {"attempts": 2, "delay": 0}})
    fake.signal("broken")
    attempts = iter([lambda: None, lambda: fake.clear("broken")])
    fake.engines.before_apply = lambda: next(attempts)()
    fake.do(commands.Apply(), answers=[True])
    assert [event.covered for event in fake.events(events.ReviewOpened)] == [False, True]


def test_what_is_only_forgotten_is_not_called_destroyed(fake):
    fake.stages(one="rest")
    for version in (1, 2):
        fake.configure(data("a", traced("a"), lifecycle("destroy = false"), triggers_replace=version))
        fake.apply(no_destroy=True)
    assert fake.trace() == ["+a", "+a"]
    assert (fake.reviewed()["a"].forgets_old, fake.reviewed()["a"].way_back) == (True, "none")
    assert fake.roll_back(code=3) == {"a": "not restored"}
    assert "without destroying it" in fake.details["a"]
    message = fake.do(commands.Destroy(approval="yes"))
    assert message == "Destroyed 0 resources. Forgotten, and not destroyed: terraform_data.a."
    assert fake.events(events.ReviewOpened)[0].review.changes[0].action == "forget"
