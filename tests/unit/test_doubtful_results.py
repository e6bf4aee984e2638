"""An update that ends in "inconsistent result" counts as made only if a fresh plan finds it so."""

import pytest

from support.fake_engine.applying import Apply
from support.fake_engine.errors import Problem
from support.stack import data, fails_while
from tfstages.model import commands, events

INCONSISTENT = "Provider produced inconsistent result after apply"


def configure(fake, version, *more):
    fake.configure(data("release", input=version), data("user", input="terraform_data.release.output"), *more)


@pytest.fixture
def provider(fake, monkeypatch):
    """Deploys version 1, and has the next update of `release` end in the error, with or without having worked."""
    fake.stages(all="rest")
    configure(fake, 1)
    fake.apply()
    write = Apply._write

    def misreport(*, works):
        def write_and_fail(self, key, action):
            if key.address != "terraform_data.release":
                return write(self, key, action)
            monkeypatch.setattr(Apply, "_write", write)
            if works:
                write(self, key, action)
            raise Problem(INCONSISTENT, "", key.address)

        monkeypatch.setattr(Apply, "_write", write_and_fail)

    return misreport


def errors(fake):
    return [problem.summary for problem in fake.events(events.Problem)]


def test_one_that_worked_is_no_failure_and_its_dependents_follow_with_no_second_question(fake, provider):
    fake.stages(all={"targets": "rest", "on_failure": "rollback"})
    provider(works=True)
    configure(fake, 2)
    assert fake.do(commands.Apply(), answers=[True]) == "1 stage done."
    assert fake.inputs() == {"release": 2, "user": 2} and errors(fake) == []
    assert {row.status for row in fake.board().rows.values()} == {"done"}
    assert fake.roll_back(whole_run=True) == {"release": "restored", "user": "restored"}
    assert fake.inputs() == {"release": 1, "user": 1}


def test_one_that_did_not_work_fails_with_the_providers_error(fake, provider):
    provider(works=False)
    configure(fake, 2)
    assert "The apply failed on terraform_data.release" in fake.apply(code=1)
    assert fake.inputs() == {"release": 1, "user": 1} and errors(fake) == [INCONSISTENT]


def test_it_hides_no_other_error(fake, provider):
    provider(works=True)
    configure(fake, 2, data("bad", fails_while("broken")))
    fake.signal("broken")
    fake.apply(code=1)
    assert sorted(errors(fake)) == [INCONSISTENT, "local-exec provisioner error"]


def test_a_tainted_resource_is_not_replaced_a_second_time(fake, provider):
    blocks = data("base"), data("release", input="terraform_data.base.id")
    fake.configure(*blocks)
    fake.apply()
    provider(works=True)
    fake.do(commands.Retry(approval="yes", addresses=("terraform_data.base",), taint=True), code=1)
    assert fake.steps() == [("all", "base", "release")]
