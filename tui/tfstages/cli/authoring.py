"""Commands that help to write a stages file."""

import os
from pathlib import Path

import click

from tfstages.cli import options
from tfstages.cli.options import Settings


@click.command()
@options.common
def check(settings: Settings) -> int:
    """Check the stages file against the configuration. Changes nothing."""
    from tfstages.analysis.check import check as find
    from tfstages.cli.output import output
    from tfstages.model.errors import Exit
    from tfstages.model.text import count

    stages = settings.stages()
    findings = find(stages)
    errors = sum(finding.severity == "error" for finding in findings)
    if settings.json:
        output.json(
            {"ok": not errors, "stages": [stage.name for stage in stages.stages], "findings": findings}, indent=2
        )
    else:
        for finding in findings:
            output.result(f"{finding.file}:{finding.line}: {finding.severity}: {finding.message}", finding.severity)
        found = f"{count(errors, 'error')}, {count(len(findings) - errors, 'warning')}"
        output.result(f"{count(len(stages.stages), 'stage')}: {found}.")
    return Exit.USAGE if errors else Exit.DONE


def relative_dir(directory: str, file: str) -> str | None:
    relative = os.path.relpath(os.path.realpath(directory), os.path.realpath(os.path.dirname(os.path.abspath(file))))
    return None if relative == "." else relative


@click.command()
@click.argument("directory", metavar="[DIR]", default=".", type=click.Path(exists=True, file_okay=False))
@click.option("--write", is_flag=True, help="Save it as the stages file, unless that exists.")
@options.common
def suggest(settings: Settings, directory: str, write: bool) -> None:
    """Propose a stages file for a root module. Changes nothing."""
    from tfstages.analysis.suggest import suggest as propose
    from tfstages.cli.output import output
    from tfstages.client import write_new

    suggestion = propose(Path(directory), relative_dir(directory, settings.file))
    if write:
        write_new(settings.file, suggestion.text)
    if settings.json:
        output.json(suggestion, indent=2)
    else:
        output.result(suggestion.text.rstrip("\n"))
    for warning in suggestion.warnings:
        output.note(f"Warning: {warning}", "warning")
    if write:
        output.note(f"Saved as {settings.file}.")


@click.command()
def schema() -> None:
    """Print the stages file's JSON Schema, for editors."""
    from tfstages.cli.output import output
    from tfstages.config.keys import json_schema

    output.json(json_schema(), indent=2)


COMMANDS = (check, suggest, schema)
