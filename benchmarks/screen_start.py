"""The first frame that lists a 50-resource stack's instances, beside tftui; and `status` and `--help`.

python benchmarks/screen_start.py [--rounds 15] [--tftui PATH]

Each time runs from starting the program in an 80x24 pseudo-terminal until an instance has been written to it.
The contenders take turns, and the first round is thrown away. tftui is installed into a temporary venv.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from screen_pty import Pty, verdict

from support.stack import TFSTAGES, Stack, data, wait_until


def install_tftui(folder: Path) -> str:
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin" / "pip", "install", "--quiet", "tftui"], check=True)
    return str(folder / "bin" / "tftui")


def make_stack(folder: Path, *, by_tfstages: bool) -> Stack:
    stack = Stack(folder, "terraform")
    stack.configure(*(data(name, count=25, input='"${count.index}"') for name in ("app", "web")))
    stack.stages(one="app", two="rest")
    stack.engine("init")
    stack.apply() if by_tfstages else stack.engine("apply", "-auto-approve")
    return stack


def first_frame(stack: Stack, *command: str, forget: bool = False) -> float:
    if forget:
        shutil.rmtree(stack.root / ".tfstages", ignore_errors=True)
    with Pty(list(command), stack.root, stack.env) as pty:
        seconds = pty.until(b"app[3]") - pty.started
    wait_until(lambda: not stack.processes())
    return seconds


def command_time(stack: Stack, *command: str) -> float:
    start = time.perf_counter()
    subprocess.run(command, cwd=stack.root, env=stack.env, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--tftui", metavar="PATH", help="one that is installed already")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        tftui = arguments.tftui or install_tftui(folder / "venv")
        ours, plain = make_stack(folder / "ours", by_tfstages=True), make_stack(folder / "plain", by_tfstages=False)
        frames = {
            "tftui -o -d -n": partial(first_frame, plain, tftui, "-o", "-d", "-n"),
            "tfstages, after a run of its own": partial(first_frame, ours, TFSTAGES),
            "tfstages, very first time (runs init)": partial(first_frame, plain, TFSTAGES, forget=True),
            "tfstages, no run: from the state": partial(first_frame, plain, TFSTAGES),
        }
        commands = {
            "python -c pass": partial(command_time, ours, sys.executable, "-c", "pass"),
            "tfstages status": partial(command_time, ours, TFSTAGES, "status"),
            "tfstages --help": partial(command_time, ours, TFSTAGES, "--help"),
        }
        rounds = [{name: run() for name, run in (frames | commands).items()} for _ in range(arguments.rounds + 1)][1:]
    medians = {name: statistics.median(times[name] for times in rounds) for name in rounds[0]}
    print(f"Medians of {len(rounds)} rounds. Goals: 0.9x tftui for a first frame, 150 ms for a command.")
    for name, seconds in medians.items():
        ratio = seconds / medians["tftui -o -d -n"]
        judged = f"{ratio:.2f}x {verdict(ratio <= 0.9)}" if name in frames else verdict(seconds <= 0.15)
        print(f"{name:<40}{seconds * 1000:>6.0f} ms  {judged * name.startswith('tfstages')}")


if __name__ == "__main__":
    main()
