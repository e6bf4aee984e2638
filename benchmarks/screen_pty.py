"""A program in a pseudo-terminal, for the screen's benchmarks. Its output is timed and counted, not emulated."""

import fcntl
import os
import re
import select
import statistics
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

ESCAPES = re.compile(rb"\x1b\[[0-?]*[ -/]*[@-~]")


class Pty:
    def __init__(self, command: list[str], cwd: Path, env: dict[str, str], size: tuple[int, int] = (80, 24)) -> None:
        self._master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", size[1], size[0], 0, 0))
        self.started = time.perf_counter()
        self.process = subprocess.Popen(
            command, cwd=cwd, env=env, stdin=slave, stdout=slave, stderr=slave, start_new_session=True
        )
        os.close(slave)

    def __enter__(self) -> "Pty":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self._master)

    def read(self, patience: float) -> bytes:
        return os.read(self._master, 1 << 16) if select.select([self._master], [], [], max(0, patience))[0] else b""

    def type(self, keys: str) -> float:
        os.write(self._master, keys.encode())
        return time.perf_counter()

    def until(self, *wanted: bytes, raw: bool = False) -> float:
        """The time at which all of these had arrived."""
        seen, deadline = b"", time.perf_counter() + 300
        while not all(text in (seen if raw else ESCAPES.sub(b"", seen)) for text in wanted):
            if time.perf_counter() > deadline:
                sys.exit(f"Never saw {wanted}: {ESCAPES.sub(b'', seen)[-2000:].decode(errors='replace')}")
            seen += self.read(1)
        return time.perf_counter()

    def settle(self, quiet: float) -> float | None:
        """The time of the last output before a silence this long."""
        last = None
        while self.read(quiet):
            last = time.perf_counter()
        return last


def percentile(values: list[float], rank: int) -> float:
    return statistics.quantiles(values, n=100, method="inclusive")[rank - 1]


def verdict(holds: bool) -> str:
    return "met" if holds else "MISSED"
