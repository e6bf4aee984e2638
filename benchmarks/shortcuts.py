"""What each planning shortcut saves: the same apply with it and without it.

python benchmarks/shortcuts.py [--rounds 3] [--delay 1]
"""

import argparse
import contextlib
import statistics
import sys
import tempfile
import time
import tracemalloc
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager
from itertools import count
from pathlib import Path
from typing import Any
from unittest import mock

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.backends import http_backend
from support.fake_stack import FakeStack
from support.roots import stage, write_root
from support.stack import data
from support.tools import engine_path
from tfstages.runner.root import session
from tfstages.runner.root.cache import EngineCache
from tfstages.runner.stage_plans import skip_unchanged
from tfstages.terraform.cli_engine import CliEngine, CliEngines

ROOTS, RESOURCES = 40, 50


def returning(owner: object, name: str, value: object = None) -> AbstractContextManager[Any]:
    return mock.patch.object(owner, name, return_value=value)


def without_planning_ahead() -> AbstractContextManager[Any]:
    patches = contextlib.ExitStack()
    patches.enter_context(returning(skip_unchanged, "plan_ahead"))
    patches.enter_context(returning(session, "start_early_plan"))
    return patches


# For each shortcut: whether the last stage has a change, and what switches the shortcut off.
SHORTCUTS: dict[str, tuple[bool, Callable[[], AbstractContextManager[Any]]]] = {
    "one untargeted plan": (False, without_planning_ahead),
    "that plan is applied": (True, lambda: returning(skip_unchanged, "has_all_the_work", False)),
    "that plan starts early": (False, lambda: returning(session, "start_early_plan")),
    "an empty plan is not shown": (False, lambda: returning(EngineCache, "empty_plan")),
    "no pull after a plan": (True, lambda: returning(CliEngine, "planned_state")),
    "the graph is cached": (False, lambda: mock.patch.object(EngineCache, "graph", lambda _, engine: engine.graph())),
}


def stack_that_is_up(folder: Path, backend: str, delay: float) -> FakeStack:
    """Three stages on Terraform, run in this process so that a shortcut can be switched off."""
    stack = FakeStack(folder)
    script = f'#!/bin/sh\necho "$1" >> {stack.signals}/trace\nsleep {delay}\nexec {engine_path("terraform")} "$@"\n'
    (wrapper := stack.write("../engine", script)).chmod(0o755)
    stack.engines, stack.settings["binary"] = CliEngines(), str(wrapper)
    stack.write("backend.tf", backend)
    stack.configure(data("a"), data("b"), data("c", input=0))
    stack.stages(one="a", two="b", three="c")
    stack.apply()
    stack.apply()
    return stack


def engine_calls(rounds: int, delay: float) -> None:
    with tempfile.TemporaryDirectory() as folder, http_backend() as backend:
        stack, versions = stack_that_is_up(Path(folder), backend.block(), delay), count(1)

        def apply(has_change: bool) -> tuple[float, Counter[str]]:
            if has_change:
                stack.configure(data("a"), data("b"), data("c", input=next(versions)))
            stack.trace()
            start = time.perf_counter()
            stack.apply()
            return time.perf_counter() - start, Counter(word for word in stack.trace() if word != "version")

        for name, (has_change, switched_off) in SHORTCUTS.items():
            gains = []
            for _ in range(rounds):
                seconds, calls = apply(has_change)
                with switched_off():
                    slower, more_calls = apply(has_change)
                gains.append(slower - seconds)
            print(f"{name:<28}saves {statistics.median(gains):5.2f} s and the calls {dict(more_calls - calls)}")


def peak_megabytes() -> float:
    """The most that Python has allocated during a first deploy of many roots, on the fake engine."""
    with tempfile.TemporaryDirectory() as folder:
        stack, names = FakeStack(Path(folder)), [f"r{number}" for number in range(ROOTS)]
        for name in names:
            write_root(stack, name, data("many", count=RESOURCES - 1, input=f'"{"x" * 1000}"'))
        stack.stages(**{name: stage(name) for name in names})
        peak = 0

        def note() -> None:
            nonlocal peak
            peak = tracemalloc.get_traced_memory()[1]

        stack.engines.before_apply = note
        tracemalloc.start()
        stack.apply()
        tracemalloc.stop()
        return peak / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--delay", type=float, default=1, help="seconds added to each engine call, as by a provider")
    arguments = parser.parse_args()
    engine_calls(arguments.rounds, arguments.delay)
    megabytes = peak_megabytes()
    with returning(session.RootSession, "set_aside"):
        print(f"{'roots are set aside':<28}{megabytes:.0f} MB, and without it {peak_megabytes():.0f} MB")


if __name__ == "__main__":
    main()
