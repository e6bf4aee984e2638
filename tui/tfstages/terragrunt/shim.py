"""The script that Terragrunt takes for the engine. It hands the main command to the runner, and notes what is read.

It is in the shell's language, since Terragrunt starts it several times for each unit.
"""

import json
import os
import shlex
from collections.abc import Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from tfstages.terraform.binary import Binary

# No engine knows this flag. So if Terragrunt ever went past the shim, the command would fail and change nothing.
MARK = "-tfstages-hand-off"
CACHE = "/.terragrunt-cache/"
OutputsDocument = dict[str, dict[str, Any]]  # as `output -json` prints it

_SCRIPT = """#!/bin/sh
here={here}
case " $* " in *" {mark} "*)
  # With the runner's end of the pipe closed, as after a kill, the read fails at once.
  exec 3<>"$here/reply" 4<"$here/reply" 3>&-
  printf '%s\\0' "$(pwd -P)" "$@" >"$here/arguments" && env -0 >"$here/environment" || exit 1
  echo 1<>"$here/called"
  read -r code <&4 || code=1
  exit "$code"
esac
case $1 in
  -version | --version | version) echo {version} ;;
  init) pwd -P >>"$here/initialised"; {init} ;;
  output)
    case "$(pwd -P)/" in
{known}      *) {unknown} ;;
    esac >"$here/$$.output" || exit 1
    pwd -P >"$here/$$.read"
    outputs=$(cat "$here/$$.output")
    # Terragrunt would take its mocks for a dependency with no outputs.
    [ "$outputs" != "{{}}" ] || [ {allows_empty} = 1 ] || exit 1
    printf '%s\\n' "$outputs" ;;
  *) {engine} ;;
esac
"""


class Terms(NamedTuple):
    """How the shim answers for the engine."""

    engine: Binary
    outputs: Mapping[str, Path]  # files with the outputs that the runner knows already, by the unit's folder
    allows_empty: bool = False  # Terragrunt may learn that a dependency has no outputs
    is_offline: bool = False  # no backend is reached, as for an old commit


def write(folder: Path, terms: Terms) -> Path:
    """Writes the shim into a private folder, and returns its path."""
    engine = f'{shlex.quote(terms.engine.path)} "$@"'
    known = "".join(
        f"      {shlex.quote(unit + CACHE)}*) cat {shlex.quote(str(file))} ;;\n" for unit, file in terms.outputs.items()
    )
    script = _SCRIPT.format(
        here=shlex.quote(str(folder)),
        mark=MARK,
        version=shlex.quote(f"{terms.engine.name} v{terms.engine.version_text}"),
        init=":" if terms.is_offline else f"exec {engine} >/dev/null",  # Its errors go to the other stream.
        known=known,
        unknown="false" if terms.is_offline else engine,
        allows_empty=int(terms.allows_empty),
        engine="exit 1" if terms.is_offline else f"exec {engine}",
    )
    (path := folder / os.path.basename(terms.engine.path)).write_bytes(os.fsencode(script))
    path.chmod(0o700)
    return path


def has_run_init(folder: Path, directory: str) -> bool:
    """Whether Terragrunt has run `init` in a directory."""
    return (file := folder / "initialised").exists() and os.fsencode(directory) in file.read_bytes().splitlines()


def outputs_read(folder: Path) -> list[tuple[str | None, OutputsDocument]]:
    """Returns the outputs that Terragrunt has read so far, each with its unit's folder if that can be told."""
    found = []
    for note in sorted(folder.glob("*.read")):
        unit, is_in_cache, _ = f"{os.fsdecode(note.read_bytes()).rstrip()}/".rpartition(CACHE)
        text = note.with_suffix(".output").read_text(errors="replace")
        document, _ = json.JSONDecoder(parse_float=Decimal).raw_decode(text, max(0, text.find("{")))  # after warnings
        found.append((unit if is_in_cache else None, document))
    return found
