"""Earlier formats become the current one, whatever happens meanwhile."""

import contextlib
import itertools
import json
import os
import re
import shutil

import pytest

from support.fake_stack import RunnerKilled
from support.recorded import unpack
from tfstages.local.files import try_lock
from tfstages.model import events
from tfstages.model.errors import Refused
from tfstages.render.board import Board
from tfstages.store import new_key
from tfstages.store.layout import Store, events_of
from tfstages.store.migration.local import migrate

KEY_OF_A_LOCAL_STATE = "3fb1f2200ba5c1e4"  # in the stages file's own folder, outside any repository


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
    details = [record["review"] for record in old if record["type"] == "review_detailed"]
    assert details and not any(record["type"] == "review_detailed" for record in new)
    assert all(review in [record.get("review") for record in new] for review in details)
    old = [record for record in old if record["type"] != "review_detailed"]
    old = [{"type": one["type"]} if one["type"] == "review_opened" and one["review"]["outline"] else one for one in old]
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
            migrate(root / ".tfstages")
            break
        if (root / ".tfstages" / "format").read_text() == "1\n":
            assert before.items() <= files(root).items(), "the earlier release can still use it"
        Store(root / "stages.yaml")
        assert {
            name: content for name, content in files(root).items() if not re.search(r"/\.(format|journal)", name)
        } == files(whole)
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


def test_it_refuses_while_a_run_of_format_2_is_live(tmp_path):
    unpack("format-2", tmp_path)
    before, held = files(tmp_path), try_lock(tmp_path / ".tfstages/local/files/other.yaml/lock")
    with pytest.raises(Refused, match="still live"):
        Store(tmp_path / "stages.yaml")
    assert files(tmp_path) == before
    os.close(held)


def test_a_kill_while_records_get_their_new_key_loses_nothing(fake, monkeypatch):
    for point in itertools.count(0, 7):
        shutil.rmtree(fake.root)
        unpack("format-2", fake.root)
        store, calls = fake.store, itertools.count()
        (old,) = store.blobs.list("deployments")

        def dying(function, calls=calls, point=point):
            def call(*arguments, **options):
                if next(calls) >= point:
                    raise RunnerKilled
                return function(*arguments, **options)

            return call

        with monkeypatch.context() as patch, contextlib.suppress(RunnerKilled):
            for name in ("replace", "unlink", "pwrite"):
                patch.setattr(os, name, dying(getattr(os, name)))
            new_key.move_local(store, old, KEY_OF_A_LOCAL_STATE, lambda known: True)
            break
        assert fake.roll_back(whole_run=True) == {"app": "restored"}, point
        assert fake.inputs() == {"app": "v3"} and len(fake.history()) == 4, point
    assert point > 40
