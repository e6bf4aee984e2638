"""Which endpoint and credentials a bucket on Google Cloud Storage gets."""

import json

import pytest
from google.auth import impersonated_credentials

from support.bucket_google import DEPLOYER
from support.stack import wait_until
from tfstages.model.errors import Refused
from tfstages.records.blobs.bucket import BucketBlobs
from tfstages.terraform.backend import Backend
from tfstages.terraform.bucket_access import options_for


@pytest.fixture
def blobs_of(google, tmp_path):
    def make(environment=None, **settings):
        settings["storage_custom_endpoint"] = f"{google.endpoint}/storage/v1/"
        return BucketBlobs(google.url, options_for(google.url, Backend("gcs", settings), environment or {}, tmp_path))

    return make


@pytest.fixture
def key(google, certificate):
    account = {"type": "service_account", "client_email": "robot", "token_uri": f"{google.endpoint}/token"}
    return json.dumps(account | {"private_key": certificate.key_file.read_text()})


def test_credentials_come_in_the_backends_order(google, blobs_of, key, tmp_path):
    (tmp_path / "key.json").write_text(key)
    (gcloud := tmp_path / ".config" / "gcloud").mkdir(parents=True)
    (gcloud / "application_default_credentials.json").write_text(
        pipeline := json.dumps(google.workload_identity(tmp_path))
    )
    for environment, settings, member in [
        ({"GOOGLE_OAUTH_ACCESS_TOKEN": "a-given-token"}, {"credentials": key}, DEPLOYER),
        ({"GOOGLE_BACKEND_CREDENTIALS": pipeline}, {"credentials": key}, "robot"),
        ({"GOOGLE_BACKEND_CREDENTIALS": pipeline, "GOOGLE_CREDENTIALS": key}, {}, DEPLOYER),
        ({"GOOGLE_CREDENTIALS": "key.json"}, {}, "robot"),
        ({"GOOGLE_APPLICATION_CREDENTIALS": "~/key.json"}, {}, "robot"),
        ({}, {}, DEPLOYER),
    ]:
        google.members = {member}
        assert blobs_of(environment, **settings).list("") == []


def test_an_account_is_impersonated_through_its_delegates(google, blobs_of, key, monkeypatch):
    make = impersonated_credentials.Credentials.__init__

    def at_the_mock(self, source, account, *rest):
        make(self, source, account, *rest, iam_endpoint_override=google.impersonation_url.format(account))

    monkeypatch.setattr(impersonated_credentials.Credentials, "__init__", at_the_mock)
    with pytest.raises(Refused, match="robot has no access"):
        blobs_of(credentials=key).list("")
    blobs_of(credentials=key, impersonate_service_account=DEPLOYER, impersonate_service_account_delegates=["b"]).list(
        ""
    )
    (asked,) = google.impersonations
    assert (asked["by"], asked["delegates"]) == ("robot", ["projects/-/serviceAccounts/b"])


def test_a_token_is_renewed_before_it_ends(google, blobs_of, tmp_path):
    google.lifetime = 60
    blobs = blobs_of(credentials=json.dumps(google.workload_identity(tmp_path)))
    wait_until(lambda: blobs.list("") or len(google.impersonations) > 1, "a second token", patience=10)


def test_the_backends_kms_key_is_named_in_each_write(google, blobs_of):
    google.kms_key = "projects/a/locations/b/keyRings/c/cryptoKeys/d"
    with pytest.raises(Refused, match="demands its own key"):
        blobs_of(access_token="a-given-token").put("a", b"")
    assert blobs_of(access_token="a-given-token", kms_encryption_key=google.kms_key).put_if_absent("a", b"")


def test_a_variable_that_only_obstore_knows_does_no_harm(blobs_of, monkeypatch):
    for name in ("SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT_KEY"):
        monkeypatch.setenv(name, DEPLOYER)
    assert blobs_of(access_token="a-given-token").list("") == []


def test_credentials_that_cannot_be_used_are_refused_with_the_cause(google, blobs_of, key, tmp_path):
    expired = json.dumps(google.workload_identity(tmp_path))
    (tmp_path / "oidc-token").write_text("hunter2")
    for settings, said in [
        ({"credentials": "hunter2"}, "file that credentials names"),
        ({"credentials": "hunter2" * 999}, "file that credentials names"),
        ({"credentials": '{"hunter2'}, "not valid"),
        ({"credentials": '{"type": "hunter2"}'}, "not valid"),
        ({"credentials": json.dumps(json.loads(key) | {"private_key": "hunter2"})}, "not valid"),
        ({"credentials": expired}, "cannot be had: .*The token has expired"),
        ({"access_token": "hunter2\nhunter2"}, "line break"),
    ]:
        with pytest.raises(Refused, match=said) as refusal:
            blobs_of(**settings).get("a")
        assert "hunter2" not in str(refusal.value)
