"""What keeping a checkpoint of 2,000 files costs, beside `cp -r` and beside an apply that has none to keep.

python benchmarks/checkpoint.py [--rounds 7]
"""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.stack import Stack, data
from tfstages.config.load import load
from tfstages.records.blobs.folder import FolderBlobs
from tfstages.records.snapshots import Snapshots
from tfstages.runner.capture.config_files import ConfigFiles

FILES, FILE_BYTES = 2000, 4000


def timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def make_stack(folder: Path, files: int) -> Stack:
    stack, rng = Stack(folder, "tofu"), random.Random(0)
    for number in range(files):
        stack.write(f"charts/{number // 20}/{number}.yaml", rng.randbytes(FILE_BYTES // 2).hex())
    stack.configure(data("a", input=1))
    stack.stages(one="rest")
    return stack


def checkpoint(stack: Stack) -> None:
    snapshots = Snapshots(FolderBlobs(stack.folder / "store"), "deployment")
    stages, modules = load(str(stack.root / "stages.yaml")), stack.root / ".terraform" / "modules"
    snapshots.save(ConfigFiles(stages, stack.root, modules, snapshots, stack.folder / "written.json").capture())


def one_round(folder: Path) -> dict[str, float]:
    large, small = make_stack(folder / "large", FILES), make_stack(folder / "small", 0)
    seconds = {
        "cp -r": timed(lambda: subprocess.run(["cp", "-r", large.root, folder / "copy"], check=True)),
        "first checkpoint": timed(lambda: checkpoint(large)),
        "a later one": timed(lambda: checkpoint(large)),
        "added to a first apply": timed(large.apply) - timed(small.apply),
    }
    for stack in (large, small):
        stack.configure(data("a", input=2))
    return seconds | {"added to a later apply": timed(large.apply) - timed(small.apply)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = []
    for _ in range(parser.parse_args().rounds):
        with tempfile.TemporaryDirectory() as folder:
            rounds.append(one_round(Path(folder)))
    medians = {name: statistics.median(seconds[name] for seconds in rounds) for name in rounds[0]}
    for name, seconds in medians.items():
        print(f"{name:<24}{seconds:5.2f} s  {seconds / medians['cp -r']:4.1f}x cp -r")


if __name__ == "__main__":
    main()
