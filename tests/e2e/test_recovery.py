import json
import shlex
import subprocess
from pathlib import Path

import pytest

from support.backends import use_backend
from support.stack import ENCRYPTION, TFSTAGES, data, held_until, run_on_create, traced, wait_until
from support.terminal import Terminal
from support.tools import unavailable
from tfstages.model import events


def start_and_hold(stack):
    stack.configure(
        data("early", traced("early")),
        data("slow", held_until("go"), traced("slow"), depends_on="[terraform_data.early]"),
        data("later"),
    )
    stack.stages(one="early slow", two="later")
    stack.apply("--detach")
    stack.wait_for_signal("go-reached")


def kill_runner(stack):
    stack.runner().kill()
    wait_until(lambda: not stack.store.live_job(), "the runner to die")


def unlock(stack):
    with Terminal.of(stack, "recover", columns=120, lines=50) as terminal:
        terminal.wait_for("Type unlock")
        terminal.type("unlock\r")
        return terminal.wait_for_exit()


def test_an_engine_that_outlives_its_runner_is_picked_up(stack):
    start_and_hold(stack)
    kill_runner(stack)
    with stack.store.latest_job().journal.open("ab") as journal:
        journal.write(b'{"type":"progress","root":"","addr')
    assert stack.json("status")["outcome"] == "interrupted"
    for command in ("apply", "retry", "rollback", "destroy"):
        assert "tfstages recover" in stack.run(command, "--yes", code=3).stderr

    recovery = stack.start("recover", "--yes")
    wait_until(lambda: stack.board().waiting, "recover to wait for the engine")
    stack.signal("go")
    assert "had finished" in stack.finish(recovery).stdout
    assert stack.roll_back("terraform_data.slow") == {"slow": "removed"}
    stack.apply()
    assert stack.trace() == ["+early", "+slow", "-slow", "+slow"]
    stack.assert_converged()
    assert "Nothing to recover" in stack.run("recover").stdout


@pytest.mark.fake_engine
def test_a_runner_killed_at_a_review_only_needs_closing(one_stack):
    stack = one_stack
    stack.configure(data("a"))
    stack.stages(one="a")
    stack.run("apply", "--detach")
    stack.next_review()
    kill_runner(stack)
    stack.run("logs", "--follow", code=1)
    stack.run("recover")
    stack.apply()
    assert not list(stack.store.base.rglob("*.tfplan"))


def test_after_a_reboot_what_the_state_lacks_is_listed_with_import_blocks(stack, http_backend):
    use_backend(stack, http_backend.block())
    start_and_hold(stack)
    wait_until(lambda: stack.board().rows["", "terraform_data.early"].status == "done")
    kill_runner(stack)
    stack.close()
    wait_until(lambda: not stack.processes())
    assert stack.state() == {}

    result = stack.run("recover", "--yes", code=3)
    assert "terraform_data.early: was created" in result.stdout
    assert "terraform_data.slow: was being created" in result.stdout
    assert http_backend.lock, "--yes must never unlock"
    assert unlock(stack) == 0
    assert http_backend.lock is None

    stack.write("imports.tf", result.stdout[result.stdout.index("import {") : result.stdout.index("}\n") + 2])
    stack.signal("go")
    stack.apply()
    assert "may have made this already" in stack.reviewed()["slow"].warning
    assert stack.trace() == ["+early", "+slow"]
    stack.assert_converged()


def test_an_engine_killed_under_a_live_runner_blocks_changes_until_acknowledged(stack, postgres):
    use_backend(stack, postgres.block(postgres.new_database()))
    start_and_hold(stack)
    stack.process(stack.engine_path, "apply").kill()
    assert stack.wait_for_end().code == 1
    assert "terraform_data.early" in stack.apply(code=3).stderr
    stack.run("recover", code=3)
    stack.apply(code=3)
    stack.run("recover", "--yes")
    stack.signal("go")
    stack.apply()


@pytest.mark.parametrize("variant", ["plain", "emergency dump", pytest.param("encrypted", marks=pytest.mark.long)])
def test_a_state_that_could_not_be_written_is_kept_and_pushed_later(make_stack, engine_name, http_backend, variant):
    encrypted = variant == "encrypted"
    stack = make_stack("tofu" if encrypted else engine_name)
    use_backend(stack, http_backend.block() + ENCRYPTION * encrypted)
    if encrypted:
        stack.env["TFSTAGES_RECORDS_KEY"] = "a passphrase for the records"
    if variant == "emergency dump":
        (stack.root / "errored.tfstate").mkdir()
    start_and_hold(stack)
    http_backend.is_down = True
    stack.signal("go")
    assert stack.wait_for_end().code == 1
    assert stack.run("status").stdout.startswith("The state could not be written")
    assert '"lineage"' not in stack.run("logs").stdout
    assert "could not be written" in stack.apply(code=3).stderr
    stack.run("recover", "--yes", code=1)

    http_backend.is_down, http_backend.lock = False, None
    stack.apply(code=3)
    stack.run("recover", "--yes")
    assert set(stack.state()) == {"early", "slow"}
    stack.apply()
    assert stack.trace() == ["+early", "+slow"]
    assert set(stack.roll_back("--run").values()) == {"removed"}


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param("empty", marks=pytest.mark.fake_engine),
        pytest.param("missing", marks=pytest.mark.fake_engine),
        "malformed",
        pytest.param("another lineage", marks=pytest.mark.fake_engine),
    ],
)
def test_a_lost_state_never_leads_to_creating_everything_again_unnoticed(stack, damage):
    stack.configure(data("a", traced("a")))
    stack.stages(one="a")
    stack.apply()
    file = stack.root / "terraform.tfstate"
    whole = file.read_text()
    foreign = json.dumps(json.loads(whole) | {"lineage": "another", "resources": []})
    file.write_text({"empty": "", "malformed": whole[:100]}.get(damage, foreign))
    if damage == "missing":
        file.unlink()
    stack.apply(code=3)
    stack.run("plan", code=3)
    backups = stack.run("recover", "--yes", code=3).stdout
    assert stack.trace() == ["+a"]

    backup = next(line.rpartition(": ")[2] for line in backups.splitlines() if line.startswith("  serial"))
    file.write_text(Path(backup).read_text())
    assert "No changes" in stack.apply().stdout

    file.unlink()
    stack.run("recover", "--reset", code=3)
    stack.run("recover", "--reset", "--yes")
    stack.apply()
    assert stack.trace() == ["+a"]


@pytest.mark.fake_engine
def test_a_state_emptied_by_a_plain_destroy_is_pointed_out(one_stack):
    one_stack.configure(data("a"))
    one_stack.stages(one="a")
    one_stack.apply()
    one_stack.engine("destroy", "-auto-approve")
    assert "emptied outside tfstages" in one_stack.apply().stdout


def test_a_lock_is_shown_and_waited_for(stack, http_backend):
    use_backend(stack, http_backend.block())
    stack.configure(data("a"))
    stack.stages({"lock_timeout": "0s"}, one="a")
    http_backend.hold_lock("ops@bastion")
    assert "locked by ops@bastion (apply) since 2026-01-02" in stack.apply(code=3).stderr

    stack.stages({"lock_timeout": "2m"}, one="a")
    with Terminal.of(stack, "apply", "--yes") as terminal:
        terminal.wait_for("s left. The state is locked by ops@bastion")
        http_backend.lock = None
        assert terminal.wait_for_exit() == 0
    assert set(stack.state()) == {"a"}


def test_a_pg_lock_is_not_blamed_on_the_caller(stack, postgres):
    use_backend(stack, postgres.block(postgres.new_database()))
    stack.configure(data("slow", held_until("go")))
    stack.stages({"lock_timeout": "0s"}, one="slow")
    with subprocess.Popen(
        [stack.engine_path, "apply", "-auto-approve"], cwd=stack.root, env=stack.env, stdout=subprocess.DEVNULL
    ):
        stack.wait_for_signal("go-reached")
        refusal = stack.apply(code=3).stderr
        stack.signal("go")
    assert "a database session that pg does not name" in refusal


def test_a_full_disk_stops_the_run_before_the_next_apply(one_stack):
    stack = one_stack
    small_disk = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if subprocess.run(["sh", "-c", shlex.join([*small_disk, "true"])], capture_output=True).returncode:
        unavailable("mount namespaces are not available")
    fill = run_on_create("head -c 30000000 /dev/zero > .tfstages/filler")
    stack.configure(data("a", fill), data("b"))
    stack.stages(one="a", two="b")
    (stack.root / ".tfstages").mkdir()
    script = f"mount -t tmpfs -o size=48m tmpfs .tfstages && {shlex.quote(TFSTAGES)} apply --yes"
    result = subprocess.run([*small_disk, script], cwd=stack.root, env=stack.env, capture_output=True, text=True)
    assert (result.returncode, set(stack.state())) == (3, {"a"}), result.stderr
    assert "is full" in result.stderr

    stack.configure(data("a", run_on_create("cat /dev/zero > .tfstages/filler; true"), triggers_replace="1"), data("b"))
    result = subprocess.run([*small_disk, script], cwd=stack.root, env=stack.env, capture_output=True, text=True)
    assert result.returncode in (1, 3)
    assert {name: found["triggers_replace"] for name, found in stack.state().items()} == {"a": 1}
    assert "Traceback" not in result.stderr
    assert "space" in result.stderr or "is full" in result.stderr, result.stderr


def test_history_and_report_tell_what_happened(one_stack):
    stack = one_stack
    stack.configure(data("a", for_each='toset(["x|`y`"])'), data("bad", run_on_create("echo '# boom <b>'; exit 1")))
    stack.stages(one="a", two="bad")
    commit = stack.commit()
    stack.apply(code=1)
    stack.roll_back()
    (run,) = stack.json("history")
    assert (run["run"], run["commit"], run["outcome"]) == (1, commit, "partly rolled back")
    assert run["user"] == stack.events(events.JobStarted)[0].user
    assert run["seconds"] > 0
    assert commit[:7] in stack.run("history").stdout
    assert "# boom" in stack.run("logs", "1").stdout

    report = stack.run("report", "1").stdout
    assert '| `` terraform_data.a["x\\|`y`"] `` | `one` | created | done |' in report
    assert "    terraform_data.bad: removed" in report
    assert all(line.startswith("    ") for line in report.splitlines() if "boom" in line)
    document = stack.json("report")
    assert document["errors"][0]["address"] == "terraform_data.bad"
    assert document["rollbacks"][0]["results"][0]["outcome"] == "removed"
    stack.run("report", "7", code=2)
