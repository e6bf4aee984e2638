"""The approved file's secrets, key and seal, on the fake engine."""

import hashlib
import json
import shutil

import pytest

from support.approving import apply, output, refused, review, secret
from support.stack import data
from tfstages.model import approved, commands, events
from tfstages.model.errors import BadInput
from tfstages.model.secrets import RECORDS_KEY


@pytest.fixture(autouse=True)
def quick_keys(monkeypatch):
    monkeypatch.delenv(RECORDS_KEY, raising=False)
    monkeypatch.setattr(approved, "key_from", lambda word, salt: hashlib.sha256(f"{word} {salt}".encode()).digest())


def test_with_a_key_a_secret_is_pinned_and_two_files_share_no_digest(fake, monkeypatch):
    monkeypatch.setenv(RECORDS_KEY, "passphrase")
    fake.stages(one="a")
    fake.configure(secret("hunter2"), data("a", input="var.word"))
    first, second = review(fake), review(fake)
    assert first["changes"] != second["changes"] and "hunter2" not in json.dumps(second) and "not_pinned" not in second
    fake.configure(secret("hunter3"), data("a", input="var.word"))
    message = refused(fake)
    assert "the new value of input is not the one reviewed" in message and "hunter" not in message
    fake.configure(secret("hunter2"), data("a", input="var.word"))
    apply(fake)
    assert fake.inputs() == {"a": "hunter2"}


def test_without_a_key_the_file_does_not_depend_on_a_secret_and_says_so(fake):
    fake.stages(one="a")
    files = []
    for word in ("hunter2", "hunter3"):
        fake.configure(secret(word), data("a", input="var.word"))
        files.append(review(fake))
    assert files[0] == files[1] and files[0]["not_pinned"] == ["terraform_data.a input"]
    apply(fake)
    assert any("not pinned" in line.text for line in fake.events(events.Log) if line.level == "warning")


def test_an_output_may_not_stop_being_sensitive(fake):
    fake.stages(one="rest")
    fake.configure(output("word", '"hunter2"', "sensitive = true"))
    review(fake)
    fake.configure(output("word", '"hunter2"'))
    assert "no longer sensitive" in refused(fake)


@pytest.mark.parametrize(
    ("written", "read", "cause"),
    [("one", "", "not set here"), ("", "one", "written without"), ("one", "two", "another")],
)
def test_both_ends_need_the_same_key(fake, monkeypatch, written, read, cause):
    fake.stages(one="a")
    fake.configure(data("a"))
    monkeypatch.setenv(RECORDS_KEY, written)
    review(fake)
    shutil.rmtree(fake.store.base)  # as on another machine
    monkeypatch.setenv(RECORDS_KEY, read)
    assert cause in refused(fake)


@pytest.mark.parametrize("key", ["", "passphrase"])
def test_an_edited_file_approves_nothing(fake, monkeypatch, key):
    monkeypatch.setenv(RECORDS_KEY, key)
    fake.stages(one="a")
    fake.configure(data("a", input=1))
    file = review(fake)
    file["changes"][0]["after"]["input"] = 2
    (fake.folder / "approved.json").write_text(json.dumps(file))
    fake.configure(data("a", input=2))
    assert "has been edited" in refused(fake)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_the_file_survives_windows(fake, encoding):
    fake.stages(one="a")
    fake.configure(data("a", input=f'["é 日本", {2**70}, 0.1]'))
    text = json.dumps(review(fake), indent=4, sort_keys=True, ensure_ascii=False).replace("\n", "\r\n")
    (fake.folder / "approved.json").write_bytes(text.encode(encoding))
    apply(fake)
    assert fake.inputs() == {"a": ["é 日本", 2**70, 0.1]}


EMPTY = b'{"tfstages_approved": 1, "roots": {}, "stages": [], "changes": []'


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b"PK\x03\x04\xff\xfe",
        b"[]",
        b"[" * 100_000,
        b'{"steps": []}',
        b'{"tfstages_approved": 2}',
        b'{"tfstages_approved": 1}',
        EMPTY,
        EMPTY + b', "expires": 1}',
        EMPTY + b', "seal": NaN}',
        EMPTY + b', "seal": "\\ud800"}',
    ],
    ids=range(11),
)
def test_a_damaged_file_is_bad_input(content):
    with pytest.raises(BadInput, match=r"^f\.json "):
        approved.decode(content, "f.json")


@pytest.mark.parametrize(("name", "cause"), [("main.tf", "not overwritten"), (".", "regular"), ("no/f", "no folder")])
def test_out_overwrites_nothing_else(fake, name, cause):
    fake.stages(one="a")
    fake.configure(data("a"))
    assert cause in fake.do(commands.Plan(out=str(fake.root / name)), code=2)
    assert (fake.root / "main.tf").read_text() == data("a")
