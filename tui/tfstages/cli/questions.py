"""Asks at the terminal for the required variables that a job lacked."""

import getpass
import signal
import sys
import termios
from collections.abc import Iterable

import click

from tfstages.cli.output import output
from tfstages.model.events import Variable
from tfstages.model.inputs import Source, Sources
from tfstages.model.text import labelled


def ask_for(variables: Iterable[Variable]) -> Sources:
    """Returns the answers. Ctrl-C or Ctrl-D raises Abort."""
    signal.signal(signal.SIGINT, signal.default_int_handler)  # No job is live that they could cancel.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # What was typed before the question answers nothing.
    try:
        return tuple(Source({variable.name: _ask(variable)}, root=variable.root) for variable in variables)
    except (KeyboardInterrupt, EOFError, UnicodeError):
        output.note("")
        raise click.Abort from None


def _ask(variable: Variable) -> str:
    output.note(f"\n{labelled(variable.root, f'var.{variable.name}')}", "heading")
    if variable.description:
        output.note(f"  {variable.description}")
    if variable.sensitive:
        return getpass.getpass("  Enter a value (hidden): ", sys.stderr)
    click.echo("  Enter a value: ", nl=False, err=True)
    if not (line := sys.stdin.readline()):
        raise EOFError
    return line.removesuffix("\n")
