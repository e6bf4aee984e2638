"""Format 1 becomes format 2, whatever happens meanwhile. tests/e2e/test_stored_format.py rolls back from the result."""

import contextlib
import itertools
import json
import os
import shutil

import pytest

from support.fake_stack import RunnerKilled
from support.recorded import unpack
from tfstages.local.files import try_lock
from tfstages.model import events
from tfstages.model.errors import Refused
from tfstages.render.board import Board
from tfstages.store import migration
from tfstages.store.layout import Store, events_of


@pytest.fixture(autouse=True)
def no_syncing(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    monkeypatch.setattr(os, "sync", lambda: None)


def files(root):
    return {str(path.relative_to(root)): path.read_bytes() for path in root.rglob("*") if path.is_file()}


def test_every_line_is_kept_and_gains_its_ids_root_and_step(tmp_path):
    unpack("format-1-rolled-back", tmp_path)
    journals = sorted(tmp_path.glob(".tfstages/files/*/jobs/*/journal.jsonl"))
    old = [json.loads(line) for journal in journals for line in journal.read_text().splitlines()]
    store = Store(tmp_path / "stages.yaml")
    new = [json.loads(line) for job in store.jobs() for line in job.journal.read_text().splitlines()]
    kept = [record for record in new if record["type"] != "rollback_started"]
    assert all(before.items() <= after.items() for before, after in zip(old, kept, strict=True))
    assert sorted(os.listdir(store.base)) == [".gitignore", "format", "local", "records"]

    second, first = (Board(events_of(jobs)) for jobs in store.runs())
    assert (first.run.number, second.run.number, first.unknown + second.unknown) == (1, 2, [])
    assert first.rows["net", "terraform_data.a"].change.attributes, "from a review that was opened as an outline"
    (rollback,) = second.run.rollbacks
    assert {key: net.kind for key, net in rollback.changes.items()} == {
        ("app", "terraform_data.a"): "updated",
        ("app", "terraform_data.new"): "deleted",
    }
    creating = [e for e in store.jobs()[0].events(logs=True) if isinstance(e, events.Log) and "Creating" in e.text]
    assert [(line.root, line.step) for line in creating] == [("net", 2), ("app", 4)]


def test_a_kill_at_any_point_loses_nothing(tmp_path, monkeypatch):
    unpack("format-1-interrupted", whole := tmp_path / "whole")
    Store(whole / "stages.yaml")
    for point in itertools.count():
        unpack("format-1-interrupted", root := tmp_path / str(point))
        before, calls = files(root), itertools.count()

        def dying(function, calls=calls, point=point):
            def call(*arguments, **options):
                if next(calls) >= point:
                    raise RunnerKilled
                return function(*arguments, **options)

            return call

        with monkeypatch.context() as patch, contextlib.suppress(RunnerKilled):
            for name in ("mkdir", "replace", "link", "unlink", "rmdir", "sendfile"):
                patch.setattr(os, name, dying(getattr(os, name)))
            migration.migrate(root / ".tfstages")
            break
        if (root / ".tfstages" / "format").read_text() == "1\n":
            assert before.items() <= files(root).items(), "the earlier release can still use it"
        Store(root / "stages.yaml")
        assert {name: content for name, content in files(root).items() if "/.format." not in name} == files(whole)
        shutil.rmtree(root)
    assert point > 50


@pytest.mark.parametrize("lock", ["files/stages.yaml/lock", "deployments/*/lock"])
def test_it_refuses_while_an_earlier_release_runs(tmp_path, lock):
    unpack("format-1", tmp_path)
    before, held = files(tmp_path), try_lock(next((tmp_path / ".tfstages").glob(lock)))
    with pytest.raises(Refused, match="still live"):
        Store(tmp_path / "stages.yaml")
    assert files(tmp_path) == before
    os.close(held)
    assert len(Store(tmp_path / "stages.yaml").jobs()) == 2
