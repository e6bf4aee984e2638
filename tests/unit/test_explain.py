import json
from pathlib import Path

import pytest

from tfstages.terraform.advice import explain

# From Terraform 1.15 and OpenTofu 1.11 against a real API server. The lock's user and the providers' host are replaced.
RECORDED = json.loads((Path(__file__).parent / "recorded" / "diagnostics.json").read_text())

EXPECTED = {
    "count": "not applied yet",
    "for_each": "not applied yet",
    "manifest without cluster": "needs its cluster even to be planned",
    "data without cluster": "read while planning",
    "kubeconfig not there": "whatever writes its kubeconfig",
    "helm without cluster": "nothing to taint or roll back",
    "no crd": "CRD must be installed by an earlier stage",
    "stale token": "refused the credentials",
    "lock": "tfstages recover",
    "failed install": "takes it over",
    "name in use": "`tfstages import ",
    "failed upgrade": "tfstages rollback",
    "reverted upgrade": "reports this once",
    "exists": "`tfstages import ",
    "manifest exists": "`tfstages import ",
}


@pytest.mark.parametrize(("situation", "phrase"), EXPECTED.items())
def test_recorded_diagnostics(situation, phrase):
    assert RECORDED[situation]
    for diagnostic in RECORDED[situation]:
        assert phrase in explain(**diagnostic)


@pytest.mark.parametrize(
    "detail",
    [
        "api error ExpiredToken: The security token included in the request is expired",
        'oauth2: "invalid_grant" "reauth related error"',
        "the SSO session has expired or is invalid",
    ],
)
def test_expired_cloud_credentials(detail):
    assert "credentials have expired" in explain("reading bucket", detail, "aws_s3_bucket.logs")


@pytest.mark.parametrize(
    ("summary", "phrase"),
    [
        (
            "deleting S3 Bucket (logs): api error BucketNotEmpty: The bucket you tried to delete is not empty",
            "Empty it",
        ),
        ("You can't create this secret because a secret with this name is already scheduled for deletion.", "restore"),
    ],
)
def test_what_aws_refuses_has_a_next_step(summary, phrase):
    assert phrase in explain(summary, "", "aws_thing.a")


@pytest.mark.parametrize(
    "diagnostic",
    [
        *RECORDED["invalid object"],
        {"summary": "Invalid count argument", "detail": "must be greater than or equal to zero.", "address": None},
        {"summary": "local-exec provisioner error", "detail": "mkdir: x already exists", "address": "null_resource.a"},
        {"summary": "dial tcp: connection refused", "detail": "", "address": "postgresql_role.app"},
    ],
)
def test_no_advice_is_better_than_wrong_advice(diagnostic):
    assert explain(**diagnostic) is None
