"""The `tfstages` command. Each subcommand imports what it needs, so that the quick ones stay quick."""

import gc
import os
import sys
import threading

import click

from tfstages.cli import authoring, changes, habits, options, records, team, turned_away
from tfstages.cli.demo import demo
from tfstages.cli.graph import graph
from tfstages.cli.options import Settings
from tfstages.cli.outputs import show_outputs
from tfstages.cli.replay import replay
from tfstages.model.errors import Exit, Stop


@click.group(
    invoke_without_command=True,
    commands=[
        *changes.COMMANDS,
        *records.COMMANDS,
        *authoring.COMMANDS,
        *team.COMMANDS,
        show_outputs,
        graph,
        replay,
        demo,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="Exit codes: 0 done, 1 failed, 2 bad usage or stages file, 3 refused, 130 cancelled.",
)
@click.version_option(package_name="tfstages")
@options.yes
@options.ascii_only
@options.variables
@options.common
def tfstages(settings: Settings) -> int | None:
    """Apply a Terraform or OpenTofu configuration in stages.

    With no command, opens the screen, and attaches to a live run.
    """
    if click.get_current_context().invoked_subcommand:
        return None
    from tfstages.cli.screen import open_screen

    return open_screen(settings)


def _fail(settings: Settings, code: int, message: str) -> int:
    from tfstages.cli.output import output

    if settings.json:
        output.json({"type": "error", "code": int(code), "message": message})
    output.note(message, "error")
    return code


def _refuse_habits(settings: Settings) -> None:
    try:
        habits.refuse_habits(tfstages, sys.argv[1:])
    except Stop:
        settings.json = "--json" in sys.argv
        raise


def _run(settings: Settings) -> int:
    try:
        _refuse_habits(settings)
        return int(tfstages.main(obj=settings, prog_name="tfstages", standalone_mode=False) or 0)
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "tfstages"
        return _fail(settings, Exit.USAGE, f"{error.format_message()} See `{command} --help`.")
    except click.Abort:
        return Exit.CANCELLED
    except Stop as stop:
        return _fail(settings, stop.code, str(stop))
    except OSError as error:
        return _fail(settings, Exit.FAILED, f"{error.filename or 'tfstages'}: {error.strerror}.")
    except Exception as error:
        return _fail(settings, Exit.FAILED, _crash_report(error))


def _crash_report(error: Exception) -> str:
    """Returns where an error happened, and not its message, which can quote a secret."""
    import traceback

    trace = "".join(traceback.format_tb(error.__traceback__))
    return f"{trace}tfstages has a bug ({type(error).__name__}). A live run goes on; `tfstages status` shows it."


def main() -> None:
    """Runs the command line, and exits with its code."""
    gc.set_threshold(50_000)  # Importing makes many objects and no garbage.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        code = _run(settings := Settings())
        if code and not settings.has_started_job:
            turned_away.note(tfstages, sys.argv[1:])
        sys.stdout.flush()
    except OSError:  # The terminal or the pipe has gone. A run goes on without us.
        os._exit(Exit.FAILED)
    if threading.active_count() > 1:  # Leaving never waits for a request to a bucket.
        sys.stderr.flush()
        os._exit(code)
    gc.freeze()  # Collecting every module on the way out would be a tenth of a quick command.
    sys.exit(code)
