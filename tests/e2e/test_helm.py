"""Getting from helm's dead ends to a healthy release, on a real API server, judged by helm and by a plain plan."""

import time

import pytest

from support.kubernetes import kubernetes_lab
from support.stack import wait_until
from support.terminal import Terminal

pytestmark = pytest.mark.long

RELEASE = """
variable "port" { default = 80 }
variable "waits" { default = false }

resource "helm_release" "settings" {
  name    = "settings"
  chart   = "${path.module}/chart"
  timeout = var.waits ? 1 : 60
  values  = [yamlencode({ workers = 2, port = var.port, waits = var.waits })]
}

resource "terraform_data" "user" { input = helm_release.settings.metadata.revision }
"""
# No pod ever starts here, so helm waits for a deployment until its timeout. A port can be one that the server refuses.
TEMPLATE = """\
{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {ports: [{port: {{ .Values.port }} }]}}
{{- if .Values.waits }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}
{{- end }}
"""
# The engine's own `import` cannot get past this until `user` exists.
LATER = 'resource "terraform_data" "later" { for_each = toset([terraform_data.user.id]) }\n'
STAGES = """\
stages:
  - {name: cluster, targets: terraform_data.cluster}
  - {name: release, targets: [helm_release.settings, terraform_data.user]}
  - {name: workloads, targets: rest}
"""
ADDRESS = "helm_release.settings"


@pytest.fixture
def lab(engine_name, tmp_path):
    """The example's cluster, running, and a release that is yet to be installed."""
    with kubernetes_lab(tmp_path, engine_name) as lab:
        lab.env |= {"GOGC": "off", "GOMEMLIMIT": "1GiB", "TERM": "xterm-256color"}
        lab.keep_only_the_namespace()
        lab.move_the_cluster_out()
        for name in ("namespace.tf", "versions.tf"):
            (lab.root / name).unlink()
        providers = (lab.root / "providers.tf").read_text().split("\n\n")
        (lab.root / "providers.tf").write_text(next(block for block in providers if '"helm"' in block))
        (lab.root / "workloads.tf").write_text(RELEASE)
        (lab.root / "chart" / "templates" / "web.yaml").write_text(TEMPLATE)
        (lab.root / "stages.yaml").write_text(STAGES)
        lab.tfstages("apply", "--yes", "--stage", "cluster")
        yield lab


def status(lab):
    found = lab.helm("status", "settings")
    return found["info"]["status"], found["version"]


def configure(lab, **values):
    (lab.root / "terraform.tfvars").write_text("".join(f"{name} = {value}\n" for name, value in values.items()))


def fail(lab, *arguments):
    result = lab.tfstages(*arguments, "--yes", check=False)
    assert result.returncode == 1, result.stdout + result.stderr
    return result.stdout + result.stderr


def time_out(lab):
    configure(lab, waits="true")
    assert "which takes it over" in fail(lab, "apply")
    assert status(lab) == ("failed", 1)
    configure(lab)


def press(screen, keys, phrase):
    """Waits longer than the terminal does by itself, since several plans can come first."""
    screen.type(keys)
    wait_until(lambda: phrase in screen.text(), screen.text, patience=300)


def install_by_hand(lab):
    lab.helm("install", "settings", "./chart", "--set", "port=81")


def test_a_timed_out_install_and_a_reverted_upgrade_each_end_healthy_with_one_command(lab):
    time_out(lab)
    assert "is taken over" in lab.tfstages("retry", "--yes").stdout
    assert status(lab) == ("deployed", 2)
    assert lab.helm("status", "settings")["info"]["description"] == "Upgrade complete"
    assert lab.objects("deployments", "default") == {}

    configure(lab, port=99999)
    fail(lab, "apply")
    assert status(lab) == ("failed", 3)
    configure(lab)
    reverted = lab.tfstages("apply", "--yes")
    assert "a fresh plan finds nothing to change" in reverted.stderr and "Error" not in reverted.stderr
    assert status(lab) == ("deployed", 4)
    lab.assert_converged()


def test_a_release_is_imported_as_it_is_and_a_strangers_is_never_taken_over(lab):
    time_out(lab)
    second = int(time.time())
    lab.run(*lab.helm_argv("uninstall", "settings"))
    wait_until(lambda: int(time.time()) > second)  # Helm dates an install in whole seconds.
    lab.run(*lab.helm_argv("install", "settings", "./chart", "--set", "port=99999"), check=False)
    assert status(lab) == ("failed", 1)
    assert f"tfstages import {ADDRESS} NAMESPACE/NAME" in fail(lab, "retry")

    fail(lab, "import", ADDRESS, "default/misspelt")
    lab.tfstages("import", ADDRESS, "default/settings", "--yes")
    assert status(lab) == ("failed", 1)
    lab.tfstages("apply", "--yes")
    assert status(lab) == ("deployed", 2)
    lab.assert_converged()


def test_on_the_screen_r_takes_a_failed_install_over_and_a_rollback_removes_it(lab):
    (lab.root / "later.tf").write_text(LATER)
    time_out(lab)
    with Terminal(lab.argv("tfstages"), lab.root, lab.env) as screen:
        screen.wait_for("r retry")
        assert ADDRESS in screen.selected()
        press(screen, "r", "the failed release that")
        press(screen, "y", "Done")
    assert status(lab) == ("deployed", 2)
    assert lab.roll_back("--run")[ADDRESS] == "removed"
    assert lab.helm("list") == []


def test_a_second_timeout_leaves_an_ordinary_failed_upgrade(lab):
    configure(lab, waits="true")
    (lab.root / "stages.yaml").write_text(STAGES.replace("user]}", "user], retry: {attempts: 2, delay: 0}}"))
    fail(lab, "apply")
    assert status(lab) == ("failed", 2)
    configure(lab)
    lab.tfstages("apply", "--yes")
    assert status(lab) == ("deployed", 3)
    lab.assert_converged()


def test_a_rollback_takes_over_what_a_replacement_left(lab):
    lab.tfstages("apply", "--yes")
    configure(lab, waits="true")
    fail(lab, "retry", "--taint", ADDRESS)
    assert status(lab) == ("failed", 1)
    outcomes = lab.roll_back("--run")
    assert (outcomes.code, outcomes[ADDRESS]) == (0, "recreated"), outcomes.details
    assert status(lab) == ("deployed", 2)
    configure(lab)
    lab.assert_converged()


def test_i_imports_a_healthy_release_and_changes_nothing(lab):
    install_by_hand(lab)
    fail(lab, "apply")
    with Terminal(lab.argv("tfstages"), lab.root, lab.env) as screen:
        screen.wait_for("i import")
        press(screen, "i", "ID:")
        press(screen, "default/settings\r", "1 to import")
        press(screen, "y", f"Imported {ADDRESS}")
    assert status(lab) == ("deployed", 1)
    assert lab.roll_back(ADDRESS)[ADDRESS] == "kept"
    assert status(lab) == ("deployed", 1)


def test_where_the_engines_import_fails_the_update_is_offered_as_out_of_scope(lab):
    (lab.root / "later.tf").write_text(LATER)
    install_by_hand(lab)
    refused = lab.tfstages("import", ADDRESS, "default/settings", "--yes", check=False)
    assert refused.returncode == 3 and "--allow-wider" in refused.stderr
    assert status(lab) == ("deployed", 1)
    lab.tfstages("import", ADDRESS, "default/settings", "--yes", "--allow-wider")
    assert status(lab) == ("deployed", 2)
    lab.tfstages("apply", "--yes")
    lab.assert_converged()
