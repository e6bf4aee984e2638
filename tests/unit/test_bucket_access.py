"""Which credentials and endpoint a bucket gets. Nothing here makes a request."""

import pytest

from tfstages.model.errors import Refused
from tfstages.records.blobs.bucket import BucketBlobs
from tfstages.terraform.backend import Backend
from tfstages.terraform.bucket_access import options_for

LOCAL = Backend("local", {})
KEYS = {"AWS_ACCESS_KEY_ID": "from-environment", "AWS_SECRET_ACCESS_KEY": "secret"}
CONFIG = """
[profile work]
region = eu-west-1
endpoint_url = http://127.0.0.1:9
aws_access_key_id = from-profile
aws_secret_access_key = secret

[profile by-program]
credential_process = echo '{"Version": 1, "AccessKeyId": "from-program", "SecretAccessKey": "secret"}'

[profile sso]
sso_start_url = https://login.example.invalid/start
sso_region = eu-west-1
sso_account_id = 123456789012
sso_role_name = OnCall
"""


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    for name in ("AWS_PROFILE", "AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", *KEYS):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    (tmp_path / ".aws").mkdir()
    (tmp_path / ".aws" / "config").write_text(CONFIG)


@pytest.mark.parametrize(
    ("settings", "environment", "key"),
    [
        ({}, KEYS, "from-environment"),
        ({}, {"AWS_PROFILE": "work"}, "from-profile"),
        ({}, KEYS | {"AWS_PROFILE": "work"}, "from-environment"),
        ({"profile": "work"}, KEYS, "from-profile"),
        ({"profile": "by-program"}, {}, "from-program"),
        ({"access_key": "from-backend", "secret_key": "secret"}, KEYS, "from-backend"),
    ],
)
def test_aws_credentials_come_in_the_backends_order(settings, environment, key):
    options = options_for("s3://b/p", Backend("s3", settings), environment)
    assert options["credential_provider"]()["access_key_id"] == key


def test_the_endpoint_and_region_come_from_the_backend_the_environment_or_the_profile():
    def place(settings, **environment):
        options = options_for("s3://b/p", Backend("s3", settings), {"AWS_PROFILE": "work"} | environment)
        return options["endpoint"], options["region"]

    assert place({}) == ("http://127.0.0.1:9", "eu-west-1")
    assert place({}, AWS_ENDPOINT_URL_S3="http://127.0.0.1:8", AWS_REGION="a") == ("http://127.0.0.1:8", "a")
    assert place({"endpoints": {"s3": "http://127.0.0.1:7"}, "region": "b"}, AWS_REGION="a")[1] == "b"


@pytest.mark.parametrize(("profile", "said"), [("sso", "SSO"), ("typo", "typo"), ("", "no AWS credentials")])
def test_credentials_that_cannot_be_had_are_refused_with_the_cause(profile, said):
    with pytest.raises(Refused, match=said):
        options_for("s3://b/p", LOCAL, {"AWS_PROFILE": profile})


def test_google_and_azure_take_their_backends_settings():
    google = options_for("gs://b/p", Backend("gcs", {"access_token": "token"}), {})
    assert google["credential_provider"]()["token"] == "token"
    azure = options_for("az://c/p", Backend("azurerm", {"storage_account_name": "shop"}), {"ARM_ACCESS_KEY": "a2V5"})
    assert azure == {"account_name": "shop", "account_key": "a2V5"}
    assert BucketBlobs("gs://b/p", google).locate("x") == "gs://b/p/x"
    assert BucketBlobs("az://c/p", azure).locate("x") == "az://c/p/x"
