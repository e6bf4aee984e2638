"""`backup` runs once for each object that holds data, before whichever command destroys it."""

import json
import shlex
import sys
import threading
from pathlib import Path

import pytest
from msgspec import structs

from support import approving
from support.estates import Estate, output, variable
from support.stack import data, fails_while, lifecycle, short, wait_until
from tfstages.config.load import load
from tfstages.model import commands, events
from tfstages.model.errors import BadInput
from tfstages.render import present
from tfstages.render.comment import comment

SAID = "The `backup` command runs first."
# Notes all that a backup is given, and whether its object is still in the state. It fails on the signal `full`.
SPY = """
import json, os, pathlib, sys
file, signals = pathlib.Path(os.environ["TFSTAGES_VALUES_JSON"]), pathlib.Path(os.environ["SIGNALS"])
values = json.loads(file.read_text())
seen = {name: value for name, value in os.environ.items() if name.startswith(("TFSTAGES_", "TF_OUTPUT_"))}
seen |= {"values": values, "mode": file.stat().st_mode & 0o777, "folder": os.getcwd()}
seen["exists"] = values["id"] in pathlib.Path("terraform.tfstate").read_text()
with open(signals / "backups", "a") as log:
    print(json.dumps(seen), file=log)
sys.exit("no space left" if (signals / "full").exists() else 0)
"""
BACKUP = shlex.join([sys.executable, "-S", "-c", SPY])
KEYS = {"holds_data": "terraform_data.db*", "backup": BACKUP}
APP = data("app", input='"old"')
DB = data("db", input='"shop"')


def backups(stack):
    """Returns the backups since the last call, each of which must have found its object still there."""
    file = stack.signals / "backups"
    made = [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []
    file.unlink(missing_ok=True)
    assert all(one["exists"] for one in made)
    return made


def backed_up(stack):
    return [short(one["TFSTAGES_ADDRESS"]) for one in backups(stack)]


def reviews(stack):
    return [event.review for event in stack.events(events.ReviewOpened)]


@pytest.fixture
def deployed(fake):
    """The last run made `db`, beside `app`."""
    fake.stages(KEYS, all="rest")
    for blocks in ([APP], [APP, DB]):
        fake.configure(*blocks)
        fake.apply()
    assert backups(fake) == []
    return fake


LOSING = {"approval": "yes", "allow_data_loss": True}
WAYS_TO_LOSE = {
    "deletion": ([APP], commands.Apply(approval="yes")),
    "replacement": ([APP, data("db", input='"other"', triggers_replace=2)], commands.Apply(approval="yes")),
    "taint": ([APP, DB], commands.Retry(addresses=("terraform_data.db",), taint=True, **LOSING)),
    "destroy": ([APP, DB], commands.Destroy(approval="yes")),
    "rollback": ([APP, DB], commands.Rollback(whole_run=True, **LOSING)),
    "return to a run": ([APP, DB], commands.Rollback(to_run=1, **LOSING)),
}


@pytest.mark.parametrize(("blocks", "command"), WAYS_TO_LOSE.values(), ids=WAYS_TO_LOSE)
def test_every_command_backs_up_first_and_stops_if_that_fails(deployed, blocks, command):
    before = deployed.state()
    deployed.configure(*blocks)
    deployed.signal("full")
    assert "exited with code 1 for terraform_data.db, so this step was not applied" in deployed.do(command, code=1)
    assert "no space left" in deployed.events(events.Problem)[0].detail
    assert deployed.state() == before and backed_up(deployed) == ["db"]

    deployed.clear("full")
    deployed.do(command)
    (made,) = backups(deployed)
    assert (made["values"]["id"], made["values"]["input"]) == (before["db"]["id"], "shop")
    assert (made["TFSTAGES_TYPE"], made["folder"]) == ("terraform_data", str(deployed.root))
    assert deployed.state().get("db", {}).get("id") != before["db"]["id"]
    assert [short(change.address) for change in reviews(deployed)[0].changes if change.runs_backup] == ["db"]


def test_a_plan_and_its_comment_say_so_and_neither_they_nor_a_declined_review_run_it(deployed):
    deployed.configure(APP)
    deployed.do(commands.Plan())
    board = deployed.board()
    assert next(present.review_lines(board.previews[0])).text.endswith(SAID)
    assert SAID in comment(board).partition("<details")[0]
    deployed.do(commands.Apply(), code=3, answers=[False])
    assert backups(deployed) == []
    deployed.stages({"holds_data": KEYS["holds_data"]}, all="rest")
    deployed.do(commands.Plan())
    assert SAID not in comment(deployed.board())


def test_it_does_not_stand_in_for_consent(deployed):
    assert deployed.roll_back(whole_run=True, code=1) == {"db": "not restored"}
    assert backups(deployed) == []


def test_an_update_is_not_backed_up(deployed):
    deployed.configure(data("db", input='"other"'))
    deployed.apply()
    assert backups(deployed) == []


def test_all_of_a_steps_objects_are_backed_up_before_any_goes_and_their_keys_stay_text(fake):
    keys = ["a b", "$(touch injected)"]
    fake.stages(KEYS | {"backup": [BACKUP, "test ! -e $SIGNALS/second"]}, all="rest")
    fake.configure(data("db", for_each=f"toset({json.dumps(keys)})"))
    fake.apply()
    fake.signal("second")
    fake.do(commands.Destroy(approval="yes"), code=1)
    assert len(backups(fake)) == 1 and len(fake.state()) == 2
    fake.clear("second")
    fake.do(commands.Destroy(approval="yes"))
    assert sorted(backed_up(fake)) == sorted(f'db["{key}"]' for key in keys)
    assert not (fake.root / "injected").exists()


@pytest.mark.parametrize("code", [0, 1])
def test_the_values_file_is_private_and_short_lived_and_its_secrets_are_masked(fake, code):
    is_gone = 'test ! -e "$(cat $SIGNALS/path)"'
    prints = f'echo "$TFSTAGES_VALUES_JSON" > $SIGNALS/path; cat "$TFSTAGES_VALUES_JSON"; exit {code}'
    fake.stages(KEYS | {"backup": [BACKUP, prints, is_gone]}, all="rest")
    fake.configure(approving.secret("swordfish-42"), data("db", input="var.word"))
    fake.apply()
    fake.do(commands.Destroy(approval="yes"), code=code)
    (made,) = backups(fake)
    assert (made["mode"], made["values"]["input"]) == (0o600, "swordfish-42")
    assert not Path(made["TFSTAGES_VALUES_JSON"]).exists()
    journal = fake.store.latest_job().journal.read_text()
    assert made["values"]["id"] in "".join(line.text for line in fake.events(events.Log))
    assert "swordfish-42" not in journal


@pytest.mark.parametrize("name", ["deletion", "taint", "destroy", "rollback"])
def test_a_plan_that_the_backup_outlasts_is_made_again_with_no_second_backup_or_question(deployed, name):
    blocks, command = WAYS_TO_LOSE[name]
    deployed.stages(KEYS | {"plan_max_age": 0}, all="rest")
    deployed.configure(*blocks)
    is_fresh = []

    def note():
        if (log := deployed.signals / "backups").exists():
            plans = deployed.store.latest_job().control.scratch.glob("*.tfplan")
            is_fresh.append(max(file.stat().st_mtime_ns for file in plans) >= log.stat().st_mtime_ns)

    deployed.engines.before_apply = note
    deployed.do(structs.replace(command, approval="ask"), answers=[True])
    assert backed_up(deployed) == ["db"]
    assert is_fresh[0]


def test_a_state_that_changes_during_the_backup_is_planned_again(deployed):
    deployed.configure(APP)

    def once():
        deployed.engines.before_apply = None
        deployed.edit_state(lambda found: None)

    deployed.engines.before_apply = once
    deployed.apply()
    assert backed_up(deployed) == ["db"] and set(deployed.state()) == {"app"}


def test_a_timeout_applies_nothing(deployed):
    deployed.stages(KEYS | {"backup": {"command": "sleep 60", "timeout": "50ms"}}, all="rest")
    assert "timed out" in deployed.do(commands.Destroy(approval="yes"), code=1)
    assert set(deployed.state()) == {"app", "db"}


def test_a_cancel_applies_nothing_even_if_the_command_then_exits_0(deployed):
    deployed.stages(KEYS | {"backup": "trap 'exit 0' TERM; touch $SIGNALS/begun; sleep 60 & wait"}, all="rest")

    def cancel():
        wait_until((deployed.signals / "begun").exists)
        deployed.store.latest_job().control.cancel()

    (operator := threading.Thread(target=cancel)).start()
    deployed.do(commands.Destroy(approval="yes"), code=130)
    operator.join()
    assert set(deployed.state()) == {"app", "db"}


def test_a_deposed_object_is_backed_up_with_its_own_values(fake):
    def configure(version):
        first = lifecycle("create_before_destroy = true")
        fake.configure(data("db", first, fails_while("broken"), input=version, triggers_replace=version))

    fake.stages(KEYS, all="rest")
    configure(1)
    fake.apply()
    configure(2)
    fake.signal("broken")
    fake.apply(code=1)
    assert [one["values"]["input"] for one in backups(fake)] == [1]
    fake.do(commands.Destroy(approval="yes"))
    made = {one["values"]["input"]: one for one in backups(fake)}
    assert made[1]["TFSTAGES_DEPOSED"] and not made[1]["TFSTAGES_CREATION_FAILED"]
    assert made[2]["TFSTAGES_CREATION_FAILED"] == "1" and not made[2]["TFSTAGES_DEPOSED"]


def test_a_failed_creation_is_backed_up_only_by_a_later_job(fake):
    fake.stages(KEYS, all={"targets": "rest", "retry": {"attempts": 2, "delay": 0}})
    fake.configure(data("db", fails_while("broken")))
    fake.signal("broken")
    fake.apply(code=1)
    assert len(fake.steps()) == 2 and backups(fake) == []
    assert not any(change.runs_backup for review in reviews(fake) for change in review.changes)
    fake.clear("broken")
    fake.apply()
    assert [one["TFSTAGES_CREATION_FAILED"] for one in backups(fake)] == ["1"]


@pytest.mark.parametrize("is_full", [False, True])
def test_on_failure_backs_up_what_it_removes(fake, is_full):
    fake.stages(KEYS, all={"targets": "rest", "on_failure": "rollback"})
    fake.configure(DB, data("db_broken", fails_while("broken"), input="terraform_data.db.id"))
    fake.signal("broken")
    if is_full:
        fake.signal("full")
    fake.apply(code=1)
    assert backed_up(fake) == ["db"]
    assert ("db" in fake.state()) == is_full


def test_a_rollback_gives_the_outputs_from_before_it_began(fake):
    fake.stages(KEYS, all="rest")
    fake.configure(APP, output("host", '"old"'))
    fake.apply()
    uses_db = data("app", input="terraform_data.db.id")
    fake.configure(uses_db, DB, output("host", "terraform_data.db.id"), output("name", "terraform_data.db.input"))
    fake.apply()
    identity = fake.state()["db"]["id"]
    fake.configure(APP, output("host", '"old"'))
    fake.roll_back(whole_run=True, allow_data_loss=True)
    (made,) = backups(fake)
    assert (made["TF_OUTPUT_host"], made["TF_OUTPUT_name"], made["folder"]) == (identity, "shop", str(fake.root))


def test_an_apply_gives_the_outputs_of_its_earlier_stages(fake):
    fake.stages(KEYS, first="app", second="rest")
    for version in (1, 2):
        blocks = data("app", input=version), data("db", triggers_replace=version)
        fake.configure(*blocks, output("tunnel", "terraform_data.app.output"))
        fake.apply()
    assert [(one["TF_OUTPUT_tunnel"], one["TFSTAGES_STAGE"]) for one in backups(fake)] == [("2", "second")]


def test_in_a_graph_each_runs_in_its_own_root_and_a_failure_keeps_what_that_root_needs(fake):
    estate = Estate(fake)
    estate.configure("net", data("db"), output("id", '"net"'))
    estate.configure("shop", variable("net"), data("db", input="var.net"), output("id", '"shop"'))
    estate.stages(KEYS, net={}, shop={"inputs": {"net": "net.id"}})
    estate.run("apply", code=0)
    fake.signal("full")
    estate.run("destroy", code=1)
    assert set(estate.state()) == {"net.db", "shop.db"} and len(backups(fake)) == 1
    fake.clear("full")
    estate.run("destroy", code=0)
    made = [(Path(one["folder"]).name, one["TF_OUTPUT_id"]) for one in backups(fake)]
    assert made == [("net", "net"), ("shop", "shop")]  # The second may live in the first.


def test_a_dump_in_the_configurations_folder_stays_out_of_the_records(deployed):
    deployed.stages(KEYS | {"backup": "seq 100000 > db.dump", "checkpoint_limit": "100KB"}, all="rest")
    for blocks in ([APP], [data("app", input='"new"')]):
        deployed.configure(*blocks)
        deployed.apply()
    assert (deployed.root / "db.dump").stat().st_size > 500_000
    assert "checkpoint_limit" not in str(reviews(deployed)[0].warnings)  # The dump would put a snapshot over it.


def test_an_approved_file_holds_the_apply_to_the_backup_that_was_reviewed(deployed):
    deployed.configure(APP)
    approving.review(deployed)
    deployed.stages({"holds_data": KEYS["holds_data"]}, all="rest")
    assert "the `backup` of stage all was" in approving.refused(deployed)
    deployed.stages(KEYS, all="rest")
    approving.apply(deployed)
    assert backed_up(deployed) == ["db"]


@pytest.mark.parametrize("word", [True, "yes", ["Off"]])
def test_a_switch_is_not_taken_for_a_command(fake, word):
    fake.configure(DB)
    fake.stages({"backup": word}, all="rest")
    with pytest.raises(BadInput, match="backup is not a switch"):
        load(str(fake.root / fake.file))
