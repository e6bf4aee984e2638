"""What the status, the hints and the report say once something has gone wrong."""

import json

import pytest

from support.stack import data, fails_while, lifecycle
from tfstages.model import commands, events
from tfstages.model.stage_names import name_for_round
from tfstages.render import summary
from tfstages.render.board import Board
from tfstages.render.outline import Item
from tfstages.store.layout import events_of
from tfstages.ui import guidance
from tfstages.ui.feed import CurrentFeed

LOOKING = [("enter", "details"), ("l", "log")]


def release(fake, version, *more):
    fake.configure(
        data("base", input=1),
        data("web", input=version),
        data("check", fails_while("broken"), triggers_replace="terraform_data.web.output"),
        data("dns", input=1),
        *more,
    )


@pytest.fixture
def failed(fake):
    """Run 1 deployed three stages. Run 2 updated web, and failed on check."""
    release(fake, 1)
    fake.stages(one="base", two="web check", three="dns")
    fake.apply()
    release(fake, 2)
    fake.signal("broken")
    fake.apply(code=1)
    return fake


def on_screen(fake):
    return CurrentFeed(fake.store).board


def row_of(board, name):
    return board.rows["", f"terraform_data.{name}"]


def keys(fake, name=None, stage=None):
    board = on_screen(fake)
    row = row_of(board, name) if name else None
    item = Item("resource", row.stage, "", row.address) if row else Item("stage", stage)
    return [key for key, _ in guidance.hints(board, False, item, row, LOOKING)]


def test_the_hints_lead_with_what_a_careful_operator_would_press(failed):
    assert keys(failed, "check")[:3] == ["t", "r", "Z"]
    assert keys(failed, stage="two")[:2] == ["r", "Z"]
    assert keys(failed, "web")[:2] == ["enter", "Z"]
    failed.clear("broken")
    failed.roll_back(whole_run=True)
    for found in (keys(failed, stage="two"), keys(failed, "check")):
        assert {"p", "d"} <= set(found[:3]) and not {"a", "t", "Z", "r"} & set(found[:4])
    failed.do(commands.Plan())
    assert keys(failed, stage="two")[:2] == ["v", "a"]


@pytest.mark.parametrize(
    "command", [commands.Apply(), commands.Retry(), commands.Destroy(), commands.Rollback(whole_run=True)], ids=repr
)
def test_a_declined_review_leaves_the_failed_run_in_view(failed, command):
    feed = CurrentFeed(failed.store)
    failed.do(command, code=3, answers=[False])
    for _ in range(5):
        feed.poll()
    for board in (feed.board, on_screen(failed)):
        assert board.job.command == command.name
        assert [board.shown_status(stage) for stage in board.stages.values()] == ["done", "failed", "deployed"]
        assert row_of(board, "check").status == "failed"
        assert guidance.status(board, False, 0).text.endswith("Still failed: stage two.")
    text = failed.run("status").stdout
    assert "Run 2: failed" in text and "Stage two failed." in text and f"The last {command.name}: Declined" in text
    found = failed.json("status")
    assert (found["run"], found["outcome"], found["exit_code"]) == (2, "failed", 3)
    assert (2, "failed") in failed.history()


def test_a_live_plan_is_not_taken_for_the_failed_run(failed):
    failed.do(commands.Plan())
    *so_far, end = events_of(failed.store.current_jobs())
    assert isinstance(end, events.JobEnded)
    board = Board(so_far)
    assert any(line.text.startswith("Plan: running") for line in summary.status_lines(board, True))
    found = summary.document(board, True)
    assert (found["run"], found["command"], found["outcome"]) == (None, "plan", "running")


def test_a_stage_that_is_up_is_not_pending_after_a_declined_review(fake):
    fake.stages(one="web", two="base check dns", three="new")
    release(fake, 1, data("new"))
    fake.apply(until="two")
    release(fake, 2, data("new"))
    fake.do(commands.Apply(), code=3, answers=[False])
    lines = [line.text.split()[:2] for line in summary.status_lines(fake.board(), False)]
    assert lines[2:5] == [["one", "refused"], ["two", "deployed"], ["three", "pending"]]
    assert [stage["deployed"] for stage in summary.document(fake.board(), False)["stages"]] == [True, True, False]


def test_a_failure_that_is_mended_loses_its_mark_though_its_stage_fails_again(failed):
    failed.edit_state(lambda instances: instances["check"].pop("status"))
    release(failed, 2, data("other", fails_while("broken")))
    failed.stages(one="base", two="web check other", three="dns")
    failed.apply(code=1)
    board = failed.board()
    assert [row.address for row in board.rows.values() if row.status == "failed"] == ["terraform_data.other"]
    assert [problem.address for problem in board.problems] == ["terraform_data.other"]
    assert "t" not in keys(failed, "check")[:5]


def test_a_new_object_that_was_created_first_has_not_failed_when_its_dependent_does(fake):
    def configure(version):
        first = data("cert", lifecycle("create_before_destroy = true"), triggers_replace=version)
        fake.configure(first, data("user", fails_while("broken"), triggers_replace="terraform_data.cert.id"))

    configure(1)
    fake.stages(one="rest")
    fake.apply()
    configure(2)
    fake.signal("broken")
    fake.apply(code=1)
    assert "cert#" in fake.state()
    board = fake.board()
    assert (row_of(board, "cert").status, row_of(board, "user").status) == ("done", "failed")
    assert "old object is still there" in row_of(board, "cert").note


def test_a_report_keeps_the_runs_diff_apart_from_its_rollbacks(failed):
    release(failed, 3)
    failed.do(commands.Apply(), code=3, answers=[False])
    failed.clear("broken")
    failed.do(commands.Rollback(whole_run=True), answers=[True])
    journal = list(events_of(failed.store.current_jobs()))
    changes, _, rollbacks = summary.markdown(journal, False).partition("## Rollbacks")
    assert "input: 1 → 2" in changes and "2 → 1" not in changes and "→ 3" not in changes + rollbacks
    assert "input: 2 → 1" in rollbacks
    found = json.loads(failed.run("report", "--json").stdout)
    for name, values in (("applied", ("1", "2")), ("undone", ("2", "1"))):
        (web,) = (change for change in found[name] if change["address"] == "terraform_data.web")
        assert (web["attributes"][0]["before"], web["attributes"][0]["after"]) == values
    assert not failed.board().problems and any(isinstance(event, events.Problem) for event in journal)


@pytest.mark.parametrize(
    ("others", "name"),
    [
        ([], "widget_crd"),
        (["random_password.a", "random_password.b", "helm_release.a"], "widget_crd"),
        (["postgresql_database.a", "vault_mount.a", "helm_release.a"], "helm-kubernetes-postgresql-vault"),
        (["kubernetes_secret.a", "kubernetes_secret.b", "kubernetes_service.c"], "widget_crd-and-more"),
    ],
)
def test_a_round_is_named_for_what_is_awaited_only_if_that_is_most_of_it(others, name):
    awaited, needed = "kubernetes_manifest.widget_crd", "kubernetes_namespace.shop"
    assert name_for_round([awaited], {needed}, [awaited, needed, *others]) == name


def test_a_held_back_change_is_marked_so_and_a_held_back_failure_stays_one(failed):
    release(failed, 2, data("new"), data("other"))
    failed.stages(one="base", two="web check new other", three="dns")
    failed.apply(exclude=("terraform_data.new", "terraform_data.check"))
    board = failed.board()
    assert [row_of(board, name).status for name in ("new", "check", "other")] == ["held back", "failed", "done"]
    failed.clear("broken")
    failed.apply()
    assert {row.status for row in failed.board().rows.values()} <= {"in state", "done"}


def test_a_plan_that_failed_is_forgotten_once_the_next_one_works(fake):
    fake.configure(data("a", lifecycle("prevent_destroy = true"), triggers_replace=1))
    fake.stages(one="a")
    fake.apply()
    fake.configure(data("a", lifecycle("prevent_destroy = true"), triggers_replace=2))
    fake.do(commands.Plan(), code=1)
    assert fake.board().problems and keys(fake, stage="one")[:2] == ["enter", "p"]
    fake.configure(data("a", triggers_replace=2))
    fake.do(commands.Plan())
    assert not fake.board().problems and fake.board().stages["one"].status == "planned"
