"""Each fault blocks changes, and `recover` leads out of it."""

import pytest

from support.fake_stack import kill
from support.stack import data, traced
from tfstages.model import commands, events

RECOVER = commands.Recover(approval="yes")
HTTP = 'terraform {\n  backend "http" {\n    address = "http://state.invalid"\n  }\n}'


@pytest.fixture
def stack(fake):
    fake.configure(data("a", traced("a")), data("b", traced("b"), depends_on="[terraform_data.a]"))
    fake.stages({"lock_timeout": 0}, one="a b")
    return fake


def faults(stack):
    return [fault.kind for fault in stack.events(events.StateFault)]


def test_a_killed_runner_blocks_changes_until_its_job_is_closed(stack):
    stack.engines.before_apply = kill
    stack.apply(code=None)
    stack.engines.before_apply = None
    stack.apply(code=3)
    assert faults(stack) == ["interrupted"]
    assert "The interrupted run is closed" in stack.do(RECOVER)
    stack.apply()
    assert stack.trace() == ["+a", "+b"] and stack.board().run.number == 1


def test_what_a_killed_engine_made_is_listed_and_warned_of_again(stack):
    stack.engines.dies_after = "terraform_data.a"
    stack.apply(code=1)
    stack.engines.dies_after = None
    stack.apply(code=3)
    assert faults(stack) == ["unrecorded"] and "to = terraform_data.a" in stack.events(events.StateFault)[0].text
    stack.do(commands.Recover(), code=3, answers=[False])
    stack.apply(code=3)
    assert stack.do(RECOVER) == "1 resource may exist outside the state."
    stack.apply()
    assert "may have made this already" in stack.reviewed()["a"].warning and not stack.reviewed()["b"].warning


def test_an_unsaved_state_is_kept_until_the_backend_takes_it(stack):
    stack.engines.refuses_writes = True
    stack.apply(code=1)
    assert faults(stack) == ["unsaved state"] and not (stack.root / "errored.tfstate").exists()
    assert "still safe in" in stack.do(RECOVER, code=1)
    stack.engines.refuses_writes = False
    stack.apply(code=3)
    assert "with 2 resources" in stack.do(RECOVER)
    assert stack.apply() == "No changes." and stack.trace() == ["+a", "+b"]


def test_a_lost_state_is_accepted_only_with_reset(stack):
    stack.apply()
    (stack.root / "terraform.tfstate").unlink()
    stack.apply(code=3)
    assert "--reset" in stack.do(RECOVER, code=3)
    assert "serial 1, 2 resources" in stack.events(events.StateFault)[0].text
    stack.do(commands.Recover(approval="yes", reset=True))
    stack.apply()
    assert stack.trace() == ["+a", "+b", "+a", "+b"]


def test_only_a_person_forces_a_lock(stack):
    stack.write("backend.tf", HTTP)
    stack.engines.lock_holder = "1234"
    assert "still locked" in stack.apply(code=3)
    assert "without --yes" in stack.do(RECOVER, code=3)
    assert stack.engines.lock_holder
    assert stack.do(commands.Recover(), answers=[True]) == "The state is unlocked."
    stack.apply()
