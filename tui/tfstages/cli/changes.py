"""Commands that start a job."""

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from tfstages.cli import options
from tfstages.cli.options import Settings

if TYPE_CHECKING:
    from tfstages.cli.watch import Watch
    from tfstages.model.approved import ApprovedFile
    from tfstages.model.commands import Command
    from tfstages.model.inputs import Sources

_QUOTE_IT = """ Quote it for the shell: 'name["key"]'."""


def _addresses(typed: tuple[str, ...]) -> tuple[str, ...]:
    from tfstages.model import address

    for text in typed:
        if not address.is_address(text):
            hint = _QUOTE_IT if "[" in text else ""
            raise click.UsageError(f"{text!r} is not a resource or module address.{hint}")
    return tuple(dict.fromkeys(str(address.parse(text)) for text in typed))


def _exclusions(typed: tuple[str, ...]) -> tuple[str, ...]:
    from tfstages.model import exclusions

    found = []
    for text in typed:
        try:
            found.append(exclusions.normalised(text))
        except ValueError:
            hint = _QUOTE_IT if "[" in text else ""
            raise click.UsageError(f"--exclude: {text!r} is not an address or a pattern.{hint}") from None
    return tuple(dict.fromkeys(found))


def _only_one_of(**given: object) -> None:
    if len(named := [name for name, value in given.items() if value]) > 1:
        raise click.UsageError(f"{' and '.join(named)} cannot be used together.")


def _file_name(flag: str, typed: str) -> str:
    if typed in ("", "-") or typed.encode(errors="replace").decode() != typed:
        raise click.UsageError(f"{flag} needs the name of a file, in UTF-8.")
    return typed


def _read_approved(name: str) -> "ApprovedFile":
    from tfstages.model import approved
    from tfstages.model.errors import BadInput

    try:
        with open(name, "rb") as file:
            return approved.decode(file.read(), name)
    except OSError as error:
        raise BadInput(f"{name} cannot be read: {error.strerror}.") from None


def start(settings: Settings, kind: "type[Command]", *, detach: bool = False, **asked: Any) -> int:
    """Starts a command with the `asked` fields, follows it to its end unless `detach`, and returns its exit code."""
    from tfstages import client
    from tfstages.cli.output import output
    from tfstages.cli.watch import Interrupts, Watch
    from tfstages.model.commands import Destroy, names_in
    from tfstages.model.errors import Exit

    for name in ("stage", "start", "until", "to"):
        if "" in names_in(asked.get(name)):  # as an unset shell variable gives
            raise click.UsageError("An option was given an empty value.")
    _only_one_of(**{"--stage": asked.get("stage"), "--from or --until": asked.get("start") or asked.get("until")})
    if asked.get("with_needs") and not asked["stage"]:
        raise click.UsageError("--with-needs goes with --stage NAME.")
    detailed, markdown = asked.pop("detailed_exitcode", False), asked.pop("markdown", False)
    if "addresses" in asked:
        asked["addresses"] = _addresses(asked["addresses"])
    if "exclude" in asked:
        asked["exclude"] = _exclusions(asked["exclude"])
    if asked.get("root") == ".":
        asked["root"] = ""
    may_have_left = kind is Destroy and bool(asked["stage"])  # A root that has left the file has variables of its own.
    stages = settings.stages_with_values(checks=not may_have_left)
    if not (stages.has_auto or may_have_left):  # Only the runner knows the names of rounds.
        stages.matching(name for key in ("stage", "start", "until") for name in names_in(asked.get(key)))
    at_terminal = sys.stdin is not None and sys.stdin.isatty()
    is_approved = settings.yes or asked.get("approved")
    command = kind(approval="yes" if is_approved else "ask" if at_terminal or detach else "nobody", **asked)
    interrupts = Interrupts()
    job = client.start(stages, command)
    settings.has_started_job = True
    if detach:
        if settings.json:
            output.json(job.started)
        else:
            review = "" if is_approved else " Its reviews wait for you there."
            output.result(f"Started. Watch it with `tfstages` or `tfstages logs --follow`.{review}")
        return Exit.DONE
    is_plan = command.name == "plan"
    results = not (settings.json or markdown)
    watch = Watch(job, stream=settings.json and not is_plan, results=results, verbose=settings.verbose)
    code = watch.run(interrupts, answers=at_terminal)
    if at_terminal and sys.stderr.isatty() and not interrupts.count and (answers := _ask_for_missing(settings, watch)):
        settings.cli_variables = (*settings.cli_variables, *answers)
        return start(settings, kind, detailed_exitcode=detailed, markdown=markdown, **asked)
    if stages.is_implied and command.name == "apply" and code == Exit.DONE and not settings.json:
        _offer_to_save(settings, watch, asks=command.approval == "ask")
    return _end_plan(settings, watch, code, detailed=detailed, markdown=markdown) if is_plan else code


def _offer_to_save(settings: Settings, watch: "Watch", *, asks: bool) -> None:
    """Offers a stages file, if the run took several rounds and is complete."""
    from tfstages.cli.output import output
    from tfstages.client import write_new
    from tfstages.render.board import Board
    from tfstages.render.saved_rounds import can_save, of_run
    from tfstages.store.layout import events_of

    if not (watch.board.rounds and can_save(board := Board(events_of(settings.store().current_jobs())))):
        return
    if asks:
        text = of_run(board).text
        output.note(f"\n{text}")
        if _confirms(f"Save these rounds as {settings.file}? The next run works either way."):
            write_new(settings.file, text)
            output.note(f"Saved as {settings.file}.")
    else:
        output.note("`tfstages suggest --from-run --write` saves these rounds as a stages file.", "quiet")


def _confirms(question: str) -> bool:
    import signal
    import termios

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    termios.tcflush(sys.stdin, termios.TCIFLUSH)  # A `y` too many for the last review answers nothing.
    try:
        return click.confirm(question, err=True)
    except click.Abort:  # The run is done, and its exit code stands.
        click.echo(err=True)
        return False


def _ask_for_missing(settings: Settings, watch: "Watch") -> "Sources":
    """Asks for the required variables that a job lacked, but never twice for one."""
    answered = {(source.root, name) for source in settings.cli_variables for name in source.values}
    missing = watch.board.end.missing if watch.board.end else []
    if not (wanted := [variable for variable in missing if (variable.root, variable.name) not in answered]):
        return ()
    from tfstages.cli.questions import ask_for

    return ask_for(wanted)


def _end_plan(settings: Settings, watch: "Watch", code: int, *, detailed: bool, markdown: bool) -> int:
    from tfstages.cli.output import output
    from tfstages.model.errors import Exit

    pending = any(review.is_pending for review in watch.board.previews)
    if settings.json:
        board = watch.board
        message = board.end.message if board.end else None
        errors = [*board.faults, *board.problems]
        held = [change for _, in_root in sorted(board.held_back.items()) for change in in_root.changes]
        facts: dict[str, object] = {"exit_code": code, "message": message, "pending": pending, "held_back": held}
        facts |= {"passed_over": board.passed_over, "departed": board.departed}
        output.json(facts | {"steps": board.previews, "errors": errors, "destinations": board.destinations}, indent=2)
    elif markdown:
        from tfstages.render.comment import comment

        output.result(comment(watch.board))
    return Exit.CHANGES_PENDING if detailed and pending and code == Exit.DONE else code


@click.command()
@options.selection
@options.exclude
@click.option("--drift", is_flag=True, help="Show what changed outside Terraform, and nothing else.")
@click.option("--out", type=click.Path(readable=False), metavar="FILE", help="Save the review, for apply --approved.")
@click.option("--markdown", is_flag=True, help="Print a pull-request comment.")
@click.option("--detailed-exitcode", is_flag=True, help="Exit 4 on pending changes or, with --drift, on drift.")
@click.option("--allow-wider", is_flag=True, help="Show a stage that pulls in a later one, instead of refusing.")
@click.option("--no-destroy", is_flag=True, help="Exit 3 if a stage would delete or replace.")
@options.max_parallel
@options.variables
@options.common
def plan(settings: Settings, **asked: Any) -> int:
    """Show what each stage would do."""
    from tfstages.model.commands import Plan

    _only_one_of(**{"--markdown": asked["markdown"], "--json": settings.json})
    _only_one_of(**{"--out": asked["out"], "--drift": asked["drift"]})
    _only_one_of(**{"--changed": asked["changed"], "--drift": asked["drift"]})
    _only_one_of(**{"--exclude": asked["exclude"], "--drift": asked["drift"]})
    if asked["out"] is not None:
        asked["out"] = _file_name("--out", os.path.realpath(_file_name("--out", asked["out"])))
    return start(settings, Plan, **asked)


@click.command()
@options.selection
@options.exclude
@click.option(
    "--approved",
    type=click.Path(readable=False),
    metavar="FILE",
    help="Apply only what `plan --out` saved, without asking.",
)
@options.reapply
@options.changing
def apply(settings: Settings, approved: str | None, **asked: Any) -> int:
    """Run the stages in order. Run again, it resumes."""
    from tfstages.model.commands import Apply
    from tfstages.model.text import clean

    if approved is not None:
        file = _read_approved(_file_name("--approved", approved))
        if all(asked[name] is None for name in ("stage", "start", "until")):
            asked.update(file.selection.items(), with_needs=file.with_needs)
        asked["changed"] |= file.changed
        settings.env = settings.env or tuple(file.environments)
        asked |= {"approved": file, "approved_name": clean(approved)}
    return start(settings, Apply, **asked)


@click.command()
@click.argument("addresses", nargs=-1, metavar="[ADDRESS]...", shell_complete=options.complete_address)
@click.option("--taint", is_flag=True, help="Replace them, and update their dependents.")
@options.allow_data_loss
@options.reapply
@options.root
@options.changing
def retry(settings: Settings, **asked: Any) -> int:
    """Plan and apply the failed stages, or these resources, again."""
    from tfstages.model.commands import Retry

    if asked["taint"] and not asked["addresses"]:
        raise click.UsageError("--taint needs at least one address.")
    return start(settings, Retry, **asked)


@click.command()
@click.argument("addresses", nargs=-1, required=True, metavar="ADDRESS...", shell_complete=options.complete_address)
@options.root
@options.changing
def untaint(settings: Settings, **asked: Any) -> int:
    """Keep tainted resources as they are."""
    from tfstages.model.commands import Untaint

    return start(settings, Untaint, **asked)


@click.command()
@click.argument("addresses", nargs=-1, metavar="[ADDRESS]...", shell_complete=options.complete_address)
@options.stages_option("What the run changed in this stage.")
@click.option("--run", "whole_run", is_flag=True, help="Everything that the run changed.")
@click.option("--to", metavar="REV", help="Take the last good configuration from this git commit.")
@click.option("--to-run", type=click.IntRange(min=1), metavar="N", help="Go back, or forwards, to just after run N.")
@options.exclude
@options.allow_data_loss
@options.root
@options.changing
def rollback(settings: Settings, **asked: Any) -> int:
    """Undo what the newest run changed, or return to any run.

    By default its failed stage, or else the last stage in which it changed something.
    """
    from tfstages.model.commands import Rollback

    scopes = {"addresses": "addresses", "--stage": "stage", "--run": "whole_run", "--to-run": "to_run"}
    _only_one_of(**{flag: asked[name] for flag, name in scopes.items()})
    _only_one_of(**{"--to-run": asked["to_run"], "--root": asked["root"] is not None})
    _only_one_of(**{"--to-run": asked["to_run"], "--to": asked["to"]})
    return start(settings, Rollback, **asked)


@click.command("import")
@click.argument("address", shell_complete=options.complete_address)
@click.argument("identity", metavar="ID")
@options.root
@options.changing
def import_(settings: Settings, address: str, identity: str, **asked: Any) -> int:
    """Put an object that already exists into the state.

    It is reviewed like any change, and applies nothing else. Put -- before an ID that starts with a dash.
    """
    from tfstages.model.commands import Import

    if not identity.strip() or identity.encode(errors="replace").decode() != identity:
        raise click.UsageError("The ID is empty, or is not UTF-8 text.")
    return start(settings, Import, addresses=(address,), id=identity, **asked)


@click.command()
@options.stages_option("This stage, and what depends on it.")
@options.changing
def destroy(settings: Settings, **asked: Any) -> int:
    """Destroy everything, last stage first."""
    from tfstages.model.commands import Destroy

    return start(settings, Destroy, **asked)


@click.command()
@click.option("--reset", is_flag=True, help="Accept a state that is empty or of another lineage.")
@options.yes
@options.variables
@options.common
def recover(settings: Settings, **asked: Any) -> int:
    """Deal with a killed run, an unsaved or lost state, or a lock."""
    from tfstages.model.commands import Recover

    return start(settings, Recover, **asked)


@click.command()
@click.option("--upgrade", is_flag=True, help="Upgrade modules and providers.")
@click.option("--reconfigure", is_flag=True, help="Use the backend as it is now configured. No state is moved.")
@options.max_parallel
@options.variables
@options.common
def init(settings: Settings, **asked: Any) -> int:
    """Run the engine's init. Only needed with one of its flags."""
    from tfstages.model.commands import Init

    return start(settings, Init, **asked)


COMMANDS = (plan, apply, retry, untaint, import_, rollback, destroy, recover, init)
