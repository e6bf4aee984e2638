"""Proposes a stages file for a root module."""

from pathlib import Path

from tfstages.analysis.hazards import Hazard, Hazards
from tfstages.analysis.survey import survey
from tfstages.authoring.layout import Layout, Step
from tfstages.model.first_plan import FirstPlan
from tfstages.model.stage_names import name_for, unique
from tfstages.model.suggestion import Reason, SuggestedStage, Suggestion, one_line, proposed
from tfstages.model.text import listing


def suggest(directory: Path, dir_key: str | None = None, first_plan: FirstPlan | None = None) -> Suggestion:
    """Return a stages file for the root module in `directory`, with `dir_key`, if given, as the value of `dir`."""
    with survey(directory) as world:
        hazards = Hazards(world, first_plan)
        layout = Layout(hazards)
    stages: list[SuggestedStage] = []
    for step in layout.steps:
        name = unique(_name(step, layout), [stage.name for stage in stages])
        reasons = reasons_for(step.enables or _latest(step.waits_for, layout))
        stages.append(SuggestedStage(name, tuple(step.targets) or ("rest" if layout.is_sure else "auto",), reasons))
    doubts = dict.fromkeys(hazards.doubts + layout.doubts)
    return proposed(stages, tuple(one_line(f"{doubt.place}: {doubt.message}") for doubt in doubts), dir_key)


def _latest(hazards: list[Hazard], layout: Layout) -> list[Hazard]:
    """Return the hazards whose prerequisites come last: those that stop a stage merging with the previous one."""
    level = max((layout.levels[hazard.needs] for hazard in hazards), default=0)
    return [hazard for hazard in hazards if layout.levels[hazard.needs] == level]


def reasons_for(hazards: list[Hazard]) -> tuple[Reason, ...]:
    """Return one reason for each cause of these hazards."""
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
    return name_for(hazard.needs for hazard in step.enables)
