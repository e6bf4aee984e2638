"""One run at a time, and what a failing shared store or a killed runner does, on the fake engine."""

import shutil
import time

import pytest

from support.colleagues import Outage, version
from support.fake_stack import ANY, kill
from support.stack import data, short, traced
from tfstages.model import commands, events
from tfstages.store.shared.team import Team

CASES = 12
OUTAGES = ("down", "refuses writes", "loses answers", "one failure")
REQUESTS = 128  # more than the apply makes, so that 4 times as many cases hit each request with each outage
RECOVER = commands.Recover(approval="yes")


@pytest.fixture
def outage(monkeypatch):
    return Outage(monkeypatch)


@pytest.fixture
def impatient(monkeypatch):
    """Makes each second pass in a hundredth, for whoever watches a heartbeat."""
    real = time.monotonic
    monkeypatch.setattr(time, "monotonic", lambda: real() * 100)


def log(stack):
    return "\n".join(event.text for event in stack.events(events.Log))


def second_run_meets_an_outage(team, outage):
    """Returns the clone that changed `b` while the store went down."""
    alice = team.clone("alice")
    alice.apply()
    alice.configure(data("a", input=1), data("b", input=2))
    alice.engines.before_apply = outage.begin
    alice.apply()
    return alice


def test_a_second_run_is_refused_between_stages_and_told_who_has_the_lease(team):
    alice, bob = team.clone("alice"), team.clone("bob")
    seen = []

    def meanwhile():
        seen.extend([bob.apply(code=3), bob.history(), bob.do(RECOVER, code=3), bob.do(commands.Plan())])
        return True

    alice.do(commands.Apply(approval="ask"), answers=[True, meanwhile])
    started = alice.store.latest_job().started
    assert f"{started.user}@{started.host} has been running apply since {time.strftime('%Y-%m-%d')}" in seen[0]
    assert seen[1] == [(1, "running")]
    assert "is alive" in seen[2]
    assert "Nothing was changed" in seen[3]
    assert bob.apply().startswith("No changes")


@pytest.mark.parametrize("hours", [-5, 5])
def test_a_colleagues_clock_neither_frees_a_lease_nor_keeps_it(team, monkeypatch, hours):
    alice, bob, real = team.clone("alice"), team.clone("bob"), time.time
    alice.engines.before_apply = kill
    alice.apply(code=None)
    monkeypatch.setattr(time, "time", lambda: real() + hours * 3600)
    assert "holds the lease" in bob.apply(code=3)
    started = time.monotonic()
    bob.do(RECOVER, ANY)
    assert time.monotonic() - started >= 1
    assert bob.history() == [(1, "interrupted")]


def test_recover_takes_over_from_a_killed_runner_and_its_step_can_be_rolled_back(team, impatient):
    alice = team.clone("alice")
    alice.apply()
    alice.configure(*version(2))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("tfstages.runner.pipeline.verify.assess", lambda *_: kill())
        alice.apply(code=None)
    assert alice.inputs() == {"a": 2, "b": 1}

    bob = team.clone("bob", *version(2))
    assert "interrupted run is closed" in bob.do(RECOVER)
    assert bob.roll_back(whole_run=True) == {"a": "restored"}
    assert alice.do(RECOVER) == "Nothing to recover."
    assert alice.history()[0] == (2, "rolled back")


def test_a_colleagues_creation_that_may_have_begun_is_named(team, impatient):
    alice, bob = team.clone("alice"), team.clone("bob")
    alice.engines.before_apply = kill
    alice.apply(code=None)
    assert "1 resource may exist outside the state" in bob.do(RECOVER)
    assert "terraform_data.a: was being created" in bob.store.latest_job().journal.read_text()


def test_a_colleagues_run_is_not_closed_while_its_engine_holds_the_state_lock(team, impatient):
    alice, bob = team.clone("alice"), team.clone("bob")
    alice.engines.before_apply = kill
    alice.apply(code=None)
    bob.engines.lock_holder = "1234"
    assert "may still be working" in bob.do(RECOVER, code=3)
    assert not next(bob.store.runs())[0].has_ended()
    assert "tfstages recover" in bob.apply(code=3)


def test_a_runner_killed_here_is_recovered_without_a_wait(team):
    alice = team.clone("alice", lease_timeout="1h")
    alice.engines.before_apply = kill
    alice.apply(code=None)
    alice.engines.before_apply = None
    assert "tfstages recover" in alice.apply(code=3)
    alice.do(RECOVER)
    alice.apply()
    assert team.clone("bob").history() == [(1, "completed")]


def test_a_runner_that_lost_its_lease_starts_no_further_step(team, monkeypatch, impatient):
    monkeypatch.setattr(Team, "_repeat", lambda *_: None)  # Its machine is asleep.
    alice, bob = team.clone("alice", review_timeout="100h"), team.clone("bob")

    def meanwhile():
        bob.do(RECOVER)
        return True

    assert "lost its lease" in alice.do(commands.Apply(approval="ask"), code=3, answers=[True, meanwhile])
    assert alice.state().keys() == {"a"}
    bob.apply()
    assert bob.state().keys() == {"a", "b"}


def test_an_outage_during_an_apply_does_not_stop_it_and_the_next_command_sends_the_rest(team, outage):
    alice = second_run_meets_an_outage(team, outage)
    assert alice.inputs() == {"a": 1, "b": 2}
    assert "the next command sends them" in log(alice)
    outage.end()
    bob = team.clone("bob", data("a", input=1), data("b", input=2))
    assert bob.history()[0] == (2, "running")
    alice.history()
    assert bob.roll_back() == {"b": "restored"}


def test_an_outage_at_any_request_loses_nothing(team, outage, seed, record_property):
    def blocks(number):
        return version(number, data("c", traced("c"), count=number - 1))

    kind, request = OUTAGES[seed % 4], seed // 4 * 23 % REQUESTS
    alice = team.clone("alice", *blocks(1), lease_timeout="1h")
    alice.apply()
    alice.configure(*blocks(2))
    outage.begin(request, *("down", 1) if kind == "one failure" else (kind,))
    alice.apply(code=ANY)
    has_completed = alice.inputs().keys() == {"a", "b", "c[0]"} and alice.board().run.completed
    outage.end()
    assert outage.count < REQUESTS
    changed = {name for name, value in alice.inputs().items() if value != 1}
    bob = team.clone("bob", *blocks(2), lease_timeout="1h")
    bob.history()
    steps = [(job, e) for job in bob.store.jobs()[1:] for e in job.events() if isinstance(e, events.StepStarted)]
    assert changed <= {short(address) for _, step in steps for address in step.changes}

    alice.history() if has_completed else alice.apply()  # Either sends what is left.
    assert alice.trace() == ["+c"]
    assert bob.roll_back(whole_run=True) == {"a": "restored", "b": "restored", "c[0]": "removed"}
    assert bob.inputs() == {"a": 1, "b": 1}
    record_property("outage", {f"{kind}: {len(changed)} of 3 changes were applied": 1})


def test_a_run_on_another_state_neither_blocks_nor_is_closed_nor_hides_an_interrupted_one(team, impatient):
    alice, bob = team.clone("alice"), team.clone("bob")
    shared = (bob.root / "backend.tf").read_text()
    alice.engines.before_apply = kill
    alice.apply(code=None)
    bob.history()
    next(bob.store.runs())[0].control.note_stopped()
    (bob.root / "backend.tf").unlink()
    bob.do(commands.Init(reconfigure=True))
    assert bob.do(RECOVER) == "Nothing to recover."
    bob.apply()
    assert [outcome for _, outcome in bob.history()] == ["completed"]

    bob.write("backend.tf", shared)
    bob.do(commands.Init(reconfigure=True))
    assert "interrupted run is closed" in bob.do(RECOVER)


def test_unsent_records_are_sent_after_the_stages_file_is_renamed(team, outage):
    alice = second_run_meets_an_outage(team, outage)
    outage.end()
    (alice.root / "stages.yaml").rename(alice.root / "deploy.yaml")
    alice.file = "deploy.yaml"
    assert alice.history() == team.clone("bob").history() == [(2, "completed"), (1, "completed")]


def test_a_runner_that_died_here_is_watched_like_any_other_once_the_folder_is_cleaned(team, impatient):
    alice = team.clone("alice")
    alice.engines.before_apply = kill
    alice.apply(code=None)
    shutil.rmtree(alice.store.base)
    assert "interrupted run is closed" in alice.do(RECOVER)
    assert alice.events(events.Waiting)
