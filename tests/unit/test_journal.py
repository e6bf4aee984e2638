import errno
import os

import pytest

from tfstages.model.events import Damaged, JobEnded, Log
from tfstages.records import journal
from tfstages.records.journal_writer import JournalWriter

FIRST, SECOND, END = Log("één\n集", at=1), Log("two", at=2), JobEnded(0, "done", at=3)
RECOVERED = JobEnded(1, "Interrupted", interrupted=True, at=4)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "journal"


def append(path, *events):
    writer = JournalWriter(path)
    for event in events:
        writer.append(event)
    writer.close()


def test_events_are_private_and_logs_are_read_only_on_request(path):
    assert list(journal.read(path)) == []
    append(path, FIRST, END)
    assert list(journal.read(path, logs=True)) == [FIRST, END]
    assert list(journal.read(path)) == [END]
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_last_line_torn_at_any_byte_costs_only_itself(path):
    append(path, SECOND, FIRST)
    whole = path.read_bytes()
    for end in range(whole.index(b"\n") + 1, len(whole) - 1):
        path.write_bytes(whole[:end])
        assert list(journal.read(path, logs=True)) == [SECOND]
        append(path, RECOVERED)
        assert list(journal.read(path, logs=True)) == [SECOND, RECOVERED]


def test_a_bad_line_that_the_runner_went_on_from_is_damage(path):
    append(path, SECOND, FIRST, END)
    path.write_bytes(path.read_bytes().replace("één".encode(), b'"'))
    assert list(journal.read(path)) == [Damaged(path.parent.name, 2, at=0), END]


def test_a_follower_gets_each_line_once_and_only_when_it_is_whole(path):
    append(path, FIRST, END)
    whole, tail = path.read_bytes(), journal.Tail(path)
    path.write_bytes(whole[:-5])
    assert list(tail.events()) == [FIRST]
    path.write_bytes(whole)
    assert list(tail.events()) == [END]
    assert list(tail.events()) == []


def test_on_a_full_disk_logs_give_way_and_the_reserve_is_spent_on_the_ending(path, monkeypatch):
    reserve = path.with_name("reserve")
    reserve.touch()
    writer, write = JournalWriter(path, reserve), os.write

    def write_unless_full(descriptor, content):
        if reserve.exists():
            raise OSError(errno.ENOSPC, "No space left on device")
        return write(descriptor, content)

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", write_unless_full)
        for event in (FIRST, SECOND, END):
            writer.append(event)
    writer.close()
    assert writer.behind
    assert list(journal.read(path, logs=True)) == [FIRST, END]
