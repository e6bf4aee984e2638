"""Applying and destroying a graph of roots, on the fake engine."""

import gc
import json
import threading

import pytest

from support.fake_stack import ANY, FakeStack, kill
from support.roots import diamond, in_root, meet, resource, stage, write_root
from support.stack import data, fails_while, run_on_destroy, traced, wait_until
from tfstages.config.load import load
from tfstages.model import commands, events
from tfstages.model.inputs import Source
from tfstages.model.resources import State
from tfstages.runner.state_query import read_outputs
from tfstages.store.shared.team import Team
from tfstages.terraform import runner_lock
from tfstages.terraform.plan import Plan

ASK = commands.Apply(approval="ask")
NAMES = ("net", "db", "cache", "app")
SECRET = 'output "secret" {\n  value = "%s"\n  sensitive = true\n}'


def statuses(fake):
    return {name: row.status for name, row in fake.board().stages.items()}


def journal(fake):
    return fake.store.latest_job().journal.read_text()


def replace_net(fake):
    write_root(fake, "net", hooks=["triggers_replace = 2"])


def test_outputs_feed_variables_and_independent_roots_apply_together(fake):
    diamond(fake)
    meet(fake, "db", "cache")
    assert fake.apply() == "4 stages done."
    ids = {name: resource(fake, name)["id"] for name in NAMES}
    assert resource(fake, "db")["input"] == resource(fake, "cache")["input"] == [1, ids["net"]]
    assert resource(fake, "app")["input"] == [1, ids["db"], ids["cache"]]
    assert fake.apply() == "No changes."


@pytest.mark.parametrize("limit", [1, 3])
def test_no_more_than_max_parallel_roots_are_under_way(fake, limit):
    names = [f"r{number}" for number in range(6)]
    for name in names:
        write_root(fake, name)
    fake.stages({"max_parallel": limit}, **{name: stage(name) for name in names})
    meet(fake, *names[:limit])
    fake.apply()
    under_way, most = set(), 0
    for event in fake.events(events.StageChanged):
        under_way = under_way - {event.stage} if event.status == "done" else under_way | {event.stage}
        most = max(most, len(under_way))
    assert most == limit


def test_two_entries_that_name_one_state_never_overlap(fake):
    fake.write("one/main.tf", data("a"), data("b"))
    fake.stages(a=stage("one", targets="a"), b=stage("one", targets="b", workspace="default"))
    fake.apply()
    kinds = [type(event) for event in fake.events(events.StepStarted | events.StepEnded)]
    assert kinds == [events.StepStarted, events.StepEnded] * 2
    assert set(in_root(fake, "one").state()) == {"a", "b"}


def test_a_failure_lets_running_applies_finish_and_holds_up_only_what_needs_it(fake):
    diamond(fake, db=[fails_while("broken")])
    write_root(fake, "dns")
    fake.write(
        "stages.yaml", (fake.root / "stages.yaml").read_text() + "- {name: dns, dir: dns, targets: rest, needs: cache}"
    )
    fake.signal("broken")
    fake.engines.before_apply_in["cache"] = lambda: wait_until(lambda: statuses(fake)["db"] == "failed")
    message = fake.apply(code=1)
    assert message.startswith("Stage db failed.") and message.endswith("Not started: app.")
    assert statuses(fake) == {"net": "done", "db": "failed", "cache": "done", "app": "pending", "dns": "done"}
    assert resource(fake, "app") is None
    fake.clear("broken")
    fake.apply()
    assert fake.steps() == [("db", "db"), ("app", "app")]
    assert fake.history() == [(1, "completed")]


def test_retry_takes_every_failed_stage(fake):
    diamond(fake, db=[fails_while("broken")], cache=[fails_while("broken")])
    fake.signal("broken")
    message = fake.apply(code=1)
    assert "Stage db failed" in message and "Stage cache failed" in message
    fake.clear("broken")
    assert "Still to do: app" in fake.do(commands.Retry(approval="yes"))
    assert not resource(fake, "db")["tainted"] and not resource(fake, "cache")["tainted"]


def test_a_state_that_cannot_be_saved_stops_every_root(fake):
    for name in "abc":
        write_root(fake, name)
    fake.stages({"max_parallel": 1}, **{name: stage(name) for name in "abc"})
    fake.engines.refuses_writes = True
    message = fake.apply(code=1)
    assert "tfstages recover" in message and "Not started: b, c." in message
    assert fake.steps() == [("a", "a")]


def test_reviews_come_one_at_a_time_and_a_declined_one_holds_up_only_what_needs_it(fake):
    diamond(fake)

    def once_both_are_queued():
        with runner_lock.waiting():
            wait_until(lambda: (found := statuses(fake))["db"] == found["cache"] == "review")
        return False

    message = fake.do(ASK, code=3, answers=[True, once_both_are_queued, True])
    reviews = fake.events(events.ReviewOpened | events.ReviewClosed)
    assert [type(event) for event in reviews] == [events.ReviewOpened, events.ReviewClosed] * 3
    declined, approved_ = reviews[2].root, reviews[4].root
    assert resource(fake, declined) is None and resource(fake, approved_)
    assert statuses(fake)[declined] == "refused"
    assert message == f"Stage {declined}: Declined; that plan was not applied. Not started: app."


def test_other_roots_go_on_while_a_review_waits(fake):
    for name in "ab":
        write_root(fake, name)
    fake.stages(a=stage("a"), b=stage("b"))
    asked = threading.Event()
    fake.engines.before_apply = asked.wait

    def once_the_other_is_done():
        asked.set()
        with runner_lock.waiting():
            wait_until(lambda: "done" in statuses(fake).values())
        return True

    assert fake.do(ASK, answers=[True, once_the_other_is_done]) == "2 stages done."


def test_approving_one_root_does_not_approve_anothers_outputs(fake):
    diamond(fake)
    fake.apply()
    write_root(fake, "net", value=2)
    write_root(fake, "db", 'output "more" { value = 1 }', takes=["net"])
    fake.do(ASK, code=3, answers=[True, False])
    assert "more" not in in_root(fake, "db").raw_state()["outputs"]


def test_one_review_timing_out_ends_the_queue(fake):
    for name in "abc":
        write_root(fake, name)
    fake.stages({"review_timeout": "10ms"}, **{name: stage(name) for name in "abc"})
    fake.do(ASK, code=3, answers=None)
    assert [event.verdict for event in fake.events(events.ReviewClosed)] == ["timed out"]


def test_with_needs_runs_what_a_stage_needs_and_no_more(fake):
    diamond(fake)
    assert "--stage db --with-needs" in fake.apply(code=3, stage="db")
    assert fake.steps() == []
    fake.apply(stage="db", with_needs=True)
    assert fake.steps() == [("net", "net"), ("db", "db")]


def test_applying_only_the_source_names_the_inputs_that_are_left_behind(fake):
    diamond(fake)
    fake.apply()
    replace_net(fake)
    assert fake.apply(stage="net").endswith("changed since they were applied: net of db, net of cache.")
    assert fake.apply() == "4 stages done."


@pytest.mark.parametrize(
    ("inputs", "message"),
    [({"net": "net.idd"}, "stage net has no output idd. Did you mean id?"), ({"nett": "net.id"}, "Did you mean net?")],
)
def test_an_input_that_names_nothing_is_refused_before_any_change(fake, inputs, message):
    diamond(fake)
    fake.stages(net=stage("net"), db=stage("db", inputs=inputs))
    assert message in fake.apply(code=2)
    assert message in fake.do(commands.Plan(), code=2)
    assert resource(fake, "net") is None


def test_an_output_that_never_comes_is_an_error_and_the_default_is_not_used(fake):
    write_root(fake, "net", 'output "maybe" { value = null }')
    fake.write("db/main.tf", 'variable "net" { default = "guess" }', data("db", input="var.net"))
    fake.stages(net=stage("net"), db=stage("db", inputs={"net": "net.maybe"}))
    assert "stage net has left no output maybe" in fake.apply(code=1)
    assert "stage net has left no output maybe" in fake.do(commands.Plan(), code=1)
    assert resource(fake, "db") is None


def test_a_targeted_root_writes_all_its_outputs_before_what_needs_it_starts(fake):
    write_root(fake, "net", 'output "size" { value = 3 }')
    write_root(fake, "db", takes=["size"])
    fake.stages(net=stage("net", targets="net"), db=stage("db", inputs={"size": "net.size"}))
    fake.apply()
    assert resource(fake, "db")["input"] == [1, 3]


def test_a_root_can_come_before_and_after_another(fake):
    blocks = data("first"), data("last", input="var.db"), 'output "id" { value = terraform_data.first.id }'
    fake.write("net/main.tf", 'variable "db" { default = null }', *blocks)
    write_root(fake, "db", takes=["net"])
    fake.stages(
        first=stage("net", targets="first"),
        db=stage("db", inputs={"net": "first.id"}),
        last=stage("net", inputs={"db": "db.id"}),
    )
    fake.apply()
    assert in_root(fake, "net").inputs()["last"] == resource(fake, "db")["id"]
    assert fake.apply() == "No changes."
    fake.do(commands.Destroy(approval="yes"))
    assert fake.steps() == [("last", "last"), ("db", "db"), ("first", "first")]


def test_a_given_value_wins_over_an_input_and_says_so(fake):
    diamond(fake)
    fake.inputs_given = (Source({"net": "typed"}),)
    fake.apply(stage="db")
    assert resource(fake, "db")["input"] == [1, "typed"]
    assert "given for net (not net.id)" in journal(fake)


def test_a_sensitive_output_stays_masked_in_a_plain_variable_even_after_it_has_changed(fake):
    write_root(fake, "net", SECRET % "first-secret")
    write_root(fake, "db", 'output "url" { value = "db://${var.secret}" }', takes=["secret"])
    fake.stages(net=stage("net"), db=stage("db", inputs={"secret": "net.secret"}))
    fake.apply()
    assert resource(fake, "db")["input"] == [1, "first-secret"]
    assert "add `sensitive = true`" in journal(fake)
    outputs, _ = read_outputs(load(str(fake.root / "stages.yaml")), ["db"], fake.engines)
    assert (outputs["db"]["url"].sensitive, outputs["db"]["id"].sensitive) == (True, False)
    write_root(fake, "net", SECRET % "second-secret")
    fake.apply(stage="net")
    fake.apply(stage="db")
    assert resource(fake, "db")["input"] == [1, "second-secret"]
    assert not any("-secret" in job.journal.read_text() for job in fake.store.jobs())


def test_a_destroy_that_stopped_is_to_be_run_again_and_not_retried(fake):
    diamond(fake, net=[run_on_destroy("test ! -e $SIGNALS/broken")])
    fake.apply()
    fake.signal("broken")
    fake.do(commands.Destroy(approval="yes"), code=1)
    assert "was a destroy" in fake.do(commands.Retry(approval="yes"), code=3)
    assert [name for name in NAMES if resource(fake, name)] == ["net"]
    fake.engines.before_apply = kill
    fake.do(commands.Destroy(approval="yes"), code=ANY)
    assert "Run the same destroy again" in fake.do(commands.Recover(approval="yes"))


def test_destroy_goes_through_the_graph_in_reverse_and_in_parallel(fake):
    diamond(fake, **{name: [traced(name)] for name in NAMES})
    fake.apply()
    fake.trace()
    meet(fake, "db", "cache")
    assert fake.do(commands.Destroy(approval="yes")) == "Destroyed 4 resources."
    trace = fake.trace()
    assert (trace[0], set(trace[1:3]), trace[3]) == ("-app", {"-db", "-cache"}, "-net")


def test_destroying_a_stage_takes_only_what_needs_it_and_that_is_out_of_scope(fake):
    diamond(fake)
    fake.apply()
    assert "app: terraform_data.app" in fake.do(commands.Destroy(approval="yes", stage="db"), code=3)
    fake.do(commands.Destroy(approval="yes", stage="db", allow_wider=True))
    assert [name for name in NAMES if resource(fake, name)] == ["net", "cache"]


def test_a_root_can_be_destroyed_after_its_source_has_lost_the_output(fake):
    diamond(fake)
    fake.apply()
    net = in_root(fake, "net")
    net.state_file.write_text(json.dumps(net.raw_state() | {"outputs": {}, "serial": 99}))
    assert "waits for the input net" in fake.apply(code=3, stage="db")
    assert fake.do(commands.Destroy(approval="yes")) == "Destroyed 4 resources."


def test_finished_roots_hold_no_state_and_no_plan_in_memory(fake):
    names = [f"r{number}" for number in range(10)]
    for name in names:
        write_root(fake, name)
    fake.stages({"max_parallel": 1}, **{name: stage(name) for name in names})
    fake.apply()
    held = []

    def count():
        gc.collect()
        held.append(sum(isinstance(one, Plan | State) for one in gc.get_objects()))

    for name in names:
        write_root(fake, name, value=2)
    fake.engines.before_apply_in = {names[1]: count, names[-1]: count}
    fake.apply()
    assert held[0] == held[1]


def clone(team, name, *order):
    """A checkout with independent roots on shared states, listed in this order."""
    stack = FakeStack(team.records.parent.parent / name)
    for root in order:
        backend = f'terraform {{\n  backend "local" {{\n    path = "{team.records.parent}/{root}.tfstate"\n  }}\n}}'
        write_root(stack, root, backend)
    stack.stages(team.settings | {"max_parallel": 1}, **{root: stage(root) for root in order})
    return stack


def test_two_runs_that_each_hold_a_lease_of_the_other_are_refused_and_wait_for_nothing(team, monkeypatch):
    alice, bob, take = clone(team, "alice", "a", "b"), clone(team, "bob", "b", "a"), Team.take_lease
    alice.do(commands.Plan())
    in_step, messages = threading.Barrier(2, timeout=60), []

    def take_in_step(self, *arguments):
        in_step.wait()
        try:
            take(self, *arguments)
        finally:
            in_step.wait()

    monkeypatch.setattr(Team, "take_lease", take_in_step)
    threads = [threading.Thread(target=lambda one=one: messages.append(one.apply(code=3))) for one in (alice, bob)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(messages) == 2 and all("holds the lease" in message for message in messages)
    monkeypatch.setattr(Team, "take_lease", take)
    assert alice.apply() == "2 stages done."


def test_a_colleague_recovers_a_dead_run_of_several_roots_after_one_wait(team):
    alice, bob = clone(team, "alice", "a", "b", "c"), clone(team, "bob", "a", "b", "c")
    alice.engines.before_apply_in["c"] = kill
    alice.apply(code=None)
    bob.do(commands.Recover(approval="yes"))
    assert len([event for event in bob.events(events.Waiting) if event.reason]) == 1
    bob.apply()
    assert bob.steps() == [("c", "c")]
    assert bob.roll_back(whole_run=True) == dict.fromkeys("abc", "removed")
