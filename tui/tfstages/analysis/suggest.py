"""Proposes a stages file for a root module."""

import json
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct

from tfstages.analysis.hazards import Hazard, Hazards
from tfstages.analysis.layout import Layout, Step
from tfstages.analysis.survey import survey
from tfstages.model.text import listing

_MOST_REASONS = 8  # per stage in the YAML comments; `Suggestion.stages` has them all
_MOST_REPEATED = 2  # fewer for the last stage, whose reasons repeat those of the stage before it


class Reason(Struct, frozen=True):
    """One explanation of why a stage is separate, with the line of configuration that causes it."""

    kind: str
    message: str
    file: str  # relative to the root module
    line: int


class SuggestedStage(Struct, frozen=True):
    """One proposed stage: its name, its targets and the reasons for it."""

    name: str
    targets: tuple[str, ...]  # ("rest",) for the last
    reasons: tuple[Reason, ...]  # why a later stage needs this one; for the last stage, why it cannot be earlier


class Suggestion(Struct, frozen=True):
    """A proposed stages file, both as YAML text and as data for `--json`."""

    text: str
    stages: tuple[SuggestedStage, ...]
    warnings: tuple[str, ...]  # each starts with file:line


def suggest(directory: Path, dir_key: str | None = None) -> Suggestion:
    """Return a stages file for the root module in `directory`, with `dir_key`, if given, as the value of `dir`."""
    with survey(directory) as world:
        hazards = Hazards(world)
        layout = Layout(hazards)
    stages: list[SuggestedStage] = []
    for step in layout.steps:
        name = _unique(_name(step, layout), [stage.name for stage in stages])
        reasons = _reasons(step.enables or _latest(step.waits_for, layout))
        reasons += tuple(Reason(kind, one_line(text), one_line(at.file), at.line) for kind, at, text in step.guesses)
        stages.append(SuggestedStage(name, tuple(step.targets) or ("rest",), reasons))
    doubts = dict.fromkeys(hazards.doubts + layout.doubts)
    warnings = tuple(one_line(f"{doubt.place}: {doubt.message}") for doubt in doubts)
    return Suggestion(_text(stages, warnings, dir_key), tuple(stages), warnings)


def one_line(text: str) -> str:
    """Return `text` with line breaks and other unprintable characters escaped.

    Paths and file names come from the configuration. Unescaped, they could break out of a YAML comment or send escape
    sequences to the terminal.
    """
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def _latest(hazards: list[Hazard], layout: Layout) -> list[Hazard]:
    """Return the hazards whose prerequisites come last: those that stop a stage merging with the previous one."""
    level = max((layout.levels[hazard.needs] for hazard in hazards), default=0)
    return [hazard for hazard in hazards if layout.levels[hazard.needs] == level]


def _reasons(hazards: list[Hazard]) -> tuple[Reason, ...]:
    grouped: dict[tuple[str, str, str, int], list[str]] = {}
    for hazard in hazards:
        grouped.setdefault((hazard.kind, hazard.cause, *hazard.place), []).append(hazard.needs)
    return tuple(
        Reason(kind, one_line(f"{cause} {listing(needs, most=3)}"), one_line(file), line)
        for (kind, cause, file, line), needs in grouped.items()
    )


def _name(step: Step, layout: Layout) -> str:
    if not step.targets:
        return "rest" if len(layout.steps) > 1 else "all"
    if any(hazard.is_for_cluster for hazard in step.enables):
        return "cluster"
    if any(hazard.kind == "crd" for hazard in step.enables):
        return "crds"
    return re.sub(r"\[.*\]", "", step.targets[0]).rpartition(".")[2][:60]


def _unique(name: str, taken: list[str]) -> str:
    candidates = (name if number == 1 else f"{name}-{number}" for number in range(1, len(taken) + 2))
    return next(candidate for candidate in candidates if candidate not in taken)


def _scalar(text: str) -> str:
    is_plain = re.fullmatch(r"[A-Za-z_][\w./-]*", text, re.ASCII)
    if is_plain and text.lower() not in ("null", "true", "false", "yes", "no", "on", "off"):
        return text
    if text.isprintable():
        return "'" + text.replace("'", "''") + "'"
    return json.dumps(text)


def _comment(text: str, indent: str = "", hanging: str = "  ") -> Iterable[str]:
    start = f"{indent}# "
    return textwrap.wrap(
        text,
        110,
        initial_indent=start,
        subsequent_indent=start + hanging,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _text(stages: list[SuggestedStage], warnings: tuple[str, ...], dir_key: str | None) -> str:
    lines = ["# Proposed by `tfstages suggest`. After editing it, run `tfstages check`."]
    for warning in warnings:
        lines += _comment(f"Warning: {warning}")
    lines += ["version: 1", *([] if dir_key is None else [f"dir: {_scalar(dir_key)}"]), "", "stages:"]
    for stage in stages:
        is_last = stage is stages[-1]
        if len(stages) == 1:
            lines.append("  # Nothing was found that needs an earlier apply.")
        else:
            lines.append("  # Everything else. It waits because:" if is_last else "  # Later stages need this because:")
        most = _MOST_REPEATED if is_last else _MOST_REASONS
        for reason in stage.reasons[:most]:
            lines += _comment(f"- {reason.file}:{reason.line}: {reason.message}", "  ")
        if len(stage.reasons) > most:
            lines.append(f"  # - and {len(stage.reasons) - most} more, which --json lists")
        lines.append(f"  - name: {_scalar(stage.name)}")
        if is_last:
            lines.append("    targets: rest")
        else:
            lines += ["    targets:", *(f"      - {_scalar(target)}" for target in stage.targets), ""]
    return "\n".join(lines) + "\n"
