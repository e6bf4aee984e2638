"""What `rollback --to-run` puts back, what it leaves alone, and what it refuses."""

import json

import pytest

from support.fake_stack import kill
from support.stack import data, fails_while, traced
from tfstages.model import commands, events
from tfstages.render import summary
from tfstages.render.board import Board
from tfstages.store.layout import events_of
from tfstages.terraform.plan import SchemaFacts

MOVED = "moved {\n from = terraform_data.a\n to = terraform_data.b\n}\n"


def apply_each(fake, *configurations):
    if not (fake.root / "stages.yaml").exists():
        fake.stages(one="rest")
    for blocks in configurations:
        fake.configure(*blocks)
        fake.apply()


def versions(fake, *values):
    apply_each(fake, *([data("a", input=value), data("still", input=1)] for value in values))


def set_outside(fake, name, **attributes):
    typed = {key: value if key == "id" else {"value": value, "type": "number"} for key, value in attributes.items()}
    fake.edit_state(lambda found: found[name]["attributes"].update(typed))


def rewrite_resources(fake, change):
    state = fake.raw_state()
    state |= {"resources": change(state["resources"]), "serial": state["serial"] + 1}
    (fake.root / "terraform.tfstate").write_text(json.dumps(state))


def job_of(fake, number):
    return next(jobs[0] for jobs in fake.store.runs() if jobs[0].joined().run == number)


def test_a_return_is_a_run_of_its_own_that_a_plain_rollback_undoes_whole(fake):
    fake.stages(one="a", two="rest")
    apply_each(fake, [data("a", input=1), data("b")], [data("a", input=2)], [data("a", input=3), data("c")])
    assert fake.roll_back(to_run=1) == {"a": "restored", "b": "recreated", "c": "removed"}
    assert fake.message.startswith("Back at run 1.")
    assert fake.reviewed()["a"].reason == "updated since run 1"
    board = fake.board()
    assert (board.run.number, board.run.is_open, len(board.run.changes)) == (4, False, 3)
    assert "back at run 1" in summary.history_line(board, False)
    assert (summary.heading(board, False)["outcome"], summary.heading(board, False)["to_run"]) == ("completed", 1)
    assert "rollback --to-run 1" in summary.markdown(list(events_of(fake.store.current_jobs())), False)

    assert fake.roll_back() == {"a": "restored", "b": "removed", "c": "recreated"}
    assert fake.inputs() == {"a": 3, "c": None}
    assert summary.outcome(fake.board(), False) == "rolled back"


def test_it_goes_forwards_over_a_rollback_and_back_over_a_destroy(fake):
    versions(fake, 1, 2)
    fake.roll_back()
    assert fake.roll_back(to_run=2) == {"a": "restored"}
    fake.do(commands.Destroy(approval="yes"))
    assert fake.roll_back(to_run=1) == {"a": "recreated", "still": "recreated"}
    assert fake.inputs() == {"a": 1, "still": 1}


def test_changes_that_cancel_out_start_no_run(fake):
    versions(fake, 1, 2, 1)
    assert fake.roll_back(to_run=1) == {}
    assert fake.message.startswith("Nothing to roll back")
    assert fake.store.latest_job().joined() is None


@pytest.mark.parametrize(("old", "new"), [("null", "false"), ("[0]", "[0, 0]"), ("0", '""')])
def test_an_empty_value_that_a_run_set_is_a_change(fake, old, new):
    versions(fake, old, new)
    assert fake.roll_back(to_run=1) == {"a": "restored"}
    assert json.dumps(fake.inputs()["a"]) == old


def test_the_next_apply_does_not_resume_the_failed_run_that_it_left_behind(fake):
    versions(fake, 1)
    fake.configure(data("a", input=2), data("still", input=1), data("bad", fails_while("broken")))
    fake.signal("broken")
    fake.apply(code=1)
    assert fake.roll_back(to_run=1) == {"a": "restored", "bad": "removed"}
    fake.clear("broken")
    fake.apply()
    assert fake.board().run.number == 4


@pytest.mark.parametrize("name", ["a", "still"])
@pytest.mark.parametrize("later", [(), (3,)])
def test_an_outside_change_is_labelled_and_goes_back_only_if_that_is_approved(fake, name, later):
    versions(fake, 1, 2)
    set_outside(fake, name, input=9, output=9)
    apply_each(fake, *([data("a", input=v), data("still", input=9 if name == "still" else 1)] for v in later))
    before = fake.state()
    fake.roll_back(to_run=1, code=3)
    assert f"terraform_data.{name} (changed outside tfstages since run 1)" in fake.message
    assert [key for key, change in fake.reviewed().items() if change.wider] == [name]
    assert fake.state() == before
    fake.roll_back(to_run=1, allow_wider=True)
    assert fake.inputs() == {"a": 1, "still": 1}


def test_what_was_deleted_outside_comes_back_and_what_was_made_outside_stays(fake):
    versions(fake, 1)
    rewrite_resources(fake, lambda found: [found[0], found[1] | {"name": "theirs"}])
    assert fake.roll_back(to_run=1, allow_wider=True, code=3) == {"still": "not restored", "theirs": "not restored"}
    assert fake.details["still"] == "changed outside tfstages since run 1; it was moved to terraform_data.theirs"
    set_outside(fake, "theirs", id="theirs")
    assert fake.roll_back(to_run=1, allow_wider=True, code=1) == {"still": "recreated", "theirs": "not restored"}
    assert fake.reviewed()["still"].reach == "changed outside tfstages since run 1"
    assert fake.details["theirs"] == "changed outside tfstages since run 1; someone else made it, so it is left alone"


def test_an_object_that_someone_else_made_is_kept_even_after_a_later_run_has_updated_it(fake):
    apply_each(fake, [data("a", triggers_replace=1)], [data("a", triggers_replace=2), data("new", input=1)])
    set_outside(fake, "a", id="their-a")
    set_outside(fake, "new", id="their-new")
    apply_each(fake, [data("a", triggers_replace=2, input=1), data("new", input=2)])
    assert fake.roll_back(to_run=1, allow_wider=True, code=3) == {"a": "not restored", "new": "not restored"}
    assert {one["id"] for one in fake.state().values()} == {"their-a", "their-new"}


def test_what_only_the_provider_sets_is_not_an_outside_change(fake):
    fake.engines.schemas = {"terraform_data": SchemaFacts(optional_computed=["output"])}
    versions(fake, 1, 2)
    set_outside(fake, "still", output=9)
    assert fake.roll_back(to_run=1) == {"a": "restored"}
    assert not any(change.wider for change in fake.reviewed().values())


def test_drift_is_found_although_todays_files_cannot_be_planned(fake):
    versions(fake, 1, 2)
    set_outside(fake, "still", input=9, output=9)
    fake.write("more.tf", 'variable "lacking" {}')
    assert fake.roll_back(to_run=1, allow_wider=True) == {"a": "restored", "still": "restored"}


def test_it_says_so_if_drift_cannot_be_looked_for(fake):
    versions(fake, 1, 2)
    (snapshot,) = job_of(fake, 1).snapshots_kept(key := fake.board().connections[""].deployment)
    fake.store.blobs.delete(f"deployments/{key}/snapshots/{snapshot}")
    assert fake.roll_back(to_run=1, code=3) == {"a": "not restored"}
    assert any("Drift in the root was not looked for" in line.text for line in fake.events(events.Log))


@pytest.mark.parametrize("kept", [[MOVED], []])
def test_a_moved_resource_takes_each_runs_address_and_keeps_its_object_whether_or_not_the_block_is_still_there(
    fake, kept
):
    apply_each(fake, [data("a", input=1)], [data("b", input=2), MOVED], [data("b", input=3), *kept])
    identity = fake.state()["b"]["id"]
    for number in (1, 2, 1, 3):
        name = "a" if number == 1 else "b"
        assert fake.roll_back(to_run=number) == {name: "restored"}
        assert (fake.inputs(), fake.state()[name]["id"]) == ({name: number}, identity)


def test_one_review_covers_a_user_of_a_recreated_object_that_has_another_baseline(fake):
    fake.stages(one="base", two="user")

    def configure(trigger, *more):
        fake.configure(data("base", triggers_replace=trigger), data("user", input="terraform_data.base.id"), *more)

    configure(1)
    fake.apply()
    configure(1, "# edited")
    fake.apply(stage="one")
    configure(2)
    fake.apply()
    assert fake.roll_back(to_run=2) == {"base": "recreated", "user": "restored"}
    assert fake.inputs()["user"] == fake.state()["base"]["id"]


@pytest.mark.parametrize("lines", [(), (traced("new"),)], ids=["plain", "with a provisioner"])
def test_a_dependency_that_is_only_left_in_the_state_does_not_keep_a_creation(fake, lines):
    last = data("last", depends_on="[terraform_data.middle]")
    later = [data("new", *lines, input=1), data("middle", input="terraform_data.new.output"), last]
    apply_each(fake, [data("middle"), last], later)
    # This closes the route through a copy of today's files, as a reference to `new` does on the real engines.
    fake.write("big.bin", "x" * 4096)
    fake.stages({"checkpoint_limit": "2KB"}, one="rest")
    identity = fake.state()["last"]["id"]
    assert fake.roll_back(to_run=1) == {"middle": "restored", "new": "removed"}
    assert fake.state()["last"]["id"] == identity


def test_protect_and_no_destroy_hold(fake):
    apply_each(fake, [data("a")], [data("a"), data("b")])
    fake.roll_back(to_run=1, no_destroy=True, code=3)
    fake.stages({"protect": ["terraform_data.b"]}, one="rest")
    assert fake.roll_back(to_run=1, code=3) == {"b": "not restored"}
    assert "b" in fake.state()


def test_an_interrupted_return_is_recovered_and_run_again(fake):
    apply_each(fake, [data("a", input=1)], [data("a", input=2), data("b")])
    fake.engines.before_apply = lambda: "b" not in fake.state() and kill()
    fake.roll_back(to_run=1, code=None)
    fake.engines.before_apply = None
    fake.do(commands.Recover(approval="yes"))
    assert fake.roll_back(to_run=1) == {"a": "restored"}


def test_a_run_of_the_earlier_release_is_returned_to_by_the_state_after_its_last_step(fake):
    versions(fake, 1, 1, 2)
    key = fake.board().connections[""].deployment
    assert len(job_of(fake, 1).snapshots_kept(key)) == 1
    for job in fake.store.jobs():
        job.ending(key).delete()
        job.state_at_end(key).parts.delete()
    fake.roll_back(to_run=2, code=3)
    assert "The state after run 2 is not on record" in fake.message
    assert fake.roll_back(to_run=1) == {"a": "restored"}


def test_a_run_whose_state_was_not_saved_is_refused(fake):
    versions(fake, 1)
    fake.configure(data("a", input=2), data("still", input=1))
    fake.engines.refuses_writes = True
    fake.apply(code=1)
    fake.engines.refuses_writes = False
    fake.do(commands.Recover(approval="yes"))
    fake.roll_back(to_run=2, code=3)
    assert "is not on record" in fake.message
    assert fake.roll_back(to_run=1) == {"a": "restored"}


def test_an_unknown_or_pruned_run_and_one_from_elsewhere_are_refused(fake):
    versions(fake, 1, 2, 3)
    fake.roll_back(to_run=7, code=2)
    assert fake.message.startswith("There is no run 7.")
    fake.store.blobs.delete(f"jobs/{job_of(fake, 1).id}/checkpoints")
    fake.roll_back(to_run=1, code=3)
    assert "checkpoints of run 1 have been pruned" in fake.message
    fake.store.delete_job(job_of(fake, 1))
    fake.roll_back(to_run=1, code=3)
    assert "The oldest run on record is 2." in fake.message
    (fake.root / "terraform.tfstate.d" / "other").mkdir(parents=True)
    fake.stages({"workspace": "other"}, one="rest")
    fake.roll_back(to_run=2, code=3)
    assert "another root, backend or workspace" in fake.message


@pytest.mark.parametrize(
    ("old", "new"), [('"kind":"apply"', '"kind":"warp"'), ('"command":"apply"', '"command":"warp"')]
)
def test_a_later_run_that_cannot_be_read_is_not_passed_over(fake, old, new):
    versions(fake, 1, 2, 3)
    journal = job_of(fake, 2).journal
    journal.write_text(journal.read_text().replace(old, new))
    fake.roll_back(to_run=1, code=3)
    assert "A later release of tfstages recorded run 2" in fake.message


def test_of_two_runs_with_one_number_the_newest_is_meant(fake):
    versions(fake, 1, 2, 3)
    journal = job_of(fake, 2).journal
    journal.write_text(journal.read_text().replace('"run":2', '"run":1'))
    fake.roll_back(to_run=1)
    assert fake.inputs()["a"] == 2


def test_every_root_goes_back_under_one_review_and_one_that_was_added_is_emptied(fake):
    versions(fake, 1)
    fake.write("../apps/main.tf", data("app"))
    fake.stages(one="rest", two={"dir": "../apps", "targets": "rest"})
    versions(fake, 2)
    assert fake.roll_back(to_run=1) == {"a": "restored", "app": "removed"}
    assert len([event for event in fake.events(events.ReviewOpened) if not event.covered]) == 1
    fake.stages(one="rest")
    assert fake.roll_back(to_run=2, code=1) == {"a": "restored", "app": "not restored"}
    assert Board(events_of(fake.store.current_jobs())).run.returns_to == 2
