"""Bytes to an 80x24 terminal, and how late a log line is, beside a plain apply.

python benchmarks/screen_stream.py [--seconds 10]

A real provisioner prints 100 lines a second, each with its number and the time. A line's delay runs from that time
until it, or a later line, has been written to the terminal, so it includes the engine's own share.
"""

import argparse
import re
import sys
import tempfile
import time
from pathlib import Path

from screen_pty import ESCAPES, Pty, percentile, verdict

from support.stack import TFSTAGES, Stack, data, run_on_create

RATE = 100
CHATTER = f"""
import os, time
start, number = time.time(), 0
while not os.path.exists(os.environ["SIGNALS"] + "/stop"):
    print(f"#{{number}}@{{time.time():.3f}}# of a chatty installer", flush=True)
    number += 1
    time.sleep(max(0, start + number / {RATE} - time.time()))
"""
STAMP = re.compile(rb"#(\d+)@(\d+\.\d+)#")


def listen(pty: Pty, seconds: float) -> tuple[float, list[float]]:
    """Bytes a second, and each line's delay."""
    received, delays, newest, tail = 0, [], None, b""
    start = time.perf_counter()
    while (left := start + seconds - time.perf_counter()) > 0:
        chunk, now = pty.read(left), time.time()
        received, tail = received + len(chunk), tail[-40:] + chunk
        if stamps := [(int(number), float(at)) for number, at in STAMP.findall(ESCAPES.sub(b"", tail))]:
            number, at = max(stamps)
            if newest is not None:
                delays += [now - (at - (number - earlier) / RATE) for earlier in range(newest + 1, number + 1)]
            newest = max(number, newest or 0)
    return received / seconds, delays


def make_stack(folder: Path) -> Stack:
    stack = Stack(folder, "tofu")
    stack.write("chatter.py", CHATTER)
    stack.configure(data("a", run_on_create(f"{sys.executable} chatter.py")))
    stack.stages(one="a")
    return stack


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seconds", type=float, default=10)
    seconds, found = parser.parse_args().seconds, {}
    with tempfile.TemporaryDirectory() as folder:
        plain, ours = make_stack(Path(folder, "plain")), make_stack(Path(folder, "ours"))
        try:
            with Pty([plain.engine_path, "apply", "-auto-approve"], plain.root, plain.env) as pty:
                pty.until(b"chatty")
                found["plain apply"] = listen(pty, seconds)
            plain.close()
            with Pty([TFSTAGES], ours.root, ours.env) as pty:
                pty.until(b"Nothing has been changed")
                pty.settle(0.5)
                found["screen, idle"] = listen(pty, seconds / 2)
                pty.type("a")
                pty.until(b"approve")
                pty.settle(0.5)
                found["screen, idle at a review"] = listen(pty, seconds / 2)
                pty.type("y")
                pty.until(b"chatty")
                found["screen"] = listen(pty, seconds)
                pty.type("f")
                listen(pty, 0.5)
                found["screen, full log"] = listen(pty, seconds)
                ours.signal("stop")
                pty.until(b"1 stage done")
                pty.settle(0.5)
                found["screen, idle after the run"] = listen(pty, seconds / 2)
        finally:
            plain.close()
            ours.close()
    print(f"Goals: no bytes when idle; 20 kB/s at {RATE} lines a second; a line on screen within 250 ms.")
    for name, (rate, delays) in found.items():
        line = f"{name:<28}{rate / 1000:>6.1f} kB/s"
        is_ours = name.startswith("screen")
        line += f" {verdict(rate <= (0 if 'idle' in name else 20_000)) * is_ours:<7}"
        if delays:
            line += f"delay p50 {percentile(delays, 50) * 1000:.0f}, p95 {percentile(delays, 95) * 1000:.0f}, "
            line += f"worst {max(delays) * 1000:.0f} ms {verdict(max(delays) <= 0.25) * is_ours}"
        print(line)


if __name__ == "__main__":
    main()
