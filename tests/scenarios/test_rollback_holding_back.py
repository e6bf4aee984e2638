"""`rollback --exclude`, and the answer that holds a change back, on the fake engine."""

from support.estates import Estate, output, variable
from support.stack import data, full, short
from tfstages.model import events
from tfstages.model.commands import Rollback


def apply_each(fake, *configurations):
    fake.stages(one="rest")
    for blocks in configurations:
        fake.configure(*blocks)
        fake.apply()


def held(fake):
    review = fake.events(events.ReviewOpened)[0].review
    return {short(change.address): change.reason for change in review.held_back}


def three(number):
    return data("a", input=number), data("user", input=f"[terraform_data.a.id, {number}]"), data("b", input=number)


def test_what_is_excluded_stays_with_what_depends_on_it_until_the_next_rollback(fake):
    apply_each(fake, three(1), three(2))
    assert fake.roll_back(exclude=(full("a"),)) == {"b": "restored"}
    assert held(fake) == {"a": "", "user": "it needs terraform_data.a, which is not back"}
    assert "Held back, until you roll back again: terraform_data.a, terraform_data.user." in fake.message
    assert [fake.inputs()["a"], fake.inputs()["user"][1], fake.inputs()["b"]] == [2, 2, 1]
    assert fake.roll_back() == {"a": "restored", "user": "restored"}


def test_a_creation_that_is_held_back_keeps_what_it_stands_on(fake):
    uses = data("top", input="[terraform_data.base.id, terraform_data.new.id]")
    apply_each(
        fake, [data("base", triggers_replace=1)], [data("base", triggers_replace=2), data("new"), uses, data("x")]
    )
    before = fake.state()
    assert fake.roll_back(exclude=("*.top",)) == {"x": "removed"}
    assert held(fake).keys() == {"top", "new", "base"}
    assert fake.state() == {name: values for name, values in before.items() if name != "x"}


def test_an_answer_holds_a_change_back_and_the_rest_is_reviewed_again(fake):
    apply_each(fake, three(1), three(2))
    fake.do(Rollback(), answers=[full("b"), True])
    reviews = [event.review for event in fake.events(events.ReviewOpened) if event.waits]
    assert [sorted(short(one.address) for one in review.changes) for review in reviews] == [
        ["a", "b", "user"],
        ["a", "user"],
    ]
    assert (fake.inputs()["a"], fake.inputs()["b"]) == (1, 2)


def test_an_exclusion_that_names_nothing_changes_nothing(fake):
    apply_each(fake, three(1), three(2))
    assert fake.roll_back(exclude=(full("usr"),), code=2) == {}
    assert "terraform_data.user" in fake.message and fake.inputs()["b"] == 2


def test_a_return_that_holds_something_back_does_not_claim_to_be_back(fake):
    apply_each(fake, three(1), three(2))
    fake.roll_back(to_run=1, exclude=(full("b"),))
    assert fake.message.startswith("Not yet back at run 1.")
    assert fake.roll_back(to_run=1) == {"b": "restored"}


def test_what_takes_an_output_of_it_in_another_root_waits_too(fake):
    estate = Estate(fake)
    for size in (1, 2):
        estate.configure("net", data("vpc", input=size), output("size", "terraform_data.vpc.input"))
        estate.configure("db", variable("size"), data("db", input="var.size"), data("other", input=size))
        estate.stages(net={}, db={"inputs": {"size": "net.size"}})
        estate.run("apply", code=0)
    estate.run("rollback", code=0, whole_run=True, exclude=(f"net:{full('vpc')}",))
    assert estate.steps() == ["update db.other"] and held(fake).keys() == {"vpc", "db"}
    estate.run("rollback", code=0, whole_run=True)
    assert estate.steps() == ["update net.vpc", "update db.db"]
