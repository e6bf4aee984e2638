"""Commands that help to write a stages file."""

import os
from pathlib import Path
from typing import TYPE_CHECKING

import click

from tfstages.cli import options, team
from tfstages.cli.options import Settings

if TYPE_CHECKING:
    from tfstages.model.first_plan import FirstPlan
    from tfstages.model.stages import StagesFile
    from tfstages.model.suggestion import Suggestion


_static = click.option("--static", is_flag=True, help="Read only the files, even if the engine could plan.")


def _first_plans(stages: "StagesFile", *, static: bool) -> "dict[str, FirstPlan]":
    from tfstages.cli.output import output
    from tfstages.client import first_plans

    plans, warnings = ({}, []) if static else first_plans(stages)
    for warning in warnings:
        output.note(warning, "warning")
    return plans


@click.command()
@_static
@options.common
def check(settings: Settings, static: bool) -> int:
    """Check the stages file against the configuration. Changes nothing."""
    from tfstages.authoring.check import check as find
    from tfstages.cli.output import output
    from tfstages.config.load import load
    from tfstages.model.errors import Exit
    from tfstages.model.text import count

    stages = settings.stages() if settings.auto_stages else load(settings.file, settings.env)
    if stages.terragrunt:
        raise click.UsageError("Terragrunt units have no targets to check. `tfstages graph` lists their stages.")
    if stages.waves:
        from tfstages.estate import places

        places.refuse_shared_states(
            stages, {label: places.place_of(stages, root) for label, root in stages.whole.roots.items()}
        )
    findings = find(stages, _first_plans(stages, static=static))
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
    """Returns the `dir` that a stages file needs to reach a folder, or None if they are in the same one."""
    relative = os.path.relpath(os.path.realpath(directory), os.path.realpath(os.path.dirname(os.path.abspath(file))))
    return None if relative == "." else relative


def _from_files(settings: Settings, directory: str, *, static: bool) -> "Suggestion":
    from tfstages.authoring.folders import has_configuration
    from tfstages.authoring.suggest import suggest as propose
    from tfstages.authoring.suggest_graph import suggest_graph
    from tfstages.config.implied import DEFAULT_FILE, implied

    if not has_configuration(Path(directory)):
        from tfstages.terragrunt.discovery import has_units

        if has_units(directory):
            raise click.UsageError(
                "These are Terragrunt units, which need no stages file: run `tfstages` in their folder. "
                f"To add settings, write one with `terragrunt: {relative_dir(directory, settings.file) or '.'}`."
            )
        return suggest_graph(Path(directory), relative_dir(directory, settings.file))
    plans = _first_plans(implied(os.path.join(directory, DEFAULT_FILE)), static=static)
    return propose(Path(directory), relative_dir(directory, settings.file), plans.get(""))


def _from_run(settings: Settings, number: int) -> "Suggestion":
    """Returns the rounds of a run, or for 0 those of the newest apply that took several."""
    from tfstages.cli.records import jobs_of
    from tfstages.model.errors import BadInput
    from tfstages.render.board import Board
    from tfstages.render.saved_rounds import of_run
    from tfstages.store.layout import events_of

    team.refresh(settings)
    store = settings.store()
    if number:
        return of_run(Board(events_of(jobs_of(store, number))))
    boards = (Board(events_of(jobs)) for jobs in store.runs())
    applies = [board for board in boards if board.run and board.run.first_job.command == "apply" and board.automatic]
    if not applies:
        raise BadInput("No run here has had an automatic stage. `tfstages apply` with no stages file makes one.")
    return of_run(next((board for board in applies if board.rounds), applies[0]))


@click.command()
@click.argument("directory", metavar="[DIR]", required=False, type=click.Path(exists=True, file_okay=False))
@click.option(
    "--from-run",
    metavar="[RUN]",
    type=click.IntRange(min=0),
    is_flag=False,
    flag_value=0,
    help="Print the rounds that an automatic run took. Default: the last that took several.",
)
@click.option("--write", is_flag=True, help="Save it as the stages file, unless that exists.")
@_static
@options.common
def suggest(settings: Settings, directory: str | None, from_run: int | None, write: bool, static: bool) -> None:
    """Propose a stages file for a root module, or a folder of them. Changes nothing."""
    from tfstages.cli.output import output
    from tfstages.client import write_new

    if from_run is None:
        suggestion = _from_files(settings, directory or ".", static=static)
    elif directory:
        raise click.UsageError("--from-run reads the runs of this folder, and takes no DIR.")
    else:
        suggestion = _from_run(settings, from_run)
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
