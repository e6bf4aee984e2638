"""`graph`: what each stage needs, from the stages file alone."""

import click

from tfstages.cli import options
from tfstages.cli.options import Settings


@click.command()
@options.common
def graph(settings: Settings) -> None:
    """Print the stages and what each needs, as Mermaid."""
    from tfstages.cli.output import output
    from tfstages.render.graph import StageGraph
    from tfstages.render.mermaid import flowchart
    from tfstages.store.new_job import stage_infos

    stages = stage_infos(settings.stages())
    if not settings.json:
        output.result("\n".join(flowchart(stages)))
        return
    needs = StageGraph(stages).needs
    listed = [{"name": one.name, "root": one.root, "needs": needs[one.name], "inputs": one.inputs} for one in stages]
    for entry, one in zip(listed, stages, strict=True):
        entry |= {"environment": one.environment, "waits_for": one.waits_for} if one.environment else {}
    output.json({"stages": listed}, indent=2)
