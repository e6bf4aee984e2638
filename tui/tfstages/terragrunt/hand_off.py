"""One `terragrunt run` in a unit, held at the moment when it would start the engine.

By then Terragrunt has fetched the source, generated its files, run `init` and its `before` hooks, and got credentials.
"""

import os
import selectors
import signal
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tfstages.terraform import process
from tfstages.terraform.process import Supervisor
from tfstages.terragrunt import program, shim

_NULL_INPUTS = ".terragrunt-null-vars.auto.tfvars.json"
_OUR_OWN = ("TG_NON_INTERACTIVE", "TG_NO_COLOR", "TG_LOG_CUSTOM_FORMAT", "TG_LOG_LEVEL", "_", "OLDPWD", "SHLVL")


class Call(NamedTuple):
    """How Terragrunt would have started the engine."""

    directory: str
    arguments: list[str]  # after the command
    environment: dict[str, str]  # with the inputs, as TF_VAR_ variables
    null_inputs: bytes  # a variable file, which Terragrunt removes once it goes on


class HandOff:
    """A Terragrunt process, from its start until the runner has done the engine's work for it."""

    def __init__(self, folder: Path, on_line: Callable[[str], None], supervisor: Supervisor) -> None:
        """`folder` is private and empty. `on_line` gets what Terragrunt and the hooks write."""
        self.folder = folder
        self._on_line = on_line
        self._supervisor = supervisor
        self._output = folder / "log"
        self._lines_passed = 0
        self._pipes: dict[str, int] = {}

    def start(
        self, unit: str, environment: Mapping[str, str], terms: shim.Terms, command: str, options: Sequence[str] = ()
    ) -> Call | None:
        """Runs Terragrunt up to its call of the engine. Returns None if it ends without making one."""
        options = [f"--tf-path={shim.write(self.folder, terms)}", "--no-auto-retry", "--tf-forward-stdout", *options]
        argv = program.command_line(environment, "run", *options, "--", command, shim.MARK)
        for name in ("called", "reply"):
            os.mkfifo(self.folder / name, 0o600)
            self._pipes[name] = os.open(self.folder / name, os.O_RDWR)
        with process.create_private(self._output) as sink:
            self._process = subprocess.Popen(
                argv,
                cwd=unit,
                env=program.prepare(environment),
                stdin=subprocess.DEVNULL,
                stdout=sink,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        self._follow(lambda wait: self._is_called(wait) or self._process.poll() is not None)
        if not self._is_called(0):
            self._close_pipes()
            return None
        directory, _, *arguments = self._take("arguments")
        variables = dict(entry.partition("=")[::2] for entry in self._take("environment"))
        nulls = Path(directory, _NULL_INPUTS)
        return Call(
            directory,
            [word for word in arguments if word != shim.MARK],
            {name: value for name, value in variables.items() if name not in _OUR_OWN},
            nulls.read_bytes() if nulls.exists() else b"",
        )

    def _is_called(self, wait: float) -> bool:
        with selectors.PollSelector() as selector:
            selector.register(self._pipes["called"], selectors.EVENT_READ)
            return bool(selector.select(wait))

    def _take(self, name: str) -> list[str]:
        words = (file := self.folder / name).read_bytes().split(b"\0")[:-1]
        file.unlink()  # It may hold credentials.
        return list(map(os.fsdecode, words))

    def finish(self, *, is_done: bool) -> int:
        """Tells Terragrunt how the engine's work went, and returns its exit code once it has run its `after` hooks."""

        def has_ended(wait: float) -> bool:
            try:
                self._process.wait(wait)
            except subprocess.TimeoutExpired:
                return False
            return True

        if self._pipes:
            os.write(self._pipes["reply"], b"0\n" if is_done else b"1\n")
            self._close_pipes()
            self._follow(has_ended)
        return self._process.wait()

    def _close_pipes(self) -> None:
        while self._pipes:
            os.close(self._pipes.popitem()[1])

    def _follow(self, is_over: Callable[[float], bool]) -> None:
        skipped = self._lines_passed

        def on_line(line: str) -> None:
            nonlocal skipped
            if (skipped := skipped - 1) < 0:
                self._lines_passed += 1
                self._on_line(program.without_backend_settings(line))

        process.follow(
            self._process.pid,
            is_over,
            self._output,
            on_line,
            self._supervisor,
            lambda pid: process.signal_group(pid, signal.SIGTERM),
        )
