"""tfstages on examples/kubernetes: a real API server, checked with kubectl."""

import json

import pytest

from support.kubernetes import kubernetes_lab

pytestmark = pytest.mark.long  # test_rollback_kubernetes.py has the test that runs every time.

# Nothing ties it to its CRD but its kind.
LONE_WIDGET = """
resource "kubernetes_manifest" "lone" {
  manifest = {
    apiVersion = "example.com/v1"
    kind       = "Widget"
    metadata   = { name = "lone", namespace = "default" }
    spec       = { size = 1 }
  }
}
"""


@pytest.fixture
def lab(engine_name, tmp_path):
    with kubernetes_lab(tmp_path, engine_name) as lab:
        lab.env |= {"GOGC": "off", "GOMEMLIMIT": "1GiB"}  # The providers start anew for each plan.
        yield lab


def use_suggested_stages(lab):
    (lab.root / "stages.yaml").unlink()
    lab.tfstages("suggest", "--write")
    lab.tfstages("check")


def assert_everything_is_there(lab):
    maps = lab.objects("configmaps")
    assert maps.keys() == {"settings", "worker-0", "worker-1"}
    assert maps["worker-0"]["data"] == {"greeting": "hello"}
    assert lab.objects("widgets")["first"]["spec"] == {"size": 3}


def assert_everything_is_gone(lab):
    assert not json.loads((lab.root / "terraform.tfstate").read_text())["resources"]
    assert lab.run("kubectl", "--server=https://127.0.0.1:6443", "--token=x", "version", check=False).returncode
    assert not (lab.root / ".cluster" / "etcd").exists()


def test_suggested_stages_go_up_are_rolled_back_and_return_after_a_taint(lab):
    use_suggested_stages(lab)
    assert "Connected to kubernetes 127.0.0.1:6443\n" in lab.tfstages("apply", "--yes").stderr
    assert_everything_is_there(lab)

    bad = {"TF_VAR_greeting": "bye", "TF_VAR_widget_size": "99"}
    assert lab.tfstages("apply", "--yes", env=bad, check=False).returncode == 1
    assert lab.objects("configmaps")["worker-0"]["data"] == {"greeting": "bye"}
    assert "3 restored" in lab.tfstages("rollback", "--yes", env=bad).stdout
    assert_everything_is_there(lab)

    namespace = lab.objects("namespaces")["shop"]["metadata"]["uid"]
    assert "what lives in it will be lost" in lab.tfstages("retry", "--taint", "terraform_data.cluster", "--yes").stdout
    assert lab.objects("namespaces")["shop"]["metadata"]["uid"] != namespace
    assert_everything_is_there(lab)


@pytest.mark.parametrize("engine_name", ["terraform", "tofu"])
def test_with_no_stages_file_providers_wait_for_their_kubeconfig_and_a_resource_for_its_crd(lab, engine_name):
    (lab.root / "stages.yaml").unlink()
    lab.use_literal_kubeconfig()
    (lab.root / "lone.tf").write_text(LONE_WIDGET)
    # On one engine the custom resource is refused, so that a half-built stack is destroyed.
    fails = engine_name == "tofu"
    applied = lab.tfstages("--auto-stages", "apply", "--yes", *["--var=widget_size=99"] * fails, check=False)
    assert applied.returncode == fails, applied.stderr
    shown = applied.stdout
    assert "provider kubernetes waits for local_sensitive_file.kubeconfig" in shown
    assert "kubernetes_manifest.lone waits for kubernetes_manifest.widget_crd" in shown
    assert "lone" in lab.objects("widgets", "default")
    assert "localhost" not in lab.tfstages("logs").stdout
    if fails:
        assert "worker-0" in lab.objects("configmaps") and not lab.objects("widgets")
        lab.tfstages("--auto-stages", "destroy", "--yes")
        assert_everything_is_gone(lab)
    else:
        assert_everything_is_there(lab)


def test_without_stages_a_literal_kubeconfig_path_takes_two_applies(lab):
    lab.use_literal_kubeconfig()
    lab.keep_only_the_namespace()
    lab.engine("init")
    assert "connection refused" in lab.engine("apply", "-auto-approve", "-no-color", check=False).stderr
    lab.engine("apply", "-auto-approve")
    assert "shop" in lab.objects("namespaces")
