"""`output`: prints the outputs in the state, as the engine's own command does."""

import sys
from typing import TYPE_CHECKING

import click

from tfstages.cli import options
from tfstages.cli.options import Settings
from tfstages.model.errors import BadInput, Failed

if TYPE_CHECKING:
    from tfstages.terraform.outputs import Output


@click.command("output")
@click.argument("name", required=False)
@click.option("--raw", is_flag=True, help="Print a string, number or boolean bare, with no newline.")
@click.option("--root", metavar="DIR", help="Only this root's, if the file has several.")
@options.variables
@options.common
def show_outputs(settings: Settings, name: str | None, raw: bool, root: str | None) -> None:
    """Print the outputs, or the one named.

    The listing hides sensitive values. NAME, --json and --raw print them.
    """
    from tfstages.cli.output import output
    from tfstages.client import read_outputs

    if raw and settings.json:
        raise click.UsageError("--raw and --json cannot be used together.")
    if raw and name is None:
        raise click.UsageError("--raw needs the NAME of an output.")
    found, warnings = read_outputs(settings.stages_with_values(), root)
    for warning in warnings:
        output.note(warning, "warning")
    if name is not None:
        _print_one(name, _named(found, name), raw=raw, as_json=settings.json)
    elif settings.json:
        names = sorted({name for outputs in found.values() for name in outputs})
        _print_json({name: _named(found, name)._asdict() for name in names}, indent=2)
    elif not any(found.values()):
        output.note("The state has no outputs. An apply writes those that the configuration declares.", "warning")
    else:
        for label, outputs in found.items():
            lines = [f"# {label or '.'}"] if len(found) > 1 and outputs else []
            lines += [f"{name} = {'<sensitive>' if item.sensitive else item.text}" for name, item in outputs.items()]
            _print("".join(f"{line}\n" for line in lines))


def _named(found: "dict[str, dict[str, Output]]", name: str) -> "Output":
    from tfstages.model.text import did_you_mean, listing

    having = [label for label, outputs in found.items() if name in outputs]
    if not having:
        hint = did_you_mean(name, (known for outputs in found.values() for known in outputs))
        raise Failed(f"The state has no output named {name}.{hint or ' A new output is written by the next apply.'}")
    if len(having) > 1:
        labels = listing(label or "." for label in having)
        raise BadInput(f"Several roots have an output named {name}. Choose one with --root: {labels}.")
    return found[having[0]][name]


def _print_one(name: str, item: "Output", *, raw: bool, as_json: bool) -> None:
    if as_json:
        _print_json(item.value)
    elif not raw:
        _print(f"{item.text}\n")
    elif item.raw is None:
        raise Failed(f"--raw prints only a string, a number or a boolean, and {name} is none of these. Use --json.")
    else:
        _print(item.raw)


def _print_json(value: object, indent: int = 0) -> None:
    """Prints JSON in which every character that is not printable is escaped, so that none has to be dropped."""
    import json

    import msgspec

    encoded = msgspec.json.Encoder(decimal_format="number").encode(value)
    text = (msgspec.json.format(encoded, indent=indent) if indent else encoded).decode()
    _print("".join(c if c.isprintable() or c == "\n" else json.dumps(c)[1:-1] for c in text) + "\n")


def _print(text: str) -> None:
    """Prints text exactly to a pipe or a file, and without control characters to a terminal."""
    from tfstages.model.text import without_controls

    if sys.stdout.isatty():
        sys.stdout.write(without_controls(text))
    else:
        sys.stdout.buffer.write(text.encode(errors="replace"))
