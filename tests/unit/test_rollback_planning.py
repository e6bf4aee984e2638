"""What a rollback takes on, what it refuses, and what it reports."""

import pytest

from support.stack import data, fails_while, lifecycle, traced
from tfstages.model import events
from tfstages.runner.rollback import scoping
from tfstages.terraform.plan import SchemaFacts


def apply_each(fake, *configurations, code=0):
    for blocks in configurations:
        fake.configure(*blocks)
        fake.apply(code=code if blocks is configurations[-1] else 0)


def test_each_kind_of_change_gets_its_own_verdict(fake):
    fake.stages(one="rest")
    old = [data("updated", input=1), data("replaced", triggers_replace=1), data("deleted", input=1)]
    apply_each(fake, old, [data("updated", input=2), data("replaced", triggers_replace=2), data("created")])
    assert fake.roll_back() == {
        "updated": "restored",
        "replaced": "recreated",
        "deleted": "recreated",
        "created": "removed",
    }
    assert fake.inputs() == {"updated": 1, "replaced": None, "deleted": 1}


def test_a_user_is_reverted_before_what_it_uses_is_removed_and_only_if_that_is_approved(fake):
    fake.stages(one="rest")
    apply_each(fake, [data("db", input=1)], [data("sg", traced("sg")), data("db", input="terraform_data.sg.id")])
    fake.roll_back("sg", code=3)
    assert "terraform_data.db (it depends on terraform_data.sg)" in fake.message
    assert fake.roll_back("sg", allow_wider=True) == {"sg": "removed", "db": "restored"}
    assert [step[1:] for step in fake.steps()] == [("db",), ("sg",)]


def test_a_dependency_outside_the_scope_keeps_its_new_values(fake):
    fake.stages(one="base", two="app")
    versions = [[data("base", input=v), data("app", input=f"[{v}, terraform_data.base.id]")] for v in (1, 2)]
    apply_each(fake, *versions)
    assert fake.roll_back() == {"app": "restored"}
    assert (fake.inputs()["base"], fake.inputs()["app"][0]) == (2, 1)


def test_an_earlier_stage_takes_the_later_ones_with_it(fake):
    fake.stages(one="a", two="b")
    apply_each(fake, *([data("a", input=v), data("b", input=v)] for v in (1, 2)))
    fake.roll_back(stage="one", code=3)
    assert "stage two came later in the run" in fake.message
    fake.roll_back(stage="one", allow_wider=True)
    assert fake.steps() == [("one", "a"), ("two", "b")]


@pytest.mark.parametrize(
    ("setting", "top", "cause"),
    [
        ("prevent_destroy = true", {}, "prevent_destroy"),
        ("destroy = false", {}, "only drop it from the state"),
        ("", {"protect": ["terraform_data.a"]}, "`protect`"),
    ],
)
def test_a_creation_that_may_not_be_destroyed_is_left_and_its_neighbour_is_removed(fake, setting, top, cause):
    fake.configure(data("a", lifecycle(setting)), data("b"))
    fake.stages(top, one="rest")
    fake.apply()
    assert fake.roll_back(code=1) == {"a": "not restored", "b": "removed"}
    assert cause in fake.details["a"] and set(fake.state()) == {"a"}


def test_an_object_that_someone_else_made_is_never_removed(fake):
    fake.configure(data("a"))
    fake.stages(one="a")
    fake.apply()
    fake.edit_state(lambda resources: resources["a"]["attributes"].update(id="theirs"))
    assert fake.roll_back(code=3, allow_wider=True) == {"a": "not restored"}
    assert fake.state()["a"]["id"] == "theirs"


def test_unattended_it_leaves_a_replacement_for_a_person(fake):
    fake.stages(one={"targets": "rest", "on_failure": "rollback"})
    fake.signal("broken")
    new = [data("a", input=2), data("b", triggers_replace=2), data("bad", fails_while("broken"))]
    apply_each(fake, [data("a", input=1), data("b", triggers_replace=1)], new, code=1)
    outcomes = {result.address[15:]: result.outcome for result in fake.events(events.Undone)[0].results}
    assert outcomes == {"a": "restored", "b": "not restored", "bad": "removed"}


def test_a_write_only_attribute_is_never_called_restored(fake):
    fake.engines.schemas = {"terraform_data": SchemaFacts(write_only=[("secret_wo",)])}
    fake.stages(one="rest")
    apply_each(fake, *([data("a", input=v, secret_wo='"today"'), data("b", input=v)] for v in (1, 2)))
    assert fake.reviewed()["a"].way_back == "none" and "write-only secret_wo" in fake.reviewed()["a"].warning
    assert fake.roll_back(code=1) == {"a": "not restored", "b": "restored"}
    assert "write-only secret_wo" in fake.details["a"]
    assert fake.roll_back(code=3) == {"a": "not restored"}


def test_planning_that_never_settles_is_refused(fake, monkeypatch):
    monkeypatch.setattr(scoping, "_summary", lambda scope: object())
    fake.stages(one="rest")
    apply_each(fake, [data("a")])
    fake.roll_back(code=3)
    assert "No stable plan" in fake.message and set(fake.state()) == {"a"}


def test_a_rollback_is_a_record_of_its_own(fake):
    fake.stages(one="rest")
    apply_each(fake, *([data("a", input=v), data("b", input=v)] for v in (1, 2)))
    for name in "ab":
        fake.roll_back(name)
    run = fake.board().run
    assert len({run.id, *(rollback.started.id for rollback in run.rollbacks)}) == 3
    for rollback, name in zip(run.rollbacks, "ab", strict=True):
        (net,) = rollback.changes.values()
        assert (rollback.started.run, net.address[15:], rollback.results[0].outcome) == (run.id, name, "restored")
        # Its own checkpoint and baseline say what it replaced.
        assert fake.store.job(net.first.job).checkpoint(net.first.step).load().changes[0].before["input"] == 2
        files = fake.store.deployment(run.deployments[""]).snapshots
        assert b"input = 2" in files.content(files.load(net.baseline).files["main.tf"])
