"""`tfstages apply --yes` beside the shell script that it replaces, on examples/kubernetes.

python benchmarks/deploy.py [--engine tofu] [--rounds 16]
"""

import argparse
import statistics
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.kubernetes import kubernetes_lab

SCRIPT = """
set -e
stage() { "$0" plan -input=false -out=stage.tfplan "$@"; "$0" apply -input=false stage.tfplan; }
stage -target=terraform_data.cluster
kubectl --kubeconfig .cluster/kubeconfig get --raw /readyz
stage -target=kubernetes_namespace_v1.shop -target=kubernetes_manifest.widget_crd -target=helm_release.settings
stage
"""
SIDES = ("script", "tfstages")
SCENARIOS = {"first deploy": "hello", "nothing changed": "hello", "last stage changed": "bye"}


def one_round(engine: str, contender: str) -> dict[str, float]:
    """On a fresh cluster. Each side's `init` is left out."""
    seconds = {}
    with tempfile.TemporaryDirectory() as folder, kubernetes_lab(Path(folder), engine) as lab:
        is_script = contender == "script"
        (lab.engine if is_script else lab.tfstages)("init")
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
    parser.add_argument("--rounds", type=int, default=16)
    options = parser.parse_args()
    orders = islice(cycle([SIDES, SIDES[::-1]]), options.rounds)  # so that neither always finds the caches warm
    rounds = [{side: one_round(options.engine, side) for side in order} for order in orders]
    for scenario in SCENARIOS:
        script, ours = ([taken[side][scenario] for taken in rounds] for side in SIDES)
        ratios = [mine / theirs for mine, theirs in zip(ours, script, strict=True)]
        print(
            f"{scenario:<20} script {statistics.median(script):5.2f} s   tfstages {statistics.median(ours):5.2f} s   "
            f"ratio {statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        )


if __name__ == "__main__":
    main()
