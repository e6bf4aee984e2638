"""Plain output and the plain prompt in a graph of roots, on written journals."""

import gc
import os
import select
import sys
import termios
import threading
import time
import tracemalloc

import pytest
from click.testing import CliRunner

from support.graph_journals import root_of, wide
from support.stack import wait_until
from tfstages.cli.main import tfstages
from tfstages.cli.options import Settings
from tfstages.cli.watch import Watch
from tfstages.model import events
from tfstages.model.review import Change, Review
from tfstages.render import freshness

REPLY = "\x1b[5;1R"


def test_every_line_names_its_stage(record_graph, capsys, tmp_path):
    run = record_graph()
    run.say("net", "initializing", in_stage=False)
    run.do("net", value="two\nlines")
    run.set("cache", "gate")
    run.add(events.Waiting("a gate", root=root_of("cache")))
    run.set("cache", "refused")
    run.do("db", ok=False)
    run.end(1, "It failed.")
    assert Watch(run.job).run() == 1
    out, err = capsys.readouterr()
    lines = [line for line in (out + err).splitlines() if line]
    assert [line for line in lines if not line.startswith(("[net] ", "[db] ", "[cache] ", "[app] "))] == [
        "Stage net: done",
        "Stage cache: refused",
        "Stage db: failed",
        "Stage app: held up by db, cache",
        "It failed.",
    ]
    assert {"[net] initializing", "[cache] a gate", "[db]   main.tf:3: size = 9"} <= set(lines)
    logs = CliRunner().invoke(tfstages, ["logs", "-f", str(tmp_path / "stages.yaml")], obj=Settings())
    assert logs.stdout == "[net] initializing\n"


def test_in_a_review_of_several_roots_each_change_names_its_own_stage(record_graph, capsys):
    run = record_graph(command="rollback")
    changes = [Change("a.b", "delete", root_of(name), name, reason="why") for name in ("db", "net")]
    run.add(events.ReviewOpened(Review("Roll back", changes=changes), False))
    run.end()
    Watch(run.job).run()
    assert "[db]     why\n[net] - delete roots/net: a.b\n[net]     why" in capsys.readouterr().out


def test_the_status_line_covers_every_live_root(record_graph):
    run = record_graph(wide(100))
    watch = Watch(run.job)
    run.do("net")
    run.start("svc00")
    run.set("svc01", "planning")
    run.set("svc02", "review")
    watch.board = run.board()
    assert watch._progress().startswith("1/100 done | 1 to review | svc00 1/2 ")
    assert "| svc01 planning " in watch._progress()


@pytest.mark.parametrize("command", ["apply", "plan"])
def test_nothing_is_kept_of_a_finished_roots_changes_and_many_roots_are_not_listed(record_graph, capsys, command):
    run = record_graph(needs := wide(20), command=command)
    for stage in needs:
        if command == "apply":
            run.do(stage, size=25, value="x" * 2000)
        else:
            changes = [Change(f"a.b[{n}]", "create", root_of(stage), stage, reason="x" * 2000) for n in range(25)]
            run.add(events.Previewed(Review("Stage", stage=stage, changes=changes)))
    run.end()
    tracemalloc.start()
    try:
        (watch := Watch(run.job)).run()
        assert "backend" not in capsys.readouterr().err
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < 20 * 25 * 2000 / 5
    finally:
        tracemalloc.stop()
    assert command == "apply" or all(review.is_pending for review in watch.board.previews)


class Prompted:
    """A `Watch` that asks at a pseudo-terminal."""

    def __init__(self, run, monkeypatch):
        self._master, slave = os.openpty()
        self.file, self._received = open(slave, "w", buffering=1), b""  # noqa: SIM115
        self.modes = termios.tcgetattr(slave)
        for name in ("stdin", "stdout", "stderr"):
            monkeypatch.setattr(sys, name, self.file)
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setenv("NO_COLOR", "1")
        self.thread = threading.Thread(target=lambda: Watch(run.job).run(answers=True), daemon=True)
        self.thread.start()

    def text(self):
        while select.select([self._master], [], [], 0)[0]:
            self._received += os.read(self._master, 65536)
        return self._received.decode(errors="replace")

    def type(self, keys, until=""):
        os.write(self._master, keys.encode())
        wait_until(lambda: until in self.text(), self.text)

    def close(self):
        wait_until(lambda: self.text() and not self.thread.is_alive())
        assert termios.tcgetattr(self.file) == self.modes
        self.file.close()
        os.close(self._master)


@pytest.fixture
def prompted(record_graph, monkeypatch):
    """Returns a function that answers the review of db, and opens that of cache."""
    run, made = record_graph(), []

    def start(pause, reply=""):
        monkeypatch.setattr(freshness, "PAUSE_SECONDS", 60)  # so that no reply counts as late
        first = run.open("db")
        made.append(prompt := Prompted(run, monkeypatch))
        prompt.type("", until="[db] Go ahead? [y/N]: ")
        run.say("net", "chatter")
        run.close(run.open("net", waits=False))
        prompt.type(f"{reply}n\x7f\x1b[Ay", until="\by")
        assert "chatter" not in prompt.text()
        prompt.type("\r", until="[net] chatter")
        assert run.verdict(first) is True
        monkeypatch.setattr(freshness, "PAUSE_SECONDS", pause)
        run.close(first)
        return run, prompt, run.open("cache")

    yield start
    run.end()
    made[0].close()


def test_the_next_question_comes_only_once_the_keys_have_stopped(prompted, monkeypatch):
    run, prompt, second = prompted(pause=60)
    prompt.type("y\ry\r", until="[cache] What was typed before this review was shown answers nothing.")
    assert run.verdict(second) is None and "[cache] Go ahead?" not in prompt.text()
    monkeypatch.setattr(freshness, "PAUSE_SECONDS", 0.01)
    prompt.type("", until="[cache] Go ahead?")
    prompt.type("y\r")
    wait_until(lambda: run.verdict(second))


def test_an_answer_that_comes_before_the_terminal_has_shown_the_question_is_refused(prompted):
    run, prompt, second = prompted(pause=0.01, reply=REPLY)
    prompt.type("", until="[cache] Go ahead?")
    prompt.type("y\r", until="answer again")
    wait_until(lambda: prompt.text().count("answer again") == 2)
    assert run.verdict(second) is None

    def is_approved():
        prompt.type(f"{REPLY}y\r")
        time.sleep(0.1)
        return run.verdict(second)

    wait_until(is_approved)


def test_a_half_typed_answer_is_not_carried_over_to_the_next_review(prompted):
    run, prompt, second = prompted(pause=0.01)
    prompt.type("", until="[cache] Go ahead?")
    prompt.type("yes", until="yes")
    run.close(second)  # by another terminal
    third = run.open("app")
    prompt.type("", until="[app] Go ahead?")
    prompt.type("\r")
    wait_until(lambda: run.verdict(third) is False)


def test_behind_tmux_over_ssh_a_repeated_answer_neither_approves_nor_declines(prompted, monkeypatch):
    monkeypatch.setenv("SSH_CONNECTION", "192.0.2.1 50000 192.0.2.2 22")
    monkeypatch.setenv("TMUX", "/tmp/tmux-1/default,1,0")
    run, prompt, second = prompted(pause=0.01)
    prompt.type("", until="[cache] Go ahead? Type 2 for yes [2/N]: ")
    prompt.type("y\r", until="each review has its own")
    wait_until(lambda: prompt.text().count("[2/N]") == 2)
    assert run.verdict(second) is None
    prompt.type("2\r")
    wait_until(lambda: run.verdict(second))
