"""What a bucket does as a blob store, on each cloud, also when a write goes wrong."""

import pytest

from support import bucket_azure
from support.bucket import KEYS
from support.bucket_network import answered_with_an_error, lost_on_the_way, not_answered, refusal, sent_twice_by_a_proxy
from tfstages.records.blobs import bucket
from tfstages.records.blobs.bucket import BucketBlobs
from tfstages.records.blobs.store import Unreachable
from tfstages.terraform.backend import Backend
from tfstages.terraform.bucket_access import options_for

ENVIRONMENTS = {
    "s3": lambda endpoint: KEYS | {"AWS_ENDPOINT_URL": endpoint},
    "google": lambda endpoint: {
        "GOOGLE_OAUTH_ACCESS_TOKEN": "a-given-token",
        "GOOGLE_STORAGE_CUSTOM_ENDPOINT": endpoint,
    },
    "azure": lambda endpoint: {
        "AZURE_STORAGE_ACCOUNT_NAME": bucket_azure.ACCOUNT,
        "AZURE_STORAGE_ENDPOINT": f"{endpoint}/{bucket_azure.ACCOUNT}",
        "ARM_ACCESS_KEY": bucket_azure.KEY,
    },
}
on_one_cloud = pytest.mark.parametrize("cloud", ["google"], indirect=True)


@pytest.fixture(params=ENVIRONMENTS)
def cloud(request):
    served = request.getfixturevalue(request.param)
    served.environment = ENVIRONMENTS[request.param](served.endpoint)
    served.network.limits_writes = False
    return served


def opened(url, cloud):
    return BucketBlobs(url, options_for(url, Backend("local", {}), cloud.environment))


@pytest.fixture
def blobs(cloud):
    return opened(cloud.url, cloud)


def test_each_operation(blobs, cloud):
    assert (blobs.get("a/1"), blobs.size("a/1"), blobs.list("")) == (None, None, [])
    assert not blobs.compare_and_swap("a/1", b"", b"x")
    assert blobs.put_if_absent("a/1", b"one")
    assert not blobs.put_if_absent("a/1", b"one") and not blobs.put_if_absent("a/1", b"other")
    assert not blobs.compare_and_swap("a/1", b"other", b"two") and blobs.compare_and_swap("a/1", b"one", b"two")
    for name in ("a/b/2", "ab", "c"):
        blobs.put(name, b"")
    assert (blobs.get("a/1"), blobs.size("a/1"), blobs.get("c")) == (b"two", 3, b"")
    assert (blobs.list(""), blobs.list("a")) == (["a", "ab", "c"], ["1", "b"])
    for name in ("a", "c", "never"):
        blobs.delete(name)
    assert blobs.list("") == ["ab"]
    with pytest.raises(Unreachable, match=r"NoSuchBucket|ContainerNotFound"):
        opened(cloud.url.replace("://", "://no"), cloud).get("a")


def test_a_write_that_was_carried_out_counts_whatever_became_of_its_answer(blobs, cloud):
    for mishap in (answered_with_an_error, not_answered, sent_twice_by_a_proxy, lost_on_the_way):
        cloud.network.mishaps = [mishap]
        assert blobs.put_if_absent(name := mishap.__name__, b"first")
        cloud.network.mishaps = [mishap]
        assert blobs.compare_and_swap(name, b"first", b"second")
        assert blobs.get(name) == b"second" and not cloud.network.mishaps


def test_a_write_that_a_colleague_got_ahead_of_is_refused_even_with_the_same_content(blobs, cloud):
    def overtaken(deliver):
        blobs.put("lease", b"new")
        return deliver()

    blobs.put("lease", b"old")
    cloud.network.mishaps = [overtaken]
    assert not blobs.compare_and_swap("lease", b"old", b"new")


@on_one_cloud
def test_a_write_that_arrives_after_it_was_read_back_counts(blobs, cloud):
    held = []

    def delayed(deliver):
        held.append(deliver)

    def behind_the_first(deliver):
        held[0]()
        return deliver()

    cloud.network.mishaps = [delayed, behind_the_first]
    assert blobs.put_if_absent("format", b"mine")


@on_one_cloud
def test_an_outcome_that_reading_cannot_tell_is_said_to_be_unknown(blobs, cloud):
    def then_overwritten(deliver):
        deliver()
        blobs.put("format", b"theirs")

    def then_down(deliver):
        deliver()
        cloud.network.is_down = True

    for mishaps in ([then_overwritten], [lost_on_the_way] * 3, [then_down]):
        blobs.put("format", b"old")
        cloud.network.mishaps = mishaps
        with pytest.raises(Unreachable, match="not known whether format was written"):
            blobs.compare_and_swap("format", b"old", b"new")


@on_one_cloud
def test_a_clear_refusal_is_not_in_doubt_and_a_conflict_with_nothing_is_no_answer(blobs, cloud):
    def conflict(deliver):
        return refusal(409, "ConditionalRequestConflict", "A conflicting operation occurred.")

    for mishaps in ([lambda deliver: refusal(403, "AccessDenied", "No.")], [conflict] * 3):
        cloud.network.mishaps = mishaps
        with pytest.raises(Unreachable, match=r"(AccessDenied: No|operation occurred)\)\.$"):
            blobs.put_if_absent("a", b"")
    cloud.network.mishaps = [conflict]
    assert blobs.put_if_absent("a", b"")


@pytest.mark.parametrize("cloud", ["s3"], indirect=True)  # as R2
def test_a_second_write_within_a_second_is_waited_out(blobs, cloud):
    cloud.network.limits_writes = True
    assert blobs.put_if_absent("lease", b"1") and blobs.compare_and_swap("lease", b"1", b"2")
    assert cloud.network.throttled == 1


@on_one_cloud
def test_every_kind_of_write_backs_off_for_seconds_and_then_gives_up(blobs, cloud, monkeypatch):
    monkeypatch.setattr(bucket.time, "sleep", (pauses := []).append)
    for write in (lambda: blobs.put("a", b""), lambda: blobs.put_if_absent("a", b""), lambda: blobs.delete("a")):
        cloud.network.mishaps = [lambda deliver: refusal(429, "SlowDown", "Too often.")] * 5
        with pytest.raises(Unreachable, match=r"SlowDown: Too often\)"):
            write()
        assert min(pauses) >= 1 and 10 < sum(pauses) < 15
        pauses.clear()
