"""An apply and a rollback from another clone, with the engine's own backend on the same stand-in as the records."""

import json

import pytest

from support import bucket_azure, bucket_google
from support.bucket import KEYS
from support.bucket_network import answered_with_an_error
from support.stack import data

PASSPHRASE = {"TFSTAGES_RECORDS_KEY": "the team's passphrase"}


def backend(kind, **settings):
    lines = "".join(f"    {name} = {json.dumps(value)}\n" for name, value in settings.items())
    return f'terraform {{\n  backend "{kind}" {{\n{lines}  }}\n}}\n'


@pytest.fixture
def deploy_and_roll_back(make_stack, certificate):
    def run(engine, cloud, block, environment):
        ci, laptop = clones = [make_stack(engine, name) for name in ("ci", "laptop")]
        for stack in clones:
            stack.env |= PASSPHRASE | environment | {"SSL_CERT_FILE": str(certificate.file)}
            stack.configure(block, data("a", input=1))
            stack.stages({"records": cloud.url}, one="rest")
        ci.apply()
        assert laptop.roll_back() == {"a": "removed"}
        ci.engine("init")
        assert ci.inputs() == {}
        return laptop

    return run


def test_s3_with_a_role_and_a_policy_that_demands_a_kms_key(s3, deploy_and_roll_back, engine_name):
    key = "arn:aws:kms:us-east-1:123456789012:key/1234abcd-12ab-44cd-86ef-1234567890ab"
    s3.rules.demands = {"x-amz-server-side-encryption-aws-kms-key-id": key, "x-amz-acl": "bucket-owner-full-control"}
    role = 'assume_role = { role_arn = "arn:aws:iam::123456789012:role/ci", duration = "1h", tags = { a = "b" } }'
    block = s3.backend("encrypt = true", f'kms_key_id = "{key}"', 'acl = "bucket-owner-full-control"', role)
    elsewhere = {"AWS_ENDPOINT_URL_S3": f"{s3.endpoint}/elsewhere"}
    laptop = deploy_and_roll_back(engine_name, s3, block, s3.env | KEYS | elsewhere)
    assert {(asked["DurationSeconds"], asked["Tags.member.1.Value"]) for asked in s3.rules.roles} == {("3600", "b")}

    s3.network.mishaps = [answered_with_an_error]
    laptop.run("rekey", env={"TFSTAGES_NEW_RECORDS_KEY": "the next one"})
    assert not s3.network.mishaps and laptop.json("history", env={"TFSTAGES_RECORDS_KEY": "the next one"})


def test_google_with_workload_identity_and_one_write_a_second(google, deploy_and_roll_back, engine_name, tmp_path):
    (file := tmp_path / "credentials.json").write_text(json.dumps(google.workload_identity(tmp_path)))
    endpoint = f"{google.endpoint}/storage/v1/"
    block = backend("gcs", bucket=bucket_google.BUCKET, prefix="state", storage_custom_endpoint=endpoint)
    environment = {"GOOGLE_APPLICATION_CREDENTIALS": str(file), "GCE_METADATA_HOST": google.endpoint.partition("//")[2]}
    deploy_and_roll_back(engine_name, google, block, environment)
    assert {name.partition("/")[0] for name in google.objects} == {"state", "records"}


def test_azure_in_a_cloud_of_its_own_with_githubs_oidc(azure, deploy_and_roll_back):
    place = {"storage_account_name": bucket_azure.ACCOUNT, "container_name": azure.container, "key": "state"}
    block = backend("azurerm", **place, resource_group_name="ops", metadata_host=azure.host, use_oidc=True)
    environment = {
        "ARM_TENANT_ID": bucket_azure.TENANT,
        "ARM_CLIENT_ID": bucket_azure.CLIENT,
        "ARM_SUBSCRIPTION_ID": bucket_azure.SUBSCRIPTION,
        "ACTIONS_ID_TOKEN_REQUEST_URL": f"{azure.endpoint}/github",
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN": bucket_azure.REQUEST_TOKEN,
    }
    deploy_and_roll_back("terraform", azure, block, environment)  # OpenTofu cannot be told an account's endpoint.
    assert set(azure.logins) == {"oidc"}
