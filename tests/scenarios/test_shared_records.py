"""Colleagues who share a folder of records, on the fake engine."""

import stat
from pathlib import Path

import pytest

from support.colleagues import PASSPHRASE, version
from support.fake_stack import ANY
from support.stack import data, fails_while, lifecycle
from tfstages.config.load import load
from tfstages.model import commands, events
from tfstages.model.errors import Refused
from tfstages.model.inputs import Source
from tfstages.runner.team_records import TeamRecords

KEY = "TFSTAGES_RECORDS_KEY"
SECRET = "hunter2-hunter2"


def deploy(stack, *numbers):
    for number in numbers:
        stack.configure(*version(number))
        stack.apply()
    return stack


def everything_in(folder):
    files = [path for path in folder.rglob("*") if path.is_file()]
    return b"\n".join(str(path.relative_to(folder)).encode() + path.read_bytes() for path in files)


def test_a_fresh_clone_sees_the_teams_runs_and_rolls_the_last_back(team):
    alice = deploy(team.clone("alice"), 1, 2)
    bob = team.clone("bob", *version(2))
    assert bob.history() == [(2, "completed"), (1, "completed")]
    assert bob.roll_back(whole_run=True) == {"a": "restored", "b": "restored"}
    assert bob.inputs() == {"a": 1, "b": 1}
    assert alice.history()[0] == (2, "rolled back")
    assert "has been rolled back" in alice.do(commands.Rollback(approval="yes", whole_run=True))


def test_records_go_by_the_deployment_and_not_by_where_the_stages_file_is(team):
    deploy(team.clone("alice"), 1, 2)
    bob = team.clone("bob", *version(2))
    (bob.root / "infra").mkdir()
    for file in bob.root.glob("*.tf"):
        file.rename(bob.root / "infra" / file.name)
    bob.write("other/main.tf", data("c"))
    bob.stages(team.settings, one={"targets": "a", "dir": "infra"}, two={"targets": "rest", "dir": "infra"})
    assert bob.roll_back(whole_run=True) == {"a": "restored", "b": "restored"}
    assert {result.root for result in bob.events(events.Undone)[0].results} == {"infra"}
    assert team.clone("carol").history()[0] == (2, "rolled back")


def test_another_state_has_records_of_its_own(team):
    deploy(team.clone("alice"), 1)
    bob = team.clone("bob")
    (bob.root / "backend.tf").unlink()
    assert bob.history() == []


def test_a_colleague_resumes_a_failed_run_with_its_variables_and_owed_replacements(team, monkeypatch):
    def blocks(*more):
        triggered = lifecycle("replace_triggered_by = [terraform_data.a]")
        user = data("b", triggered, *["depends_on = [terraform_data.c]"] * len(more))
        return 'variable "n" { default = 1 }', data("a", input="var.n"), user, *more

    alice = team.clone("alice", *blocks())
    alice.apply()
    old = alice.state()["b"]["id"]
    alice.configure(*blocks(failing := data("c", fails_while("down"))))
    alice.signal("down")
    alice.inputs_given = (Source({"n": "2"}),)
    alice.apply(code=1)
    alice.clear("down")
    bob = team.clone("bob", *blocks(failing))
    bob.apply()
    assert bob.history() == [(2, "completed"), (1, "completed")]
    assert bob.inputs()["a"] == "2" and bob.state()["b"]["id"] != old


def test_local_history_is_carried_over_and_encrypted_when_records_is_first_set(team, monkeypatch):
    monkeypatch.delenv(KEY)
    alice = deploy(team.clone("alice", records=None), 1, 2)
    monkeypatch.setenv(KEY, PASSPHRASE)
    alice.stages(team.settings, one="a", two="rest")
    alice.history()
    bob = team.clone("bob", *version(2))
    assert bob.history() == [(2, "completed"), (1, "completed")]
    assert bob.roll_back(whole_run=True) == {"a": "restored", "b": "restored"}
    assert not list((alice.store.base / "records").glob("**/checkpoints"))


@pytest.mark.parametrize("first_to_share", ["older", "newer"])
def test_two_local_histories_are_put_in_the_order_of_the_state(team, first_to_share):
    older = deploy(team.clone("older", records=None), 1, 2, 3)
    newer = team.clone("newer", *version(3), records=None)
    deploy(newer, 3, 4)
    for stack in (older, newer) if first_to_share == "older" else (newer, older):
        stack.stages(team.settings, one="a", two="rest")
        stack.history()
    carol = team.clone("carol", *version(4))
    assert len(carol.history()) == len(older.history()) == 5
    assert carol.roll_back(whole_run=True) == {"a": "restored", "b": "restored"}
    assert carol.inputs() == {"a": 3, "b": 3}


def test_a_store_that_has_gone_is_made_afresh_only_when_asked(team):
    alice = deploy(team.clone("alice"), 1, 2)
    team.lose_records()
    said = alice.apply(code=3)
    assert "had records, and now has none" in said and not team.records.exists()
    Path(said.rpartition("delete ")[2].removesuffix(").")).unlink()
    alice.history()
    assert team.clone("bob").history() == [(2, "completed"), (1, "completed")]


def test_a_plan_here_does_not_hide_a_colleagues_later_run(team):
    alice, bob = deploy(team.clone("alice"), 1), team.clone("bob")
    for _ in range(3):
        bob.do(commands.Plan())
    deploy(alice, 2)
    bob.history()
    assert bob.store.latest_job().id == alice.store.latest_job().id


def test_no_address_or_secret_can_be_read_from_a_blob_or_its_name(team):
    variable = f'variable "password" {{\n  default = "{SECRET}"\n  sensitive = true\n}}'
    alice = team.clone("alice", variable, data("a", input="var.password"), data("payroll"))
    alice.apply()
    shared, local = everything_in(team.records), everything_in(alice.store.base)
    for word in (SECRET, "payroll", "terraform_data", "journal", "main.tf", alice.store.latest_job().id):
        assert word.encode() not in shared
    assert SECRET.encode() not in local
    assert b"payroll" not in everything_in(alice.store.base / "encrypted")


@pytest.mark.parametrize("harm", ["altered", "swapped"])
def test_no_harmed_blob_is_ever_used(team, harm):
    alice = deploy(team.clone("alice"), 1, 2)
    files, state, refusals = team.files(), alice.state_file.read_bytes(), 0
    saved = {file: file.read_bytes() for file in files}
    for position, file in enumerate(files):
        content = saved[file]
        file.write_bytes(
            {
                "altered": content[:-1] + (bytes([content[-1] ^ 1]) if position % 2 else b""),
                "swapped": saved[files[position - 1]],
            }[harm]
        )
        bob = team.clone(f"bob{position}", *version(2))
        said = bob.do(commands.Rollback(approval="yes", whole_run=True), ANY)
        is_back = bob.inputs() == {"a": 1, "b": 1}
        assert is_back or any(word in said for word in ("altered", "wrong key", "not restored")), said
        assert set(bob.inputs().values()) <= {1, 2}
        refusals += not is_back
        for path in set(team.files()) - saved.keys():
            path.unlink()
        for path, content in saved.items():
            path.write_bytes(content)
        alice.state_file.write_bytes(state)
    assert refusals >= 8


@pytest.mark.parametrize(("key", "said"), [("wrong", "is the wrong key"), ("", f"Set {KEY}")])
@pytest.mark.parametrize("records", ["shared", "local"])
def test_a_wrong_or_missing_key_says_so_and_changes_nothing(team, monkeypatch, key, said, records):
    alice = deploy(team.clone("alice", **{"records": None} if records == "local" else {}), 1)
    folders = alice.store.base / "encrypted", team.records
    before = list(map(everything_in, folders))
    monkeypatch.setenv(KEY, key)
    alice.configure(*version(2))
    assert said in alice.apply(code=3)
    assert alice.inputs() == {"a": 1, "b": 1}
    assert list(map(everything_in, folders)) == before


def test_a_pasted_passphrase_may_have_a_newline_or_another_unicode_form(team, monkeypatch):
    monkeypatch.setenv(KEY, "cl\u00e9 secr\u00e8te")
    deploy(team.clone("alice"), 1)
    monkeypatch.setenv(KEY, "cle\u0301 secre\u0300te\n")
    assert team.clone("bob").history() == [(1, "completed")]


def test_a_shared_folder_needs_a_key_too(team, monkeypatch):
    monkeypatch.delenv(KEY)
    alice = team.clone("alice")
    assert "openssl rand" in alice.apply(code=3)
    assert not team.records.exists() and alice.state() == {}


def test_a_colleagues_change_of_key_carries_over_to_local_checkpoints(team, monkeypatch):
    alice, bob = deploy(team.clone("alice"), 1, 2), team.clone("bob")
    TeamRecords(load(str(bob.root / "stages.yaml")), bob.engines).team.shared.change_key(b"new")
    with pytest.raises(Refused, match="wrong key"):
        alice.history()
    monkeypatch.setenv(KEY, "new")
    assert alice.roll_back(whole_run=True) == {"a": "restored", "b": "restored"}


def test_a_shared_folder_gives_its_permissions_to_what_is_in_it(team):
    team.records.mkdir()
    team.records.chmod(0o770)
    deploy(team.clone("alice"), 1)
    assert {stat.S_IMODE(path.stat().st_mode) for path in team.records.rglob("*")} == {0o770, 0o660}


@pytest.mark.parametrize("records", ["shared", "local"])
def test_keep_runs_prunes_journals_and_blobs_but_not_what_a_kept_run_needs(team, records):
    settings = {"keep_runs": 2} | ({"records": None} if records == "local" else {})
    alice = deploy(team.clone("alice", **settings), 1, 2, 3, 4)
    sizes = len(team.files()), len(list(alice.store.base.rglob("encrypted/**/*")))
    deploy(alice, 5, 6, 7)
    assert (len(team.files()), len(list(alice.store.base.rglob("encrypted/**/*")))) == sizes
    stack = alice if records == "local" else team.clone("bob", *version(7), **settings)
    assert stack.history() == [(7, "completed"), (6, "completed")]
    deploy(stack, 7, 7, 7)
    assert [number for number, _ in stack.history()] == [10, 9, 7]
    stack.do(commands.Rollback(approval="ask", whole_run=True), answers=[True])
    assert stack.inputs() == {"a": 6, "b": 6}


def test_colleagues_return_to_any_kept_run_and_forwards_again(team):
    deploy(team.clone("alice", keep_runs=3), 1, 2, 3, 4)
    bob, carol = (team.clone(name, *version(4), keep_runs=3) for name in ("bob", "carol"))
    assert "have been pruned" in bob.do(commands.Rollback(approval="yes", to_run=1), code=3)
    assert bob.roll_back(to_run=2) == {"a": "restored", "b": "restored"}
    assert bob.inputs() == {"a": 2, "b": 2}
    carol.roll_back(to_run=3)
    assert carol.inputs() == {"a": 3, "b": 3}


def test_the_policy_judges_a_return_to_a_run(team):
    deploy(team.clone("alice"), 1, 2, 3)
    bob = team.clone("bob", *version(3), policy='test "$TFSTAGES_COMMAND" != rollback')
    assert "policy" in bob.do(commands.Rollback(approval="yes", allow_wider=True, to_run=1), code=3)
    assert bob.inputs() == {"a": 3, "b": 3}


def test_changing_one_stores_key_leaves_a_second_stages_file_its_own(team, monkeypatch):
    alice = deploy(team.clone("alice"), 1)
    alice.stages({"records": f"{team.records}-2"}, file="other.yaml", all="rest")
    alice.file = "other.yaml"
    alice.apply()
    records = TeamRecords(load(str(alice.root / "stages.yaml")), alice.engines)
    records.team.shared.change_key(b"new")
    records.store.blobs.change_key(b"new")
    alice.apply()
    alice.file = "stages.yaml"
    monkeypatch.setenv(KEY, "new")
    alice.apply()


def test_yes_does_not_undo_a_good_run_from_a_clone_of_a_commit_that_no_run_deployed(team):
    alice = team.clone("alice", *version(1))
    alice.commit()
    deploy(alice, 1)
    bob = team.clone("bob", *version(2))
    bob.commit()
    assert bob.roll_back(code=3) == {}
    assert "No run is on record for the commit" in bob.message and bob.inputs() == {"a": 1, "b": 1}
