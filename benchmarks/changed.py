"""One changed leaf in a graph of roots, applied from a fresh clone: `tfstages apply --changed` beside Terragrunt.

python benchmarks/changed.py [--engine tofu] [--size 200] [--rounds 3] [--parallel 4]

Terragrunt runs once on all units, and once with its filter on the last commit's changes. Both tools work on the same
states, each on a copy, and tfstages has shared, encrypted records in a folder. `status` is timed in its clone too.
"""

import argparse
import json
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import yaml
from graph import Graph, layered, write

from support.stack import TFSTAGES, Stack
from support.tools import provider_mirror

EDIT = 'resource "random_pet" "edit" {\n  keepers = { round = %d }\n}\n'


def timed(stack: Stack, folder: Path, *command: str) -> float:
    start = time.perf_counter()
    done = subprocess.run(command, cwd=folder, env=stack.env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, (done.stdout + done.stderr)[-4000:]
    return time.perf_counter() - start


def repository(folder: Path, options: argparse.Namespace, graph: Graph, side: str) -> tuple[Stack, tuple[str, ...]]:
    """Commits one side's files, with the states outside the repository, and returns the command that applies all."""
    stack = Stack(folder / side, options.engine)
    del stack.env["GOGC"], stack.env["GOMAXPROCS"]
    stack.env |= {
        "TF_CLI_CONFIG_FILE": str(folder / "mirror" / "cli.tfrc"),
        "TFSTAGES_RECORDS_KEY": "a benchmark's key",
    }
    command, states = write(stack, graph, side, options.parallel), stack.folder / "states"
    states.mkdir()
    for file in (*stack.root.glob("*/backend.tf"), *stack.root.glob("root.hcl")):
        text = file.read_text().replace('"../', f'"{states}/')
        file.write_text(text.replace("${get_terragrunt_dir()}", f"{states}/${{basename(get_terragrunt_dir())}}"))
    if side == "tfstages":
        document = yaml.safe_load((stack.root / "stages.yaml").read_text())
        stack.write(
            "stages.yaml", yaml.safe_dump({"records": str(stack.folder / "records")} | document, sort_keys=False)
        )
    stack.git("init", "-q")
    (stack.root.parent / ".gitignore").write_text(".terraform/\n.terragrunt-cache/\n")
    stack.commit()
    return stack, command


def in_fresh_clone(stack: Stack, leaf: str, number: int, command: tuple[str, ...]) -> tuple[float, Path]:
    """Commits a change to the leaf, applies it from a new clone, and checks the leaf's state."""
    stack.write(f"{leaf}/edit.tf", EDIT % number)
    stack.commit()
    stack.git("clone", "-q", ".", str(clone := stack.folder / f"clone-{number}"))
    seconds = timed(stack, clone / "infra", *command)
    resources = json.loads((stack.folder / "states" / f"{leaf}.tfstate").read_text())["resources"]
    edit = next(one for one in resources if one["name"] == "edit")
    assert edit["instances"][0]["attributes"]["keepers"] == {"round": str(number)}
    return seconds, clone / "infra"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=["terraform", "tofu"], default="terraform")
    parser.add_argument("--size", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--parallel", type=int, default=4)
    options = parser.parse_args()
    graph, times = layered(options.size), defaultdict[str, list[float]](list)
    leaf = list(graph)[-1]
    with tempfile.TemporaryDirectory() as name:
        provider_mirror((folder := Path(name)) / "mirror", "random")
        ours, apply = repository(folder, options, graph, "tfstages")
        theirs, run_all = repository(folder, options, graph, "script")
        with closing(ours), closing(theirs):
            timed(ours, ours.root, *apply)
            shutil.copytree(ours.folder / "states", theirs.folder / "states", dirs_exist_ok=True)
            filtered = (*run_all[:-2], "--filter=...[HEAD~1...HEAD]", *run_all[-2:])
            for number in range(0, 2 * options.rounds, 2):
                seconds, clone = in_fresh_clone(ours, leaf, number, (*apply, "--changed"))
                times["tfstages"].append(seconds)
                times["status"].append(timed(ours, clone, TFSTAGES, "status"))
                times["filter"].append(in_fresh_clone(theirs, leaf, number, filtered)[0])
                times["all"].append(in_fresh_clone(theirs, leaf, number + 1, run_all)[0])
    print(f"{options.size} roots. tfstages apply --changed: {statistics.median(times['tfstages']):.2f} s")
    for side, words in (("all", "terragrunt run --all"), ("filter", "with its git filter")):
        ratios = [mine / other for mine, other in zip(times["tfstages"], times[side], strict=True)]
        spread = f"{statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
        print(f"{words:<22} {statistics.median(times[side]):6.2f} s   ratio {spread}")
    print(f"tfstages status: {statistics.median(times['status']):.2f} s")


if __name__ == "__main__":
    main()
