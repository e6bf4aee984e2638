"""Opens the screen."""

import gc
import os
import sys
import termios

from tfstages.cli.options import Settings
from tfstages.client import Client
from tfstages.model.errors import BadInput


def has_terminal() -> bool:
    """Whether input, output and errors all go to a terminal."""
    return all(stream and stream.isatty() for stream in (sys.stdin, sys.stdout, sys.stderr))


def require_terminal() -> None:
    """Raises BadInput unless the screen has a terminal to draw on."""
    if not has_terminal():
        raise BadInput("The screen needs a terminal. Without one, use a command: see `tfstages --help`.")


def wants_ascii(settings: Settings) -> bool:
    """Whether to draw with ASCII only, because of the flag, the terminal or the locale."""
    is_bare = os.environ.get("TERM", "").startswith(("linux", "vt"))
    return settings.ascii or is_bare or not sys.stderr.encoding.lower().startswith("utf")


def open_screen(settings: Settings) -> int:
    """Shows the live screen until the operator leaves, and returns the exit code."""
    gc.disable()  # until the first frame: starting up makes many objects and no garbage
    operator = Client(settings.file, settings.given)
    live = operator.store.live_job()
    suggestion = None if live else operator.suggestion()
    stages = None if live or suggestion else settings.stages_with_values()
    require_terminal()
    # The engine reads the state while Textual is being imported.
    inventory = operator.inventory_at_once(stages) if stages else None
    from tfstages.ui.app import StagesApp
    from tfstages.ui.screens.live import Console

    if not stages:
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # A question may open at once, and these keys came before it.
    StagesApp(lambda: Console(operator, suggestion, inventory), ascii_only=wants_ascii(settings)).show()
    return 0
