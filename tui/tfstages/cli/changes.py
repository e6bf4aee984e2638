"""Commands that start a job."""

import sys
from typing import TYPE_CHECKING, Any

import click

from tfstages.cli import options
from tfstages.cli.options import Settings

if TYPE_CHECKING:
    from tfstages.model.events import CommandName


def _addresses(typed: tuple[str, ...]) -> tuple[str, ...]:
    from tfstages.model import address

    for text in typed:
        if not address.is_address(text):
            hint = """ Quote it for the shell: 'name["key"]'.""" if "[" in text else ""
            raise click.UsageError(f"{text!r} is not a resource or module address.{hint}")
    return tuple(dict.fromkeys(str(address.parse(text)) for text in typed))


def _only_one_of(**given: object) -> None:
    if len(named := [name for name, value in given.items() if value]) > 1:
        raise click.UsageError(f"{' and '.join(named)} cannot be used together.")


def start(settings: Settings, command: "CommandName", *, detach: bool = False, **asked: Any) -> int:
    from tfstages.cli.output import output
    from tfstages.cli.watch import Interrupts, Watch
    from tfstages.model.errors import Exit
    from tfstages.model.events import Request
    from tfstages.store.launch import launch

    for name in ("stage", "start", "until", "to"):
        if asked.get(name) == "":  # as an unset shell variable gives
            raise click.UsageError("An option was given an empty value.")
    _only_one_of(**{"--stage": asked.get("stage"), "--from or --until": asked.get("start") or asked.get("until")})
    detailed = asked.pop("detailed_exitcode", False)
    asked["addresses"] = _addresses(asked.get("addresses", ()))
    if asked.get("root") == ".":
        asked["root"] = ""
    stages = settings.stages()
    for name in ("stage", "start", "until"):
        if asked.get(name):
            stages.position(asked[name])
    at_terminal = sys.stdin is not None and sys.stdin.isatty()
    request = Request(command, "yes" if settings.yes else "ask" if at_terminal or detach else "nobody", **asked)
    interrupts = Interrupts()
    job = launch(stages, request)
    if detach:
        if settings.json:
            output.json(job.started)
        else:
            review = "" if settings.yes else " Its reviews wait for you there."
            output.result(f"Started. Watch it with `tfstages` or `tfstages logs --follow`.{review}")
        return Exit.DONE
    watch = Watch(job, stream=settings.json and command != "plan", results=not settings.json)
    code = watch.run(interrupts, answers=at_terminal)
    if command != "plan":
        return code
    pending = any(review.is_pending for review in watch.board.previews)
    if settings.json:
        board = watch.board
        message = board.end.message if board.end else None
        errors = [*board.troubles, *board.problems]
        output.json(
            {"exit_code": code, "message": message, "pending": pending, "steps": board.previews, "errors": errors},
            indent=2,
        )
    return Exit.CHANGES_PENDING if detailed and pending and code == Exit.DONE else code


@click.command()
@options.selection
@click.option("--detailed-exitcode", is_flag=True, help="Exit 4 when changes are pending.")
@click.option("--allow-wider", is_flag=True, help="Show a stage that pulls in a later one, instead of refusing.")
@click.option("--no-destroy", is_flag=True, help="Exit 3 if a stage would delete or replace.")
@options.common
def plan(settings: Settings, **asked: Any) -> int:
    """Show what each stage would do."""
    return start(settings, "plan", **asked)


@click.command()
@options.selection
@options.changing
def apply(settings: Settings, **asked: Any) -> int:
    """Run the stages in order. Run again, it resumes."""
    return start(settings, "apply", **asked)


@click.command()
@click.argument("addresses", nargs=-1, metavar="[ADDRESS]...", shell_complete=options.complete_address)
@click.option("--taint", is_flag=True, help="Replace them, and bring their dependents in line.")
@options.root
@options.changing
def retry(settings: Settings, **asked: Any) -> int:
    """Plan and apply the failed stage, or these resources, afresh."""
    if asked["taint"] and not asked["addresses"]:
        raise click.UsageError("--taint needs at least one address.")
    return start(settings, "retry", **asked)


@click.command()
@click.argument("addresses", nargs=-1, required=True, metavar="ADDRESS...", shell_complete=options.complete_address)
@options.root
@options.changing
def untaint(settings: Settings, **asked: Any) -> int:
    """Keep tainted resources as they are."""
    return start(settings, "untaint", **asked)


@click.command()
@click.argument("addresses", nargs=-1, metavar="[ADDRESS]...", shell_complete=options.complete_address)
@options.stage_option("--stage", help="What the run changed in this stage.")
@click.option("--run", "whole_run", is_flag=True, help="Everything that the run changed.")
@click.option("--to", metavar="REV", help="Take the last good configuration from this git commit.")
@options.root
@options.changing
def rollback(settings: Settings, **asked: Any) -> int:
    """Undo what the last run changed.

    By default its failed stage, or else the last stage in which it changed something.
    """
    _only_one_of(**{"addresses": asked["addresses"], "--stage": asked["stage"], "--run": asked["whole_run"]})
    return start(settings, "rollback", **asked)


@click.command()
@options.stage_option("--stage", help="This stage, and what stands on it.")
@options.changing
def destroy(settings: Settings, **asked: Any) -> int:
    """Tear down, last stage first."""
    return start(settings, "destroy", **asked)


@click.command()
@click.option("--reset", is_flag=True, help="Accept an empty state, or one of another lineage, as meant.")
@options.yes
@options.common
def recover(settings: Settings, **asked: Any) -> int:
    """Deal with a killed run, an unsaved or lost state, or a lock."""
    return start(settings, "recover", **asked)


@click.command()
@click.option("--upgrade", is_flag=True, help="Upgrade modules and providers.")
@click.option("--reconfigure", is_flag=True, help="Use the backend as it is now configured. No state is moved.")
@options.common
def init(settings: Settings, **asked: Any) -> int:
    """Run the engine's init. Only needed with one of its flags."""
    return start(settings, "init", **asked)


COMMANDS = (plan, apply, retry, untaint, rollback, destroy, recover, init)
