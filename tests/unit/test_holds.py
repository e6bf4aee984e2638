"""A change that was rolled back does not come back unnoticed."""

import pytest

from support import approving
from support.stack import data, fails_while
from tfstages.model import commands, events
from tfstages.render import present, summary
from tfstages.render.comment import comment

GOOD = (data("app", input='"good"'), data("old"))
MOVE = "moved {\n  from = terraform_data.old\n  to = terraform_data.new\n}\n"
BAD = {
    "update": ("app", data("app", input='"bad"'), data("old")),
    "replacement": ("app", data("app", input='"good"', triggers_replace=2), data("old")),
    "unsetting": ("app", data("app"), data("old")),
    "creation": ("extra", *GOOD, data("extra")),
    "deletion": ("old", GOOD[0]),
    "move": ("new", GOOD[0], data("new"), MOVE),
}


def roll_back(fake, *blocks):
    fake.stages(all="rest")
    for version in (GOOD, blocks):
        fake.configure(*version)
        fake.apply()
    fake.roll_back(whole_run=True)


def held(fake):
    return [hold["address"] for hold in summary.document(fake.board(), live=False)["holds"]]


@pytest.mark.parametrize("kind", BAD)
def test_an_unrelated_merge_does_not_bring_the_change_back(fake, kind):
    name, *blocks = BAD[kind]
    roll_back(fake, *blocks)
    assert "--reapply" in fake.message and held(fake) == [f"terraform_data.{name}"]
    before = fake.state()
    fake.configure(*blocks, data("unrelated"))
    message = fake.apply(3, allow_wider=True)
    assert f"terraform_data.{name}" in message and "--reapply" in message
    assert fake.state() == before and held(fake) == [f"terraform_data.{name}"]
    fake.apply(reapply=True)
    assert "unrelated" in fake.state() and held(fake) == []


def test_reviews_comments_and_status_say_who_and_when(fake):
    roll_back(fake, *BAD["update"][1:])
    fake.do(commands.Plan())
    board = fake.board()
    rollback = board.previews[0].changes[0].rolled_back
    words = present.rolled_back(rollback)
    assert rollback.user == board.job.user and abs(rollback.at - board.job.at) < 60
    assert (
        next(present.review_lines(board.previews[0])).text
        == f"! This brings back what was {words}: terraform_data.app."
    )
    assert comment(board).index(words) < comment(board).index("<details")
    assert f"  terraform_data.app: its change is held, {words}" in [
        one.text for one in summary.status_lines(board, False)
    ]


def test_a_person_can_approve_it_again(fake):
    roll_back(fake, *BAD["update"][1:])
    fake.do(commands.Apply(), 3, answers=[False])
    assert held(fake)
    fake.do(commands.Apply(), answers=[True])
    assert fake.inputs()["app"] == "bad" and not held(fake)


@pytest.mark.parametrize("kind", BAD)
def test_the_hold_ends_once_an_apply_finds_the_files_reverted(fake, kind):
    _, *blocks = BAD[kind]
    roll_back(fake, *blocks)
    fake.configure(*GOOD)
    fake.do(commands.Plan())
    assert held(fake), "a plan may be of a branch that is never merged"
    fake.apply()
    assert not held(fake)
    fake.configure(*blocks)
    fake.apply()


def test_a_fix_is_another_change(fake):
    roll_back(fake, *BAD["update"][1:])
    fake.configure(data("app", input='"fixed"'), data("old"))
    fake.apply()
    assert fake.inputs()["app"] == "fixed" and not held(fake)


def test_a_value_that_is_not_known_yet_may_be_the_same_change(fake):
    roll_back(fake, *BAD["update"][1:])
    fake.configure(data("image", input='"bad"'), data("app", input="terraform_data.image.output"), data("old"))
    fake.apply(3)
    assert fake.inputs()["app"] == "good"


def test_applying_another_stage_ends_no_hold(fake):
    roll_back(fake, *BAD["update"][1:])
    fake.stages(first="old", second="app")
    fake.configure(data("app", input='"bad"'), data("old", input=1))
    fake.apply(stage="first")
    fake.apply(3)


def test_a_run_that_failed_is_marked_and_holds_nothing(fake):
    fake.stages(all="rest")
    fake.configure(*GOOD)
    fake.apply()
    fake.configure(*BAD["update"][1:], data("flaky", fails_while("broken"), input="terraform_data.app.output"))
    fake.signal("broken")
    fake.apply(1)
    fake.roll_back(whole_run=True)
    assert "the next apply brings them back" in fake.message and not held(fake)
    fake.clear("broken")
    fake.apply()
    assert all(change.rolled_back for change in fake.events(events.ReviewOpened)[0].review.changes)


def test_only_a_file_that_was_approved_after_the_rollback_brings_it_back(fake):
    fake.stages(all="rest")
    fake.configure(*GOOD)
    fake.apply()
    fake.configure(*BAD["update"][1:])
    approving.review(fake)
    approving.apply(fake)
    fake.roll_back(whole_run=True)
    assert "--reapply" in approving.refused(fake)
    approving.review(fake)
    approving.apply(fake)
    assert fake.inputs()["app"] == "bad"


def test_a_return_to_a_run_holds_too_until_it_is_undone(fake):
    fake.stages(all="rest")
    for version in ("good", "bad", "worse"):
        fake.configure(data("app", input=f'"{version}"'))
        fake.apply()
    fake.roll_back(to_run=1)
    fake.apply(3)
    fake.roll_back(to_run=3)
    assert not held(fake)
    fake.apply()


def test_the_last_line_names_the_commits_to_revert(fake):
    fake.stages(all="rest")
    fake.configure(*GOOD)
    fake.commit()
    fake.apply()
    commits = []
    for file, text in [("extra.tf", data("extra")), ("../notes.txt", "unrelated"), ("more.tf", data("more"))]:
        fake.write(file, text)
        fake.commit()
        commits.append(fake.git("rev-parse", "--short=7", "HEAD").strip())
    fake.configure(*BAD["update"][1:])
    fake.apply()
    fake.roll_back(whole_run=True)
    assert fake.message.endswith(f"undo your edits to main.tf and revert commits {commits[2]}, {commits[0]}.")


def test_files_that_were_reverted_first_need_nothing(fake):
    fake.stages(all="rest")
    for version in (GOOD, BAD["update"][1:]):
        fake.configure(*version)
        fake.apply()
    fake.configure(*GOOD)
    fake.roll_back(whole_run=True)
    assert fake.message.endswith("Your files have been reverted too.")


def test_the_commit_that_added_the_stages_file_is_not_one_to_revert(fake):
    fake.configure(data("a", input=1))
    fake.stages(file="other.yaml", all="rest")
    fake.commit()
    fake.file = "other.yaml"
    fake.apply()
    fake.stages(all="rest")
    fake.file, adoption = "stages.yaml", fake.commit()
    fake.configure(data("a", input=2))
    release = fake.commit()
    fake.apply()
    message = fake.do(commands.Rollback(approval="yes"))
    assert release[:7] in message and adoption[:7] not in message
