"""Sets the demo up, opens the screen for each of its scenes, and leaves nothing behind."""

import os
import select
import shutil
import signal
import sys
import tempfile
import termios
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

from tfstages.cli.options import Settings
from tfstages.cli.output import output
from tfstages.cli.screen import wants_ascii
from tfstages.client import Client
from tfstages.demo import script
from tfstages.demo.example import Example, Rollout
from tfstages.model.commands import Apply
from tfstages.model.errors import Exit, Failed
from tfstages.render import summary
from tfstages.render.board import Board
from tfstages.store.layout import Store, events_of
from tfstages.terraform import binary, conda

_OPENTOFU = "opentofu>=1.6"
_OPERATORS_OWN = ("TF_WORKSPACE", "TF_DATA_DIR", "TF_CLI_ARGS", "TF_VAR_", "TF_LOG", "TF_ENCRYPTION")
_SECONDS_AWAY = 9.0
_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGTERM, signal.SIGINT)


def _provide_engine() -> None:
    if binary.locate(None):
        return
    prefix = conda.prefix_for(_OPENTOFU)
    if conda.is_installed(_OPENTOFU):
        output.note(f"No engine is on PATH. Using OpenTofu from conda-forge, kept in {prefix}")
    else:
        output.note(f"No engine is on PATH. Installing OpenTofu from conda-forge into {prefix}")
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), str(conda.install(_OPENTOFU) / "bin")])


class Tour:
    """The demo's temporary folder and engine, for as long as the `with` block lasts."""

    def __init__(self, settings: Settings, speed: float) -> None:
        self._ascii, self._speed = wants_ascii(settings), speed
        self._operators: list[Client] = []

    def __enter__(self) -> Self:
        _provide_engine()
        settings = Path.home() / ".terraform.d"  # OpenTofu makes it, empty, whenever it starts.
        self._made_by_engine = None if settings.exists() else settings
        for name in [name for name in os.environ if name.startswith(_OPERATORS_OWN)]:
            del os.environ[name]
        os.environ["CHECKPOINT_DISABLE"] = "1"  # Terraform would keep its answer in the home folder.
        for number in _ENDING_SIGNALS:
            signal.signal(number, lambda number, _: sys.exit(128 + number))
        self._folder = Path(tempfile.mkdtemp(prefix="tfstages-demo-"))
        self.example = Example(self._folder / "demo", self._speed)
        self._rollout = Rollout(self._folder / "rollout", self._speed)
        return self

    def __exit__(self, *_: object) -> None:
        for number in _ENDING_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        for operator in self._operators:
            operator.finish()
        for file in (self.example.one_shot_file, self.example.stages_file, self._rollout.stages_file):
            if job := Store(file).live_job():
                job.control.cancel()
                while job.control.is_alive():
                    time.sleep(0.02)
        shutil.rmtree(self._folder, ignore_errors=True)
        if self._made_by_engine:
            with suppress(OSError):
                self._made_by_engine.rmdir()

    def give(self, *, auto: bool) -> int:
        """Shows each scene on the screen, by keys or hands-free, and returns the exit code."""
        example = self.example
        finished = self._scene(example.one_shot_file, script.ONE_SHOT, auto)
        if finished := finished and self._scene(example.stages_file, script.STAGED, auto):
            self._stay_away(auto)
            deploying = Client(str(self._rollout.stages_file)).start(Apply(approval="yes"))  # meanwhile, unseen
            if finished := self._scene(example.stages_file, script.RETURNED, auto):
                while deploying.control.is_alive():
                    time.sleep(0.02)
                self._rollout.set_release("3.0")
                finished = self._scene(self._rollout.stages_file, script.ROLLOUT, auto)
        output.note(f"{'That was the tour' if finished else 'The tour ends here'}. Its temporary folder is removed.")
        return Exit.DONE

    def _scene(self, file: Path, steps: Sequence[script.Step], auto: bool) -> bool:
        from tfstages.ui.screens.live import Console
        from tfstages.ui.tour import TourApp

        self._operators.append(operator := Client(str(file), may_imply=True))
        speed = self._speed if auto else None
        app = TourApp(lambda: Console(operator), steps, self.example, speed=speed, ascii_only=self._ascii)
        app.show(on_hang_up=self.__exit__)
        if app.derailed:
            raise Failed(f"The tour could not go on: {app.derailed}")
        return app.finished

    def _stay_away(self, auto: bool) -> None:
        jobs = Store(self.example.stages_file).current_jobs()
        output.result(f"{script.AWAY}\n\n$ tfstages status", "heading")
        output.lines(summary.status_lines(Board(events_of(jobs)), jobs[-1].control.is_alive()))
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
        output.result("\nPress Enter to open tfstages again.", "heading")
        select.select([sys.stdin], [], [], _SECONDS_AWAY / self._speed if auto else None)
        termios.tcflush(sys.stdin, termios.TCIFLUSH)
