"""Rolling back on a real API server, judged by kubectl, by helm and by a plain plan of the old files."""

from contextlib import contextmanager

import pytest

from support.kubernetes import kubernetes_lab

RELEASE = """
resource "helm_release" "settings" {
  name   = "settings"
  chart  = "${path.module}/chart"
  values = [yamlencode({ workers = 2, port = 80 })]
}
"""
# Helm applies it after the chart's config map, so a port that the API server refuses fails an upgrade half way.
SERVICE = "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: {{ .Values.port }} }]}}\n"
WORKERS = """
resource "kubernetes_config_map_v1" "worker" {
  count = var.workers

  metadata {
    name      = "worker-${count.index}"
    namespace = kubernetes_namespace_v1.shop.metadata[0].name
  }

  data = { greeting = var.greeting }
}
"""
TWO_STAGES = "stages: [{name: cluster, targets: terraform_data.cluster}, {name: workloads, targets: rest}]\n"


@pytest.fixture
def lab(engine_name, tmp_path):
    with kubernetes_lab(tmp_path, engine_name) as lab:
        lab.env |= {"GOGC": "off", "GOMEMLIMIT": "1GiB"}  # The providers start anew for each plan.
        yield lab


def keep_only(lab, provider, resources):
    """Cuts the example down to the cluster and one of its two providers, since each plan pays for starting both."""
    lab.keep_only_the_namespace()
    lab.move_the_cluster_out()
    (lab.root / "workloads.tf").write_text(resources)
    (lab.root / "stages.yaml").write_text(TWO_STAGES)
    blocks = (lab.root / "providers.tf").read_text().split("\n\n")
    (lab.root / "providers.tf").write_text(next(block for block in blocks if f'"{provider}"' in block))
    (lab.root / "versions.tf").unlink()


@contextmanager
def reverted_afterwards(lab):
    """Puts the files back as they were, as `git revert` would."""
    old = {file: file.read_text() for file in lab.root.glob("*.tf")}
    yield
    for file, text in old.items():
        file.write_text(text)


def release(lab):
    """Returns what helm and the API server say of the release."""
    return {
        "status": lab.helm("status", "settings")["info"]["status"],
        "values": lab.helm("get", "values", "settings"),
        "config map": lab.objects("configmaps", "default")["settings"]["data"],
        "port": lab.objects("services", "default")["web"]["spec"]["ports"][0]["port"],
    }


def config_maps(lab):
    return {name: found["data"] for name, found in lab.objects("configmaps").items()}


def cluster_identity(lab):
    return lab.objects("namespaces")["default"]["metadata"]["uid"]


@pytest.mark.long
def test_a_helm_upgrade_that_failed_half_way_is_rolled_back(lab):
    keep_only(lab, "helm", RELEASE)
    (lab.root / "namespace.tf").unlink()
    (lab.root / "chart" / "templates" / "service.yaml").write_text(SERVICE)
    lab.tfstages("apply", "--yes")
    first = release(lab)
    assert (first["status"], first["values"]) == ("deployed", {"workers": 2, "port": 80})

    with reverted_afterwards(lab):
        lab.edit("workloads.tf", "workers = 2, port = 80", "workers = 5, port = 99999")
        assert lab.tfstages("apply", "--yes", check=False).returncode == 1
        half_way = release(lab)
        assert (half_way["status"], half_way["config map"], half_way["port"]) == ("failed", {"workers": "5"}, 80)
        outcomes = lab.roll_back()

    assert release(lab) == first
    assert (outcomes.code, outcomes) == (0, {"helm_release.settings": "restored"}), outcomes.details
    assert outcomes.approvals_needed == 1
    lab.assert_converged()


def replace_the_cluster_and_roll_back(lab, *flags):
    """Returns the outcomes. The run also changes the workers and adds one."""
    lab.edit("cluster.tf", "  input = {", '  triggers_replace = "1.33"\n  input = {')
    lab.tfstages("apply", "--yes", *flags)
    first, identities = config_maps(lab), {cluster_identity(lab)}

    with reverted_afterwards(lab):
        lab.edit("cluster.tf", '"1.33"', '"1.34"')
        lab.edit("variables.tf", '"hello"', '"bye"')
        lab.edit("variables.tf", "= 2", "= 3")
        lab.tfstages("apply", "--yes", "--allow-wider", *flags)  # Rounds ask before they replace a provider's source.
        identities.add(cluster_identity(lab))
        assert config_maps(lab)["worker-2"] == {"greeting": "bye"}

        with lab.another_cluster() as requests:
            outcomes = lab.roll_back("--run", "--allow-data-loss", *flags)
            assert requests() == []
            lab.run("kubectl", "--kubeconfig", lab.env["KUBE_CONFIG_PATH"], "get", "--raw", "/probe", check=False)
            assert requests(), "the other cluster would not have noticed a request"

    assert outcomes.code == 0, (outcomes.message, outcomes.details)
    assert config_maps(lab) == first
    assert "namespace" in {change.get("loses_data") for change in outcomes.reviews[0]["changes"]}
    assert len(identities | {cluster_identity(lab)}) == 3
    assert outcomes.approvals_needed == 1
    lab.assert_converged()
    return outcomes


@pytest.mark.long
def test_a_replaced_cluster_comes_back_with_its_workloads_and_no_other_cluster_is_asked(lab):
    keep_only(lab, "kubernetes", WORKERS)
    assert replace_the_cluster_and_roll_back(lab) == {
        "cluster": "recreated",
        "kubernetes_namespace_v1.shop": "recreated",
        "kubernetes_config_map_v1.worker[0]": "recreated",
        "kubernetes_config_map_v1.worker[1]": "recreated",
        "kubernetes_config_map_v1.worker[2]": "removed",
    }


@pytest.mark.long
@pytest.mark.parametrize("stages", ["written", "automatic"])
def test_the_whole_example_comes_back_after_its_cluster_was_replaced(lab, stages):
    flags = ["--auto-stages"] if stages == "automatic" else []
    if flags:
        (lab.root / "stages.yaml").unlink()
    replace_the_cluster_and_roll_back(lab, *flags)
    assert lab.objects("widgets")["first"]["spec"] == {"size": 3}
    assert lab.helm("get", "values", "settings", "--namespace", "shop") == {"workers": 2}
