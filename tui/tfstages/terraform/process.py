"""Runs a program whose output goes to a file, so that it outlives whoever was reading."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, Protocol

import psutil

from tfstages.terraform import runner_lock

POLL_SECONDS = 0.02


class Supervisor(Protocol):
    """Whoever decides, while a program runs, whether to stop it."""

    def wants_stop(self) -> bool:
        """Whether to ask the program to stop."""

    def wants_kill(self) -> bool:
        """Whether to kill it. This is asked only after a stop, and may first save what would be lost."""


def create_private(path: Path) -> BinaryIO:
    """Opens a file for writing, empty and with mode 0600."""
    return open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb")


def run(
    argv: list[str],
    cwd: str,
    environment: dict[str, str],
    output: Path,
    on_line: Callable[[str], None],
    supervisor: Supervisor,
    stop: Callable[[int], None] | None = None,
) -> int:
    """Runs a program in a session of its own, passes on each line of its output, and returns its exit code."""
    with create_private(output) as sink:
        process = subprocess.Popen(
            argv,
            cwd=cwd,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=sink,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    # `wait` with a timeout would poll, which costs time at each of a graph's hundreds of commands.
    (waiter := threading.Thread(target=process.wait, daemon=True)).start()

    def has_ended(wait: float) -> bool:
        waiter.join(wait)
        return not waiter.is_alive()

    try:
        follow(process.pid, has_ended, output, on_line, supervisor, stop)
    finally:
        with runner_lock.waiting():
            waiter.join()  # Even a fault of ours must not leave an apply running unwatched.
    if process.returncode < 0:
        signal_group(process.pid, signal.SIGKILL)  # its providers have lost their parent
    return process.returncode


def follow(
    pid: int,
    has_ended: Callable[[float], bool],
    output: Path,
    on_line: Callable[[str], None],
    supervisor: Supervisor,
    stop: Callable[[int], None] | None = None,
) -> None:
    """Passes on a program's output until it ends. It is stopped only once: two SIGINTs can empty a local state."""
    stopped = killed = False
    with output.open("rb") as source:
        while True:
            with runner_lock.waiting():
                ended = has_ended(POLL_SECONDS)
            for line in whole_lines(source, final=ended):
                on_line(line)
            if ended:
                return
            if not stopped and supervisor.wants_stop():
                stopped = True
                (stop or interrupt)(pid)
            if stopped and not killed and supervisor.wants_kill():
                killed = True
                kill_tree(pid)


def whole_lines(source: BinaryIO, *, final: bool) -> Iterator[str]:
    """Returns a file's new whole lines, up to its present size, so that a flood cannot delay a cancel."""
    size = os.fstat(source.fileno()).st_size
    while source.tell() < size:
        line = source.readline()
        if not line.endswith(b"\n") and not final:
            source.seek(-len(line), os.SEEK_CUR)
            return
        yield line.decode(errors="replace").rstrip("\r\n")


def interrupt(pid: int) -> None:
    """Sends a process SIGINT, if it is still there."""
    with contextlib.suppress(ProcessLookupError):
        os.kill(pid, signal.SIGINT)


def signal_group(pid: int, number: int) -> None:
    """Sends a signal to a process group, if it is still there."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, number)


def kill_tree(pid: int) -> None:
    """Kills a process and all of its descendants."""
    with contextlib.suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in [parent, *parent.children(recursive=True)]:
            with contextlib.suppress(psutil.Error):
                process.kill()
