"""Colleagues in separate clones, with the state and the records in one S3 bucket on moto.

The backend has no lock of its own here, so only the lease keeps two runs apart.
"""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.bucket import KEYS, serving_bucket
from support.stack import data, held_until, run_on_create, wait_until
from support.terminal import Terminal
from tfstages.records.blobs.bucket import BucketBlobs
from tfstages.store.shared.lease import Holder, Lease
from tfstages.terraform.backend import Backend
from tfstages.terraform.bucket_access import options_for

CASES = 2
SECRET = "hunter2-hunter2"
PASSWORD = f'variable "password" {{\n  default = "{SECRET}"\n  sensitive = true\n}}'


@pytest.fixture
def bucket():
    with serving_bucket() as served:
        yield served


@pytest.fixture
def clone(bucket, make_stack, engine_name):
    made = []

    def make(name, *blocks, backend=(), env=KEYS):
        made.append(stack := make_stack(engine_name, name))
        stack.signals = made[0].signals
        stack.env |= bucket.env | env
        stack.write("backend.tf", bucket.backend(*backend))
        stack.configure(*(block.replace("$SIGNALS", str(stack.signals)) for block in blocks))
        stack.stages({"records": bucket.url, "lease_timeout": "2s"}, one="a", two="rest")
        return stack

    return make


def inputs(stack):
    stack.engine("init")
    return stack.inputs()


@pytest.mark.long
def test_ci_deploys_and_a_fresh_clone_with_a_profile_and_a_role_rolls_back(clone, bucket):
    leak = run_on_create("echo key=$TFSTAGES_RECORDS_KEY.")
    ci = clone("ci", PASSWORD, data("a", leak, input=1), data("payroll", input="var.password"))
    assert "key=." in ci.apply().text
    ci.configure(*(blocks := (PASSWORD, data("a", input=2), data("payroll", input="var.password"))))
    bucket.fault = "slow"
    ci.apply()
    bucket.fault = None
    stored = b"".join(key.encode() + content for key, content in bucket.objects().items())
    assert not any(word.encode() in stored for word in (SECRET, "payroll", "terraform_data", "journal"))

    role = 'assume_role = { role_arn = "arn:aws:iam::123456789012:role/on-call" }'
    laptop = clone("laptop", *blocks, backend=['profile = "work"', role], env={})
    (aws := laptop.folder / "home" / ".aws").mkdir()
    (aws / "credentials").write_text("[work]\naws_access_key_id = mine\naws_secret_access_key = mine\n")
    bucket.signers.clear()
    assert "wrong key" in laptop.run("history", code=3, env={"TFSTAGES_RECORDS_KEY": "guess"}).stderr
    assert "TFSTAGES_RECORDS_KEY" in laptop.run("rollback", "--yes", code=3, env={"TFSTAGES_RECORDS_KEY": ""}).stderr
    assert [run["run"] for run in laptop.json("history")] == [2, 1]
    assert "terraform_data.a" in laptop.run("report").stdout
    assert "Creation complete" in laptop.run("logs", "1").stdout

    ci.run("rekey", env={"TFSTAGES_NEW_RECORDS_KEY": "the next one"})
    bucket.signers.clear()
    assert "wrong key" in laptop.run("rollback", "--yes", code=3).stderr
    assert laptop.roll_back(env={"TFSTAGES_RECORDS_KEY": "the next one"}) == {"a": "restored"}
    assert bucket.signers and all(key.startswith("ASIA") for key in bucket.signers)
    assert inputs(ci)["a"] == 1


def test_a_colleague_watches_a_live_run_and_takes_over_once_it_is_killed(clone):
    alice = clone("alice", data("a", input=1), data("b", held_until("b")))
    bob = clone("bob", data("a", input=1), data("b"))
    alice.apply("--detach")
    alice.wait_for_signal("b-reached")
    assert re.search(r"@\S+ has been running apply since \d{4}-", bob.apply(code=3).stderr)
    assert "can be watched from here" in bob.run("cancel", code=3).stderr
    with Terminal.of(bob) as terminal:
        terminal.wait_for("read-only", "terraform_data.b", "running")
        terminal.press("a", "can only be watched")
        assert bob.json("status")["live"]
        alice.close()
        terminal.wait_for("recover", without=["read-only"])
    assert "terraform_data.b" in bob.run("recover", "--yes").text
    bob.apply()
    assert inputs(bob).keys() == {"a", "b"}
    assert [(run["run"], run["outcome"]) for run in alice.json("history")] == [(1, "completed")]


@pytest.mark.long
def test_nothing_is_applied_without_its_checkpoint_and_a_later_outage_is_made_up_for(clone, bucket):
    alice = clone("alice", data("a"), data("b", held_until("b")))
    running = alice.start("apply", "--detach")
    alice.finish(running)
    alice.next_review()
    bucket.fault = "refuses writes"
    alice.answer()
    end = alice.wait_for_end()
    assert end.code == 3 and "AccessDenied" in end.message and "not applied" in end.message
    assert inputs(alice) == {}

    bucket.fault = None
    running = alice.start("apply", "--yes")
    alice.wait_for_signal("b-reached")
    bucket.fault = "down"
    alice.signal("b")
    assert "the next command sends them" in alice.finish(running).stderr
    assert "only what this machine has" in alice.run("status").stderr
    bucket.fault = None
    assert "Sent 1 earlier job" in alice.run("status").stderr
    assert clone("bob", data("a"), data("b")).roll_back("--run") == {"a": "removed", "b": "removed"}


def test_of_two_runs_started_at_the_same_instant_one_applies(clone, seed, record_property):
    blocks = data("a", run_on_create("echo + >> $SIGNALS/trace"), held_until("a")), data("b")
    stacks = [clone(name, *blocks) for name in ("alice", "bob")]
    if seed % 2:  # Otherwise they also race to make the store.
        stacks[0].run("history")
        stacks[1].run("history")
    both = [stack.start("apply", "--yes", "--json") for stack in stacks]
    loser = wait_until(lambda: next((one for one in both if one.poll() is not None), None), "one to be refused")
    assert "holds the lease" in json.loads(stacks[0].finish(loser, code=3).stdout.splitlines()[-1])["message"]
    stacks[0].signal("a")
    stacks[0].finish(next(one for one in both if one is not loser))
    assert stacks[0].trace() == ["+"]
    record_property("two at once", {"one applied, and one was refused": 1})


def test_of_two_who_take_a_lease_at_once_one_gets_it_50_times(bucket):
    options = options_for(bucket.url, Backend("local", {}), KEYS | {"AWS_ENDPOINT_URL": bucket.endpoint})
    leases = [Lease(BucketBlobs(bucket.url, options), "shop") for _ in range(2)]
    barrier = threading.Barrier(2)

    def take(lease, job):
        seen = lease.holder()
        barrier.wait()
        return lease.take(seen, Holder(job, "apply", "someone", "somewhere", 0, job, 30))

    with ThreadPoolExecutor(2) as pool:
        for turn in range(50):
            won = list(pool.map(take, leases, (jobs := [f"{turn}-a", f"{turn}-b"])))
            assert sorted(won) == [False, True]
            leases[0].renew(jobs[won.index(True)], release=True)


@pytest.mark.fake_engine
def test_local_checkpoints_are_encrypted_and_a_copy_of_the_state_can_be_decrypted(one_stack):
    (stack := one_stack).configure(PASSWORD, data("a", input="var.password"))
    stack.stages(one="a")
    stack.apply()
    stack.env["TFSTAGES_RECORDS_KEY"] = "first"
    stack.configure(PASSWORD, data("a", input=2))
    stack.apply()
    files = [path for path in stack.store.base.rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in file.read_bytes() for file in files)
    stack.run("rekey", env={"TFSTAGES_NEW_RECORDS_KEY": "second"})
    stack.env["TFSTAGES_RECORDS_KEY"] = "second"
    assert stack.roll_back() == {"a": "restored"}

    (stack.root / "terraform.tfstate").unlink()
    (stack.root / "terraform.tfstate.backup").unlink()
    copy = re.search(r"serial \d+, 1 resource, .*: (\S+)", stack.run("recover", code=3).text)[1]
    assert SECRET in stack.run("decrypt", copy).stdout
