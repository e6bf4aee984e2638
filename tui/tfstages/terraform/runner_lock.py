"""Lets the threads of a job take turns: one runs our code at a time, and gives way only while it waits.

So the journal, the ledger and the secrets need no locks of their own. The price is one rule: whatever waits for
another thread, or for long, must do it inside `waiting`. Outside a parallel run, nothing here has any effect.
"""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_own = threading.local()


@contextmanager
def taking(turn: threading.Condition) -> Iterator[None]:
    """Makes this thread one of those that share `turn`."""
    with turn:
        _own.turn = turn
        try:
            yield
        finally:
            _own.turn = None


def is_taking_turns() -> bool:
    """Whether this thread has the turn of a parallel run."""
    return getattr(_own, "turn", None) is not None


@contextmanager
def waiting() -> Iterator[None]:
    """Lets the other threads run meanwhile. The body must touch nothing that they share."""
    turn, _own.turn = getattr(_own, "turn", None), None
    if turn:
        turn.release()
    try:
        yield
    finally:
        if turn:
            turn.acquire()
        _own.turn = turn


def sleep(seconds: float) -> None:
    """Sleeps, while the other threads run."""
    with waiting():
        time.sleep(seconds)


@contextmanager
def holding(lock: threading.Lock) -> Iterator[None]:
    """Holds a lock, once the thread that has it lets go."""
    if not lock.acquire(blocking=False):
        with waiting():
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def holding_file(path: Path, *, shared: bool = False) -> Iterator[None]:
    """Holds the lock on a file, once the thread or process that has it lets go."""
    with open(os.open(path, os.O_RDWR | os.O_CREAT, 0o600), "rb") as file:
        with waiting():
            fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield
