"""Commands that read, or steer, what is in the journal. Only to find shared records do they start an engine."""

import sys
from functools import partial
from typing import TYPE_CHECKING

import click

from tfstages.cli import options, team
from tfstages.cli.options import Settings

if TYPE_CHECKING:
    from tfstages.model.commands import StageNames
    from tfstages.model.estate import EstateView
    from tfstages.runner.team_records import TeamRecords
    from tfstages.store.layout import Store, StoredJob


def _store(settings: Settings, newest_runs: int | None) -> "Store":
    """Opens the records, with the team's newest runs or all. Without any, or with --env, it checks the stages file."""
    team.refresh(settings, newest_runs)
    store = settings.store()
    if settings.env or not store.job_ids():
        settings.stages()
    return store


def jobs_of(store: "Store", run: int | None) -> list["StoredJob"]:
    """Returns the jobs of the run with this number, or of the current run if there is no number."""
    from tfstages.model.errors import BadInput

    if run is None:
        return store.current_jobs()
    for jobs in store.runs():
        if (joined := jobs[0].joined()) and joined.run == run:
            return jobs
    raise BadInput(f"There is no run {run}. `tfstages history` lists them.")


@click.command()
@options.common
def status(settings: Settings) -> None:
    """Show where the live run, or the last one, stands, and each stage in each environment."""
    import shutil
    import time

    import msgspec

    from tfstages.cli.output import output
    from tfstages.render import estate, summary
    from tfstages.render.board import Board
    from tfstages.render.graph import MANY
    from tfstages.render.lines import Line
    from tfstages.store import standing
    from tfstages.store.layout import events_of

    view = _estate(settings, team.refresh(settings, newest_runs=1))
    store = settings.store()
    jobs = store.current_jobs()
    live = bool(jobs) and jobs[-1].control.is_alive()
    board = Board(events_of(jobs))
    if earlier := standing.behind(store, board.run):
        board = Board(earlier.events())
    if not jobs:
        from tfstages.store.new_job import stage_infos

        board.list_stages(stage_infos(settings.stages()))
    if settings.json:
        output.json(summary.document(board, live) | {"estate": msgspec.to_builtins(view)}, indent=2)
        return
    has_table = view is not None and bool(view.waves or len({cell.root for cell in view.cells}) > 1)
    output.lines(
        summary.status_lines(
            board, live, is_brief=has_table and (bool(view and view.waves) or len(board.stages) > MANY)
        )
    )
    if view and has_table:
        output.lines(estate.table_lines(view, time.time(), shutil.get_terminal_size().columns))
    output.lines(Line(estate.departure(root), "warning") for root in (view.departed if view else ()))


def _estate(settings: Settings, records: "TeamRecords | None") -> "EstateView | None":
    """Returns how each stage stands, or None if the stages file or the records cannot be read just now."""
    from tfstages.cli.output import output
    from tfstages.client import read_estate
    from tfstages.model.errors import BadInput, Refused

    try:
        return read_estate(settings.stages(), records)
    except BadInput:  # A live run can be reached during an edit.
        if settings.env:
            raise
    except Refused as error:
        output.note(f"{str(error).removesuffix(' Nothing was changed.')} Only the last run is shown.", "warning")
    return None


@click.command("end-watch")
@options.stages_option("Only the watch of this stage.")
@options.common
def end_watch(settings: Settings, stage: "StageNames") -> None:
    """End the live run's watch early, and go on as if it had passed."""
    from fnmatch import fnmatchcase

    from tfstages.cli.output import output
    from tfstages.model.commands import names_in
    from tfstages.model.environments import bare
    from tfstages.model.errors import Refused
    from tfstages.model.text import listing, named
    from tfstages.render.board import Board

    job = settings.store().live_job()
    board = Board(job.events() if job else ())

    def is_meant(name: str) -> bool:
        environment = board.graph.infos[name].environment
        is_named = any(fnmatchcase(one, typed) for typed in names_in(stage) for one in (name, bare(environment, name)))
        return (is_named or not stage) and (environment in settings.env or not settings.env)

    meant = {name: wait for name, wait in board.watches.items() if is_meant(name)}
    if not (job and meant):
        raise Refused(
            f"No such watch is under way. These are: {listing(board.watches)}."
            if board.watches
            else "No watch is under way."
        )
    if len(meant) > 1 and not (stage or settings.env):
        raise Refused(f"Several watches are under way. Choose with --stage: {listing(meant)}.")
    for wait in meant.values():
        job.control.end_watch(wait.watch or 0)
    output.json({"stages": list(meant)}) if settings.json else output.result(
        f"Ending the watch of {named('stage', list(meant))}."
    )


@click.command()
@click.argument("run", type=int, required=False)
@click.option("--follow", is_flag=True, help="Go on until the run ends, and exit with its code.")
@options.common
def logs(settings: Settings, run: int | None, follow: bool) -> int:
    """Print the log of the live run, the last one, or RUN."""
    from tfstages.cli.output import output
    from tfstages.cli.watch import Watch
    from tfstages.model.events import Damaged, JobStarted, Log, Unknown
    from tfstages.render.graph import StageGraph, is_graph
    from tfstages.render.lines import tag

    jobs = jobs_of(store := _store(settings, None if run else 1), run)
    if follow and jobs and jobs[-1].control.is_elsewhere and jobs[-1].control.is_alive():
        from tfstages import client

        stages = settings.stages_with_values()
        client.keep_refreshing(lambda: client.team_records(stages), partial(output.note, tone="warning"), store)
    for job in jobs[:-1] if follow else jobs:
        graph = None
        for event in job.events(logs=True):
            if settings.json:
                output.json(event)
            elif isinstance(event, JobStarted) and is_graph(event.stages):
                graph = StageGraph(event.stages)
            elif isinstance(event, Log):
                name = graph.name_of(event.root, event.stage) if graph else ""
                output.result(tag(name) + event.text, "plain" if event.level == "info" else event.level)
            elif isinstance(event, Damaged):
                output.result(str(event), "error")
            elif isinstance(event, Unknown):
                output.result(f"(a record that this release does not know: {event.kind})", "quiet")
    if not jobs:
        output.note("Nothing has been run yet.")
    return Watch(jobs[-1], stream=settings.json, logs_are_results=True).run() if follow and jobs else 0


@click.command()
@click.option("--force", is_flag=True, help="Kill the engine, after copying the state. May lose what is in flight.")
@options.yes
@options.common
def cancel(settings: Settings, force: bool) -> None:
    """Stop the live run gracefully, and wait until it has."""
    import time

    from tfstages.cli.output import output
    from tfstages.model.errors import Refused
    from tfstages.render.board import Board
    from tfstages.render.present import FORCE_WARNING
    from tfstages.store.layout import events_of

    job = settings.store().live_job() or _store(settings, 1).live_job()  # Cancelling never waits for a bucket.
    if job and force:
        output.note(FORCE_WARNING, "warning")
        if not settings.yes and not (sys.stdin.isatty() and click.confirm("Force it?", err=True)):
            raise Refused("Not forced. Without a terminal, pass --yes.")
    if job:
        job.control.cancel(force=force)
        output.note("Waiting for the run to stop.")
        while job.control.is_alive():
            time.sleep(0.05)
    end = Board(events_of([job])).end if job else None
    message = end.message if end else "The runner is gone. Run `tfstages recover`." if job else "No run is live."
    if settings.json:
        output.json({"was_live": job is not None, "exit_code": end.code if end else None, "message": message})
    else:
        output.result(message)


@click.command()
@click.option(
    "-n", "--last", metavar="N", type=click.IntRange(min=1), default=20, show_default=True, help="How many runs."
)
@options.common
def history(settings: Settings, last: int) -> None:
    """List past runs, newest first."""
    from itertools import islice

    from tfstages.cli.output import output
    from tfstages.render import summary
    from tfstages.render.board import Board
    from tfstages.store.layout import events_of

    newest = islice(_store(settings, last).runs(), last)
    runs = [(jobs[-1].control.is_alive(), Board(events_of(jobs))) for jobs in newest]
    if settings.json:
        output.json([summary.heading(board, live) for live, board in runs], indent=2)
        return
    for live, board in runs:
        output.result(summary.history_line(board, live))
    if not runs:
        output.note("Nothing has been run yet.")


@click.command()
@click.argument("run", type=int, required=False)
@options.common
def report(settings: Settings, run: int | None) -> None:
    """Print the last run, or RUN, as Markdown for a ticket."""
    from tfstages.cli.output import output
    from tfstages.model import events
    from tfstages.model.errors import Failed
    from tfstages.render import summary
    from tfstages.render.attempts import Attempts
    from tfstages.render.board import Board

    jobs = [job for job in jobs_of(_store(settings, None if run else 1), run) if job.joined()]
    if not jobs:
        raise Failed("There is no run to report on yet.")
    live = jobs[-1].control.is_alive()
    journal = [event for job in jobs for event in job.events()]
    if not settings.json:
        output.result(summary.markdown(journal, live).rstrip())
        return
    attempts = Attempts(journal)
    whole_journal = {
        "applied": attempts.applied,
        "undone": attempts.undone,
        "errors": [event for event in journal if isinstance(event, events.Problem)],
        "rollbacks": [event for event in journal if isinstance(event, events.Undone)],
        "commands": [event for event in journal if isinstance(event, events.JobStarted | events.JobEnded)],
    }
    output.json(summary.document(Board(journal), live) | whole_journal, indent=2)


COMMANDS = (status, logs, cancel, end_watch, history, report)
