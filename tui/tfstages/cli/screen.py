"""Opens the screen, handing it the few things it may do beyond reading the journal."""

import gc
import os
import subprocess
import sys
import termios
from collections.abc import Callable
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

    def survey(self, query: Query) -> Future[Findings]:
        order = msgspec.json.encode((self._settings.stages(), query))
        command = [sys.executable, "-P", "-m", "tfstages.runner.survey"]
        # A trace could quote the state, and a hang-up must not cut an `init` short.
        return self._expect(
            lambda: (
                subprocess.run(
                    command, input=order, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True
                ).stdout
            )
        )

    def survey_at_once(self, stages: StagesFile) -> Future[Findings]:
        """In a fork, which has the imports so far and is the quicker for it. Only safe before there are threads."""
        reading, writing = os.pipe()
        if not (child := os.fork()):
            try:
                os.setsid()
                os.close(reading)
                for descriptor in range(3):
                    os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
                from tfstages.runner.survey import survey

                with open(writing, "wb") as pipe:
                    pipe.write(msgspec.json.encode(survey(stages, Query("inventory"))))
            finally:
                os._exit(0)
        os.close(writing)

        def read() -> bytes:
            with open(reading, "rb") as pipe:
                answer = pipe.read()
            os.waitpid(child, 0)
            return answer

        return self._expect(read)

    def _expect(self, read: Callable[[], bytes]) -> Future[Findings]:
        answer: Future[Findings] = Future()
        self._surveys = [*(survey for survey in self._surveys if not survey.done()), answer]

        def collect() -> None:
            try:
                answer.set_result(msgspec.json.decode(read(), type=Findings))
            except (msgspec.DecodeError, OSError):
                answer.set_exception(Failed("The state could not be read. A plan, with p, may say why."))

        Thread(target=collect, daemon=True).start()
        return answer

    def suggestion(self) -> str | None:
        """For a root module that has no stages file yet."""
        folder = Path(self._settings.file).parent
        if os.path.lexists(self._settings.file) or not any(
            any(folder.glob(kind)) for kind in ("*.tf", "*.tf.json", "*.tofu", "*.tofu.json")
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
    gc.disable()  # until the first frame: starting up makes many objects and no garbage
    operator = Operator(settings)
    live = operator.store.live_job()
    suggestion = None if live else operator.suggestion()
    stages = None if live or suggestion else settings.stages()
    require_terminal()
    # The engine reads the state while Textual is being imported.
    inventory = operator.survey_at_once(stages) if stages else None
    from tfstages.ui.app import StagesApp
    from tfstages.ui.screens.live import Console

    if not stages:
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # A question may open at once, and these keys came before it.
    StagesApp(lambda: Console(operator, suggestion, inventory), ascii_only=wants_ascii(settings)).show()
    return 0
