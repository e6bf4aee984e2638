"""The screen on 5,000 resources and 200,000 log lines, beside ten times that.

python benchmarks/screen_scale.py [--size 200x50]

The journal is synthetic, and its job is live. Reattaching runs from starting `tfstages` until the last log line has
been written to the terminal. Keys are then timed twice: cursor keys while 1,000 lines and 100 resource updates a
second arrive, until the cursor's bar is written; and a round of every kind of key on the ended run, until the last
byte of what it repaints. Memory is the screen's peak resident size.
"""

import argparse
import itertools
import re
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from screen_pty import Pty, percentile, verdict

from support.journals import Recorder
from support.stack import TFSTAGES, Stack
from tfstages.model import events

STAGES = {f"stage{number}": "One fifth of the stack" for number in range(5)}
ESCAPE, PAGE_DOWN, PAGE_UP = "\x1b[27u", "\x1b[6~", "\x1b[5~"  # A bare Esc would wait to see what follows it.
KEYS = [
    *"gjjjjjjjjjkkkkk", *[PAGE_DOWN] * 5, PAGE_UP, *"Ge", *"ljjjjl", *"g  ", *"/web[7\r", *"jj", ESCAPE,
    *"fkkk", *[PAGE_UP] * 5, *"ge", *"/line 99\rnnN", "G", ESCAPE, "?", ESCAPE, "T", ESCAPE,
]  # fmt: skip
BAR = b"\x1b[7m"


def log_lines(stage: str, addresses: list[str], count: int) -> Iterator[events.Log]:
    for number, address in zip(range(count), itertools.cycle(addresses)):
        level = "error" if number % 5000 == 4999 else "info"
        yield events.Log(f"{address}: (local-exec): line {number} of its provisioner's output", level, stage, address)


def record(stack: Stack, resources: int, lines: int) -> tuple[Recorder, list[str]]:
    """Four stages done and the last under way. Returns its resources too."""
    recorder, items = Recorder(stack.store, STAGES), []
    for stage in STAGES:
        addresses = [f"module.{stage}[{n // 50}].terraform_data.web[{n % 50}]" for n in range(resources // len(STAGES))]
        if stage == list(STAGES)[-1]:
            recorder.begin(stage, addresses)
        else:
            recorder.apply(stage, addresses)
            items += [events.Item(address, stage) for address in addresses]
            recorder.add(events.Inventory("", items))
        recorder.add_all(log_lines(stage, addresses, lines // len(STAGES)))
    recorder.add(events.Log("the very last line"))
    return recorder, addresses


def flood(recorder: Recorder, addresses: list[str], stop: threading.Event) -> None:
    for address in itertools.cycle(addresses):
        if stop.wait(0.02):
            return
        recorder.progress("running", address)
        recorder.add_all(log_lines(list(STAGES)[-1], [address], 20))
        recorder.progress("done", address)


def busy_keys(pty: Pty, recorder: Recorder, addresses: list[str]) -> list[float]:
    pty.type("gjj")
    stop, taken = threading.Event(), []
    writer = threading.Thread(target=flood, args=(recorder, addresses, stop))
    writer.start()
    for key in "jjjjjkkkkk" * 15:
        pause = time.perf_counter() + 0.07
        while time.perf_counter() < pause:
            pty.read(pause - time.perf_counter())
        pressed = pty.type(key)
        taken.append(pty.until(BAR, raw=True) - pressed)
    stop.set()
    writer.join()
    return taken


def quiet_keys(pty: Pty) -> list[tuple[float, str]]:
    taken = []
    for key in KEYS * 2:
        pressed = pty.type(key)
        if pty.read(2):
            first = time.perf_counter()
            taken.append(((pty.settle(0.08) or first) - pressed, key))
    return taken


def measure(resources: int, lines: int, size: tuple[int, int]) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as folder:
        stack = Stack(Path(folder), "tofu")
        recorder, addresses = record(stack, resources, lines)
        reattaching = []
        for _ in range(3):
            with Pty([TFSTAGES], stack.root, stack.env, size) as pty:
                reattaching.append(pty.until(b"the very last line") - pty.started)
        with Pty([TFSTAGES], stack.root, stack.env, size) as pty:
            pty.until(b"the very last line")
            busy = busy_keys(pty, recorder, addresses)
            recorder.progress("failed", addresses[-1])
            recorder.end(1, "It has ended.")
            pty.until(b"It has ended.")
            pty.settle(0.5)
            quiet = quiet_keys(pty)
            status = Path(f"/proc/{pty.process.pid}/status").read_text()
    print(f"Slowest keys at {resources:,}:", ", ".join(f"{k!r} {s * 1000:.0f} ms" for s, k in sorted(quiet)[:-7:-1]))
    return {
        "reattach, s": sorted(reattaching)[1],
        "cursor keys while busy, p95 ms": percentile(busy, 95) * 1000,
        "every kind of key, p95 ms": percentile([seconds for seconds, _ in quiet], 95) * 1000,
        "peak memory, MB": int(re.findall(r"VmHWM:\s+(\d+)", status)[0]) * 1024 / 1e6,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--size", default="200x50", metavar="COLUMNSxLINES")
    columns, lines = map(int, parser.parse_args().size.split("x"))
    base, tenfold = (measure(5_000 * times, 200_000 * times, (columns, lines)) for times in (1, 10))
    print(f"{f'at {columns}x{lines}':<32}{'goal':>6}{'1x':>9}{'':<8}{'10x':>9}{'ratio':>7} (goal: 10)")
    for name, goal in zip(base, (1.5, 50, 50, 150), strict=True):
        ratio = tenfold[name] / base[name]
        print(
            f"{name:<32}{goal:>6}{base[name]:>9.2f} {verdict(base[name] <= goal):<7}"
            f"{tenfold[name]:>9.2f}{ratio:>7.1f} {verdict(ratio <= 10)}"
        )


if __name__ == "__main__":
    main()
