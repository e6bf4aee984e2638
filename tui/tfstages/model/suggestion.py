"""A proposed stages file, as data and as YAML."""

import json
import re
import textwrap
from collections.abc import Iterable

from msgspec import Struct

_MOST_REASONS = 8  # per stage in the YAML comments; `Suggestion.stages` has them all
_MOST_REPEATED = 2  # fewer for the last stage, whose reasons repeat those of the stage before it
_MOST_WARNINGS = 5
_HEADING = "# Proposed by `tfstages suggest`. After editing it, run `tfstages check`."
_ABOUT_NEEDS = ("needs", "unresolved", "ambiguous", "workspace", "cycle", "variable")


class Reason(Struct, frozen=True):
    """One explanation of why a stage is separate, with the line of configuration that causes it."""

    kind: str
    message: str
    file: str  # relative to the root module
    line: int


class SuggestedStage(Struct, frozen=True):
    """One proposed stage: its name, its targets and the reasons for it."""

    name: str
    targets: tuple[str, ...]  # ("rest",) or ("auto",) for the last
    reasons: tuple[Reason, ...]  # why a later stage needs this one; for the last stage, why it cannot be earlier


class SuggestedRoot(SuggestedStage, frozen=True):
    """The stage that is proposed for one of several roots. Its reasons are for its `needs` and its `targets`."""

    dir: str
    needs: tuple[str, ...]


class Suggestion(Struct, frozen=True):
    """A proposed stages file, both as YAML text and as data for `--json`."""

    text: str
    stages: tuple[SuggestedStage, ...]
    warnings: tuple[str, ...]  # one about a single place starts with file:line


def one_line(text: str) -> str:
    """Return `text` with line breaks and other unprintable characters escaped.

    Paths and file names come from the configuration. Unescaped, they could break out of a YAML comment or send escape
    sequences to the terminal.
    """
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def scalar(text: str) -> str:
    """Returns text as YAML, in quotes if it needs them."""
    is_plain = re.fullmatch(r"[A-Za-z_][\w./-]*", text, re.ASCII)
    if is_plain and text.lower() not in ("null", "true", "false", "yes", "no", "on", "off"):
        return text
    if text.isprintable():
        return "'" + text.replace("'", "''") + "'"
    return json.dumps(text)


def comment(text: str, indent: str = "", width: int = 110) -> Iterable[str]:
    """Returns text as the lines of a YAML comment."""
    start = f"{indent}# "
    return textwrap.wrap(
        one_line(text),
        width,
        initial_indent=start,
        subsequent_indent=start + "  ",
        break_long_words=False,
        break_on_hyphens=False,
    )


def entry(stage: SuggestedStage) -> list[str]:
    """Returns the lines of one stage."""
    name = f"  - name: {scalar(stage.name)}"
    if stage.targets in (("rest",), ("auto",)):
        return [name, f"    targets: {stage.targets[0]}"]
    return [name, "    targets:", *(f"      - {scalar(target)}" for target in stage.targets)]


def proposed(stages: list[SuggestedStage], warnings: tuple[str, ...], dir_key: str | None) -> Suggestion:
    """Returns these stages with their text, which gives each one's reasons in comments."""
    lines = [_HEADING]
    for warning in warnings[:_MOST_WARNINGS]:
        lines += comment(f"Warning: {warning}")
    if len(warnings) > _MOST_WARNINGS:
        lines.append(f"# And {len(warnings) - _MOST_WARNINGS} more warnings, which --json lists.")
    lines += ["version: 1", *([] if dir_key is None else [f"dir: {scalar(dir_key)}"]), "", "stages:"]
    for stage in stages:
        is_last = stage is stages[-1]
        if len(stages) > 1:
            lines.append("  # Everything else. It waits because:" if is_last else "  # Later stages need this because:")
        elif stage.targets == ("rest",):
            lines.append("  # Nothing was found that needs an earlier apply.")
        most = _MOST_REPEATED if is_last else _MOST_REASONS
        for reason in stage.reasons[:most]:
            lines += comment(f"- {reason.file}:{reason.line}: {reason.message}", "  ")
        if len(stage.reasons) > most:
            lines.append(f"  # - and {len(stage.reasons) - most} more, which --json lists")
        if stage.targets == ("auto",):
            lines.append("  # The files alone do not tell whether this needs more stages, so the run finds out.")
        lines += [*entry(stage), *([""] if not is_last else [])]
    return Suggestion("\n".join(lines) + "\n", tuple(stages), warnings)


def proposed_graph(stages: list[SuggestedRoot], general: list[str], placed: list[str]) -> Suggestion:
    """Returns these roots with their text. The `general` warnings head it, and the others are among the reasons."""
    lines = [_HEADING, *(line for text in general for line in comment(f"Warning: {text}")), "version: 1", "", "stages:"]
    for stage in stages:
        waits = [reason for reason in stage.reasons if reason.kind not in _ABOUT_NEEDS]
        for reason in stage.reasons:
            if reason not in waits[1:]:
                lead = "Why auto: " if reason in waits else "" if reason.kind in ("needs", "variable") else "Warning: "
                lines += comment(f"{lead}{reason.file}:{reason.line}: {reason.message}", "  ")
        name, targets = entry(stage)
        needs = ", ".join(map(scalar, stage.needs))
        lines += [name, f"    dir: {scalar(stage.dir)}", targets, f"    needs: [{needs}]", ""]
    return Suggestion("\n".join(lines), tuple(stages), (*general, *placed))
