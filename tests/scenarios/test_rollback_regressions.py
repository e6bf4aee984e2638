"""Small cases of the faults that the random tests of rollback have found."""

import json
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


def test_giving_a_resource_a_count_is_undone(fake):
    fake.stages(all="rest")
    for arguments in ({}, {"count": 2}):
        fake.configure(data("a", **arguments), data("b", input="[for one in terraform_data.a[*] : one.id]"))
        fake.apply()
    assert fake.roll_back(whole_run=True) == {"a": "restored", "a[1]": "removed", "b": "restored"}


def test_a_removal_follows_the_undoing_of_a_lost_count(fake):
    fake.stages(all="rest")
    fake.configure(data("a", count=1), data("b"))
    fake.apply()
    fake.configure(data("a"), data("b", input="terraform_data.new.id"), data("new"))
    fake.apply()
    assert fake.roll_back(whole_run=True) == {"a[0]": "restored", "b": "restored", "new": "removed"}


def test_a_root_that_git_shows_unchanged_is_its_own_baseline_despite_a_uuid(fake):
    estate = Estate(fake)
    estate.configure("net", data("a", input="uuid()"))
    estate.configure("app", data("b", input=1))
    estate.stages(net={}, app={})
    estate.run("apply", code=0)
    as_if_deployed_by_the_engine(fake)
    estate.configure("app", data("b", input=2))
    estate.run("apply", code=0)
    estate.run("rollback", whole_run=True)
    assert estate.outcomes() == {"net.a": "restored", "app.b": "restored"}


def test_a_reader_of_a_state_that_git_shows_unchanged_goes_back_with_its_source(fake):
    estate = Estate(fake)
    estate.configure("net", data("a", input=1), output("size", "terraform_data.a.input"))
    estate.configure("app", estate.reader_of("net"), data("b", input="data.terraform_remote_state.net.outputs.size"))
    estate.stages(net={}, app={"needs": ["net"]})
    estate.run("apply", code=0)
    as_if_deployed_by_the_engine(fake)
    estate.configure("net", data("a", input=2), output("size", "terraform_data.a.input"))
    estate.run("apply", code=0)
    estate.run("rollback", whole_run=True)
    assert estate.outcomes() == {"net.a": "restored", "app.b": "restored"}


def test_a_root_that_tfstages_has_never_applied_follows_what_is_made_again(fake):
    estate = Estate(fake)
    estate.configure("net", data("a"), output("id", "terraform_data.a.id"))
    estate.configure("app", variable("net"), data("b", input="var.net"))
    estate.stages(net={}, app={"inputs": {"net": "net.id"}})
    estate.run("apply", code=0)
    as_if_deployed_by_the_engine(fake)
    fake.signal("broken")
    replaced = data("a", triggers_replace=1), data("bad", fails_while("broken"))
    estate.configure("net", *replaced, output("id", "terraform_data.a.id"))
    estate.run("apply", code=1)
    estate.run("rollback", code=0, whole_run=True)
    assert estate.state()["app.b"]["input"] == estate.state()["net.a"]["id"]


def test_an_instance_that_the_old_files_ask_for_is_kept(fake):
    fake.stages(all="rest")
    fake.configure(data("a", for_each='toset(["x", "y"])', input=1))
    fake.apply()
    state = fake.raw_state()
    del state["resources"][0]["instances"][0]
    fake.state_file.write_text(json.dumps(state | {"serial": state["serial"] + 1}))
    fake.configure(data("a", for_each='toset(["x", "y"])', input=2))
    fake.apply()
    fake.roll_back(whole_run=True)
    assert fake.inputs() == {'a["x"]': 1, 'a["y"]': 1}


def test_a_move_that_a_part_of_the_rollback_has_undone_counts_as_back(fake):
    fake.stages(all="rest")
    fake.configure(data("z"), data("a"), data("gone", input="terraform_data.a.id"))
    fake.apply()
    as_if_deployed_by_the_engine(fake)
    fake.configure(data("z", input=2), data("b"), moved("a", "b"))
    fake.apply()
    fake.roll_back("gone")
    assert "not restored" not in fake.roll_back(whole_run=True).values()


def test_a_baseline_from_git_has_the_inputs_of_its_own_commit(fake):
    estate = Estate(fake)

    def write(taken):
        estate.configure("net", data("vpc"), output("old", '"a"'), output("new", '"b"'))
        estate.configure("app", variable("name"), data("app", input="var.name"))
        estate.stages(net={}, app={"inputs": {"name": f"net.{taken}"}})

    write("old")
    estate.run("apply", code=0)
    fake.commit()
    shutil.rmtree(fake.root / ".tfstages")
    write("new")
    estate.run("apply", code=0)
    estate.run("rollback", code=0, whole_run=True)
    assert estate.state()["app.app"]["input"] == "a"


def test_a_new_instance_that_goes_with_its_count_while_another_root_uses_it_is_out_of_scope(fake):
    estate = Estate(fake)
    for arguments, value in (({}, "terraform_data.a.id"), ({"count": 2}, "terraform_data.a[1].id")):
        estate.configure("net", data("a", **arguments), output("id", value))
        estate.configure("app", variable("net"), data("b", input="var.net"))
        estate.stages(net={}, app={"inputs": {"net": "net.id"}})
        estate.run("apply", code=0)
    assert "still uses it" in estate.run("rollback", code=3, whole_run=True).message
    estate.run("rollback", code=0, whole_run=True, allow_wider=True)
    warnings = {change.address: change.warning for change in estate.asked()[0].changes}
    assert "before app: terraform_data.b can let go of it" in warnings["terraform_data.a[1]"]
    assert estate.state()["app.b"]["input"] == estate.state()["net.a"]["id"]
