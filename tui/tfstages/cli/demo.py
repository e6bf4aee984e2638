"""`demo`: a tour of the bundled example, in a temporary folder."""

import click

from tfstages.cli import options
from tfstages.cli.options import Settings


@click.command()
@click.option("--auto", is_flag=True, help="Play it hands-free.")
@click.option("--speed", type=click.FloatRange(0.1, 1000), default=1, metavar="N", help="N times as fast.")
@options.yes
@options.ascii_only
@options.common
def demo(settings: Settings, auto: bool, speed: float) -> int:
    """Take a guided tour, on an example that needs no cloud.

    Without a terminal, or with --yes, it applies the example and prints what happens.
    """
    from tfstages.cli.changes import start
    from tfstages.cli.demo_tour import Tour
    from tfstages.cli.screen import has_terminal
    from tfstages.model.commands import Apply

    if speed != speed:
        raise click.UsageError("--speed needs a number.")
    with Tour(settings, speed) as tour:
        if has_terminal() and not (settings.yes or settings.json):
            return tour.give(auto=auto)
        tour.example.add_stages_file()
        settings.yes, settings.file = True, str(tour.example.stages_file)
        return start(settings, Apply)
