"""Opens the screen, handing it the few things it may do beyond reading the journal."""

import os
import subprocess
import sys
import termios
from concurrent.futures import Future, wait
from pathlib import Path
from threading import Lock, Thread

import msgspec

from tfstages.cli.authoring import write_new
from tfstages.cli.options import Settings
from tfstages.model import events
from tfstages.model.errors import BadInput, Failed
from tfstages.model.findings import Findings, Query
from tfstages.model.stages import StagesFile
from tfstages.store.jobs import JobFolder
from tfstages.store.launch import launch, stage_infos


class Operator:
    """The stages file is read afresh for each action, so that an edit needs no restart."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.store = settings.store()
        self._surveys: list[Future[Findings]] = []
        self._starting = Lock()

    def stages(self) -> list[events.StageInfo]:
        return stage_infos(self._settings.stages())

    def start(self, request: events.Request) -> JobFolder:
        with self._starting:
            return launch(self._settings.stages(), request)

    def finish(self) -> None:
        """Waits for what was begun in the background, and starts no job after that."""
        self._starting.acquire()
        wait(self._surveys)

    def survey(self, query: Query, stages: StagesFile | None = None) -> Future[Findings]:
        order = msgspec.json.encode((stages or self._settings.stages(), query))
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tfstages.runner.survey"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # A trace could quote the state.
            start_new_session=True,  # A hang-up must not cut an `init` short.
        )
        answer: Future[Findings] = Future()
        self._surveys = [*(survey for survey in self._surveys if not survey.done()), answer]

        def collect() -> None:
            try:
                answer.set_result(msgspec.json.decode(process.communicate(order)[0], type=Findings))
            except (msgspec.DecodeError, OSError):
                answer.set_exception(Failed("The state could not be read. A plan, with p, may say why."))

        Thread(target=collect, daemon=True).start()
        return answer

    def suggestion(self) -> str | None:
        """For a root module that has no stages file yet."""
        folder = Path(self._settings.file).parent
        if os.path.lexists(self._settings.file) or not any(
            any(folder.glob(kind)) for kind in ("*.tf", "*.tf.json", "*.tofu")
        ):
            return None
        from tfstages.analysis.suggest import suggest

        return suggest(folder).text

    def save_suggestion(self, text: str) -> None:
        write_new(self._settings.file, text)


def has_terminal() -> bool:
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))


def require_terminal() -> None:
    if not has_terminal():
        raise BadInput("The screen needs a terminal. Without one, use a command: see `tfstages --help`.")


def wants_ascii(settings: Settings) -> bool:
    is_bare = os.environ.get("TERM", "").startswith(("linux", "vt"))
    return settings.ascii or is_bare or not sys.stderr.encoding.lower().startswith("utf")


def open_screen(settings: Settings) -> int:
    operator = Operator(settings)
    live = operator.store.live_job()
    suggestion = None if live else operator.suggestion()
    stages = None if live or suggestion else settings.stages()
    require_terminal()
    # The engine reads the state while Textual is being imported.
    inventory = operator.survey(Query("inventory"), stages) if stages else None
    from tfstages.ui.app import StagesApp
    from tfstages.ui.console import Console

    if not stages:
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # A question may open at once, and these keys came before it.
    StagesApp(lambda: Console(operator, suggestion, inventory), ascii_only=wants_ascii(settings)).show()
    return 0
