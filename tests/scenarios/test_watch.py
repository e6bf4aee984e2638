"""`watch`: a command that must keep passing after a stage has changed something."""

import pytest

from support import approving
from support.rollouts import HEALTHY, Rollout
from support.stack import data
from tfstages.local.job_control import JobControl
from tfstages.model import commands, events

COUNTED = "echo check >> $SIGNALS/trace"


def watched(fake, command, value=1, **terms):
    fake.configure(data("a", input=value), data("b", input=value))
    watch = {"command": command, "for": "1ms", "interval": "1ms"} | terms
    fake.stages(one={"targets": "a", "wait": "echo gate >> $SIGNALS/trace", "watch": watch}, two="b")


def fails_on(*checks):
    return f"{COUNTED}; case $(grep -c check $SIGNALS/trace) in {'|'.join(map(str, checks))}) echo sick; exit 1;; esac"


def test_it_follows_the_gates_and_lasts_its_time_only_after_a_change(fake):
    watched(fake, COUNTED, **{"for": "200ms", "interval": "1h"})
    fake.apply()
    assert fake.trace() == ["gate", "check", "check"]
    began, ended = (
        event.at
        for event in fake.events(events.StageChanged)
        if event.stage == "one" and event.status in ("watch", "done")
    )
    assert ended - began >= 0.199
    fake.apply()
    assert fake.trace() == ["gate"]


def test_one_failure_fails_the_stage_by_default(fake):
    watched(fake, fails_on(3), **{"for": "1h"})
    assert "Stage one failed. The watch exited with code 1" in fake.apply(code=1)
    assert (fake.inputs(), fake.events(events.Problem)[0].detail.splitlines()[-1]) == ({"a": 1}, "sick")


def test_only_failures_in_a_row_count(fake):
    watched(fake, fails_on(1, 3, 5, 6), failures=2, **{"for": "1h"})
    assert "2 times in a row" in fake.apply(code=1)
    assert fake.trace().count("check") == 6


def test_it_never_passes_on_a_failed_check(fake):
    watched(fake, fails_on(1, 2), failures=3)
    fake.apply()
    assert fake.trace().count("check") == 3


def test_a_check_that_hangs_fails(fake):
    watched(fake, "sleep 60", timeout="50ms")
    assert "timed out" in fake.apply(code=1)


@pytest.mark.parametrize(
    "resume",
    [commands.Apply(approval="yes"), commands.Retry(approval="yes"), commands.Apply(approval="yes", stage="two")],
)
def test_whatever_goes_on_from_a_failed_watch_starts_it_again(fake, resume):
    watched(fake, "test ! -e $SIGNALS/sick")
    fake.signal("sick")
    fake.apply(code=1)
    assert "The watch exited" in fake.do(resume, code=1)
    assert fake.inputs() == {"a": 1}
    fake.clear("sick")
    fake.do(resume)


def test_an_operator_ends_it_early(fake, monkeypatch):
    watched(fake, COUNTED, **{"for": "1h", "interval": "1h"})
    monkeypatch.setattr(
        JobControl, "watch_ended_by", lambda *_: "ana" if "check" in (fake.signals / "trace").read_text() else None
    )
    fake.apply()
    assert any(line.text.startswith("ana ended the watch early") for line in fake.events(events.Log))


def test_a_failed_watch_rolls_back_its_own_environment_and_stops_the_rollout(fake):
    shop = Rollout(fake, watch={"command": HEALTHY, "for": "1ms"}, on_failure="rollback")
    fake.apply()
    shop.release(2, runs_job=False)
    fake.signal("sick-staging")
    fake.apply(code=1)
    assert shop.releases() == {"dev": 2, "staging": 1, "eu": 1, "us": 1}
    assert [shop.cells()[f"{name}/apps"].outcome for name in shop.names[:2]] == ["done", "rolled back"]


def test_a_new_run_still_owes_the_watch_that_an_earlier_one_failed(fake):
    shop = Rollout(fake, watch={"command": HEALTHY, "for": "1ms"})
    fake.signal("sick-staging")
    shop.run("apply", "staging", code=1)
    assert "Stage staging/apps failed" in fake.apply(code=1)
    assert shop.releases()["eu"] is None


def test_an_approved_file_pins_the_watch(fake):
    watched(fake, COUNTED, **{"for": "10m"})
    approving.review(fake)
    watched(fake, COUNTED)
    assert "the `watch` of stage one was" in approving.refused(fake)
