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


def test_without_a_key_the_file_does_not_depend_on_a_secret_and_does_not_approve_writing_it(fake):
    fake.stages(one="a", two="b")
    files = []
    for word in ("hunter2", "hunter3"):
        fake.configure(secret(word), data("a"), data("b", input="var.word"))
        files.append(review(fake))
    line = "terraform_data.b: the new value of input is secret, and not pinned"
    assert files[0] == files[1] and files[0]["not_pinned"] == [line]
    assert fake.events(events.Previewed)[-1].review.unapproved == [line]
    assert "will refuse" in (ended := fake.events(events.JobEnded)[0].message) and RECORDS_KEY in ended
    assert line in (message := refused(fake)) and RECORDS_KEY in message
    apply(fake, until="one")
    assert fake.state().keys() == {"a"}


def test_a_secret_behind_an_unknown_value_takes_the_key_too(fake, monkeypatch):
    blocks = data("a"), data("b", input='"${var.word}@${terraform_data.a.id}"')
    fake.stages(one="rest")
    files = []
    for word in ("hunter3", "hunter2"):
        fake.configure(secret(word), *blocks)
        files.append(review(fake))
    assert files[0] == files[1] and "var.word, which is secret, and not pinned" in refused(fake)
    monkeypatch.setenv(RECORDS_KEY, "passphrase")
    review(fake)
    fake.configure(secret("hunter3"), *blocks)
    assert "var.word, which has changed" in refused(fake)
    fake.configure(secret("hunter2"), *blocks)
    apply(fake)


def test_a_stage_does_not_write_an_unpinned_secret_for_one_that_was_not_asked_for(fake):
    fake.stages(one="a", two="b")
    fake.configure(secret("hunter2"), data("a", input="var.word"), data("b", input="terraform_data.a.id"))
    review(fake)
    assert "not pinned" in refused(fake, stage="two", allow_wider=True)


@pytest.mark.parametrize(
    "new",
    [[], [data("a", input="[var.word, 2]")], [data("a", input="[var.word, 1]", triggers_replace=1)]],
    ids=["delete", "update", "replace"],
)
def test_without_a_key_a_secret_may_stay_as_it_is_or_go_with_its_object(fake, new):
    fake.stages(one="rest")
    fake.configure(secret("hunter2"), data("a", input="[var.word, 1]"))
    fake.apply()
    fake.configure(secret("hunter2"), *new)
    assert "not_pinned" not in (file := review(fake)) and "hunter2" not in json.dumps(file)
    if new:
        fake.configure(secret("hunter3"), *new)
        assert "hunter" not in refused(fake)
        fake.configure(secret("hunter2"), *new)
    apply(fake)
    assert len(fake.steps()) == 1


@pytest.mark.parametrize(
    ("identity", "cause"), [("5f" * 20, "its id is secret"), ("none", "no id tells which object it is")]
)
def test_without_a_key_an_object_that_only_a_secret_identifies_is_not_destroyed(fake, identity, cause):
    fake.stages(one="rest")
    fake.configure(secret("hunter2"), data("a", input="var.word"))
    fake.apply()
    fake.edit_state(lambda resources: resources["a"]["attributes"].update(id=identity))
    fake.configure()
    assert cause in review(fake)["not_pinned"][0]
    assert cause in refused(fake)


def test_without_a_key_a_secret_output_is_not_approved(fake):
    fake.stages(one="a")
    fake.configure(data("a"), output("word", '"hunter2"', "sensitive = true"))
    review(fake)
    assert "output.word: its new value is secret, and not pinned" in refused(fake)


def test_without_a_key_a_state_in_a_secret_place_is_not_approved(fake):
    fake.stages(one="a")
    fake.configure(
        'terraform {\n  backend "local" {\n    path = "hunter2.tfstate"\n  }\n}', secret("hunter2"), data("a")
    )
    review(fake)
    assert "the place of its state is secret" in apply(fake, 3) and not fake.steps()


def test_a_command_with_a_secret_word_takes_the_key_and_then_no_other_word(fake, monkeypatch):
    fake.configure(data("a", input='sensitive("admin")'))
    fake.stages(one={"targets": "a", "after": "touch $SIGNALS/admin"})
    review(fake)
    assert "stage one: a part of its commands is secret" in refused(fake)
    monkeypatch.setenv(RECORDS_KEY, "passphrase")
    assert review(fake)["stages"][0]["after"] == ["touch $SIGNALS/(sensitive)"]
    fake.stages(one={"targets": "a", "after": "touch $SIGNALS/other"})
    assert "the commands of stage one are not those reviewed" in refused(fake)
    fake.stages(one={"targets": "a", "after": "touch $SIGNALS/admin"})
    apply(fake)
    assert (fake.signals / "admin").exists()


def test_an_output_may_not_stop_being_sensitive(fake, monkeypatch):
    monkeypatch.setenv(RECORDS_KEY, "passphrase")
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


EMPTY = b'{"tfstages_approved": 2, "roots": {}, "stages": [], "changes": []'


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
        b'{"tfstages_approved": 3}',
        EMPTY,
        EMPTY + b', "expires": 1}',
        EMPTY + b', "seal": NaN}',
        EMPTY + b', "seal": "\\ud800"}',
    ],
    ids=range(12),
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
