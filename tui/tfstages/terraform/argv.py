"""Builds the engine's command lines."""

import os

from python_terraform import IsFlagged, Terraform

FLAG: object = IsFlagged


def command_line(binary: str, command: str, *arguments: str, chdir: str | None = None, **options: object) -> list[str]:
    """Returns a command's argv. An option is FLAG, a bool, text, a number, a list to repeat it, or None."""
    # The constructor parses any state in working_dir, and raises on a broken one.
    builder = Terraform(working_dir=os.devnull, terraform_bin_path=binary)
    _, *rest = builder.generate_cmd_string(command, *arguments, **options)
    return [binary, *([f"-chdir={chdir}"] if chdir else []), *rest]
