"""The board, and the views without a screen, when several roots are live."""

import time

from support.graph_journals import root_of, wide
from tfstages.model import events
from tfstages.model.review import Review
from tfstages.render import comment, summary
from tfstages.render.board import Board
from tfstages.render.estimates import Estimates
from tfstages.render.graph_status import GraphStatus, activities, queued
from tfstages.render.rows import Rows


def status(run, live=True):
    return "\n".join(line.text for line in summary.status_lines(run.board(), live))


def test_a_wait_ends_only_in_its_own_root(record_graph):
    run = record_graph()
    for stage in ("db", "cache"):
        run.set(stage, "gate")
        run.add(events.Waiting(f"gate {stage}", time.time() + 60, root=root_of(stage)))
    assert "1m00s left. db: gate db\n1m00s left. cache: gate cache" in status(run)
    run.add(events.Waiting("", root=root_of("cache")))
    assert run.board().waiting.reason == "gate db"
    run.set("db", "failed")
    assert run.board().waiting is None


def test_a_review_for_nobody_leaves_the_waiting_one_and_its_rows(record_graph):
    run = record_graph()
    run.do("db")
    waiting = run.open("db")
    run.close(run.open("cache", waits=False), "refused")
    run.set("app", "review")
    assert (run.board().review, queued(run.board())) == (waiting, ["app"])
    assert "1 more review queued: app." in status(run)
    run.close(waiting, "declined")
    assert run.board().review is None
    assert run.board().rows[root_of("db"), "a.b[0]"].status == "done"


def test_only_the_stages_that_waited_are_spared_the_time_of_a_review(record_graph):
    run = record_graph(start=1000)
    run.start("net")
    first = run.open("db")
    run.set("cache", "review")
    run.wait(100)
    assert [summary.elapsed(stage, 1100) for stage in run.board().stages.values()] == [100, 0, 0, None]
    run.close(first)
    second = run.open("cache")
    run.wait(30)
    run.close(second)
    run.wait(5)
    assert [summary.elapsed(stage, 1135) for stage in run.board().stages.values()] == [135, 35, 5, None]
    assert [(one.name, one.status) for one in activities(run.board())][1] == ("db", "planning")


def test_one_roots_success_clears_no_error_of_another(record_graph):
    run = record_graph()
    run.add(events.Problem("init failed", root=root_of("cache")))
    run.add(events.StepStarted(90, "moves", root_of("net"), None, {}), events.StepEnded(90, True, root=root_of("net")))
    run.do("net")
    assert "[cache] Error: init failed" in status(run)
    run.do("cache")
    assert run.board().problems == []


def test_what_needs_a_stopped_stage_is_held_up_by_it_in_every_view(record_graph):
    run = record_graph({"net": [], "dns": [], "db": ["net"], "app": ["db", "dns"], "web": ["dns"]})
    run.start("dns")
    run.do("net", ok=False)
    waiting = GraphStatus(run.board())
    assert (waiting.held, waiting.reason("web")) == ({"db": ["net"], "app": ["net"]}, "waits for dns")
    run.finish("dns")
    run.end(1, "Stage net failed.")
    assert "app  pending     held up by net" in status(run, live=False)
    assert summary.document(run.board(), False)["stages"][3]["held_up_by"] == ["net"]
    report = summary.markdown(list(run.job.events()), False)
    assert "| `app` | held up by `net` |" in report and "Stage net: review approved" in report


def test_a_destroy_waits_in_the_other_direction(record_graph):
    run = record_graph(command="destroy")
    assert GraphStatus(run.board()).reason("db") == "waits for app"
    run.set("db", "failed")
    assert GraphStatus(run.board()).held == {"net": ["db"]}


def test_rounds_stand_in_a_line_in_their_stages_place(record_graph):
    run = record_graph()
    run.add(events.RoundsFound("db", [events.Round("server", ["a.b"]), events.Round("users")], root=root_of("db")))
    needs = run.board().graph.needs
    assert (needs["server"], needs["users"], needs["app"]) == (("net",), ("server",), ("users", "cache"))


def test_steps_that_ran_together_are_each_timed_alone(record_graph):
    run = record_graph(start=1000)
    run.start("db")
    run.wait(10)
    run.start("cache")
    run.wait(20)
    run.finish("db")
    run.wait(40)
    run.finish("cache")
    run.end()
    journal = list(run.job.events())
    assert [Estimates(journal).step(one) for one in journal if isinstance(one, events.StepStarted)] == [30, 60]
    assert summary.heading(run.board(), False)["seconds"] == 70


def test_a_plan_that_rests_on_a_changing_input_is_never_plain_no_changes(record_graph):
    run = record_graph(command="plan")
    rests_on = ["vpc_id, from net.vpc_id, which is about to change"]
    run.add(events.Previewed(Review("Stage db", stage="db", rests_on=rests_on), root=root_of("db")))
    run.end()
    text = comment.comment(run.board())
    assert "1 stage with inputs about to change" in text and rests_on[0] in text and "No changes in" not in text


def test_many_roots_are_summed_up_and_folding_them_passes_over_no_others_rows(record_graph):
    run = record_graph(needs := wide(200))
    run.do(*needs)
    assert status(run).startswith("200 roots · backend local · workspace default · OpenTofu 1.11.0\nRun 1")

    class NeverScanned(Rows):
        values = items = __iter__ = None

    board = Board()
    for event in run.job.events():
        board.fold(event)
        if isinstance(event, events.RunJoined):
            board.rows = NeverScanned()
    assert len(board.rows) == 400


def test_a_stage_counts_as_running_while_a_rollback_works_on_it(record_graph):
    run = record_graph(command="rollback")
    run.do("net", "cache")
    run.start("db")
    run.set("db", "done")
    assert dict(GraphStatus(run.board()).counts()) == {"running": 1, "done": 2, "pending": 1}
