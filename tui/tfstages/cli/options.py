"""Options that many commands share."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from tfstages.model.inputs import Sources
    from tfstages.model.stages import StagesFile
    from tfstages.store.layout import Store

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


@dataclass
class Settings:
    """The options that may be given before or after the subcommand."""

    file: str = "stages.yaml"
    auto_stages: bool = False
    hidden_jobs: frozenset[str] = frozenset()  # shared jobs on other deployments
    json: bool = False
    yes: bool = False
    ascii: bool = False
    verbose: bool = False
    var: tuple[str, ...] = ()
    var_file: tuple[str, ...] = ()
    max_parallel: int | None = None
    env: tuple[str, ...] = ()
    has_started_job: bool = False

    @cached_property
    def cli_variables(self) -> "Sources":
        """The values of --var-file and --var. They are read once, since a file may be a pipe."""
        if not (self.var or self.var_file):
            return ()
        from tfstages.terraform.inputs import from_flags

        return from_flags(self.var, self.var_file)

    def goes_without_file(self) -> bool:
        """Whether to find the stages automatically. Raises BadInput where that takes --auto-stages.

        A file that was named with -f is never done without, since a typo would then deploy with other settings.
        """
        from tfstages.config import implied
        from tfstages.model.errors import BadInput

        if self.file != implied.DEFAULT_FILE or not implied.is_bare_root(self.file):
            return False
        if not self.auto_stages:
            if self.yes or not (sys.stdin and sys.stdin.isatty()):
                raise BadInput(
                    f"{self.file}: no such stages file. Name one with -f, or pass --auto-stages to go without."
                )
            implied.refuse_beside_other_files()
        return True

    def stages(self) -> "StagesFile":
        """Reads the stages file, or gives a root module without one its automatic stage."""
        from tfstages.config.implied import check_selection, implied

        if self.goes_without_file():
            check_selection(self.file, self.env)
            return implied(self.file)
        from tfstages.config.load import load

        return load(self.file, self.env)

    def stages_with_values(self, *, checks: bool = True) -> "StagesFile":
        """Reads the stages file, and puts --max-parallel and the values of --var-file and --var on top."""
        from msgspec import structs

        from tfstages.client import with_values

        stages = self.stages()
        return with_values(
            structs.replace(stages, max_parallel=self.max_parallel or stages.max_parallel),
            self.cli_variables,
            checks=checks,
        )

    def store(self) -> "Store":
        """Opens the records. That needs no valid stages file, so a live run can be reached during an edit."""
        from tfstages.store.layout import Store

        store = Store(self.file, self.env)
        store.hidden = self.hidden_jobs
        return store


def _setting(*names: str, **details: Any) -> Decorator:
    def keep(context: click.Context, parameter: click.Parameter, value: object) -> None:
        if value:
            settings, name = context.ensure_object(Settings), parameter.name or ""
            setattr(settings, name, getattr(settings, name) + value if parameter.multiple else value)

    return click.option(*names, expose_value=False, callback=keep, **details)


def combined(*decorators: Decorator) -> Decorator:
    """Returns one decorator that applies these, with the options in the order given."""

    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


def _complete_stage(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    from tfstages.model.errors import Stop

    try:
        stages = context.ensure_object(Settings).stages()
    except Stop:
        return []
    return [stage.name for stage in stages.stages if stage.name.startswith(typed)]


def _complete_environment(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    from tfstages.model.errors import Stop

    try:
        return [name for name in context.ensure_object(Settings).stages().whole.environments if name.startswith(typed)]
    except Stop:
        return []


def complete_address(context: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    """Returns the last run's addresses that start with what was typed, for the shell."""
    from tfstages.model.errors import Stop
    from tfstages.render.board import Board
    from tfstages.store.layout import events_of

    try:
        board = Board(events_of(context.ensure_object(Settings).store().current_jobs()))
    except Stop:
        return []
    return sorted(row.address for row in board.rows.values() if row.address.startswith(typed))


def stage_option(*names: str, help: str) -> Decorator:
    """Returns an option that takes a stage's name, which the shell can complete."""
    return click.option(*names, metavar="NAME", shell_complete=_complete_stage, help=help)


def stages_option(help: str) -> Decorator:
    """Returns `--stage`, which repeats. The command gets None, one name, or several."""

    def as_names(context: click.Context, parameter: click.Parameter, typed: tuple[str, ...]) -> object:
        return typed if len(typed) > 1 else next(iter(typed), None)

    help = f"{help} Repeatable; takes * patterns."
    return click.option(
        "--stage", multiple=True, metavar="NAME", callback=as_names, shell_complete=_complete_stage, help=help
    )


common = combined(
    _setting("-f", "--file", type=click.Path(), metavar="FILE", help="The stages file. Default: stages.yaml."),
    _setting(
        "--env",
        multiple=True,
        metavar="NAME",
        shell_complete=_complete_environment,
        help="Only this environment. Repeatable.",
    ),
    _setting("--auto-stages", is_flag=True, help="With no stages file, find the stages automatically."),
    _setting("--json", is_flag=True, help="JSON on stdout; JSON Lines for a stream."),
    _setting("--verbose", is_flag=True, help="Also print the engine's routine lines."),
    click.pass_obj,
)
yes = _setting("-y", "--yes", is_flag=True, help="Approve what was named, without asking.")
ascii_only = _setting("--ascii", is_flag=True, help="Draw the screen with ASCII only.")
variables = combined(
    _setting("--var", multiple=True, metavar="NAME=VALUE", help="Set a variable. Repeatable."),
    _setting(
        "--var-file",
        multiple=True,
        type=click.Path(readable=False),
        metavar="FILE",
        help="Set variables from a file. Repeatable.",
    ),
)
max_parallel = _setting(
    "--max-parallel", type=click.IntRange(min=1), metavar="N", help="Work on at most this many roots at once."
)
changing = combined(
    yes,
    click.option("--allow-wider", is_flag=True, help="With --yes or --approved, also approve out-of-scope changes."),
    click.option("--no-destroy", is_flag=True, help="Refuse any plan that deletes or replaces."),
    click.option("--detach", is_flag=True, help="Start, and return at once. Reviews wait in `tfstages`."),
    max_parallel,
    variables,
    common,
)
allow_data_loss = click.option(
    "--allow-data-loss", is_flag=True, help="Also approve deleting or replacing what holds data."
)
reapply = click.option("--reapply", is_flag=True, help="With --yes, also approve changes that were rolled back.")
exclude = click.option(
    "--exclude",
    multiple=True,
    metavar="ADDRESS",
    shell_complete=complete_address,
    help="Hold back this change, and what depends on it. Repeatable; takes * patterns.",
)
selection = combined(
    stages_option("Only this stage."),
    click.option("--with-needs", is_flag=True, help="With --stage, also all that it needs."),
    stage_option("--from", "start", help="Start at this stage."),
    stage_option("--until", help="End with this stage."),
    click.option("--changed", is_flag=True, help="Only the roots that differ from their last completed apply."),
)
root = click.option("--root", metavar="DIR", help="Which root the addresses are in, if the file has several.")
