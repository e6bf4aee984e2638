"""The blob store, and records that a later release or another stages file wrote."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.stack import data
from tfstages.model import commands, events
from tfstages.records.blobs.folder import FolderBlobs
from tfstages.render import summary
from tfstages.render.board import Board
from tfstages.store.layout import Store, events_of


def test_blobs(tmp_path):
    blobs = FolderBlobs(tmp_path)
    assert (blobs.get("a/b"), blobs.size("a/b"), blobs.list("a")) == (None, None, [])
    assert blobs.put_if_absent("a/b", b"one") and not blobs.put_if_absent("a/b", b"two")
    assert not blobs.compare_and_swap("a/b", b"two", b"three") and blobs.compare_and_swap("a/b", b"one", b"four")
    blobs.put("a/c/d", b"")
    assert (blobs.get("a/b"), blobs.size("a/b"), blobs.list("a")) == (b"four", 4, ["b", "c"])
    for name in ("a/c", "a/b", "a/none"):
        blobs.delete(name)
    assert blobs.list("a") == []


def test_of_many_conditional_writes_at_once_one_wins(tmp_path):
    blobs = FolderBlobs(tmp_path)
    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(lambda n: blobs.put_if_absent("a", b"first"), range(16))) == 1
        assert sum(pool.map(lambda n: blobs.compare_and_swap("a", b"first", b"%d" % n), range(16))) == 1


@pytest.fixture
def two_runs(fake):
    fake.stages(one="rest")
    fake.configure(data("a", input=1))
    fake.apply()
    fake.configure(data("a", input=1), data("b"))
    fake.apply()
    return fake


def rewrite_latest_journal(fake, change):
    journal = fake.store.latest_job().journal
    records = [json.loads(line) for line in journal.read_text().splitlines()]
    change(records)
    journal.write_text("".join(json.dumps(record, separators=(",", ":")) + "\n" for record in records))


def history(fake):
    return [summary.history_line(Board(events_of(jobs)), False) for jobs in fake.store.runs()]


def test_an_unknown_event_is_listed_and_passed_over(two_runs):
    rewrite_latest_journal(two_runs, lambda records: records.insert(3, {"type": "lease_renewed", "at": 5}))
    assert [event.kind for event in two_runs.events(events.Unknown)] == ["lease_renewed"]
    assert "completed" in history(two_runs)[0] and "lease_renewed" in history(two_runs)[0]
    assert two_runs.roll_back() == {"b": "removed"}


@pytest.mark.parametrize("novelty", ["command", "effect"])
def test_a_run_with_an_unknown_command_or_step_is_listed_and_never_acted_on(two_runs, novelty):
    def change(records):
        if novelty == "command":
            records[0]["request"] |= {"command": "teleport", "speed": 9}
        else:
            next(record for record in records if record["type"] == "step_ended")["effects"][0]["kind"] = "teleported"

    rewrite_latest_journal(two_runs, change)
    assert {"command": "(teleport)", "effect": "step_ended"}[novelty] in history(two_runs)[0]
    assert two_runs.store.interrupted_jobs() == []
    assert "A later release of tfstages recorded run 2" in two_runs.do(commands.Rollback(approval="ask"), code=3)
    assert not two_runs.events(events.ReviewOpened)
    two_runs.apply()
    assert two_runs.board().run.number == 3


def test_ids_differ_between_machines_that_count_alike(two_runs, tmp_path):
    elsewhere = type(two_runs)(tmp_path / "elsewhere")
    shutil.copytree(two_runs.root, elsewhere.root, symlinks=True, dirs_exist_ok=True)
    runs = [fake.apply() and fake.board().run for fake in (two_runs, elsewhere)]
    assert runs[0].number == runs[1].number == 3 and runs[0].id != runs[1].id


def test_the_records_alone_are_enough_to_roll_back(two_runs):
    two_runs.configure(data("a", input=2), data("b"))
    two_runs.apply()
    shutil.rmtree(two_runs.store.base / "local")
    assert two_runs.roll_back() == {"a": "restored"}


def test_a_failure_to_prune_is_reported(two_runs, monkeypatch):
    def fail(store, job):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(Store, "delete_checkpoints", fail)
    two_runs.stages({"keep_runs": 1}, all="rest")
    two_runs.configure(data("a", input=3))
    two_runs.apply()
    warnings = [line.text for line in two_runs.events(events.Log) if line.level == "warning"]
    assert warnings == ["Old records could not be pruned: [Errno 13] Permission denied"]


@pytest.mark.parametrize(
    ("glob", "left_out"),
    [
        ("*.zip", {"a.zip", "build/b.zip", "build/deep/c.zip"}),
        ("build/*.zip", {"build/b.zip", "build/deep/c.zip"}),
        ("deep/", {"build/deep/c.zip"}),
        ("#notes", {"#notes"}),
        ("../charts/big", {"../charts/big/d"}),
    ],
)
def test_checkpoint_exclude(fake, glob, left_out):
    files = {"a.zip", "build/b.zip", "build/deep/c.zip", "#notes", "../charts/big/d"}
    for name in files:
        fake.write(name, "content")
    fake.configure(data("a", input='"../charts"'))
    fake.stages({"checkpoint_exclude": [glob]}, one="a")
    fake.apply()
    records = fake.store.deployment(fake.board().run.deployments[""])
    snapshot = records.snapshots.load(records.baselines.load()["terraform_data.a"].snapshot)
    assert files - snapshot.files.keys() == left_out
