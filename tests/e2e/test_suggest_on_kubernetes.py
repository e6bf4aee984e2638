"""The suggested stages against a real API server, applied with the plain engines."""

import json

import pytest

from support.kubernetes import kubernetes_lab
from tfstages.analysis.suggest import suggest
from tfstages.model.explain import explain


@pytest.fixture(params=["terraform", "tofu"])
def lab(request, tmp_path):
    with kubernetes_lab(tmp_path, request.param) as lab:
        lab.engine("init")
        yield lab


def errors_of(lab, *arguments):
    result = lab.engine(*arguments, "-json", check=False)
    events = [json.loads(line) for line in result.stdout.splitlines() if line.startswith("{")]
    errors = [event["diagnostic"] for event in events if event.get("diagnostic", {}).get("severity") == "error"]
    assert result.returncode and errors
    return errors


def apply_suggested_stages(lab):
    for stage in suggest(lab.root).stages:
        lab.engine("apply", "-auto-approve", *(f"-target={target}" for target in stage.targets if target != "rest"))


def assert_everything_is_there(lab):
    assert lab.objects("configmaps").keys() == {"settings", "worker-0", "worker-1"}
    assert lab.objects("widgets")["first"]["spec"] == {"size": 3}


def test_one_apply_fails_and_the_suggested_stages_succeed(lab):
    for error in errors_of(lab, "apply", "-auto-approve"):
        assert "tfstages suggest" in explain(error["summary"], error["detail"], error.get("address"))
    apply_suggested_stages(lab)
    assert_everything_is_there(lab)

    lab.engine("taint", "terraform_data.cluster")
    lab.engine("apply", "-auto-approve", "-target=terraform_data.cluster")
    assert "shop" not in lab.objects("namespaces")


def test_a_literal_kubeconfig_path_works_the_first_time(lab):
    lab.use_literal_kubeconfig()
    apply_suggested_stages(lab)
    assert_everything_is_there(lab)


def test_without_stages_a_literal_kubeconfig_path_takes_two_applies(lab):
    lab.use_literal_kubeconfig()
    lab.keep_only_the_namespace()
    (error,) = errors_of(lab, "apply", "-auto-approve")
    assert "connection refused" in error["summary"]
    lab.engine("apply", "-auto-approve")
    assert "shop" in lab.objects("namespaces")
