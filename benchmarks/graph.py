"""`tfstages apply --yes` beside `terragrunt run --all apply`, which is the "script", on a layered graph of roots.

python benchmarks/graph.py [--engine tofu] [--sizes 20 200] [--rounds 4] [--parallel 4] [--wait SECONDS] [--units]

With --units, tfstages runs the same Terragrunt repository, where otherwise it has a stages file.
"""

import argparse
import hashlib
import json
import math
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import psutil
from ratios import compare

from support.stack import TFSTAGES, Stack, run_on_create
from support.tools import provider_mirror, terragrunt_path

Graph = dict[str, dict[str, str]]  # for each root, the root that feeds each of its variables
Memory = dict[tuple[str, str], list[float]]  # by process and moment, each round's megabytes

# `path` is the same on both sides, and tells the way that a value took. `id` is known only after an apply.
ROOT = """
terraform {
  required_providers {
    random = { source = "hashicorp/random" }
  }
}
locals {
  upstream = [%(upstream)s]
}
resource "random_id" "this" {
  byte_length = 8
  keepers = {
    path = sha1(join(" ", concat(["%(name)s"], local.upstream[*].path)))
    ids  = join(" ", local.upstream[*].id)
  }
}
resource "random_pet" "host" {
  count  = 2
  prefix = random_id.this.hex
}
resource "random_password" "admin" {
  length  = 20
  keepers = { host = random_pet.host[0].id }
  %(wait)s
}
output "link" {
  value = { path = random_id.this.keepers.path, id = random_id.this.hex }
}
"""
VARIABLE = 'variable "%s" {\n  type = object({ path = string, id = string })\n}\n'
# Terragrunt copies a root, and runs `init` again if a file in it has changed. So the states are kept outside.
SHARED = """
remote_state {
  backend  = "local"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { path = "${get_terragrunt_dir()}.tfstate" }
}
"""
BACKEND = 'terraform {\n  backend "local" {\n    path = "../%s.tfstate"\n  }\n}\n'
INCLUDE = 'include "root" {\n  path = find_in_parent_folders("root.hcl")\n}\n'
# Left out: the provider cache server, as the mirror is on disk, and reading outputs from the state, which needs S3.
TERRAGRUNT = ("run", "--all", "--non-interactive", "--no-color", "--no-tips", "--use-partial-parse-config-cache")


def layered(size: int) -> Graph:
    """Returns about as many layers as each has roots. A root takes an output from two in the layer before."""
    width, names = math.ceil(math.sqrt(size)), [f"root-{number:03}" for number in range(size)]
    graph: Graph = {name: {} for name in names}
    for number in range(width, size):
        layer = number - width - number % width
        graph[names[number]] = {"left": names[number - width], "right": names[layer + (number + 1) % width]}
    return graph


def lock_providers(stack: Stack, graph: Graph) -> None:
    """Gives each root the lock file that a repository would have."""
    first = next(iter(graph))
    stack.engine(f"-chdir={first}", "init", env={"TF_DATA_DIR": str(stack.folder / "data")})
    for name in graph:
        stack.write(f"{name}/.terraform.lock.hcl", (stack.root / first / ".terraform.lock.hcl").read_text())


def write(stack: Stack, graph: Graph, side: str, parallel: int, wait: float = 0) -> tuple[str, ...]:
    """Writes the roots and one side's wiring, and returns the command that deploys them."""
    pause = run_on_create(f"sleep {wait}") if wait else ""
    for name, fed in graph.items():
        upstream = ", ".join(f"var.{variable}" for variable in fed)
        stack.write(
            f"{name}/main.tf",
            ROOT % {"name": name, "upstream": upstream, "wait": pause},
            *(VARIABLE % one for one in fed),
        )
    lock_providers(stack, graph)
    if side == "tfstages":
        for name in graph:
            stack.write(f"{name}/backend.tf", BACKEND % name)
        stages = {
            name: {"dir": name, "targets": "rest", "needs": [], "inputs": {k: f"{v}.link" for k, v in fed.items()}}
            for name, fed in graph.items()
        }
        stack.stages({"binary": stack.engine_path, "max_parallel": parallel}, **stages)
        return TFSTAGES, "apply", "--yes"
    stack.write("root.hcl", SHARED)
    for name, fed in graph.items():
        blocks = [f'dependency "{one}" {{\n  config_path = "../{source}"\n}}' for one, source in fed.items()]
        inputs = "".join(f"  {one} = dependency.{one}.outputs.link\n" for one in fed)
        stack.write(f"{name}/terragrunt.hcl", INCLUDE, *blocks, f"inputs = {{\n{inputs}}}\n")
    options = f"--tf-path={stack.engine_path}", f"--parallelism={parallel}"
    return str(terragrunt_path()), *TERRAGRUNT, *options, "--", "apply"


def flowed(stack: Stack, graph: Graph) -> dict[str, dict[str, str]]:
    """Returns each root's output, having checked in its state that it got the outputs of the roots that feed it."""
    links: dict[str, dict[str, str]] = {}
    for name, fed in graph.items():
        state = json.loads((stack.root / f"{name}.tfstate").read_text())
        found = {resource["type"]: resource["instances"] for resource in state["resources"]}
        upstream = [links[source] for source in fed.values()]
        path = hashlib.sha1(" ".join([name, *(link["path"] for link in upstream)]).encode()).hexdigest()
        ids = " ".join(link["id"] for link in upstream)
        assert found["random_id"][0]["attributes"]["keepers"] == {"path": path, "ids": ids}, name
        assert sum(map(len, found.values())) == 4, name
        links[name] = state["outputs"]["link"]["value"]
    return links


def is_deployed(root: Path) -> bool:
    state = root.with_suffix(".tfstate")
    return state.exists() and state.stat().st_size > 0 and not state.with_name(f".{state.name}.lock.info").exists()


def run(stack: Stack, command: tuple[str, ...], graph: Graph) -> tuple[float, dict[str, list[tuple[int, float]]]]:
    """Returns a command's seconds, and for each of its own processes, samples of deployed roots and megabytes."""
    log, pending, samples = stack.folder / "log", set(graph), defaultdict(list)
    is_ours, runner = command[0] == TFSTAGES, None
    with log.open("w") as output:
        start = time.perf_counter()
        process = psutil.Popen(
            command, cwd=stack.root, env=stack.env, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    sampled = start
    while process.poll() is None:
        time.sleep(0.01)
        if time.perf_counter() - sampled < 0.2:
            continue
        sampled = time.perf_counter()
        pending = {name for name in pending if not is_deployed(stack.root / name)}
        if is_ours and not (runner and runner.is_running()):  # It detaches, so it is no child of the front end.
            runner = stack.runner()
        for name, one in ({"front end": process, "runner": runner} if is_ours else {"terragrunt": process}).items():
            with suppress(psutil.Error):
                if one and (size := one.memory_info().rss):
                    samples[name].append((len(graph) - len(pending), size / 2**20))
    seconds = time.perf_counter() - start
    assert process.returncode == 0, log.read_text()[-4000:]
    return seconds, samples


def one_round(options: argparse.Namespace, graph: Graph, memory: Memory, side: str) -> dict[str, float]:
    """Times a first deploy, `init` included, and then the same command with nothing changed."""
    with tempfile.TemporaryDirectory() as folder, closing(Stack(Path(folder), options.engine)) as stack:
        del stack.env["GOGC"], stack.env["GOMAXPROCS"]  # They suit tests, and would hold Terragrunt back.
        stack.env["TF_CLI_CONFIG_FILE"] = str(provider_mirror(Path(folder, "mirror"), "random"))
        command = write(stack, graph, "script" if options.units else side, options.parallel, options.wait)
        if options.units and side == "tfstages":
            stack.env["PATH"] += f":{terragrunt_path().parent}"
            stack.write(
                "stages.yaml", f"terragrunt: .\nbinary: {stack.engine_path}\nmax_parallel: {options.parallel}\n"
            )
            command = TFSTAGES, "apply", "--yes"
        first, deploying = run(stack, command, graph)
        links = flowed(stack, graph)
        again, idling = run(stack, command, graph)
        assert flowed(stack, graph) == links
    tenth = math.ceil(len(graph) / 10)
    for name, samples in deploying.items():
        early = next((done for done, _ in samples if done >= tenth), len(graph))
        memory[name, "first tenth"].append(max(size for done, size in samples if done <= early))
        late = [size for done, size in samples if done >= len(graph) - tenth]
        memory[name, "last tenth"].append(max(late, default=samples[-1][1]))
        memory[name, "peak"].append(max(size for _, size in samples + idling[name]))
    return {"first deploy": first, "nothing changed": again}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=["terraform", "tofu"], default="terraform")
    parser.add_argument("--sizes", type=int, nargs="+", default=[20, 200])
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--parallel", type=int, default=4)
    parser.add_argument("--wait", type=float, default=0, help="seconds that each root waits, as for a cloud")
    parser.add_argument("--units", action="store_true", help="run tfstages on the Terragrunt repository")
    options = parser.parse_args()
    for size in options.sizes:
        print(f"{size} roots, {options.parallel} at once. The script is `terragrunt run --all apply`.", flush=True)
        memory: Memory = defaultdict(list)
        compare(partial(one_round, options, layered(size), memory), options.rounds)
        for name in ("runner", "front end", "terragrunt"):
            moments = ("first tenth", "last tenth", "peak")
            sizes = (f"{moment} {statistics.median(memory[name, moment]):4.0f} MB" for moment in moments)
            print(f"{f'{name}, RSS':<20} {'   '.join(sizes)}", flush=True)


if __name__ == "__main__":
    main()
