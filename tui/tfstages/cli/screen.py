"""Opens the screen."""

import gc
import os
import sys
import termios

from tfstages.cli.options import Settings
from tfstages.client import Client
from tfstages.config.implied import DEFAULT_FILE, is_bare_root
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
    live = settings.store().live_job()
    if not has_terminal() and is_bare_root(settings.file):
        require_terminal()
    # A live run can be reached even while its stages file is missing.
    is_automatic = settings.file == DEFAULT_FILE if live else settings.goes_without_file()
    operator = Client(
        settings.file,
        settings.cli_variables,
        may_imply=is_automatic and is_bare_root(settings.file),
        environments=settings.env,
    )
    stages = None if live else settings.stages_with_values()
    require_terminal()
    # The engine reads the state while Textual is being imported.
    inventory = operator.inventory_at_once(stages) if stages else None
    from tfstages.ui.app import StagesApp
    from tfstages.ui.screens.live import Console

    if not stages:
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # A question may open at once, and these keys came before it.
    StagesApp(lambda: Console(operator, inventory), ascii_only=wants_ascii(settings)).show()
    return 0
