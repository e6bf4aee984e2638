"""Reads the team's records for the commands that only look, and holds the commands that manage their key."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tfstages.cli import options
from tfstages.cli.options import Settings

if TYPE_CHECKING:
    from tfstages.runner.team_records import TeamRecords

_ONLY_LOCAL = "This is only what this machine has."
_NEW_KEY = "TFSTAGES_NEW_RECORDS_KEY"


def refresh(settings: Settings, newest_runs: int | None = None) -> "TeamRecords | None":
    """Brings the team's journals here, if the stages file shares its records. Warns if they cannot be reached."""
    from tfstages.config.implied import may_share

    if not may_share(settings.file):
        return None
    from tfstages import client
    from tfstages.cli.output import output
    from tfstages.model.errors import BadInput
    from tfstages.model.text import count
    from tfstages.records.blobs.store import Unreachable
    from tfstages.runner.team_records import NotInitialised

    try:
        stages = settings.stages_with_values()
    except BadInput as mistake:  # A live run can be reached during an edit.
        output.note(f"{mistake} {_ONLY_LOCAL}", "warning")
        return None
    if not stages.records:
        return None
    try:
        records = client.team_records(stages)
        is_leased = bool(records.refresh(newest_runs))
        settings.hidden_jobs = frozenset(records.team.unrelated)
    except (Unreachable, NotInitialised) as error:
        output.note(f"{error} {_ONLY_LOCAL}", "warning")
        return None
    try:
        if not is_leased and (sent := records.send_leftovers()):
            output.note(f"Sent {count(sent, 'earlier job')} to {stages.records}.")
    except Unreachable as error:
        output.note(f"{error} Some of this machine's records are still to be sent.", "warning")
    return records


def _new_passphrase() -> bytes:
    from tfstages.model.errors import BadInput
    from tfstages.records.blobs.keyring import as_passphrase

    typed = os.environ.get(_NEW_KEY, "")
    if not typed and sys.stdin and sys.stdin.isatty():
        typed = click.prompt("New passphrase", hide_input=True, confirmation_prompt=True, err=True)
    if (passphrase := as_passphrase(typed)) is None:
        raise BadInput(f"Give the new passphrase in {_NEW_KEY}, or type it at a terminal.")
    return passphrase


@click.command()
@options.common
def rekey(settings: Settings) -> None:
    """Change the passphrase of the records.

    The old one is in TFSTAGES_RECORDS_KEY. The new one is asked for, or is in TFSTAGES_NEW_RECORDS_KEY.
    """
    from tfstages import client
    from tfstages.cli.output import output
    from tfstages.model.errors import Failed, Refused
    from tfstages.model.secrets import RECORDS_KEY
    from tfstages.records.blobs.store import Unreachable

    stages = settings.stages_with_values()
    records = client.team_records(stages) if stages.records else None
    store = records.store if records else settings.store()
    if store.live_job():
        raise Refused("A run is live here. Change the key once it has ended.")
    if not (records or store.blobs.is_encrypted):
        raise Refused(f"The records are not encrypted. Set {RECORDS_KEY}, and the next command encrypts them.")
    store.blobs.here  # noqa: B018 - checks the old passphrase before anything changes
    passphrase = _new_passphrase()
    if records:
        try:
            records.team.shared.change_key(passphrase)
        except Unreachable as error:
            raise Failed(f"{error} The key may have changed: try `tfstages history` with each passphrase.") from None
    if store.blobs.is_encrypted:
        store.blobs.change_key(passphrase)
    message = f"The key is changed. Set {RECORDS_KEY} to the new passphrase wherever tfstages runs."
    output.json({"message": message}) if settings.json else output.result(message)


@click.command()
@click.argument("record", metavar="FILE", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@options.common
def decrypt(settings: Settings, record: Path) -> None:
    """Print an encrypted record, such as a copy of the state. It is not masked."""
    sys.stdout.buffer.write(settings.store().blobs.decrypt(record))


COMMANDS = (rekey, decrypt)
