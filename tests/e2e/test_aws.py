"""examples/aws on the real AWS provider and S3 backend, against moto. Judged by the AWS API as well as the state."""

import json

import pytest

from support.aws import LOCK, AwsError, aws_lab
from support.stack import wait_until

WRITE_ONLY = """
variable "token" {
  type      = string
  ephemeral = true
}

resource "aws_ssm_parameter" "token" {
  name             = "/shop/token"
  type             = "SecureString"
  value_wo         = var.token
  value_wo_version = 1
}
"""
PARAMETER = """
resource "aws_ssm_parameter" "tier" {
  name           = "/shop/tier"
  type           = "String"
  insecure_value = "one"
  %s
}
"""
SLOW_TO_GO = """
resource "aws_s3_bucket" "full" { bucket = "shop-full" }
resource "aws_kms_key" "late" { deletion_window_in_days = 7 }
resource "aws_secretsmanager_secret" "late" { name = "late" }
"""
AUDIT_LOG = """resource "aws_cloudwatch_log_group" "audit" {
  name              = "/shop/audit"
  retention_in_days = 90
}"""


@pytest.fixture
def lab(engine_name, tmp_path):
    with aws_lab(tmp_path, engine_name) as made:
        yield made


def of_type(stream, kind):
    return [event for event in stream if event["type"] == kind]


def reviewed(stream):
    return {
        change["address"]: change for event in of_type(stream, "review_opened") for change in event["review"]["changes"]
    }


def groups(lab):
    listed = lab.aws("ec2", "describe_security_groups")["SecurityGroups"]
    return {group["GroupName"]: group for group in listed if group["GroupName"] != "default"}


def open_ports(lab):
    return sorted(rule["FromPort"] for rule in groups(lab)["shop-web"]["IpPermissions"])


def vpcs(lab):
    return [vpc["VpcId"] for vpc in lab.aws("ec2", "describe_vpcs")["Vpcs"] if not vpc["IsDefault"]]


def routed_subnets(lab):
    tables = lab.aws("ec2", "describe_route_tables")["RouteTables"]
    return {link["SubnetId"] for table in tables for link in table["Associations"] if link.get("SubnetId")}


def public_subnets(lab):
    return {found["id"] for name, found in lab.state().items() if ".aws_subnet.public[" in name}


def retention(lab):
    listed = lab.aws("logs", "describe_log_groups")["logGroups"]
    return {group["logGroupName"]: group.get("retentionInDays") for group in listed}


def parameter(lab, name):
    return lab.aws("ssm", "get_parameter", Name=name, WithDecryption=True)["Parameter"]["Value"]


def worker(lab):
    return lab.aws("lambda", "get_function_configuration", FunctionName="shop-worker")


def worker_policy(lab):
    return lab.aws("iam", "get_role_policy", RoleName="shop-worker", PolicyName="orders")["PolicyDocument"]


def password(lab):
    secret = lab.state()["aws_secretsmanager_secret.database"]["arn"]
    return json.loads(lab.aws("secretsmanager", "get_secret_value", SecretId=secret)["SecretString"])["password"]


def buckets(lab):
    return {bucket["Name"] for bucket in lab.aws("s3", "list_buckets")["Buckets"]} - {LOCK["Bucket"]}


@pytest.mark.long
def test_a_network_goes_up_in_stages_and_an_inserted_rule_is_rolled_back(lab):
    lab.keep("network")
    lab.apply()
    assert vpcs(lab) == [lab.state()["module.vpc.aws_vpc.this"]["id"]]
    assert routed_subnets(lab) == public_subnets(lab) != set()
    assert open_ports(lab) == [443, 8443]

    lab.edit("variables.tf", "[443, 8443]", "[80, 443, 8443]")
    shown = lab.apply().stdout
    assert "from_port = 80" in shown and "8443" not in shown
    assert open_ports(lab) == [80, 443, 8443]

    assert lab.roll_back() == {"aws_security_group.web": "restored"}
    assert open_ports(lab) == [443, 8443]
    assert len(lab.state()["aws_security_group.web"]["ingress"]) == 2
    assert not lab.is_locked()


@pytest.mark.long
def test_the_whole_stack_is_applied_changed_and_rolled_back(lab):
    lab.engine("init")
    assert "Invalid for_each argument" in lab.engine("plan", "-no-color", code=1).text
    shown = lab.apply().text
    first, policy = lab.state(), worker_policy(lab)
    assert routed_subnets(lab) == public_subnets(lab) != set()
    assert worker(lab)["Environment"]["Variables"]["QUEUE_URL"] in lab.aws("sqs", "list_queues")["QueueUrls"]
    backup = lab.aws("s3", "get_bucket_location", Bucket=first["aws_s3_bucket.backup"]["id"])
    assert backup["LocationConstraint"] == "us-west-2"
    assert password(lab) == "correct-horse-battery"
    lab.run("plan", "--detailed-exitcode")

    lab.edit("worker.tf", '"s3:GetObject", ', '"s3:DeleteObject", "s3:GetObject", ')
    lab.edit("worker.tf", '"info"', '"debug"')
    lab.edit("variables.tf", "correct-horse-battery", "another-long-password")
    lab.edit("settings.tf", "14 days", "30 days")
    lab.edit("settings.tf", AUDIT_LOG, "")
    shown += lab.apply().text
    assert worker_policy(lab) != policy and "/shop/audit" not in retention(lab)
    assert password(lab) == "another-long-password"

    outcomes = lab.roll_back("--run", code=None)
    assert worker_policy(lab) == policy
    assert worker(lab)["Environment"]["Variables"]["LOG_LEVEL"] == "info"
    assert "14 days" in parameter(lab, "/shop/receipt-template")
    assert retention(lab)["/shop/audit"] == 90
    assert lab.state().keys() == first.keys()
    shown += lab.run("logs").text + lab.run("report").text + json.dumps(outcomes.reviews)
    assert "correct-horse" not in shown and "another-long" not in shown
    assert (outcomes.code, outcomes) == (
        0,
        {
            "aws_iam_role_policy.worker": "restored",
            "aws_lambda_function.worker": "restored",
            "aws_ssm_parameter.receipt": "restored",
            "aws_secretsmanager_secret_version.database": "recreated",
            "aws_cloudwatch_log_group.audit": "recreated",
        },
    ), outcomes.details
    assert password(lab) == "correct-horse-battery"


@pytest.mark.long
@pytest.mark.both_engines
def test_the_whole_stack_goes_up_with_no_stages_file(lab):
    (lab.root / "stages.yaml").unlink()
    assert "waits for" in lab.apply("--auto-stages").stdout
    assert routed_subnets(lab) == public_subnets(lab) != set()
    assert worker(lab)["Environment"]["Variables"]["QUEUE_URL"] in lab.aws("sqs", "list_queues")["QueueUrls"]
    lab.engine("init")
    lab.assert_converged()


@pytest.mark.long
def test_a_destroy_leaves_nothing_but_what_aws_deletes_later(lab):
    lab.apply()
    first = lab.state()
    lab.stream("destroy")
    assert (lab.state(), vpcs(lab), groups(lab), buckets(lab), retention(lab)) == ({}, [], {}, set(), {})
    assert not lab.aws("sqs", "list_queues").get("QueueUrls") and not lab.aws("iam", "list_roles")["Roles"]
    with pytest.raises(AwsError, match="ResourceNotFound"):
        worker(lab)
    key = lab.aws("kms", "describe_key", KeyId=first["aws_kms_key.data"]["id"])
    assert key["KeyMetadata"]["KeyState"] == "PendingDeletion"
    assert not lab.is_locked()


@pytest.mark.long
def test_a_failure_midway_is_rolled_back_without_touching_what_was_in_the_way(lab):
    lab.keep("keys", "secrets", "settings")
    lab.aws("logs", "create_log_group", logGroupName="/shop/audit")
    (problem,) = of_type(lab.stream("apply", code=1), "problem")
    assert problem["address"] == "aws_cloudwatch_log_group.audit" and "AlreadyExists" in problem["summary"]
    assert "EUR" in parameter(lab, "/shop/settings") and not lab.is_locked()

    outcomes = lab.roll_back()
    assert outcomes == {
        "aws_ssm_parameter.settings": "removed",
        "aws_ssm_parameter.receipt": "removed",
        "aws_cloudwatch_log_group.audit": "may exist outside state",
    }
    assert lab.aws("ssm", "describe_parameters")["Parameters"] == []
    assert (retention(lab), password(lab)) == ({"/shop/audit": None}, "correct-horse-battery")

    lab.aws("logs", "delete_log_group", logGroupName="/shop/audit")
    lab.apply()
    assert retention(lab) == {"/shop/audit": 90} and "aws_cloudwatch_log_group.audit" in lab.state()


@pytest.mark.long
def test_a_replacement_is_rolled_back_and_a_taint_replaces_only_its_resource(lab):
    lab.keep("network")
    lab.apply()
    first = groups(lab)
    lab.edit("network.tf", "The order worker", "Processes orders")
    (change,) = reviewed(lab.stream("apply")).values()
    assert (change["action"], change["attributes"][0]["path"]) == ("replace", "description")
    assert groups(lab)["shop-worker"]["Description"] == "Processes orders"

    assert lab.roll_back() == {"aws_security_group.worker": "recreated"}
    again = groups(lab)["shop-worker"]
    assert again["Description"] == "The order worker" and again["GroupId"] != first["shop-worker"]["GroupId"]

    lab.edit("network.tf", "Processes orders", "The order worker")
    assert list(reviewed(lab.stream("retry", "--taint", "aws_security_group.web"))) == ["aws_security_group.web"]
    last = groups(lab)
    assert first["shop-web"]["GroupId"] != last["shop-web"]["GroupId"] == lab.state()["aws_security_group.web"]["id"]
    assert (last["shop-worker"], open_ports(lab)) == (again, [443, 8443])


@pytest.mark.long
def test_a_run_outlives_a_hangup(lab):
    lab.keep("keys", "settings")
    with lab.terminal("apply", "--yes") as terminal:
        wait_until(lambda: terminal.text() and lab.aws("kms", "list_keys")["Keys"], terminal.text, patience=300)
        assert lab.is_locked()  # The provider is still waiting for the key to settle.
        terminal.hang_up()
        lab.run("logs", "--follow")
    (key,) = lab.aws("kms", "list_keys")["Keys"]
    assert lab.state()["aws_kms_key.data"]["id"] == key["KeyId"]
    assert retention(lab) == {"/shop/audit": 90} and not lab.is_locked()


@pytest.mark.long
def test_a_held_lock_is_named_and_left_alone(lab):
    lab.keep("settings", lock_timeout="0s")
    held = {"ID": "7d3f", "Operation": "OperationTypeApply", "Who": "ops@bastion", "Created": "2026-01-02T03:04:05Z"}
    lab.aws("s3", "put_object", **LOCK, Body=json.dumps(held))
    assert "locked by ops@bastion" in lab.apply(code=3).stderr
    assert json.loads(lab.aws("s3", "get_object", **LOCK)["Body"]) == held
    assert (retention(lab), lab.state()) == ({}, {})

    lab.aws("s3", "delete_object", **LOCK)
    lab.apply()
    assert retention(lab) == {"/shop/audit": 90}


@pytest.mark.long
def test_a_write_only_value_is_not_claimed_to_be_restored(lab):
    lab.write("token.tf", WRITE_ONLY)
    lab.keep("token")
    shown = lab.apply(env={"TF_VAR_token": "first-token"}).text
    lab.edit("token.tf", "value_wo_version = 1", "value_wo_version = 2")
    shown += lab.apply(env={"TF_VAR_token": "second-token"}).text
    outcomes = lab.roll_back(env={"TF_VAR_token": "second-token"}, code=None)
    assert "first-token" not in shown and "second-token" not in shown
    assert parameter(lab, "/shop/token") == "second-token"
    assert (outcomes, outcomes.code) == ({"aws_ssm_parameter.token": "not restored"}, 1)
    assert "write-only" in outcomes.details["aws_ssm_parameter.token"]


@pytest.mark.long
def test_drift_is_shown_and_verdicts_say_what_aws_keeps_refuses_or_deletes_later(lab):
    lab.write("extra.tf", PARAMETER % "")
    lab.keep("extra")
    lab.apply()
    assert lab.run("plan", "--drift", "--detailed-exitcode").stdout.endswith("No drift.\n")
    lab.aws("ssm", "put_parameter", Name="/shop/tier", Value="by hand", Overwrite=True)
    assert "aws_ssm_parameter.tier" in lab.run("plan", "--drift", "--detailed-exitcode", code=4).stdout
    assert "aws_ssm_parameter.tier: insecure_value" in lab.apply().stderr

    lab.write("extra.tf", PARAMETER % 'tier = "Advanced"\n description = "new"', SLOW_TO_GO)
    assert "tier was not set before" in lab.apply().stdout
    lab.aws("s3", "put_object", Bucket="shop-full", Key="order", Body="1")
    outcomes = lab.roll_back("--allow-data-loss", code=1)
    assert outcomes == {
        "aws_ssm_parameter.tier": "not restored",
        "aws_s3_bucket.full": "not restored",
        "aws_kms_key.late": "removed",
        "aws_secretsmanager_secret.late": "removed",
    }
    (described,) = lab.aws("ssm", "describe_parameters")["Parameters"]
    assert (described["Tier"], described.get("Description", "")) == ("Advanced", "")
    assert "does not set tier" in outcomes.details["aws_ssm_parameter.tier"]
    assert "Empty it" in outcomes.details["aws_s3_bucket.full"] and buckets(lab) == {"shop-full"}
    (key,) = lab.aws("kms", "list_keys")["Keys"]
    assert (
        f"after 7 days; `aws kms cancel-key-deletion --key-id {key['KeyId']}`" in outcomes.details["aws_kms_key.late"]
    )
    assert "restore-secret" in outcomes.details["aws_secretsmanager_secret.late"]
    assert lab.aws("secretsmanager", "describe_secret", SecretId="late")["DeletedDate"]
