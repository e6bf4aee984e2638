"""`replay`: a recorded run, played on the screen."""

import click

from tfstages.cli import options, team
from tfstages.cli.options import Settings


@click.command()
@click.argument("run", type=int, required=False)
@click.option("--speed", type=click.FloatRange(0.1, 1000), default=1, metavar="N", help="N times as fast.")
@options.ascii_only
@options.common
def replay(settings: Settings, run: int | None, speed: float) -> None:
    """Play the last run, or RUN, on the screen. Touches nothing."""
    from tfstages.cli.records import jobs_of
    from tfstages.cli.screen import require_terminal, wants_ascii
    from tfstages.model.errors import BadInput

    if speed != speed:
        raise click.UsageError("--speed needs a number.")
    team.refresh(settings, None if run else 1)
    store = settings.store()
    jobs = [job for job in jobs_of(store, run) if job.joined()]
    if not jobs:
        raise BadInput(f"{settings.file} has no run to replay yet.")
    require_terminal()
    from tfstages.ui.app import StagesApp
    from tfstages.ui.screens.replay import Replay

    StagesApp(lambda: Replay(jobs, str(store.folder), speed), ascii_only=wants_ascii(settings)).show()
