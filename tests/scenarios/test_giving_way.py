"""While one root waits for git or for the team's store, the others go on. On the fake engine."""

import subprocess
import threading

import pytest

from support.roots import resource, stage, write_root
from support.stack import PATIENCE
from tfstages.model import events
from tfstages.runner.job.job import Job
from tfstages.store.shared.team import Team
from tfstages.terraform import runner_lock


class Overlap:
    """Starts stage b once stage a is applying, and holds up one of b's calls until a has ended."""

    def __init__(self, fake, monkeypatch):
        self._a_applies, self._b_is_held, self._a_has_ended = (threading.Event() for _ in range(3))
        self._thread_of_b = None
        self.a_went_on = False
        for name in "ab":
            write_root(fake, name)
        fake.engines.before_apply_in["a"] = self._before_a_applies
        set_stage = Job.set_stage

        def watch(job, name, status, note=""):
            set_stage(job, name, status, note)
            if name == "a" and status in ("done", "failed"):
                self._a_has_ended.set()
            if name == "b" and status == "planning":
                with runner_lock.waiting():
                    assert self._a_applies.wait(PATIENCE)
                self._thread_of_b = threading.current_thread()

        monkeypatch.setattr(Job, "set_stage", watch)

    def _before_a_applies(self):
        self._a_applies.set()
        assert self._b_is_held.wait(PATIENCE)

    def slowed(self, function):
        def call(*arguments, **options):
            if threading.current_thread() is self._thread_of_b and not self._b_is_held.is_set():
                self._b_is_held.set()
                self.a_went_on = self._a_has_ended.wait(PATIENCE)
            return function(*arguments, **options)

        return call


@pytest.fixture
def overlap(fake, monkeypatch):
    return Overlap(fake, monkeypatch)


def test_a_root_goes_on_while_another_waits_for_git(fake, overlap, monkeypatch):
    fake.stages(a=stage("a"), b=stage("b"))
    monkeypatch.setattr(subprocess, "run", overlap.slowed(subprocess.run))
    assert fake.apply() == "2 stages done."
    assert overlap.a_went_on


@pytest.mark.parametrize(("method", "keys"), [("send", {}), ("check", {"before": "true"})])
def test_a_root_goes_on_while_another_waits_for_the_teams_store(fake, team, overlap, monkeypatch, method, keys):
    fake.stages(team.settings, a=stage("a"), b=stage("b", **keys))
    monkeypatch.setattr(Team, method, overlap.slowed(getattr(Team, method)))
    assert fake.apply() == "2 stages done."
    assert overlap.a_went_on
    assert fake.roll_back(whole_run=True) == dict.fromkeys("ab", "removed")


def test_a_step_is_not_applied_if_another_root_lost_its_state_during_the_upload(fake, team, overlap, monkeypatch):
    fake.stages(team.settings, a=stage("a"), b=stage("b"))
    monkeypatch.setattr(Team, "send", overlap.slowed(Team.send))
    fake.engines.refuses_writes = True
    assert "This step was not applied" in fake.apply(code=1)
    assert resource(fake, "b") is None and [name for name, _ in fake.engines.calls].count("apply") == 1
    assert len(fake.events(events.StepEnded)) == 2


def test_a_command_is_not_run_if_another_root_lost_its_state_while_the_lease_was_checked(
    fake, team, overlap, monkeypatch
):
    fake.stages(team.settings, a=stage("a"), b=stage("b", before='touch "$SIGNALS/ran"'))
    monkeypatch.setattr(Team, "check", overlap.slowed(Team.check))
    fake.engines.refuses_writes = True
    assert "has to be recovered first" in fake.apply(code=1)
    assert not (fake.signals / "ran").exists()
