"""How the CPU time of tfstages's own processes grows, command by command, with ten times as many resources.

python benchmarks/growth.py [--engine terraform] [--shape instances|blocks] [--sizes 200 2000] [--profile FOLDER]

The engine's time is left out. Each Python process that a command starts reports its own, through `sitecustomize`.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import support.stack
from support.stack import Stack, data, wait_until

MOST_GROWTH = 12
# The runner forks and leaves by os._exit, which skips atexit. A forked child's CPU time starts at zero.
REPORTER = """
import atexit, os, time

if profile := os.environ.get("GROWTH_PROFILE"):
    import cProfile
    (profiler := cProfile.Profile(time.process_time)).enable()

def report():
    with open(os.environ["GROWTH_TIMES"], "a") as times:
        print(time.process_time(), file=times)
    if profile:
        profiler.dump_stats(f"{profile}-{os.getpid()}.prof")

def leave(code, leave=os._exit):
    report()
    leave(code)

atexit.register(report)
os._exit = leave
"""


def configure(stack: Stack, shape: str, size: int, version: int) -> None:
    """Two stages with half of the resources each, of which the second depends on the first."""
    half = size // 2
    if shape == "instances":
        first = [data("low", count=half, input=f'"{version}-${{count.index}}"')]
        second = [data("high", count=half, input=version, depends_on="[terraform_data.base]")]
    else:
        first = [data(f"low_{index}", input=version) for index in range(half)]
        second = [data(f"high_{index}", input=f"terraform_data.low_{index}.output") for index in range(half)]
    stack.configure(data("base"), *first, *second, f'output "version" {{ value = {version} }}')
    stack.stages(low="base low*", high="rest")


def commands(stack: Stack, shape: str, size: int) -> Iterator[tuple[str, str]]:
    """Returns each command with its name, and edits the files between them."""
    one = "terraform_data.low[0]" if shape == "instances" else "terraform_data.low_0"
    configure(stack, shape, size, 1)
    yield "check", "check"
    yield "suggest", "suggest"
    yield "plan, all new", "plan"
    yield "apply, all new", "apply --yes"
    yield "apply, no changes", "apply --yes"
    yield "plan --drift", "plan --drift"
    configure(stack, shape, size, 2)
    yield "plan --out, all changed", "plan --out ../approved.json"
    yield "apply --approved", "apply --approved ../approved.json"
    for name in ("status", "report", "history", "logs", "output", "graph", "recover"):
        yield name, name
    yield "rollback", "rollback --yes --allow-wider"
    yield "apply, all changed", "apply --yes --reapply"
    yield "retry --taint", f"retry --yes --taint {one}"
    yield "import", "import --yes terraform_data.adopted some-id"
    yield "destroy", "destroy --yes"


def measure(engine: str, shape: str, size: int, profile: Path | None) -> dict[str, float]:
    """Returns the seconds that each command's own processes used."""
    seconds = {}
    with tempfile.TemporaryDirectory() as folder:
        stack, times = Stack(Path(folder), engine), Path(folder, "times")
        Path(folder, "sitecustomize.py").write_text(REPORTER)
        stack.env |= {"PYTHONPATH": folder, "GROWTH_TIMES": str(times), "GOGC": "400"}
        for name, line in commands(stack, shape, size):
            if name == "import":
                stack.write("adopted.tf", data("adopted"))
            if profile:
                stack.env["GROWTH_PROFILE"] = str(profile.resolve() / f"{size}-{'-'.join(name.split())}")
            times.write_text("")
            stack.run(*line.split())
            wait_until(lambda: not stack.runner(), "the runner to end")
            seconds[name] = sum(map(float, times.read_text().split()))
            print(f"{size:>6} {name}: {seconds[name]:.2f} s", file=sys.stderr, flush=True)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=["terraform", "tofu"], default="tofu")
    parser.add_argument("--shape", choices=["instances", "blocks"], default="instances")
    parser.add_argument("--sizes", type=int, nargs=2, default=[200, 2000])
    parser.add_argument("--profile", type=Path, help="a folder for each process's profile, which slows it down")
    options = parser.parse_args()
    support.stack.PATIENCE = 3600  # The engine itself takes minutes on thousands of resources.
    small, large = (measure(options.engine, options.shape, size, options.profile) for size in options.sizes)
    for name in small:
        growth = large[name] / small[name]
        verdict = "  too steep" if growth > MOST_GROWTH else ""
        print(f"{name:<26}{small[name]:6.2f} s {large[name]:6.2f} s {growth:5.1f} times{verdict}")


if __name__ == "__main__":
    main()
