"""Which run a rollback is about, and how far back `on_failure` reaches."""

import json

import pytest

from support.fake_stack import ANY, kill
from support.stack import data, fails_while, run_on_destroy
from tfstages.model import commands, events


@pytest.fixture
def live(fake):
    """Two good runs. The second made `db`, which undoing it would destroy."""
    fake.stages(all="rest")
    fake.configure(data("base"))
    fake.apply()
    fake.configure(data("base"), data("db"))
    fake.apply()
    return fake


def failed_plan(stack):
    stack.configure(data("base"), data("db"), data("app", input="terraform_data.bd.id"))
    stack.apply(code=1)
    stack.configure(data("base"), data("db"))


def no_changes(stack):
    stack.apply()


def refused(stack):
    stack.configure(data("base"))
    stack.apply(no_destroy=True, code=3)


def declined(stack):
    stack.configure(data("base"), data("db"), data("app"))
    stack.do(commands.Apply(), code=3, answers=[False])


def bad_target(stack):
    stack.stages(one="nope", all="rest")
    stack.apply(code=2)
    stack.stages(all="rest")


def locked(stack):
    stack.settings["lock_timeout"] = "1ms"
    stack.stages(all="rest")
    stack.engines.lock_holder = "theirs"
    stack.apply(code=3)
    stack.engines.lock_holder = None


def failed_init(stack):
    stack.stages({"backend_config": {"key": "x"}}, all="rest")
    stack.apply(code=2)
    stack.stages(all="rest")


NOTHING_ATTEMPTED = [failed_plan, no_changes, refused, declined, bad_target, locked, failed_init]


@pytest.mark.parametrize("attempt", NOTHING_ATTEMPTED)
@pytest.mark.parametrize("flags", [{}, {"whole_run": True, "allow_wider": True, "allow_data_loss": True}])
def test_yes_never_reaches_past_an_apply_that_attempted_nothing(live, attempt, flags):
    attempt(live)
    assert live.history()[0][0] == 3
    assert live.roll_back(code=3, **flags) == {}
    assert "attempted no change: run 3" in live.message and "--to-run 1" in live.message
    assert live.roll_back("db", code=3) == {}
    assert set(live.state()) == {"base", "db"}


def test_an_apply_that_never_had_a_job_counts_until_the_next(live):
    live.store.local.note_turned_away()
    live.roll_back(code=3)
    assert "refused before it could start" in live.message
    live.configure(data("base"), data("db"), data("app"))
    live.apply()
    assert live.roll_back() == {"app": "removed"}


def test_a_person_is_offered_the_run_before_and_told_so_first(live):
    commit = live.commit()
    live.configure(data("base"), data("db"), data("app"))
    live.apply()
    live.apply()
    live.do(commands.Rollback(), code=3, answers=[False])
    first, second = live.events(events.ReviewOpened)[0].review.preface
    assert first.startswith("The newest run attempted no change: run 4")
    started = live.store.latest_job().started
    assert second.startswith("This undoes run 3, started ")
    assert second.endswith(f" ago by {started.user}@{started.host}, commit {commit[:7]}.")
    live.roll_back(code=3)  # Declining has not made it the newest.
    live.do(commands.Rollback(), answers=[True])
    assert set(live.state()) == {"base", "db"}


def test_a_run_that_changed_only_an_output_is_the_newest(live):
    live.configure(data("base"), data("db"), 'output "url" { value = "new" }')
    live.apply()
    assert live.roll_back(whole_run=True, code="any exit code") == {}
    assert set(live.state()) == {"base", "db"}


def test_a_failed_change_that_the_state_does_not_show_is_the_one_rolled_back(fake):
    stuck = data("stuck", run_on_destroy("test ! -e $SIGNALS/broken"), triggers_replace=1)
    fake.stages(all="rest")
    fake.configure(stuck)
    fake.apply()
    before = fake.state()
    fake.signal("broken")
    fake.configure(stuck.replace("= 1", "= 2"))
    fake.apply(code=1)
    assert fake.state() == before
    assert fake.roll_back(whole_run=True) == {"stuck": "restored"}
    assert fake.state() == before


def test_an_apply_that_resumes_says_which_run(fake):
    fake.stages(all="rest")
    fake.configure(data("app", fails_while("broken")))
    fake.signal("broken")
    fake.apply(code=1)
    fake.clear("broken")
    fake.do(commands.Apply(), answers=[True])
    (said,) = fake.events(events.ReviewOpened)[0].review.preface
    assert said.startswith("Resuming run 1, started ") and said in [line.text for line in fake.events(events.Log)]


def test_on_failure_leaves_what_an_earlier_attempt_made(fake):
    fake.stages(data={"targets": "terraform_data.db*", "on_failure": "rollback"}, app="rest")
    app = data("app", fails_while("broken"))
    fake.configure(data("db"), app)
    fake.signal("broken")
    fake.apply(code=1)
    database = fake.state()["db"]
    fake.configure(data("db"), data("db_grant", fails_while("broken"), input="terraform_data.db.id"), app)
    assert "1 removed" in fake.apply(code=1)
    assert fake.state()["db"] == database and "db_grant" not in fake.state()


def test_on_failure_does_not_remove_an_earlier_creation_that_this_attempt_updated(fake):
    fake.stages(data={"targets": "terraform_data.db*", "on_failure": "rollback"}, app="rest")
    app = data("app", fails_while("broken"))
    fake.configure(data("db", input=1), app)
    fake.signal("broken")
    fake.apply(code=1)
    identity = fake.state()["db"]["id"]
    fake.configure(data("db", input=2), data("db_grant", fails_while("broken")), app)
    fake.apply(code=1)
    assert fake.state()["db"]["id"] == identity and "db_grant" not in fake.state()


def damage(stack, kind, replacement):
    """Replaces the latest job's first line of a kind."""
    journal = stack.store.latest_job().journal
    lines = journal.read_bytes().splitlines(keepends=True)
    at = next(number for number, line in enumerate(lines) if json.loads(line)["type"] == kind)
    lines[at] = replacement(lines[at])
    journal.write_bytes(b"".join(lines))


@pytest.mark.parametrize("kind", ["job_started", "connected", "run_joined", "step_started", "step_ended", "log"])
@pytest.mark.parametrize("replacement", [lambda line: line[:25] + b"\n", lambda line: b"\0" * 40 + line[40:]])
def test_a_damaged_journal_never_gives_a_whole_rollback_or_reaches_an_earlier_run(live, kind, replacement):
    live.stages(one="a", all="rest")
    live.configure(data("base"), data("db"), data("a"), data("b"))
    live.apply()
    damage(live, kind, replacement)
    live.roll_back(whole_run=True, code="any exit code")
    assert live.board().end.code in (1, 3) and "is damaged" in live.message
    assert {"base", "db"} <= set(live.state())
    assert (3, "rolled back") not in live.history()


def test_a_line_that_is_gone_altogether_is_noticed(live):
    live.stages(one="a", all="rest")
    live.configure(data("base"), data("db"), data("a"), data("b"))
    live.apply()
    damage(live, "step_ended", lambda line: b"")
    live.roll_back(whole_run=True, code=1)
    assert "is damaged" in live.message


def test_a_failed_plan_shields_a_good_run_and_not_a_failed_one(live):
    live.configure(data("base"), data("db"), data("app", input="terraform_data.bd.id"))
    live.do(commands.Plan(), code=1)
    live.roll_back(code=3)
    assert "The last plan" in live.message and set(live.state()) == {"base", "db"}
    live.signal("broken")
    live.configure(data("base"), data("db"), data("app", fails_while("broken")))
    live.apply(code=1)
    live.write("typo.tf", data("more", input="terraform_data.bd.id"))
    live.do(commands.Plan(), code=1)
    live.write("typo.tf")
    assert live.roll_back() == {"app": "removed"}


def test_a_resume_that_attempted_nothing_shields_the_earlier_attempt(fake):
    fake.configure(data("db"), data("app"))
    fake.stages(one="db", two={"targets": "rest", "before": "false"})
    fake.apply(code=1)
    fake.stages(one={"targets": "db", "before": "false"}, two="rest")
    fake.apply(code=1)
    fake.roll_back(code=3)
    assert "resumed run 1 and attempted no change" in fake.message and set(fake.state()) == {"db"}
    assert fake.history() == [(1, "failed")]


def test_an_apply_that_an_interrupted_run_turned_away_does_not_shield_that_run_once_it_is_recovered(fake):
    fake.stages(one="rest")
    fake.configure(data("a"))
    fake.engines.before_apply = kill
    fake.apply(None)
    fake.engines.before_apply = None
    fake.store.local.note_turned_away()
    fake.do(commands.Recover(approval="yes"))
    fake.roll_back(code=ANY)
    assert "refused before it could start" not in fake.message
