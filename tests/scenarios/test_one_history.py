"""A state has one history, whichever stages file, clone or store its runs were made through."""

import json
import random

import pytest

from support.colleagues import version
from support.fake_stack import kill
from support.stack import data
from tfstages.model import commands, events
from tfstages.records.blobs.encrypted import EncryptedBlobs
from tfstages.store import retention
from tfstages.terraform.backend import Backend


def deploy(stack, *numbers):
    for number in numbers:
        stack.configure(*version(number))
        stack.apply()
    return stack


def test_a_rollback_through_another_stages_file_is_about_the_newest_run(fake):
    for file in ("stages.yaml", "other.yaml"):
        fake.stages(file=file, all="rest")
    deploy(fake, 1)
    fake.file = "other.yaml"
    deploy(fake, 2)
    fake.file = "stages.yaml"
    assert fake.history() == [(2, "completed"), (1, "completed")]
    assert fake.roll_back(whole_run=True) == {"a": "restored", "b": "restored"}
    assert fake.inputs() == {"a": 1, "b": 1}


def test_another_file_may_have_another_label_for_the_root(fake):
    fake.write("app/main.tf", data("a", input=1))
    fake.write("main.tf", data("a", input=7))
    fake.stages(file="whole.yaml", first="rest", app={"targets": "rest", "dir": "app"})
    fake.stages({"dir": "app"}, all="rest")
    fake.file = "whole.yaml"
    fake.apply()
    fake.write("app/main.tf", data("a", input=2))
    fake.apply()
    fake.file = "stages.yaml"
    assert fake.roll_back(whole_run=True) == {"a": "restored"}
    (app,) = json.loads((fake.root / "app/terraform.tfstate").read_text())["resources"]
    assert app["instances"][0]["attributes"]["input"]["value"] == 1 and fake.inputs() == {"a": 7}


def test_history_follows_a_local_state_into_a_repository_and_another_folder(fake):
    fake.stages(all="rest")
    deploy(fake, 1, 2)
    fake.commit()
    deploy(fake, 3)
    fake.root = fake.root.rename(fake.root.with_name("moved"))
    fake.state_file = fake.root / "terraform.tfstate"
    assert fake.roll_back(to_run=1) == {"a": "restored", "b": "restored"}
    assert fake.inputs() == {"a": 1, "b": 1}


def test_runs_with_and_without_records_are_in_the_order_of_the_state(team):
    alice, loner = deploy(team.clone("alice"), 1), team.clone("loner", records=None)
    for stack, number in ((loner, 2), (alice, 3), (loner, 4), (alice, 5)):
        deploy(stack, number)
    loner.stages(team.settings, one="a", two="rest")
    loner.history()
    carol = team.clone("carol", *version(5))
    assert [number for number, _ in carol.history()] == [3, 5, 2, 4, 1]
    reviews = (
        event.review for job in carol.store.jobs() for event in job.events() if isinstance(event, events.ReviewOpened)
    )
    values = [
        one.after for review in reviews for change in review.changes for one in change.attributes if one.path == "input"
    ]
    assert list(dict.fromkeys(values)) == ["1", "2", "3", "4", "5"]
    carol.roll_back(whole_run=True)
    assert carol.inputs() == {"a": 4, "b": 4}


def kubeconfig(folder, name, server, context="work"):
    contexts = [{"name": context, "context": {"cluster": "c"}}]
    document = {
        "current-context": context,
        "contexts": contexts,
        "clusters": [{"name": "c", "cluster": {"server": server}}],
    }
    (folder / name).write_text(json.dumps(document))
    return {"config_path": name}


def identity(kind, settings, folder, **environment):
    backend = Backend(kind, settings)
    return backend.state_identity(environment, "default"), backend.service(environment, folder)


S3 = {"bucket": "b", "key": "k"}


@pytest.mark.parametrize(
    ("kind", "one", "other", "environment"),
    [
        ("s3", S3, S3 | {"workspace_key_prefix": "x"}, {}),
        ("s3", S3, S3 | {"endpoints": {"s3": "https://bucket.vpce-1.s3.eu-west-1.vpce.amazonaws.com"}}, {}),
        ("s3", S3 | {"endpoints": {"s3": "https://minio:9000/"}}, S3, {"AWS_ENDPOINT_URL_S3": "https://minio:9000"}),
        ("gcs", {"bucket": "b", "prefix": "p/"}, {"bucket": "b", "prefix": "p"}, {}),
        ("pg", {"conn_str": "postgres://ana:x@db/shop?sslmode=require"}, {}, {"PG_CONN_STR": "postgres://ci@db/shop"}),
        ("local", {}, {"path": "./terraform.tfstate", "workspace_dir": "x"}, {}),
    ],
)
def test_one_state_has_one_identity_however_it_is_spelled(kind, one, other, environment, tmp_path):
    assert identity(kind, one, tmp_path) == identity(kind, other, tmp_path, **environment)
    assert identity(kind, one, tmp_path) != identity(kind, one | {"key": "elsewhere", "path": "elsewhere"}, tmp_path)


@pytest.mark.parametrize(
    ("kind", "one", "other", "environment"),
    [
        ("s3", S3, S3 | {"endpoints": {"s3": "https://minio:9000"}}, {}),
        ("s3", S3, S3, {"AWS_ENDPOINT_URL_S3": "https://minio:9000"}),
        ("s3", S3 | {"region": "eu-west-1"}, S3 | {"region": "cn-north-1"}, {}),
        ("consul", {"path": "p", "datacenter": "east"}, {"path": "p", "datacenter": "west"}, {}),
        ("kubernetes", {"config_context": "dev"}, {}, {"KUBE_CTX": "prod"}),
        ("kubernetes", {"namespace": "a", "secret_suffix": "b"}, {"namespace": "b", "secret_suffix": "a"}, {}),
    ],
)
def test_two_states_have_two_identities(kind, one, other, environment, tmp_path):
    assert identity(kind, one, tmp_path) != identity(kind, other, tmp_path, **environment)


def test_a_kubernetes_context_counts_by_the_cluster_that_it_leads_to(tmp_path):
    ana, bo = kubeconfig(tmp_path, "ana", "https://prod"), kubeconfig(tmp_path, "bo", "https://prod", "mine")
    assert identity("kubernetes", ana, tmp_path) == identity("kubernetes", bo, tmp_path)
    assert identity("kubernetes", ana, tmp_path) != identity(
        "kubernetes", kubeconfig(tmp_path, "dev", "https://dev"), tmp_path
    )


@pytest.mark.parametrize("is_same_state", [True, False])
def test_records_under_a_key_that_left_the_service_out_go_to_their_own_state(team, monkeypatch, is_same_state):
    alice = deploy(team.clone("alice"), 1, 2)
    monkeypatch.setattr(Backend, "service", lambda backend, environment, root: ["minio:9000"])
    if not is_same_state:
        alice.state_file.unlink()
    bob = team.clone("bob", *version(2))
    assert len(bob.history()) == (2 if is_same_state else 0)
    if is_same_state:
        assert bob.roll_back(whole_run=True) == {"a": "restored", "b": "restored"}


@pytest.mark.parametrize("records", ["shared", "local"])
def test_by_default_old_runs_keep_their_journals_and_lose_their_checkpoints(team, monkeypatch, records):
    monkeypatch.setattr(retention, "_CHECKPOINTED_RUNS", 2)
    alice = deploy(team.clone("alice", **{"records": None} if records == "local" else {}), 1, 2, 3, 4, 5)
    stack = alice if records == "local" else team.clone("bob", *version(5))
    assert [number for number, _ in stack.history()] == [5, 4, 3, 2, 1]
    assert "have been pruned" in stack.do(commands.Rollback(approval="yes", to_run=3), code=3)
    assert stack.roll_back(to_run=4) == {"a": "restored", "b": "restored"}


@pytest.mark.long
def test_five_small_changes_to_a_large_state_cost_less_than_a_tenth_of_it(fake):
    def size():
        return sum(path.stat().st_size for path in fake.store.base.glob("records/*/*/states/*"))

    large = [
        data(f"r{number}", input=json.dumps(random.Random(number).randbytes(20_000).hex())) for number in range(150)
    ]
    fake.stages(all="rest")
    sizes = []
    for number in range(6):
        fake.configure(*large, data("small", input=number))
        fake.apply()
        sizes.append(size())
    assert 0 < sizes[-1] - sizes[0] < fake.state_file.stat().st_size / 10
    assert fake.roll_back(to_run=1) == {"small": "restored"}


def test_a_live_journal_is_uploaded_line_by_line_and_a_lease_is_not_rewritten_for_each_step(team, monkeypatch):
    written, put = [], EncryptedBlobs.put
    swap = EncryptedBlobs.compare_and_swap
    monkeypatch.setattr(
        EncryptedBlobs,
        "put",
        lambda blobs, name, *rest, **more: written.append(name) or put(blobs, name, *rest, **more),
    )
    monkeypatch.setattr(
        EncryptedBlobs, "compare_and_swap", lambda blobs, name, *rest: written.append(name) or swap(blobs, name, *rest)
    )
    alice, bob, seen = team.clone("alice", lease_timeout="1h"), team.clone("bob"), []
    alice.engines.before_apply = lambda: seen.append((bob.history(), bob.store.latest_job().journal.read_bytes()))
    alice.apply()
    whole = alice.store.latest_job().journal.read_bytes()
    assert [whole.startswith(copy) and copy.count(b'"step_started"') for _, copy in seen] == [1, 2]
    assert sum(name.endswith("/journal") for name in written) == 2
    assert sum(name.endswith("/lease") for name in written) <= 2, "the release, and at most one heartbeat"


def test_one_files_keep_runs_does_not_prune_what_another_file_keeps(fake):
    fake.stages(all="rest")
    fake.stages({"keep_runs": 1}, file="hotfix.yaml", all="rest")
    deploy(fake, 1, 2)
    fake.file = "hotfix.yaml"
    deploy(fake, 3, 4)
    fake.file = "stages.yaml"
    assert fake.roll_back(to_run=1) == {"a": "restored", "b": "restored"}


def test_a_run_that_was_killed_under_the_old_key_is_recovered_under_the_new(team, monkeypatch):
    alice = deploy(team.clone("alice"), 1)
    alice.configure(*version(2))
    alice.engines.before_apply = kill
    alice.apply(None)
    alice.engines.before_apply = None
    monkeypatch.setattr(Backend, "service", lambda backend, environment, root: ["minio:9000"])
    bob = team.clone("bob", *version(2))
    assert "interrupted run is closed" in bob.do(commands.Recover(approval="yes"))
    bob.apply()
    assert team.clone("carol").history() == [(2, "completed"), (1, "completed")]
