"""The CPU time and the disk space that a change to two resources costs on a state of 10 MB, beside plain Terraform.

python benchmarks/large_state.py [--engine tofu] [--resources 100] [--rounds 3]
"""

import argparse
import contextlib
import ctypes
import os
import random
import resource
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.stack import Stack, data

STATE_BYTES = 10_000_000
PR_SET_CHILD_SUBREAPER = 36


def cpu_seconds(work: Callable[[], object]) -> float:
    """Counts every process that the work starts, the detached runner and its engines included."""

    def used() -> float:
        with contextlib.suppress(ChildProcessError):
            while os.wait():
                pass
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    work()
    return used() - before


def configure(stack: Stack, resources: int, version: int) -> None:
    """The large values are read from a file, since computing them would slow the engine and flatter the ratio."""
    stack.write("text", random.Random(0).randbytes(STATE_BYTES // 4 // resources).hex())  # in `input` and `output`
    large = data("large", count=resources, input='"${count.index}${file("text")}"')
    stack.configure(large, data("small", count=2, input=version))


def plain(stack: Stack) -> None:
    stack.engine("plan", "-input=false", "-out=saved.tfplan")
    stack.engine("apply", "-input=false", "saved.tfplan")


def size_of(folder: Path) -> int:
    return sum(path.lstat().st_size for path in folder.rglob("*") if not path.is_dir())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--engine", choices=["terraform", "tofu"], default="terraform")
    parser.add_argument("--resources", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    with tempfile.TemporaryDirectory() as folder:
        theirs, ours = (Stack(Path(folder, name), options.engine) for name in ("plain", "tfstages"))
        ours.stages(all="rest")
        for stack in (theirs, ours):
            configure(stack, options.resources, 0)
        plain(theirs)
        ours.apply()
        rounds, before = [], size_of(ours.store.base)
        for version in range(1, options.rounds + 1):
            for stack in (theirs, ours):
                configure(stack, options.resources, version)
            rounds.append((cpu_seconds(lambda: plain(theirs)), cpu_seconds(ours.apply)))
        grown, state = size_of(ours.store.base) - before, (ours.root / "terraform.tfstate").stat().st_size
    script, own = (statistics.median(side) for side in zip(*rounds, strict=True))
    ratios = [mine / plain_one for plain_one, mine in rounds]
    print(f"CPU: plain {script:.2f} s, tfstages {own:.2f} s, ratio {statistics.median(ratios):.2f}", end=" ")
    print(f"({min(ratios):.2f} to {max(ratios):.2f})")
    print(f"state {state / 1e6:.1f} MB; .tfstages/ grew by {grown / options.rounds / 1e3:.0f} kB a run")


if __name__ == "__main__":
    main()
