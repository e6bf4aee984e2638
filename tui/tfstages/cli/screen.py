"""Opens the screen."""

import gc
import os
import sys
import termios

from tfstages.cli.options import Settings
from tfstages.client import Client
from tfstages.model.errors import BadInput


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
    operator = Client(settings.file)
    live = operator.store.live_job()
    suggestion = None if live else operator.suggestion()
    stages = None if live or suggestion else settings.stages()
    require_terminal()
    # The engine reads the state while Textual is being imported.
    inventory = operator.inventory_at_once(stages) if stages else None
    from tfstages.ui.app import StagesApp
    from tfstages.ui.screens.live import Console

    if not stages:
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # A question may open at once, and these keys came before it.
    StagesApp(lambda: Console(operator, suggestion, inventory), ascii_only=wants_ascii(settings)).show()
    return 0
