"""Small cases of the faults that the random tests of rollback have found."""

import shutil

from support.engine_contract import moved
from support.estates import Estate, output, variable
from support.stack import data, fails_while


def test_files_that_were_rolled_back_are_no_baseline_for_the_next_rollback(fake):
    def reader(number):
        return data("a", input=f"[terraform_data.b.id, {number}]")

    fake.stages(zero="z", one="bad", two="rest")
    fake.configure(data("z"), reader(1), data("b"), data("bad", count=1))
    fake.apply()
    fake.signal("broken")
    later = data("b", input="terraform_data.new.id"), data("new")
    fake.configure(data("z"), reader(1), *later, data("bad", fails_while("broken"), count=2))
    fake.apply(code=1)
    fake.roll_back(whole_run=True)
    fake.configure(data("z"), reader(2), data("b"), data("bad", count=1))
    fake.apply()
    assert fake.roll_back(whole_run=True, allow_wider=True) == {"a": "restored"}
    assert "new" not in fake.state()


def test_a_replacement_that_waited_for_an_input_is_not_asked_about_again(fake):
    estate = Estate(fake)

    def write(number):
        estate.configure("net", data("a", triggers_replace=number), output("id", "terraform_data.a.id"))
        estate.configure("app", variable("net"), data("b", input="var.net", triggers_replace=number))
        estate.stages(net={}, app={"inputs": {"net": "net.id"}})

    for number in (1, 2):
        write(number)
        estate.run("apply", code=0)
    estate.run("rollback", code=0, whole_run=True, allow_wider=True)
    assert len(estate.asked()) == 1


def test_a_return_imports_again_what_an_earlier_return_let_go_of(fake):
    fake.stages(all="rest")
    fake.configure(data("a"))
    fake.apply()
    fake.configure(data("a"), data("b"), 'import {\n  to = terraform_data.b\n  id = "17"\n}\n')
    fake.apply()
    assert fake.roll_back(to_run=1) == {"b": "kept"}
    fake.roll_back(to_run=2)
    assert fake.state()["b"]["id"] == "17"


def test_a_creation_that_has_vanished_is_removed(fake):
    file = fake.signals / "note"
    fake.stages(all="rest")
    fake.configure(data("a"))
    fake.apply()
    fake.configure(data("a"), f'resource "local_file" "note" {{\n  filename = "{file}"\n  content = "x"\n}}\n')
    fake.apply()
    file.unlink()
    assert fake.roll_back(whole_run=True) == {"local_file.note": "removed"}
    assert len(fake.raw_state()["resources"]) == 1


def test_drift_that_the_run_overwrote_is_no_failure(fake):
    fake.stages(one="z", two="rest")
    fake.configure(data("z"), data("a", input='{ size = 1, tag = "ours" }'), data("b", input=1))
    fake.apply()
    fake.edit_state(lambda found: found["a"]["attributes"]["input"]["value"].update(tag="by hand"))
    fake.configure(data("z"), data("a", input='{ size = 1, tag = "ours" }'), data("b", input=2))
    fake.apply()
    assert fake.roll_back(whole_run=True) == {"a": "restored", "b": "restored"}


def test_drift_in_the_state_does_not_lose_the_baseline(fake):
    fake.stages(all="rest")
    fake.configure(data("z"), data("a", input='{ size = 1, tag = "ours" }'))
    fake.apply()
    fake.edit_state(lambda found: found["a"]["attributes"]["input"]["value"].update(tag="by hand"))
    fake.configure(data("z"))
    fake.apply()
    assert fake.roll_back(whole_run=True) == {"a": "recreated"}


def test_a_removal_is_planned_although_todays_files_have_a_move_that_was_undone(fake):
    fake.stages(all="rest")
    fake.configure(data("a"), data("old"))
    fake.apply()
    fake.configure(data("b"), moved("a", "b"))
    fake.apply()
    fake.roll_back(whole_run=True)
    assert fake.roll_back(to_run=2) == {"old": "removed", "b": "restored"}


def test_returning_twice_past_a_move_and_a_deletion(fake):
    fake.stages(all="rest")
    for blocks in ([data("a")], [data("b"), moved("a", "b")], []):
        fake.configure(data("z"), *blocks)
        fake.apply()
    assert fake.roll_back(to_run=1) == {"a": "recreated"}
    assert set(fake.roll_back(to_run=1).values()) <= {"recreated"}


def test_the_review_shows_what_changes_with_an_output_read_from_a_state(fake):
    estate = Estate(fake)

    def write(number):
        estate.configure("net", data("a", input=number), output("size", "terraform_data.a.input"))
        estate.configure(
            "app", estate.reader_of("net"), data("b", input="data.terraform_remote_state.net.outputs.size")
        )
        estate.stages(net={}, app={"needs": ["net"]})

    for number in (1, 2):
        write(number)
        estate.run("apply", code=0)
    estate.run("rollback", code=0, whole_run=True)
    assert estate.steps() == ["update net.a", "update app.b"]
    assert estate.reviewed().keys() == {"net.a", "app.b"}


def as_if_deployed_by_the_engine(fake):
    fake.commit()
    shutil.rmtree(fake.root / ".tfstages")


def test_undone_files_are_no_baseline_where_the_first_came_from_git(fake):
    def reader(number):
        return data("a", input=f"[terraform_data.b.id, {number}]")

    fake.stages(zero="z", one="bad", two="rest")
    fake.configure(data("z"), reader(1), data("b"), data("bad", count=1))
    fake.apply()
    as_if_deployed_by_the_engine(fake)
    fake.signal("broken")
    later = data("b", input="terraform_data.new.id"), data("new")
    fake.configure(data("z"), reader(1), *later, data("bad", fails_while("broken"), count=2))
    fake.apply(code=1)
    fake.roll_back(whole_run=True)
    fake.configure(data("z"), reader(2), data("b"), data("bad", count=1))
    fake.apply()
    assert fake.roll_back(whole_run=True, allow_wider=True) == {"a": "restored"}
    assert "new" not in fake.state()
