"""Which endpoint, credentials and headers an S3 bucket gets."""

import base64
import hashlib
import json
from functools import cache

import botocore.session
import pytest
from botocore.credentials import SSOProvider

from support.bucket import KEYS
from tfstages.model.errors import Refused
from tfstages.records.blobs.bucket import BucketBlobs
from tfstages.terraform.backend import Backend
from tfstages.terraform.bucket_access import options_for

ROLE = "arn:aws:iam::123456789012:role/on-call"
CUSTOMER_KEY = base64.b64encode(b"k" * 32).decode()
ENCRYPTION = "x-amz-server-side-encryption"
ONE_LOADER = cache(botocore.session.create_loader)  # Reading the services' models would be most of the time.
CONFIG = f"""
[profile work]
region = eu-west-1
endpoint_url = http://127.0.0.1:1
aws_access_key_id = from-profile
aws_secret_access_key = secret

[profile by-service]
endpoint_url = http://127.0.0.1:1
services = own

[services own]
s3 =
  endpoint_url = http://127.0.0.1:2

[profile fips]
use_fips_endpoint = true

[profile by-program]
credential_process = echo '{{"Version": 1, "AccessKeyId": "from-program", "SecretAccessKey": "secret"}}'

[profile by-role]
role_arn = {ROLE}
source_profile = work

[profile sso]
sso_start_url = https://login.example.invalid/start
sso_region = eu-west-1
sso_account_id = 123456789012
sso_role_name = OnCall
"""


@pytest.fixture(autouse=True)
def profiles(tmp_path, monkeypatch):
    monkeypatch.setattr(botocore.session, "create_loader", ONE_LOADER)
    monkeypatch.setattr(SSOProvider, "_SSO_TOKEN_CACHE_DIR", str(tmp_path / ".aws" / "sso" / "cache"))
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws" / "config").write_text(CONFIG)


def blobs_of(s3, environment=KEYS, **settings):
    settings["endpoints"] = dict.fromkeys(("s3", "sts", "sso"), s3.endpoint)
    return BucketBlobs(s3.url, options_for(s3.url, Backend("s3", settings), environment))


def use(blobs):
    assert blobs.put_if_absent("a/b", b"1") and blobs.compare_and_swap("a/b", b"1", b"2")
    assert not blobs.put_if_absent("a/b", b"3")
    blobs.put("a/c", b"4")
    assert (blobs.get("a/b"), blobs.list("a")) == (b"2", ["b", "c"])
    blobs.delete("a")
    assert blobs.list("") == []


def test_the_endpoint_is_the_backends():
    """Nothing here makes a request."""
    written = {"endpoints": {"s3": "http://127.0.0.1:7"}}
    variables = {"AWS_ENDPOINT_URL_S3": "http://127.0.0.1:5", "AWS_S3_ENDPOINT": "http://127.0.0.1:4"}
    work, general = {"AWS_PROFILE": "work"}, {"AWS_ENDPOINT_URL": "http://127.0.0.1:3"}
    for settings, environment, url in [
        ({}, {}, "https://team.s3.us-east-1.amazonaws.com"),
        ({"use_path_style": True}, {"AWS_REGION": "eu-west-2"}, "https://s3.eu-west-2.amazonaws.com/team"),
        ({"region": "cn-north-1"}, {"AWS_REGION": "eu-west-2"}, "https://team.s3.cn-north-1.amazonaws.com.cn"),
        (
            {"use_fips_endpoint": True, "region": "us-gov-west-1"},
            {},
            "https://team.s3-fips.us-gov-west-1.amazonaws.com",
        ),
        ({}, {"AWS_PROFILE": "fips"}, "https://team.s3-fips.us-east-1.amazonaws.com"),
        ({}, {"AWS_USE_DUALSTACK_ENDPOINT": "true"}, "https://team.s3.dualstack.us-east-1.amazonaws.com"),
        (written | {"use_fips_endpoint": True}, variables | general | work, "http://127.0.0.1:7/team"),
        ({}, variables | general | work, "http://127.0.0.1:5/team"),
        ({}, {"AWS_S3_ENDPOINT": "http://127.0.0.1:4"} | general, "http://127.0.0.1:4/team"),
        ({}, general | {"AWS_PROFILE": "by-service"}, "http://127.0.0.1:3/team"),
        ({}, {"AWS_PROFILE": "by-service"}, "http://127.0.0.1:2/team"),
        ({}, work, "http://127.0.0.1:1/team"),
        ({}, work | {"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": "true"}, "https://team.s3.eu-west-1.amazonaws.com"),
        ({"endpoint": "s3.example.invalid", "region": "auto"}, {}, "https://team.s3.example.invalid"),
        ({"endpoint": "s3.example.invalid", "force_path_style": True}, {}, "https://s3.example.invalid/team"),
    ]:
        options = options_for("s3://team/p", Backend("s3", {"bucket": "state"} | settings), KEYS | environment)
        assert options["config"]["aws_endpoint_url_s3"] == url
    dotted = options_for("s3://a.b/p", Backend("local", {}), KEYS | {"AWS_REGION": "eu-west-2"})
    assert dotted["config"]["aws_endpoint_url_s3"] == "https://s3.eu-west-2.amazonaws.com/a.b"


def test_the_processs_own_variables_do_not_lead_the_records_away_from_the_state(s3, monkeypatch):
    for name in ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"):
        monkeypatch.setenv(name, f"{s3.endpoint}/elsewhere")
    blobs_of(s3, KEYS | {"AWS_ENDPOINT_URL_S3": f"{s3.endpoint}/elsewhere"}).put("a", b"1")
    assert s3.objects() == {"records/a": b"1"}


@pytest.mark.parametrize(
    ("settings", "demands"),
    [
        ({"encrypt": True}, {ENCRYPTION: "AES256"}),
        (
            {"encrypt": True, "kms_key_id": "alias/a"},
            {ENCRYPTION: "aws:kms", f"{ENCRYPTION}-aws-kms-key-id": "alias/a"},
        ),
        ({"encrypt": True, "sse_customer_key": CUSTOMER_KEY}, {f"{ENCRYPTION}-customer-key": CUSTOMER_KEY}),
        ({"acl": "bucket-owner-full-control"}, {"x-amz-acl": "bucket-owner-full-control"}),
    ],
)
def test_a_bucket_that_demands_something_of_the_state_takes_the_records(s3, settings, demands):
    s3.rules.demands = demands
    with pytest.raises(Refused, match="AccessDenied"):
        blobs_of(s3).put("a/b", b"")
    use(blobs_of(s3, **settings))


def test_records_from_before_a_customers_key_can_still_be_read_and_replaced(s3):
    (before := blobs_of(s3)).put("format", b"old")
    assert blobs_of(s3, KEYS | {"AWS_SSE_CUSTOMER_KEY": CUSTOMER_KEY}, encrypt=True).compare_and_swap(
        "format", b"old", b""
    )
    with pytest.raises(Refused, match="Server Side Encryption"):
        before.get("format")


def test_a_checksum_is_sent_unless_the_backend_skips_it(s3):
    s3.rules.demands = {"x-amz-checksum-sha256": "a4ayc/80/OGda4BO/1o/V0etpOqiLx1JwB5S3beHW0s="}
    blobs_of(s3).put("a", b"1")
    s3.rules.demands, s3.rules.knows_checksums = {}, False
    use(blobs_of(s3, skip_s3_checksum=True))


def test_credentials_come_in_the_backends_order(tmp_path):
    (tmp_path / "keys").write_text("[other]\naws_access_key_id = from-file\naws_secret_access_key = secret\n")
    for settings, environment, key in [
        ({}, KEYS, "testing"),
        ({}, {"AWS_PROFILE": "work"}, "from-profile"),
        ({}, KEYS | {"AWS_PROFILE": "work"}, "testing"),
        ({"profile": "work"}, KEYS, "from-profile"),
        ({"profile": "by-program"}, {}, "from-program"),
        ({"profile": "other", "shared_credentials_files": ["absent", "keys", "~/.aws/config"]}, {}, "from-file"),
        ({"access_key": "from-backend", "secret_key": "secret"}, KEYS, "from-backend"),
    ]:
        options = options_for("s3://team/p", Backend("s3", settings), environment, tmp_path)
        assert options["credential_provider"]()["access_key_id"] == key


def test_all_of_a_role_is_asked_for_in_either_spelling(s3):
    shared = {"policy": '{"Version": "2012-10-17"}', "policy_arns": [ROLE], "tags": {"a": "b"}}
    shared["transitive_tag_keys"] = ["a"]
    names = {"role_arn": ROLE, "session_name": "ana", "external_id": "ours"}
    blobs_of(s3, assume_role=names | shared | {"duration": "1h30m", "source_identity": "ana"}).put("a", b"")
    flat = {f"assume_role_{name}": value for name, value in shared.items()}
    blobs_of(s3, **names, **flat, assume_role_duration_seconds=5400).put("a", b"")
    expected = {
        "RoleArn": ROLE,
        "RoleSessionName": "ana",
        "ExternalId": "ours",
        "DurationSeconds": "5400",
        "Policy": shared["policy"],
        "PolicyArns.member.1.arn": ROLE,
        "Tags.member.1.Key": "a",
        "Tags.member.1.Value": "b",
        "TransitiveTagKeys.member.1": "a",
        "signer": "testing",
    }
    block, older = s3.rules.roles
    assert block.items() >= (expected | {"SourceIdentity": "ana"}).items() and older.items() >= expected.items()
    assert all(key.startswith("ASIA") for key in s3.signers)


def test_a_web_identity_or_a_profiles_role_can_assume_the_next_role(s3, tmp_path):
    (token := tmp_path / "token").write_text("the-token\n")
    web = {"role_arn": ROLE, "web_identity_token_file": str(token), "duration": "20m"}
    for environment, settings, first in [
        (KEYS, {"assume_role_with_web_identity": web}, {"WebIdentityToken": "the-token", "DurationSeconds": "1200"}),
        ({"AWS_ROLE_ARN": ROLE, "AWS_WEB_IDENTITY_TOKEN_FILE": str(token)}, {}, {"WebIdentityToken": "the-token"}),
        ({}, {"profile": "by-role"}, {"signer": "from-profile"}),
    ]:
        s3.rules.roles.clear()
        blobs_of(s3, environment, assume_role={"role_arn": f"{ROLE}-2"}, **settings).put("a", b"")
        assert s3.rules.roles[0].items() >= first.items()
        assert s3.rules.roles[1]["RoleArn"] == f"{ROLE}-2" and s3.rules.roles[1]["signer"].startswith("ASIA")


def test_a_single_sign_on_is_exchanged_for_the_profiles_role(s3, tmp_path):
    (folder := tmp_path / ".aws" / "sso" / "cache").mkdir(parents=True)
    name = hashlib.sha1(b"https://login.example.invalid/start").hexdigest()
    (folder / f"{name}.json").write_text(json.dumps({"accessToken": "signed-on", "expiresAt": "2099-01-01T00:00:00Z"}))
    blobs_of(s3, {}, profile="sso").put("a", b"")
    assert s3.signers == {"OnCall"}


def test_settings_that_cannot_be_used_are_refused_with_the_cause(s3):
    for environment, settings, said in [
        ({"AWS_PROFILE": "sso"}, {}, "cannot be had: .*SSO"),
        ({"AWS_PROFILE": "typo"}, {}, "typo"),
        ({}, {}, "no AWS credentials"),
        ({"AWS_ACCESS_KEY_ID": "alone"}, {}, "AWS_SECRET_ACCESS_KEY is not"),
        (KEYS, {"encrypt": True, "sse_customer_key": "hunter2"}, "32 bytes in base64"),
        (KEYS, {"custom_ca_bundle": "hunter2"}, "custom_ca_bundle names"),
        (KEYS, {"assume_role": {"role_arn": ROLE, "duration": "1s"}}, "cannot be had: .*DurationSeconds"),
        (KEYS, {"assume_role_with_web_identity": {"role_arn": ROLE}}, "both a role and a token"),
        (KEYS | {"AWS_SESSION_TOKEN": "hunter2\n"}, {"role_arn": ROLE}, "line break"),
    ]:
        with pytest.raises(Refused, match=said) as refusal:
            blobs_of(s3, environment, **settings).get("a")
        assert "hunter2" not in str(refusal.value)
