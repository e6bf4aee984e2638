"""`tfstages apply --yes` beside the shell script that it replaces, on examples/kubernetes.

python benchmarks/deploy.py [--engine tofu] [--rounds 8]
"""

import argparse
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from ratios import compare

from support.kubernetes import kubernetes_lab

SCRIPT = """
set -e
stage() {
  "$0" plan -input=false -detailed-exitcode -out=stage.tfplan "$@" && return
  test $? = 2 && "$0" apply -input=false stage.tfplan
}
stage -target=terraform_data.cluster
kubectl --kubeconfig .cluster/kubeconfig get --raw /readyz
stage -target=kubernetes_namespace_v1.shop -target=kubernetes_manifest.widget_crd -target=helm_release.settings
stage
"""
SCENARIOS = {"first deploy": "hello", "nothing changed": "hello", "last stage changed": "bye"}


def one_round(engine: str, contender: str) -> dict[str, float]:
    """Times each scenario on a fresh cluster. Both sides start from the engine's own `init`."""
    seconds = {}
    with tempfile.TemporaryDirectory() as folder, kubernetes_lab(Path(folder), engine) as lab:
        is_script = contender == "script"
        lab.engine("init")
        command = ("sh", "-c", SCRIPT, lab.engine_path) if is_script else ("tfstages", "apply", "--yes")
        for scenario, greeting in SCENARIOS.items():
            start = time.perf_counter()
            lab.run(*command, env={"TF_VAR_greeting": greeting})
            seconds[scenario] = time.perf_counter() - start
            assert lab.objects("configmaps")["worker-0"]["data"]["greeting"] == greeting
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=["terraform", "tofu"], default="terraform")
    parser.add_argument("--rounds", type=int, default=8)
    options = parser.parse_args()
    compare(lambda side: one_round(options.engine, side), options.rounds)


if __name__ == "__main__":
    main()
