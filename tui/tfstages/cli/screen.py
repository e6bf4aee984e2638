"""Opens the screen, handing it the few things it may do beyond reading the journal."""

import os
import sys
from pathlib import Path

from tfstages.cli.authoring import write_new
from tfstages.cli.options import Settings
from tfstages.model import events
from tfstages.model.errors import BadInput
from tfstages.store.jobs import JobFolder
from tfstages.store.launch import launch, stage_infos


class Operator:
    """The stages file is read afresh for each action, so that an edit needs no restart."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.store = settings.store()

    def stages(self) -> list[events.StageInfo]:
        return stage_infos(self._settings.stages())

    def start(self, request: events.Request) -> JobFolder:
        return launch(self._settings.stages(), request)

    def survey(self) -> list[events.Event]:
        from tfstages.runner.survey import survey

        return survey(self._settings.stages())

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


def require_terminal() -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise BadInput("The screen needs a terminal. Without one, use a command: see `tfstages --help`.")


def open_screen(settings: Settings) -> int:
    operator = Operator(settings)
    suggestion = operator.suggestion()
    if suggestion is None and not operator.store.live_job():
        settings.stages()
    require_terminal()
    from tfstages.ui.app import StagesApp

    return StagesApp(operator, ascii_only=settings.ascii, suggestion=suggestion).show()
