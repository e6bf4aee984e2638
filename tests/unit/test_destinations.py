"""Which cluster, account or server a root's providers are connected to."""

import json
from types import SimpleNamespace

import pytest
import yaml

from tfstages.model.commands import Apply
from tfstages.model.secrets import Secrets
from tfstages.model.stages import Root
from tfstages.runner.root import destinations
from tfstages.terraform.engine import EVERYTHING, PlanRequest
from tfstages.terraform.plan import Plan
from tfstages.terraform.state import parse_state

QUEUE = "arn:aws:sqs:eu-west-1:111111111111:orders"


def state_of(objects):
    resources = [
        {"mode": "data" if address.startswith("data.") else "managed", "instances": [{"attributes": attributes}]}
        | dict(zip(("type", "name"), address.split(".")[-2:], strict=True))
        for address, attributes in objects.items()
    ]
    return parse_state(json.dumps({"resources": resources}).encode())


class OpenRoot:
    """As much of an open root as the destinations are read from."""

    def __init__(self, folder, text, objects=None, secret=None, **environment):
        (folder / "main.tf").write_text(text)
        self.label, self.destinations, self.told = "", None, []
        self.definition, self.state = Root("", str(folder)), state_of(objects or {})
        self.workdir = SimpleNamespace(shared=folder / ".terraform")
        self.report = SimpleNamespace(emit=self.told.append)
        settings = {"directory": str(folder), "workspace": "prod", "environment": environment, "var_files": ()}
        self.engine = SimpleNamespace(settings=SimpleNamespace(binary=SimpleNamespace(name="Terraform"), **settings))
        self.secrets = Secrets()
        self.secrets.learn(secret)

    @property
    def shown(self):
        return list(map(str, self.told[-1].destinations))

    def at_rest(self):
        destinations.of_state(self, self.secrets)
        return self.shown

    def planned(self, changes=(), read=(), variables=None, request=EVERYTHING):
        document = {
            "planned_values": {},
            "variables": {name: {"value": value} for name, value in (variables or {}).items()},
            "resource_changes": [{"address": name, "mode": "managed", "change": change} for name, change in changes],
            "prior_state": {"values": {"root_module": {"resources": list(read)}}},
        }
        task = SimpleNamespace(root=self, job=SimpleNamespace(secrets=self.secrets, command=Apply()))
        destinations.of_plan(task, self.engine, SimpleNamespace(plan=Plan(document), request=request, state=self.state))
        return self.shown


def provider(name, *lines):
    return f'provider "{name}" {{\n' + "\n".join(lines) + "\n}\n"


@pytest.mark.parametrize(
    ("text", "environment", "shown"),
    [
        (provider("aws", 'region = "eu-west-1"'), {"AWS_REGION": "us-east-1"}, "aws eu-west-1"),
        ('resource "aws_vpc" "a" {}', {"AWS_REGION": "us-east-1", "AWS_PROFILE": "ops"}, "aws profile ops us-east-1"),
        (provider("aws", 'allowed_account_ids = ["222222222222"]'), {}, "aws account 222222222222"),
        (
            provider("aws", 'assume_role { role_arn = "arn:aws:iam::333333333333:role/x" }'),
            {"AWS_PROFILE": "ops"},
            "aws account 333333333333",
        ),
        (provider("google", 'project = "shop-${terraform.workspace}"'), {}, "google project shop-prod"),
        (provider("azurerm", "features {}"), {"ARM_SUBSCRIPTION_ID": "0000-1"}, "azure account 0000-1"),
        (provider("helm", 'kubernetes { host = "https://api.test:6443/" }'), {}, "kubernetes api.test:6443"),
        (provider("helm", 'kubernetes = { host = "api.test" }'), {}, "kubernetes api.test"),
        (provider("vault", 'address = "https://me:hunter2@vault.test/v1?token=x"'), {}, "vault vault.test"),
    ],
)
def test_the_files_and_the_environment_give_it(tmp_path, text, environment, shown):
    assert OpenRoot(tmp_path, text, **environment).at_rest() == [shown]


@pytest.mark.parametrize(
    "text",
    [
        provider("aws", "region = data.external.x.result.region") + 'data "external" "x" {}',
        provider("kubernetes", "host = upper(var.x)") + 'variable "x" {\nsensitive = true\ndefault = "a.test"\n}',
        provider("kubernetes", 'host = split("@", terraform_data.a.output)[1]') + 'resource "terraform_data" "a" {}',
        provider("vault", 'address = "https://me:12/34@vault.test"'),
        provider("vault", 'address = "https://me:pass/word@vault.test"'),
    ],
)
def test_what_is_unknown_or_secret_is_left_out_and_never_guessed(tmp_path, text):
    objects, environment = {"terraform_data.a": {"output": "me@db.test"}}, {"AWS_REGION": "x", "KUBE_HOST": "y"}
    assert OpenRoot(tmp_path, text, objects, secret="me@db.test", **environment).at_rest() == []


def test_a_kubeconfig_gives_its_current_or_chosen_context_and_no_token(tmp_path):
    config = {
        "current-context": "dev",
        "contexts": [{"name": name, "context": {"cluster": name}} for name in ("dev", "prod")],
        "clusters": [{"name": name, "cluster": {"server": f"https://{name}.test"}} for name in ("dev", "prod")],
        "users": [{"name": "me", "user": {"token": "hunter2"}}],
    }
    (tmp_path / "config").write_text(yaml.safe_dump(config))
    text = provider("kubernetes", 'config_path = "config"')
    text += provider("kubernetes", 'alias = "b"', 'config_path = "config"', 'config_context = "prod"')
    assert OpenRoot(tmp_path, text).at_rest() == [
        "kubernetes context dev dev.test",
        "kubernetes context prod prod.test",
    ]


def test_a_plan_overrules_the_state_and_a_replaced_cluster_has_no_host_yet(tmp_path):
    text = provider("kubernetes", "host = terraform_data.c.output") + 'resource "terraform_data" "c" {}'
    root = OpenRoot(tmp_path, text, {"terraform_data.c": {"output": "https://old.test"}})
    assert root.at_rest() == ["kubernetes old.test"]
    update = {"actions": ["update"], "after": {"output": "https://new.test"}}
    assert root.planned([("terraform_data.c", update)]) == ["kubernetes new.test"]
    replace = {"actions": ["delete", "create"], "after": {"input": 1}, "after_unknown": {"output": True}}
    assert root.planned([("terraform_data.c", replace)]) == []


def test_a_plan_names_only_the_account_that_its_own_credentials_have_read(tmp_path):
    text = provider("aws", "region = var.region") + 'variable "region" { default = "eu-west-1" }'
    caller = {"id": "111111111111", "arn": "arn:aws:iam::111111111111:user/me"}
    objects = {"aws_sqs_queue.a": {"arn": QUEUE}, "data.aws_caller_identity.me": caller}
    assert OpenRoot(tmp_path, text, objects).at_rest() == ["aws account 111111111111 eu-west-1"]

    root, region = OpenRoot(tmp_path, text, objects), {"region": "us-east-2"}
    create = [("aws_vpc.b", {"actions": ["create"], "after": {}})]
    stored = [{"address": "data.aws_caller_identity.me", "type": "aws_caller_identity", "values": caller}]
    assert root.planned(create, stored, region, PlanRequest(("aws_vpc.b",))) == ["aws us-east-2"]
    refreshed = [("aws_sqs_queue.a", {"actions": ["no-op"], "before": {"arn": QUEUE}})]
    assert root.planned(refreshed, variables=region) == ["aws account 111111111111 us-east-2"]
    assert root.planned(create, variables=region) == ["aws account 111111111111 us-east-2"]
    assert len(root.told) == 2
