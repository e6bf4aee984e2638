"""Recognises Terraform's flags and subcommands, and says what to use here instead."""

import re
from collections.abc import Sequence

import click

from tfstages.model.errors import BadInput

_ENGINES_OWN = "Run it with terraform or tofu itself; tfstages uses the same state."
_NEVER_MOVES = "tfstages never moves a state. Run the engine's own init, then `tfstages init --reconfigure`."
_BY_BACKEND = "The state is always the backend's. Choose one with `backend_config` or `workspace` in the stages file."
_DRIFT = "`tfstages plan --drift` shows what changed outside Terraform."
_BY_INIT = "tfstages runs init itself when that is needed."

FLAGS = {
    "auto-approve": "Use --yes.",
    "target": "Use `--stage NAME` for a stage's targets, or `tfstages retry ADDRESS` for single resources.",
    "exclude": "Use `--exclude ADDRESS`, with plan, apply or rollback.",
    "var": "Use `--var NAME=VALUE`, with a command that plans.",
    "var-file": "Use `--var-file FILE`, with a command that plans.",
    "chdir": "Run it in DIR, use `-f DIR/stages.yaml`, or set `dir` in the stages file.",
    "replace": "Use `tfstages retry --taint ADDRESS`.",
    "destroy": "Use `tfstages destroy`, which shows its plan and asks first.",
    "refresh-only": _DRIFT,
    "refresh": f"Plans always refresh. {_DRIFT}",
    "parallelism": "Set `parallelism` in the stages file.",
    "lock-timeout": "Set `lock_timeout` in the stages file.",
    "lock": "The state is always locked. Set `lock_timeout` in the stages file to wait longer.",
    "input": "Leave it out: without a terminal nothing is asked. Pass --yes to approve, and --var for values.",
    "no-color": "Set NO_COLOR=1. There is colour only at a terminal.",
    "compact-warnings": "Leave it out: output is brief unless you pass --verbose.",
    "json": "Use --json.",
    "raw": "Use `tfstages output --raw NAME`.",
    "detailed-exitcode": "Use `tfstages plan --detailed-exitcode`, which exits 4 when changes are pending.",
    "out": "Use `tfstages plan --out FILE`, and then `tfstages apply --approved FILE`.",
    "generate-config-out": f"{_ENGINES_OWN} `tfstages import` needs the resource block.",
    **dict.fromkeys(("type", "draw-cycles"), f"`tfstages graph` draws stages, not resources. {_ENGINES_OWN}"),
    "upgrade": "Use `tfstages init --upgrade`.",
    "reconfigure": "Use `tfstages init --reconfigure`.",
    "backend-config": "Set `backend_config` in the stages file.",
    "backend": "`tfstages check` reads the configuration without a backend.",
    "migrate-state": _NEVER_MOVES,
    "force-copy": _NEVER_MOVES,
    "plugin-dir": "Put it in TF_CLI_ARGS_init, which is passed on.",
    "lockfile": "Put it in TF_CLI_ARGS_init, which is passed on.",
    "force": "Use --yes to approve, `tfstages recover` for a stale lock, or `tfstages cancel --force` to kill a run.",
    "state": _BY_BACKEND,
    "state-out": _BY_BACKEND,
    "backup": "Leave it out: a copy of the state is saved before every step.",
    "help": "Use --help.",
    "version": "Use `tfstages --version`.",
}
COMMANDS = {
    "taint": "Use `tfstages retry --taint ADDRESS`, which replaces it after a review.",
    "refresh": _DRIFT,
    "force-unlock": "Use `tfstages recover`, which releases a lock that a killed run left.",
    "state": "`tfstages` lists the state, and `tfstages import` adds to it. For the rest, use terraform or tofu.",
    "workspace": "Set `workspace` in the stages file. Create workspaces with terraform or tofu itself.",
    "validate": "Use `tfstages check` for the stages file, and `tfstages plan` for the configuration.",
    "show": "Use `tfstages status` or `tfstages report` for the last run, and `tfstages plan` for what is pending.",
    "get": f"{_BY_INIT} `tfstages init --upgrade` updates modules.",
    "version": FLAGS["version"],
    "help": "Use `tfstages --help`.",
    **dict.fromkeys(("fmt", "console", "providers", "modules", "login", "logout", "test"), _ENGINES_OWN),
}


def refuse_habits(group: click.Group, words: Sequence[str]) -> None:
    """Raises BadInput for a flag or a subcommand that is Terraform's and not ours. It never quotes a value."""
    command: click.Command = group
    remaining = iter(words)
    for word in remaining:
        if word == "--":
            return
        if not word.startswith("-"):
            if command is group and word not in group.commands:
                if word in COMMANDS:
                    raise BadInput(f"tfstages has no `{word}` command. {COMMANDS[word]}")
                return
            command = group.commands[word] if command is group else command
            continue
        flag, has_value, _ = word.partition("=")
        ours = {name: option for option in command.params if isinstance(option, click.Option) for name in option.opts}
        if re.fullmatch("-y+f", flag):  # two of our short flags in one word
            flag = "-f"
        if flag in ours:
            if not (ours[flag].is_flag or has_value):
                next(remaining, None)
        elif flag not in ("--help", "--json") and (advice := FLAGS.get(flag.removeprefix("-").removeprefix("-"))):
            name = "tfstages" if command is group else f"tfstages {command.name}"
            raise BadInput(f"`{name}` has no {flag}. {advice}")
